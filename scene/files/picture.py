"""Render meshes side by side with Cycles, which needs neither a window nor a GPU."""

from collections.abc import Sequence
from pathlib import Path

import bpy
import numpy as np
from mathutils import Vector

from ...backend.io.atomic import replacing
from .importing import file_operators


def render_comparison(
    meshes: Sequence[tuple[np.ndarray, np.ndarray]],
    path: Path,
    view: tuple[float, ...] = (-0.25, -1.0, 0.3),
    height: int = 540,
) -> None:
    """Write a PNG of (vertices, faces) meshes that share one place, from left to right, as seen from `view`."""
    scene = bpy.data.scenes.new("Voxelsmith Picture")
    axes = np.array(Vector(view).to_track_quat("Z", "Y").to_matrix())
    seen = np.concatenate([vertices for vertices, _ in meshes]) @ axes
    middle = (seen.min(axis=0) + seen.max(axis=0)) / 2
    size = 1.1 * np.ptp(seen, axis=0)[:2].max()
    camera = bpy.data.cameras.new("Camera")
    sun = bpy.data.lights.new("Sun", "SUN")
    camera.type = "ORTHO"
    camera.ortho_scale = len(meshes)
    sun.energy = 3
    data = [camera, sun]
    for place, (vertices, faces) in enumerate(meshes):
        data.append(bpy.data.meshes.new("Mesh"))
        data[-1].from_pydata(
            (vertices @ axes - middle) / size + (place - (len(meshes) - 1) / 2, 0, -50), [], faces.tolist()
        )
    objects = [bpy.data.objects.new(each.name, each) for each in data]
    for each in objects:
        scene.collection.objects.link(each)
    scene.camera = objects[0]
    objects[1].rotation_euler = -0.5, -0.4, 0
    scene.world = bpy.data.worlds.new("World")

    scene.render.engine = "CYCLES"
    scene.cycles.samples = 16
    scene.cycles.use_denoising = False
    scene.cycles.max_bounces = 0
    scene.render.resolution_x = height * len(meshes)
    scene.render.resolution_y = height
    scene.render.image_settings.color_mode = "BW"
    scene.render.dither_intensity = 0
    with replacing(path) as draft, file_operators():
        bpy.ops.render.render(scene=scene.name)
        bpy.data.images["Render Result"].save_render(str(draft.resolve()), scene=scene)
    bpy.data.batch_remove([*objects, *data, scene.world, scene])
