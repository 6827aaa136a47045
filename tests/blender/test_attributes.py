"""The attributes of sources, on results."""

import bpy
import numpy as np
import pytest
from checks import assert_solid
from objects import add, link, node_modifier, run, select, world_mesh
from shapes import box, plane, sphere, without

from voxelsmith.scene.data.attributes import read_attribute
from voxelsmith.scene.stack import results

OUTPUTS = [{}, {"sharp": True}, {"tolerance": "0.2vx"}, {"max_faces": 600}]


def values(owner, name):
    return read_attribute(owner.data.attributes[name]).squeeze()


def store(owner, name, kind, domain, given):
    key = "color" if "COLOR" in kind else "vector" if kind in ("FLOAT2", "FLOAT_VECTOR") else "value"
    owner.data.attributes.new(name, kind, domain).data.foreach_set(key, np.ravel(given).tolist())


def painted(owner, *names):
    for name in names:
        owner.data.materials.append(bpy.data.materials.get(name) or bpy.data.materials.new(name))
    return owner


def material_names(result):
    slots = values(result, "material_index") if "material_index" in result.data.attributes else 0
    return np.broadcast_to(np.array([each.name for each in result.data.materials])[slots], len(result.data.polygons))


def centres(owner):
    return np.array([face.center for face in owner.data.polygons]) + owner.location


def weights(owner, name):
    index = owner.vertex_groups[name].index
    return np.array(
        [sum(each.weight for each in vertex.groups if each.group == index) for vertex in owner.data.vertices]
    )


def globe():
    bpy.ops.mesh.primitive_uv_sphere_add(segments=48, ring_count=24)
    source = painted(bpy.context.object, "South", "North")
    points, middles = values(source, "position"), centres(source)
    store(source, "material_index", "INT", "FACE", (middles[:, 2] > 0).astype(int))
    store(source, ".sculpt_face_set", "INT", "FACE", np.where(middles[:, 0] > 0, 3, 7))
    store(source, ".sculpt_mask", "FLOAT", "POINT", points[:, 1] / 2 + 0.5)
    store(source, "Ramp", "FLOAT_COLOR", "POINT", np.c_[points / 2 + 0.5, np.ones(len(points))])
    source.data.color_attributes.default_color_name = "Ramp"
    group = source.vertex_groups.new(name="Top")
    for index in np.flatnonzero(points[:, 2] > 0):
        group.add([int(index)], float(points[index, 2]), "REPLACE")
    source.data.shade_smooth()
    return source


@pytest.mark.parametrize("steps", [[], [{"type": "offset", "distance": 0.2}], [{"type": "smooth"}]], ids=str)
@pytest.mark.parametrize("output", OUTPUTS, ids=str)
def test_a_globe_keeps_all_its_attributes(output, steps):
    globe()
    result = run(0.025, output=output, steps=steps)
    assert_solid(mesh := world_mesh(result))
    points, middles = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (mesh[0], centres(result)))
    is_clear = abs(middles) > 0.05
    assert (material_names(result) == np.where(middles[:, 2] > 0, "North", "South"))[is_clear[:, 2]].all()
    assert (values(result, ".sculpt_face_set") == np.where(middles[:, 0] > 0, 3, 7))[is_clear[:, 0]].all()
    assert values(result, "Ramp")[:, :3] == pytest.approx(points / 2 + 0.5, abs=0.02)
    assert values(result, ".sculpt_mask") == pytest.approx(points[:, 1] / 2 + 0.5, abs=0.02)
    assert weights(result, "Top") == pytest.approx(points[:, 2].clip(0), abs=0.03)
    assert result.data.color_attributes.default_color_name == "Ramp"
    assert all(face.use_smooth for face in result.data.polygons)

    corners = values(result, ".corner_vert")
    uvs, is_low = values(result, "UVMap"), abs(middles[:, 2]) < 0.9
    assert np.ptp(uvs.reshape(len(middles), -1, 2)[is_low], axis=1).max() < (0.2 if output else 0.03)
    assert uvs[:, 1] == pytest.approx(np.arcsin(points[corners, 2]) / np.pi + 0.5, abs=0.02)
    assert len(np.unique(np.c_[corners, uvs], axis=0)) < (1.5 if output else 1.06) * len(points), "the map is in pieces"


@pytest.mark.parametrize("after", [[], [{"type": "offset", "distance": -0.1}], [{"type": "smooth"}]], ids=str)
@pytest.mark.parametrize("clearance", [0, 0.1])
def test_a_cut_face_takes_the_cutters_material(clearance, after):
    painted(add(box((-0.4, -0.4, -2), (0.4, 0.4, 2)), "Cutter"), "Cut")
    painted(add(box()), "Skin")
    result = run(steps=[{"type": "difference", "operand": "Cutter", "clearance": clearance}, *after])
    middles, normals = centres(result), np.array([face.normal for face in result.data.polygons])
    is_bore = (abs(middles[:, :2]).max(axis=1) < 0.7) & (abs(normals[:, 2]) < 0.05)
    assert set(material_names(result)[is_bore]) == {"Cut"}
    assert set(material_names(result)[abs(normals[:, 2]) > 0.99]) == {"Skin"}


def test_several_sources_pool_their_slots_and_attributes():
    left, right = painted(add(sphere(centre=(-0.8, 0, 0))), "A", "B"), painted(add(box((0, -1, -1), (2, 1, 1))), "B")
    store(left, "Tint", "FLOAT_COLOR", "POINT", np.tile([1.0, 0, 0, 1], 2000))
    store(right, "Tint", "BYTE_COLOR", "CORNER", np.tile([0.0, 0, 1, 1], 36))
    store(right, "Number", "INT", "POINT", np.full(8, 123456789))
    store(right, "Wire", "FLOAT", "EDGE", np.full(18, 0.25))
    right.scale.y = -1
    select(left, right)
    result = run(0.05, output={"part_face_sets": True})
    x = centres(result)[:, 0]
    assert [each.name for each in result.data.materials] == ["A", "B"]
    for side, material, tint in ((x < -0.1, "A", [1, 0, 0, 1]), (x > 0.1, "B", [0, 0, 1, 1])):
        assert set(material_names(result)[side]) == {material}
        assert (values(result, "Tint").reshape(-1, 4, 4)[side] == tint).all()
        assert len(set(values(result, ".sculpt_face_set")[side])) == 1
    assert set(values(result, ".sculpt_face_set")) == {1, 2}
    assert set(values(result, "Number")) == {0, 123456789}
    assert set(values(result, "Wire")) == {0, 0.25}


@pytest.mark.parametrize("scale", [1, -1])
@pytest.mark.parametrize("sides", [3, 4, 7])
def test_corner_values_follow_any_faces_and_mirroring(sides, scale):
    bpy.ops.mesh.primitive_cylinder_add(vertices=sides)
    source = bpy.context.object
    store(source, "Place", "FLOAT_VECTOR", "CORNER", values(source, "position")[values(source, ".corner_vert")])
    store(source, "Up", "FLOAT", "FACE", [face.normal.z for face in source.data.polygons])
    twin = link(source.data, "Twin", location=(0, 5, 0), scale=(scale, 1, 1))
    select(source, twin)
    result = run(0.05, output={"sharp": True})
    points = world_mesh(result)[0][values(result, ".corner_vert")]
    expected = np.where(points[:, 1:2] > 2.5, (points - (0, 5, 0)) * (scale, 1, 1), points)
    assert values(result, "Place") == pytest.approx(expected, abs=0.04)
    assert np.mean(abs(values(result, "Up") - [face.normal.z for face in result.data.polygons]) < 0.5) > 0.99


@pytest.mark.parametrize(
    "mesh", [plane(4), without(sphere(), lambda middles: middles[:, 2] > 0.7)], ids=["sheet", "holed"]
)
def test_sheets_and_caps_take_the_nearest_values(mesh):
    store(add(mesh), "X", "FLOAT", "POINT", mesh[0][:, 0])
    result = run(0.04)
    points = world_mesh(result)[0]
    assert values(result, "X")[points[:, 2] < 0.6] == pytest.approx(points[points[:, 2] < 0.6, 0], abs=0.05)
    assert np.corrcoef(values(result, "X"), points[:, 0])[0, 1] > 0.97


def test_attributes_can_be_left_behind():
    globe()
    result = run(output={"attributes": False})
    assert not (result.data.materials or result.data.uv_layers or result.vertex_groups or result.data.color_attributes)


def test_updates_follow_the_sources_attributes_and_respect_the_results():
    source, result = globe(), run(0.1)
    result.data.materials[0] = bpy.data.materials.new("Chosen")
    result.data.shade_flat()
    source.data.attributes["Ramp"].data.foreach_set("color", np.full(4 * len(source.data.vertices), 0.5, np.float32))
    source.data.update()
    assert not results.is_edited(result)
    bpy.ops.voxelsmith.update()
    assert set(values(result, "Ramp").ravel()) == {0.5}
    assert [each.name for each in result.data.materials] == ["Chosen", "North"]
    assert not result.data.polygons[0].use_smooth
    assert [each.name for each in result.vertex_groups] == ["Top"]
    result.data.uv_layers[0].data[5].uv.x += 0.1
    assert results.is_edited(result)


def test_remeshing_in_place_keeps_the_attributes():
    source = globe()
    source.vertex_groups.new(name="Empty")
    source.modifiers.new("Mirror", "MIRROR")
    source.vertex_groups.active_index, source.vertex_groups[0].lock_weight = 0, True
    bpy.ops.voxelsmith.remesh_in_place(voxel_size=0.05, voxel_size_unit="LENGTH")
    assert len(source.data.polygons) > 5000
    assert [each.name for each in source.vertex_groups] == ["Top", "Empty"]
    assert source.vertex_groups.active.lock_weight
    assert weights(source, "Top") == pytest.approx(values(source, "position")[:, 2].clip(0), abs=0.03)
    assert set(material_names(source)) == {"South", "North"}


def test_a_kept_exterior_keeps_its_values():
    source = globe()
    result = run(0.05, steps=[{"type": "hollow", "thickness": 0.2, "keep_exterior": True}])
    is_outer = np.linalg.norm(points := values(result, "position"), axis=1) > 0.95
    assert is_outer.sum() == len(source.data.vertices)
    assert values(result, "Ramp")[is_outer, :3] == pytest.approx(points[is_outer] / 2 + 0.5, abs=1e-4)


def test_the_remesh_button_keeps_the_output_settings_of_a_result():
    add(box())
    result = run(0.1, output={"sharp": True, "tolerance": "0.2vx"})
    bpy.ops.voxelsmith.remesh()
    assert len(result.data.polygons) <= 40
    bpy.ops.voxelsmith.remesh(tolerance_voxels=0)
    assert len(result.data.polygons) > 2000
    assert result.voxelsmith.mesh.sharp


def test_fewer_faces_do_not_slide_a_texture():
    def warped(points):
        return np.stack([np.sin(2 * points[:, 0]) + points[:, 2], points[:, 1] ** 3], axis=1)

    bpy.ops.mesh.primitive_cube_add()
    bpy.context.object.modifiers.new("Cuts", "SUBSURF").subdivision_type = "SIMPLE"
    bpy.context.object.modifiers[0].levels = 5
    bpy.ops.object.convert(target="MESH")
    source = bpy.context.object
    source.data.uv_layers[0].data.foreach_set(
        "uv", warped(values(source, "position")[values(source, ".corner_vert")]).ravel()
    )
    result = run(0.02, output={"sharp": True, "tolerance": "0.1vx"})
    assert len(result.data.polygons) < 3000
    assert values(result, "UVMap").reshape(-1, 3, 2).mean(axis=1) == pytest.approx(warped(centres(result)), abs=0.06)


def test_groups_are_read_in_edit_mode_and_from_instances():
    source = globe()
    bpy.ops.object.mode_set(mode="EDIT")
    assert weights(run(0.1), "Top").max() > 0.9
    source.hide_set(False)
    select(source)
    node_modifier(source, ("GeometryNodeGeometryToInstance", {}))
    assert weights(run(0.1), "Top").max() > 0.9
    assert len(bpy.data.meshes) == 3


def test_a_drain_through_a_kept_exterior_takes_its_attributes():
    source = painted(add(sphere(points=500)), "Unused", "Skin")
    store(source, "material_index", "INT", "FACE", np.ones(len(source.data.polygons), int))
    source.vertex_groups.new(name="All").add(range(500), 1, "REPLACE")
    step = {"type": "hollow", "thickness": 0.2, "keep_exterior": True, "drains": "lowest"}
    result = run(0.05, steps=[step], output={"max_faces": 2000})
    assert_solid(world_mesh(result))
    assert len(result.data.loop_triangles) <= 2000
    assert set(material_names(result)) == {"Skin"}
    assert weights(result, "All") == pytest.approx(1, abs=1e-3)
