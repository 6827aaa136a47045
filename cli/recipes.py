"""`voxelsmith presets`, and the recipe that the other commands are given."""

import json
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from ..backend.errors import UsageError, VoxelsmithError, blaming
from ..backend.recipe.lengths import Length
from ..backend.recipe.recipe import PRESETS, Recipe
from .console import say


def command(options: Namespace) -> int:
    if options.name:
        print(json.dumps(_load(options.name).to_json(), indent=2))
        return 0
    for path in (*sorted(PRESETS.glob("*.json")), *_own_presets()):
        say(f"{path.stem:18} {_summary(_load(str(path)))}")
    return 0


def _summary(recipe: Recipe) -> str:
    """Return the voxel size, the steps, the output, and those of its settings that are not the default."""
    names = [step.name for step in recipe.numbered_steps().values()] + [recipe.output.name]
    usual = type(recipe.output)()
    changed = [
        f"{key} {json.dumps(value.to_json() if hasattr(value, 'to_json') else value)}"
        for key, value in vars(recipe.output).items()
        if value != getattr(usual, key)
    ]
    summary = f"voxel size {recipe.voxel_size.value:.3g}{recipe.voxel_size.unit}: {', '.join(names)}"
    return f"{summary} ({', '.join(changed)})" if changed else summary


def recipe_of(options: Namespace) -> Recipe:
    recipe = _load(options.recipe)
    try:
        if options.voxel_size is not None:
            with blaming("--voxel-size"):
                recipe = replace(recipe, voxel_size=Length.parse(options.voxel_size))
        if not 0 < recipe.voxel_size.value < float("inf"):
            raise VoxelsmithError(
                f"The voxel size must be a finite number above zero, not {recipe.voxel_size.value}; 0.4% fits"
            )
    except VoxelsmithError as error:
        raise UsageError(str(error)) from error
    return recipe


def _load(text: str) -> Recipe:
    try:
        return Recipe.load(text, _own_presets())
    except VoxelsmithError as error:
        raise UsageError(str(error)) from error


def _own_presets() -> list[Path]:
    """Return the user's presets. They are in Blender's profile, so only a command run in Blender has any."""
    if "bpy" not in sys.modules:
        return []
    from ..scene.stack.presets import own

    return own()
