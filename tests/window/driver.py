"""Work Blender's window with simulated events. A scenario is a generator that yields while Blender runs."""

import os
import struct
import subprocess
import sys
import time
import traceback

import bpy
import numpy as np

mouse = [0, 0]


def window():
    return bpy.context.window_manager.windows[0]


def module(name):
    return __import__(f"bl_ext.user_default.voxelsmith.{name}", fromlist=["*"])


def viewport(kind="WINDOW"):
    area = next(each for each in window().screen.areas if each.type == "VIEW_3D")
    return {"window": window(), "area": area, "region": next(each for each in area.regions if each.type == kind)}


def event(kind, value="NOTHING", **more):
    window().event_simulate(kind, value, x=mouse[0], y=mouse[1], **more)


def move(x, y):
    mouse[:] = int(x), int(y)
    event("MOUSEMOVE")
    yield


def press(key, **more):
    event(key, "PRESS", **more)
    yield
    event(key, "RELEASE")
    yield


def type_text(text):
    for letter in text:
        event("A", "PRESS", unicode=letter)
    yield
    yield from press("RET")


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        yield


def pause(seconds):
    deadline = time.monotonic() + seconds
    yield from until(lambda: time.monotonic() > deadline)


def settled():
    """Wait until no operator and no live update has work left."""
    yield from pause(0.1)
    state = module("scene.live").state
    yield from until(lambda: not (window().modal_operators or state.job or state.stale or state.needs_a_look))


def _under_mouse(kind):
    with bpy.context.temp_override(**viewport(kind)):
        if found := bpy.context.property:
            owner, name, _ = found
            return f"{owner!r}.{name}"
        if bpy.ops.ui.copy_python_command_button.poll():
            bpy.ops.ui.copy_python_command_button()
            return bpy.context.window_manager.clipboard
    return ""


def point_at(*words, across=0.7, kind="UI"):
    """Run the mouse down a region until it is over the field or button whose Python has all of `words`."""
    region, seen = viewport(kind)["region"], []
    for y in range(region.y + region.height - 10, region.y, -18):
        yield from move(region.x + across * (region.width - 25), y)
        yield
        seen.append(_under_mouse(kind))
        if all(word in seen[-1] for word in words):
            return
    raise AssertionError(f"found nothing like {words} among {set(seen)}")


def click(*words, **where):
    yield from point_at(*words, **where)
    yield from press("LEFTMOUSE")


def enter(text, *words, **where):
    yield from click(*words, **where)
    yield from press("A", ctrl=True)
    yield from type_text(text)


def into_viewport():
    region = viewport()["region"]
    yield from move(region.x + region.width / 2.5, region.y + region.height / 2)


def undo(redo=False):
    yield from into_viewport()
    yield from press("Z", ctrl=True, shift=redo)
    yield from settled()


def screenshot(name):
    """Save the X screen, since Blender's own screenshots are black under Xvfb."""
    yield from pause(0.5)
    dump = subprocess.run(["xwd", "-root", "-silent"], capture_output=True, check=True).stdout
    width, height = struct.unpack_from(">2I", dump, 16)
    pixels = np.frombuffer(dump[-4 * width * height :], np.uint8).reshape(height, width, 4)[::-1, :, (2, 1, 0, 3)] / 255
    pixels[..., 3] = 1
    image = bpy.data.images.new(name, width, height)
    image.pixels.foreach_set(pixels.astype(np.float32).ravel())
    image.save(filepath=f"/out/{name}.png")
    bpy.data.images.remove(image)


def run(scenarios):
    """Run those named after `--`, or all, and exit with the number that failed."""

    def everything():
        failures, wanted = 0, sys.argv[sys.argv.index("--") + 1 :]
        for scenario in scenarios:
            if not wanted or scenario.__name__ in wanted:
                try:
                    yield from scenario()
                    print("PASSED", scenario.__name__, flush=True)
                except Exception:
                    failures += 1
                    print("FAILED", scenario.__name__, traceback.format_exc(), flush=True)
                    yield from screenshot(f"failed_{scenario.__name__}")
                    yield from press("ESC")
        os._exit(failures)

    steps = everything()

    def advance():
        with bpy.context.temp_override(window=window()):
            next(steps)
        return 0.005

    bpy.app.timers.register(advance, first_interval=1, persistent=True)
