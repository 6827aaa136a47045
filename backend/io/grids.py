"""The grids of a volume file, whatever its format."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

GRID_NAME = "surface"  # Of the level sets that we write.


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
