"""A recipe: the one description of a job."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from ..errors import Place, VoxelsmithError, blaming, unknown
from ..runtime.memory_model import BAND_BYTES, MESH_BYTES, meshing_bytes
from .lengths import Length
from .operands import Listing, Named, Solids, Surfaces, listings_of
from .outputs import OUTPUTS, AnyOutput, BlocksOutput, MeshOutput, PointsOutput, VolumeOutput
from .settings import canonical, from_json, setting, to_json, typed
from .steps import STEPS, CellStep, Hollow, Step

FORMAT = 1
MAX_BLEND = 10  # Mean radii. With more, the smallest drops are lost in the error of the coarse lattice.
PRESETS = Path(__file__).parents[2] / "presets"
# Settings that are newer than format 1, with their defaults as JSON, by the type of their step or output.
_LATER_DEFAULTS: dict[str, dict[str, Any]] = {
    "recipe": {"holes": "auto", "point_blend": 0},
    "mesh": {"keep_source": False, "thickness": False},
    "volume": {"falloff": "0vx", "attributes": False},
    "open": {"mask": []},
    "close": {"mask": []},
    "thicken": {"mask": [], "side": "both"},
}
HoleShape = Literal["auto", "flat", "smooth"]


@dataclass(frozen=True)
class Recipe:
    """How sources become a result."""

    voxel_size: Length = setting(
        Length(100 / 256, "%"),
        "Set the size of the smallest detail. Lower values give more faces and take longer",
        finite=False,
    )
    surfaces: Surfaces = setting(
        "auto",
        "Treat open surfaces as solids with holes to close, as sheets to thicken, or as the whole model suggests",
    )
    holes: HoleShape = setting(
        "auto", "Span holes flat, or smoothly with the curvature around them. Auto keeps only flat cuts flat"
    )
    point_radius: Length = setting(
        Length(0, "vx"),
        "Put a ball of this radius around each point of a point cloud. Zero uses the points' own radii",
        minimum=0,
    )
    point_blend: float = setting(
        0.0,
        "Melt the balls around points into a smooth liquid, over this many mean radii",
        minimum=0,
        maximum=MAX_BLEND,
    )
    sources: Solids = setting(Solids(), "Add these objects, collections, files or shapes to the sources")
    steps: tuple[Step, ...] = ()
    output: AnyOutput = MeshOutput()

    def __post_init__(self) -> None:
        if self.voxel_size.unit == "vx":
            raise VoxelsmithError("voxel_size cannot itself be in voxels; use % for a share of the longest side")

    @property
    def has_real_lengths(self) -> bool:
        """Whether any length depends on what a unit is."""
        return re.search(r'\d(mm|cm|m|in)"', json.dumps(self.renamed(lambda _: "").to_json())) is not None

    @property
    def shows_cells(self) -> bool:
        return isinstance(self.output, BlocksOutput | PointsOutput)

    @property
    def keeps_source(self) -> bool:
        """Whether the output has faces of the sources, and so needs all that those carry."""
        keeps_exterior = any(isinstance(each, Hollow) and each.keep_exterior for each in self.numbered_steps().values())
        return isinstance(self.output, MeshOutput) and (self.output.keep_source or keeps_exterior)

    @property
    def takes_points(self) -> bool:
        """Whether points without radii count. A recipe that is all about surfaces has to ask for them."""
        return self.point_radius.value > 0 or self.point_use == "cells"

    @property
    def asks_for_balls(self) -> bool:
        return self.point_radius.value > 0 or self.point_blend > 0

    @property
    def point_use(self) -> Literal["balls", "cells"]:
        """What points stand for without a `point_radius`: balls of their own radii, or their voxels."""
        has_voxel_step = any(isinstance(step, CellStep) for step in self.numbered_steps().values())
        wants_cells = (self.shows_cells or has_voxel_step) and not self.point_blend
        return "cells" if wants_cells or isinstance(self.output, PointsOutput) else "balls"

    def bytes_per_face(self, output: AnyOutput) -> float:
        """Return the memory that a job which ends in `output` takes for each face, without attributes."""
        bands = [step.bands for step in self.numbered_steps().values()]
        ending: float = MESH_BYTES + BAND_BYTES * (bool(bands) or isinstance(output, VolumeOutput))
        if isinstance(output, MeshOutput):
            ending += meshing_bytes(output.sharp, bool(output.tolerance.value or output.max_faces), self.keeps_source)
        return max(ending, BAND_BYTES * max(bands, default=0))

    def numbered_steps(self, *, with_muted: bool = False) -> dict[Place, Step]:
        """Return the steps that run, each under the place by which errors name it."""
        numbered = enumerate(self.steps, 1)
        return {
            Place(f"Step {number} ({step.name})", number): step
            for number, step in numbered
            if with_muted or not step.mute
        }

    def names(self, *, with_muted: bool = False) -> list[tuple[Place, Listing, Named]]:
        """List each use of a name: where it is for an error message, the setting, and the name."""
        owners = {Place("Sources"): self, **self.numbered_steps(with_muted=with_muted)}
        listings = ((where, listing) for where, owner in owners.items() for listing in listings_of(owner).values())
        return [(where, listing, name) for where, listing in listings for name in listing.named()]

    def renamed(self, rename: Callable[[str], str]) -> "Recipe":
        """Return the recipe with every name passed through `rename`."""

        def changed(owner: Any) -> Any:
            return replace(owner, **{key: listing.renamed(rename) for key, listing in listings_of(owner).items()})

        return replace(changed(self), steps=tuple(map(changed, self.steps)))

    @classmethod
    def load(cls, text: str, own_presets: Iterable[Path] = ()) -> "Recipe":
        """Read a recipe given as JSON, as a preset's name or as a path. No text is the default recipe."""
        text = text.lstrip("\ufeff").strip()
        if not text or text[0] in "{[":
            with blaming("Recipe"):
                return cls.from_json(_decode(text or "{}"))
        presets = {canonical(path.stem): path for path in (*PRESETS.glob("*.json"), *own_presets)}
        path = presets.get(canonical(text)) or Path(text).expanduser()
        try:
            content = path.read_bytes()
        except (OSError, ValueError) as error:
            if not path.suffix and len(path.parts) == 1:
                raise unknown("preset", text, presets) from error
            raise VoxelsmithError(f"Cannot read the recipe {text}: {getattr(error, 'strerror', error)}") from error
        with blaming(f"Recipe {path.name}"):
            recipe = cls.from_json(_decode(content))
        beside = {named.name: path.resolve().parent / named.name for _, _, named in recipe.names(with_muted=True)}
        return recipe.renamed(
            lambda name: str(beside[name]) if beside[name].suffix and beside[name].is_file() else name
        )

    @classmethod
    def from_json(cls, given: object) -> "Recipe":
        """Check decoded JSON."""
        if not isinstance(given, dict):
            raise VoxelsmithError(f"expected an object in braces, got {given!r}")
        if given.get("format") not in (None, FORMAT, str(FORMAT)):
            raise VoxelsmithError(f"format {given['format']!r} is not known; this version reads format {FORMAT}")
        listed = given.get("steps") or []
        steps = []
        if not isinstance(listed, list):
            raise VoxelsmithError(f"expected steps as a list in square brackets, got {listed!r}")
        for number, step in enumerate(listed, 1):
            with blaming(f"step {number}"):
                steps.append(typed(step, STEPS))
        with blaming("output"):
            output = typed(given.get("output") or {}, OUTPUTS, "mesh")
        return from_json(cls, given, ("format", "steps", "output"), steps=tuple(steps), output=output)

    def to_json(self) -> dict[str, Any]:
        steps = [{"type": step.name, **to_json(step)} for step in self.steps]
        return {
            "format": FORMAT,
            **to_json(self),
            "steps": steps,
            "output": {"type": self.output.name, **to_json(self.output)},
        }


def essentials(recipe: dict[str, Any]) -> dict[str, Any]:
    """Return a recipe's JSON for a fingerprint. Stored ones still match it, as later settings count only when used."""
    steps, output = [_used(step, step["type"]) for step in recipe["steps"]], recipe["output"]
    return _used(recipe, "recipe") | {"steps": steps, "output": _used(output, output["type"])}


def _used(settings: dict[str, Any], owner: str) -> dict[str, Any]:
    defaults = _LATER_DEFAULTS.get(owner, {})
    return {key: value for key, value in settings.items() if key not in defaults or value != defaults[key]}


def _decode(content: str | bytes) -> object:
    try:
        return json.loads(content, object_pairs_hook=_without_repeats)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise VoxelsmithError(f"not valid JSON: {error}") from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if canonical(key) in found:
            raise VoxelsmithError(f"the key {key!r} is given twice")
        found[canonical(key)] = value
    return found
