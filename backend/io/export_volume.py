"""Write a level set to a volume file."""

from pathlib import Path

from ...kernels.grid.band import Band, make_band
from ...kernels.grid.topology import values_at
from ..errors import VoxelsmithError
from ..runtime.progress import stage
from ..steps.result import StepResult
from . import nanovdb
from .atomic import replacing
from .formats import VOLUME_SUFFIXES
from .vdb.writing import write_vdb

_LEAST_FALLOFF = 1e-3  # Voxels. Any less is as hard an edge, and could round to nothing.


def save_level_set(result: StepResult, path: Path, fog: bool, falloff: float = 0) -> None:
    """Write a .vdb or .nvdb file, whole or not at all.

    With `fog`, a .vdb also gets a density, which rises over `falloff` voxels, or with zero over the band.
    """
    suffix = path.suffix.lower()
    if suffix not in VOLUME_SUFFIXES:
        raise VoxelsmithError(f"Cannot write {path}: a level set is saved as .vdb or .nvdb")
    with replacing(path) as draft, stage("writing the volume"):
        if suffix == ".vdb":
            write_vdb(result.band, result.lattice, draft, _fog_band(result, falloff) if fog else None)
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
