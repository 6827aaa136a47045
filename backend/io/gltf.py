"""What a glTF file says about itself, where Blender's importer would fail without saying why, or not fail at all."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ..errors import CutShortError

_COMPRESSIONS = {
    "KHR_draco_mesh_compression": "Draco",
    **dict.fromkeys(("EXT_meshopt_compression", "KHR_meshopt_compression"), "meshopt"),
}
_JSON_START = 20  # In a .glb file, after its own header and that of the first chunk.
_COMPONENT_SIZES = {5120: 1, 5121: 1, 5122: 2, 5123: 2}  # Others take four bytes.
_SUSPECT_ZEROS = 6  # Vertices or indices in a row.


def read_document(content: bytes) -> dict[str, Any]:
    """Return the JSON of a .gltf or .glb file."""
    is_binary = content.startswith(b"glTF")
    end = _JSON_START + int.from_bytes(content[12:16], "little")
    try:
        document = json.loads(content[_JSON_START:end] if is_binary else content)
    except ValueError as error:
        raise OSError(f"it is damaged, or is not a glTF file ({error})") from error
    if not isinstance(document, dict):
        raise OSError("it is not a glTF file")
    if is_binary and not any(content[-_SUSPECT_ZEROS:]) and "uri" not in document.get("buffers", [{}])[0]:
        _require_no_zero_tail(document, 0, len(content.rstrip(b"\0")) - end - 8)
    return document


def require_whole_buffers(document: dict[str, Any], folder: Path) -> None:
    """Check the .bin files that a document in `folder` refers to."""
    for number, buffer in enumerate(document.get("buffers", ())):
        if buffer.get("uri", "data:").startswith("data:") or not (path := folder / unquote(buffer["uri"])).is_file():
            continue
        if len(content := path.read_bytes()) < buffer["byteLength"]:
            raise CutShortError(f"{path.name} is cut short")
        if not any(content[-_SUSPECT_ZEROS:]):
            _require_no_zero_tail(document, number, len(content.rstrip(b"\0")), path.name)


def compression_of(document: dict[str, Any]) -> str | None:
    return next((name for key, name in _COMPRESSIONS.items() if key in document.get("extensionsUsed", ())), None)


def _require_no_zero_tail(document: dict[str, Any], buffer: int, zeros_start: int, name: str = "it") -> None:
    """A copy that stopped after its space was set aside has all its last vertices, or corners, in one place."""
    for primitive in (each for mesh in document.get("meshes", ()) for each in mesh["primitives"]):
        for number, width in ((primitive.get("indices"), 1), (primitive["attributes"].get("POSITION"), 3)):
            accessor = {} if number is None else document["accessors"][number]
            if "bufferView" not in accessor or accessor["count"] < _SUSPECT_ZEROS:
                continue
            view = document["bufferViews"][accessor["bufferView"]]
            stride = view.get("byteStride", width * _COMPONENT_SIZES.get(accessor["componentType"], 4))
            start = view.get("byteOffset", 0) + accessor.get("byteOffset", 0)
            is_within = view["buffer"] == buffer and "extensions" not in view
            if is_within and start + (accessor["count"] - _SUSPECT_ZEROS) * stride >= zeros_start:
                raise CutShortError(f"{name} is cut short, and ends in zeros")
