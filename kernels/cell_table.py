"""How the surface passes through a cell, for each of the 256 ways its corners can be signed.

Corner `x * 4 + y * 2 + z` is inside where that bit of the case is set. The surface meets the cell in up
to four *patches*, each a ring of crossed edges, and the dual mesh has one vertex per patch.

On a face with two inside corners diagonally opposite, those stay joined. If a single patch then passes
that face twice in both cells that share it, their two vertices would be joined by two edges, which is not
manifold. Such cells use case + 256, which cuts the face the other way (Wenger, Isosurfaces, 2013).
"""

from functools import cache

import numpy as np

# A record describes one crossed edge of a patch, in these bit fields.
START_SHIFT = 0  # The edge's lower corner, 3 bits.
AXIS_SHIFT = 3  # 2 bits.
CORNER_SHIFT = 5  # Which corner of the edge's quad this cell is, 2 bits.
INSIDE_SHIFT = 7  # Whether the lower end is the inside one.
LAST_SHIFT = 8  # Whether the patch ends here.

# A header describes a case.
RECORDS_SHIFT = 0  # 4 bits.
PATCHES_SHIFT = 4  # 3 bits.
TWICE_SHIFT = 7  # One more than the face, `axis * 2 + side`, that a patch passes twice; 3 bits.

_AXIS_BITS = (4, 2, 1)
_Edge = tuple[int, int]  # Lower corner and axis.


def _face_ring(face: int) -> list[int]:
    """List a face's corners, counter-clockwise as seen from outside the cell."""
    axis, side = divmod(face, 2)
    u, v, base = _AXIS_BITS[(axis + 1) % 3], _AXIS_BITS[(axis + 2) % 3], _AXIS_BITS[axis] * side
    ring = [base, base + u, base + u + v, base + v]
    return ring if side else ring[::-1]


def _edge(a: int, b: int) -> _Edge:
    return min(a, b), _AXIS_BITS.index(a ^ b)


def _patches(case: int, recut: int | None) -> list[list[tuple[_Edge, int]]]:
    """Trace the rings of (edge, face that leads to the next edge)."""
    following: dict[_Edge, tuple[_Edge, int]] = {}
    for face in range(6):
        ring = _face_ring(face)
        sides = [(a, b) for a, b in zip(ring, ring[1:] + ring[:1], strict=True) if (case >> a ^ case >> b) & 1]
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


def _record(case: int, edge: _Edge, last: bool) -> int:
    start, axis = edge
    inside = case >> start & 1
    # An edge on the cell's high side sees the cell below it. Quads run counter-clockwise from the lowest cell.
    u, v = (int(not start & _AXIS_BITS[(axis + turn) % 3]) for turn in (1, 2))
    corner = [(0, 0), (1, 0), (1, 1), (0, 1)].index((u, v) if inside else (v, u))
    return (
        start << START_SHIFT | axis << AXIS_SHIFT | corner << CORNER_SHIFT | inside << INSIDE_SHIFT | last << LAST_SHIFT
    )


@cache
def build_table() -> np.ndarray:
    """Give a row for each of the 512 cases: its header, then its records."""
    table = np.zeros((512, 13), np.int32)
    for case in range(256):
        plain = _patches(case, None)
        faces = [[face for _, face in patch] for patch in plain]
        twice = next((face for ring in faces for face in ring if ring.count(face) == 2), None)
        for row, patches in ((case, plain), (case + 256, plain if twice is None else _patches(case, twice))):
            records = [_record(case, edge, edge == patch[-1][0]) for patch in patches for edge, _ in patch]
            table[row, 1 : 1 + len(records)] = records
            table[row, 0] = len(records) << RECORDS_SHIFT | len(patches) << PATCHES_SHIFT
        table[case, 0] |= (0 if twice is None else twice + 1) << TWICE_SHIFT
    return table
