"""Keeping the sources' own faces. Every result is judged by independent, exact checks."""

from dataclasses import replace

import numpy as np
import pytest
from checks import assert_solid, crossing_faces, distances, shell_volumes, triangulated, volume
from igl.copyleft.cgal import remesh_self_intersections
from scipy.spatial import cKDTree
from shapes import box, flipped, joined, moved, plane, rod, sphere, tilted, torus, unwelded, without

from voxelsmith.backend import LevelSet, VoxelsmithError
from voxelsmith.backend.geometry.attributes import REMESH, Attribute, Attributes
from voxelsmith.backend.geometry.geometry import Geometry
from voxelsmith.backend.jobs.job import Job
from voxelsmith.backend.jobs.run import run_job
from voxelsmith.backend.recipe.recipe import Recipe
from voxelsmith.backend.splice import rounds, window
from voxelsmith.kernels.grid.crossings import place_crossings
from voxelsmith.kernels.splice.box_tree import triangle_tree
from voxelsmith.kernels.splice.intersections import Triangles, meeting_pairs
from voxelsmith.kernels.splice.probes import depths_of

H = 0.04


def ball(radius, center):
    return {"type": "sphere", "radius": radius, "center": list(center)}


def sound(level_set, **settings):
    """Return the mesh, once it is known to be the level set's solid without crossing faces."""
    mesh = level_set.to_mesh(keep_source=True, **settings)
    assert_solid(mesh)
    assert not crossing_faces(mesh)
    assert volume(mesh) == pytest.approx(level_set.volume, abs=0.1 * level_set.area * level_set.voxel_size)
    return mesh


def survivors(source, mesh):
    """Mark the source's triangles that the mesh has, bit for bit and either way round."""
    vertices, faces = triangulated(mesh)
    known = {frozenset(map(bytes, corners)) for corners in vertices[faces] + 0.0}
    vertices, faces = triangulated(source)
    return np.array([frozenset(map(bytes, corners)) in known for corners in vertices[faces] + 0.0])


def centers(mesh):
    vertices, faces = triangulated(mesh)
    return vertices[faces].mean(axis=1)


def bumpy(points=20_000, seed=0):
    """Return a ball with noise far finer than a voxel."""
    vertices, faces = sphere(points=points)
    return vertices * np.random.default_rng(seed).normal(1, 0.002, (len(vertices), 1)), faces


def job_for(source, attributes=None, **recipe):
    geometry = Geometry(*source, attributes=Attributes(attributes or {}))
    return Job(geometry, Recipe.from_json({"voxel_size": H, "output": {"keep_source": True}} | recipe))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shift", [0, 1000])
def test_a_sound_mesh_comes_back_bit_for_bit(device, dtype, shift):
    vertices, faces = moved(tilted(sphere()), (shift, 0, 0))
    mesh = sound(LevelSet.from_mesh(vertices := vertices.astype(dtype), faces, H, device=device))
    assert np.array_equal(mesh[0], vertices)
    assert np.array_equal(mesh[1], faces)


def test_quads_come_back_as_quads_and_the_caller_may_change_its_arrays():
    vertices, quads = LevelSet.from_mesh(*sphere(), 0.13).to_mesh()
    level_set = LevelSet.from_mesh(given := vertices.copy(), quads, H)
    given += 1
    assert all(map(np.array_equal, sound(level_set), (vertices, quads)))


def test_a_scan_loses_only_the_faces_around_its_holes(device):
    whole = bumpy()
    holes = whole[0][[5, 7000, 15_000]]
    scan = without(whole, lambda at: cKDTree(holes).query(at)[0] < 0.2)
    mesh = sound(LevelSet.from_mesh(*scan, 0.05, device=device))
    assert survivors(scan, mesh)[cKDTree(holes).query(centers(scan))[0] > 0.2 + 5 * 0.05].all()
    assert len(shell_volumes(mesh)) == 1


@pytest.mark.parametrize(
    "damage",
    [unwelded, flipped, lambda mesh: flipped(unwelded(mesh), 0.3), lambda mesh: joined(mesh, flipped(mesh))],
    ids=["split", "inside out", "split and flipped", "doubled"],
)
def test_faces_are_kept_however_they_are_joined_and_wound(damage):
    mesh = sound(LevelSet.from_mesh(*damage(sphere()), H))
    assert len(mesh[1]) == len(sphere()[1])
    assert survivors(sphere(), mesh).all()


@pytest.mark.parametrize(("gap", "is_welded"), [(1e-4, True), (0.02, False)])
def test_cracks_that_only_rounding_made_are_welded(gap, is_welded):
    vertices, faces = unwelded(box())
    vertices = vertices + np.random.default_rng(0).uniform(-gap * H, gap * H, vertices.shape)
    assert (len(sound(LevelSet.from_mesh(vertices, faces, H))[1]) == 12) == is_welded


@pytest.mark.parametrize("turn", [lambda mesh: mesh, tilted], ids=["on the lattice", "tilted"])
@pytest.mark.parametrize("wall", [1.5 * H, 0.2])
def test_a_cube_keeps_every_triangle_that_no_drain_touches(turn, wall):
    cube = turn(box())
    level_set = LevelSet.from_mesh(*cube, H)
    assert survivors(cube, sound(level_set.hollow(wall))).all()
    mesh = sound(level_set.hollow(wall, [centers(cube)[0]], drain_diameter=0.15))
    assert survivors(cube, mesh).tolist() == [False] + [True] * 11
    assert len(shell_volumes(mesh)) == 1
    assert np.count_nonzero(distances(mesh[0], cube) < 1e-3) < 150, "the face is remeshed beyond the drain"


@pytest.mark.parametrize("operation", ["union", "difference", "intersection"])
@pytest.mark.parametrize("size", [H, 0.03], ids=["same lattice", "another"])
def test_an_operand_keeps_its_faces_where_they_show(operation, size):
    one, other = sphere(), sphere(0.7, (0.9, 0.1, 0))
    mesh = sound(getattr(LevelSet.from_mesh(*one, H), operation)(LevelSet.from_mesh(*other, size)))
    depths = np.linalg.norm(centers(one) - (0.9, 0.1, 0), axis=1) - 0.7, np.linalg.norm(centers(other), axis=1) - 1
    signs = {"union": (1, 1), "difference": (1, -1), "intersection": (-1, -1)}[operation]
    for source, outside, sign in zip((one, other), depths, signs, strict=True):
        assert survivors(source, mesh)[sign * outside > 0.2].all()
        assert not survivors(source, mesh)[sign * outside < 0].any()


@pytest.mark.parametrize(("step", "settings"), [("offset", {"distance": 0.1}), ("smooth", {"iterations": 8})])
def test_a_masked_step_changes_only_what_is_masked(step, settings):
    source = bumpy(4000)
    mesh = sound(getattr(LevelSet.from_mesh(*source, H), step)(mask=ball(0.4, (1, 0, 0)), **settings))
    assert survivors(source, mesh)[np.linalg.norm(centers(source) - (1, 0, 0), axis=1) > 0.75].all()


@pytest.mark.parametrize(("voxels", "is_kept"), [(0.02, True), (0.15, False)])
def test_a_surface_that_moved_is_not_kept(voxels, is_kept):
    mesh = sound(LevelSet.from_mesh(*tilted(sphere(points=20_000)), H).offset(voxels * H))
    assert survivors(tilted(sphere(points=20_000)), mesh).mean() == is_kept


def test_a_sheet_gets_new_faces_and_the_solid_that_it_sticks_in_stays():
    fin = moved(plane(4), (1.2, 0, 0))
    mesh = sound(LevelSet.from_mesh(*joined(sphere(), fin), H))
    assert not survivors(fin, mesh).any()
    assert survivors(sphere(), mesh)[distances(centers(sphere()), fin) > 0.25].all()


def test_parts_that_nearly_touch_are_one_solid_as_in_the_level_set():
    boxes = joined(box(), moved(box(), (2 + H / 4, 0.5, 0)))
    mesh = sound(LevelSet.from_mesh(*moved(boxes, (H / 3, 0, 0)), H))
    assert len(shell_volumes(mesh)) == 1


def test_probes_are_as_deep_as_their_nearest_crossing_is_far(device):
    crossings = LevelSet.from_mesh(*sphere(), 0.1, device=device).result.surface.crossings
    points = np.random.default_rng(0).uniform(-14, 14, (3000, 3))
    true = cKDTree(place_crossings(crossings)[0].numpy()).query(points)[0]
    assert depths_of(crossings, points, 1.1, 4).clip(1.1) == pytest.approx(true.clip(1.1, 4), abs=1e-4)


def test_seams_may_spread_beyond_the_quads_that_were_at_hand(monkeypatch):
    """The result is the same as with all of them from the start."""
    boxes = moved(joined(box(), moved(box(), (2 + H / 4, 0.5, 0))), (H / 3, 0, 0))
    level_set = LevelSet.from_mesh(*boxes, H).difference(ball(0.2, (-1, -1, -1)))
    mesh = sound(level_set)
    monkeypatch.setattr(window, "_MOST_SHARE", -1)
    assert all(map(np.array_equal, mesh, level_set.to_mesh(keep_source=True)))


def test_a_buried_part_costs_no_face():
    mesh = sound(LevelSet.from_mesh(*joined(box(), without(sphere(0.97), lambda at: at[:, 2] > 0.9)), H))
    assert len(mesh[1]) == 12


def test_the_settings_of_the_output_shape_the_new_faces():
    level_set = LevelSet.from_mesh(*sphere(), H).difference({"type": "box", "center": [1.3, 0, 1.3]})
    even = sound(level_set)
    kept = survivors(sphere(), even).sum()
    crease = [(0.3, 0, 0.3)]
    assert distances(crease, even) > 0.1 * H
    fewer = sound(level_set, sharp=True, tolerance=0.1 * H)
    assert distances(crease, fewer) < 0.02 * H
    assert len(fewer[1]) - kept < 0.6 * (len(even[1]) - kept)
    bounded = sound(level_set.hollow(0.1), max_faces=3000)
    assert 2500 < len(bounded[1]) - survivors(sphere(), bounded).sum() <= 3000
    with pytest.raises(VoxelsmithError, match="the seams around the new faces take"):
        level_set.to_mesh(keep_source=True, max_faces=100)


def test_where_no_join_holds_all_is_remeshed_and_the_report_says_so(monkeypatch):
    job = job_for(without(sphere(), lambda at: at[:, 2] > 0.9))
    report = run_job(job)[1]
    assert 0.9 < report.kept_share < 1
    assert report.lines()[-1] == f"Kept {int(report.kept_share * 1000) / 10:g}% of the sources' faces"
    monkeypatch.setattr(rounds, "_MOST_ROUNDS", 0)
    mesh, report = run_job(job)
    assert_solid(mesh.arrays())
    assert report.lines()[-1] == "Kept 0% of the sources' faces"
    assert run_job(replace(job, recipe=Recipe()))[1].kept_share is None


@pytest.mark.parametrize("rest", [0, -1], ids=["free", "spared"])
def test_marked_faces_are_remeshed_and_spared_ones_are_not(rest):
    heights = centers(source := sphere(points=8000))[:, 2]
    marks = Attribute("FACE", "INT8", np.where(heights > 0.5, 1, rest).astype(np.int32)[:, None])
    source = source[0].astype(np.float32), source[1]
    output = run_job(job_for(source, {REMESH: marks}))[0]
    assert_solid(mesh := output.arrays())
    assert not crossing_faces(mesh)
    assert REMESH not in output.attributes.by_name
    is_kept = survivors(source, mesh)
    assert not is_kept[heights > 0.5 - 0.25 * rest].any()
    assert is_kept[heights <= (0.5 if rest else 0.3)].all()


def random_part(random):
    shape = [sphere(points=300), box(), torus(segments=24), rod(0.3, 2), bumpy(3000)][random.integers(5)]
    vertices, faces = triangulated(shape)
    part = vertices * random.uniform(0.4, 0.9, 3), faces
    if random.random() < 0.7:
        part = tilted(part, random.integers(1000))
    return moved(part, random.integers(-8, 9, 3) * 0.05)


def damaged(mesh, random):
    center = mesh[0][random.integers(len(mesh[0]))]
    if len(mesh[1]) > 100 and random.random() < 0.5:
        mesh = without(mesh, lambda at: np.linalg.norm(at - center, axis=1) < random.uniform(0.05, 0.3))
    if random.random() < 0.3:
        mesh = flipped(mesh, 0.2, random.integers(1000))
    return unwelded(mesh) if random.random() < 0.3 else mesh


@pytest.mark.parametrize("seed", range(24))
def test_any_damage_and_any_steps_give_a_solid_without_crossing_faces(seed):
    random = np.random.default_rng(seed)
    parts = [damaged(random_part(random), random) for _ in range(random.integers(1, 4))]
    source = joined(*parts)
    source = source[0].astype(np.float32), source[1]
    level_set = LevelSet.from_mesh(*source, 0.05, surfaces="solid")
    for _ in range(random.integers(3)):
        spot = ball(random.uniform(0.1, 0.3), source[0][random.integers(len(source[0]))].tolist())
        other = LevelSet.from_mesh(*moved(random_part(random), (0.6, 0, 0)), 0.05)
        level_set = [
            lambda given, spot=spot: given.difference(spot),
            lambda given, spot=spot: given.union(spot, blend=0.1),
            lambda given, spot=spot: given.offset(0.08, mask=spot),
            lambda given, spot=spot: given.smooth(mask=spot),
            lambda given, other=other: given.union(other),
            lambda given, other=other: given.difference(other).union(ball(0.1, (3, 0, 0))),
            lambda given: given.close(0.1),
        ][random.integers(7)](level_set)
    mesh = sound(level_set, sharp=seed % 3 == 0, tolerance=0.01 * (seed % 4 == 0))
    assert distances(mesh[0], level_set.to_mesh()).max() < 3.5 * 0.05
    assert distances(level_set.to_mesh()[0], mesh).max() < 1.5 * 0.05


@pytest.mark.parametrize("seed", range(3))
def test_crossing_triangles_are_those_that_exact_arithmetic_finds(seed):
    """Whole coordinates make many of them touch, share vertices, or lie in one plane."""
    random = np.random.default_rng(seed)
    vertices = np.unique(random.integers(0, 3, (14, 3)), axis=0).astype(float)
    for _ in range(150):
        faces = np.array([random.choice(len(vertices), 3, replace=False) for _ in range(2)], np.int32)
        a, b, c = vertices[faces.T]
        if np.cross(b - a, c - a).any(axis=1).all() and len(np.unique(faces)) > 3:
            pairs = meeting_pairs(vertices, Triangles(faces, triangle_tree(vertices, faces), np.ones(2, bool)))
            assert bool(len(pairs)) == bool(crossing_faces((vertices, faces))), vertices[faces]


@pytest.mark.parametrize("count", [5, 33, 700])
def test_every_crossing_pair_among_many_triangles_is_found_once(count):
    random = np.random.default_rng(count)
    vertices = (random.uniform(0, count ** (1 / 3), (count, 1, 3)) + random.normal(0, 0.6, (count, 3, 3))).reshape(
        -1, 3
    )
    faces = np.arange(3 * count, dtype=np.int32).reshape(-1, 3)
    pairs = meeting_pairs(vertices, Triangles(faces, triangle_tree(vertices, faces), np.ones(count, bool)))
    exact = remesh_self_intersections(vertices, faces.astype(np.int64), detect_only=True)[2]
    assert sorted(map(sorted, pairs.tolist())) == sorted(map(sorted, exact.tolist()))
