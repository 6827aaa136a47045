"""Divide clean faces into parts, cap their holes, and measure each part with its caps."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import warp as wp

from ...kernels.mesh.excerpts import Excerpt
from ...kernels.mesh.measures import Moments, measure
from ...kernels.mesh.sectors import DROPPED, FLIPPED_SOLID, SHEET, SOLID, Sectors, find_sectors, regrouped
from ...kernels.mesh.vertices import Vertices
from ...kernels.mesh.weld import weld_vertices
from .cleanup import CleanFaces
from .cracks import COINCIDENT, SMALLEST_BIN
from .holes import Holes, cap_holes
from .parts import Parts, find_parts

_SMALLEST_PART = 1e-9  # In square voxels. A part with no more area is dropped.
_SMALLEST_HOLE = 1e-3  # In square voxels. A loop with no more area is a seam.
_FLAT = 0.05  # In voxels. A closed part that is thinner on average is a sheet with two sides.
_INWARD = 0.1  # The share of its area by which a part's inward faces must exceed the others, for it to face inward.


@dataclass(frozen=True)
class Model:
    """Faces in parts, with a flat cap on every hole. The properties have an entry for each part unless they say so.

    The faces stay on the device. The holes use the numbers of the `excerpt`, which has all the rims and junctions.
    """

    vertices: Vertices
    faces: wp.array
    sectors: Sectors
    sector_parts: Parts
    parts: Parts  # Of the excerpt's faces.
    sums: Moments  # Of each part's own faces, once they wind one way.
    holes: Holes

    @property
    def excerpt(self) -> Excerpt:
        """Its twins are `OPEN` also where two parts were split."""
        return self.sectors.excerpt

    @cached_property
    def on_host(self) -> tuple[np.ndarray, Parts]:
        """All the faces and their parts, for the few models that need that."""
        if self.excerpt.face_numbers is None:
            return self.excerpt.faces, self.parts
        faces, sectors = self.vertices.read(self.faces, self.sectors.labels)
        return faces, self.sector_parts.take(sectors)

    def gathered(
        self,
        is_solid: np.ndarray,
        signs: np.ndarray,
        caps: np.ndarray,
        is_sheet: np.ndarray | None = None,
        with_sectors: bool = False,
    ) -> "tuple[wp.array, wp.array | None]":
        """Return on the device the faces of some parts, wound by `signs`, then `caps`, then the faces of sheets."""
        parts, is_sheet = self.sector_parts, np.zeros_like(is_solid) if is_sheet is None else is_sheet
        solids = np.where(parts.signs == signs.take(parts.labels), SOLID, FLIPPED_SOLID)
        fates = np.where(is_solid.take(parts.labels), solids, np.where(is_sheet, SHEET, DROPPED).take(parts.labels))
        count = int(self.sums.faces @ (is_solid | is_sheet)) + len(caps)
        return regrouped(self.faces, self.sectors, fates, caps, count, with_sectors)

    @cached_property
    def volumes(self) -> np.ndarray:
        """The signed volume, with the caps."""
        return self.sums.volume + np.bincount(self.holes.parts, self.holes.sums.volume, self.parts.count)

    @cached_property
    def outward_signs(self) -> np.ndarray:
        """The sign that makes the volume positive."""
        return np.where(self.volumes < 0, -1, 1).astype(np.int8)

    @cached_property
    def outward_area(self) -> np.ndarray:
        """The area that was given facing outward, less the area that was given facing inward."""
        return self.sums.agreement * self.outward_signs

    @cached_property
    def is_inward(self) -> np.ndarray:
        return self.outward_area < -_INWARD * self.sums.area

    @cached_property
    def hole_parts(self) -> np.ndarray:
        """The part of each loop that has some area."""
        return self.holes.parts[self.holes.sums.area > _SMALLEST_HOLE]

    @cached_property
    def has_holes(self) -> np.ndarray:
        return np.bincount(self.hole_parts, minlength=self.parts.count) > 0

    @cached_property
    def has_area(self) -> np.ndarray:
        return self.sums.area > _SMALLEST_PART

    @cached_property
    def is_flat(self) -> np.ndarray:
        """Whether it has area, but encloses next to nothing even with its caps."""
        return self.has_area & (2 * abs(self.volumes) < _FLAT * self.sums.area)

    @cached_property
    def has_volume(self) -> np.ndarray:
        return self.has_area & ~self.is_flat

    @cached_property
    def boxes(self) -> np.ndarray:
        """(2, parts, 3): the low and then the high corners."""
        return self.sums.boxes


def build_model(vertices: Vertices, clean: CleanFaces) -> Model:
    """Return the model of at least one face."""
    sectors = find_sectors(vertices, clean.faces, clean.twins)
    sums = measure(vertices, clean.faces, sectors.labels, sectors.count, clean.windings)
    found, excerpt = find_parts(sectors, sums), sectors.excerpt
    if sectors.count > 1:
        sums = sums.merged(found.labels, found.signs, found.count)
    parts = found.take(excerpt.labels)
    holes = cap_holes(excerpt.positions, excerpt.faces, parts, np.flatnonzero(excerpt.twins < 0))
    return Model(vertices, clean.faces, sectors, found, parts, sums, holes)


def weld_two_sided(model: Model) -> np.ndarray | None:
    """Return the faces with the two sides of each closed, flat part welded together, or None if nothing welds.

    Such a part is one open surface given twice. Once welded, its faces are duplicates, and repair can start again.
    """
    is_two_sided = model.is_flat & ~model.has_holes
    if not is_two_sided.any():
        return None
    positions, (faces, parts) = model.vertices.positions, model.on_host
    vertices = np.unique(faces[is_two_sided[parts.labels]])
    moves = np.arange(len(positions), dtype=np.int32)
    moves[vertices] = weld_vertices(positions, vertices, np.full(len(vertices), COINCIDENT), SMALLEST_BIN)
    return moves[faces] if (moves[vertices] != vertices).any() else None
