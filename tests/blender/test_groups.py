"""Many vertex groups, each of which covers little."""

import tracemalloc

import bpy
import numpy as np
import pytest
from objects import add, run, select
from shapes import box, moved, sphere

from voxelsmith.backend.recipe.operands import Named
from voxelsmith.scene.data import weights as groups
from voxelsmith.scene.data.fingerprints import fingerprint
from voxelsmith.scene.data.sources import place, read_objects
from voxelsmith.scene.stack.results import is_edited


def rigged(mesh, count, name="Source"):
    """Each group has one vertex at full weight and the next at a quarter."""
    source = add(mesh, name)
    source.data.shade_smooth()  # Versions of Blender list the attribute for flat faces in different places.
    for number in range(count):
        group = source.vertex_groups.new(name=f"Bone {number}")
        group.add([number % len(mesh[0])], 1, "REPLACE")
        group.add([(number + 1) % len(mesh[0])], 0.25, "REPLACE")
    return source


def weights(owner):
    names = owner.vertex_groups.keys()
    return {(names[each.group], vertex.index): each.weight for vertex in owner.data.vertices for each in vertex.groups}


def test_keys_and_fingerprints_are_those_that_files_hold():
    """Stored results would otherwise count as out of date, or as edited."""
    first, second = rigged(box(), 40), rigged(box(), 3, "Second")
    second.location.x, second.scale.y = 1, -1
    second.data.attributes.new("Bone 20", "FLOAT", "POINT").data[2].value = 0.5
    first.data.attributes.new("Shared", "FLOAT", "POINT").data[1].value = 0.5
    second.vertex_groups[2].name = "Shared"
    select(first, second)
    bpy.context.view_layer.update()
    assert read_objects([first, second], np.eye(4), True).key[0].hex()[:16] == "49d57accfe14d82d"
    assert fingerprint(first) == "97d36829"


def test_memory_and_nodes_do_not_grow_with_the_number_of_groups(monkeypatch):
    trees, build = [], groups._storing_groups
    monkeypatch.setattr(groups, "_storing_groups", lambda slots: trees.append(slots) or build(slots))
    mesh, peaks = sphere(), {}
    for count in (1, 30, 300):  # The first run compiles.
        select(rigged(mesh, count), rigged(moved(mesh, (3, 0, 0)), count))
        tracemalloc.start()
        result = run(voxel_size=0.05)
        peaks[count] = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert len(result.vertex_groups) == count
    dense = 4 * 270 * len(result.data.vertices)
    assert peaks[300] - peaks[30] < dense / 10
    assert max(trees) < 30


def test_both_ways_of_writing_give_the_same_weights(monkeypatch):
    source, found = rigged(box(), 40), []
    for steps in (0, 1e12):
        monkeypatch.setattr(groups, "_BMESH_STEPS", steps)
        select(source)
        result = run(voxel_size=0.25)
        assert not is_edited(result)
        found.append((weights(result), fingerprint(result)))
        source.hide_set(False)
    assert found[0] == found[1]
    corner = np.linalg.norm([each.co - source.data.vertices[39 % 8].co for each in result.data.vertices], axis=1)
    assert found[0][0]["Bone 39", corner.argmin()] == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("output", [{}, {"tolerance": "0.2vx"}, {"keep_source": True}], ids=str)
def test_the_weights_that_were_written_have_the_fingerprint_of_those_that_are_read(output):
    source = rigged(sphere(), 20)
    source.vertex_groups.new(name="Unused")
    source.vertex_groups.new(name="Faint").add([5], 1e-4, "REPLACE")
    result = run(voxel_size=0.1, output=output)
    assert not is_edited(result)
    result.vertex_groups["Bone 3"].add([0], 0.123, "REPLACE")
    assert is_edited(result)


def test_instances_and_clouds_keep_their_groups():
    vertices = np.array([(0, 0, 0), (np.nan, 0, 0), (4, 0, 0), (8, 0, 0)])
    cloud = add((vertices, np.empty((0, 3), int)))
    cloud.vertex_groups.new(name="Last").add([1, 3], 0.5, "REPLACE")
    select(cloud)
    result = run(voxel_size=1, output={"type": "points", "average": True})
    assert [(result.data.vertices[each].co.x, weight) for (_, each), weight in weights(result).items()] == [(8, 0.5)]
    part = read_objects([rigged(box(), 1)], np.eye(4), True)
    copies = place(part, np.stack([np.eye(4), np.diag([-1.0, 1, 1, 1])]), Named())
    assert copies.attributes.by_name["Bone 0"].members.tolist() == [0, 1, 8, 9]
