"""The dual mesher is closed and manifold whatever the signs."""

import numpy as np
import pytest
import warp as wp
from checks import assert_solid, contains, shell_volumes, volume
from manifold3d import Error, Manifold, Mesh
from shapes import tilted, torus

from voxelsmith.backend import LevelSet


def from_array(values, device):
    padded = np.pad(values, 1, constant_values=3).astype(np.float32)
    return LevelSet.from_volume(wp.Volume.load_from_numpy(padded, bg_value=3.0, device=device))


@pytest.mark.parametrize("seed", range(12))
def test_noise_gives_a_solid_with_the_same_signs(device, seed):
    random = np.random.default_rng(seed)
    values = random.uniform(-1, 1, (19, 14, 11)) + random.uniform(-0.5, 0.5)
    if seed % 2:
        values = values.round()  # Many samples lie exactly on the surface.
    mesh = from_array(values, device).to_mesh()
    assert_solid(mesh)
    padded = np.pad(values < 0, 1)
    assert len(mesh[1]) == sum(np.count_nonzero(np.diff(padded, axis=axis)) for axis in range(3))


def test_every_cell_case_is_a_solid(device):
    values = np.ones((48, 48, 2))
    for case in range(1, 256):
        x, y = 3 * (case // 16), 3 * (case % 16)
        values[x : x + 2, y : y + 2] = np.where(case >> np.arange(8) & 1, -1, 1).reshape(2, 2, 2)
    mesh = from_array(values, device).to_mesh()
    assert_solid(mesh)
    assert (shell_volumes(mesh) > 0).all()
    assert not contains(mesh, np.argwhere(values > 0) + 1).any()


def test_edges_and_measures_agree_with_the_faces(device):
    quads = LevelSet.from_mesh(*tilted(torus()), 0.03, device=device).to_quads()
    faces = quads.corner_vertices.reshape(-1, 4)
    sides = np.stack([faces, np.roll(faces, -1, axis=1)], axis=2).reshape(-1, 2)
    assert np.array_equal(np.sort(quads.edge_vertices[quads.corner_edges]), np.sort(sides))
    assert (np.bincount(quads.corner_edges) == 2).all()
    other = Manifold(Mesh(quads.positions.copy(), np.vstack([faces[:, :3], faces[:, (0, 2, 3)]]).astype(np.uint32)))
    assert (other.status(), other.genus()) == (Error.NoError, 1)
    assert quads.volume == pytest.approx(volume((quads.positions, faces)))
    assert quads.area == pytest.approx(other.surface_area(), rel=1e-3)
