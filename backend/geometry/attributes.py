"""What a mesh has besides its shape: materials, UV maps, colours, weights and other attributes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import cast

import numpy as np

MATERIAL, IS_FLAT, FACE_SET = "material_index", "sharp_face", ".sculpt_face_set"
CUSTOM_NORMAL = "custom_normal"  # A vector at each corner. Zero stands for the normal that the faces give.
# For a face: 1 to remesh it although its surface is unchanged, and -1 to let no such mark reach it.
REMESH = ".remesh"
# For each corner of a triangle that is part of a polygon: whether the triangle before is too, the corner's place in
# the polygon, and the polygon's number of corners. All are zero for a face that stands alone.
POLYGON = ".polygon"
HINTS = {REMESH, POLYGON}  # They steer `keep_source`, and no result has them.
# These belong to a source's very vertices, edges and faces, so only those that are kept have them.
UNTRANSFERRED = {CUSTOM_NORMAL, "sharp_edge", "uv_seam", "freestyle_edge", "freestyle_face"} | {
    f"{name}_{domain}" for name in ("crease", "bevel_weight") for domain in ("vert", "edge")
}
RADIUS, VELOCITY = "radius", "velocity"  # In scene units, and in those per second.
COLOR = "color"  # What the default color attribute is called in a volume.
SCULPT_MASK = ".sculpt_mask"
_BLENDED = "FLOAT", "FLOAT2", "FLOAT4", "FLOAT_VECTOR", "FLOAT_COLOR", "BYTE_COLOR", "GROUP"


@dataclass(frozen=True)
class Attribute:
    """One attribute, with Blender's names for its domain and kind. A vertex group is of kind "GROUP".

    `values` are [vertex, channel], [face, channel], or for corners and the edges that leave them
    [face, corner, channel]. A face attribute with one row is the same throughout. A vertex group is sparse, since a
    rig has many that each cover little: it has rows only for its `members`.
    """

    domain: str
    kind: str
    values: np.ndarray
    is_default: bool = False  # The UV map or colour that materials use unless they name one.
    members: np.ndarray | None = None  # In a vertex group, the vertices that have a weight, in ascending order.

    @property
    def is_uniform(self) -> bool:
        return self.domain == "FACE" and len(self.values) == 1

    @property
    def is_uv_map(self) -> bool:
        return (self.domain, self.kind) == ("CORNER", "FLOAT2")

    @property
    def is_blended(self) -> bool:
        return self.kind in _BLENDED and self.domain != "EDGE"

    def dense(self, vertices: int) -> "Attribute":
        """Return a vertex group with a row for each of so many `vertices`, and any other attribute as it is."""
        if self.members is None:
            return self
        values = np.zeros((vertices, 1), self.values.dtype)
        values[self.members] = self.values
        return replace(self, values=values, members=None)

    def sparse(self) -> "Attribute":
        """Return a vertex group without rows for the vertices that have no weight, and any other as it is."""
        if self.kind != "GROUP" or self.members is not None:
            return self
        members = np.flatnonzero(self.values != 0).astype(np.int32)
        return replace(self, values=self.values[members], members=members)

    def of_vertices(self, is_kept: np.ndarray) -> "Attribute":
        """Return a cloud's attribute for the points that remain."""
        whole = self.dense(len(is_kept))
        return self if self.is_uniform else replace(whole, values=whole.values[is_kept]).sparse()

    @property
    def is_at_corners(self) -> bool:
        return self.domain in ("CORNER", "EDGE")


@dataclass(frozen=True)
class Attributes:
    """A mesh's attributes by name. `MATERIAL` indexes `materials`, which are names, blank for an empty slot."""

    by_name: dict[str, Attribute] = field(default_factory=dict)
    materials: tuple[str, ...] = ()

    @property
    def is_uniform(self) -> bool:
        return all(attribute.is_uniform for attribute in self.by_name.values())

    def transferred(self) -> "Attributes":
        """Return those that new faces take over."""
        left = HINTS | UNTRANSFERRED
        return replace(self, by_name={name: each for name, each in self.by_name.items() if name not in left})

    def with_normals_moved(self, linear: np.ndarray) -> "Attributes":
        """Return the attributes of equal copies, end to end, that each lie under one of the matrices [n, 3, 3]."""
        if not (normals := self.by_name.get(CUSTOM_NORMAL)):
            return self
        cofactors = np.cross(np.roll(linear, -1, axis=1), np.roll(linear, 1, axis=1))
        cofactors[np.linalg.det(linear) < 0] *= -1
        moved = normals.values.reshape(len(linear), -1, 3) @ cofactors.transpose(0, 2, 1)
        moved /= np.linalg.norm(moved, axis=2, keepdims=True).clip(np.finfo(float).tiny)
        values = moved.astype(np.float32).reshape(normals.values.shape)
        return replace(self, by_name=self.by_name | {CUSTOM_NORMAL: replace(normals, values=values)})

    def with_velocities_moved(self, linear: np.ndarray) -> "Attributes":
        """As `with_normals_moved`, for a velocity."""
        own = self.by_name.get(VELOCITY)
        if not own or own.kind != "FLOAT_VECTOR" or own.is_uniform:
            return self
        moved = own.values.reshape(len(linear), -1, 3) @ linear.transpose(0, 2, 1).astype(np.float32)
        return replace(self, by_name=self.by_name | {VELOCITY: replace(own, values=moved.reshape(own.values.shape))})

    def copied(self, is_mirrored: np.ndarray, vertices: int) -> "Attributes":
        """Return the attributes of copies of a mesh with so many `vertices`. Mirroring reverses a face's corners."""
        starts = vertices * np.arange(len(is_mirrored), dtype=np.int32)[:, None]

        def tiled(attribute: Attribute) -> Attribute:
            values = np.repeat(attribute.values[None], len(is_mirrored), axis=0)
            if attribute.is_at_corners:
                start = int(attribute.domain == "CORNER")
                values[is_mirrored, :, start:] = attribute.values[:, start:][:, ::-1]
            members = None if attribute.members is None else (attribute.members + starts).ravel()
            return replace(attribute, values=values.reshape(-1, *values.shape[2:]), members=members)

        return replace(
            self, by_name={name: each if each.is_uniform else tiled(each) for name, each in self.by_name.items()}
        )


def widened(rows: np.ndarray, width: int) -> np.ndarray:
    """Return triangles, or their corners' values, as quads whose last corner repeats if `width` is 4."""
    return rows if rows.shape[1] == width else rows[:, (0, 1, 2, 2)]


def joined(parts: Sequence[tuple[Attributes, int, np.ndarray]], width: int) -> Attributes:
    """Return the attributes of meshes put end to end, each given with its count of vertices and its faces."""
    materials = tuple(dict.fromkeys(name for attributes, _, _ in parts for name in attributes.materials))
    tables = [_renumbered(attributes, materials) for attributes, _, _ in parts]
    _share_defaults(tables)
    _separate_face_sets(tables)
    starts = list(accumulate((vertices for _, vertices, _ in parts), initial=0))
    by_name = {}
    for name in dict.fromkeys(name for table in tables for name in table):
        first = next(table[name] for table in tables if name in table)
        # Of unlike attributes with one name, the first is kept.
        found = [each if (each := table.get(name)) and _fits(each, first) else None for table in tables]
        if first.kind == "GROUP":
            by_name[name] = _joined_group(found, starts)
            continue
        found = [each and each.dense(vertices) for each, (_, vertices, _) in zip(found, parts, strict=True)]
        domain = first.domain if all(each.domain == first.domain for each in found if each) else "CORNER"
        blank = np.full((1, first.values.shape[-1]), name == FACE_SET or "COLOR" in first.kind, first.values.dtype)
        rows = [each.values if each else blank for each in found]
        if domain == "FACE" and all(np.array_equal(row, rows[0][:1]) for row in rows):
            by_name[name] = replace(first, values=rows[0])
            continue
        pieces = [_spread(each, blank, domain, *part[1:], width) for each, part in zip(found, parts, strict=True)]
        by_name[name] = replace(first, domain=domain, values=np.concatenate(pieces))
    return Attributes(by_name, materials)


def _joined_group(found: list[Attribute | None], starts: list[int]) -> Attribute:
    """Return one vertex group from each part's group or float attribute, given where the parts' vertices start."""
    groups = [(replace(each, kind="GROUP").sparse(), start) for each, start in zip(found, starts, strict=False) if each]
    values = np.concatenate([group.values for group, _ in groups])
    return Attribute(
        "POINT",
        "GROUP",
        values,
        members=np.concatenate([start + cast(np.ndarray, group.members) for group, start in groups]),
    )


def _fits(attribute: Attribute, first: Attribute) -> bool:
    is_alike = attribute.kind == first.kind or ("COLOR" in attribute.kind and "COLOR" in first.kind)
    return is_alike or ({attribute.kind, first.kind} == {"GROUP", "FLOAT"} and attribute.domain == first.domain)


def _renumbered(attributes: Attributes, materials: tuple[str, ...]) -> dict[str, Attribute]:
    if MATERIAL not in attributes.by_name:
        return dict(attributes.by_name)
    own = attributes.by_name[MATERIAL]
    slots = np.array([materials.index(name) for name in attributes.materials], np.int32)
    return attributes.by_name | {MATERIAL: replace(own, values=slots[own.values])}


def _share_defaults(tables: list[dict[str, Attribute]]) -> None:
    """Merge the parts' default UV maps into one, and their default colours, since a mesh has one default of each."""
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


def _separate_face_sets(tables: list[dict[str, Attribute]]) -> None:
    last = 0
    for table in tables:
        if attribute := table.get(FACE_SET):
            table[FACE_SET] = replace(
                attribute, values=attribute.values + np.int32(max(last + 1 - attribute.values.min(), 0))
            )
            last = int(table[FACE_SET].values.max())


def _spread(
    attribute: Attribute | None, blank: np.ndarray, domain: str, vertices: int, faces: np.ndarray, width: int
) -> np.ndarray:
    """Return a part's values in `domain`, which is the attribute's own or "CORNER"."""
    values = attribute.values if attribute else blank
    if domain in ("POINT", "FACE"):
        return np.broadcast_to(values, (vertices if domain == "POINT" else len(faces), blank.size))
    if attribute and attribute.domain == "POINT":
        values = values[faces]
    return (
        widened(values, width)
        if values.ndim == 3
        else np.broadcast_to(values[:, None], (len(faces), width, blank.size))
    )
