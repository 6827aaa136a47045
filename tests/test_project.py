"""The structure of the project, and its manual."""

import ast
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from checks import examples

from voxelsmith.backend.recipe.recipe import Recipe

ROOT = Path(__file__).resolve().parents[1]
LAYERS = ["panels", "operators", "cli", "scene", "backend", "kernels"]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_are_relative_and_point_down(layer):
    barred = {"voxelsmith"} | ({"bpy", "mathutils", "bmesh"} if layer in ("backend", "kernels") else set())
    for path in (ROOT / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                assert barred.isdisjoint(alias.name.split(".")[0] for alias in node.names), path
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                assert node.module.split(".")[0] not in barred, path
            elif isinstance(node, ast.ImportFrom) and path.parents[node.level - 1] == ROOT:
                assert node.module.split(".")[0] in LAYERS[LAYERS.index(layer) :], path


def test_importing_the_package_loads_neither_blender_nor_warp():
    code = "import sys, voxelsmith.cli; assert not {'bpy', 'warp'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_wheel_lists_every_package_and_the_manifests_version():
    project, manifest = (
        tomllib.loads((ROOT / name).read_text()) for name in ("pyproject.toml", "blender_manifest.toml")
    )
    folders = {path.parent.relative_to(ROOT) for layer in LAYERS for path in (ROOT / layer).rglob("__init__.py")}
    assert {".".join(("voxelsmith", *each.parts)) for each in folders} < set(project["tool"]["setuptools"]["packages"])
    assert project["project"]["version"] == manifest["version"]


def test_the_reference_is_current():
    written = subprocess.check_output([sys.executable, "-m", "voxelsmith.backend.reference"], text=True)
    assert (ROOT / "docs" / "reference.md").read_text() == written


@pytest.mark.parametrize("page", ["python.md", "voxels.md"])
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in examples(page, "python"):
        exec(example, names)
    assert len(names["quads"]) > 1000


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_recipes_and_links_in_the_manual_are_valid(page):
    for example in re.findall(r"```json\n(.*?)```", page.read_text(), re.DOTALL):
        assert Recipe.load(example) != Recipe()
    for link in re.findall(r"\]\((?!https:)([\w./-]+)", page.read_text()):
        assert (page.parent / link).exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_that_install_name_extras_and_scripts_that_exist(page):
    """They need the network, so they cannot be run here."""
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    commands = "".join(examples(page, "sh"))
    for extra in re.findall(r"(?:--extra |voxelsmith\[)(\w+)", commands):
        assert extra in extras
    for script in re.findall(r"python ([\w/]+\.py)", commands):
        assert (ROOT / script).is_file()
