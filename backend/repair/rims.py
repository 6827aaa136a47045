"""Tell from its shape how the rim of a hole came about: by tearing, by a flat cut, by missing sides, or as a hem."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...kernels.mesh.connectivity import half_edge_vertices
from ...kernels.mesh.measures import normalized
from .model import Model
from .parts import directed_edges

# A *heading* is the cosine between a rim's face and its cap: 1 where the surface heads across the hole, 0 where it
# meets the cap squarely, as a tube does, and -1 where it flares away.
_ACROSS = 0.3  # The mean heading above which a surface heads across its hole.
_FLARING = -0.75  # The heading below which an edge flares.
_BRIM = -0.9  # The mean heading below which even a rim in one plane is a hem. A cone's may flare up to this.
_HEM_SHARE = 0.15  # Of a rim's length, which must flare.
_SMOOTH = 0.97  # The cosine of half the turn from one edge to the next. A torn rim zigzags.

_JAGGED = 0.4  # In rim edges: how far deleting whole faces leaves a flat cut from its plane, along the surface.
_WARPED = 0.01  # Likewise for any flat cut, as a share of the hole's width.
_ROUNDING = 1e-3  # Of the hole's width: allowed even where the surface lies in the plane.
_FITS = 6  # Rounds of reweighted least squares.
_CUT_SHARE = 0.55  # Of a rim, which must lie in one plane. Other holes may have notched the rest.
_LINES = 12  # A rim that mostly runs along no more straight lines is the outline of a box's missing sides.
_LINE_STEPS = 300  # To a unit direction and to the hole's width: edges that round alike lie on one line.
_LOWER = (0, 0), (1, 0), (1, 1), (2, 0), (2, 1), (2, 2)  # The distinct entries of a symmetric matrix,
_SYMMETRIC = [0, 1, 3, 1, 2, 4, 3, 4, 5]  # and which of them each of the nine is.


@dataclass(frozen=True)
class Rims:
    """The open edges of some loops, loop by loop and in no order within one.

    Fields have an entry for each edge, and properties one for each loop, unless they say otherwise.
    """

    loops: np.ndarray
    vertices: np.ndarray  # (2, edges): their starts, and then their ends.
    midpoints: np.ndarray
    edges: np.ndarray  # From start to end.
    normals: np.ndarray  # Of their faces.
    spans: np.ndarray  # Twice the area of the cap's triangles at its start.
    directions: np.ndarray  # For each loop, the way that its cap faces.
    widths: np.ndarray  # For each loop, the root of its cap's area.

    @cached_property
    def lengths(self) -> np.ndarray:
        """For each edge."""
        return np.linalg.norm(self.edges, axis=1)

    @cached_property
    def heads_across(self) -> np.ndarray:
        return self.headings > _ACROSS

    @cached_property
    def headings(self) -> np.ndarray:
        return self._mean(self._headings, self.lengths)

    @cached_property
    def flares(self) -> np.ndarray:
        return ~self.heads_across & (self._mean(self._headings < _FLARING, self.lengths) > _HEM_SHARE)

    @cached_property
    def is_flat(self) -> np.ndarray:
        """Whether most of the rim lies in one plane.

        The fit is weighted by the area of the caps, since the ragged stretches of a rim have most of its length.
        """
        loops = self.loops
        planes = self.directions[loops]
        offsets = self._about_mean(self.spans)
        # An edge counts by the area that it sweeps about the middle, in which zigzags cancel.
        sweeps = (np.cross(offsets, self.edges) * planes).sum(axis=1)
        spacings = self._mean(self.lengths, np.ones(len(loops)))
        for _ in range(_FITS):  # Each fit minds less what lay far from the one before.
            slopes = self._mean(np.linalg.norm(np.cross(planes, self.normals), axis=1), self.lengths)
            allowed = slopes * (_JAGGED * spacings + _WARPED * self.widths) + _ROUNDING * self.widths
            misses = abs((offsets * planes).sum(axis=1)) / allowed[loops]
            offsets = self._about_mean(weights := self.spans / (1 + misses * misses))
            spreads = self._means([offsets[:, a] * offsets[:, b] for a, b in _LOWER], weights)[:, _SYMMETRIC]
            planes = np.linalg.eigh(spreads.reshape(-1, 3, 3))[1][:, :, 0][loops]
        return self._mean(misses < 1, sweeps) > _CUT_SHARE

    @cached_property
    def is_outline(self) -> np.ndarray:
        """Whether the rim mostly runs along a few straight lines."""
        tangents = normalized(self.edges)
        offsets = self._about_mean(self.lengths) / self.widths[self.loops, None]
        lines = np.rint(
            _LINE_STEPS * np.hstack([tangents, np.cross(tangents, offsets)])
        )  # Plücker coordinates, rounded.
        numbers = np.unique(np.column_stack([self.loops, lines]), axis=0, return_inverse=True)[1].ravel()
        usual = self._mean(np.bincount(numbers, self.lengths)[numbers], self.lengths)
        return usual * _LINES > np.bincount(self.loops, self.lengths)

    @cached_property
    def is_hem(self) -> np.ndarray:
        """Whether the rim flares as a brim or as cloth does."""
        corners = np.unique(self.vertices, return_inverse=True)[1].ravel()
        sums = np.stack([np.bincount(corners, np.tile(column, 2)) for column in normalized(self.edges).T], axis=1)
        is_smooth = self._mean(np.linalg.norm(sums, axis=1)[corners[: len(self.loops)]] / 2, self.lengths) > _SMOOTH
        return (self.headings < _BRIM) | (self.flares & is_smooth & ~self.is_flat & ~self.is_outline)

    @cached_property
    def _headings(self) -> np.ndarray:
        """For each edge."""
        return (self.normals * self.directions[self.loops]).sum(axis=1)

    def _mean(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the weighted mean of `values` over each loop."""
        return self._means([values], weights)[:, 0]

    def _means(self, columns: Iterable[np.ndarray], weights: np.ndarray) -> np.ndarray:
        """Return the [loop, column] weighted means."""
        totals = np.bincount(self.loops, weights)
        totals[totals == 0] = 1
        return (np.array([np.bincount(self.loops, weights * each) for each in columns]) / totals).T

    def _about_mean(self, weights: np.ndarray) -> np.ndarray:
        """Return each midpoint less the weighted mean of those of its loop."""
        return self.midpoints - self._means(self.midpoints.T, weights)[self.loops]


class RimFinder:
    """Finds the rims of a model's loops, once for each set of loops, so that stages share what was fitted to them."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._found: dict[bytes, Rims] = {}

    def of(self, is_wanted: np.ndarray) -> Rims:
        """Return the rims of the loops that a mask marks, which are numbered anew."""
        if (key := is_wanted.tobytes()) not in self._found:
            self._found[key] = _gather(self._model, is_wanted)
        return self._found[key]


def _gather(model: Model, is_wanted: np.ndarray) -> Rims:
    positions = model.excerpt.positions
    faces = model.excerpt.faces
    holes = model.holes
    picked = np.flatnonzero(np.append(is_wanted, False)[holes.edge_loops])
    picked = picked[np.argsort(holes.edge_loops[picked], kind="stable")]
    vertices = np.array(directed_edges(faces, model.parts.signs, holes.half_edges[picked]))
    starts, ends = positions[vertices]
    caps = holes.caps[is_wanted[holes.cap_loops]]
    a, b, c = positions.take(caps.T, axis=0)
    areas = np.linalg.norm(np.cross(b - a, c - a), axis=1)
    return Rims(
        (np.cumsum(is_wanted) - 1)[holes.edge_loops[picked]],
        vertices,
        (starts + ends) / 2,
        ends - starts,
        normalized(np.cross(ends - starts, positions[half_edge_vertices(faces, holes.half_edges[picked], 2)] - starts)),
        np.bincount(caps.ravel(), areas.repeat(3), len(positions))[vertices[0]],
        normalized(holes.sums.vector_area[is_wanted]),
        np.sqrt(holes.sums.area[is_wanted]),
    )
