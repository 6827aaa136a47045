"""Fit quads to the surface of their source, for meshes that are remeshed round after round."""

from dataclasses import dataclass, replace

import numpy as np
import warp as wp

from ...kernels.contour.half_edges import HalfEdges
from ...kernels.core.arrays import read_back, upload
from ...kernels.grid.crossings import Crossings, place_crossings
from ...kernels.mesh.connectivity import find_twins
from ...kernels.output.fit import fit_vertices
from ..geometry.attributes import widened
from ..geometry.meshes import QuadMesh
from .transfer import AttributeTransfer

SAME_MIRRORED = 0.01  # In voxels: how far apart rounding may leave a vertex and the mirror image of its twin.
_MIRROR_IMAGES = 8
_KEY_FACTORS = np.array([1 << 42, 1 << 21, 1])


@dataclass(frozen=True)
class KeptVertices:
    """The vertices that took the place of the source's own."""

    indices: np.ndarray
    positions: np.ndarray  # In scene units from the lattice's zero, without the rounding of a trip through voxels.

    def restored_in(self, mesh: QuadMesh) -> QuadMesh:
        positions = mesh.positions.copy()
        positions[self.indices] = self.positions
        return replace(mesh, positions=positions)


def fit_to_source(half_edges: HalfEdges, crossings: Crossings, transfer: AttributeTransfer) -> KeptVertices:
    """Move the vertices of the dual mesh of `crossings` onto the faces that it was made from, in place."""
    original, source, device = transfer.faces, transfer.source, half_edges.positions.device
    _, triangles, corners = original.triangles
    if not len(source.twins):
        source.twins = upload(find_twins(triangles), wp.int32, device)
    faces = original.geometry.faces
    crossed = widened(faces.take(corners[:, 0].take(transfer.triangles) // faces.shape[1], axis=0), 4)
    quads = (
        place_crossings(crossings)[0],
        upload(transfer.triangles, wp.int32, device),
        upload(crossed, wp.vec4i, device),
    )
    kept = read_back(fit_vertices(half_edges, source, *quads))
    positions = read_back(half_edges.positions).copy()
    moved, indices = np.flatnonzero(kept < 0), np.flatnonzero(kept >= 0)
    positions[moved] = _exactly_mirrored(positions.take(moved, axis=0))
    half_edges.positions.assign(positions)
    return KeptVertices(indices, original.geometry.vertices.take(kept[indices], axis=0) - original.lattice.zero)


def _exactly_mirrored(positions: np.ndarray) -> np.ndarray:
    """Return positions in voxels, where those that nearly mirror each other in the lattice's planes do so exactly.

    Sums round differently on the two sides. Left alone, that tips a decision in some later round on one side only.
    """
    folded = abs(positions)
    keys = folded.astype(np.int64) @ _KEY_FACTORS
    order = keys.argsort(kind="stable")
    keys = keys.take(order)
    leaders = np.arange(len(positions))
    for lag in range(1, _MIRROR_IMAGES):  # The first of a set of twins comes last, and so leads them all.
        pairs = np.flatnonzero(keys[lag:] == keys[:-lag])
        first, second = order.take(pairs), order.take(pairs + lag)
        is_twin = (abs(folded[first] - folded[second]) < SAME_MIRRORED).all(axis=1)
        is_twin &= (np.signbit(positions[first]) != np.signbit(positions[second])).any(axis=1)
        leaders[second[is_twin]] = first[is_twin]
    return np.copysign(folded.take(leaders, axis=0), positions)
