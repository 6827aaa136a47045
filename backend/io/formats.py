"""The kinds of file that the command reads and writes."""

from dataclasses import dataclass
from pathlib import Path

VOLUME_SUFFIXES = ".vdb", ".nvdb"
FINEST_VDB = 1.5e-5  # A voxel size. OpenVDB's transforms count as singular below this.
USD_SUFFIXES = ".usd", ".usda", ".usdc", ".usdz"
MESH_SUFFIXES = ".obj", ".ply", ".stl", ".glb", ".gltf", ".fbx", *USD_SUFFIXES
SUFFIXES = *MESH_SUFFIXES, ".blend", *VOLUME_SUFFIXES


def material_library(result: Path) -> Path:
    """Name the materials of an OBJ result. Under their usual name, they could replace those of an input."""
    return result.with_suffix(".voxelsmith.mtl")


def texture_folder(result: Path) -> Path:
    return result.with_name(f"{result.name}.textures")


@dataclass(frozen=True)
class Convention:
    """What a file's coordinates mean. Results are written with the same, so that they lie on their sources."""

    up: str = "Z"
    forward: str = "Y"
    metres: float | None = None  # For each unit, if the format or the user says.
    is_labelled: bool = False  # Whether the file itself says all this.

    @property
    def down(self) -> list[float]:
        return [(1 if self.up[0] == "-" else -1) * float(axis == self.up[-1]) for axis in "XYZ"]
