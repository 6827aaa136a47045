"""Steps, from mesh to mesh, through our operator and through MeshLib or Blender's grid nodes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import bpy
import numpy as np
from contenders import Timed, in_scene, run_operator
from inputs import Mesh, knot


def _ours(name: str, step: dict) -> Callable[[Mesh, float], Timed]:
    @contextmanager
    def contender(mesh: Mesh, size: float) -> Timed:
        with in_scene(mesh):
            yield lambda: run_operator(size, step)

    contender.__name__ = name
    return contender


offset_10 = _ours("offset_10", {"type": "offset", "distance": "10vx"})
offset_50 = _ours("offset_50", {"type": "offset", "distance": "50vx"})
close_10 = _ours("close_10", {"type": "close", "distance": "10vx"})
hollow = _ours("hollow", {"type": "hollow", "thickness": "1.5%"})
smooth = _ours("smooth", {"type": "smooth", "method": "mean_curvature", "iterations": 5})


def _meshlib(mesh: Mesh, size: float) -> tuple:
    from meshlib import mrmeshnumpy, mrmeshpy

    settings = mrmeshpy.OffsetParameters()
    settings.voxelSize = size
    return mrmeshpy, mrmeshnumpy.meshFromFacesVerts(mesh[1], mesh[0]), settings


@contextmanager
def meshlib_offset(mesh: Mesh, size: float) -> Timed:
    library, source, settings = _meshlib(mesh, size)
    yield lambda: library.offsetMesh(source, 10 * size, settings)


@contextmanager
def meshlib_close(mesh: Mesh, size: float) -> Timed:
    library, source, settings = _meshlib(mesh, size)
    yield lambda: library.doubleOffsetMesh(source, 10 * size, -10 * size, settings)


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


@contextmanager
def nodes_smooth(mesh: Mesh, size: float) -> Timed:
    with in_scene(mesh) as (source,), grid_nodes(source, size, "GeometryNodeSDFGridMeanCurvature") as (_, node, _):
        node.inputs["Iterations"].default_value = 5
        yield bpy.context.view_layer.update


def _cutters(mesh: Mesh, count: int) -> list[Mesh]:
    """Give one shifted copy of the mesh, or many small knots on its surface."""
    side = np.ptp(mesh[0], axis=0).max()
    if count == 1:
        return [(mesh[0] + np.float32(0.07 * side), mesh[1])]
    vertices, faces = knot(1000)
    return [(vertices * np.float32(side / 40) + at, faces) for at in np.random.default_rng(0).choice(mesh[0], count)]


def _cuts(count: int) -> tuple[Callable[[Mesh, float], Timed], ...]:
    @contextmanager
    def cut(mesh: Mesh, size: float) -> Timed:
        with in_scene(mesh, *_cutters(mesh, count)) as (_, *cutters):
            yield lambda: run_operator(size, {"type": "difference", "operand": [each.name for each in cutters]})

    @contextmanager
    def nodes_cut(mesh: Mesh, size: float) -> Timed:
        with (
            in_scene(mesh, *_cutters(mesh, count)) as (source, *cutters),
            grid_nodes(source, size, "GeometryNodeSDFGridBoolean") as (tree, node, to_grid),
        ):
            node.operation = "DIFFERENCE"
            for cutter in cutters:
                info = tree.nodes.new("GeometryNodeObjectInfo")
                info.inputs["Object"].default_value = cutter
                tree.links.new(to_grid(info.outputs["Geometry"]), node.inputs[1])
            yield bpy.context.view_layer.update

    return cut, nodes_cut


cut_1, nodes_cut_1 = _cuts(1)
cut_150, nodes_cut_150 = _cuts(150)
