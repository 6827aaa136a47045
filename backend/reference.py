"""Describe the declared settings, for the command's help and for the manual."""

import json
import math
from typing import Any

from .recipe.lengths import Length
from .recipe.operands import Named
from .recipe.outputs import OUTPUTS
from .recipe.recipe import Recipe
from .recipe.settings import Setting, settings_of, to_json
from .recipe.shapes import SHAPES
from .recipe.steps import STEPS


def _values(setting: Setting) -> str:
    kinds = {Length: "length", bool: "true or false", int: "whole number", float: "number", str: "text"}
    limits = [
        f"{word} {limit:g}"
        for word, limit in (("from", setting.minimum), ("to", setting.maximum))
        if math.isfinite(limit)
    ]
    return " ".join([", ".join(setting.choices) or kinds.get(setting.kind) or setting.kind.summary, *limits])


def _rows(declaration: Any) -> list[tuple[str, str, str, str]]:
    defaults = to_json(declaration())
    return [
        (each.name, _values(each), json.dumps(defaults[each.name]), each.description)
        for each in settings_of(declaration)
    ]


def describe_recipes() -> str:
    """List the settings and steps of recipes as plain text."""
    lines = [
        "recipe settings:",
        *(f"  {name} ({values}; default {default})" for name, values, default, _ in _rows(Recipe)),
    ]
    lines += ["", "recipe steps:"]
    for name, step in STEPS.items():
        lines.append(f"  {name}: {step.__doc__}")
        lines += [f"    {key} ({values}; default {default})" for key, values, default, _ in _rows(step)]
    return "\n".join(lines)


def reference_page() -> str:
    """Return docs/reference.md."""
    lines = ["# Recipe reference", "", "Generated from the declarations by `python -m voxelsmith.backend.reference`."]
    sections: list[tuple[str, type]] = [("Recipe", Recipe)]
    sections += [(f"Step `{name}`", step) for name, step in STEPS.items()]
    sections += [(f"Output `{name}`", output) for name, output in OUTPUTS.items()]
    sections += [("Name", Named), *((f"Shape `{name}`", shape) for name, shape in SHAPES.items())]
    for title, declaration in sections:
        lines += ["", f"## {title}", "", f"{(declaration.__doc__ or '').rstrip('.')}."]
        if rows := _rows(declaration):
            lines += ["", "| Key | Values | Default | Effect |", "| --- | --- | --- | --- |"]
            lines += [
                f"| `{name}` | {values} | `{default}` | {description} |" for name, values, default, description in rows
            ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(reference_page(), end="")
