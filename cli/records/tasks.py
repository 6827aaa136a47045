"""What is to be done with each input, and under what name."""

import glob
import hashlib
import json
import os
import tomllib
import unicodedata
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from ...backend.errors import UsageError, unknown
from ...backend.io.atomic import numbered
from ...backend.io.formats import SUFFIXES, VOLUME_SUFFIXES
from ...backend.recipe.outputs import VolumeOutput
from ...backend.recipe.recipe import Recipe, essentials

Row = dict[str, Any]  # The outcome of a task, and its line in the report.
FINISHED = "finished_frames"  # In a row, what `frames.py` keeps.


@dataclass(frozen=True)
class Task:
    """One input and all that decides its result, as plain values that any process can be sent."""

    input: str
    output: str
    recipe: dict[str, Any]
    unit: float | None = None
    objects: list[str] = field(default_factory=list)
    frames: list[int] | None = None  # The first and the last.
    update_stacks: bool = False
    folder: str = ""  # That of a run into a folder, where only files that are `ours` may be replaced.
    ours: dict[str, list[str]] = field(default_factory=dict)  # Their fingerprints, by their paths within it.
    finished: dict[str, Any] = field(default_factory=dict)  # The frames of earlier runs.

    @property
    def key(self) -> str:
        settings = asdict(self) | {"input": "", "output": Path(self.output).suffix, "version": version()}
        settings["recipe"] = essentials(self.recipe)
        del settings["folder"], settings["ours"], settings["finished"]
        return hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:32]

    @property
    def files(self) -> list[Path]:
        path = Path(self.output)
        return [numbered(path, frame) for frame in range(self.frames[0], self.frames[1] + 1)] if self.frames else [path]


def failure(task: Task, reason: str) -> Row:
    blank = dict.fromkeys(("volume", "faces", "repairs", "seconds"))
    return {"input": task.input, "status": "failed", "reason": reason, "output": task.output, **blank}


@cache
def version() -> str:
    return tomllib.loads((Path(__file__).parents[2] / "blender_manifest.toml").read_text("utf-8"))["version"]


def identity(path: Path | str) -> str:
    """Return a key that is the same for all names that some file system takes for one file."""
    return unicodedata.normalize("NFC", os.path.realpath(path)).casefold()


def output_of(options: Namespace, recipe: Recipe) -> tuple[Path, str, bool]:
    """Return the output, the suffix of results, and whether the output is a folder."""
    output = Path(options.output).expanduser().resolve()
    wants_volume = isinstance(recipe.output, VolumeOutput)
    asked = options.format and "." + options.format.lower().lstrip(".")
    is_folder = output.is_dir() or not output.suffix or options.output.endswith(("/", os.sep))
    if not is_folder:
        suffix = output.suffix.lower()
    elif asked:
        suffix = asked
    elif options.update_stacks:
        suffix = ".blend"
    else:
        suffix = ".vdb" if wants_volume else ".ply"
    if suffix not in SUFFIXES:
        hint = "" if is_folder else ". End a folder's name with /"
        raise UsageError(f"{unknown('output format', suffix, SUFFIXES)}{hint}")
    if asked and asked != suffix:
        raise UsageError(f"--format {options.format} contradicts the output {options.output}")
    if wants_volume and suffix not in (*VOLUME_SUFFIXES, ".blend"):
        raise UsageError(f"The recipe makes a volume, which needs a .vdb or .nvdb file and not {suffix}")
    if options.update_stacks and (options.recipe or options.voxel_size):
        raise UsageError("--update-stacks uses the stacks' own recipes, so it takes neither --recipe nor --voxel-size")
    if is_folder and output.is_file():
        raise UsageError(f"The output {options.output} is a file, and not a folder")
    return output, suffix, is_folder


def find_inputs(given: Iterable[str], output: Path, results: set[str]) -> dict[Path, Path]:
    """Return each input, with its place under the output. Folders and patterns yield no earlier `results`."""
    found: dict[str, tuple[Path, Path]] = {}
    for text in given:
        pattern = os.path.expanduser(text)  # noqa: PTH111
        path = _absolute(pattern)
        matches = [] if path.exists() else list(map(_absolute, sorted(glob.glob(pattern, recursive=True))))  # noqa: PTH207
        for match in matches or [path]:
            below = _files_below(match, output) if match.is_dir() else [match]
            for file in below:
                is_chosen = file.suffix.lower() in SUFFIXES and identity(file) not in results
                if is_chosen or (file == path and not matches):
                    folder = file.parent.relative_to(match) if match.is_dir() else Path()
                    found.setdefault(os.path.realpath(file), (file, folder))
    if not found:
        raise UsageError(f"There are no files to read in {', '.join(given)}")
    return dict(found.values())


def _absolute(text: str) -> Path:
    path = Path(text)
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name  # A link keeps its name.


def _files_below(folder: Path, output: Path) -> Iterator[Path]:
    seen = {identity(output)}
    for place, folders, names in os.walk(folder, followlinks=True):
        seen.add(identity(place))
        folders[:] = sorted(each for each in folders if each[0] != "." and identity(Path(place, each)) not in seen)
        yield from (Path(place, name) for name in sorted(names) if name[0] != ".")


def name_outputs(
    inputs: Mapping[Path, Path], folder: Path, suffix: str, earlier: Mapping[str, str], frames: list[int] | None
) -> dict[Path, Path]:
    """Return each input a result that is no input and no other's result. `earlier` results keep their names."""
    sources = set(map(identity, inputs)) | set(map(identity, earlier))
    taken = {identity(each) for each in earlier.values()}
    usual = {path: folder / below / f"{path.stem}{suffix}" for path, below in inputs.items()}
    claims = Counter(map(identity, usual.values()))
    names = {}

    def spares_inputs(name: Path) -> bool:
        return sources.isdisjoint(map(identity, Task("", str(name), {}, frames=frames).files))

    for path, name in usual.items():
        if (known := earlier.get(str(path))) and Path(known).suffix == suffix and spares_inputs(Path(known)):
            names[path] = Path(known)
            continue
        choices = map(name.with_stem, _stems(path, is_shared=claims[identity(name)] > 1))
        names[path] = next(each for each in choices if identity(each) not in taken and spares_inputs(each))
        taken.add(identity(names[path]))
    return names


def _stems(path: Path, *, is_shared: bool) -> Iterator[str]:
    """Yield ever longer names for a result: a, a_obj, a_obj_2. No input gets a plain name that others share."""
    if not is_shared:
        yield path.stem
    longer = f"{path.stem}_{path.suffix[1:].lower()}"
    yield longer
    yield from (f"{longer}_{number}" for number in count(2))
