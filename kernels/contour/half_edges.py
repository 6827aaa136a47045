"""The half-edge structure of the dual mesh.

Corner `4 * quad + i` and the half-edge that leaves it have the same index, so next and previous are arithmetic and only
twins are stored. The mesh is closed and manifold: every half-edge has a twin.
"""

from dataclasses import dataclass

import warp as wp

from ..core.arrays import empty, marked
from ..core.launch import OPTIONS, launch
from ..grid.crossings import Crossings
from .dual_mesh import build_vertices

wp.set_module_options(OPTIONS)


@dataclass(frozen=True)
class HalfEdges:
    """A quad mesh with its adjacency."""

    positions: wp.array  # [vertex], in voxels.
    corners: wp.array  # [corner]: its vertex.
    edges: wp.array  # [corner]: the undirected edge that leaves it.
    twins: wp.array  # [corner]: the opposite half-edge.
    outgoing: wp.array  # [vertex]: one half-edge that leaves it.


@wp.func
def quad_step(corner: int, steps: int):
    """Return the corner that lies `steps` further around the same quad."""
    return (corner & ~3) | ((corner + steps) & 3)


@wp.func
def next_around_vertex(twins: wp.array[int], corner: int):
    """Return the next quad's corner at the same vertex. Repeating this visits the vertex's one-ring."""
    return quad_step(twins[corner], 1)


@wp.kernel
def _pair_twins_kernel(first: int, edges: wp.array[int], twins: wp.array[int]):
    """A thread owns a quad's two downward half-edges and their twins, which follow from the edges' numbers."""
    quad = first + wp.tid()
    for corner in range(quad * 4 + 2, quad * 4 + 4):
        upward = (edges[corner] >> 1) * 4 + (edges[corner] & 1)
        twins[corner] = upward
        twins[upward] = corner


@wp.kernel
def _rotate_quads_kernel(
    first: int,
    listed: wp.array[int],
    is_rotated: wp.array[bool],
    corners: wp.array[int],
    edges: wp.array[int],
    twins: wp.array[int],
    outgoing: wp.array[int],
):
    """A thread owns a listed quad, and the references to it from vertices and from quads that are not rotated."""
    quad = listed[first + wp.tid()]
    old_corners, old_edges, old_twins = wp.vec4i(), wp.vec4i(), wp.vec4i()
    for i in range(4):
        old = quad_step(quad * 4 + i, 1)
        old_corners[i] = corners[old]
        old_edges[i] = edges[old]
        old_twins[i] = quad_step(twins[old], -int(is_rotated[twins[old] >> 2]))
    for i in range(4):
        corners[quad * 4 + i] = old_corners[i]
        edges[quad * 4 + i] = old_edges[i]
        twins[quad * 4 + i] = old_twins[i]
        if not is_rotated[old_twins[i] >> 2]:
            twins[old_twins[i]] = quad * 4 + i
        if outgoing[old_corners[i]] >> 2 == quad:
            outgoing[old_corners[i]] = quad * 4 + i


def rotate_quads(half_edges: HalfEdges, is_rotated: wp.array) -> None:
    """Make the marked quads start at their second corner, in place. Programs split a quad from its first corner."""
    listed = marked(wp.clone(is_rotated))
    launch(
        _rotate_quads_kernel,
        len(listed),
        listed,
        is_rotated,
        half_edges.corners,
        half_edges.edges,
        half_edges.twins,
        half_edges.outgoing,
        cost=30,
    )


def build_half_edges(crossings: Crossings) -> HalfEdges:
    """Return the dual mesh of `crossings`, in which quad n belongs to crossing n."""
    positions, corners, edges, outgoing = build_vertices(crossings, 1.0, with_outgoing=True)
    twins = empty(len(corners), wp.int32, corners.device)
    launch(_pair_twins_kernel, len(corners) // 4, edges, twins, cost=4)
    return HalfEdges(positions, corners, edges, twins, outgoing)
