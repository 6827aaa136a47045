"""Voxelsmith without Blender. Warp is imported when a grid is first asked for."""

from typing import TYPE_CHECKING

from .errors import VoxelsmithError

if TYPE_CHECKING:
    from .level_set import LevelSet

__all__ = ["LevelSet", "VoxelsmithError"]


def __getattr__(name: str) -> type:
    if name != "LevelSet":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .level_set import LevelSet

    return LevelSet
