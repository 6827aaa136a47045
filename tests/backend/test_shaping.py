"""Extrude, split, displace and one-sided thickening, against closed forms."""

import numpy as np
import pytest
from checks import assert_solid, contains, crossing_faces, distances, genus, shell_volumes, triangulated, volume
from jobs import run
from manifold3d import Manifold, Mesh
from shapes import box, flipped, joined, moved, plane, sphere, tilted, torus, unwelded, uv_sphere, without

from voxelsmith.backend import LevelSet, VoxelsmithError
from voxelsmith.backend.recipe.recipe import Recipe
from voxelsmith.backend.tools.shaping import split as split_tool
from voxelsmith.kernels.core.launch import shuffled

FLOOR = {"type": "half_space", "center": [0, 0, 0.013]}


def manifold(mesh):
    vertices, faces = triangulated(mesh)
    return Manifold(Mesh(vertices.astype(np.float32), faces.astype(np.uint32)))


@pytest.mark.parametrize("direction", ["down", (1, 0, 0), (0.3, -0.5, 0.8)])
def test_a_ball_sweeps_a_dome_on_a_cylinder(device, direction):
    mesh = LevelSet.from_shape("sphere", 0.04, device=device).extrude(direction, 0.5).to_mesh()
    assert_solid(mesh)
    along = np.array((0, 0, -1) if direction == "down" else direction)
    depths = mesh[0] @ (along := along / np.linalg.norm(along))
    assert volume(mesh) == pytest.approx((2 / 3 + 1.5) * np.pi, rel=0.004)
    assert depths.max() == pytest.approx(1.5, abs=0.002)
    radii = np.linalg.norm(mesh[0] - np.outer(depths.clip(0), along), axis=1)
    assert abs(radii[depths < 1.42] - 1).max() < 0.1 * 0.04


def test_a_sweep_keeps_holes_and_sharp_corners(device):
    ring = LevelSet.from_mesh(*torus(), 0.04, device=device).extrude().to_mesh()
    assert genus(ring) == 1
    assert volume(ring) == pytest.approx(2 * np.pi * 0.35**2 * (np.pi / 2 + 2), rel=0.01)
    cube = tilted(box())
    hull = Manifold.hull_points(np.vstack([cube[0], cube[0] * (1, 1, 0) + (0, 0, cube[0][:, 2].min() - 0.3)]))
    swept = LevelSet.from_mesh(*cube, 0.06, device=device).extrude(beyond=0.3).to_mesh(sharp=True)
    assert_solid(swept)
    assert volume(swept) == pytest.approx(hull.volume(), rel=0.003)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("shape", ["waves", "hill"])
def test_terrain_gets_a_flat_base(device, shape, sign):
    def height(x, y):
        return sign * (0.2 * np.sin(4 * x) * np.cos(3 * y) if shape == "waves" else 0.6 * np.exp(-8 * (x * x + y * y)))

    land = plane(40, height)
    mesh = LevelSet.from_mesh(*land, 0.03, device=device).extrude(beyond=0.2).to_mesh()
    assert_solid(mesh)
    assert (len(shell_volumes(mesh)), genus(mesh)) == (1, 0)
    inner = land[0][abs(land[0][:, :2]).max(axis=1) < 0.9]
    assert contains(mesh, inner - (0, 0, 0.03)).all()
    assert not contains(mesh, inner - (0, 0, -0.06)).any()
    assert mesh[0][:, 2].min() == pytest.approx(land[0][:, 2].min() - 0.2, abs=0.03)


@pytest.mark.parametrize("sharp", [False, True])
def test_a_sheet_keeps_its_top_and_outline(device, sharp):
    land = plane(40, lambda x, y: 0.2 * np.sin(np.pi * x) + 0.1 * y)
    mesh = (
        LevelSet.from_mesh(*flipped(land, 0.3), 0.035, surfaces="sheet", device=device)
        .extrude(beyond=0.2)
        .to_mesh(sharp=sharp)
    )
    assert_solid(mesh)
    assert volume(mesh) == pytest.approx(4 * 0.5, rel=0.001 if sharp else 0.01)
    assert distances(land[0][abs(land[0][:, :2]).max(axis=1) < 0.9], mesh).max() < 0.1 * 0.035


def test_a_sheet_along_the_direction_does_not_vanish(device):
    sheets = LevelSet.from_mesh(
        *joined(plane(), (plane()[0][:, ::-1], plane()[1])), 0.05, surfaces="sheet", device=device
    )
    assert contains(sheets.extrude().to_mesh(), [[0, 0, 0.9], [0.5, 0, 0.5], [0.5, 0, -0.5]]).tolist() == [1, 0, 1]


def pieces_of(level_set):
    mesh = level_set.to_mesh()
    assert_solid(mesh)
    return sorted(manifold(mesh).decompose(), key=lambda each: each.bounding_box()[2])


def gap(first, second):
    first, second = first.to_mesh(), second.to_mesh()
    return distances(first.vert_properties[::3], (second.vert_properties, second.tri_verts)).min()


def test_halves_without_keys_are_a_clearance_apart(device):
    low, high = pieces_of(LevelSet.from_shape("sphere", 0.04, device=device).split(FLOOR, 0.1, keys=0))
    assert (low.bounding_box()[5], high.bounding_box()[2]) == pytest.approx((-0.037, 0.063), abs=1e-3)


@pytest.mark.parametrize(
    ("keys", "count"), [("auto", 3), (1, 1), (5, 5), ([(0.4, 0, 0.2), {"at": (-0.4, 0, 0), "diameter": 0.24}], 2)]
)
def test_keys_fit_and_hold(device, keys, count):
    split = LevelSet.from_shape("sphere", 0.03, device=device).split(FLOOR, 0.05, keys, key_diameter=0.24)
    low, high = pieces_of(split)
    pegs = low.slice(0.1).decompose()
    assert (len(pegs), split.repairs.keys_placed, high.genus()) == (count, count, 0)
    assert [each.area() for each in pegs] == pytest.approx([np.pi * 0.12**2] * count, rel=0.04)
    assert gap(low, high) == pytest.approx(0.05, abs=0.01)
    assert (low.translate((0.1, 0, 0)) ^ high).volume() > 0
    assert (low.translate((0, 0, -0.1)) ^ high).is_empty()


@pytest.mark.parametrize("kind", ["wavy", "corner"])
def test_pieces_slide_apart_along_their_pegs(kind, monkeypatch):
    pegs, make_kerf = [], split_tool._kerf
    monkeypatch.setattr(split_tool, "_kerf", lambda *given: pegs.extend(given[-1]) or make_kerf(*given))
    vertices, faces = plane(60, lambda x, y: 0.2 * np.sin(9 * x))
    mesh = (vertices * (1.3, 1.3, 1), faces) if kind == "wavy" else box((-2, 0, -2), (2, 2, 0))
    knife = LevelSet.from_mesh(*mesh, 0.03, surfaces="sheet" if kind == "wavy" else "solid")
    pieces = pieces_of(LevelSet.from_shape("sphere", 0.03).split(knife, 0.045))
    assert len(pegs) >= 2
    assert any(
        all((fixed ^ moving.translate(tuple(way * pegs[0].axis))).is_empty() for way in (0.1, 0.2, 0.4))
        for fixed, moving in (pieces, pieces[::-1])
    )


def test_a_sheet_that_only_slits_the_solid_is_refused():
    ball, sheet = LevelSet.from_shape("sphere", 0.08), moved(plane(), (1, 0, 0))
    with pytest.raises(VoxelsmithError, match="all the way through"):
        ball.split(LevelSet.from_mesh(*sheet, 0.08))


def test_a_wall_too_thin_for_keys_is_reported():
    repairs = LevelSet.from_shape("sphere", 0.08).hollow(0.2).split(FLOOR).repairs
    assert (repairs.keys_placed, repairs.joints_without_keys) == (0, 1)


@pytest.mark.parametrize("knife", ["tilted", "sheet", "ball", "two"])
def test_any_knife_gives_keyed_pieces(device, knife):
    sheet = plane()
    operand = {
        "tilted": {"type": "half_space", "rotation": [35, 45, 0]},
        "sheet": LevelSet.from_mesh(*tilted((sheet[0] * 2, sheet[1])), 0.03, device=device) if knife == "sheet" else 0,
        "ball": {"type": "sphere", "radius": 2, "center": [0, 0, -2]},
        "two": [FLOOR, {"type": "half_space", "rotation": [90, 0, 0]}],
    }[knife]
    split = LevelSet.from_shape("sphere", 0.03, device=device).split(operand, 0.045)
    pieces = pieces_of(split)
    assert [each.genus() for each in pieces] == [0] * (4 if knife == "two" else 2)
    assert min(gap(pieces[0], other) for other in pieces[1:]) == pytest.approx(0.045, abs=0.01)
    assert split.repairs.keys_placed >= (8 if knife == "two" else 3)


@pytest.mark.parametrize("later", [lambda each: each, lambda each: each.fill_cavities().remove_islands().hollow(0.5)])
@pytest.mark.parametrize("clearance", [0.016, 0.04])
def test_a_clearance_may_be_under_a_voxel(device, clearance, later):
    ball = LevelSet.from_shape("sphere", 0.04, radius=1.2, device=device)
    knife = {"type": "half_space", "center": [0, 0, 0.4], "rotation": [10, 0, 0]}
    split = later(ball.split(knife, clearance, [(0, 0, 0.4)], key_diameter=0.4))
    assert not crossing_faces(split.to_mesh())
    low, high = sorted((each for each in pieces_of(split) if each.volume() > 0), key=lambda each: -each.volume())
    between = distances(low.to_mesh().vert_properties, (high.to_mesh().vert_properties, high.to_mesh().tri_verts))
    assert np.quantile(between[between < clearance + 0.01], [0.1, 0.9]) == pytest.approx([clearance] * 2, abs=0.003)
    assert low.rotate((-10, 0, 0)).slice(0.6).area() == pytest.approx(np.pi * 0.2**2, rel=0.03)
    assert (low + high).hull().volume() == pytest.approx(ball.volume, rel=0.002)


@pytest.mark.parametrize("output", [{"sharp": True}, {"max_faces": 2000}, {"keep_source": True}], ids=str)
def test_close_pieces_take_every_output(output):
    source = joined(tilted(box()), sphere(0.2, (3, 0, 1)))
    step = {"type": "split", "operand": FLOOR, "clearance": "1vx"}
    mesh, report = run(source, {"voxel_size": 0.05, "steps": [step], "output": output})
    assert_solid(mesh.arrays())
    assert not crossing_faces(mesh.arrays())
    assert shell_volumes(mesh.arrays()).sum() == pytest.approx(report.volume) == pytest.approx(7.72, rel=0.01)
    assert len(shell_volumes(mesh.arrays())) == 3
    assert report.faces <= output.get("max_faces", np.inf)


def test_a_drain_in_a_cut_face_stays_open(device):
    halves = LevelSet.from_shape("box", 0.05, device=device).split(FLOOR, 0.02, 0)
    assert [each.to_mesh()[0][:, 2].max() for each in halves.split_islands()] == pytest.approx([0.003, 1], abs=0.004)
    mesh = halves.hollow(0.2, "lowest", drain_diameter=0.16).to_mesh()
    assert np.sign(shell_volumes(mesh)).tolist() == [1, 1]


def test_a_clearance_that_cannot_be_kept_is_widened_and_reported():
    step = {"type": "split", "operand": FLOOR, "clearance": 0, "keys": 0}
    mesh, report = run(box(), {"voxel_size": 0.1, "steps": [step]})
    assert np.quantile(abs(mesh.positions[:, 2] - 0.013), 0.1) == pytest.approx(0.02, abs=0.005)
    assert "0.4 voxel apart" in report.lines()[-1]


def test_a_thin_shell_has_no_room_for_keys(device):
    shell = LevelSet.from_shape("sphere", 0.04, device=device).hollow(0.2)
    repairs = shell.split(FLOOR).repairs
    assert (repairs.keys_placed, repairs.joints_without_keys, repairs.void_is_sealed) == (0, 1, False)
    with pytest.raises(VoxelsmithError, match="room for no key"):
        shell.split(FLOOR, keys=2)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"type": "extrude", "direction": [0, 0, 0]}, "points nowhere"),
        ({"type": "extrude", "direction": "sideways"}, "a vector"),
        ({"type": "extrude", "beyond": 1e9}, "voxel size"),
        ({"type": "split"}, "operand is missing"),
        ({"type": "split", "operand": {"type": "sphere", "radius": 5}}, "cuts nothing"),
        ({"type": "split", "operand": {"type": "half_space", "center": [0, 0, -9]}}, "cuts nothing"),
        ({"type": "split", "operand": FLOOR, "keys": [[0.95, 0, 0]]}, "Key 1 has no room"),
        ({"type": "split", "operand": FLOOR, "keys": -1}, "whole number"),
        ({"type": "split", "operand": FLOOR, "keys": "lowest"}, "for a drain"),
        ({"type": "displace", "size": 0}, "size to be at least"),
        ({"type": "displace", "strength": 1e9}, "voxel size"),
        ({"type": "hollow", "drains": {"at": "lowest", "size": 1}}, "key 'size'"),
    ],
)
def test_bad_settings_are_refused(step, message):
    with pytest.raises(VoxelsmithError, match=message):
        run(sphere(), {"voxel_size": 0.1, "steps": [step]})


@pytest.mark.parametrize("keys", ["auto", 0, 4, ["Pin", [1.0, 2.0, "3mm"], {"at": "Dowel", "diameter": "2mm"}]])
def test_keys_survive_json(keys):
    assert Recipe.from_json({"steps": [{"type": "split", "keys": keys}]}).to_json()["steps"][0]["keys"] == keys


def test_noise_is_bounded_and_holds_still(device):
    def bumpy(voxel_size, radius=1, **settings):
        ball = LevelSet.from_shape("sphere", voxel_size, radius=radius, device=device)
        return ball.displace(0.1, 0.5, 2, **settings).to_mesh()

    assert_solid(mesh := bumpy(0.02))
    heights = np.linalg.norm(mesh[0], axis=1) - 1
    assert -0.1 < heights.min() < -0.06 and 0.06 < heights.max() < 0.1
    assert abs(heights.mean()) < 0.01
    assert distances(bumpy(0.033)[0][::7], mesh).mean() < 0.002
    assert distances(bumpy(0.033, seed=1)[0][::7], mesh).mean() > 0.02


def test_noise_under_a_mask_leaves_the_rest(device):
    ball = LevelSet.from_shape("sphere", 0.04, device=device)
    before, after = ball.to_mesh()[0], ball.displace(mask={"type": "half_space"}).to_mesh()[0]
    assert np.array_equal(*(np.unique(each[each[:, 2] > 0.1], axis=0) for each in (before, after)))
    assert np.linalg.norm(after[after[:, 2] < -0.2], axis=1).std() > 0.005


@pytest.mark.parametrize(("side", "radii"), [("front", (1, 1.24)), ("back", (0.76, 1))])
def test_a_bowl_grows_to_one_side(device, side, radii):
    bowl = LevelSet.from_mesh(*uv_sphere(top=np.pi / 2), 0.03, surfaces="sheet", device=device)
    assert_solid(mesh := bowl.thicken(0.24, side=side).to_mesh())
    found = np.linalg.norm(mesh[0], axis=1)
    assert (found.min(), found.max()) == pytest.approx(radii, abs=0.25 * 0.03)
    assert volume(mesh) == pytest.approx(2 / 3 * np.pi * (radii[1] ** 3 - radii[0] ** 3), rel=0.02)
    assert (len(shell_volumes(mesh)), genus(mesh)) == (1, 0)


@pytest.mark.parametrize("turn", [lambda mesh: mesh, tilted])
def test_an_open_box_grows_inward_beside_a_solid(device, turn):
    tray = without(box(), lambda centres: centres[:, 2] > 0.9)
    solid = LevelSet.from_mesh(
        *turn(joined(flipped(tray), sphere(0.5, (3, 0, 0)))), 0.04, surfaces="sheet", device=device
    )
    assert_solid(mesh := solid.thicken(0.3, side="front").to_mesh())
    assert shell_volumes(mesh) == pytest.approx([8 - 1.4 * 1.4 * 1.7, np.pi / 6], rel=0.02)


@pytest.mark.parametrize("split", [lambda mesh: mesh, unwelded], ids=["welded", "unwelded"])
@pytest.mark.parametrize("width", [1, 0.4])
def test_a_wall_is_round_over_a_sharp_crease(device, split, width):
    """A roof of 90 or 44 degrees, whose wall must hold all that lies over its ridge."""
    roof = plane(2, lambda x, y: -abs(x))
    roof = tilted((roof[0] * (width, 2, 1), roof[1]))
    sheet = LevelSet.from_mesh(*split(roof), 0.03, surfaces="sheet", device=device)
    assert_solid(mesh := sheet.thicken(0.2, side="front").to_mesh())
    angles, along = np.meshgrid(np.linspace(-0.7, 0.7, 9), np.linspace(-1.8, 1.8, 120))
    for radius, is_solid in ((0.18, True), (0.22, False)):
        over = np.stack([radius * np.sin(angles), along, radius * np.cos(angles)], axis=2).reshape(-1, 3)
        assert (contains(mesh, tilted((over, None))[0]) == is_solid).all()


@pytest.mark.parametrize("height", [0.002, 0.04])
def test_a_flat_sheet_just_above_the_end_of_a_leaf_has_two_sides(height):
    heights = LevelSet.from_mesh(*moved(plane(), (0, 0, height)), 0.08).thicken(0.4, side="front").to_mesh()[0][:, 2]
    assert (heights.min(), heights.max()) == pytest.approx((height, height + 0.4), abs=0.01)


def test_a_wall_does_not_depend_on_the_order_of_threads():
    def wall():
        return LevelSet.from_mesh(*tilted(plane()), 0.08, device="cpu").thicken(0.4, side="back").volume

    with shuffled(0):
        found = wall()
    assert found == pytest.approx(wall(), rel=1e-3) == pytest.approx(4 * 0.4, rel=0.05)


def test_a_wall_reaches_the_next_sheet_and_does_not_show_through_it(device):
    def thickened(lower):
        sheets = LevelSet.from_mesh(*joined(lower, moved(plane(), (0, 0, 0.2))), 0.04, surfaces="sheet", device=device)
        return sheets.thicken(0.3, side="back").to_mesh()

    assert shell_volumes(thickened(plane())) == pytest.approx([4 * 0.5], rel=0.03)
    assert shell_volumes(thickened(flipped(plane()))) == pytest.approx([4 * 0.2], abs=4 * 0.3 * 0.04)
