"""Fog, as OpenVDB reads it."""

import numpy as np
import pytest
from objects import add, run
from shapes import sphere

from voxelsmith.backend import LevelSet, VoxelsmithError
from voxelsmith.backend.io.vdb.reading import openvdb
from voxelsmith.scene.data.volume_files import path_of


def density_of(path, reach):
    """Give the density of the samples up to `reach` from the origin, and how far each is from it, in voxels."""
    values = np.empty([2 * reach + 1] * 3, np.float32)
    openvdb().read(str(path), "density").copyToArray(values, [-reach] * 3)
    return values, np.linalg.norm(np.indices(values.shape) - reach, axis=0)


@pytest.mark.parametrize("falloff", [0, 1.5, 12, 100])
def test_density_rises_to_one_over_the_falloff(falloff, tmp_path):
    LevelSet.from_shape("sphere", 0.5, radius=16.1).save(tmp_path / "ball.vdb", fog=True, falloff=falloff / 2)
    values, radii = density_of(tmp_path / "ball.vdb", 40)
    depth = falloff or 3
    assert abs(values - ((32.2 - radii) / depth).clip(0, 1)).max() < 0.06 / depth
    assert openvdb().read(str(tmp_path / "ball.vdb"), "surface").background == 1.5


def test_a_falloff_in_a_recipe_and_a_bad_one(tmp_path):
    add(sphere())
    values, radii = density_of(path_of(run(0.05, output={"type": "volume", "fog": True, "falloff": "25%"}).data), 24)
    assert abs(values - ((20 - radii) / 10).clip(0, 1)).max() < 0.03
    with pytest.raises(RuntimeError, match=r"falloff.*at least 0"):
        run(output={"type": "volume", "falloff": -1})
    with pytest.raises(VoxelsmithError, match="falloff"):
        LevelSet.from_shape("sphere", 0.5).save(tmp_path / "ball.vdb", fog=True, falloff=np.nan)
