"""Meshes with known answers, as (vertices, triangles), and ways to move and damage them."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def data_file(name, folder=DATA):
    if not (folder / name).exists():
        pytest.skip(f"{name} is not in ../shared/{folder.name}")
    return folder / name


def hull(points):
    points = np.asarray(points, float)
    found = ConvexHull(points)
    faces = found.simplices.copy()
    a, b, c = points[faces].transpose(1, 0, 2)
    inward = (np.cross(b - a, c - a) * found.equations[:, :3]).sum(axis=1) < 0
    faces[inward] = faces[inward, ::-1]
    return points, faces


def sphere(radius=1.0, centre=(0, 0, 0), points=2000):
    z = 1 - (2 * np.arange(points) + 1) / points
    angle, ring = np.arange(points) * np.pi * (3 - 5**0.5), np.sqrt(1 - z * z)
    vertices, faces = hull(np.stack([ring * np.cos(angle), ring * np.sin(angle), z], axis=1))
    return vertices * radius + centre, faces


def box(low=(-1, -1, -1), high=(1, 1, 1)):
    return hull(list(product(*zip(low, high, strict=True))))


def patch(points, wrap_rows=False, wrap_columns=False):
    """Triangulate a [row, column, 3] table of points."""
    rows, columns = points.shape[:2]
    i, j = np.indices((rows - (not wrap_rows), columns - (not wrap_columns))).reshape(2, -1)
    a, b, c, d = ((i + di) % rows * columns + (j + dj) % columns for di, dj in ((0, 0), (0, 1), (1, 1), (1, 0)))
    return points.reshape(-1, 3), np.concatenate([np.stack([a, b, c], axis=1), np.stack([a, c, d], axis=1)])


def lathe(radii, heights, segments=96, closed=False):
    angle = np.arange(segments) * 2 * np.pi / segments
    rings = np.outer(radii, np.cos(angle)), np.outer(radii, np.sin(angle)), np.outer(heights, np.ones(segments))
    return patch(np.stack(rings, axis=2), wrap_rows=closed, wrap_columns=True)


def uv_sphere(radius=1.0, rings=48, top=np.pi):
    """Its poles are rings of coincident vertices, as modelling tools often leave them."""
    angle = np.linspace(0, top, rings + 1)
    return lathe(radius * np.sin(angle).round(12), -radius * np.cos(angle), 2 * rings)


def torus(major=1.0, minor=0.35, segments=96):
    angle = np.arange(segments // 2) * 4 * np.pi / segments
    return lathe(major + minor * np.cos(angle), minor * np.sin(angle), segments, closed=True)


def rod(radius, length):
    return hull(lathe([radius, radius], [-length / 2, length / 2], 16)[0])


def plane(cells=1, height=lambda x, y: 0 * x):
    x, y = np.meshgrid(*[np.linspace(-1, 1, cells + 1)] * 2)
    return patch(np.stack([x, y, height(x, y)], axis=2))


def panels(reach, cells=1):
    """Give a box's six sides as parts of their own, each of which runs `reach` from its middle."""
    vertices, faces = plane(cells)
    top = vertices * reach + (0, 0, 1), faces
    return joined(*((np.roll(v, n, axis=1), f) for n in range(3) for v, f in (top, (-top[0], faces[:, ::-1]))))


def joined(*meshes):
    starts = np.cumsum([0, *(len(vertices) for vertices, _ in meshes[:-1])])
    faces = [mesh[1] + start for mesh, start in zip(meshes, starts, strict=True)]
    return np.concatenate([vertices for vertices, _ in meshes]), np.concatenate(faces)


def welded(mesh):
    vertices, numbers = np.unique(mesh[0] + 0.0, axis=0, return_inverse=True)
    return vertices, numbers.ravel()[mesh[1]]


def moved(mesh, shift):
    return mesh[0] + shift, mesh[1]


def tilted(mesh, seed=0):
    random = np.random.default_rng(seed)
    return Rotation.from_quat(random.normal(size=4)).apply(mesh[0]) + random.uniform(-0.1, 0.1, 3), mesh[1]


def flipped(mesh, share=1.0, seed=0):
    chosen = np.random.default_rng(seed).random(len(mesh[1])) < share
    return mesh[0], np.where(chosen[:, None], mesh[1][:, ::-1], mesh[1])


def without(mesh, is_removed):
    """Remove the triangles whose centres `is_removed` picks."""
    return mesh[0], mesh[1][~is_removed(mesh[0][mesh[1]].mean(axis=1))]


def unwelded(mesh, gap=0.0):
    corners = mesh[0][mesh[1]]
    inward = corners.mean(axis=1, keepdims=True) - corners
    corners = corners + gap * inward / np.linalg.norm(inward, axis=2, keepdims=True).clip(1e-30)
    return corners.reshape(-1, 3), np.arange(corners.size // 3).reshape(-1, 3)


def surface_points(mesh, count=2000, seed=0):
    random = np.random.default_rng(seed)
    corners = mesh[0][mesh[1][random.integers(len(mesh[1]), size=count)]]
    return np.concatenate([np.einsum("nc,ncx->nx", random.dirichlet((1, 1, 1), count), corners), corners[:, 0]])
