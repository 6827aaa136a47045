"""Import FBX files, binary or text, and find the axes and the unit that they state."""

import re
from pathlib import Path

import bpy
import numpy as np

from ...backend.errors import CutShortError
from ...backend.io.formats import Convention

_AXES = "Up", "Front", "Coord"
_USUAL = {"UpAxis": 1, "FrontAxis": 2, "CoordAxis": 0} | {f"{name}AxisSign": 1 for name in _AXES}
_TEXT_SETTING = rb'(?m)^\s*(?:P|Property): *"(\w+Axis|\w+AxisSign|UnitScaleFactor)",.*, *([-+.\deE]+)\s*$'


def import_fbx(path: Path) -> tuple[np.ndarray, Convention]:
    """Return the matrix by which the importer moved the file's coordinates, and what those mean."""
    from io_scene_fbx import fbx_utils

    with path.open("rb") as file:
        is_binary = file.read(18) == b"Kaydara FBX Binary"
    linear, settings = _import_binary(path) if is_binary else _import_text(path)
    axes = tuple((settings.get(f"{name}Axis"), settings.get(f"{name}AxisSign")) for name in _AXES)
    up, forward = next((key for key, value in fbx_utils.RIGHT_HAND_AXES.items() if value == axes), ("Z", "Y"))
    metres = settings.get("UnitScaleFactor", 1) / 100
    return linear * metres, Convention(up, forward, metres, True)


def _import_binary(path: Path) -> tuple[np.ndarray, dict[str, float]]:
    from io_scene_fbx import fbx_utils, parse_fbx

    bpy.ops.import_scene.fbx(filepath=str(path), use_manual_orientation=True, axis_forward="Y", axis_up="Z")
    blocks = (each for each in parse_fbx.parse(str(path))[0].elems if each.id == b"GlobalSettings")
    rows = (row for block in blocks for table in block.elems for row in table.elems)
    settings = {row.props[0].decode(): row.props[-1] for row in rows}
    return np.eye(3) * 100 / fbx_utils.units_blender_to_fbx_factor(bpy.context.scene), settings


def _import_text(path: Path) -> tuple[np.ndarray, dict[str, float]]:
    """Import ASCII FBX, which only Blender's newer importer reads. The result is always in meters, with Z up."""
    text = path.read_bytes()
    if b"}" not in text.rpartition(b"\nConnections:")[2] or b"\nConnections:" not in text:
        raise CutShortError("it is cut short, or is not an FBX file")
    if bpy.app.version < (4, 5):
        raise OSError("it is FBX as text, which takes Blender 4.5 or later; export it as binary")
    bpy.ops.wm.fbx_import(filepath=str(path))
    block = text.partition(b"GlobalSettings:")[2].partition(b"}")[0]
    settings = _USUAL | {name.decode(): float(value) for name, value in re.findall(_TEXT_SETTING, block)}
    up, front, right = (np.eye(3)[int(settings[f"{name}Axis"]) % 3] * settings[f"{name}AxisSign"] for name in _AXES)
    return np.array([right, -front, up]), settings
