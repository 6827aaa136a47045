"""Blender's memory by address, against `foreach_set` and `foreach_get`."""

import re
from functools import partial
from pathlib import Path

import bpy
import numpy as np
import pytest
from checks import assert_solid
from objects import link, world_mesh

from voxelsmith.backend import LevelSet
from voxelsmith.backend.meshing.quads import MeshOptions
from voxelsmith.scene.data import attributes, bulk
from voxelsmith.scene.data.fill import fill_mesh


def columns(mesh):
    listed = [
        (mesh.vertices, "co", np.float32, 3),
        (mesh.edges, "vertices", np.int32, 2),
        (mesh.loops, "vertex_index", np.int32),
        (mesh.loops, "edge_index", np.int32),
        (mesh.polygons, "loop_start", np.int32),
        (mesh.polygons, "loop_total", np.int32),
        (mesh.vertex_normals, "vector", np.float32, 3),
    ]
    return [bulk.read_values(*column).tobytes() for column in listed]


@pytest.mark.parametrize("options", [MeshOptions(), MeshOptions(max_faces=500)], ids=["quads", "triangles"])
@pytest.mark.parametrize("worth_threads", [1, 1 << 40], ids=["threads", "no threads"])
def test_a_mesh_written_by_address_is_the_one_that_foreach_set_gives(monkeypatch, options, worth_threads):
    made, memory_of = LevelSet.from_shape("torus", 0.05).result.to_mesh(options), bulk._memory_of
    monkeypatch.setattr(bulk, "_WORTH_THREADS", worth_threads)

    def filled(versions):
        """Fill a mesh twice, while a copy shares the memory of the first time."""
        found = []
        monkeypatch.setattr(bulk, "COMPARED_VERSIONS", versions)
        monkeypatch.setattr(bulk, "_memory_of", lambda *column: found.append(memory_of(*column)) or found[-1])
        owner = link(bpy.data.meshes.new("Result"), "Result")
        fill_mesh(owner, LevelSet.from_shape("box", 0.2).result.to_mesh(options))
        copy = owner.data.copy()
        before = columns(copy)
        fill_mesh(owner, made)
        assert {each is not None for each in found} == {bool(versions)}
        assert columns(copy) == before
        assert_solid(world_mesh(owner))
        assert not owner.data.validate()
        viewed = bulk.view_values(owner.data.attributes["position"].data, "vector", np.float32, 3)
        assert np.array_equal(viewed, made.positions.ravel())
        return columns(owner.data)

    assert filled({bpy.app.version[:2]}) == filled(set())


def test_attributes_of_every_kind_are_the_same_by_address():
    mesh = bpy.data.meshes.new("Points")
    mesh.vertices.add(5)
    known = bpy.types.Attribute.bl_rna.properties["data_type"].enum_items.keys()
    for kind, (key, dtype, width) in attributes._KINDS.items():
        if kind in known:
            values = (np.arange(5 * width) % (2 if "COLOR" in kind else 7)).astype(dtype)
            bulk.write_new_columns((mesh.attributes.new(kind, kind, "POINT").data, key, values))
            assert np.array_equal(attributes.read_attribute(mesh.attributes[kind]).ravel(), values)
            assert np.array_equal(attributes.view_attribute(mesh.attributes[kind]), values)


@pytest.mark.parametrize("space", [None, "ACEScg", "Linear Rec.2020"])
def test_byte_colors_from_tables_are_blenders_own(request, space):
    if space:
        if bpy.app.version < (5, 0):
            pytest.skip("older files have no working space")
        choose = partial(bpy.ops.wm.set_working_color_space, convert_colors=False)
        request.addfinalizer(partial(choose, working_space=bpy.data.colorspace.working_space))
        choose(working_space=space)
    mesh = bpy.data.meshes.new("Points")
    mesh.vertices.add(bulk._WORTH_TABLES)
    column = mesh.attributes.new("Color", "BYTE_COLOR", "POINT").data
    column.foreach_set("color_srgb", np.random.default_rng(0).random(4 * len(column), np.float32))
    assert np.array_equal(bulk.read_byte_colors(column), bulk.read_values(column, "color", np.float32, 4))


def test_making_the_color_tables_updates_nothing_in_the_scene():
    updates = []
    bpy.context.view_layer.update()
    bpy.app.handlers.depsgraph_update_post.append(
        lambda _scene, graph: updates.extend(each.id.name for each in graph.updates)
    )
    try:
        bulk._color_tables.__wrapped__()
        bpy.context.view_layer.update()
    finally:
        bpy.app.handlers.depsgraph_update_post.pop()
    assert not updates


def test_only_the_versions_that_the_tests_install_go_by_address():
    pinned = re.findall(r'"bpy>=(\d+)\.(\d+),', (Path(__file__).resolve().parents[2] / "pyproject.toml").read_text())
    assert {(int(major), int(minor)) for major, minor in pinned} == bulk.COMPARED_VERSIONS
