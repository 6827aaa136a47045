"""The call that each declared step makes to its tool."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, singledispatch

from ...kernels.grid.grid import DIFFERENCE, INTERSECTION, UNION, Grid
from ...kernels.occupancy.orthographic import fill_orthographic
from ..errors import VoxelsmithError
from ..geometry.lattice import padded
from ..recipe import steps
from ..recipe.lengths import Length
from ..recipe.operands import Places, diameter_of, place_of
from ..runtime.budget import require_fit
from ..runtime.memory_model import BAND_BYTES, CLEARANCE_BYTES, Estimate
from ..tools import blend, components, csg, hollow, miter, morphology, offset, rolling_ball, smooth, thicken
from ..tools.under_mask import under_mask
from . import shaping
from .close_fit import CloseFit
from .evaluator import StepEvaluator
from .result import StepResult

_OPERATIONS = {steps.Union: UNION, steps.Difference: DIFFERENCE, steps.Intersection: INTERSECTION}
_SEAM_MARGIN = 4  # Voxels.
_POCKET_SHARE = 0.1  # Of a void's volume. Less than this is no longer the void.
# In voxels: the least size that is taken, and the one that a preview uses in place of a smaller.
_HOLLOW_SIZES = {"thickness": (1, 1.5), "drain_diameter": (2, 3), "infill_size": (12, 13)}


def apply_step(step: steps.Step, given: StepResult, evaluator: StepEvaluator) -> StepResult:
    """Return the result of a step, unless the bands that it needs would not fit."""
    require_fit(Estimate(given.lattice.voxel_size, given.surface.faces, step.bands * BAND_BYTES), evaluator.device)
    result = call_tool(step, given, evaluator)
    if isinstance(given, CloseFit) and result is not given:
        result = CloseFit.of(result, *given.regrowths, *getattr(result, "regrowths", ()))
    was_sealed = given.repairs.void_is_sealed or given.repairs.pockets_are_sealed
    if was_sealed and result is not given and not isinstance(step, steps.Hollow):
        result = _with_what_stays_sealed(given, result)
    return replace(result, keeps_exterior=True) if given.keeps_exterior and not result.keeps_exterior else result


def _with_what_stays_sealed(given: StepResult, result: StepResult) -> StepResult:
    """Note whether a step after a hollow has left its void sealed, or only pockets of it, or nothing."""
    has_cavities = components.fill_cavities(result.surface)[1] > 0
    has_void = (
        has_cavities
        and given.repairs.void_is_sealed
        and components.cavity_volume(result.surface) > _POCKET_SHARE * components.cavity_volume(given.surface)
    )
    repairs = replace(result.repairs, void_is_sealed=has_void, pockets_are_sealed=has_cavities and not has_void)
    return replace(result, repairs=repairs)


@singledispatch
def call_tool(step: steps.Step, given: StepResult, evaluator: StepEvaluator) -> StepResult:
    raise NotImplementedError(f"No tool is registered for the step {step.name}")


call_tool.register(shaping.extrude)
call_tool.register(shaping.split)
call_tool.register(shaping.displace)


@call_tool.register
def _offset(step: steps.Offset, given: StepResult, evaluator: StepEvaluator) -> StepResult:
    distance = evaluator.growth(step.distance)
    if distance and (mask := evaluator.mask(step.mask, evaluator.region(step, given.surface))):
        return given.with_surface(offset.masked_offset(given.surface, distance, mask))
    return given.with_surface(offset.offset(given.surface, distance))


@call_tool.register
def _rolling_ball(step: steps.RollingBall, given: StepResult, evaluator: StepEvaluator) -> StepResult:
    tool = rolling_ball.opening if isinstance(step, steps.Open) else rolling_ball.closing
    mask = evaluator.mask(step.mask, evaluator.region(step, given.surface))
    return given.with_surface(under_mask(tool, given.surface, evaluator.voxels(step.distance), mask))


@call_tool.register
def _thicken(step: steps.Thicken, given: StepResult, evaluator: StepEvaluator) -> StepResult:
    mask = evaluator.mask(step.mask, evaluator.region(step, given.surface))
    tool, thickness = thicken.thicken, evaluator.growth(step.thickness)
    if step.side != "both":
        from ..tools.shaping.one_side import thicken_one_side  # Late, since defining kernels takes time.

        bands = step.bands + thickness / 2  # Two for all that lies within the thickness, on either side.
        require_fit(Estimate(given.lattice.voxel_size, given.surface.faces, bands * BAND_BYTES), evaluator.device)
        tool = partial(thicken_one_side, side=1 if step.side == "front" else -1)
    return given.with_surface(under_mask(tool, given.surface, thickness, mask))


@call_tool.register
def _smooth(step: steps.Smooth, given: StepResult, evaluator: StepEvaluator) -> StepResult:
    mask = evaluator.mask(step.mask, evaluator.region(step, given.surface))
    iterations = round(step.iterations / evaluator.coarsening**2)
    return given.with_surface(smooth.smooth(given.surface, step.method, iterations, mask))


@call_tool.register
def _redistance(step: steps.Redistance, given: StepResult, evaluator: StepEvaluator) -> StepResult:
    start = given
    if step.destaircase != "none":
        start = given.with_surface(smooth.smooth(given.surface, step.destaircase, step.passes))
    coords = None if step.rebuild else given.band.grid.coords
    solve = partial(smooth.redistance, start.surface, step.band, step.order, coords)
    return StepResult(start.surface, given.lattice, step.band, given.repairs, solve)


@call_tool.register
def _boolean(step: steps.Boolean, given: StepResult, evaluator: StepEvaluator) -> StepResult:
    operation = _OPERATIONS[type(step)]
    radius = evaluator.growth(step.blend) if operation == UNION else evaluator.voxels(step.blend)
    clearance = evaluator.growth(step.clearance)
    if not step.operand.items:
        raise VoxelsmithError("The operand is missing")
    as_one = operation != INTERSECTION and radius == 0 and clearance >= 0
    region = evaluator.region(step, given.surface)
    if region is not None and radius:
        # A fillet needs a seam, and then no point of the solid is farther from the operand than from that.
        bounds = given.surface.bounds
        region = region.clip(*padded(bounds, math.dist(*bounds) + abs(clearance) + _SEAM_MARGIN))
    operands = evaluator.operands(step.operand, region, as_one=as_one)
    if clearance:  # An operand may be far larger than the solid.
        faces = max(each.faces for each in operands)
        require_fit(Estimate(given.lattice.voxel_size, faces, CLEARANCE_BYTES), evaluator.device)
    grown = miter.mitered_offset if evaluator.miters else offset.offset
    surfaces = [given.surface, *(grown(each, clearance) for each in operands)]
    if operation != INTERSECTION:
        surfaces = [each for each in surfaces if each.faces]
    if radius == 0:
        return given.with_surface(csg.combine(operation, *surfaces))
    return given.with_surface(blend.blend(operation, surfaces, radius, step.profile == "round"))


@call_tool.register
def _fill_cavities(step: steps.FillCavities, given: StepResult, evaluator: StepEvaluator) -> StepResult:
    seal = evaluator.voxels(step.seal)
    surface = components.plug_openings(given.surface, seal) if seal else given.surface
    return given.with_surface(components.fill_cavities(surface)[0])


@call_tool.register
def _remove_islands(step: steps.RemoveIslands, given: StepResult, evaluator: StepEvaluator) -> StepResult:
    least = (0, step.min_share) if step.min_volume is None else (step.min_volume / given.lattice.voxel_size**3, 0)
    surface, removed = components.remove_islands(given.surface, *least)
    return given.with_surface(surface, islands_removed=removed)


@call_tool.register
def _hollow(step: steps.Hollow, given: StepResult, evaluator: StepEvaluator) -> StepResult:
    def size(name: str, length: Length) -> float:
        return evaluator.at_least(length, name, *_HOLLOW_SIZES[name])

    wall = size("thickness", step.thickness)
    drains = []
    for item in step.drains.items:
        width = step.drain_width(
            diameter_of(item), lambda each: wall if each is step.thickness else size("drain_diameter", each)
        )
        points, is_lowest = evaluator.places(Places((place_of(item),)))
        drains.append(hollow.Drains(points, evaluator.down if is_lowest else None, width / 2))
    period = size("infill_size", step.infill_size) if step.infill_size.value else max(5 * wall, 16)
    infill = (period, step.infill_density) if step.infill == "gyroid" else None
    surface, pockets = hollow.hollow(given.surface, wall, drains, infill)
    result = given.with_surface(surface, pockets_filled=pockets)
    repairs = replace(result.repairs, void_is_sealed=not drains, pockets_are_sealed=False)
    return replace(result, repairs=repairs, keeps_exterior=step.keep_exterior)


@call_tool.register
def _morphology(step: steps.Morphology, given: StepResult, evaluator: StepEvaluator) -> StepResult:
    settings = step.connectivity, math.ceil(step.iterations / evaluator.coarsening)
    if isinstance(step, steps.SurfaceVoxels):
        return _with_cells(given, morphology.outer_cells, *settings)
    return _with_cells(given, morphology.morph, *settings, *step.signs)


@call_tool.register
def _fill_orthographic(step: steps.FillOrthographic, given: StepResult, evaluator: StepEvaluator) -> StepResult:
    return _with_cells(given, fill_orthographic)


def _with_cells(given: StepResult, change: Callable[..., Grid], *settings: int) -> StepResult:
    """Apply a tool for sets of cells to the samples that are inside."""
    grid = change(given.surface.grid, *settings)
    return given if grid is given.surface.grid else given.with_surface(morphology.cell_surface(grid, given.surface))
