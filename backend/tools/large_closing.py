"""Closing by a ball that is larger than the solid, without building the dilated surface, which is larger still.

A closing is what remains once all balls that miss the solid are taken away. Few of them are enough: a ball that
bridges a gap w wide, and is moved sideways by s, lifts off one end by s w / radius. So an octree over the centres is
refined until that is small, which takes about as many balls for any radius.
"""

import numpy as np
import warp as wp

from ...kernels.core.arrays import read_back, upload
from ...kernels.distance.points import measure_points, probe
from ...kernels.grid.band import make_band
from ..errors import TooLargeError
from ..geometry.lattice import padded
from ..isosurface.derived import from_band
from ..isosurface.isosurface import MESHING_WIDTH, Isosurface
from ..isosurface.leaf_search import OCTANTS, leaves_within
from ..isosurface.point_sets import PointSet
from ..runtime.budget import require_bytes
from ..runtime.memory_model import OCTREE_NODE_BYTES

MAX_RADIUS = 100_000  # Voxels. Beyond this, 32 bits no longer place a ball to a fiftieth of a voxel.
_LIFT = 0.5  # Voxels: the most by which a ball may lift off as it moves across a node.
_SMALLEST_NODE = 0.5  # Voxels.
_SLACK = 0.1  # Voxels by which the balls grow, so that the scallops between them lie within the solid.
_FARTHEST = 1e12  # A reach, in voxels, that every point is within.


def closed_by_balls(surface: Isosurface, radius: float, depth: float) -> Isosurface:
    """Return the closing of a solid by a ball of `radius`, eroded by `depth`."""
    if radius + depth > MAX_RADIUS:
        raise TooLargeError(f"The radius is {radius + depth:,.0f} voxels, and the limit is {MAX_RADIUS:,}")
    centres = PointSet.of(_ball_centres(surface, radius), surface.device)
    level = radius + depth + _SLACK

    def gaps(points: wp.array, size: float) -> np.ndarray:
        # The balls have a far side too, which lies two radii from the solid.
        is_near = surface.rough_distances(points, radius + size + 2) < radius + size + 1
        return np.where(is_near, abs(centres.distances(points, level + size + 2) - level) - 1, np.inf)

    coords = leaves_within(gaps, surface.bounds, surface.device)
    all_inside = upload(np.full((len(coords), 8), ~np.uint64(0)), wp.uint64, surface.device)
    values = measure_points(centres.bvh, coords, all_inside, MESHING_WIDTH, -level, disc=0)
    return from_band(make_band(coords, values, MESHING_WIDTH), crumbs=True)


def _ball_centres(surface: Isosurface, radius: float) -> np.ndarray:
    """Return the centres of balls that touch the solid from outside, and together cover all that such balls reach."""
    low, high = padded(surface.bounds, radius + 1)
    side = float(max(high - low))
    nodes = np.zeros((1, 3), np.int64)
    found = []
    while len(nodes):
        require_bytes(len(nodes) * OCTREE_NODE_BYTES, surface.device)
        corners, corners_of = _distinct_corners(nodes)
        points = (low + corners * side).astype(np.float32)
        distances, nearest = map(
            read_back, probe(surface.bvh, surface.grid, upload(points, wp.vec3, surface.device), _FARTHEST)
        )
        feet = read_back(surface.bvh.points)[nearest]
        node_feet = feet[corners_of]
        # The squared distance sags by at most 3/4 side² between the corners, and no foot is nearer than the solid.
        least = (distances.astype(float) ** 2)[corners_of].min(axis=0) - 0.75 * side**2
        most = np.linalg.norm(abs(low + (nodes + 0.5) * side - node_feet) + side / 2, axis=2).min(axis=0)
        holds_centres = (least <= radius**2) & (most >= radius)
        spans = np.linalg.norm(np.ptp(node_feet, axis=0), axis=1)
        is_fine = ((spans * side <= _LIFT * radius) & (side <= radius / 4)) | (side <= _SMALLEST_NODE)
        taken = np.unique(corners_of[:, holds_centres & is_fine])
        taken = taken[distances[taken] >= radius]
        headings = points[taken] - feet[taken].astype(float)
        found.append(feet[taken] + headings * (radius / np.linalg.norm(headings, axis=1, keepdims=True)))
        nodes = (2 * nodes[holds_centres & ~is_fine, None] + OCTANTS).reshape(-1, 3)
        side /= 2
    return np.concatenate(found)


def _distinct_corners(nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the corners of octree nodes, each once, and their indices as [corner, node]."""
    corners = (OCTANTS[:, None] + nodes).reshape(-1, 3)
    order = np.lexsort(corners.T)
    is_first = np.append(True, np.diff(corners[order], axis=0).any(axis=1))
    indices = np.empty(len(order), np.int32)
    indices[order] = np.cumsum(is_first) - 1
    return corners[order[is_first]], indices.reshape(8, -1)
