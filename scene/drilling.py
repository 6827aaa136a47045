"""Drill drain holes through a kept exterior, with Blender's exact booleans."""

import bmesh
import bpy
import numpy as np
from mathutils import Matrix, Vector


def drilled(mesh: bpy.types.Mesh, holes: np.ndarray, radius: float) -> bpy.types.Mesh:
    """Replace a mesh by one with a hole between each pair of points."""
    drills = bmesh.new()
    for start, end in holes:
        along = Vector(end - start)
        pose = Matrix.LocRotScale(Vector((start + end) / 2), along.to_track_quat("Z", "Y"), None)
        size = {"radius1": radius, "radius2": radius, "depth": along.length + 2 * radius}
        bmesh.ops.create_cone(drills, cap_ends=True, segments=32, matrix=pose, **size)
    cutter, target = bpy.data.objects.new("Drills", bpy.data.meshes.new("Drills")), bpy.data.objects.new("Walls", mesh)
    drills.to_mesh(cutter.data)
    drills.free()
    try:
        bpy.context.scene.collection.objects.link(target)
        boolean = target.modifiers.new("Drains", "BOOLEAN")
        boolean.object = cutter
        if bpy.app.version >= (4, 5):
            boolean.solver = "MANIFOLD"
        result = bpy.data.meshes.new_from_object(target.evaluated_get(bpy.context.evaluated_depsgraph_get()))
        if len(result.vertices) == len(mesh.vertices):  # The fast solver turns down meshes that are not manifold.
            bpy.data.meshes.remove(result)
            boolean.solver = "EXACT"
            result = bpy.data.meshes.new_from_object(target.evaluated_get(bpy.context.evaluated_depsgraph_get()))
        return result
    finally:
        bpy.data.batch_remove([target, mesh, cutter, cutter.data])
