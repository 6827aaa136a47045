"""Tell the front of a sheet's sheath from its back, and measure a wall that stands on one side of the sheet.

A crossing's *foot* is the closest point of its source triangle, and its *facing* is that triangle's normal.
"""

from dataclasses import dataclass

import numpy as np
import warp as wp

from ..contour.half_edges import HalfEdges, next_around_vertex
from ..core.arrays import empty, full, upload
from ..core.launch import OPTIONS, launch
from ..core.minmax import larger
from ..grid.band import Row
from ..grid.grid import Grid, sample_below, sign_at
from ..spatial.fixed_point import to_fixed
from ..spatial.point_bvh import NOWHERE, PointBvh, nearest_point
from ..voxelize.thin.sheath import RADIUS
from .pseudonormals import OrientedMesh, closest_with_normals, oriented_mesh

wp.set_module_options(OPTIONS)

_LEAST_LIFT = 0.35  # Voxels. The crossings of a solid lie on their triangles, and those of a sheath well off them.
_SQUARE_COS = 0.7  # Directions that agree more than this are taken as the same.
_ACROSS_REACH = 1.0  # Voxels from where the other side of a sheath should be.
_SEED_REACH = 4.0  # Voxels from the plain back of a sheet, within which creases and rims belong to it.
_RIM_COS = 0.85  # A crossing that lies less squarely over its foot is beside an edge.
_RIM_FAR = 2.0  # Voxels past an edge, and around it, at which a sheet would go on and a rim does not.
_PRISM_INSET = 0.1  # Voxels by which prisms stay within a wall, whose distances are the more exact.
_PRISM_OVERLAP = 0.05  # Voxels by which a prism passes the sheet that ends it.
_FIRST_STRIDE, _STRIDE = 1.0, 0.5  # Voxels along a prism. The first clears the samples of its own sheath.
_WRAP_OUT, _WRAP_IN = 0.2, 1.1  # Voxels to each side of a sheath's surface, which together hold all the sheath.


@dataclass(frozen=True)
class Feet:
    """For each crossing. One without a source triangle has a facing of zero."""

    points: wp.array
    facings: wp.array
    pseudonormals: wp.array  # Zero on a border of the source.


@wp.kernel
def _find_feet_kernel(
    first: int,
    points: wp.array[wp.vec3],
    triangles: wp.array[wp.int64],
    serial: int,
    mesh: OrientedMesh,
    feet: wp.array[wp.vec3],
    facings: wp.array[wp.vec3],
    pseudonormals: wp.array[wp.vec3],
):
    """A thread owns a crossing, and leaves it alone unless it stems from source `serial`."""
    item = first + wp.tid()
    if int(triangles[item] >> wp.int64(32)) != serial:
        return
    foot, facing, pseudonormal = closest_with_normals(mesh, int(triangles[item] & wp.int64(0x7FFFFFFF)), points[item])
    feet[item] = foot
    facings[item] = facing
    pseudonormals[item] = pseudonormal


@wp.kernel
def _find_backs_kernel(
    first: int, bvh: PointBvh, feet: wp.array[wp.vec3], facings: wp.array[wp.vec3], backs: wp.array[wp.vec3]
):
    """A thread owns a crossing, and keeps it if it lies behind a face that has the sheath's other side before it."""
    item = first + wp.tid()
    backs[item] = wp.vec3(NOWHERE)
    facing = facings[item]
    if wp.dot(bvh.points[item] - feet[item], facing) < -_SQUARE_COS * RADIUS:
        across = nearest_point(bvh, feet[item] + facing * RADIUS, _ACROSS_REACH)
        if across >= 0 and wp.min(wp.dot(facings[across], facing), wp.dot(bvh.normals[across], facing)) > _SQUARE_COS:
            backs[item] = bvh.points[item]


@wp.kernel
def _sort_sides_kernel(
    first: int,
    bvh: PointBvh,
    backs: PointBvh,
    feet: wp.array[wp.vec3],
    facings: wp.array[wp.vec3],
    pseudonormals: wp.array[wp.vec3],
    sides: wp.array[float],
    sheets: wp.array[wp.vec3],
    rims: wp.array[wp.vec3],
):
    """A thread owns a crossing: its side, and its point in the lists of sheets and rims, or else `NOWHERE`."""
    item = first + wp.tid()
    p, facing = bvh.points[item], facings[item]
    lift = p - feet[item]
    height = wp.dot(lift, facing)
    is_on_border = wp.length_sq(pseudonormals[item]) == 0.0
    sides[item] = wp.sign(wp.where(is_on_border, height, wp.dot(lift, pseudonormals[item])))
    sheets[item] = wp.vec3(NOWHERE)
    rims[item] = wp.vec3(NOWHERE)
    if wp.length_sq(facing) == 0.0 or wp.length(lift) < _LEAST_LIFT:
        return
    if nearest_point(backs, p, _SEED_REACH, _SEED_REACH) < 0:
        return
    sheets[item] = p
    if is_on_border and wp.abs(height) < _RIM_COS * wp.length(lift):
        outward, upward = wp.normalize(lift - facing * height), facing * wp.sign(height)
        onward = feet[item] + outward * _RIM_FAR + upward * RADIUS
        around = feet[item] + outward * RADIUS - upward * _RIM_FAR
        if nearest_point(bvh, onward, _ACROSS_REACH) < 0 and nearest_point(bvh, around, _ACROSS_REACH) < 0:
            rims[item] = p


@wp.kernel
def _wall_kernel(
    first: int,
    coords: wp.array[wp.vec3i],
    rims: PointBvh,
    feet: wp.array[wp.vec3],
    facings: wp.array[wp.vec3],
    side: float,
    thickness: float,
    sides: wp.array2d[Row],
    values: wp.array2d[Row],
):
    """A thread owns a row. Its `values`, distances to the sheath, become the wall's, and its `sides` the wrap's."""
    item = first + wp.tid()
    leaf, row = item >> 6, item & 63
    start = wp.vec3(coords[leaf] * 8 + wp.vec3i(row >> 3, row & 7, 0))
    reach = thickness + 7.0
    is_near_rim = nearest_point(rims, start + wp.vec3(0.0, 0.0, 3.5), reach, reach) >= 0
    z = int(0)
    while z < 8:  # Not unrolled: each copy of the search is long.
        distance = values[leaf, row][z] + 0.0
        height = wp.where(sides[leaf, row][z] == 0.0, 1.0, side * sides[leaf, row][z]) * (distance + RADIUS)
        beyond = float(-1e9)
        if is_near_rim and wp.abs(height) < thickness + 2.0:
            p = start + wp.vec3(0.0, 0.0, float(z))
            rim = nearest_point(rims, p, wp.abs(height) + 1.0)
            if rim >= 0:
                facing, lift = facings[rim], rims.points[rim] - feet[rim]
                beyond = wp.dot(p - feet[rim], wp.normalize(lift - facing * wp.dot(lift, facing)))
                height = wp.where(beyond > -0.5, side * wp.dot(p - feet[rim], facing), height)
        values[leaf, row][z] = larger(larger(-height, height - thickness), beyond)
        sides[leaf, row][z] = larger(distance - _WRAP_OUT, -distance - _WRAP_IN)
        z += 1


@wp.kernel
def _choose_quads_kernel(
    first: int,
    sheets: wp.array[wp.vec3],
    feet: wp.array[wp.vec3],
    facings: wp.array[wp.vec3],
    side: float,
    is_chosen: wp.array[bool],
):
    """A thread owns both triangles of a quad, and chooses them if they lie squarely on one side of a sheet."""
    quad = first + wp.tid()
    lift = sheets[quad] - feet[quad]
    is_square = sheets[quad][0] < NOWHERE and side * wp.dot(lift, facings[quad]) > _RIM_COS * wp.length(lift)
    is_chosen[2 * quad] = is_square
    is_chosen[2 * quad + 1] = is_square


@wp.kernel
def _raise_ends_kernel(
    first: int,
    signs: Grid,
    bvh: PointBvh,
    positions: wp.array[wp.vec3],
    outgoing: wp.array[int],
    twins: wp.array[int],
    is_chosen: wp.array[bool],
    feet: wp.array[wp.vec3],
    facings: wp.array[wp.vec3],
    side: float,
    thickness: float,
    points: wp.array[wp.vec3i],
):
    """A thread owns the two ends of a vertex's way through the wall, which are points `2v` and `2v + 1`."""
    vertex = first + wp.tid()
    corner, total = int(outgoing[vertex]), wp.vec3()
    while True:
        total += facings[corner >> 2] * float(is_chosen[corner >> 1])
        corner = next_around_vertex(twins, corner)
        if corner == outgoing[vertex]:
            break
    heading = side * wp.normalize(total)
    length, passed = thickness - RADIUS - _PRISM_INSET, float(_FIRST_STRIDE)
    while passed < length and wp.length_sq(total) > 0.0:  # A wall ends at the next sheet, and does not show through it.
        sample = sample_below(positions[vertex] + heading * passed + wp.vec3(0.5))
        if sign_at(signs, sample) != 0:
            met = nearest_point(bvh, wp.vec3(sample), _SEED_REACH)
            if met >= 0 and wp.length_sq(facings[met]) > 0.0:
                passed = larger(wp.dot(feet[met] - positions[vertex], heading), 0.0) + _PRISM_OVERLAP
            break
        passed += _STRIDE
    points[2 * vertex] = to_fixed(positions[vertex] + heading * wp.min(passed, length))
    points[2 * vertex + 1] = to_fixed(positions[vertex] - heading * (0.5 * RADIUS))


def find_feet(points: wp.array, triangles: np.ndarray, sources: dict[int, tuple[np.ndarray, np.ndarray]]) -> Feet:
    """Return the feet of crossings on their source `triangles`. `sources` has positions and welded faces by serial."""
    device = points.device
    feet = [full(len(points), 0, wp.vec3, device) for _ in range(3)]
    numbers = upload(triangles, wp.int64, device)
    for serial, (positions, faces) in sources.items():
        mesh = oriented_mesh(positions, faces, device)
        launch(_find_feet_kernel, len(points), points, numbers, serial, mesh, *feet, cost=60)
    return Feet(*feet)


def find_backs(bvh: PointBvh, feet: Feet) -> wp.array:
    """Return the points of the crossings that plainly lie on the back of a sheet, and `NOWHERE` for all others."""
    backs = empty(len(bvh.points), wp.vec3, bvh.points.device)
    launch(_find_backs_kernel, len(backs), bvh, feet.points, feet.facings, backs, cost=150)
    return backs


def sort_sides(bvh: PointBvh, backs: PointBvh, feet: Feet) -> list[wp.array]:
    """Return each crossing's side, 1 for the front and -1 for the back, and the points of sheets and of their rims."""
    found = [empty(len(bvh.points), dtype, bvh.points.device) for dtype in (wp.float32, wp.vec3, wp.vec3)]
    arrays = feet.points, feet.facings, feet.pseudonormals
    launch(_sort_sides_kernel, len(bvh.points), bvh, backs, *arrays, *found, cost=200)
    return found


def measure_wall(
    coords: wp.array, rims: PointBvh, feet: Feet, side: int, thickness: float, sides: wp.array, values: wp.array
) -> None:
    """Turn `values`, distances to a sheath, into those of a wall on one `side` of its sheet, which ends at the `rims`.

    `sides` has the side of each sample's nearest crossing. It becomes the values of the *wrap*, which holds the sheath.
    """
    arrays = feet.points, feet.facings
    launch(_wall_kernel, len(coords) * 64, coords, rims, *arrays, float(side), thickness, sides, values, cost=300)


def raise_prisms(
    signs: Grid, bvh: PointBvh, mesh: HalfEdges, sheets: wp.array, feet: Feet, side: int, thickness: float
) -> list[wp.array]:
    """Return the ends of the prisms that stand on one `side` of the `sheets`, and which triangles have one."""
    is_chosen = empty(2 * len(sheets), wp.bool, sheets.device)
    launch(_choose_quads_kernel, len(sheets), sheets, feet.points, feet.facings, float(side), is_chosen)
    points = empty(2 * len(mesh.positions), wp.vec3i, sheets.device)
    arrays = signs, bvh, mesh.positions, mesh.outgoing, mesh.twins, is_chosen, feet.points, feet.facings
    launch(_raise_ends_kernel, len(mesh.positions), *arrays, float(side), thickness, points, cost=20 * thickness)
    return [points, is_chosen]
