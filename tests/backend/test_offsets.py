"""Offset, open, close and thicken, against closed forms and libigl."""

import numpy as np
import pytest
from checks import assert_solid, contains, distances, genus, shell_volumes, signed_distances, volume
from shapes import box, joined, plane, rod, sphere, tilted, torus, uv_sphere

from voxelsmith.backend import LevelSet, VoxelsmithError

H = 0.025


def remeshed(level_set):
    mesh = level_set.to_mesh()
    assert_solid(mesh)
    return mesh


@pytest.fixture(params=["mesh", "shape", "volume"])
def ball(request, device):
    if request.param == "mesh":
        return LevelSet.from_mesh(*sphere(points=20_000), H, device=device)
    shape = LevelSet.from_shape("sphere", H, device=device)
    return shape if request.param == "shape" else LevelSet.from_volume(shape.to_volume())


@pytest.mark.parametrize("voxels", [0.3, -0.3, 3, -3, 30, -30])
def test_sphere_moves_by_true_distance(ball, voxels):
    level_set, radius = ball.offset(voxels * H), 1 + voxels * H
    assert abs(np.linalg.norm(remeshed(level_set)[0], axis=1) - radius).max() < 0.1 * H
    for depth in (-2 * H, 2 * H):
        assert abs(level_set.sample(sphere(radius + depth)[0]) - depth).max() < 0.1 * H


def test_hundreds_of_voxels(device):
    mesh = LevelSet.from_shape("sphere", 1, radius=10, device=device).offset(200).to_mesh()
    assert abs(np.linalg.norm(mesh[0], axis=1) - 210).max() < 0.1


@pytest.mark.parametrize("voxels", [2, 12])
def test_corners_are_offset_truly(device, voxels):
    cube = tilted(box((-0.5,) * 3, (0.5,) * 3))
    mesh = remeshed(LevelSet.from_mesh(*cube, H, device=device).offset(voxels * H))
    assert abs(distances(mesh[0], cube) / H - voxels).max() < 0.2


def test_offset_ignores_the_walls_between_parts(device):
    level_set = LevelSet.from_mesh(*tilted(joined(box(), box((1, -1, -1), (2, 1, 1)))), 0.04, device=device)
    for distance in (0.1, 0.4):
        expected = (3 - 2 * distance) * (2 - 2 * distance) ** 2
        assert shell_volumes(remeshed(level_set.offset(-distance))) == pytest.approx([expected], rel=0.01)


def test_the_band_is_valid_where_surfaces_have_merged(device):
    level_set = LevelSet.from_mesh(*torus(0.5, 0.25), H, device=device).offset(0.26)
    assert genus(remeshed(level_set)) == 0
    assert level_set.sample([[0, 0, 0]]) == pytest.approx(-3 * H, abs=0.01 * H)


def test_zero_changes_nothing_and_too_much_is_refused(device):
    plate = LevelSet.from_mesh(*box((-1, -1, 0), (1, 1, 0.2)), H, device=device)
    assert np.array_equal(plate.offset(0).to_mesh()[0], plate.to_mesh()[0])
    for distance, message in ((-0.2, "The result is empty"), (-1e9, "empty"), (1e4, "fits"), (np.nan, "finite")):
        with pytest.raises(VoxelsmithError, match=message):
            plate.offset(distance)


def test_close_fills_a_slot_and_keeps_the_corners(device):
    blocks = LevelSet.from_mesh(*tilted(joined(box(high=(-0.05, 1, 1)), box(low=(0.05, -1, -1)))), H, device=device)
    closed = remeshed(blocks.close(0.2))
    assert shell_volumes(closed) == pytest.approx([8], rel=0.01)
    assert signed_distances(closed[0], tilted(box())).max() < 0.15 * H


def test_open_rounds_edges_and_removes_a_fin(device):
    radius, side = 0.3, 1.4
    level_set = LevelSet.from_mesh(*tilted(joined(box(), box((1, -1, 0), (2, 1, 0.1)))), H, device=device)
    rounded = side**3 + 6 * side**2 * radius + 3 * np.pi * side * radius**2 + 4 / 3 * np.pi * radius**3
    assert shell_volumes(remeshed(level_set.open(radius))) == pytest.approx([rounded], rel=0.01)


@pytest.mark.parametrize("kind", ["level set", "shape", "weights"])
@pytest.mark.parametrize("voxels", [6, -6])
def test_masks_limit_an_offset(device, kind, voxels):
    mesh = sphere(points=5000)
    masks = {
        "level set": LevelSet.from_mesh(*box((-2, -2, 0), (2, 2, 2)), 0.04, device=device),
        "shape": {"type": "half_space", "rotation": [180, 0, 0]},
        "weights": (*mesh, (10 * mesh[0][:, 2] - 0.5).clip(0, 1)),
    }
    original = LevelSet.from_mesh(*mesh, H, device=device)
    vertices = remeshed(original.offset(voxels * H, mask=masks[kind]))[0]
    assert np.linalg.norm(vertices[vertices[:, 2] > 0.4], axis=1) == pytest.approx(1 + voxels * H, abs=0.1 * H)
    before = original.to_mesh()[0]
    assert np.array_equal(vertices[vertices[:, 2] < -0.1], before[before[:, 2] < -0.1])


@pytest.mark.parametrize(("distance", "span"), [(-8, (3, 5.2)), (20, (-25, 5.2))])
def test_a_masked_side_moves_past_the_middle_and_leaves_the_other(device, distance, span):
    plate = LevelSet.from_shape("box", 1, size=(80, 80, 10.2), center=(0, 0, 0.1), device=device)
    vertices = remeshed(plate.offset(distance, mask={"type": "box", "size": (50, 50, 10), "center": (0, 0, -5)}))[0]
    heights = vertices[abs(vertices[:, :2]).max(axis=1) < 15, 2]
    assert (heights.min(), heights.max()) == pytest.approx(span, abs=0.1)


@pytest.mark.parametrize("seed", range(2))
def test_hemisphere_thickens_to_a_bowl(device, seed):
    bowl = tilted(uv_sphere(top=np.pi / 2), seed)
    mesh = remeshed(LevelSet.from_mesh(*bowl, H, surfaces="sheet", device=device).thicken(8 * H))
    assert (len(shell_volumes(mesh)), genus(mesh)) == (1, 0)
    misses = abs(distances(mesh[0], bowl) / H - 4)
    assert np.quantile(misses, 0.9) < 0.2  # The rest is the rim.
    assert misses.max() < 1


def test_thicken_leaves_thick_parts_alone(device):
    body, wire, sheet = box((-3, -1, -1), (-1.5, 1, 1)), rod(0.02, 1), (plane()[0] * 0.5 + (1, 0, 0), plane()[1])
    original = LevelSet.from_mesh(*joined(body, wire, sheet), H, device=device)
    mesh = remeshed(original.thicken(0.2))
    assert shell_volumes(mesh)[0] == pytest.approx(shell_volumes(original.to_mesh())[0], rel=1e-6)
    assert contains(mesh, [[0.09, 0, 0], [0, -0.09, 0.3], [1, 0, 0.09], [1, 0, -0.09]]).all()
    assert not contains(mesh, [[0.115, 0, 0], [1, 0, 0.11]]).any()
    assert volume(LevelSet.from_mesh(*body, H, device=device).thicken(0.2).to_mesh()) == pytest.approx(6, rel=0.01)
