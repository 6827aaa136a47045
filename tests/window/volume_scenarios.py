"""Fog as the viewport and EEVEE draw it, and particles in a live stack."""

import bpy
import numpy as np
import shapes
from checks import shell_volumes
from driver import click, screenshot, settled, viewport
from objects import world_mesh

from __main__ import active, start


def _picture(path):
    image = bpy.data.images.load(path)
    pixels = np.reshape(image.pixels, (image.size[1], image.size[0], 4))[..., :3]
    bpy.data.images.remove(image)
    return pixels


def _middle_of_viewport(name):
    yield from screenshot(name)
    region = viewport()["region"]
    x, y = region.x + region.width // 2, region.y + region.height // 2
    return _picture(f"/out/{name}.png")[y - 40 : y - 20, x - 40 : x - 20].mean()


def fog_shows_at_any_scale():
    scene, space = bpy.context.scene, viewport()["area"].spaces.active
    clips = space.clip_start, space.clip_end
    for radius in (0.005, 1, 300):
        vertices, faces = shapes.sphere()
        space.clip_start, space.clip_end = radius / 100, radius * 1000
        yield from start((vertices * radius, faces), across=32)
        yield from click("convert_to_volume", across=0.3)
        yield from settled()
        shown = yield from _middle_of_viewport(f"fog_{radius}")
        active().hide_set(True)
        hidden = yield from _middle_of_viewport("no_fog")
        active().hide_set(False)
        scene.camera = bpy.data.objects.new("Camera", bpy.data.cameras.new("Camera"))
        scene.collection.objects.link(scene.camera)
        scene.collection.objects.link(bpy.data.objects.new("Sun", bpy.data.lights.new("Sun", "SUN")))
        scene.camera.location, scene.eevee.taa_render_samples = (0, 0, 5 * radius), 2
        scene.camera.data.clip_start, scene.camera.data.clip_end = radius / 10, radius * 100
        scene.render.resolution_x, scene.render.resolution_y, scene.render.filepath = 32, 32, "/out/eevee_fog.png"
        bpy.ops.render.render(write_still=True)
        rendered = _picture("/out/eevee_fog.png")
        contrasts = abs(shown - hidden), rendered[16, 16, 0] - rendered[0, 0, 0]
        assert min(contrasts) > 0.1, (radius, contrasts)
    space.clip_start, space.clip_end = clips


def particles_melt_as_their_blend_is_raised():
    yield from start((np.indices((4, 4, 4)).reshape(3, -1).T, []), across=64)
    source = active()
    source.data.attributes.new("radius", "FLOAT", "POINT").data.foreach_set("value", [0.35] * 64)
    yield from click("voxelsmith.remesh(")
    yield from settled()
    assert (len(shell_volumes(world_mesh(active()))), source.hide_get()) == (64, True)
    active().voxelsmith.settings.point_blend = 3
    yield from settled()
    assert len(shell_volumes(world_mesh(active()))) == 1


QUICK = []
OTHERS = [fog_shows_at_any_scale, particles_melt_as_their_blend_is_raised]
