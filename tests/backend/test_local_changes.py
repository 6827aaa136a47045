"""Open, close and thicken change only what they must, and only under their masks. Lengths are in voxels."""

import numpy as np
import pytest
from checks import assert_solid, contains, distances, genus, shell_volumes
from shapes import box, flipped, joined, moved, plane, rod, sphere, tilted

from voxelsmith.backend import LevelSet

SLAB = box((-40, -25, -8), (40, 25, 8))
FIN = box((25, -18, 4), (27.5, 18, 40))
BLOCKS = box((-32, -18, 4), (-18, 18, 24)), box((-12, -18, 4), (2, 18, 24))


def solid(device, *parts, seed=0):
    return LevelSet.from_mesh(*tilted(joined(*parts), seed), 1, device=device)


def upright(level_set, seed=0):
    """Return the mesh of a tilted solid in the axes of its parts."""
    assert_solid(mesh := level_set.to_mesh())
    axes = tilted((np.eye(4, 3), mesh[1]), seed)[0]
    return (mesh[0] - axes[3]) @ (axes[:3] - axes[3]).T, mesh[1]


def rows(vertices):
    return {tuple(each) for each in vertices.tolist()}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("height", "is_relief"), [(4, True), (8.5, True), (12, False)])
def test_thicken_tells_relief_from_a_fin(device, height, is_relief, seed):
    ridge, pin = box((-20, -18, 4), (-17, 18, 8 + height)), box((-2, -2, 4), (1, 1, 8 + height))
    original = solid(device, SLAB, FIN, ridge, pin, seed=seed)
    before, after = upright(original, seed), upright(original.thicken(10), seed)
    assert contains(after, [[21.6, 0, 10], [30.9, 0, 10], [21.6, 0, 35]]).all()
    assert not contains(after, [[21, 0, 25], [31.6, 0, 25]]).any()
    assert (rows(after[0][after[0][:, 0] < 15]) == rows(before[0][before[0][:, 0] < 15])) == is_relief
    assert (contains(after, [[-23, 0, 10], [4, -0.5, 10]]) != is_relief).all()


@pytest.mark.parametrize(
    ("parts", "probe"),
    [
        ([SLAB, moved(SLAB, (0, 0, 22)), moved(rod(1.5, 6), (0, 0, 11))], (4.3, 0, 11)),
        (
            [box((-30, -30, -8), (30, 30, 8)), flipped(box((-6, -6, -5), (6, 6, 5)))],
            (0, 0, 10.5),
        ),
        ([SLAB, box((-20, -10, 4), (-17, 10, 13)), box((-20, -10, 11), (20, 10, 13))], (10, 0, 16.5)),
        ([SLAB, box((-5, -5, 11), (5, 5, 13))], (0, 0, 16.5)),
        (
            [SLAB, *(box((x, -1.5, 4), (x + 3, 1.5, 14)) for x in (-19, 16)), box((-19, -1.5, 11), (19, 1.5, 14))],
            (0, 0, 17),
        ),
    ],
    ids=["short neck", "thin spot", "flap", "loose plate", "handle"],
)
def test_walls_that_are_near_thick_parts_are_no_relief(device, parts, probe):
    assert contains(upright(solid(device, *parts).thicken(10)), [probe])


@pytest.mark.parametrize(("step", "radius"), [("close", 2), ("close", 9), ("open", 2), ("open", 9)])
def test_what_the_ball_touches_stays_exactly(device, step, radius):
    ball = LevelSet.from_mesh(*sphere(25.3, points=20_000), 1, device=device)
    assert np.array_equal(getattr(ball, step)(radius).to_mesh()[0], ball.to_mesh()[0])


@pytest.mark.parametrize("kind", ["level set", "weights"])
@pytest.mark.parametrize(("step", "size"), [("open", 4), ("close", 6), ("thicken", 12)])
def test_masks_limit_the_step(device, step, size, kind):
    original = solid(device, SLAB, FIN, *BLOCKS)
    painted = plane(100)[0] * 50, plane(100)[1]
    masks = {
        "level set": solid(device, box((-60, -60, -60), (60, 0, 60))),
        "weights": (*tilted(painted), (painted[0][:, 1] < 0) * 1.0),
    }
    apply = getattr(original, step)
    before, whole, masked = map(upright, (original, apply(size), apply(size, mask=masks[kind])))
    assert (len(shell_volumes(masked)), genus(masked)) == (1, 0)
    assert rows(masked[0][masked[0][:, 1] > 1.8]) == rows(before[0][before[0][:, 1] > 1.8])
    assert distances(masked[0][masked[0][:, 1] < -10], whole).max() < 0.3
    assert distances(whole[0][whole[0][:, 1] < -10], masked).max() < 0.3


def test_the_edge_of_a_mask_is_a_slope_and_half_a_weight_goes_half_way(device):
    sheet = LevelSet.from_shape("box", 1, size=(90, 60, 2.4), device=device)
    x, y, z = sheet.thicken(30, mask={"type": "box", "size": 100, "center": (50, 0, 0)}).to_mesh()[0].T
    on_top = (abs(y) < 10) & (z > 0) & (abs(x) < 35)
    assert (z[on_top] < 1.3 + x[on_top].clip(0) * 1.1 + 1).all()
    assert z[on_top & (x > 17)] == pytest.approx(15, abs=0.1)
    x, y, z = sheet.thicken(30, mask=(*box((-50,) * 3, (50,) * 3), np.full(8, 0.5))).to_mesh()[0].T
    assert abs(z[np.hypot(x, y) < 20]) == pytest.approx(8.1, abs=0.1)


def test_a_masked_opening_may_remove_all_that_it_covers(device):
    sheet = LevelSet.from_shape("box", 1, size=(60, 40, 3), device=device)
    mesh = sheet.open(5, mask={"type": "box", "size": 100, "center": (50, 0, 0)}).to_mesh()
    assert_solid(mesh)
    assert len(shell_volumes(mesh)) == 1
    assert 0 < mesh[0][:, 0].max() < 3
    assert sheet.open(5, mask={"type": "box", "center": (0, 0, 99)}).volume == sheet.volume


def test_a_ragged_mask_leaves_no_crumbs(device):
    vertices, faces = plane(24)
    weights = np.where(np.random.default_rng(0).random(len(vertices)) < 0.8, 1, 0.01)  # What has none must stay.
    weights[vertices[:, 0] < -0.7] = 0
    sheet = LevelSet.from_shape("box", 1, size=(90, 90, 2.4), device=device)
    mesh = sheet.open(3, mask=(vertices * 48, faces, weights)).to_mesh()
    assert_solid(mesh)
    assert min(shell_volumes(mesh)) > 40


MASKED_STEPS = {
    "open": lambda solid, mask: solid.open(3, mask=mask),
    "close": lambda solid, mask: solid.close(3, mask=mask),
    "thicken": lambda solid, mask: solid.thicken(6, mask=mask),
    "grow": lambda solid, mask: solid.offset(1, mask=mask),
    "shrink": lambda solid, mask: solid.offset(-1, mask=mask),
    "smooth": lambda solid, mask: solid.smooth(mask=mask),
}


@pytest.mark.parametrize("step", MASKED_STEPS)
def test_small_islands_and_cavities_stay_where_the_weight_is_zero(device, step):
    x, y, z = np.indices((64, 40, 40)) - 20
    slab = np.maximum.reduce([abs(x - 12) - 28.5, abs(y) - 16.5, abs(z + 8) - 7.5])
    values = np.minimum(slab, np.maximum.reduce([abs(x + 8) - 1.3, abs(y) - 9.5, abs(z) - 12.5]))  # With a fin.
    for place in 4, 12, 30:
        for side, radius in (-10, 0.7), (0, 1.2), (10, 2.2):
            values = np.minimum(values, np.sqrt((x - place) ** 2 + (y - side) ** 2 + (z - 8) ** 2) - radius)
            values = np.maximum(values, radius - np.sqrt((x - place) ** 2 + (y - side) ** 2 + (z + 8) ** 2))
    original = LevelSet.from_dense(values.T, 1, device=device)
    before = original.to_mesh()
    after = MASKED_STEPS[step](original, {"type": "box", "size": 100, "center": (-29, 20, 20)}).to_mesh()
    assert_solid(after)
    assert len(shell_volumes(before)) == 19
    assert rows(before[0]) != rows(after[0])
    assert rows(before[0][before[0][:, 0] > 23]) == rows(after[0][after[0][:, 0] > 23])


def test_a_scrap_of_weight_zero_stays_though_all_around_it_goes(device):
    vertices, faces = plane(60)
    weights = np.linalg.norm(vertices, axis=1) * 30 > 2
    sheet = LevelSet.from_shape("box", 1, size=(40, 40, 2.4), device=device)
    before, after = sheet.to_mesh()[0], sheet.open(3, mask=(vertices * 30, faces, weights)).to_mesh()[0]
    assert rows(before[np.hypot(*before.T[:2]) < 0.8]) <= rows(after)
    assert abs(after).max() < 6
