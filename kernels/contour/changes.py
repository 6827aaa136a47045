"""Find where two surfaces on one lattice differ, and which source triangles lie there."""

import numpy as np
import warp as wp

from ..core.arrays import empty, read_back, upload
from ..core.bits import NONE
from ..core.launch import OPTIONS, launch
from ..grid.crossings import Crossings
from ..grid.grid import find

wp.set_module_options(OPTIONS)


@wp.kernel
def _compare_leaves_kernel(
    first: int,
    own: Crossings,
    other: Crossings,
    own_labels: wp.array[wp.int64],
    other_labels: wp.array[wp.int64],
    found: wp.array[int],
    is_changed: wp.array[bool],
):
    """A thread owns a leaf of `own`, and its crossings."""
    leaf = first + wp.tid()
    twin = find(other.grid, own.grid.coords[leaf])
    start, stop = own.starts[leaf * 24], own.starts[leaf * 24 + 24]
    differences = wp.uint64(NONE)
    for x in range(8):
        differences = differences | (own.grid.masks[leaf, x] ^ other.grid.masks[twin, x])
    for slot in range(24):
        edges = wp.uint64(NONE)
        if twin < other.grid.count:
            edges = other.edges[twin * 24 + slot]
        differences = differences | (own.edges[leaf * 24 + slot] ^ edges)
    changes = int(differences != NONE)
    moved = other.starts[wp.min(twin, other.grid.count) * 24] - start
    if differences == NONE and found.shape[0] > 0:
        for index in range(start, stop):
            changes += int(own.fractions[index] != other.fractions[index + moved])
        for index in range(start, wp.min(stop, own_labels.shape[0])):
            changes += int(own_labels[index] != other_labels[index + moved])
    for index in range(start, wp.min(stop, found.shape[0])):
        found[index] = wp.where(changes == 0, index + moved, 0)
    is_changed[leaf] = changes != 0


@wp.kernel
def _overlaps_box_kernel(
    first: int,
    low: wp.vec3,
    high: wp.vec3,
    positions: wp.array[wp.vec3],
    faces: wp.array[wp.vec3i],
    overlaps: wp.array[bool],
):
    """A thread owns a triangle."""
    face = faces[first + wp.tid()]
    a, b, c = positions[face[0]], positions[face[1]], positions[face[2]]
    gaps = wp.max(wp.min(a, wp.min(b, c)) - high, low - wp.max(a, wp.max(b, c)))
    overlaps[first + wp.tid()] = wp.max(gaps) <= 0.0


def changed_leaves(
    new: Crossings, old: Crossings, labels: tuple[np.ndarray, np.ndarray] | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the coordinates of the leaves whose signs, crossings or crossings' `labels` differ.

    Also return, for each new crossing in any other leaf, the index of the same old one.
    """
    device = new.fractions.device
    uploaded = [upload(each, wp.int64, device) for each in labels] if labels else [None, None]
    found = empty(len(new.fractions), wp.int32, device)
    changed = []
    for own, other, arrays in (new, old, (*uploaded, found)), (old, new, (None,) * 3):  # Some leaves may have gone.
        is_changed = empty(own.grid.count, wp.bool, device)
        launch(_compare_leaves_kernel, own.grid.count, own, other, *arrays, is_changed, cost=100)
        changed.append(read_back(own.grid.coords)[read_back(is_changed)])
    return np.concatenate(changed), read_back(found)


def triangles_near(box: np.ndarray, positions: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Return whether each triangle's bounds meet a box."""
    overlaps = empty(len(faces), wp.bool, wp.get_device("cpu"))
    mesh = upload(positions, wp.vec3), upload(faces, wp.vec3i)
    launch(_overlaps_box_kernel, len(faces), wp.vec3(*box[0]), wp.vec3(*box[1]), *mesh, overlaps, cost=4)
    return read_back(overlaps)
