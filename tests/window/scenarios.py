"""What an artist does, in a real window. Started by `run`."""

import json
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

import bpy
import gpu
import numpy as np
from gpu_extras.batch import batch_for_shader

sys.path[:0] = str(Path(__file__).parent), str(Path(__file__).parents[1])
import shapes
from checks import assert_solid, volume
from driver import (
    click,
    drawn,
    enter,
    event,
    into_viewport,
    module,
    mouse,
    move,
    only_previews,
    point_at,
    press,
    previewed,
    run,
    screenshot,
    settled,
    undo,
    until,
    viewport,
    window,
    worker_held,
)
from objects import add, link, select, world_mesh


def active():
    return bpy.context.view_layer.objects.active


def size():
    return volume(world_mesh(active()))


def faces():
    return len(active().data.polygons)


def hidden(name):
    return bpy.data.objects[name].hide_get(), bpy.data.objects[name].hide_render


def start(*meshes, across=64):
    """Empty the scene, add meshes, select the last, and open our tab of the sidebar."""
    yield from drawn()
    for name in dir(bpy.ops.voxelsmith):  # Blender starts each operator from its last settings.
        last = bpy.context.window_manager.operator_properties_last(f"voxelsmith.{name}")
        for key, _ in list(last.items()):  # `keys` is a setting of Split.
            last.property_unset(key)
    if active() and active().mode != "OBJECT":
        bpy.ops.object.mode_set(mode="OBJECT")
    bpy.data.batch_remove([*bpy.data.objects, *bpy.data.meshes, *bpy.data.volumes])
    bpy.context.scene.property_unset("voxelsmith")
    bpy.context.scene.voxelsmith.voxel_size_percent = 100 / across
    for number, mesh in enumerate(meshes):
        add(mesh, f"Part {number}")
    yield from show()


def show():
    viewport()["area"].spaces.active.show_region_ui = True
    with bpy.context.temp_override(**viewport()):
        bpy.ops.view3d.view_selected()
        bpy.ops.ed.undo_push(message="Start")
    yield from drawn()
    viewport("UI")["region"].active_panel_category = "Voxelsmith"
    viewport()["area"].tag_redraw()
    yield from drawn()


def one_click_is_one_undo_step():
    yield from start(shapes.without(shapes.sphere(), lambda centres: centres[:, 2] > 0.9))
    yield from screenshot("sidebar")
    yield from click("voxelsmith.remesh(")
    yield from settled()
    whole = size()
    assert_solid(world_mesh(active()))
    yield from click("voxelsmith.offset(", across=0.3)
    yield from settled()
    assert (len(active().voxelsmith.steps), len(bpy.data.objects)) == (1, 2)
    assert size() > 1.01 * whole
    yield from undo()
    assert (len(active().voxelsmith.steps), size()) == (0, whole)
    yield from undo()
    assert (len(bpy.data.objects), active().visible_get()) == (1, True)
    yield from undo(redo=True)
    assert size() == whole
    assert "warp" not in sys.modules


def repairs_are_shown_and_a_source_has_its_own_surfaces():
    yield from start(shapes.moved(shapes.plane(), (1.5, 0, 0)), shapes.uv_sphere(top=2.2))
    select(*reversed(bpy.data.objects))
    yield from click("voxelsmith.remesh(")
    yield from settled()
    whole = size()
    with bpy.context.temp_override(**viewport()):
        bpy.ops.voxelsmith.show_repairs("INVOKE_DEFAULT")
    yield from settled()
    assert active().data.color_attributes.active_color_name == "Repairs"
    assert viewport()["area"].spaces.active.shading.color_type == "VERTEX"
    yield from screenshot("repairs")
    with bpy.context.temp_override(**viewport()):
        bpy.ops.voxelsmith.show_repairs(show=False)
    assert viewport()["area"].spaces.active.shading.color_type == "MATERIAL"
    with bpy.context.temp_override(**viewport()):
        bpy.ops.voxelsmith.show_repairs()
    active().voxelsmith.sources[0].surfaces = "sheet"
    yield from until(lambda: size() < whole / 2)
    yield from settled()
    yield from until(lambda: viewport()["area"].spaces.active.shading.color_type == "MATERIAL", 10)


def the_redo_panel_ends_in_a_full_result():
    yield from start(shapes.box(), across=128)
    yield from click("voxelsmith.offset(", across=0.3)
    yield from settled()
    hud = viewport("HUD")["region"]
    yield from move(hud.x + 40, hud.y + 12)
    yield from press("LEFTMOUSE")
    yield from screenshot("redo")
    yield from enter("-16", "distance_text", kind="HUD", across=0.93)
    yield from settled()
    assert abs(size() - 1.5**3) < 0.02
    assert faces() > 50_000
    assert len(bpy.data.objects) == 2
    assert active().voxelsmith.mesh.sharp  # A click finds the box's creases, and so does its redo.


def escape_cancels_and_a_dead_worker_is_replaced():
    yield from start(shapes.sphere())
    yield from click("voxelsmith.remesh(")
    yield from settled()
    yield from undo()
    for is_killed in (False, True):
        with worker_held() as process:
            yield from click("voxelsmith.remesh(")
            yield from until(lambda: window().modal_operators)
            yield from screenshot("progress")
            process.kill() if is_killed else event("ESC", "PRESS")
            yield from settled()
        assert (len(bpy.data.objects), len(bpy.data.meshes), active().visible_get()) == (1, 1, True)
        yield from press("ESC")
    yield from click("voxelsmith.remesh(")
    yield from settled()
    assert abs(size() - 4.17) < 0.02


def a_preview_says_so_and_is_neither_rendered_nor_saved():
    yield from start(shapes.sphere(), across=100)
    yield from click("voxelsmith.remesh(")
    yield from settled()
    scene, source, full = bpy.context.scene, bpy.data.objects["Part 0"], faces()
    with only_previews():
        source.scale.x = 0.99
        yield from previewed()
        bpy.ops.wm.save_as_mainfile(filepath="/out/preview.blend", copy=True)
        assert faces() > 0.9 * full
        source.scale.x = 1
        yield from previewed()
        yield from into_viewport()
    with worker_held():
        yield from until(lambda: module("scene.jobs.live").state.job)
        yield from press("ESC")
        yield from settled()
    assert (active().voxelsmith.error, faces() < full / 2) == ("The update was cancelled", True)
    yield from screenshot("preview")

    scene.camera = bpy.data.objects.new("Camera", bpy.data.cameras.new("Camera"))
    scene.collection.objects.link(scene.camera)
    scene.render.engine, scene.render.resolution_x, scene.render.resolution_y = "BLENDER_WORKBENCH", 16, 16
    bpy.context.preferences.view.render_display_type = "NONE"
    rendered, mesh = [], active().data
    bpy.app.handlers.render_pre.append(lambda *_: rendered.append(len(mesh.polygons)))
    yield from settled()
    yield from press("F12")
    yield from until(lambda: rendered and not bpy.app.is_job_running("RENDER"))
    bpy.app.handlers.render_pre.pop()
    assert (rendered, active().voxelsmith.error) == ([full], "")


def dragging_is_live_and_can_be_undone():
    yield from start(shapes.sphere(), across=128)
    yield from click("voxelsmith.offset(", across=0.3)
    yield from settled()
    before, full = size(), faces()
    yield from point_at(".distance", across=0.55)
    previews = set()
    with only_previews():
        event("LEFTMOUSE", "PRESS")
        for _ in range(6):
            yield from move(mouse[0] + 20, mouse[1])
            yield from previewed()
            previews.add(faces())
        event("LEFTMOUSE", "RELEASE")
    yield from settled()
    assert len([each for each in previews if each < full / 4]) > 1
    radius = 1 + active().voxelsmith.steps[0].offset.distance
    assert (faces() > full, radius < 1.2) == (True, True)
    assert abs(size() / (4 / 3 * np.pi * radius**3) - 1) < 0.005
    yield from undo()
    assert size() == before

    yield from click("is_live", across=0.15)
    yield from settled()
    assert not active().voxelsmith.is_outdated
    bpy.data.objects["Part 0"].scale.x = 2
    yield from settled()
    assert (size(), active().voxelsmith.is_outdated) == (before, True)
    yield from screenshot("outdated")
    yield from click("is_live", across=0.15)
    yield from settled()
    assert (size() > 1.9 * before, active().voxelsmith.is_outdated) == (True, False)


def deleting_a_result_shows_its_source_through_undo_and_redo():
    yield from start(shapes.box(), across=16)
    yield from click("voxelsmith.remesh(")
    yield from settled()
    yield from into_viewport()
    states = [hidden("Part 0")]
    for key in ("DEL", "A"):
        yield from press(key)
        yield from settled()
        states.append(hidden("Part 0"))
    for redo in (False, False, False, True, True, False):
        yield from undo(redo)
        states.append(hidden("Part 0"))
    assert states == [(each, each) for each in (True, False, False, False, True, False, True, False, True)], states


def editing_a_source_is_live_but_edits_to_the_result_are_safe():
    yield from start(shapes.box())
    active().vertex_groups.new(name="Top").add(range(4), 1, "REPLACE")
    for frame in (2, 1):
        active().delta_location.x = frame - 1
        active().keyframe_insert("delta_location", frame=frame)
    yield from click("voxelsmith.remesh(")
    yield from settled()
    result, source = active(), bpy.data.objects["Part 0"]
    for frame in (2, 1):
        bpy.context.scene.frame_current = frame
        yield from settled()
        assert (result.voxelsmith.is_outdated, round(result.location.x)) == (False, frame - 1)
    yield from click("show_sources", across=0.85)
    select(source)
    yield from into_viewport()
    for key in ("TAB", "A", "S"):
        yield from press(key)
    event("TWO", "PRESS", unicode="2")
    yield from press("RET")
    yield from settled()
    assert (source.mode, round(volume(world_mesh(result)))) == ("EDIT", 64)
    yield from press("TAB")
    result.vertex_groups[0].add([1], 0.123, "REPLACE")
    source.scale.x = 0.5
    yield from settled()
    assert (round(volume(world_mesh(result))), "by hand" in result.voxelsmith.error) == (64, True)
    bpy.data.objects.remove(source)
    select(result)
    yield from settled()
    assert "deleted" in result.voxelsmith.error
    yield from screenshot("error")


def start_sculpting(is_shared=False):
    yield from start(shapes.sphere())
    active().data.remesh_voxel_size = 1 / 32
    bpy.ops.ed.undo_push(message="Voxel Size")
    if is_shared:
        link(active().data, "Twin", location=(9, 0, 0)).modifiers.new("Multires", "MULTIRES")
        select(bpy.data.objects["Part 0"])
        bpy.ops.ed.undo_push(message="Twin")
    with bpy.context.temp_override(**viewport()):
        bpy.ops.object.mode_set("EXEC_DEFAULT", True, mode="SCULPT")
        if "Stroke" not in bpy.data.brushes:  # Debian's Blender comes without brushes.
            bpy.data.brushes.new("Stroke", mode="SCULPT").asset_mark()
        bpy.ops.brush.asset_activate(asset_library_type="LOCAL", relative_asset_identifier="Brush/Stroke")
    yield from drawn()


def stroke(offset):
    yield from into_viewport()
    yield from move(mouse[0] + 60, mouse[1] + offset)
    event("LEFTMOUSE", "PRESS")
    for _ in range(4):
        yield from move(mouse[0] + 15, mouse[1])
    event("LEFTMOUSE", "RELEASE")
    yield from settled()


def sculpted():
    positions = np.empty(3 * len(active().data.vertices), np.float32)
    active().data.vertices.foreach_get("co", positions)
    return active().name, active().mode, len(bpy.data.objects), faces(), hash(positions.tobytes())


def retrace(history):
    assert len(set(history)) == len(history), history
    for redo, states in ((False, history[-2::-1]), (True, history[1:])):
        for expected in states:
            yield from undo(redo)
            assert sculpted() == expected, (redo, sculpted(), expected, history)


def each_undo_takes_back_one_stroke_or_remesh():
    yield from start_sculpting()
    history = [sculpted()]
    for action in (stroke(0), stroke(40), click("remesh_in_place"), stroke(-40), click("remesh_in_place")):
        yield from action
        yield from settled()
        history.append(sculpted())
    assert (active().mode, faces() > 15_000) == ("SCULPT", True)
    yield from screenshot("sculpt")
    yield from retrace(history)


def the_hotkey_follows_the_meshs_voxel_size_and_can_be_changed():
    def hidden_share():
        return np.mean([each.hide for each in active().data.polygons])

    yield from start_sculpting()
    with bpy.context.temp_override(**viewport()):
        region = viewport()["region"]
        bpy.ops.paint.hide_show("EXEC_DEFAULT", True, xmax=region.width // 2, ymax=region.height)
    share = hidden_share()
    assert 0.2 < share < 0.8
    yield from enter("0.1", "remesh_voxel_size")
    yield from into_viewport()
    yield from press("R", ctrl=True, shift=True)
    yield from settled()
    assert abs(faces() / (6 * np.pi / 0.1**2) - 1) < 0.05
    assert abs(hidden_share() - share) < 0.05
    yield from screenshot("sculpt_hidden")

    items = bpy.context.window_manager.keyconfigs.user.keymaps["Sculpt"].keymap_items
    items["voxelsmith.remesh_in_place"].type = "J"
    active().data.remesh_voxel_size = 0.05
    yield from drawn()
    for key, size in ("R", 0.1), ("J", 0.05):
        yield from press(key, ctrl=True, shift=True)
        yield from settled()
        assert abs(faces() / (6 * np.pi / size**2) - 1) < 0.05
    items["voxelsmith.remesh_in_place"].type = "R"


def only_what_is_unmasked_or_needed_is_remeshed_and_undone():
    def masked():
        mesh = active().data
        masks = mesh.attributes[".sculpt_mask"].data
        return {each.co[:] for each, mask in zip(mesh.vertices, masks, strict=True) if mask.value == 1}

    yield from start_sculpting()
    with bpy.context.temp_override(**viewport()):
        region = viewport()["region"]
        bpy.ops.paint.mask_box_gesture("EXEC_DEFAULT", True, xmax=region.width // 2, ymax=region.height)
    before, history = masked(), [sculpted()]
    yield from click("only_unmasked", across=0.3)
    yield from click("remesh_in_place")
    yield from settled()
    assert len(before) > 500 and before <= masked() and 8_000 < faces() < 15_000
    yield from screenshot("sculpt_unmasked")
    yield from retrace([*history, sculpted()])
    active().data.remesh_voxel_size, history = 0.1, [sculpted()]
    bpy.context.scene.voxelsmith.only_unmasked = False
    yield from click("only_needed", across=0.3)
    yield from click("remesh_in_place")
    yield from settled()
    assert faces() == history[0][3]


def strokes_outlast_a_new_result_and_its_undo():
    yield from start_sculpting()
    history = [sculpted()]
    for offset in (0, 40):
        yield from stroke(offset)
        history.append(sculpted())
    history.append(("Part 0", "OBJECT", *history[-1][2:]))
    yield from click("voxelsmith.remesh(")
    yield from settled()
    yield from retrace([*history, sculpted()])


def a_shared_mesh_is_copied_and_no_stroke_is_lost():
    yield from start_sculpting(is_shared=True)
    history = [sculpted()]
    yield from stroke(0)
    history += [sculpted(), ("Part 0", "OBJECT", *sculpted()[2:])]
    yield from click("remesh_in_place")
    yield from settled()
    assert (len(bpy.data.objects["Twin"].data.polygons), active().mode) == (3996, "SCULPT")
    yield from retrace([*history, sculpted()])


def every_step_and_output_is_drawn():
    yield from start(shapes.box(), across=16)
    yield from click("voxelsmith.remesh(")
    yield from settled()
    active().voxelsmith.is_live, active().voxelsmith.shows_output = False, True
    stack, recipes = module("scene.stack.stack"), module("backend.recipe.recipe")
    steps = [step() for step in module("backend.recipe.steps").STEPS.values()]
    for output in recipes.OUTPUTS.values():
        stack.store(active(), recipes.Recipe(steps=tuple(steps), output=output()))
        viewport()["area"].tag_redraw()
        yield from settled()
    yield from screenshot("steps")
    # A panel's own faults fail any scenario. This shows that it was there to have them.
    yield from point_at(".distance", across=0.55)


def volumes_change_type_render_and_undo():
    yield from start(shapes.torus())
    yield from click("voxelsmith.remesh(")
    yield from settled()
    active().voxelsmith.settings.voxel_size_percent = 1
    yield from click("convert_to_volume", across=0.3)
    yield from settled()
    assert active().data.grids.load() and [grid.name for grid in active().data.grids] == ["density", "surface"]
    yield from screenshot("volume")
    scene = bpy.context.scene
    scene.camera = bpy.data.objects.new("Camera", bpy.data.cameras.new("Camera"))
    scene.collection.objects.link(scene.camera)
    scene.collection.objects.link(bpy.data.objects.new("Sun", bpy.data.lights.new("Sun", "SUN")))
    scene.camera.location, scene.eevee.taa_render_samples = (1, 0, 6), 2
    scene.render.resolution_x, scene.render.resolution_y, scene.render.filepath = 64, 64, "/out/eevee.png"
    bpy.ops.render.render(write_still=True)
    red = np.reshape(bpy.data.images.load("/out/eevee.png").pixels, (64, 64, 4))[..., 0]
    assert red[32, 32] > red[63, 63] + 0.05
    bpy.ops.ed.undo_push(message="Camera")
    for _ in range(3):
        yield from undo()
        assert active().type == "MESH" or active().data.grids.load()
    assert active().type == "MESH"


def presets_keep_a_scans_faces_through_the_worker():
    scan = shapes.without(shapes.sphere(points=4000), lambda centres: centres[:, 2] > 0.98)
    for preset in ("Repair Scan", "Resin Hollow"):
        yield from start(scan)
        with bpy.context.temp_override(**viewport()):  # What the menu calls.
            bpy.ops.voxelsmith.use_preset("INVOKE_DEFAULT", True, filepath=preset)
        yield from settled()
        assert_solid(world_mesh(active()))
        assert active().voxelsmith.report["kept_share"] > 0.9


def painting_and_uv_edits_are_live():
    def mean_of(name):
        if name == "weight":
            return np.mean([sum(each.weight for each in vertex.groups) for vertex in result.data.vertices])
        values = result.data.attributes[name].data
        return np.mean([each.color[1] if name == "Paint" else each.vector[0] for each in values])

    yield from start(shapes.sphere(), across=24)
    source = active()
    source.data.color_attributes.new("Paint", "FLOAT_COLOR", "POINT")
    source.data.uv_layers.new(name="Map")
    source.vertex_groups.new().add(range(100), 0.1, "REPLACE")
    yield from click("voxelsmith.remesh(")
    yield from settled()
    result = active()
    yield from click("show_sources", across=0.85)
    select(source)
    for mode, name, edit in (
        ("VERTEX_PAINT", "Paint", bpy.ops.paint.vertex_color_invert),
        ("WEIGHT_PAINT", "weight", bpy.ops.object.vertex_group_invert),
        ("EDIT", "Map", lambda: (bpy.ops.mesh.select_all(action="SELECT"), bpy.ops.uv.cube_project(cube_size=9))),
    ):
        for waits in (True, False):  # Whether an update runs before the mode is left.
            before = mean_of(name)
            with bpy.context.temp_override(**viewport()):
                bpy.ops.object.mode_set(mode=mode)
                edit() if waits or mode != "EDIT" else bpy.ops.uv.reset()
            yield from settled() if waits else ()
            with bpy.context.temp_override(**viewport()):
                bpy.ops.object.mode_set(mode="OBJECT")
            yield from settled()
            assert mean_of(name) != before, (mode, waits)


def menus_and_preferences():
    yield from start(shapes.box())
    yield from into_viewport()
    for menu in ("VIEW3D_MT_voxelsmith", "VIEW3D_MT_voxelsmith_presets"):
        with bpy.context.temp_override(**viewport()):
            bpy.ops.wm.call_menu(name=menu)
        yield from screenshot(menu.lower())
        yield from press("ESC")
    area = viewport()["area"]
    area.type = "PREFERENCES"
    bpy.context.preferences.active_section = "ADDONS"
    bpy.context.window_manager.addon_search = "Voxelsmith"
    bpy.ops.preferences.addon_expand(module="bl_ext.user_default.voxelsmith")
    yield from screenshot("preferences")
    area.type = "VIEW_3D"
    yield from drawn()
    preferences = module("scene.preferences").preferences()
    preferences.threads = 1
    yield from click("voxelsmith.remesh(")
    yield from settled()
    preferences.threads = 0
    assert active().voxelsmith.report["device"] == "CPU, 1 thread"


def baking_can_be_cancelled_and_plays():
    yield from start(shapes.sphere())
    for frame in (1, 40):
        active().location.x = frame / 10
        active().keyframe_insert("location", frame=frame)
    folder, bpy.context.scene.frame_end = Path(tempfile.mkdtemp()), 40
    yield from click("voxelsmith.bake_dialog(")
    yield from screenshot("bake")
    yield from press("ESC")
    for frames in (40, 3):
        with bpy.context.temp_override(**viewport()):
            bpy.ops.voxelsmith.bake("INVOKE_DEFAULT", directory=str(folder), frame_end=frames)
        yield from until(lambda: len(list(folder.rglob("*_0002.vdb"))))
        if frames == 40:
            event("ESC", "PRESS")
        yield from settled()
        assert len(list(folder.rglob("*.vdb"))) == frames % 40
    assert (active().data.is_sequence, bpy.context.scene.frame_current) == (True, 1)


def a_dense_field_is_a_3d_texture():
    dense = module("backend").LevelSet.from_shape("box", 0.1, size=(1, 2, 3)).to_dense()
    data = gpu.types.Buffer("FLOAT", dense.values.size, dense.values.ravel())
    texture = gpu.types.GPUTexture(dense.shape[::-1], format="R32F", data=data)
    info, (_, height, width) = gpu.types.GPUShaderCreateInfo(), dense.shape
    info.sampler(0, "FLOAT_3D", "field")
    info.vertex_in(0, "VEC2", "corner")
    info.fragment_out(0, "VEC4", "value")
    info.vertex_source("void main() { gl_Position = vec4(corner, 0.0, 1.0); }")
    info.fragment_source("void main() { value = texelFetch(field, ivec3(gl_FragCoord.xy, 7), 0); }")
    shader, target = gpu.shader.create_from_info(info), gpu.types.GPUOffScreen(width, height, format="RGBA32F")
    with target.bind():
        shader.bind()
        shader.uniform_sampler("field", texture)
        batch_for_shader(shader, "TRIS", {"corner": [(-1, -1), (3, -1), (-1, 3)]}).draw(shader)
    assert np.array_equal(np.array(target.texture_color.read().to_list(), np.float32)[..., 0], dense.values[7])
    yield


def the_worker_starts_with_the_tab():
    """It must come first, before any other scenario opens the tab."""
    yield from drawn()
    if not viewport()["area"].spaces.active.show_region_ui:
        assert "bl_ext.user_default.voxelsmith.scene.jobs.running" not in sys.modules
    yield from start(shapes.sphere())
    yield from until(lambda: module("scene.jobs.running").client().process, seconds=20)


def benchmark():
    """Time a click on Remesh beside the Remesh modifier, each up to the drawn result. This checks nothing."""
    rows, ratios = [], []
    for path in sorted((shapes.DATA.parent / "assets").glob("*_*.*")):
        ours, theirs = [], []
        for attempt in range(3):  # The first may load kernels, and the voxel size differs to get past the cache.
            yield from start(across=256 + attempt / 100)
            parts = module("scene.files.importing").import_file(path).objects
            select(*(meshes := [each for each in parts if each.type == "MESH"]))
            yield from show()
            yield from point_at("voxelsmith.remesh(")
            event("LEFTMOUSE", "PRESS")
            yield from drawn()
            begun = time.perf_counter()
            event("LEFTMOUSE", "RELEASE")
            yield from until(lambda: active().voxelsmith.report_json)
            filled = time.perf_counter()
            yield
            ours.append((filled - begun, time.perf_counter() - begun))
            voxel_size = json.loads(active().voxelsmith.report_json)["voxel_size"]
            bpy.data.objects.remove(active())
            yield from settled()
            for each in meshes:
                each.hide_set(False)
            select(*meshes)
            with bpy.context.temp_override(**viewport()):  # The modifier needs one unscaled object.
                bpy.ops.object.convert(target="MESH")
                bpy.ops.object.make_single_user(obdata=True)
                bpy.ops.object.parent_clear(type="CLEAR_KEEP_TRANSFORM")
                bpy.ops.object.join()
                bpy.ops.object.transform_apply()
            yield from drawn()
            begun = time.perf_counter()
            active().modifiers.new("Remesh", "REMESH").voxel_size = voxel_size
            bpy.context.view_layer.update()
            filled = time.perf_counter()
            yield
            theirs.append((filled - begun, time.perf_counter() - begun))
        own, other = np.min(ours[1:], axis=0), np.min(theirs[1:], axis=0)
        ratios.append(other / own)
        cells = (f"{1000 * a:.0f} / {1000 * b:.0f} | {b / a:.1f}" for a, b in zip(own, other, strict=True))
        rows.append(f"| {path.name} | {' | '.join(cells)} |")
        print(rows[-1], flush=True)
    print("| Model | Ours / modifier, ms | Ratio | With drawing, ms | Ratio |", "| --- " * 5 + "|", *rows, sep="\n")
    print("Geometric means {:.1f} and {:.1f}".format(*np.exp(np.log(ratios).mean(axis=0))))


topics = [import_module(path.stem) for path in sorted(Path(__file__).parent.glob("*_scenarios.py"))]
run(
    quick=[
        the_worker_starts_with_the_tab,
        one_click_is_one_undo_step,
        repairs_are_shown_and_a_source_has_its_own_surfaces,
        the_redo_panel_ends_in_a_full_result,
        escape_cancels_and_a_dead_worker_is_replaced,
        dragging_is_live_and_can_be_undone,
        a_preview_says_so_and_is_neither_rendered_nor_saved,
        editing_a_source_is_live_but_edits_to_the_result_are_safe,
        deleting_a_result_shows_its_source_through_undo_and_redo,
        each_undo_takes_back_one_stroke_or_remesh,
        the_hotkey_follows_the_meshs_voxel_size_and_can_be_changed,
        strokes_outlast_a_new_result_and_its_undo,
        every_step_and_output_is_drawn,
        menus_and_preferences,
        *(each for topic in topics for each in topic.QUICK),
    ],
    others=[
        a_shared_mesh_is_copied_and_no_stroke_is_lost,
        only_what_is_unmasked_or_needed_is_remeshed_and_undone,
        baking_can_be_cancelled_and_plays,
        volumes_change_type_render_and_undo,
        presets_keep_a_scans_faces_through_the_worker,
        painting_and_uv_edits_are_live,
        a_dense_field_is_a_3d_texture,
        *(each for topic in topics for each in topic.OTHERS),
    ],
    by_name=[benchmark],
)
