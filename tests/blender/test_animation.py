"""Stacks and bakes follow the playhead, in scripts and in renders."""

import json
import shutil
from itertools import pairwise

import bpy
import numpy as np
import pytest
from checks import volume
from objects import add, link, node_modifier, read_file, run, select, world_mesh
from shapes import box, sphere

from voxelsmith.backend.io.vdb.reading import openvdb
from voxelsmith.cli import main
from voxelsmith.scene.data.volume_files import path_of
from voxelsmith.scene.jobs import gather, plans, running


def animate(owner, name, values):
    """Key a value for each frame from the first on."""
    for frame, value in enumerate(values, 1):
        setattr(owner, name, value)
        owner.keyframe_insert(name, frame=frame)
    bpy.context.scene.frame_set(1)
    return owner


def grower(sizes=(1, 0.5, 0, 0.75), **properties):
    """Give a box whose half side is each of `sizes` in turn."""
    return animate(add(box(), **properties), "scale", [[size] * 3 for size in sizes])


def mesh_at(result, frame):
    bpy.context.scene.frame_set(frame)
    return world_mesh(result)


def volumes(result, *frames):
    meshes = (mesh_at(result, frame) for frame in frames)
    return pytest.approx([volume(each) if len(each[1]) else 0 for each in meshes], rel=0.04)


@pytest.fixture
def jobs(monkeypatch):
    found = []
    for module in (running, plans):
        monkeypatch.setattr(module, "run_now", lambda job, run=module.run_now: (found.append(job), run(job))[1])
    return found


@pytest.mark.parametrize("hidden", ["by its result", "disabled", "excluded"])
def test_a_frame_is_in_place_when_the_change_returns(scene, hidden):
    source = grower()
    result = run(0.06)
    source.hide_viewport = hidden == "disabled"
    if hidden == "excluded":
        scene.collection.children.link(aside := bpy.data.collections.new("Aside"))
        aside.objects.link(source), scene.collection.objects.unlink(source)
        bpy.context.view_layer.layer_collection.children["Aside"].exclude = True
    assert volumes(result, 2, 3, 4, 1) == [1, 0, 1.5**3, 8]
    assert (result.voxelsmith.error, result.voxelsmith.is_outdated) == ("", False)


def test_a_script_may_also_assign_the_frame(scene):
    grower()
    result = run(0.1)
    scene.frame_current = 2
    assert volume(world_mesh(result)) == pytest.approx(1, rel=0.04)


def test_a_moved_result_keeps_its_distance_and_a_keyed_one_its_place():
    animate(add(box()), "location", [(x, 0, 0) for x in range(4)])
    result = run(0.2)
    result.location.y = 5
    assert np.allclose([mesh_at(result, frame)[0].mean(axis=0) for frame in (2, 3)], [(1, 5, 0), (2, 5, 0)], atol=0.01)
    animate(result, "location", [(0, 7, 0)])
    assert np.allclose([mesh_at(result, frame)[0].mean(axis=0) for frame in (2, 3, 4)], (0, 7, 0), atol=0.01)


@pytest.mark.parametrize("by", ["inheritance", "parent", "constraint", "keys"])
def test_a_result_with_its_own_motion_plays_and_bakes_alike(tmp_path, by):
    sizes, places = [[size] * 3 for size in (1, 0.5, 0, 0.75)], [(x, 0, 0) for x in range(4)]
    carrier = animate(animate(link(None, "Carrier"), "scale", sizes), "location", places)
    add(box(), parent=None if by == "keys" else carrier)
    result = run(0.1)
    if by == "parent":
        result.voxelsmith.inherits_parent = False  # As if it had been parented by hand.
    elif by == "constraint":
        result.parent = None
        follower = result.constraints.new("COPY_LOCATION")
        follower.target, follower.use_offset = carrier, True
    elif by == "keys":
        animate(animate(result, "scale", sizes), "location", places)

    def ends(shown):
        found = (mesh_at(shown, frame)[0][:, 0] for frame in (2, 3, 4, 1))
        return [end for each in found if len(each) and np.ptp(each) for end in (each.min(), each.max())]

    assert ends(result) == pytest.approx([0.5, 1.5, 2.25, 3.75, -1, 1], abs=0.02)
    bpy.ops.voxelsmith.bake(directory=str(tmp_path), frame_start=1, frame_end=4, format=".ply")
    assert ends(bpy.context.object) == pytest.approx([0.5, 1.5, 2.25, 3.75, -1, 1], abs=0.02)


def test_a_still_stack_is_not_even_read(scene, monkeypatch):
    grower()
    add(sphere(), "Still").modifiers.new("Smooth", "SMOOTH")
    run(0.2)
    scene.frame_set(2)
    reads = []
    monkeypatch.setattr(plans, "_read_stack", lambda *given, **_: reads.append(given))
    scene.frame_set(3), scene.frame_set(4)
    assert reads == []


def test_only_what_moves_is_read_again(scene, monkeypatch):
    grower(name="Cutter", location=(1, 1, 1)), add(box())
    result = run(0.07, steps=[{"type": "difference", "operand": "Cutter"}])
    scene.frame_set(4)
    read, original = [], gather.read_sets
    monkeypatch.setattr(gather, "read_sets", lambda sets, *rest: (read.extend(sets), original(sets, *rest))[1])
    assert volumes(result, 2, 3) == [8 - 0.125, 8]
    assert {each.name for each in read} == {"Cutter"}


def test_a_rigid_motion_takes_no_job(jobs):
    turns = [(0, 0, 0), (0.3, np.radians(89.97), 0.2), (1, 2, 3), (0, 0, 0)]
    source = animate(animate(add(box()), "rotation_euler", turns), "location", [(0, 0, 0), (3, 0, 0), (0, 5, 1)])
    result = run(0.1, steps=[{"type": "offset", "distance": 0.1}])
    jobs.clear()
    for frame in (2, 3, 4):
        bpy.context.scene.frame_set(frame)
        assert np.allclose(result.matrix_world, source.matrix_world, atol=1e-3)
    assert jobs == []


def test_relative_lengths_hold_whichever_frame_comes_first(scene, tmp_path):
    grower((1, 2, 0.5))
    name = run("5%", steps=[{"type": "offset", "distance": "10%"}]).name
    seen = []
    for order in (2, 3, 1), (3, 1, 2):
        bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
        bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "shot.blend"))
        select(result := bpy.data.objects[name])
        seen.append({frame: mesh_at(result, frame)[0] for frame in order})
        bpy.ops.voxelsmith.update()
        assert result.voxelsmith.report["voxel_size"] == pytest.approx(0.1)
    assert all(np.array_equal(seen[0][frame], seen[1][frame]) for frame in (1, 2, 3))
    assert [seen[0][frame].max() for frame in (1, 2, 3)] == pytest.approx([1.2, 2.2, 0.7], abs=0.01)


@pytest.mark.parametrize(("frame", "size", "side"), [(1, 0.5, 1), (2, 0.1, 2), (2, 3, 6)])
def test_an_edit_measures_moving_sources_anew_unless_it_shrinks_another_frame(scene, frame, size, side):
    source = grower((1, 0.5))
    result = run("5%")
    scene.frame_set(frame)
    source.scale = [size] * 3
    bpy.ops.voxelsmith.update()
    assert result.voxelsmith.report["longest_side"] == pytest.approx(side)


@pytest.mark.parametrize("way", ["frame 1", "frame 2", "parent", "keyed later", "bake", "command"])
def test_a_source_that_grows_from_nothing_has_the_voxels_of_its_full_size(scene, tmp_path, in_this_process, way):
    sizes = [[size] * 3 for size in (0, 0.25, 1)]
    source = add(box(), scale=sizes[1] if way == "keyed later" else [1] * 3)
    result = run("5%") if way == "keyed later" else None
    if way == "parent":
        source.parent = link(None, "Parent")
    animate(source.parent or source, "scale", sizes), select(source)
    if way == "command":
        bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
        options = "-o", str(tmp_path / "shot.ply"), "--frames", "1-3", "--voxel-size", "5%"
        assert main(["run", str(tmp_path / "shot.blend"), *options]) == 0
        result = add(read_file(tmp_path / "shot_0003.ply"))
    elif way == "bake":
        scene.voxelsmith.voxel_size_unit, scene.voxelsmith.voxel_size_percent = "PERCENT", 5
        bpy.ops.voxelsmith.bake(directory=str(tmp_path), frame_start=1, frame_end=3, format=".ply")
        result = bpy.context.object
    elif not result:
        scene.frame_set(1 + (way != "frame 1"))
        result = run("5%")
    assert volumes(result, 3) == [8]
    assert 19**2 < len(result.data.vertices) / 6 < 23**2
    assert way == "command" or (volumes(result, 1), sides(result, 2)) == ([0], [0.5])


def test_the_frames_of_a_command_follow_a_stack_in_its_file(tmp_path, in_this_process):
    grower((1, 0.5))
    run(0.05)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    options = "-o", str(tmp_path / "shot.stl"), "--frames", "1-2", "--voxel-size", "0.05"
    assert main(["run", str(tmp_path / "shot.blend"), *options]) == 0
    found = [volume(read_file(tmp_path / f"shot_000{frame}.stl")) for frame in (1, 2)]
    assert found == pytest.approx([8, 1], rel=0.04)


@pytest.mark.parametrize("output", ["mesh", "volume"])
def test_a_refused_frame_is_empty_and_named(scene, capsys, output):
    grower((1, 0.5, 1))
    first = run(0.1, output={"type": output})
    second = run(0.1)
    animate(first.voxelsmith.settings, "voxel_size", (0.1, 1e-5, 0.1))
    assert volumes(second, 2) == [0]
    assert "frame 2" in capsys.readouterr().err
    assert first.voxelsmith.error
    assert (volumes(second, 3), first.voxelsmith.error) == ([8], "")


def test_stacks_and_bakes_of_a_background_scene_follow(scene, tmp_path):
    grower()
    result = run(0.07)
    grower(), run(0.07)
    bpy.ops.voxelsmith.bake(directory=str(tmp_path), frame_start=1, frame_end=4, format=".ply")
    player = bpy.context.object
    bpy.context.window.scene = bpy.data.scenes.new("Shot")
    bpy.context.scene.background_set = scene
    assert (volumes(result, 2, 4), volumes(player, 2, 4)) == ([1, 1.5**3], [1, 1.5**3])


def test_a_still_source_does_not_flicker_beside_a_moving_one():
    still = add(sphere(), "Still")
    select(animate(add(box()), "location", [(3, 0, 0), (3.537, 0.21, 0)]), still)
    result = run("3%")
    first, second = (vertices[vertices[:, 0] < 1.5] for vertices, _ in (mesh_at(result, 1), mesh_at(result, 2)))
    assert np.allclose(np.sort(first, axis=0), np.sort(second, axis=0), atol=1e-5)


@pytest.mark.parametrize("is_disabled", [False, True])
def test_a_chain_is_updated_in_order_and_once(jobs, is_disabled):
    source = grower()
    inner = run(0.07, steps=[{"type": "offset", "distance": 0.2}])
    inner.name, inner.hide_viewport = "Z", False
    select(inner, source)
    outer = run(0.07, steps=[{"type": "offset", "distance": -0.2}])
    inner.hide_viewport = is_disabled
    jobs.clear()
    assert volumes(outer, 2, 3, 4) == [1, 0, 1.5**3]
    assert len(jobs) == 6


def test_edits_and_a_stack_that_is_not_live_stay(scene):
    grower()
    result = run(0.1)
    result.voxelsmith.is_live = False
    assert volumes(result, 2) == [8]
    result.voxelsmith.is_live = True
    result.data.vertices[0].co.x = 7
    assert [mesh_at(result, frame)[0].max() for frame in (3, 4)] == [7, 7]
    assert "edited by hand" in result.voxelsmith.error


def test_materials_and_shading_outlast_an_empty_frame():
    grower().data.materials.append(bpy.data.materials.new("Inherited"))
    result = run(0.1)
    result.data.materials[0] = own = bpy.data.materials.new("Own")
    result.data.shade_smooth()
    assert volumes(result, 3, 2) == [0, 1]
    assert (result.data.materials[:], result.data.polygons[0].use_smooth) == ([own], True)


def sides(result, *frames):
    return pytest.approx([2 * mesh_at(result, frame)[0].max() for frame in frames], abs=0.04)


def test_keys_and_drivers_stay_with_their_steps(scene):
    add(box())
    result = run(0.1, steps=[{"type": "fill_cavities"}, *[{"type": "offset", "distance": 0.1}] * 2])
    animate(result.voxelsmith.steps[1].offset, "distance", (0.1, 0.3))
    result.voxelsmith.steps[2].offset.driver_add("distance_voxels").driver.expression = "-frame"
    twin = result.copy()
    assert sides(result, 2, 1, 3) == [2.2, 2, 2]
    bpy.ops.voxelsmith.step_edit(index=0, action="REMOVE")
    bpy.ops.voxelsmith.step_edit(index=1, action="UP")
    assert sides(result, 1, 2) == [2, 2.2]
    assert result.voxelsmith.steps[1].offset.distance == pytest.approx(0.3)
    bpy.ops.voxelsmith.step_edit(index=0, action="REMOVE")
    assert sides(result, 1, 2) == [2.2, 2.6]
    assert not result.animation_data.drivers
    assert twin.animation_data.action != result.animation_data.action


def test_every_kind_of_setting_takes_keys():
    add(box())
    own = run(0.2, steps=[{"type": "offset", "distance": 0.2}]).voxelsmith
    animate(own.steps[0].offset, "mute", (False, True))
    animate(own.settings, "voxel_size", (0.2, 0.1))
    animate(own.settings, "surfaces", ("auto", "solid"))
    animate(own.mesh, "max_faces", (0, 100_000))
    assert sides(own.id_data, 1, 2) == [2.4, 2]
    assert (own.report["voxel_size"], own.settings.surfaces, own.mesh.max_faces) == (0.1, "solid", 100_000)


def rendered_areas(scene, folder):
    """Render the animation from above, and return the area that each frame shows."""
    scene.camera = link(bpy.data.cameras.new("Camera"), "Camera", location=(0, 0, 8))
    scene.camera.data.type, scene.camera.data.ortho_scale = "ORTHO", 4
    scene.render.engine, scene.cycles.samples, scene.cycles.use_denoising = "CYCLES", 8, False
    scene.render.resolution_x = scene.render.resolution_y = 24
    scene.render.film_transparent, scene.render.filepath = True, f"{folder}/"
    bpy.ops.render.render(animation=True)
    images = (bpy.data.images.load(str(path)) for path in sorted(folder.glob("*.png")))
    return pytest.approx([16 * np.mean(each.pixels[:][3::4]) for each in images], rel=0.06, abs=0.01)


@pytest.mark.parametrize("is_persistent", [False, True])
def test_a_render_shows_each_frame(scene, tmp_path, is_persistent):
    grower()
    result = run(0.05, steps=[{"type": "offset", "distance": 0.01}], output={"attributes": False})
    animate(result.voxelsmith.steps[0].offset, "distance", (0.01, 0.01, 0.01, -0.25))
    scene.frame_end, scene.render.use_persistent_data = 4, is_persistent
    assert rendered_areas(scene, tmp_path) == [4.08, 1.04, 0, 1]
    assert (scene.frame_current, volume(world_mesh(result))) == (1, pytest.approx(8.2, rel=0.03))


def test_a_render_names_a_linked_stack_that_it_shows_frozen(tmp_path, capsys):
    grower()
    name = run(0.1).name
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "asset.blend"))
    bpy.ops.wm.read_homefile(use_empty=True)
    bpy.ops.wm.link(directory=str(tmp_path / "asset.blend" / "Object"), filename=name)
    bpy.context.scene.frame_end = 2
    assert rendered_areas(bpy.context.scene, tmp_path) == [4, 4]
    assert capsys.readouterr().err.count(f"{name!r} is linked") == 1


def test_a_render_of_two_view_layers_follows_a_handler_once_a_frame(scene, tmp_path, jobs):
    source = add(box())
    result = run("3%")
    scene.frame_end = 3
    scene.view_layers.new("Second")
    bpy.app.handlers.frame_change_pre.append(lambda *_: setattr(source, "scale", [1 / scene.frame_current] * 3))
    try:
        assert rendered_areas(scene, tmp_path) == [4, 1, 4 / 9]
    finally:
        bpy.app.handlers.frame_change_pre.pop()
    assert [job.longest_side for job in jobs[1:]] == [2, 2, 2]  # The last is for the frame that it returns to.
    assert result.voxelsmith.error == ""


@pytest.mark.skipif(not bpy.app.build_options.alembic, reason="This Blender has no Alembic")
def test_an_exporter_with_its_own_depsgraph_gets_each_frame(tmp_path):
    grower((1, 0.5, 0.75))
    run(0.1).modifiers.new("Triangulate", "TRIANGULATE")
    options = {"filepath": str(tmp_path / "shot.abc"), "as_background_job": False}
    bpy.ops.wm.alembic_export(selected=True, start=1, end=3, **options)
    bpy.data.batch_remove(list(bpy.data.objects))
    bpy.ops.wm.alembic_import(**options)
    assert volumes(bpy.data.objects[0], 1, 2, 3) == [8, 1, 1.5**3]


def test_motion_blur_takes_one_job_a_frame_and_smears_by_velocity(scene, tmp_path, jobs):
    animate(grower([0.5]), "location", [(-1, 0, 0), (0, 0, 0), (1, 0, 0)])
    run(0.1)
    scene.frame_start = scene.frame_end = 2
    scene.frame_set(2)
    scene.render.use_motion_blur, scene.render.motion_blur_shutter = True, 1
    jobs.clear()
    assert rendered_areas(scene, tmp_path) == [1]
    row = np.reshape(bpy.data.images["0002.png"].pixels, (24, 24, 4))[11:13, :, 3].mean(axis=0)
    assert len(jobs) == 1
    assert (row > 0.02).sum() >= 10  # Sharp, it is 6 pixels wide and touches 8.


def velocities(job):
    source = job.source.clouds[0] if job.source.clouds else job.source
    return source.vertices, source.attributes.by_name["velocity"].values


def test_velocity_is_in_units_per_second_along_the_lattice(scene):
    mover = animate(add(box(), rotation_euler=(0, 0, np.pi / 2)), "location", [(x, 0, 0) for x in (0, 1, 2, 2, 2)])
    scene.render.use_motion_blur = True
    result = run(0.2)
    for frame, speed in (1, 24), (2, 24), (3, 12):
        scene.frame_set(frame)
        found = np.array([each.vector for each in result.data.attributes["velocity"].data])
        assert np.allclose(found @ np.array(result.matrix_world)[:3, :3].T, (speed, 0, 0), atol=1e-3)
    scene.frame_set(5)
    assert "velocity" not in result.data.attributes
    mover.location.x = 9
    bpy.ops.voxelsmith.update()
    assert (scene.frame_current, mover.location.x, result.location.x) == (5, 9, 9)


@pytest.mark.parametrize("way", ["stack", "chain", "points", "bake", "command"])
def test_the_velocity_of_a_moving_source_reaches_the_file(scene, tmp_path, in_this_process, way):
    animate(add((box()[0], []) if way == "points" else box()), "location", [(0, y, 0) for y in (-0.5, 0, 0.5)])
    recipe = {"output": {"type": "volume", "attributes": True}, "point_radius": 0.5 * (way == "points")}
    if way == "command":
        bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
        options = "--frames", "1-3", "--voxel-size", "0.2", "--recipe", json.dumps(recipe)
        assert main(["run", str(tmp_path / "shot.blend"), "-o", str(tmp_path / "shot.vdb"), *options]) == 0
    else:
        if way == "chain":
            run(0.2)
        result = run(0.2, **recipe)
        scene.frame_set(2)
    if way == "bake":
        bpy.ops.voxelsmith.bake(directory=str(tmp_path), frame_start=1, frame_end=3)
    path = next(tmp_path.rglob("*0002.vdb")) if way in ("bake", "command") else path_of(result.data)
    grid = openvdb().read(str(path), "velocity")
    assert grid.getAccessor().getValue(grid.transform.worldToIndexCellCentered((1, 1, 1))) == pytest.approx((0, 12, 0))


def test_a_simulation_keeps_its_course_and_gives_its_velocity(scene):
    source = add(box())
    bpy.ops.rigidbody.object_add()
    source.rigid_body.linear_damping, scene.render.use_motion_blur = 0, True
    result = run(0.3)
    for frame in range(2, 7):
        scene.frame_set(frame)
        seconds = (frame - 1) / 24
        assert result.location.z == pytest.approx(-9.81 / 2 * seconds**2, abs=0.005)
        assert result.data.attributes["velocity"].data[0].vector.z == pytest.approx(-9.81 * seconds, abs=0.03)


@pytest.mark.parametrize("is_cached", [False, True])
def test_a_simulation_zone_keeps_its_course(scene, is_cached):
    source = add(box(), use_simulation_cache=is_cached)
    tree, (move,) = node_modifier(source, ("GeometryNodeTransform", {"Translation": (1, 0, 0)}))
    start, end = (tree.nodes.new(f"GeometryNodeSimulation{side}") for side in ("Input", "Output"))
    start.pair_with_output(end)
    for before, after in pairwise((tree.nodes["Group Input"], start, move, end, tree.nodes["Group Output"])):
        tree.links.new(before.outputs["Geometry"], after.inputs["Geometry"])
    scene.render.use_motion_blur = True
    scene.frame_set(1)
    result = run(0.25)
    assert [mesh_at(result, frame)[0].max() for frame in range(2, 6)] == pytest.approx([3, 4, 5, 6], abs=0.01)
    assert ("velocity" in result.data.attributes) == is_cached


def test_a_source_keeps_its_own_velocity_and_one_with_new_faces_gets_none(scene):
    scene.render.use_motion_blur = True
    parts = [animate(add(box()), "location", [(x, y, 0) for x in (0, 1, 2)]) for y in (0, 4, 8)]
    parts[1].data.attributes.new("velocity", "FLOAT_VECTOR", "POINT").data.foreach_set("vector", [0, 0, 5] * 8)
    _, (subdivide,) = node_modifier(parts[2], ("GeometryNodeSubdivideMesh", {}))
    animate(subdivide.inputs["Level"], "default_value", (0, 1, 2))
    scene.frame_set(2)
    select(*parts)
    vertices, found = velocities(plans.plan_update(run(0.3)).job)
    assert np.allclose(found, np.array([(24, 0, 0), (0, 0, 5), (0, 0, 0)])[np.rint(vertices[:, 1] / 4).astype(int)])


def test_a_baked_mesh_plays_with_its_materials_after_the_project_has_moved(scene, tmp_path, jobs):
    red, green, own = (bpy.data.materials.new(name) for name in ("Red", "Green", "Own"))
    parts = grower(), grower((0, 0.25, 0, 0), location=(1.5, 0, 0))
    for part, material in zip(parts, (red, green), strict=True):
        part.data.materials.append(material)
    select(*parts)
    run(0.05).data.materials[0] = own
    (tmp_path / "a" / "deep").mkdir(parents=True)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "a" / "shot.blend"))
    bpy.ops.voxelsmith.bake(frame_start=1, frame_end=4, format=".stl")
    name = bpy.context.object.name
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "a" / "deep" / "shot.blend"))
    shutil.move(tmp_path / "a", tmp_path / "b")
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "b" / "deep" / "shot.blend"))
    player, scene = bpy.data.objects[name], bpy.context.scene
    jobs.clear()
    assert volumes(player, 4, 5, 3, 1, 2) == [1.5**3, 0, 0, 8, 1.125]
    used = {(face.center.x > 1, player.data.materials[face.material_index].name) for face in player.data.polygons}
    assert used == {(False, "Own"), (True, "Green")}
    scene.frame_end = 3
    assert rendered_areas(scene, tmp_path) == [4, 1.25, 0]
    assert jobs == []
    player.data.vertices[0].co.x = 7
    assert mesh_at(player, 4)[0].max() == 7


@pytest.mark.parametrize("kind", [".ply", ".vdb"])
def test_a_bake_is_a_source_like_any_other(tmp_path, kind):
    grower()
    run(0.07)
    bpy.ops.voxelsmith.bake(directory=str(tmp_path), frame_start=1, frame_end=4, format=kind)
    assert volumes(run(0.07), 2, 3, 4, 1) == [1, 0, 1.5**3, 8]
    bpy.ops.voxelsmith.bake(directory=str(tmp_path), frame_start=1, frame_end=4, format=".ply")
    assert volumes(bpy.context.object, 2, 4) == [1, 1.5**3]


def test_a_missing_frame_of_a_bake_is_empty_and_named(scene, tmp_path, capsys):
    grower()
    run(0.1)
    bpy.ops.voxelsmith.bake(directory=str(tmp_path), frame_start=1, frame_end=2, format=".ply")
    next(tmp_path.rglob("*0002.npz")).write_bytes(b"PK\x03\x04")
    assert volumes(bpy.context.object, 2, 1) == [0, 8]
    assert "0002.npz" in capsys.readouterr().err
