"""Compile kernels on all cores, ahead of the launches that need them.

Processes do it, since Warp generates code under the GIL, and a thread cannot be stopped within Clang. Warp's cache is
safe between processes. Whoever first creates a unit's file in a shared folder compiles it, and then writes to the file.
"""

import atexit
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import RLock, Thread, get_ident

import warp as wp

from ...kernels import CORES
from ...kernels.core.compiled import Watcher, compile_module, is_compiled
from ...kernels.core.launch import thread_count
from ..errors import VoxelsmithError
from .ascii_paths import shorten_warp_paths
from .free_memory import free_bytes
from .kernel_modules import PACKAGE, Unit, imported, other_units, unit_of, usual_units
from .spawn import APART, private_input, python_command, start_code

_MOST_PROCESSES = 8  # With more, the longest module alone sets the time.
_BYTES_PER_PROCESS = 1 << 30  # About twice what one takes, which leaves room for the job.
_POLL_SECONDS = 0.005
_PATIENCE_SECONDS = 120  # For a module that another process has claimed.
_BELOW_NORMAL_PRIORITY = 0x4000  # On Windows.


class _Compilers:
    """Processes that end when the units are compiled, or when this process does."""

    def __init__(self, count: int, urgent: list[Unit], later: list[Unit]) -> None:
        self.urgent = urgent
        self.folder = Path(tempfile.mkdtemp(prefix="voxelsmith-"))
        self.processes: list[subprocess.Popen[bytes]] = []
        # Settings such as `mode` are part of the names that Warp caches under.
        config = {key: value for key, value in vars(wp.config).items() if type(value) in (bool, int, str)}
        config = {key: value for key, value in config.items() if not key.startswith("_")}
        with suppress(OSError):
            (self.folder / "orders").write_text(json.dumps([count, config, urgent, later]))
            command = python_command(start_code("backend.runtime.compilers", str(self.folder), package=PACKAGE))
            silent = subprocess.DEVNULL  # A job that needs a faulty module compiles it again, and reports that.
            for _ in range(count):
                self.processes.append(
                    subprocess.Popen(command, stdin=subprocess.PIPE, stdout=silent, stderr=silent, **APART)
                )

    @property
    def are_working(self) -> bool:
        statuses = [each.poll() for each in self.processes]
        return None in statuses and not any(statuses)

    def close(self) -> None:
        for process in self.processes:
            process.kill()
            process.communicate()
            _remove_drafts(process.pid)
        shutil.rmtree(self.folder, ignore_errors=True)


_current: _Compilers | None = None
_lock = RLock()


def start(device: str, threads: int, *, everything: bool) -> None:
    """Start to compile what a Remesh needs, and then maybe `everything` else, in place of any earlier order."""
    global _current
    with _lock:
        stop()
        count = min(threads, CORES, _MOST_PROCESSES, free_bytes(wp.get_device("cpu")) // _BYTES_PER_PROCESS)
        # In some programs that embed Python, `sys.executable` would open another window.
        if count > 0 and Path(sys.executable or "").name.lower().startswith("python"):
            with suppress(OSError):
                _current = _Compilers(count, usual_units(device), other_units(device) if everything else [])


@atexit.register
def stop() -> None:
    global _current
    with _lock:
        if _current:
            _current.close()
        _current = None


def leave() -> None:
    """Stop for good, from any thread, and remove what this process was building. Call it just before `os._exit`."""
    _lock.acquire()
    stop()
    if wp.config.kernel_cache_dir:
        _remove_drafts(os.getpid())


def are_running() -> bool:
    return bool(_current and None in [each.poll() for each in _current.processes])


def provide(module: wp.Module, device: wp.Device, watcher: Watcher) -> None:
    """Wait for a missing module if another process is at it. Otherwise the caller compiles it, without a queue."""
    unit = unit_of(module, device)
    with cache_errors():
        (cache := Path(wp.config.kernel_cache_dir)).mkdir(parents=True, exist_ok=True)
        (probe := cache / f"{os.getpid()}-{get_ident()}.probe").touch()  # `tempfile` tries for ever on Windows.
        probe.unlink(missing_ok=True)
    with _lock:
        if _current is None and unit in usual_units(device.alias) and _lacks_another(unit):
            threads = thread_count.get()
            # This process mostly waits for the others, but under a limit it counts too.
            start(device.alias, threads if threads >= CORES > 1 else threads - 1, everything=False)
        compilers = _current
    if not compilers:
        return
    # The later units are compiled at a low priority, which on a busy machine would make a job wait very long.
    if _claim(claim := _file_of(compilers.folder, unit)) or unit not in compilers.urgent:
        return
    deadline = time.monotonic() + _PATIENCE_SECONDS
    with suppress(OSError):
        while compilers.are_working and not claim.stat().st_size and time.monotonic() < deadline:
            watcher(True)
            time.sleep(_POLL_SECONDS)


@contextmanager
def cache_errors() -> Iterator[None]:
    """Name the cause where the folder for compiled kernels cannot be made or written."""
    try:
        yield
    except OSError as error:
        if not error.filename:
            raise
        folder = wp.config.kernel_cache_dir or error.filename
        raise VoxelsmithError(f"Cannot keep compiled kernels in {folder}: {error.strerror}") from error


def _lacks_another(unit: Unit) -> bool:
    return any(each != unit and not is_compiled(*imported(each)) for each in usual_units(unit[1]))


def _file_of(folder: Path, unit: Unit) -> Path:
    return folder / "-".join(unit).replace(":", "")


def _claim(file: Path) -> bool:
    try:
        file.touch(exist_ok=False)
    except OSError:
        return False
    return True


def _remove_drafts(process: int) -> None:
    """Remove the folder in which a process was building, which Warp names after it."""
    for draft in Path(wp.config.kernel_cache_dir).glob(f"wp_{PACKAGE}.*_p{process}_t*"):
        shutil.rmtree(draft, ignore_errors=True)


def _lower_priority() -> None:
    if sys.platform == "win32":
        import ctypes

        ctypes.windll.kernel32.SetPriorityClass(ctypes.c_void_p(-1), _BELOW_NORMAL_PRIORITY)  # -1 is this process.
    else:
        os.nice(19)


def serve(name: str) -> None:
    """Compile the units that nobody else has claimed."""
    folder, requests = Path(name), private_input()
    count, config, urgent, later = json.loads((folder / "orders").read_text())
    tempfile.tempdir = name  # For Warp's precompiled headers.
    vars(wp.config).update(config, kernel_cache_dir=name)
    wp.init()
    wp.config.kernel_cache_dir = config["kernel_cache_dir"]  # Only now, or Warp would add its version again.
    shorten_warp_paths()

    def leave_with_parent() -> None:
        requests.read()
        shutil.rmtree(folder, ignore_errors=True)
        _remove_drafts(os.getpid())
        os._exit(0)

    def work_through(units: list[Unit]) -> None:
        for unit in units:
            if _claim(claim := _file_of(folder, unit)):
                try:
                    compile_module(*imported(unit))
                except Exception:  # As when the folder goes, with the precompiled headers in it.
                    _remove_drafts(os.getpid())
                    raise
                claim.write_text("done")

    Thread(target=leave_with_parent, daemon=True).start()
    work_through(urgent)
    _lower_priority()
    work_through(later)
    (folder / f"{os.getpid()}.left").touch()
    if len(list(folder.glob("*.left"))) == count:
        shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)
