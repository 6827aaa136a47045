"""Sweep a solid along a direction to a plane, by scan-converting the prisms under its faces."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from ....kernels.contour.half_edges import build_half_edges
from ....kernels.distance.hermite import HermiteData, triangle_hermite
from ....kernels.distance.triangles import index_triangles
from ....kernels.grid.crossings import Crossings, carry_over, place_crossings
from ....kernels.grid.grid import UNION
from ....kernels.shaping.sheet_sweep import sheet_prisms
from ....kernels.shaping.sweep import cast_shadow, prism_faces, project_ends
from ....kernels.spatial.fixed_point import Triangles
from ....kernels.voxelize.scan_convert import scan_convert
from ....kernels.voxelize.specks import remove_specks
from ...geometry.lattice import padded
from ...isosurface.derived import retraced
from ...isosurface.history import History
from ...isosurface.isosurface import Isosurface
from ...runtime.memory_model import BAND_BYTES, Estimate
from ..components import fill_cavities
from ..csg import combine

_THINNEST_BASE = 1.5  # Voxels under the farthest point of a sheet. The lattice would leave holes in a thinner one.
_LOST = 3.0  # Voxels. A sheet that lies farther than this from its own sweep runs along the direction, and has none.
_ENTRIES_PER_VOXEL = 1.5  # Bin entries of a wall's two triangles, and their sorting, for each voxel of its height.


@dataclass(frozen=True, eq=False)
class _Prisms(History):
    """Their triangles give the planes from which the edge of the base is made sharp."""

    triangles: Triangles

    @property
    def own_bytes(self) -> int:
        return self.triangles.points.capacity + self.triangles.faces.capacity

    def hermite(self, crossings: Crossings) -> HermiteData:
        return triangle_hermite(crossings, index_triangles(self.triangles, 0))


def extrude_sheets(
    sheath: Isosurface, sheets: Triangles, direction: np.ndarray, beyond: float, require: Callable[[Estimate], None]
) -> Isosurface | None:
    """Return the sweep of the very `sheets` within a sheath, or None if some of them would vanish from it."""
    beyond = max(beyond, _THINNEST_BASE)
    points, faces, plane = sheet_prisms(sheets, direction, beyond)
    box = _swept_box(sheath, direction, plane)
    walls, sides = len(faces) / 2 - len(sheets.faces), np.ptp(sheath.bounds, axis=0)
    height = beyond + sides @ abs(direction)
    entries = _ENTRIES_PER_VOXEL * walls * height
    area = sheath.faces + 4 * np.linalg.norm(sides) * height
    require(Estimate(1, area, 2 * BAND_BYTES, abs(box).max(), entries, len(faces)))
    triangles = Triangles(points, faces, *box)
    crossings = scan_convert(triangles, len(faces), False)[0]
    swept = Isosurface(carry_over(remove_specks(crossings.grid), crossings), _Prisms(triangles))
    if swept.faces == 0 or swept.rough_distances(sheath.bvh.points, _LOST + 1).max() > _LOST:
        return None
    return retraced(fill_cavities(swept)[0], sheath)


def _swept_box(surface: Isosurface, direction: np.ndarray, plane: float) -> np.ndarray:
    corners = np.array(list(product(*padded(surface.bounds, 1).T)))
    corners = np.concatenate([corners, corners + np.outer(plane - corners @ direction, direction)])
    return np.array([corners.min(axis=0), corners.max(axis=0)])


def extrude(
    surface: Isosurface, direction: np.ndarray, beyond: float, is_sharp: bool, require: Callable[[Estimate], None]
) -> Isosurface:
    """Return all that the solid passes through along a unit `direction`, up to `beyond` past its farthest point.

    `is_sharp` sweeps its sharp corners too. `require` is given the size of the work, in voxels, and may refuse it.
    """
    mesh = build_half_edges(surface.crossings)
    if is_sharp:
        from ....kernels.output.sharpen import sharpen  # Late, since defining kernels takes time.

        mesh = sharpen(surface.crossings, mesh, surface.hermite)
    shadow = cast_shadow(mesh, place_crossings(surface.crossings)[0], direction)
    plane = shadow.farthest + beyond
    box = _swept_box(surface, direction, plane)
    heights = shadow.wall_heights + shadow.walls * beyond
    sides = np.linalg.norm(np.ptp(surface.bounds, axis=0))
    faces = surface.faces + 4 * sides * beyond + shadow.area * abs(direction).sum()  # Most inner walls are buried.
    require(Estimate(1, faces, 2 * BAND_BYTES, abs(box).max(), _ENTRIES_PER_VOXEL * heights))
    ends = project_ends(mesh, direction, plane)
    prism = prism_faces(mesh, shadow.is_facing)
    span = 2 * heights * abs(direction).sum() / max(len(prism), 1)  # The walls are slivers.
    triangles = Triangles(ends, prism, box[0], box[1], span)
    prisms = Isosurface(scan_convert(triangles, 0, False)[0], _Prisms(triangles))
    # A slit between two prisms can be so narrow that the lattice breaks it into cavities.
    return retraced(fill_cavities(combine(UNION, surface, prisms))[0], surface) if prisms.faces else surface
