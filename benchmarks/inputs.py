"""Meshes to time: the files of ../shared/data, and made-up ones that need neither those nor Blender."""

from functools import cache
from pathlib import Path

import numpy as np

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
Mesh = tuple[np.ndarray, np.ndarray]


def knot(triangles: int) -> Mesh:
    """Give a closed, bumpy tube around a trefoil knot."""
    around = int((triangles / 16) ** 0.5)
    along = triangles // (2 * around)
    i, j = np.indices((along, around)).reshape(2, -1)
    t, s = 2 * np.pi * i / along, 2 * np.pi * j / around

    def path(t: np.ndarray) -> np.ndarray:
        return np.stack([np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t), -np.sin(3 * t)], axis=1)

    tangent = path(t + 1e-4) - path(t)
    side = np.cross(tangent, (0, 0, 1))
    side, up = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (side, np.cross(tangent, side)))
    radius = 0.5 + 0.04 * np.sin(40 * t) * np.sin(5 * s)
    vertices = path(t) + (radius * np.cos(s))[:, None] * side + (radius * np.sin(s))[:, None] * up
    a, b, c, d = ((i + di) % along * around + (j + dj) % around for di, dj in ((0, 0), (0, 1), (1, 1), (1, 0)))
    return vertices.astype(np.float32), np.stack([a, b, c, a, c, d], axis=1).reshape(-1, 3).astype(np.int32)


def soup(triangles: int) -> Mesh:
    """Give the knot as separate triangles in random order, with hairline gaps between them."""
    vertices, faces = knot(triangles)
    corners = vertices[np.random.default_rng(0).permutation(faces)]
    corners += 0.002 * (corners.mean(axis=1, keepdims=True) - corners)
    return corners.reshape(-1, 3), np.arange(faces.size, dtype=np.int32).reshape(-1, 3)


@cache
def load(name: str) -> Mesh:
    """Give a data file by its name, or a made-up mesh by one such as "knot:50000"."""
    if ":" in name:
        kind, triangles = name.split(":")
        return {"knot": knot, "soup": soup}[kind](int(triangles))
    from voxelsmith.backend.mesh import checked_faces
    from voxelsmith.scene.importing import read_geometry

    geometry = read_geometry(DATA / name)
    return geometry.vertices.astype(np.float32), checked_faces(geometry.vertices, geometry.faces)[0]


def voxel_size(mesh: Mesh, across: int) -> float:
    return float(np.ptp(mesh[0], axis=0).max()) / across
