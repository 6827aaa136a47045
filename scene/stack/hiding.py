"""Hide the inputs of a result for as long as it is there. Operands stay in sight as wires, which do not render.

Each result lists what it hid. Blender tells nobody what was deleted or appended, so the results are compared with
those of the last check, by `session_uid`.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import bpy

from ...backend.errors import VoxelsmithError
from ...backend.recipe.operands import Masks, Solids
from ...backend.recipe.recipe import Recipe
from ..data.selection import clouds_among
from . import stack

_Held = dict[int, bool]  # The objects that a result hid, and whether each rendered before that.
_SEE_THROUGH = "WIRE", "BOUNDS"


@dataclass(frozen=True)
class _Deletion:
    number: int  # The scene counts them, so that an undo step tells which it has seen.
    held: _Held
    unseen: set[int]  # Those that were hidden in the viewport too.
    wires: set[int]


@dataclass
class _State:
    held: dict[int, _Held] = field(default_factory=dict)
    deletions: dict[int, _Deletion] = field(default_factory=dict)
    seen: set[int] = field(default_factory=set)


_state = _State()


def set_hidden(objects: Iterable[bpy.types.Object], hidden: bool) -> None:
    """Hide objects in a way that keeps them evaluated. They stay out of renders when shown again."""
    present = set(bpy.context.view_layer.objects)
    for each in present.intersection(objects):
        each.hide_set(hidden)
        each.hide_render |= hidden


def hide_inputs(result: bpy.types.Object, objects: Iterable[bpy.types.Object], *, keeps_wires: bool = True) -> None:
    """Hide objects until `result` is deleted or stops using them. Points that it leaves out stay in sight."""
    objects = set(objects).intersection(bpy.context.view_layer.objects)
    if (clouds := clouds_among(objects)) and not stack.recipe_of(result).takes_points:
        objects -= clouds
    rendered = {number for held in _state.held.values() for number, renders in held.items() if renders}
    added = {each: not each.hide_render or each.session_uid in rendered for each in objects}
    _record(result, added | _hidden_by(result))
    wires = _make_wires(objects & operands_of(result))
    set_hidden(objects - wires if keeps_wires else objects, True)


def store(result: bpy.types.Object, recipe: Recipe) -> None:
    """Replace a result's recipe, make wires of its new operands, and bring back those that it has dropped."""
    before = operands_of(result)
    stack.store(result, recipe)
    if added := operands_of(result) - before:
        hide_inputs(result, added)
    release_unused(result)


def wire_new_operands(result: bpy.types.Object, before: set[bpy.types.Object]) -> None:
    """Make wires of what a job's recipe has brought in by name. What is already out of all sight stays as it is."""
    if added := {each for each in operands_of(result) - before if each.visible_get() or not each.hide_render}:
        hide_inputs(result, added)


def operands_of(result: bpy.types.Object) -> set[bpy.types.Object]:
    """Return the objects that a stack's steps use as solids or masks."""
    recipe, sources = stack.recipe_of(result), {each.object for each in result.voxelsmith.sources} - {None}
    names = {
        named.name
        for _, listing, named in recipe.names(with_muted=True)
        if isinstance(listing, Solids)
        # A mask's name means a vertex group before it means an object.
        and not (isinstance(listing, Masks) and any(named.name in each.vertex_groups for each in sources))
    }
    names -= {each.name for each in recipe.sources.named()}
    return {member for name in names for member in stack.members_of(name, result)} - sources - {result}


def _make_wires(operands: set[bpy.types.Object]) -> set[bpy.types.Object]:
    """Display operands as wires, and return those that can keep that."""
    wires = {each for each in operands if not _forgets_changes(each)}
    for each in wires:
        if each.display_type not in _SEE_THROUGH:
            each.voxelsmith.usual_display, each.display_type = each.display_type, "WIRE"
        if not each.hide_render:
            each.hide_render = True
    return wires


def _follow_collections(result: bpy.types.Object, hidden: dict[bpy.types.Object, bool]) -> None:
    """Make a wire of what joins a collection of wires, and bring back what leaves it."""
    targets = (each.target for each in result.voxelsmith.references)
    groups = [set(each.all_objects) for each in targets if isinstance(each, bpy.types.Collection)]
    if not (groups and stack.is_editable(result)):
        return
    with suppress(VoxelsmithError):
        operands = operands_of(result).intersection(bpy.context.view_layer.objects)
        wired = (group & operands for group in groups if any(map(_is_wire, group & hidden.keys())))
        if joined := set().union(*wired) - hidden.keys():
            hide_inputs(result, joined)
        release_unused(result)


def release_unused(result: bpy.types.Object) -> None:
    """Bring back what a result hid, and no longer uses."""
    hidden, used = _hidden_by(result), stack.inputs_of(result, with_muted=True)
    if unused := {each.session_uid: renders for each, renders in hidden.items() if each not in used}:
        _record(result, {each: renders for each, renders in hidden.items() if each in used})
        _show(unused)
        if wires := set(filter(_is_wire, _objects(unused))):  # Other results hold these, perhaps only as sources.
            for each in wires.difference(*map(operands_of, filter(stack.is_current, _results().values()))):
                _restore_display(each)


def hand_over(old: bpy.types.Object, new: bpy.types.Object) -> None:
    _record(new, _hidden_by(old))


def forget() -> None:
    global _state
    _state = _State()


def start() -> None:
    """Take in a file that was just opened."""
    forget()
    for result in _results().values():
        if stack.is_editable(result) and not result.voxelsmith.hidden:
            _record(result, _hidden_by(result))
        _state.seen.add(result.session_uid)
    follow()


def follow(*, is_undo: bool = False) -> None:
    """Show the inputs of results that have gone, and hide those of results that have come."""
    results, before = _results(), _state.held
    hidden = {number: _hidden_by(result) for number, result in results.items()}
    _state.held = {number: _by_number(each) for number, each in hidden.items()}
    for number in results.keys() - before.keys():
        _arrive(number, hidden[number], {each for held in before.values() for each in held})
    for number in () if is_undo else results.keys() & before.keys():
        _follow_collections(results[number], hidden[number])
    for each in (each for objects in hidden.values() for each in objects):
        if _forgets_changes(each) and not each.hide_render:
            each.hide_render = True
    if is_undo:  # An operator's undo step comes before this check, so it holds the inputs still hidden.
        for deletion in _state.deletions.values():
            if deletion.number > bpy.context.scene.voxelsmith.deletions:
                _show(deletion.held)
    elif gone := before.keys() - results.keys():
        applied = {each.session_uid for each in _objects(gone) if stack.exists(each)}
        for number in gone - applied:
            _depart(number, _unneeded(before[number]))


def _depart(number: int, held: _Held) -> None:
    if held:
        settings = bpy.context.scene.voxelsmith
        settings.deletions += 1
        unseen = {each.session_uid for each in _objects(held) if not each.visible_get()}
        wires = {each.session_uid for each in _objects(held) if _is_wire(each)}
        _state.deletions[number] = _Deletion(settings.deletions, held, unseen, wires)
        _show(held)


def _arrive(number: int, hidden: dict[bpy.types.Object, bool], held_before: set[int]) -> None:
    if deletion := _state.deletions.pop(number, None):
        for each in hidden:
            each.hide_render |= each.session_uid in deletion.held
        _make_wires({each for each in hidden if each.session_uid in deletion.wires})
        set_hidden((each for each in hidden if each.session_uid in deletion.unseen), True)
    elif number not in _state.seen:  # Appending keeps an object out of renders, but gives it an open eye.
        solid = (each for each in hidden if each.hide_render and not _is_wire(each))
        set_hidden((each for each in solid if each.session_uid not in held_before), True)
    _state.seen.add(number)


def _unneeded(held: _Held) -> _Held:
    needed = {number for each in _state.held.values() for number in each}
    return {number: renders for number, renders in held.items() if number not in needed}


def _show(held: _Held) -> None:
    objects = _objects(_unneeded(held))
    for view_layer in bpy.context.scene.view_layers if objects else ():
        for each in objects.intersection(view_layer.objects):
            each.hide_set(False, view_layer=view_layer)
    for each in objects:
        each.hide_render &= not held[each.session_uid]
        if _is_wire(each):
            _restore_display(each)


def _restore_display(wire: bpy.types.Object) -> None:
    wire.display_type, wire.voxelsmith.usual_display = wire.voxelsmith.usual_display, ""


def _is_wire(each: bpy.types.Object) -> bool:
    """Tell whether a stack has made a wire of an object."""
    return each.display_type == "WIRE" and each.is_property_set("voxelsmith") and bool(each.voxelsmith.usual_display)


def _results() -> dict[int, bpy.types.Object]:
    return {each.session_uid: each for each in bpy.data.objects if stack.has_stack(each) and stack.exists(each)}


def _objects(numbers: Iterable[int]) -> set[bpy.types.Object]:
    wanted = set(numbers)
    return {each for each in bpy.data.objects if each.session_uid in wanted}


def _hidden_by(result: bpy.types.Object) -> dict[bpy.types.Object, bool]:
    own = result.voxelsmith
    if own.hidden or not own.report_json:
        return {each.object: each.renders for each in own.hidden if each.object}
    try:  # Release 0.1 kept no list.
        inputs = stack.inputs_of(result, with_muted=True)
    except VoxelsmithError:
        return {}
    sources = {each.object for each in own.sources}
    return {each: True for each in inputs if each.hide_render or (_forgets_changes(each) and each in sources)}


def _record(result: bpy.types.Object, hidden: dict[bpy.types.Object, bool]) -> None:
    listed = result.voxelsmith.hidden
    listed.clear()
    for each, renders in hidden.items():
        entry = listed.add()
        entry.object, entry.renders = each, renders
    if not hidden:
        listed.add()  # A blank entry tells an empty list from none.
    _state.held[result.session_uid] = _by_number(hidden)
    _state.seen.add(result.session_uid)


def _by_number(hidden: dict[bpy.types.Object, bool]) -> _Held:
    return {each.session_uid: renders for each, renders in hidden.items()}


def _forgets_changes(each: bpy.types.Object) -> bool:
    """Tell whether an object is read anew from its library with each opening."""
    return bool(each.library or (each.override_library and each.override_library.is_system_override))
