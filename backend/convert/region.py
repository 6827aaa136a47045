"""Cut a repaired mesh to a region, so that converting it costs only what lies there. Lengths are in voxels."""

from dataclasses import replace

import numpy as np
import warp as wp

from ...kernels.core.arrays import upload
from ...kernels.mesh.clipping import LID, clip_triangles
from ...kernels.mesh.vertices import Vertices
from ...kernels.spatial.fixed_point import bounds
from ..geometry.lattice import Lattice
from ..geometry.source_mesh import SourceMesh
from ..repair import RepairedMesh

_LARGE = 3  # The ratio of two boxes' areas from which cutting saves more than it costs, reuse included.


def box_area(box: np.ndarray) -> float:
    sides = box[1] - box[0]
    return float(2 * sides @ np.roll(sides, 1))


def is_worth_cutting(mesh: SourceMesh, lattice: Lattice, region: np.ndarray) -> bool:
    return box_area(lattice.to_voxels(np.array([mesh.low, mesh.high]))) > _LARGE * box_area(region)


def cut_to(region: np.ndarray, repaired: RepairedMesh) -> RepairedMesh:
    """Return the part of a mesh in `region`. Its solids are closed with lids, which count as caps."""
    box = np.array([np.floor(region[0]) - 0.5, np.ceil(region[1]) + 0.5])  # No sample lies on a lid.
    first_cap, first_sheet = repaired.caps
    closed = clip_triangles(repaired.positions, repaired.faces[:first_sheet], box, with_lids=True)
    is_cap = (closed.parents == LID) | (closed.parents >= first_cap)
    sheets = clip_triangles(repaired.positions, repaired.faces[first_sheet:], box)
    cavities = clip_triangles(repaired.positions, repaired.cavities, box, with_lids=True)
    first_cavity_vertex = len(closed.positions) + len(sheets.positions)
    positions = np.concatenate([closed.positions, sheets.positions, cavities.positions])
    faces = np.concatenate([closed.faces[~is_cap], closed.faces[is_cap], sheets.faces + len(closed.positions)])
    return replace(
        repaired,
        vertices=Vertices.of(positions),
        added=positions[:0],
        box=np.array(bounds(positions)) if len(positions) else box,
        device_faces=upload(faces, wp.vec3i),
        caps=(int(np.count_nonzero(~is_cap)), len(is_cap)),
        beads=repaired.beads[((box[0] < repaired.beads) & (repaired.beads < box[1])).all(axis=1)],
        cavities=cavities.faces + first_cavity_vertex,
        fillings=[each for each in repaired.fillings if ((each.box[0] < box[1]) & (box[0] < each.box[1])).all()],
    )
