"""Sort the parts of a model into groups that lie far apart, and tell the model from crumbs far off."""

import numpy as np

from ...kernels.mesh.measures import moments
from .source_mesh import SourceMesh

_FAR = 0.25  # A gap this large a share of the whole's longest side parts two groups.
_CRUMBS = 0.01  # The share of the area that may be left out of a model's size,
_STRETCH = 1.5  # where it makes the longest side this many times as long.
_SAMPLED_FACES = 300
_BINS = 16  # Along the longest side.


def clusters(boxes: np.ndarray, members: np.ndarray) -> list[np.ndarray]:
    """Split `members`, which index the lowest and highest corners in `boxes`, at every far gap along an axis."""
    found, waiting = [], [members]
    while waiting:
        members = waiting.pop()
        low, high = boxes[:, members]
        far = _FAR * (high.max(axis=0) - low.min(axis=0)).max()
        for axis in range(3):
            order = np.argsort(low[:, axis])
            gaps = low[order[1:], axis] - np.maximum.accumulate(high[order[:-1], axis])
            if len(cuts := np.flatnonzero(gaps > far)):
                waiting += np.split(members[order], cuts + 1)
                break
        else:
            found.append(members)
    return found


def box_without_crumbs(mesh: SourceMesh) -> np.ndarray | None:
    """Return the lowest and highest corner of a mesh without its far crumbs, or None if it has none."""
    if not _may_have_crumbs(mesh):
        return None
    positions, faces, box = mesh.vertices.astype(float), mesh.faces, np.array([mesh.low, mesh.high])
    while True:  # Nearer crumbs show only once the farther ones are gone.
        cells = ((positions - box[0]) * ((_BINS - 0.5) / np.ptp(box, axis=0).max())).astype(np.int32)
        labels = (cells @ np.array([_BINS**2, _BINS, 1], np.int32)).take(faces[:, 0])
        sums = moments(positions, faces, labels, _BINS**3)
        boxes, areas = sums.boxes, sums.area
        groups = sorted(
            clusters(boxes, np.flatnonzero(np.isfinite(boxes[0, :, 0]))), key=lambda each: areas[each].sum()
        )
        crumbs = np.count_nonzero(np.cumsum([areas[each].sum() for each in groups]) < _CRUMBS * areas.sum())
        if crumbs == 0:
            return box if _STRETCH * np.ptp(box, axis=0).max() < mesh.longest_side else None
        kept = np.concatenate(groups[crumbs:])
        faces, box = faces[np.isin(labels, kept)], np.array([boxes[0, kept].min(axis=0), boxes[1, kept].max(axis=0)])


def _may_have_crumbs(mesh: SourceMesh) -> bool:
    """Tell from a sample whether nearly all the area lies in a short stretch, so that most meshes pay nothing."""
    corners = mesh.vertices.take(mesh.faces[:: len(mesh.faces) // _SAMPLED_FACES + 1].T, axis=0).astype(float)
    u, v = corners[1:] - corners[0]
    areas = np.sqrt(abs((u * u).sum(axis=1) * (v * v).sum(axis=1) - (u * v).sum(axis=1) ** 2))
    along = corners[:, :, (mesh.high - mesh.low).argmax()].ravel()
    order = along.argsort()
    running = areas.take(order, mode="wrap").cumsum()
    low, high = along[order[running.searchsorted(running[-1] * np.array([_CRUMBS, 1 - _CRUMBS]))]]
    return _STRETCH * (high - low) < mesh.longest_side
