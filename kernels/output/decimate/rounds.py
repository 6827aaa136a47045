"""Collapse edges in rounds. Each round cuts space into tiles, in another place than the last.

A vertex's collapses are ranked by the quadric of its current one-ring (after Garland and Heckbert, Surface
Simplification Using Quadric Error Metrics, 1997), and the first that passes every test is made.

Collapses in different tiles are independent, and a thread owns a tile, so the side of a tile sets the grain: hundreds
of vertices suit a core, and a few dozen a GPU.
"""

from dataclasses import dataclass, field

import numpy as np
import warp as wp

from ...contour.half_edges import HalfEdges, quad_step
from ...core.arrays import empty, full, read_back_all, reinterpreted, scan, to_host, upload
from ...core.launch import OPTIONS, is_fine_grained, launch
from ...core.minmax import larger, smaller
from ...grid.band import Slab
from ...grid.grid import key_of
from ...spatial.bins import bin_range, bin_triangles
from ...spatial.fixed_point import LEAF_BITS, MAX_COORDINATE, UNIT, Triangles
from .one_ring import (
    MAX_VALENCE,
    CollapsingMesh,
    OneRing,
    collapse,
    keeps_topology,
    keeps_uvs,
    lay_fan,
    one_ring_at,
    stays_within,
    with_shape,
)
from .tiles import (
    BOUNDS_COLUMNS,
    Tile,
    common_facing,
    faces_common_way,
    fan_collides,
    owns,
    store_fan_bounds,
    store_member_bounds,
)

wp.set_module_options(OPTIONS)

_SWEEPS = 6  # In a round. The first only lists the vertices.
_BORDER_SLACK = 0.75  # In voxels. A border is a staircase of quads, and so is known no better than this.
_UV_SLACK = 0.3  # In voxels: how far beyond the drift a texture may move, away from borders.
_TILE_SHIFT = np.array([0.41, 0.56, 0.62])  # Of a tile's side, per round, so that the same planes do not come back.

# Costs are squared errors, in voxels squared.
_BARRED = 1e30
_MAX_COST = 16.0  # Of the squared tolerance.
_LENGTH_WEIGHT = 1e-3  # Of an edge's squared length, to prefer short edges.
_MAX_LENGTH_COST = 0.02  # Of the squared tolerance: what that preference levels off at,
_LONG_EDGE_SQ = 16.0  # around this squared length.
_RETRY_RATIO = 3.0  # After a refusal, another collapse may cost this many times as much,
_RETRY_RATIO_PER_LEEWAY = 30.0
_RETRY_SLACK = 0.03  # plus this much of the squared tolerance.


@wp.struct
class Round:
    """What a round allows, and what earlier rounds found out about each vertex."""

    number: int
    tolerance: float  # In voxels.
    drift: float  # How far borders and textures may move, in voxels. It is at least the tolerance.
    leeway: float  # How much steeper than its one-ring a fan may be, in cosine.
    portion: float  # Of the vertices, that may go.
    most_members: int  # A tile with more is left to a later round.
    level: int  # Grows whenever the rules loosen.
    is_pinned: wp.array[wp.bool]  # For each vertex, or else empty.
    visits: wp.array[int]  # The last sweep that dealt with each vertex.
    refusals: wp.array[int]  # The level at which each vertex was found to be needed, since its one-ring last changed.


@wp.kernel
def _split_quads_kernel(
    first: int,
    corners: wp.array[int],
    twins: wp.array[int],
    wedges: wp.array[int],
    mesh: CollapsingMesh,
    quads: wp.array[int],
):
    """A thread owns the two triangles of a quad."""
    quad = first + wp.tid()
    for side in range(6):
        corner = quad_step(quad * 4, side - side // 3)
        mesh.corners[quad * 6 + side] = corners[corner]
        twin = twins[corner] + (twins[corner] >> 1)  # Each pair of half-edges is followed by a diagonal.
        mesh.twins[quad * 6 + side] = wp.where(side % 3 == 2, quad * 6 + 7 - side, twin)
        if wedges.shape[0] > 0:
            mesh.wedges[quad * 6 + side] = wedges[corner]
    quads[quad * 2] = quad
    quads[quad * 2 + 1] = quad


@wp.kernel
def _quantize_kernel(
    first: int,
    positions: wp.array[wp.vec3],
    corner: wp.vec3,
    scale: float,
    points: wp.array[wp.vec3i],
    vertex_keys: wp.array[wp.int64],
):
    """A thread owns a vertex. It stores its tile, and its fixed-point position at a scale that makes tiles leaves."""
    vertex = first + wp.tid()
    p = (positions[vertex] - corner) * scale
    points[vertex] = wp.vec3i(int(p[0]), int(p[1]), int(p[2]))
    vertex_keys[vertex] = key_of(wp.vec3i(int(p[0]) >> LEAF_BITS, int(p[1]) >> LEAF_BITS, int(p[2]) >> LEAF_BITS))


@wp.func
def _cost(ring: OneRing, target: int, tolerance: float, drift: float):
    """Estimate the squared error of a collapse. A vertex must follow its border, unless it moves within `drift`."""
    move = ring.offsets[target]
    square = wp.length_sq(move)
    if ring.borders != 0:
        if wp.bit_count(wp.uint64(ring.borders)) != wp.uint64(2) or (ring.borders >> target) & 1 == 0:
            cost = larger(square * (tolerance / drift) * (tolerance / drift), wp.dot(move, ring.quadric * move))
            return wp.where(square < drift * drift, cost, _BARRED)
    preference = smaller(_LENGTH_WEIGHT, _MAX_LENGTH_COST * tolerance * tolerance / (square + _LONG_EDGE_SQ)) * square
    if ring.is_level:
        return preference
    return preference + wp.dot(move, ring.quadric * move)


@wp.func
def _cheapest(ring: OneRing, tried: int, tolerance: float, drift: float):
    """Return the cheapest target whose bit in `tried` is clear, and its cost."""
    best, least = int(0), float(_BARRED)
    for target in range(ring.count):
        cost = wp.where((tried >> target) & 1 == 0, _cost(ring, target, tolerance, drift), _BARRED)
        best = wp.where(cost < least, target, best)
        least = wp.where(cost < least, cost, least)
    return best, least


@wp.kernel
def _remove_vertices_kernel(
    first: int,
    mesh: CollapsingMesh,
    rules: Round,
    given: Tile,
    is_in_turn: bool,
    starts: wp.array[int],
    cells: wp.array[wp.vec3i],
):
    """A thread owns a tile: its vertices, and the faces that lie wholly inside it.

    With `is_in_turn`, the threads of a launch run one after another, as on the CPU. Their rows of bounds then all begin
    where the first one's do, so those stay in the cache and the rest are never touched.
    """
    item = first + wp.tid()
    scratch = OneRing()
    scratch.corners = wp.zeros(MAX_VALENCE, dtype=int)[:]
    scratch.neighbours = wp.zeros(MAX_VALENCE, dtype=int)[:]
    scratch.first_removed = wp.zeros(MAX_VALENCE, dtype=int)[:]
    scratch.offsets = wp.zeros(MAX_VALENCE, dtype=wp.vec3)[:]
    scratch.dividers = wp.zeros(MAX_VALENCE, dtype=wp.vec3)[:]
    scratch.slopes = wp.zeros(MAX_VALENCE, dtype=wp.vec3)[:]
    scratch.far_edges = wp.zeros(MAX_VALENCE, dtype=wp.vec3)[:]
    tile = given
    start, stop = bin_range(starts, tile.members, item)
    if stop - start > rules.most_members:
        return
    tile.key = key_of(cells[item])
    tile.start = start
    tile.stop = stop
    tile.first_row = wp.where(is_in_turn, (starts[first] >> 6) + first, (start >> 6) + item)
    tile.facing = common_facing(mesh, tile)
    has_bounds = bool(False)
    tolerance, drift = rules.tolerance + 0.0, rules.drift + 0.0
    last = int(start)
    for member in range(start, stop):
        for corner in range(tile.members[member] * 3, tile.members[member] * 3 + 3):
            vertex = mesh.corners[corner] + 0
            if vertex >= 0 and last < stop and owns(tile, vertex) and rules.visits[vertex] < rules.number * _SWEEPS - 1:
                rules.visits[vertex] = rules.number * _SWEEPS - 1
                mesh.outgoing[vertex] = corner
                tile.vertices[last] = vertex
                last += 1
    for sweep in range(rules.number * _SWEEPS, (rules.number + 1) * _SWEEPS - 1):
        removed = int(0)
        for place in range(start, last):
            vertex = tile.vertices[place] + 0
            corner = mesh.outgoing[vertex] + 0
            if corner < 0 or rules.visits[vertex] >= sweep or rules.refusals[vertex] == rules.level:
                continue
            if rules.is_pinned.shape[0] > 0:
                if rules.is_pinned[vertex]:
                    continue
            ring = one_ring_at(mesh, scratch, corner)
            is_free = ring.count > 0
            if rules.portion < 1.0:
                state = wp.rand_init(rules.number, vertex)
                is_free = is_free and wp.randf(state) <= rules.portion
            for i in range(ring.count):
                is_free = is_free and owns(tile, ring.neighbours[i])
            if not is_free:
                rules.visits[vertex] = (rules.number + 1) * _SWEEPS - 2
                continue
            ring = with_shape(ring, tolerance)
            rules.refusals[vertex] = rules.level
            tried = int(0)
            limit = float(_MAX_COST * tolerance * tolerance)
            while True:
                target, cost = _cheapest(ring, tried, tolerance, drift)
                if cost > limit:
                    break
                # A much costlier choice than the first would cut across a sharp edge.
                ratio = _RETRY_RATIO + _RETRY_RATIO_PER_LEEWAY * rules.leeway
                limit = wp.min(limit, ratio * cost + _RETRY_SLACK * tolerance * tolerance)
                tried = tried | (1 << target)
                if not lay_fan(ring, target, rules.leeway):
                    continue
                if not stays_within(mesh, ring, target, tolerance, wp.max(drift, _BORDER_SLACK)):
                    continue
                if mesh.uvs.shape[0] > 0:
                    if not keeps_uvs(
                        mesh, ring, target, drift + wp.where(ring.borders == 0, _UV_SLACK, 2.0 * _BORDER_SLACK)
                    ):
                        continue
                if not keeps_topology(mesh, ring, target):
                    continue
                if not faces_common_way(tile, ring):
                    if not has_bounds:
                        store_member_bounds(mesh, tile)
                    has_bounds = True
                    if fan_collides(mesh, tile, ring, target):
                        continue
                    tile.facing = wp.vec3()
                collapse(mesh, ring, target)
                if has_bounds:
                    store_fan_bounds(mesh, tile, ring)
                for i in range(ring.count):
                    rules.refusals[ring.neighbours[i]] = -1
                rules.visits[ring.neighbours[target]] = wp.max(rules.visits[ring.neighbours[target]], sweep)
                removed += 1
                break
        if removed == 0:
            break


@wp.kernel
def _mark_remaining_kernel(first: int, corners: wp.array[int], starts: wp.array[int]):
    """A thread owns a face's count: 1 if it remains."""
    face = first + wp.tid()
    starts[face] = int(corners[face * 3] >= 0)


@wp.kernel
def _mark_untried_kernel(first: int, corners: wp.array[int], rules: Round, counts: wp.array[int]):
    """A thread owns a face's count: 1 if its first vertex has not been refused under the present rules."""
    face = first + wp.tid()
    counts[face] = int(rules.refusals[corners[face * 3]] != rules.level)


@wp.kernel
def _compact_faces_kernel(first: int, old: CollapsingMesh, mesh: CollapsingMesh, starts: wp.array[int]):
    """A thread owns a face, and copies it to its new place if it remains."""
    face = first + wp.tid()
    kept = starts[face]
    if kept != starts[face + 1]:
        mesh.quads[kept] = old.quads[face]
        mesh.first_removed[kept] = old.first_removed[face]
        for i in range(3):
            twin = old.twins[face * 3 + i]
            mesh.corners[kept * 3 + i] = old.corners[face * 3 + i]
            mesh.twins[kept * 3 + i] = starts[twin // 3] * 3 + twin % 3
            if old.wedges.shape[0] > 0:
                mesh.wedges[kept * 3 + i] = old.wedges[face * 3 + i]


def _allocate_faces(faces: int, like: CollapsingMesh, has_wedges: bool) -> CollapsingMesh:
    """Return a mesh with room for `faces`, which shares the vertex arrays of `like`."""
    mesh, device = CollapsingMesh(), like.positions.device
    for name in (
        "positions",
        "next_removed",
        "on_border",
        "outgoing",
        "uvs",
        "quad_corners",
        "quad_twins",
        "quad_outgoing",
    ):
        setattr(mesh, name, getattr(like, name))
    mesh.corners, mesh.twins, mesh.wedges = (empty(3 * faces * used, wp.int32, device) for used in (1, 1, has_wedges))
    mesh.quads = empty(faces, wp.int32, device)
    mesh.first_removed = full(faces, -1, wp.int32, device)
    return mesh


@dataclass
class Decimation:
    """A mesh that is being decimated. `bounds` are its lowest and highest corner, in voxels."""

    mesh: CollapsingMesh
    rules: Round
    bounds: np.ndarray
    first_faces: int  # Before any collapse.
    is_fine_grained: bool  # Whether rounds must have many short threads.
    uncounted: int = 0  # Faces that a budget leaves out.
    rounds: int = 0
    levels: set[tuple[float, float, float]] = field(default_factory=set)

    @staticmethod
    def of(half_edges: HalfEdges, wedges: wp.array | None, uvs: wp.array | None, bounds: np.ndarray) -> "Decimation":
        """Split quads into triangles. `wedges` is [corner], and `uvs` is [map, wedge]."""
        vertices = CollapsingMesh()
        rules = Round()
        count = len(half_edges.positions)
        device = half_edges.corners.device
        vertices.positions = half_edges.positions
        vertices.next_removed = full(count, -1, wp.int32, device)
        vertices.on_border = full(count, 0, wp.bool, device)
        vertices.outgoing = empty(count, wp.int32, device)
        vertices.quad_corners = half_edges.corners
        vertices.quad_twins = half_edges.twins
        vertices.quad_outgoing = half_edges.outgoing
        vertices.uvs = uvs
        rules.visits, rules.refusals = (full(count, -2, wp.int32, device) for _ in range(2))
        mesh = _allocate_faces(len(half_edges.corners) // 2, vertices, wedges is not None)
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
        return Decimation(mesh, rules, bounds, len(mesh.quads), is_fine_grained(device))

    @property
    def faces(self) -> int:
        return len(self.mesh.quads) - self.uncounted

    def pin(self, is_pinned: np.ndarray, uncounted: int) -> None:
        """Leave some vertices where they are, and leave so many triangles out of `faces`."""
        self.rules.is_pinned = upload(is_pinned, wp.bool, self.mesh.corners.device)
        self.uncounted = uncounted
        self.first_faces = self.faces

    def border_share(self) -> float:
        """Return the part of the vertices that lie on a border."""
        if len(self.mesh.wedges) == 0:
            return 0
        corners, wedges = read_back_all(self.mesh.corners, self.mesh.wedges)
        some_wedge = np.empty(len(self.mesh.positions), np.int32)
        some_wedge[corners] = wedges
        return len(np.unique(corners[some_wedge.take(corners) != wedges])) / (len(corners) / 6)

    def untried_share(self) -> float:
        """Return about the part of the vertices that might still go under the rules of the last round."""
        counts = empty(len(self.mesh.quads) + 1, wp.int32, self.mesh.quads.device)
        launch(_mark_untried_kernel, len(self.mesh.quads), self.mesh.corners, self.rules, counts, cost=2)
        return scan(counts) / len(self.mesh.quads)

    def move_to_host(self) -> None:
        """Go on with the CPU. If the mesh is there already, it stays where it is."""
        fields: list[tuple[object, str]] = [(self.mesh, name) for name in CollapsingMesh.vars]
        fields += [(self.rules, name) for name in Round.vars]
        fields = [each for each in fields if isinstance(getattr(*each), wp.array)]
        for each, array in zip(fields, to_host(*(getattr(*each) for each in fields)), strict=True):
            setattr(*each, array)
        self.is_fine_grained = False

    def run_round(
        self, side: float, tolerance: float, drift: float, leeway: float, portion: float, most_members: int = 1 << 30
    ) -> None:
        """Make the collapses that tiles of `side` voxels allow, for a random `portion` of the vertices."""
        mesh, rules, device = self.mesh, self.rules, self.mesh.corners.device
        self.levels.add((tolerance, drift, leeway))
        rules.number = self.rounds
        rules.level = len(self.levels)
        rules.most_members = most_members
        rules.tolerance, rules.drift, rules.leeway, rules.portion = tolerance, drift, leeway, portion
        extent = self.bounds[1] - self.bounds[0] + 4
        side = max(side, 8 * extent.max() / MAX_COORDINATE)  # Or fixed point would overflow.
        shift = side * (self.rounds * _TILE_SHIFT % 1)
        shift *= extent > side
        tile = Tile()
        points, tile.vertex_keys = (empty(len(mesh.positions), dtype, device) for dtype in (wp.vec3i, wp.int64))
        corner = wp.vec3(*(self.bounds[0] - 2 - shift))
        launch(_quantize_kernel, len(points), mesh.positions, corner, 8 * UNIT / side, points, tile.vertex_keys, cost=2)
        triangles = Triangles(points, reinterpreted(mesh.corners, wp.vec3i), np.zeros(3), (extent + shift) * 8 / side)
        bins = bin_triangles(triangles, 2 / UNIT)
        tile.members = bins.members
        tile.member_of = empty(len(mesh.quads), wp.int32, device)
        tile.bounds = empty((len(bins.members) // 64 + len(bins.coords) + 1, BOUNDS_COLUMNS), Slab, device)
        tile.vertices = empty(len(bins.members), wp.int32, device)
        tile.row_boxes = empty((len(tile.bounds), 2), wp.vec3, device)
        cost = 400 * len(bins.members) / len(bins.coords)
        is_in_turn = not is_fine_grained(device)
        launch(
            _remove_vertices_kernel,
            len(bins.coords),
            mesh,
            rules,
            tile,
            is_in_turn,
            bins.starts,
            bins.coords,
            cost=cost,
        )
        self.rounds += 1

        starts = empty(len(mesh.quads) + 1, wp.int32, device)
        launch(_mark_remaining_kernel, len(mesh.quads), mesh.corners, starts, cost=1)
        self.mesh = _allocate_faces(scan(starts), mesh, len(mesh.wedges) > 0)
        launch(_compact_faces_kernel, len(mesh.quads), mesh, self.mesh, starts, cost=5)

    def arrays(self) -> list[np.ndarray]:
        """Return the vertex and the wedge at each corner, and the quad that each face came from."""
        return read_back_all(self.mesh.corners, self.mesh.wedges, self.mesh.quads)
