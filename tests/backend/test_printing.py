"""The check for printing, and the thickness of walls, against shapes whose answers are known."""

import numpy as np
import pytest
import shapes
from checks import assert_solid, crossing_faces, distances, volume
from jobs import run
from shapes import box, flipped, hull, joined, lathe, moved, sphere, tilted

from voxelsmith.backend import LevelSet, VoxelsmithError, check_mesh
from voxelsmith.backend.printing.check import PrintMesh
from voxelsmith.backend.printing.reduce import reduced
from voxelsmith.backend.printing.section import ROW_OVERLAP, cut_faces


def faults(mesh, **options):
    check = check_mesh(*mesh, **options)
    return {kind: check.findings[kind].count for kind in check.failures}


def ball(radius, centre=(0, 0, 0)):
    return sphere(radius, centre, points=600)


def prism(outline, length=12):
    """Extrude an outline in x and z, all of which can be seen from the origin."""
    count, points = len(outline), np.array([*outline, (0, 0)], float)
    vertices = np.concatenate([np.insert(points, 1, y, axis=1) for y in (0, length)])
    a, b, hub, far = np.arange(count), (np.arange(count) + 1) % count, np.full(count, count), count + 1
    faces = [(hub, a, b), (hub + far, b + far, a + far), (a, a + far, b + far), (a, b + far, b)]
    return vertices, np.concatenate([np.stack(each, axis=1) for each in faces])


def ridged(width, height, slab=4):
    half, top = width / 2, slab / 2
    ridge = [(half, top), (half, top + height), (-half, top + height), (-half, top)]
    return prism([(-6, -top), (6, -top), (6, top), *ridge, (-6, top)])


def turned(radii, heights, segments=48):
    mesh = shapes.welded(lathe(np.array(radii, float), np.array(heights, float), segments))
    return mesh if volume(mesh) > 0 else flipped(mesh)


def wedge(degrees):
    rise = 20 * np.tan(np.radians(degrees / 2))
    return hull(np.array([(x, y, z) for x, z in ((0, 0), (20, rise), (20, -rise)) for y in (0, 15)], float))


def test_size_and_volume_are_in_millimeters_and_milliliters():
    found = check_mesh(*moved(box((0, 0, 0), (1, 2, 3)), (5e3, 0, 0)), mm_per_unit=10).as_dict()
    assert found["size_mm"] == pytest.approx([10, 20, 30])
    assert found["volume_ml"] == pytest.approx(6)
    assert (found["printable"], found["pieces"], found["min_thickness_mm"]) == (True, 1, 0.8)


def test_separate_triangles_are_joined_as_a_slicer_does():
    assert faults(shapes.unwelded(ball(10))) == {}
    vertices, faces = shapes.unwelded(box((-5, -5, 0), (5, 5, 5)))
    vertices[::2] -= 3e-16
    assert faults((vertices, faces)) == {}


def test_open_edges_are_counted_and_placed():
    vertices, faces = ball(10)
    check = check_mesh(vertices, faces[1:])
    assert check.reasons == ["3 open edges"]
    assert set(map(tuple, check.findings["open_edges"].marks.reshape(-1, 3))) == set(map(tuple, vertices[faces[0]]))
    assert check.volume_ml == pytest.approx(volume((vertices, faces)) / 1000, rel=0.01)


def test_boxes_on_one_edge_are_one_piece_and_not_a_manifold():
    check = check_mesh(*joined(box((0, 0, 0), (5, 5, 5)), box((5, 5, 0), (10, 10, 5))))
    assert (check.findings["non_manifold_edges"].count, check.findings["pieces"].count) == (1, 1)
    assert check.volume_ml == pytest.approx(0.25)


def test_crossing_faces_are_those_that_exact_predicates_find():
    mesh = joined(ball(10), tilted(ball(8, (9, 0, 0))))
    assert faults(mesh, min_thickness=0) == {"crossing_faces": len(np.unique(crossing_faces(mesh)))}


def test_flipped_faces_fail_and_change_no_measure():
    vertices, faces = ball(10)
    faces = np.concatenate([faces[:5, ::-1], faces[5:]])
    for mesh, count in (((vertices, faces), 5), ((vertices, faces[:, ::-1]), len(faces) - 5)):
        assert faults(mesh) == {"flipped_faces": count}
        assert check_mesh(*mesh).volume_ml == pytest.approx(volume(ball(10)) / 1000)


def test_a_holed_scan_that_is_inside_out_is_measured_inside():
    vertices, faces = flipped(joined(ball(10), ball(3, (0, 0, 13.2))))
    assert faults((vertices, faces[1:])) == {"open_edges": 3, "flipped_faces": len(faces) - 1}


def test_voids_are_told_from_pieces():
    mesh = joined(ball(10), flipped(ball(7)), ball(3), ball(4, (0, 0, 30)))
    check = check_mesh(*mesh)
    assert (check.reasons, check.findings["pieces"].count) == (["1 sealed void"], 3)
    assert check.volume_ml == pytest.approx(volume(mesh) / 1000)
    assert abs(check.findings["sealed_voids"].places) == pytest.approx(7, rel=0.01)
    assert faults(joined(ball(10), ball(7))) == {"buried_shells": 1}
    assert faults(joined(box(), flipped(box([-0.5] * 3, [0.5] * 3))), mm_per_unit=10) == {"sealed_voids": 1}
    holed = shapes.without(ball(10), lambda centres: centres[:, 2] < -9.9)
    assert set(faults(joined(holed, flipped(ball(7))))) == {"open_edges", "sealed_voids"}


THICK = {
    "box": box((0, 0, 0), (10, 10, 10)),
    "plate at the limit": box((0, 0, 0), (10, 10, 1)),
    "tetrahedron": hull(np.array([(0, 0, 0), (9, 9, 0), (9, 0, 9), (0, 9, 9)], float)),
    "wedge of 30 degrees": wedge(30),
    "wedge of 60 degrees": wedge(60),
    "cone": turned([0, 6, 0], [0, 0, 15]),
    "low ridge": ridged(0.3, 0.8),
    "low ridge on a wall": ridged(0.5, 0.4, slab=1.1),
    "stud": turned([0, 5, 5, 0.2, 0.2, 0], [0, 0, 3, 3, 3.7, 3.7]),
    "thick pin": turned([0, 5, 5, 0.6, 0.6, 0], [0, 0, 3, 3, 9, 9]),
}
THIN = {
    "plate": (box((0, 0, 0), (10, 10, 0.9)), 0.9),
    "strip": (box((0, 0, 0), (10, 1.5, 0.9)), 0.9),
    "fin": (ridged(0.4, 1.6), 0.4),
    "pin": (turned([0, 5, 5, 0.2, 0.2, 0], [0, 0, 3, 3, 5, 5]), 0.4),
    "pin on a huge body": (turned([0, 900, 900, 0.2, 0.2, 0], [0, 0, 900, 900, 904, 904]), 0.4),
    "short neck": (turned([0, 5, 5, 0.3, 0.3, 5, 5, 0], [0, 0, 3, 3, 3.5, 3.5, 6, 6]), 0.6),
    "floor of a narrow pocket": (turned([0, 5, 5, 0.6, 0.6, 0], [0, 0, 3, 3, 0.3, 0.3]), 0.3),
}


@pytest.mark.parametrize("name", THICK)
def test_edges_corners_and_low_relief_are_not_thin_walls(name):
    for mesh in (THICK[name], tilted(THICK[name])):
        assert "thin_walls" not in faults(mesh, min_thickness=1)


@pytest.mark.parametrize("name", THIN)
def test_fins_pins_and_plates_are_thin_walls(name):
    mesh, thickness = THIN[name]
    check = check_mesh(*tilted(mesh), min_thickness=1)
    assert check.findings["thin_walls"].count == 1
    assert check.thinnest_mm == pytest.approx(thickness, rel=0.03)
    assert "thin_walls" not in faults(mesh, min_thickness=0.95 * thickness)


@pytest.mark.parametrize(
    ("mesh", "options", "words"),
    [
        ((np.zeros((3, 3)), np.empty((0, 3), int)), {}, "no faces"),
        ((np.eye(3), [[0, 0, 1]]), {}, "any area"),
        (([*np.eye(3), [np.nan, 0, 0]], [[0, 1, 2], [1, 2, 3]]), {}, "not finite"),
        (box(), {"min_thickness": -1}, "min_thickness"),
        (box(), {"mm_per_unit": 0}, "mm_per_unit"),
    ],
)
def test_bad_input_is_refused(mesh, options, words):
    with pytest.raises(VoxelsmithError, match=words):
        check_mesh(*mesh, **options)


@pytest.mark.parametrize("output", [{}, {"sharp": True, "tolerance": "0.1vx"}, {"keep_source": True}], ids=str)
def test_thickness_is_good_to_a_voxel(output):
    def measured(mesh, *steps):
        made, _ = run(
            mesh, {"voxel_size": 0.04, "steps": list(steps), "output": {"type": "mesh", "thickness": True} | output}
        )
        return made.arrays()[0], made.attributes.by_name["thickness"].values[:, 0]

    assert abs(measured(sphere(), {"type": "hollow", "thickness": 0.2})[1] - 0.2).max() < 0.04
    assert abs(measured(sphere())[1] - 2).max() < 0.04
    vertices, found = measured(box((-1, -1, -0.15), (1, 1, 0.15)))
    assert abs(found[abs(vertices[:, 2]) > 0.145] - 0.3).max() < 0.04


def test_a_wall_keeps_its_thickness_beside_a_floor():
    vertices, _, found = (
        LevelSet.from_mesh(*turned([0, 8, 8, 0], [0, 0, 12, 12]), 0.25).hollow(1).to_mesh(thickness=True)
    )
    is_side = (np.hypot(*vertices[:, :2].T) > 7.9) & (abs(vertices[:, 2] - 6) < 5.75)
    assert abs(found[is_side] - 1).max() < 0.25


@pytest.mark.parametrize("name", ["wedge of 30 degrees", "low ridge", "stud", "plate", "fin", "pin"])
def test_walls_show_as_thin_only_where_the_check_fails(name):
    given, thickness = THIN.get(name) or (THICK[name], 1)
    walls = PrintMesh.of(*given).walls(check_mesh(*given, min_thickness=1).findings["thin_walls"], 1)
    assert walls.thickness.min() == pytest.approx(thickness, rel=0.03)


def test_a_reduced_scan_is_a_solid_within_the_tolerance():
    vertices, faces = joined(sphere(5, points=8000), flipped(sphere(4.97, points=5000)), box((6, 0, 0), (9, 3, 3)))
    vertices = vertices * (1 + 0.02 * np.sin(3 * vertices[:, :1]))
    fewer = reduced(vertices, faces, 0.3, 0.03)
    used, renumbered = np.unique(fewer, return_inverse=True)
    assert_solid(mesh := (vertices[used], renumbered.reshape(-1, 3)))
    assert len(fewer) < len(faces) / 2
    assert not len(crossing_faces(mesh))
    assert distances(np.concatenate([vertices, vertices[faces[:, :2]].mean(axis=1)]), mesh).max() < 0.03
    assert distances(vertices[fewer].mean(axis=1), (vertices, faces)).max() < 0.03
    assert np.array_equal(reduced(vertices, faces[1:], 0.3, 0.03), faces[1:])


@pytest.mark.parametrize("voxels", [0, 0.1])
def test_walls_that_were_made_at_the_limit_pass(voxels):
    for mesh, size in ((box((0, 0, 0), (10, 10, 0.3)), 0.25), (wedge(10), 0.25), (ridged(0.4, 3), 0.2)):
        assert faults(LevelSet.from_mesh(*tilted(mesh), size).thicken(0.8).to_mesh(tolerance=voxels * size)) == {}
    hollowed = LevelSet.from_mesh(*sphere(10), 0.25).hollow(0.8)
    assert faults(hollowed.to_mesh(tolerance=voxels * 0.25)) == {"sealed_voids": 1}


def test_a_level_set_gives_the_thickness_as_a_third_array():
    vertices, _, thickness = LevelSet.from_mesh(*ball(1), 0.1).hollow(0.4).to_mesh(thickness=True)
    assert thickness == pytest.approx(np.full(len(vertices), 0.4), abs=0.1)


@pytest.mark.parametrize("axis", range(3))
def test_a_section_covers_the_wall_and_not_the_void(axis):
    a, b, c = cut_faces(*joined(box([-3] * 3, [3] * 3), flipped(sphere(2))), axis, 1.0).transpose(1, 0, 2)
    assert np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2 / ROW_OVERLAP == pytest.approx(
        36 - 3 * np.pi, rel=0.003
    )
    assert (a[:, axis] == 1).all()
    assert not len(cut_faces(*box(), axis, 2))
