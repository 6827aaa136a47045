"""Write a level set to a volume file."""

from pathlib import Path

from ..errors import VoxelsmithError
from ..runtime.progress import stage
from ..steps.result import StepResult
from . import nanovdb
from .atomic import replacing
from .formats import VOLUME_SUFFIXES
from .vdb.writing import write_vdb


def save_level_set(result: StepResult, path: Path, fog: bool) -> None:
    """Write a .vdb or .nvdb file, whole or not at all. With `fog`, a .vdb also gets a density."""
    suffix = path.suffix.lower()
    if suffix not in VOLUME_SUFFIXES:
        raise VoxelsmithError(f"Cannot write {path}: a level set is saved as .vdb or .nvdb")
    with replacing(path) as draft, stage("writing the volume"):
        if suffix == ".vdb":
            write_vdb(result.band, result.lattice, draft, fog)
        else:
            nanovdb.save(nanovdb.to_volume(result.band, result.lattice, result.surface.device), draft)
