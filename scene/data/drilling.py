"""Cut into a kept exterior with Blender's exact booleans: drill its drains, and join shapes to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import bmesh
import bpy
import numpy as np

from ...backend.geometry.attributes import Attribute, Attributes
from ...backend.geometry.meshes import PolygonMesh
from .attributes import read_attribute
from .bulk import read_values

_SIDES = 32
_STAND_IN = "voxelsmith_{}"


def drills_for(made: PolygonMesh) -> PolygonMesh:
    """Return a prism through each hole, with the face and corner attributes of the face nearest its outer end."""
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
    corners = (3 * faces).repeat(3)

    def picked(attribute: Attribute) -> Attribute:
        rows = faces if attribute.domain == "FACE" else corners
        return attribute if attribute.is_uniform else replace(attribute, values=attribute.values[rows])

    polygons = (prism + 2 * _SIDES * np.arange(len(rings))[:, None, None]).reshape(-1, 3).astype(np.int32)
    attributes = replace(
        made.attributes, by_name={name: picked(attribute) for name, attribute in made.attributes.by_name.items()}
    )
    return PolygonMesh(made.origin, rings.reshape(-1, 3).astype(np.float32), polygons, 0, 0, attributes)


def with_values_at_corners(made: PolygonMesh) -> PolygonMesh:
    """Move the attributes and groups of vertices to their corners, where a Boolean interpolates along its cuts."""
    by_name = {}
    for number, (name, attribute) in enumerate(made.attributes.by_name.items()):
        if attribute.domain != "POINT":
            by_name[name] = attribute
            continue
        kind = "FLOAT" if attribute.kind == "GROUP" else attribute.kind
        values = attribute.dense(len(made.positions)).values
        by_name[_STAND_IN.format(number)] = Attribute("CORNER", kind, values[made.faces.ravel()])
    return replace(made, attributes=replace(made.attributes, by_name=by_name))


def take_vertex_values(mesh: bpy.types.Mesh, attributes: Attributes) -> Attributes:
    """Remove the attributes that `with_values_at_corners` made of `attributes`, and return them per vertex."""
    corners = np.zeros(len(mesh.vertices), np.int32)
    corners[read_values(mesh.attributes[".corner_vert"].data, "value", np.int32)] = np.arange(len(mesh.loops))
    by_name = {}
    for number, (name, attribute) in enumerate(attributes.by_name.items()):
        if attribute.domain == "POINT":
            stand_in = mesh.attributes[_STAND_IN.format(number)]
            by_name[name] = replace(attribute, values=read_attribute(stand_in)[corners], members=None).sparse()
            mesh.attributes.remove(stand_in)
    return Attributes(by_name)


def drill(mesh: bpy.types.Mesh, cutter: bpy.types.Object) -> None:
    """Cut an object at the origin out of a mesh."""
    for material in mesh.materials:
        cutter.data.materials.append(material)
    _apply_boolean("DIFFERENCE", mesh, cutter)


def unite(mesh: bpy.types.Mesh, start: int, stop: int) -> None:
    """Unite a range of faces with those before it. Those after it are voids, which a Boolean would take for solids."""
    shapes, voids = mesh.copy(), mesh.copy()
    operand = bpy.data.objects.new("Shapes", shapes)
    try:
        for part, first, last in (shapes, start, stop), (voids, stop, len(mesh.polygons)), (mesh, 0, start):
            with _edited(part) as edited:
                bmesh.ops.delete(edited, geom=edited.faces[:first] + edited.faces[last:], context="FACES")
        _apply_boolean("UNION", mesh, operand)
        with _edited(mesh) as edited:
            edited.from_mesh(voids)
    finally:
        bpy.data.batch_remove([operand, shapes, voids])


@contextmanager
def _edited(mesh: bpy.types.Mesh) -> Iterator[bmesh.types.BMesh]:
    edited = bmesh.new()
    try:
        edited.from_mesh(mesh)
        yield edited
        edited.to_mesh(mesh)
    finally:
        edited.free()


def _apply_boolean(operation: str, mesh: bpy.types.Mesh, operand: bpy.types.Object) -> None:
    target = bpy.data.objects.new("Walls", mesh)
    result = bmesh.new()
    try:
        bpy.context.scene.collection.objects.link(target)
        boolean = target.modifiers.new("Cut", "BOOLEAN")
        boolean.operation, boolean.object = operation, operand
        if bpy.app.version >= (4, 5):
            boolean.solver = "MANIFOLD"
        result.from_object(target, bpy.context.evaluated_depsgraph_get())
        if len(result.verts) == len(mesh.vertices):  # The fast solver turns down meshes that are not manifold.
            boolean.solver = "EXACT"
            result.clear()
            result.from_object(target, bpy.context.evaluated_depsgraph_get())
        # A cut that passes through a vertex leaves two there.
        bmesh.ops.dissolve_degenerate(result, dist=1e-5 * min(operand.dimensions[:]), edges=result.edges[:])
        bmesh.ops.triangulate(result, faces=result.faces[:])  # Blender's quicker way leaves triangles without area.
        result.to_mesh(mesh)
    finally:
        result.free()
        bpy.data.objects.remove(target)
