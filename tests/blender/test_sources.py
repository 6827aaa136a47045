"""Sources as artists have them."""

import bmesh
import bpy
import numpy as np
import pytest
from checks import assert_solid, distances, shell_volumes, volume
from objects import add, link, node_modifier, run, select, world_mesh
from scipy.spatial import KDTree
from shapes import box, flipped, moved, sphere, tilted


def assert_like(result, expected, size=0.03, rel=0.01):
    mesh = world_mesh(result)
    assert_solid(mesh)
    assert volume(mesh) == pytest.approx(abs(volume(expected)), rel=rel)
    assert distances(mesh[0], expected).max() < size


def test_several_objects_become_one_solid():
    select(add(box()), add(box(), location=(1, 1, 1)), link(bpy.data.lights.new("Lamp", "SUN"), "Lamp"))
    assert shell_volumes(world_mesh(run())) == pytest.approx([15], rel=0.01)
    assert not bpy.data.objects["Lamp"].hide_get()


def test_a_mirrored_object_inside_another_is_no_cavity():
    select(add(box()), add(sphere(0.5), scale=(-1, 1, 1)))
    assert shell_volumes(world_mesh(run())) == pytest.approx([8], rel=0.01)
    select(add(box()), add(flipped(sphere(0.5))))
    assert len(shell_volumes(world_mesh(run()))) == 2


def test_any_parent_and_scale_give_square_faces():
    parent = link(None, "Parent", rotation_euler=(0.4, 0.9, -0.3), location=(1, 2, 3), scale=(1, 1.3, 1))
    source = add(sphere(), parent=parent, scale=(-1, 2, 0.5), rotation_euler=(0.2, 0, 0.5))
    expected, result = world_mesh(source), run()
    assert_like(result, expected)
    assert np.linalg.svd(np.array(result.matrix_world)[:3, :3])[1] == pytest.approx(1, abs=1e-5)
    assert result.matrix_world.determinant() > 0


def test_far_from_the_origin_loses_nothing():
    results = []
    for x in (0, 100_000):
        add(tilted(box()), location=(x, x, 0), rotation_euler=(0.1, 0.2, 0.3))
        results.append(np.array([vertex.co for vertex in run(0.1).data.vertices]))
    assert np.array_equal(*results)


def test_a_symmetric_sculpt_stays_symmetric_in_any_pose():
    source = add(moved(tilted(box()), (0.6, 0, 0)), location=(0.123, 4, 5), rotation_euler=(1, 2, 3))
    source.modifiers.new("Mirror", "MIRROR")
    local = np.array([vertex.co for vertex in run(0.05).data.vertices])
    assert KDTree(local).query(local * (-1, 1, 1))[0].max() < 0.01 * 0.05


def test_modifiers_and_shape_keys():
    source = add(box())
    source.shape_key_add()
    key = source.shape_key_add()
    key.data.foreach_set("co", (box()[0] * (2, 1, 1)).ravel())
    key.value = 0.5
    source.modifiers.new("Array", "ARRAY").relative_offset_displace = (1.5, 0, 0)
    assert shell_volumes(world_mesh(run())) == pytest.approx([12, 12], rel=0.01)


def test_posed_armature():
    bpy.ops.object.armature_add()
    armature, source = bpy.context.object, add(box())
    source.vertex_groups.new(name="Bone").add(range(8), 1, "REPLACE")
    source.modifiers.new("Armature", "ARMATURE").object = armature
    armature.pose.bones[0].scale = (1, 0.5, 1)
    select(armature, source)
    assert volume(world_mesh(run())) == pytest.approx(4, rel=0.01)


def test_collection_instances_also_on_update():
    collection = bpy.data.collections.new("Parts")
    for x in (0, 3):
        part = add(box(), location=(x, 0, 0))
        bpy.context.scene.collection.objects.unlink(part)
        collection.objects.link(part)
    empty = link(None, "Instance", instance_type="COLLECTION", instance_collection=collection, scale=(1, 1, 0.5))
    result = run()
    assert shell_volumes(world_mesh(result)) == pytest.approx([4, 4], rel=0.01)
    empty.scale.z = 1
    bpy.ops.voxelsmith.update()
    assert shell_volumes(world_mesh(result)) == pytest.approx([8, 8], rel=0.01)


def test_geometry_node_instances():
    tree, (scatter,) = node_modifier(add(box()), ("GeometryNodeInstanceOnPoints", {}))
    tree.links.new(tree.nodes.new("GeometryNodeMeshCube").outputs[0], scatter.inputs["Instance"])
    assert shell_volumes(world_mesh(run(0.02))) == pytest.approx([1] * 8, rel=0.01)


@pytest.mark.parametrize("kind", ["curve", "text", "metaball", "nurbs"])
def test_objects_that_are_not_meshes(kind):
    if kind == "curve":
        bpy.ops.curve.primitive_bezier_circle_add()
        bpy.context.object.data.bevel_depth = 0.3
    elif kind == "text":
        bpy.ops.object.text_add(radius=2)
        bpy.context.object.data.extrude = 0.1
    elif kind == "metaball":
        bpy.ops.object.metaball_add(radius=1)
    else:
        bpy.ops.surface.primitive_nurbs_surface_torus_add()
    expected = world_mesh(bpy.context.object)
    result = run(0.01)
    assert_like(result, expected, 0.01)
    assert result.voxelsmith.report["repairs"]["faces_dropped"] < 100
    bpy.ops.voxelsmith.update()
    assert_like(result, expected, 0.01)


@pytest.mark.parametrize(
    ("outline", "area"),
    [([(0, 0), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2)], 3), ([(2, 0), (0.5, 0.5), (0, 2), (0, 0)], 1)],
    ids=["n-gon", "concave quad"],
)
def test_concave_faces(outline, area):
    count = len(outline)
    walls = [(i, (i + 1) % count, (i + 1) % count + count, i + count) for i in range(count)]
    lids = [range(count - 1, -1, -1), range(count, 2 * count)]
    add(([(x, y, z) for z in (0, 1) for x, y in outline], walls + lids))
    assert volume(world_mesh(run(0.02))) == pytest.approx(area, rel=0.01)


def test_linked_data_and_linked_objects(tmp_path):
    source = add(box())
    bpy.data.libraries.write(str(tmp_path / "library.blend"), {source})
    select(source, link(source.data, "Twin", location=(5, 0, 0), scale=(0.5, 1, 1)))
    assert shell_volumes(world_mesh(run())) == pytest.approx([8, 4], rel=0.01)
    with bpy.data.libraries.load(str(tmp_path / "library.blend"), link=True) as (_, loaded):
        loaded.objects = ["Source"]
    bpy.context.scene.collection.objects.link(loaded.objects[0])
    select(loaded.objects[0])
    assert volume(world_mesh(run())) == pytest.approx(8, rel=0.01)


def test_edit_mode_uses_the_pending_edits():
    source = add(box())
    bpy.ops.object.mode_set(mode="EDIT")
    edited = bmesh.from_edit_mesh(source.data)
    bmesh.ops.scale(edited, vec=(1, 1, 0.5), verts=edited.verts)
    assert volume(world_mesh(run())) == pytest.approx(4, rel=0.01)
    assert volume(world_mesh(source)) == pytest.approx(4)


@pytest.mark.parametrize("viewport_level", [2, 0])
def test_sculpt_mode_uses_the_surface_being_sculpted(viewport_level):
    source = add(box())
    multires = source.modifiers.new("Multires", "MULTIRES")
    for _ in range(2):
        bpy.ops.object.multires_subdivide(modifier="Multires")
    expected = world_mesh(source)
    multires.levels = viewport_level
    bpy.ops.object.mode_set(mode="SCULPT")
    assert_like(run(), expected)
    assert multires.levels == viewport_level
