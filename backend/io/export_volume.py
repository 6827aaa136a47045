"""Write a level set to a volume file."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from ...kernels.grid.band import Band, make_band
from ...kernels.grid.grid import make_grid, new_masks
from ...kernels.grid.topology import values_at
from ...kernels.spatial.fixed_point import MAX_COORDINATE
from ..errors import VoxelsmithError
from ..geometry.attributes import VELOCITY
from ..runtime.budget import require_bytes
from ..runtime.memory_model import ATTRIBUTE_LEAF_BYTES
from ..runtime.progress import stage
from ..steps.result import StepResult
from . import nanovdb
from .atomic import replacing
from .formats import VOLUME_SUFFIXES
from .grids import DENSITY, GRID_NAME, AttributeGrid
from .vdb.writing import write_vdb

_LEAST_FALLOFF = 1e-3  # Voxels. Any less is as hard an edge, and could round to nothing.
# A renderer blurs fog into a place by the velocity there, so the grids reach as far as the fog moves either way.
_BLUR_SECONDS = 1 / 48  # Half of a shutter that stays open for a whole frame of film.
_MOST_BLUR = 64  # Voxels.


def save_level_set(result: StepResult, path: Path, fog: bool, falloff: float = 0, attributes: bool = False) -> None:
    """Write a .vdb or .nvdb file, whole or not at all.

    With `fog`, a .vdb also gets a density, which rises over `falloff` voxels, or with zero over the band.
    With `attributes` it gets a grid for each of the sources' float, vector and color attributes.
    """
    suffix = path.suffix.lower()
    if suffix not in VOLUME_SUFFIXES:
        raise VoxelsmithError(f"Cannot write {path}: a level set is saved as .vdb or .nvdb")
    if attributes and suffix != ".vdb":
        raise VoxelsmithError(f"Cannot write {path}: attributes need a .vdb file")
    with stage("attributes", result.surface.device):
        grids = _attribute_grids(result) if attributes else []
    with replacing(path) as draft, stage("writing the volume"):
        if suffix == ".vdb":
            write_vdb(result.band, result.lattice, draft, _fog_band(result, falloff) if fog else None, grids)
        else:
            nanovdb.save(nanovdb.to_volume(result.band, result.lattice, result.surface.device), draft)


def _fog_band(result: StepResult, falloff: float) -> Band:
    """Return distances that are clamped at the depth where the fog is densest. Only those inside count."""
    band, depth = result.band, max(falloff, _LEAST_FALLOFF)
    if not falloff:
        return band
    if depth <= band.width:
        return Band(band.grid, values_at(band, band.grid.coords, depth), depth)
    coords = result.surface.leaves_between(-depth, 0.1)
    return make_band(coords, result.surface.distances(coords, depth), depth)


def _attribute_grids(result: StepResult) -> list[AttributeGrid]:
    """Return grids that cover the whole solid and its band."""
    from ..meshing.sites import Sites  # Late, since few jobs need its kernels.

    if not (sites := Sites.of(surface := result.surface)):
        return []
    velocities = sites.values.get(VELOCITY, np.zeros(1))
    speed = float(np.linalg.norm(velocities, axis=-1).max()) if velocities.ndim == 2 else 0
    blur = min(speed * _BLUR_SECONDS / result.lattice.voxel_size, _MOST_BLUR)
    coords = surface.leaves_between(-MAX_COORDINATE, result.half_width + blur + 1)
    require_bytes(len(coords) * ATTRIBUTE_LEAF_BYTES, surface.device, "The grid of attributes")
    leaves = make_grid(coords, new_masks(len(coords), surface.device))
    nearest = sites.nearest_in(coords)
    return [
        AttributeGrid(_free_name(name, sites.values), leaves, nearest, values, name in sites.colours)
        for name, values in sites.values.items()
    ]


def _free_name(name: str, taken: Collection[str]) -> str:
    """Keep an attribute from taking the name of the level set or the fog."""
    found = name
    while name in (GRID_NAME, DENSITY) and found in taken:
        found += "_attribute"
    return found
