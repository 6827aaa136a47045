"""Stacks and volumes that earlier releases saved."""

import json
from shutil import unpack_archive

import bpy
import numpy as np
import pytest
from checks import volume
from objects import select, world_mesh
from stored import FORMAT_1, stored_part

from voxelsmith.backend import LevelSet, Voxels
from voxelsmith.backend.io.vdb.reading import openvdb
from voxelsmith.scene.stack.stack import recipe_of

STACKS = json.loads((FORMAT_1 / "stacks.json").read_bytes())


@pytest.fixture
def objects(tmp_path):
    unpack_archive(FORMAT_1 / "stacks.zip", tmp_path)
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "stacks.blend"))
    return bpy.data.objects


@pytest.fixture
def volumes(tmp_path):
    unpack_archive(FORMAT_1 / "volumes.zip", tmp_path)
    return tmp_path


def true_volume(objects, name):
    """The fogs are a few voxels across, and their stored figures are those of meshes, which cut the curves short."""
    if name == "Fog":
        return volume(world_mesh(objects["Ball"]))
    if name == "From Fog":
        density = openvdb().read(bpy.path.abspath(objects["Fog"].data.filepath), "density")
        return abs(volume(density.convertToQuads(0.5)))
    return STACKS[name]["volume"]


@pytest.mark.parametrize("name", [name for name in STACKS if name != "Sculpted"])
def test_a_stack_keeps_its_recipe_and_updates_in_place(objects, name):
    result, stored = objects[name], STACKS[name]
    place = np.array(result.matrix_world)
    assert stored_part(recipe_of(result).to_json(), stored["recipe"]) == stored["recipe"]
    assert [each.object.name for each in result.voxelsmith.sources] == stored["sources"]
    assert result.voxelsmith.is_live == (name != "Moved")
    result.voxelsmith.report_json = ""
    select(result)
    assert bpy.ops.voxelsmith.update() == {"FINISHED"}
    assert result.voxelsmith.report["volume"] == pytest.approx(true_volume(objects, name), rel=0.05)
    assert np.array(result.matrix_world) == pytest.approx(place, abs=1e-6)


@pytest.mark.parametrize("name", ["Offset", "Erode Voxels", "Kept Exterior", "Sculpted"])
def test_only_a_result_that_was_edited_counts_as_edited(objects, name):
    """A button goes on with the stack of any other."""
    result = objects[name]
    select(result)
    bpy.ops.voxelsmith.remesh()
    assert (bpy.context.object == result) == (name != "Sculpted")


def test_volume_results_find_their_files(objects):
    for name, grids in ("Level Set", ["surface"]), ("Fog", ["density", "surface"]):
        assert objects[name].data.grids.load()
        assert sorted(each.name for each in objects[name].data.grids) == grids


@pytest.mark.parametrize("name", ["level_set.vdb", "level_set.nvdb", "fog.vdb"])
def test_a_level_set_keeps_its_lattice_and_its_distances(volumes, name):
    """Each is of the box from (1.1, 1.1, 1.1) to (2.1, 3.1, 4.1)."""
    loaded = LevelSet.load(volumes / name)
    assert (loaded.voxel_size, loaded.half_width) == (0.25, 3)
    points = [(1.5, 2, 2.5), (0.75, 2, 2.5), (1.5, 3.25, 2.5), (1.5, 2, 4), (9, 9, 9)]
    assert loaded.sample(points) == pytest.approx([-0.4, 0.35, 0.15, -0.1, 0.75], abs=1e-3)


def test_a_fog_keeps_its_density(volumes):
    vertices = LevelSet.load(volumes / "fog.vdb", grid="density").to_mesh()[0]
    assert [*vertices.min(axis=0), *vertices.max(axis=0)] == pytest.approx([1.1, 1.1, 1.1, 2.1, 3.1, 4.1], abs=0.15)


@pytest.mark.parametrize("name", ["cells.vdb", "cells.nvdb"])
def test_cells_keep_their_places(volumes, name):
    cells = np.array([(0, 0, 0), (1, 0, 0), (9, 2, 3)])
    assert Voxels.load(volumes / name).centers() == pytest.approx((cells + 0.5) * 0.5 + (1, 2, 3))
