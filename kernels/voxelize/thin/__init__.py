"""Find what is too thin for the lattice, and wrap the sheet that runs through its middle.

The *core* of a solid is its cells with all eight corners inside. Triangles are cut into small pieces, and
those with core right behind them are dismissed. Of the rest, any with no core nearby marks a zone. Within
zones a ray measures the wall behind each piece, and a thin wall's piece moves to its middle. Sharp edges
also lack a core, but their walls are not parallel, and so they are left alone.
"""

import warp as wp

from ...grid.grid import Grid
from ...spatial.fixed_point import Triangles
from .centring import centre_pieces
from .pieces import cut_shallow_pieces, kept_pieces
from .suspects import find_suspects


def find_middles(triangles: Triangles, caps: tuple[int, int], grid: Grid, core: wp.array) -> Triangles | None:
    """Give the middle sheets of everything that `grid` cannot hold, or None if it holds it all.

    The faces of `triangles` are those of solids, then the range of `caps`, then sheets.
    """
    pieces = cut_shallow_pieces(triangles, caps, grid, core)
    if not (suspects := find_suspects(triangles, pieces, grid, core)):
        return None
    centre_pieces(triangles, pieces, suspects, grid)
    return kept_pieces(triangles, pieces)
