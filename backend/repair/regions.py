"""Decide which regions of space are solid, from all the faces together.

Every face speaks for solid beside it, by its area, and more so behind it than before it. Against that stands what new
surface would cost: its area, and the lines of sight that it would block, above all those to fronts, which were
modelled to be seen. Faces themselves cost nothing, and caps little, so the best division, a minimum cut, follows those
wherever it can.

The walls behind an opening get exactly the sight that enters it. So a space is filled if its openings come to less
than about `gain / (worth + _NEW_SURFACE)` of its walls: 0.7 where those are backs, and 0.01 where they are fronts.
"""

from dataclasses import dataclass

import numpy as np
import warp as wp

from ...kernels.core.arrays import upload
from ...kernels.spatial.fixed_point import make_triangles
from ...kernels.voxelize.regions.links import Hits, hit_links
from ...kernels.voxelize.regions.min_cut import cheapest_solid
from ...kernels.voxelize.regions.sight import trace_sight
from .cracks import unit

# What a side of a face is, with the gain from a unit of its area that has solid beside it, and the worth of seeing it.
BACK, FRONT, OUTSIDE, LONE, EITHER, LINING, ANY, _INVERTED = range(8)
_GAINS, _WORTHS = np.array(
    [
        (0.95, 1),  # A back.
        (0.2, 20),  # A front.
        (0, 20),  # The front of a part that all but closes. It is trusted, so a bottle stays a bottle.
        (0, 3),  # The front of a part that is alone. What is seen of it through its own holes was not meant to be.
        (0.5, 20),  # A side of a face that was given both ways.
        (0.06, 1),  # The back of a sheet, which is left as it is unless well hidden.
        (1.2, 1),  # Any side, where the user has asked for a solid. A flat sheet only just stays one.
        (0.95, 8),  # A front whose part is seen far more from behind: a room, or a part that is inside out.
    ],
    np.float32,
).T
_SKY = 0.25  # The worth of seeing through a model. With more, a coat on the walls would beat filling the space.
_FAR_MORE = 2.0  # Times the sight.
_MANY_INVERTED = 0.1  # The share of the area above which sight is traced again, with their lower worth.
_NEW_SURFACE, _CAP = 0.28, 0.17  # The costs of a unit of area.
_OPEN_AIR = 0.85  # A node that sees this share of the sky is air, which saves time.
_EXPOSED = 0.65  # The share of a back that has air beside it, from which its part is a sheet.
_FEW_LINKS = 20  # Too few to cut again for.
_APART = 0.03  # In cells. A cap that is no farther before a face lies on it.
_MARGIN = 2  # Nodes around the model.
_MOST_ACROSS = 160  # Nodes along a slender model.


@dataclass(frozen=True)
class Cluster:
    """Faces and caps that lie in a `box`. `sides` tells for each of the faces' `parts` what is before and behind it."""

    positions: np.ndarray
    faces: np.ndarray
    parts: np.ndarray
    sides: np.ndarray
    caps: np.ndarray
    cap_loops: np.ndarray
    cap_parts: np.ndarray
    box: np.ndarray


@dataclass(frozen=True)
class Regions:
    """A dense lattice whose node (i, j, k) lies at `origin + (i, j, k) * spacing`, and what was decided on it."""

    origin: np.ndarray
    spacing: float
    is_solid: np.ndarray
    faces: Hits  # Only the first of each link.
    caps: Hits
    hidden: np.ndarray  # For each hit of a cap, the area of fronts that it would hide, in square cells.

    @property
    def cap_meets_face(self) -> np.ndarray:
        """Mark the hits of caps whose links also meet a face."""
        return self.faces.nearest[self.caps.links] > 0

    def beside(self, links: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Tell whether the nodes at the start and at the end of `links` are solid."""
        _, rows, layers = self.is_solid.shape
        steps = np.outer((rows * layers, layers, 1), (1, -1)).ravel()
        return self.is_solid.take(links // 6), self.is_solid.take(links // 6 + steps[links % 6])


def spacing_for(box: np.ndarray, nodes: float) -> float:
    """Give the spacing at which a lattice around `box` has about that many nodes."""
    size = box[1] - box[0]
    spacings = size.max() / np.arange(4, _MOST_ACROSS + 1)
    counts = (size / spacings[:, None] + 2 * _MARGIN + 1).prod(axis=1)
    return float(spacings[max(np.searchsorted(counts, nodes) - 1, 0)])


def decide_regions(cluster: Cluster, spacing: float) -> Regions:
    """Lay a lattice over a cluster, trace sight through it, and find its minimum cut."""
    # An even count about the middle keeps a symmetric model symmetric, with no node in its mirror plane.
    halves = np.ceil(np.ptp(cluster.box, axis=0) / (2 * spacing) - 0.25).astype(int) + _MARGIN
    origin, shape = cluster.box.mean(axis=0) - (halves - 0.5) * spacing, tuple(map(int, 2 * halves))
    points = (cluster.positions - origin) / spacing
    triangles = make_triangles(points, cluster.faces, wp.get_device("cpu"))
    hits = hit_links(triangles, shape).first_ones()
    cap_hits = hit_links(triangles.with_faces(upload(cluster.caps, wp.vec3i)), shape)
    areas, met = _areas(points, cluster.faces, hits), 2 * cluster.parts[hits.faces] + hits.is_back

    def trace(kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        worths = np.zeros(len(hits.nearest), np.float32)
        worths[hits.links] = _WORTHS[kinds] / _SKY
        openness, flux = trace_sight(shape, worths)
        return openness, np.multiply(flux, _SKY, out=flux)

    openness, costs = trace(kinds := cluster.sides.take(met))
    seen = np.bincount(met, costs[hits.links] / _WORTHS[kinds], cluster.sides.size).reshape(-1, 2)
    kinds = np.where(
        np.isin(cluster.sides, (FRONT, EITHER)) & (seen[:, ::-1] > _FAR_MORE * seen), _INVERTED, cluster.sides
    ).take(met)
    if 2 * areas[kinds == _INVERTED].sum() > _MANY_INVERTED * areas.sum():
        openness, costs = trace(kinds)
    nodes, sight = hits.links // 6, costs[hits.links]
    is_before_faces = cap_hits.nearness > hits.nearest[cap_hits.links] + _APART
    hidden = (costs[cap_hits.links] - _WORTHS[BACK]).clip(0) * is_before_faces
    is_lone = cluster.sides[cluster.cap_parts[cap_hits.faces], 0] == LONE
    hidden /= _WORTHS[np.where(is_lone, LONE, FRONT)] - _WORTHS[BACK]
    costs[cap_hits.links] += _CAP * _areas(points, cluster.caps, cap_hits) - _NEW_SURFACE
    costs += _NEW_SURFACE
    costs[hits.links] = 0

    def cut(kinds: np.ndarray, is_air: np.ndarray) -> np.ndarray:
        gains = np.bincount(nodes, _GAINS[kinds] * areas - sight, len(openness)).astype(np.float32)
        return cheapest_solid(shape, gains, costs, is_air)

    is_solid = cut(kinds, openness > _OPEN_AIR)
    # A back that is largely in the open belongs to a sheet, whose folds should not fill either.
    is_sheet = np.bincount(met, np.where(is_solid[nodes], -_EXPOSED, 1 - _EXPOSED)) > 0
    if np.count_nonzero(is_solid[nodes] & (is_lining := is_sheet[met] & (kinds == BACK))) > _FEW_LINKS:
        is_solid = cut(np.where(is_lining, LINING, kinds), ~is_solid)
    return Regions(origin, spacing, is_solid.reshape(shape), hits, cap_hits, hidden)


def _areas(points: np.ndarray, faces: np.ndarray, hits: Hits) -> np.ndarray:
    """Give the area that each hit stands for. These add up to the true area, however a face is turned."""
    is_hit = np.bincount(hits.faces, minlength=len(faces)) > 0
    a, b, c = points.take(faces[is_hit].T, axis=0)
    return abs(unit(np.cross(b - a, c - a)))[(np.cumsum(is_hit) - 1)[hits.faces], hits.links % 6 // 2]
