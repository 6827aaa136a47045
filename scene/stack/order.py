"""The order of a stack's steps. An *order* lists, for each new position, the step's old index."""

from dataclasses import replace

import bpy

from ...backend.recipe.operands import Named
from ...backend.recipe.recipe import Recipe
from ...backend.recipe.shapes import HalfSpace
from ...backend.recipe.steps import Difference, Hollow, Intersection, Step
from ..data.selection import shape_of
from . import keys
from .stack import copy_rows, members_of


def reordered(recipe: Recipe, order: list[int]) -> Recipe:
    return replace(recipe, steps=tuple(recipe.steps[index] for index in order))


def move_rows(result: bpy.types.Object, order: list[int]) -> None:
    """Make what a result keeps for each step, beside its recipe, follow the steps."""
    keys.reorder(result, order)
    copy_rows(result, result, order)


def base_first(recipe: Recipe, index: int) -> list[int]:
    """Return the order in which a step that gives a flat base comes before any hollow, whose floor it would remove."""
    order = list(range(len(recipe.steps)))
    hollows = [place for place in range(index) if isinstance(recipe.steps[place], Hollow)]
    if hollows and _is_flat_base(recipe.steps[index]):
        order.insert(hollows[0], order.pop(index))
    return order


def with_base_first(result: bpy.types.Object, recipe: Recipe, index: int) -> Recipe:
    """Return a result's new recipe, in which the step at `index` has just been added or given an operand."""
    order = base_first(recipe, index)
    if order != sorted(order):
        move_rows(result, order)
    return reordered(recipe, order)


def _is_flat_base(step: Step) -> bool:
    if not isinstance(step, Difference | Intersection):
        return step.name == "extrude"
    return bool(step.operand.items) and all(map(_is_half_space, step.operand.items))


def _is_half_space(operand: object) -> bool:
    if isinstance(operand, Named):
        return {shape_of(each) for each in members_of(operand.name)} == {HalfSpace.name}
    return isinstance(operand, HalfSpace)
