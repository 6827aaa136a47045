"""Distances, sampling, offsets and the checking of arguments."""

import numpy as np
import pytest
import warp as wp
from checks import samples_near, shell_volumes, signed_distances
from shapes import box, flipped, joined, rod, sphere, surface_points, tilted, torus

from voxelsmith.backend import LevelSet, VoxelsmithError

H = 0.04


@pytest.mark.parametrize(
    "mesh",
    [box(), torus(), sphere(points=60_000), rod(0.2, 9), joined(sphere(), flipped(sphere(0.8)))],
    ids=["large faces", "torus", "tiny faces", "slivers", "hollow"],
)
def test_band_holds_exact_distances(device, mesh):
    mesh = tilted(mesh)
    points = samples_near(surface_points(mesh), H)
    values = LevelSet.from_mesh(*mesh, H, device=device).sample(points)
    assert abs(values - signed_distances(points, mesh).clip(-3 * H, 3 * H)).max() < 0.01 * H


def test_empty_space_knows_its_sign(device):
    level_set = LevelSet.from_mesh(*joined(sphere(4), flipped(sphere(2))), H, device=device)
    points = np.random.default_rng(0).uniform(-6, 6, (5000, 3))
    radii = np.linalg.norm(points, axis=1)
    deep = abs(abs(radii - 3) - 1) > 0.3
    assert level_set.sample(points[deep]) == pytest.approx(np.where(abs(radii - 3) < 1, -3 * H, 3 * H)[deep])
    far, invalid = level_set.sample([[1e30, 0, 0], [np.nan, 0, 0]])
    assert far == pytest.approx(3 * H)
    assert np.isnan(invalid)


def test_gradients_are_normals(device):
    normals = sphere(points=300)[0]
    values, gradients = LevelSet.from_mesh(*sphere(points=20_000), H, device=device).sample(normals, gradients=True)
    assert abs(values).max() < 0.03 * H
    assert abs(gradients - normals).max() < 0.04


def test_offsets_chain_and_leave_their_input(device):
    original = LevelSet.from_mesh(*box(), H, device=device)
    before = original.to_mesh()[0]
    assert shell_volumes(original.offset(4 * H).offset(-6 * H).to_mesh()) == pytest.approx([(2 - 4 * H) ** 3], rel=0.01)
    assert np.array_equal(original.to_mesh()[0], before)
    assert np.array_equal(original.offset(0).to_mesh()[0], before)


def test_any_usual_array_gives_the_same_result(device):
    vertices, faces = box((0, 0, 0), (8, 5, 3))
    expected = LevelSet.from_mesh(vertices, faces, 0.3, device=device).to_mesh()[0]
    for given in [
        (vertices.astype(np.float16), faces.astype(np.uint8)),
        (vertices.astype(np.int64), faces.astype(np.uint64)),
        (np.asfortranarray(vertices), np.asfortranarray(faces)),
        (vertices.tolist(), faces.tolist()),
        (wp.array(vertices, dtype=wp.vec3, device=device), wp.array(faces.ravel(), dtype=int, device=device)),
    ]:
        assert np.array_equal(LevelSet.from_mesh(*given, 0.3, device=device).to_mesh()[0], expected)


def test_inputs_are_not_changed(device):
    vertices, faces = flipped(sphere(), 0.5)
    faces = faces.astype(np.int32)
    copies = vertices.copy(), faces.copy()
    LevelSet.from_mesh(vertices, faces, H, device=device)
    assert np.array_equal(vertices, copies[0])
    assert np.array_equal(faces, copies[1])


@pytest.mark.parametrize(
    ("vertices", "faces", "message"),
    [
        (np.eye(3), [], "no faces"),
        (np.eye(3), [[0, 1, 3]], "there are 3 vertices"),
        (np.eye(3), [[0, 1, -1]], "there are 3 vertices"),
        (np.eye(3), [[0.0, 1.0, 2.0]], "integers"),
        (np.eye(3), [[0, 1]], "shape"),
        (np.eye(3), [[0, 1, 2], [0, 1, 2, 0]], "equal length"),
        (np.eye(2), [[0, 1, 1]], "shape"),
        (np.eye(3), [[0, 1, 1]], "any area"),
        ([[0, 0, 0], [1, 0, 0], [2, 0, 0]], [[0, 1, 2]], "any area"),
        (np.full((3, 3), np.nan), [[0, 1, 2]], "not a finite number"),
    ],
)
def test_bad_meshes_are_refused(vertices, faces, message):
    with pytest.raises(VoxelsmithError, match=message):
        LevelSet.from_mesh(vertices, faces, H)
