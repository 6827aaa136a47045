"""Settle what a job starts from: its checked sources, its units and its lattice."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..kernels.binning import bounds
from .clouds import finite_cloud
from .clusters import box_without_crumbs
from .context import mesh_of
from .costs import BAND_BYTES, MESH_BYTES
from .devices import run_with_fallback
from .errors import EmptyError, VoxelsmithError
from .inputs import Geometry, Job
from .lattice import Lattice, checked_voxel_size, padded
from .lengths import Scale
from .mesh import SourceMesh
from .meshing import Form
from .primitive import Primitive
from .recipe import MeshOutput
from .settings import blaming
from .shapes import Shape
from .tools.analytic import require_finite

_PREVIEW_FACES = 10_000


@dataclass(frozen=True)
class Layout:
    source: Geometry
    mesh: SourceMesh | None
    cloud: Geometry | None
    lost_points: int
    box: np.ndarray  # The lowest and highest corner of the sources.
    scale: Scale
    lattice: Lattice
    form: Form
    bytes_per_face: float

    @staticmethod
    def of(job: Job) -> "Layout":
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
        form = Form()
        if recipe.shows_cells:  # Cubes then meet at the source's origin, and a box of whole voxels keeps its size.
            lattice = replace(lattice, origin=(size / 2,) * 3)
        if isinstance(recipe.output, MeshOutput) and not job.volume_path:
            form = replace(Form(**vars(recipe.output)), tolerance=recipe.output.tolerance.resolve(scale) / size)
        bytes_per_face = MESH_BYTES + job.export_bytes + form.bytes_per_face + _looks_bytes(source)
        if recipe.numbered_steps() or job.volume_path:
            bytes_per_face += BAND_BYTES
        return Layout(source, mesh, cloud, lost_points, box, scale, lattice, form, bytes_per_face)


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


def _looks_bytes(source: Geometry) -> float:
    """Give the bytes for each face of a result: its layers here and in Blender, and its anchors."""
    layers = [each for each in source.looks.layers.values() if not each.is_uniform]
    sizes = (1 if each.kind == "GROUP" else 8 * each.values.shape[-1] * (1 + 3 * each.is_at_corners) for each in layers)
    return sum(sizes) + 80 * bool(layers)


def _preview_size(mesh: SourceMesh | None, longest_side: float) -> float:
    """Give a size in coarse steps, so that small changes leave the lattice, and with it the cache, as they are."""
    lines = 4 * longest_side**2
    if mesh:
        step = len(mesh.faces) // 2000 + 1
        a, b, c = mesh.vertices.take(mesh.faces[::step].T, axis=0).astype(float)
        lines = step * abs(np.cross(b - a, c - a)).sum() / 2
    size = min(max(math.sqrt(lines / _PREVIEW_FACES), longest_side * 1e-9), longest_side / 16)
    return 2 ** (round(3 * math.log2(size)) / 3)
