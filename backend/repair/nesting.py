"""Make shells of the solid parts and their caps, and tell cavities from parts that are merely inside out.

One shell contains another if it has a nonzero winding number at each of that one's probe points.
"""

from dataclasses import dataclass

import numpy as np

from ...kernels.mesh.rays import cast_upward, farthest_vertices
from .fairing import Caps
from .model import Model
from .parts import flip_faces, number_pairs

_SMALLEST_ROOM = 0.05  # As a share of the model's area. Anything less is a part that is inside out.
_SURFACE_PROBES = 18  # For each shell, beside its 14 extreme vertices.
_STEP_OUT = 0.01  # In voxels. Puts a probe beyond any surface that coincides with its own.
_JITTER = 0.01  # Of the directions in which extremes are sought, so that probes are in general position.


@dataclass(frozen=True)
class Shells:
    """The closed surfaces of a model. They face out of the solid, and so into a cavity."""

    is_solid: np.ndarray  # For each part, as are the next three.
    is_cavity: np.ndarray
    is_redundant: np.ndarray  # A solid that is left out.
    signs: np.ndarray  # -1 if it must be flipped, once it winds one way.


def make_shells(model: Model, caps: Caps, is_solid: np.ndarray, opens_rooms: bool) -> Shells:
    """Return the shells of the parts that are solid.

    With `opens_rooms`, a large part that faces inward and is no cavity is a room, and so not solid after all.
    """
    is_cavity, is_redundant = _nest(model, caps, is_solid)
    is_large = model.sums.area > _SMALLEST_ROOM * model.sums.area.sum()
    if opens_rooms and (is_room := is_solid & model.is_inward & ~is_cavity & is_large).any():
        is_solid = is_solid & ~is_room
        is_cavity, is_redundant = _nest(model, caps, is_solid)
    return Shells(is_solid, is_cavity, is_redundant, np.where(is_cavity, -model.outward_signs, model.outward_signs))


def caps_of(model: Model, caps: Caps, is_wanted: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the caps of some parts, wound by the `signs` of those, and the part of each."""
    labels = model.holes.parts[caps.loops]
    is_own = is_wanted[labels]
    return flip_faces(model.excerpt.in_mesh(caps.faces[is_own]), signs[labels[is_own]] < 0), labels[is_own]


def shells_of(model: Model, caps: Caps, is_wanted: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return what `caps_of` does, after the parts' own faces."""
    faces, parts = model.on_host
    is_own = is_wanted[parts.labels]
    labels = parts.labels[is_own]
    faces = flip_faces(faces.compress(is_own, axis=0), parts.signs[is_own] * signs[labels] < 0)
    cap_faces, cap_labels = caps_of(model, caps, is_wanted, signs)
    return np.concatenate([faces, cap_faces]), np.concatenate([labels, cap_labels])


def _nest(model: Model, caps: Caps, is_solid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the parts that are cavities, and of those that are redundant."""
    is_cavity, is_redundant = np.zeros((2, len(is_solid)), bool)
    is_inward = model.is_inward[is_solid]
    if is_inward.any() and not is_inward.all():
        faces, labels = shells_of(model, caps, is_solid, np.ones(len(is_solid), np.int8))
        positions = np.concatenate([model.vertices.positions, caps.positions[len(model.excerpt.positions) :]])
        ranks = np.cumsum(is_solid, dtype=np.int32) - 1
        is_cavity[is_solid], is_redundant[is_solid] = _find_cavities(
            positions, faces, ranks[labels], is_inward, abs(model.volumes[is_solid])
        )
    return is_cavity, is_redundant


def _find_cavities(
    positions: np.ndarray, faces: np.ndarray, labels: np.ndarray, is_inward: np.ndarray, volumes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the shells that are cavities, and of those that are redundant.

    A cavity lies wholly inside other shells, and was given facing against the outermost. A redundant shell lies in
    solid and around a cavity, so it adds nothing but would fill that. `labels` numbers the shells without gaps.
    """
    count = len(is_inward)
    shell, container = _containments(positions, faces, labels, volumes)
    order = np.lexsort((-volumes[container], shell))
    largest = order[np.diff(shell[order], prepend=-1) != 0]
    outermost = np.arange(count)
    outermost[shell[largest]] = container[largest]
    is_cavity = is_inward != is_inward[outermost]
    smallest = order[np.diff(shell[order], append=-1) != 0]
    is_in_solid = np.zeros(count, bool)
    is_in_solid[shell[smallest]] = ~is_cavity[shell[smallest]] & ~is_cavity[container[smallest]]
    return is_cavity, is_in_solid & (np.bincount(container, is_cavity[shell], count) > 0)


def _containments(
    positions: np.ndarray, faces: np.ndarray, labels: np.ndarray, volumes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return pairs, some of them repeated, of a shell and a larger one that contains it."""
    probes = _probes(positions, faces, labels, len(volumes))
    probe, container, sign = cast_upward(positions, faces, labels, probes).T
    pairs = number_pairs(probe, container)
    inside = np.unique(pairs, return_index=True)[1][np.bincount(pairs, sign) != 0]
    shell = probe[inside] // probes.shape[1]
    container = container[inside]
    pairs = number_pairs(shell, container)
    holds = (np.bincount(pairs)[pairs] == probes.shape[1]) & (volumes[container] > volumes[shell])
    return shell[holds], container[holds]


def _probes(positions: np.ndarray, faces: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Return (count, 32, 3): each shell's extremes, which show any overhang, and points spread over it by area."""
    random = np.random.default_rng(0)
    directions = np.concatenate([np.eye(3), -np.eye(3), np.indices((2, 2, 2)).reshape(3, -1).T * 2 - 1])
    directions = directions + random.uniform(-_JITTER, _JITTER, directions.shape)
    extremes = positions[farthest_vertices(positions, faces, labels, count, directions)] + _STEP_OUT * directions

    ordered = faces[np.argsort(labels, kind="stable")]
    a, b, c = (positions.take(corner, axis=0) for corner in ordered.T)
    running = np.cumsum(np.linalg.norm(np.cross(b - a, c - a), axis=1))
    stops = running[np.cumsum(np.bincount(labels)) - 1]
    shares = (np.arange(_SURFACE_PROBES) + 0.5) / _SURFACE_PROBES
    picked = np.searchsorted(running, stops[:, None] - np.diff(stops, prepend=0)[:, None] * shares)
    spread = np.einsum("pc,npcx->npx", random.dirichlet((1, 1, 1), _SURFACE_PROBES), positions[ordered[picked]])
    return np.concatenate([extremes, spread], axis=1)
