"""The manual's resin print, and the ways to see what a check found."""

import time
from contextlib import contextmanager
from pathlib import Path

import bpy
import igl
import numpy as np
import shapes
from bpy_extras.view3d_utils import location_3d_to_region_2d
from checks import assert_solid, contains, shell_volumes, triangulated
from driver import click, drawn, enter, module, move, press, screenshot, settled, undo, until, viewport, window
from mathutils import Euler
from objects import add, world_mesh

from __main__ import active, show, start

_STL_ROW = np.dtype([("normal", "<3f4"), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])


def settings():
    return bpy.context.scene.voxelsmith_print


def look(*degrees):
    view = viewport()["region"].data
    view.view_rotation = Euler(np.radians(degrees)).to_quaternion()
    view.view_location = world_mesh(active())[0].mean(axis=0)
    view.view_distance = 2.2 * max(active().dimensions)
    yield from drawn()


def scroll(down):
    region = viewport("UI")["region"]
    yield from move(region.x + 12, region.y + region.height / 2)
    with bpy.context.temp_override(**viewport("UI")):
        for _ in range(4):
            (bpy.ops.view2d.scroll_down if down else bpy.ops.view2d.scroll_up)(page=True)
    yield from drawn()


@contextmanager
def default_scene():
    """Leave the units and the view as the next scenario expects them."""
    view = viewport()["region"].data
    rotation = view.view_rotation.copy()
    try:
        yield
    finally:
        scene = bpy.context.scene  # Undo replaces it.
        settings().shows_section = False
        scene.property_unset("voxelsmith_print")
        scene.unit_settings.scale_length, scene.unit_settings.length_unit = 1, "METERS"
        view.view_rotation, view.view_perspective = rotation, "PERSP"
        with bpy.context.temp_override(**viewport("UI")):
            bpy.ops.view2d.reset()


def share_of_pixels(name, is_counted):
    """Return how much of the viewport's middle has certain colors, in a screenshot."""
    image, region = bpy.data.images.load(f"/out/{name}.png"), viewport()["region"]
    pixels = np.empty((image.size[1], image.size[0], 4), np.float32)
    image.pixels.foreach_get(pixels.ravel())
    bpy.data.images.remove(image)
    middle = pixels[region.y + 200 : region.y + region.height - 200, region.x + 200 : region.x + region.width - 330]
    return is_counted(*middle[..., :3].T).mean()


def findings_thickness_and_a_section_are_drawn():
    shell = shapes.joined(shapes.sphere(20), shapes.flipped(shapes.sphere(17, (0, 0, 2.5))))
    with default_scene():
        yield from start(shell)
        yield from look(70, 0, 20)
        yield from screenshot("print_unusual_size")
        bpy.ops.voxelsmith.use_millimeters()
        yield from click("voxelsmith.show_thickness(", across=0.5)
        yield from settled()
        assert settings().report["reasons"] == ["1 sealed void", "1 thin wall, down to 0.5 mm"]
        settings().shows_section = True
        yield from drawn()
        yield from screenshot("print_cut_colors")
        assert share_of_pixels("print_cut_colors", lambda r, g, b: (r > 0.9) & (abs(g - b - 0.15) < 0.03)) > 0.01
        assert share_of_pixels("print_cut_colors", lambda r, g, b: (g > r + 0.15) & (g > b)) > 0.01
        settings().shows_section = False
        yield from click("show_finding", "thin_walls")
        yield from screenshot("print_finding")
        assert share_of_pixels("print_finding", lambda r, g, b: (r > 0.9) & (g < 0.5) & (b > 0.6)) > 0.01
        view = viewport()["region"].data
        assert view.view_location.z > 17
        assert not view.use_clip_planes
        assert np.allclose(world_mesh(active())[0], shell[0], atol=1e-5)
        active().location.x += 1
        yield from drawn()
        assert not settings().report


def a_section_follows_updates_and_undo():
    section, view = module("scene.printing.section"), viewport()["region"].data
    with default_scene():
        yield from start(shapes.sphere(0.02), across=128)
        yield from look(90, 0, 0)
        view.view_perspective = "ORTHO"
        yield from click("shows_section", across=0.85)
        yield from drawn()
        solid = len(section.caps)
        yield from click("voxelsmith.hollow(")
        yield from settled()
        assert len(section.caps) > 1.5 * solid  # Most rows now have two spans.
        bpy.ops.voxelsmith.show_thickness()
        yield from screenshot("print_orthographic")
        with bpy.context.temp_override(**viewport()):
            bpy.ops.voxelsmith.show_finding(kind="sealed_voids")
        yield from screenshot("print_void")
        yield from undo()
        assert (len(section.caps), settings().report) == (solid, {})
        yield from undo()
        assert (section.caps, view.use_clip_planes) == (None, False)


def import_scan():
    yield from start()
    bpy.context.scene.property_unset("voxelsmith")
    bpy.ops.wm.ply_import(filepath="/src/shared/data/stanford_bunny.ply", up_axis="Y", forward_axis="NEGATIVE_Z")
    active().name = "Scan"


def print_the_scan(name, pictured):
    """Follow the manual. `pictured` takes a screenshot, or does not."""
    yield from show()
    yield from look(80, 0, 10)
    yield from enter("60", "size_z", across=0.85)
    assert abs(settings().size_z - 60) < 1e-3
    yield from pictured("print_size")
    yield from click("voxelsmith.hollow(")
    yield from settled()
    active().voxelsmith.steps[0].hollow.thickness_unit = "LENGTH"
    yield from enter("2mm", ".thickness")
    with bpy.context.temp_override(**viewport()):  # What the menu calls.
        bpy.ops.voxelsmith.step_add("INVOKE_DEFAULT", True, type="difference", variant="flat_cut")
    yield from settled()
    active().voxelsmith.steps[0].is_expanded = False
    floor, millimeter = (
        bpy.data.objects["Half Space"].location.copy(),
        0.001 / bpy.context.scene.unit_settings.scale_length,
    )
    yield from look(150, 0, 10)
    yield from click("place_drains")
    for x in (-7, 9):
        region = viewport()["region"]
        at = location_3d_to_region_2d(
            region, region.data, (floor.x + x * millimeter, floor.y - 4 * millimeter, floor.z)
        )
        yield from move(region.x + at.x, region.y + at.y)
        yield from press("LEFTMOUSE")
    yield from press("RET")
    yield from settled()
    yield from pictured("stack")
    yield from look(75, 0, 10)
    yield from scroll(down=True)
    yield from click("voxelsmith.show_thickness(", across=0.5)
    yield from settled()
    yield from scroll(down=True)
    yield from pictured("print_thickness")
    yield from click("voxelsmith.hide_thickness(", across=0.5)
    yield from click("shows_section", across=0.85)
    settings().section_position = 42
    yield from scroll(down=True)
    yield from pictured("print_section")
    assert settings().report["printable"], settings().report

    path = Path(f"/out/{name}.stl")
    path.unlink(missing_ok=True)
    yield from click("voxelsmith.export_print(")
    yield from until(lambda: len(bpy.context.window_manager.windows) > 1)
    browser = bpy.context.window_manager.windows[1]
    yield from until(lambda: browser.screen.areas[0].spaces.active.params)
    chosen = browser.screen.areas[0].spaces.active.params
    chosen.directory, chosen.filename = bytes(path.parent), path.name
    yield from pictured("print_export")
    with bpy.context.temp_override(window=browser, area=browser.screen.areas[0]):
        bpy.ops.file.execute()
    yield from until(lambda: path.exists() and not window().modal_operators)
    yield from pictured("print_exported")

    corners = np.fromfile(path, _STL_ROW, offset=84)["corners"].reshape(-1, 3)
    vertices, faces = np.unique(corners, axis=0, return_inverse=True)
    assert_solid(mesh := (vertices, faces.reshape(-1, 3)))
    assert (len(shell_volumes(mesh)), settings().report["printable"]) == (1, True)
    assert 57 < np.ptp(vertices[:, 2]) < 58  # The base took 4%.
    assert len(mesh[1]) < len(active().data.polygons)
    column = [np.array(floor) / millimeter + (1, -4, height) for height in (1.8, 12)]
    assert contains(mesh, column).tolist() == [True, False]


def a_scan_becomes_a_checked_resin_print():
    with default_scene():
        yield from import_scan()
        yield from print_the_scan("print", screenshot)


def damaged(mesh, triangles):
    """Give the mesh with so many triangles, 60 units tall, with holes and flipped faces."""
    vertices, faces = igl.upsample(*triangulated((mesh[0].astype(float), mesh[1].astype(np.int64))), 2)
    split, rest = np.split(faces, [(triangles - len(faces)) // 2])
    hubs = (len(vertices) + np.arange(len(split))).repeat(3)
    fans = np.stack([split.ravel(), np.roll(split, -1, axis=1).ravel(), hubs], axis=1)
    vertices = np.concatenate([vertices, vertices[split].mean(axis=1)]) * 60 / np.ptp(vertices[:, 2])
    mesh, random = (vertices, np.concatenate([fans, rest])), np.random.default_rng(0)
    for hole in random.choice(vertices, 12):
        mesh = shapes.without(mesh, lambda centres, hole=hole: np.linalg.norm(centres - hole, axis=1) < 1)
    return shapes.flipped(mesh, 0.01)


def a_large_damaged_scan_becomes_a_print():
    """Prints the seconds of computing, which leave out the simulated clicks and the drawing."""
    client, seconds = module("scene.jobs.running").client(), []

    def poll(usual=client.poll):
        if outcome := usual():
            seconds.append(outcome[1].seconds)
        return outcome

    with default_scene():
        yield from import_scan()
        mesh = damaged(world_mesh(active()), 2_000_000)
        bpy.data.objects.remove(active())
        add(mesh, "Scan")
        client.poll, begin = poll, time.monotonic()
        try:
            yield from print_the_scan("large_print", lambda _name: drawn())
        finally:
            del client.poll
    listed = " + ".join(f"{each:.1f}" for each in seconds)
    print(f"{len(mesh[1]):,} triangles: {listed} = {sum(seconds):.1f} s of jobs, in {time.monotonic() - begin:.0f} s")


QUICK = [findings_thickness_and_a_section_are_drawn]
OTHERS = [
    a_section_follows_updates_and_undo,
    a_scan_becomes_a_checked_resin_print,
    a_large_damaged_scan_becomes_a_print,
]
