"""Find the triangles that the links of a dense lattice meet."""

import math
from dataclasses import dataclass

import numpy as np
import warp as wp

from ...core.arrays import collect, read_back_all
from ...core.bits import NONE, ONE
from ...core.launch import EXACT_OPTIONS
from ...spatial.bins import bin_range, bin_triangles
from ...spatial.fixed_point import Triangles, axis_last, face_points
from ..scan_convert import scan_cost
from ..scanlines import first_hit, lines_hit, project, sample_on

wp.set_module_options(EXACT_OPTIONS | {"max_unroll": 2})

_FRONT_LEAD = 0.01  # In spacings. Of two faces that lie back to back, each side then sees a front.


@dataclass(frozen=True)
class Hits:
    """Where links meet faces, with an entry for each hit."""

    links: np.ndarray
    faces: np.ndarray
    is_back: np.ndarray  # Whether the link meets the face from behind.
    nearness: np.ndarray  # 2 less the distance from the link's start, in spacings, so that 0 can stand for no hit.
    nearest: np.ndarray  # For every link of the lattice, the nearness of its first hit, or 0 without one.

    def first_hits(self) -> "Hits":
        """Return only the nearest hit of each link."""
        owners = np.empty(len(self.nearest), np.int32)
        tied = np.flatnonzero(self.nearness == self.nearest[self.links])
        owners[self.links[tied]] = tied
        kept = tied[owners[self.links[tied]] == tied]
        return Hits(self.links[kept], self.faces[kept], self.is_back[kept], self.nearness[kept], self.nearest)


@wp.func
def strides_of(shape: wp.vec3i):
    """Return how far a node's number moves with a step along each axis."""
    return wp.vec3i(shape[1] * shape[2], shape[2], 1)


@wp.kernel
def _hit_links_kernel(
    first: int,
    points: wp.array[wp.vec3i],
    faces: wp.array[wp.vec3i],
    coords: wp.array[wp.vec3i],
    starts: wp.array[int],
    members: wp.array[int],
    shape: wp.vec3i,
    slots: wp.array[int],
    links: wp.array[wp.vec2i],
    sides: wp.array[wp.vec2i],
    nearness: wp.array[wp.vec2],
):
    """A thread owns a leaf: both links of each edge that starts in it. `sides` gets `face * 2 + is_back`."""
    leaf = first + wp.tid()
    origin = coords[leaf] * 8
    strides = strides_of(shape)
    slot = int(slots[leaf])
    start, stop = bin_range(starts, members, leaf)
    for member in range(start, stop):
        face = members[member]
        a, b, c = face_points(points, faces, face)
        for axis in range(3):
            base = axis_last(origin, axis)
            projection = project(
                axis_last(a, axis), axis_last(b, axis), axis_last(c, axis), base, wp.vec3i(0), wp.vec3i(7)
            )
            if projection.facing == 0:
                continue
            lines = lines_hit(projection)
            while lines != NONE:
                hit = first_hit(projection, lines, base)
                lines = lines & (lines - ONE)
                if hit.step < 0 or hit.step > 7:
                    continue
                if links.shape[0] > 0:
                    node = wp.dot(origin + sample_on(hit.line, hit.step, axis), strides)
                    rises = int(projection.facing > 0)
                    ends = wp.vec2i(node * 6 + axis * 2, (node + strides[axis]) * 6 + axis * 2 + 1)
                    near = wp.vec2(
                        2.0 - hit.along - _FRONT_LEAD * float(rises), 1.0 + hit.along - _FRONT_LEAD * float(1 - rises)
                    )
                    links[slot] = ends
                    sides[slot] = wp.vec2i(face * 2 + rises, face * 2 + 1 - rises)
                    nearness[slot] = near
                slot += 1
    if links.shape[0] == 0:
        slots[leaf] = slot


def hit_links(triangles: Triangles, shape: tuple[int, ...]) -> Hits:
    """Return all hits of triangles, on the host, with a lattice whose outermost nodes they stay clear of."""
    bins = bin_triangles(triangles)
    given = triangles.points, triangles.faces, bins.coords, bins.starts, bins.members, wp.vec3i(*shape)
    found = collect(
        _hit_links_kernel,
        len(bins.coords),
        *given,
        dtypes=(wp.vec2i, wp.vec2i, wp.vec2),
        device=bins.coords.device,
        cost=3 * scan_cost(bins),
    )
    links, sides, nearness = (each.ravel() for each in read_back_all(*found))
    links, nearest = links.astype(np.intp), np.zeros(6 * math.prod(shape), np.float32)
    np.maximum.at(nearest, links, nearness)
    return Hits(links, sides >> 1, (sides & 1).astype(bool), nearness, nearest)
