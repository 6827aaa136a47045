"""Playing, scrubbing and rendering stacks and bakes in a real window."""

import subprocess
import tempfile
import time
from pathlib import Path

import bpy
import numpy as np
import shapes
from checks import volume
from driver import (
    drawn,
    enter,
    event,
    into_viewport,
    module,
    move,
    point_at,
    press,
    settled,
    undo,
    until,
    viewport,
    window,
)
from objects import add, link, run, select, world_mesh

SIZES = 1, 0.5, 0, 0.75
AREAS = 4, 1, 0, 1  # From above, with the keyed offset.


def animated_stack(mesh, sizes=SIZES, voxel_size=0.05):
    """Empty the scene, and give a stack on a source of each size in turn, which shrinks by a key in the last frame."""
    scene = bpy.context.scene
    bpy.data.batch_remove(list(bpy.data.objects))
    source = add(mesh)
    scene.frame_start, scene.frame_end = 1, len(sizes)
    for frame, size in enumerate(sizes, 1):
        source.scale = [size] * 3
        source.keyframe_insert("scale", frame=frame)
    scene.frame_set(1)
    result = run(voxel_size, steps=[{"type": "offset", "distance": 0}])
    offset = result.voxelsmith.steps[0].offset
    for frame, distance in (len(sizes), -0.25), (len(sizes) - 1, 0):
        offset.distance = distance
        offset.keyframe_insert("distance", frame=frame)
    scene.camera = link(bpy.data.cameras.new("Camera"), "Camera", location=(0, 0, 8))
    scene.camera.data.type, scene.camera.data.ortho_scale = "ORTHO", 4
    scene.render.engine, scene.cycles.samples, scene.cycles.use_denoising = "CYCLES", 8, False
    scene.render.resolution_x = scene.render.resolution_y = 32
    scene.render.film_transparent = True
    bpy.context.preferences.view.render_display_type = "NONE"
    select(result)
    yield from settled()
    return result


def new_output():
    folder = Path(tempfile.mkdtemp())
    bpy.context.scene.render.filepath = f"{folder}/"
    return folder


def assert_rendered(folder, areas=AREAS, tolerance=0.08):
    images = [bpy.data.images.load(str(path)) for path in sorted(folder.glob("*.png"))]
    found = [16 * np.mean(each.pixels[:][3::4]) for each in images]
    assert len(found) == len(areas), found
    assert np.allclose(found, areas, rtol=tolerance, atol=0.01), found


def render_from_interface(areas=AREAS, tolerance=0.08):
    folder = new_output()
    yield from into_viewport()
    yield from press("F12", ctrl=True)
    yield from until(lambda: any(folder.iterdir()) and not bpy.app.is_job_running("RENDER"))
    yield from into_viewport()  # The operator ends with the next event.
    yield from settled()
    assert_rendered(folder, areas, tolerance)


def playback_shows_previews_and_a_pause_the_full_result():
    result = yield from animated_stack(shapes.sphere(), np.linspace(1, 1.5, 20), voxel_size=0.015)
    scene, live, seen = bpy.context.scene, module("scene.jobs.live"), set()
    usual, live._QUICK_SECONDS = live._QUICK_SECONDS, 0
    yield from into_viewport()
    yield from press("SPACE")
    yield from until(lambda: seen.add(len(result.data.polygons)) or len(seen) > 4)
    assert module("scene.stack.stack").shows_preview(result)
    yield from press("SPACE")
    live._QUICK_SECONDS = usual
    yield from settled()
    radius = 1 + (scene.frame_current - 1) / 38 - 0.25 * (scene.frame_current == 20)
    assert not (module("scene.stack.stack").shows_preview(result) or result.voxelsmith.is_outdated)
    assert abs(result.dimensions.x / 2 - radius) < 0.02, (result.dimensions, radius)


def scrubbing_ends_in_the_frames_result_and_a_script_waits_for_it():
    result = yield from animated_stack(shapes.box(), (1, 0.75, 0.5, 0.5, 0.5))
    scene = bpy.context.scene
    area = next(each for each in window().screen.areas if each.ui_type == "TIMELINE")
    region = next(each for each in area.regions if each.type == "WINDOW")
    places = [region.x + region.view2d.view_to_region(frame, 0, clip=False)[0] for frame in (1, 2, 4)]
    yield from move(places[0], region.y + region.height - 8)
    event("LEFTMOUSE", "PRESS")
    for x in places:
        yield from move(x, region.y + region.height - 8)
        yield from drawn()
    event("LEFTMOUSE", "RELEASE")
    yield from settled()
    assert (scene.frame_current in (3, 4), round(volume(world_mesh(result)), 1)) == (True, 1), scene.frame_current
    scene.frame_set(1)
    assert round(volume(world_mesh(result))) == 8


def a_render_from_the_interface_shows_each_frame():
    result = yield from animated_stack(shapes.box())
    for is_locked in (False, True):
        bpy.context.scene.render.use_lock_interface = is_locked
        yield from render_from_interface()
        assert (round(volume(world_mesh(result))), result.voxelsmith.error) == (8, "")
    bpy.context.scene.render.use_lock_interface = False


def a_render_of_keyed_settings_outlasts_a_panel_that_is_always_drawing():
    yield from animated_stack(shapes.box())

    def draw(_header, context):
        time.sleep(0.02)  # So that the render's thread runs meanwhile.
        bpy.app.timers.register(context.area.tag_redraw)

    bpy.types.VIEW3D_HT_header.append(draw)
    try:
        viewport()["area"].tag_redraw()
        for _ in range(3):
            yield from render_from_interface()
    finally:
        bpy.types.VIEW3D_HT_header.remove(draw)


def other_engines_and_motion_blur_render_each_frame():
    yield from animated_stack(shapes.box())
    scene = bpy.context.scene
    scene.render.use_motion_blur, scene.render.motion_blur_shutter = True, 0.02
    scene.render.use_persistent_data = True
    yield from render_from_interface()
    scene.render.engine, scene.eevee.taa_render_samples = "BLENDER_EEVEE_NEXT", 2
    yield from render_from_interface()
    scene.render.use_motion_blur = scene.render.use_persistent_data = False


def a_driven_setting_is_live_and_an_unkeyed_one_stays():
    result = yield from animated_stack(shapes.box(), (1, 1, 1))
    scene, offset = bpy.context.scene, result.voxelsmith.steps[0].offset
    offset.distance = -0.5
    yield from settled()
    assert round(volume(world_mesh(result)), 1) == 1
    offset.keyframe_delete("distance", frame=2), offset.keyframe_delete("distance", frame=3)
    driver = offset.driver_add("distance").driver
    target = driver.variables.new().targets[0]
    driver.expression, target.id, target.data_path = "-var", scene.camera, "location.x"
    for x, wanted in (0.25, 3.4), (0, 8):
        scene.camera.location.x = x
        yield from settled()
        assert abs(volume(world_mesh(result)) - wanted) < 0.1, (volume(world_mesh(result)), offset.distance)


def a_field_is_keyed_by_a_key_press_and_undo_follows_scrubbing():
    result = yield from animated_stack(shapes.box(), (1, 0.5, 0.5, 0.5))
    name = result.name
    result.animation_data_clear()
    result.voxelsmith.steps[0].offset.distance = 0
    viewport()["area"].spaces.active.show_region_ui = True
    yield from drawn()
    viewport("UI")["region"].active_panel_category = "Voxelsmith"
    viewport()["area"].tag_redraw()
    yield from settled()
    bpy.ops.ed.undo_push()
    yield from point_at("].distance", across=0.55)
    yield from press("I")
    yield from into_viewport()
    yield from press("RIGHT_ARROW")
    yield from settled()
    yield from enter("0.25", "].distance", across=0.55)
    yield from point_at("].distance", across=0.55)
    yield from press("I")
    yield from into_viewport()
    for key, side in ("LEFT_ARROW", 2), ("RIGHT_ARROW", 1.5), ("LEFT_ARROW", 2):
        yield from press(key)
        yield from settled()
        assert abs(result.dimensions.x - side) < 0.02, (key, result.dimensions)
    for _ in range(4):
        yield from undo()
        result = bpy.data.objects[name]
        side = 2 * (result.voxelsmith.sources[0].object.scale.x + result.voxelsmith.steps[0].offset.distance)
        assert (abs(result.dimensions.x - side) < 0.02, result.voxelsmith.error) == (True, ""), result.dimensions


def fog_plays_and_renders_from_the_interface():
    yield from animated_stack(shapes.box())
    bpy.ops.voxelsmith.step_edit(index=0, action="REMOVE")
    bpy.context.view_layer.objects.active.animation_data_clear()
    bpy.ops.voxelsmith.convert_to_volume(fog=True)
    result, seen = bpy.context.view_layer.objects.active, set()
    yield from settled()
    yield from into_viewport()
    yield from press("SPACE")
    yield from until(lambda: seen.add(result.data.filepath) or len(seen) > 8)
    yield from press("ESC")
    yield from settled()
    assert (window().screen.is_animation_playing, result.voxelsmith.error) == (False, "")
    bpy.context.scene.world = bpy.data.worlds.new("World")
    shader = next(each for each in result.data.materials[0].node_tree.nodes if "Density" in each.inputs)
    shader.inputs["Density"].default_value = 1000
    yield from render_from_interface((4, 1, 0, 2.25), tolerance=0.25)


def a_viewport_render_shows_each_frame():
    yield from animated_stack(shapes.box())
    bpy.context.scene.render.engine, folder = "BLENDER_WORKBENCH", new_output()
    with bpy.context.temp_override(**viewport()):
        bpy.ops.render.opengl("INVOKE_DEFAULT", animation=True, view_context=False)
    yield from settled()
    assert_rendered(folder)


def a_baked_mesh_plays_and_renders():
    yield from animated_stack(shapes.box())
    bpy.ops.voxelsmith.bake("INVOKE_DEFAULT", directory=tempfile.mkdtemp(), format=".ply")
    yield from settled()
    player = bpy.context.view_layer.objects.active
    yield from into_viewport()
    yield from press("RIGHT_ARROW")
    yield from settled()
    assert round(volume(world_mesh(player)), 1) == 1
    yield from render_from_interface()


def the_bake_dialog_leaves_something_that_renders():
    for chosen, kind in (({}, "MESH"), ({"format": ".vdb"}, "VOLUME")):
        yield from animated_stack(shapes.box())
        yield from into_viewport()
        with bpy.context.temp_override(**viewport()):
            bpy.ops.voxelsmith.bake_dialog("INVOKE_DEFAULT", directory=tempfile.mkdtemp(), frame_end=2, **chosen)
        yield from press("RET")
        yield from settled()
        player = bpy.context.view_layer.objects.active
        assert (player.name.endswith("Baked"), player.type) == (True, kind)
        assert kind == "MESH" or (player.data.materials and "density" in player.data.grids)


def blender_renders_the_animation_in_the_background():
    yield from animated_stack(shapes.box())
    folder = new_output()
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "shot.blend"), copy=True)
    command = [bpy.app.binary_path, "-b", str(folder / "shot.blend"), "-a"]
    subprocess.run(command, check=True, timeout=600, stdout=subprocess.DEVNULL)
    assert_rendered(folder)


QUICK = [scrubbing_ends_in_the_frames_result_and_a_script_waits_for_it, a_render_from_the_interface_shows_each_frame]
OTHERS = [
    a_render_of_keyed_settings_outlasts_a_panel_that_is_always_drawing,
    playback_shows_previews_and_a_pause_the_full_result,
    other_engines_and_motion_blur_render_each_frame,
    a_driven_setting_is_live_and_an_unkeyed_one_stays,
    a_field_is_keyed_by_a_key_press_and_undo_follows_scrubbing,
    fog_plays_and_renders_from_the_interface,
    a_viewport_render_shows_each_frame,
    a_baked_mesh_plays_and_renders,
    the_bake_dialog_leaves_something_that_renders,
    blender_renders_the_animation_in_the_background,
]
