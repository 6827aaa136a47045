"""Hermite data: the true surface's point and normal at each crossing, from which sharp edges are rebuilt.

The term is that of Ju, Losasso, Schaefer and Warren, Dual Contouring of Hermite Data, 2002. The data comes from source
triangles, from the operands of a boolean, or from the surface that was offset.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import warp as wp

from ..contour.dual_mesh import build_vertices, quad_normal
from ..contour.half_edges import build_half_edges, next_around_vertex
from ..core.arrays import empty, full
from ..core.launch import OPTIONS, launch
from ..grid.crossings import Crossings, place_crossings
from ..spatial.point_bvh import PointBvh
from .miters import MITER_LIMIT
from .provenance import match_crossings, nearest_crossings, nearest_triangles
from .triangles import PreparedTriangle, TriangleBins, has_area

wp.set_module_options(OPTIONS)

_ON_TRIANGLE = 0.03  # In voxels. A crossing this close to a triangle lies on it.
_FACE_REACH = 1.0  # In voxels. A sample no farther to the side of a crossing is taken to lie over its face.
_SHORT_OFFSET = 1.5  # In voxels. After a shorter one, samples are too close to tell a direction, so normals do.
_CREASE_COS = 0.95  # Converging headings that agree less than this form a crease.
_DISTANT_FEET_SQ = 30.0  # In voxels squared. Feet farther apart than this are not on one rounded edge.
_EDGE_SLACK = 0.2  # In voxels: how far a plane may miss the reach of a crossing's edge, and still be chosen.
_CREASE_ROUNDS = 3  # Each passes planes on by one ring of quads.


@dataclass(frozen=True)
class HermiteData:
    """A point, in voxels, and an outward unit normal per crossing. A zero normal means that none is known."""

    points: wp.array
    normals: wp.array


@wp.func
def _outward(normal: wp.vec3, direction: wp.vec3):
    """Return `normal` or its opposite, whichever agrees with `direction`."""
    return wp.where(wp.dot(normal, direction) < 0.0, -normal, normal)


@wp.kernel
def _triangle_normals_kernel(
    first: int, prepared: wp.array[PreparedTriangle], found: wp.array[int], normals: wp.array[wp.vec3]
):
    """A thread owns a crossing. `normals` comes in as the direction in which its edge leaves the solid."""
    item = first + wp.tid()
    normal = wp.vec3()
    if found[item] >= 0 and has_area(prepared[found[item]]):
        normal = prepared[found[item]].normal
    normals[item] = _outward(normal, normals[item])


@wp.kernel
def _inherit_kernel(
    first: int,
    old_points: wp.array[wp.vec3],
    old_normals: wp.array[wp.vec3],
    found: wp.array[int],
    points: wp.array[wp.vec3],
    normals: wp.array[wp.vec3],
):
    """A thread owns a crossing. `normals` comes in as the direction in which its edge leaves the solid."""
    item = first + wp.tid()
    if found[item] < 0:
        normals[item] = wp.vec3()
    else:
        points[item] = old_points[found[item]]
        normals[item] = _outward(old_normals[found[item]], normals[item])


@wp.kernel
def _complete_kernel(
    first: int,
    positions: wp.array[wp.vec3],
    corners: wp.array[int],
    known: wp.array[wp.vec3],
    normals: wp.array[wp.vec3],
):
    """A thread owns a crossing's normal."""
    quad = first + wp.tid()
    normals[quad] = wp.where(wp.length_sq(known[quad]) > 0.0, known[quad], quad_normal(positions, corners, quad))


@wp.kernel
def _offset_planes_kernel(
    first: int,
    bvh: PointBvh,
    old_points: wp.array[wp.vec3],
    old_normals: wp.array[wp.vec3],
    found: wp.array[int],
    distance: float,
    miters: wp.array[wp.vec3i],
    directions: wp.array[wp.vec3],
    points: wp.array[wp.vec3],
    is_on_miter: wp.array[bool],
    feet: wp.array[wp.vec3],
    headings: wp.array[wp.vec3],
    over_face: wp.array[bool],
):
    """A thread owns a crossing. It stores its *foot*, the point that it moved from, and its *heading* from there."""
    item = first + wp.tid()
    foot, known = old_points[found[item]], old_normals[found[item]]
    normal = wp.where(wp.length_sq(known) > 0.0, known, bvh.normals[found[item]])
    sample = wp.vec3(wp.floor(points[item][0]), wp.floor(points[item][1]), wp.floor(points[item][2]))
    aside = wp.length_sq(wp.cross(sample - foot, normal))
    is_over_face = aside < _FACE_REACH * _FACE_REACH or wp.abs(distance) < _SHORT_OFFSET
    feet[item] = foot
    over_face[item] = is_over_face
    side = wp.where(wp.abs(distance) < _SHORT_OFFSET, distance, wp.dot(sample - foot, normal))
    headings[item] = wp.where(is_over_face, normal * wp.sign(side), wp.normalize(sample - foot))
    is_on_miter[item] = False
    if miters.shape[0] > 0 and miters[found[item]][1] >= 0:  # The edge leaves a miter by the first of its planes.
        soonest = float(1e9)
        for slot in range(3):
            plane = miters[found[item]][slot]
            if plane >= 0:
                heading = old_normals[plane] * wp.sign(distance)
                lead = wp.abs(distance) - wp.dot(points[item] - old_points[plane], heading)
                rate = wp.dot(old_normals[plane], directions[item])
                if rate > 0.0 and wp.abs(lead) < rate + _EDGE_SLACK and lead < soonest * rate:
                    soonest = lead / rate
                    feet[item] = old_points[plane]
                    headings[item] = heading
                    over_face[item] = True
                    is_on_miter[item] = True


@wp.kernel
def _offset_creases_kernel(
    first: int,
    twins: wp.array[int],
    over_face: wp.array[bool],
    feet: wp.array[wp.vec3],
    headings: wp.array[wp.vec3],
    distance: float,
    points: wp.array[wp.vec3],
    directions: wp.array[wp.vec3],
    iteration: int,
    planes: wp.array[int],
    chosen: wp.array[int],
):
    """A thread owns a crossing. Beside a crease it chooses its plane from its neighbours'; elsewhere it stores -1.

    Where offset faces run into each other, the one that has come farthest along the lattice edge is the surface.
    """
    quad = first + wp.tid()
    chosen[quad] = planes[quad]
    latest = int(planes[quad])
    for side in range(4):
        latest = wp.max(latest, planes[twins[quad * 4 + side] >> 2])
    if iteration > 0 and latest < 0:
        return
    own = wp.where(planes[quad] < 0, quad, planes[quad])
    onward = directions[quad] * wp.sign(distance)
    farthest = float(-1e9)
    best = int(own)
    is_crease = bool(iteration > 0)
    for start in range(quad * 4, quad * 4 + 4):
        corner = int(start)
        while True:
            other = wp.where(planes[corner >> 2] < 0, corner >> 2, planes[corner >> 2])
            meets = wp.dot(feet[other] - feet[own], headings[other] - headings[own]) < 0.0
            meets = meets and wp.dot(headings[other], headings[own]) < _CREASE_COS
            # Around a rounded edge, headings converge merely because the feet are a voxel apart.
            meets = meets and (
                (over_face[own] and over_face[other]) or wp.length_sq(feet[other] - feet[own]) > _DISTANT_FEET_SQ
            )
            is_crease = is_crease or meets
            if meets or other == own:
                lead = wp.abs(distance) - wp.dot(points[quad] - feet[other], headings[other])
                rate = wp.dot(headings[other], onward)
                if rate > 0.0 and wp.abs(lead) < rate + _EDGE_SLACK and lead > farthest * rate:
                    farthest = lead / rate
                    best = other
            corner = next_around_vertex(twins, corner)
            if corner == start:
                break
    chosen[quad] = wp.where(is_crease, best, -1)


@wp.kernel
def _take_planes_kernel(
    first: int,
    feet: wp.array[wp.vec3],
    headings: wp.array[wp.vec3],
    distance: float,
    is_on_miter: wp.array[bool],
    planes: wp.array[int],
    points: wp.array[wp.vec3],
    normals: wp.array[wp.vec3],
):
    """A thread owns a crossing, and projects it onto its chosen plane. Without one, its normal is zero."""
    quad = first + wp.tid()
    plane = wp.where(planes[quad] < 0, quad, planes[quad])
    heading, foot = headings[plane] * float(planes[quad] >= 0 or is_on_miter[quad]), feet[plane]
    points[quad] = points[quad] + heading * (wp.abs(distance) - wp.dot(points[quad] - foot, heading))
    normals[quad] = heading * wp.sign(distance)


def triangle_hermite(crossings: Crossings, bins: TriangleBins) -> HermiteData:
    """Return Hermite data from the triangles on which the crossings lie."""
    points, normals = places = place_crossings(crossings)
    found = nearest_triangles(crossings, places, bins, _ON_TRIANGLE)
    launch(_triangle_normals_kernel, len(found), bins.prepared, found, normals)
    return HermiteData(points, normals)


def complete_normals(crossings: Crossings, hermite: HermiteData) -> HermiteData:
    """Return the Hermite data with each unknown normal replaced by that of its quad."""
    normals = wp.empty_like(hermite.normals)
    quads = build_vertices(crossings, 1.0, may_pad=True)[:2]
    launch(_complete_kernel, len(normals), *quads, hermite.normals, normals)
    return HermiteData(hermite.points, normals)


def inherited_hermite(crossings: Crossings, parents: Sequence[Crossings], known: Sequence[HermiteData]) -> HermiteData:
    """Return Hermite data for the crossings that are unchanged from one of the `parents`, whose data is `known`."""
    found = match_crossings(crossings, parents)
    points, normals = place_crossings(crossings)
    old = [empty(sum(len(each.points) for each in known), wp.vec3, points.device) for _ in range(2)]
    start = 0
    for each in known:
        wp.copy(old[0], each.points, start)
        wp.copy(old[1], each.normals, start)
        start += len(each.points)
    launch(_inherit_kernel, len(found), *old, found, points, normals, cost=5)
    return HermiteData(points, normals)


def offset_hermite(
    crossings: Crossings, bvh: PointBvh, old: HermiteData, distance: float, miters: wp.array | None = None
) -> HermiteData:
    """Return Hermite data beside the creases of an offset, by `distance`, from the surface that `bvh` indexes.

    A mitered offset gives its lists of planes as `miters`.
    """
    found = nearest_crossings(crossings, bvh, distance if miters is None else MITER_LIMIT * distance)
    points, normals = place_crossings(crossings)
    moves = [empty(len(found), wp.vec3, points.device) for _ in range(2)]
    over_face, is_on_miter = (empty(len(found), wp.bool, points.device) for _ in range(2))
    parent = bvh, old.points, old.normals
    launch(
        _offset_planes_kernel,
        len(found),
        *parent,
        found,
        distance,
        miters,
        normals,
        points,
        is_on_miter,
        *moves,
        over_face,
    )
    twins = build_half_edges(crossings).twins
    planes = full(len(found), -1, wp.int32, points.device)
    for iteration in range(_CREASE_ROUNDS):
        launch(
            _offset_creases_kernel,
            len(found),
            twins,
            over_face,
            *moves,
            distance,
            points,
            normals,
            iteration,
            planes,
            found,
            cost=30,
        )
        planes, found = found, planes
    launch(_take_planes_kernel, len(found), *moves, distance, is_on_miter, planes, points, normals)
    return HermiteData(points, normals)
