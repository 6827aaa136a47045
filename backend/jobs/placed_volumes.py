"""Bring a volume onto a job's lattice: as it is where its samples lie on that, and otherwise by way of a mesh."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import warp as wp

from ...kernels.core.arrays import read_back, upload
from ...kernels.grid.band import Band
from ...kernels.grid.crossings import Crossings, place_crossings
from ...kernels.grid.grid import Grid, make_grid
from ...kernels.grid.topology import narrowed
from ...kernels.spatial.fixed_point import MAX_COORDINATE, bounds
from .. import cache
from ..errors import EmptyError, VoxelsmithError
from ..geometry.geometry import Geometry, PlacedVolume
from ..geometry.lattice import Lattice
from ..io.import_volume import VolumeHistory, load_level_set
from ..isosurface.history import History
from ..isosurface.isosurface import Isosurface
from ..isosurface.provenance import SourceFaces
from ..meshing.quads import quad_mesh
from ..recipe.steps import HALF_WIDTH
from ..steps.result import StepResult

_SAME_SIZE = 1e-6  # The share by which voxel sizes may differ: Blender's transforms are float32.
_SAME_PLACE = 0.01  # Voxels by which samples may differ.


def _loaded(volume: PlacedVolume, device: wp.Device) -> StepResult:
    load = partial(load_level_set, volume.path, volume.grid, volume.threshold, None, device)
    try:
        return cache.remembered((volume.content, str(device)), load)
    except VoxelsmithError as error:
        raise type(error)(str(error).replace(str(volume.path), volume.title)) from error


def without_empty_volumes(geometry: Geometry, device: wp.Device) -> Geometry:
    """Leave out the volumes that have no voxels in this frame of an animation."""
    kept = []
    for volume in geometry.volumes:
        with suppress(EmptyError):
            _loaded(volume, device)
            kept.append(volume)
    return geometry if len(kept) == len(geometry.volumes) else replace(geometry, volumes=tuple(kept))


def _placed(volume: PlacedVolume, points: np.ndarray) -> np.ndarray:
    matrix = np.array(volume.matrix)
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def first_sample(volume: PlacedVolume, voxel_size: float, device: wp.Device) -> np.ndarray | None:
    """Return where a leaf of the volume starts, or None unless its voxels are upright cubes of `voxel_size`."""
    own = _loaded(volume, device).lattice
    steps = np.array(volume.matrix)[:3, :3] * own.voxel_size
    is_alike = abs(steps - np.eye(3) * voxel_size).max() < _SAME_SIZE * voxel_size
    return _placed(volume, own.zero) if is_alike else None


def leaf_offset(volume: PlacedVolume, lattice: Lattice, device: wp.Device) -> np.ndarray | None:
    """Return by how many leaves the volume's coordinates differ from the lattice's, or None if no whole number."""
    if (first := first_sample(volume, lattice.voxel_size, device)) is None:
        return None
    leaves = lattice.to_voxels(first) / 8
    return np.rint(leaves) if 8 * abs(leaves - np.rint(leaves)).max() < _SAME_PLACE else None


def box_of(volume: PlacedVolume, device: wp.Device) -> np.ndarray:
    """Return the lowest and highest corner of an upright volume's surface."""
    own = _loaded(volume, device)
    corners = np.array(bounds(read_back(place_crossings(own.surface.crossings)[0])), float)
    return _placed(volume, own.lattice.zero + corners * own.lattice.voxel_size)


def as_volume(volume: PlacedVolume, lattice: Lattice, device: wp.Device) -> StepResult:
    """Return a volume that has a `leaf_offset`, with its own crossings and, if they reach far enough, its values."""
    own = _loaded(volume, device)
    coords = read_back(own.surface.grid.coords) + (offset := leaf_offset(volume, lattice, device))
    if 8 * abs(coords).max() >= MAX_COORDINATE:
        raise VoxelsmithError(f"{volume.title} reaches over {MAX_COORDINATE:,} voxels; use a larger voxel size")

    def moved(grid: Grid) -> Grid:
        return make_grid(upload(read_back(grid.coords) + offset, wp.vec3i, device), grid.masks)

    crossings, given = Crossings(), own.surface.crossings
    crossings.grid = moved(given.grid)
    crossings.edges, crossings.starts, crossings.fractions = given.edges, given.starts, given.fractions
    values = None
    if isinstance(own.values, Band) and own.half_width >= HALF_WIDTH:
        values = narrowed(Band(moved(own.values.grid), own.values.values, own.half_width), HALF_WIDTH)
    history = (
        VolumeHistory(SourceFaces(as_mesh(volume, device), lattice)) if has_attributes(volume, device) else History()
    )
    return StepResult(Isosurface(crossings, history), lattice, values=values)


def as_mesh(volume: PlacedVolume, device: wp.Device) -> Geometry:
    """Return a volume's surface, which can take any transform and keeps its thin parts on any lattice."""
    own = _loaded(volume, device)
    if isinstance(own.surface.history, VolumeHistory):
        mesh = own.surface.history.source.geometry
    else:
        vertices, faces = quad_mesh(own.surface, own.lattice).arrays()
        mesh = Geometry(vertices, faces)
    linear = np.array(volume.matrix)[:3, :3]
    quads = mesh.faces[:, (0, 3, 2, 1)] if np.linalg.det(linear) < 0 else mesh.faces
    return Geometry(
        _placed(volume, mesh.vertices), quads, attributes=mesh.attributes.with_velocities_moved(linear[None])
    )


def has_attributes(volume: PlacedVolume, device: wp.Device) -> bool:
    return isinstance(_loaded(volume, device).surface.history, VolumeHistory)
