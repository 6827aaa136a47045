"""Read and write vertex groups. Python has no bulk access to them, but geometry nodes can read them."""

from collections.abc import Sequence

import bpy
import numpy as np

from ...backend.geometry.attributes import Attribute, Attributes
from .bulk import read_values

LEVELS = 1 << 10  # Vertices are added a weight at a time, so weights are rounded to this many.


def read_groups(meshes: Sequence[bpy.types.Mesh]) -> list[dict[str, Attribute]]:
    """Return the vertex groups of each mesh."""
    if not meshes:
        return []
    readers = [bpy.data.objects.new("Voxelsmith", mesh) for mesh in meshes]
    trees = [_storing_groups(reader) for reader in readers]
    try:
        for reader, tree in zip(readers, trees, strict=True):
            reader.modifiers.new("Weights", "NODES").node_group = tree
            bpy.context.scene.collection.objects.link(reader)
        depsgraph = bpy.context.evaluated_depsgraph_get()
        return [
            {
                group.name: Attribute("POINT", "GROUP", read_values(stored.data, "value", np.float32)[:, None])
                for group in reader.vertex_groups
                if (stored := reader.evaluated_get(depsgraph).data.attributes.get(_stored_name(group)))
            }
            for reader in readers
        ]
    finally:
        bpy.data.batch_remove([*readers, *trees])


def write_groups(owner: bpy.types.Object, attributes: Attributes) -> None:
    """Fill the vertex groups of an object whose mesh is new. Groups that it has already keep their places."""
    for name, attribute in attributes.by_name.items():
        if attribute.members is not None:
            group = owner.vertex_groups.get(name) or owner.vertex_groups.new(name=name)
            levels = np.rint(attribute.values[:, 0].clip(0, 1) * LEVELS).astype(np.uint16)
            members = attribute.members[levels.argsort(kind="stable")].tolist()
            ends = np.bincount(levels).cumsum()
            used = np.flatnonzero(np.diff(ends)) + 1
            add = group.add  # Looking the method up takes longer than calling it.
            for weight, start, end in zip(
                *(each.tolist() for each in (used / LEVELS, ends[used - 1], ends[used])), strict=True
            ):
                add(members[start:end], weight, "REPLACE")


def _stored_name(group: bpy.types.VertexGroup) -> str:
    return f"voxelsmith_weight_{group.index}"


def _storing_groups(owner: bpy.types.Object) -> bpy.types.NodeTree:
    tree = bpy.data.node_groups.new("Voxelsmith", "GeometryNodeTree")
    for side in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=side, socket_type="NodeSocketGeometry")
    geometry = tree.nodes.new("NodeGroupInput").outputs[0]
    for group in owner.vertex_groups:
        read, store = (tree.nodes.new(f"GeometryNode{kind}NamedAttribute") for kind in ("Input", "Store"))
        read.inputs["Name"].default_value = group.name
        store.inputs["Name"].default_value = _stored_name(group)
        tree.links.new(read.outputs["Attribute"], store.inputs["Value"])
        tree.links.new(geometry, store.inputs[0])
        geometry = store.outputs[0]
    tree.links.new(geometry, tree.nodes.new("NodeGroupOutput").inputs[0])
    return tree  # type: ignore[return-value]
