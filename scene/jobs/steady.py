"""Hold the longest side of moving sources still, and with it the lattice and all lengths in percent.

The side is kept with the result, and the playhead never measures it, so a frame does not depend on those before it.
An edit measures it anew: in the frame where it was last measured, or if the sources have outgrown it. So shrinking
a source for a keyframe leaves the voxels of the other frames as they are. A source that is keyed to grow from
next to nothing counts at its full size, or its later frames would have voxels beyond number. For the same
reason, the first few particles of an emitter count as a spray of some width.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import bpy
import numpy as np

from ...backend.geometry.geometry import Geometry, digest
from ...backend.jobs.job import Job
from ...backend.recipe.lengths import Scale
from ...backend.recipe.recipe import Recipe
from ...backend.runtime.report import Report
from ..data.sources import halo_systems
from ..data.timeline import curves_of
from ..stack.motion import may_emit
from ..stack.stack import STATE, has_stack

_KEY = "steady"
_OUTGROWN = 1.001  # Times the side, which rounding alone never reaches.
_GROWN = 2 * _OUTGROWN  # Times the side, beyond which the size that keys lead to is taken instead.
_SPRAY_RADII = 32  # The least side of emitted particles. The default voxel is then an eighth of a radius.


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


def side_for(result: bpy.types.Object | None, job: Job, sources: Sequence[bpy.types.Object], *, moves: bool) -> Side:
    """Choose the side for a job of `result`, whose `sources` may differ between frames if it `moves`."""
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
    length = _grown(sources, length or _size_now(sources, extent)) or length
    measured_at = known.get("measured_at", now) if length else now
    length = length or _spray_side(job, sources, extent)
    return Side(length, {"bounds": bounds, "shown_at": now, "measured_at": measured_at}, was_shown)


def grown_side(job: Job, sources: Sequence[bpy.types.Object]) -> float:
    """Return the side to which the sources of a job will grow, or zero if they have about that size."""
    if not (full_side(sources) or any(map(may_emit, sources))):
        return 0
    extent = _bounds_of(job)[1]
    return _grown(sources, _size_now(sources, extent)) or _spray_side(job, sources, extent)


def full_side(sources: Sequence[bpy.types.Object]) -> float:
    """Return the longest side that keys on a scale give any one source, or zero if there are none.

    It is read from the keys, since a visit to a distant frame would spoil the cache of a simulation.
    """
    sides = [each.data.get(STATE, {}).get(_KEY, {}).get("length", 0) for each in sources if has_stack(each)]
    for source in sources:
        scale, is_keyed = _largest_scale(source)
        sides += [(np.ptp(source.bound_box, axis=0) * scale).max()] if is_keyed else []
    return float(max(sides, default=0))


def _largest_scale(owner: bpy.types.Object) -> tuple[np.ndarray, bool]:
    """Return the most that each axis is scaled in any frame, also by parents, and whether any of that is keyed."""
    scale = np.abs(owner.scale[:])
    curves = [each for each in curves_of(owner) if each.data_path == "scale" and not each.mute]
    for curve in curves:
        scale[curve.array_index] = max([scale[curve.array_index], *(abs(key.co.y) for key in curve.keyframe_points)])
    if not owner.parent:
        return scale, bool(curves)
    outer, is_keyed = _largest_scale(owner.parent)
    return scale * (outer * np.abs(owner.matrix_parent_inverse.to_scale()[:])).max(), is_keyed or bool(curves)


def _size_now(sources: Sequence[bpy.types.Object], extent: float) -> float:
    """Volumes have no vertices to give an `extent`."""
    return max([extent, *(max(each.dimensions[:]) for each in sources if each.type == "VOLUME")])


def _grown(sources: Sequence[bpy.types.Object], side: float) -> float:
    return full if (full := full_side(sources)) > _GROWN * side else 0


def _spray_side(job: Job, sources: Sequence[bpy.types.Object], extent: float) -> float:
    """Return the side that emitted particles count as, or zero if they reach that far or a voxel size was chosen."""
    recipe = job.recipe
    if recipe.voxel_size != Recipe.voxel_size or recipe.point_use == "cells" or not any(map(may_emit, sources)):
        return 0
    clouds = [cloud for part in _sized_parts(job) for cloud in part.clouds]
    radii = [each.radii.mean() for each in clouds if each.radii is not None and len(each.radii)]
    if recipe.asks_for_balls and not clouds:  # None has been born yet.
        radii = [system.settings.particle_size for each in sources for system in halo_systems(each)]
    if recipe.point_radius.value:  # It is zero here if it follows the side or the voxels.
        radii = [recipe.point_radius.resolve(Scale(job.metres_per_unit, 0, 0))]
    side = _SPRAY_RADII * float(min(radii, default=0))
    return side if extent < side < np.inf else 0


def kept_by(result: bpy.types.Object) -> dict[str, Any]:
    """Return what a result has stored, for a filling that measures nothing."""
    known = result.data.get(STATE, {}).get(_KEY)
    return {_KEY: known.to_dict()} if known else {}


def note_unchanged(result: bpy.types.Object) -> None:
    """Record that a result is right for this frame too."""
    if known := result.data.get(STATE, {}).get(_KEY):
        known["shown_at"] = _now()


def _now() -> float:
    return bpy.context.scene.frame_current + bpy.context.scene.frame_subframe


def _sized_parts(job: Job) -> list[Geometry]:
    return [job.source, *(job.named[name] for name in job.recipe.sources.named() if name in job.named)]


def _bounds_of(job: Job) -> tuple[str, float]:
    """Return text that changes with the bounds of the sources, and their longest side where vertices show it."""
    parts = _sized_parts(job)
    columns = [each.vertices.T for part in parts for each in (part, *part.clouds) if len(each.vertices)]
    corners = [[(np.fmin.reduce(axis), np.fmax.reduce(axis)) for axis in each] for each in columns]
    corners += [each.box.T.tolist() for part in parts for each in part.primitives]
    box = np.array(corners, float).reshape(-1, 3, 2)
    placements = np.array([each.matrix for part in parts for each in part.volumes])
    extent = (box[..., 1].max(axis=0) - box[..., 0].min(axis=0)).max() if corners else 0
    return digest(box, placements).hex()[:16], float(extent)
