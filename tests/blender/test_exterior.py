"""A kept exterior whose sources include shapes or points."""

import bpy
import numpy as np
import pytest
from checks import assert_solid, contains, crossing_faces, distances, shell_volumes, volume
from objects import add, run, select, world_mesh
from shapes import box
from test_attributes import globe, material_names, values, weights

from voxelsmith.backend import LevelSet

KEEP = {"type": "hollow", "thickness": 0.2, "keep_exterior": True}
BALL, VOID = 4 / 3 * np.pi * 0.6**3, 4 / 3 * np.pi * 0.4**3


def ball(x):
    return {"type": "sphere", "radius": 0.6, "center": [x, 0, 0]}


@pytest.mark.parametrize(
    ("x", "shells"),
    [(2, [8, -(1.6**3), BALL, -VOID]), (1, [8 + BALL / 2, -4.096 - 0.24]), (0, [8, -(1.6**3)])],
    ids=["apart", "overlapping", "buried"],
)
def test_the_mesh_keeps_its_faces_beside_a_shape(x, shells):
    add(box())
    mesh = world_mesh(run(0.04, sources=[ball(x)], steps=[KEEP]))
    assert_solid(mesh)
    assert not crossing_faces(mesh)
    assert shell_volumes(mesh) == pytest.approx(shells, rel=0.02)
    assert distances(box()[0], mesh).max() < 1e-6
    assert np.count_nonzero(mesh[0][:, 0] < -0.99) == 4
    assert contains(mesh, [(x, 0, 0), (0.9, 0.9, 0), (x + 0.5, 0, 0)]).tolist() == [False, True, x > 0]
    assert (len(bpy.data.objects), len(bpy.data.meshes)) == (2, 2)


def test_a_shape_that_only_touches_the_mesh_shares_its_void():
    add(box())
    mesh = world_mesh(run(0.04, sources=[{"type": "box", "center": [2, 0, 0]}], steps=[KEEP]))
    assert_solid(mesh)
    assert shell_volumes(mesh) == pytest.approx([16, -3.6 * 1.6**2], rel=0.01)
    assert np.count_nonzero(mesh[0][:, 0] < -0.99) == 4


def test_a_shape_that_buries_the_mesh_is_all_that_shows():
    add(box((-0.1,) * 3, (0.1,) * 3))
    mesh = world_mesh(run(0.03, sources=[ball(0)], steps=[KEEP]))
    assert shell_volumes(mesh) == pytest.approx([BALL, -VOID], rel=0.02)


def test_a_shape_a_drain_and_a_budget_together_keep_the_attributes():
    source = globe()
    source.vertex_groups.new(name="All").add(range(len(source.data.vertices)), 1, "REPLACE")
    result = run(0.04, sources=[ball(1)], steps=[KEEP | {"drains": "lowest"}], output={"max_faces": 6000})
    assert_solid(mesh := world_mesh(result))
    assert len(shell_volumes(mesh)) == 1
    assert len(mesh[1]) <= 6000
    assert set(material_names(result)) == {"South", "North"}
    assert weights(result, "All") == pytest.approx(1, abs=1e-3)
    assert weights(result, "Top")[mesh[0][:, 2] > 0.9] == pytest.approx(0.95, abs=0.06)
    assert not any(each.name.startswith("voxelsmith") for each in result.data.attributes)
    assert (values(result, "Ramp")[:, 3] > 0.999).all(), "a cut has no color"
    assert result.data.color_attributes.default_color_name == "Ramp"
    is_kept = (np.linalg.norm(mesh[0], axis=1) > 0.95) & (mesh[0][:, 0] < -0.5)
    assert is_kept.sum() == np.count_nonzero(values(source, "position")[:, 0] < -0.5)
    assert values(result, "Ramp")[is_kept, :3] == pytest.approx(mesh[0][is_kept] / 2 + 0.5, abs=1e-4)


def test_the_mesh_keeps_its_faces_beside_points():
    select(add(box()), add(([(1, 0, 0)], []), "Point"))
    mesh = world_mesh(run(0.04, point_radius=0.6, steps=[KEEP]))
    assert shell_volumes(mesh)[0] == pytest.approx(8 + BALL / 2, rel=0.005)
    assert np.count_nonzero(mesh[0][:, 0] < -0.99) == 4


def test_python_keeps_an_exterior_through_drains_shapes_and_later_steps():
    cube = LevelSet.from_mesh(*box(), 0.05)
    hollowed = cube.union(ball(1)).hollow(0.2, "lowest", keep_exterior=True)
    for level_set in hollowed, hollowed.remove_islands().redistance():
        assert_solid(mesh := level_set.to_mesh())
        assert not crossing_faces(mesh)
        assert np.count_nonzero(mesh[0][:, 0] < -0.99) == 4
        assert volume(mesh) == pytest.approx(level_set.volume, rel=0.005)
