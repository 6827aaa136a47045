"""The plane that touches the true surface at each crossing, which is what sharp edges are rebuilt from."""

from collections.abc import Sequence
from dataclasses import dataclass

import warp as wp

from ..contour.dual_mesh import build_vertices, quad_normal
from ..contour.half_edges import build_half_edges, next_around_vertex
from ..core.arrays import empty, full
from ..core.launch import OPTIONS, launch
from ..grid.crossings import Crossings, place_crossings
from ..spatial.point_bvh import PointBvh
from .provenance import match_crossings, nearest_crossings, nearest_triangles
from .triangles import PreparedTriangle, TriangleBins, has_area

wp.set_module_options(OPTIONS)

_ON_TRIANGLE = 0.03
_FACE_REACH = 1.0  # A sample no farther than this to the side of a crossing is taken to lie over its face.
_CREASE = 0.95


@dataclass(frozen=True)
class HermiteData:
    """A point at each crossed edge, and the outward normal there, which is zero where only the lattice knows."""

    points: wp.array
    normals: wp.array


@wp.func
def _outward(normal: wp.vec3, direction: wp.vec3):
    return wp.where(wp.dot(normal, direction) < 0.0, -normal, normal)


@wp.kernel
def _triangle_normals_kernel(
    first: int, prepared: wp.array[PreparedTriangle], found: wp.array[int], normals: wp.array[wp.vec3]
):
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
    quad = first + wp.tid()
    normals[quad] = wp.where(wp.length_sq(known[quad]) > 0.0, known[quad], quad_normal(positions, corners, quad))


@wp.kernel
def _offset_planes_kernel(
    first: int,
    tree: PointBvh,
    old_points: wp.array[wp.vec3],
    old_normals: wp.array[wp.vec3],
    found: wp.array[int],
    distance: float,
    points: wp.array[wp.vec3],
    feet: wp.array[wp.vec3],
    ways: wp.array[wp.vec3],
    over_face: wp.array[bool],
):
    """Give the point that each crossing has moved from, and the way that it took."""
    item = first + wp.tid()
    foot, known = old_points[found[item]], old_normals[found[item]]
    normal = wp.where(wp.length_sq(known) > 0.0, known, tree.normals[found[item]])
    sample = wp.vec3(wp.floor(points[item][0]), wp.floor(points[item][1]), wp.floor(points[item][2]))
    aside = wp.length_sq(wp.cross(sample - foot, normal))
    is_over_face = aside < _FACE_REACH * _FACE_REACH or wp.abs(distance) < 1.5
    feet[item] = foot
    over_face[item] = is_over_face
    side = wp.where(wp.abs(distance) < 1.5, distance, wp.dot(sample - foot, normal))
    ways[item] = wp.where(is_over_face, normal * wp.sign(side), wp.normalize(sample - foot))


@wp.kernel
def _offset_creases_kernel(
    first: int,
    twins: wp.array[int],
    over_face: wp.array[bool],
    feet: wp.array[wp.vec3],
    ways: wp.array[wp.vec3],
    distance: float,
    points: wp.array[wp.vec3],
    directions: wp.array[wp.vec3],
    turn: int,
    planes: wp.array[int],
    chosen: wp.array[int],
):
    """Where moved faces run into each other, the one that has come farthest along an edge is the surface.

    Each crossing beside such a crease chooses its plane from those of its neighbours. Elsewhere it has -1.
    """
    quad = first + wp.tid()
    chosen[quad] = planes[quad]
    latest = int(planes[quad])
    for side in range(4):
        latest = wp.max(latest, planes[twins[quad * 4 + side] >> 2])
    if turn > 0 and latest < 0:
        return
    own, onward = wp.where(planes[quad] < 0, quad, planes[quad]), directions[quad] * wp.sign(distance)
    farthest, best, is_crease = float(-1e9), int(own), bool(turn > 0)
    for start in range(quad * 4, quad * 4 + 4):
        corner = int(start)
        while True:
            other = wp.where(planes[corner >> 2] < 0, corner >> 2, planes[corner >> 2])
            meets = wp.dot(feet[other] - feet[own], ways[other] - ways[own]) < 0.0
            meets = meets and wp.dot(ways[other], ways[own]) < _CREASE
            # Around a rounded edge, ways converge merely because the feet are a voxel apart.
            meets = meets and ((over_face[own] and over_face[other]) or wp.length_sq(feet[other] - feet[own]) > 30.0)
            is_crease = is_crease or meets
            if meets or other == own:
                lead = wp.abs(distance) - wp.dot(points[quad] - feet[other], ways[other])
                rate = wp.dot(ways[other], onward)
                if rate > 0.0 and wp.abs(lead) < rate + 0.2 and lead > farthest * rate:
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
    ways: wp.array[wp.vec3],
    distance: float,
    planes: wp.array[int],
    points: wp.array[wp.vec3],
    normals: wp.array[wp.vec3],
):
    quad = first + wp.tid()
    way, foot = ways[wp.max(planes[quad], 0)] * float(planes[quad] >= 0), feet[wp.max(planes[quad], 0)]
    points[quad] = points[quad] + way * (wp.abs(distance) - wp.dot(points[quad] - foot, way))
    normals[quad] = way * wp.sign(distance)


def triangle_hermite(crossings: Crossings, nearby: TriangleBins) -> HermiteData:
    """Give the planes of the triangles on which the crossings lie."""
    points, normals = places = place_crossings(crossings)
    found = nearest_triangles(crossings, places, nearby, _ON_TRIANGLE)
    launch(_triangle_normals_kernel, len(found), nearby.prepared, found, normals)
    return HermiteData(points, normals)


def complete_normals(crossings: Crossings, hermite: HermiteData) -> HermiteData:
    """Give the normals that are not known from the surface's quads."""
    normals = wp.empty_like(hermite.normals)
    launch(_complete_kernel, len(normals), *build_vertices(crossings, 1.0)[:2], hermite.normals, normals)
    return HermiteData(hermite.points, normals)


def inherited_hermite(crossings: Crossings, parents: Sequence[Crossings], known: Sequence[HermiteData]) -> HermiteData:
    """Give the planes of those crossings that are unchanged from one of the `parents`."""
    found, (points, normals) = match_crossings(crossings, parents), place_crossings(crossings)
    old = [empty(sum(len(each.points) for each in known), wp.vec3, points.device) for _ in range(2)]
    start = 0
    for each in known:
        wp.copy(old[0], each.points, start)
        wp.copy(old[1], each.normals, start)
        start += len(each.points)
    launch(_inherit_kernel, len(found), *old, found, points, normals, cost=5)
    return HermiteData(points, normals)


def offset_hermite(crossings: Crossings, tree: PointBvh, old: HermiteData, distance: float) -> HermiteData:
    """Give the planes beside the creases of an offset, by `distance`, from the surface that `tree` indexes."""
    found, (points, normals) = nearest_crossings(crossings, tree, distance), place_crossings(crossings)
    moves = [empty(len(found), wp.vec3, points.device) for _ in range(2)]
    over_face = empty(len(found), wp.bool, points.device)
    launch(_offset_planes_kernel, len(found), tree, old.points, old.normals, found, distance, points, *moves, over_face)
    twins, planes = build_half_edges(crossings).twins, full(len(found), -1, wp.int32, points.device)
    for turn in range(3):
        launch(
            _offset_creases_kernel,
            len(found),
            twins,
            over_face,
            *moves,
            distance,
            points,
            normals,
            turn,
            planes,
            found,
            cost=30,
        )
        planes, found = found, planes
    launch(_take_planes_kernel, len(found), *moves, distance, planes, points, normals)
    return HermiteData(points, normals)
