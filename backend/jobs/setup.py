"""Settle what a job starts from: its checked sources, its units and its lattice."""

import math
from dataclasses import dataclass, replace

import numpy as np
import warp as wp

from ...kernels.spatial.fixed_point import bounds
from ..errors import EmptyError, VoxelsmithError, blaming
from ..geometry.geometry import Geometry
from ..geometry.lattice import Lattice, checked_voxel_size, padded
from ..geometry.primitive import Primitive
from ..geometry.source_mesh import SourceMesh, cloud_box
from ..io.formats import FINEST_VDB
from ..isosurface.analytic import require_finite
from ..recipe.lengths import Scale
from ..recipe.recipe import Recipe
from ..recipe.shapes import Shape
from ..runtime.memory_model import CHANNEL_BYTES, SURFACE_POINT_BYTES
from .job import Job
from .placed_volumes import box_of, first_sample, without_empty_volumes
from .sources import CheckedGeometry

_PREVIEW_FACES = 10_000
_SAMPLED_FACES = 2000
_LEAST_ACROSS = 16  # Voxels along the longest side of a preview.


@dataclass(frozen=True)
class JobSetup:
    geometry: Geometry  # The job's source with those that its recipe lists.
    source: CheckedGeometry
    box: np.ndarray  # The lowest and highest corner of the sources.
    scale: Scale
    lattice: Lattice
    bytes_per_face: float

    @staticmethod
    def of(job: Job, device: wp.Device) -> "JobSetup":
        geometry = _with_listed_sources(job)
        if job.may_be_empty:
            geometry = without_empty_volumes(geometry, device)
        known = _lattice_of_volumes(job, geometry, device)
        source = CheckedGeometry.of(geometry, known, device)
        mesh = source.mesh
        boxes = _boxes_besides_faces(job, source, device)
        box = main = _joined([*boxes, np.array([mesh.low, mesh.high])] if mesh else boxes)
        if source.main_box is not None:
            main = _joined([*boxes, source.main_box])
        scale = _scale_of(job, float(np.ptp(main, axis=0).max()))
        size = scale.voxel_size
        if job.is_preview and scale.longest_side:
            size = max(size, _preview_size(mesh, scale.longest_side))
            if size == scale.voxel_size and geometry.volumes:  # It will count as the full result, so it must be that.
                return JobSetup.of(replace(job, is_preview=False), device)
        origin = known.origin if known else _origin_for(job, size)
        lattice = replace(Lattice.around(box[0], box[1], size), origin=origin)
        bytes_per_face = job.recipe.bytes_per_face(job.output) + job.export_bytes + _attribute_bytes(geometry)
        return JobSetup(geometry, source, box, scale, lattice, bytes_per_face)


def _origin_for(job: Job, voxel_size: float) -> tuple[float, ...]:
    """Cubes meet at the source's origin, so that a box of whole voxels keeps its size. Otherwise a sample is there."""
    return (voxel_size / 2 if job.recipe.shows_cells else 0.0,) * 3


def _lattice_of_volumes(job: Job, geometry: Geometry, device: wp.Device) -> Lattice | None:
    """Return the lattice if volumes may lie on it. Where the sources are all volumes, it moves to suit the first."""
    size = job.recipe.voxel_size.resolve(Scale(job.metres_per_unit, job.longest_side or np.nan))
    if job.is_preview or not (geometry.volumes and 0 < size < math.inf):
        return None
    is_fixed = job.recipe.shows_cells or len(geometry.faces) or geometry.primitives or geometry.clouds
    first = None if is_fixed else first_sample(geometry.volumes[0], size, device)
    if first is None:
        return Lattice(size, origin=_origin_for(job, size))
    shift = first / size - 8 * np.rint(first / size / 8)
    return Lattice(size, origin=tuple((shift.round(3) * size).tolist()))


def _with_listed_sources(job: Job) -> Geometry:
    parts = [job.source]
    for item in job.recipe.sources.items:
        if isinstance(item, Shape):
            with blaming("Sources, whose lengths cannot be in vx or %"):
                parts.append(Geometry(primitives=(Primitive.of(item, Scale(job.metres_per_unit, np.nan), job.frame),)))
        elif item in job.named:
            parts.append(job.named[item].read_as(item.surfaces))
        else:
            raise VoxelsmithError(f"The source {item.name!r} is missing")
    return Geometry.of(parts) if len(parts) > 1 else job.source


def _boxes_besides_faces(job: Job, source: CheckedGeometry, device: wp.Device) -> list[np.ndarray]:
    boxes = [each.box for each in source.geometry.primitives] + [box_of(each, device) for each in source.matching]
    radius = job.recipe.point_radius
    if source.cloud and (radius.value or job.recipe.point_use == "cells"):
        margin = 0 if radius.unit in ("vx", "%") else radius.resolve(Scale(job.metres_per_unit, np.nan))
        boxes.append(padded(cloud_box(source.cloud), margin))
    elif source.cloud:
        from ..convert.particles import largest_radius  # Late, since few jobs need its kernels.

        for cloud in source.sized_clouds:
            boxes.append(padded(cloud_box(cloud), 0 if cloud.radii is None else largest_radius(cloud.radii)))
        if not (boxes or source.mesh):
            raise EmptyError("Every point has a radius of zero")
    return boxes


def _joined(boxes: list[np.ndarray]) -> np.ndarray:
    require_finite(corners := np.concatenate(boxes))
    return np.array(bounds(corners))


def _scale_of(job: Job, longest_side: float) -> Scale:
    scale = Scale(job.metres_per_unit, job.longest_side or longest_side)
    voxel_size = job.recipe.voxel_size.resolve(scale)
    if scale.longest_side == 0 and not voxel_size > 0:
        raise VoxelsmithError("The points all lie in one place, so the voxel size must be given as a length")
    is_vdb = job.volume_path and job.volume_path.suffix.lower() == ".vdb"
    if is_vdb and job.recipe.voxel_size == Recipe.voxel_size and scale.longest_side >= _LEAST_ACROSS * FINEST_VDB:
        voxel_size = max(voxel_size, FINEST_VDB)  # Nobody asked for a size that the file cannot have.
    if job.may_be_empty and 0 < longest_side < voxel_size < math.inf:
        raise EmptyError("The sources are smaller than a voxel")
    return replace(scale, voxel_size=checked_voxel_size(voxel_size, scale.longest_side or voxel_size))


def _attribute_bytes(source: Geometry) -> float:
    """Return what the attributes that vary take for each face of a result."""
    varying = [each for each in source.attributes.by_name.values() if not each.is_uniform]
    sizes = (
        1 if each.kind == "GROUP" else CHANNEL_BYTES * each.values.shape[-1] * (1 + 3 * each.is_at_corners)
        for each in varying
    )
    return sum(sizes) + SURFACE_POINT_BYTES * bool(varying)


def _preview_size(mesh: SourceMesh | None, longest_side: float) -> float:
    """Return a preview's voxel size, rounded to a third of an octave so that small edits keep the cached lattice."""
    lines = 4 * longest_side**2
    if mesh:
        step = len(mesh.faces) // _SAMPLED_FACES + 1
        a, b, c = mesh.vertices.take(mesh.faces[::step].T, axis=0).astype(float)
        lines = step * abs(np.cross(b - a, c - a)).sum() / 2
    size = min(max(math.sqrt(lines / _PREVIEW_FACES), longest_side * 1e-9), longest_side / _LEAST_ACROSS)
    return 2 ** (round(3 * math.log2(size)) / 3)
