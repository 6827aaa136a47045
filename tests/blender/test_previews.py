"""A coarse preview never passes for the result."""

from types import SimpleNamespace
from unittest.mock import MagicMock

import bpy
import pytest
from objects import add, link, run, select
from shapes import sphere

from voxelsmith.cli import main
from voxelsmith.panels.stack import VIEW3D_PT_voxelsmith_stack
from voxelsmith.scene.jobs import live, plans, running
from voxelsmith.scene.stack import stack

FULL = 25_000  # Faces, between those of the preview and of the result.


def update_live(result, is_preview):
    plan = plans.plan_update(result, is_preview=is_preview, is_live=True)
    plan.finish(*running.run_now(plan.job))


@pytest.fixture
def preview():
    add(sphere())
    result = run(0.02)
    update_live(result, is_preview=True)
    assert len(result.data.polygons) < FULL
    return result


def test_the_panel_says_so_until_the_update(preview):
    def header():
        panel = SimpleNamespace(layout=MagicMock())
        VIEW3D_PT_voxelsmith_stack.draw_header_preset(panel, bpy.context)
        return [call.kwargs["text"].strip() for call in panel.layout.label.call_args_list]

    assert header() == ["Preview"]
    bpy.ops.voxelsmith.update()
    assert header() == []


def test_a_render_gets_the_full_result(preview, scene):
    rendered = []
    scene.camera = link(bpy.data.cameras.new("Camera"), "Camera", location=(0, 0, 8))
    scene.render.engine, scene.cycles.samples, scene.cycles.use_denoising = "CYCLES", 1, False
    scene.render.resolution_x = scene.render.resolution_y = 4
    bpy.app.handlers.render_pre.append(lambda *_: rendered.append(len(preview.data.polygons)))
    bpy.ops.render.render()
    bpy.app.handlers.render_pre.pop()
    assert rendered[0] > FULL


@pytest.mark.parametrize("use", ["source", "operand", "export", "bake"])
def test_a_job_reads_the_full_result(preview, scene, tmp_path, use):
    scene.voxelsmith.voxel_size_percent = 5
    other = add(sphere(), "Other", location=(1, 0, 0))
    select(*([other] if use == "operand" else [other, preview]))
    if use == "export":
        bpy.ops.voxelsmith.export_volume(filepath=str(tmp_path / "both.vdb"))
    elif use == "bake":
        bpy.ops.voxelsmith.bake(directory=str(tmp_path), frame_end=1)
    else:
        run(0.2, steps=[{"type": "difference", "operand": preview.name}] if use == "operand" else [])
    assert len(preview.data.polygons) > FULL


def test_the_command_reads_the_full_result_of_a_saved_preview(preview, tmp_path, in_this_process):
    name = preview.name
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "in.blend"))
    assert main(["run", str(tmp_path / "in.blend"), "-o", str(tmp_path / "out.vdb"), "--voxel-size", "0.1"]) == 0
    assert len(bpy.data.objects[name].data.polygons) > FULL


def test_what_is_made_from_a_preview_is_one_too(preview):
    second = run(0.2)
    update_live(preview, is_preview=True)
    update_live(second, is_preview=False)
    assert stack.shows_preview(second)
    bpy.ops.voxelsmith.update()
    assert not (stack.shows_preview(preview) or stack.shows_preview(second))


def test_catching_up_reaches_what_is_made_from_a_result(preview):
    second = run(0.2)
    before = second.dimensions.x
    bpy.data.objects["Source"].scale *= 1.5
    update_live(preview, is_preview=True)
    live.catch_up(retries=True)
    bpy.context.view_layer.update()
    assert second.dimensions.x == pytest.approx(1.5 * before, rel=0.05)


def test_a_preview_that_cannot_be_finished_is_not_applied(preview):
    bpy.data.objects.remove(bpy.data.objects["Source"])
    with pytest.raises(RuntimeError, match="deleted"):
        bpy.ops.voxelsmith.apply()
