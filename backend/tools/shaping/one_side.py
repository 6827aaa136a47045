"""Thicken sheets to one side, by the normals of their faces.

Distances to the nearest sheet give the wall its surface and its rounded creases. Where one sheet passes close behind
another they would leave a gap, so prisms along the normals fill the wall too.
"""

import numpy as np
import warp as wp

from ....kernels.contour.half_edges import build_half_edges
from ....kernels.distance.points import measure_points
from ....kernels.grid.band import make_band, new_values
from ....kernels.grid.crossings import leaf_starts
from ....kernels.grid.grid import DIFFERENCE, UNION, signs_at
from ....kernels.mesh.corners import renumbered
from ....kernels.shaping.sides import find_backs, find_feet, measure_wall, raise_prisms, sort_sides
from ....kernels.shaping.sweep import prism_faces
from ....kernels.spatial.fixed_point import Triangles
from ....kernels.spatial.hashing import first_equal
from ....kernels.spatial.point_bvh import PointBvh, build_bvh
from ....kernels.voxelize.scan_convert import scan_convert
from ....kernels.voxelize.thin.sheath import RADIUS
from ...geometry.lattice import padded
from ...isosurface.derived import from_band, retraced
from ...isosurface.history import History
from ...isosurface.isosurface import MESHING_WIDTH, Isosurface
from ...isosurface.point_sets import PointSet
from ..components import Shells
from ..csg import combine
from ..thicken import thicken

_LARGEST_SCRAP = 64  # Cubic voxels. Smaller crumbs and bubbles are left where the walls of crumpled sheets meet.
_SAME_POINT = 2.0**-10  # In voxels.
_MARGIN = 2  # Voxels beyond a wall in which its distances are needed.


def thicken_one_side(surface: Isosurface, thickness: float, side: int) -> Isosurface:
    """Return the solid with a wall in place of each sheet, in front of it if `side` is 1 and behind it if -1.

    Other thin parts have a front on both sides, and grow evenly.
    """
    if thickness <= 2 * RADIUS or not surface.history.sources:
        return thicken(surface, thickness)

    def bvh_of(points: wp.array) -> PointBvh:
        return build_bvh(surface.grid.coords, leaf_starts(surface.crossings), points, surface.bvh.normals)

    sources = {serial: _welded(*each.triangles[:2]) for serial, each in surface.history.sources.items()}
    feet = find_feet(surface.bvh.points, surface.source_triangles, sources)
    sides, sheet_points, rim_points = sort_sides(surface.bvh, bvh_of(find_backs(surface.bvh, feet)), feet)
    sheets, width = PointSet(bvh_of(sheet_points), surface.bounds), thickness + _MARGIN
    coords = sheets.leaves_between(0, width)
    if len(coords) == 0:
        return thicken(surface, thickness)
    wraps = new_values(len(coords), 0, surface.device)
    walls = measure_points(sheets.bvh, coords, signs_at(coords, surface.grid), width, weights=sides, carried=wraps)
    measure_wall(coords, bvh_of(rim_points), feet, side, thickness, wraps, walls)
    mesh = build_half_edges(surface.crossings)
    ends, is_chosen = raise_prisms(surface.grid, surface.bvh, mesh, sheet_points, feet, side, thickness)
    prisms = Triangles(ends, prism_faces(mesh, is_chosen), *padded(surface.bounds, width))
    parts = [
        from_band(make_band(coords, walls, MESHING_WIDTH), crumbs=True),
        Isosurface(scan_convert(prisms, 0, False)[0], History()),
    ]
    rest = combine(DIFFERENCE, surface, from_band(make_band(coords, wraps, MESHING_WIDTH)))
    parts += [thicken(rest, thickness)] if rest.faces else []
    shells = Shells(combine(UNION, *parts))
    is_kept = abs(shells.volumes) >= min(_LARGEST_SCRAP, thickness**3 / 4, abs(shells.volumes).max())
    return retraced(shells.enclosed_by(is_kept), surface)


def _welded(positions: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Join the vertices that many formats split along a crease, which is no rim."""
    return positions, renumbered(faces, first_equal(np.rint(positions / _SAME_POINT) + 0.0))  # No zero keeps a sign.
