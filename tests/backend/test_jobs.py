"""The way through a job: what it reuses, what it skips, and how its faults travel."""

import inspect

import numpy as np
import pytest
from checks import volume
from jobs import run
from shapes import box, joined, moved, plane, sphere, tilted

from voxelsmith.backend import LevelSet, VoxelsmithError, cache
from voxelsmith.backend.errors import EmptyError, TooLargeError
from voxelsmith.backend.geometry.geometry import Geometry, PlacedVolume
from voxelsmith.backend.jobs import sources
from voxelsmith.backend.jobs.inspect import inspect_job
from voxelsmith.backend.jobs.job import Job, Resources
from voxelsmith.backend.recipe.recipe import Recipe
from voxelsmith.backend.recipe.settings import settings_of
from voxelsmith.backend.recipe.steps import STEPS
from voxelsmith.backend.steps import apply
from voxelsmith.backend.worker import wire
from voxelsmith.kernels.core import launch


@pytest.fixture
def work(monkeypatch):
    """Lists the steps that are applied, and the meshes that are converted."""
    done, apply_step, from_mesh = [], apply.apply_step, sources.from_mesh
    monkeypatch.setattr(apply, "apply_step", lambda step, *rest: done.append(step.name) or apply_step(step, *rest))
    monkeypatch.setattr(sources, "from_mesh", lambda *given: done.append("mesh") or from_mesh(*given))
    return done


def held_bytes():
    return cache.total_bytes({each for entry in cache._entries.values() for each in cache.reachable(entry, set())})


@pytest.mark.parametrize("output", ["mesh", "volume"])
def test_changing_the_last_step_redoes_only_that(work, monkeypatch, tmp_path, output):
    """The budget is as tight for these 47,000 faces as the default is for 650,000."""
    monkeypatch.setattr(cache, "budget_bytes", cache.budget_bytes * 47 // 650)
    first = [{"type": "close"}, {"type": "smooth"}, {"type": "open"}]
    path = tmp_path / "ball.nvdb" if output == "volume" else None
    for distance in (0.01, 0.02, 0.03, 0.04):
        work.clear()
        run(
            sphere(),
            {"voxel_size": 0.02, "steps": [*first, {"type": "offset", "distance": distance}]},
            volume_path=path,
        )
        assert work == ["offset"] or distance == 0.01
        assert held_bytes() <= cache.budget_bytes


def test_moving_a_cutter_after_a_union_of_many_parts_redoes_only_the_cut(work):
    parts = {f"Part {n}": sphere(0.15, each, 50) for n, each in enumerate(sphere(points=60)[0])}
    steps = [{"type": "union", "operand": list(parts), "blend": 0.08}, {"type": "difference", "operand": "Cutter"}]
    for x in (1.0, 1.1, 1.2):
        work.clear()
        run(sphere(), {"voxel_size": 0.04, "steps": steps}, parts | {"Cutter": moved(box(), (x, 0, 0))})
        assert work == ["difference", "mesh"] or x == 1


def test_a_job_resumes_from_its_last_step_when_the_earlier_ones_are_gone(work):
    steps = [{"type": "offset"}, {"type": "smooth"}]
    run(sphere(), {"voxel_size": 0.05, "steps": steps})
    for key in list(cache._entries)[:-1]:
        del cache._entries[key]
    work.clear()
    run(sphere(), {"voxel_size": 0.05, "steps": [*steps, {"type": "open"}]})
    assert work == ["open"]


def test_steps_that_change_nothing_do_not_pile_up_in_the_cache(monkeypatch):
    monkeypatch.setattr(cache, "_MOST_ENTRIES", 4)
    for share in range(12):
        run(box(), {"voxel_size": 0.2, "steps": [{"type": "remove_islands", "min_share": share / 100}]})
    assert len(cache._entries) == 4


def test_many_parts_that_nearly_coincide_need_the_memory_of_one():
    centres = np.random.default_rng(0).normal(0, 0.003, (300, 3))
    balls = joined(*(sphere(1, each, 100) for each in centres))
    report = run(balls, {"voxel_size": "0.8%"}, resources=Resources(memory_bytes=100e6))[1]
    assert report.volume == pytest.approx(volume(sphere(1, points=100)), rel=0.04)


@pytest.mark.parametrize(
    "mesh", [sphere(), box(), tilted(box()), tilted(plane())], ids=["ball", "box", "tilted", "sheet"]
)
def test_a_volume_job_builds_no_mesh_and_reports_what_one_would_have(mesh, tmp_path, monkeypatch):
    meshed = run(mesh, {"voxel_size": 0.02})[1]
    kernels = []
    monkeypatch.setattr(launch, "_announce", lambda kernel, device: kernels.append(kernel.key))
    output, report = run(mesh, {"voxel_size": 0.02}, volume_path=tmp_path / "result.nvdb")
    assert kernels
    assert not [each for each in kernels if "build_vertices" in each]
    assert (report.faces, report.vertices) == (meshed.faces, meshed.vertices)
    assert report.volume == pytest.approx(meshed.volume, rel=0.002 if len(mesh[1]) > 2 else 0.05)
    wire.write(tmp_path / "sent", output)
    assert (tmp_path / "sent").stat().st_size < 200


def placed(path, shift=(0, 0, 0), scale=1):
    matrix = np.diag([scale, scale, scale, 1.0])
    matrix[:3, 3] = shift
    return Geometry(volumes=(PlacedVolume(path, path.name, "", None, tuple(map(tuple, matrix.tolist()))),))


@pytest.mark.parametrize(("shift", "scale"), [((0, 0, 0), 1), ((0.013, -1.7, 40), 1), ((900, 0, 0), 2)])
def test_a_volume_on_a_matching_lattice_keeps_its_values(work, tmp_path, shift, scale):
    given = LevelSet.from_mesh(*tilted(box()), 0.05)
    given.save(tmp_path / "in.nvdb")
    run(placed(tmp_path / "in.nvdb", shift, scale), {"voxel_size": 0.05 * scale}, volume_path=tmp_path / "out.nvdb")
    points = np.random.default_rng(0).uniform(-2, 2, (20_000, 3))
    found = LevelSet.load(tmp_path / "out.nvdb").sample(points * scale + shift) / scale
    assert found == pytest.approx(given.sample(points), abs=1e-4)
    mesh = run(placed(tmp_path / "in.nvdb", shift, scale), {"voxel_size": 0.05 * scale})[0]
    assert mesh.arrays()[0] == pytest.approx(LevelSet.load(tmp_path / "in.nvdb").to_mesh()[0] * scale + shift, abs=1e-4)
    assert mesh.origin / (8192 * 0.05 * scale) == pytest.approx(np.rint(mesh.origin / (8192 * 0.05 * scale)))
    assert work == []


def test_a_preview_of_a_volume_that_is_not_coarser_is_the_full_result(tmp_path):
    LevelSet.from_mesh(*tilted(box()), 0.25).save(tmp_path / "in.nvdb")
    source = placed(tmp_path / "in.nvdb", (0.03, 0.01, 0))
    preview, report = run(source, {"voxel_size": 0.25}, is_preview=True)
    assert not report.is_preview
    assert np.array_equal(preview.arrays()[0], run(source, {"voxel_size": 0.25})[0].arrays()[0])


def test_a_volume_on_a_matching_lattice_is_estimated_and_held_to_the_budget(tmp_path):
    given = LevelSet.from_shape("sphere", 0.01, device="cpu")
    given.save(tmp_path / "in.nvdb")
    source, recipe = placed(tmp_path / "in.nvdb"), Recipe.from_json({"voxel_size": 0.01})
    found = inspect_job(Job(source, recipe), given.device)
    assert found["fits"]
    assert found["estimated_faces"] == pytest.approx(given.result.surface.faces, rel=0.05)
    with pytest.raises(TooLargeError):
        run(source, recipe, resources=Resources(memory_bytes=0.8e6 * found["estimated_megabytes"]))


@pytest.mark.parametrize(("shift", "converted"), [(0.8, 1), (0.81, 2)])
def test_a_volume_operand_goes_by_way_of_a_mesh_only_off_the_lattice(work, tmp_path, shift, converted):
    LevelSet.from_shape("box", 0.05, size=(2, 3, 3)).save(tmp_path / "box.nvdb")
    recipe = {"voxel_size": 0.05, "steps": [{"type": "difference", "operand": "Volume"}]}
    report = run(box(), recipe, {"Volume": placed(tmp_path / "box.nvdb", (shift, 0, 0))})[1]
    assert report.volume == pytest.approx(4 * shift, rel=0.01)
    assert work.count("mesh") == converted


def test_a_refusal_reaches_another_process_with_its_kind_and_its_step(tmp_path):
    steps = [{"type": "smooth", "mute": True}, {"type": "offset", "distance": -2}]
    with pytest.raises(VoxelsmithError) as raised:
        run(sphere(), {"voxel_size": 0.1, "steps": steps})
    wire.write(tmp_path / "sent", raised.value)
    error = wire.take(tmp_path / "sent")
    assert (type(error), error.place.step, error.reason) == (EmptyError, 2, "The result is empty")
    assert str(error) == "Step 2 (offset): The result is empty"


@pytest.mark.parametrize("name", sorted({*STEPS} - {"ribs"}))
def test_each_step_is_a_method_that_takes_its_declared_settings(name):
    ball = LevelSet.from_shape("sphere", 0.2)
    parameters = inspect.signature(getattr(ball, name)).parameters
    declared = {each.name: each.default for each in settings_of(STEPS[name]) if each.name != "mute"}
    assert "settings" in parameters or {key: each.default for key, each in parameters.items()} == declared
    with pytest.raises(TypeError, match="misspelt"):
        getattr(ball, name)(*[0.3] * (name == "hollow"), misspelt=1)
