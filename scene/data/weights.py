"""Read and write vertex groups. Python has no bulk access to them, but geometry nodes can read them."""

from collections.abc import Sequence
from dataclasses import replace

import bmesh
import bpy
import numpy as np

from ...backend.geometry.attributes import Attribute, Attributes
from .bulk import read_values

LEVELS = 1 << 10  # Vertices are added a weight at a time, so weights are rounded to this many.
# Groups read at once. Each takes a float per vertex, and each edit of a node tree takes time for all its nodes.
_BATCH = 16
# `VertexGroup.add` walks the list of groups for each weight. A pass through a BMesh costs so many steps per vertex.
_BMESH_STEPS = 1000


def read_groups(meshes: Sequence[bpy.types.Mesh]) -> list[dict[str, Attribute]]:
    """Return the vertex groups of each mesh."""
    if not meshes:
        return []
    readers = [bpy.data.objects.new("Voxelsmith", mesh) for mesh in meshes]
    names = [reader.vertex_groups.keys() for reader in readers]
    trees = [_storing_groups(min(len(each), _BATCH)) for each in names]
    found: list[dict[str, Attribute]] = [{} for _ in meshes]
    try:
        for reader, tree in zip(readers, trees, strict=True):
            reader.modifiers.new("Weights", "NODES").node_group = tree
            bpy.context.scene.collection.objects.link(reader)
        for start in range(0, max(map(len, names)), _BATCH):
            batches = [each[start : start + _BATCH] for each in names]
            for tree, batch in zip(trees, batches, strict=True):
                for slot, name in enumerate(batch):
                    tree.nodes[_slot_name(slot)].inputs["Name"].default_value = name
            depsgraph = bpy.context.evaluated_depsgraph_get()
            for reader, batch, groups in zip(readers, batches, found, strict=True):
                groups |= _stored_groups(reader.evaluated_get(depsgraph).data, batch)
        return found
    finally:
        bpy.data.batch_remove([*readers, *trees])


def write_groups(owner: bpy.types.Object, attributes: Attributes) -> None:
    """Fill the vertex groups of an object whose mesh is new. Groups that it has already keep their places."""
    groups = _groups_among(attributes)
    targets = [owner.vertex_groups.get(name) or owner.vertex_groups.new(name=name) for name in groups]
    pairs = list(zip(targets, groups.values(), strict=True))
    if sum(target.index * len(group.values) for target, group in pairs) > _BMESH_STEPS * len(owner.data.vertices):
        _write_through_bmesh(owner.data, pairs)
        return
    for target, group in pairs:
        levels = _levels_of(group)
        members = group.members[levels.argsort(kind="stable")].tolist()
        ends = np.bincount(levels).cumsum()
        used = np.flatnonzero(np.diff(ends)) + 1
        add = target.add  # Looking the method up takes longer than calling it.
        for weight, start, end in zip(
            *(each.tolist() for each in (used / LEVELS, ends[used - 1], ends[used])), strict=True
        ):
            add(members[start:end], weight, "REPLACE")


def written_groups(owner: bpy.types.Object, attributes: Attributes) -> dict[str, Attribute] | None:
    """Return what `read_groups` would after `write_groups`, or None if the object's groups are not just those."""
    groups = _groups_among(attributes)
    if owner.vertex_groups.keys() != list(groups) or any(name in owner.data.attributes for name in groups):
        return None
    return {name: replace(each, values=_levels_of(each)[:, None] / np.float32(LEVELS)) for name, each in groups.items()}


def _groups_among(attributes: Attributes) -> dict[str, Attribute]:
    return {name: each for name, each in attributes.by_name.items() if each.members is not None}


def _levels_of(group: Attribute) -> np.ndarray:
    return np.rint(group.values[:, 0].clip(0, 1) * LEVELS).astype(np.uint16)


def _write_through_bmesh(mesh: bpy.types.Mesh, pairs: list[tuple[bpy.types.VertexGroup, Attribute]]) -> None:
    edited = bmesh.new()
    try:
        edited.from_mesh(mesh)
        deform = edited.verts.layers.deform.verify()
        weights = [vertex[deform] for vertex in edited.verts]
        for target, group in pairs:
            index, levels = target.index, _levels_of(group)
            for vertex, weight in zip(
                group.members[levels > 0].tolist(), (levels[levels > 0] / LEVELS).tolist(), strict=True
            ):
                weights[vertex][index] = weight
        edited.to_mesh(mesh)
    finally:
        edited.free()


def _slot_name(slot: int) -> str:
    return f"voxelsmith_weight_{slot}"


def _stored_groups(evaluated: bpy.types.Mesh, names: list[str]) -> dict[str, Attribute]:
    return {
        name: Attribute("POINT", "GROUP", read_values(stored.data, "value", np.float32)[:, None]).sparse()
        for slot, name in enumerate(names)
        if (stored := evaluated.attributes.get(_slot_name(slot)))
    }


def _storing_groups(slots: int) -> bpy.types.NodeTree:
    """Return a tree that stores an attribute for each slot, from the group named in the node of the same name."""
    tree = bpy.data.node_groups.new("Voxelsmith", "GeometryNodeTree")
    for side in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=side, socket_type="NodeSocketGeometry")
    geometry = tree.nodes.new("NodeGroupInput").outputs[0]
    for slot in range(slots):
        read, store = (tree.nodes.new(f"GeometryNode{kind}NamedAttribute") for kind in ("Input", "Store"))
        read.name = store.inputs["Name"].default_value = _slot_name(slot)
        tree.links.new(read.outputs["Attribute"], store.inputs["Value"])
        tree.links.new(geometry, store.inputs[0])
        geometry = store.outputs[0]
    tree.links.new(geometry, tree.nodes.new("NodeGroupOutput").inputs[0])
    return tree  # type: ignore[return-value]
