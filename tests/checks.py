"""Measure meshes with NumPy, SciPy and libigl alone."""

import re
from pathlib import Path

import igl
import numpy as np
from igl.copyleft.cgal import remesh_self_intersections
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components


def triangulated(mesh):
    vertices, faces = np.asarray(mesh[0], np.float64), np.asarray(mesh[1], np.int64)
    return vertices, faces if faces.shape[1] == 3 else np.concatenate([faces[:, :3], faces[:, (0, 2, 3)]])


def _cones(mesh):
    vertices, faces = triangulated(mesh)
    a, b, c = (vertices - vertices[0])[faces].transpose(1, 0, 2)
    return (a * np.cross(b - a, c - a)).sum(axis=1) / 6


def volume(mesh):
    return _cones(mesh).sum()


def _components(count, first, second):
    return connected_components(coo_matrix((np.ones(len(first), bool), (first, second)), (count, count)), False)


def shell_volumes(mesh):
    """Give the signed volume of each connected shell, largest first."""
    vertices, faces = triangulated(mesh)
    labels = _components(len(vertices), faces[:, :2].ravel(), faces[:, 1:].ravel())[1]
    volumes = np.bincount(labels[faces[:, 0]], _cones(mesh))
    return volumes[np.argsort(-abs(volumes))]


def genus(mesh):
    vertices, faces = mesh
    return len(shell_volumes(mesh)) - (len(vertices) - faces.size // 2 + len(faces)) // 2


def assert_solid(mesh):
    """Two faces at every edge, no pinched vertex, outward, no empty face, and no two vertices merged by STL."""
    vertices, faces = mesh[0], mesh[1].astype(np.int64)
    starts, ends = faces.ravel(), np.roll(faces, -1, axis=1).ravel()
    keys, opposites = starts * len(vertices) + ends, ends * len(vertices) + starts
    order = np.argsort(keys)
    assert np.diff(keys[order]).all(), "an edge has more than two faces"
    mates = order[np.searchsorted(keys[order], opposites).clip(max=len(keys) - 1)]
    assert (keys[mates] == opposites).all(), "an edge has one face"
    corners = np.arange(faces.size)
    following = np.roll(corners.reshape(faces.shape), -1, axis=1).ravel()
    assert _components(faces.size, corners, following[mates])[0] == len(vertices), "a vertex is pinched or loose"
    stored = np.ascontiguousarray(vertices + 0.0, vertices.dtype)
    assert len(np.unique(stored.view(f"V{3 * stored.itemsize}"))) == len(vertices), "two vertices coincide"
    points = vertices.astype(np.float64)[faces]
    turns = np.cross(np.roll(points, 1, axis=1) - points, np.roll(points, -1, axis=1) - points)
    assert turns.any(axis=2).all(), "a corner has no area"
    assert volume(mesh) > 0, "the faces point inward"


def distances(points, mesh):
    return np.sqrt(igl.point_mesh_squared_distance(np.asarray(points, np.float64), *triangulated(mesh))[0])


def contains(mesh, points):
    return abs(igl.fast_winding_number(*triangulated(mesh), np.asarray(points, np.float64))) > 0.5


def signed_distances(points, mesh):
    inside = abs(igl.winding_number(*triangulated(mesh), np.asarray(points, np.float64))) > 0.5
    return distances(points, mesh) * np.where(inside, -1, 1)


def gaps(points, mesh):
    """Give how far each point lies outside a solid."""
    return np.where(contains(mesh, points), 0, distances(points, mesh))


def samples_near(points, voxel_size, reach=4, seed=0):
    """Give lattice samples up to `reach` voxels from `points`."""
    steps = np.random.default_rng(seed).integers(-reach, reach + 1, points.shape)
    return (np.rint(points / voxel_size) + steps) * voxel_size


def as_blender_splits(mesh):
    """Return triangles: a quad splits from its first corner, unless those halves would be over 90 degrees apart."""
    vertices, faces = np.asarray(mesh[0], np.float64), np.asarray(mesh[1], np.int64)
    if faces.shape[1] == 4:
        b, c, d = (vertices[faces[:, 1:]] - vertices[faces[:, :1]]).transpose(1, 0, 2)
        is_folded = (np.cross(b, c) * np.cross(d, c)).sum(axis=1) > 0
        faces = np.where(is_folded[:, None], np.roll(faces, -1, axis=1), faces)
    return triangulated((vertices, faces))


def crossing_faces(mesh, any_split=False):
    """Return the triangles or quads that meet another anywhere but at a shared vertex or edge.

    The predicates are CGAL's exact ones. Quads must pass both as Blender splits them and as `triangulated` does, and
    with `any_split` along their other diagonals too.
    """
    splits = [triangulated(mesh)]
    if not np.array_equal((chosen := as_blender_splits(mesh))[1], splits[0][1]):
        splits.append(chosen)
    if any_split and np.shape(mesh[1])[1] == 4:
        splits.append(triangulated((mesh[0], np.roll(mesh[1], 1, axis=1))))
    pairs = [remesh_self_intersections(*split, detect_only=True)[2].ravel() for split in splits]
    return np.unique(np.concatenate(pairs) % len(mesh[1])).tolist()


def examples(page, language):
    """Give the code blocks of a page of the manual."""
    text = (Path(__file__).resolve().parents[1] / "docs" / page).read_text()
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
