"""Find the walls that are under a least thickness, from probes on the surface.

A probe is *thin* if a ray against its normal leaves the solid within that thickness. Edges, corners and low relief are
thin too. They are told from walls as `thicken` does it: the solid ends close by in one direction, and in the opposite
one it soon has room for a ball of that thickness. No ray or search is longer than a few thicknesses.
"""

from typing import NamedTuple

import numpy as np
import warp as wp

from ..core.launch import OPTIONS, launch_on_host
from ..shaping.directions import tangents, turned
from .queries import Searchable, face_normal, nearest_point, ray_exit

wp.set_module_options(OPTIONS)

_SPACING = 0.5  # Of the probes, in thicknesses.
_MOST_SPREAD = 400_000  # Probes beyond the first of each triangle. Large triangles get fewer to stay under this.
_PARALLEL_COS = 0.9  # The sides of a wall agree better than this. Those of an edge or a corner taper,
_TAPER_HEIGHT = 2.5  # and may stand out by so many thicknesses, where relief may by one.
_DIRECTIONS = 16  # Within the wall's plane.
_QUARTER = _DIRECTIONS // 4
_Lengths = wp.types.vector(_DIRECTIONS, wp.float32)
_FLANK = 1.5  # In heights. An end within one height meets one of four rays at right angles within this.
_FIT = 0.95  # The share of its radius for which a ball must have room.
_PUSHES = 8  # Of a ball away from the surface, before it counts as stuck.
# The steps of a sequence that fills the unit square evenly: the inverse powers of the plastic number.
_STEP_U, _STEP_V = wp.constant(wp.float64(0.7548776662466927)), wp.constant(wp.float64(0.5698402909980532))
_MIXERS = wp.constant(wp.vec4ul(0x1E3779B97F4A7C15, 0x42B2AE3D27D4EB4F, 0x56E8FEB86659FD93, 0x165667B19E3779F9))


class ThinSpans(NamedTuple):
    segments: np.ndarray  # [n, 2, 3], across the wall.
    is_parallel: np.ndarray  # Whether the two sides are. At a wall's rim they are not, and its segments dwindle.
    spacing: float  # Of the probes on large triangles.


@wp.kernel
def _sizes_kernel(first: int, mesh: Searchable, areas: wp.array[float], lengths: wp.array[float]):
    """A thread owns a triangle. One without area has no length either."""
    item = first + wp.tid()
    face = mesh.faces[item]
    u = wp.vec3(mesh.positions[face[1]] - mesh.positions[face[0]])
    v = wp.vec3(mesh.positions[face[2]] - mesh.positions[face[0]])
    area = 0.5 * wp.length(wp.cross(u, v))
    areas[item] = area
    lengths[item] = wp.where(area > 0.0, wp.sqrt(wp.max(wp.vec3(wp.dot(u, u), wp.dot(v, v), wp.length_sq(u - v)))), 0.0)


@wp.func
def _probe_on(mesh: Searchable, triangle: int, probe: int):
    face, one = mesh.faces[triangle], wp.float64(1)
    u, v = wp.frac(wp.float64(probe + 1) * _STEP_U), wp.frac(wp.float64(probe + 1) * _STEP_V)
    low, high = wp.min(u, v), wp.max(u, v)
    return (
        mesh.positions[face[0]] * low + mesh.positions[face[1]] * (high - low) + mesh.positions[face[2]] * (one - high)
    )


@wp.kernel
def _probe_keys_kernel(
    first: int, mesh: Searchable, spacing: float, shift: int, triangles: wp.array[int], keys: wp.array[wp.uint64]
):
    """A thread owns a probe, whose key is a hash of its cube and of the way that it faces, above its number."""
    probe = first + wp.tid()
    at, normal = _probe_on(mesh, triangles[probe], probe) / wp.float64(spacing), face_normal(mesh, triangles[probe])
    axis = int(wp.argmax(wp.abs(normal)))
    key = wp.uint64(2 * axis + int(normal[axis] > 0.0)) * _MIXERS[3]
    for index in range(3):
        key = (key ^ (key >> wp.uint64(29)) ^ wp.uint64(wp.int64(wp.floor(at[index])))) * _MIXERS[index]
    keys[probe] = ((key >> wp.uint64(shift)) << wp.uint64(shift)) | wp.uint64(probe)


@wp.func
def _has_room(mesh: Searchable, start: wp.vec3, radius: float, end: wp.vec3, reach: float):
    """Tell whether a ball that is pushed from `start` comes to fit, with its center within `reach` of `end`."""
    center = wp.vec3(start)
    for _push in range(int(_PUSHES)):
        distance, nearest = nearest_point(mesh, center, _FIT * radius * 1.001)
        if distance >= _FIT * radius:
            return wp.length(center - end) <= reach
        center += wp.normalize(center - nearest) * wp.min(radius - distance, distance)  # It cannot leave the solid.
    return False


@wp.func
def _is_relief(mesh: Searchable, middle: wp.vec3d, normal: wp.vec3, thickness: float, height: float):
    """Tell whether the middle of a wall is in something that stands out from a thicker body by at most `height`."""
    u, v = tangents(normal)
    radius = 0.5 * thickness
    flanks = int(0)
    while flanks < 4:
        _length, flank = ray_exit(mesh, middle, turned(u, v, flanks, 4), _FLANK * height)
        if flank >= 0:
            break
        flanks += 1
    if flanks == 4:
        return False
    lengths = _Lengths()
    for step in range(int(_DIRECTIONS)):
        length, _far = ray_exit(mesh, middle, turned(u, v, step, _DIRECTIONS), height + thickness)
        lengths[step] = length
    for step in range(int(_DIRECTIONS)):  # A neck has a body close by too, but goes on to another.
        along = wp.min(lengths[step], lengths[(step + 2 * _QUARTER) % _DIRECTIONS])
        across = lengths[(step + _QUARTER) % _DIRECTIONS] + lengths[(step + 3 * _QUARTER) % _DIRECTIONS]
        if along > height and across < _FIT * thickness:
            return False
    for step in range(int(_DIRECTIONS)):
        up, outward = lengths[step], turned(u, v, step, _DIRECTIONS)
        depth = wp.min(up + lengths[(step + 2 * _QUARTER) % _DIRECTIONS], height + thickness)
        if up < height and depth > _FIT * thickness:
            end = wp.vec3(middle) + outward * up
            if _has_room(mesh, end - outward * (depth - radius), radius, end, (height + radius) / _FIT):
                return True
    return False


@wp.kernel
def _thin_walls_kernel(
    first: int,
    mesh: Searchable,
    thickness: float,
    triangles: wp.array[int],
    probes: wp.array[int],
    is_wall: wp.array[wp.bool],
    is_parallel: wp.array[wp.bool],
    spans: wp.array2d[wp.vec3d],
):
    """A thread owns a probe."""
    item = first + wp.tid()
    triangle = triangles[probes[item]]
    start, normal = _probe_on(mesh, triangle, probes[item]), face_normal(mesh, triangle)
    depth, far = ray_exit(mesh, start, -normal, thickness)
    if far < 0:
        return
    end, far_normal = start - wp.vec3d(normal * depth), face_normal(mesh, far)
    is_parallel[item] = -wp.dot(normal, far_normal) > _PARALLEL_COS
    height = thickness * wp.where(is_parallel[item], 1.0, _TAPER_HEIGHT)
    if not _is_relief(mesh, (start + end) * wp.float64(0.5), wp.normalize(normal - far_normal), thickness, height):
        is_wall[item] = True
        spans[item, 0] = start
        spans[item, 1] = end


def thin_spans(mesh: Searchable, thickness: float) -> ThinSpans:
    """Probe the walls that are under `thickness`."""
    count = len(mesh.faces)
    areas, lengths = np.empty((2, count), np.float32)
    launch_on_host(_sizes_kernel, count, mesh, areas, lengths, work=10 * count)
    spacing = finest = _SPACING * thickness
    while (more := np.floor(np.maximum(areas / spacing**2, lengths / spacing))).sum() > _MOST_SPREAD:
        spacing *= max(float(more.sum() / _MOST_SPREAD) ** 0.5, 1.25)
    triangles = np.arange(count, dtype=np.int32).repeat(more.astype(np.int64) + (areas > 0))
    probes = _one_per_cube(mesh, triangles, finest)
    found = np.zeros(len(probes), bool), np.empty(len(probes), bool), np.empty((len(probes), 2, 3))
    launch_on_host(_thin_walls_kernel, len(probes), mesh, thickness, triangles, probes, *found, work=1000 * len(probes))
    is_wall, is_parallel, spans = found
    return ThinSpans(spans[is_wall], is_parallel[is_wall], spacing)


def _one_per_cube(mesh: Searchable, triangles: np.ndarray, side: float) -> np.ndarray:
    """Return a probe for each way that the surface faces in each cube, so that finer triangles cost no more rays."""
    keys, shift = np.empty(len(triangles), np.uint64), len(triangles).bit_length()
    launch_on_host(_probe_keys_kernel, len(keys), mesh, side, shift, triangles, keys, work=25 * len(keys))
    keys.sort()
    cubes, is_first = keys >> np.uint64(shift), np.ones(len(keys), bool)
    is_first[1:] = cubes[1:] != cubes[:-1]
    return np.sort((keys[is_first] & np.uint64((1 << shift) - 1)).astype(np.int32))  # Neighbors share cache lines.
