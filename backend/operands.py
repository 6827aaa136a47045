"""Put what a step is given, its operands, masks and drains, onto the lattice of the level set that it changes.

`LevelSet` is imported late, since it imports this module.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
import warp as wp

from ..kernels.core.arrays import read_back
from ..kernels.grid.grid import UNION
from ..kernels.output.closest_triangles import interpolate_at_closest
from .convert.from_mesh import Solid, make_solid
from .errors import VoxelsmithError
from .geometry.lattice import Lattice, padded
from .geometry.primitive import Primitive
from .geometry.source_mesh import checked_faces, source_mesh
from .isosurface.analytic import primitive_surface
from .isosurface.isosurface import Isosurface
from .recipe.lengths import Scale
from .recipe.operands import LOWEST, parse_shape
from .repair import Reading
from .runtime.arguments import as_array, as_choice, as_finite_points, as_number, as_points
from .runtime.memory_model import BAND_BYTES
from .tools.csg import combine
from .tools.masks import Mask

if TYPE_CHECKING:
    from .level_set import LevelSet

MARGIN = 4  # Voxels of a shape that are made beyond where it matters, so that its cut ends have no effect.
_FADE_VOXELS = 3


def as_primitive(shape: dict[str, Any], voxel_size: float) -> Primitive:
    """Place a shape that is given as in a recipe."""
    scale = Scale(1.0, np.nan, as_number(voxel_size, "voxel_size", 1e-30))
    return Primitive.of(parse_shape(shape), scale, np.eye(4))


def as_surface(operand: Any, target: "LevelSet", within: np.ndarray | None) -> Isosurface:
    """Give a level set, a shape, or the union of a tuple of those. A shape is made only `within` a box in voxels."""
    from .level_set import LevelSet

    if isinstance(operand, tuple) and operand:
        return combine(UNION, *(as_surface(part, target, within) for part in operand))
    if isinstance(operand, dict):
        operand = as_primitive(operand, target.voxel_size)
    if isinstance(operand, Primitive):
        return primitive_surface(operand, target.lattice, target.device, within)
    if not isinstance(operand, LevelSet):
        raise VoxelsmithError(f"Expected an operand as a LevelSet or as a shape's dict, got {operand!r}")
    if operand.lattice == target.lattice and operand.device == target.device:
        return operand.surface
    if isinstance(operand.surface, Solid):
        mesh = source_mesh(*operand.surface.source)
        reading = operand.surface.reading
    else:
        mesh = source_mesh(*operand.to_quads().arrays())
        reading = Reading()
    return make_solid(mesh, target.lattice, reading, BAND_BYTES, target.device)[0]


def as_mask(mask: Any, target: "LevelSet") -> Mask:
    """Give the weights of a level set, a shape, (vertices, faces, weights), or the largest of a list of those."""
    from .level_set import LevelSet

    if isinstance(mask, list) and mask:
        return lambda points: np.maximum.reduce([as_mask(each, target)(points) for each in mask])
    if isinstance(mask, dict | Primitive):
        region = as_surface(mask, target, padded(target.surface.bounds, MARGIN))
        if region.faces == 0:
            return lambda points: np.zeros(len(points))
        mask = LevelSet(region, target.lattice)
    if isinstance(mask, LevelSet):
        return _fading_in(mask, target.lattice)
    if not isinstance(mask, tuple) or len(mask) != 3:
        raise VoxelsmithError("Expected the mask as a LevelSet or as (vertices, faces, weights)")
    vertices, faces, weights = mask
    return _painted(vertices, faces, weights, target.lattice)


def _fading_in(region: "LevelSet", lattice: Lattice) -> Mask:
    full_depth = np.float32(min(region.half_width, _FADE_VOXELS) * region.voxel_size)

    def weights_at(points: wp.array) -> np.ndarray:
        places = lattice.zero + read_back(points) * np.float64(lattice.voxel_size)
        depths = -np.asarray(region.sample(places))
        shares = (depths / full_depth).clip(0, 1)
        return shares * shares * (3 - 2 * shares)

    return weights_at


def _painted(vertices: Any, faces: Any, weights: Any, lattice: Lattice) -> Mask:
    vertices = as_points(vertices, "the mask's vertices")
    weights = as_array(weights, "weights", "fiub")
    if weights.shape != (len(vertices),):
        raise VoxelsmithError(f"Expected a weight for each of {len(vertices)} vertices, got shape {weights.shape}")
    triangles = checked_faces(vertices, faces)[0]
    shares = np.nan_to_num(weights).clip(0, 1)
    return lambda points: read_back(interpolate_at_closest(lattice.to_voxels(vertices), triangles, shares, points))


def as_drains(drains: Any, lattice: Lattice) -> tuple[np.ndarray, bool]:
    """Give the points among `drains`, in voxels, and whether "lowest" is among them."""
    if drains is None:
        drains = []
    elif isinstance(drains, str):
        drains = [drains]
    elif not isinstance(drains, list | tuple):
        drains = as_points(drains, "drains")
    has_lowest = any(as_choice(each, "drains", [LOWEST]) for each in drains if isinstance(each, str))
    points = as_finite_points([each for each in drains if not isinstance(each, str)], "drains")
    return lattice.to_voxels(points), has_lowest
