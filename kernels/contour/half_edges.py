"""Walk a closed mesh by its corners. Corner c also stands for the side that leaves it, and `twins[c]` runs back."""

from dataclasses import dataclass

import warp as wp

from ..core.arrays import empty, marked
from ..core.launch import OPTIONS, launch
from ..grid.crossings import Crossings
from .dual_mesh import build_vertices

wp.set_module_options(OPTIONS)


@dataclass(frozen=True)
class HalfEdges:
    """Quads, in voxels, whose neighbours are known."""

    positions: wp.array
    corners: wp.array  # The vertex at each corner.
    sides: wp.array  # The edge that leaves each corner.
    twins: wp.array
    anchors: wp.array  # One corner at each vertex.


@wp.func
def quad_step(corner: int, steps: int):
    return (corner & ~3) | ((corner + steps) & 3)


@wp.func
def around(twins: wp.array[int], corner: int):
    """Give the next quad's corner at the same vertex."""
    return quad_step(twins[corner], 1)


@wp.kernel
def _pair_sides_kernel(first: int, sides: wp.array[int], twins: wp.array[int]):
    quad = first + wp.tid()
    for corner in range(quad * 4 + 2, quad * 4 + 4):
        upward = (sides[corner] >> 1) * 4 + (sides[corner] & 1)
        twins[corner] = upward
        twins[upward] = corner


@wp.kernel
def _turn_quads_kernel(
    first: int,
    listed: wp.array[int],
    turns: wp.array[bool],
    corners: wp.array[int],
    sides: wp.array[int],
    twins: wp.array[int],
    anchors: wp.array[int],
):
    quad = listed[first + wp.tid()]
    old_corners, old_sides, old_twins = wp.vec4i(), wp.vec4i(), wp.vec4i()
    for i in range(4):
        old = quad_step(quad * 4 + i, 1)
        old_corners[i] = corners[old]
        old_sides[i] = sides[old]
        old_twins[i] = quad_step(twins[old], -int(turns[twins[old] >> 2]))
    for i in range(4):
        corners[quad * 4 + i] = old_corners[i]
        sides[quad * 4 + i] = old_sides[i]
        twins[quad * 4 + i] = old_twins[i]
        if not turns[old_twins[i] >> 2]:
            twins[old_twins[i]] = quad * 4 + i
        if anchors[old_corners[i]] >> 2 == quad:
            anchors[old_corners[i]] = quad * 4 + i


def turn_quads(half_edges: HalfEdges, turns: wp.array) -> None:
    """Make the quads marked in `turns` start at their second corner, since programs split a quad from its first."""
    listed = marked(wp.clone(turns))
    launch(
        _turn_quads_kernel,
        len(listed),
        listed,
        turns,
        half_edges.corners,
        half_edges.sides,
        half_edges.twins,
        half_edges.anchors,
        cost=30,
    )


def build_half_edges(crossings: Crossings) -> HalfEdges:
    positions, corners, sides, anchors = build_vertices(crossings, 1.0, anchored=True)
    twins = empty(len(corners), wp.int32, corners.device)
    launch(_pair_sides_kernel, len(corners) // 4, sides, twins, cost=4)
    return HalfEdges(positions, corners, sides, twins, anchors)
