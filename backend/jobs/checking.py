"""Run a job that checks its source for printing, and may write it as an STL."""

import time
from typing import Any

import numpy as np

from ...kernels.mesh.triangulate import split_quads
from ..geometry.geometry import Geometry
from ..io.atomic import replacing
from ..printing.check import PrintMesh, checked
from ..printing.findings import Examined
from ..printing.stl import write_stl
from ..runtime.budget import require_bytes
from ..runtime.devices import choose_device, describe, threaded
from ..runtime.progress import announce, stage
from ..runtime.report import Repairs, Report
from .job import Checking, Job, Reduction

_CORNER_BYTES = 70  # At the peak, for each corner of the source's faces.


@threaded
def run_check(job: Job, checking: Checking, stages: dict[str, float]) -> tuple[Any, Report]:
    """Return an `Examined` in place of an output."""
    start, host = time.perf_counter(), choose_device("cpu")[0]
    require_bytes(_CORNER_BYTES * job.source.faces.size, host, "The check")
    faces = _reduced(job.source, checking.reductions) if checking.reductions else job.source.faces
    announce("Checking", 0.3 if checking.reductions else 0)
    mesh = PrintMesh.of(job.source.vertices, faces)
    check, walls = checked(mesh, 1000 * job.metres_per_unit, checking.min_thickness), None
    if checking.measures_walls:
        announce("Measuring walls", 0.5)
        with stage("thickness"):
            walls = mesh.walls(check.findings["thin_walls"], checking.min_thickness)
    if checking.stl_path:
        announce("Writing", 0.8)
        with stage("writing"), replacing(checking.stl_path) as draft:
            write_stl(draft, mesh.vertices, mesh.faces)
    counts, seconds = (len(mesh.faces), len(mesh.positions)), time.perf_counter() - start
    report = Report(0, float(mesh.size.max()), 0, *counts, describe(host), "", Repairs(), seconds, stages)
    return Examined(check, walls), report


def _reduced(source: Geometry, reductions: tuple[Reduction, ...]) -> np.ndarray:
    from ..printing.reduce import reduced  # Late, since few jobs need its kernels.

    announce("Reducing", 0)
    faces = split_quads(source.vertices, source.faces) if source.faces.shape[1] == 4 else source.faces
    with stage("reducing"):
        for each in reductions:
            start, stop = each.vertices.start, each.vertices.stop
            is_own = (start <= faces[:, 0]) & (faces[:, 0] < stop)
            fewer = reduced(source.vertices[start:stop], faces[is_own] - start, each.voxel_size, each.tolerance)
            faces = np.concatenate([faces[~is_own], fewer + start])
    return faces
