"""List the flags that are set, on their device."""

import warp as wp

from .arrays import collect
from .launch import OPTIONS

wp.set_module_options(OPTIONS)

_FLAGS_PER_THREAD = 32


@wp.kernel
def _list_set_kernel(first: int, flags: wp.array[bool], starts: wp.array[int], indices: wp.array[int]):
    """A thread owns a chunk of flags. For `collect`, it lists those that are set."""
    chunk = first + wp.tid()
    slot = int(starts[chunk])
    for item in range(chunk * _FLAGS_PER_THREAD, wp.min((chunk + 1) * _FLAGS_PER_THREAD, flags.shape[0])):
        if flags[item]:
            if indices.shape[0] > 0:
                indices[slot] = item
            slot += 1
    if indices.shape[0] == 0:
        starts[chunk] = slot


def indices_of(flags: wp.array) -> wp.array:
    """Return the indices at which `flags` are set. Only their number is read back."""
    chunks = -(-len(flags) // _FLAGS_PER_THREAD)
    return collect(_list_set_kernel, chunks, flags, dtypes=(wp.int32,), device=flags.device, cost=30)[0]
