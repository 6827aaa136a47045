"""Remesh in Place, round after round, beside Blender's own voxel remesh."""

import bpy
import igl
import numpy as np
import pytest
from checks import assert_solid, crossing_faces, shell_volumes, volume
from objects import add, read_file, world_mesh
from scipy.spatial import cKDTree
from shapes import box, data_file, joined, moved, plane, sphere, tilted, uv_sphere, without

from voxelsmith.operators import SHORTCUTS
from voxelsmith.scene.data.attributes import read_attribute

remesh = bpy.ops.voxelsmith.remesh_in_place


def values(owner, name):
    return read_attribute(owner.data.attributes[name]).squeeze()


def move_to(owner, positions):
    owner.data.vertices.foreach_set("co", np.ravel(positions).astype(np.float32))
    owner.data.update()


def painted(mesh, size):
    sculpt = add(mesh)
    spots = np.sin(mesh[0] / (1.5 * size)).sum(axis=1) > 0
    sculpt.data.color_attributes.new("Paint", "FLOAT_COLOR", "POINT").data.foreach_set("color", spots.repeat(4) * 1.0)
    return sculpt


def pull_top(sculpt, radius, distance):
    """A stroke that makes the mesh taller, and so changes its bounds."""
    positions = values(sculpt, "position")
    falloff = (1 - np.linalg.norm(positions - positions[positions[:, 2].argmax()], axis=1) / radius).clip(0) ** 2
    move_to(sculpt, positions + falloff[:, None] * (0, 0, distance))


def drift(mesh, size, one_round):
    """Return the largest change of shape, in voxels, and of paint in the lower half, over twenty rounds."""
    sculpt = painted(mesh, size)
    sculpt.data.remesh_voxel_size = size
    one_round()
    start, paint = values(sculpt, "position").astype(float), values(sculpt, "Paint")[:, 0]
    for _ in range(20):
        pull_top(sculpt, 6 * size, 0.3 * size)
        one_round()
    is_low = start[:, 2] < np.median(start[:, 2])
    end = values(sculpt, "position").astype(float)
    triangles = np.array([each.vertices for each in sculpt.data.loop_triangles])
    squares = igl.point_mesh_squared_distance(start[is_low], end, triangles)[0]
    assert end[:, 2].max() != start[:, 2].max()
    nearest = cKDTree(end).query(start[is_low])[1]
    return squares.max() ** 0.5 / size, abs(values(sculpt, "Paint")[nearest, 0] - paint[is_low]).max()


@pytest.mark.parametrize("unit", ["length", "percent"])
def test_twenty_rounds_drift_no_more_than_with_blenders_remesh(unit):
    vertices, faces = read_file(data_file("stanford_bunny.ply"))
    vertices = vertices[:, np.roll(np.arange(3), 2 - np.ptp(vertices, axis=0).argmax())]  # The longest side is up.
    size = float(np.ptp(vertices[:, 2])) / 48
    given = {"voxel_size": size} if unit == "length" else {"voxel_size_percent": 100 / 48}
    ours = drift((vertices, faces), size, lambda: remesh(**given))
    theirs = drift((vertices, faces), size, bpy.ops.object.voxel_remesh)
    assert ours[0] <= min(theirs[0], 1e-4)
    assert ours[1] <= min(theirs[1], 1e-4)


def test_vertices_lie_on_the_old_surface_and_then_stay_exactly():
    sculpt = add(uv_sphere(rings=200))
    remesh(voxel_size=0.17)
    first = world_mesh(sculpt)
    assert_solid(first)
    assert np.median(abs(np.linalg.norm(first[0], axis=1) - 1)) < 0.001 * 0.17  # The mean of crossings is off by 0.02.
    remesh(voxel_size=0.17)
    assert all(map(np.array_equal, first, world_mesh(sculpt)))


def test_a_thickened_sheet_is_not_pulled_back_onto_itself():
    add(moved(plane(), (0, 0, 0.03)))
    bpy.ops.voxelsmith.remesh(voxel_size=0.1)
    plain = volume(world_mesh(bpy.context.object))
    sculpt = add(moved(plane(), (0, 0, 0.03)))
    remesh(voxel_size=0.1)
    assert volume(world_mesh(sculpt)) == pytest.approx(plain, rel=0.01)


def test_faces_do_not_cross_in_a_narrow_gap():
    sculpt = add(tilted(joined(box((-1, -1, -1), (1, 1, -0.05)), box((-1, -1, 0.05), (1, 1, 1)))))
    remesh(voxel_size=0.1)
    assert crossing_faces(world_mesh(sculpt)) == []


def test_mirrored_strokes_leave_a_sculpt_symmetric():
    bpy.ops.mesh.primitive_uv_sphere_add(segments=64, ring_count=48, location=(3, 1, 2), rotation=(0.3, 0.2, 1))
    sculpt = bpy.context.object
    for round_ in range(6):
        positions = values(sculpt, "position")
        folded = np.c_[abs(positions[:, 0]), positions[:, 1:]]
        move_to(sculpt, positions * (1 + 0.04 * np.sin(9 * folded + round_).prod(axis=1, keepdims=True)))
        remesh(voxel_size=0.023)
        positions = values(sculpt, "position")
        assert cKDTree(positions).query(positions * (-1, 1, 1))[0].max() < 0.01 * 0.023


def test_a_size_in_percent_follows_a_mesh_that_has_grown_much():
    sculpt = add(sphere())
    counts = []
    for growth, percent in (1, 5), (1.1, 5), (2, 5), (1, 2.5):
        move_to(sculpt, values(sculpt, "position") * growth)
        remesh(voxel_size_percent=percent)
        counts.append(len(sculpt.data.polygons))
    assert np.divide(counts[1:], counts[0]) == pytest.approx([1.21, 1, 4], rel=0.05)


@pytest.mark.parametrize(
    ("mode", "is_on", "given", "size"),
    [
        ("SCULPT", True, {}, 0.25),
        ("SCULPT", True, {"voxel_size": 0.15}, 0.15),
        ("SCULPT", False, {}, 0.2),
        ("OBJECT", True, {}, 0.2),
    ],
)
def test_sculpt_mode_follows_the_meshs_own_voxel_size_unless_told_otherwise(scene, mode, is_on, given, size):
    sculpt = add(sphere(), scale=(2, 2, 2))
    sculpt.data.remesh_voxel_size = 0.125
    scene.voxelsmith.voxel_size_percent, scene.voxelsmith.uses_mesh_voxel_size = 5, is_on
    bpy.ops.object.mode_set(mode=mode)
    remesh(**given)
    assert len(sculpt.data.polygons) == pytest.approx(6 * np.pi * (2 / size) ** 2, rel=0.06)
    assert sculpt.data.remesh_voxel_size == 0.125


@pytest.mark.parametrize("mode", ["OBJECT", "SCULPT", "SCULPT with history"])
def test_hidden_faces_stay_hidden(mode):
    sculpt = add(joined(uv_sphere(), box((2, 0, 0), (3, 1, 1))))
    for face in sculpt.data.polygons:
        face.hide = face.center.z > 0 and face.center.x < 1.5
    if "history" in mode:
        bpy.ops.ed.undo_push()
    bpy.ops.object.mode_set("EXEC_DEFAULT", "history" in mode, mode=mode[:6])
    remesh(voxel_size=0.11)
    mesh, positions = sculpt.data, values(sculpt, "position")
    centres = positions[world_mesh(sculpt)[1]].mean(axis=1)
    middles = positions[values(sculpt, ".edge_verts")].mean(axis=1)
    for items, places in (mesh.polygons, centres), (mesh.edges, middles), (mesh.vertices, positions):
        is_clear = abs(places[:, 2]) > 0.15
        expected = (places[:, 2] > 0) & (places[:, 0] < 1.5)
        assert np.array_equal(np.array([each.hide for each in items])[is_clear], expected[is_clear])


def polygons(owner):
    """Return each face as the set of its vertices' exact positions."""
    positions = list(map(tuple, values(owner, "position")))
    return {frozenset(positions[vertex] for vertex in face.vertices) for face in owner.data.polygons}


def longest_edge(owner):
    return np.linalg.norm(np.diff(values(owner, "position")[values(owner, ".edge_verts")], axis=1), axis=2).max()


def mask(owner, is_masked):
    attributes = owner.data.attributes
    stored = attributes.get(".sculpt_mask") or attributes.new(".sculpt_mask", "FLOAT", "POINT")
    stored.data.foreach_set("value", is_masked * 1.0)


@pytest.mark.parametrize("scale", [1, -1.7])
def test_only_stretched_faces_and_intersections_are_remeshed(scale):
    sculpt = add(joined(sphere(points=5000), sphere(0.3, (1, 0, 0), 500)), scale=(scale, abs(scale), abs(scale)))
    pull_top(sculpt, 0.4, 0.8)
    for face in sculpt.data.polygons:
        face.hide = face.center.z < -0.7
    far = {face for face in polygons(sculpt) if all(x < 0.6 and z < 0.6 for x, _, z in face)}
    hidden = sum(face.hide for face in sculpt.data.polygons)
    assert longest_edge(sculpt) > 0.2
    remesh(voxel_size=0.06 * abs(scale), only_needed=True)
    assert far <= polygons(sculpt)
    assert sum(face.hide for face in sculpt.data.polygons) == hidden
    assert longest_edge(sculpt) < 0.13
    sculpt.scale = 1, 1, 1
    assert_solid(mesh := world_mesh(sculpt))
    assert (crossing_faces(mesh), len(shell_volumes(mesh))) == ([], 1)


def test_masked_detail_stays_exactly_and_a_second_round_changes_nothing(scene):
    """At these sizes the first seam fails in places, and grows into the mask."""
    bpy.ops.mesh.primitive_monkey_add()
    sculpt = bpy.context.object
    bpy.ops.object.subdivision_set(level=3)
    bpy.ops.object.modifier_apply(modifier=sculpt.modifiers[0].name)
    remesh(voxel_size=0.016)
    positions = values(sculpt, "position")
    mask(sculpt, positions[:, 2] > 0.1)
    under_mask = {face for face in polygons(sculpt) if any(z > np.float32(0.1) for _, _, z in face)}
    low = np.count_nonzero(positions[:, 2] < -0.3)
    sculpt.data.remesh_voxel_size, scene.voxelsmith.only_unmasked = 0.04, True
    bpy.ops.object.mode_set(mode="SCULPT")
    remesh()
    assert under_mask <= (first := polygons(sculpt))
    assert np.count_nonzero(values(sculpt, "position")[:, 2] < -0.3) == pytest.approx(low * 0.4**2, rel=0.1)
    assert_solid(world_mesh(sculpt))
    remesh()
    assert polygons(sculpt) == first


@pytest.mark.parametrize("options", [{}, {"only_needed": True}, {"only_unmasked": True}])
@pytest.mark.parametrize("kind", ["n-gons", "not a number", "empty mask", "all masked"])
def test_odd_meshes_become_solids(kind, options):
    bpy.ops.mesh.primitive_cylinder_add() if kind == "n-gons" else add(sphere())
    sculpt = bpy.context.object
    positions = values(sculpt, "position")
    mask(sculpt, positions[:, 2] > {"empty mask": 9, "all masked": -9}.get(kind, 0))
    if kind == "not a number":
        positions[positions[:, 2].argmin()] = np.nan
        move_to(sculpt, positions)
    remesh(voxel_size_percent=4, **options)
    assert_solid(mesh := world_mesh(sculpt))
    assert volume(mesh) == pytest.approx(2 * np.pi if kind == "n-gons" else 4 / 3 * np.pi, rel=0.02)


def monkey(levels=0):
    """Suzanne has open eyes in open sockets, and thin ears."""
    bpy.ops.mesh.primitive_monkey_add()
    if levels:
        bpy.ops.object.subdivision_set(level=levels)
        bpy.ops.object.modifier_apply(modifier=bpy.context.object.modifiers[0].name)
    return bpy.context.object


def corners(owner):
    """Return each face's corners with their UVs, in their order from the least on, with its material."""
    positions, uvs = values(owner, "position")[values(owner, ".corner_vert")], values(owner, "UVMap")
    rows = list(map(tuple, np.c_[positions, uvs].tolist()))
    faces = ((rows[each.loop_start :][: each.loop_total], each.material_index) for each in owner.data.polygons)
    return {(*face[(first := face.index(min(face))) :], *face[:first], (material,)) for face, material in faces}


def open_edges(owner):
    return np.count_nonzero(np.bincount(values(owner, ".corner_edge")) != 2)


@pytest.mark.parametrize(("levels", "scale"), [(0, 1), (2, 1), (1, -1.3)])
@pytest.mark.parametrize(("axis", "border"), [(0, 0.0), (2, 0.25)], ids=["one side", "through the eyes"])
def test_a_mask_keeps_faces_that_are_no_solid(levels, scale, axis, border):
    sculpt = monkey(levels)
    sculpt.scale = scale, abs(scale), abs(scale)
    for name in "AB":
        sculpt.data.materials.append(bpy.data.materials.new(name))
    sculpt.data.polygons.foreach_set("material_index", np.arange(len(sculpt.data.polygons)) % 2)
    mask(sculpt, values(sculpt, "position")[:, axis] > border)
    before, rims = corners(sculpt), open_edges(sculpt)
    remesh(voxel_size=0.04, only_unmasked=True)
    after = corners(sculpt)
    assert {face for face in before if any(each[axis] > border for each in face[:-1])} <= after
    assert not {face for face in before if all(each[axis] < -0.9 for each in face[:-1])} & after
    assert open_edges(sculpt) == (rims / 2 if axis == 0 and levels else rims)  # Coarse faces join the two sockets.
    assert not sculpt.data.validate()


def test_masked_parts_stay_apart_from_those_that_they_overlap_or_lie_in():
    sculpt = add(joined(sphere(), sphere(0.3, (1, 0, 0), 500), sphere(0.2, points=100)))
    before = polygons(sculpt)
    mask(sculpt, np.arange(len(sculpt.data.vertices)) >= len(sphere()[0]))
    remesh(voxel_size=0.03, only_unmasked=True)
    assert len(before & polygons(sculpt)) == 996 + 196
    assert (len(shell_volumes(world_mesh(sculpt))), open_edges(sculpt)) == (3, 0)


def test_an_intersection_that_reaches_under_the_mask_stays_whole_with_a_warning(capfd):
    sculpt = add(joined(sphere(), sphere(0.3, (1, 0, 0), 500)))
    mask(sculpt, values(sculpt, "position")[:, 2] > 0)
    before = polygons(sculpt)
    remesh(voxel_size=0.03, only_unmasked=True)
    assert {face for face in before if any(z > 0 for _, _, z in face)} <= polygons(sculpt)
    assert not {face for face in before if all(z < -0.7 for _, _, z in face)} & polygons(sculpt)
    assert open_edges(sculpt) == 0
    assert "reach under the mask" in capfd.readouterr().out


def test_a_mask_that_leaves_no_room_for_a_seam_is_named_as_the_cause(capfd):
    sculpt = add(box())
    mask(sculpt, values(sculpt, "position")[:, 2] > 0)
    before = polygons(sculpt)
    remesh(voxel_size=0.1, only_unmasked=True)
    assert polygons(sculpt) == before
    assert "Nothing was remeshed" in capfd.readouterr().out


def test_a_hole_that_stays_under_the_mask_is_not_reported_as_closed(capfd):
    sculpt = add(without(sphere(), lambda centres: abs(centres[:, 2]) > 0.97))
    mask(sculpt, values(sculpt, "position")[:, 2] > 0)
    remesh(voxel_size=0.05, only_unmasked=True)
    assert open_edges(sculpt) > 0
    assert "Closed 1 hole." in capfd.readouterr().out


@pytest.mark.parametrize("options", [{}, {"only_needed": True}, {"only_unmasked": True}])
@pytest.mark.parametrize("size", [0.021, 0.05])
def test_caps_sheaths_and_seams_are_symmetric_but_paint_need_not_be(options, size):
    sculpt = monkey(2)
    positions = values(sculpt, "position")
    mask(sculpt, positions[:, 2] < -0.4)
    sculpt.data.attributes.new("Side", "FLOAT", "POINT").data.foreach_set("value", positions[:, 0].copy())
    remesh(voxel_size=size, **options)
    positions = values(sculpt, "position")
    gaps, twins = cKDTree(positions).query(positions * (-1, 1, 1))
    assert gaps.max() < 0.01 * size
    faces = {frozenset(face.vertices) for face in sculpt.data.polygons}
    assert faces == {frozenset(twins[list(face)]) for face in faces}
    assert abs(values(sculpt, "Side") - positions[:, 0]).max() < 3 * size
    assert open_edges(sculpt) == 0


def test_the_seams_of_mirrored_strokes_are_exact_images():
    sculpt = monkey(2)
    remesh(voxel_size=0.05)
    for height in 0.7, 0.1, -0.6:
        positions = values(sculpt, "position")
        gaps = np.linalg.norm(np.c_[abs(positions[:, 0]), positions[:, 1:]] - (0.2, -0.7, height), axis=1)
        move_to(sculpt, positions - (1 - gaps[:, None] / 0.3).clip(0) ** 2 * (0, 0.5, 0))
        remesh(voxel_size=0.05, only_needed=True)
    assert any(len(face) == 3 for face in polygons(sculpt))
    positions = values(sculpt, "position")
    assert cKDTree(positions).query(positions * (-1, 1, 1))[0].max() < 1e-6  # The monkey's own rounding.


def test_a_hole_on_one_side_is_no_symmetry():
    vertices, faces = joined(box((1, 0, 0), (2, 1, 1)), box((-2, 0, 0), (-1, 1, 1)))
    sculpt = add((vertices, faces[: len(faces) // 2 + 1]))
    remesh(voxel_size=0.07)
    assert volume(world_mesh(sculpt)) < 1.3


@pytest.mark.parametrize("size", [0.03, 0.06])
def test_only_where_needed_comes_to_rest_around_thin_parts(size):
    sculpt = monkey(2)
    remesh(voxel_size=size)
    pull_top(sculpt, 0.3, 0.5)
    low = {face for face in polygons(sculpt) if all(z < 0.5 for _, _, z in face)}
    remesh(voxel_size=size, only_needed=True)
    assert low <= (first := polygons(sculpt))
    remesh(voxel_size=size, only_needed=True)
    assert polygons(sculpt) == first


def test_strokes_beside_a_mask_get_no_seams_of_their_own():
    sculpt = add(sphere(points=3000))
    mask(sculpt, values(sculpt, "position")[:, 2] < -0.5)
    remesh(voxel_size=0.06, only_unmasked=True)
    seam = {face for face in polygons(sculpt) if len(face) == 3}
    for _ in range(3):
        pull_top(sculpt, 0.4, 0.2)
        remesh(voxel_size=0.06, only_unmasked=True)
    assert {face for face in polygons(sculpt) if len(face) == 3} == seam
    assert longest_edge(sculpt) < 0.15 < values(sculpt, "position")[:, 2].max() - 1


@pytest.mark.parametrize("preset", ["blender_default", "industry_compatible_data"])
def test_the_hotkey_is_none_of_blenders(preset):
    path = bpy.utils.system_resource("SCRIPTS", path=f"presets/keyconfig/keymap_data/{preset}.py")
    data = bpy.utils.execfile(path or f"{bpy.utils.preset_paths('keyconfig')[0]}/keymap_data/{preset}.py")
    keymaps = data.generate_keymaps(data.Params())
    (ours,) = (keys for name, _, keys in SHORTCUTS if name == "Sculpt")
    heard = "Sculpt", "3D View", "3D View Generic", "Object Non-modal", "Screen", "Window", "Frames", "User Interface"
    events = [event for name, _, content in keymaps if name in heard for _, event, _ in content["items"]]
    taken = [event for event in events if event["type"] == ours["type"]]
    assert taken
    for event in taken:
        assert not event.get("any")
        assert any(event.get(key, False) not in (ours.get(key, False), -1) for key in ("ctrl", "shift", "alt"))
