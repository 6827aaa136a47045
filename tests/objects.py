"""Put meshes into Blender, run the operator, and read the result."""

import json
from itertools import pairwise

import bpy
import numpy as np


def add(mesh, name="Source", **properties):
    data = bpy.data.meshes.new(name)
    data.from_pydata(np.asarray(mesh[0]).tolist(), [], [list(map(int, face)) for face in mesh[1]])
    return link(data, name, **properties)


def link(data, name, **properties):
    added = bpy.data.objects.new(name, data)
    bpy.context.scene.collection.objects.link(added)
    for key, value in properties.items():
        setattr(added, key, value)
    select(added)
    return added


def select(*objects):
    bpy.context.view_layer.update()
    for each in bpy.context.view_layer.objects:
        each.select_set(each in objects)
    bpy.context.view_layer.objects.active = objects[0] if objects else None


def run(voxel_size=0.03, **recipe):
    assert bpy.ops.voxelsmith.run(recipe=json.dumps({"voxel_size": voxel_size, **recipe})) == {"FINISHED"}
    return bpy.context.active_object


def world_mesh(source):
    """Give an object's evaluated surface in world space: quads if all faces are, or else triangles."""
    evaluated = source.evaluated_get(bpy.context.evaluated_depsgraph_get())
    mesh, matrix = evaluated.to_mesh(), np.array(evaluated.matrix_world)
    is_quads = len(mesh.loops) == 4 * len(mesh.polygons) and all(face.loop_total == 4 for face in mesh.polygons[:9])
    listed = mesh.polygons if is_quads else mesh.loop_triangles
    vertices, faces = np.empty((len(mesh.vertices), 3), np.float32), np.empty((len(listed), 3 + is_quads), np.int32)
    mesh.vertices.foreach_get("co", vertices.ravel())
    listed.foreach_get("vertices", faces.ravel())
    return vertices @ matrix[:3, :3].T + matrix[:3, 3], faces


def node_modifier(owner, *chain):
    """Give an object geometry nodes that pass geometry along `chain`, each (type, input values)."""
    tree = bpy.data.node_groups.new("Nodes", "GeometryNodeTree")
    for side in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=side, socket_type="NodeSocketGeometry")
    nodes = [tree.nodes.new(kind) for kind in ("NodeGroupInput", *(kind for kind, _ in chain), "NodeGroupOutput")]
    for before, after in pairwise(nodes):
        tree.links.new(before.outputs[0], after.inputs[0])
    for node, (_, values) in zip(nodes[1:], chain, strict=False):
        for name, value in values.items():
            node.inputs[name].default_value = value
    owner.modifiers.new("Nodes", "NODES").node_group = tree
    return tree, nodes[1:-1]


def read_file(path):
    # Late, because the window scenarios have the package under its installed name.
    from voxelsmith.backend.geometry.source_mesh import source_mesh
    from voxelsmith.scene.files.importing import read_geometry

    geometry = read_geometry(path)
    mesh = source_mesh(geometry.vertices, geometry.faces)
    return mesh.vertices, mesh.faces


def state():
    """Summarise the file, to show that a refusal changed nothing."""
    objects = [(o.name, o.mode, o.select_get(), o.hide_get(), o.hide_render) for o in bpy.context.view_layer.objects]
    return objects, len(bpy.data.objects), len(bpy.data.meshes), len(bpy.data.volumes), bpy.context.active_object
