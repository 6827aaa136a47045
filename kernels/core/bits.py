"""Bit operations on the 64-bit mask of a slab, whose bit `y * 8 + z` stands for one sample."""

import warp as wp

NONE = wp.constant(wp.uint64(0))
ONE = wp.constant(wp.uint64(1))
ALL = wp.constant(wp.uint64(0xFFFFFFFFFFFFFFFF))
FIRST_Z = wp.constant(wp.uint64(0x0101010101010101))  # The samples with z = 0.
LAST_Z = wp.constant(wp.uint64(0x8080808080808080))  # Those with z = 7.


@wp.func
def unsigned(index: int):
    """Return `index`, provably not negative. That saves Warp's test for negative indices in hot loops."""
    return index & 0x7FFFFFFF


@wp.func
def bit(index: int):
    return ONE << wp.uint64(index)


@wp.func
def bit_of(mask: wp.uint64, index: int):
    return int((mask >> wp.uint64(index)) & ONE)


@wp.func
def count_bits(mask: wp.uint64):
    return int(wp.bit_count(mask))


@wp.func
def count_below(mask: wp.uint64, index: int):
    """Return the number of set bits below bit `index`."""
    return count_bits(mask & (bit(index) - ONE))


@wp.func
def lowest_bit(mask: wp.uint64):
    """Return the index of the lowest set bit, or 64 if there is none."""
    return count_bits(~mask & (mask - ONE))


@wp.func
def next_y(mask: wp.uint64, beyond: wp.uint64):
    """Return for each sample the bit of its neighbour at y + 1. `beyond` is the slab of the next leaf."""
    return (mask >> wp.uint64(8)) | (beyond << wp.uint64(56))


@wp.func
def next_z(mask: wp.uint64, beyond: wp.uint64):
    """Return for each sample the bit of its neighbour at z + 1. `beyond` is the slab of the next leaf."""
    return ((mask >> ONE) & ~LAST_Z) | ((beyond & FIRST_Z) << wp.uint64(7))


@wp.func
def previous_y(mask: wp.uint64, before: wp.uint64):
    """Return for each sample the bit of its neighbour at y - 1. `before` is the slab of the previous leaf."""
    return (mask << wp.uint64(8)) | (before >> wp.uint64(56))


@wp.func
def previous_z(mask: wp.uint64, before: wp.uint64):
    """Return for each sample the bit of its neighbour at z - 1. `before` is the slab of the previous leaf."""
    return ((mask << ONE) & ~FIRST_Z) | ((before & LAST_Z) >> wp.uint64(7))
