"""Read objects, as they are evaluated, into one set of triangles and analytic shapes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import bpy
import numpy as np
from mathutils import Matrix

from ..backend.errors import VoxelsmithError
from ..backend.inputs import Geometry
from ..backend.level_set import LevelSet
from ..backend.references import Named
from ..backend.settings import blaming
from ..backend.shapes import Primitive
from ..kernels.mesh.quads import split_quads
from .properties import chosen_shape, shape_of


def frame_of(source: bpy.types.Object) -> np.ndarray:
    """Give the object's location and rotation, without its scale, as a 4 x 4 matrix."""
    frame = np.array(source.matrix_world, np.float64)
    if not np.isfinite(frame).all():
        raise VoxelsmithError(f"The transform of {source.name!r} is not made of finite numbers")
    left, _, right = np.linalg.svd(frame[:3, :3])
    frame[:3, :3] = left @ right
    frame[:3, 0] *= np.sign(np.linalg.det(frame[:3, :3]))
    return frame


def read_objects(objects: Sequence[bpy.types.Object], frame: np.ndarray) -> Geometry:
    """Read visible objects, and all that they instance, into the coordinates of `frame`."""
    return read_sets({Named(): objects}, frame)[Named()]


def read_sets(sets: Mapping[Named, Sequence[bpy.types.Object]], frame: np.ndarray) -> dict[Named, Geometry]:
    """Do the same for several sets, in one pass over the scene. A set's key says how to read its volumes."""
    depsgraph, meshes, owners = bpy.context.evaluated_depsgraph_get(), {}, defaultdict(list)
    placements: dict[Named, dict[tuple[int, Named | None], list[Matrix]]] = {name: defaultdict(list) for name in sets}
    for name, objects in sets.items():
        for each in objects:
            owners[each].append(name)
    for instance in depsgraph.object_instances:
        owner, kind = (instance.parent if instance.is_instance else instance.object).original, instance.object.type
        # The surfaces of curves, text and metaballs are listed as mesh instances of their objects.
        for name in owners.get(owner, ()) if kind in ("MESH", "VOLUME") and instance.show_self else ():
            data = instance.object.data
            key = data.as_pointer(), name if kind == "VOLUME" else None
            if key not in meshes:
                with blaming(repr(owner.name)):
                    meshes[key] = _read_mesh(data) if kind == "MESH" else _read_volume(data, name)
            placements[name][key].append(instance.matrix_world.copy())
    return {
        name: _assemble(
            [each.evaluated_get(depsgraph) for each in sets[name]], [(meshes[key], found[key]) for key in found], frame
        )
        for name, found in placements.items()
    }


def _assemble(
    objects: list[bpy.types.Object], placed: list[tuple[tuple[np.ndarray, np.ndarray], list[Matrix]]], frame: np.ndarray
) -> Geometry:
    parts = [_place(*mesh, _within(frame, places)) for mesh, places in placed if len(mesh[1])]
    matrices = _within(frame, [each.matrix_world for each in objects])
    # Beside real surfaces, an Empty that is merely drawn as a shape is a handle or a parent.
    primitives = tuple(
        Primitive.filling_cube(shape, matrix @ np.diag([each.empty_display_size] * 3 + [1]))
        for each, matrix in zip(objects, matrices, strict=True)
        if (shape := shape_of(each.original)) and (chosen_shape(each.original) or not parts)
    )
    surfaces = Geometry.of([Geometry(*part) for part in parts] or [Geometry()])
    return replace(surfaces, primitives=primitives, origins=matrices[:, :3, 3])


def _within(frame: np.ndarray, matrices: list[Matrix]) -> np.ndarray:
    moved = np.array(matrices, np.float64).reshape(-1, 4, 4)
    moved[:, :3, 3] -= frame[:3, 3]  # First, so that the frame's own object lies exactly at zero.
    moved[:, :3] = np.linalg.inv(frame[:3, :3]) @ moved[:, :3]
    return moved


def _place(positions: np.ndarray, triangles: np.ndarray, matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    linear, moves = matrices[:, :3, :3], matrices[:, :3, 3]
    if len(matrices) == 1 and not moves.any() and np.allclose(linear, np.eye(3), rtol=0, atol=3e-7):
        return positions, triangles
    with np.errstate(invalid="ignore"):  # Positions that are not finite are reported later.
        vertices = positions @ linear.transpose(0, 2, 1) + moves[:, None]
        is_mirrored = np.linalg.det(linear) < 0
    faces = triangles + (len(positions) * np.arange(len(matrices), dtype=np.int32))[:, None, None]
    faces[is_mirrored] = faces[is_mirrored][..., ::-1]
    return vertices.reshape(-1, 3), faces.reshape(-1, 3)


def read_values(collection: bpy.types.bpy_prop_collection, name: str, dtype: type, width: int = 1) -> np.ndarray:
    values: np.ndarray = np.empty(len(collection) * width, dtype)
    collection.foreach_get(name, values)
    return values.reshape(-1, width) if width > 1 else values


def read_volume_file(path: Path, named: Named) -> tuple[np.ndarray, np.ndarray]:
    """Give a volume's surface as triangles, which any transform and lattice can take."""
    vertices, quads = LevelSet.load(path, grid=named.grid, threshold=named.threshold).to_mesh()
    return vertices, split_quads(vertices, quads)


def _read_volume(volume: bpy.types.Volume, named: Named) -> tuple[np.ndarray, np.ndarray]:
    if not volume.grids.load():
        raise VoxelsmithError(f"Cannot read the volume: {volume.grids.error_message}")
    if not volume.grids:
        return Geometry().vertices, Geometry().faces
    with TemporaryDirectory() as folder:
        path = Path(folder, "volume.vdb")  # Python reaches the grids that modifiers made only through a file.
        volume.grids.save(str(path))
        try:
            return read_volume_file(path, named)
        except VoxelsmithError as error:
            raise VoxelsmithError(str(error).replace(str(path), "the volume")) from error


def _read_mesh(mesh: bpy.types.Mesh) -> tuple[np.ndarray, np.ndarray]:
    if not mesh.polygons:
        return np.empty((0, 3), np.float32), np.empty((0, 3), np.int32)
    positions = read_values(mesh.attributes["position"].data, "vector", np.float32, 3)
    corners = read_values(mesh.attributes[".corner_vert"].data, "value", np.int32)
    if len(corners) == 3 * len(mesh.polygons):
        return positions, corners.reshape(-1, 3)
    sizes = np.diff(read_values(mesh.polygons, "loop_start", np.int32), append=len(corners))
    if sizes.max() > 4:
        return positions, corners.take(read_values(mesh.loop_triangles, "loops", np.int32, 3))
    in_quad = np.repeat(sizes == 4, sizes)
    return positions, np.concatenate(
        [corners[~in_quad].reshape(-1, 3), split_quads(positions, corners[in_quad].reshape(-1, 4))]
    )
