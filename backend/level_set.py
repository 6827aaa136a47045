"""The public level set. It checks arguments and converts units; the work is done in `tools`."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, get_args

import numpy as np
import warp as wp

from ..kernels.core.arrays import read_back, upload
from ..kernels.core.launch import threads
from ..kernels.grid import sample
from ..kernels.grid.band import Band
from ..kernels.grid.grid import DIFFERENCE, INTERSECTION, UNION, Grid
from ..kernels.grid.topology import narrowed
from ..kernels.occupancy.orthographic import fill_orthographic
from ..kernels.spatial.fixed_point import MAX_COORDINATE
from .convert import dense
from .convert.from_mesh import make_solid
from .errors import EmptyError, VoxelsmithError, blaming
from .geometry.lattice import Lattice, checked_voxel_size, padded
from .geometry.meshes import Output, QuadMesh
from .geometry.source_mesh import source_mesh
from .io import nanovdb, vdb
from .io.atomic import replacing
from .io.formats import VOLUME_SUFFIXES
from .io.import_volume import ForeignField, read_field
from .isosurface.analytic import primitive_surface, require_finite
from .isosurface.implicit import FieldBody, user_field
from .isosurface.isosurface import Isosurface
from .meshing.exterior import Exterior, kept_exterior
from .meshing.quads import MeshOptions, quad_mesh, to_mesh
from .operands import MARGIN, as_drains, as_mask, as_primitive, as_surface
from .recipe.operands import Surfaces
from .recipe.recipe import HoleShape
from .recipe.steps import MAX_HALF_WIDTH, MAX_ITERATIONS, Destaircase, Infill, Method, Profile
from .repair import Reading
from .runtime.arguments import as_choice, as_count, as_finite_points, as_number, as_points, as_reach
from .runtime.budget import Estimate, require_fit
from .runtime.devices import DeviceName, choose_device, run_with_fallback, threaded
from .runtime.memory_model import BAND_BYTES
from .runtime.progress import stage
from .runtime.report import Repairs
from .tools import components, csg, hollow, morphology, offset, smooth


@dataclass(frozen=True, eq=False, repr=False)
class LevelSet:
    """An immutable narrow-band signed distance field: negative inside, in scene units.

    Make one with a `from_` method or `load`. `half_width` is how many voxels the band reaches to each side,
    and `device` is "cpu", "cuda" or "cuda:N", by default a GPU if there is one. Refusals raise `VoxelsmithError`.
    """

    surface: Isosurface
    lattice: Lattice
    half_width: float = 3.0
    repairs: Repairs = field(default_factory=Repairs)
    _given: Band | None = None  # Values that came from outside, and are read out as they are.
    _solve: Callable[[], Band] | None = None  # Gives the values in place of the body, once they are read.
    _exterior: Exterior | None = None

    def __post_init__(self) -> None:
        if self.surface.faces == 0:
            raise EmptyError("The result is empty")

    @classmethod
    def from_mesh(
        cls,
        vertices: Any,
        faces: Any,
        voxel_size: float,
        *,
        half_width: float = 3.0,
        surfaces: str = "auto",
        holes: str = "auto",
        device: DeviceName = None,
    ) -> "LevelSet":
        """Make the solid that triangles (m, 3) or quads (m, 4) stand for, repairing them as needed.

        `surfaces` says what an open part is: a "solid" with holes, a "sheet", or "auto" to let the model decide.
        `holes` says how they are spanned: "flat", "smooth", or "auto" for smooth except across flat cuts.
        """
        choose_device(device)
        mesh = source_mesh(vertices, faces)
        width = _checked_width(half_width)
        reading = Reading(
            as_choice(surfaces, "surfaces", get_args(Surfaces)), as_choice(holes, "holes", get_args(HoleShape))
        )
        lattice = Lattice.around(mesh.low, mesh.high, checked_voxel_size(voxel_size, mesh.longest_side))

        def convert(chosen: wp.Device) -> "LevelSet":
            solid, repairs = make_solid(mesh, lattice, reading, BAND_BYTES * (0.7 + width / 10), chosen)
            level_set = cls(solid, lattice, width, repairs)
            if chosen.is_cuda:
                _ = level_set._band  # Now, while a failing GPU can still hand the job to the CPU.
            return level_set

        return run_with_fallback(convert, device)[0]

    @classmethod
    def from_shape(
        cls, shape: str, voxel_size: float, *, half_width: float = 3.0, device: DeviceName = None, **settings: Any
    ) -> "LevelSet":
        """Make a "sphere", "box", "cylinder", "capsule" or "torus", with the settings that recipes give it."""
        primitive = as_primitive({"type": shape, **settings}, voxel_size)
        width = _checked_width(half_width)
        require_finite(primitive.box)
        size = checked_voxel_size(voxel_size, primitive.longest_side)
        lattice = Lattice.around(primitive.box[0], primitive.box[1], size)

        def convert(chosen: wp.Device) -> "LevelSet":
            return cls(primitive_surface(primitive, lattice, chosen), lattice, width)

        return run_with_fallback(convert, device)[0]

    @classmethod
    def from_field(
        cls,
        function: Any,
        bounds: Any,
        voxel_size: float,
        *,
        half_width: float = 3.0,
        slope: float = 1.0,
        device: DeviceName = None,
    ) -> "LevelSet":
        """Make the solid in which a function is negative, within `bounds` (lowest corner, highest corner).

        `function` is NumPy from (n, 3) to (n,), or a `warp.func` from `vec3` to `float`. It is evaluated only
        near its zeros, so it must change by no more than `slope` times the distance moved.
        """
        box = as_finite_points(bounds, "bounds", 2)
        width = _checked_width(half_width)
        slope = as_number(slope, "slope", 1)
        if (box[0] >= box[1]).any():
            raise VoxelsmithError(f"Expected bounds from a lowest to a highest corner, got {box.tolist()}")
        lattice = Lattice.around(box[0], box[1], checked_voxel_size(voxel_size, np.ptp(box, axis=0).max()))
        with threads():
            values = user_field(function, lattice)
            chosen = choose_device(device)[0]
            surface = FieldBody(values, lattice.to_voxels(box), chosen, is_exact=False, slope=slope)
        if surface.faces == 0:
            raise VoxelsmithError("The function is nowhere negative within the bounds, or is steeper than `slope`")
        return cls(surface, lattice, width)

    @classmethod
    @threaded
    def from_dense(
        cls,
        values: Any,
        voxel_size: float,
        *,
        origin: Any = (0, 0, 0),
        threshold: float | None = None,
        half_width: float = 3.0,
        device: DeviceName = None,
    ) -> "LevelSet":
        """Take an array indexed [z, y, x], whose first sample is at `origin` (x, y, z).

        Inside is where it is negative, where it is true, or where it is above `threshold` if that is given.
        """
        array = dense.checked_field(values)
        width = _checked_width(half_width)
        size = as_number(voxel_size, "voxel_size", 1e-30)
        lattice = Lattice(size, origin=tuple(as_finite_points(origin, "origin", 1)[0].tolist()))
        threshold = 0.5 if threshold is None and array.dtype == bool else threshold
        signed = array / size if threshold is None else as_number(threshold, "threshold") - array.astype(np.float32)
        if not (signed < 0).any():
            raise VoxelsmithError("No value is negative or above the `threshold` given, so nothing is inside")
        band = dense.from_dense(signed, choose_device(device)[0])
        return cls._from_values(band, lattice, width, keep_values=threshold is None)

    @classmethod
    @threaded
    def from_volume(
        cls, volume: wp.Volume, *, threshold: float | None = None, half_width: float | None = None
    ) -> "LevelSet":
        """Copy a float `warp.Volume`, a level set or a fog, on its own lattice and device."""
        return cls._from_foreign(read_field([nanovdb.candidate(volume)], None, threshold, volume.device), half_width)

    @classmethod
    @threaded
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        grid: str | None = None,
        threshold: float | None = None,
        half_width: float | None = None,
        device: DeviceName = None,
    ) -> "LevelSet":
        """Read a .vdb or .nvdb file: the named `grid`, or else its level set, or else its density.

        A fog is solid above `threshold`, by default a tenth of its densest value.
        """
        chosen = choose_device(device)[0]
        suffix = Path(path).suffix.lower()
        with blaming(f"Cannot read {path}"):
            if suffix not in VOLUME_SUFFIXES:
                raise VoxelsmithError("a volume is a .vdb or .nvdb file")
            candidates = vdb.candidates(Path(path)) if suffix == ".vdb" else nanovdb.candidates(Path(path), chosen)
            return cls._from_foreign(read_field(candidates, grid, threshold, chosen), half_width)

    @classmethod
    def _from_values(cls, band: Band, lattice: Lattice, width: float, keep_values: bool) -> "LevelSet":
        return cls(Isosurface.from_band(band), lattice, width, _given=narrowed(band, width) if keep_values else None)

    @classmethod
    def _from_foreign(cls, found: ForeignField, half_width: float | None) -> "LevelSet":
        width = _checked_width((found.half_width or 3.0) if half_width is None else half_width)
        if lattice := found.lattice:
            return cls._from_values(found.band, lattice, width, keep_values=width <= (found.half_width or 0))
        # A rotated or stretched grid has no lattice of cubes, so it goes by way of a mesh.
        vertices, faces = cls(Isosurface.from_band(found.band), Lattice(1.0, found.shift)).to_mesh()
        linear = found.matrix[:3, :3]
        device = found.band.values.device
        size = np.linalg.norm(linear, axis=0).min()
        return cls.from_mesh(vertices @ linear.T + found.matrix[:3, 3], faces, size, half_width=width, device=device)

    @property
    def voxel_size(self) -> float:
        return self.lattice.voxel_size

    @property
    def device(self) -> wp.Device:
        return self.surface.device

    @property
    def volume(self) -> float:
        return self._measures[0]

    @property
    def area(self) -> float:
        return self._measures[1]

    @cached_property
    def _measures(self) -> tuple[float, float]:
        mesh = self.to_quads()
        return mesh.volume, mesh.area

    @cached_property
    def _band(self) -> Band:
        return self._given or (self._solve() if self._solve else self.surface.band(self.half_width))

    @property
    def bytes(self) -> int:
        """Roughly the memory held now."""
        band = self._given or vars(self).get("_band")
        band_bytes = 2500 * band.grid.count if band else 0
        exterior_bytes = 2 * self.surface.own_bytes if self._exterior else 0
        return self.surface.bytes + band_bytes + exterior_bytes

    def __repr__(self) -> str:
        return f"<LevelSet: voxel size {self.voxel_size:.4g}, {self.surface.faces:,} faces, on {self.device}>"

    def with_surface(self, surface: Isosurface, **counts: Any) -> "LevelSet":
        """Give the result of a step, with `counts` added to the repairs."""
        if surface is self.surface:
            return self
        return LevelSet(surface, self.lattice, self.half_width, self.repairs + Repairs(**counts))

    def _require(self, bands: float, growth: float = 0) -> None:
        faces = max(self.surface.faces, 6 * np.pi * growth * growth)  # No fewer than a ball of that radius has.
        require_fit(Estimate(self.voxel_size, growth, faces, bytes_per_face=bands * BAND_BYTES), self.device)

    def _voxels(self, length: float, name: str, minimum: float = 0, grows: bool = True) -> float:
        """Give a length in voxels, unless growing by it could not fit."""
        voxels = as_number(length, name, minimum * self.voxel_size * (1 - 1e-6)) / self.voxel_size
        self._require(bands=2, growth=max(voxels, 0) if grows else 0)
        return float(np.clip(voxels, -2 * MAX_COORDINATE, 2 * MAX_COORDINATE))

    @threaded
    def offset(self, distance: float, *, mask: Any = None) -> "LevelSet":
        """Move the surface outward by `distance`, or inward if that is negative.

        `mask` limits where: a `LevelSet` or shape to act inside of, (vertices, faces, weights), or a list.
        """
        voxels = self._voxels(distance, "distance", -np.inf)
        if mask is None or voxels == 0:
            return self.with_surface(offset.offset(self.surface, voxels))
        return self.with_surface(offset.masked_offset(self.surface, voxels, as_mask(mask, self)))

    @threaded
    def open(self, distance: float) -> "LevelSet":
        """Remove what a ball of radius `distance` cannot reach from inside."""
        return self.with_surface(offset.opening(self.surface, self._voxels(distance, "distance", grows=False)))

    @threaded
    def close(self, distance: float) -> "LevelSet":
        """Fill what a ball of radius `distance` cannot reach from outside."""
        return self.with_surface(offset.closing(self.surface, self._voxels(distance, "distance")))

    @threaded
    def thicken(self, thickness: float) -> "LevelSet":
        """Give sheets and thin parts at least `thickness`, and leave the rest alone."""
        return self.with_surface(offset.thicken(self.surface, self._voxels(thickness, "thickness")))

    @threaded
    def smooth(self, method: str = "taubin", iterations: int = 5, *, mask: Any = None) -> "LevelSet":
        """Smooth by "taubin", "mean_curvature", "gaussian" or "median". See `offset` for `mask`."""
        method = as_choice(method, "method", get_args(Method))
        iterations = as_count(iterations, "iterations", 0, MAX_ITERATIONS)
        self._require(bands=4)
        weights = None if mask is None else as_mask(mask, self)
        return self.with_surface(smooth.smooth(self.surface, method, iterations, weights))

    @threaded
    def redistance(
        self,
        band: float | None = None,
        order: int = 2,
        *,
        destaircase: str = "none",
        passes: int = 5,
        rebuild: bool = True,
    ) -> "LevelSet":
        """Make the values true distances, `band` voxels each way, without moving the surface.

        `order` is that of the Runge-Kutta scheme. `destaircase` first smooths, by `passes` of "taubin" or
        "mean_curvature". Without `rebuild`, the same leaves are stored afterward.
        """
        width = _checked_width(self.half_width if band is None else band, "band")
        order = as_count(order, "order", 1, 3)
        self._require(bands=2 + width / 2)
        destaircase = as_choice(destaircase, "destaircase", get_args(Destaircase))
        start = self if destaircase == "none" else self.smooth(destaircase, passes)
        solve = partial(smooth.redistance, start.surface, width, order, None if rebuild else self._band.grid.coords)
        return LevelSet(start.surface, self.lattice, width, self.repairs, _solve=solve)

    def union(self, *operands: Any, blend: float = 0, profile: str = "round", clearance: float = 0) -> "LevelSet":
        """Add `operands`: level sets on any lattice, or shapes as dicts such as {"type": "sphere", "radius": 2}.

        `clearance` grows them first. `blend` is how far a "round" or "chamfer" `profile` reaches from a seam.
        """
        return self._combine(UNION, operands, blend, profile, clearance)

    def difference(self, *operands: Any, blend: float = 0, profile: str = "round", clearance: float = 0) -> "LevelSet":
        """Cut `operands` away. See `union`."""
        return self._combine(DIFFERENCE, operands, blend, profile, clearance)

    def intersection(
        self, *operands: Any, blend: float = 0, profile: str = "round", clearance: float = 0
    ) -> "LevelSet":
        """Keep what lies in every one of `operands`. See `union`."""
        return self._combine(INTERSECTION, operands, blend, profile, clearance)

    @threaded
    def _combine(
        self, operation: int, operands: Iterable[Any], blend: float, profile: str, clearance: float
    ) -> "LevelSet":
        radius = self._voxels(blend, "blend")
        growth = self._voxels(clearance, "clearance", -np.inf)
        is_round = as_choice(profile, "profile", get_args(Profile)) == "round"
        within = None if operation == UNION else padded(self.surface.bounds, radius + abs(growth) + MARGIN)
        surfaces = [offset.offset(as_surface(operand, self, within), growth) for operand in operands]
        if not surfaces:
            raise VoxelsmithError("The operand is missing")
        if radius == 0:
            return self.with_surface(csg.combine(operation, self.surface, *surfaces))
        return self.with_surface(csg.blend(operation, [self.surface, *surfaces], radius, is_round))

    @threaded
    def fill_cavities(self, seal: float = 0) -> "LevelSet":
        """Fill the cavities. Openings narrower than `seal` count as shut."""
        width = self._voxels(seal, "seal")
        surface = components.plug_openings(self.surface, width) if width else self.surface
        return self.with_surface(components.fill_cavities(surface)[0])

    @threaded
    def remove_islands(self, min_volume: float | None = None, *, min_share: float = 0.01) -> "LevelSet":
        """Remove the pieces under `min_volume`, or without one those under `min_share` of the largest."""
        share = as_number(min_share, "min_share", 0, 1)
        if min_volume is None:
            surface, removed = components.remove_islands(self.surface, 0, share)
        else:
            least = as_number(min_volume, "min_volume", 0) / self.voxel_size**3
            surface, removed = components.remove_islands(self.surface, least, 0)
        return self.with_surface(surface, islands_removed=removed)

    @threaded
    def split_islands(self) -> list["LevelSet"]:
        """Give each connected piece with its cavities, largest first."""
        return [self.with_surface(surface) for surface in components.split(self.surface)]

    @threaded
    def hollow(
        self,
        thickness: float,
        drains: Any = (),
        infill: str = "none",
        *,
        drain_diameter: float = 0,
        infill_size: float = 0,
        infill_density: float = 0.2,
        keep_exterior: bool = False,
        down: Any = (0, 0, -1),
    ) -> "LevelSet":
        """Leave a wall of `thickness`, with an optional "gyroid" `infill`. See the recipe step for the settings.

        `drains` lists points (x, y, z) and "lowest", which is judged along `down`. With any, every pocket that
        stays sealed is filled, and counted in `repairs`. `keep_exterior` affects this result's `to_mesh`.
        """
        wall = self._voxels(thickness, "thickness", 1, grows=False)
        points, has_lowest = as_drains(drains, self.lattice)
        diameter = self._voxels(drain_diameter, "drain_diameter", 2) if drain_diameter else max(1.5 * wall, 3)
        holes = hollow.Drains(points, as_finite_points(down, "down", 1)[0] if has_lowest else None, diameter / 2)
        period = self._voxels(infill_size, "infill_size", 12, grows=False) if infill_size else max(5 * wall, 16)
        gyroid = period, as_number(infill_density, "infill_density", 0.1, 0.6)
        has_infill = as_choice(infill, "infill", get_args(Infill)) == "gyroid"
        has_drains = has_lowest or len(points) > 0
        made = hollow.hollow(self.surface, wall, holes if has_drains else None, gyroid if has_infill else None)
        result = self.with_surface(made.surface, pockets_filled=made.pockets_filled)
        if keep_exterior:
            return replace(result, _exterior=kept_exterior(self.surface, made, wall, holes.radius, self.lattice))
        return result

    def dilate_voxels(self, connectivity: int = 6, iterations: int = 1) -> "LevelSet":
        """As `Voxels.dilate`, on the samples that are inside."""
        return self._with_cells(morphology.morph, *as_reach(connectivity, iterations), 1)

    def erode_voxels(self, connectivity: int = 6, iterations: int = 1) -> "LevelSet":
        """As `Voxels.erode`, on the samples that are inside."""
        return self._with_cells(morphology.morph, *as_reach(connectivity, iterations), -1)

    def close_voxels(self, connectivity: int = 6, iterations: int = 1) -> "LevelSet":
        """As `Voxels.closing`, on the samples that are inside."""
        return self._with_cells(morphology.morph, *as_reach(connectivity, iterations), 1, -1)

    def open_voxels(self, connectivity: int = 6, iterations: int = 1) -> "LevelSet":
        """As `Voxels.opening`, on the samples that are inside."""
        return self._with_cells(morphology.morph, *as_reach(connectivity, iterations), -1, 1)

    def surface_voxels(self, connectivity: int = 6, iterations: int = 1) -> "LevelSet":
        """As `Voxels.surface`, on the samples that are inside."""
        return self._with_cells(morphology.shell, *as_reach(connectivity, iterations))

    def fill_orthographic(self) -> "LevelSet":
        """As `Voxels.fill_orthographic`, on the samples that are inside."""
        return self._with_cells(fill_orthographic)

    @threaded
    def _with_cells(self, change: Callable[..., Grid], *settings: int) -> "LevelSet":
        grid = change(self.surface.grid, *settings)
        return self if grid is self.surface.grid else self.with_surface(morphology.cell_surface(grid, self.surface))

    @threaded
    def sample(self, points: Any, *, gradients: bool = False) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Interpolate values at `points`, (n, 3), and with `gradients` give those too.

        Beyond the band the value is plus or minus its width. A point that is not finite gives NaN.
        """
        positions = self.lattice.to_voxels(as_points(points, "points"))
        clipped = np.nan_to_num(positions).clip(-MAX_COORDINATE - 512, MAX_COORDINATE + 512)
        results = read_back(sample.sample(self._band, upload(clipped, wp.vec3d, self.device)))
        results = np.where(np.isfinite(positions).all(axis=1, keepdims=True), results, np.float32("nan"))
        values = results[:, 3] * np.float32(self.voxel_size)
        return (values, results[:, :3]) if gradients else values

    @threaded
    def to_quads(self) -> QuadMesh:
        """Give the surface in the arrays that Blender stores, which are read-only."""
        with stage("meshing"):
            return quad_mesh(self.surface, self.lattice)

    @threaded
    def to_output(self, options: MeshOptions) -> Output:
        """Give the mesh that a recipe ends in."""
        if options.sharp or options.tolerance or options.max_faces:
            require_fit(
                Estimate(self.voxel_size, 0, self.surface.faces, bytes_per_face=options.bytes_per_face), self.device
            )
        with stage("meshing"):
            return self._exterior.mesh(options) if self._exterior else to_mesh(self.surface, self.lattice, options)

    def to_mesh(
        self, *, sharp: bool = False, tolerance: float = 0, max_faces: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give a closed, manifold, outward mesh: vertices (n, 3), and quads (m, 4) or triangles (m, 3).

        `sharp` puts vertices on edges and corners. A `tolerance`, or a budget of `max_faces`, gives triangles where
        those are fewer; so does a kept exterior. Vertices are float32, or float64 far from the origin.
        """
        options = MeshOptions(
            bool(sharp),
            as_number(tolerance, "tolerance", 0) / self.voxel_size,
            as_count(max_faces, "max_faces", 0, 1 << 62),
        )
        if self._exterior and self._exterior.needs_booleans:
            raise VoxelsmithError(
                "Cutting a kept exterior, by drains or shapes, needs Blender: use a recipe there or in the command"
            )
        return self.to_output(options).arrays()

    @threaded
    def to_dense(self, padding: int = 1) -> dense.DenseField:
        """Give the box around the band, and `padding` samples more, as float32 indexed [z, y, x]."""
        return dense.to_dense(self._band, self.lattice, as_count(padding, "padding", 0, 1024))

    @threaded
    def to_volume(self, device: DeviceName = None) -> wp.Volume:
        """Give a float `warp.Volume`, by default on this level set's device."""
        return nanovdb.to_volume(self._band, self.lattice, choose_device(device or self.device)[0])

    @threaded
    def save(self, path: str | os.PathLike[str], *, fog: bool = False) -> None:
        """Write a .vdb or .nvdb file, whole or not at all. With `fog`, a .vdb also gets a density."""
        suffix = Path(path).suffix.lower()
        if suffix not in VOLUME_SUFFIXES:
            raise VoxelsmithError(f"Cannot write {path}: a level set is saved as .vdb or .nvdb")
        with replacing(Path(path)) as draft:
            band = self._band
            with stage("writing the volume"):
                if suffix == ".vdb":
                    vdb.write_vdb(band, self.lattice, draft, fog)
                else:
                    nanovdb.save(self.to_volume(), draft)


def redistance(level_sets: Iterable[LevelSet], *args: Any, **kwargs: Any) -> list[LevelSet]:
    """Apply `LevelSet.redistance` to each."""
    with threads():
        return [level_set.redistance(*args, **kwargs) for level_set in level_sets]


def _checked_width(width: Any, name: str = "half_width") -> float:
    return as_number(width, name, 1, MAX_HALF_WIDTH)
