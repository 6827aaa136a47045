"""Remesh in Place: replace an object's own mesh, round after round, without wearing it down."""

from collections.abc import Callable
from dataclasses import replace

import bpy
import numpy as np

from ...backend.errors import VoxelsmithError
from ...backend.geometry.attributes import SCULPT_MASK
from ...backend.geometry.geometry import Geometry
from ...backend.geometry.lattice import checked_voxel_size
from ...backend.geometry.meshes import Output
from ...backend.geometry.selective import (
    faces_near,
    find_positions,
    masked_vertices,
    off_lattice_faces,
    stretched_faces,
    with_marks,
)
from ...backend.jobs.job import Job
from ...backend.recipe.lengths import Scale
from ...backend.recipe.outputs import MeshOutput
from ...backend.recipe.recipe import Recipe
from ...backend.runtime.report import Report, count_of
from ..data.attributes import hide_with_faces, read_attribute, same_tools
from ..data.fill import fill_mesh
from ..data.sculpting import has_multires, replace_mesh
from ..data.sources import frame_of, read_base_mesh
from ..stack import stack
from .gather import make_job
from .plans import Plan

# On the mesh: the longest side that a voxel size in percent refers to, and that of all its vertices at the time.
_SIZES = "voxelsmith_longest_side"
_MOST_GROWTH = 1.25  # The factor by which a mesh may grow or shrink before a size in percent is taken anew.
_ROUNDING = 1e-6  # Of the scale along an axis: what a rotation leaves behind in a 32-bit matrix.
_RETREATS = 3, 6, 9  # In voxels, for each further try: how far around a lost masked vertex faces are spared too.


def plan_in_place(
    sculpt: bpy.types.Object, recipe: Recipe, *, only_needed: bool = False, only_unmasked: bool = False
) -> Plan:
    """Plan to replace an object's own mesh, from before its modifiers, or only the faces that the options choose."""
    frame = frame_of(sculpt)
    to_frame = _without_rounding(np.linalg.solve(frame, np.array(sculpt.matrix_world))[:3, :3])
    if not np.linalg.det(to_frame):
        raise VoxelsmithError(f"{sculpt.name!r} has a scale of zero")
    # Multires and stacks keep their work in the mesh, so their objects must keep the one they have.
    others = (each for each in bpy.data.objects if each.data == sculpt.data and each != sculpt)
    is_shared = any(has_multires(each) or stack.has_stack(each) for each in others)
    may_keep = bool(sculpt.data.polygons) and (only_needed or (only_unmasked and SCULPT_MASK in sculpt.data.attributes))
    source = read_base_mesh(sculpt, to_frame, for_keeping=may_keep)
    extent = _extent(source)
    held, held_extent = sculpt.data.get(_SIZES, (0, 0))
    is_held = recipe.voxel_size.unit == "%" and held_extent / _MOST_GROWTH < extent < held_extent * _MOST_GROWTH
    job = replace(make_job([], recipe, frame), longest_side=held * is_held, fits_source=True)

    def write(output: Output, report: Report, kept: np.ndarray | None = None) -> Report:
        positions = ((output.positions + output.origin) @ np.linalg.inv(to_frame).T).astype(np.float32)
        if kept is not None:  # Undoing the object's scale would round them.
            positions[kept >= 0] = read_attribute(sculpt.data.attributes["position"]).take(kept[kept >= 0], axis=0)

        def fill(owner: bpy.types.Object) -> None:
            with same_tools(owner):
                fill_mesh(owner, replace(output, positions=positions))
            hide_with_faces(owner.data)
            if np.linalg.det(to_frame) < 0:
                owner.data.flip_normals()

        replace_mesh(sculpt, fill, is_copied=is_shared)
        if recipe.voxel_size.unit == "%" and not is_held:
            sculpt.data[_SIZES] = report.longest_side, extent
        return report

    is_masked = masked_vertices(source) & only_unmasked
    if not (may_keep and (only_needed or is_masked.any())):
        return Plan(replace(job, source=source.with_quads_rotated(_has_shorter_second_diagonal(source))), write)
    size = recipe.voxel_size.resolve(Scale(job.metres_per_unit, job.longest_side or extent))
    # Faces that would come back the same are not chosen, or each round would cut the last one's seams again.
    is_chosen = (stretched_faces if only_needed else off_lattice_faces)(source, checked_voxel_size(size, extent))
    job = replace(job, source=source, recipe=replace(recipe, output=MeshOutput(keep_source=True)))
    is_spared = is_masked.take(source.faces).any(axis=1)
    is_masked[source.faces[is_spared]] = True  # The faces along the mask's border stay whole too.
    return _plan_part(job, is_chosen, is_masked, is_spared, write, _RETREATS)


def _plan_part(
    job: Job,
    is_chosen: np.ndarray,
    is_masked: np.ndarray,
    is_spared: np.ndarray,
    write: Callable[[Output, Report, np.ndarray], Report],
    retreats: tuple[float, ...],
) -> Plan:
    """Plan to remesh the chosen faces but not the spared ones, and again with more spared if a seam enters the mask."""
    source, is_remeshed = job.source, is_chosen & ~is_spared

    def finish(output: Output, report: Report) -> Report | Plan:
        kept = find_positions(output.positions, source.vertices - output.origin)
        is_lost = is_masked.copy()
        is_lost[kept[kept >= 0]] = False
        if not (lost := np.count_nonzero(is_lost)):
            return write(output, report, kept)
        for tried, reach in enumerate(retreats, 1):
            if (is_near := is_remeshed & faces_near(source, is_lost, reach * report.voxel_size)).any():
                return _plan_part(job, is_chosen, is_masked, is_spared | is_near, write, retreats[tried:])
        if lost == np.count_nonzero(is_masked):
            raise VoxelsmithError("No masked face can be kept in a closed mesh. Mask more, or use smaller voxels")
        vertices = count_of(lost, "masked vertex", "masked vertices")
        warning = f"Replaced {vertices} where faces crossed, had holes or were thinner than a voxel"
        return write(output, replace(report, warnings=(*report.warnings, warning)), kept)

    rotated = source.with_quads_rotated(is_remeshed & _has_shorter_second_diagonal(source))
    return Plan(replace(job, source=with_marks(rotated, is_chosen, is_spared)), finish)


def _without_rounding(linear: np.ndarray) -> np.ndarray:
    """Return a matrix with nearly whole entries made whole. A trace of shear would spoil a sculpt's symmetry."""
    whole = np.rint(linear)
    return np.where(abs(linear - whole) < _ROUNDING * abs(linear).max(axis=0), whole, linear)


def _extent(source: Geometry) -> float:
    """Return the longest side of the box around the vertices that are finite."""
    columns = (column[np.isfinite(column)] for column in source.vertices.T)
    return max((float(np.ptp(column)) for column in columns if len(column)), default=0)


def _has_shorter_second_diagonal(source: Geometry) -> np.ndarray:
    """Mark quads to split the other way. A quad's mirror image may start elsewhere, but has the same lengths."""
    if source.faces.shape[1] == 3:
        return np.zeros(len(source.faces), bool)
    a, b, c, d = (source.vertices.take(column, axis=0) for column in source.faces.T)
    first, second = (np.einsum("ij,ij->i", each, each) for each in (c - a, d - b))
    return (second < first) & (source.faces[:, 2] != source.faces[:, 3])
