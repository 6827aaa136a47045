"""How the surface passes through a cell, for each of the 256 ways its corners can be signed.

Corner `x * 4 + y * 2 + z` is inside where that bit of the case is set. The surface meets the cell in up
to four *patches*, each a loop of crossed edges, and the dual mesh has one vertex per patch.

On a face with two inside corners diagonally opposite, those stay joined. If a single patch then passes
that face twice in both cells that share it, their two vertices would be joined by two edges, which is not
manifold. Such cells use case + 256, which cuts the face the other way (Wenger, Isosurfaces, 2013).
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import warp as wp


@wp.struct
class Case:
    """The patches of one sign configuration."""

    first: int  # Its first record.
    records: int
    patches: int
    twice: int  # The face, `axis * 2 + side`, that a patch passes twice, or -1.


@wp.struct
class Record:
    """One crossed edge of a patch."""

    step: int  # To the edge's lower corner, with x, y and z in a hexadecimal digit each.
    axis: int
    corner: int  # Which corner of the edge's quad this cell is.
    side: int  # Which of its owner's two edges leaves that corner. See `dual_mesh.py`.
    is_last: int  # Whether the patch ends here.
    start: wp.vec3  # What the edge adds to the mean of the patch's crossings: this, plus its fraction times `run`.
    run: wp.vec3


_AXIS_BITS = (4, 2, 1)
_Edge = tuple[int, int]  # Lower corner and axis.


def _face_corners(face: int) -> list[int]:
    """Return a face's corners, counter-clockwise as seen from outside the cell."""
    axis, side = divmod(face, 2)
    u, v, base = _AXIS_BITS[(axis + 1) % 3], _AXIS_BITS[(axis + 2) % 3], _AXIS_BITS[axis] * side
    loop = [base, base + u, base + u + v, base + v]
    return loop if side else loop[::-1]


def _edge(a: int, b: int) -> _Edge:
    return min(a, b), _AXIS_BITS.index(a ^ b)


def _patches(case: int, recut: int | None) -> list[list[tuple[_Edge, int]]]:
    """Return each patch as a loop of (edge, face that leads to the next edge). Face `recut` is cut the other way."""
    following: dict[_Edge, tuple[_Edge, int]] = {}
    for face in range(6):
        loop = _face_corners(face)
        sides = [(a, b) for a, b in zip(loop, loop[1:] + loop[:1], strict=True) if (case >> a ^ case >> b) & 1]
        for place, (a, b) in enumerate(sides):
            if case >> b & 1:
                following[_edge(a, b)] = _edge(*sides[(place + (1 if face == recut else -1)) % len(sides)]), face
    patches = []
    while following:
        edge, patch = min(following), []
        while edge in following:
            successor, face = following.pop(edge)
            patch.append((edge, face))
            edge = successor
        patches.append(patch)
    return patches


def _corner(case: int, edge: _Edge) -> int:
    """Return which corner of the edge's quad this cell is. Quads run counter-clockwise from their lowest cell."""
    start, axis = edge
    u, v = (int(not start & _AXIS_BITS[(axis + turn) % 3]) for turn in (1, 2))
    return [(0, 0), (1, 0), (1, 1), (0, 1)].index((u, v) if case >> start & 1 else (v, u))


def _records(case: int, loop: list[_Edge]) -> Iterator[tuple[Any, ...]]:
    """Yield the fields of a `Record` for each edge of a patch."""
    corners, weight = [_corner(case, edge) for edge in loop], 1 / len(loop)
    for place, (low, axis) in enumerate(loop):
        inside = low if case >> low & 1 else low + _AXIS_BITS[axis]
        start, run = [weight * bool(inside & each) for each in _AXIS_BITS], [0.0] * 3
        run[axis] = weight if inside == low else -weight
        side = corners[place] if corners[place] < 2 else corners[place - 1] - 1
        yield int(f"{low:b}", 16), axis, corners[place], side, place + 1 == len(loop), start, run


@cache
def build_table() -> tuple[np.ndarray, np.ndarray]:
    """Return the 512 cases, and the records of them all."""
    cases = np.zeros(512, Case.numpy_dtype())
    records: list[Any] = []
    for case in range(256):
        plain = _patches(case, None)
        faces = [[face for _, face in patch] for patch in plain]
        twice = next((face for loop in faces for face in loop if loop.count(face) == 2), -1)
        for row, patches in [(case, plain)] + ([(case + 256, _patches(case, twice))] if twice >= 0 else []):
            cases[row] = len(records), sum(map(len, patches)), len(patches), twice
            records += [record for patch in patches for record in _records(case, [edge for edge, _ in patch])]
    return cases, np.array(records, Record.numpy_dtype())
