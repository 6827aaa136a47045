"""Voxelsmith without Blender. Warp is imported when a grid is first asked for."""

from typing import TYPE_CHECKING, Any

from .errors import VoxelsmithError

if TYPE_CHECKING:
    from .level_set import LevelSet, redistance

__all__ = ["LevelSet", "VoxelsmithError", "redistance"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import level_set

    return getattr(level_set, name)
