"""The grids of a volume file, whatever its format."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...kernels.grid.grid import Grid

GRID_NAME, DENSITY = "surface", "density"  # Of the level sets and the fogs that we write.
IS_EMPTY = "is empty"  # The one fault of a grid that a frame of an animation may have.
IS_COLOR = "is_color"  # The metadata by which a vector grid comes back as a color attribute.


@dataclass(frozen=True)
class AttributeGrid:
    """An attribute to write, in every sample of some leaves."""

    name: str
    leaves: Grid  # With no sample inside.
    sites: np.ndarray  # [leaf, sample]: the row of `values`.
    values: np.ndarray  # [site] or [site, 3].
    is_colour: bool


@dataclass(frozen=True)
class FloatGrid:
    """One grid of a file, whatever the format."""

    name: str
    is_level_set: bool  # As it says itself, or else by having negative values.
    background: float
    largest: float
    matrix: np.ndarray  # From sample numbers to space, 4 x 4.
    # Given a level, the sorted coordinates of leaves that cover that level's surface and its band, and their values.
    read: Callable[[float], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class UnusableGrid:
    name: str
    fault: str


Candidate = FloatGrid | UnusableGrid
