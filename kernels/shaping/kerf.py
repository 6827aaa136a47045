"""The *kerf*, which is what a split takes out of a solid: a layer around the knife's surface, bent around each key."""

import numpy as np
import warp as wp

from ..core.arrays import collect, empty, upload
from ..core.launch import OPTIONS, launch
from ..core.minmax import larger, smaller
from ..grid.band import Row
from ..grid.grid import Grid, sign_at
from ..spatial.point_bvh import PointBvh, nearest_point

wp.set_module_options(OPTIONS)

_TIP_ROUNDING = 0.3  # Of a peg's radius. It leads the peg into its socket.
_COUNTERSINK = 1.0  # Voxels. The mouth of a socket must clear the fillet that meshing leaves at the foot of a peg.
_FINEST_REACH = 6  # Voxels of depth in which every crossing is a site. Each doubling of that doubles their spacing.
_CROSSINGS_PER_THREAD = 64
_ANYWHERE = 1e7  # A reach, in voxels.


@wp.struct
class _Pegs:
    """Cylinders through the knife's surface."""

    centres: wp.array[wp.vec3]
    axes: wp.array[wp.vec3]
    sizes: wp.array[wp.vec3]  # The radius, how far it is rooted behind its centre, and how far it stands out.


@wp.kernel
def _kerf_kernel(
    first: int,
    coords: wp.array[wp.vec3i],
    pegs: _Pegs,
    clearance: float,
    sheath: float,
    values: wp.array2d[Row],
):
    """A thread owns a row. Its distances to the knife become distances to the kerf."""
    item = first + wp.tid()
    leaf, row = item >> 6, item & 63
    start = wp.vec3(coords[leaf] * 8 + wp.vec3i(row >> 3, row & 7, 0))
    # The kerf is outside the `inner` solid and inside the `outer` one. A sheet has no inside.
    inner, outer = Row(), Row()
    for z in range(8):
        distance = values[leaf, row][z] + sheath
        inner[z] = wp.where(sheath > 0.0, _ANYWHERE, distance + 0.5 * clearance)
        outer[z] = distance - 0.5 * clearance
    plain = Row(outer)
    for peg in range(pegs.centres.shape[0]):
        offset, axis, size = start - pegs.centres[peg], pegs.axes[peg], pegs.sizes[peg]
        if wp.length(offset) > size[0] + larger(size[1], size[2]) + clearance + 10.0:
            continue
        rounding = _TIP_ROUNDING * size[0]
        for z in range(8):
            p = offset + wp.vec3(0.0, 0.0, float(z))
            height = wp.dot(p, axis)
            aside = wp.length(p - axis * height) - size[0] + rounding
            along = larger(height - size[2], -height - size[1]) + rounding
            distance = wp.length(wp.vec2(larger(aside, 0.0), larger(along, 0.0))) + smaller(larger(aside, along), 0.0)
            socket = distance - rounding - clearance
            socket = smaller(socket, (socket + plain[z] - _COUNTERSINK) * 0.7071)
            inner[z] = smaller(inner[z], distance - rounding)
            outer[z] = smaller(outer[z], wp.where(sheath > 0.0, larger(socket, -height - 0.5 * clearance), socket))
    for z in range(8):
        outer[z] = larger(outer[z], -inner[z])
    values[leaf, row] = outer


@wp.kernel
def _site_depths_kernel(first: int, knife: PointBvh, solid: PointBvh, signs: Grid, depths: wp.array[float]):
    """A thread owns a crossing of the knife, and stores its depth in the solid, or zero unless it is a site."""
    item = first + wp.tid()
    depths[item] = 0.0
    p, steepest = knife.points[item], int(wp.argmax(wp.abs(knife.normals[item])))
    u, v = p[(steepest + 1) % 3], p[(steepest + 2) % 3]
    sample = wp.vec3i(int(wp.rint(p[0])), int(wp.rint(p[1])), int(wp.rint(p[2])))
    if u != wp.floor(u) or v != wp.floor(v) or sign_at(signs, sample) == 0:
        return
    both = int(u) | int(v) | 16
    spacing = both & -both
    found = nearest_point(solid, p, wp.where(spacing == 16, _ANYWHERE, float(spacing * _FINEST_REACH)))
    if found >= 0:
        depths[item] = wp.length(solid.points[found] - p)


@wp.kernel
def _list_sites_kernel(
    first: int,
    knife: PointBvh,
    depths: wp.array[float],
    least: float,
    starts: wp.array[int],
    sites: wp.array[wp.vec4],
    normals: wp.array[wp.vec3],
):
    """A thread owns a run of crossings. For `collect`, it lists those that are at least so deep."""
    run = first + wp.tid()
    slot = int(starts[run])
    for item in range(run * _CROSSINGS_PER_THREAD, wp.min((run + 1) * _CROSSINGS_PER_THREAD, depths.shape[0])):
        if depths[item] >= least:
            if sites.shape[0] > 0:
                p = knife.points[item]
                sites[slot] = wp.vec4(p[0], p[1], p[2], depths[item])
                normals[slot] = knife.normals[item]
            slot += 1
    if sites.shape[0] == 0:
        starts[run] = slot


def find_sites(knife: PointBvh, solid: PointBvh, signs: Grid, least: float) -> list[wp.array]:
    """Return crossings of the knife at `least` so deep in a solid, as (x, y, z, depth), and their normals.

    They are spaced by up to a third of their depth, so their number follows the outline of the cut and not its area.
    """
    device = knife.points.device
    depths = empty(len(knife.points), wp.float32, device)
    launch(_site_depths_kernel, len(depths), knife, solid, signs, depths, cost=60)
    runs = -(-len(depths) // _CROSSINGS_PER_THREAD)
    return collect(_list_sites_kernel, runs, knife, depths, least, dtypes=(wp.vec4, wp.vec3), device=device, cost=60)


def measure_kerf(coords: wp.array, pegs: np.ndarray, clearance: float, sheath: float, values: wp.array) -> None:
    """Turn the `values` at `coords` from distances to a knife into distances to its kerf.

    `pegs` is [peg, 3, 3]: the centre, the axis, and the radius, root and length. A knife that is a sheet lies `sheath`
    within the surface that the values measure.
    """
    listed = _Pegs()
    listed.centres, listed.axes, listed.sizes = (upload(pegs[:, part], wp.vec3, coords.device) for part in range(3))
    launch(_kerf_kernel, len(coords) * 64, coords, listed, clearance, sheath, values, cost=10 + 3 * len(pegs))
