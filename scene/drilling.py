"""Drill drain holes through a kept exterior, with Blender's exact booleans."""

from dataclasses import replace

import bmesh
import bpy
import numpy as np

from ..backend.looks import Layer, Looks
from ..backend.outputs import PolygonMesh

_SIDES = 32


def drills_for(made: PolygonMesh) -> PolygonMesh:
    """Give a prism through each hole, with the looks of the face nearest to its outer end."""
    angles = np.arange(_SIDES) * 2 * np.pi / _SIDES
    ring = np.arange(_SIDES)
    across = np.array([np.linalg.svd([end - start])[2][1:] for start, end in made.holes])
    across[:, 1] = np.cross(made.holes[:, 1] - made.holes[:, 0], across[:, 0])
    across *= made.hole_radius / np.linalg.norm(across, axis=2, keepdims=True)
    rings = made.holes[:, :, None] + (np.stack([np.cos(angles), np.sin(angles)], axis=1) @ across)[:, None]
    following = (ring + 1) % _SIDES
    fan = np.stack([0 * ring, ring, ring + 1], axis=1)[1:-1]
    sides = np.stack([ring, following, following + _SIDES, ring, following + _SIDES, ring + _SIDES], axis=1)
    prism = np.concatenate([sides.reshape(-1, 3), fan[:, ::-1], fan + _SIDES])
    middles = made.positions[made.faces].mean(axis=1)
    nearest = np.array([np.linalg.norm(middles - end, axis=1).argmin() for end in made.holes[:, 1]])
    faces = nearest.repeat(len(prism))
    vertices = made.faces[nearest, 0].repeat(2 * _SIDES)
    corners = (3 * faces).repeat(3)

    def picked(layer: Layer) -> Layer:
        values = layer.values
        if layer.members is not None:
            values = np.zeros((len(made.positions), 1), np.float32)
            values[layer.members] = layer.values
        rows = {"POINT": vertices, "FACE": faces}.get(layer.domain, corners)
        return layer if layer.is_uniform else replace(layer, values=values[rows]).as_result()

    polygons = (prism + 2 * _SIDES * np.arange(len(rings))[:, None, None]).reshape(-1, 3).astype(np.int32)
    looks = replace(made.looks, layers={name: picked(layer) for name, layer in made.looks.layers.items()})
    return PolygonMesh(made.origin, rings.reshape(-1, 3).astype(np.float32), polygons, 0, 0, looks)


def groups_at_holes(positions: np.ndarray, made: PolygonMesh, drills: PolygonMesh) -> Looks:
    """Give the vertices that drilling made the weights of their drills, which the Boolean does not carry."""
    sources = np.full(len(positions), -1)
    for hole, (start, end) in enumerate(made.holes):
        along = ((positions - start) @ (end - start) / ((end - start) @ (end - start))).clip(0, 1)
        gaps = np.linalg.norm(positions - start - np.outer(along, end - start), axis=1)
        sources[gaps < 1.001 * made.hole_radius] = hole * 2 * _SIDES
    layers = {}
    for name, layer in drills.looks.layers.items():
        if layer.members is not None:
            members = np.flatnonzero(np.isin(sources, layer.members))
            layers[name] = replace(
                layer, values=layer.values[layer.members.searchsorted(sources[members])], members=members
            )
    return Looks(layers)


def drill(mesh: bpy.types.Mesh, cutter: bpy.types.Object) -> None:
    """Cut an object at the origin out of a mesh."""
    target = bpy.data.objects.new("Walls", mesh)
    result = bmesh.new()
    for material in mesh.materials:
        cutter.data.materials.append(material)
    try:
        bpy.context.scene.collection.objects.link(target)
        boolean = target.modifiers.new("Drains", "BOOLEAN")
        boolean.object = cutter
        if bpy.app.version >= (4, 5):
            boolean.solver = "MANIFOLD"
        result.from_object(target, bpy.context.evaluated_depsgraph_get())
        if len(result.verts) == len(mesh.vertices):  # The fast solver turns down meshes that are not manifold.
            boolean.solver = "EXACT"
            result.clear()
            result.from_object(target, bpy.context.evaluated_depsgraph_get())
        # A cut that passes through a vertex leaves two there.
        bmesh.ops.dissolve_degenerate(result, dist=1e-5 * min(cutter.dimensions[:]), edges=result.edges[:])
        result.to_mesh(mesh)
    finally:
        result.free()
        bpy.data.objects.remove(target)
