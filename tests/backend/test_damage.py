"""Seeded property tests: a known solid, damaged at random, comes back with its volume."""

import numpy as np
import pytest
from checks import assert_solid, shell_volumes, volume
from shapes import box, flipped, sphere, tilted, torus, unwelded

from voxelsmith.backend import LevelSet

H = 0.03


def subdivided(mesh, times):
    vertices, faces = mesh
    for _ in range(times):
        sides = np.sort(np.stack([faces, np.roll(faces, -1, axis=1)], axis=2).reshape(-1, 2), axis=1)
        edges, numbers = np.unique(sides, axis=0, return_inverse=True)
        corners = np.hstack([faces, numbers.reshape(-1, 3) + len(vertices)])
        vertices = np.concatenate([vertices, vertices[edges].mean(axis=1)])
        faces = corners[:, [0, 3, 5, 1, 4, 3, 2, 5, 4, 3, 4, 5]].reshape(-1, 3)
    return vertices, faces


def snap(mesh, random):
    """Move coordinates onto the lattice planes."""
    return np.where(random.random(mesh[0].shape) < 0.5, np.rint(mesh[0] / H) * H, mesh[0]), mesh[1]


def delete(mesh, random):
    return mesh[0], mesh[1][random.random(len(mesh[1])) > random.uniform(0.01, 0.2)]


def punch(mesh, random):
    centres = mesh[0][mesh[1]].mean(axis=1)
    nearest = np.linalg.norm(centres[:, None] - random.choice(centres, 4), axis=2).min(axis=1)
    return mesh[0], mesh[1][nearest > 0.15]


def duplicate(mesh, random):
    return mesh[0], np.concatenate([mesh[1], random.choice(mesh[1], len(mesh[1]) // 5)])


def flip(mesh, random):
    return flipped(mesh, random.random(), random.integers(100))


def unweld(mesh, random):
    return unwelded(mesh, random.choice([0, 0.03 * H]))


def jitter(mesh, random):
    return mesh[0] + random.uniform(-0.03 * H, 0.03 * H, mesh[0].shape), mesh[1]


DAMAGES = snap, delete, punch, duplicate, flip, unweld, jitter
SOLIDS = sphere(points=1200), torus(1, 0.45, 64), subdivided(box(), 4)


@pytest.mark.parametrize("seed", range(60))
def test_damaged_solid_comes_back(device, seed):
    random = np.random.default_rng(seed)
    mesh = whole = tilted(SOLIDS[seed % 3], seed)
    for number, damage in enumerate(DAMAGES):
        if seed % len(DAMAGES) == number or random.random() < 0.4:
            mesh = damage(mesh, random)
    result = LevelSet.from_mesh(mesh[0], random.permutation(mesh[1]), H, device=device).to_mesh()
    assert_solid(result)
    assert shell_volumes(result) == pytest.approx([volume(whole)], rel=0.01)


def test_large_shuffled_soup(device):
    whole = torus(segments=260)
    shuffled = whole[0], np.random.default_rng(0).permutation(whole[1])
    for mesh in (shuffled, unwelded(shuffled, 0.03 * H)):
        result = LevelSet.from_mesh(*mesh, H, device=device).to_mesh()
        assert shell_volumes(result) == pytest.approx([volume(whole)], rel=0.01)


@pytest.mark.parametrize("seed", range(10))
def test_random_triangles_give_a_solid(device, seed):
    random = np.random.default_rng(seed)
    vertices = random.integers(-8, 9, (20, 3)) / 8 if seed % 2 else random.uniform(-1, 1, (20, 3))
    assert_solid(LevelSet.from_mesh(vertices, random.integers(20, size=(60, 3)), 1 / 16, device=device).to_mesh())
