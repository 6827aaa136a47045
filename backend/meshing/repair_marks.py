"""Colour a result by what repair did to its sources, so that the user can see it."""

from dataclasses import replace

import numpy as np

from ...kernels.core.arrays import read_back
from ...kernels.distance.provenance import match_crossings
from ..convert.mesh_history import MeshHistory
from ..geometry.attributes import Attribute
from ..geometry.lattice import Lattice
from ..geometry.meshes import OutputMesh
from ..isosurface.derived import Derived
from ..isosurface.isosurface import Isosurface
from ..isosurface.provenance import NO_SOURCE
from ..runtime.report import REPAIRS

_KEPT, _CAPPED, _THICKENED = range(3)
_COLORS = np.array([(0.7, 0.7, 0.7, 1), (1, 0.25, 0.02, 1), (0.03, 0.3, 1, 1)], np.float32)
_ON_SOURCE = 0.3  # In voxels, and more than welding moves a vertex.


def with_repairs_marked(output: OutputMesh, start: Isosurface, lattice: Lattice) -> OutputMesh:
    """Return the mesh with each vertex colored as the nearest point of the isosurface that the steps started from."""
    kinds = _kinds(start).take(start.nearest_crossings(lattice.to_voxels(output.positions + output.origin)))
    marks = Attribute("POINT", "FLOAT_COLOR", _COLORS.take(kinds, axis=0))
    return replace(output, attributes=replace(output.attributes, by_name=output.attributes.by_name | {REPAIRS: marks}))


def _kinds(surface: Isosurface) -> np.ndarray:
    history = surface.history
    if isinstance(history, MeshHistory) and history.source:
        is_new = history.source.nearest_to(surface.crossings, _ON_SOURCE, _ON_SOURCE) == NO_SOURCE
        is_sheath = read_back(match_crossings(surface.crossings, [history.sampled])) < 0
        return np.select([is_sheath, is_new], [_THICKENED, _CAPPED], _KEPT)
    if not isinstance(history, Derived):
        return np.full(surface.faces, _KEPT)
    found = read_back(match_crossings(surface.crossings, [each.crossings for each in history.parents]))
    return np.concatenate([*map(_kinds, history.parents), [_KEPT]]).take(found)
