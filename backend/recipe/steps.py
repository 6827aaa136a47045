"""The steps of a recipe. Each is declared here once, and its docstring is its tooltip."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal

from .lengths import Length
from .operands import Direction, Keys, Masks, Places, Solids
from .settings import setting

STEPS: dict[str, type["Step"]] = {}
HALF_WIDTH = 3.0  # Voxels.
MAX_HALF_WIDTH = 64
MAX_ITERATIONS = 1000
MAX_SEED = 2**31 - 1
Method = Literal["taubin", "mean_curvature", "gaussian", "median"]
Destaircase = Literal["none", "taubin", "mean_curvature"]
Profile = Literal["round", "chamfer"]
Infill = Literal["none", "gyroid"]
Side = Literal["both", "front", "back"]
Connectivity = Literal[6, 18, 26]
_MASK = "Act only where this vertex group has weight, or inside this object"


@dataclass(frozen=True)
class Step:
    """A change to a solid. Subclassing with a `name` declares one, and `backend.steps.apply` calls its tool."""

    name: ClassVar[str]
    mute: bool = setting(False, "Skip this step")

    def __init_subclass__(cls, name: str = "") -> None:
        if name:
            cls.name = name
            STEPS[name] = cls

    @property
    def bands(self) -> float:
        """How many bands' worth of memory the step holds at once."""
        return 2

    def reach(self, voxels: Callable[[Length], float]) -> float:
        """Return how many voxels beyond the solid an operand or a mask can matter. Only that much is converted."""
        return math.inf

    def uses(self, key: str) -> bool:
        """Tell whether a setting has any effect, given the others."""
        return True


class MaskedStep(Step):
    """A step with a `mask`. Each declares that itself, since the order of settings is that of Python's arguments."""

    def reach(self, voxels: Callable[[Length], float]) -> float:
        return 0  # The mask is read on the surface.


@dataclass(frozen=True)
class Offset(MaskedStep, name="offset"):
    """Grow or shrink the solid by the same distance everywhere"""

    distance: Length = setting(Length(1, "vx"), "Move the surface outward by this much, or inward if negative")
    mask: Masks = setting(Masks(), _MASK)


@dataclass(frozen=True)
class RollingBall(MaskedStep):
    distance: Length = setting(Length(3, "vx"), "Set the radius of the ball", minimum=0)
    mask: Masks = setting(Masks(), _MASK)

    @property
    def bands(self) -> float:
        return 4 if self.mask.items else 2


class Open(RollingBall, name="open"):
    """Remove thin parts and round outer edges, as far as a ball rolling inside cannot reach"""


class Close(RollingBall, name="close"):
    """Fill gaps and round inner edges, as far as a ball rolling outside cannot reach"""


@dataclass(frozen=True)
class Smooth(MaskedStep, name="smooth"):
    """Even out bumps and steps"""

    method: Method = setting("taubin", "Choose the filter. Taubin shrinks least, and median spares edges most")
    iterations: int = setting(5, "Repeat the filter. Higher values are smoother", minimum=0, maximum=MAX_ITERATIONS)
    mask: Masks = setting(Masks(), _MASK)

    @property
    def bands(self) -> float:
        return 4


@dataclass(frozen=True)
class Redistance(Step, name="redistance"):
    """Make the values of a volume true distances, without moving its surface"""

    band: float = setting(
        HALF_WIDTH, "Store distances this many voxels to each side", minimum=1, maximum=MAX_HALF_WIDTH
    )
    order: int = setting(2, "Set the order of the Runge-Kutta scheme", minimum=1, maximum=3)
    destaircase: Destaircase = setting("none", "First smooth away the steps of a blocky surface")
    passes: int = setting(5, "Repeat that smoothing", minimum=0, maximum=MAX_ITERATIONS)
    rebuild: bool = setting(True, "Store as many leaves as the new band needs, in place of the same ones")

    @property
    def bands(self) -> float:
        return max(2 + self.band / 2, 0 if self.destaircase == "none" else Smooth().bands)

    def uses(self, key: str) -> bool:
        return key != "passes" or self.destaircase != "none"


@dataclass(frozen=True)
class OperandStep(Step):
    operand: Solids = setting(Solids(), "Use this object, collection, file or shape")


@dataclass(frozen=True)
class Boolean(OperandStep):
    blend: Length = setting(Length(0), "Soften the seam as far as this from it", minimum=0)
    profile: Profile = setting("round", "Choose the shape of a softened seam")
    clearance: Length = setting(Length(0), "First grow the operand by this much, to leave room for a fit")

    def reach(self, voxels: Callable[[Length], float]) -> float:
        return voxels(self.blend) + 2 * abs(voxels(self.clearance))  # The limit of a miter.

    def uses(self, key: str) -> bool:
        return key != "profile" or self.blend.value > 0


def has_clearance(step: Step) -> bool:
    """Tell whether a step's result depends on whether the output is sharp, as a clearance's or a sweep's does."""
    return isinstance(step, Extrude) or (isinstance(step, Boolean) and step.clearance.value != 0)


class Union(Boolean, name="union"):
    """Add other solids"""

    def reach(self, voxels: Callable[[Length], float]) -> float:
        return math.inf


class Difference(Boolean, name="difference"):
    """Cut other solids away"""


class Intersection(Boolean, name="intersection"):
    """Keep only what also lies in other solids"""


@dataclass(frozen=True)
class FillCavities(Step, name="fill_cavities"):
    """Fill the voids inside the solid"""

    seal: Length = setting(Length(0), "Count openings narrower than this as shut", minimum=0)


@dataclass(frozen=True)
class RemoveIslands(Step, name="remove_islands"):
    """Remove small loose pieces"""

    min_volume: float | None = setting(None, "Keep pieces of at least this many cubic scene units", minimum=0)
    min_share: float = setting(
        0.01, "Without a volume, keep pieces of at least this share of the largest", minimum=0, maximum=1
    )


@dataclass(frozen=True)
class Hollow(Step, name="hollow"):
    """Leave only a wall, to save material in printing"""

    thickness: Length = setting(Length(2, "%"), "Set the thickness of the wall, at least a voxel", minimum=0)
    drains: Places = setting(Places(), "Drill a hole near each of these, and fill any pocket that stays sealed")
    drain_diameter: Length = setting(
        Length(0),
        "Set the width of the holes that have none of their own, at least 2 voxels. Zero gives one and a half walls",
        minimum=0,
    )
    infill: Infill = setting("none", "Support the wall from inside with a network of struts")
    infill_size: Length = setting(
        Length(0), "Repeat the network at this distance, at least 12 voxels. Zero gives five walls", minimum=0
    )
    infill_density: float = setting(0.2, "Fill this share of the void with struts", minimum=0.1, maximum=0.6)
    keep_exterior: bool = setting(
        False, "Keep the faces of the sources as the outside, as the output's Keep Source does"
    )

    def drain_width(self, own: Length, voxels: Callable[[Length], float]) -> float:
        """Return the diameter, in voxels, of a drain whose `own` may be zero."""
        given = own if own.value else self.drain_diameter
        return voxels(given) if given.value else max(1.5 * voxels(self.thickness), 3)

    def uses(self, key: str) -> bool:
        return bool(self.drains.items) if key == "drain_diameter" else self.infill != "none" or "infill_" not in key


@dataclass(frozen=True)
class Thicken(MaskedStep, name="thicken"):
    """Give sheets and thin parts a least thickness, and leave the rest alone"""

    thickness: Length = setting(Length(4, "vx"), "Set the least thickness", minimum=0)
    mask: Masks = setting(Masks(), _MASK)
    side: Side = setting("both", "Grow a sheet evenly, along the normals of its faces, or against them")

    @property
    def bands(self) -> float:
        return 4 if self.mask.items or self.side != "both" else 2


@dataclass(frozen=True)
class Extrude(Step, name="extrude"):
    """Sweep the solid to a plane, for a flat base or for a shape without undercuts"""

    direction: Direction = setting(Direction(), "Sweep this way, in the axes of the scene")
    beyond: Length = setting(Length(0), "Put the plane this far past the farthest point of the solid", minimum=0)


@dataclass(frozen=True)
class Split(OperandStep, name="split"):
    """Cut the solid into pieces along the surface of another, with pegs and sockets that join them"""

    clearance: Length = setting(Length(1.5, "vx"), "Keep the pieces this far apart, around the pegs too", minimum=0)
    keys: Keys = setting(Keys(), "Put pegs near these, or give their number for each joint. Otherwise they are placed")
    key_diameter: Length = setting(
        Length(0), "Set the width of the pegs, at least 3 voxels. Zero suits it to each joint", minimum=0
    )

    @property
    def bands(self) -> float:
        return 3

    def reach(self, voxels: Callable[[Length], float]) -> float:
        return voxels(self.clearance) + 1  # The kerf is at least a voxel and a half wide.

    def uses(self, key: str) -> bool:
        return key != "key_diameter" or self.keys.count != 0


@dataclass(frozen=True)
class Displace(MaskedStep, name="displace"):
    """Move the surface in and out by fractal noise"""

    strength: Length = setting(Length(2, "%"), "Move the surface at most this far each way", minimum=0)
    size: Length = setting(Length(10, "%"), "Set the width of the largest bumps, at least 2 voxels", minimum=0)
    detail: int = setting(3, "Add this many layers of bumps, each half the size of the last", minimum=0, maximum=15)
    seed: int = setting(0, "Choose another pattern", minimum=0, maximum=MAX_SEED)
    mask: Masks = setting(Masks(), _MASK)

    @property
    def bands(self) -> float:
        return 3 if self.mask.items else 2


@dataclass(frozen=True)
class CellStep(Step):
    """A change to the set of samples that are inside, which needs no distances."""

    @property
    def bands(self) -> float:
        return 0


@dataclass(frozen=True)
class Morphology(CellStep):
    signs: ClassVar[tuple[int, ...]]  # It dilates for each positive one, and erodes for each negative one.

    connectivity: Connectivity = setting(
        6, "Count as neighbors the 6 voxels across faces, the 18 also across edges, or the 26 also across corners"
    )
    iterations: int = setting(1, "Reach this many voxels", minimum=0)


class DilateVoxels(Morphology, name="dilate_voxels"):
    """Add the neighbors of every voxel"""

    signs = (1,)


class ErodeVoxels(Morphology, name="erode_voxels"):
    """Remove every voxel that has an empty neighbor"""

    signs = (-1,)


class OpenVoxels(Morphology, name="open_voxels"):
    """Remove thin parts, by eroding and then dilating the voxels"""

    signs = -1, 1


class CloseVoxels(Morphology, name="close_voxels"):
    """Fill narrow gaps, by dilating and then eroding the voxels"""

    signs = 1, -1


class SurfaceVoxels(Morphology, name="surface_voxels"):
    """Keep only the outer layers of voxels"""


class FillOrthographic(CellStep, name="fill_orthographic"):
    """Fill the voxels that lie between others along all three axes"""
