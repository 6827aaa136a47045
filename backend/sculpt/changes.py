"""Find what a remesh changed, and take back any of it.

A *change* is a connected set of faces that the source lost, with the new ones in their place. Both have the same border
of kept faces, so either can stand there, whatever becomes of the other changes.
"""

from dataclasses import replace

import numpy as np
import warp as wp

from ...kernels.core.arrays import read_back, upload
from ...kernels.mesh.connectivity import connected_components
from ...kernels.output.closest_triangles import closest_triangles
from ..geometry.positions import find_positions
from .polygon_list import PolygonList


class Changes:
    """How `result` differs from `source`, of whose polygons it was made from those that are `is_given`."""

    def __init__(self, source: PolygonList, result: PolygonList, is_given: np.ndarray) -> None:
        self._source, self._result = source, result
        positions = np.concatenate([source.positions, result.positions])
        self._numbers = find_positions(positions, positions)
        old = replace(source.renumbered(self._numbers), positions=positions)
        new = replace(result.renumbered(self._numbers[len(source.positions) :]), positions=positions)
        self._old, self._new = old, new
        self.is_lost, self._is_added = ~np.isin(old.keys(), new.keys()), ~np.isin(new.keys(), old.keys())

        self._parts = old.parts()
        links = [self._links_to_nearest(is_given & ~np.isin(self._parts, self._parts[~self.is_lost]), is_given)]
        for mesh, is_changed in (old, self.is_lost), (new, self._is_added):
            corners = np.flatnonzero(is_changed[mesh.owners])
            links.append(mesh.corners[np.stack([corners, mesh.following[corners]])])
        labels = connected_components(len(positions), *np.concatenate(links, axis=1))
        self._old_labels, self._new_labels = (labels[each.corners[each.starts]] for each in (old, new))

    def sharing_with(self, is_marked: np.ndarray) -> np.ndarray:
        """Return the source's polygons that were lost in the same change as a marked one."""
        return self.is_lost & np.isin(self._old_labels, self._old_labels[is_marked & self.is_lost])

    def faults(self) -> np.ndarray:
        """Return the lost polygons that cross, or that border a hole or a non-manifold edge."""
        is_faulty = self._old.crossing(self.is_lost)
        is_around = self._old.has_corner(self._old.uses(self.is_lost)[self._old.corners])
        if is_around.any():
            around = self._old.only(is_around)
            is_faulty[is_around] |= around.has_corner(around.bad_edges())
        return is_faulty & self.is_lost

    def holes_beside(self, is_marked: np.ndarray) -> int:
        """Count the source's holes whose rims have a marked polygon."""
        old = self._old
        rims = np.flatnonzero(old.bad_edges())
        ends = old.corners[rims], old.corners[old.following[rims]]
        labels = connected_components(len(old.positions), *ends)
        return len(np.unique(labels[ends[0][is_marked[old.owners[rims]]]]))

    def reverted(self, is_restored: np.ndarray, *, is_inside_out: bool) -> PolygonList:
        """Return the result without the changes in which those polygons were lost.

        They are wound as the kept ones of their part are. If there are none, they are flipped if `is_inside_out`.
        """
        old, new, count = self._old, self._new, len(self._numbers)
        is_turned = ~np.isin(old.keys(with_winding=True), new.keys(with_winding=True))
        votes = np.bincount(self._parts, np.where(is_turned, 1, -1) * ~self.is_lost)[self._parts]
        restored = self._source.flipped(np.where(votes, votes > 0, is_inside_out)).only(is_restored)
        stays = ~(self._is_added & np.isin(self._new_labels, self._old_labels[is_restored]))

        # Restored polygons share the vertices of kept ones, and otherwise have their own, even where two coincide.
        first = len(self._result.positions)
        shared, kept_vertices = np.full(count, -1), np.flatnonzero(self._result.uses(~self._is_added))
        shared[self._numbers[count - first + kept_vertices]] = kept_vertices
        shared = shared[self._numbers[: count - first]]
        numbers = np.concatenate([np.arange(first), np.where(shared < 0, np.arange(first, count), shared)])
        return self._result.only(stays).followed_by(restored).renumbered(numbers)

    def _links_to_nearest(self, is_unlinked: np.ndarray, is_given: np.ndarray) -> np.ndarray:
        """Return pairs [2, n] of a new vertex and one of the nearest polygon, where that is `is_unlinked`.

        A part that was lost as a whole has no border by which to know what took its place.
        """
        old, vertices = self._old, np.flatnonzero(self._new.uses(self._is_added))
        if not (is_unlinked.any() and len(vertices)):
            return np.empty((2, 0), int)
        corners = old.triangles[(self.is_lost & is_given)[old.owners[old.triangles[:, 0]]]]
        found = closest_triangles(old.positions, old.corners[corners], upload(old.positions[vertices], wp.vec3))
        nearest = corners[read_back(found), 0]
        return np.stack([vertices, old.corners[nearest]])[:, is_unlinked[old.owners[nearest]]]
