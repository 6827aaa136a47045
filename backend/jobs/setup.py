"""Settle what a job starts from: its checked sources, its units and its lattice."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...kernels.spatial.fixed_point import bounds
from ..convert.from_points import finite_cloud
from ..errors import EmptyError, VoxelsmithError, blaming
from ..geometry.clusters import box_without_crumbs
from ..geometry.geometry import Geometry
from ..geometry.lattice import Lattice, checked_voxel_size, padded
from ..geometry.primitive import Primitive
from ..geometry.source_mesh import SourceMesh
from ..isosurface.analytic import require_finite
from ..meshing.quads import MeshOptions
from ..recipe.lengths import Scale
from ..recipe.outputs import MeshOutput
from ..recipe.shapes import Shape
from ..runtime.devices import run_with_fallback
from ..runtime.memory_model import BAND_BYTES, MESH_BYTES
from .evaluate import mesh_of
from .job import Job

_PREVIEW_FACES = 10_000


@dataclass(frozen=True)
class JobSetup:
    source: Geometry
    mesh: SourceMesh | None
    cloud: Geometry | None
    lost_points: int
    box: np.ndarray  # The lowest and highest corner of the sources.
    scale: Scale
    lattice: Lattice
    options: MeshOptions
    bytes_per_face: float

    @staticmethod
    def of(job: Job) -> "JobSetup":
        source = _with_listed_sources(job)
        recipe = job.recipe
        mesh = run_with_fallback(partial(mesh_of, source), job.resources.device)[0]
        cloud, lost_points = finite_cloud(source) if source.clouds else (None, 0)
        box = main = _box_around(job, source, np.array([mesh.low, mesh.high]) if mesh else None, cloud)
        if mesh and (without_crumbs := box_without_crumbs(mesh)) is not None:
            main = _box_around(job, source, without_crumbs, cloud)
        scale = _scale_of(job, float(np.ptp(main, axis=0).max()))
        size = scale.voxel_size
        if job.is_preview and scale.longest_side:
            size = max(size, _preview_size(mesh, scale.longest_side))
        lattice = Lattice.around(box[0], box[1], size)
        options = MeshOptions()
        if recipe.shows_cells:  # Cubes then meet at the source's origin, and a box of whole voxels keeps its size.
            lattice = replace(lattice, origin=(size / 2,) * 3)
        if isinstance(recipe.output, MeshOutput) and not job.volume_path:
            options = replace(
                MeshOptions(**vars(recipe.output)), tolerance=recipe.output.tolerance.resolve(scale) / size
            )
        bytes_per_face = MESH_BYTES + job.export_bytes + options.bytes_per_face + _attribute_bytes(source)
        if recipe.numbered_steps() or job.volume_path:
            bytes_per_face += BAND_BYTES
        return JobSetup(source, mesh, cloud, lost_points, box, scale, lattice, options, bytes_per_face)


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
    return Geometry.of(parts)


def _box_around(job: Job, source: Geometry, faces: np.ndarray | None, cloud: Geometry | None) -> np.ndarray:
    boxes = [each.box for each in source.primitives] + ([] if faces is None else [faces])
    if cloud:
        radius = job.recipe.point_radius
        margin = 0 if radius.unit in ("vx", "%") else radius.resolve(Scale(job.metres_per_unit, np.nan))
        boxes.append(padded(bounds(cloud.vertices), margin))
    require_finite(corners := np.concatenate(boxes))
    return np.array(bounds(corners))


def _scale_of(job: Job, longest_side: float) -> Scale:
    scale = Scale(job.metres_per_unit, job.longest_side or longest_side)
    voxel_size = job.recipe.voxel_size.resolve(scale)
    if scale.longest_side == 0 and not voxel_size > 0:
        raise VoxelsmithError("The points all lie in one place, so the voxel size must be given as a length")
    if job.may_be_empty and 0 < longest_side < voxel_size < math.inf:
        raise EmptyError("The sources are smaller than a voxel")
    return replace(scale, voxel_size=checked_voxel_size(voxel_size, scale.longest_side or voxel_size))


def _attribute_bytes(source: Geometry) -> float:
    """Give the bytes for each face of a result: its layers here and in Blender, and its anchors."""
    by_name = [each for each in source.attributes.by_name.values() if not each.is_uniform]
    sizes = (
        1 if each.kind == "GROUP" else 8 * each.values.shape[-1] * (1 + 3 * each.is_at_corners) for each in by_name
    )
    return sum(sizes) + 80 * bool(by_name)


def _preview_size(mesh: SourceMesh | None, longest_side: float) -> float:
    """Give a size in coarse steps, so that small changes leave the lattice, and with it the cache, as they are."""
    lines = 4 * longest_side**2
    if mesh:
        step = len(mesh.faces) // 2000 + 1
        a, b, c = mesh.vertices.take(mesh.faces[::step].T, axis=0).astype(float)
        lines = step * abs(np.cross(b - a, c - a)).sum() / 2
    size = min(max(math.sqrt(lines / _PREVIEW_FACES), longest_side * 1e-9), longest_side / 16)
    return 2 ** (round(3 * math.log2(size)) / 3)
