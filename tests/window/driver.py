"""Work Blender's window with simulated events. A scenario is a generator that yields while Blender runs.

Each yield lets the main loop go round, so nothing here waits for a length of time.
"""

import os
import signal
import struct
import subprocess
import sys
import time
import traceback
from contextlib import contextmanager, suppress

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


def until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        yield


def drawn():
    """Let Blender handle the events so far, evaluate the scene, and draw it."""
    for _ in range(4):
        yield


def is_busy():
    state = module("scene.jobs.live").state
    return window().modal_operators or state.job or state.stale or state.needs_check


def settled():
    """Wait until no operator and no live update has work left."""
    yield from drawn()
    while is_busy():
        yield from until(lambda: not is_busy())
        yield from drawn()


@contextmanager
def only_previews():
    """Make every pause too short, and every job too slow, for the full job to start."""
    live = module("scene.jobs.live")
    usual = live._PAUSE_SECONDS, live._QUICK_SECONDS
    live._PAUSE_SECONDS, live._QUICK_SECONDS = float("inf"), 0
    try:
        yield
    finally:
        live._PAUSE_SECONDS, live._QUICK_SECONDS = usual


def previewed():
    state = module("scene.jobs.live").state
    yield from drawn()
    yield from until(lambda: not (state.job or state.needs_check) and state.stale.items() <= state.previewed.items())


@contextmanager
def worker_held():
    """Keep any job from ending."""
    process = module("scene.jobs.running").client().process
    process.send_signal(signal.SIGSTOP)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGCONT)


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
    seen = set()
    for _ in range(5):  # A panel may still be sliding into place.
        region = viewport(kind)["region"]
        for y in range(region.y + region.height - 10, region.y, -18):
            yield from move(region.x + across * (region.width - 25), y)
            seen.add(found := _under_mouse(kind))
            if all(word in found for word in words):
                for height in (y + 18, y):  # The highlight may be one move behind.
                    yield from move(mouse[0], height)
                    yield from drawn()
                    if _under_mouse(kind) == found:
                        return
    raise AssertionError(f"found nothing like {words} among {seen}")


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
    yield from drawn()
    dump = subprocess.run(["xwd", "-root", "-silent"], capture_output=True, check=True).stdout
    width, height = struct.unpack_from(">2I", dump, 16)
    pixels = np.frombuffer(dump[-4 * width * height :], np.uint8).reshape(height, width, 4)[::-1, :, (2, 1, 0, 3)] / 255
    pixels[..., 3] = 1
    image = bpy.data.images.new(name, width, height)
    image.pixels.foreach_set(pixels.astype(np.float32).ravel())
    image.save(filepath=f"/out/{name}.png")
    bpy.data.images.remove(image)


def run(quick, others, by_name):
    """Run the scenarios named after `--`, and exit with the number that failed."""
    groups = {"quick": quick, "all": quick + others} | {each.__name__: [each] for each in quick + others + by_name}
    wanted = [scenario for name in sys.argv[sys.argv.index("--") + 1 :] for scenario in groups[name]]
    # Blender prints what a panel, timer or handler raises, and goes on.
    raised = []
    sys.excepthook = lambda *error: raised.append("".join(traceback.format_exception(*error)))

    def everything():
        failures = 0
        for scenario in wanted:
            start = time.monotonic()
            try:
                yield from scenario()
                assert not raised, raised[0]
                print(f"PASSED {scenario.__name__} ({time.monotonic() - start:.0f} s)", flush=True)
            except Exception:
                failures += 1
                print("FAILED", scenario.__name__, traceback.format_exc(), *raised[:1], flush=True)
                with suppress(Exception):
                    yield from screenshot(f"failed_{scenario.__name__}")
                    yield from press("ESC")
            raised.clear()
        print(f"{failures} FAILED" if failures else "ALL PASSED", flush=True)
        module("scene.jobs.running").client().close()
        os._exit(failures)

    steps = everything()

    def advance():
        with bpy.context.temp_override(window=window()):
            next(steps)
        return 0.001

    bpy.context.preferences.view.show_tooltips = False
    bpy.context.preferences.view.smooth_view = 0
    bpy.context.preferences.system.viewport_aa = "OFF"
    bpy.app.timers.register(advance, persistent=True)
