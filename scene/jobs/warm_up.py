"""Start the worker once someone looks at the sidebar's tab, so that the first click finds its kernels ready."""

import bpy

from ..preferences import chosen_limits

_asked: object = None  # The preferences that the worker was last told of.


def ask() -> None:
    """Call this while drawing. The work waits for a timer, since it imports NumPy."""
    global _asked
    if not bpy.app.background and _asked != (limits := chosen_limits()):
        _asked = limits
        if not bpy.app.timers.is_registered(_prepare):
            bpy.app.timers.register(_prepare, persistent=True)


def forget() -> None:
    global _asked
    _asked = None
    if bpy.app.timers.is_registered(_prepare):
        bpy.app.timers.unregister(_prepare)


def _prepare() -> None:
    from . import running

    running.prepare()
