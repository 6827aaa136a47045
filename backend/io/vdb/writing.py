"""Write .vdb files straight from the leaves, which takes a fifth of the time of filling an OpenVDB grid and saving it.

The layout is version 224 of OpenVDB's io/Archive.cc and io/Compression.h, with only active values stored. A tree has
*upper* nodes of 32³ *lower* nodes, each of 16³ leaves. A slot of a node that has no child is a *tile*.
"""

import struct
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
import warp as wp

from ....kernels.core.arrays import read_back, reinterpreted, upload
from ....kernels.grid.band import Band
from ....kernels.grid.grid import Grid
from ....kernels.grid.packing import count_active, pack_values, tile_signs, within_band
from ...errors import VoxelsmithError
from ...geometry.attributes import VELOCITY
from ...geometry.lattice import Lattice
from ..formats import FINEST_VDB
from ..grids import DENSITY, GRID_NAME, IS_COLOR, AttributeGrid
from .structure import MAGIC

_VERSIONS = 224, 11, 0  # Of the format, and of a library that writes it.
_ACTIVE_VALUES_ONLY = 2  # The grid's compression.
# Before a node's active values: all the others are the background, or a mask tells it from its negative.
_ALL_BACKGROUND, _SIGNED_BACKGROUND = b"\0", b"\3"
_UPPER, _LOWER = 32, 16  # Slots along a node's side.
_BATCH = 1024  # Leaves, whose values fit in the cache.


@dataclass(frozen=True)
class _Tree:
    """A level set, whose tiles are inactive, or with a `background` of zero a fog, whose inside tiles are one."""

    name: str
    background: float
    signs: Grid
    active: wp.array  # [leaf, slab]
    values: Callable[[np.ndarray, np.ndarray], np.ndarray]  # The active ones of some leaves, given where each starts.
    is_vector: bool = False
    metadata: tuple[tuple[str, str, bytes], ...] = ()


def write_vdb(
    band: Band, lattice: Lattice, path: Path, fog: Band | None = None, attributes: Sequence[AttributeGrid] = ()
) -> None:
    """Write a level set in which exactly the band is active, and with a `fog` a density before it.

    That rises from 0 at the surface to 1 at the inner edge of the fog's band. Any `attributes` come last.
    """
    size = lattice.voxel_size

    def tree(name: str, band: Band, background: float, active: wp.array, divisor: float, scale: float) -> _Tree:
        samples = reinterpreted(band.values, wp.float32)

        def values(leaves: np.ndarray, starts: np.ndarray) -> np.ndarray:
            return read_back(pack_values(samples, active, leaves, starts, divisor, scale))

        return _Tree(name, background, band.grid, active, values)

    surface = tree(GRID_NAME, band, float(np.float32(size) * np.float32(band.width)), within_band(band), 1, size)
    densities = [tree(DENSITY, fog, 0, fog.grid.masks, -fog.width, 1)] if fog else []
    _write(path, [*densities, surface, *map(_attribute_tree, attributes)], size, lattice.zero)


def _attribute_tree(grid: AttributeGrid) -> _Tree:
    def values(leaves: np.ndarray, _starts: np.ndarray) -> np.ndarray:
        return grid.values.take(grid.sites[leaves].ravel(), axis=0)

    is_vector = grid.values.ndim == 2
    # How a transform of the grid would change its vectors.
    behaviour = b"contravariant relative" if grid.name == VELOCITY else b"invariant"
    metadata = (IS_COLOR, "bool", bytes([grid.is_colour])), ("vector_type", "string", behaviour)
    active = upload(~np.zeros((grid.leaves.count, 8), np.uint64), wp.uint64, grid.leaves.masks.device)
    return _Tree(grid.name, 0, grid.leaves, active, values, is_vector, metadata * is_vector)


def write_cells(cells: Grid, size: float, centre: np.ndarray, path: Path) -> None:
    """Write a density that is one, and active, exactly in the cells that are set."""
    _write(path, [_Tree(DENSITY, 0, cells, cells.masks, lambda _, starts: np.ones(starts[-1], "f"))], size, centre)


def _write(path: Path, trees: list[_Tree], size: float, zero: np.ndarray) -> None:
    if size < FINEST_VDB:
        raise VoxelsmithError(
            f"OpenVDB takes no voxels under {FINEST_VDB}, and these are {size:.3g}; use .nvdb or a smaller unit"
        )
    scales = np.repeat([size, size, 1 / size, 1 / size**2, 0.5 / size], 3)
    transform = _text("UniformScaleTranslateMap") + struct.pack("<18d", *zero, *scales)
    with path.open("wb", buffering=1 << 20) as file:
        file.write(MAGIC + struct.pack("<3I?36s2I", *_VERSIONS, True, str(uuid.uuid4()).encode(), 0, len(trees)))
        for tree in trees:
            file.write(_text(tree.name) + _text(f"Tree_{'vec3s' if tree.is_vector else 'float'}_5_4_3") + _text(""))
            table = file.tell()
            file.seek(24, 1)
            offsets = file.tell(), _write_grid(file, tree, transform), file.tell()
            file.seek(table)
            file.write(struct.pack("<3q", *offsets))
            file.seek(offsets[-1])


def _write_grid(file: BinaryIO, tree: _Tree, transform: bytes) -> int:
    """Write a grid, and return where its leaves' values begin."""
    coords, signs, active = map(read_back, (tree.signs.coords, tree.signs.masks, tree.active))
    counts = read_back(count_active(tree.active, len(coords)))
    order = np.lexsort(np.hstack([coords >> bits for bits in (9, 4, 0)]).T[::-1])
    is_stored = (counts[order] > 0) | bool(tree.background)
    leaves = order[is_stored]
    file.write(struct.pack("<I", _ACTIVE_VALUES_ONLY) + _metadata(tree, coords, active, counts))
    file.write(transform + struct.pack("<If", 1, tree.background) + bytes(8 * tree.is_vector))
    file.writelines(_topology(tree, coords[order], is_stored, active[leaves]))
    start = file.tell()
    for batch in np.split(leaves, range(_BATCH, len(leaves), _BATCH)) if len(leaves) else ():
        code = np.full((len(batch), 1), (_SIGNED_BACKGROUND if tree.background else _ALL_BACKGROUND)[0], np.uint8)
        columns = active[batch], code, *[~signs[batch]] * bool(tree.background)
        heads = np.hstack([each.view(np.uint8) for each in columns])
        starts = np.append(0, counts[batch].cumsum())
        values, ends = memoryview(tree.values(batch, starts)), starts.tolist()
        runs = map(values.__getitem__, map(slice, ends, ends[1:]))
        file.writelines(chain.from_iterable(zip(heads.view(f"V{heads.shape[1]}").ravel().tolist(), runs, strict=True)))
    return start


def _topology(tree: _Tree, coords: np.ndarray, is_stored: np.ndarray, active: np.ndarray) -> Iterator[bytes]:
    """Yield the root, and then each node followed by its children. The leaves at `coords` are in that order.

    A leaf that is not stored still needs its node, since the sign changes there.
    """
    lowers, first_leaves = _parents(coords, _LOWER)
    first_leaves = np.append(0, is_stored.cumsum())[first_leaves]
    uppers, first_lowers = _parents(lowers // _LOWER, _UPPER)
    uppers = uppers * _LOWER
    buried = _buried_uppers(tree.signs, uppers)
    yield struct.pack("<2I", len(buried), len(uppers))
    for origin in buried:
        yield struct.pack("<3if?", *origin * 8, -tree.background or 1, not tree.background)
    lower_nodes = _nodes(tree, lowers, _LOWER, 1, coords[is_stored], first_leaves)
    for number, node in enumerate(_nodes(tree, uppers, _UPPER, _LOWER, lowers, first_lowers)):
        yield struct.pack("<3i", *uppers[number] * 8) + node
        for lower in range(*first_lowers[number : number + 2]):
            yield next(lower_nodes) + active[first_leaves[lower] : first_leaves[lower + 1]].tobytes()


def _parents(coords: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the origins of the nodes that hold some sorted children, and each one's first child, then their number."""
    origins = coords & -side
    firsts = np.flatnonzero(np.diff(origins, axis=0, prepend=origins[:1] - 1).any(axis=1))
    return origins[firsts], np.append(firsts, len(coords))


def _signs_of_tiles(signs: Grid, origins: np.ndarray, side: int, step: int) -> np.ndarray:
    return read_back(tile_signs(signs, upload(origins, wp.vec3i, signs.masks.device), side, step))


def _buried_uppers(signs: Grid, uppers: np.ndarray) -> np.ndarray:
    """Return the origins of the root's tiles that are inside, which lie between its children along z."""
    size, z_of = _UPPER * _LOWER, uppers[:, 2]
    is_gap = (np.diff(uppers[:, :2], axis=0) == 0).all(axis=1)
    gaps = [(*uppers[at, :2], z) for at in np.flatnonzero(is_gap) for z in range(z_of[at] + size, z_of[at + 1], size)]
    origins = np.array(gaps, int).reshape(-1, 3)
    return origins[_signs_of_tiles(signs, origins, 1, size).ravel()]


def _nodes(
    tree: _Tree, origins: np.ndarray, side: int, step: int, children: np.ndarray, firsts: np.ndarray
) -> Iterator[bytes]:
    """Yield each node's masks of children and of active tiles, and its tiles' values. Lengths are in leaves."""
    is_inside = _signs_of_tiles(tree.signs, origins, side, step)
    is_child = np.zeros_like(is_inside)
    is_child[np.arange(len(origins)).repeat(np.diff(firsts)), *(children // step % side).T] = True
    is_buried = (is_inside & ~is_child).reshape(-1, side**3)
    masks = (np.packbits(each, axis=1, bitorder="little") for each in (is_child.reshape(-1, side**3), is_buried))
    for child, buried, count in zip(*masks, np.count_nonzero(is_buried, axis=1), strict=True):
        if tree.background:
            yield child.tobytes() + bytes(len(child)) + _SIGNED_BACKGROUND + (~buried).tobytes()
        else:
            yield child.tobytes() + buried.tobytes() + _ALL_BACKGROUND + np.ones(count, "f").tobytes()


def _metadata(tree: _Tree, coords: np.ndarray, active: np.ndarray, counts: np.ndarray) -> bytes:
    # The leaves that have a fog's active tiles right above them.
    below = np.flatnonzero((read_back(tree.signs.neighbours)[:, 14] == len(coords) + 1) & (not tree.background))
    voxels = counts.sum(dtype=int) + 512 * (coords[below + 1, 2] - coords[below, 2] - 1).sum(dtype=int)
    used = np.flatnonzero(counts)
    tiles = coords[below] + (0, 0, 1), ~np.zeros((len(below), 8), np.uint64)
    low, high = _active_bounds(*map(np.concatenate, zip((coords[used], active[used]), tiles, strict=True)))
    items: list[tuple[str | bytes, ...]] = [
        ("class", "string", b"level set" if tree.background else b"unknown" if tree.is_vector else b"fog volume"),
        ("file_bbox_max", "vec3i", struct.pack("<3i", *high)),
        ("file_bbox_min", "vec3i", struct.pack("<3i", *low)),
        ("file_compression", "string", b"active values"),
        ("file_voxel_count", "int64", struct.pack("<q", voxels)),
        ("name", "string", tree.name.encode()),
        *tree.metadata,
    ]
    return struct.pack("<I", len(items)) + b"".join(map(_text, chain.from_iterable(items)))


def _active_bounds(coords: np.ndarray, active: np.ndarray) -> np.ndarray:
    """Return the lowest and the highest active sample. Without any, they are reversed, as OpenVDB has them."""
    bounds = np.repeat([[2**31 - 1], [-(2**31)]], 3, axis=1)
    for axis, column in enumerate(coords.T if len(coords) else ()):
        for end, extreme in enumerate((np.min, np.max)):
            union = np.bitwise_or.reduce(active[column == extreme(column)])
            places = np.unpackbits(union.view(np.uint8), bitorder="little").reshape(8, 8, 8).nonzero()[axis]
            bounds[end, axis] = extreme(column) * 8 + extreme(places)
    return bounds


def _text(text: str | bytes) -> bytes:
    encoded = text.encode() if isinstance(text, str) else text
    return struct.pack("<I", len(encoded)) + encoded
