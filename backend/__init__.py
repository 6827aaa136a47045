"""Voxelsmith without Blender. Warp is imported when a grid is first asked for."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import VoxelsmithError

if TYPE_CHECKING:
    from .level_set import LevelSet, redistance
    from .printing.check import check_mesh
    from .voxels import Voxels

__all__ = ["LevelSet", "Voxels", "VoxelsmithError", "check_mesh", "redistance"]
_MODULES = {"Voxels": ".voxels", "check_mesh": ".printing.check"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES.get(name, ".level_set"), __name__), name)
