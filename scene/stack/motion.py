"""Tell from how an object is set up whether the playhead can change it. In doubt, it can."""

from collections.abc import Iterable, Iterator, Sequence

import bpy

from ...backend.errors import VoxelsmithError
from ..data.timeline import curves_of, is_animated
from . import stack

_TIMED_MODIFIERS = {
    *("BUILD", "WAVE", "OCEAN", "EXPLODE", "MESH_CACHE", "MESH_SEQUENCE_CACHE"),
    *("CLOTH", "SOFT_BODY", "FLUID", "DYNAMIC_PAINT", "PARTICLE_SYSTEM"),
}
# The last three bring in objects by sockets, which are not followed.
_TIMED_NODES = {
    f"GeometryNode{name}"
    for name in ("InputSceneTime", "SimulationOutput", "Bake", "ObjectInfo", "CollectionInfo", "InputActiveCamera")
}
_TRANSFORMS = "location", "rotation_", "scale", "delta_"


def may_move(objects: Iterable[bpy.types.ID]) -> bool:
    """Tell whether the place or the shape of any of `objects` can differ between frames."""
    seen, waiting = set(), set(objects)
    while waiting:
        seen.add(each := waiting.pop())
        if _is_timed(each):
            return True
        waiting |= {other for other in _read_by(each) if other} - seen
    return False


def stays_in_place(candidate: bpy.types.Object) -> bool:
    """Tell whether an object's transform is the same in all frames, whatever its shape does."""
    if is_animated(candidate) or candidate.constraints or _is_simulated(candidate):
        return False
    is_placed_by_others = candidate.parent or stack.has_stack(candidate)
    return not (
        is_placed_by_others and may_move([candidate if follows_parent(candidate) else candidate.parent or candidate])
    )


def has_own_motion(result: bpy.types.Object) -> bool:
    """Tell whether keys, constraints or a parent move a result, which its stack then leaves to them."""
    drivers = result.animation_data.drivers if result.animation_data else ()
    is_keyed = any(each.data_path.startswith(_TRANSFORMS) for each in (*curves_of(result), *drivers))
    is_carried = result.parent and not follows_parent(result) and may_move([result.parent])
    return is_keyed or bool(result.constraints or _is_simulated(result) or is_carried)


def parent_to_inherit(sources: Sequence[bpy.types.Object | None]) -> bpy.types.Object | None:
    """Return the first source's parent, unless it hangs from a bone or a vertex of that."""
    first = sources[0] if sources else None
    return first.parent if first and first.parent_type == "OBJECT" else None


def follows_parent(result: bpy.types.Object) -> bool:
    """Tell whether a result still has the parent that it took from its first source, and that source has too."""
    if not (result.parent and stack.has_stack(result) and result.voxelsmith.inherits_parent):
        return False
    return parent_to_inherit([result]) == parent_to_inherit([each.object for each in result.voxelsmith.sources[:1]])


def shares_parent(result: bpy.types.Object) -> bool:
    """Tell whether a result's parent is its first source or carries that too, so that its scale is in the shape."""
    carrier = result.voxelsmith.sources[0].object if result.voxelsmith.sources else None
    while carrier and carrier != result.parent:
        carrier = carrier.parent
    return carrier is not None


def has_uncached_simulation(candidate: bpy.types.Object) -> bool:
    """Tell whether an object has a simulation zone that keeps only its last state, and so cannot go back a frame."""
    return not candidate.use_simulation_cache and _has_simulation_zone(candidate)


def may_emit(candidate: bpy.types.Object) -> bool:
    """Tell whether an object's points come from a simulation, which may start with a few and spread them far."""
    is_listed = any(each.type in ("PARTICLE_SYSTEM", "MESH_SEQUENCE_CACHE") for each in candidate.modifiers)
    return is_listed or _has_simulation_zone(candidate)


def _has_simulation_zone(candidate: bpy.types.Object) -> bool:
    def simulates(tree: bpy.types.NodeTree | None) -> bool:
        nodes = tree.nodes if tree else ()
        return any(
            each.bl_idname == "GeometryNodeSimulationOutput" or simulates(getattr(each, "node_tree", None))
            for each in nodes
        )

    return any(simulates(each.node_group) for each in candidate.modifiers if each.type == "NODES")


def _is_simulated(candidate: bpy.types.Object) -> bool:
    return bool(candidate.rigid_body and candidate.rigid_body.type == "ACTIVE")


def _is_timed(block: bpy.types.ID) -> bool:
    if is_animated(block) or getattr(block, "is_sequence", False) or stack.BAKE in block:
        return True
    if isinstance(block, bpy.types.NodeTree):
        return any(node.bl_idname in _TIMED_NODES for node in block.nodes)
    if not isinstance(block, bpy.types.Object):
        return False
    is_constrained = any(each.constraints for each in (block, *(block.pose.bones if block.pose else ())))
    return is_constrained or _is_simulated(block) or any(each.type in _TIMED_MODIFIERS for each in block.modifiers)


def _read_by(block: bpy.types.ID) -> Iterator[bpy.types.ID | None]:
    if isinstance(block, bpy.types.Collection):
        yield from block.all_objects
    elif isinstance(block, bpy.types.NodeTree):
        yield from (getattr(node, "node_tree", None) for node in block.nodes)
    elif not isinstance(block, bpy.types.Object):
        yield from (getattr(block, name, None) for name in ("shape_keys", "bevel_object", "taper_object"))
    else:
        yield from (block.parent, block.data, block.instance_collection)
        yield from block.children if block.instance_type in ("VERTS", "FACES") else ()
        for modifier in block.modifiers:
            pointers = (each.identifier for each in modifier.bl_rna.properties if each.type == "POINTER")
            yield from (found for name in pointers if isinstance(found := getattr(modifier, name), bpy.types.ID))
        try:
            yield from stack.inputs_of(block) if stack.has_stack(block) else ()
        except VoxelsmithError:  # A stack that cannot be read never changes.
            return
