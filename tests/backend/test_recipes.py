"""Reading recipes, and running them as jobs."""

import json

import numpy as np
import pytest
from shapes import box, sphere

from voxelsmith.backend import VoxelsmithError
from voxelsmith.backend.geometry.geometry import Geometry
from voxelsmith.backend.jobs.job import Job, Resources
from voxelsmith.backend.jobs.run import run_job
from voxelsmith.backend.recipe.outputs import OUTPUTS
from voxelsmith.backend.recipe.recipe import PRESETS, Recipe
from voxelsmith.backend.recipe.steps import STEPS

EXAMPLE = {"format": 1, "voxel_size": "0.2mm", "steps": [{"type": "offset", "distance": "3vx"}]}


@pytest.mark.parametrize(
    ("length", "expected"),
    [
        (0.05, 0.05),
        ("0.05", 0.05),
        ("25mm", 0.05),
        ("2.5 CM", 0.05),
        ("0.02m", 0.04),
        ("1in", 0.0508),
        ("2%", 0.04),
        ("25000um", 0.05),
        ("25000 µm", 0.05),
        ('1"', 0.0508),
        ("2 Centimetres", 0.04),
        ("0.1ft", 0.06096),
    ],
)
def test_lengths(length, expected):
    recipe = Recipe.from_json({"voxel_size": length})
    assert run_job(Job(Geometry(*box()), recipe, metres_per_unit=0.5))[1].voxel_size == pytest.approx(expected)


def test_default_is_256_voxels_across():
    assert run_job(Job(Geometry(*box((0, 0, 0), (4, 0.2, 0.2))), Recipe.load("")))[1].voxel_size == 4 / 256


@pytest.mark.parametrize(("order", "top"), [(1, 0.2), (-1, 0)])
def test_steps_run_in_order(device, order, top):
    steps = [{"type": "intersection", "operand": {"type": "half_space"}}, {"type": "offset", "distance": 0.2}]
    recipe = Recipe.from_json({"voxel_size": 0.04, "steps": steps[::order]})
    mesh, _ = run_job(Job(Geometry(*sphere()), recipe, resources=Resources(device)))
    assert (mesh.positions[:, 2].min(), mesh.positions[:, 2].max()) == pytest.approx((-1.2, top), abs=0.005)


def test_every_step_runs_and_the_result_is_reported(device):
    steps = [{"type": "offset", "distance": "3vx"}, {"type": "offset", "distance": "-1%"}]
    mesh, report = run_job(
        Job(Geometry(*sphere()), Recipe.from_json({"voxel_size": 0.04, "steps": steps}), resources=Resources(device))
    )
    assert np.linalg.norm(mesh.positions, axis=1) == pytest.approx(1.1, abs=0.005)
    assert report.volume == pytest.approx(4 / 3 * np.pi * 1.1**3, rel=0.01)
    assert json.loads(json.dumps(report.as_dict()))["faces"] == len(mesh.corner_vertices) // 4
    assert report.device in report.lines()[-1]


def test_a_failing_step_is_named():
    recipe = Recipe.from_json({"voxel_size": 0.1, "steps": [{"type": "offset"}, {"type": "offset", "distance": -1.5}]})
    with pytest.raises(VoxelsmithError, match=r"Step 2 \(offset\): The result is empty"):
        run_job(Job(Geometry(*box()), recipe))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_people_save_them(tmp_path, encoding):
    path = tmp_path / "Mön recipe.JSON"
    text = json.dumps(EXAMPLE, indent=2).replace("offset", "Offset").replace("voxel_size", "Voxel Size")
    path.write_text(text, encoding, newline="\r\n")
    assert Recipe.load(str(path)) == Recipe.from_json(EXAMPLE)


@pytest.mark.parametrize("text", [json.dumps(EXAMPLE), *(path.stem.title() for path in PRESETS.glob("*.json"))])
def test_recipes_survive_storing(text):
    assert Recipe.load(json.dumps(Recipe.load(text).to_json())) == Recipe.load(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"voxelsize": 1}', "did you mean 'voxel_size'"),
        ('{"steps": [{"type": "ofset"}]}', "step 1: .*did you mean 'offset'"),
        ('{"steps": [{"type": "offset", "distanse": 1}]}', "step 1: offset: .*did you mean 'distance'"),
        ('{"steps": [{"type": "offset", "distance": "nan"}]}', "distance: expected a finite number"),
        ('{"steps": [{"distance": 1}]}', 'with a "type"'),
        ('{"steps": {"type": "offset"}}', "a list"),
        ('{"output": {"type": "volum"}}', "did you mean 'volume'"),
        ('{"surfaces": "shet"}', "did you mean 'sheet'"),
        ('{"voxel_size": "1 mmm"}', "did you mean 'mm'"),
        ('{"voxel_size": "0,2mm"}', "a point for decimals"),
        ('{"voxel_size": "2vx"}', "cannot itself be in voxels"),
        ('{"voxel_size": true}', "expected a number"),
        ('{"voxel_size": 1, "voxel_size": 2}', "given twice"),
        ('{"format": 2}', "reads format 1"),
        ('{"voxel_size": }', "not valid JSON.*line 1"),
        ("[]", "expected an object"),
        ("remsh", "did you mean 'remesh'"),
        ("missing/recipe.json", "Cannot read the recipe"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(VoxelsmithError, match=message):
        Recipe.load(text)


@pytest.mark.parametrize(
    "recipe",
    [*(Recipe(steps=(each(),)) for each in STEPS.values()), *(Recipe(output=each()) for each in OUTPUTS.values())],
)
def test_a_stored_recipe_has_the_key_of_a_new_one(recipe):
    """Or a result would be out of date as soon as it is made."""
    assert Job(Geometry(), recipe).key == Job(Geometry(), Recipe.load(json.dumps(recipe.to_json()))).key
