"""The public level set. It checks arguments and converts units; each step's method follows from its declaration."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from inspect import Parameter
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast, get_args

import numpy as np
import warp as wp

from ..kernels.core.arrays import upload
from ..kernels.core.launch import threads
from ..kernels.grid.topology import narrowed
from ..kernels.spatial.fixed_point import MAX_COORDINATE, bounds
from .convert import dense
from .convert.from_mesh import from_mesh
from .errors import VoxelsmithError
from .geometry.geometry import Geometry
from .geometry.given_attributes import as_attributes
from .geometry.lattice import Lattice, checked_voxel_size, padded
from .geometry.meshes import QuadMesh
from .geometry.source_mesh import own_copy, source_mesh
from .geometry.workload import conversion_workload
from .io import nanovdb
from .io.export_volume import save_level_set
from .io.import_volume import as_level_set, load_level_set, read_field
from .isosurface.analytic import primitive_surface, require_finite
from .isosurface.derived import from_band
from .isosurface.implicit import implicit_surface, user_field
from .isosurface.provenance import SourceFaces
from .meshing.quads import MeshOptions, quad_mesh
from .recipe import steps
from .recipe.lengths import Scale
from .recipe.operands import Solids, Surfaces
from .recipe.recipe import MAX_BLEND, HoleShape, Recipe
from .recipe.steps import HALF_WIDTH, MAX_HALF_WIDTH, STEPS, Step
from .repair import Reading
from .runtime import time_model
from .runtime.arguments import as_array, as_choice, as_count, as_finite_points, as_number, as_points
from .runtime.devices import DeviceName, choose_device, run_with_fallback, threaded
from .runtime.memory_model import conversion_bytes
from .runtime.progress import stage
from .runtime.report import Repairs
from .runtime.time_model import Workload
from .steps.close_fit import CloseFit, islands_of
from .steps.python_calls import CallEvaluator, as_primitive, call_step, checked_step, signature_of
from .steps.result import StepResult

if TYPE_CHECKING:
    from .meshing.sites import Sites

_DOWN = 0, 0, -1
_FAR = 1e9  # Voxels. Squared distances still fit in float32.


@dataclass(frozen=True, eq=False, repr=False)
class LevelSet:
    """An immutable narrow-band signed distance field: negative inside, in scene units.

    Make one with a `from_` method or `load`. `half_width` is how many voxels the band reaches to each side,
    and `device` is "cpu", "cuda" or "cuda:N", by default a GPU if there is one. Refusals raise `VoxelsmithError`.
    Each step of a recipe is a method with the same name and settings, and with lengths in scene units.
    """

    result: StepResult

    def __post_init__(self) -> None:
        self.result.require_solid()

    @classmethod
    def from_mesh(
        cls,
        vertices: Any,
        faces: Any,
        voxel_size: float,
        *,
        half_width: float = HALF_WIDTH,
        surfaces: str = Recipe.surfaces,
        holes: str = Recipe.holes,
        attributes: Mapping[str, Any] | None = None,
        device: DeviceName = None,
    ) -> "LevelSet":
        """Make the solid that triangles (m, 3) or quads (m, 4) stand for, repairing them as needed.

        `surfaces` says what an open part is: a "solid" with holes, a "sheet", or "auto" to let the model decide.
        `holes` says how they are spanned: "flat", "smooth", or "auto" for smooth except across flat cuts.
        `attributes` holds an array for each name, with a number, a vector or a color for each vertex.
        """
        choose_device(device)
        given = own_copy(vertices, faces)
        given = replace(given, attributes=as_attributes(attributes, len(given.vertices)))
        width = _checked_width(half_width)
        reading = Reading(
            as_choice(surfaces, "surfaces", get_args(Surfaces)), as_choice(holes, "holes", get_args(HoleShape))
        )

        def convert(chosen: wp.Device) -> "LevelSet":
            mesh = source_mesh(given.vertices, given.faces, chosen)
            lattice = Lattice.around(mesh.low, mesh.high, checked_voxel_size(voxel_size, mesh.longest_side))
            source = SourceFaces(given, lattice)
            surface, repairs = from_mesh(mesh, lattice, reading, conversion_bytes(width), chosen, source)
            return cls(StepResult(surface, lattice, width, repairs))

        # A bad voxel size is refused once the mesh has been measured, so that the message can suggest one.
        size = voxel_size if isinstance(voxel_size, Real) and voxel_size > 0 else np.inf
        return run_with_fallback(convert, device, partial(conversion_workload, given.vertices, given.faces, size))[0]

    @classmethod
    def from_points(
        cls,
        points: Any,
        voxel_size: float,
        *,
        radius: Any,
        point_blend: float = Recipe.point_blend,
        attributes: Mapping[str, Any] | None = None,
        half_width: float = HALF_WIDTH,
        device: DeviceName = None,
    ) -> "LevelSet":
        """Put a ball around each of `points`, (n, 3). `radius` is one number, or one for each point.

        `point_blend` melts the balls into a liquid, over that many mean radii. `attributes` are as for `from_mesh`.
        """
        from .convert.from_points import from_points  # Late, since few scripts need its kernels.
        from .convert.particles import largest_radius

        choose_device(device)
        centers, radii = as_points(points, "points"), as_array(radius, "radius").astype(np.float32)
        if not len(centers) or not np.isfinite(box := np.array(bounds(centers), float)).all():
            raise VoxelsmithError("Expected points as at least one (x, y, z), all finite")
        if radii.shape not in ((), (len(centers),)):
            raise VoxelsmithError(f"Expected radius as a number, or {len(centers):,} of them, got shape {radii.shape}")
        box = padded(box, largest_radius(radii := radii.reshape(-1)))
        recipe = Recipe(point_blend=as_number(point_blend, "point_blend", 0, MAX_BLEND))
        width = _checked_width(half_width)
        size = checked_voxel_size(voxel_size, np.ptp(box, axis=0).max() or np.inf)
        lattice = Lattice.around(box[0], box[1], size)
        own = as_attributes(attributes, len(centers))
        cloud = Geometry(centers.copy() if own.by_name else centers, attributes=own, radii=radii)

        def convert(chosen: wp.Device) -> "LevelSet":
            return cls(
                StepResult(from_points(cloud, recipe, 0, lattice, conversion_bytes(width), chosen), lattice, width)
            )

        return run_with_fallback(convert, device, lambda: Workload().plus(time_model.BALL, len(centers)))[0]

    @classmethod
    def from_shape(
        cls,
        shape: str,
        voxel_size: float,
        *,
        half_width: float = HALF_WIDTH,
        device: DeviceName = None,
        **settings: Any,
    ) -> "LevelSet":
        """Make a "sphere", "box", "cylinder", "capsule" or "torus", with the settings that recipes give it."""
        primitive = as_primitive({"type": shape, **settings}, voxel_size)
        width = _checked_width(half_width)
        require_finite(primitive.box)
        size = checked_voxel_size(voxel_size, primitive.longest_side)
        lattice = Lattice.around(primitive.box[0], primitive.box[1], size)

        def convert(chosen: wp.Device) -> "LevelSet":
            return cls(StepResult(primitive_surface(primitive, lattice, chosen), lattice, width))

        sides = np.ptp(primitive.box, axis=0) / size
        work = Workload().plus(time_model.REMESH, float(sides @ np.roll(sides, 1)))
        return run_with_fallback(convert, device, lambda: work)[0]

    @classmethod
    def from_field(
        cls,
        function: Any,
        bounds: Any,
        voxel_size: float,
        *,
        half_width: float = HALF_WIDTH,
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
            surface = implicit_surface(values, lattice.to_voxels(box), chosen, is_distance=False, slope=slope)
        if surface.faces == 0:
            raise VoxelsmithError("The function is nowhere negative within the bounds, or is steeper than `slope`")
        return cls(StepResult(surface, lattice, width))

    @classmethod
    @threaded
    def from_dense(
        cls,
        values: Any,
        voxel_size: float,
        *,
        origin: Any = (0, 0, 0),
        threshold: float | None = None,
        half_width: float = HALF_WIDTH,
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
        kept = narrowed(band, width) if threshold is None else None
        return cls(StepResult(from_band(band), lattice, width, values=kept))

    @classmethod
    @threaded
    def from_volume(
        cls, volume: wp.Volume, *, threshold: float | None = None, half_width: float | None = None
    ) -> "LevelSet":
        """Copy a float `warp.Volume`, a level set or a fog, on its own lattice and device."""
        width = None if half_width is None else _checked_width(half_width)
        return cls(as_level_set(read_field([nanovdb.candidate(volume)], None, threshold, volume.device), width))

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
        width = None if half_width is None else _checked_width(half_width)
        return cls(load_level_set(Path(path), grid, threshold, width, choose_device(device)[0]))

    @property
    def voxel_size(self) -> float:
        return self.result.lattice.voxel_size

    @property
    def half_width(self) -> float:
        return self.result.half_width

    @property
    def device(self) -> wp.Device:
        return self.result.surface.device

    @property
    def repairs(self) -> Repairs:
        return self.result.repairs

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

    def __repr__(self) -> str:
        return f"<LevelSet: voxel size {self.voxel_size:.4g}, {self.result.surface.faces:,} faces, on {self.device}>"

    @threaded
    def _apply(self, step: Step, down: Any = _DOWN) -> "LevelSet":
        scale = Scale(1.0, np.nan, self.voxel_size)
        evaluator = CallEvaluator(scale, self.result.lattice, self.device, as_finite_points(down, "down", 1)[0])
        result = call_step(step, self.result, evaluator)
        return self if result is self.result else LevelSet(result)

    if TYPE_CHECKING:  # The steps that are not written out below.

        def __getattr__(self, name: str) -> Callable[..., "LevelSet"]: ...

    def redistance(self, band: float | None = None, *args: Any, **settings: Any) -> "LevelSet":
        """Make the values true distances, by default as far as `half_width`, without moving the surface."""
        return self._apply(checked_step(steps.Redistance, self.half_width if band is None else band, *args, **settings))

    def union(self, *operands: Any, **settings: Any) -> "LevelSet":
        """Add `operands`: level sets on any lattice, or shapes as dicts such as {"type": "sphere", "radius": 2}."""
        return self._apply(checked_step(steps.Union, Solids(_unwrapped(operands)), **settings))

    def difference(self, *operands: Any, **settings: Any) -> "LevelSet":
        """Cut `operands` away. See `union`."""
        return self._apply(checked_step(steps.Difference, Solids(_unwrapped(operands)), **settings))

    def intersection(self, *operands: Any, **settings: Any) -> "LevelSet":
        """Keep what lies in every one of `operands`. See `union`."""
        return self._apply(checked_step(steps.Intersection, Solids(_unwrapped(operands)), **settings))

    def hollow(
        self,
        thickness: float,
        drains: Any = (),
        infill: str = steps.Hollow.infill,
        *,
        down: Any = _DOWN,
        **settings: Any,
    ) -> "LevelSet":
        """Leave a wall of `thickness`. `drains` lists points (x, y, z) and "lowest", which is judged along `down`."""
        return self._apply(checked_step(steps.Hollow, thickness, drains, infill=infill, **settings), down)

    @threaded
    def split_islands(self) -> list["LevelSet"]:
        """Return each connected piece with its cavities, largest first."""
        return [LevelSet(each) for each in islands_of(self.result)]

    @threaded
    def sample(self, points: Any, *, gradients: bool = False) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Interpolate values at `points`, (n, 3), and with `gradients` return those too.

        Beyond the band the value is plus or minus its width. A point that is not finite gives NaN.
        """
        found = self.result.sample(as_points(points, "points"))
        return found if gradients else found[0]

    @threaded
    def sample_attributes(self, points: Any) -> dict[str, np.ndarray]:
        """Return each attribute at `points`, as (n,) or (n, 3): from the nearest surface or particle."""
        places = self.result.lattice.to_voxels(as_finite_points(points, "points"))
        if not (sites := self._sites):
            return {}
        nearest = sites.points.nearest(upload(places.clip(-_FAR, _FAR), wp.vec3, self.device), 2 * _FAR)
        return {name: values.take(nearest, axis=0) for name, values in sites.values.items()}

    @cached_property
    def _sites(self) -> "Sites | None":
        from .meshing.sites import Sites  # Late, since few scripts need its kernels.

        return Sites.of(self.result.surface)

    @threaded
    def to_quads(self) -> QuadMesh:
        """Return the surface in the arrays that Blender stores, which are read-only."""
        if isinstance(self.result, CloseFit):
            return cast(QuadMesh, replace(self.result, keeps_exterior=False).to_mesh(MeshOptions()))
        with stage("meshing"):
            return quad_mesh(self.result.surface, self.result.lattice)

    @threaded
    def to_mesh(
        self,
        *,
        sharp: bool = False,
        tolerance: float = 0,
        max_faces: int = 0,
        keep_source: bool = False,
        thickness: bool = False,
    ) -> tuple[np.ndarray, ...]:
        """Return a closed, manifold, outward mesh: vertices (n, 3), and quads (m, 4) or triangles (m, 3).

        `sharp` puts vertices on edges and corners. A `tolerance`, or a budget of `max_faces`, gives triangles where
        those are fewer. Vertices are float32, or float64 far from the origin.

        `keep_source` keeps the faces given to `from_mesh` wherever the surface did not change, with their vertices'
        precision, and the other settings then shape the new faces. Unless all faces are quads, all are triangles.
        With `thickness`, a third array holds that of the wall behind each vertex.
        """
        voxels = as_number(tolerance, "tolerance", 0) / self.voxel_size
        budget = as_count(max_faces, "max_faces", 0)
        options = MeshOptions(
            bool(sharp),
            voxels,
            budget,
            keep_source=bool(keep_source),
            keeps_float64=bool(keep_source),
            thickness=bool(thickness),
            lists_edges=False,
        )
        mesh = (self.result.mitered if sharp else self.result).to_mesh(options)
        return (*mesh.arrays(), mesh.attributes.by_name["thickness"].values[:, 0]) if thickness else mesh.arrays()

    @threaded
    def to_dense(self, padding: int = 1) -> dense.DenseField:
        """Return the box around the band, and `padding` samples more, as float32 indexed [z, y, x]."""
        return dense.to_dense(self.result.band, self.result.lattice, as_count(padding, "padding", 0, 1024))

    @threaded
    def to_volume(self, device: DeviceName = None) -> wp.Volume:
        """Return a float `warp.Volume`, by default on this level set's device."""
        return nanovdb.to_volume(self.result.band, self.result.lattice, choose_device(device or self.device)[0])

    @threaded
    def save(
        self, path: str | os.PathLike[str], *, fog: bool = False, falloff: float = 0, attributes: bool = False
    ) -> None:
        """Write a .vdb or .nvdb file, whole or not at all.

        With `fog`, a .vdb also gets a density, which rises to one over the depth `falloff`, by default the band's.
        With `attributes` it gets a grid for each of those of the sources.
        """
        depth = min(as_number(falloff, "falloff", 0) / self.voxel_size, MAX_COORDINATE)
        save_level_set(self.result, Path(path), fog, depth, bool(attributes))


def redistance(level_sets: Iterable[LevelSet], *args: Any, **kwargs: Any) -> list[LevelSet]:
    """Apply `LevelSet.redistance` to each."""
    with threads():
        return [level_set.redistance(*args, **kwargs) for level_set in level_sets]


def _checked_width(width: Any) -> float:
    return as_number(width, "half_width", 1, MAX_HALF_WIDTH)


def _unwrapped(value: Any) -> Any:
    """Return an argument with each level set in it, or in its lists and tuples, as its result."""
    if type(value) in (list, tuple):
        return type(value)(map(_unwrapped, value))
    return value.result if isinstance(value, LevelSet) else value


def _method_for(step: type[Step]) -> Callable[..., LevelSet]:
    def method(self: LevelSet, *args: Any, **settings: Any) -> LevelSet:
        unwrapped = {name: _unwrapped(value) for name, value in settings.items()}
        return self._apply(checked_step(step, *_unwrapped(args), **unwrapped))

    declared = signature_of(step)
    parameters = [Parameter("self", Parameter.POSITIONAL_OR_KEYWORD), *declared.parameters.values()]
    vars(method)["__signature__"] = declared.replace(parameters=parameters, return_annotation=LevelSet)
    method.__name__, method.__qualname__, method.__doc__ = step.name, f"LevelSet.{step.name}", f"{step.__doc__}."
    return method


for _step in STEPS.values():
    if not hasattr(LevelSet, _step.name):
        setattr(LevelSet, _step.name, _method_for(_step))
