"""`voxelsmith demo`."""

from argparse import Namespace
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

import numpy as np
import warp as wp

from ..backend.geometry.geometry import Geometry
from ..backend.geometry.meshes import VolumeFile
from ..backend.jobs.job import Job
from ..backend.jobs.run import run_job
from ..backend.recipe.lengths import Length
from ..backend.recipe.recipe import Recipe
from ..scene.files.exporting import write_file
from ..scene.files.importing import clear_scene, read_geometry
from ..scene.files.picture import render_comparison
from .console import say
from .kernel_cache import share_kernel_cache

_MODEL = Path(wp.__file__).parent / "examples" / "assets" / "bunny.usd"


def command(options: Namespace) -> int:
    """Punch holes in the bunny that Warp ships, and make it a solid again."""
    mesh, volume, picture = _free_paths(options.output, "bunny.ply", "bunny.vdb", "before_after.png")
    print("Remeshing a bunny with holes in it. The first run compiles kernels, which takes under a minute.")
    share_kernel_cache()
    clear_scene()
    model = read_geometry(_MODEL)
    vertices, faces = model.vertices, model.faces
    vertices = vertices[:, (0, 2, 1)] * (1, -1, 1)  # Stand it up along Z.
    centres = vertices[faces].mean(axis=1)
    size = vertices.max() - vertices.min()
    front = centres[(centres[:, 1] < np.quantile(centres[:, 1], 0.25)) & (abs(centres[:, 2] / size - 0.3) < 0.15)]
    for hole in front[np.argsort(front[:, 0])[len(front) // 8 :: len(front) // 4]]:
        whole = ((centres - hole) ** 2).sum(axis=1) > (0.045 * size) ** 2
        faces, centres = faces[whole], centres[whole]
    job = Job(Geometry(vertices, faces), Recipe(Length(0.5, "%")))
    quads, report = run_job(job)
    assert not isinstance(quads, VolumeFile)
    run_job(replace(job, volume_path=volume))
    write_file(quads, mesh)
    render_comparison([(vertices, faces), quads.arrays()], picture)
    say("\n  ".join([f"Wrote {mesh}", *report.lines()]))
    say(f"Wrote {volume}\nWrote {picture}")
    return 0


def _free_paths(folder: Path, *names: str) -> list[Path]:
    """Number the names if any is taken, since the folder may hold a bunny of the user's own."""
    endings = chain([""], (f"_{number}" for number in count(2)))
    choices = ([folder / name.replace(".", f"{ending}.") for name in names] for ending in endings)
    return next(paths for paths in choices if not any(map(Path.exists, paths)))
