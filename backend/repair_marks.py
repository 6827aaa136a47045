"""Colour a result by what repair did to its sources, so that the user can see it."""

from dataclasses import replace

import numpy as np

from ..kernels.arrays import read_back
from ..kernels.lineage import match_crossings
from .body import Body
from .looks import Layer
from .origins import UNTAGGED
from .outputs import Output
from .report import REPAIRS
from .solid import Solid

_KEPT, _CAPPED, _THICKENED = range(3)
_COLORS = np.array([(0.7, 0.7, 0.7, 1), (1, 0.25, 0.02, 1), (0.03, 0.3, 1, 1)], np.float32)
_ON_SOURCE = 0.3  # In voxels, and more than welding moves a vertex.


def with_repairs_marked(output: Output, start: Body, voxel_size: float) -> Output:
    """Give each vertex the colour of the nearest point of the body that the steps started from."""
    kinds = _kinds(start).take(start.nearest_crossings(output.positions / voxel_size))
    marks = Layer("POINT", "FLOAT_COLOR", _COLORS.take(kinds, axis=0))
    return replace(output, looks=replace(output.looks, layers=output.looks.layers | {REPAIRS: marks}))


def _kinds(body: Body) -> np.ndarray:
    if isinstance(body, Solid) and body.origin:
        is_new = body.origin.tag(body.surface, _ON_SOURCE, _ON_SOURCE) == UNTAGGED
        is_sheath = read_back(match_crossings(body.surface, [body.sampled])) < 0
        return np.select([is_sheath, is_new], [_THICKENED, _CAPPED], _KEPT)
    if not body.parents:
        return np.full(body.faces, _KEPT)
    found = read_back(match_crossings(body.surface, [each.surface for each in body.parents]))
    return np.concatenate([*map(_kinds, body.parents), [_KEPT]]).take(found)
