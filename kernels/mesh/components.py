"""Connected components on either device, by lock-free union-find (Jaiganesh and Burtscher, 2018).

A root is always hooked under a lower one, so each component ends with its lowest node as the root, in any order of
threads. The CPU's atomics are not atomic: there, threads that `join` at the same time must own separate trees.
"""

import warp as wp

from ..core.arrays import empty
from ..core.bits import unsigned
from ..core.launch import EXACT_OPTIONS, launch, launch_atomic

wp.set_module_options(EXACT_OPTIONS)


@wp.func
def root_of(parents: wp.array[int], node: int):
    """Return a node's root, and halve the path. It writes only ancestors, and never to a root, so threads may share."""
    root = unsigned(node)
    parent = unsigned(parents[root])
    while parent != root:
        above = unsigned(parents[parent])
        if above == parent:
            return parent
        parents[root] = above
        root = above
        parent = unsigned(parents[root])
    return root


@wp.func
def join(parents: wp.array[int], first: int, second: int):
    """Unite the trees of two nodes."""
    a, b = int(root_of(parents, first)), int(root_of(parents, second))
    while a != b:
        high, low = wp.max(a, b), wp.min(a, b)
        found = wp.atomic_cas(parents, high, high, low)
        if found == high:
            break
        a = root_of(parents, found)  # Another thread hooked it first.
        b = low


@wp.kernel
def _number_nodes_kernel(first: int, parents: wp.array[int]):
    """A thread owns a node."""
    node = first + wp.tid()
    parents[node] = node


@wp.kernel
def _join_pairs_kernel(first: int, starts: wp.array[int], ends: wp.array[int], parents: wp.array[int]):
    """A thread joins one pair, atomically."""
    pair = first + wp.tid()
    if starts[pair] >= 0 and ends[pair] >= 0:
        join(parents, starts[pair], ends[pair])


@wp.kernel
def _find_roots_kernel(first: int, parents: wp.array[int], roots: wp.array[int]):
    """A thread owns a node's root."""
    node = first + wp.tid()
    roots[node] = root_of(parents, node)


def separate_nodes(count: int, device: wp.Device) -> wp.array:
    """Return the parents of nodes that are each their own root."""
    parents = empty(count, wp.int32, device)
    launch(_number_nodes_kernel, count, parents, cost=1)
    return parents


def roots_of(parents: wp.array) -> wp.array:
    """Return the root of each node."""
    roots = empty(len(parents), wp.int32, parents.device)
    launch(_find_roots_kernel, len(parents), parents, roots, cost=3)
    return roots


def component_roots(count: int, first: wp.array, second: wp.array) -> wp.array:
    """Return for each of `count` nodes the lowest node that the edges from `first` to `second` connect it to.

    An edge with a negative end is skipped. Nothing is read back.
    """
    parents = separate_nodes(count, first.device)
    launch_atomic(_join_pairs_kernel, len(first), first, second, parents, cost=10)
    return roots_of(parents)
