"""Recognize equal rows of numbers by their hashes, in NumPy alone."""

import numpy as np

_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], np.uint64)


def scrambled(keys: np.ndarray) -> np.ndarray:
    """Return hashes of integers. Equal sums of them stand for equal sets."""
    keys = (keys.astype(np.uint64) + np.uint64(1)) * _MIXERS[0]
    keys = (keys ^ keys >> np.uint64(32)) * _MIXERS[1]
    return keys ^ keys >> np.uint64(29)


def hashes_of(rows: np.ndarray) -> np.ndarray:
    """Return 64 bits for each row of [n, 3] numbers, from their bits."""
    bits = np.ascontiguousarray(rows).view(f"u{rows.itemsize}")
    keys = np.zeros(len(rows), np.uint64)
    for column, mixer in zip(bits.T, _MIXERS, strict=True):
        keys ^= column
        keys ^= keys >> np.uint64(29)
        keys *= mixer
    return keys


def first_equal(rows: np.ndarray) -> np.ndarray:
    """Return for each row of 64-bit numbers, [n, 3], the first row that has the same bits."""
    bits, keys = np.ascontiguousarray(rows).view(np.uint64), hashes_of(rows)
    # Sorting a hash with the row's number under it is many times faster than sorting the rows.
    shift = np.uint64(len(rows).bit_length())
    numbers = np.arange(len(rows), dtype=np.int32)
    keys = np.sort(keys >> shift << shift | numbers.astype(np.uint64))
    hashes = keys >> shift
    repeats = np.flatnonzero(hashes[1:] == hashes[:-1]) + 1
    order = (keys - (hashes << shift)).astype(np.int32)
    heads = numbers.copy()
    heads[repeats] = 0
    later, leaders = order[repeats], order[np.maximum.accumulate(heads)[repeats]]
    is_equal = (bits[later] == bits[leaders]).all(axis=1)
    numbers[later[is_equal]] = leaders[is_equal]
    if len(rest := later[~is_equal]):
        _, firsts, groups = np.unique(bits[rest], axis=0, return_index=True, return_inverse=True)
        numbers[rest] = rest[firsts][groups.ravel()]
    return numbers
