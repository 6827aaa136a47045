"""Put the outcome of a job into a result object."""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import bpy
import numpy as np
from mathutils import Matrix

from ...backend.geometry.attributes import IS_FLAT, MATERIAL
from ...backend.geometry.meshes import Output, OutputMesh, PolygonMesh
from ...backend.jobs.job import Job
from ...backend.recipe.lengths import Length
from ...backend.recipe.operands import LOWEST, Listing, Named
from ...backend.recipe.outputs import VolumeOutput
from ...backend.recipe.recipe import Recipe
from ...backend.recipe.settings import settings_of
from ...backend.runtime.report import REPAIRS, Report
from ..data.attributes import materials_of, same_tools, write_materials
from ..data.fill import fill_mesh, shaded
from ..data.fingerprints import UNKNOWN, fingerprint, has_freestyle_marks, is_edited_since_0_1
from ..data.sculpting import multires_users
from ..data.selection import select_only
from ..data.volume_files import path_of
from ..data.volumes import fill_volume, shade_as_fog
from . import hiding, keys, stack, walls
from .motion import follows_parent, has_own_motion, parent_to_inherit, shares_parent
from .stack import STATE

_SAME_MATRIX = 1e-6  # Relative and absolute, per entry: matrices are stored in 32 bits.
_SAME_AXES = 2e-3  # Per entry: Blender keeps a rotation as Euler angles, which lose digits near gimbal lock.


def add_result(name: str, recipe: Recipe, sources: Sequence[bpy.types.Object]) -> bpy.types.Object:
    """Add an empty result as the selected, active object, beside its first source if it shows there."""
    result = bpy.data.objects.new(name, _new_data(name, recipe))
    top = bpy.context.scene.collection
    shown = set(top.children_recursive)
    beside = sources[0].users_collection if sources else ()
    home = next((each for each in beside if each in shown and not (each.library or each.override_library)), top)
    home.objects.link(result)
    if not result.visible_get():
        home.objects.unlink(result)
        top.objects.link(result)
    if parent := parent_to_inherit(sources):
        result.parent, result.voxelsmith.inherits_parent = parent, True
        result.matrix_parent_inverse = parent.matrix_world.inverted_safe()
    result.voxelsmith.placed = result.voxelsmith.frame = Matrix()
    select_only(result)
    return result


def fill_result(
    result: bpy.types.Object,
    job: Job,
    output: Output,
    report: Report,
    is_live: bool = False,
    more_state: Mapping[str, object] | None = None,
) -> Report:
    """Replace a result's geometry. A live update has no undo step, and so must add and remove no data block."""
    start = time.perf_counter()
    frame = job.frame if job.volume_path else job.frame @ np.array(Matrix.Translation(output.origin))
    matrix = _place_for(result, frame)
    if (result.type == "VOLUME") != bool(job.volume_path):
        result = _with_other_type(result, job.recipe)
    elif not is_live and any(each != result for each in multires_users(result.data)):
        result.data = result.data.copy()
    state: dict[str, object] = {"inputs": "" if report.is_preview else job.key, **(more_state or {})}
    if not report.is_preview and _ignores_the_world(job.recipe):
        state |= {"shape": _shape_of(job), "origin": [0.0] * 3 if job.volume_path else output.origin.tolist()}
    if job.volume_path:
        fill_volume(result.data, job.volume_path)
        if job.recipe.output.fog and report.longest_side and not is_live:
            shade_as_fog(result.data, report.longest_side)
    else:
        state |= _fill_mesh(
            result, output, getattr(job.recipe.output, "attributes", False) and not job.recipe.shows_cells
        )
        report = replace(report, faces=len(result.data.polygons))
        if isinstance(output, PolygonMesh) and not job.recipe.shows_cells:
            state["area"] = output.area  # For estimates, since the number of faces says nothing of the lattice.
    _put(result, frame, matrix)
    result.data[STATE] = state | {"checksum": fingerprint(result, None if job.volume_path else output.attributes)}
    result.voxelsmith.is_outdated = False
    spent = time.perf_counter() - start
    report = replace(report, seconds=report.seconds + spent, stages=report.stages | {"writing to Blender": spent})
    if result.voxelsmith.report_json:  # By the size that a thickness was set at, which this job may have changed.
        walls.note(result)
    if not report.is_preview or not result.voxelsmith.report_json:
        result.voxelsmith.report_json = json.dumps(report.as_dict())
        walls.note(result)
    stack.set_error(result, None)
    return report


def move_along(result: bpy.types.Object, job: Job) -> bool:
    """If a job would give the result that is shown, only in another place, put it there. Tell whether it would."""
    state = result.data.get(STATE, {})
    if not (result.voxelsmith.is_live and shown_inputs(result)) or state.get("shape") != _shape_of(job):
        return False
    if is_edited(result):
        return False
    frame = job.frame @ np.array(Matrix.Translation(state["origin"]))
    _put(result, frame, _place_for(result, frame))
    state["inputs"] = job.key
    return True


def _shape_of(job: Job) -> str:
    return replace(job, frame=np.eye(4)).key


def _ignores_the_world(recipe: Recipe) -> bool:
    """Tell whether a recipe has no place or direction of its own, and so gives the same shape in any frame."""

    def is_relative(value: object) -> bool:
        if isinstance(value, Listing):
            return all(isinstance(item, Named) and item.name != LOWEST for item in value.items)
        return isinstance(value, bool | int | float | str | Length | None)

    owners = recipe, *recipe.numbered_steps().values()
    return all(is_relative(getattr(owner, each.name)) for owner in owners for each in settings_of(owner))


def _put(result: bpy.types.Object, frame: np.ndarray, matrix: np.ndarray) -> None:
    result.voxelsmith.frame = Matrix(frame.tolist())
    result.voxelsmith.placed = Matrix(matrix.tolist())
    if not has_own_motion(result):  # Or a constraint would count twice, and a parent at zero scale erase its place.
        result.matrix_world = result.voxelsmith.placed
        if follows_parent(result):  # The parent's scale is in the shape already, and would shear the result.
            result.matrix_parent_inverse = result.parent.matrix_world.inverted_safe()
            result.matrix_basis = result.voxelsmith.placed
    elif shares_parent(result):
        carried = result.parent.matrix_world @ result.matrix_parent_inverse
        scale = np.linalg.norm(np.array(carried)[:3, :3] @ result.matrix_basis.to_quaternion().to_matrix(), axis=0)
        if scale.min() > _SAME_MATRIX:
            result.delta_scale = 1 / scale


def _fill_mesh(result: bpy.types.Object, output: Output, follows_shading: bool) -> dict[str, object]:
    """Fill a mesh result and return its state. The user's materials and shading stay until the sources' change."""
    mesh = result.data
    attributes = output.attributes
    before = result.data.get(STATE, {})
    is_flat = not mesh.polygons[0].use_smooth if mesh.polygons else before.get("was_flat")
    if not len(output.positions):  # An empty frame, which the slots and the shading have to outlast.
        mesh.clear_geometry()
        kept = {name: before[name] for name in ("materials", "shading") if name in before}
        return kept if is_flat is None else kept | {"was_flat": is_flat}
    flats = (
        attributes.by_name[IS_FLAT].values
        if follows_shading and IS_FLAT in attributes.by_name
        else np.array([not follows_shading])
    )
    given = {"materials": json.dumps(attributes.materials), "shading": f"{flats.any()} {flats.all()}"}
    if is_flat is not None and before.get("shading") == given["shading"] and flats.all() == flats.any():
        output = shaded(output, bool(is_flat))
    elif not follows_shading:
        output = shaded(output, True)
    result.shape_key_clear()
    with same_tools(result):
        result.vertex_groups.clear()
        if before.get("materials", "[]") != given["materials"]:
            if mesh.vertices:
                mesh.clear_geometry()  # Removing a slot would renumber every face.
            write_materials(mesh, attributes.materials, json.loads(before.get("materials", "[]")))
        fill_mesh(result, output)
    return dict(given)


def as_shown_by(result: bpy.types.Object, mesh: OutputMesh) -> OutputMesh:
    """Return a mesh of a result's stack with the materials and the shading that the user has given that result."""
    if result.type != "MESH":
        return mesh
    inherited, own = json.loads(result.data.get(STATE, {}).get("materials", "[]")), materials_of(result)
    chosen = dict(zip(inherited, own, strict=False))
    attributes = mesh.attributes
    names = tuple(chosen.get(name, name) for name in attributes.materials) if MATERIAL in attributes.by_name else own
    mesh = replace(mesh, attributes=replace(attributes, materials=names))
    flats = attributes.by_name.get(IS_FLAT)
    if result.data.polygons and not (flats and flats.values.any() != flats.values.all()):
        return cast(OutputMesh, shaded(mesh, not result.data.polygons[0].use_smooth))
    return mesh


def _differ(a: Matrix, b: Matrix) -> bool:
    return not np.allclose(a, b, rtol=_SAME_MATRIX, atol=(*[_SAME_AXES] * 3, _SAME_MATRIX))


def _place_for(result: bpy.types.Object, frame: np.ndarray) -> np.ndarray:
    """Return a result's world matrix. It follows the sources, unless the user has moved it since the last job."""
    own = result.voxelsmith
    if has_own_motion(result) or _has_been_moved(result):
        return np.array(result.matrix_world)
    return np.array(own.placed) @ np.linalg.solve(own.frame, frame) if _differ(own.placed, own.frame) else frame


def _has_been_moved(result: bpy.types.Object) -> bool:
    # Setting the origin is an edit, not a move.
    return _differ(result.voxelsmith.placed, _own_place(result)) and not is_edited(result)


def _own_place(result: bpy.types.Object) -> Matrix:
    """Return a result's world matrix, less any move since the last job of the parent that carries its sources too."""
    return result.matrix_basis if follows_parent(result) and not has_own_motion(result) else result.matrix_world


def keep_distance(result: bpy.types.Object) -> None:
    """Take a move of the result to be from where its sources were, and not from where the playhead has taken them."""
    if _has_been_moved(result):
        result.voxelsmith.placed = _own_place(result)


def displacement(result: bpy.types.Object) -> np.ndarray:
    """Return the 4 x 4 matrix by which the result has been moved away from its sources."""
    now, frame = _own_place(result), result.voxelsmith.frame
    return np.array(now) @ np.linalg.inv(frame) if _differ(now, frame) else np.eye(4)


def can_change_type(result: bpy.types.Object) -> bool:
    """Tell whether a result has nothing that an object of the other type could not take over."""
    inherited = json.loads(result.data.get(STATE, {}).get("materials", "[]"))
    has_materials = result.type == "MESH" and not set(materials_of(result)) <= {"", *inherited}
    return not (has_materials or result.modifiers or result.constraints or result.animation_data)


def is_as_made(result: bpy.types.Object) -> bool:
    """Tell whether a result is still what, and where, its stack says."""
    return result.mode == "OBJECT" and np.array_equal(displacement(result), np.eye(4)) and not is_edited(result)


def shown_inputs(result: bpy.types.Object) -> str:
    """Return the key of the job that a result shows in full. It is blank for a preview, and for a missing file."""
    is_missing = result.type == "VOLUME" and not result.data.packed_file and not path_of(result.data).exists()
    return "" if is_missing else result.data.get(STATE, {}).get("inputs", "")


def is_edited(result: bpy.types.Object) -> bool:
    """Tell whether someone has worked on a result's mesh by hand since the last job."""
    upgrade(result)
    found = fingerprint(result)
    return found == UNKNOWN or found != result.data.get(STATE, {}).get("checksum") or has_freestyle_marks(result)


def upgrade(result: bpy.types.Object) -> None:
    """Replace the checksum that release 0.1 stored by a current fingerprint, unless the result has been edited."""
    state = result.data.get(STATE, {})
    if "fingerprint" not in state or result.mode == "EDIT":
        return
    keeps_exterior = '"keep_exterior": true' in result.voxelsmith.recipe
    if not is_edited_since_0_1(result, state["fingerprint"], state.get("shading", ""), keeps_exterior):
        state["checksum"] = fingerprint(result)
    del state["fingerprint"]


def apply(result: bpy.types.Object) -> None:
    """Remove a result's stack, which leaves a plain object."""
    keys.remove_all(result)
    _take_bone_or_vertex_parent(result)
    usual_display = result.voxelsmith.usual_display
    result.property_unset("voxelsmith")
    if usual_display:  # It goes on being another stack's operand.
        result.voxelsmith.usual_display = usual_display
    hiding.follow()
    if result.data.users == 1:
        result.data.pop(STATE, None)
        if stack.shows_repairs(result):
            colors = result.data.color_attributes
            colors.remove(colors[REPAIRS])
            colors.active_color_name = colors.default_color_name


def _take_bone_or_vertex_parent(result: bpy.types.Object) -> None:
    """Hang a result where its first source hangs. Until now its stack has made it follow that."""
    first = result.voxelsmith.sources[0].object if result.voxelsmith.sources else None
    if not (first and first.parent and first.parent_type != "OBJECT") or result.parent or has_own_motion(result):
        return
    if first in result.children_recursive:
        return
    result.parent = first.parent
    for name in ("parent_type", "parent_bone", "parent_vertices"):
        setattr(result, name, getattr(first, name))
    bpy.context.view_layer.update()
    result.matrix_parent_inverse = result.matrix_basis @ result.matrix_world.inverted_safe()


def _new_data(name: str, recipe: Recipe) -> bpy.types.ID:
    return (bpy.data.volumes if isinstance(recipe.output, VolumeOutput) else bpy.data.meshes).new(name)


def _with_other_type(old: bpy.types.Object, recipe: Recipe) -> bpy.types.Object:
    """Put a new object in the place of `old`, since an object cannot change between mesh and volume."""
    name = old.name
    was_selected = old.select_get()
    old_data = old.data
    new = bpy.data.objects.new(name, _new_data(name, recipe))
    new.parent = old.parent
    new.matrix_parent_inverse = old.matrix_parent_inverse
    new.delta_scale, new.matrix_basis = old.delta_scale, old.matrix_basis
    new.hide_render, new.display_type = old.hide_render, old.display_type
    for key in set(old.keys()) - {STATE}:
        new[key] = old[key]
    for each in old.voxelsmith.sources:
        stack.add_sources(new, [each.object], [each.object] if each.is_sculpt else [])
        new.voxelsmith.sources[-1].surfaces = each.surfaces
    stack.store(new, stack.recipe_of(old))
    stack.copy_rows(old, new)
    hiding.hand_over(old, new)
    new.voxelsmith.inherits_parent = old.voxelsmith.inherits_parent
    new.voxelsmith.shows_output = old.voxelsmith.shows_output
    new.voxelsmith.usual_display = old.voxelsmith.usual_display
    new.voxelsmith.is_live = old.voxelsmith.is_live
    was_active = bpy.context.view_layer.objects.active == old
    was_hidden = old.hide_get()
    old.user_remap(new)
    bpy.data.batch_remove([old, old_data] if old_data.users == 1 else [old])
    new.name = new.data.name = name
    bpy.context.view_layer.update()
    new.select_set(was_selected)
    new.hide_set(was_hidden)
    if was_active:
        bpy.context.view_layer.objects.active = new
    return new
