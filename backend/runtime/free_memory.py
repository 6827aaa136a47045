"""How much more memory this process can use."""

import ctypes
import os
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import warp as wp

_UNLIMITED = 1 << 60  # Version 1 of control groups says so by a number this large.


def free_bytes(device: wp.Device) -> int:
    """Return the memory left on a device. On the host that includes limits set by containers and `ulimit`.

    On a GPU it is what Blender and all other programs leave. What our own pool holds counts after `release_pool`.
    """
    if device.is_cuda:
        return int(device.free_memory)
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX, which starts with its own size.
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return int(status[2])
    if sys.platform == "linux":
        return max(min(_linux_allowances()), 0)
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 3 // 4


def release_pool(device: wp.Device) -> None:
    """Give a GPU back the freed memory that is pooled. Warp cannot tell how much that is."""
    if device.is_cuda and device.is_mempool_enabled:
        threshold = wp.get_mempool_release_threshold(device)
        wp.set_mempool_release_threshold(device, 0)
        try:
            wp.synchronize_device(device)  # CUDA trims its pools at each wait.
        finally:
            wp.set_mempool_release_threshold(device, threshold)


def _number(path: Path | str, label: str = "") -> int | None:
    """Read the number after `label` at the start of a line. None stands for no file or no limit."""
    found = Path(path).is_file() and re.search(rf"^{label}\s*(\d+)", Path(path).read_text(), re.MULTILINE)
    return int(found[1]) if found else None


def _linux_allowances() -> Iterator[int]:
    yield (_number("/proc/meminfo", "MemAvailable:") or 0) * 1024
    for limit, usage in (("Max address space", "VmSize:"), ("Max data size", "VmData:")):
        if allowed := _number("/proc/self/limits", limit):
            yield allowed - (_number("/proc/self/status", usage) or 0) * 1024
    for limit_file, statistics, usage in _container_limits():
        if (allowed := _number(limit_file)) and allowed < _UNLIMITED:
            yield allowed - (_number(statistics, usage) or 0)


@cache
def _container_limits() -> list[tuple[Path, Path, str]]:
    """List the files that may hold a limit, each with the file and the label of what counts against it."""
    found = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers not in ("", "memory"):
            continue
        limit, usage = ("memory.limit_in_bytes", "total_rss") if controllers else ("memory.max", "anon")
        own = Path(group.lstrip("/"))
        for level in (own, *own.parents):
            folder = Path("/sys/fs/cgroup", controllers, level)
            if (folder / limit).is_file():
                found.append((folder / limit, folder / "memory.stat", usage))
    return found
