"""Correct distances near triangles that are no part of the solid's boundary.

Overlapping or touching parts leave interior faces within the solid, and caps that cancel leave faces in the air. Near
those, the distance to the surface's crossings replaces the distance to the triangles where it is clearly larger.
"""

import warp as wp

from ..core.arrays import collect, empty, read_back
from ..core.launch import OPTIONS, launch
from ..distance.hermite import triangle_hermite
from ..distance.points import measure_points
from ..distance.triangles import TriangleBins
from ..grid.band import Band, Row
from ..grid.crossings import Crossings, crossings_in_leaves, leaf_starts
from ..grid.grid import signs_at
from ..spatial.boxes import make_box_set, overlaps_box_set
from ..spatial.point_bvh import build_bvh
from .scan_convert import EXTERIOR_FACE, INTERIOR_FACE

wp.set_module_options(OPTIONS)

_SLACK = 2.0  # In voxels: how far an interior face may run on past the last lattice line that shows it.
_CLEARLY = 0.02  # In voxels. A smaller difference is the error of measuring to crossings.


@wp.kernel
def _list_flagged_kernel(
    first: int,
    coords: wp.array[wp.vec3i],
    leaf_flags: wp.array[int],
    starts: wp.array[int],
    found: wp.array[wp.vec3i],
    flags: wp.array[int],
):
    """A thread owns a leaf, and lists it for `collect` if it has a flag."""
    leaf = first + wp.tid()
    if leaf_flags[leaf] != 0:
        if found.shape[0] == 0:
            starts[leaf] = 1
        else:
            found[starts[leaf]] = coords[leaf]
            flags[starts[leaf]] = leaf_flags[leaf]


@wp.kernel
def _list_overlapping_kernel(
    first: int,
    coords: wp.array[wp.vec3i],
    box_set: wp.uint64,
    starts: wp.array[int],
    leaves: wp.array[int],
    found: wp.array[wp.vec3i],
):
    """A thread owns a leaf, and lists it for `collect` if it overlaps the box set."""
    leaf = first + wp.tid()
    if leaves.shape[0] == 0:
        corner = wp.vec3(coords[leaf] * 8)
        starts[leaf] = int(overlaps_box_set(box_set, corner, corner + wp.vec3(8.0)))
    elif starts[leaf] != starts[leaf + 1]:
        leaves[starts[leaf]] = leaf
        found[starts[leaf]] = coords[leaf]


@wp.kernel
def _gather_flags_kernel(
    first: int, coords: wp.array[wp.vec3i], box_set: wp.uint64, box_flags: wp.array[int], flags: wp.array[int]
):
    """A thread owns a leaf, and gives it the flags of all the boxes that it overlaps."""
    leaf = first + wp.tid()
    corner = wp.vec3(coords[leaf] * 8)
    box, met = int(0), int(0)
    query = wp.bvh_query_aabb(box_set, corner, corner + wp.vec3(8.0))
    while wp.bvh_query_next(query, box):
        met = met | box_flags[box]
    flags[leaf] = met


@wp.kernel
def _deepen_kernel(
    first: int, leaves: wp.array[int], flags: wp.array[int], exact: wp.array2d[Row], values: wp.array2d[Row]
):
    """A thread owns a row of one of `leaves`."""
    item = first + wp.tid()
    leaf = leaves[item >> 6]
    row = item & 63
    own = values[leaf, row]
    other = exact[item >> 6, row]
    for z in range(8):
        is_flagged = (flags[item >> 6] & wp.where(own[z] < 0.0, INTERIOR_FACE, EXTERIOR_FACE)) != 0
        own[z] = wp.where(is_flagged and wp.abs(other[z]) > wp.abs(own[z]) + _CLEARLY, other[z], own[z])
    values[leaf, row] = own


def _leaves_overlapping(coords: wp.array, box_set: wp.Bvh) -> list[wp.array]:
    """Return the indices and the coordinates of those leaves at `coords` that overlap a box set."""
    dtypes = wp.int32, wp.vec3i
    return collect(
        _list_overlapping_kernel, len(coords), coords, box_set.id, dtypes=dtypes, device=coords.device, cost=30
    )


def correct_interior_faces(crossings: Crossings, bins: TriangleBins, leaf_flags: wp.array, band: Band) -> None:
    """Correct, in place, a band that was measured from the triangles in `bins`.

    `crossings` and `leaf_flags` are what `scan_convert` returned for those triangles.
    """
    if not read_back(leaf_flags).any():
        return
    grid = crossings.grid
    device = leaf_flags.device
    flagged, box_flags = collect(
        _list_flagged_kernel, grid.count, grid.coords, leaf_flags, dtypes=(wp.vec3i, wp.int32), device=device, cost=1
    )
    affected = make_box_set(flagged, 8, band.width + _SLACK)
    leaves, coords = _leaves_overlapping(band.grid.coords, affected)
    flags = empty(len(coords), wp.int32, device)
    launch(_gather_flags_kernel, len(coords), coords, affected.id, box_flags, flags, cost=100)

    in_reach = crossings_in_leaves(
        crossings, *_leaves_overlapping(grid.coords, make_box_set(coords, 8, band.width + 1))
    )
    hermite = triangle_hermite(in_reach, bins)
    bvh = build_bvh(in_reach.grid.coords, leaf_starts(in_reach), hermite.points, hermite.normals)
    exact = measure_points(bvh, coords, signs_at(coords, grid), band.width)
    launch(_deepen_kernel, len(leaves) * 64, leaves, flags, exact, band.values, cost=3)
