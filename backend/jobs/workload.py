"""Estimate a job's work from a sample of its sources, before a device is chosen."""

import numpy as np

from ..geometry.geometry import Geometry
from ..geometry.workload import sampled_lines
from ..recipe.lengths import Scale
from ..recipe.operands import Masks, listings_of
from ..recipe.outputs import MeshOutput
from ..recipe.steps import CellStep
from ..runtime import time_model
from ..runtime.time_model import Workload
from .job import Job


def workload_of(job: Job) -> Workload:
    """Return the work of a job. Bad sources and sizes count as none, and are refused once it runs."""
    if job.is_preview:
        return Workload()
    sources = [job.source, *(job.named[item] for item in job.recipe.sources.items if item in job.named)]
    with np.errstate(all="ignore"):
        lines, corners = zip(*map(_sampled, sources), strict=True)
        points = np.concatenate(corners)
        side = job.longest_side or (float(np.ptp(points, axis=0).max()) if len(points) else 0)
        faces = np.divide(sum(lines), np.square(job.recipe.voxel_size.resolve(Scale(job.metres_per_unit, side))))
    faces = float(faces) if np.isfinite(faces) else 0
    total, point = Workload(), time_model.BALL if job.recipe.point_radius.value else time_model.POINT
    for each in (job.source, *job.named.values()):
        total = total.plus(time_model.TRIANGLE, len(each.faces))
        total = total.plus(point, sum(len(cloud.vertices) for cloud in each.clouds))
    for rate in _rates(job):
        total = total.plus(rate, faces)
    return total


def _rates(job: Job) -> list[time_model.Rate]:
    rates = [time_model.REMESH]
    for step in job.recipe.numbered_steps().values():
        rates.append(
            time_model.STEPS.get(step.name, time_model.CELL_STEP if isinstance(step, CellStep) else time_model.STEP)
        )
        rates += [time_model.MASK for each in listings_of(step).values() if isinstance(each, Masks) and each.items]
    if isinstance(output := job.output, MeshOutput):
        rates += [time_model.SHARP] * output.sharp + [time_model.SPLICING] * job.recipe.keeps_source
        rates += [time_model.DECIMATION] * bool(output.tolerance.value or output.max_faces)
        rates += [time_model.ATTRIBUTES] * (output.attributes and not job.source.attributes.is_uniform)
    return rates


def _sampled(geometry: Geometry) -> tuple[float, np.ndarray]:
    """Return about how many lines of a unit lattice the faces and shapes cross, and some of their points."""
    boxes = [each.box for each in geometry.primitives if np.isfinite(each.box).all()]
    lines = sum(float((sides := box[1] - box[0]) @ np.roll(sides, 1)) for box in boxes)
    own, corners = sampled_lines(geometry.vertices, geometry.faces)
    return lines + own, np.concatenate([corners, *boxes])
