"""Write a binary STL, and read the triangles of any STL that `tidy_stl` has passed."""

import re
from pathlib import Path

import numpy as np

from ...kernels.splice.faults import doubled_areas

_HEADER = b"Voxelsmith, in millimeters".ljust(80)
_ROW = np.dtype([("normal", "<3f4"), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_CHUNK = 100_000  # Triangles that are laid out at once.


def stl_corners(content: bytes) -> np.ndarray:
    """Return float32 [triangle, corner, 3], with the repeated triangles that Blender's importer drops."""
    start = len(_HEADER) + 4
    if len(content) == start + _ROW.itemsize * int.from_bytes(content[len(_HEADER) : start], "little"):
        return np.frombuffer(content, _ROW, offset=start)["corners"]
    return np.array(re.findall(rb"vertex\s+(\S+)\s+(\S+)\s+(\S+)", content), np.float32).reshape(-1, 3, 3)


def write_stl(path: Path, vertices: np.ndarray, triangles: np.ndarray) -> None:
    precise, rounded = np.ascontiguousarray(vertices, float), vertices.astype(np.float32, copy=False)
    with path.open("wb") as file:
        file.write(_HEADER + len(triangles).to_bytes(4, "little"))
        for start in range(0, len(triangles), _CHUNK):
            some = triangles[start : start + _CHUNK]
            rows, areas = np.zeros(len(some), _ROW), doubled_areas(precise, some)
            rows["normal"] = areas / np.sqrt(np.einsum("ij,ij->i", areas, areas)).clip(1e-300)[:, None]
            rows["corners"] = rounded.take(some, axis=0)
            file.write(rows.data)
