"""Run a job that checks its source for printing, and may write it as an STL."""

import time
from typing import Any

from ..io.atomic import replacing
from ..printing.check import PrintMesh, checked
from ..printing.findings import Examined, Walls
from ..printing.stl import write_stl
from ..runtime.budget import require_bytes
from ..runtime.devices import choose_device, describe, threaded
from ..runtime.progress import announce, stage
from ..runtime.report import Repairs, Report
from .job import Checking, Job

_CORNER_BYTES = 70  # At the peak, for each corner of the source's faces.


@threaded
def run_check(job: Job, checking: Checking, stages: dict[str, float]) -> tuple[Any, Report]:
    """Return an `Examined` in place of an output."""
    start, host = time.perf_counter(), choose_device("cpu")[0]
    announce("Checking", 0)
    require_bytes(_CORNER_BYTES * job.source.faces.size, host, "The check")
    mesh = PrintMesh.of(job.source.vertices, job.source.faces)
    check, walls = checked(mesh, 1000 * job.metres_per_unit, checking.min_thickness), None
    if checking.measures_walls:
        announce("Measuring walls", 0.5)
        with stage("thickness"):
            walls = Walls(mesh.vertices, mesh.outward, mesh.thickness())
    if checking.stl_path:
        announce("Writing", 0.8)
        with stage("writing"), replacing(checking.stl_path) as draft:
            write_stl(draft, mesh.vertices, mesh.faces)
    counts, seconds = (len(mesh.faces), len(mesh.positions)), time.perf_counter() - start
    report = Report(0, float(mesh.size.max()), 0, *counts, describe(host), "", Repairs(), seconds, stages)
    return Examined(check, walls), report
