"""The kinds of file that the command reads and writes."""

from dataclasses import dataclass

VOLUME_SUFFIXES = ".vdb", ".nvdb"
USD_SUFFIXES = ".usd", ".usda", ".usdc", ".usdz"
MESH_SUFFIXES = ".obj", ".ply", ".stl", ".glb", ".gltf", ".fbx", *USD_SUFFIXES
SUFFIXES = *MESH_SUFFIXES, ".blend", *VOLUME_SUFFIXES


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
