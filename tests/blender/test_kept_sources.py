"""A live update reads, hashes and checks only what has changed, and never uses a stale source."""

import bpy
import pytest
from objects import add, link, run, select
from shapes import DATA, box, data_file, sphere

from voxelsmith.backend.geometry import geometry
from voxelsmith.backend.jobs import sources as checking
from voxelsmith.backend.runtime.kernel_modules import unit_of, usual_units
from voxelsmith.kernels.core import launch
from voxelsmith.scene.data import sources
from voxelsmith.scene.files.importing import import_file
from voxelsmith.scene.jobs import kept, live, plans, running


@pytest.fixture
def parts():
    cutter = add(box((-0.2,) * 3, (0.2,) * 3), "Cutter", location=(1, 0, 0))
    source = add(sphere())
    source.data.materials.append(bpy.data.materials.new("Paint"))
    source.data.uv_layers.new()
    result = run(0.1, steps=[{"type": "difference", "operand": "Cutter"}])
    return source, cutter, result


def update(result):
    plan = live.plan_live(result, is_preview=False)
    plan.finish(*running.run_now(plan.job))
    return plan.job


def fresh_key(result):
    kept.forget()
    return plans.plan_update(result).job.key


def test_moving_a_cutter_leaves_the_source_alone(parts, monkeypatch):
    _, cutter, result = parts
    update(result)
    seen = []

    def spy(module, name, size):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given: seen.append((name, size(*given))) or real(*given))

    spy(sources, "_read_faces", lambda mesh, *_: len(mesh.polygons))
    spy(geometry, "_digest", lambda layouts, _: max(shape[0] for shape, _ in layouts))
    spy(checking, "source_mesh", lambda _, faces, *__: len(faces))
    spy(checking, "from_mesh", lambda mesh, *_: len(mesh.faces))
    cutter.location.y += 0.1
    job = update(result)
    assert len({name for name, _ in seen}) == 4
    assert not [each for each in seen if each[1] > 100]
    assert job.key == fresh_key(result)


def test_a_source_that_is_read_again_and_equal_is_the_same_object(parts):
    source, _, result = parts
    first = update(result).source
    source.data.update()
    assert update(result).source is first is plans.plan_update(result).job.source


def test_sources_with_surfaces_of_their_own_are_joined_once():
    select(first := add(sphere(), "First"), second := add(sphere(), "Second", location=(1, 0, 0)))
    result = run(0.1)
    result.voxelsmith.sources[1].surfaces = "sheet"
    for each in (first, second):
        assert (before := update(result).source) is update(result).source
        _edit(each)
        assert update(result).source.key != before.key


def _edit(source):
    source.data.vertices[7].co *= 1.01


def _edit_uvs(source):
    source.data.uv_layers[0].uv[5].vector.x += 0.5


def _edit_in_edit_mode(source):
    source.hide_set(False)
    select(source)
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.select_all(action="SELECT")
    bpy.ops.mesh.flip_normals()
    bpy.ops.object.mode_set(mode="OBJECT")


def _edit_while_disabled(source):
    source.hide_viewport = True
    update(bpy.context.object)
    _edit(source)


def _play(source):
    source.modifiers.new("Wave", "WAVE")
    update(bpy.context.object)
    bpy.context.scene.frame_set(9)


def _move_what_a_modifier_reads(source):
    result = bpy.context.object
    source.modifiers.new("Cast", "CAST").object = handle = add(box(), "Handle")
    update(result)
    handle.location.x = 0.3


def _slide_a_shape_key(source):
    source.shape_key_add()
    key = source.shape_key_add()
    key.value, key.data[7].co = 0, 0.99 * key.data[7].co
    update(bpy.context.object)
    key.value = 1


def _edit_a_linked_duplicate(source):
    result = bpy.context.object
    link(source.data, "Twin")
    update(result)
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.select_all(action="SELECT")
    bpy.ops.mesh.flip_normals()


def _edit_from_a_handler(source):
    bpy.app.handlers.depsgraph_update_post.append(lambda *_: source.data.transform(source.matrix_world * 1.1))
    bpy.app.handlers.depsgraph_update_post.append(lambda *_: source.data.update())
    bpy.data.objects["Source Remeshed"].update_tag()
    bpy.context.view_layer.update()
    del bpy.app.handlers.depsgraph_update_post[-2:]


def _undo(source):
    bpy.ops.ed.undo_push()
    _edit(source)
    bpy.ops.ed.undo_push()
    update(bpy.context.object)
    bpy.ops.ed.undo()


CHANGES = {
    "modifier": lambda source: source.modifiers.new("Displace", "DISPLACE"),
    "scale": lambda source: setattr(source, "scale", (1, 1, 1.1)),
    "material": lambda source: source.data.materials.append(bpy.data.materials.new("Rust")),
    "renamed_material": lambda source: setattr(source.active_material, "name", "Varnish"),
    "renamed_uvs": lambda source: setattr(source.data.uv_layers[0], "name", "Atlas"),
    "weights": lambda source: source.vertex_groups.new().add([3], 1, "REPLACE"),
    "other_mesh": lambda source: setattr(source, "data", bpy.data.objects["Cutter"].data),
} | {
    each.__name__[1:]: each
    for each in (
        *(_edit, _edit_uvs, _edit_in_edit_mode, _edit_while_disabled, _edit_from_a_handler),
        *(_play, _move_what_a_modifier_reads, _undo, _slide_a_shape_key, _edit_a_linked_duplicate),
    )
}


@pytest.mark.parametrize("change", CHANGES)
def test_no_change_is_missed(parts, change):
    source, _, result = parts
    name, before = result.name, update(result).key
    CHANGES[change](source)
    result = bpy.data.objects[name]
    after = live.plan_live(result, is_preview=False).job.key
    assert after == fresh_key(result)
    assert (after == before) == (change == "undo")


def test_loading_a_file_frees_the_sources_here_and_in_the_worker(parts, monkeypatch):
    update(parts[2])
    calls = []
    monkeypatch.setattr(running.client(), "forget", lambda: calls.append("forget"))
    bpy.ops.wm.read_homefile(use_empty=True)
    assert calls and not kept._entries


def test_the_kernels_of_real_models_are_those_that_are_compiled_first(monkeypatch):
    units = set()
    monkeypatch.setattr(launch, "_announce", lambda kernel, device: units.add(unit_of(kernel.module, device)))
    for name in ("veh_fire_truck.obj", "char_godot_robot.glb"):
        select(*(each for each in import_file(data_file(name, DATA.parent / "assets")).objects if each.type == "MESH"))
        run("1%", output={"type": "mesh", "sharp": True})
    assert {name for name, _ in units} - {name for name, _ in usual_units("cpu")} == set()
