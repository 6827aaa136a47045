"""Read vertex groups. Python has no bulk access to them, but geometry nodes do."""

from collections.abc import Sequence
from dataclasses import replace

import bpy
import numpy as np

from ..backend.inputs import Geometry
from .sources import read_objects, read_values

_ATTRIBUTE = "voxelsmith_weight"


def read_group(sources: Sequence[bpy.types.Object], name: str, frame: np.ndarray) -> Geometry | None:
    """Give the sources' surfaces with their weights in a group, or None if none of them has that group."""
    if not any(name in source.vertex_groups for source in sources):
        return None
    tree = bpy.data.node_groups.new("Voxelsmith", "GeometryNodeTree")
    reader = bpy.data.objects.new("Voxelsmith", bpy.data.meshes.new("Voxelsmith"))
    try:
        _store_group(tree, sources, name)
        reader.matrix_world = frame.T
        reader.modifiers.new("Weights", "NODES").node_group = tree
        bpy.context.scene.collection.objects.link(reader)
        geometry = read_objects([reader], frame)
        stored = reader.evaluated_get(bpy.context.evaluated_depsgraph_get()).data.attributes.get(_ATTRIBUTE)
        return replace(geometry, weights=read_values(stored.data, "value", np.float32)) if stored else None
    finally:
        bpy.data.batch_remove([reader, reader.data, tree])


def _store_group(tree: bpy.types.NodeTree, sources: Sequence[bpy.types.Object], name: str) -> None:
    tree.interface.new_socket("Geometry", in_out="OUTPUT", socket_type="NodeSocketGeometry")
    kinds = "JoinGeometry", "RealizeInstances", "StoreNamedAttribute", "InputNamedAttribute"
    join, realize, store, group = (tree.nodes.new(f"GeometryNode{kind}") for kind in kinds)
    group.inputs["Name"].default_value, store.inputs["Name"].default_value = name, _ATTRIBUTE
    for source in sources:
        info = tree.nodes.new("GeometryNodeObjectInfo")
        info.inputs["Object"].default_value, info.transform_space = source, "RELATIVE"
        tree.links.new(info.outputs["Geometry"], join.inputs[0])
    for before, after in ((join, realize), (realize, store), (store, tree.nodes.new("NodeGroupOutput"))):
        tree.links.new(before.outputs[0], after.inputs[0])
    tree.links.new(group.outputs["Attribute"], store.inputs["Value"])
