"""What an isosurface was made from. Sharp edges and attributes are found from that, once they are asked for."""

from collections.abc import Iterable, Mapping

import numpy as np

from ...kernels.distance.hermite import HermiteData, inherited_hermite
from ...kernels.grid.band import Band
from ...kernels.grid.crossings import Crossings
from ..cache import Held
from .provenance import NO_SOURCE, SourceFaces


class History(Held):
    """This base stands for values that came from outside, of which only the crossings are known."""

    generation = 0  # The longest chain of isosurfaces behind this one.

    @property
    def is_exact(self) -> bool:
        """Whether `exact_band` is there, which knows the sharp edges that lie between the crossings."""
        return False

    @property
    def is_steady(self) -> bool:
        """Whether the values of `exact_band` do not depend on where the leaves happen to lie."""
        return self.is_exact

    @property
    def sources(self) -> Mapping[int, SourceFaces]:
        """The faces that the isosurface descends from, under their serial numbers."""
        return {}

    @property
    def parts(self) -> Iterable[Held]:
        return self.sources.values()

    def exact_band(self, width: float) -> Band:
        raise NotImplementedError

    def hermite(self, crossings: Crossings) -> HermiteData:
        """Return the true surface's plane at each of the isosurface's crossings, where that is known."""
        return inherited_hermite(crossings, [], [])

    def source_triangles(self, crossings: Crossings) -> np.ndarray:
        """Return the triangle among the `sources` behind each crossing, or `NO_SOURCE`."""
        return np.broadcast_to(np.int64(NO_SOURCE), len(crossings.fractions))
