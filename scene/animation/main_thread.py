"""Let the thread of a render or an export have work done on the main one, and wait meanwhile.

Only one of the two then touches Blender's data, whether or not the interface is locked. Timers run in either case.
"""

import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import bpy

from . import write_bar

_IDLE_SECONDS = 0.1
_BUSY_SECONDS = 0.005  # Between looks during a render, which asks once for each frame.
_PATIENCE_SECONDS = 30  # Blender may be waiting for the asking thread to end, as it does on quitting.
_requests: deque[tuple[Callable[[], None], threading.Event]] = deque()
_was_rendering = False


def is_current() -> bool:
    return threading.current_thread() is threading.main_thread()


def call(work: Callable[[], None]) -> None:
    """Do `work` on the main thread, unless that never answers."""
    if is_current() or bpy.app.background:  # Without a window, the main thread only ever waits for this one.
        work()
        return
    is_done = threading.Event()
    _requests.append(request := (work, is_done))
    if not is_done.wait(_PATIENCE_SECONDS):
        with suppress(ValueError):  # It has been taken up.
            _requests.remove(request)
            return
        is_done.wait()


def listen() -> None:
    """Start answering. No other thread may register a timer, so this one is always there."""
    if not bpy.app.background and not bpy.app.timers.is_registered(_answer):
        bpy.app.timers.register(_answer, persistent=True)
        write_bar.register()


def stop() -> None:
    if bpy.app.timers.is_registered(_answer):
        bpy.app.timers.unregister(_answer)
    write_bar.unregister()


def _answer() -> float:
    global _was_rendering
    is_rendering = bpy.app.is_job_running("RENDER")
    if _was_rendering and not is_rendering:
        write_bar.lift()
    _was_rendering = is_rendering
    try:
        work, is_done = _requests.popleft()
    except IndexError:
        return _BUSY_SECONDS if is_rendering else _IDLE_SECONDS
    try:
        try:
            write_bar.lift()
            work()
        finally:
            for window in bpy.context.window_manager.windows:  # Or both threads would rebuild its list of objects.
                window.view_layer.update()
    except Exception as error:  # Raising it would end the timer.
        sys.excepthook(type(error), error, error.__traceback__)
    finally:
        is_done.set()
    return _BUSY_SECONDS
