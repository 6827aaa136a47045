"""The calls of the steps whose tools are in `tools.shaping`. Each imports its own, as defining kernels takes time."""

from dataclasses import replace

import numpy as np

from ...kernels.spatial.fixed_point import Triangles
from ...kernels.voxelize.thin.sheath import RADIUS
from ..convert.mesh_history import MeshHistory
from ..errors import VoxelsmithError
from ..isosurface.isosurface import Isosurface
from ..recipe import steps
from ..recipe.lengths import Length
from ..recipe.operands import Places, diameter_of, place_of
from ..runtime.budget import require_fit
from ..runtime.memory_model import BAND_BYTES, Estimate
from ..runtime.report import CLOSEST_FIT
from .close_fit import CloseFit, Regrowth
from .evaluator import StepEvaluator
from .result import StepResult

_NEGLIGIBLE = 0.01  # Voxels of clearance.


def extrude(step: steps.Extrude, given: StepResult, evaluator: StepEvaluator) -> StepResult:
    from ..tools.shaping import extrude as tool

    def require(estimate: Estimate) -> None:
        require_fit(replace(estimate, voxel_size=given.lattice.voxel_size), evaluator.device)

    vector = step.direction.vector
    if vector is not None and not any(vector):
        raise VoxelsmithError("The direction is zero, and so points nowhere")
    direction = evaluator.down if vector is None else evaluator.turned(np.divide(vector, max(map(abs, vector))))
    direction = direction / np.linalg.norm(direction)
    beyond = evaluator.voxels(step.beyond)
    sheets = _sheets_of(given.surface)
    exact = tool.extrude_sheets(given.surface, sheets, direction, beyond, require) if sheets else None
    return given.with_surface(exact or tool.extrude(given.surface, direction, beyond, evaluator.miters, require))


def displace(step: steps.Displace, given: StepResult, evaluator: StepEvaluator) -> StepResult:
    from ..tools.shaping import displace as tool

    strength, lattice = evaluator.growth(step.strength), given.lattice
    bands = step.bands + strength / 4  # The noise is read as far as it can move the surface, on both sides.
    require_fit(Estimate(lattice.voxel_size, given.surface.faces, bands * BAND_BYTES), evaluator.device)
    size = evaluator.at_least(step.size, "size", tool.FINEST_SIZE, tool.FINEST_SIZE)
    noise = tool.Noise(strength, size, step.detail, step.seed, lattice.zero / lattice.voxel_size)
    mask = evaluator.mask(step.mask, evaluator.region(step, given.surface))
    return given.with_surface(tool.displace(given.surface, noise, mask))


def split(step: steps.Split, given: StepResult, evaluator: StepEvaluator) -> StepResult:
    from ..tools.shaping import keys
    from ..tools.shaping import split as tool

    def radius(diameter: Length) -> float:
        least = keys.LEAST_DIAMETER
        return evaluator.at_least(diameter, "key_diameter", least, least) / 2 - regrowth if diameter.value else 0

    if not step.operand.items:
        raise VoxelsmithError("The operand is missing")
    asked = evaluator.growth(step.clearance)
    wanted = max(asked, CLOSEST_FIT)
    clearance = max(wanted, tool.LEAST_CLEARANCE)
    regrowth = (clearance - wanted) / 2 if evaluator.coarsening == 1 and clearance - wanted > _NEGLIGIBLE else 0
    places, radii = [np.empty((0, 3))], []
    for item in step.keys.places:
        places.append(evaluator.places(Places((place_of(item),)))[0])
        radii += [radius(diameter_of(item) if diameter_of(item).value else step.key_diameter)] * len(places[-1])
    keying = tool.Keying(
        step.keys.count, radius(step.key_diameter), np.concatenate(places), np.array(radii), evaluator.coarsening == 1
    )
    operands = evaluator.operands(step.operand, evaluator.region(step, given.surface), as_one=False)
    knives = [keys.Knife(each, RADIUS if _sheets_of(each) else 0) for each in operands if each.faces]
    needed = Estimate(given.lattice.voxel_size, sum(each.faces for each in operands), (3 + clearance / 4) * BAND_BYTES)
    require_fit(needed, evaluator.device)
    if not (pieces := tool.split(given.surface, knives, clearance, keying)):
        if evaluator.is_frame or evaluator.coarsening > 1:
            return given
        raise VoxelsmithError(
            "The surface of the operand does not pass all the way through the solid, so it cuts nothing off"
        )
    result = given.with_surface(
        pieces.surface,
        keys_placed=pieces.keys,
        joints_without_keys=pieces.bare_joints,
        clearance_widened=bool(regrowth) and wanted - asked > _NEGLIGIBLE,
    )
    return CloseFit.of(result, Regrowth(given.surface, pieces.kerfs, regrowth)) if regrowth else result


def _sheets_of(surface: Isosurface) -> Triangles | None:
    """Return the sheets of an isosurface that is nothing but their sheath."""
    history = surface.history
    if isinstance(history, MeshHistory) and history.sheath and len(history.sampled.fractions) == 0:
        return history.sheath.middles
    return None
