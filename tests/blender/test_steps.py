"""Steps through the operator: operands, masks, drains, volumes as input, and the cache."""

import json
from itertools import compress

import bpy
import numpy as np
import pytest
from checks import assert_solid, contains, distances, shell_volumes, volume
from objects import add, link, read_file, run, select, state, world_mesh
from shapes import box, data_file, flipped, joined, moved, sphere

from voxelsmith.backend import LevelSet, VoxelsmithError, cache
from voxelsmith.backend.io.vdb.reading import openvdb
from voxelsmith.backend.recipe.steps import STEPS
from voxelsmith.cli import main

CORNER = box((0, 0, 0), (2, 2, 2))


def cut(operand, kind="difference", **settings):
    return run(0.04, steps=[{"type": kind, "operand": operand, **settings}])


def volume_of(result):
    mesh = world_mesh(result)
    assert_solid(mesh)
    return pytest.approx(volume(mesh), rel=0.01)


@pytest.mark.parametrize("hidden", ["not", "eye", "monitor", "excluded"])
def test_collection_as_operand_however_it_is_hidden(scene, hidden):
    cutters = bpy.data.collections.new("Cutters")
    scene.collection.children.link(cutters)
    for location in ((0, 0, 0), (-2, -2, -2)):
        cutter = add(CORNER, "Cutter", location=location)
        cutters.objects.link(cutter)
        scene.collection.objects.unlink(cutter)
        bpy.context.view_layer.update()
        cutter.hide_set(hidden == "eye")
        cutter.hide_viewport = hidden == "monitor"
    bpy.context.view_layer.layer_collection.children["Cutters"].exclude = hidden == "excluded"
    add(box(), rotation_euler=(np.pi / 2, 0, 0))
    assert volume_of(cut("Cutters")) == 6
    assert [(each.visible_get(), each.users_collection) for each in cutters.objects] == [
        (hidden == "not", (cutters,))
    ] * 2


@pytest.mark.parametrize(("kind", "expected"), [("union", 15), ("difference", 7), ("intersection", 1)])
def test_buttons_take_the_rest_of_the_selection(kind, expected):
    other = add(CORNER, "Other")
    select(add(box()), other)
    getattr(bpy.ops.voxelsmith, kind)(voxel_size_percent=1)
    assert volume_of(bpy.context.object) == expected
    assert (other.display_type, other.hide_render) == ("WIRE", True)


# For voxels of 0.05: a block with a cavity, a fin and a slab that a slot parts from it, and a small island.
FEATURES = joined(
    box((-1.025,) * 3, (1.025,) * 3),
    flipped(box((-0.325,) * 3, (0.325,) * 3)),
    box((-0.525, -0.03, 0.9), (0.525, 0.03, 1.625)),
    box((1.075, -1.025, -1.025), (1.625, 1.025, 1.025)),
    box((-2.025, -0.225, -0.225), (-1.625, 0.175, 0.175)),
)
PROBES = {
    "above the skin": (0, -1.05, 0),
    "under the skin": (0, -1, 0),
    "core": (0, -0.65, 0),
    "cavity": (0, 0, 0),
    "slot": (1.05, 0, 0),
    "fin": (0, 0, 1.3),
    "beside the fin": (0, 0.05, 1.3),
    "edge": (-1, -1, 0),
    "island": (-1.8, 0, 0),
}
# For each button, its settings and the probes that change sides.
CHANGES = {
    "offset": ({}, {"above the skin", "slot", "beside the fin"}),
    "open": ({}, {"fin", "edge"}),
    "close": ({}, {"slot"}),
    "smooth": ({"method": "gaussian"}, {"slot", "fin", "edge"}),
    "redistance": ({"destaircase": "mean_curvature"}, {"edge"}),
    "fill_cavities": ({}, {"cavity"}),
    "remove_islands": ({}, {"island"}),
    "hollow": ({}, {"core", "island"}),
    "thicken": ({}, {"beside the fin"}),
    "extrude": ({"direction": (0, -1, 0), "beyond": 0.2}, {"above the skin", "cavity"}),
    "displace": ({"strength": 0.01}, set()),
    "dilate_voxels": ({}, {"above the skin", "slot", "beside the fin"}),
    "erode_voxels": ({}, {"under the skin", "fin", "edge"}),
    "open_voxels": ({}, {"fin", "edge"}),
    "close_voxels": ({}, {"slot"}),
    "surface_voxels": ({}, {"core", "island"}),
    "fill_orthographic": ({}, {"cavity"}),
}


@pytest.mark.parametrize(
    "name", [name for name in STEPS if name not in ("union", "difference", "intersection", "split")]
)
def test_the_button_of_each_step_does_what_the_step_says(name):
    settings, expected = CHANGES[name]
    add(FEATURES)
    getattr(bpy.ops.voxelsmith, name)(voxel_size=0.05, voxel_size_unit="LENGTH", **settings)
    assert_solid(mesh := world_mesh(bpy.context.object))
    before, after = (contains(each, list(PROBES.values())) for each in (FEATURES, mesh))
    assert set(compress(PROBES, before != after)) == expected
    assert json.loads(bpy.context.object.voxelsmith.recipe)["steps"][0]["type"] == name


@pytest.mark.parametrize(
    ("shape", "expected"),
    [("sphere", 4 / 3 * np.pi), ("box", 8), ("cylinder", 2 * np.pi), ("capsule", None), ("torus", 0.09375 * np.pi**2)],
)
def test_empties_as_sources(shape, expected):
    link(None, "Shape", scale=(1, 1, 2), rotation_euler=(1, 2, 3), location=(4, 5, 6)).voxelsmith.shape = shape
    assert volume_of(run()) == (2 * expected if expected else 10 / 3 * np.pi)


def test_an_empty_that_is_only_a_parent_adds_nothing():
    select(add(sphere(0.5)), link(None, "Parent", empty_display_type="CUBE"))
    assert volume_of(run(0.02)) == volume(sphere(0.5))


def test_shapes_as_operands_by_empty_and_by_numbers():
    link(None, "Floor", location=(0, 0, 5.5)).voxelsmith.shape = "half_space"
    link(None, "Ball", empty_display_type="SPHERE", empty_display_size=0.5, location=(0, 0, 6))
    add(box(), location=(0, 0, 5), rotation_euler=(np.pi / 2, 0, 0))
    slot = {"type": "box", "center": [1, 0, 5.75], "size": ["50cm", 4, 1]}
    assert volume_of(cut(["Floor", "Ball", slot])) == 2 - np.pi / 12 - 0.25


def test_an_operand_with_a_mesh_and_a_half_space_cuts_beside_another():
    cutters = bpy.data.collections.new("Cutters")
    floor = link(None, "Floor", location=(0, 0, -0.5))
    floor.voxelsmith.shape = "half_space"
    for member in (floor, add(CORNER, "Corner")):
        cutters.objects.link(member)
    add(CORNER, "Other", location=(-2, -2, 0)), add(box())
    assert volume_of(cut(["Cutters", "Other"])) == 8 - 2 - 1 - 1


def test_listed_operands_are_never_cavities_of_each_other():
    add(CORNER, "Outer"), add(flipped(box((0.2,) * 3, (0.8,) * 3)), "Inner"), add(box())
    assert shell_volumes(world_mesh(cut(["Outer", "Inner"]))) == pytest.approx([7], rel=0.01)


def test_sources_by_numbers_need_no_selection():
    select()
    assert volume_of(run(sources=[{"type": "box", "size": [1, 2, 3]}])) == 6


def test_files_as_operands_leave_nothing_behind(tmp_path):
    add(CORNER)
    bpy.ops.export_scene.gltf(filepath=str(tmp_path / "corner.glb"))
    LevelSet.from_mesh(*box((-2, -2, -2), (0, 0, 0)), 0.05).save(tmp_path / "other.vdb")
    recipe = {"voxel_size": 0.04, "steps": [{"type": "difference", "operand": ["corner.glb", "other.vdb"]}]}
    (tmp_path / "cut.json").write_text(json.dumps(recipe))
    add(box())
    bpy.ops.voxelsmith.run(recipe=str(tmp_path / "cut.json"))
    assert volume_of(bpy.context.object) == 6
    assert (len(bpy.data.objects), len(bpy.data.meshes), len(bpy.data.collections)) == (3, 3, 0)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"type": "difference", "operand": "Cuter"}, r"Step 1 \(difference\).*did you mean 'Cutter'"),
        ({"type": "union"}, r"Step 1 \(union\): The operand is missing"),
        ({"type": "union", "operand": "gone.stl"}, r"Step 1 \(union\): Cannot read gone.stl"),
        ({"type": "union", "operand": "Plain"}, r"Step 1 \(union\): 'Plain': it has no faces"),
        ({"type": "intersection", "operand": "Cutter"}, r"Step 1 \(intersection\): The result is empty"),
        ({"type": "smooth", "iterations": -1}, "smooth: iterations: expected at least 0"),
        ({"type": "offset", "mask": "Grup"}, r"Step 1 \(offset\): Unknown"),
        ({"type": "hollow", "thickness": "0.2vx"}, r"Step 1 \(hollow\): Expected thickness to be at least 0.1"),
    ],
)
def test_mistakes_name_their_step(step, message):
    add(box(), "Cutter", location=(5, 0, 0)), link(None, "Plain"), add(box())
    before = state()
    with pytest.raises(RuntimeError, match=message):
        run(0.1, steps=[step])
    assert state() == before


def test_vertex_group_and_object_as_masks():
    add(box((-2, -2, -2), (2, 2, -0.2)), "Below")
    source = add(sphere(), location=(0, 0, 0), rotation_euler=(0, np.pi / 2, 0), scale=(-1, 1, 1))
    source.vertex_groups.new(name="Top").add(np.flatnonzero(sphere()[0][:, 0] > 0.2).tolist(), 0.5, "REPLACE")
    source.modifiers.new("Subdivide", "SUBSURF").subdivision_type = "SIMPLE"
    steps = [{"type": "offset", "distance": 0.4, "mask": "Top"}, {"type": "offset", "distance": -0.3, "mask": "Below"}]
    vertices = world_mesh(run(steps=steps))[0]
    radii = np.linalg.norm(vertices, axis=1)
    for direction, expected in ((1, 1.2), (0, 1), (-1, 0.7)):
        assert radii[abs(vertices[:, 2] / radii - direction) < 0.05] == pytest.approx(expected, abs=0.01)
    assert (len(bpy.data.node_groups), len(bpy.data.objects)) == (0, 3)


@pytest.mark.parametrize(("name", "probe"), [("open", "fin"), ("close", "slot"), ("thicken", "beside the fin")])
@pytest.mark.parametrize("mask", ["Group", "Object"])
def test_masks_of_open_close_and_thicken(name, probe, mask):
    add(box((-3, -3, 0), (3, 3, 3)), "Object")
    source = add(joined(moved(FEATURES, (0, 0, 1.5)), moved(FEATURES, (0, 0, -2.5))))
    source.vertex_groups.new(name="Group").add(list(range(len(FEATURES[0]))), 1, "REPLACE")
    mesh = world_mesh(run(0.05, steps=[{"type": name, "mask": mask}]))
    was_inside = contains(FEATURES, [PROBES[probe]])[0]
    assert (contains(mesh, np.add(PROBES[probe], [(0, 0, 1.5), (0, 0, -2.5)])) != was_inside).tolist() == [True, False]


@pytest.mark.parametrize("radius", [12, 100])
def test_close_gives_new_faces_the_material_of_the_nearer_part(radius):
    first, second = sphere(16, (-15, -9, 3)), sphere(12, (12, 8, -2))
    mesh = add(joined(first, second)).data
    for name in "AB":
        mesh.materials.append(bpy.data.materials.new(name))
    mesh.polygons.foreach_set("material_index", [0] * len(first[1]) + [1] * len(second[1]))
    result = run(1, steps=[{"type": "close", "distance": radius}])
    vertices, quads = world_mesh(result)
    lead = distances(vertices[quads].mean(axis=1), first) - distances(vertices[quads].mean(axis=1), second)
    materials = np.array([each.material_index for each in result.data.polygons])
    assert np.array_equal(materials[abs(lead) > 2], lead[abs(lead) > 2] > 0)


@pytest.mark.parametrize("keep", [False, True])
def test_drains_by_empty_and_at_the_lowest_point_of_the_world(keep):
    link(None, "Drain", location=(1.2, 0.3, 0))
    add(box(), rotation_euler=(np.pi / 2, 0, 0))
    result = run(
        0.04, steps=[{"type": "hollow", "thickness": 0.2, "drains": ["Drain", "lowest"], "keep_exterior": keep}]
    )
    mesh = world_mesh(result)
    assert shell_volumes(mesh) == pytest.approx([8 - 1.6**3 - 0.4 * np.pi * 0.15**2], rel=0.01)
    assert contains(mesh, [[0.9, 0.3, 0], [0, 0, -0.9], [0, 0, 0.9], [0, 0.9, 0]]).tolist() == [0, 0, 1, 1]
    assert (np.count_nonzero(abs(mesh[0]).max(axis=1) > 0.999) < 500) == keep
    assert (len(bpy.data.meshes), result.voxelsmith.report["faces"]) == (2, len(result.data.polygons))


def test_cache_recomputes_only_what_follows_a_change(monkeypatch):
    made, remembered = [], cache.remembered
    monkeypatch.setattr(cache, "remembered", lambda key, make: remembered(key, lambda: made.append(key) or make()))
    cutter, source = add(CORNER, "Cutter"), add(box())
    result = run(0.04, steps=[{"type": "fill_cavities"}, {"type": "difference", "operand": "Cutter"}])

    def update():
        made.clear()
        bpy.ops.voxelsmith.update()
        return len(made), volume_of(result)

    assert update() == (0, 7)
    cutter.location.x, cutter.name = -1, "Renamed"
    assert update() == (2, 6)
    source.data.vertices[0].co.z -= 0.001
    source.data.update()
    assert update() == (3, 6)
    monkeypatch.setattr(cache, "budget_bytes", 1000)
    update()
    assert update() == (4, 6)


def test_volume_objects_as_source_and_operand():
    add(CORNER, location=(0, 0, 0), rotation_euler=(0, 0, np.pi))
    ours = run(output={"type": "volume"})
    ours.scale.z = 0.25
    assert volume_of(run()) == 2
    add(box())
    assert volume_of(cut(ours.name)) == 7.5


def test_fog_made_by_a_modifier():
    ball, fog = add(sphere(), "Ball"), link(bpy.data.volumes.new("Fog"), "Fog")
    modifier = fog.modifiers.new("Fog", "MESH_TO_VOLUME")
    modifier.object, modifier.voxel_amount, modifier.interior_band_width = ball, 80, 0.2
    vertices = world_mesh(run(sources={"name": "Fog", "threshold": 0.5}))[0]
    radii = np.linalg.norm(vertices - vertices.mean(axis=0), axis=1)  # Blender 4 shifts the fog by half a voxel.
    assert radii == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("width", [1, 3, 10])
def test_our_vdb_files_open_whole(tmp_path, width):
    original = LevelSet.from_mesh(*sphere(1, (700, 0, 0)), 0.03, half_width=width)
    original.save(tmp_path / "ball.vdb")
    loaded = LevelSet.load(tmp_path / "ball.vdb")
    assert (loaded.voxel_size, loaded.half_width) == (pytest.approx(0.03, rel=1e-9), width)
    assert np.asarray(loaded.to_dense()) == pytest.approx(np.asarray(original.to_dense()), abs=1e-6)


def test_grids_are_chosen_or_named_with_the_reason(tmp_path):
    vdb, path = openvdb(), str(tmp_path / "many.vdb")
    ball, wind, nothing = vdb.createLevelSetSphere(1.0, voxelSize=0.04), vdb.Vec3SGrid(), vdb.FloatGrid()
    ball.name, wind.name, nothing.name = "ball", "wind", "nothing"
    ball.transform = vdb.createLinearTransform([[0, 0.04, 0, 0], [0.08, 0, 0, 0], [0, 0, 0.04, 0], [1, 2, 3, 1]])
    vdb.write(path, grids=[wind, nothing, ball])
    vertices = LevelSet.load(path).to_mesh()[0]
    assert np.array([vertices.min(axis=0), vertices.max(axis=0)]) == pytest.approx(
        np.array([[-1, 1, 2], [3, 3, 4]]), abs=0.01
    )
    for grid, message in (("wind", "'wind' holds vec3s"), ("nothing", "'nothing' is empty"), ("bal", "mean 'ball'")):
        with pytest.raises(VoxelsmithError, match=message):
            LevelSet.load(path, grid=grid)


@pytest.mark.parametrize("content", [None, b"", b"no volume here" * 20, 0.5])
def test_unreadable_vdb(tmp_path, content):
    path = tmp_path / "bad.vdb"
    if content == 0.5:
        LevelSet.from_shape("sphere", 0.05).save(path)
        content = path.read_bytes()[: path.stat().st_size // 2]
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(VoxelsmithError, match=r"Cannot read .*bad\.vdb"):
        LevelSet.load(path)


@pytest.mark.parametrize("name", ["houdini_smoke.vdb", "bifrost_torus.vdb"])
def test_fog_from_other_software(name):
    (grid,), _ = openvdb().readAll(str(data_file(name)))
    threshold = grid.evalMinMax()[1] / 10
    mesh = LevelSet.load(data_file(name)).to_mesh()
    assert_solid(mesh)
    assert volume(mesh) == pytest.approx(abs(volume(grid.convertToQuads(threshold))), rel=0.03)


def test_nanovdb_files_that_hold_no_level_set():
    with pytest.raises(VoxelsmithError, match=r"grid 'grid-0' holds .*; grid 'grid-1' holds"):
        LevelSet.load(data_file("warp_index_grid.nvdb"))
    assert_solid(LevelSet.load(data_file("warp_test_grid.nvdb")).to_mesh())


def test_command_with_a_volume_as_input_and_objects_of_the_file_as_operands(tmp_path):
    add(CORNER, "Cutter"), add(box())
    bpy.ops.export_scene.gltf(filepath=str(tmp_path / "both.glb"))
    recipe = json.dumps({"voxel_size": 0.04, "steps": [{"type": "difference", "operand": "Cutter"}]})
    assert main(["run", str(tmp_path / "both.glb"), "-o", str(tmp_path / "cut.nvdb"), "--recipe", recipe]) == 0
    assert main(["run", str(tmp_path / "cut.nvdb"), "-o", str(tmp_path / "cut.ply"), "--voxel-size", "1%"]) == 0
    assert volume(read_file(tmp_path / "cut.ply")) == pytest.approx(7, rel=0.01)
