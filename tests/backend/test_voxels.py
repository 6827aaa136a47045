"""Sets of cells, against SciPy, trimesh, Open3D and exact arithmetic."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest
import trimesh.voxel.ops
import warp as wp
from checks import contains, volume
from scipy import ndimage
from shapes import box, data_file, flipped, joined, sphere, tilted, torus, without

from voxelsmith.backend import LevelSet, Voxels, VoxelsmithError
from voxelsmith.kernels.core.launch import shuffled

CORNERS = [(0, 0, 0), (-21, -13, -30), (4085, -4110, 120)]  # Across the borders of leaves and of both kinds of node.
RANKS = {6: 1, 18: 2, 26: 3}


def blobs(seed, size=40, padding=0):
    """Give noise in one half and thick shapes, with whole leaves inside, in the other."""
    random = np.random.default_rng(seed)
    values = ndimage.gaussian_filter(random.normal(size=(size, size + 3, size + 7)), 5) > -0.004
    values[: size // 4] = random.random(values[: size // 4].shape) < random.uniform(0.1, 0.9)
    return np.pad(values, padding)


def assert_same(voxels, values, corner=(0, 0, 0)):
    assert np.array_equal(voxels.cells(), np.argwhere(values) + corner)
    assert len(voxels) == values.sum()
    mesh = voxels.to_mesh()
    assert (volume(mesh) if len(mesh[1]) else 0) == pytest.approx(values.sum() * voxels.voxel_size**3)


def meets(triangle, cell):
    """Clip a triangle to a closed cell, in fractions."""
    polygon = [[Fraction(each) for each in corner] for corner in triangle]
    for axis, side in product(range(3), (0, 1)):
        depths = [(each[axis] - cell[axis] - side) * (1 - 2 * side) for each in polygon]
        kept = []
        for a, b, p, q in zip(depths, depths[1:] + depths[:1], polygon, polygon[1:] + polygon[:1], strict=True):
            kept += [p] * (a >= 0)
            kept += [[u + (v - u) * a / (a - b) for u, v in zip(p, q, strict=True)]] if a * b < 0 else []
        polygon = kept
    return bool(polygon)


@pytest.mark.parametrize("seed", range(24))
def test_a_triangle_sets_exactly_the_cells_that_it_meets(device, seed):
    random = np.random.default_rng(seed)
    triangle = random.uniform(-5, 5, (3, 3)) * random.choice([0.2, 1]) + 8 * random.integers(-1, 2, 3)
    if seed % 2:  # Corners on cell borders make ties, and sometimes no area.
        triangle = np.rint(triangle * (seed % 4 // 2 + 1)) / (seed % 4 // 2 + 1)
    if seed % 8 == 7:
        triangle[2] = triangle[1]
    spans = (range(int(np.floor(each.min())) - 1, int(np.floor(each.max())) + 2) for each in triangle.T)
    expected = [list(cell) for cell in product(*spans) if meets(triangle.tolist(), cell)]
    assert Voxels.from_mesh(triangle, [[0, 1, 2]], 1, origin=(0, 0, 0), device=device).cells().tolist() == expected


def test_defaults_and_cells_are_those_of_open3d():
    open3d = pytest.importorskip("open3d", exc_type=ImportError)
    vertices, faces = tilted(torus(segments=24))
    ours = Voxels.from_mesh(vertices, faces)
    mesh = open3d.geometry.TriangleMesh(open3d.utility.Vector3dVector(vertices), open3d.utility.Vector3iVector(faces))
    theirs = open3d.geometry.VoxelGrid.create_from_triangle_mesh(mesh, ours.voxel_size)
    assert ours.voxel_size == pytest.approx(np.linalg.norm(np.ptp(vertices, axis=0)) / 100)
    assert ours.origin == pytest.approx(theirs.origin)
    assert ours.cells().tolist() == sorted(each.grid_index.tolist() for each in theirs.get_voxels())


def test_a_solid_is_its_filled_surface(device):
    mesh = tilted(torus())
    values, corner = Voxels.from_mesh(*mesh, 0.05, device=device).to_dense()
    assert_same(Voxels.from_mesh(*mesh, 0.05, solid=True, device=device), ndimage.binary_fill_holes(values), corner)


def test_a_solid_closes_holes_and_keeps_cavities():
    holed = Voxels.from_mesh(*without(sphere(), lambda centres: centres[:, 2] > 0.8), 0.05, solid=True)
    hollow = Voxels.from_mesh(*joined(sphere(), flipped(sphere(0.5))), 0.05, solid=True)
    assert holed.contains([(0, 0, 0), (0, 0, 0.7), (0, 0, 1)]).tolist() == [True, True, False]
    assert hollow.contains([(0, 0, 0), (0, 0, 0.7)]).tolist() == [False, True]


@pytest.mark.parametrize("corner", CORNERS, ids=str)
def test_cells_and_arrays_come_back(device, corner):
    values = blobs(0)
    cells = np.argwhere(values) + corner
    shuffled_twice = np.random.default_rng(0).permutation(np.concatenate([cells, cells[::3]]))
    for voxels in (
        Voxels.from_cells(shuffled_twice, 0.5, device=device),
        Voxels.from_dense(values, 0.5, corner=corner, device=device),
    ):
        assert_same(voxels, values, corner)
        dense, first = voxels.to_dense()
        assert np.array_equal(np.argwhere(dense) + first, cells)
        assert dense.shape == tuple(np.ptp(cells, axis=0) + 1)
        assert np.array_equal(
            voxels.to_dense(np.add(corner, (3, -2, 5)), (9, 20, 1))[0], np.pad(values, 2)[5:14, :20, 7:8]
        )
        assert np.array_equal(voxels.contains_cells(np.argwhere(values | True) + corner), values.ravel())
        assert voxels.contains(voxels.centers() + 0.24).all()
        assert np.array_equal(voxels.cells_at(voxels.centers() - 0.25), cells)


@pytest.mark.parametrize("iterations", [0, 1, 2, 7, 9])
@pytest.mark.parametrize("connectivity", RANKS)
def test_morphology_is_scipys(device, connectivity, iterations):
    values, corner = blobs(iterations + connectivity, 48, padding=10), CORNERS[iterations % 3]
    voxels = Voxels.from_dense(values, corner=corner, device=device)
    structure = ndimage.generate_binary_structure(3, RANKS[connectivity])
    for ours, theirs in (("dilate", "dilation"), ("erode", "erosion"), ("closing",) * 2, ("opening",) * 2):
        expected = getattr(ndimage, f"binary_{theirs}")(values, structure, iterations) if iterations else values
        assert_same(getattr(voxels, ours)(connectivity=connectivity, iterations=iterations), expected, corner)
        if ours == "erode":
            assert_same(voxels.surface(connectivity, iterations), values & ~expected, corner)


def test_one_cell_grows_far_and_shrinks_back():
    cube = Voxels.from_cells([(7, -1, 8)]).dilate(26, 100)
    assert len(cube) == 201**3
    assert cube.erode(26, 100).cells().tolist() == [[7, -1, 8]]
    assert len(cube.erode(6, 10**12)) == 0


@pytest.mark.parametrize("seed", range(8))
def test_fills_are_scipys_and_trimeshs(device, seed):
    values, corner = blobs(seed), CORNERS[seed % 3]
    for shape in (values, np.pad(~values, 1, constant_values=True), values & ~ndimage.binary_erosion(values)):
        voxels = Voxels.from_dense(shape, corner=corner, device=device)
        assert_same(voxels.fill_cavities(), ndimage.binary_fill_holes(shape), corner)
        assert_same(voxels.fill_orthographic(), trimesh.voxel.ops.fill_orthographic(shape), corner)


@pytest.mark.parametrize("way", [(1, 0, 0), (0, 0, 1), (1, -1, 1)], ids=str)
def test_shells_far_apart_fill_without_their_box(way):
    shell = np.argwhere(np.pad(np.zeros((18, 18, 18), bool), 1, constant_values=True))
    voxels = Voxels.from_cells(np.concatenate([shell, shell + np.multiply(way, 200_000)]))
    for filled in (voxels.fill_cavities(), voxels.fill_orthographic()):
        assert len(filled) == 2 * 20**3
        assert filled.grid.count < 200
    with pytest.raises(VoxelsmithError, match="dense array"):
        voxels.union(Voxels.from_cells([(200_000, 200_000, 0)])).to_dense()


def test_sets(device):
    values = [blobs(seed) for seed in range(3)]
    a, b, c = (Voxels.from_dense(each, device=device) for each in values)
    assert_same(a.union(b, c), values[0] | values[1] | values[2])
    assert_same(a.intersection(b), values[0] & values[1])
    assert_same(a.difference(b, c), values[0] & ~values[1] & ~values[2])
    for other in (Voxels.from_dense(values[1], 2), Voxels.from_dense(values[1], origin=(0.5, 0, 0))):
        with pytest.raises(VoxelsmithError, match="lattices differ"):
            a.union(other)


@pytest.mark.parametrize(
    ("size", "origin"), [(1, (0.3, -5.2, 0.7)), (0.37, (0, 0, 0)), (2.6, (1.01, 0, -9)), (11.3, (0.1, 0, 0))]
)
def test_resampling_goes_by_cell_centres(device, size, origin):
    values = blobs(1, 30)
    cells = np.argwhere(np.ones((int(60 / size),) * 3)) - int(10 / size)
    old = np.floor((cells + 0.5) * size + origin).astype(int)
    is_within = ((old >= 0) & (old < values.shape)).all(axis=1)
    found = Voxels.from_dense(values, device=device).resample(size, origin=origin)
    assert np.array_equal(found.cells(), cells[is_within][values[tuple(old[is_within].T)]])


def test_corners_and_cubes():
    voxels = Voxels.from_dense(blobs(2, 12), 0.5, origin=(1, 2, 3), corner=(-5, -5, -5))
    corners, of_cells = voxels.corners()
    assert np.array_equal(corners[of_cells], voxels.cells()[:, None] + list(product((0, 1), repeat=3)))
    assert np.array_equal(corners, np.unique(corners, axis=0))
    whole, outer = voxels.to_mesh(inner_faces=True), voxels.to_mesh()
    middles, counts = np.unique(whole[0][whole[1]].mean(axis=1), axis=0, return_counts=True)
    assert np.array_equal(np.unique(outer[0][outer[1]].mean(axis=1), axis=0), middles[counts == 1])
    assert len(np.unique(outer[0], axis=0)) == len(outer[0])
    assert volume(whole) == pytest.approx(len(voxels) / 8)


def test_a_field_has_its_bounds():
    field, ends = Voxels.from_cells([(1, 2, 3), (2, 2, 3)], 0.5, origin=(10, 0, 0)).to_field(padding=2)
    assert (field.dtype, field.shape, np.argwhere(field).tolist()) == (np.float32, (6, 5, 5), [[2, 2, 2], [3, 2, 2]])
    assert ends.tolist() == [[9.75, 0.25, 0.75], [12.25, 2.25, 2.75]]


def test_level_sets_both_ways(device):
    mesh = tilted(box())
    voxels = Voxels.from_level_set(LevelSet.from_mesh(*mesh, 0.1, device=device))
    assert voxels.centers() / 0.1 == pytest.approx(np.rint(voxels.centers() / 0.1))
    assert contains(mesh, voxels.centers()).mean() > 0.999
    assert len(voxels) == pytest.approx(8000, rel=0.01)
    assert (voxels.to_level_set().sample(voxels.centers()) < 0).all()
    assert np.array_equal(Voxels.from_level_set(voxels.to_level_set()).cells(), voxels.cells())


@wp.kernel
def _look_up(volume: wp.uint64, cells: wp.array[wp.vec3i], found: wp.array[int]):
    cell = cells[wp.tid()]
    found[wp.tid()] = wp.volume_lookup_index(volume, cell[0], cell[1], cell[2])


def test_grid_order_is_that_of_the_volume(device):
    voxels = Voxels.from_dense(blobs(3), 0.1, origin=(1e5 + 0.1, 0, 0), corner=CORNERS[2], device=device)
    exported, cells = voxels.to_volume(), voxels.cells("grid")
    found = wp.empty(len(cells), int, device)
    wp.launch(_look_up, len(cells), [exported.id, wp.array(cells, wp.vec3i, device=device), found], device=device)
    assert np.array_equal(found.numpy(), np.arange(len(voxels)))
    assert np.array_equal(Voxels.from_volume(exported).union(voxels).cells(), voxels.cells())


@pytest.mark.parametrize("suffix", [".nvdb", ".vdb"])
@pytest.mark.parametrize("values", [blobs(4), np.zeros((1, 1, 1)), np.ones((1, 1, 1))], ids=["blobs", "empty", "one"])
def test_files_come_back(tmp_path, suffix, values):
    if suffix == ".vdb":
        pytest.importorskip("bpy")
    voxels = Voxels.from_dense(values, 0.3, origin=(1, 2, 3), corner=CORNERS[1])
    voxels.save(tmp_path / f"cells{suffix}")
    loaded = Voxels.load(tmp_path / f"cells{suffix}")
    assert loaded.centers() == pytest.approx(voxels.centers())
    assert loaded.origin == pytest.approx(voxels.origin)


def test_an_index_grid_from_warp():
    path = data_file("warp_index_grid.nvdb")
    expected = wp.Volume.load_from_nvdb(path.read_bytes(), "cpu").get_voxels().numpy()
    assert np.array_equal(Voxels.load(path).cells(), np.unique(expected, axis=0))


@pytest.mark.parametrize(
    "empty",
    [
        lambda: Voxels.from_cells([]),
        lambda: Voxels.from_points(np.empty((0, 3)), 1, origin=(0, 0, 0)),
        lambda: Voxels.from_mesh([], [], 1, origin=(0, 0, 0), solid=True),
        lambda: Voxels.from_dense(np.zeros((0, 4, 4))),
        lambda: Voxels.from_cells([(0, 0, 0)]).erode(),
    ],
)
def test_empty_grids_work_everywhere(empty):
    none, one = empty(), Voxels.from_cells([(1, 2, 3)])
    for name in ("dilate", "erode", "closing", "opening", "surface", "fill_cavities", "fill_orthographic", "resample"):
        assert getattr(none, name)().cells().shape == (0, 3)
    assert (len(none.union(one)), len(one.intersection(none)), len(one.difference(none))) == (1, 0, 1)
    assert (
        none.cells("grid").shape == none.centers().shape == none.to_mesh()[0].shape == none.corners()[0].shape == (0, 3)
    )
    assert none.to_mesh(inner_faces=True)[1].shape == (0, 4)
    assert none.to_dense()[0].size == none.to_field()[0].sum() == len(Voxels.from_volume(none.to_volume())) == 0
    assert none.contains([(0, 0, 0)]).tolist() == [False]


def test_the_order_of_threads_does_not_matter():
    def cells():
        voxels = Voxels.from_mesh(*tilted(torus()), 0.04)
        return voxels.closing(18, 2).fill_orthographic().resample(0.05).surface().fill_cavities().cells()

    expected = cells()
    with shuffled(0):
        assert np.array_equal(cells(), expected)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Voxels.from_cells([(0, 0, 0)]).dilate(8), "6, 18 or 26"),
        (lambda: Voxels.from_cells([(0, 0, 0)]).dilate(6, -1), "at least 0"),
        (lambda: Voxels.from_cells([(0, 0, 0)]).dilate(6, 10**6), "needs at least"),
        (lambda: Voxels.from_cells([(0, 0, 0)]).resample(1e-6), "voxel size"),
        (lambda: Voxels.from_cells([(0.5, 0, 0)]), "integers"),
        (lambda: Voxels.from_cells([(2**40, 0, 0)]), "limit"),
        (lambda: Voxels.from_cells([(0, 0, 0)], 0), "voxel_size"),
        (lambda: Voxels.from_points([(np.nan, 0, 0)]), "not finite"),
        (lambda: Voxels.from_mesh(*sphere(), 1e-6), "fits"),
        (lambda: Voxels.from_cells([(4_193_270, 0, 0)]).dilate(6, 7).dilate(6, 7), "reach over"),
        (lambda: Voxels.load("missing.nvdb"), "Cannot read"),
    ],
)
def test_refusals_name_their_cause(call, words):
    with pytest.raises(VoxelsmithError, match=words):
        call()
