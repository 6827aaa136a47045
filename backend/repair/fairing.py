"""Fair the caps of holes: subdivide them, and lift the new vertices so that they continue the surface around them."""

from dataclasses import dataclass

import numpy as np

from ...kernels.mesh.connectivity import find_twins
from ...kernels.mesh.fairing import lifted
from .model import Model
from .rims import RimFinder

_SMALLEST_AREA = 4.0  # In square voxels. A smaller cap cannot rise by enough to show.
_SHORTEST_EDGE = 2.0  # In voxels. A shorter edge is not split.
_EDGES_ACROSS = 16  # How finely a large cap is cut.
_MOST_ROUNDS = 8  # Of splitting.


@dataclass(frozen=True)
class Caps:
    """The caps of all loops, flat or curved."""

    positions: np.ndarray  # Those of the model's excerpt, and then the inner vertices of curved caps.
    faces: np.ndarray
    loops: np.ndarray  # For each face.


def fair_caps(model: Model, finder: RimFinder, is_solid: np.ndarray, mode: str) -> Caps:
    """Return the caps, with those of solid parts curved as the `mode`, a recipe's setting `holes`, asks."""
    holes = model.holes
    flat = Caps(model.excerpt.positions, holes.caps, holes.cap_loops)
    if mode == "flat" or len(holes.caps) == 0:
        return flat
    is_curved = is_solid[holes.parts] & (holes.sums.area > _SMALLEST_AREA) & (np.bincount(holes.cap_loops) > 1)
    if not is_curved.any():
        return flat
    rims = finder.of(is_curved)
    ranks = np.cumsum(is_curved) - 1
    if mode == "auto":
        is_curved[is_curved] = rims.heads_across & ~rims.is_flat & ~rims.is_outline
        if not is_curved.any():
            return flat
    picked = is_curved[holes.cap_loops]
    longest = np.maximum(np.sqrt(holes.sums.area) / _EDGES_ACROSS, _SHORTEST_EDGE)
    count = len(model.excerpt.positions)
    positions, faces, loops, vertex_loops = _subdivided(
        model.excerpt.positions, holes.caps[picked], holes.cap_loops[picked], longest
    )
    edges = rims.loops, rims.midpoints, rims.normals, rims.lengths
    positions[count:] = lifted(positions[count:], ranks[vertex_loops], edges, rims.directions)
    return Caps(
        positions, np.concatenate([holes.caps[~picked], faces]), np.concatenate([holes.cap_loops[~picked], loops])
    )


def _subdivided(
    positions: np.ndarray, caps: np.ndarray, cap_loops: np.ndarray, longest: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Halve the inner edges of caps until none is over the `longest` of its loop. Rims stay, so nothing cracks.

    Return the positions, the caps, their loops, and the loop of each new vertex.
    """
    loops = [cap_loops[:0]]
    for _ in range(_MOST_ROUNDS):
        twins = find_twins(caps)
        starts, ends = caps.ravel(), np.roll(caps, -1, axis=1).ravel()
        half_edges = np.flatnonzero(twins > np.arange(len(twins)))
        a, b = positions[starts[half_edges]], positions[ends[half_edges]]
        owners = cap_loops[half_edges // 3]
        is_long = (np.linalg.norm(b - a, axis=1) > longest[owners]) & (owners == cap_loops[twins[half_edges] // 3])
        if not is_long.any():
            break
        half_edges = half_edges[is_long]
        midpoints = np.full(len(twins), -1, np.int32)
        midpoints[half_edges] = midpoints[twins[half_edges]] = len(positions) + np.arange(len(half_edges))
        positions = np.concatenate([positions, (a + b)[is_long] / 2])
        loops.append(owners[is_long])
        caps, parents = _split(caps, midpoints.reshape(-1, 3), positions)
        cap_loops = cap_loops[parents]
    return positions, caps, cap_loops, np.concatenate(loops)


def _split(faces: np.ndarray, midpoints: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split triangles at the `midpoints` of their edges, the longest first. A midpoint is a vertex, or -1 for none.

    Return the new triangles, and the old one that each came from.
    """
    lengths = np.linalg.norm(positions[faces] - positions[np.roll(faces, -1, axis=1)], axis=2)
    corners = (np.where(midpoints >= 0, lengths, -1).argmax(axis=1)[:, None] + np.arange(3)) % 3
    (a, b, c), (ab, bc, ca) = (np.take_along_axis(each, corners, axis=1).T for each in (faces, midpoints))
    pieces = np.array(
        [
            (a, np.where(ab < 0, b, ab), np.where(ca < 0, c, ca)),
            (ab, b, np.where(bc < 0, c, bc)),
            (ab, bc, c),
            (ab, c, ca),
        ]
    ).transpose(0, 2, 1)
    is_made = pieces.min(axis=2) >= 0
    return pieces[is_made], np.nonzero(is_made)[1]
