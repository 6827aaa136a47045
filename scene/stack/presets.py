"""Presets: those that come with the add-on, and the user's own."""

import json
from pathlib import Path

import bpy

from ...backend.errors import VoxelsmithError
from ...backend.io.atomic import replacing
from ...backend.recipe.recipe import PRESETS, Recipe
from ..preferences import user_folder


def built_in() -> list[Path]:
    return sorted(PRESETS.glob("*.json"))


def own() -> list[Path]:
    return sorted(user_folder("presets").glob("*.json"))


def load(text: str) -> Recipe:
    """Read JSON, a path, or the name of any preset."""
    return Recipe.load(bpy.path.abspath(text), own())


def save(recipe: Recipe, path: Path) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(recipe.to_json(), indent=2, ensure_ascii=False) + "\n", "utf-8")


def own_path(name: str) -> Path:
    """Return the path of one of the user's presets."""
    if not name.strip(" .") or any(letter in '/\\:*?"<>|' or not letter.isprintable() for letter in name):
        raise VoxelsmithError(f'A preset needs a name without any of / \\ : * ? " < > |, not {name!r}')
    return user_folder("presets") / f"{name.strip()}.json"
