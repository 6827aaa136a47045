"""What kept faces bring along in Blender: their polygons, UV maps, normals and other attributes."""

import bpy
import numpy as np
import pytest
from checks import assert_solid, crossing_faces
from objects import add, read_file, run, world_mesh
from shapes import box, sphere, without
from test_attributes import globe, material_names, store, values, weights

from voxelsmith.cli import main

pytestmark = pytest.mark.usefixtures("in_this_process")
KEEP = {"keep_source": True}


def bite(x, y, z, radius=0.3):
    return {"type": "difference", "operand": {"type": "sphere", "radius": radius, "center": [x, y, z]}}


def sound(result):
    assert not result.data.validate()
    assert_solid(mesh := world_mesh(result))
    assert not crossing_faces(mesh)
    return mesh


def polygons(owner, *names):
    """Return, under the set of its corners' positions, what each polygon has at them or at the edges after them."""
    mesh, found = owner.data, {}
    columns = [(mesh.attributes[name].domain, values(owner, name)) for name in names]
    points, corners, edges = (values(owner, name) for name in ("position", ".corner_vert", ".corner_edge"))
    for face in mesh.polygons:
        loops = list(face.loop_indices)
        places = list(map(tuple, points[corners[loops]].tolist()))
        rows = {"POINT": corners[loops], "CORNER": loops, "EDGE": edges[loops], "FACE": [face.index] * len(loops)}
        found[frozenset(places)] = [
            dict(zip(places, each[rows[domain]].tolist(), strict=True)) for domain, each in columns
        ]
    return found


def marked_cylinder():
    """Return a cylinder with n-gons for caps, and random values in every domain."""
    bpy.ops.mesh.primitive_cylinder_add(vertices=24)
    source, random = bpy.context.object, np.random.default_rng(0)
    mesh = source.data
    store(source, "On Points", "FLOAT", "POINT", random.random(len(mesh.vertices)))
    store(source, "On Faces", "INT", "FACE", random.integers(99, size=len(mesh.polygons)))
    store(source, "On Edges", "FLOAT", "EDGE", random.random(len(mesh.edges)))
    store(source, "crease_edge", "FLOAT", "EDGE", random.random(len(mesh.edges)))
    store(source, "sharp_edge", "BOOLEAN", "EDGE", random.random(len(mesh.edges)) < 0.3)
    mesh.shade_smooth()
    return source


NAMES = "UVMap", "On Points", "On Faces", "On Edges", "crease_edge", "sharp_edge"


@pytest.mark.parametrize("output", [{}, {"sharp": True}, {"tolerance": "0.1vx"}], ids=str)
def test_untouched_polygons_keep_all_that_they_have(output):
    before = polygons(marked_cylinder(), *NAMES)
    result = run(0.04, steps=[bite(1, 0, 1)], output=KEEP | output)
    sound(result)
    after = polygons(result, *NAMES)
    kept = [each for each in before if each in after]
    assert sorted(map(len, kept)) == [4] * 20 + [24]
    assert all(after[each] == before[each] for each in kept)
    assert result.voxelsmith.report["kept_share"] == 21 / 26
    assert result.voxelsmith.report["faces"] == len(result.data.polygons)
    assert np.count_nonzero(values(result, "crease_edge")) <= 72 + 5, "a new edge has a crease"


def test_polygons_that_faced_inward_are_turned_with_their_values():
    source = marked_cylinder()
    before = polygons(source, *NAMES)
    source.data.polygons[3].flip()
    result = run(0.04, output=KEEP)
    sound(result)
    assert polygons(result, *NAMES) == before
    bpy.data.objects.remove(result)
    marked_cylinder().data.flip_normals()
    assert polygons(run(0.04, output=KEEP), *NAMES) == before


def test_ngons_stay_without_attributes_in_a_mirrored_operand():
    bpy.ops.mesh.primitive_cylinder_add(vertices=12, radius=0.3, depth=1, location=(0.1, 0, 1))
    bpy.context.object.name, bpy.context.object.scale = "Cutter", (-1, 1, 1)
    add(box())
    result = run(0.04, steps=[{"type": "difference", "operand": "Cutter"}], output=KEEP | {"attributes": False})
    sound(result)
    (floor,) = (face for face in result.data.polygons if face.loop_total == 12)
    assert floor.normal[:] == pytest.approx((0, 0, 1), abs=1e-6)
    assert not result.data.uv_layers


@pytest.mark.parametrize("scale", [(1, 1, 1), (-1, 1, 0.5)], ids=str)
def test_custom_normals_stay_and_new_faces_get_their_own(scale):
    source = globe()
    source.data.shade_smooth()
    source.data.normals_split_custom_set_from_vertices(values(source, "position") + np.array([0.3, 0, 0]))
    source.scale = scale
    result = run(0.04, steps=[bite(0, 1, 0)], output=KEEP)
    points = sound(result)[0][values(result, ".corner_vert")]
    normals = np.array([each.vector for each in result.data.corner_normals]) @ np.array(result.matrix_world)[:3, :3].T
    expected = (points / scale + (0.3, 0, 0)) / scale
    cosines = (normals * expected).sum(axis=1) / np.linalg.norm(expected, axis=1)
    assert cosines[points[:, 1] < 0.5].min() > 0.99  # Blender stores them to a few degrees.
    assert normals[np.linalg.norm(points - (0, 0.7, 0), axis=1) < 0.05, 1].min() > 0.95


@pytest.mark.parametrize(("size", "output"), [(0.04, {}), (0.015, {}), (0.015, {"tolerance": "0.05vx"})], ids=str)
def test_attributes_run_on_across_the_seams(size, output):
    """With small voxels, only the quads around the bite are spliced."""
    source = globe()
    points = values(source, "position")[values(source, ".corner_vert")]
    store(source, "Flat", "FLOAT2", "CORNER", points[:, ::2])
    result = run(size, steps=[bite(0, 1, 0)], output=KEEP | output)
    points = sound(result)[0]
    is_outer = np.linalg.norm(points - (0, 1, 0), axis=1) > 0.32
    corners = values(result, ".corner_vert")
    assert abs(values(result, "Flat") - points[corners, ::2])[is_outer[corners]].max() < 0.01
    assert values(result, "Ramp")[is_outer, :3] == pytest.approx(points[is_outer] / 2 + 0.5, abs=0.01)
    assert weights(result, "Top")[points[:, 2] > 0.9] == pytest.approx(points[points[:, 2] > 0.9, 2], abs=0.005)
    heights = np.array([face.center.z for face in result.data.polygons])
    assert set(material_names(result)[heights > 0.05]) == {"North"}
    assert set(material_names(result)[heights < -0.05]) == {"South"}


@pytest.mark.parametrize("preset", ["Repair Scan", "Resin Hollow"])
def test_the_presets_for_scans_keep_their_faces(preset):
    add(without(sphere(points=5000), lambda at: at[:, 0] > 0.98))
    assert bpy.ops.voxelsmith.run(recipe=preset) == {"FINISHED"}
    sound(result := bpy.context.object)
    assert result.voxelsmith.report["kept_share"] > 0.97


def test_the_command_keeps_the_polygons_of_a_file(tmp_path):
    marked_cylinder()
    bpy.ops.wm.obj_export(filepath=str(source := tmp_path / "can.obj"))
    recipe = '{"voxel_size": 0.05, "steps": [{"type": "hollow", "thickness": 0.2}], "output": {"keep_source": true}}'
    assert main(["run", str(source), "-o", str(tmp_path / "out.obj"), "--recipe", recipe]) == 0
    sizes = [len(line.split()) - 1 for line in (tmp_path / "out.obj").read_text().splitlines() if line[:2] == "f "]
    assert sorted(sizes[:26]) == [4] * 24 + [24] * 2
    assert_solid(read_file(tmp_path / "out.obj"))
