"""The structure of the project, and its manual."""

import ast
import re
import subprocess
import sys
import tomllib
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
from checks import examples

from voxelsmith.backend.recipe.recipe import Recipe

ROOT = Path(__file__).resolve().parents[1]
# Each imports only those before it.
LAYERS = ["kernels", "backend", "scene", "cli", "operators", "panels"]
ROOMS = {
    "kernels": """core grid spatial mesh contour distance voxelize filters occupancy particles output shaping splice
        printing""",
    "backend": """errors cache runtime recipe geometry repair isosurface tools convert meshing splice sculpt printing
        steps io points level_set voxels reference jobs worker""",
    "cli": "console arguments kernel_cache inputs records runners recipes batch check demo info",
    "scene": "preferences data files stack jobs animation printing handlers",
}
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def imports_of(path):
    """Yield the files of ours that a file imports anywhere in its text, and the names of all other packages."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            yield node.module.split(".")[0]
        elif isinstance(node, ast.ImportFrom):
            base = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for stem in (base / alias.name for alias in node.names):
                files = stem.with_suffix(".py"), stem / "__init__.py", base.with_suffix(".py"), base / "__init__.py"
                yield next(each for each in files if each.is_file())


def rank(path):
    """A package's own `__init__` may import all of it, and counts as its first room where it is imported."""
    layer, room, *_ = *path.relative_to(ROOT).with_suffix("").parts, None
    rooms = ROOMS.get(layer, "").split()
    return LAYERS.index(layer), rooms.index(room) if rooms and room != "__init__" else 0


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_are_relative_and_point_to_earlier_folders(layer):
    barred = {"voxelsmith"} | ({"bpy", "mathutils", "bmesh"} if layer in ("backend", "kernels") else set())
    for path in (ROOT / layer).rglob("*.py"):
        own = (LAYERS.index(layer), 99) if path == ROOT / layer / "__init__.py" else rank(path)
        for each in imports_of(path):
            if each == ROOT / "__init__.py":
                assert layer == "cli", path
            else:
                assert rank(each) <= own if isinstance(each, Path) else each not in barred, (path, each)


def test_no_files_import_each_other_in_a_circle():
    files = [path for layer in LAYERS for path in (ROOT / layer).rglob("*.py")]
    assert len([*TopologicalSorter({path: set(imports_of(path)) for path in files}).static_order()]) > len(files)


def test_no_folder_is_crowded():
    counts = Counter(path.parent for layer in LAYERS for path in (ROOT / layer).rglob("[!_]*.py"))
    assert max(counts.values()) <= 14, counts.most_common(1)


def test_every_kernel_says_what_a_thread_owns():
    for path in (ROOT / "kernels").rglob("*.py"):
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.FunctionDef) and "wp.kernel" in map(ast.unparse, node.decorator_list):
                assert "thread" in (ast.get_docstring(node) or ""), (path, node.name)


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
