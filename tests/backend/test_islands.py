"""Cavities, islands and hollowing."""

import numpy as np
import pytest
from checks import assert_solid, contains, distances, genus, shell_volumes, volume
from scipy import ndimage
from shapes import box, flipped, joined, sphere, tilted

from voxelsmith.backend import LevelSet, VoxelsmithError


def noise(seed):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(30, 25, 28)), 0.8) > 0.15 * (seed % 3 - 1)


def occupancy(level_set, like):
    return level_set.sample(np.indices(like.shape).reshape(3, -1).T[:, ::-1]).reshape(like.shape) < 0


@pytest.mark.parametrize("seed", range(6))
def test_pieces_of_noise_agree_with_scipy(device, seed):
    """Blocks of 2 x 2 x 2 that touch only by whole faces leave no doubt about what is connected."""
    cells = ndimage.binary_dilation(
        noise(seed)[::3, ::3, ::3].repeat(4, 0).repeat(4, 1).repeat(4, 2), np.ones((2, 2, 2))
    )
    level_set = LevelSet.from_dense(cells, 1, device=device)
    assert np.array_equal(occupancy(level_set.fill_cavities(), cells), ndimage.binary_fill_holes(cells))
    labels, count = ndimage.label(cells)
    islands = level_set.split_islands()
    assert len(islands) == count
    for island in islands[:4]:
        assert_solid(island.to_mesh())
        found = occupancy(island, cells)
        assert np.array_equal(found, labels == labels[found][0])


def test_nested_islands(device):
    mesh = joined(sphere(), flipped(sphere(0.9)), sphere(0.75), flipped(sphere(0.2)), sphere(0.1, (9000, 0, 0)))
    level_set, unit = LevelSet.from_mesh(*mesh, 0.02, device=device), volume(sphere())

    def shells(each):
        return (shell_volumes(each.to_mesh()) / unit).round(2).tolist()

    assert shells(level_set.fill_cavities()) == [1, 0]
    assert [shells(each) for each in level_set.split_islands()] == [[0.42, -0.01], [1, -0.73], [0]]
    assert shells(level_set.remove_islands()) == [1, -0.73, 0.42, -0.01]
    assert shells(level_set.remove_islands(0.3 * unit)) == [0.42, -0.01]
    assert level_set.remove_islands().repairs.islands_removed == 1
    with pytest.raises(VoxelsmithError, match="empty"):
        level_set.remove_islands(100)


def test_seal_shuts_narrow_tunnels(device):
    angles = np.random.default_rng(0).uniform(0, 180, (5, 3)).tolist()
    tunnels = [{"type": "cylinder", "radius": 0.015, "height": 3, "rotation": each} for each in angles]
    shell = LevelSet.from_shape("sphere", 0.01, device=device).difference({"type": "sphere", "radius": 0.97}, *tunnels)
    assert genus(shell.to_mesh()) == genus(shell.fill_cavities().to_mesh()) == 9
    mesh = shell.fill_cavities(seal=0.06).to_mesh()
    assert_solid(mesh)
    assert (len(shell_volumes(mesh)), genus(mesh)) == (1, 0)
    assert np.mean(abs(np.linalg.norm(mesh[0], axis=1) - 1) > 0.0025) < 0.002


def test_seal_leaves_creases_and_wide_openings(device):
    jar = LevelSet.from_shape("box", 0.025, device=device).difference(
        {"type": "box", "size": 1.4},
        {"type": "cylinder", "radius": 0.08, "center": [0, 0, 1]},
        {"type": "box", "size": [3, 0.06, 0.3], "center": [0, 0, -1]},
    )
    assert jar.fill_cavities(seal=0.1).volume == jar.volume
    sealed = jar.fill_cavities(seal=0.25).to_mesh()
    assert contains(sealed, [[0, 0, 0], [0.68, 0.68, 0.68], [0, 0, 0.85], [0, 0, -0.93]]).tolist() == [1, 1, 1, 0]


def test_hollow_leaves_a_true_wall(device):
    source = tilted(joined(box(), sphere(0.8, (1, 0, 0))))
    solid = LevelSet.from_mesh(*source, 0.025, device=device)
    outer, mesh = solid.to_mesh(), solid.hollow(0.2).to_mesh()
    assert_solid(mesh)
    assert np.sign(shell_volumes(mesh)).tolist() == [1, -1]
    depths = distances(mesh[0][::5], outer)
    misses = abs(depths[depths > 1e-6] - 0.2) / 0.025
    assert np.quantile(misses, 0.8) < 0.1
    assert misses.max() < 1.1  # At sharp edges, which both shells round.
    with pytest.raises(VoxelsmithError, match="thick enough"):
        solid.hollow(1.2)


@pytest.mark.parametrize("infill", ["none", "gyroid"])
@pytest.mark.parametrize("drains", [[(0, 0, -21)], "lowest"])
def test_no_pocket_stays_sealed_with_a_drain(device, drains, infill):
    neck = {"type": "cylinder", "radius": 1.5, "height": 20, "center": [20, 0, 0], "rotation": [0, 90, 0]}
    solid = LevelSet.from_shape("sphere", 0.4, radius=20, device=device).union(
        neck, {"type": "sphere", "radius": 4, "center": [30, 0, 0]}
    )
    assert len(shell_volumes(solid.hollow(2).to_mesh())) == 3
    result = solid.hollow(2, drains, infill, infill_density=0.25)
    mesh, void = result.to_mesh(), 4 / 3 * np.pi * 18**3
    assert_solid(mesh)
    assert len(shell_volumes(mesh)) == 1
    assert contains(mesh, [[30, 0, 0], [0, 0, -19], [0, 0, 19]]).tolist() == [True, False, True]
    assert solid.volume - result.volume == pytest.approx(void * (0.75 if infill == "gyroid" else 1), rel=0.03)
    assert "sealed pocket" in result.repairs.phrases()[0]


def test_each_island_gets_its_lowest_drain(device):
    pair = LevelSet.from_mesh(*joined(box(), box((2, -1, -1), (4, 1, 1))), 0.05, device=device)
    mesh = pair.hollow(0.2, "lowest", down=(0, 1, 0)).to_mesh()
    assert (shell_volumes(mesh) < 4).tolist() == [True, True]
    assert not contains(mesh, [[0, 0.9, 0], [3, 0.9, 0]]).any()


@pytest.mark.parametrize("extra", [[], [flipped(box((15,) * 3, (20,) * 3))]], ids=["solid", "with a cavity"])
def test_exterior_is_kept(device, extra):
    cube = tilted(box((0, 0, 0), (40, 40, 40)))
    solid = LevelSet.from_mesh(*joined(cube, *map(tilted, extra)), 0.4, device=device)
    vertices, faces = mesh = solid.hollow(3, keep_exterior=True).to_mesh()
    assert_solid(mesh)
    assert np.array_equal(vertices[faces[:12]], cube[0][cube[1]].astype(np.float32))
    assert shell_volumes(mesh) == pytest.approx([64_000, 24_696 - 64_000], rel=0.002)


def test_a_drain_spares_the_opposite_wall(device):
    slab = LevelSet.from_shape("box", 0.25, size=(30, 30, 5.1), device=device).hollow(2, "lowest", drain_diameter=6)
    assert contains(slab.to_mesh(), [[0, 0, -1.5], [2.5, 0, -1.5], [0, 0, 0.8]]).tolist() == [False, False, True]


@pytest.mark.parametrize(("shape", "diameter"), [("sphere", 10), ("sphere", 14), ("cylinder", 10)])
def test_a_wide_drain_in_a_curved_wall_has_its_full_width(device, shape, diameter):
    solid = LevelSet.from_shape(
        shape, 0.25, radius=10, **({"height": 30} if shape == "cylinder" else {}), device=device
    )
    mesh = solid.hollow(2, [(10, 0, 0)], drain_diameter=diameter).to_mesh()
    axis = np.linspace((0, 0, 0), (12, 0, 0), 60)
    assert 2 * distances(axis, mesh).min() == pytest.approx(diameter, abs=0.1)
    assert contains(mesh, [[-8.2, 0, 0]])


def test_each_drain_may_have_its_own_diameter(device):
    cube = LevelSet.from_shape("box", 0.05, device=device)
    drains = [(0, 0, 1), {"at": "lowest", "diameter": 0.9}, {"at": np.array([1, 0, 0]), "diameter": 0.2}]
    sealed, drained = cube.hollow(0.2), cube.hollow(0.2, drains, drain_diameter=0.5)
    assert sealed.volume - drained.volume == pytest.approx(0.2 * np.pi / 4 * (0.5**2 + 0.9**2 + 0.2**2), rel=0.03)
    assert (sealed.repairs.void_is_sealed, drained.repairs.void_is_sealed) == (True, False)
    with pytest.raises(VoxelsmithError, match=r"drain_diameter to be at least 0\.1"):
        cube.hollow(0.2, {"at": "lowest", "diameter": 0.05})
    with pytest.raises(VoxelsmithError, match="wider than the whole model"):
        cube.hollow(0.2, "lowest", drain_diameter=5)
