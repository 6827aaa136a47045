"""What conversion returns, and each step passes on."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import warp as wp

from ...kernels.core.arrays import read_back, upload
from ...kernels.grid.band import Band
from ...kernels.grid.sample import sample
from ...kernels.spatial.fixed_point import MAX_COORDINATE
from ..cache import Held
from ..errors import EmptyError
from ..geometry.lattice import Lattice
from ..geometry.meshes import OutputMesh
from ..isosurface.isosurface import Isosurface
from ..meshing.quads import MeshOptions, to_mesh
from ..recipe.steps import HALF_WIDTH
from ..runtime.budget import require_fit
from ..runtime.memory_model import HELD_BAND_LEAF_BYTES, Estimate, meshing_bytes
from ..runtime.progress import stage
from ..runtime.report import Repairs

_BEYOND = 512  # Voxels past the largest coordinate, where no band reaches and numbers still fit.


@dataclass(frozen=True, eq=False)
class StepResult(Held):
    """An isosurface on its lattice, with the band that a volume made from it stores."""

    surface: Isosurface
    lattice: Lattice
    half_width: float = HALF_WIDTH
    repairs: Repairs = field(default_factory=Repairs)
    # Values that came from outside, or a solver's, in place of the isosurface's own distances.
    values: Band | Callable[[], Band] | None = None
    keeps_exterior: bool = False  # Whether a step has asked for a mesh with the sources' faces.
    # In Python, where `sharp` is asked for only later: the same steps with mitered clearances, if any had one.
    replay: Callable[[], "StepResult"] | None = None

    @property
    def mitered(self) -> "StepResult":
        return self.replay() if self.replay else self

    @cached_property
    def band(self) -> Band:
        return self.values() if callable(self.values) else self.values or self.surface.band(self.half_width)

    @property
    def own_bytes(self) -> int:
        band = vars(self).get("band", self.values)
        return HELD_BAND_LEAF_BYTES * band.grid.count if isinstance(band, Band) else 0

    @property
    def parts(self) -> Iterable[Held]:
        return (self.surface,)

    def shed(self) -> None:
        vars(self).pop("band", None)

    def require_solid(self) -> "StepResult":
        if self.surface.faces == 0:
            raise EmptyError("The result is empty")
        return self

    def with_surface(self, surface: Isosurface, **counts: Any) -> "StepResult":
        """Return the result of a tool, with `counts` added to the repairs. Raises if nothing is left."""
        if surface is self.surface:
            return self
        return StepResult(surface, self.lattice, self.half_width, self.repairs + Repairs(**counts)).require_solid()

    def sample(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Interpolate the band's values and gradients at points in scene units. One that is not finite gives NaN."""
        positions = self.lattice.to_voxels(points)
        clipped = np.nan_to_num(positions).clip(-MAX_COORDINATE - _BEYOND, MAX_COORDINATE + _BEYOND)
        found = read_back(sample(self.band, upload(clipped, wp.vec3d, self.surface.device)))
        found = np.where(np.isfinite(positions).all(axis=1, keepdims=True), found, np.float32("nan"))
        return found[:, 3] * np.float32(self.lattice.voxel_size), found[:, :3]

    def to_mesh(self, options: MeshOptions) -> OutputMesh:
        mesh = self._meshed(options)
        if not options.thickness:
            return mesh
        from ..printing.thickness import with_thickness  # Late, since few jobs need its kernels.

        with stage("thickness"):
            return with_thickness(mesh)

    def _meshed(self, options: MeshOptions) -> OutputMesh:
        keeps = options.keep_source or self.keeps_exterior
        added = meshing_bytes(options.sharp, bool(options.tolerance or options.max_faces), keeps)
        triangles = keeps * sum(len(each.geometry.faces) for each in self.surface.history.sources.values())
        require_fit(
            Estimate(self.lattice.voxel_size, self.surface.faces, added, triangles=triangles), self.surface.device
        )
        with stage("meshing"):
            if keeps:
                from ..splice.keep import keeping_source  # Late, since few jobs need its kernels.

                return keeping_source(self.surface, self.lattice, options, counts_kept=not options.keep_source)
            return to_mesh(self.surface, self.lattice, options)
