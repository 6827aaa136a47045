"""Models of many open parts become the solids that they were made to look like."""

import numpy as np
import pytest
from checks import assert_solid, contains, gaps, genus, shell_volumes, volume
from shapes import (
    box,
    flipped,
    joined,
    lathe,
    moved,
    panels,
    patch,
    plane,
    rod,
    sphere,
    surface_points,
    tilted,
    torus,
    uv_sphere,
    welded,
    without,
)

from voxelsmith.backend import LevelSet

H = 0.025
POSES = pytest.mark.parametrize("pose", [lambda mesh: mesh, tilted], ids=["aligned", "tilted"])


@pytest.fixture
def solid(device):
    def remesh(mesh, size=H, **options):
        result = LevelSet.from_mesh(*mesh, size, device=device, **options).to_mesh()
        assert_solid(result)
        assert gaps(surface_points(mesh, 500)[:500], result).max() < 1.5 * size, "a face is lost"
        return result

    return remesh


def placed(pose, *points):
    return pose((np.array(points, float), None))[0]


def holed(mesh):
    return without(mesh, lambda centres: np.linalg.norm(centres - (0.3, 0.2, 1), axis=1) < 0.1)


@POSES
@pytest.mark.parametrize(
    "mesh",
    [
        holed(panels(1.04, 24)),
        panels(1 - 2**0.5 * H),
        panels(1 - 2**0.5 * H, 10),
        flipped(panels(1 - 2**0.5 * H)),
        joined(panels(1 - 2**0.5 * H), flipped(panels(1 - 2**0.5 * H))),
        joined(panels(1.04), moved(torus(0.3, 0.04, 32), (0, 0, 1.03))),
        joined(panels(1.04), flipped(box((0.2,) * 3, (0.3,) * 3))),
        joined(panels(1.04), moved(flipped(rod(0.03, 0.2)), (0.5, 0.5, 1))),
    ],
    ids=[
        "overlap and a hole",
        "gaps",
        "gaps, finely cut",
        "gaps, inside out",
        "gaps, doubled",
        "handle",
        "bolt within",
        "bolt in a wall",
    ],
)
def test_a_box_of_panels_is_solid(solid, mesh, pose):
    assert shell_volumes(solid(pose(mesh))) == pytest.approx([8], rel=0.02)


@pytest.mark.parametrize("size", [0.1, 0.05, 0.011])
def test_the_choice_is_the_same_at_any_voxel_size(solid, size):
    assert shell_volumes(solid(tilted(panels(0.95)), size)) == pytest.approx([8], rel=0.02)


def test_a_filled_box_has_true_faces_and_distances(device):
    level_set = LevelSet.from_mesh(*tilted(panels(0.95)), H, device=device)
    points = np.random.default_rng(0).uniform((-0.8, -0.8, 0.94), (0.8, 0.8, 1.06), (500, 3))
    assert level_set.sample(tilted((points, None))[0]) == pytest.approx(points[:, 2] - 1, abs=0.05 * H)


@pytest.mark.parametrize("shift", range(8))
def test_a_sheet_beside_a_filling_gets_no_coat(solid, shift):
    size = 0.0125
    sheet = moved(plane(), (2, 0, (shift + 0.3) * 2 * size))
    vertices = solid(joined(panels(0.95), sheet), size)[0]
    assert abs(vertices[vertices[:, 0] > 1.5, 2] - sheet[0][0, 2]).max() < size


def test_assemblies_far_apart_are_each_decided(solid):
    result = solid(joined(panels(0.95), moved(tilted(panels(0.95)), (500, 30, 0))), 0.04)
    assert shell_volumes(result) == pytest.approx([8, 8], rel=0.02)


def test_a_cavity_stays_beside_a_filling(solid):
    result = solid(joined(moved(panels(0.95), (1.9, 0, 0)), sphere(), flipped(sphere(0.6))))
    assert shell_volumes(result)[1:] == pytest.approx([-volume(sphere(0.6))], rel=0.01)


@POSES
@pytest.mark.parametrize("barrel", [0.72, 0.68])
def test_a_tire_is_solid_with_air_between_its_spokes(solid, pose, barrel):
    tire = lathe([0.7, 0.9, 1, 1, 0.9, 0.7], [-0.15, -0.2, -0.12, 0.12, 0.2, 0.15])
    rim = lathe([barrel, barrel, 0.64, 0.64], [-0.16, 0.16, 0.16, -0.16], closed=True)
    spokes = box((-0.66, -0.04, -0.04), (0.66, 0.04, 0.04)), box((-0.04, -0.66, -0.04), (0.04, 0.66, 0.04))
    result = solid(pose(joined(tire, rim, *spokes)), 0.02)
    assert contains(result, placed(pose, (0.85, 0, 0), (-0.6, 0.6, 0.1))).all()
    assert not contains(result, placed(pose, (0.3, 0.3, 0), (-0.3, 0.3, 0.1), (0.2, -0.2, -0.1))).any()


POT = welded(lathe([0, 1, 1, 0.9, 0.9, 0], [0, 0, 1.4, 1.4, 0.1, 0.1]))


@POSES
@pytest.mark.parametrize(
    "band", [lathe([0.95, 1.04, 1.04, 0.95], [1.1, 1.1, 1.3, 1.3]), lathe([0.98, 0.98], [0.3, 1.3])]
)
def test_a_pot_with_a_trim_band_stays_open(solid, pose, band):
    result = solid(pose(joined(POT, band)))
    assert not contains(result, placed(pose, *[(0.1, 0, z) for z in np.arange(0.15, 1.5, 0.05)])).any()
    assert (len(shell_volumes(result)), genus(result)) == (1, 0)


def test_a_bottle_with_a_label_stays_hollow(solid):
    bottle = welded(
        lathe([0, 0.6, 0.6, 0.15, 0.15, 0.08, 0.08, 0.52, 0.52, 0], [0, 0, 1, 1.4, 2, 2, 1.36, 0.97, 0.1, 0.1])
    )
    result = solid(joined(bottle, lathe([0.61, 0.61], [0.3, 0.8])), 0.02)
    assert not contains(result, [(0, 0, 0.5), (0, 0, 1.7)]).any()


@POSES
@pytest.mark.parametrize("slope", [0, 0.3, 0.8])
def test_a_floorless_box_keeps_its_flap(solid, pose, slope):
    flap = patch(np.array([[(1, -1, -1), (1.8, -1, -1 - slope)], [(1, 1, -1), (1.8, 1, -1 - slope)]], float))
    result = solid(pose(welded(joined(without(box(), lambda centres: centres[:, 2] < -0.99), flap))))
    assert contains(result, placed(pose, (0, 0, 0), (-0.9, 0.9, -0.8))).all()
    assert volume(result) == pytest.approx(8, abs=0.2 + slope)


@POSES
@pytest.mark.parametrize("height", [0.6, 1.5, 3])
@pytest.mark.parametrize("weld", [lambda mesh: mesh, welded], ids=["apart", "welded"])
def test_a_cup_with_doubled_faces_stays_open(solid, pose, height, weld):
    cup = lathe([0, 0.6, 0.6], [0, 0, height], 32)
    result = solid(pose(weld(joined(cup, flipped(cup)))))
    assert not contains(result, placed(pose, *[(0, 0, share * height) for share in (0.15, 0.5, 0.9)])).any()


FURNITURE = joined(box((-0.6, -0.6, -1), (-0.2, 0.2, -0.6)), sphere(0.2, (0.5, 0.5, -0.5), 300))


@POSES
@pytest.mark.parametrize(("top", "surfaces"), [(0.99, "auto"), (0.99, "sheet"), (2, "sheet")])
def test_a_room_is_air_walls_and_furniture(solid, pose, top, surfaces):
    room = flipped(without(box(), lambda centres: centres[:, 2] > top))
    result = solid(pose(joined(room, FURNITURE)), surfaces=surfaces)
    assert contains(result, placed(pose, (-0.4, -0.2, -0.8), (0.5, 0.5, -0.5))).all()
    assert not contains(result, placed(pose, (0, 0, 0), (0.8, -0.8, -0.8), (-0.8, -0.8, -0.9))).any()


@POSES
@pytest.mark.parametrize("walls", [box(), welded(panels(1, 12)), panels(1.02)], ids=["plain", "finely cut", "panels"])
def test_a_building_without_its_floor_and_a_wall_is_solid(solid, pose, walls):
    building = without(walls, lambda centres: (abs(centres[:, [0, 2]] + 1) < 1e-6).any(axis=1))
    result = solid(pose(building))
    assert contains(result, placed(pose, (0.5, 0, 0.5), (0.1, 0.8, 0.1), (0.9, -0.9, -0.8))).all()
    assert volume(result) > 4


def low_building(walls, size):
    vertices, faces = without(walls, lambda centres: (abs(centres[:, [0, 2]] + 1) < 1e-6).any(axis=1))
    return vertices * size, faces


@POSES
@pytest.mark.parametrize(
    ("walls", "size"), [(box(), (1, 1, 0.4)), (box(), (0.4, 1.5, 0.3)), (welded(panels(1, 30)), (0.5, 1, 0.5))]
)
def test_a_low_building_gets_its_missing_corner_back(solid, pose, walls, size):
    assert volume(solid(pose(low_building(walls, size)))) == pytest.approx(8 * np.prod(size), rel=0.03)


@POSES
def test_a_low_building_of_panels_is_filled_under_its_roof(solid, pose):
    result = solid(pose(low_building(panels(1.02), (0.6, 1, 0.5))))
    assert contains(result, placed(pose, (0.3, 0, 0.25), (0.2, 0.5, 0.3), (0.4, -0.5, 0.1))).all()


@POSES
@pytest.mark.parametrize("length", [0.6, 1.5])
def test_a_short_tube_is_closed(solid, pose, length):
    assert volume(solid(pose(lathe([1, 1], [0, length])))) == pytest.approx(np.pi * length, rel=0.01)


@pytest.mark.parametrize("surfaces", ["auto", "solid", "sheet"])
def test_pipes_that_are_welded_end_to_end_keep_their_bore(solid, surfaces):
    pipes = welded(joined(*(lathe([0.15, 0.3, 0.3, 0.15], [z, z, z + 1, z + 1], 32, True) for z in range(4))))
    result = solid(pipes, surfaces=surfaces)
    assert (genus(result), volume(result)) == (1, pytest.approx(volume(pipes), rel=0.02))


def test_a_hole_in_the_outer_skin_leaves_the_cavity(solid):
    result = solid(joined(without(sphere(), lambda centres: centres[:, 2] > 0.95), flipped(sphere(0.8))))
    assert shell_volumes(result) == pytest.approx([volume(sphere()), -volume(sphere(0.8))], rel=0.01)


def test_an_open_box_that_is_inside_out_is_no_room_for_what_stands_beside_it(solid):
    result = solid(joined(flipped(without(box(), lambda centres: centres[:, 2] > 0.99)), sphere(0.5, (2, 0, 0))))
    assert shell_volumes(result) == pytest.approx([8, volume(sphere(0.5))], rel=0.01)


def test_a_tall_room_and_a_jar_with_doubled_faces_stay_open(solid):
    room = flipped(without(box((-1, -1, -1), (1, 1, 3)), lambda centres: centres[:, 2] > 2.99))
    jar = lathe([0, 0.8, 1, 0.5], [-1, -1, 0, 1], 24)
    for mesh in (joined(room, FURNITURE), joined(jar, flipped(jar))):
        assert not contains(solid(mesh, 0.04), [(0, 0, 0), (0.4, -0.4, -0.8)]).any()


def test_a_wig_shows_its_inner_layers(solid):
    outer, inner = uv_sphere(1, 24, 2.0), flipped(uv_sphere(0.9, 24, 1.9))
    result = solid(joined(outer, inner))
    assert len(shell_volumes(result)) == 1
    assert contains(result, [(0, 0, 0), (0, 0, -0.8), (0, 0, -0.95)]).tolist() == [False, False, True]


def test_a_flap_with_two_sides_is_not_lost(solid):
    fin = patch(np.array([[(1, -1, 1), (2, -1, 1.5)], [(1, 1, 1), (2, 1, 1.5)]], float))
    solid(tilted(welded(joined(box(), fin, (fin[0], np.array([[0, 2, 1], [1, 2, 3]]))))))


def test_solid_and_sheet_do_what_they_say(solid):
    cup, room = lathe([0, 0.6, 0.6], [0, 0, 1.5], 32), flipped(without(box(), lambda centres: centres[:, 2] > 0.99))
    assert volume(solid(joined(cup, flipped(cup)), surfaces="solid")) == pytest.approx(0.54 * np.pi, rel=0.02)
    assert volume(solid(joined(room, FURNITURE), surfaces="solid")) == pytest.approx(8, rel=0.01)
    assert volume(solid(flipped(panels(0.8)), surfaces="solid")) == pytest.approx(7.6, rel=0.06)
    slabs = joined(
        *(box(np.where(side > 0, 0.9, -1), np.where(side < 0, -0.9, 1)) for side in (*np.eye(3), *-np.eye(3)))
    )
    assert shell_volumes(solid(slabs, surfaces="solid")) == pytest.approx([8], rel=0.01)
    for mesh in (panels(1.04), panels(0.95), without(sphere(), lambda centres: centres[:, 2] > 0.995)):
        assert not contains(solid(mesh, surfaces="sheet"), [(0, 0, 0)])


def test_a_choice_is_reported_with_the_setting_that_changes_it(device):
    def notes(mesh, **options):
        return " ".join(LevelSet.from_mesh(*mesh, 0.05, device=device, **options).repairs.choices())

    hat, dish = lathe([1, 0.6, 0.6, 0], [0, 0, 1, 1]), plane(8, lambda x, y: 0.1 * x * x)
    assert "Surfaces to Sheet" in notes(lathe([0.7, 0.3, 0.4, 0.2], [0, 1.2, 1.7, 2]))  # A dress.
    assert "Surfaces to Solid" in notes(hat) == notes(dish)
    assert notes(hat, surfaces="solid") == notes(hat, surfaces="sheet") == notes(sphere()) == notes(plane()) == ""
    assert notes(without(sphere(), lambda centres: centres[:, 2] > 0.98)) == ""
