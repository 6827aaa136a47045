"""Hand Warp's CUDA compiler paths that it can open on Windows.

Warp passes paths as UTF-8, and both it and NVRTC read them in the system's code page. Only ASCII is the same in both.
"""

import ctypes
import sys

import warp as wp
from warp._src import build

_LONGEST_PATH = 32_768


def shorten_warp_paths() -> None:
    """Name Warp's headers and its cache by their short paths. Starting Warp would expand those again."""
    build.warp_home = _short_path(build.warp_home)
    wp.config.kernel_cache_dir = _short_path(wp.config.kernel_cache_dir)


def path_hint() -> str:
    """Return the likely cause of a failure to compile, on a drive that keeps no short names."""
    for path in build.warp_home, wp.config.kernel_cache_dir:
        if sys.platform == "win32" and not path.isascii():
            return f". NVIDIA's compiler needs a path in ASCII, which {path} is not"
    return ""


def _short_path(path: str) -> str:
    if sys.platform == "win32" and not path.isascii():
        short = ctypes.create_unicode_buffer(_LONGEST_PATH)
        ctypes.windll.kernel32.GetShortPathNameW(path, short, _LONGEST_PATH)
        return short.value or path
    return path
