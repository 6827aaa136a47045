"""Pieces that lie closer together than one isosurface can keep them apart.

They are split by the narrowest kerf that the lattice holds. For a mesh, each then grows back into the kerf, and is
contoured apart from its neighbours.
"""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property, reduce

import numpy as np

from ...kernels.grid.grid import DIFFERENCE, INTERSECTION, UNION
from ..cache import Held
from ..geometry.joining import join_meshes
from ..geometry.lattice import padded
from ..geometry.meshes import OutputMesh
from ..isosurface.derived import retraced
from ..isosurface.isosurface import Isosurface
from ..meshing.quads import MeshOptions
from ..tools import components
from ..tools.csg import combine
from ..tools.offset import offset
from .result import StepResult

_PADDING = 1.2  # Voxels, less than a kerf. The edges of a padded piece, where offsets are least exact, lie in the air.


@dataclass(frozen=True, eq=False)
class Regrowth:
    """The `kerfs` that were taken out of a solid, and by how many voxels they are too wide on each side."""

    uncut: Isosurface
    kerfs: list[Isosurface]
    distance: float

    def grown(self, piece: Isosurface) -> Isosurface:
        if self._taken.faces == 0 or piece.faces == 0:
            return piece
        # Padding stays out of the uncut solid, where it would narrow a drain that a later step has drilled.
        padding = combine(DIFFERENCE, offset(piece, _PADDING), self.uncut, *self.kerfs)
        reach = offset(combine(UNION, piece, padding), self.distance)
        return retraced(combine(INTERSECTION, combine(UNION, piece, self._taken), reach), piece)

    @cached_property
    def _taken(self) -> Isosurface:
        return combine(INTERSECTION, self.uncut, combine(UNION, *self.kerfs))


@dataclass(frozen=True, eq=False)
class CloseFit(StepResult):
    """The result of a split, or of later steps. Its isosurface, and so any volume, has the wide kerfs."""

    regrowths: tuple[Regrowth, ...] = ()

    @staticmethod
    def of(result: StepResult, *regrowths: Regrowth) -> "CloseFit":
        own = {each.name: getattr(result, each.name) for each in fields(StepResult)}
        return CloseFit(**own, regrowths=regrowths)

    @property
    def parts(self) -> Iterable[Held]:
        return self.surface, *(surface for each in self.regrowths for surface in (each.uncut, *each.kerfs))

    def grown(self, piece: Isosurface) -> Isosurface:
        """Return pieces that are not neighbours, at their true size."""
        return reduce(lambda grown, regrowth: regrowth.grown(grown), self.regrowths, piece)

    def _meshed(self, options: MeshOptions) -> OutputMesh:
        pieces = [self.grown(combine(UNION, *group)) for group in _apart(components.split(self.surface))]
        pieces = [each for each in pieces if each.faces]
        total, meshes = sum(each.faces for each in pieces), []
        for piece in pieces:
            budget = options.max_faces and max(options.max_faces * piece.faces // total, 1)
            own = StepResult(piece, self.lattice, keeps_exterior=self.keeps_exterior)
            meshes.append(own.to_mesh(replace(options, max_faces=budget, expects_edits=False, thickness=False)))
        return join_meshes(meshes)


def islands_of(result: StepResult) -> list[StepResult]:
    """Return each connected piece at its true size, largest first."""
    islands = components.split(result.surface)
    return [result.with_surface(result.grown(each) if isinstance(result, CloseFit) else each) for each in islands]


def _apart(islands: list[Isosurface]) -> list[list[Isosurface]]:
    """Sort islands into few groups, in each of which no two come near each other."""
    boxes = np.array([padded(each.bounds, 2 * _PADDING) for each in islands])
    groups = np.zeros(len(islands), int)
    for number, (low, high) in enumerate(boxes):
        is_near = ((boxes[:number, 0] < high) & (boxes[:number, 1] > low)).all(axis=1)
        groups[number] = np.bincount(groups[:number][is_near], minlength=number + 1).argmin()
    return [[islands[number] for number in np.flatnonzero(groups == group)] for group in np.unique(groups)]
