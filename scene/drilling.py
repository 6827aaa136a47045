"""Drill drain holes through a kept exterior, with Blender's exact booleans."""

import bmesh
import bpy
import numpy as np
from mathutils import Matrix, Vector


def drill(mesh: bpy.types.Mesh, holes: np.ndarray, radius: float) -> None:
    """Give a mesh a hole between each pair of points."""
    drills = bmesh.new()
    for start, end in holes:
        along = Vector(end - start)
        pose = Matrix.LocRotScale(Vector((start + end) / 2), along.to_track_quat("Z", "Y"), None)
        size = {"radius1": radius, "radius2": radius, "depth": along.length}
        bmesh.ops.create_cone(drills, cap_ends=True, segments=32, matrix=pose, **size)
    cutter, target = bpy.data.objects.new("Drills", bpy.data.meshes.new("Drills")), bpy.data.objects.new("Walls", mesh)
    drills.to_mesh(cutter.data)
    drills.free()
    result = bmesh.new()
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
        result.to_mesh(mesh)
    finally:
        result.free()
        bpy.data.batch_remove([target, cutter, cutter.data])
