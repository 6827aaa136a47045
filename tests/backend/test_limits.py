"""Jobs that cannot be done are refused, with a voxel size that works."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import warp as wp
from shapes import joined, sphere

from voxelsmith.backend import LevelSet, VoxelsmithError
from voxelsmith.backend.errors import TooLargeError
from voxelsmith.backend.runtime import budget
from voxelsmith.backend.runtime.devices import run_with_fallback


@pytest.mark.parametrize("size", [0, -1, np.nan, np.inf, 1e-300, 1e-9, 2e-5, 50, "fine", None])
def test_unusable_voxel_size_names_one_that_fits(monkeypatch, size):
    monkeypatch.setattr(budget, "free_bytes", lambda device: 200e6)
    with pytest.raises(VoxelsmithError, match=r"(?i)voxel size") as refusal:
        LevelSet.from_mesh(*sphere(), size)
    fitting = float(re.search(r"size of (\S+) fits", str(refusal.value))[1])
    assert LevelSet.from_mesh(*sphere(), fitting).sample([[0, 0, 0]]) < 0


def test_refusal_gives_the_estimate():
    with pytest.raises(VoxelsmithError, match=r"about 1\.9e\+11 voxels and 4\.7e\+10 faces need [\d,.]+ GB"):
        LevelSet.from_mesh(*sphere(), 2e-5)


def test_parts_too_far_apart_are_refused():
    with pytest.raises(VoxelsmithError, match="the limit is 4,193,280"):
        LevelSet.from_mesh(*joined(sphere(), sphere(1, (1e6, 0, 0))), 0.02)


UNDER_A_CAP = """
import re, resource, sys
import psutil, shapes
from voxelsmith.backend import LevelSet, VoxelsmithError

mesh, size = shapes.tilted(getattr(shapes, sys.argv[1])()), 0.0003
LevelSet.from_mesh(*mesh, 0.005, device="cpu").to_mesh()
cap = psutil.Process().memory_info().vms + 400_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
while True:
    try:
        print("faces", len(LevelSet.from_mesh(*mesh, size, device="cpu").to_mesh()[1]))
        break
    except VoxelsmithError as error:
        assert re.search("GB is free.*fits", str(error)), error
        print("refused")
        size *= 1.1
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with Linux's RLIMIT_AS")
@pytest.mark.parametrize("shape", ["sphere", "plane"])
def test_the_largest_accepted_job_runs_under_a_memory_cap(shape):
    command = [sys.executable, "-c", UNDER_A_CAP, shape]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[1])
    assert done.returncode == 0, done.stderr
    assert "refused" in done.stdout
    assert int(done.stdout.split()[-1]) > 150_000


def test_warp_running_out_of_host_memory_is_a_refusal():
    with pytest.raises(TooLargeError, match="ran out of memory"):
        run_with_fallback(lambda device: wp.empty((1 << 30, 1 << 30), wp.uint8, device), "cpu")
