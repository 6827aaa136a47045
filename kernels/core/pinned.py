"""Page-locked host memory for downloads.

A GPU writes to it directly and without making the host wait, and its pages need no first touch. Locking pages is slow,
so a block is used again once nothing refers to the array that lay in it.
"""

import weakref
from threading import Lock

import warp as wp

_MOST_BYTES = 1 << 30  # In all blocks. The system cannot swap them out.
_LEAST_BYTES = 1 << 16  # In one.
_MOST_BLOCKS = 256
_GROWTH = 1.25  # A new block has this much room, so that it also serves a slightly larger result.
_MOST_WASTE = 2  # A block serves nothing that is smaller by more than this factor.

_blocks: weakref.WeakSet[wp.array] = weakref.WeakSet()
# With the GPU that may still be writing to each. Finalizers append to this, on any thread and without the lock.
_idle: list[tuple[wp.array, wp.Device]] = []
_taking = Lock()


def pinned_like(array: wp.array) -> wp.array | None:
    """Return a host array of the same shape and type in page-locked memory, or None if no more may be locked."""
    with _taking:
        block = _take(max(array.size * wp.types.type_size_in_bytes(array.dtype), _LEAST_BYTES), array.device)
    if block is None:
        return None
    view = wp.array(ptr=block.ptr, dtype=array.dtype, shape=array.shape, device="cpu")
    weakref.finalize(view, _idle.append, (block, array.device))
    return view


def _take(size: int, writer: wp.Device) -> wp.array | None:
    if (block := _take_idle(size, writer)) is not None:
        return block
    size = int(_GROWTH * size)
    while len(_blocks) >= _MOST_BLOCKS or sum(each.size for each in _blocks) + size > _MOST_BYTES:
        if not _idle or size > _MOST_BYTES:
            return None
        _idle.pop(0)
    try:
        block = wp.empty(size, wp.uint8, "cpu", pinned=True)
    except RuntimeError:  # The system's own limit.
        return None
    _blocks.add(block)
    return block


def _take_idle(size: int, writer: wp.Device) -> wp.array | None:
    """Return an idle block that fits. This stands apart so that its loop keeps no other block from being freed."""
    for place, (block, last_writer) in enumerate(_idle):
        if last_writer is writer and size <= block.size <= _MOST_WASTE * size:
            return _idle.pop(place)[0]
    return None
