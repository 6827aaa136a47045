"""Partition space into solid and air, from all the faces together, by a minimum cut of a coarse lattice.

Every face speaks for solid beside it, by its area, and more so behind it than before it. Against that stands what new
surface would cost: its area, and the lines of sight that it would block, above all those to fronts, which were
modelled to be seen. Faces themselves cost nothing, and caps little, so the cut follows those wherever it can.

The faces behind an opening get exactly the sight that enters it. So a space is filled if its openings come to less
than about `gain / (worth + _NEW_SURFACE)` of its faces: 0.7 where those are backs, and 0.01 where they are fronts.

Lengths are in spacings of that lattice, and areas in their squares, unless they say otherwise.
"""

from dataclasses import dataclass

import numpy as np
import warp as wp

from ...kernels.mesh.excerpts import compacted, picked_faces
from ...kernels.mesh.measures import normalized
from ...kernels.mesh.vertices import Vertices, fixed_triangles
from ...kernels.spatial.fixed_point import Triangles, make_triangles
from ...kernels.voxelize.partition.links import Hits, hit_links
from ...kernels.voxelize.partition.min_cut import cheapest_solid
from ...kernels.voxelize.partition.sight import trace_sight

# The kinds of a side of a face. Each has the gain from a unit of its area that has solid beside it, and the worth of
# seeing that unit, in the unit of the costs below.
BACK, FRONT, TRUSTED_FRONT, LONE_FRONT, TWO_SIDED, SHEET_BACK, FORCED, _INVERTED_FRONT = range(8)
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
_SKY = 0.25  # The worth of seeing through a model. With more, a coat on the faces would beat filling the space.
_NEW_SURFACE = 0.28  # The cost of a unit of area,
_CAP = 0.17  # and of one that lies on a cap.
_FAR_MORE = 2.0  # A front is inverted where its back gets this many times its sight.
_MANY_INVERTED = 0.1  # The share of the area above which sight is traced again, with the lower worth of those.
_OPEN_AIR = 0.85  # A node that sees this share of the sky is air, which saves time.
_EXPOSED = 0.65  # The share of a back that has air beside it, from which its part is a sheet.
_FEW_LINKS = 20  # Too few to cut again for.
_APART = 0.03  # In spacings. A cap that is no farther before a face lies on it.
_MARGIN = 2  # Nodes around the model.
_MOST_ACROSS = 160  # Nodes along a slender model.


@dataclass(frozen=True)
class Cluster:
    """The faces and caps of some parts that lie together. Parts and loops keep their numbers in the model."""

    vertices: Vertices
    faces: wp.array  # On the device, as is the next.
    sectors: wp.array  # For each face.
    sector_parts: np.ndarray
    is_member: np.ndarray  # For each part of the model.
    side_kinds: np.ndarray  # (parts, 2): before and behind a part's faces.
    rim_positions: np.ndarray  # Those of the model's excerpt, in voxels.
    caps: np.ndarray  # Between those.
    cap_loops: np.ndarray  # For each face of a cap.
    loop_parts: np.ndarray  # For each loop.
    box: np.ndarray  # (2, 3), in voxels.

    def parts_of_caps(self, caps: np.ndarray) -> np.ndarray:
        """Return the part of each of some rows of `self.caps`."""
        return self.loop_parts[self.cap_loops[caps]]

    def on_lattice(self, faces: wp.array, origin: np.ndarray, spacing: float) -> Triangles:
        """Return some faces between the cluster's vertices, in spacings from `origin`."""
        return fixed_triangles(self.vertices.coarsened(origin, spacing), faces, (self.box - origin) / spacing)


@dataclass(frozen=True)
class Partition:
    """Solid and air on a dense lattice, whose node (i, j, k) lies at `origin + (i, j, k) * spacing` in voxels."""

    origin: np.ndarray
    spacing: float
    is_solid: np.ndarray  # [i, j, k]
    face_hits: Hits  # Only the first of each link.
    hit_parts: np.ndarray  # For each of those.
    cap_hits: Hits
    hidden: np.ndarray  # For each hit of a cap, the area of fronts that it would hide.

    @property
    def cap_meets_face(self) -> np.ndarray:
        """For each hit of a cap: whether its link also meets a face."""
        return self.face_hits.nearest[self.cap_hits.links] > 0

    def solid_at_ends(self, links: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return whether the node at the start of each link is solid, and whether that at its end is."""
        _, rows, layers = self.is_solid.shape
        steps = np.outer((rows * layers, layers, 1), (1, -1)).ravel()
        return self.is_solid.take(links // 6), self.is_solid.take(links // 6 + steps[links % 6])


def spacing_for(box: np.ndarray, nodes: float) -> float:
    """Return the spacing, in voxels, at which a lattice around `box` has about that many nodes."""
    size = box[1] - box[0]
    spacings = size.max() / np.arange(4, _MOST_ACROSS + 1)
    counts = (size / spacings[:, None] + 2 * _MARGIN + 1).prod(axis=1)
    return float(spacings[max(np.searchsorted(counts, nodes) - 1, 0)])


def partition_space(cluster: Cluster, spacing: float) -> Partition:
    """Lay a lattice over a cluster, trace sight through it, and return its minimum cut."""
    # An even count about the middle keeps a symmetric model symmetric, with no node in its mirror plane.
    halves = np.ceil(np.ptp(cluster.box, axis=0) / (2 * spacing) - 0.25).astype(int) + _MARGIN
    origin = cluster.box.mean(axis=0) - (halves - 0.5) * spacing
    shape = tuple(map(int, 2 * halves))
    hits = hit_links(cluster.on_lattice(cluster.faces, origin, spacing), shape).first_hits()
    numbers, ranks = compacted(hits.faces, len(cluster.faces))
    corners, sectors = picked_faces(cluster.vertices, cluster.faces, cluster.sectors, numbers)
    areas, parts = _areas(corners, ranks, hits), cluster.sector_parts.take(sectors).take(ranks)
    sides = 2 * parts + hits.is_back  # What each hit meets, as an index into `side_kinds`.
    rims = (cluster.rim_positions.clip(*cluster.box) - origin) / spacing
    cap_hits = hit_links(make_triangles(rims, cluster.caps, wp.get_device("cpu")), shape)

    kinds, openness, costs = _trace_sides(shape, hits, areas, sides, cluster.side_kinds)
    sight = costs[hits.links]
    hidden = _hidden_fronts(cluster, hits, cap_hits, costs)
    costs[cap_hits.links] += _CAP * _areas(rims.take(cluster.caps.T, axis=0), cap_hits.faces, cap_hits) - _NEW_SURFACE
    costs += _NEW_SURFACE
    costs[hits.links] = 0
    nodes = hits.links // 6

    def cut(kinds: np.ndarray, is_air: np.ndarray) -> np.ndarray:
        gains = np.bincount(nodes, _GAINS[kinds] * areas - sight, len(openness)).astype(np.float32)
        return cheapest_solid(shape, gains, costs, is_air)

    is_solid = cut(kinds, openness > _OPEN_AIR)
    # A back that is largely in the open belongs to a sheet, whose folds should not fill either.
    is_exposed = np.bincount(sides, np.where(is_solid[nodes], -_EXPOSED, 1 - _EXPOSED)) > 0
    is_sheet_back = is_exposed[sides] & (kinds == BACK)
    if np.count_nonzero(is_solid[nodes] & is_sheet_back) > _FEW_LINKS:
        is_solid = cut(np.where(is_sheet_back, SHEET_BACK, kinds), ~is_solid)
    return Partition(origin, spacing, is_solid.reshape(shape), hits, parts, cap_hits, hidden)


def _trace_sides(
    shape: tuple[int, ...], hits: Hits, areas: np.ndarray, sides: np.ndarray, side_kinds: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the kind of side that each hit meets, the share of the sky that each node sees, and the worth of the
    sight through each link. Fronts that are seen far less than their backs become inverted.
    """

    def trace(kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        worths = np.zeros(len(hits.nearest), np.float32)
        worths[hits.links] = _WORTHS[kinds] / _SKY
        openness, flux = trace_sight(shape, worths)
        return openness, np.multiply(flux, _SKY, out=flux)

    kinds = side_kinds.take(sides)
    openness, flux = trace(kinds)
    seen = np.bincount(sides, flux[hits.links] / _WORTHS[kinds], side_kinds.size).reshape(-1, 2)
    is_inverted = np.isin(side_kinds, (FRONT, TWO_SIDED)) & (seen[:, ::-1] > _FAR_MORE * seen)
    kinds = np.where(is_inverted, _INVERTED_FRONT, side_kinds).take(sides)
    if 2 * areas[kinds == _INVERTED_FRONT].sum() > _MANY_INVERTED * areas.sum():
        openness, flux = trace(kinds)
    return kinds, openness, flux


def _hidden_fronts(cluster: Cluster, hits: Hits, cap_hits: Hits, flux: np.ndarray) -> np.ndarray:
    """Return the area of fronts that is seen through each hit of a cap: from the worth beyond that of backs."""
    is_before_faces = cap_hits.nearness > hits.nearest[cap_hits.links] + _APART
    hidden = (flux[cap_hits.links] - _WORTHS[BACK]).clip(0) * is_before_faces
    is_lone = cluster.side_kinds[cluster.parts_of_caps(cap_hits.faces), 0] == LONE_FRONT
    hidden /= _WORTHS[np.where(is_lone, LONE_FRONT, FRONT)] - _WORTHS[BACK]
    return hidden


def _areas(corners: np.ndarray, faces: np.ndarray, hits: Hits) -> np.ndarray:
    """Return the area that each hit stands for. These add up to the true area, however a face is tilted.

    `corners` is [corner, face], and `faces` has the one of those for each hit.
    """
    a, b, c = corners
    return abs(normalized(np.cross(b - a, c - a)))[faces, hits.links % 6 // 2]
