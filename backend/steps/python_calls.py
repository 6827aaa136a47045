"""Steps as Python calls them: settings are checked against their declarations, and operands are given as objects."""

from dataclasses import dataclass, replace
from functools import cached_property
from inspect import Parameter, Signature
from numbers import Real
from typing import Any

import numpy as np

from ...kernels.core.arrays import read_back
from ...kernels.grid.grid import UNION
from ...kernels.spatial.fixed_point import bounds
from ..convert.from_mesh import from_mesh
from ..convert.mesh_history import MeshHistory
from ..errors import VoxelsmithError, blaming
from ..geometry.geometry import Geometry
from ..geometry.primitive import Primitive
from ..geometry.source_mesh import source_mesh
from ..isosurface.analytic import primitive_surface
from ..isosurface.isosurface import Isosurface
from ..isosurface.provenance import SourceFaces
from ..meshing.quads import quad_mesh
from ..recipe.lengths import Length, Scale, Triple
from ..recipe.operands import (
    LOWEST,
    Direction,
    Keys,
    Listing,
    Masks,
    Named,
    Places,
    Sized,
    Solids,
    parse_shape,
    place_of,
)
from ..recipe.settings import Setting, settings_of
from ..recipe.steps import OperandStep, Step, has_clearance
from ..repair import Reading
from ..runtime.arguments import as_array, as_choice, as_count, as_finite_points, as_number, as_points
from ..runtime.memory_model import BAND_BYTES
from ..tools.csg import combine
from ..tools.masks import Mask
from . import weights
from .apply import apply_step
from .evaluator import StepEvaluator
from .result import StepResult


def signature_of(step: type[Step]) -> Signature:
    """Return the parameters of a step's method, which are its settings in their declared order."""
    return Signature(
        [
            Parameter(each.name, Parameter.POSITIONAL_OR_KEYWORD, default=each.default)
            for each in settings_of(step)
            if each.name != "mute"
        ]
    )


def checked_step(step: type[Step], *args: Any, **kwargs: Any) -> Step:
    """Make a step from a call's arguments. Lengths are numbers, in scene units."""
    given = signature_of(step).bind(*args, **kwargs).arguments
    return step(**{each.name: _checked(each, given[each.name]) for each in settings_of(step) if each.name in given})


def _checked(setting: Setting, value: Any) -> Any:
    limits = setting.name, setting.minimum, setting.maximum
    if value is setting.default:
        return value
    if setting.choices:
        return as_choice(value, setting.name, list(setting.choices.values()))
    if setting.kind is Direction or (setting.kind is Keys and isinstance(value, str | Real)):
        with blaming(setting.name):
            parsed = setting.parse(value.item() if isinstance(value, np.generic) else value)
        if isinstance(parsed, Keys) and parsed.places:
            raise VoxelsmithError(f'Expected keys as "auto", a number or a list of points, got {value!r}')
        return parsed
    if setting.kind is Keys and value is not None:
        with blaming(setting.name):
            return Keys.parse([each.to_json() for each in _places(value, setting.name)])
    if issubclass(setting.kind, Places):
        return setting.kind(_places(value, setting.name))
    if setting.kind is Solids and isinstance(value, list):
        return Solids(tuple(value))
    if issubclass(setting.kind, Listing):
        return value if isinstance(value, Listing) else setting.kind(() if value is None else (value,))
    if setting.kind is bool:
        return bool(value)
    if setting.kind is int:
        return as_count(value, *limits)
    return Length(as_number(value, *limits)) if setting.kind is Length else as_number(value, *limits)


def _places(given: Any, name: str) -> tuple[Named | Triple | Sized, ...]:
    """Check a point, an array of points, "lowest", a dict as in a recipe, or a list of those."""
    if isinstance(given, str):
        return (Named(as_choice(given, name, [LOWEST])),)
    if isinstance(given, dict):
        if given.keys() != {"at", "diameter"}:
            raise VoxelsmithError(f'Expected each dict in {name} to have "at" and "diameter", got {given!r}')
        diameter = Length(as_number(given["diameter"], "diameter", 0))
        return tuple(Sized(place_of(each), diameter) for each in _places(given["at"], name))
    if isinstance(given, list | tuple) and not all(isinstance(each, Real) for each in given):
        return tuple(place for each in given for place in _places(each, name))
    return () if given is None else tuple(map(Triple.parse, as_finite_points(given, name).tolist()))


def as_primitive(shape: dict[str, Any], voxel_size: float) -> Primitive:
    """Place a shape that is given as in a recipe."""
    scale = Scale(1.0, np.nan, as_number(voxel_size, "voxel_size", 1e-30))
    return Primitive.of(parse_shape(shape), scale, np.eye(4))


@dataclass(frozen=True)
class CallEvaluator(StepEvaluator):
    """Its listings hold what the caller passed, with each level set as its `StepResult`."""

    is_replay: bool = False

    @property
    def miters(self) -> bool:
        return self.is_replay

    def operands(self, solids: Solids, region: np.ndarray | None, *, as_one: bool) -> list[Isosurface]:
        return [self._operand(each, region) for each in solids.items]

    def _operand(self, operand: Any, region: np.ndarray | None) -> Isosurface:
        if isinstance(operand, tuple) and operand:
            return combine(UNION, *(self._operand(part, region) for part in operand))
        if isinstance(operand, dict):
            return primitive_surface(as_primitive(operand, self.lattice.voxel_size), self.lattice, self.device, region)
        if not isinstance(operand, StepResult):
            raise VoxelsmithError(
                f"Expected an operand as a LevelSet or as a shape's dict, got {type(operand).__name__}"
            )
        operand = operand.mitered if self.is_replay else operand
        if operand.lattice == self.lattice and operand.surface.device == self.device:
            return operand.surface
        if isinstance(history := operand.surface.history, MeshHistory):
            arrays, reading = history.repaired, history.reading
        else:
            arrays, reading = quad_mesh(operand.surface, operand.lattice).arrays(), Reading()
        meshes = [each.geometry for each in history.sources.values()]
        source = SourceFaces(Geometry.of(meshes), self.lattice, region=region) if meshes else None
        return from_mesh(source_mesh(*arrays), self.lattice, reading, BAND_BYTES, self.device, source, region)[0]

    def mask(self, masks: Masks, region: np.ndarray | None) -> Mask | None:
        return self._mask(list(masks.items), region) if masks.items else None

    def _mask(self, mask: Any, region: np.ndarray | None) -> Mask:
        if isinstance(mask, list) and mask:
            return weights.largest_of([self._mask(each, region) for each in mask])
        if isinstance(mask, dict):
            mask = StepResult(self._operand(mask, region), self.lattice)
        if isinstance(mask, StepResult):
            return weights.inside(mask, self.lattice)
        if not isinstance(mask, tuple) or len(mask) != 3:
            raise VoxelsmithError("Expected the mask as a LevelSet or as (vertices, faces, weights)")
        vertices, values = as_points(mask[0], "the mask's vertices"), as_array(mask[2], "weights", "fiub")
        if values.shape != (len(vertices),):
            raise VoxelsmithError(f"Expected a weight for each of {len(vertices)} vertices, got shape {values.shape}")
        return weights.painted(vertices, mask[1], values, self.lattice)

    def places(self, places: Places) -> tuple[np.ndarray, bool]:
        points = [each.resolve(self.scale) for each in places.items if isinstance(each, Triple)]
        return self.lattice.to_voxels(np.reshape(points, (-1, 3))), Named(LOWEST) in places.items


@dataclass(frozen=True, eq=False)
class _Replay:
    """The calls since the first with a clearance, to be made again with miters if a sharp mesh is asked for."""

    start: StepResult
    calls: tuple[tuple[Step, CallEvaluator], ...] = ()

    def __call__(self) -> StepResult:
        return self._result

    @cached_property
    def _result(self) -> StepResult:
        result = self.start
        for step, evaluator in self.calls:
            result = apply_step(step, result, replace(evaluator, is_replay=True))
        return result


def call_step(step: Step, given: StepResult, evaluator: CallEvaluator) -> StepResult:
    """Return the result of a step, which remembers how to make its mitered twin if it has one."""
    if any(isinstance(each, Length) and each.unit == "%" for each in vars(step).values()):  # A default.
        extent = np.ptp(bounds(read_back(given.surface.bvh.points)), axis=0).max() * given.lattice.voxel_size
        evaluator = replace(evaluator, scale=replace(evaluator.scale, longest_side=float(extent)))
    result = apply_step(step, given, evaluator)
    has_twins = isinstance(step, OperandStep) and _any_replay(step.operand.items)
    if result is given or not (given.replay or has_twins or has_clearance(step)):
        return result
    earlier = given.replay if isinstance(given.replay, _Replay) else _Replay(given)
    return replace(result, replay=_Replay(earlier.start, (*earlier.calls, (step, evaluator))))


def _any_replay(operand: Any) -> bool:
    if isinstance(operand, tuple):
        return any(map(_any_replay, operand))
    return isinstance(operand, StepResult) and operand.replay is not None
