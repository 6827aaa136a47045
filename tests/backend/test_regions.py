"""A large operand or mask is converted only where a step can reach it, and gives what the whole would."""

from dataclasses import replace

import igl
import numpy as np
import pytest
from checks import assert_solid, distances, volume
from jobs import geometry, run
from scipy.spatial.transform import Rotation
from shapes import box, flipped, joined, moved, panels, plane, sphere, tilted, torus, uv_sphere

from voxelsmith.backend import LevelSet, VoxelsmithError, cache
from voxelsmith.backend.convert import region
from voxelsmith.backend.errors import TooLargeError
from voxelsmith.backend.geometry.attributes import MATERIAL, Attribute, Attributes
from voxelsmith.backend.jobs.job import Resources
from voxelsmith.kernels.mesh.clipping import LID, clip_triangles

H = 0.04
SMALL = Resources(memory_bytes=60e6)
HALF_BALL = 2 * np.pi / 3


def scaled(mesh, factor, shift=(0, 0, 0)):
    return moved((mesh[0] * factor, mesh[1]), shift)


def cut(cutter, kind="difference", resources=SMALL, **settings):
    recipe = {"voxel_size": H, "steps": [{"type": kind, "operand": "Cutter", **settings}]}
    return run(sphere(), recipe, {"Cutter": cutter}, resources=resources)[0]


def turned(mesh, seed):
    return Rotation.random(random_state=seed).apply(mesh[0]), mesh[1]


# Each has a face through the origin, and about half of the unit ball inside.
CUTTERS = {
    "box": lambda size: turned(scaled(box(), size, (size, 0, 0)), 0),
    "flipped faces": lambda size: turned(scaled(flipped(box(), 0.5), size, (0, 0, size)), 1),
    "floorless box": lambda size: scaled((box()[0], box()[1][2:]), size, -size * box()[0][box()[1][:2]].mean((0, 1))),
    "panels": lambda size: turned(scaled(panels(0.98), size, (0, size, 0)), 2),
    "panels from above": lambda size: scaled(panels(0.98), size, (0, 0, size)),
    "panels from below": lambda size: scaled(panels(0.98), size, (0, 0, -size)),
    "cavity": lambda size: joined(scaled(box(), 3 * size), scaled(flipped(box()), size, (size, 0, 0))),
}


@pytest.mark.parametrize("seed", range(6))
def test_clipping_keeps_winding_numbers_within_the_box_and_clears_them_outside(seed):
    random = np.random.default_rng(seed)
    positions, faces = joined(tilted(torus(segments=24), seed), sphere(0.7, random.normal(0, 0.3, 3), 60))
    corners = np.array([random.uniform(-1.2, -0.2, 3), random.uniform(0.2, 1.2, 3)])
    clipped = clip_triangles(positions, faces.astype(np.int32), corners, with_lids=True)
    points = random.uniform(-1.5, 1.5, (2000, 3))
    is_within = ((corners[0] < points) & (points < corners[1])).all(axis=1)
    before, after = (
        igl.winding_number(v, f.astype(int), points)
        for v, f in ((positions, faces), (clipped.positions, clipped.faces))
    )
    assert after == pytest.approx(before * is_within, abs=1e-6)
    is_piece = clipped.parents != LID
    centres = clipped.positions[clipped.faces[is_piece]].mean(axis=1)
    a, b, c = positions[faces[clipped.parents[is_piece]].T]
    assert abs((np.cross(b - a, c - a) * (centres - a)).sum(axis=1)).max() < 1e-12


@pytest.mark.parametrize("size", [10, 100, 1e6])
@pytest.mark.parametrize("name", CUTTERS)
@pytest.mark.parametrize("kind", ["difference", "intersection"])
def test_a_huge_cutter_costs_what_it_overlaps(name, size, kind):
    mesh = cut(CUTTERS[name](size), kind).arrays()
    assert_solid(mesh)
    assert volume(mesh) == pytest.approx(HALF_BALL, rel=0.02 if size < 1e6 else 0.15)


@pytest.mark.parametrize("settings", [{}, {"clearance": 0.2}, {"clearance": -0.2}, {"blend": 0.3}], ids=str)
@pytest.mark.parametrize(
    "cutter",
    [
        scaled(sphere(), 6, (3, 4, 3.5)),
        scaled(tilted(torus()), 7, (0, 0, 0)),
        CUTTERS["panels"](5),
        scaled(tilted(plane(8), 1), 8),
        joined(scaled(box(), 6, (6.5, 0, 0)), scaled(tilted(box((-1, -1, 0), (1, 1, 1e-3))), 8)),
    ],
    ids=["ball", "torus", "panels", "sheet", "box and plate"],
)
def test_a_cut_operand_gives_the_result_of_the_whole(monkeypatch, cutter, settings):
    partly = cut(cutter, resources=Resources(), **settings).arrays()
    cache.clear()
    monkeypatch.setattr(region, "_LARGE", np.inf)
    wholly = cut(cutter, resources=Resources(), **settings).arrays()
    assert max(distances(partly[0], wholly).max(), distances(wholly[0], partly).max()) < 0.25 * H


@pytest.mark.parametrize("name", ["box", "panels"])
def test_a_huge_cutter_may_hold_the_whole_solid_or_miss_it(name):
    around = scaled(box() if name == "box" else panels(0.98), 100)
    assert volume(cut(around, "intersection").arrays()) == pytest.approx(2 * HALF_BALL, rel=0.01)
    assert volume(cut(moved(around, (150, 0, 0))).arrays()) == pytest.approx(2 * HALF_BALL, rel=0.01)
    for cutter, kind in (around, "difference"), (moved(around, (0, 0, 150)), "intersection"):
        with pytest.raises(VoxelsmithError, match="The result is empty"):
            cut(cutter, kind)


def crate(size, shift):
    """Six closed slabs, whose outer faces are those of a box."""
    corners = [
        (np.where(axis, side - 0.02 * (side + 1), -1), axis) for axis in np.eye(3, dtype=bool) for side in (-1, 1)
    ]
    return scaled(joined(*(box(low, np.where(axis, low + 0.04, 1)) for low, axis in corners)), size, shift)


def test_a_large_solid_cutter_cuts_with_the_air_that_its_parts_shut_in():
    recipe = {"voxel_size": H, "surfaces": "solid", "steps": [{"type": "difference", "operand": "Cutter"}]}
    assert run(sphere(), recipe, {"Cutter": crate(5, (5, 0, 0))})[1].volume == pytest.approx(HALF_BALL, rel=0.01)
    with pytest.raises(TooLargeError):
        run(sphere(), recipe, {"Cutter": crate(100, (100, 0, 0))}, resources=SMALL)
    far_from_the_air = joined(scaled(box(), 100, (100, 0, 0)), crate(100, (400, 0, 0)))
    report = run(sphere(), recipe, {"Cutter": far_from_the_air}, resources=SMALL)[1]
    assert report.volume == pytest.approx(HALF_BALL, rel=0.01)


@pytest.mark.parametrize("size", [100, 1e6])
def test_a_cutter_that_reaches_beyond_fixed_point_gives_the_cut_its_colors(size):
    vertices, faces = scaled(box(), size, (size, 0, 0))
    is_near = vertices[faces][:, :, 0].max(axis=1) == 0
    colors = np.broadcast_to(np.float32(np.where(is_near, 0.25, 0.5))[:, None, None], (len(faces), 3, 4)).copy()
    by_name = {
        "Color": Attribute("CORNER", "FLOAT_COLOR", colors),
        MATERIAL: Attribute("FACE", "INT", np.int32(is_near)[:, None]),
    }
    result = cut(replace(geometry((vertices, faces)), attributes=Attributes(by_name, ("Far", "Near"))))
    x, y, z = result.arrays()[0][result.faces].mean(axis=1).T
    is_cut, found = (np.hypot(y, z) < 0.8) & (x > -0.2), result.attributes
    assert is_cut.sum() > 500
    assert (found.by_name["Color"].values.reshape(len(is_cut), -1)[is_cut] == 0.25).all()
    assert (found.by_name[MATERIAL].values[is_cut] == found.materials.index("Near")).all()


def test_a_huge_cutter_gives_the_cut_its_materials():
    vertices, faces = scaled(uv_sphere(), 100, (100, 0, 0))
    sides = Attribute("FACE", "INT", (vertices[faces][:, :, 2].mean(axis=1, keepdims=True) > 0).astype(np.int32))
    cutter = replace(geometry((vertices, faces)), attributes=Attributes({MATERIAL: sides}, ("Below", "Above")))
    result = cut(cutter)
    x, y, z = result.arrays()[0][result.faces].mean(axis=1).T
    names = np.array(result.attributes.materials)[result.attributes.by_name[MATERIAL].values[:, 0]]
    is_cut = (np.hypot(y, z) < 0.8) & (x > -0.2) & (abs(z) > H)
    assert is_cut.sum() > 500
    assert (names[is_cut] == np.where(z[is_cut] > 0, "Above", "Below")).all()


@pytest.mark.parametrize("size", [10, 100])
def test_a_huge_mask_costs_what_it_overlaps(size):
    recipe = {"voxel_size": H, "steps": [{"type": "offset", "distance": 0.2, "mask": "Mask"}]}
    vertices = run(sphere(), recipe, {"Mask": scaled(box(), size, (size, 0, 0))}, resources=SMALL)[0].arrays()[0]
    radii = np.linalg.norm(vertices, axis=1)
    assert radii[vertices[:, 0] > 0.4] == pytest.approx(1.2, abs=0.2 * H)
    assert radii[vertices[:, 0] < -0.3] == pytest.approx(1, abs=0.1 * H)


def test_a_huge_level_set_on_a_coarse_lattice_cuts_a_fine_one(device):
    cutter = LevelSet.from_mesh(*CUTTERS["box"](1000), 40, device=device)
    ball = LevelSet.from_mesh(*sphere(), H, device=device)
    assert ball.difference(cutter).volume == pytest.approx(HALF_BALL, rel=0.01)


def test_a_clearance_that_would_not_fit_is_refused():
    cutter, resources = scaled(box(), 100, (100, 0, 0)), Resources(memory_bytes=45e6)
    assert cut(cutter, clearance=-0.2, resources=resources).volume > HALF_BALL
    with pytest.raises(VoxelsmithError, match="is too small"):
        cut(cutter, clearance=-2, resources=resources)
