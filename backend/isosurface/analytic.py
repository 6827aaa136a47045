"""Isosurfaces of analytic shapes."""

from functools import partial

import numpy as np
import warp as wp

from ...kernels.distance.primitives import KINDS, primitive_distances
from ..errors import VoxelsmithError
from ..geometry.lattice import Lattice, padded
from ..geometry.primitive import Primitive
from ..runtime.budget import require_fit
from ..runtime.memory_model import BAND_BYTES, Estimate
from .implicit import implicit_surface
from .isosurface import Isosurface

_THINNEST = 1.5  # In voxels. The lattice would break anything thinner into crumbs.
_MARGIN = 2  # Voxels between a shape and the box that closes its field.
_STRETCH = 1.0001  # The condition number up to which a transform keeps distances.


def require_finite(corners: np.ndarray) -> None:
    if not np.isfinite(corners).all():
        raise VoxelsmithError("A half-space has no end, so it can only cut: use it in a difference or intersection")


def primitive_surface(
    primitive: Primitive, lattice: Lattice, device: wp.Device, region: np.ndarray | None = None
) -> Isosurface:
    """Return a shape, or just its part in a `region`, which is a box in voxels."""
    primitive = primitive.at_least(_THINNEST * lattice.voxel_size)
    box = padded(lattice.to_voxels(primitive.box), _MARGIN)
    if region is not None:
        box = box.clip(*region)
    require_finite(box)
    sides = box[1] - box[0]
    require_fit(Estimate(lattice.voxel_size, sides @ np.roll(sides, 1), BAND_BYTES, abs(box).max()), device)
    placement = np.array(primitive.matrix)
    placement[:3, :3] /= lattice.voxel_size
    placement[:3, 3] = lattice.to_voxels(placement[:3, 3])
    field = partial(primitive_distances, KINDS[primitive.name], np.array(primitive.size), placement)
    return implicit_surface(field, box, device, is_distance=bool(np.linalg.cond(placement[:3, :3]) < _STRETCH))
