"""The operators, driven as a script drives them."""

import gc
import json
import threading
import tracemalloc

import bpy
import numpy as np
import pytest
import warp as wp
from checks import assert_solid, distances, volume
from objects import add, link, run, select, state, world_mesh
from shapes import box, sphere, without


def test_remesh_makes_a_valid_selected_object_and_hides_the_source():
    source = add(box(), location=(3, 2, 1), rotation_euler=(0.3, 0.2, 0.1))
    before = world_mesh(source)
    result = run()
    assert bpy.context.selected_objects == [result]
    assert (source.hide_get(), source.hide_render, source.hide_viewport) == (True, True, False)
    assert np.array_equal(world_mesh(source)[0], before[0])
    assert np.allclose(result.matrix_world, source.matrix_world, atol=1e-6)
    assert not result.data.validate()
    assert_solid(world_mesh(result))
    assert distances(world_mesh(result)[0], before).max() < 0.03
    assert [each.object for each in result.voxelsmith.sources] == [source]


def test_result_joins_the_collection_of_its_source(scene):
    source, collection = add(box()), bpy.data.collections.new("Props")
    scene.collection.children.link(collection)
    collection.objects.link(source)
    scene.collection.objects.unlink(source)
    select(source)
    assert run().users_collection == (collection,)


def test_report_is_data_and_words():
    vertices, faces = without(sphere(), lambda centres: centres[:, 2] > 0.9)
    vertices[1000] = np.nan
    add((vertices, faces))
    result = run()
    report = result.voxelsmith.report
    assert report["repairs"]["holes_closed"] == 2
    assert report["faces"] == len(result.data.polygons)
    assert report["volume"] == pytest.approx(volume(world_mesh(result)), rel=1e-4)
    assert report["lines"][1].startswith("Closed 2 holes")
    assert "1 vertex" in report["warnings"][0]


def test_recipe_as_preset_path_or_nothing(tmp_path):
    path = tmp_path / "my recipe.json"
    path.write_text(json.dumps({"voxel_size": 0.1}))
    for text, size in (("Remesh", 2 / 256), (str(path), 0.1), ("", 2 / 256)):
        add(box((0, 0, 0), (2, 0.3, 0.3)))
        bpy.ops.voxelsmith.run(recipe=text)
        assert bpy.context.object.voxelsmith.report["voxel_size"] == size


def test_units_follow_the_scene(scene):
    scene.unit_settings.scale_length = 0.001
    add(box())
    assert run("0.1mm").voxelsmith.report["voxel_size"] == pytest.approx(0.1)


def test_buttons(scene):
    scene.voxelsmith.voxel_size_percent = 2
    add(box())
    bpy.ops.voxelsmith.remesh(voxel_size_unit="LENGTH", voxel_size=0.05)
    assert volume(world_mesh(bpy.context.object)) == pytest.approx(8, rel=0.01)
    bpy.ops.voxelsmith.offset(distance_unit="LENGTH", distance=-0.25)
    assert volume(world_mesh(bpy.context.object)) == pytest.approx(1.5**3, rel=0.01)
    bpy.ops.voxelsmith.convert_to_volume()
    result = bpy.context.object
    assert (result.type, result.name, len(bpy.data.objects), len(bpy.data.meshes)) == (
        "VOLUME",
        "Source Remeshed",
        2,
        1,
    )
    assert (len(result.voxelsmith.steps), result.voxelsmith.settings.voxel_size) == (1, pytest.approx(0.05))
    select()
    assert not bpy.ops.voxelsmith.remesh.poll()


def test_update_follows_the_sources_after_saving(tmp_path):
    add(box())
    run().data.materials.append(bpy.data.materials.new("Paint"))
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "work.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "work.blend"))
    source, result = bpy.data.objects["Source"], bpy.context.object
    source.scale.x, source.location.z = 2, 5
    bpy.ops.voxelsmith.update()
    mesh = world_mesh(result)
    assert volume(mesh) == pytest.approx(16, rel=0.01)
    assert mesh[0].mean(axis=0) == pytest.approx((0, 0, 5), abs=0.01)
    assert (len(bpy.data.meshes), result.data.materials[0].name, source.hide_get()) == (2, "Paint", True)


def test_update_without_its_source_keeps_the_result():
    source = add(box())
    result = run()
    bpy.data.objects.remove(source)
    with pytest.raises(RuntimeError, match="deleted"):
        bpy.ops.voxelsmith.update()
    assert volume(world_mesh(result)) == pytest.approx(8, rel=0.01)


@pytest.mark.parametrize("mode", ["OBJECT", "EDIT"])
@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ({"voxel_size": 0}, "above zero.*fits"),
        ({"voxel_size": "nan"}, "above zero.*fits"),
        ({"voxel_size": 1e-5, "output": {"type": "volume"}}, "too small.*fits"),
        ({"voxel_size": 0.1, "steps": [{"type": "offset", "distance": -1.2}]}, "offset.*The result is empty"),
        ({"vozel_size": 1}, "did you mean"),
    ],
)
def test_refusals_leave_the_scene_alone(recipe, message, mode):
    add(box())
    bpy.ops.object.mode_set(mode=mode)
    before = state()
    with pytest.raises(RuntimeError, match=message) as refusal:
        bpy.ops.voxelsmith.run(recipe=json.dumps(recipe))
    assert "Traceback" not in str(refusal.value)
    assert state() == before


def test_nothing_to_remesh_is_refused():
    link(None, "Empty")
    with pytest.raises(RuntimeError, match="Select at least one object with faces"):
        run()
    add((np.eye(3), []), "Dots")
    with pytest.raises(RuntimeError, match="no faces in 'Dots'"):
        run()


def test_a_hundred_jobs_leave_nothing_behind():
    def leftovers(jobs):
        for _ in range(jobs):
            source.scale.x += 0.001
            bpy.ops.voxelsmith.update()
        gc.collect()
        arrays = sum(isinstance(each, wp.array | wp.Volume) for each in gc.get_objects())
        return arrays, threading.active_count(), len(bpy.data.meshes)

    source = add(sphere())
    run(0.08)
    before = leftovers(40)
    tracemalloc.start()
    assert leftovers(100) == before
    assert tracemalloc.get_traced_memory()[0] < 10_000_000
    tracemalloc.stop()
