"""Fog, as OpenVDB reads it."""

import bpy
import numpy as np
import pytest
from objects import add, run
from shapes import box, sphere

from voxelsmith.backend import LevelSet, Voxels, VoxelsmithError
from voxelsmith.backend.geometry.geometry import Geometry
from voxelsmith.backend.io.vdb.reading import openvdb
from voxelsmith.backend.jobs.job import Job
from voxelsmith.backend.jobs.run import run_job
from voxelsmith.backend.recipe.recipe import Recipe
from voxelsmith.scene.data.sources import volume_file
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


def test_an_empty_frame_of_a_volume_counts_as_nothing(tmp_path):
    Voxels.from_cells([]).save(tmp_path / "empty.vdb")
    empty, recipe = volume_file(tmp_path / "empty.vdb", "Smoke"), Recipe.load('{"voxel_size": 0.2}')
    both = Geometry.of([Geometry(*sphere()), empty])
    assert run_job(Job(empty, recipe, may_be_empty=True))[1].faces == 0
    assert run_job(Job(both, recipe, may_be_empty=True))[1].volume == pytest.approx(4.19, rel=0.05)
    with pytest.raises(VoxelsmithError, match="is empty"):
        run_job(Job(both, recipe))


@pytest.mark.parametrize("size", [0.001, 5000])
def test_a_fog_is_equally_thick_at_any_scale(size):
    add(box((0, 0, 0), (size, size / 8, size / 8)))
    bpy.ops.voxelsmith.convert_to_volume(fog=True)
    volume = bpy.context.object.data
    assert volume.grids[volume.grids.active_index].name == "density"
    shader = next(each for each in volume.materials[0].node_tree.nodes if "Density" in each.inputs)
    assert shader.inputs["Density"].default_value * size == pytest.approx(12)
    assert not bpy.context.scene.eevee.use_volume_custom_range
    assert volume.velocity_unit == "SECOND"


def test_a_script_gets_no_fog_unless_it_asks():
    add(box())
    bpy.ops.voxelsmith.convert_to_volume(voxel_size=0.2)
    volume = bpy.context.object.data
    assert volume.grids.load()
    assert ([grid.name for grid in volume.grids], len(volume.materials)) == (["surface"], 0)
