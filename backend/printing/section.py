"""Fill the cut of a plane through a mesh, by scan conversion. It needs no Warp, so Blender's own process can."""

import numpy as np

_ROWS = 2000  # Finer than a screen's.
ROW_OVERLAP = 2  # The height of a row's faces, in rows. Faces that only touched would let single pixels through.


def cut_faces(vertices: np.ndarray, triangles: np.ndarray, axis: int, level: float) -> np.ndarray:
    """Return triangles [n, 3, 3] that cover the solid in the plane where the coordinate `axis` is `level`."""
    starts, ends = _outline(vertices, triangles, axis, level)
    if not len(starts) or not (height := np.ptp(starts[:, 1]) / _ROWS) > 0:
        return np.empty((0, 3, 3))
    bottom = starts[:, 1].min()
    first, last = (np.ceil((each[:, 1] - bottom) / height - 0.5).astype(int).clip(0, _ROWS) for each in (starts, ends))
    counts = abs(last - first)
    owners = np.arange(len(counts)).repeat(counts)
    rows = (np.minimum(first, last) + counts - np.cumsum(counts))[owners] + np.arange(len(owners))
    start, run = starts[owners], (ends - starts)[owners]
    x = start[:, 0] + run[:, 0] * (bottom + (rows + 0.5) * height - start[:, 1]) / run[:, 1]
    order = np.lexsort((x, rows))
    x, rows, turns = x[order], rows[order], np.sign(run[order, 1])
    # Each row counts from zero, so that a hole in the mesh spoils only those that pass through it.
    windings = np.cumsum(turns)
    windings -= (windings - turns)[np.searchsorted(rows, rows)]
    spans = np.flatnonzero((windings[:-1] != 0) & (rows[:-1] == rows[1:]))
    faces = np.full((len(spans), 6, 3), level, float)
    faces[:, :, (axis + 1) % 3] = x[spans[:, None] + (0, 1, 1, 0, 1, 0)]
    faces[:, :, (axis + 2) % 3] = (
        bottom + (rows[spans, None] + 0.5 + np.array([-1, -1, 1, -1, 1, 1]) * ROW_OVERLAP / 2) * height
    )
    return faces.reshape(-1, 3, 3)


def _outline(vertices: np.ndarray, triangles: np.ndarray, axis: int, level: float) -> tuple[np.ndarray, np.ndarray]:
    """Return where the plane enters and leaves each triangle that it cuts, in its two other coordinates."""
    a, b, c = (vertices[:, axis].astype(float) > level).take(triangles).T
    corners = vertices[triangles[(a != b) | (b != c)]].astype(float)
    corners = corners[np.isfinite(corners).all(axis=(1, 2))]
    following = np.roll(corners, -1, axis=1)
    is_over, is_next_over = corners[..., axis] > level, following[..., axis] > level

    def crossings(is_crossed: np.ndarray) -> np.ndarray:
        p, q = corners[is_crossed], following[is_crossed]
        shares = (level - p[:, axis]) / (q[:, axis] - p[:, axis])
        return (p + (q - p) * shares[:, None])[:, [(axis + 1) % 3, (axis + 2) % 3]]

    return crossings(is_over & ~is_next_over), crossings(~is_over & is_next_over)


def fanned(faces: np.ndarray) -> np.ndarray:
    """Return triangles as they are, and quads split along their first diagonal."""
    return faces if faces.shape[1] == 3 else faces[:, (0, 1, 2, 0, 2, 3)].reshape(-1, 3)
