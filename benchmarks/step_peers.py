"""Steps, from mesh to mesh, by MeshLib and by Blender."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import bpy
import numpy as np
from contenders import Timed, in_scene
from inputs import Mesh, cutters


def _meshlib(mesh: Mesh, size: float) -> tuple:
    from meshlib import mrmeshnumpy, mrmeshpy

    settings = mrmeshpy.OffsetParameters()
    settings.voxelSize = size
    return mrmeshpy, mrmeshnumpy.meshFromFacesVerts(mesh[1], mesh[0]), settings


@contextmanager
def meshlib_offset(mesh: Mesh, size: float) -> Timed:
    library, source, settings = _meshlib(mesh, size)
    yield lambda: library.offsetMesh(source, 10 * size, settings)


def meshlib_twice(voxels: float) -> Callable[[Mesh, float], Timed]:
    @contextmanager
    def contender(mesh: Mesh, size: float) -> Timed:
        library, source, settings = _meshlib(mesh, size)
        yield lambda: library.doubleOffsetMesh(source, voxels * size, -voxels * size, settings)

    return contender


@contextmanager
def meshlib_hollow(mesh: Mesh, size: float) -> Timed:
    """Remesh the outside and add the inner shell, as our step does."""
    library, source, settings = _meshlib(mesh, size)

    def run() -> None:
        inner = library.offsetMesh(source, -0.015 * float(np.ptp(mesh[0], axis=0).max()), settings)
        inner.topology.flipOrientation()
        library.offsetMesh(source, 0.0, settings).addMesh(inner)

    yield run


@contextmanager
def grid_nodes(source: bpy.types.Object, size: float, kind: str) -> Iterator[tuple]:
    """Give a node of `kind` between a conversion to a grid and one back, and a way to convert more meshes."""
    tree = bpy.data.node_groups.new("Peer", "GeometryNodeTree")
    for side in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=side, socket_type="NodeSocketGeometry")

    def to_grid(geometry: bpy.types.NodeSocket) -> bpy.types.NodeSocket:
        node = tree.nodes.new("GeometryNodeMeshToSDFGrid")
        node.inputs["Voxel Size"].default_value = size
        tree.links.new(geometry, node.inputs[0])
        return node.outputs[0]

    middle, mesher = tree.nodes.new(kind), tree.nodes.new("GeometryNodeGridToMesh")
    mesher.inputs["Threshold"].default_value = 0
    tree.links.new(to_grid(tree.nodes.new("NodeGroupInput").outputs[0]), middle.inputs[0])
    tree.links.new(middle.outputs[0], mesher.inputs[0])
    tree.links.new(mesher.outputs[0], tree.nodes.new("NodeGroupOutput").inputs[0])
    source.modifiers.new("Peer", "NODES").node_group = tree
    yield tree, middle, to_grid
    bpy.data.node_groups.remove(tree)


def nodes_filter(kind: str) -> Callable[[Mesh, float], Timed]:
    @contextmanager
    def contender(mesh: Mesh, size: float) -> Timed:
        with in_scene(mesh) as (source,), grid_nodes(source, size, f"GeometryNodeSDFGrid{kind}") as (_, node, _):
            node.inputs["Iterations"].default_value = 5
            yield bpy.context.view_layer.update

    return contender


def nodes_boolean(operation: str, count: int) -> Callable[[Mesh, float], Timed]:
    @contextmanager
    def contender(mesh: Mesh, size: float) -> Timed:
        with (
            in_scene(mesh, *cutters(mesh, count)) as (source, *others),
            grid_nodes(source, size, "GeometryNodeSDFGridBoolean") as (tree, node, to_grid),
        ):
            own, node.operation = node.inputs[0].links[0].from_socket, operation
            several = next(each for each in node.inputs if each.is_multi_input)
            if operation != "DIFFERENCE":
                tree.links.new(own, several)
            for other in others:
                info = tree.nodes.new("GeometryNodeObjectInfo")
                info.inputs["Object"].default_value = other
                tree.links.new(to_grid(info.outputs["Geometry"]), several)
            yield bpy.context.view_layer.update

    return contender


@contextmanager
def blocks_modifier(mesh: Mesh, size: float) -> Timed:
    with in_scene(mesh) as (source,):
        modifier = source.modifiers.new("Remesh", "REMESH")
        modifier.mode, modifier.scale, modifier.use_remove_disconnected = "BLOCKS", 0.99, False
        modifier.octree_depth = round(np.log2(np.ptp(mesh[0], axis=0).max() / size))
        yield bpy.context.view_layer.update
