"""Remesh in Place: replace an object's own mesh, round after round, without wearing it down."""

from dataclasses import replace

import bpy
import numpy as np

from ...backend.errors import VoxelsmithError
from ...backend.geometry.meshes import Output
from ...backend.geometry.positions import find_positions, longest_side
from ...backend.jobs.job import Sculpting
from ...backend.recipe.recipe import Recipe
from ...backend.runtime.report import Report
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
    source = read_base_mesh(sculpt, to_frame)
    extent = longest_side(source.vertices)
    held, held_extent = sculpt.data.get(_SIZES, (0, 0))
    is_held = recipe.voxel_size.unit == "%" and held_extent / _MOST_GROWTH < extent < held_extent * _MOST_GROWTH
    options = Sculpting(only_needed, only_unmasked, bool(np.linalg.det(to_frame) < 0))
    job = replace(make_job([], recipe, frame), source=source, longest_side=held * is_held, sculpting=options)

    def write(output: Output, report: Report) -> Report:
        positions = ((output.positions + output.origin) @ np.linalg.inv(to_frame).T).astype(np.float32)
        if only_needed or only_unmasked:  # Undoing the object's scale would round the vertices that stay.
            kept = find_positions(output.positions, source.vertices - output.origin)
            positions[kept >= 0] = read_attribute(sculpt.data.attributes["position"]).take(kept[kept >= 0], axis=0)

        def fill(owner: bpy.types.Object) -> None:
            with same_tools(owner):
                fill_mesh(owner, replace(output, positions=positions))
            hide_with_faces(owner.data)
            if options.is_mirrored:
                owner.data.flip_normals()

        replace_mesh(sculpt, fill, is_copied=is_shared)
        if recipe.voxel_size.unit == "%" and not is_held:
            sculpt.data[_SIZES] = report.longest_side, extent
        return report

    return Plan(job, write)


def _without_rounding(linear: np.ndarray) -> np.ndarray:
    """Return a matrix with nearly whole entries made whole. A trace of shear would spoil a sculpt's symmetry."""
    whole = np.rint(linear)
    return np.where(abs(linear - whole) < _ROUNDING * abs(linear).max(axis=0), whole, linear)
