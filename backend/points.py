"""Point clouds on a lattice. Dense arrays are indexed [x, y, z], and `bounds` are their first and last sample."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..kernels.core.arrays import read_back
from ..kernels.spatial import groups
from .convert.cells import POOLINGS, cells_of, grouped, lattice_for, pooled
from .convert.dense_cells import require_dense
from .errors import VoxelsmithError
from .runtime.arguments import as_array, as_choice, as_finite_points, as_points
from .runtime.devices import DeviceName, choose_device, threaded
from .runtime.memory_model import DENSE_CHANNEL_BYTES, DENSE_POSITION_BYTES

_FITS_IN_CACHE = 100_000  # Points.


@threaded
def pool(
    points: Any,
    values: Any,
    voxel_size: float | None = None,
    method: str = "mean",
    *,
    origin: Any = None,
    device: DeviceName = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the "mean", "min", "max" or "sum" of the `values` in each voxel, and the row of each point's voxel.

    Rows are in the order of `Voxels.from_points(...).cells()`.
    """
    given = as_points(points, "points")
    listed = as_array(values, "values", "fiub")
    if listed.shape[:1] != (len(given),):
        raise VoxelsmithError(f"Expected values for each of {len(given)} points, got shape {listed.shape}")
    size, corner, box = lattice_for(given, voxel_size, origin)
    found = grouped(cells_of(given, corner, size, choose_device(device)[0]), box)
    return pooled(found, listed, as_choice(method, "method", POOLINGS)), read_back(groups.group_numbers(found)).copy()


@threaded
def down_sample(
    points: Any, voxel_size: float | None = None, *, origin: Any = None, device: DeviceName = None
) -> np.ndarray:
    """Return the mean of the points in each voxel, in the order of `pool`."""
    given = as_points(points, "points")
    size, corner, box = lattice_for(given, voxel_size, origin)
    chosen = choose_device(device)[0]
    if chosen.is_cuda or (count := np.prod(box[1] - box[0] + 1)) > len(given) / 4:
        return pooled(grouped(cells_of(given, corner, size, chosen), box), given, "mean")
    # With many points to a cell, adding them up in a dense array is faster than a CPU's sort.
    totals = np.zeros((4, int(count)))
    _, rows, layers = (box[1] - box[0] + 1).astype(int)
    for part in np.array_split(given, len(given) // max(_FITS_IN_CACHE, 2 * int(count)) + 1):
        x, y, z = read_back(cells_of(part, corner, size, chosen)).T
        keys = ((x - int(box[0, 0])) * rows + (y - int(box[0, 1]))) * layers + (z - int(box[0, 2]))
        for total, weights in zip(totals, (*part.T, None), strict=True):
            total += np.bincount(keys, weights, len(total))
    totals = totals[:, totals[3] > 0]
    return (totals[:3] / totals[3]).T.astype(np.float32 if given.dtype == np.float32 else float, order="C")


def lattice_points(shape: Any, bounds: Any) -> np.ndarray:
    """Return the position of each sample, [x, y, z, 3]."""
    sizes, box = _checked_lattice(shape, bounds, DENSE_POSITION_BYTES)
    return np.stack(np.meshgrid(*map(np.linspace, *box, sizes), indexing="ij", copy=False), axis=3)


def splat(points: Any, values: Any, shape: Any, bounds: Any) -> tuple[np.ndarray, np.ndarray]:
    """Share each point's values among the eight samples around it. Returns their weighted means and their weights.

    Points outside the bounds are left out, and a sample without weight is zero.
    """
    given = as_finite_points(points, "points")
    listed = as_array(values, "values", "fiub")
    if listed.shape[:1] != (len(given),):
        raise VoxelsmithError(f"Expected values for each of {len(given)} points, got shape {listed.shape}")
    channels = int(np.prod(listed.shape[1:]))
    sizes, box = _checked_lattice(shape, bounds, DENSE_CHANNEL_BYTES * (channels + 2))
    is_within = ((given >= box[0]) & (given <= box[1])).all(axis=1)
    columns = [np.ones(is_within.sum()), *listed[is_within].reshape(-1, channels).T]
    sums = np.zeros((len(columns), sizes.prod()))
    for samples, weights in _trilinear(given[is_within], sizes, box):
        for total, column in zip(sums, columns, strict=True):
            total += np.bincount(samples, weights * column, len(total))
    means = sums[1:] / np.where(sums[0] > 0, sums[0], 1)
    return means.T.reshape(*sizes, *listed.shape[1:]), sums[0].reshape(sizes)


def sample(values: Any, points: Any, bounds: Any) -> np.ndarray:
    """Interpolate an array [x, y, z, ...] at `points`. One outside the bounds takes the nearest value within."""
    array = as_array(values, "values", "fiub")
    given = as_finite_points(points, "points")
    sizes, box = _checked_lattice(array.shape[:3], bounds, 0)
    rows = array.reshape(sizes.prod(), *array.shape[3:])
    return np.add.reduce([(rows[samples].T * weights).T for samples, weights in _trilinear(given, sizes, box)])


def _checked_lattice(shape: Any, bounds: Any, bytes_per_sample: float) -> tuple[np.ndarray, np.ndarray]:
    sizes = as_array(shape, "shape", "iu").astype(np.int64)
    box = as_finite_points(bounds, "bounds", 2)
    if sizes.shape != (3,) or sizes.min() < 1:
        raise VoxelsmithError(f"Expected a shape of three sizes above zero, got {shape!r}")
    if (box[1] < box[0]).any() or ((box[1] == box[0]) & (sizes > 1)).any():
        raise VoxelsmithError(f"Expected bounds from a lowest to a highest corner, got {box.tolist()}")
    require_dense(sizes, bytes_per_sample)
    return sizes, box


def _trilinear(points: np.ndarray, sizes: np.ndarray, box: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield, for each of the eight samples around every point, its number and its weight."""
    places = ((points - box[0]) / np.where(sizes > 1, box[1] - box[0], 1) * (sizes - 1)).clip(0, sizes - 1).T
    lower = places.astype(np.int64)
    ends = lower, np.minimum(lower + 1, sizes[:, None] - 1)
    shares = 1 - (places - lower), places - lower
    for i, j, k in np.ndindex(2, 2, 2):
        yield (ends[i][0] * sizes[1] + ends[j][1]) * sizes[2] + ends[k][2], shares[i][0] * shares[j][1] * shares[k][2]
