"""What a job found and did, as data and in words."""

from dataclasses import asdict, astuple, dataclass, field
from itertools import compress
from typing import Any

REPAIRS = "Repairs"  # The color attribute that shows what was capped and thickened.
CLOSEST_FIT = 0.4  # Voxels. Any closer, the faces of the pieces of a split would cross.


@dataclass(frozen=True)
class Repairs:
    """What it took to make a mesh a solid, and what steps then found."""

    invalid_vertices: int = 0
    vertices_merged: int = 0
    holes_closed: int = 0
    faces_flipped: int = 0
    faces_dropped: int = 0
    cavities_kept: int = 0
    pockets_filled: int = 0
    islands_removed: int = 0
    keys_placed: int = 0
    joints_without_keys: int = 0
    thin_parts_thickened: bool = False
    gaps_bridged: bool = False  # Solid was found between parts that do not close by themselves.
    chose_solid: bool = False  # Where the mesh could also be meant as sheets.
    chose_sheets: bool = False  # Where it could also be meant as a solid.
    clearance_widened: bool = False  # That of a split, to `CLOSEST_FIT`.
    void_is_sealed: bool = False  # That of a hollow, which has no drain and which no later step has opened.
    pockets_are_sealed: bool = False  # What is left of that void, after a later step has opened nearly all of it.

    def __add__(self, other: "Repairs") -> "Repairs":
        totals: list[Any] = [type(a)(a + b) for a, b in zip(astuple(self), astuple(other), strict=True)]
        return Repairs(*totals)

    def phrases(self) -> list[str]:
        """Name each repair that was made."""
        counted = (
            ("closed", self.holes_closed, "hole", "holes", ""),
            ("merged", self.vertices_merged, "vertex", "vertices", " along cracks"),
            ("flipped", self.faces_flipped, "triangle", "triangles", ""),
            ("dropped", self.faces_dropped, "triangle", "triangles", ""),
            ("kept", self.cavities_kept, "cavity", "cavities", ""),
            ("filled", self.pockets_filled, "sealed pocket", "sealed pockets", ""),
            ("removed", self.islands_removed, "island", "islands", ""),
            ("placed", self.keys_placed, "key", "keys", ""),
            ("found no room for a key in", self.joints_without_keys, "joint", "joints", ""),
        )
        phrases = [f"{verb} {count_of(count, one, many)}{rest}" for verb, count, one, many, rest in counted if count]
        return (
            phrases
            + ["bridged gaps between parts"] * self.gaps_bridged
            + ["thickened thin parts"] * self.thin_parts_thickened
        )

    def choices(self) -> list[str]:
        """Say what was chosen where the mesh or the recipe could be meant otherwise, and what changes that."""
        solid = "Wide openings were closed. To keep them open, set Surfaces to Sheet"
        sheets = "Open surfaces were kept as thin sheets. To close them, set Surfaces to Solid"
        sealed = "The hollow has no drain, so its void is sealed and would trap resin or powder"
        pockets = "Small pockets of the hollow are still sealed, and would trap resin or powder. A drain fills them"
        widened = f"The pieces are {CLOSEST_FIT} voxel apart. For a smaller clearance, use a smaller voxel size"
        chosen = self.chose_solid, self.chose_sheets, self.void_is_sealed, self.pockets_are_sealed
        return list(compress((solid, sheets, sealed, pockets, widened), (*chosen, self.clearance_widened)))


@dataclass(frozen=True)
class Report:
    """The account of one job. Lengths are in scene units."""

    voxel_size: float
    longest_side: float  # Of the sources.
    volume: float
    faces: int  # For a volume, those that meshing it would give.
    vertices: int
    device: str
    device_note: str  # Why that is not a GPU.
    repairs: Repairs
    seconds: float
    stages: dict[str, float] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    is_preview: bool = False
    kept_share: float | None = None  # Of the sources' faces, where the output was to keep them.

    @property
    def size(self) -> str:
        return count_of(self.faces, "face", "faces") if self.faces else count_of(self.vertices, "point", "points")

    def as_dict(self) -> dict[str, Any]:
        return asdict(self) | {"warnings": list(self.warnings), "lines": self.lines()}

    def lines(self) -> list[str]:
        """Return the result, the repairs, the device and any choices, a line each."""
        return [
            f"{self.size}, volume {self.volume:.4g}, voxel size {self.voxel_size:.4g}",
            ", ".join(self.repairs.phrases()).capitalize() or "No repairs were needed",
            f"{self.seconds:.2f} s on {self.device}" + (f" ({self.device_note})" if self.device_note else ""),
            *self.repairs.choices(),
            *([] if self.kept_share is None else [f"Kept {_percent(self.kept_share)} of the sources' faces"]),
        ]


def _percent(share: float) -> str:
    """Round down, so that only all is 100%."""
    return f"{int(1000 * share) / 10:g}%"


def count_of(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"
