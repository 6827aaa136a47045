"""Our .vdb files, as OpenVDB and Blender read them."""

from pathlib import Path

import bpy
import numpy as np
import pytest
import warp as wp
from checks import distances, samples_near, shell_volumes, signed_distances
from objects import add, link, node_modifier, run, select, world_mesh
from shapes import box, flipped, joined, moved, sphere, surface_points

from voxelsmith.backend import LevelSet, Voxels
from voxelsmith.backend.geometry.lattice import Lattice
from voxelsmith.backend.io.vdb.reading import openvdb
from voxelsmith.backend.io.vdb.writing import write_vdb
from voxelsmith.kernels.core.arrays import upload
from voxelsmith.kernels.grid.band import make_band, new_values

VOLUME = {"type": "volume"}


@pytest.mark.parametrize("shift", [0, 500])
def test_file_is_a_level_set_with_only_its_band_active(tmp_path, shift):
    mesh, size = moved(joined(box((-3, -2, -4), (3, 4, 2)), flipped(sphere(1, (1.5, 0, 0)))), shift), 0.02
    LevelSet.from_mesh(*mesh, size).save(tmp_path / "Bö x.VDB")
    (grid,), _ = openvdb().readAll(str(tmp_path / "Bö x.VDB"))
    assert (grid.metadata["class"], grid.background) == ("level set", pytest.approx(3 * size))
    assert grid.transform.voxelSize() == pytest.approx([size] * 3)
    anywhere = np.random.default_rng(0).uniform(-5, 5, (1000, 3)) + shift
    points, accessor = samples_near(np.concatenate([surface_points(mesh, 500), anywhere]), size), grid.getAccessor()
    values, active = np.array(
        [accessor.probeValue(grid.transform.worldToIndexCellCentered(p)) for p in points.tolist()]
    ).T
    exact = signed_distances(points, mesh)
    assert abs(values - exact.clip(-3 * size, 3 * size)).max() < 0.02 * size
    assert (active == (abs(exact) < 3 * size))[abs(abs(exact) - 3 * size) > 0.02 * size].all()


def assert_described(grid):
    """OpenVDB's own count and bounds are those of the metadata."""
    assert grid.metadata["file_voxel_count"] == grid.activeVoxelCount()
    assert (grid.metadata["file_bbox_min"], grid.metadata["file_bbox_max"]) == grid.evalActiveVoxelBoundingBox()


def test_fog_and_level_set_agree_down_to_tiles_of_whole_nodes(tmp_path):
    LevelSet.from_mesh(*box((-140.3, -135, -150), (141, 137.6, 133)), 1).save(tmp_path / "box.vdb", fog=True)
    fog, surface = sorted(openvdb().readAll(str(tmp_path / "box.vdb"))[0], key=lambda grid: grid.name)
    values = np.empty((2, 300, 300, 40), np.float32)
    for z in (-160, -20, 110):
        fog.copyToArray(values[0], (-150, -150, z))
        surface.copyToArray(values[1], (-150, -150, z))
        x, y, depth = np.ogrid[-150:150, -150:150, z : z + 40]
        inward = np.minimum(np.minimum(x + 140.3, 141 - x), np.minimum(y + 135, 137.6 - y))
        inward = np.minimum(inward, np.minimum(depth + 150, 133 - depth))
        assert abs(values[0] - (inward / 3).clip(0, 1)).max() < 0.002
        assert abs(values[1].clip(max=0) + inward.clip(0, 3)).max() < 0.005
    assert [fog.getAccessor().probeValue((5, 5, 5)), surface.getAccessor().probeValue((5, 5, 5))] == [(1, 1), (-3, 0)]
    assert (fog.metadata["class"], fog.getAccessor().getValueDepth((5, 5, 5))) == ("fog volume", 1)
    assert_described(fog)
    assert_described(surface)


def test_the_root_has_tiles_where_a_whole_upper_node_is_inside(tmp_path):
    """Two leaves stand for the floor and the roof of a solid, since the rest of one so large would not fit."""
    coords = upload(np.array([[-512, 0, -513], [-512, 0, 512]]), wp.vec3i)
    values = new_values(2, 3.0, coords.device)
    values.numpy()[:2] = np.array([1, -1])[:, None, None] * (3.5 - np.arange(8))
    band = make_band(coords, values, 3.0)
    write_vdb(band, Lattice(1.0), tmp_path / "tall.vdb", fog=band)
    for name, inside, outside in ("surface", (-3, False), (3, False)), ("density", (1, True), (0, False)):
        accessor = openvdb().read(str(tmp_path / "tall.vdb"), name).getAccessor()
        assert [accessor.probeValue((-9, 9, z)) for z in (-9000, -9, 9, 9000)] == [outside, inside, inside, outside]
        assert accessor.getValueDepth((-9, 9, 9)) == 0


@pytest.mark.parametrize("low", [(0, 0, 0), (104, -24, 4080), (-4133, 5, -9)])
def test_exactly_the_set_cells_are_active_wherever_they_meet_the_nodes(tmp_path, low):
    cells = np.zeros((90, 90, 90), bool)
    cells[:64, :64, :64] = True  # From a whole leaf on, so that the lowest leaves inside are not stored.
    cells[70:] = np.random.default_rng(0).random((20, 90, 90)) < 0.3
    Voxels.from_cells(np.argwhere(cells) + low).save(tmp_path / "cells.vdb")
    grid, found = openvdb().read(str(tmp_path / "cells.vdb"), "density"), np.empty(cells.shape, np.float32)
    grid.copyToArray(found, low)
    assert np.array_equal(found, cells)
    assert grid.activeVoxelCount() == cells.sum()
    assert_described(grid)


@pytest.mark.skipif(bpy.app.version < (5, 0), reason="older nodes move their mesh by half a voxel")
def test_blenders_own_node_meshes_the_volume_in_place():
    source = add(box((0.5, 1, -2), (1.5, 3, 1)), location=(1, 2, 3), rotation_euler=(0.3, 0.5, 0.7))
    expected, result = world_mesh(source), run(output=VOLUME)
    reader = add(box(), "Reader")
    tree, (mesher,) = node_modifier(reader, ("GeometryNodeVolumeToMesh", {"Threshold": 0}))
    info = tree.nodes.new("GeometryNodeObjectInfo")
    info.inputs["Object"].default_value, info.transform_space = result, "RELATIVE"
    tree.links.new(info.outputs["Geometry"], mesher.inputs[0])
    errors = distances(world_mesh(reader)[0], expected) / 0.03
    assert np.quantile(errors, 0.9) < 0.01  # The rest is on the edges, which any such mesher rounds.
    assert errors.max() < 0.7


def test_volume_lies_beside_a_saved_file_and_update_never_overwrites(tmp_path):
    source = add(box())
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "work.blend"))
    result = run(0.1, output=VOLUME)
    assert result.data.filepath.startswith("//")
    first = Path(bpy.path.abspath(result.data.filepath))
    content = first.read_bytes()
    source.scale.x = 2
    select(result)
    bpy.ops.voxelsmith.update()
    assert result.data.grids.load()
    assert [grid.name for grid in result.data.grids] == ["surface"]
    assert Path(bpy.path.abspath(result.data.filepath)).stat().st_size > len(content)
    assert first.read_bytes() == content


def test_many_volumes_made_by_modifiers_are_all_read():
    sources = []
    for number in range(6):
        ball = add(sphere(), "Ball", location=(3 * number, 0, 0))
        sources.append(link(bpy.data.volumes.new("Fog"), "Fog"))
        sources[-1].modifiers.new("Fog", "MESH_TO_VOLUME").object = ball
    select(*sources)
    result = run(0.2)
    for _ in range(3):
        bpy.ops.voxelsmith.update()
    assert shell_volumes(world_mesh(result)) == pytest.approx([4] * 6, rel=0.15)
    assert len(list(Path(bpy.app.tempdir).glob("voxelsmith-source-*"))) == 12
