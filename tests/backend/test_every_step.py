"""Every step and output on CUDA against the CPU, and its read-backs. Without a GPU, a stand-in runs them."""

from contextlib import nullcontext
from dataclasses import fields, replace

import numpy as np
import pytest
import warp as wp
from checks import assert_solid, crossing_faces, distances
from jobs import geometry, run
from scipy.spatial import cKDTree
from shapes import box, flipped, joined, lathe, sphere, tilted
from stand_in import stand_in

from voxelsmith.backend import cache
from voxelsmith.backend.convert.mesh_history import MeshHistory
from voxelsmith.backend.geometry.attributes import MATERIAL, Attribute, Attributes
from voxelsmith.backend.jobs.job import Resources
from voxelsmith.backend.meshing import decimate
from voxelsmith.backend.recipe.steps import STEPS
from voxelsmith.backend.steps import apply
from voxelsmith.kernels.core import arrays
from voxelsmith.kernels.output.decimate.rounds import Decimation

H = 0.05
MOST_READ_BACKS = 12
BALL = {"type": "sphere", "center": [0.9, 0.5, 0.2], "radius": 0.6}
# A body with a cavity and a fin, and a crumb beside it.
SOURCE = tilted(
    joined(sphere(), flipped(sphere(0.3)), box((0.5, -0.04, -0.3), (1.6, 0.04, 0.3)), sphere(0.12, (0, 1.4, 0), 100))
)
# What a step needs, beyond its defaults and an operand, to have work to do.
SETTINGS = {"offset": {"distance": "6vx"}, "hollow": {"thickness": "5vx"}, "close": {"distance": "5vx"}}
VARIANTS = {
    "blend": {"type": "difference", "blend": "4vx"},
    "clearance": {"type": "difference", "clearance": "2vx"},
    "masked offset": {"type": "offset", "distance": "3vx", "mask": BALL},
    "masked smooth": {"type": "smooth", "mask": BALL},
    "masked close": {"type": "close", "mask": BALL},
    "split without keys": {"type": "split", "keys": 0},
    "seal": {"type": "fill_cavities", "seal": "4vx"},
    "drain": {"type": "hollow", "thickness": "3vx", "drains": "lowest"},
    "infill": {"type": "hollow", "thickness": "3vx", "infill": "gyroid"},
}
CASES = {name: {"type": name, **SETTINGS.get(name, {})} for name in STEPS} | VARIANTS
# These run a whole tool, and then others that depend on its shells.
MORE_READ_BACKS = {"split": 13, "masked close": 17, "seal": 14}


@pytest.fixture(params=["stand-in", "cuda"])
def as_on_gpu(request):
    """Runs a job on a GPU, or on a stand-in for one."""
    if request.param == "cuda" and not wp.get_cuda_devices():
        pytest.skip("needs a GPU")

    def run_there(source, recipe):
        cache.clear()
        with nullcontext() if request.param == "cuda" else stand_in():
            mesh, report = run(source, recipe, resources=Resources("cuda" if request.param == "cuda" else None))
        assert not report.device_note
        return mesh

    return run_there


def on_cpu(source, recipe):
    return run(source, recipe, resources=Resources("cpu"))[0]


def assert_alike(found, wanted):
    """Rounding differs, so a sample that lies on the surface may change sides."""
    assert found.counts == pytest.approx(wanted.counts, rel=0.002)
    assert found.volume == pytest.approx(wanted.volume, rel=1e-3)
    for one, other in (found, wanted), (wanted, found):
        gaps = cKDTree(one.positions + one.origin).query(other.positions + other.origin)[0] / H
        assert np.quantile(gaps, 0.99) < 0.02
        assert gaps.max() < 1.5


def counted(monkeypatch, owner, name):
    """Return a list that gets the read-backs of each call of a function."""
    counts, function = [], getattr(owner, name)

    def count(*arguments):
        before = arrays.read_backs
        result = function(*arguments)
        counts.append(arrays.read_backs - before)
        return result

    monkeypatch.setattr(owner, name, count)
    return counts


@pytest.mark.parametrize("case", CASES)
def test_a_step_agrees_with_the_cpu_and_seldom_reads_back(as_on_gpu, monkeypatch, case):
    step, most = CASES[case], MORE_READ_BACKS.get(case, MOST_READ_BACKS)
    if any(each.name == "operand" for each in fields(STEPS[step["type"]])):
        step = {"operand": BALL} | step
    recipe = {"voxel_size": H, "steps": [step]}
    wanted = on_cpu(SOURCE, recipe)
    of_step, of_source = counted(monkeypatch, apply, "apply_step"), counted(monkeypatch, MeshHistory, "exact_band")
    assert_alike(as_on_gpu(SOURCE, recipe), wanted)
    assert sum(of_source) <= MOST_READ_BACKS  # Conversion leaves the source's distances to the first step.
    assert sum(of_step) - sum(of_source) <= most


@pytest.mark.parametrize("across", [1, 10, 11])
def test_more_shells_than_are_read_back_at_first_are_all_found(as_on_gpu, across):
    crumbs = [box(corner, corner + 2.5 * H) for corner in np.indices((across,) * 3).reshape(3, -1).T * 6 * H + H / 4]
    source = joined(*crumbs, box((4, 0.01, 0.01), (5, 1.01, 1.01)))
    recipe = {"voxel_size": H, "steps": [{"type": "remove_islands"}]}
    assert as_on_gpu(source, recipe).volume == pytest.approx(1, rel=0.03)


@pytest.mark.parametrize("output", [{}, {"sharp": True}, {"keep_source": True}, {"type": "blocks"}], ids=str)
def test_an_output_agrees_with_the_cpu(as_on_gpu, output):
    recipe = {"voxel_size": H, "output": output}
    assert_alike(as_on_gpu(SOURCE, recipe), on_cpu(SOURCE, recipe))


def test_the_comparison_notices_a_twentieth_of_a_voxel():
    mesh = on_cpu(SOURCE, {"voxel_size": H})
    with pytest.raises(AssertionError):
        assert_alike(replace(mesh, origin=mesh.origin + H / 20), mesh)


def painted():
    """Return the source with a colour, two materials, and UVs that part between those."""
    source = geometry(SOURCE)
    corners = source.vertices[source.faces]
    sides = (corners.mean(axis=1)[:, 2:] > 0).astype(np.int32)
    by_name = {
        "color": Attribute("POINT", "FLOAT_COLOR", np.sin(source.vertices[:, [0, 1, 2, 0]])),
        MATERIAL: Attribute("FACE", "INT", sides),
        "uv": Attribute("CORNER", "FLOAT2", (corners[:, :, :2] + 4 * sides[:, None]).astype(np.float32)),
    }
    return replace(source, attributes=Attributes(by_name, ("lower", "upper")))


@pytest.mark.parametrize("steps", [[], [{"type": "offset"}, {"type": "difference", "operand": BALL}]], ids=len)
def test_attributes_agree_with_the_cpu(as_on_gpu, steps):
    recipe = {"voxel_size": H, "steps": steps}
    wanted, found = on_cpu(painted(), recipe), as_on_gpu(painted(), recipe)
    assert found.attributes.by_name.keys() == wanted.attributes.by_name.keys() >= {"color", MATERIAL, "uv"}
    for name, attribute in wanted.attributes.by_name.items():
        own, other = (
            each.positions if attribute.domain == "POINT" else each.positions[each.faces].mean(axis=1)
            for each in (found, wanted)
        )
        values = found.attributes.by_name[name].values.reshape(len(own), -1)
        errors = abs(values - attribute.values.reshape(len(other), -1)[cKDTree(other).query(own)[1]])
        assert np.quantile(errors, 0.99) < 1e-3, name


COLUMN = tilted(lathe(np.array([0, 0.6, 0.6, 0.5, 0.5, 0]), np.array([0, 0, 3, 3, 0.1, 0.1]), 200))


@pytest.mark.parametrize("output", [{"tolerance": "0.25vx"}, {"max_faces": 3000}], ids=str)
@pytest.mark.parametrize("source", [painted(), geometry(COLUMN)], ids=["painted", "thin tube"])
def test_narrow_tiles_reduce_faces_as_well_as_wide_ones(as_on_gpu, monkeypatch, source, output):
    recipe, rounds, run_round = {"voxel_size": 0.03, "output": output}, [], Decimation.run_round

    def logged(work, *arguments):
        before = work.faces
        run_round(work, *arguments)
        rounds.append((work.is_fine_grained, before - work.faces))

    even, wanted = on_cpu(source, {"voxel_size": 0.03}), on_cpu(source, recipe)
    monkeypatch.setattr(decimate, "_FEWEST_NARROW_FACES", 2000)
    monkeypatch.setattr(Decimation, "run_round", logged)
    found = as_on_gpu(source, recipe)
    assert_solid(found.arrays())
    assert not crossing_faces(found.arrays())
    assert len(found.faces) <= output.get("max_faces", 1.1 * len(wanted.faces))
    errors, wanted_errors = (distances(even.arrays()[0], each.arrays()) / 0.03 for each in (found, wanted))
    assert errors.max() < (0.25 if "tolerance" in output else 1.5 * wanted_errors.max())
    assert errors.mean() < 1.2 * wanted_errors.mean()
    assert sum(removed for is_narrow, removed in rounds if is_narrow) > 0.8 * sum(removed for _, removed in rounds)
    assert not rounds[-1][0]
