"""The files from which a baked mesh is played: NumPy archives, with all its attributes and quick to load."""

import json
import zipfile
from pathlib import Path

import numpy as np

from ...backend.errors import VoxelsmithError, reason_of
from ...backend.geometry.attributes import Attribute, Attributes
from ...backend.geometry.meshes import Edges, OutputMesh, PolygonMesh, Polygons, QuadMesh
from ...backend.io.atomic import replacing

_FORMAT = 1


def save_frame(mesh: OutputMesh, path: Path) -> None:
    arrays = {"origin": mesh.origin, "positions": mesh.positions, "faces": mesh.faces}
    ngons = mesh.ngons if isinstance(mesh, PolygonMesh) else None
    if ngons:
        arrays |= {"polygon_corners": ngons.corners, "polygon_starts": ngons.starts}
    if edges := mesh if isinstance(mesh, QuadMesh) else ngons and ngons.edges:
        arrays |= {"corner_edges": edges.corner_edges, "edge_vertices": edges.edge_vertices}
    for number, each in enumerate(mesh.attributes.by_name.values()):
        arrays[f"values_{number}"] = each.values
        arrays |= {} if each.members is None else {f"members_{number}": each.members}
    header = {
        "format": _FORMAT,
        "has_creases": bool(mesh.has_creases),
        "own_triangles": int(getattr(mesh, "own_triangles", 0)),
        "attributes": [
            (name, each.domain, each.kind, each.is_default) for name, each in mesh.attributes.by_name.items()
        ],
    }
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, header=json.dumps(header), **arrays)


def load_frame(path: Path) -> OutputMesh:
    """Read a frame. Its material indices are those of the slots of the object that plays it."""
    try:
        with np.load(path) as file:
            return _mesh_of(dict(file))
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise VoxelsmithError(f"Cannot read {path}: {reason_of(error)}") from error


def _mesh_of(arrays: dict[str, np.ndarray]) -> OutputMesh:
    header = json.loads(arrays["header"].item())
    if header["format"] > _FORMAT:
        raise ValueError("it was baked by a later version of Voxelsmith")
    attributes = Attributes(
        {
            name: Attribute(domain, kind, arrays[f"values_{number}"], is_default, arrays.get(f"members_{number}"))
            for number, (name, domain, kind, is_default) in enumerate(header["attributes"])
        }
    )
    origin, positions, faces = arrays["origin"], arrays["positions"], arrays["faces"]
    edges = Edges(arrays["corner_edges"], arrays["edge_vertices"]) if "corner_edges" in arrays else None
    ngons = Polygons(arrays["polygon_corners"], arrays["polygon_starts"], edges) if "polygon_starts" in arrays else None
    if edges and not ngons:
        return QuadMesh(origin, positions, faces.ravel(), *edges, 0, 0, attributes, header["has_creases"])
    kept = {"own_triangles": header["own_triangles"], "ngons": ngons}
    return PolygonMesh(origin, positions, faces, 0, 0, attributes, header["has_creases"], **kept)
