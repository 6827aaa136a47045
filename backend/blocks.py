"""Results made of cells: a cube or a point for each, with one look throughout."""

from dataclasses import replace

import numpy as np
import warp as wp

from ..kernels.arrays import read_back, upload
from ..kernels.occupancy import build
from ..kernels.occupancy.groups import group_numbers
from ..kernels.output.anchors import anchor_points
from ..kernels.surface import place_crossings
from .body import Body
from .costs import CELL_BYTES
from .dressing import Wardrobe
from .inputs import Geometry
from .lattice import Lattice
from .limits import require_bytes
from .looks import FACE_SET, IS_FLAT, MATERIAL, Layer, Looks
from .meshing import Form, wardrobe_of
from .occupancy.cubes import grouped, solid_faces
from .outputs import PolygonMesh
from .points import cells_of, lattice_for, pooled

_NO_FACES = np.empty((0, 3), np.int32)


def blocks(body: Body, lattice: Lattice, with_looks: bool) -> PolygonMesh:
    """Give the outer faces of the cubes around the samples that are inside, as a solid."""
    corners, quads = solid_faces(body.surface)
    wardrobe, looks = wardrobe_of(body, Form(attributes=with_looks))
    if wardrobe:
        places, directions = map(read_back, place_crossings(body.surface))
        inner = np.rint(places - directions * read_back(body.surface[1].shares)[:, None])
        groups = grouped(upload(inner, wp.vec3i, body.device))
        leaders = read_back(groups.members).take(read_back(groups.starts))
        looks = _cell_looks(body, wardrobe, wardrobe.tags.take(leaders), read_back(groups.cells))
        looks = _on_faces(looks, read_back(group_numbers(groups)))
    size = lattice.voxel_size
    flat = Layer("FACE", "BOOLEAN", np.ones((1, 1), bool))
    looks = replace(looks, layers=looks.layers | {IS_FLAT: flat})
    return _placed(lattice, corners - np.float32(0.5), quads, build.count_cells(body.grid), len(quads) * size**2, looks)


def centres(body: Body, lattice: Lattice, with_looks: bool) -> PolygonMesh:
    """Give a point at each sample that is inside."""
    count = build.count_cells(body.grid)
    wardrobe, looks = wardrobe_of(body, Form(attributes=with_looks))
    require_bytes(
        count * CELL_BYTES * (6 if wardrobe else 2), body.device, f"A cloud of {count:,} points", limit=count >= 1 << 31
    )
    cells = read_back(build.list_cells(body.grid))
    if wardrobe:
        looks = _cell_looks(body, wardrobe, wardrobe.tags.take(body.nearest_crossings(cells)), cells)
    return _placed(lattice, cells, _NO_FACES, count, 0, _on_points(looks, count))


def averaged(cloud: Geometry, lattice: Lattice, with_looks: bool, device: wp.Device) -> PolygonMesh:
    """Give the mean of the points in each cell, and of their values. Whole numbers are those of the first."""
    size, corner, box = lattice_for(cloud.vertices, lattice.voxel_size, lattice.zero - lattice.voxel_size / 2)
    groups = grouped(cells_of(cloud.vertices, corner, size, device), box)
    firsts = read_back(groups.members).take(read_back(groups.starts))
    layers = {}
    for name, layer in cloud.looks.layers.items() if with_looks else ():
        if layer.domain == "POINT":
            values = pooled(groups, layer.values, "mean") if layer.is_blended else layer.values.take(firsts, axis=0)
            layers[name] = replace(layer, values=values).as_result()
    places = lattice.to_voxels(pooled(groups, cloud.vertices, "mean"))
    return _placed(
        lattice, places, _NO_FACES, len(places), 0, Looks(layers, cloud.looks.materials if with_looks else ())
    )


def _placed(
    lattice: Lattice, places: np.ndarray, faces: np.ndarray, cells: int, area: float, looks: Looks
) -> PolygonMesh:
    positions = np.add(places * np.float32(lattice.voxel_size), lattice.origin, dtype=np.float32)
    return PolygonMesh(lattice.zero - lattice.origin, positions, faces, cells * lattice.voxel_size**3, area, looks)


def _cell_looks(body: Body, wardrobe: Wardrobe, tags: np.ndarray, cells: np.ndarray) -> Looks:
    """Give each layer a row for each cell: its value at the nearest point of the source."""
    device, start = body.device, 0
    for origin in body.origins.values():  # The points of a cloud may lie deep within, far from any crossing.
        if origin.is_cloud:
            own = cells_of(
                origin.geometry.vertices,
                origin.lattice.zero - origin.lattice.voxel_size / 2,
                origin.lattice.voxel_size,
                device,
            )
            numbers = read_back(
                group_numbers(grouped(upload(np.concatenate([cells, read_back(own)]), wp.vec3i, device)))
            )
            points = np.full(len(numbers), -1)
            points[numbers[len(cells) :]] = start + np.arange(len(own))
            tags = np.where(points[numbers[: len(cells)]] < 0, tags, points[numbers[: len(cells)]])
        start += len(origin.triangles[1])
    anchors = anchor_points(wardrobe.source, upload(tags, wp.int32, device), upload(cells, wp.vec3, device))
    every = upload(np.arange(len(cells)), wp.int32, device)
    return wardrobe.dress(read_back(anchors.triangles), (anchors, every, every))


def _on_faces(looks: Looks, cells: np.ndarray) -> Looks:
    """Cubes share their vertices, so values go on faces, or on corners where Blender draws only those."""

    def spread(layer: Layer) -> Layer:
        values = layer.values.take(cells, axis=0)
        if layer.is_uv_map or "COLOR" in layer.kind:
            return replace(layer, domain="CORNER", values=values.repeat(4, axis=0))
        return replace(layer, domain="FACE", values=values)

    kept = {name: each for name, each in looks.layers.items() if each.kind != "GROUP" and name != ".sculpt_mask"}
    return replace(looks, layers={name: each if each.is_uniform else spread(each) for name, each in kept.items()})


def _on_points(looks: Looks, count: int) -> Looks:
    kept = {name: each for name, each in looks.layers.items() if name not in (MATERIAL, IS_FLAT, FACE_SET)}
    return replace(
        looks,
        layers={
            name: replace(
                each,
                domain="POINT",
                values=each.values.repeat(count if each.is_uniform else 1, axis=0),
                is_default=each.is_default and not each.is_uv_map,
            )
            for name, each in kept.items()
        },
    )
