"""Steps, from mesh to mesh, by MeshLib and by Blender."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import bpy
import numpy as np
from contenders import Timed, in_scene
from inputs import Mesh, cutters

KNIFE = {"type": "half_space", "rotation": [0, 90, 0]}  # The models stand on the plane x = 0.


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
def meshlib_undercuts(mesh: Mesh, size: float) -> Timed:
    library, source, _ = _meshlib(mesh, size)
    settings = library.FixUndercuts.FixParams()
    settings.findParameters.upDirection, settings.voxelSize = library.Vector3f(0, 0, 1), size
    yield lambda: library.FixUndercuts.fix(source, settings)


@contextmanager
def meshlib_split(mesh: Mesh, size: float) -> Timed:
    """Remesh, cut both sides with a boolean, and add three pegs and sockets at places that it need not find."""
    library, source, settings = _meshlib(mesh, size)
    vector, operations = library.Vector3f, library.BooleanOperation
    side, middle = float(np.ptp(mesh[0], axis=0).max()), mesh[0].mean(axis=0).tolist()

    def cut(solid: object, low: float, radius: float, operation: object) -> None:
        block = library.makeCube(vector(2 * side, 4 * side, 4 * side), vector(low, -2 * side, -2 * side))
        piece = library.boolean(solid, block, operations.DifferenceAB).mesh
        pegs = library.Mesh()
        for place in (-1, 0, 1):
            peg = library.makeCylinder(radius, 0.06 * side, 48)
            turn = library.Matrix3f.rotation(vector(0, 0, 1), vector(1, 0, 0))
            peg.transform(library.AffineXf3f(turn, vector(-0.02 * side, middle[1] + 0.08 * side * place, middle[2])))
            pegs.addMesh(peg)
        library.boolean(piece, pegs, operation)

    def run() -> None:
        solid = library.offsetMesh(source, 0.0, settings)
        cut(solid, -size, 0.02 * side, operations.Union)
        cut(solid, size - 2 * side, 0.02 * side + 2 * size, operations.DifferenceAB)

    yield run


@contextmanager
def meshlib_thicken(mesh: Mesh, size: float) -> Timed:
    library, source, _ = _meshlib(mesh, size)
    settings = library.GeneralOffsetParameters()
    settings.voxelSize, settings.signDetectionMode = size, library.SignDetectionMode.Unsigned
    yield lambda: library.thickenMesh(source, 6 * size, settings)


@contextmanager
def nodes_noise(mesh: Mesh, size: float) -> Timed:
    """Add a Noise Texture to a grid whose band is as wide as the noise is strong."""
    side = float(np.ptp(mesh[0], axis=0).max())
    with in_scene(mesh) as (source,), grid_nodes(source, size, "ShaderNodeMath") as (tree, total, _):
        grid = total.inputs[0].links[0].from_socket
        grid.node.inputs["Band Width"].default_value = int(0.02 * side / size) + 2
        noise, height = tree.nodes.new("ShaderNodeTexNoise"), tree.nodes.new("ShaderNodeMath")
        noise.inputs["Scale"].default_value, noise.inputs["Detail"].default_value = 10 / side, 3
        height.operation = "MULTIPLY_ADD"
        height.inputs[1].default_value, height.inputs[2].default_value = 0.04 * side, -0.02 * side
        tree.links.new(noise.outputs[0], height.inputs[0])
        tree.links.new(height.outputs[0], total.inputs[1])
        yield bpy.context.view_layer.update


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
