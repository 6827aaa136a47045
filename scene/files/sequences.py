"""Bake a range of frames to numbered files, on one lattice so that still parts do not flicker."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...backend.errors import VoxelsmithError
from ...backend.geometry.meshes import Output
from ...backend.io.atomic import numbered
from ...backend.io.formats import VOLUME_SUFFIXES, Convention
from ...backend.jobs.job import Job
from ...backend.runtime.report import Report
from ..data.timeline import visit
from .exporting import write_file


@dataclass
class Sequence:
    """The frames of one bake. `read` returns the job for the current frame, always in the same coordinates."""

    read: Callable[[], Job]
    path: Path
    frames: range
    convention: Convention = field(default_factory=Convention)
    reports: list[Report] = field(default_factory=list)

    @property
    def is_done(self) -> bool:
        return len(self.reports) == len(self.frames)

    @property
    def frame(self) -> int:
        return self.frames[len(self.reports)]

    def next_job(self) -> Job:
        visit(self.frame)
        path = numbered(self.path, self.frame)
        sizes = (each.longest_side for each in self.reports)
        volume_path = path if path.suffix.lower() in VOLUME_SUFFIXES else None
        job = self.read()
        longest_side = next(filter(None, sizes), job.longest_side)
        return replace(job, volume_path=volume_path, longest_side=longest_side, may_be_empty=True)

    def take(self, output: Output, report: Report) -> None:
        """Accept the outcome of the last job."""
        if self.path.suffix.lower() not in VOLUME_SUFFIXES:
            faces = write_file(output, numbered(self.path, self.frame), self.convention, report.voxel_size or 1)
            report = replace(report, faces=faces)
        self.reports.append(report)

    def skip(self, report: Report) -> None:
        """Pass a frame whose file is there already. A simulation still has to step through it."""
        visit(self.frame)
        self.reports.append(report)

    def summary(self) -> Report:
        """Return the report of the largest frame, with the time of all."""
        largest = max(self.reports, key=lambda each: each.vertices)
        if largest.vertices == 0:
            raise VoxelsmithError("The result is empty in every frame")
        return replace(largest, seconds=sum(each.seconds for each in self.reports))
