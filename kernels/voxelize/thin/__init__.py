"""Find what is too thin for the lattice, and wrap the sheet that runs through its middle, its medial surface.

The *core* of a solid is its cells with all eight corners inside. Triangles are cut into small *pieces*, and those with
core right behind them are dismissed. Of the rest, any with no core close by makes the pieces around it *suspects*. A
ray measures the wall behind each suspect, and a thin wall's piece moves to its middle. Sharp edges also lack a core,
but their faces are not parallel, and so they are left alone.
"""

import warp as wp

from ...grid.grid import Grid
from ...spatial.bins import bin_triangles
from ...spatial.fixed_point import Triangles
from .centring import centre_pieces
from .fused import find_fused
from .middles import middle_sheets
from .pieces import Cutter
from .suspects import find_suspects

# Pieces for each leaf, beyond one for each face, from which sheaths may fuse. One plate gives about 80, and a stack
# whose sheaths just touch about 480.
_CROWDED = 300


def _is_crowded(triangles: Triangles, cutter: Cutter, grid: Grid) -> bool:
    """Tell whether fused sheaths are worth looking for. A sheet's piece counts for both faces of a wall."""
    pieces = cutter.count - len(triangles.faces)
    if 2 * pieces <= _CROWDED * grid.count:
        return False
    # `grid` lacks the leaves of sheets.
    return pieces + cutter.count_of_sheets() > _CROWDED * len(bin_triangles(triangles).coords)


def find_middles(
    triangles: Triangles, caps: tuple[int, int], grid: Grid, core: wp.array
) -> "tuple[Triangles | None, Grid | None]":
    """Return the middle sheets of everything that `grid` cannot hold, and the solid that stands in for those whose
    sheaths would fuse. Each is None if there is none.

    The faces of `triangles` are those of solids, then the range of `caps`, then sheets.
    """
    cutter = Cutter(triangles, caps, grid, core)
    fused = find_fused(triangles, caps, grid) if _is_crowded(triangles, cutter, grid) else None
    if fused:
        cutter = Cutter(triangles, caps, grid, core, fused.buried)
    pieces = cutter.cut()
    if not (suspects := find_suspects(triangles, pieces, grid, core)):
        return None, None
    if fused and caps[1]:
        suspects.is_target[: caps[1]].fill_(True)  # The far face of a wall may be buried, and so have no pieces.
    centre_pieces(triangles, pieces, suspects, grid)
    return middle_sheets(triangles, pieces, cutter.starts), fused.solid if fused else None
