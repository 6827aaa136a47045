"""Recipes that earlier releases saved."""

import json

import pytest
from stored import FORMAT_1, stored_part

from voxelsmith.backend.recipe.recipe import Recipe


@pytest.mark.parametrize("name", ["every_step", "volume", "blocks", "points"])
def test_a_recipe_keeps_every_setting(name):
    path = FORMAT_1 / "recipes" / f"{name}.json"
    stored = json.loads(path.read_bytes())
    assert stored_part(Recipe.load(str(path)).to_json(), stored) == stored
