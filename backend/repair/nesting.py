"""Tell cavities from parts that are merely inside out."""

import numpy as np

from ...kernels.mesh.rays import cross_rays, farthest_vertices
from .parts import number_pairs

_SURFACE_PROBES = 18
_STEP_OUT = 0.01  # In voxels. Puts a probe beyond any surface that coincides with its own.


def find_cavities(
    positions: np.ndarray, faces: np.ndarray, labels: np.ndarray, is_inward: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Mark the parts that lie wholly inside another and were given facing against the outermost one.

    Also mark the parts that add nothing but would fill such a cavity: those around it, inside their like.
    `labels` numbers the closed parts of `faces` without gaps, and `sizes` are their unsigned volumes.
    """
    count = len(is_inward)
    if is_inward.all() or not is_inward.any():
        return np.zeros(count, bool), np.zeros(count, bool)
    probes = _probes(positions, faces, labels, count)
    probe, container, sign = cross_rays(positions, faces, labels, probes).T
    pairs = number_pairs(probe, container)
    inside = np.unique(pairs, return_index=True)[1][np.bincount(pairs, sign) != 0]
    part = probe[inside] // probes.shape[1]
    container = container[inside]
    pairs = number_pairs(part, container)
    holds = (np.bincount(pairs)[pairs] == probes.shape[1]) & (sizes[container] > sizes[part])
    part, container = part[holds], container[holds]
    order = np.lexsort((-sizes[container], part))
    largest = order[np.diff(part[order], prepend=-1) != 0]
    outermost = np.arange(count)
    outermost[part[largest]] = container[largest]
    is_cavity = is_inward != is_inward[outermost]
    smallest = order[np.diff(part[order], append=-1) != 0]
    is_spare = np.zeros(count, bool)
    is_spare[part[smallest]] = ~is_cavity[part[smallest]] & ~is_cavity[container[smallest]]
    return is_cavity, is_spare & (np.bincount(container, is_cavity[part], count) > 0)


def _probes(positions: np.ndarray, faces: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Give each part's extremes, which show any overhang, and points spread over it, which show gaps it spans."""
    random = np.random.default_rng(0)
    directions = np.concatenate([np.eye(3), -np.eye(3), np.indices((2, 2, 2)).reshape(3, -1).T * 2 - 1])
    directions = directions + random.uniform(-0.01, 0.01, directions.shape)
    extremes = positions[farthest_vertices(positions, faces, labels, count, directions)] + _STEP_OUT * directions

    ordered = faces[np.argsort(labels, kind="stable")]
    a, b, c = (positions.take(corner, axis=0) for corner in ordered.T)
    running = np.cumsum(np.linalg.norm(np.cross(b - a, c - a), axis=1))
    stops = running[np.cumsum(np.bincount(labels)) - 1]
    shares = (np.arange(_SURFACE_PROBES) + 0.5) / _SURFACE_PROBES
    picked = np.searchsorted(running, stops[:, None] - np.diff(stops, prepend=0)[:, None] * shares)
    spread = np.einsum("pc,npcx->npx", random.dirichlet((1, 1, 1), _SURFACE_PROBES), positions[ordered[picked]])
    return np.concatenate([extremes, spread], axis=1)
