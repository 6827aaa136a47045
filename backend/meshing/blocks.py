"""Results made of cells: a cube or a point for each, with one value of each attribute throughout."""

from dataclasses import replace

import numpy as np
import warp as wp

from ...kernels.core.arrays import read_back, upload
from ...kernels.grid.crossings import place_crossings
from ...kernels.occupancy import build
from ...kernels.output.surface_points import project_points
from ...kernels.output.wedges import Wedges
from ...kernels.spatial.groups import group_numbers
from ..convert.cells import cells_of, grouped, lattice_for, pooled
from ..geometry.attributes import FACE_SET, IS_FLAT, MATERIAL, Attribute, Attributes
from ..geometry.geometry import Geometry
from ..geometry.lattice import Lattice
from ..geometry.meshes import PolygonMesh
from ..isosurface.isosurface import Isosurface
from ..runtime.budget import require_bytes
from ..runtime.memory_model import ATTRIBUTED_CELL_BYTES, VERTEX_CELL_BYTES
from .cubes import solid_faces
from .quads import MeshOptions, transfer_for
from .transfer import AttributeTransfer

_NO_FACES = np.empty((0, 3), np.int32)


def blocks(surface: Isosurface, lattice: Lattice, with_attributes: bool) -> PolygonMesh:
    """Return the outer faces of the cubes around the samples that are inside, as a solid."""
    corners, quads = solid_faces(surface.crossings)
    transfer, attributes = transfer_for(surface, MeshOptions(attributes=with_attributes))
    if transfer:
        places, directions = map(read_back, place_crossings(surface.crossings))
        inner = np.rint(places - directions * read_back(surface.crossings.fractions)[:, None])
        groups = grouped(upload(inner, wp.vec3i, surface.device))
        leaders = read_back(groups.members).take(read_back(groups.starts))
        attributes = _cell_attributes(surface, transfer, transfer.triangles.take(leaders), read_back(groups.coords))
        attributes = _on_faces(attributes, read_back(group_numbers(groups)))
    size = lattice.voxel_size
    flat = Attribute("FACE", "BOOLEAN", np.ones((1, 1), bool))
    attributes = replace(attributes, by_name=attributes.by_name | {IS_FLAT: flat})
    return _placed(
        lattice, corners - np.float32(0.5), quads, build.count_cells(surface.grid), len(quads) * size**2, attributes
    )


def centres(surface: Isosurface, lattice: Lattice, with_attributes: bool) -> PolygonMesh:
    """Return a point at each sample that is inside."""
    count = build.count_cells(surface.grid)
    transfer, attributes = transfer_for(surface, MeshOptions(attributes=with_attributes))
    require_bytes(
        count * (ATTRIBUTED_CELL_BYTES if transfer else VERTEX_CELL_BYTES),
        surface.device,
        f"A cloud of {count:,} points",
        limit=count >= 1 << 31,
    )
    cells = read_back(build.list_cells(surface.grid))
    if transfer:
        attributes = _cell_attributes(
            surface, transfer, transfer.triangles.take(surface.nearest_crossings(cells)), cells
        )
    return _placed(lattice, cells, _NO_FACES, count, 0, _on_points(attributes, count))


def averaged(cloud: Geometry, lattice: Lattice, with_attributes: bool, device: wp.Device) -> PolygonMesh:
    """Return the mean of the points in each cell, and of their values. Whole numbers are those of the first."""
    size, corner, box = lattice_for(cloud.vertices, lattice.voxel_size, lattice.zero - lattice.voxel_size / 2)
    groups = grouped(cells_of(cloud.vertices, corner, size, device), box)
    firsts = read_back(groups.members).take(read_back(groups.starts))
    by_name = {}
    for name, attribute in cloud.attributes.by_name.items() if with_attributes else ():
        if attribute.domain == "POINT":
            attribute = attribute.dense(len(cloud.vertices))
            values = (
                pooled(groups, attribute.values, "mean")
                if attribute.is_blended
                else attribute.values.take(firsts, axis=0)
            )
            by_name[name] = replace(attribute, values=values).sparse()
    places = lattice.to_voxels(pooled(groups, cloud.vertices, "mean"))
    return _placed(
        lattice,
        places,
        _NO_FACES,
        len(places),
        0,
        Attributes(by_name, cloud.attributes.materials if with_attributes else ()),
    )


def _placed(
    lattice: Lattice, places: np.ndarray, faces: np.ndarray, cells: int, area: float, attributes: Attributes
) -> PolygonMesh:
    positions = np.add(places * np.float32(lattice.voxel_size), lattice.origin, dtype=np.float32)
    return PolygonMesh(lattice.zero - lattice.origin, positions, faces, cells * lattice.voxel_size**3, area, attributes)


def _cell_attributes(
    surface: Isosurface, transfer: AttributeTransfer, triangles: np.ndarray, cells: np.ndarray
) -> Attributes:
    """Return the attributes with a row for each cell: their values at the nearest point of the source."""
    device, start = surface.device, 0
    for source in surface.history.sources.values():  # The points of a cloud may lie deep within, far from any crossing.
        if source.is_cloud:
            own = cells_of(
                source.geometry.vertices,
                source.lattice.zero - source.lattice.voxel_size / 2,
                source.lattice.voxel_size,
                device,
            )
            numbers = read_back(
                group_numbers(grouped(upload(np.concatenate([cells, read_back(own)]), wp.vec3i, device)))
            )
            points = np.full(len(numbers), -1)
            points[numbers[len(cells) :]] = start + np.arange(len(own))
            triangles = np.where(points[numbers[: len(cells)]] < 0, triangles, points[numbers[: len(cells)]])
        start += len(source.triangles[1])
    nearest = project_points(transfer.source, upload(triangles, wp.int32, device), upload(cells, wp.vec3, device))
    every = upload(np.arange(len(cells)), wp.int32, device)
    return transfer.apply(read_back(nearest.triangles), Wedges(nearest, every, every))


def _on_faces(attributes: Attributes, cells: np.ndarray) -> Attributes:
    """Cubes share their vertices, so values go on faces, or on corners where Blender draws only those."""

    def spread(attribute: Attribute) -> Attribute:
        values = attribute.values.take(cells, axis=0)
        if attribute.is_uv_map or "COLOR" in attribute.kind:
            return replace(attribute, domain="CORNER", values=values.repeat(4, axis=0))
        return replace(attribute, domain="FACE", values=values)

    kept = {name: each for name, each in attributes.by_name.items() if each.kind != "GROUP" and name != ".sculpt_mask"}
    return replace(attributes, by_name={name: each if each.is_uniform else spread(each) for name, each in kept.items()})


def _on_points(attributes: Attributes, count: int) -> Attributes:
    kept = {name: each for name, each in attributes.by_name.items() if name not in (MATERIAL, IS_FLAT, FACE_SET)}
    return replace(
        attributes,
        by_name={
            name: replace(
                each,
                domain="POINT",
                values=each.values.repeat(count if each.is_uniform else 1, axis=0),
                is_default=each.is_default and not each.is_uv_map,
            )
            for name, each in kept.items()
        },
    )
