"""Divide a mesh into its solid pieces. Geometry nodes do the copying, so every attribute comes along."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import bpy
import numpy as np
from mathutils import Vector

from ...backend.errors import VoxelsmithError
from ..data.bulk import read_values

_LABEL = "voxelsmith_piece"
_MOST_PIECES = 10_000
_RAY = Vector((1, 0.013, 0.007)).normalized()  # Askew, so that it runs along no edge of a lattice.
_RAY_LEAD = 1e-6  # Of the mesh's extent: how far past a vertex a ray starts.


def separate(owner: bpy.types.Object) -> list[bpy.types.Mesh]:
    """Return a new mesh for each island of an object's mesh, with the cavities in it, from the largest down."""
    with _worker(owner.data) as (worker, tree):
        store = _only_node(tree, "GeometryNodeStoreNamedAttribute")
        store.data_type, store.domain, store.inputs["Name"].default_value = "INT", "POINT", _LABEL
        tree.links.new(tree.nodes.new("GeometryNodeInputMeshIsland").outputs["Island Index"], store.inputs["Value"])
        labelled = worker.evaluated_get(bpy.context.evaluated_depsgraph_get())
        shells = read_values(labelled.data.attributes[_LABEL].data, "value", np.int32)
        pieces = _pieces_of_shells(labelled, shells)
        if (count := pieces.max() + 1) == 1:
            raise VoxelsmithError(f"{owner.name!r} is all one piece. Add a Split step to cut it")
        if count > _MOST_PIECES:
            raise VoxelsmithError(
                f"{owner.name!r} has {count:,} pieces, too many for objects. Remove its islands first"
            )
        worker.data.attributes.new(_LABEL, "INT", "POINT").data.foreach_set("value", pieces[shells])

        divide = _only_node(tree, "GeometryNodeSplitToInstances")
        label = tree.nodes.new("GeometryNodeInputNamedAttribute")
        divide.domain, label.data_type, label.inputs["Name"].default_value = "POINT", "INT", _LABEL
        tree.links.new(label.outputs["Attribute"], divide.inputs["Group ID"])
        instances = bpy.context.evaluated_depsgraph_get().object_instances
        meshes: list[Any] = [
            each.object.data.copy() for each in instances if each.is_instance and each.parent.original == worker
        ]
    meshes.sort(key=lambda mesh: mesh.attributes[_LABEL].data[0].value)
    for mesh in meshes:
        mesh.attributes.remove(mesh.attributes[_LABEL])
        for key in list(mesh.keys()):
            del mesh[key]
        for slot, material in enumerate(owner.data.materials[: len(mesh.materials)]):
            mesh.materials[slot] = material
    return meshes


@contextmanager
def _worker(mesh: bpy.types.Mesh) -> Iterator[tuple[bpy.types.Object, bpy.types.NodeTree]]:
    """Give an object with a copy of `mesh`, and the node tree of its modifier."""
    worker = bpy.data.objects.new("Voxelsmith", mesh.copy())
    tree: Any = bpy.data.node_groups.new("Voxelsmith", "GeometryNodeTree")
    try:
        for side in ("INPUT", "OUTPUT"):
            tree.interface.new_socket("Geometry", in_out=side, socket_type="NodeSocketGeometry")
        worker.modifiers.new("Pieces", "NODES").node_group = tree
        bpy.context.scene.collection.objects.link(worker)
        yield worker, tree
    finally:
        bpy.data.batch_remove([worker, worker.data, tree])
        bpy.context.view_layer.update()


def _only_node(tree: bpy.types.NodeTree, kind: str) -> bpy.types.Node:
    """Clear a tree, and return a new node that its geometry passes through."""
    tree.nodes.clear()
    start, node, end = map(tree.nodes.new, ("NodeGroupInput", kind, "NodeGroupOutput"))
    tree.links.new(start.outputs[0], node.inputs[0])
    tree.links.new(node.outputs[0], end.inputs[0])
    return node


def _pieces_of_shells(evaluated: bpy.types.Object, shells: np.ndarray) -> np.ndarray:
    """Return the piece of each shell, numbered by falling volume, given the shell of each vertex."""
    mesh = evaluated.data
    positions = read_values(mesh.attributes["position"].data, "vector", np.float32, 3).astype(float)
    corners = read_values(mesh.attributes[".corner_vert"].data, "value", np.int32)
    triangles = corners[read_values(mesh.loop_triangles, "loops", np.int32, 3)]
    heights = positions @ np.array(_RAY)
    tops = np.full(shells.max() + 1, -np.inf)
    np.maximum.at(tops, shells, heights)
    tips = np.empty((len(tops), 3))
    is_tip = heights == tops[shells]
    tips[shells[is_tip]] = positions[is_tip]
    a, b, c = (positions - tips[shells])[triangles].transpose(1, 0, 2)
    volumes = np.bincount(shells[triangles[:, 0]], np.einsum("ij,ij->i", a, np.cross(b, c)), len(tops))

    # From its tip, a cavity sees the back of its island's outer shell, or of another cavity that reaches farther.
    owners, lead = np.arange(len(tops)), _RAY * float(_RAY_LEAD * abs(positions).max())
    for cavity in sorted(np.flatnonzero(volumes < 0), key=lambda shell: -tops[shell]):
        is_hit, _, normal, face = evaluated.ray_cast(Vector(tips[cavity]) + lead, _RAY)
        if is_hit and normal.dot(_RAY) > 0:
            owners[cavity] = owners[shells[mesh.polygons[face].vertices[0]]]
    islands = np.unique(owners, return_inverse=True)[1]
    return np.argsort(np.argsort(-np.bincount(islands, volumes), kind="stable")).astype(np.int32)[islands]
