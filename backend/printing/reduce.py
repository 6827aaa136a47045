"""Reduce a finished solid, whose faces may be a scan's own. No vertex moves, and no faces come to cross."""

import numpy as np
import warp as wp

from ...kernels.core.arrays import upload
from ...kernels.mesh.connectivity import find_twins
from ...kernels.output.decimate.one_ring import CollapsingMesh
from ...kernels.output.decimate.rounds import Decimation, Round
from ...kernels.spatial.fixed_point import bounds
from ...kernels.splice.box_tree import are_within, ball_tree
from ..meshing.decimate import decimate
from .check import PrintMesh

_UNIT = 2  # In voxels. It stands for the voxel of `Decimation`, so that all contoured edges are short enough.
_LONGEST_EDGE = 2  # In units. Beyond this, `Decimation` does not test an edge's error, so both its ends stay.
_TRIES = 3  # Each spares the places where the last one made faces cross,
_SPARED_REACH = 3.0  # within so many units, which double with each try.


def reduced(vertices: np.ndarray, triangles: np.ndarray, voxel_size: float, tolerance: float) -> np.ndarray:
    """Return fewer triangles on the same vertices. `tolerance` is in their units. An open mesh stays as it is."""
    triangles = np.ascontiguousarray(triangles, np.int32)
    if ((twins := find_twins(triangles)) < 0).any():
        return triangles
    unit, middle = _UNIT * voxel_size, np.mean(bounds(vertices), axis=0, dtype=float)
    points = ((vertices - middle) / unit).astype(np.float32)
    is_pinned = np.zeros(len(points), bool)
    for side in range(3):
        ends = triangles[:, [side - 1, side]]
        edges = points.take(ends[:, 0], axis=0) - points.take(ends[:, 1], axis=0)
        is_pinned[ends[np.einsum("ij,ij->i", edges, edges) > _LONGEST_EDGE**2]] = True
    for attempt in range(_TRIES):
        work = _decimation(points, triangles, twins)
        work.pin(is_pinned, 0)
        decimate(work, tolerance / unit, 0)
        fewer = work.arrays()[0].reshape(-1, 3)
        # Collapses are tested in 32 bits, with margins that suit faces of about a voxel.
        mesh = PrintMesh.of(vertices, fewer)
        if not len(pairs := mesh.crossing_pairs()):
            return fewer
        corners = (mesh.vertices[np.unique(mesh.faces[pairs])] - middle) / unit
        is_pinned |= are_within(ball_tree(corners), points, _SPARED_REACH * 2**attempt)
    return triangles


def _decimation(points: np.ndarray, triangles: np.ndarray, twins: np.ndarray) -> Decimation:
    """The mesh that errors are measured against must have quads, so each triangle repeats its last corner there."""
    mesh, rules, count = CollapsingMesh(), Round(), len(triangles)
    in_quads = (4 * np.arange(count, dtype=np.int32)[:, None] + np.array([0, 1, 3], np.int32)).ravel()
    quad_twins, outgoing = np.arange(4 * count, dtype=np.int32), np.zeros(len(points), np.int32)
    quad_twins[in_quads], outgoing[triangles.ravel()] = in_quads.take(twins.ravel()), in_quads
    for name, values in {
        "corners": triangles.flatten(),
        "twins": twins.flatten(),
        "wedges": np.empty(0),
        "quads": np.arange(count),
        "first_removed": np.full(count, -1),
        "next_removed": np.full(len(points), -1),
        "outgoing": outgoing.copy(),
        "quad_corners": triangles[:, [0, 1, 2, 2]].ravel(),
        "quad_twins": quad_twins,
        "quad_outgoing": outgoing,
    }.items():
        setattr(mesh, name, upload(values, wp.int32))
    mesh.positions, mesh.on_border = upload(points, wp.vec3), upload(np.zeros(len(points), bool), wp.bool)
    mesh.uvs = None
    rules.visits, rules.refusals = (upload(np.full(len(points), -2), wp.int32) for _ in range(2))
    return Decimation(mesh, rules, np.array(bounds(points)), count, is_fine_grained=False)
