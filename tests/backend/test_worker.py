"""The worker process, through its client."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from shapes import box, sphere

from voxelsmith.backend import VoxelsmithError
from voxelsmith.backend.client import Client
from voxelsmith.backend.inputs import Geometry, Job, Resources
from voxelsmith.backend.job import run_job
from voxelsmith.backend.recipe import Recipe
from voxelsmith.backend.references import Named

STEPS = [{"type": "difference", "operand": ["Bö x", {"type": "sphere", "radius": 0.2}]}, {"type": "smooth"}]
JOB = Job(
    Geometry(*sphere()),
    Recipe.from_json({"voxel_size": 0.05, "steps": STEPS}),
    {Named("Bö x"): Geometry(*box((0.3,) * 3))},
)
ENDLESS = Job(
    JOB.source, Recipe.from_json({"voxel_size": 0.01, "steps": [{"type": "smooth", "iterations": 1000}] * 999})
)


@pytest.fixture
def client():
    made = Client(None)
    yield made
    made.close()


def outcome(client, until=lambda: False):
    while not (found := client.poll()) and not until():
        time.sleep(0.01)
    return found


def test_results_and_refusals_are_those_of_a_direct_run(client):
    client.submit(JOB)
    (mesh, report), (expected, direct) = outcome(client), run_job(JOB)
    assert np.array_equal(mesh.positions, expected.positions)
    assert (report.repairs, report.volume) == (direct.repairs, direct.volume)
    client.submit(Job(JOB.source, Recipe.from_json({"voxel_size": 0.001}), resources=Resources(memory_bytes=1e8)))
    with pytest.raises(VoxelsmithError, match=r"0\.10 GB is free"):
        outcome(client)


def test_a_new_job_replaces_a_running_one_in_the_same_process(client):
    client.submit(ENDLESS)
    outcome(client, lambda: client.progress[0].startswith("Step"))
    process = client.process
    client.submit(Job(JOB.source, Recipe(), resources=Resources("cpu", threads=1), is_preview=True))
    report = outcome(client)[1]
    assert (client.process, report.is_preview, report.device) == (process, True, "CPU, 1 thread")
    assert report.faces < 20_000


def test_a_dead_worker_is_reported_and_replaced(client):
    client.submit(ENDLESS)
    client.process.kill()
    with pytest.raises(VoxelsmithError, match="worker process stopped"):
        outcome(client)
    client.submit(JOB)
    assert outcome(client)[1].faces > 0


def test_the_worker_leaves_with_its_parent_even_in_the_middle_of_a_job():
    code = """
import os
from test_worker import ENDLESS, Client, outcome
client = Client(None)
client.submit(ENDLESS)
outcome(client, lambda: client.progress[0].startswith("Step"))
print(client._folder, flush=True)
os._exit(0)
"""
    paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    # The worker shares its parent's output, so this returns only once both have gone.
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | {"PYTHONPATH": paths},
        capture_output=True,
        timeout=200,
        check=True,
    )
    assert not Path(done.stdout.decode().splitlines()[-1]).exists()
