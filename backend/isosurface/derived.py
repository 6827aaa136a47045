"""Isosurfaces that tools make from others."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import warp as wp

from ...kernels.core.arrays import read_back
from ...kernels.distance.hermite import HermiteData, complete_normals, inherited_hermite, offset_hermite
from ...kernels.distance.miters import MITER_LIMIT
from ...kernels.distance.provenance import match_crossings, nearest_crossings
from ...kernels.grid.band import Band, zero_crossings
from ...kernels.grid.crossings import Crossings
from ...kernels.voxelize.specks import flipped_specks
from ..cache import Held, reachable, total_bytes
from .history import History
from .isosurface import Isosurface
from .provenance import NO_SOURCE, SourceFaces

# A history is summed up once it has more generations than this,
_MOST_GENERATIONS = 100
# or holds both this much memory and this many times that of its isosurface with a BVH.
_SMALL_HISTORY_BYTES = 256 << 20
_LARGE_HISTORY_RATIO = 16


class Derived(History):
    """Made from `parents`, none of them empty. With a `distance`, it is an offset of the one parent."""

    def __init__(self, parents: Iterable[Isosurface], distance: float = 0) -> None:
        self.parents = tuple(each for each in parents if each.faces)
        self.distance = distance
        self.generation = 1 + max((each.history.generation for each in self.parents), default=0)
        self._sources = {serial: own for each in self.parents for serial, own in each.history.sources.items()}

    @property
    def sources(self) -> Mapping[int, SourceFaces]:
        return self._sources

    @property
    def parts(self) -> Iterable[Held]:
        return self.parents

    def hermite(self, crossings: Crossings) -> HermiteData:
        if self.distance:
            (parent,) = self.parents
            return offset_hermite(crossings, parent.bvh, parent.hermite, self.distance)
        # Beside a seam, the result's own quads say little about either side.
        has_seams = len(self.parents) > 1
        known = [
            complete_normals(each.crossings, each.hermite) if has_seams and not each.history.is_exact else each.hermite
            for each in self.parents
        ]
        return inherited_hermite(crossings, [each.crossings for each in self.parents], known)

    def source_triangles(self, crossings: Crossings) -> np.ndarray:
        if not self.sources:
            return super().source_triangles(crossings)
        found = None if self.distance else match_crossings(crossings, [each.crossings for each in self.parents])
        if len(self.parents) == 1 and (found is None or read_back(found).min(initial=0) < 0):
            found = nearest_crossings(crossings, self.parents[0].bvh, self.distance, found)
        return np.concatenate([*(each.source_triangles for each in self.parents), [NO_SOURCE]]).take(read_back(found))


class Mitered(Derived):
    """An offset that keeps the edges of its parent sharp. `planes` lists those that meet near each parent crossing."""

    def __init__(self, parent: Isosurface, distance: float, planes: wp.array) -> None:
        super().__init__([parent], MITER_LIMIT * distance)  # As far as it may lie from the parent.
        self._planes = planes

    @property
    def own_bytes(self) -> int:
        return self._planes.capacity

    def hermite(self, crossings: Crossings) -> HermiteData:
        (parent,) = self.parents
        return offset_hermite(crossings, parent.bvh, parent.hermite, self.distance / MITER_LIMIT, self._planes)


class Retraced(Derived):
    """The second parent, with the provenance of the first one's nearest crossings in place of its own.

    A surface that moved out and back passes through creases, at which its own provenance picks either side at random.
    """

    def hermite(self, crossings: Crossings) -> HermiteData:
        return self.parents[1].hermite

    def source_triangles(self, crossings: Crossings) -> np.ndarray:
        return Derived(self.parents[:1]).source_triangles(crossings)


@dataclass(frozen=True, eq=False)
class Summary(History):
    """All that a derived history could be asked for, so that a long chain of steps does not hold its whole past."""

    _sources: Mapping[int, SourceFaces]
    _hermite: HermiteData
    _source_triangles: np.ndarray

    @property
    def sources(self) -> Mapping[int, SourceFaces]:
        return self._sources

    def hermite(self, crossings: Crossings) -> HermiteData:
        return self._hermite

    def source_triangles(self, crossings: Crossings) -> np.ndarray:
        return self._source_triangles


def derive(crossings: Crossings, *parents: Isosurface, distance: float = 0) -> Isosurface:
    """Return the isosurface with these crossings that was made from `parents`, or is their offset by `distance`."""
    if not any(each.faces for each in parents):
        return Isosurface(crossings, History())
    surface = Isosurface(crossings, Derived(parents, distance))
    most_bytes = max(_LARGE_HISTORY_RATIO * surface.own_bytes, _SMALL_HISTORY_BYTES)
    is_long = surface.history.generation > _MOST_GENERATIONS or total_bytes(reachable(surface, set())) > most_bytes
    if surface.faces and is_long:
        surface.history = Summary(surface.history.sources, surface.hermite, surface.source_triangles)
    return surface


def retraced(changed: Isosurface, original: Isosurface) -> Isosurface:
    """Return `changed`, with each crossing descending from the nearest one of the `original`."""
    return Isosurface(changed.crossings, Retraced((original, changed))) if changed.faces else changed


def from_band(
    band: Band, *parent: Isosurface, distance: float = 0, crumbs: bool = False, bubbles: bool = False
) -> Isosurface:
    """Return the zero isosurface of a band, without the kinds of speck named."""
    if crumbs or bubbles:  # That only takes crossings away, so the values may keep their signs.
        band = replace(band, grid=flipped_specks(band.grid, crumbs=crumbs, bubbles=bubbles)[0])
    return derive(zero_crossings(band), *parent, distance=distance)
