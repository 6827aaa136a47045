"""Remesh in Place: replace an object's own mesh, round after round, without wearing it down."""

from dataclasses import replace

import bpy
import numpy as np

from ...backend.errors import VoxelsmithError
from ...backend.geometry.geometry import Geometry
from ...backend.geometry.meshes import Output
from ...backend.recipe.recipe import Recipe
from ...backend.runtime.report import Report
from ..data.attributes import hide_with_faces, same_tools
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


def plan_in_place(sculpt: bpy.types.Object, recipe: Recipe) -> Plan:
    """Plan to replace an object's own mesh, from before its modifiers."""
    frame = frame_of(sculpt)
    to_frame = _without_rounding(np.linalg.solve(frame, np.array(sculpt.matrix_world))[:3, :3])
    if not np.linalg.det(to_frame):
        raise VoxelsmithError(f"{sculpt.name!r} has a scale of zero")
    # Multires and stacks keep their work in the mesh, so their objects must keep the one they have.
    others = (each for each in bpy.data.objects if each.data == sculpt.data and each != sculpt)
    is_needed = any(has_multires(each) or stack.has_stack(each) for each in others)
    source = read_base_mesh(sculpt, to_frame)
    source = source.with_quads_rotated(_has_shorter_second_diagonal(source))
    extent = _extent(source)
    held, held_extent = sculpt.data.get(_SIZES, (0, 0))
    is_held = recipe.voxel_size.unit == "%" and held_extent / _MOST_GROWTH < extent < held_extent * _MOST_GROWTH
    job = replace(make_job([], recipe, frame), source=source, longest_side=held * is_held, fits_source=True)

    def finish(output: Output, report: Report) -> Report:
        positions = (output.positions + output.origin) @ np.linalg.inv(to_frame).T

        def fill(owner: bpy.types.Object) -> None:
            with same_tools(owner):
                fill_mesh(owner, replace(output, positions=positions.astype(np.float32)))
            hide_with_faces(owner.data)
            if np.linalg.det(to_frame) < 0:
                owner.data.flip_normals()

        replace_mesh(sculpt, fill, is_copied=is_needed)
        if recipe.voxel_size.unit == "%" and not is_held:
            sculpt.data[_SIZES] = report.longest_side, extent
        return report

    return Plan(job, finish)


def _without_rounding(linear: np.ndarray) -> np.ndarray:
    """Return a matrix with nearly whole entries made whole. A trace of shear would spoil a sculpt's symmetry."""
    whole = np.rint(linear)
    return np.where(abs(linear - whole) < _ROUNDING * abs(linear).max(axis=0), whole, linear)


def _extent(source: Geometry) -> float:
    return max(float(np.ptp(column)) for column in source.vertices.T) if len(source.vertices) else 0


def _has_shorter_second_diagonal(source: Geometry) -> np.ndarray:
    """Mark quads to split the other way. A quad's mirror image may start elsewhere, but has the same lengths."""
    if source.faces.shape[1] == 3:
        return np.zeros(len(source.faces), bool)
    a, b, c, d = (source.vertices.take(column, axis=0) for column in source.faces.T)
    first, second = (np.einsum("ij,ij->i", each, each) for each in (c - a, d - b))
    return (second < first) & (source.faces[:, 2] != source.faces[:, 3])
