"""Sort pairs by key, keeping the order of equals. Warp's radix sort takes one core, so on the CPU this shares it.

In each pass, every chunk counts its digits, and then moves its pairs to the places that those counts give it.
"""

import numpy as np
import warp as wp

from ..core.arrays import full
from ..core.bits import unsigned
from ..core.launch import OPTIONS, launch, thread_count

wp.set_module_options(OPTIONS)

_FEWEST_PER_CHUNK = 100_000
_MOST_DIGIT_BITS = 12  # A chunk's counts then stay in the first cache.


@wp.func
def _digit(key: wp.int64, shift: int, digits: int):
    return unsigned(int(key >> wp.int64(shift)) & (digits - 1))


@wp.kernel
def _count_digits_kernel(first: int, size: int, shift: int, keys: wp.array[wp.int64], counts: wp.array2d[int]):
    """A thread owns the counts of a chunk of `size` keys."""
    chunk = first + wp.tid()
    own = counts[chunk]
    for item in range(chunk * size, wp.min((chunk + 1) * size, keys.shape[0])):
        digit = _digit(keys[unsigned(item)], shift, own.shape[0])
        own[digit] = own[digit] + 1


@wp.kernel
def _move_pairs_kernel(
    first: int,
    size: int,
    shift: int,
    keys: wp.array[wp.int64],
    values: wp.array[int],
    places: wp.array2d[int],
    new_keys: wp.array[wp.int64],
    new_values: wp.array[int],
):
    """A thread owns a chunk of `size` pairs, and their new places."""
    chunk = first + wp.tid()
    own = places[chunk]
    for item in range(chunk * size, wp.min((chunk + 1) * size, keys.shape[0])):
        key = wp.int64(keys[unsigned(item)])
        digit = _digit(key, shift, own.shape[0])
        place = unsigned(own[digit])
        own[digit] = place + 1
        new_keys[place] = key
        new_values[place] = values[unsigned(item)]


def sort_pairs(keys: wp.array, values: wp.array, count: int, bits: int) -> None:
    """Sort the first `count` pairs in place, by keys of so many `bits`. Both arrays have as much again to spare."""
    chunks = min(thread_count.get(), count // _FEWEST_PER_CHUNK)
    if keys.device.is_cuda or chunks < 2:
        wp.utils.radix_sort_pairs(keys, values, count, end_bit=bits)
        return
    passes = 2 * -(-bits // (2 * _MOST_DIGIT_BITS))  # An even number ends in the first half.
    digit_bits, size = -(-bits // passes), -(-count // chunks)
    old, new = ((keys[start : start + count], values[start : start + count]) for start in (0, count))
    for shift in range(0, passes * digit_bits, digit_bits):
        counts = full((chunks, 1 << digit_bits), 0, wp.int32, keys.device)
        launch(_count_digits_kernel, chunks, size, shift, old[0], counts, cost=2 * size)
        by_digit = counts.numpy().T
        by_digit[:] = np.cumsum(by_digit).reshape(by_digit.shape) - by_digit
        launch(_move_pairs_kernel, chunks, size, shift, *old, counts, *new, cost=4 * size)
        old, new = new, old
