"""Awkward meshes become the solids they stand for, with default settings."""

import igl
import numpy as np
import pytest
from checks import assert_solid, contains, distances, gaps, genus, samples_near, shell_volumes, signed_distances, volume
from scipy.spatial import KDTree
from shapes import (
    box,
    flipped,
    hull,
    joined,
    lathe,
    moved,
    patch,
    plane,
    rod,
    sphere,
    surface_points,
    tilted,
    torus,
    unwelded,
    uv_sphere,
    welded,
    without,
)

from voxelsmith.backend import LevelSet

H = 0.02
BALL = sphere()


@pytest.fixture
def solid(device):
    def remesh(mesh, size=H, **options):
        result = LevelSet.from_mesh(*mesh, size, device=device, **options).to_mesh()
        assert_solid(result)
        return result

    return remesh


def assert_shells(mesh, *volumes, rel=0.01):
    assert shell_volumes(mesh) == pytest.approx(volumes, rel=rel)


@pytest.mark.parametrize("size", [0.05, H, 0.008])
@pytest.mark.parametrize(
    ("mesh", "expected"),
    [
        (without(box(), lambda centres: centres[:, 2] > 0.99), 8),
        (uv_sphere(top=0.75 * np.pi), 4 * np.pi / 3 - np.pi * (1 - 0.5**0.5) ** 2 * (2 + 0.5**0.5) / 3),
        (uv_sphere(top=0.5 * np.pi), 2 * np.pi / 3),
        (lathe([0.5, 0.5], [-1, 1]), np.pi / 2),
        (lathe([1, 0], [0, 2]), 2 * np.pi / 3),
    ],
    ids=["box", "cut sphere", "hemisphere", "tube", "cone"],
)
def test_holes_are_closed(solid, mesh, expected, size):
    assert_shells(solid(tilted(mesh), size), expected, rel=0.02)


@pytest.mark.parametrize(
    "mesh",
    [
        flipped(BALL),
        flipped(BALL, 0.5),
        (BALL[0], np.concatenate([BALL[1], BALL[1][:, ::-1]])),
        joined(BALL, flipped(BALL)),
        joined(BALL, BALL),
        unwelded(joined(BALL, flipped(BALL))),
        flipped(without(BALL, lambda centres: abs(centres).max(axis=1) > 0.985), 0.5),
        unwelded(BALL),
        unwelded(BALL, 0.03 * H),
        flipped(unwelded(BALL, 0.03 * H), 0.5),
        (BALL[0], np.concatenate([BALL[1], [[0, 0, 1], [5, 5, 5], [3, 900, 3]]])),
        joined(BALL, (np.array([[2.0, 0, 0], [3, 0, 0], [4, 0, 0], [50, 50, 50]]), np.array([[0, 1, 2]]))),
    ],
    ids=[
        "inside out",
        "half flipped",
        "doubled back to back",
        "doubled on other vertices",
        "given twice",
        "doubled and unwelded",
        "holes and flips",
        "unwelded",
        "gaps",
        "gaps and flips",
        "collapsed faces",
        "a face without area and a loose vertex",
    ],
)
def test_damaged_sphere_is_the_sphere(solid, mesh):
    result = solid(mesh)
    assert_shells(result, volume(BALL))
    assert genus(result) == 0
    assert distances(result[0], BALL).max() < 0.8 * H


@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize("axis", range(3))
def test_a_cap_on_a_lattice_plane_stays_there(solid, axis, side):
    vertices = solid(without(box(), lambda centres: side * centres[:, axis] > 0.99), 1 / 16)[0]
    middle = vertices[abs(np.delete(vertices, axis, axis=1)).max(axis=1) < 0.8]
    assert abs(middle[:, axis]) == pytest.approx(1, abs=1e-3)


def test_t_junctions_are_stitched(solid):
    sides = [moved(plane(cells), (0, 0, 1)) for cells in (1, 2, 3, 5, 7, 4)]
    cube = joined(*((np.roll(v, n % 3, axis=1) * (1 - 2 * (n // 3)), f) for n, (v, f) in enumerate(sides)))
    assert_shells(solid(tilted(cube)), 8)


@pytest.mark.parametrize("pose", [lambda mesh: mesh, tilted], ids=["aligned", "tilted"])
@pytest.mark.parametrize("turn", [lambda mesh: mesh, flipped], ids=["outward", "one inside out"])
@pytest.mark.parametrize("weld", [lambda mesh: mesh, welded], ids=["apart", "welded"])
@pytest.mark.parametrize(
    ("other", "expected"),
    [(box((0, 0, 0), (2, 2, 2)), 15), (box((1, -1, -1), (2, 1, 1)), 12), (box((1, -0.5, -0.5), (2, 0.5, 0.5)), 9)],
    ids=["overlapping", "face to face", "standing on a face"],
)
def test_parts_unite_without_inner_walls(device, other, expected, weld, turn, pose):
    mesh = pose(weld(joined(box(), turn(other))))
    level_set = LevelSet.from_mesh(*mesh, 0.03, device=device)
    result = level_set.to_mesh()
    assert_solid(result)
    assert_shells(result, expected)
    assert genus(result) == 0
    on_wall = pose((np.random.default_rng(0).uniform((0.9, 0.25, 0.25), (1.1, 0.3, 0.3), (200, 3)), None))[0]
    assert level_set.sample(on_wall) == pytest.approx(-0.09, rel=1e-4)


@pytest.mark.parametrize("turn", [lambda mesh: mesh, flipped])
def test_nested_parts_that_face_the_same_way_unite(solid, turn):
    assert_shells(solid(turn(joined(BALL, sphere(0.5)))), volume(BALL))


@pytest.mark.parametrize("turn", [lambda mesh: mesh, flipped])
def test_cavity_is_kept(solid, turn):
    assert_shells(solid(turn(joined(BALL, flipped(sphere(0.6))))), volume(BALL), -volume(sphere(0.6)))


def test_ball_in_a_cavity_is_kept(solid):
    result = solid(joined(BALL, flipped(sphere(0.7)), sphere(0.4)))
    assert_shells(result, *(volume(BALL) * np.array([1, -0.7, 0.4]) ** 3))


def test_self_intersecting_surface(solid):
    along, around = np.meshgrid(np.arange(200) * np.pi / 100, np.arange(32) * np.pi / 16, indexing="ij")
    path = np.sin(along) + 0.5j * np.sin(2 * along)  # A figure of eight.
    ring = path + 0.12j * np.cos(around) * np.exp(1j * np.angle(np.cos(along) + 1j * np.cos(2 * along)))
    mesh = patch(np.stack([ring.real, ring.imag, 0.12 * np.sin(around)], axis=2), True, True)
    result = solid(mesh, 0.01)
    assert genus(result) == 2
    assert_shells(result, abs(volume(mesh)) - 16 / 3 * 0.12**3)


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("shift", [0, 0.25, 0.5, 0.8])
def test_nearby_balls_stay_apart(solid, shift, axis):
    step = np.eye(3)[axis] * (0.5 + 0.75 * H)
    assert len(shell_volumes(solid(moved(joined(sphere(0.5, step), sphere(0.5, -step)), shift * H)))) == 2


@pytest.mark.parametrize("seed", [None, *range(4)])
@pytest.mark.parametrize(
    "mesh",
    [
        plane(),
        plane(40, lambda x, y: 0.15 * np.sin(5 * x) * np.cos(4 * y)),
        box((-1, -1, 0.3 * H), (1, 1, 0.6 * H)),
        box((-1, -1, 0), (1, 1, 0.9 * H)),
        moved(rod(0.2 * H, 2), 0.5 * H),
        rod(0.5 * H, 2),
    ],
    ids=["plane", "wavy sheet", "plate 0.3", "plate 0.9", "rod 0.4", "rod 1"],
)
def test_thin_parts_come_back_whole(solid, mesh, seed):
    mesh = mesh if seed is None else tilted(mesh, seed)
    result = solid(mesh)
    assert (len(shell_volumes(result)), genus(result)) == (1, 0)
    assert gaps(surface_points(mesh), result).max() < 1.5 * H
    assert distances(result[0], mesh).max() < 1.1 * H


@pytest.mark.parametrize("radius", [0.55, 0.6, 0.7])
def test_rods_a_little_over_a_voxel_thick_stay_whole(solid, radius):
    heights = np.linspace(-15, 15, 100) * H
    tube = welded(lathe([0, *[radius * H] * 100, 0], [heights[0], *heights, heights[-1]], 12))
    assert [len(shell_volumes(solid(tilted(tube, seed)))) for seed in range(8)] == [1] * 8


@pytest.mark.parametrize("halvings", [4, 7])
def test_finely_cut_thin_parts_come_back_whole(solid, halvings):
    vertices, faces = plate = tilted(box(np.multiply((-4, -3, -0.15), H), np.multiply((4, 3, 0.15), H)))
    result = solid(igl.upsample(vertices, faces.astype(np.int64), halvings))
    assert (len(shell_volumes(result)), genus(result)) == (1, 0)
    assert gaps(surface_points(plate), result).max() < 1.5 * H
    assert distances(result[0], plate).max() < 1.5 * H


def test_finely_cut_thin_parts_keep_their_symmetry(solid):
    vertices, faces = tilted(box(np.multiply((-8, -6, -0.15), H), np.multiply((8, 6, 0.15), H)))
    half = moved(igl.upsample(vertices, faces.astype(np.int64), 4), (20 * H, 0, 0))
    result = solid(joined(half, flipped((half[0] * (-1, 1, 1), half[1]))))
    assert distances(result[0] * (-1, 1, 1), result).max() < 0.01 * H


def test_a_surface_that_dips_through_its_cap_gets_no_holes(solid):
    def height(x, y):
        return (1 - x**8) * (1 - y**8) * (0.2 - 0.22 * np.exp(-4 * (x * x + y * y)))

    result = solid(tilted(plane(60, height)), surfaces="solid")
    assert (len(shell_volumes(result)), genus(result)) == (1, 0)


def test_a_fin_does_not_swell_its_body(solid):
    body, fin = tilted(box()), tilted(box((1, -0.5, 0), (2, 0.5, 0.2 * H)))
    result = solid(joined(body, fin))
    assert (len(shell_volumes(result)), genus(result)) == (1, 0)
    assert gaps(surface_points(fin), result).max() < 1.5 * H
    assert gaps(result[0][distances(result[0], fin) > 3 * H], body).max() < 0.02 * H


@pytest.mark.parametrize("seed", range(3))
def test_sharp_edges_do_not_swell(device, seed):
    mesh = tilted(hull([(0, 0, 0), (2, 0, 0), (0, 2, 0), (0, 0, 2)]), seed)
    level_set = LevelSet.from_mesh(*mesh, H, device=device)
    assert not level_set.repairs.thin_parts_thickened
    assert gaps(level_set.to_mesh()[0], mesh).max() < 0.02 * H


def test_a_part_smaller_than_a_voxel_survives(solid):
    result = solid(joined(BALL, sphere(0.1 * H, (1.2 + H / 2, H / 2, H / 2), 50)))
    assert len(shell_volumes(result)) == 2


@pytest.mark.parametrize("radius", [0.6, 1, 1.4])
def test_beads_survive_also_a_cut_elsewhere(device, radius):
    places = np.indices((3, 3, 2)).reshape(3, -1).T * 0.2137 + 1.5
    level_set = LevelSet.from_mesh(*joined(BALL, *(sphere(radius * H, at, 40) for at in places)), H, device=device)
    assert (
        len(level_set.split_islands())
        == len(level_set.difference({"type": "box", "size": (9, 9, 0.2)}).split_islands()) - 1
        == 19
    )


@pytest.mark.parametrize("gap", [0.25, 0.7])
def test_cracks_wider_than_the_edges_are_long(solid, gap):
    sides = [
        (plane(cells)[0] * (1 - gap * 0.04 / 2**0.5) + (0, 0, 1), plane(cells)[1]) for cells in (50, 50, 50, 70, 90, 50)
    ]
    cube = joined(*((np.roll(v, n % 3, axis=1) * (1 - 2 * (n // 3)), f) for n, (v, f) in enumerate(sides)))
    assert_shells(solid(tilted(cube), 0.04), 8)
    assert_shells(solid(unwelded(sphere(points=20_000), gap * 0.005), 0.04), volume(BALL))


@pytest.mark.parametrize("strand", [lathe([0.001] * 2, [0, 2], 8), (plane()[0] * (0.0005, 2, 0), plane()[1])])
def test_open_strands_survive(solid, strand):
    mesh = tilted(joined(box(), strand))
    assert gaps(surface_points(mesh), solid(mesh)).max() < 1.5 * H


CUT = without(BALL, lambda centres: centres[:, 2] > 0.9)


@pytest.mark.parametrize(
    "mesh",
    [
        joined(CUT, flipped(CUT)),
        without(
            sphere(points=6000),
            lambda p: (abs(p[:, 2]) < 0.7) & (np.cos(np.arctan2(p[:, 1], p[:, 0]) - 8 * p[:, 2]) > 0.95),
        ),
    ],
    ids=["cut and given twice", "spiral tear"],
)
def test_torn_spheres_are_no_sheets(solid, mesh):
    assert volume(solid(mesh, 0.04)) == pytest.approx(volume(BALL), rel=0.02)


def test_a_box_without_two_sides_is_no_sheet(solid):
    assert volume(solid(without(box(), lambda centres: centres[:, :2].max(axis=1) > 0.99), 0.04)) > 3.9


def test_cavities_overlap_and_show_through_nested_parts(solid):
    assert_shells(solid(joined(BALL, sphere(0.8), flipped(sphere(0.6)))), volume(BALL), -volume(sphere(0.6)))
    pair = flipped(joined(sphere(0.4, (0.2, 0, 0)), sphere(0.4, (-0.2, 0, 0))))
    assert np.sign(shell_volumes(solid(joined(BALL, pair)))).tolist() == [1, -1]


def test_air_under_a_lid_is_filled(solid):
    lid = lathe([1.1, 0.9, 0.4, 0], [0.98, 1, 1.2, 1.25])
    assert len(shell_volumes(solid(joined(lathe([1, 1], [-1, 1]), lid)))) == 1


def test_surfaces_overrides_the_choice(solid):
    bowl, dish = uv_sphere(top=np.pi / 2), uv_sphere(top=0.4)
    assert volume(solid(bowl, surfaces="sheet")) == pytest.approx(2 * np.pi * 1.25 * H, rel=0.25)
    assert volume(solid(BALL, surfaces="sheet")) == pytest.approx(volume(BALL), rel=0.01)
    middle = [[0, 0, -0.96]]
    assert not contains(solid(dish, 0.008), middle)
    assert contains(solid(dish, 0.008, surfaces="solid"), middle)


@pytest.mark.parametrize(
    "mesh",
    [
        box(),
        uv_sphere(),
        welded(joined(box((-1, -1, -1), (0, 0, 1)), box((0, 0, -1), (1, 1, 1)))),
        hull([(0, 0, 0), (2, 0, 0), (0, 2, 0), (0, 0, 2)]),
    ],
    ids=["cube", "poles", "shared edge", "tetrahedron"],
)
def test_shapes_on_lattice_planes(device, mesh):
    size = 1 / 32
    level_set = LevelSet.from_mesh(*mesh, size, device=device)
    assert_solid(level_set.to_mesh())
    assert volume(level_set.to_mesh()) == pytest.approx(volume(mesh), rel=0.01)
    points = samples_near(surface_points(mesh), size, reach=2)
    exact = signed_distances(points, mesh)
    clear = abs(exact) > 0.01 * size
    assert (np.sign(level_set.sample(points)) == np.sign(exact))[clear].all()


@pytest.mark.parametrize(("scale", "shift"), [(0.001, 0), (1000, 0), (1, 100_000)])
def test_scale_and_place_do_not_matter(solid, scale, shift):
    mesh = tilted(torus())
    vertices, faces = solid((mesh[0] * scale + shift, mesh[1]), H * scale)
    assert distances((vertices - shift) / scale, solid(mesh)).max() < 0.05 * H
    assert len(faces) == pytest.approx(len(solid(mesh)[1]), rel=1e-3)


def test_a_far_part_costs_no_more_than_a_near_one(device):
    near, far = (LevelSet.from_mesh(*joined(BALL, sphere(0.5, (x, 0, 0))), H, device=device) for x in (4, 10_000))
    assert_solid(far.to_mesh())
    assert_shells(far.to_mesh(), volume(BALL), volume(BALL) / 8)
    assert (
        far.to_volume().get_active_stats().leaf_node_count < 1.1 * near.to_volume().get_active_stats().leaf_node_count
    )


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_vertex_that_is_not_finite_is_dropped(device, value):
    vertices = BALL[0].copy()
    vertices[700, 1] = value
    level_set = LevelSet.from_mesh(vertices, BALL[1], H, device=device)
    assert_shells(level_set.to_mesh(), volume(BALL))
    repairs = level_set.repairs
    assert (repairs.invalid_vertices, repairs.faces_dropped, repairs.holes_closed) == (1, (BALL[1] == 700).sum(), 1)


def test_repairs_are_counted(device):
    vertices, faces = without(BALL, lambda centres: abs(centres[:, 2]) > 0.95)
    faces = np.concatenate([faces[:10, ::-1], faces[10:], faces[500:503]])
    repairs = LevelSet.from_mesh(vertices, faces, H, device=device).repairs
    assert repairs.phrases() == ["closed 2 holes", "flipped 10 triangles", "dropped 3 triangles"]
    assert LevelSet.from_mesh(*BALL, H, device=device).repairs.phrases() == []


def test_ten_remeshes_keep_the_volume(device):
    mesh = tilted(BALL)
    for _ in range(10):
        mesh = LevelSet.from_mesh(*mesh, H, device=device).to_mesh()
    assert volume(mesh) == pytest.approx(volume(BALL), rel=0.005)


@pytest.mark.parametrize("half", [moved(tilted(torus(0.6, 0.25)), (0.5, 0, 0)), box((0.2, -1, -1), (1, 1, 1))])
def test_symmetry_is_kept(solid, half):
    result = solid(joined(half, flipped((half[0] * (-1, 1, 1), half[1]))))
    assert KDTree(result[0]).query(result[0] * (-1, 1, 1))[0].max() < 0.01 * H
