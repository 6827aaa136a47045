"""What a mesh has besides its shape: materials, UV maps, colours, weights and other attributes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

MATERIAL, IS_FLAT, FACE_SET = "material_index", "sharp_face", ".sculpt_face_set"
_BLENDED = "FLOAT", "FLOAT2", "FLOAT4", "FLOAT_VECTOR", "FLOAT_COLOR", "BYTE_COLOR", "GROUP"


@dataclass(frozen=True)
class Layer:
    """One attribute, with Blender's names for its domain and kind. A vertex group is of kind "GROUP".

    `values` are [vertex, channel], [face, channel], or for corners and the edges that leave them
    [face, corner, channel]. A face layer with one row is the same throughout.
    """

    domain: str
    kind: str
    values: np.ndarray
    is_default: bool = False  # The UV map or colour that materials use unless they name one.
    members: np.ndarray | None = None  # In a result's vertex group, the vertices that `values` are for.

    @property
    def is_uniform(self) -> bool:
        return self.domain == "FACE" and len(self.values) == 1

    @property
    def is_uv_map(self) -> bool:
        return (self.domain, self.kind) == ("CORNER", "FLOAT2")

    @property
    def is_blended(self) -> bool:
        return self.kind in _BLENDED and self.domain != "EDGE"

    def as_result(self) -> "Layer":
        """Give a vertex group without the vertices that have no weight, and any other layer as it is."""
        if self.kind != "GROUP":
            return self
        members = np.flatnonzero(self.values > 0)
        return replace(self, values=self.values[members], members=members)

    @property
    def is_at_corners(self) -> bool:
        return self.domain in ("CORNER", "EDGE")


@dataclass(frozen=True)
class Looks:
    """The layer `MATERIAL` numbers `materials`, which are names, blank for an empty slot."""

    layers: dict[str, Layer] = field(default_factory=dict)
    materials: tuple[str, ...] = ()

    @property
    def is_uniform(self) -> bool:
        return all(layer.is_uniform for layer in self.layers.values())

    def copied(self, is_mirrored: np.ndarray) -> "Looks":
        """Give the looks of several copies of a mesh. A mirrored copy runs its faces' corners backward."""

        def tiled(layer: Layer) -> Layer:
            values = np.repeat(layer.values[None], len(is_mirrored), axis=0)
            if layer.is_at_corners:
                start = int(layer.domain == "CORNER")
                values[is_mirrored, :, start:] = layer.values[:, start:][:, ::-1]
            return replace(layer, values=values.reshape(-1, *values.shape[2:]))

        return replace(
            self, layers={name: each if each.is_uniform else tiled(each) for name, each in self.layers.items()}
        )


def widened(rows: np.ndarray, width: int) -> np.ndarray:
    """Give triangles, or their corners' values, as quads whose last corner repeats if `width` is 4."""
    return rows if rows.shape[1] == width else rows[:, (0, 1, 2, 2)]


def joined(parts: Sequence[tuple[Looks, int, np.ndarray]], width: int) -> Looks:
    """Give the looks of meshes put end to end, each given with its count of vertices and its faces."""
    materials = tuple(dict.fromkeys(name for looks, _, _ in parts for name in looks.materials))
    tables = [_renumbered(looks, materials) for looks, _, _ in parts]
    _share_defaults(tables)
    _separate_face_sets(tables)
    layers = {}
    for name in dict.fromkeys(name for table in tables for name in table):
        first = next(table[name] for table in tables if name in table)
        # Of unlike attributes with one name, the first is kept.
        found = [each if (each := table.get(name)) and _fits(each, first) else None for table in tables]
        domain = first.domain if all(each.domain == first.domain for each in found if each) else "CORNER"
        blank = np.full((1, first.values.shape[-1]), name == FACE_SET or "COLOR" in first.kind, first.values.dtype)
        rows = [each.values if each else blank for each in found]
        if domain == "FACE" and all(np.array_equal(row, rows[0][:1]) for row in rows):
            layers[name] = replace(first, values=rows[0])
            continue
        pieces = [_spread(each, blank, domain, *part[1:], width) for each, part in zip(found, parts, strict=True)]
        layers[name] = replace(first, domain=domain, values=np.concatenate(pieces))
    return Looks(layers, materials)


def _fits(layer: Layer, first: Layer) -> bool:
    is_alike = layer.kind == first.kind or ("COLOR" in layer.kind and "COLOR" in first.kind)
    return is_alike or ({layer.kind, first.kind} == {"GROUP", "FLOAT"} and layer.domain == first.domain)


def _renumbered(looks: Looks, materials: tuple[str, ...]) -> dict[str, Layer]:
    if MATERIAL not in looks.layers:
        return dict(looks.layers)
    own = looks.layers[MATERIAL]
    slots = np.array([materials.index(name) for name in looks.materials], np.int32)
    return looks.layers | {MATERIAL: replace(own, values=slots[own.values])}


def _share_defaults(tables: list[dict[str, Layer]]) -> None:
    """A mesh has one default UV map and colour, so the first of each must also hold the other parts' own."""
    for is_uv_map in (True, False):
        defaults = [
            (table, name)
            for table in tables
            for name, each in table.items()
            if each.is_default and each.is_uv_map == is_uv_map
        ]
        if len({name for _, name in defaults}) < 2:
            continue
        shared = defaults[0][1]
        if any(name != shared and shared in table for table, name in defaults):
            shared += " (All)"
        for table, name in defaults:
            table[name], table[shared] = replace(table[name], is_default=False), table[name]


def _separate_face_sets(tables: list[dict[str, Layer]]) -> None:
    last = 0
    for table in tables:
        if layer := table.get(FACE_SET):
            table[FACE_SET] = replace(layer, values=layer.values + np.int32(max(last + 1 - layer.values.min(), 0)))
            last = int(table[FACE_SET].values.max())


def _spread(
    layer: Layer | None, blank: np.ndarray, domain: str, vertices: int, faces: np.ndarray, width: int
) -> np.ndarray:
    """Give a part's values in `domain`, which is the layer's own or "CORNER"."""
    values = layer.values if layer else blank
    if domain in ("POINT", "FACE"):
        return np.broadcast_to(values, (vertices if domain == "POINT" else len(faces), blank.size))
    if layer and layer.domain == "POINT":
        values = values[faces]
    return (
        widened(values, width)
        if values.ndim == 3
        else np.broadcast_to(values[:, None], (len(faces), width, blank.size))
    )
