"""Point clouds, against NumPy, SciPy and Open3D."""

import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator

from voxelsmith.backend import Voxels, VoxelsmithError
from voxelsmith.backend.points import down_sample, lattice_points, pool, sample, splat
from voxelsmith.kernels.core.launch import shuffled

POINTS = np.random.default_rng(0).normal(size=(5000, 3))
BOUNDS = (-2, -1, -3), (2, 3, 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.uint8])
@pytest.mark.parametrize("method", ["mean", "min", "max", "sum"])
def test_pooling(device, method, dtype):
    values = np.random.default_rng(1).uniform(0, 250, (len(POINTS), 2)).astype(dtype)
    found, inverse = pool(POINTS, values, 0.9, method, origin=(0, 0, 0), device=device)
    cells, expected = np.unique(np.floor(POINTS / 0.9), axis=0, return_inverse=True)
    assert np.array_equal(inverse, expected.ravel())
    assert np.array_equal(Voxels.from_points(POINTS, 0.9, origin=(0, 0, 0), device=device).cells(), cells)
    assert found == pytest.approx(
        np.array([getattr(np, method)(values[inverse == row], axis=0) for row in range(len(cells))]), rel=1e-5
    )
    with shuffled(0):
        assert np.array_equal(pool(POINTS, values, 0.9, method, origin=(0, 0, 0), device=device)[0], found)


@pytest.mark.parametrize("size", [0.01, 0.2])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_down_sampling_is_pooling_however_crowded_the_cells(size, dtype):
    points = np.random.default_rng(0).uniform(size=(250_000, 3)).astype(dtype)
    found, expected = down_sample(points, size, device="cpu"), pool(points, points, size)[0]
    assert found.dtype == expected.dtype
    assert np.allclose(found, expected, rtol=0, atol=1e-7)


def test_down_sampling_is_open3ds():
    open3d = pytest.importorskip("open3d", exc_type=ImportError)
    theirs = np.asarray(open3d.geometry.PointCloud(open3d.utility.Vector3dVector(POINTS)).voxel_down_sample(0.4).points)
    assert np.unique(down_sample(POINTS, 0.4), axis=0) == pytest.approx(np.unique(theirs, axis=0))


def test_no_points_and_one_point():
    assert down_sample(np.empty((0, 3))).shape == (0, 3)
    assert [each.shape for each in pool([], [], 1, "sum")] == [(0,), (0,)]
    assert down_sample([(1, 2, 3)]).tolist() == [[1, 2, 3]]
    assert splat([], [], (2, 2, 2), BOUNDS)[1].sum() == 0


def test_sampling_is_scipys():
    values = np.random.default_rng(0).normal(size=(5, 6, 7, 2))
    axes = [np.linspace(low, high, size) for low, high, size in zip(*BOUNDS, values.shape, strict=False)]
    assert sample(values, POINTS, BOUNDS) == pytest.approx(RegularGridInterpolator(axes, values)(POINTS.clip(*BOUNDS)))
    assert sample(values, lattice_points((5, 6, 7), BOUNDS).reshape(-1, 3), BOUNDS) == pytest.approx(
        values.reshape(-1, 2)
    )


def test_splatting_is_the_transpose_of_sampling():
    inside, field = (
        POINTS[(POINTS.clip(*BOUNDS) == POINTS).all(axis=1)],
        np.random.default_rng(0).normal(size=(5, 6, 7)),
    )
    means, weights = splat(POINTS, POINTS[:, 0], field.shape, BOUNDS)
    assert weights.sum() == pytest.approx(len(inside))
    assert (means * weights * field).sum() == pytest.approx(sample(field, inside, BOUNDS) @ inside[:, 0])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: pool(POINTS, [1, 2]), "for each of 5000"),
        (lambda: pool(POINTS, POINTS, 1, "median"), "mean"),
        (lambda: down_sample(POINTS, 1e-9), "larger voxel size"),
        (lambda: lattice_points((10**4,) * 3, BOUNDS), "dense array"),
        (lambda: sample(np.zeros((2, 2)), POINTS, BOUNDS), "three sizes"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(VoxelsmithError, match=words):
        call()
