"""A mesh that is patched after a small edit is the one that a first run makes."""

from dataclasses import replace

import numpy as np
import pytest
from jobs import geometry, run
from shapes import box, moved, sphere, tilted, uv_sphere, without

from voxelsmith.backend import cache
from voxelsmith.backend.geometry.attributes import FACE_SET, MATERIAL, Attribute, Attributes
from voxelsmith.backend.jobs.job import Resources
from voxelsmith.backend.meshing import quads

RADIUS = 90  # Voxels.


def dressed(mesh, material="Paint"):
    vertices, faces = mesh[0].astype(np.float32), mesh[1]
    halves = (vertices[faces[:, 0], 1:2] > 0).astype(np.int32)
    by_name = {
        MATERIAL: Attribute("FACE", "INT", halves),
        FACE_SET: Attribute("FACE", "INT", 3 + 4 * (vertices[faces[:, 0], :1] < -40).astype(np.int32)),
        "UV": Attribute("CORNER", "FLOAT2", vertices[faces][..., 1:] / 50 + halves[:, None].astype(np.float32), True),
        "Color": Attribute("POINT", "FLOAT_COLOR", abs(np.sin(vertices[:, [0, 1, 2, 0]] / 9))),
        "Group": Attribute("POINT", "GROUP", (vertices[:, 2:] / 100).clip(0)).sparse(),
    }
    return replace(geometry(mesh), attributes=Attributes(by_name, (material, "Rust")))


def cutter(y, **options):
    return dressed(moved(tilted(box((-7, -7, -7), (7, 7, 7))), (RADIUS, y, 2)), **options)


def cut(source, operand, step="difference", **output):
    named = {} if isinstance(operand, dict) else {"Cutter": operand}
    steps = [{"type": step, "operand": "Cutter" if named else operand}]
    recipe = {"voxel_size": 1, "steps": steps, "output": {"type": "mesh", **output}}
    return run(source, recipe, named, resources=Resources("cpu"))[0]


@pytest.fixture
def meshed(monkeypatch):
    """The number of quads in each surface that gets sharpened or takes attributes."""
    counts, drafted = [], quads._drafted
    monkeypatch.setattr(
        quads, "_drafted", lambda surface, *rest: counts.append(surface.faces) or drafted(surface, *rest)
    )
    cache.clear()
    return counts


def assert_as_a_first_run(found, *arguments, **options):
    cache.clear()
    expected = cut(*arguments, **options)
    for name in ("positions", "corner_vertices", "corner_edges", "edge_vertices"):
        assert np.array_equal(getattr(found, name), getattr(expected, name)), name
    assert (found.volume, found.area) == pytest.approx((expected.volume, expected.area))
    assert found.attributes.materials == expected.attributes.materials
    assert list(found.attributes.by_name) == list(expected.attributes.by_name)
    for name, each in expected.attributes.by_name.items():
        assert np.array_equal(found.attributes.by_name[name].members, each.members), name
        np.testing.assert_allclose(found.attributes.by_name[name].values, each.values, atol=1e-5, err_msg=name)


BALL = sphere(RADIUS, points=6000)
SOURCES = {
    "triangles": dressed(BALL),
    "quads": dressed(uv_sphere(RADIUS)),
    "capped": dressed(without(BALL, lambda centres: centres[:, 0] < -70)),
    "bare": geometry(BALL),
}


@pytest.mark.parametrize(("kind", "sharp"), [("triangles", False), ("quads", True), ("capped", False), ("bare", True)])
def test_a_moved_cutter_is_meshed_only_around_itself(meshed, kind, sharp):
    places = [cutter(y) if kind != "bare" else replace(cutter(y), attributes=Attributes()) for y in (-3, 1.3, 6)]
    for each in places:
        found = cut(SOURCES[kind], each, sharp=sharp)
    assert len(meshed) == 3
    assert max(meshed[1:]) < meshed[0] / 5
    assert_as_a_first_run(found, SOURCES[kind], places[-1], sharp=sharp)


def test_a_moved_shape_takes_the_attributes_around_it(meshed):
    for y in (0, 4):
        shape = {"type": "sphere", "center": [RADIUS, y, 0], "radius": 8}
        found = cut(SOURCES["triangles"], shape)
    assert meshed[1] < meshed[0] / 5
    assert_as_a_first_run(found, SOURCES["triangles"], shape)


def repainted():
    own = cutter(0)
    colours = replace(own.attributes.by_name["Color"], values=np.full((len(own.vertices), 4), 0.25, np.float32))
    return replace(own, attributes=replace(own.attributes, by_name=own.attributes.by_name | {"Color": colours}))


@pytest.mark.parametrize(
    ("operand", "step"),
    [
        (repainted(), "difference"),
        (cutter(0, material="Gold"), "difference"),
        (cutter(0), "union"),
        (cutter(0), "intersection"),
        (cutter(500), "difference"),
        (dressed(moved(box((-7, -7, -7), (7, 7, 7)), (-RADIUS, 0, 0))), "difference"),
    ],
    ids=["repainted", "another material", "union", "intersection", "moved off", "moved far"],
)
def test_no_other_edit_leaves_anything_of_the_last_mesh(meshed, operand, step):
    cut(SOURCES["triangles"], cutter(0))
    assert_as_a_first_run(cut(SOURCES["triangles"], operand, step), SOURCES["triangles"], operand, step)


def test_the_last_mesh_gives_way_before_its_source_does(meshed, monkeypatch):
    cut(SOURCES["triangles"], cutter(0))
    held = {member for entry in cache._entries.values() for member in cache.reachable(entry, set())}
    entries = len(cache._entries)
    monkeypatch.setattr(cache, "budget_bytes", cache.total_bytes(held) - 1)
    cache.trim()
    assert len(cache._entries) == entries
    cut(SOURCES["triangles"], cutter(1))
    assert meshed[1] > 0.9 * meshed[0]


def test_face_sets_are_numbered_anew_when_like_cutters_change_places_in_the_stack(meshed):
    def face_sets(*names):
        recipe = {"voxel_size": 1, "steps": [{"type": "difference", "operand": name} for name in names]}
        mesh = run(SOURCES["triangles"], recipe, {"A": cutter(12), "B": cutter(30)}, resources=Resources("cpu"))[0]
        return mesh.attributes.by_name[FACE_SET].values

    face_sets("A", "B")
    found = face_sets("B", "A")
    cache.clear()
    assert np.array_equal(found, face_sets("B", "A"))


def test_the_creases_of_an_offset_after_the_cut_are_those_of_a_first_run(meshed):
    def offset(y):
        steps = [{"type": "difference", "operand": "Cutter"}, {"type": "offset", "distance": 1.2}]
        recipe = {"voxel_size": 1, "steps": steps, "output": {"type": "mesh", "sharp": True}}
        return run(SOURCES["bare"], recipe, {"Cutter": cutter(y)}, resources=Resources("cpu"))[0].positions

    offset(0)
    found = offset(1.3)
    assert meshed[1] < meshed[0] / 5
    cache.clear()
    assert np.array_equal(found, offset(1.3))
