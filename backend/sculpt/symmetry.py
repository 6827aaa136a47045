"""Give the remesh of a symmetric sculpt that symmetry, by mirroring the faces that lack a twin.

The lattice is symmetric, so few do: those on caps, sheaths and seams, which depend on the order of the source's faces.
"""

from dataclasses import replace

import numpy as np
import warp as wp

from ...kernels.core.arrays import read_back, upload
from ...kernels.output.closest_triangles import closest_triangles
from ...kernels.spatial.hashing import scrambled
from ...kernels.splice.box_tree import ball_tree, nearest_balls
from ..geometry.attributes import CUSTOM_NORMAL
from ..geometry.positions import find_positions, position_keys
from .polygon_list import PolygonList

_WEIGHT_RANGE = -2, 3  # A UV map is continued beyond a triangle as far as these barycentric coordinates.


def is_exactly_symmetric(points: np.ndarray, axis: int) -> bool:
    """Tell quickly whether the points are their own mirror image."""
    return scrambled(position_keys(points)).sum() == scrambled(position_keys(_mirrored(points, axis))).sum()


def is_symmetric(mesh: PolygonList, is_masked: np.ndarray, axis: int, tolerance: float) -> bool:
    """Tell whether each polygon has a twin, which is masked if it is."""
    mesh = mesh.renumbered(find_positions(mesh.positions, mesh.positions))
    twins = _twins(mesh, axis, tolerance)
    keys, mirrored = (each.keys() + is_masked for each in (mesh, mesh.renumbered(twins)))
    return bool((twins[mesh.corners] >= 0).all() and np.isin(mirrored, keys).all())


def symmetrized(mesh: PolygonList, source: PolygonList, axis: int, tolerance: float) -> PolygonList:
    """Return the mesh with one side's odd polygons in place of the other's, unless either would spoil it."""
    twins = _twins(mesh, axis, tolerance)
    mesh = _snapped(mesh, source, twins, axis)
    is_odd = mesh.has_corner(twins[mesh.corners] < 0) | ~np.isin(mesh.renumbered(twins).keys(), mesh.keys())
    if not is_odd.any():
        return mesh
    heights = np.where(twins == np.arange(len(twins)), 0, mesh.positions[:, axis])
    flaws = np.count_nonzero(mesh.bad_edges())
    for side in 1, -1:
        result, is_bridge = _with_side_mirrored(mesh, is_odd, twins, side * heights, axis)
        reach = abs(result.positions[result.uses(is_bridge), axis]).max(initial=0)
        is_near = result.has_corner(abs(result.positions[result.corners, axis]) <= reach)
        if np.count_nonzero(result.bad_edges()) <= flaws and not result.crossing(is_near)[is_bridge].any():
            return result
    return mesh


def _mirrored(points: np.ndarray, axis: int) -> np.ndarray:
    return points * np.where(np.arange(3) == axis, -1, 1).astype(points.dtype)


def _twins(mesh: PolygonList, axis: int, tolerance: float) -> np.ndarray:
    """Return for each vertex in use the one at its mirror image, or -1."""
    used = np.flatnonzero(np.bincount(mesh.corners))
    points = mesh.positions[used]
    found = find_positions(_mirrored(points, axis), points)
    if len(rest := np.flatnonzero(found < 0)):
        nearest = nearest_balls(ball_tree(points[rest]), _mirrored(points[rest], axis), tolerance)[1]
        found[rest] = np.where(nearest < 0, -1, rest[nearest])
    twins = np.full(len(mesh.positions), -1)
    twins[used] = np.where((found >= 0) & (found[found] == np.arange(len(found))), used[found], -1)
    return twins


def _snapped(mesh: PolygonList, source: PolygonList, twins: np.ndarray, axis: int) -> PolygonList:
    """Return the mesh with each new vertex at its twin's very image. Strokes would widen a gap, round by round."""
    own = np.flatnonzero(twins >= 0)
    own = own[(mesh.positions[own] != _mirrored(mesh.positions[twins[own]], axis)).any(axis=1)]
    points, images = mesh.positions[own], _mirrored(mesh.positions[twins[own]], axis)
    is_new = np.zeros(len(twins), bool)
    is_new[own] = find_positions(points, source.positions) < 0
    is_on_plane = twins[own] == own
    follows = is_new[own] & (~is_new[twins[own]] | (points[:, axis] < -images[:, axis]) | is_on_plane)
    if not follows.any():
        return mesh
    images[is_on_plane, axis] = 0
    positions = mesh.positions.copy()
    positions[own[follows]] = images[follows]
    return replace(mesh, positions=positions)


def _with_side_mirrored(
    mesh: PolygonList, is_odd: np.ndarray, twins: np.ndarray, heights: np.ndarray, axis: int
) -> tuple[PolygonList, np.ndarray]:
    """Return the mesh with the odd polygons of positive height mirrored, and which polygons now bridge the plane."""
    odd = mesh.only(is_odd)
    is_above, is_below = (odd.has_corner(sign * heights[odd.corners] > 0) for sign in (1, -1))
    lone = np.flatnonzero(odd.uses(is_above) & (heights > 0) & (twins < 0))
    twins = twins.copy()
    twins[lone] = len(twins) + np.arange(len(lone))
    images = _mirrored(mesh.positions[lone], axis)
    positions = np.concatenate([mesh.positions, images])

    whole = odd.only(is_above & ~is_below)
    whole = whole.flipped(np.ones(len(whole.sizes), bool))
    bridges, bridge_sizes = _bridges(odd.only(is_above & is_below), twins, heights)
    corners, sizes = np.concatenate([twins[whole.corners], bridges]), np.concatenate([whole.sizes, bridge_sizes])
    added = _with_attributes(PolygonList(positions, corners, sizes, mesh.attributes), odd)

    stays = ~is_odd
    stays[is_odd] = is_above & ~is_below
    around = np.flatnonzero(mesh.uses(is_odd))
    nearest = around[nearest_balls(ball_tree(mesh.positions[around]), images, float(np.ptp(positions)))[1]]
    kept = replace(mesh.only(stays).with_vertices(np.append(np.arange(len(heights)), nearest)), positions=positions)
    result = kept.followed_by(added).renumbered(np.tile(np.arange(len(positions)), 2))
    return result, np.arange(len(result.sizes)) >= len(result.sizes) - len(bridge_sizes)


def _bridges(mesh: PolygonList, twins: np.ndarray, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the corners and sizes of polygons that join each run of corners above the plane to its mirror image."""
    is_below = heights[mesh.corners] < 0
    firsts = np.flatnonzero(is_below)[np.unique(mesh.owners[is_below], return_index=True)[1]]
    starts = mesh.starts[mesh.owners]
    order = starts + (np.arange(len(starts)) + firsts[mesh.owners] - 2 * starts) % mesh.sizes[mesh.owners]
    is_below = is_below[order]  # Each polygon now starts below, so that no run wraps around.
    vertices, runs = mesh.corners[order][~is_below], np.cumsum(is_below)[~is_below]
    has_image = heights[vertices] > 0
    vertices, runs = np.append(vertices, twins[vertices[has_image]][::-1]), np.append(runs, runs[has_image][::-1])
    order, sizes = runs.argsort(kind="stable"), np.bincount(runs)
    return vertices[order][sizes[runs[order]] > 2], sizes[sizes > 2]


def _with_attributes(new: PolygonList, old: PolygonList) -> PolygonList:
    """Return polygons with the attributes of the nearest `old` ones. Paint and UV maps need not be symmetric."""
    by_name = {}
    if len(new.sizes):
        points = new.positions[new.corners]
        centres = upload(np.add.reduceat(points, new.starts) / new.sizes[:, None], wp.vec3)
        parents = old.triangles[read_back(closest_triangles(old.positions, old.corners[old.triangles], centres))]
        corners = old.positions[old.corners[parents]].astype(float)
        inverses = np.linalg.pinv(corners[:, 1:] - corners[:, :1])[new.owners]
        weights = np.einsum("ij,ijk->ik", points - corners[new.owners, 0], inverses).clip(*_WEIGHT_RANGE)
        weights = np.column_stack([1 - weights.sum(axis=1), weights])
        for name, each in old.attributes.by_name.items():
            if each.domain == "FACE":
                by_name[name] = replace(each, values=each.values[old.owners[parents[:, 0]]])
            elif each.domain == "CORNER" and name != CUSTOM_NORMAL:
                values = each.values[parents[new.owners]]
                if each.is_uv_map:
                    values = np.einsum("ij,ijk->ik", weights, values).astype(values.dtype)
                else:
                    values = values[np.arange(len(values)), weights.argmax(axis=1)]
                by_name[name] = replace(each, values=values)
    return replace(new, attributes=replace(old.attributes, by_name=by_name))
