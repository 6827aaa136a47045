"""Know which modules of kernels Warp has compiled, and compile one without loading it."""

from collections.abc import Callable
from pathlib import Path

import warp as wp

Watcher = Callable[[bool], None]

# Called before Warp would compile a module, to get that done in another way. It calls the watcher while it waits.
on_miss: Callable[[wp.Module, wp.Device, Watcher], None] | None = None
_launched: set[tuple[wp.Module, str]] = set()


def before_launch(module: wp.Module, device: wp.Device, watcher: Watcher | None) -> None:
    """Tell the watcher whether a launch has to wait for the compiler."""
    if (key := (module, device.alias)) in _launched or is_compiled(module, device):
        if watcher:
            watcher(False)
    else:
        watcher = watcher or (lambda _is_compiling: None)
        watcher(True)
        if on_miss:
            on_miss(module, device, watcher)
    _launched.add(key)


def is_compiled(module: wp.Module, device: wp.Device) -> bool:
    block = _block_dim(device)
    binary = module._get_compile_output_name(device, block_dim=block)
    return Path(wp.config.kernel_cache_dir, module.get_module_identifier(block), binary).exists()


def compile_module(module: wp.Module, device: wp.Device) -> None:
    """Put a module into the cache. Warp's public calls would either load it on the GPU, or build other code."""
    module.get_module_hash(block := _block_dim(device))
    module._compile(device, options=module.resolved_options[block])


def load_module(module: wp.Module, device: wp.Device) -> None:
    module.load(device, _block_dim(device))


def _block_dim(device: wp.Device) -> int:
    """Return what Warp launches with, which is part of the name that it caches under."""
    return 256 if device.is_cuda else 1
