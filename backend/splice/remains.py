"""What remains of each of the two meshes as the seeds spread. Only what is near fresh seeds is worked on again."""

from dataclasses import dataclass, replace

import numpy as np

from ...kernels.spatial.hashing import first_equal
from ...kernels.splice.box_tree import BoxTree, are_within, ball_tree, items_near, nearest_balls, sides_of
from .cutting import Cut, Shards, Simplices, cut, taken, together
from .seeds import NEW_REACH, OWN_REACH
from .triangulated import Frame, Triangulated

_LONGEST_SHARD = 1.0  # Voxels, as are all lengths here.
_RIM_REACH = 1.1  # Farther than this from the sources' rim, nothing is cut from the contoured mesh for a strip.
_UNSETTLED = OWN_REACH + _RIM_REACH + 1  # From a fresh seed: how far that rim may have changed, and that reach.


@dataclass(frozen=True)
class Remains:
    mesh: Triangulated
    vertex_stays: np.ndarray
    is_whole: np.ndarray  # [triangle]
    cut: Cut
    shards: Shards  # Those that the cut passes through.
    is_recut: np.ndarray  # [triangle]: whether the last seeds changed its pieces.

    @staticmethod
    def of(mesh: Triangulated, frame: Frame, stays: bool) -> "Remains":
        """Return all of a mesh, or none of it."""
        signs, count = np.full(len(mesh.points), stays), len(mesh.faces)
        shards = Shards.whole(mesh, np.empty(0, int), signs)
        uncut = cut(mesh, frame, shards, signs, lambda points: np.zeros(len(points), bool))
        return Remains(mesh, signs, np.full(count, stays), uncut, shards, np.zeros(count, bool))

    @property
    def vertex_count(self) -> int:
        """The mesh's vertices are numbered first, and then the cut's."""
        return len(self.mesh.points) + len(self.cut.vertices.positions)

    def points_at(self, frame: Frame, vertices: np.ndarray) -> np.ndarray:
        points, added = self.mesh.points.take(vertices, axis=0, mode="clip"), vertices - len(self.mesh.points)
        points[added >= 0] = frame.to_voxels(self.cut.vertices.positions.take(added[added >= 0], axis=0))
        return points

    def by_quads(self) -> "Remains":
        """Count among the pieces each whole triangle whose quad is not whole."""
        is_whole = (self.is_whole[::2] & self.is_whole[1::2]).repeat(2)
        halves = np.flatnonzero(self.is_whole & ~is_whole)
        more = Simplices(self.mesh.faces[halves], np.broadcast_to(np.eye(3), (len(halves), 3, 3)), halves)
        return replace(self, is_whole=is_whole, cut=replace(self.cut, pieces=together(self.cut.pieces, more)))


def shrunk(own: Remains, tree: BoxTree, frame: Frame, seeds: BoxTree, fresh: BoxTree, is_live: np.ndarray) -> Remains:
    """Cut the sources, whose BVH is `tree`, back from the `fresh` seeds. Triangles that are not live go."""
    mesh = own.mesh
    near = np.flatnonzero(
        is_live & items_near(tree, frame.lattice.voxel_size, frame.to_voxels(np.zeros(3)), fresh, OWN_REACH)
    )
    near = near[sides_of(fresh, mesh.points, mesh.faces[near], OWN_REACH) <= 0]
    vertices = _vertices_of(mesh, near)
    vertex_stays = own.vertex_stays.copy()
    vertex_stays[vertices] &= ~are_within(fresh, mesh.points[vertices], OWN_REACH)

    shards = _bisected(Shards.whole(mesh, near, vertex_stays), seeds, fresh)
    if fresh is not seeds:
        shards = taken(shards, _are_near(fresh, shards.points).any(axis=1))
    shards = shards._replace(signs=~_are_near(seeds, shards.points)).mixed()
    is_stale = ~is_live[own.shards.parents]
    unsure = np.flatnonzero(np.isin(own.shards.parents, near))
    is_stale[unsure] = _are_near(fresh, own.shards.points[unsure]).any(axis=1)
    is_recut = np.zeros(len(mesh.faces), bool)
    is_recut[shards.parents] = is_recut[own.shards.parents[is_stale]] = True
    shards = together(taken(own.shards, ~is_stale), shards)

    is_whole = own.is_whole & is_live & ~is_recut
    is_whole[near] &= vertex_stays[mesh.faces[near, 0]]
    recut = cut(
        mesh, frame, taken(shards, is_recut[shards.parents]), vertex_stays, lambda at: ~are_within(seeds, at, OWN_REACH)
    )
    return Remains(mesh, vertex_stays, is_whole, own.cut.updated(is_recut, recut, len(mesh.points)), shards, is_recut)


def grown(new: Remains, frame: Frame, seeds: BoxTree, fresh: BoxTree, is_new: np.ndarray, rim: np.ndarray) -> Remains:
    """Keep the contoured triangles that are new, and all that the sources leave bare, short of their `rim`."""
    mesh = new.mesh
    rim_tree = ball_tree(np.concatenate([rim[:, 0], rim.mean(axis=1)]))

    def stays(points: np.ndarray) -> np.ndarray:
        distances, found = nearest_balls(seeds, points, OWN_REACH, NEW_REACH)
        is_bare = found >= 0
        between = np.flatnonzero(is_bare & (distances > NEW_REACH))
        is_bare[between] = ~are_within(rim_tree, points[between], _RIM_REACH)
        return is_bare

    old = np.flatnonzero(~is_new)
    faces = mesh.faces.take(old, axis=0)
    vertices = _vertices_of(
        mesh, old[sides_of(fresh, mesh.points, faces, _UNSETTLED if fresh is not seeds else OWN_REACH) <= 0]
    )
    vertex_stays, is_asked = new.vertex_stays.copy(), np.zeros(len(mesh.points), bool)
    vertex_stays[vertices], is_asked[vertices] = stays(mesh.points[vertices]), True
    near = old[is_asked.take(faces[:, 0]) | is_asked.take(faces[:, 1]) | is_asked.take(faces[:, 2])]
    shards = Shards.whole(mesh, near, vertex_stays)
    is_whole, is_recut = new.is_whole | is_new, is_new.copy()
    is_whole[near], is_recut[near] = shards.signs.all(axis=1), True
    recut = cut(mesh, frame, shards.mixed(), vertex_stays, stays)
    return Remains(
        mesh, vertex_stays, is_whole, new.cut.updated(is_recut, recut, len(mesh.points)), new.shards, is_recut
    )


def _vertices_of(mesh: Triangulated, triangles: np.ndarray) -> np.ndarray:
    is_used = np.zeros(len(mesh.points), bool)
    is_used[mesh.faces.take(triangles, axis=0)] = True
    return np.flatnonzero(is_used)


def _are_near(seeds: BoxTree, corners: np.ndarray) -> np.ndarray:
    """Tell which corners of shards are within the reach of the seeds. About six share each point."""
    points = corners.reshape(-1, 3)
    leaders = first_equal(points)
    is_near = leaders == np.arange(len(leaders))
    is_near[is_near] = are_within(seeds, points[is_near], OWN_REACH)
    return is_near[leaders].reshape(-1, 3)


def _bisected(shards: Shards, seeds: BoxTree, fresh: BoxTree) -> Shards:
    """Return small shards, without their signs, that cover the border at least near the `fresh` seeds.

    An edge is halved for its length alone, so the shards on its two sides agree without knowing of each other.
    """
    found = []
    while True:
        faces = np.arange(3 * len(shards.points), dtype=np.int32).reshape(-1, 3)
        if fresh is not seeds:
            shards = taken(shards, sides_of(fresh, shards.points.reshape(-1, 3), faces, OWN_REACH) <= 0)
        sides = sides_of(seeds, shards.points.reshape(-1, 3), faces[: len(shards.points)], OWN_REACH)
        points, weights, parents, signs = shards = taken(shards, sides == 0)
        runs = np.roll(points, -1, axis=1) - points
        squares = runs[..., 0] ** 2 + runs[..., 1] ** 2 + runs[..., 2] ** 2
        is_small = (squares <= _LONGEST_SHARD**2).all(axis=1)
        found.append(taken(shards, is_small))
        if not len(large := np.flatnonzero(~is_small)):
            return together(*found)
        turned = large[:, None], (squares[large].argmax(axis=1)[:, None] + np.arange(3)) % 3
        shards = Shards(
            _halves(points[turned]), _halves(weights[turned]), parents[large].repeat(2), signs[large].repeat(2, axis=0)
        )


def _halves(corners: np.ndarray) -> np.ndarray:
    halves = corners.repeat(2, axis=0)
    halves[::2, 1] = halves[1::2, 0] = (corners[:, 0] + corners[:, 1]) / 2
    return halves
