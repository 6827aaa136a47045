"""What a check found, as data and in words. Blender's own process reads it without loading Warp."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..runtime.report import count_of

if TYPE_CHECKING:
    import numpy as np

MIN_THICKNESS_MM = 0.8  # Two lines of a usual nozzle, and a wall that resin holds without supports.
SLACK = 0.95  # A wall of four voxels that was made at the least thickness passes, also once it is reduced.
USUAL_SIZES_MM = 2, 1000  # A print whose longest side is outside these most likely has the wrong unit.
# The words for one and for many. All but the first keep a mesh from being printable.
KINDS = {
    "pieces": ("piece", "pieces"),
    "open_edges": ("open edge", "open edges"),
    "non_manifold_edges": ("non-manifold edge", "non-manifold edges"),
    "flipped_faces": ("flipped face", "flipped faces"),
    "crossing_faces": ("crossing face", "crossing faces"),
    "buried_shells": ("buried shell", "buried shells"),
    "sealed_voids": ("sealed void", "sealed voids"),
    "thin_walls": ("thin wall", "thin walls"),
}


@dataclass(frozen=True)
class Finding:
    """How many there are of one kind, and where, in the coordinates of the mesh."""

    count: int
    marks: "np.ndarray"  # Segments [n, 2, 3] or triangles [n, 3, 3].
    places: "np.ndarray"  # Boxes [n, lowest or highest corner, 3] around them, the most important first.
    reach: float = 0  # How far the fault may go on from marks that only sample it.


@dataclass(frozen=True)
class Check:
    """Whether a mesh can be printed. Faces are counted as triangles."""

    size_mm: tuple[float, ...]
    volume_ml: float  # An estimate, if there are open edges or crossing faces.
    triangles: int
    min_thickness_mm: float
    thinnest_mm: float | None  # Among the thin walls.
    findings: dict[str, Finding]  # For each of `KINDS`.

    @property
    def failures(self) -> list[str]:
        return [kind for kind in KINDS if kind != "pieces" and self.findings[kind].count]

    @property
    def printable(self) -> bool:
        return not self.failures

    @property
    def reasons(self) -> list[str]:
        return list(map(self.phrase, self.failures))

    @property
    def size(self) -> str:
        return " \N{MULTIPLICATION SIGN} ".join(map(rounded, self.size_mm)) + " mm"

    @property
    def volume(self) -> str:
        is_rough = self.findings["open_edges"].count or self.findings["crossing_faces"].count
        return f"{'about ' if is_rough else ''}{rounded(self.volume_ml)} ml"

    @property
    def has_usual_size(self) -> bool:
        return USUAL_SIZES_MM[0] <= max(self.size_mm) <= USUAL_SIZES_MM[1]

    def phrase(self, kind: str) -> str:
        words = count_of(self.findings[kind].count, *KINDS[kind])
        return f"{words}, down to {self.thinnest_mm:.2g} mm" if kind == "thin_walls" and self.thinnest_mm else words

    def summary(self) -> str:
        return f"{self.size}, {self.volume}, {self.phrase('pieces')}"

    def verdict(self) -> str:
        return "Printable" if self.printable else f"Not printable: {'; '.join(self.reasons)}"

    def as_dict(self) -> dict[str, Any]:
        return {
            "printable": self.printable,
            "reasons": self.reasons,
            "size_mm": list(self.size_mm),
            "volume_ml": self.volume_ml,
            "triangles": self.triangles,
            **{kind: self.findings[kind].count for kind in KINDS},
            "min_thickness_mm": self.min_thickness_mm,
            "thinnest_mm": self.thinnest_mm,
        }


@dataclass(frozen=True)
class Walls:
    """Outward triangles, with the thickness at each vertex. It is infinite where no surface lies behind one."""

    positions: "np.ndarray"
    triangles: "np.ndarray"
    thickness: "np.ndarray"


@dataclass(frozen=True)
class Examined:
    """The outcome of a job that checks."""

    check: Check
    walls: Walls | None


def rounded(value: float) -> str:
    """Write three digits, or all those before the point."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
