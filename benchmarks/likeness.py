"""How well a solid stands for a source that may not be one, by casting rays at both from all around."""

from dataclasses import dataclass

import numpy as np
import warp as wp

Mesh = tuple[np.ndarray, np.ndarray]
NEAR = 1.5  # In voxels.
_VIEWS = 200
_RAYS = 60_000
_POINTS = 30_000


@dataclass(frozen=True)
class Likeness:
    """Shares, of which less is better."""

    lost: float  # Of the source's picture: what lies outside the solid, and not near it.
    covered: float  # Of the source's picture: fronts behind surface that is not near the source.
    empty: float  # Of the space that no ray from outside reaches: what lies outside the solid.
    hidden: float  # That space, as a share of the bounding box. Where it is tiny, `empty` is noise.

    @property
    def holds(self) -> bool:
        return self.lost < 0.003 and self.covered < 0.015 and self.empty < 0.05


@wp.func
def is_outside(solid: wp.uint64, p: wp.vec3):
    exits = 0
    for axis in range(3):
        way = wp.vec3(0.13, 0.21, 0.17)
        way[axis] = 1.0
        hit = wp.mesh_query_ray(solid, p, wp.normalize(way), 1e9)
        exits += int(hit.result and hit.sign < 0.0)
    return exits < 2


@wp.func
def _is_near(mesh: wp.uint64, p: wp.vec3):
    return wp.mesh_query_point_no_sign(mesh, p, NEAR).result


@wp.kernel(enable_backward=False)
def _look_kernel(
    source: wp.uint64, solid: wp.uint64, starts: wp.array[wp.vec3], ways: wp.array[wp.vec3], found: wp.array[wp.vec3i]
):
    start, way = starts[wp.tid()], ways[wp.tid()]
    seen = wp.mesh_query_ray(source, start, way, 1e9)
    if seen.result:
        p, before = start + way * seen.t, wp.mesh_query_ray(solid, start, way, seen.t)
        is_lost = not _is_near(solid, p) and is_outside(solid, p)
        is_covered = seen.sign > 0.0 and before.result and not _is_near(source, start + way * before.t)
        found[wp.tid()] = wp.vec3i(1, int(is_lost), int(is_covered))


@wp.kernel(enable_backward=False)
def _probe_kernel(
    source: wp.uint64, solid: wp.uint64, points: wp.array[wp.vec3], ways: wp.array[wp.vec3], found: wp.array[wp.vec2i]
):
    p = points[wp.tid()]
    for view in range(ways.shape[0]):
        if not wp.mesh_query_ray_anyhit(source, p, ways[view], 1e9):
            return
    found[wp.tid()] = wp.vec2i(1, int(is_outside(solid, p)))


def indexed(mesh: Mesh, middle: np.ndarray, voxel_size: float) -> wp.Mesh:
    vertices, faces = mesh
    triangles = faces if faces.shape[1] == 3 else faces[:, (0, 1, 2, 0, 2, 3)]
    points = wp.array((vertices - middle) / voxel_size, wp.vec3, device="cpu")
    return wp.Mesh(points, wp.array(triangles.ravel(), wp.int32, device="cpu"), bvh_constructor="median")


def likeness(source: Mesh, solid: Mesh, voxel_size: float, points: int = _POINTS) -> Likeness:
    """Compare the triangles of a source with the triangles or quads of a solid."""
    if len(solid[1]) == 0:
        return Likeness(1, 0, 1, 1)
    used = source[0][source[1]].reshape(-1, 3).astype(float)
    middle, size = (used.min(axis=0) + used.max(axis=0)) / 2, np.ptp(used, axis=0) / voxel_size
    meshes = [indexed(each, middle, voxel_size) for each in (source, solid)]
    random, radius = np.random.default_rng(0), np.linalg.norm(size) / 2 + 2

    def run(kernel: wp.Kernel, kind: type, *arrays: np.ndarray) -> np.ndarray:
        found, given = wp.zeros(len(arrays[0]), kind, "cpu"), [wp.array(each, wp.vec3, device="cpu") for each in arrays]
        wp.launch(kernel, len(found), [meshes[0].id, meshes[1].id, *given, found], device="cpu")
        return found.numpy().sum(axis=0)

    ways, across = random.normal(size=(2, _RAYS, 3))
    across = np.cross(ways, across)
    ways, across = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (ways, across))
    starts = radius * (across * np.sqrt(random.random((_RAYS, 1))) - ways)
    seen, lost, covered = run(_look_kernel, wp.vec3i, starts, ways)
    heights, angles = 1 - (2 * np.arange(_VIEWS) + 1) / _VIEWS, np.arange(_VIEWS) * np.pi * (3 - 5**0.5)
    rings = np.sqrt(1 - heights**2)
    views = np.stack([rings * np.cos(angles), rings * np.sin(angles), heights], axis=1)
    hidden, empty = run(_probe_kernel, wp.vec2i, random.uniform(-0.5, 0.5, (points, 3)) * size, views)
    return Likeness(lost / max(seen, 1), covered / max(seen, 1), empty / max(hidden, 1), hidden / points)
