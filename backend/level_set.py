"""The public level set."""

import math
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import warp as wp

from ..kernels import lookup
from ..kernels.arrays import read_back, upload
from ..kernels.band import Band, surface_of
from ..kernels.binning import MAX_COORDINATE
from ..kernels.launch import threads
from ..kernels.mesher import build_quads, volume_and_area
from ..kernels.surface import Surface
from . import nanovdb
from .devices import choose_device, run_with_fallback
from .errors import VoxelsmithError
from .files import replacing
from .lattice import Lattice
from .limits import BAND_BYTES, Estimate, require_fit
from .mesh import QuadMesh, as_points, source_mesh
from .report import Repairs, stage
from .solid import Solid, make_solid
from .vdb import write_vdb

HALF_WIDTH = 3.0
MAX_OFFSET = 16
DeviceName = str | wp.Device | None


class LevelSet:
    """An immutable narrow-band signed distance field: negative inside, in scene units.

    Make one with a `from_` method or `load`. Refusals raise `VoxelsmithError`.
    """

    def __init__(self, shape: Solid | Band, lattice: Lattice, repairs: Repairs = Repairs()) -> None:  # noqa: B008
        self._shape, self._lattice, self._repairs = shape, lattice, repairs

    @classmethod
    def from_mesh(
        cls, vertices: Any, faces: Any, voxel_size: float, *, surfaces: str = "auto", device: DeviceName = None
    ) -> "LevelSet":
        """Make the solid that a mesh stands for, repairing the mesh as needed.

        Args:
            vertices: Positions, (n, 3).
            faces: Triangles (m, 3) or quads (m, 4).
            voxel_size: The distance between samples.
            surfaces: What an open part is: a "solid" with holes, a "sheet", or "auto" to decide for each.
            device: "cpu", "cuda" or "cuda:N". By default a GPU if there is one.
        """
        choose_device(device)
        mesh = source_mesh(vertices, faces)

        def convert(chosen: wp.Device) -> "LevelSet":
            level_set = cls(*make_solid(mesh, voxel_size, surfaces, BAND_BYTES, chosen))
            _ = level_set._band  # Now, while a failing GPU can still hand the job to the CPU.
            return level_set

        return run_with_fallback(convert, device)[0]

    @classmethod
    def from_volume(cls, volume: wp.Volume) -> "LevelSet":
        """Copy a float `warp.Volume` of signed distances, on its own lattice and device."""
        with threads():
            return cls(*nanovdb.from_volume(volume, HALF_WIDTH))

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, device: DeviceName = None) -> "LevelSet":
        """Read the first grid of a .nvdb file."""
        return cls.from_volume(nanovdb.load_volume(Path(path), choose_device(device)[0]))

    @property
    def voxel_size(self) -> float:
        return self._lattice.voxel_size

    @property
    def half_width(self) -> float:
        """How many voxels the band reaches to each side."""
        return self._shape.width if isinstance(self._shape, Band) else HALF_WIDTH

    @property
    def repairs(self) -> Repairs:
        """What it took to make the source mesh a solid."""
        return self._repairs

    @property
    def device(self) -> wp.Device:
        return self._surface[0].masks.device

    @cached_property
    def _band(self) -> Band:
        return self._shape if isinstance(self._shape, Band) else self._shape.band(HALF_WIDTH)

    @cached_property
    def _surface(self) -> Surface:
        return surface_of(self._shape) if isinstance(self._shape, Band) else self._shape.surface

    def offset(self, distance: float) -> "LevelSet":
        """Move the surface outward by `distance`, or inward if that is negative."""
        level = distance / self.voxel_size
        if not math.isfinite(level) or abs(level) > MAX_OFFSET + 1e-6:
            raise VoxelsmithError(f"An offset of {distance:.4g} is {level:.3g} voxels, and the limit is {MAX_OFFSET}")
        if level == 0:
            return self
        faces = len(self._surface[1].shares)
        require_fit(Estimate(self.voxel_size, 0, faces, bytes_per_face=BAND_BYTES * (2 + abs(level) / 3)), self.device)
        with threads():
            solid = Solid.from_band(self._shape) if isinstance(self._shape, Band) else self._shape
            result = LevelSet(solid.band(self.half_width, level), self._lattice, self._repairs)
            if len(result._surface[1].shares) == 0:
                raise VoxelsmithError("The result is empty")
        return result

    def sample(self, points: Any, *, gradients: bool = False) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Interpolate values at `points`, (n, 3), and with `gradients` give those too.

        Beyond the band the value is plus or minus its width. A point that is not finite gives NaN.
        """
        positions = self._lattice.to_voxels(as_points(points, "points"))
        clipped = np.nan_to_num(positions).clip(-MAX_COORDINATE - 512, MAX_COORDINATE + 512)
        results = read_back(lookup.sample(self._band, upload(clipped, wp.vec3d, self.device)))
        results = np.where(np.isfinite(positions).all(axis=1, keepdims=True), results, np.float32("nan"))
        values = results[:, 3] * np.float32(self.voxel_size)
        return (values, results[:, :3]) if gradients else values

    def to_quads(self) -> QuadMesh:
        """Give the surface in the arrays that Blender stores, which are read-only."""
        with threads(), stage("meshing"):
            quads = build_quads(self._surface, self.voxel_size)
            arrays = map(read_back, (quads.positions, quads.corner_vertices, quads.corner_edges, quads.edge_vertices))
            return QuadMesh(self._lattice.zero, *arrays, *volume_and_area(quads))

    def to_mesh(self) -> tuple[np.ndarray, np.ndarray]:
        """Give a closed, manifold, outward mesh: vertices (n, 3) and quads (m, 4).

        Vertices are float32, or float64 where the shape is too far from the origin for that.
        """
        mesh = self.to_quads()
        vertices = mesh.positions + mesh.origin if mesh.origin.any() else mesh.positions.copy()
        return vertices, mesh.corner_vertices.reshape(-1, 4).copy()

    def to_volume(self, device: DeviceName = None) -> wp.Volume:
        """Give a float `warp.Volume`, by default on this level set's device."""
        with threads():
            return nanovdb.to_volume(self._band, self._lattice, choose_device(device or self.device)[0])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .vdb or .nvdb file, whole or not at all."""
        suffix = Path(path).suffix.lower()
        if suffix not in (".vdb", ".nvdb"):
            raise VoxelsmithError(f"Cannot write {path}: a level set is saved as .vdb or .nvdb")
        with threads(), replacing(Path(path)) as draft:
            band = self._band
            with stage("writing the volume"):
                if suffix == ".vdb":
                    write_vdb(band, self._lattice, draft)
                else:
                    self.to_volume().save_to_nvdb(draft)
