"""Hold the longest side of moving sources still, and with it the lattice and all lengths in percent.

The side is kept with the result, and the playhead never measures it, so a frame does not depend on those before it.
An edit measures it anew: in the frame where it was last measured, or if the sources have outgrown it. So shrinking
a source for a keyframe leaves the voxels of the other frames as they are.
"""

from dataclasses import dataclass
from typing import Any

import bpy
import numpy as np

from ...backend.geometry.geometry import digest
from ...backend.jobs.job import Job
from ...backend.runtime.report import Report
from ..stack.stack import STATE

_KEY = "steady"
_OUTGROWN = 1.001  # Times the side, which rounding alone never reaches.


@dataclass(frozen=True)
class Side:
    """The `length` that a job is to use, or zero to measure it, and what to store once the job is done."""

    length: float
    state: dict[str, Any]
    was_shown: bool = False  # Whether the result has been complete for this frame.

    def stored(self, report: Report) -> dict[str, Any]:
        if not self.state:
            return {}
        state = self.state | {"length": report.longest_side}
        if report.is_preview and self.length and not self.was_shown:  # What follows it is the playhead's doing too.
            del state["shown_at"]
        return {_KEY: state}


def side_for(result: bpy.types.Object | None, job: Job, *, moves: bool) -> Side:
    """Choose the side for a job of `result`, whose sources may differ between frames if it `moves`."""
    known = result.data.get(STATE, {}).get(_KEY, {}) if result else {}
    if not (moves or known):
        return Side(0, {})
    now = _now()
    length = known.get("length") or (result.voxelsmith.report.get("longest_side", 0) if result else 0)
    bounds, extent = _bounds_of(job)
    was_shown = known.get("shown_at") == now
    if bounds != known.get("bounds"):
        if not moves:
            return Side(0, {})
        if was_shown and (known["measured_at"] == now or extent > _OUTGROWN * length):
            length = 0
    measured_at = known.get("measured_at", now) if length else now
    return Side(length, {"bounds": bounds, "shown_at": now, "measured_at": measured_at}, was_shown)


def note_unchanged(result: bpy.types.Object) -> None:
    """Record that a result is right for this frame too."""
    if known := result.data.get(STATE, {}).get(_KEY):
        known["shown_at"] = _now()


def _now() -> float:
    return bpy.context.scene.frame_current + bpy.context.scene.frame_subframe


def _bounds_of(job: Job) -> tuple[str, float]:
    """Return text that changes with the bounds of the sources, and their longest side where vertices show it."""
    parts = [job.source, *(job.named[name] for name in job.recipe.sources.named() if name in job.named)]
    columns = [each.vertices.T for part in parts for each in (part, *part.clouds) if len(each.vertices)]
    corners = [[(np.fmin.reduce(axis), np.fmax.reduce(axis)) for axis in each] for each in columns]
    corners += [each.box.T.tolist() for part in parts for each in part.primitives]
    box = np.array(corners, float).reshape(-1, 3, 2)
    placements = np.array([each.matrix for part in parts for each in part.volumes])
    extent = (box[..., 1].max(axis=0) - box[..., 0].min(axis=0)).max() if corners else 0
    return digest(box, placements).hex()[:16], float(extent)
