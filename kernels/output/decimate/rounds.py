"""Remove vertices in rounds. Each round cuts space into blocks, in another place than the last."""

from dataclasses import dataclass, field

import numpy as np
import warp as wp

from ...contour.half_edges import HalfEdges, quad_step
from ...core.arrays import empty, full, read_back, reinterpreted, scan
from ...core.launch import OPTIONS, launch
from ...grid.band import Slab, smaller
from ...grid.grid import key_of
from ...spatial.bins import bin_range, bin_triangles
from ...spatial.fixed_point import LEAF_BITS, UNIT, Triangles
from .blocks import BOUNDS, Block, common_facing, describe_fan, describe_members, faces_common_way, fan_collides, owns
from .one_ring import (
    MOST_SPOKES,
    OneRing,
    Shrinking,
    collapse,
    keeps_textures,
    keeps_topology,
    lay_fan,
    measured,
    star_at,
    stays_within,
)

wp.set_module_options(OPTIONS)

_SWEEPS = 6  # In a round. The first only lists the vertices.
_BORDER_SLACK = 0.75  # A border is a staircase of quads, and so is known no better than this.
_BARRED = 1e30


@wp.struct
class Round:
    number: int
    tolerance: float
    leeway: float  # How much steeper than its star a fan may be, in cosine.
    share: float  # Of the vertices, that may go.
    level: int  # Grows whenever the rules loosen.
    visits: wp.array[int]  # The last sweep that dealt with each vertex.
    refusals: wp.array[int]  # The level at which each vertex was found to be needed, since its star last changed.


@wp.kernel
def _split_quads_kernel(
    first: int,
    corners: wp.array[int],
    twins: wp.array[int],
    wedges: wp.array[int],
    mesh: Shrinking,
    quads: wp.array[int],
):
    quad = first + wp.tid()
    for side in range(6):
        corner = quad_step(quad * 4, side - side // 3)
        mesh.corners[quad * 6 + side] = corners[corner]
        twin = twins[corner] + (twins[corner] >> 1)  # Each pair of sides is followed by a diagonal.
        mesh.twins[quad * 6 + side] = wp.where(side % 3 == 2, quad * 6 + 7 - side, twin)
        if wedges.shape[0] > 0:
            mesh.wedges[quad * 6 + side] = wedges[corner]
    quads[quad * 2] = quad
    quads[quad * 2 + 1] = quad


@wp.kernel
def _place_kernel(
    first: int,
    positions: wp.array[wp.vec3],
    corner: wp.vec3,
    scale: float,
    points: wp.array[wp.vec3i],
    homes: wp.array[wp.int64],
):
    """Put positions into fixed point, at a scale that makes blocks leaves."""
    vertex = first + wp.tid()
    p = (positions[vertex] - corner) * scale
    points[vertex] = wp.vec3i(int(p[0]), int(p[1]), int(p[2]))
    homes[vertex] = key_of(wp.vec3i(int(p[0]) >> LEAF_BITS, int(p[1]) >> LEAF_BITS, int(p[2]) >> LEAF_BITS))


@wp.func
def _cost(ring: OneRing, target: int, tolerance: float):
    """Guess the squared error of a fan. A vertex moves along its border, unless the move is within tolerance."""
    move = ring.rim[target]
    square = wp.length_sq(move)
    if ring.borders != 0:
        if wp.bit_count(wp.uint64(ring.borders)) != wp.uint64(2) or (ring.borders >> target) & 1 == 0:
            return wp.where(square < tolerance * tolerance, square, _BARRED)
    preference = smaller(1e-3, 0.02 * tolerance * tolerance / (square + 16.0)) * square  # For short edges.
    if ring.is_level:
        return preference
    return preference + wp.dot(move, ring.stiffness * move)


@wp.func
def _cheapest(ring: OneRing, tried: int, tolerance: float):
    best, least = int(0), float(_BARRED)
    for target in range(ring.count):
        cost = wp.where((tried >> target) & 1 == 0, _cost(ring, target, tolerance), _BARRED)
        best = wp.where(cost < least, target, best)
        least = wp.where(cost < least, cost, least)
    return best, least


@wp.kernel
def _remove_vertices_kernel(
    first: int,
    mesh: Shrinking,
    rules: Round,
    given: Block,
    starts: wp.array[int],
    cells: wp.array[wp.vec3i],
    numbers: wp.array3d[int],
    vectors: wp.array3d[wp.vec3],
):
    item, scratch = first + wp.tid(), OneRing()
    scratch.spokes = numbers[item, 0]
    scratch.ends = numbers[item, 1]
    scratch.heads = numbers[item, 2]
    scratch.rim = vectors[item, 0]
    scratch.dividers = vectors[item, 1]
    scratch.slopes = vectors[item, 2]
    scratch.fences = vectors[item, 3]
    block = given
    start, stop = bin_range(starts, block.members, item)
    block.key = key_of(cells[item])
    block.start = start
    block.stop = stop
    block.group = (start >> 6) + item
    block.facing = common_facing(mesh, block)
    is_described, tolerance = bool(False), rules.tolerance + 0.0
    last = int(start)
    for member in range(start, stop):
        for corner in range(block.members[member] * 3, block.members[member] * 3 + 3):
            vertex = mesh.corners[corner] + 0
            if (
                vertex >= 0
                and last < stop
                and owns(block, vertex)
                and rules.visits[vertex] < rules.number * _SWEEPS - 1
            ):
                rules.visits[vertex] = rules.number * _SWEEPS - 1
                mesh.handles[vertex] = corner
                block.vertices[last] = vertex
                last += 1
    for sweep in range(rules.number * _SWEEPS, (rules.number + 1) * _SWEEPS - 1):
        removed = int(0)
        for place in range(start, last):
            vertex = block.vertices[place] + 0
            corner = mesh.handles[vertex] + 0
            if corner < 0 or rules.visits[vertex] >= sweep or rules.refusals[vertex] == rules.level:
                continue
            ring, luck = star_at(mesh, scratch, corner), wp.rand_init(rules.number, vertex)
            is_free = ring.count > 0 and wp.randf(luck) <= rules.share
            for i in range(ring.count):
                is_free = is_free and owns(block, ring.ends[i])
            if not is_free:
                rules.visits[vertex] = (rules.number + 1) * _SWEEPS - 2
                continue
            ring = measured(ring, tolerance)
            rules.refusals[vertex] = rules.level
            tried, limit = int(0), float(16.0 * tolerance * tolerance)
            while True:
                target, cost = _cheapest(ring, tried, tolerance)
                if cost > limit:
                    break
                # A much costlier choice than the first would cut across a sharp edge.
                limit = wp.min(limit, (3.0 + 30.0 * rules.leeway) * cost + 0.03 * tolerance * tolerance)
                tried = tried | (1 << target)
                if not lay_fan(ring, target, rules.leeway):
                    continue
                if not stays_within(mesh, ring, target, tolerance, wp.max(tolerance, _BORDER_SLACK)):
                    continue
                if mesh.uvs.shape[0] > 0:
                    if not keeps_textures(
                        mesh, ring, target, tolerance + wp.where(ring.borders == 0, 0.3, 2.0 * _BORDER_SLACK)
                    ):
                        continue
                if not keeps_topology(mesh, ring, target):
                    continue
                if not faces_common_way(block, ring):
                    if not is_described:
                        describe_members(mesh, block)
                    is_described = True
                    if fan_collides(mesh, block, ring, target):
                        continue
                    block.facing = wp.vec3()
                collapse(mesh, ring, target)
                if is_described:
                    describe_fan(mesh, block, ring)
                for i in range(ring.count):
                    rules.refusals[ring.ends[i]] = -1
                rules.visits[ring.ends[target]] = wp.max(rules.visits[ring.ends[target]], sweep)
                removed += 1
                break
        if removed == 0:
            break


@wp.kernel
def _mark_living_kernel(first: int, corners: wp.array[int], starts: wp.array[int]):
    face = first + wp.tid()
    starts[face] = int(corners[face * 3] >= 0)


@wp.kernel
def _keep_living_kernel(first: int, old: Shrinking, mesh: Shrinking, starts: wp.array[int]):
    face = first + wp.tid()
    kept = starts[face]
    if kept != starts[face + 1]:
        mesh.quads[kept] = old.quads[face]
        mesh.heads[kept] = old.heads[face]
        for i in range(3):
            twin = old.twins[face * 3 + i]
            mesh.corners[kept * 3 + i] = old.corners[face * 3 + i]
            mesh.twins[kept * 3 + i] = starts[twin // 3] * 3 + twin % 3
            if old.wedges.shape[0] > 0:
                mesh.wedges[kept * 3 + i] = old.wedges[face * 3 + i]


def _with_room(faces: int, like: Shrinking, has_wedges: bool) -> Shrinking:
    mesh, device = Shrinking(), like.positions.device
    for name in ("positions", "links", "on_border", "handles", "uvs", "quad_corners", "quad_twins", "anchors"):
        setattr(mesh, name, getattr(like, name))
    mesh.corners, mesh.twins, mesh.wedges = (empty(3 * faces * used, wp.int32, device) for used in (1, 1, has_wedges))
    mesh.quads, mesh.heads = empty(faces, wp.int32, device), full(faces, -1, wp.int32, device)
    return mesh


@dataclass
class Decimation:
    """A mesh on its way to fewer faces. `bounds` are its lowest and highest corner."""

    mesh: Shrinking
    rules: Round
    bounds: np.ndarray
    rounds: int = 0
    levels: set[tuple[float, float]] = field(default_factory=set)

    @staticmethod
    def of(half_edges: HalfEdges, wedges: wp.array | None, uvs: wp.array | None, bounds: np.ndarray) -> "Decimation":
        vertices, rules, count, device = Shrinking(), Round(), len(half_edges.positions), half_edges.corners.device
        vertices.positions, vertices.links = half_edges.positions, full(count, -1, wp.int32, device)
        vertices.on_border, vertices.handles = full(count, 0, wp.bool, device), empty(count, wp.int32, device)
        vertices.quad_corners, vertices.quad_twins, vertices.anchors = (
            half_edges.corners,
            half_edges.twins,
            half_edges.anchors,
        )
        vertices.uvs = uvs
        rules.visits, rules.refusals = (full(count, -2, wp.int32, device) for _ in range(2))
        mesh = _with_room(len(half_edges.corners) // 2, vertices, wedges is not None)
        launch(
            _split_quads_kernel,
            len(half_edges.corners) // 4,
            half_edges.corners,
            half_edges.twins,
            wedges,
            mesh,
            mesh.quads,
            cost=15,
        )
        return Decimation(mesh, rules, bounds)

    @property
    def faces(self) -> int:
        return len(self.mesh.quads)

    def run_round(self, side: float, tolerance: float, leeway: float, share: float) -> None:
        """Remove what the blocks of this `side` allow, from a `share` of the vertices."""
        mesh, rules, device = self.mesh, self.rules, self.mesh.corners.device
        self.levels.add((tolerance, leeway))
        rules.number, rules.level = self.rounds, len(self.levels)
        rules.tolerance, rules.leeway, rules.share = tolerance, leeway, share
        extent, shift = self.bounds[1] - self.bounds[0] + 4, side * (self.rounds * np.array([0.41, 0.56, 0.62]) % 1)
        shift *= extent > side
        block = Block()
        points, block.homes = (empty(len(mesh.positions), dtype, device) for dtype in (wp.vec3i, wp.int64))
        corner = wp.vec3(*(self.bounds[0] - 2 - shift))
        launch(_place_kernel, len(points), mesh.positions, corner, 8 * UNIT / side, points, block.homes, cost=2)
        triangles = Triangles(points, reinterpreted(mesh.corners, wp.vec3i), np.zeros(3), (extent + shift) * 8 / side)
        bins = bin_triangles(triangles, 2 / UNIT)
        block.members, block.places = bins.members, empty(self.faces, wp.int32, device)
        block.bounds = empty((len(bins.members) // 64 + len(bins.cells) + 1, BOUNDS), Slab, device)
        block.vertices = empty(len(bins.members), wp.int32, device)
        block.hulls = empty((len(block.bounds), 2), wp.vec3, device)
        scratch = (empty((len(bins.cells), 4, MOST_SPOKES), dtype, device) for dtype in (wp.int32, wp.vec3))
        cost = 400 * len(bins.members) / len(bins.cells)
        launch(
            _remove_vertices_kernel, len(bins.cells), mesh, rules, block, bins.starts, bins.cells, *scratch, cost=cost
        )
        self.rounds += 1

        starts = empty(self.faces + 1, wp.int32, device)
        launch(_mark_living_kernel, self.faces, mesh.corners, starts, cost=1)
        self.mesh = _with_room(scan(starts), mesh, len(mesh.wedges) > 0)
        launch(_keep_living_kernel, len(mesh.quads), mesh, self.mesh, starts, cost=5)

    def arrays(self) -> list[np.ndarray]:
        """Give the vertex and the wedge at each corner, and the quad behind each face."""
        return [read_back(each) for each in (self.mesh.corners, self.mesh.wedges, self.mesh.quads)]
