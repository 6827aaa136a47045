"""What a job adds to repair: a choice for each source, sizes that ignore crumbs, presets, and marks."""

from dataclasses import replace

import numpy as np
import pytest
from checks import assert_solid, contains, distances, genus, shell_volumes, volume
from jobs import run
from shapes import box, flipped, joined, lathe, moved, panels, plane, rod, sphere, tilted, uv_sphere, without

from voxelsmith.backend import LevelSet
from voxelsmith.backend.errors import VoxelsmithError
from voxelsmith.backend.recipe.lengths import Length
from voxelsmith.backend.recipe.recipe import Recipe
from voxelsmith.backend.runtime.report import REPAIRS

BOWL, DISH = uv_sphere(top=np.pi / 2), moved(uv_sphere(top=0.5), (3, 0, 0))
CRUMB = np.array([(0, 0, 0), (0.01, 0, 0), (0, 0.01, 0)]), np.array([[0, 1, 2]])


@pytest.mark.parametrize(
    ("recipes", "bowls", "dishes", "expected"),
    [
        ("auto", None, None, [True, True, False]),
        ("auto", "sheet", "solid", [True, False, True]),
        ("sheet", "auto", None, [False, True, False]),
        ("solid", "Sheet", "sheet", [True, False, False]),
    ],
)
def test_a_source_overrides_the_recipes_surfaces(recipes, bowls, dishes, expected):
    sources = [{"name": "Bowl", "surfaces": bowls}, {"name": "Dish", "surfaces": dishes}]
    recipe = {"voxel_size": 0.02, "surfaces": recipes, "sources": sources}
    result = run(moved(BOWL, (-3, 0, 0)), recipe, {"Bowl": BOWL, "Dish": DISH})[0].arrays()
    assert contains(result, [(-3, 0, -0.5), (0, 0, -0.5), (3, 0, -0.93)]).tolist() == expected
    assert Recipe.from_json(Recipe.from_json(recipe).to_json()) == Recipe.from_json(recipe)


@pytest.mark.parametrize(("surfaces", "is_cut"), [("sheet", False), ("solid", True)])
def test_an_operand_overrides_the_recipes_surfaces(surfaces, is_cut):
    step = {"type": "difference", "operand": [{"name": "Bowl", "surfaces": surfaces}, "Rod"]}
    named = {"Bowl": BOWL, "Rod": moved(rod(0.1, 1), (1.3, 1.3, 0))}
    result = run(box((-1.5,) * 3, (1.5, 1.5, -0.1)), {"voxel_size": 0.04, "steps": [step]}, named)[0].arrays()
    assert contains(result, [(0, 0, -0.5), (1.3, 1.3, -0.3)]).tolist() == [not is_cut, False]


def test_unknown_choices_are_refused():
    with pytest.raises(VoxelsmithError, match="smooth"):
        Recipe.from_json({"holes": "round"})
    with pytest.raises(VoxelsmithError, match="holes"):
        LevelSet.from_mesh(*BOWL, 0.1, holes="round")


@pytest.mark.parametrize("model", [box(), sphere(points=20_000)], ids=["coarse", "dense"])
@pytest.mark.parametrize("places", [[(100, 0, 0)], [(-5, 4, 0)], [(0, 0, 9), (0, -2000, 0), (30, 30, 30)]])
def test_a_far_crumb_does_not_set_the_voxel_size(model, places):
    output, report = run(joined(model, *(moved(CRUMB, place) for place in places)), {"voxel_size": "1%"})
    assert report.voxel_size == pytest.approx(0.02, rel=1e-3)
    assert shell_volumes(output.arrays()) == pytest.approx([volume(model), *[0] * len(places)], abs=0.03)


@pytest.mark.parametrize(
    "other", [sphere(0.3, (8.7, 0, 0)), box((0, 0, 0), (9, 0.001, 0.001))], ids=["part", "antenna"]
)
def test_real_parts_do_set_the_voxel_size(other):
    assert run(joined(sphere(), other), {"voxel_size": "1%"})[1].voxel_size == pytest.approx(0.1, rel=1e-2)


@pytest.mark.parametrize("mesh", [tilted(panels(0.95)), tilted(BOWL), tilted(flipped(lathe([0, 1, 1], [0, 0, 0.6])))])
def test_the_preview_agrees_with_the_full_job(mesh):
    (preview, report), (full, _) = (run(mesh, is_preview=each) for each in (True, False))
    points = np.random.default_rng(0).uniform(-1, 1, (500, 3))
    points = points[distances(points, full.arrays()) > 0.05]
    assert report.is_preview
    assert (contains(preview.arrays(), points) == contains(full.arrays(), points)).all()


def coarse(preset):
    return replace(Recipe.load(preset), voxel_size=Length(0.7, "%"))


@pytest.fixture(scope="module")
def two_skins():
    pinholes = [{"type": "box", "size": np.roll((0.035, 0.035, 3), axis).tolist()} for axis in range(3)]
    skins = LevelSet.from_mesh(*joined(sphere(), flipped(sphere(0.95))), 0.012).difference(*pinholes).to_mesh()
    assert genus(skins) == 5
    return skins


@pytest.mark.parametrize("preset", ["Print Solid", "Repair Scan", "Game Proxy"])
def test_presets_fill_leaking_skins(two_skins, preset):
    result = run(two_skins, coarse(preset))[0].arrays()
    assert_solid(result)
    assert shell_volumes(result) == pytest.approx([volume(sphere())], rel=0.02)


@pytest.mark.parametrize("preset", ["Print Solid", "Repair Scan", "Game Proxy"])
def test_presets_keep_loose_wheels(preset):
    body = panels(0.97)[0] * (1, 0.5, 0.4), panels(0.97)[1]
    wheels = [moved(rod(0.1, 0.08), (x, y, -0.55)) for x in (-0.7, 0.7) for y in (-0.4, 0.4)]
    volumes = shell_volumes(run(joined(body, *wheels), coarse(preset))[0].arrays())
    assert volumes[0] == pytest.approx(1.6, rel=0.02)
    assert volumes[1:] == pytest.approx([volume(wheels[0])] * 4, rel=0.15)


@pytest.mark.parametrize("steps", [[], [{"type": "offset", "distance": 0.05}]])
def test_caps_and_thickened_parts_are_marked(steps):
    mesh = joined(without(box(), lambda centres: centres[:, 2] > 0.99), moved(plane(), (2, 0, 0)))
    output = run(mesh, {"voxel_size": 0.03, "steps": steps}, marks_repairs=True)[0]
    (x, y, z), (red, _, blue, _) = output.arrays()[0].T, output.attributes.by_name[REPAIRS].values.T
    assert (red > blue)[(z > 0.9) & (np.hypot(x, y) < 0.8)].all()
    assert (red < blue)[x > 1.3].all()
    assert (red == blue)[(z < 0.8) & (x < 0.8)].all()
