"""Kernels whose shortcuts no whole job shows, against slow and plain answers."""

import numpy as np
import pytest
import warp as wp
from scipy import ndimage
from scipy.spatial import KDTree
from shapes import box, joined, sphere, tilted

from voxelsmith.backend import LevelSet, Voxels
from voxelsmith.backend.tools.components import fill_cavities
from voxelsmith.backend.tools.morphology import cell_surface
from voxelsmith.kernels.contour.flood import nearest_known
from voxelsmith.kernels.contour.half_edges import build_half_edges
from voxelsmith.kernels.core.arrays import empty, read_back, upload
from voxelsmith.kernels.core.launch import OPTIONS, SizedKernel, launch, owned_slabs
from voxelsmith.kernels.distance.points import are_in_range, leaf_search
from voxelsmith.kernels.distance.triangles import index_triangles, measure_triangles
from voxelsmith.kernels.grid.grid import new_masks, signs_of
from voxelsmith.kernels.spatial.fixed_point import UNIT, make_triangles
from voxelsmith.kernels.spatial.point_bvh import PointBvh

wp.set_module_options(OPTIONS | {"max_unroll": 8})


def nested_boxes(rng):
    """Return cells with walls, islands and voids, some so large that whole leaves in them are not stored."""
    cells = np.zeros((64, 64, 96), bool)
    for _ in range(3):
        low, high = rng.integers(0, 14, 3), cells.shape - rng.integers(0, 14, 3)
        for depth in range(rng.integers(2, 6)):
            cells[*map(slice, low, high)] = depth % 2 == 0
            low, high = low + rng.integers(1, 7, 3), high - rng.integers(1, 7, 3)
    for corner in rng.integers(0, 52, (4, 3)):
        cells[*map(slice, corner, corner + 12)] = rng.random((12, 12, 12)) < 0.7
    return cells


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("largest", [np.inf, 3])
def test_cavities_are_filled_unless_spared_or_large(device, seed, largest):
    rng = np.random.default_rng(seed)
    cells = np.pad(nested_boxes(rng), 1)
    labels, count = ndimage.label(~cells)
    is_spared = rng.random(count + 1) < 0.3
    is_filled = ~is_spared & (np.bincount(labels.ravel()) <= largest)
    is_spared[:2] = is_filled[:2] = False  # The solid, and the outside.
    corner = rng.integers(-70, 0, 3)
    solid, spared = (
        Voxels.from_cells(np.argwhere(each) + corner, device=device).grid for each in (cells, is_spared[labels])
    )
    filled, found = fill_cavities(cell_surface(solid), spared, largest)
    samples = upload(np.argwhere(np.ones_like(cells)) + corner, wp.vec3i, filled.device)
    assert np.array_equal(read_back(signs_of(filled.grid, samples)), (cells | is_filled[labels]).ravel())
    assert found == is_filled.sum() > 0


def test_the_flood_finds_a_near_quad_on_the_same_shell(device):
    mesh = joined(box((-20, -20, -5), (20, 20, 5)), sphere(4, (0, 0, 12)))
    half_edges = build_half_edges(LevelSet.from_mesh(*mesh, 1, device=device).result.surface.crossings)
    points = read_back(half_edges.positions)[read_back(half_edges.corners)[::4]]
    is_ball = points[:, 2] > 6.5
    is_cap = ~is_ball & (points[:, 2] > 4) & (np.hypot(*points[:, :2].T) < 15)
    missing = np.flatnonzero(is_ball | is_cap)
    nearest = nearest_known(half_edges, missing)
    assert np.array_equal(nearest < 0, is_ball[missing])
    cap, seeds = points[is_cap], nearest[nearest >= 0]
    assert not np.isin(seeds, missing).any()
    least = KDTree(points[~is_ball & ~is_cap & (points[:, 2] > 0)]).query(cap)[0]
    assert (np.linalg.norm(points[seeds] - cap, axis=1) - least).max() < 2


@SizedKernel
def _nearest_kernel(slabs):
    samples, nearest_in_leaf = 64 * slabs, leaf_search(slabs)

    def nearest(first: int, span: int, bvh: PointBvh, origins: wp.array[wp.vec3], found: wp.array2d[int]):
        leaf, x_start, x_stop = owned_slabs(first + wp.tid(), span)
        squares = wp.zeros(samples, dtype=float)[:]
        closest = wp.zeros(samples, dtype=int)[:]
        nearest_in_leaf(squares, closest, bvh, origins[leaf], x_start, x_stop, 1e4, 0.0)
        for sample in range(x_start * 64, x_stop * 64):
            found[leaf, sample] = closest[sample - x_start * 64]

    return nearest


@pytest.fixture
def ball(device):
    """From near its middle, thousands of crossings are about as near as each other."""
    return LevelSet.from_mesh(*tilted(joined(sphere(30), box((25, 0, 0), (60, 9, 9)))), 1, device=device).result.surface


@pytest.mark.parametrize("span", [1, 8])
def test_each_sample_of_a_leaf_finds_its_nearest_crossing(ball, span):
    rng, device = np.random.default_rng(0), ball.device
    origins = 8 * np.concatenate(
        [[[0, 0, 0], [-1, -1, -1]], rng.integers(-6, 6, (20, 3)), rng.integers(-300, 300, (5, 3))]
    )
    found = empty((len(origins), 512), wp.int32, device)
    launch(_nearest_kernel(span), len(origins) * 8 // span, span, ball.bvh, upload(origins, wp.vec3, device), found)
    points = read_back(ball.bvh.points).astype(float)
    samples = origins[:, None] + np.indices((8, 8, 8)).reshape(3, -1).T
    distances = np.linalg.norm(points[read_back(found)] - samples, axis=2)
    assert np.allclose(distances, KDTree(points).query(samples)[0], rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize(("low", "high"), [(-3, 3), (4, 9), (-12, -5), (0, 2), (-2, 0), (-50, 50)])
def test_a_range_holds_the_points_whose_signed_distances_lie_in_it(ball, low, high):
    samples, device = np.random.default_rng(0).integers(-45, 45, (3000, 3)), ball.device
    is_inside = read_back(signs_of(ball.grid, upload(samples, wp.vec3i, device)))
    exact = KDTree(read_back(ball.bvh.points)).query(samples)[0] * np.where(is_inside, -1, 1)
    found = read_back(are_in_range(ball.bvh, ball.grid, upload(samples, wp.vec3, device), low, high))
    is_clear = np.minimum(abs(exact - low), abs(exact - high)) > 1e-3
    assert np.array_equal(found[is_clear], ((low < exact) & (exact < high))[is_clear])


def test_a_needle_is_as_far_as_its_long_side(device):
    """Its short side is one step of fixed point, square to the base, where rounding may put the apex beyond that."""
    rng, device = np.random.default_rng(0), wp.get_device(device)
    for _ in range(40):
        end = rng.integers(-60 * UNIT, 60 * UNIT, 3) * (1, 1, rng.integers(2)) / UNIT
        step = np.eye(3)[abs(end).argmin()] / UNIT * rng.integers(2)
        corners = np.array([[0, 0, 0], end, end + step])
        bins = index_triangles(make_triangles(corners, np.array([[0, 1, 2]]), device), 3)
        count = len(bins.coords)
        found = read_back(measure_triangles(bins, bins.coords, new_masks(count, device), 3))[:count].reshape(-1, 512)
        samples = read_back(bins.coords)[:, None] * 8 + np.indices((8, 8, 8)).reshape(3, -1).T
        feet = (samples @ end / (end @ end)).clip(0, 1)[..., None] * end
        assert abs(found - np.linalg.norm(samples - feet, axis=2).clip(max=3)).max() < 0.01
