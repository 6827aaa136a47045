"""One job, done through the operator, through Python and through the command line."""

import json
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import bpy
from contenders import Timed, files_for, in_scene, run_process
from inputs import Mesh, cutters

from voxelsmith.backend import LevelSet, Voxels
from voxelsmith.backend.recipe.lengths import Length, Scale
from voxelsmith.backend.recipe.recipe import Recipe


@dataclass(frozen=True)
class Feature:
    step: dict = field(default_factory=dict)
    output: dict = field(default_factory=dict)
    operands: int = 0

    @property
    def interfaces(self) -> dict[str, Callable[[Mesh, float], Timed]]:
        return {"operator": self.operator, "python": self.python, "command": self.command}

    def _recipe(self, size: float, operands: list[str]) -> str:
        step = self.step | ({"operand": operands} if operands else {})
        return json.dumps({"voxel_size": size, "steps": [step] if step else [], "output": self.output})

    @contextmanager
    def operator(self, mesh: Mesh, size: float) -> Timed:
        def run() -> None:
            bpy.ops.voxelsmith.run(recipe=self._recipe(size, [each.name for each in others]))
            bpy.context.view_layer.update()

        with in_scene(mesh, *cutters(mesh, self.operands)) as (_, *others):
            yield run

    @contextmanager
    def python(self, mesh: Mesh, size: float) -> Timed:
        recipe, others = Recipe.load(self._recipe(size, [])), cutters(mesh, self.operands)
        scale = Scale(1, float((mesh[0].max(axis=0) - mesh[0].min(axis=0)).max()), size)

        def settings(declared: object, given: dict) -> dict:
            values = {key: getattr(declared, key) for key in given if key != "type"}
            values |= {key: each for key, each in given.items() if isinstance(each, dict)}  # A shape.
            return {key: each.resolve(scale) if isinstance(each, Length) else each for key, each in values.items()}

        def run() -> None:
            solid, *operands = (LevelSet.from_mesh(*each, size, device="cpu") for each in (mesh, *others))
            for step in recipe.steps:
                solid = getattr(solid, step.name)(*operands, **settings(step, self.step))
            if recipe.shows_cells:
                getattr(Voxels.from_level_set(solid), "to_mesh" if recipe.output.name == "blocks" else "centers")()
            elif recipe.output.name == "volume":
                solid.save(Path(folder, "out.vdb"))
            else:
                solid.to_mesh(**settings(recipe.output, self.output))

        with TemporaryDirectory() as folder:
            yield run

    def command(self, mesh: Mesh, size: float) -> Timed:
        recipe = self._recipe(size, [f"{number}.ply" for number in range(1, self.operands + 1)])
        source, output = files_for(mesh)
        output = "out.vdb" if self.output.get("type") == "volume" else output
        words = "-m", "voxelsmith", "run", source, "-o", output, "--recipe", recipe, "--device", "cpu"
        return run_process([mesh, *cutters(mesh, self.operands)], *words)
