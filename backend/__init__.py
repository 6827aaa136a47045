"""Voxelsmith without Blender. Warp is imported when a grid is first asked for."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import VoxelsmithError

if TYPE_CHECKING:
    from .level_set import LevelSet, redistance
    from .voxels import Voxels

__all__ = ["LevelSet", "Voxels", "VoxelsmithError", "redistance"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".voxels" if name == "Voxels" else ".level_set", __name__), name)
