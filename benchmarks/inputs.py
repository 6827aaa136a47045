"""Meshes to time: the files of ../shared/data, and made-up ones that need neither those nor Blender."""

from functools import cache
from pathlib import Path

import numpy as np

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
Mesh = tuple[np.ndarray, np.ndarray]


class Model(tuple):
    """The mesh of a file that goes into Blender as artists have it: its own objects, with their materials and UVs."""

    path: Path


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


def slivers(triangles: int) -> Mesh:
    """Give a slanting, fluted column, each of whose triangles runs its whole length or radius."""
    sides = triangles // 4
    i, angle = np.arange(sides), np.arange(sides) * 2 * np.pi / sides
    ring = np.stack([np.cos(angle), np.sin(angle), 0 * angle], axis=1) * (1 + 0.1 * np.sin(24 * angle))[:, None]
    vertices, j = np.concatenate([ring, ring + np.array([0, 0, 5]), [(0, 0, 0), (0, 0, 5)]]), (i + 1) % sides
    ends = np.full(sides, 2 * sides)
    faces = np.stack([i, j, j + sides, i, j + sides, i + sides, j, i, ends, i + sides, j + sides, ends + 1], axis=1)
    return turned((vertices, faces.reshape(-1, 3).astype(np.int32)))


def parts(count: int) -> Mesh:
    """Give small knots strewn through a cube."""
    (vertices, faces), places = knot(200), np.random.default_rng(0).uniform(0, 12 * count ** (1 / 3), (count, 1, 3))
    faces = faces + len(vertices) * np.arange(count, dtype=np.int32)[:, None, None]
    return (vertices + places).reshape(-1, 3).astype(np.float32), faces.reshape(-1, 3)


def turned(mesh: Mesh) -> Mesh:
    rotation = np.linalg.qr(np.random.default_rng(1).normal(size=(3, 3)))[0]
    return (mesh[0] @ (rotation * np.linalg.det(rotation))).astype(np.float32), mesh[1]


def stretched(mesh: Mesh) -> Mesh:
    return turned((mesh[0] * (0.5, 3, 1), mesh[1]))


def holed(mesh: Mesh) -> Mesh:
    """Give the mesh with five round holes, each a twentieth of its longest side wide."""
    vertices, faces = mesh
    centers = np.random.default_rng(0).choice(vertices[faces[:, 0]], 5)
    distances = np.linalg.norm(vertices[:, None] - centers, axis=2).min(axis=1)
    return vertices, faces[distances[faces].min(axis=1) > np.ptp(vertices, axis=0).max() / 40]


def cutters(mesh: Mesh, count: int) -> list[Mesh]:
    """Give one shifted copy of the mesh, or many small knots on its surface."""
    side = np.ptp(mesh[0], axis=0).max()
    if count == 1:
        return [(mesh[0] + np.float32(0.07 * side), mesh[1])]
    vertices, faces = knot(1000)
    return [(vertices * np.float32(side / 40) + at, faces) for at in np.random.default_rng(0).choice(mesh[0], count)]


@cache
def load(name: str) -> Mesh:
    """Give a data file by its name, or a mesh by one such as "knot:50000", "turned:cow.obj" or "model:cow.obj"."""
    if ":" in name and not Path(name).drive:
        kind, rest = name.split(":", 1)
        if kind == "model":
            model = Model(load(rest))
            model.path = DATA / rest
            return model
        if kind in ("turned", "stretched", "holed"):
            return {"turned": turned, "stretched": stretched, "holed": holed}[kind](load(rest))
        return {"knot": knot, "soup": soup, "slivers": slivers, "parts": parts}[kind](int(rest))
    from voxelsmith.backend.geometry.source_mesh import checked_faces
    from voxelsmith.scene.files.importing import read_geometry

    geometry = read_geometry(DATA / name)
    return geometry.vertices.astype(np.float32), checked_faces(geometry.vertices, geometry.faces)[0]


def voxel_size(mesh: Mesh, across: int) -> float:
    return float(np.ptp(mesh[0], axis=0).max()) / across
