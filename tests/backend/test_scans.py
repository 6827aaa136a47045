"""Seeded property tests: dense scans with holes and stray faces come back with their volume, and close smoothly."""

import igl
import numpy as np
import pytest
from checks import assert_solid, shell_volumes, volume
from scipy.spatial import KDTree
from shapes import flipped, lathe, sphere, tilted, torus, uv_sphere, without

from voxelsmith.backend import LevelSet

H = 0.04


def lumpy(mesh):
    x, y, z = mesh[0].T
    return mesh[0] * (1 + 0.12 * np.sin(4 * x + 1) * np.cos(3 * y) + 0.01 * np.sin(30 * z) * np.sin(25 * x))[
        :, None
    ], mesh[1]


SCANS = lumpy(sphere(points=50_000)), lumpy(torus(0.9, 0.4, 300))


def thinned(mesh, random):
    return mesh[0], mesh[1][random.random(len(mesh[1])) > 0.01]


def punched(mesh, random, count, radius, raggedness):
    centres = mesh[0][mesh[1]].mean(axis=1)
    distances = KDTree(random.choice(centres, count)).query(centres)[0]
    return mesh[0], mesh[1][distances > radius * (1 + raggedness * random.uniform(-1, 1, len(centres)))]


def ragged(mesh, random):
    return punched(mesh, random, 20, 0.15, 0.5)


def pinholed(mesh, random):
    return punched(mesh, random, 200, H, 0)


def strayed(mesh, random, count=200):
    near = KDTree(mesh[0]).query(random.choice(mesh[0], count), 9)[1]
    return mesh[0], np.concatenate([mesh[1], random.permuted(near, axis=1)[:, :3]])


def shifted(mesh, random):
    """Take some faces off their vertices, by up to half a voxel."""
    is_loose = random.random(len(mesh[1])) < 0.01
    corners = mesh[0][mesh[1][is_loose]] + random.uniform(-0.3 * H, 0.3 * H, (is_loose.sum(), 1, 3))
    loose = len(mesh[0]) + np.arange(corners.size // 3).reshape(-1, 3)
    return np.concatenate([mesh[0], corners.reshape(-1, 3)]), np.concatenate([mesh[1][~is_loose], loose])


def doubled(mesh, random):
    return mesh[0], np.concatenate([mesh[1], flipped((None, random.choice(mesh[1], len(mesh[1]) // 20)), 0.5)[1]])


def turned(mesh, random):
    return flipped(mesh, random.choice([0.02, 0.5, 0.8]), random.integers(100))


def remeshed(mesh, device, size=H, **options):
    result = LevelSet.from_mesh(*mesh, size, device=device, **options).to_mesh()
    assert_solid(result)
    return result


@pytest.mark.parametrize("seed", range(18))
def test_a_damaged_scan_has_its_volume_at_any_voxel_size(device, seed):
    random = np.random.default_rng(seed)
    mesh = whole = SCANS[seed % 2]
    if seed % 4 in (0, 3):
        base = 0.7 * whole[0][:, 2].min()
        mesh = without(mesh, lambda centres: centres[:, 2] < base)
        whole = np.maximum(whole[0], (-9, -9, base)), whole[1]
    mesh = (thinned, ragged, pinholed)[seed % 3](mesh, random)
    for damage in (strayed, shifted, doubled, turned):
        if seed > 5 and random.random() < 0.5:
            mesh = damage(mesh, random)
    for size in (H, 0.015 if seed % 5 < 2 else 0.07):
        volumes = shell_volumes(remeshed(tilted(mesh, seed), device, size))
        assert volumes[0] == pytest.approx(volume(whole), rel=0.02)
        assert volumes.min() > 0


@pytest.mark.parametrize("damage", [thinned, ragged, pinholed])
def test_a_scan_that_is_inside_out_is_no_room(device, damage):
    mesh = damage(flipped(without(SCANS[0], lambda centres: centres[:, 2] < -0.8)), np.random.default_rng(0))
    assert volume(remeshed(mesh, device)) == pytest.approx(
        volume((SCANS[0][0].clip((-9, -9, -0.8)), SCANS[0][1])), rel=0.02
    )


@pytest.mark.parametrize("surfaces", ["auto", "solid"])
@pytest.mark.parametrize("seed", range(10))
def test_stray_faces_do_not_empty_a_ball(device, seed, surfaces):
    random, ball = np.random.default_rng(seed), sphere(points=642)
    mesh = strayed((ball[0], random.permutation(ball[1])[1:]), random, 3 + 2 * seed)
    assert shell_volumes(remeshed(mesh, device, 0.02, surfaces=surfaces)) == pytest.approx([volume(ball)], rel=0.01)


def wavy(points):
    ball = sphere(points=points)
    return without(ball, lambda p: np.arccos(p[:, 2]) < 0.6 + 0.15 * np.sin(5 * np.arctan2(p[:, 1], p[:, 0])))


@pytest.mark.parametrize("holes", ["auto", "smooth"])
@pytest.mark.parametrize("points", [2000, 40_000])
def test_a_wavy_hole_in_a_ball_closes_round(device, holes, points):
    assert np.linalg.norm(remeshed(wavy(points), device, 0.02, holes=holes)[0], axis=1) == pytest.approx(1, abs=0.01)


def test_flat_holes_are_flat(device):
    assert remeshed(wavy(2000), device, holes="flat")[0][:, 2].max() < 0.93


@pytest.mark.parametrize(
    "mesh",
    [uv_sphere(top=np.arccos(-0.7)), without(sphere(points=20_000), lambda centres: centres[:, 2] > 0.7)],
    ids=["exact", "jagged"],
)
def test_a_flat_cut_stays_flat_unless_asked(device, mesh):
    assert remeshed(mesh, device)[0][:, 2].max() == pytest.approx(0.7, abs=0.02)
    assert remeshed(mesh, device, holes="smooth")[0][:, 2].max() == pytest.approx(1, abs=0.02)


def test_a_hole_in_a_cylinder_follows_it(device):
    vertices, faces = lathe([0, 1, 1, 0], [-1, -1, 1, 1], 48)
    mesh = without(
        igl.upsample(vertices, faces.astype(np.int64), 4),
        lambda p: (p[:, 0] > 0) & (np.hypot(p[:, 1], p[:, 2]) < 0.4 + 0.1 * np.sin(3 * np.arctan2(p[:, 1], p[:, 2]))),
    )
    result = remeshed(mesh, device, 0.02)[0]
    assert np.hypot(*result[abs(result[:, 2]) < 0.8, :2].T) == pytest.approx(1, abs=0.02)
