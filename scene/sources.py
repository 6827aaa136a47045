"""Read objects, as they are evaluated, into one set of triangles."""

from collections.abc import Sequence

import bpy
import numpy as np

from ..backend.errors import VoxelsmithError
from ..kernels.mesh.quads import split_quads


def frame_of(source: bpy.types.Object) -> np.ndarray:
    """Give the object's location and rotation, without its scale, as a 4 x 4 matrix."""
    frame = np.array(source.matrix_world, np.float64)
    if not np.isfinite(frame).all():
        raise VoxelsmithError(f"The transform of {source.name!r} is not made of finite numbers")
    left, _, right = np.linalg.svd(frame[:3, :3])
    frame[:3, :3] = left @ right
    frame[:3, 0] *= np.sign(np.linalg.det(frame[:3, :3]))
    return frame


def read_sources(
    depsgraph: bpy.types.Depsgraph, sources: Sequence[bpy.types.Object], frame: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give the vertices, within `frame`, and the triangles of visible `sources` and all that they instance."""
    wanted, meshes, placements = set(sources), {}, {}
    for instance in depsgraph.object_instances:
        owner = instance.parent if instance.is_instance else instance.object
        # The surfaces of curves, text and metaballs are listed as mesh instances of their objects.
        if instance.object.type == "MESH" and instance.show_self and owner.original in wanted:
            key = instance.object.data.as_pointer()
            if key not in meshes:
                meshes[key], placements[key] = _read_mesh(instance.object.data), []
            placements[key].append(instance.matrix_world.copy())

    vertices, faces, count = [], [], 0
    for key, (positions, triangles) in meshes.items():
        if len(triangles):
            placed = _place(positions, triangles, np.array(placements[key], np.float64), frame, count)
            vertices.append(placed[0])
            faces.append(placed[1])
            count += len(placed[0])
    if not faces:
        names = ", ".join(repr(source.name) for source in sources[:3]) + " and the rest" * (len(sources) > 3)
        raise VoxelsmithError(f"There are no faces in {names}")
    return (vertices[0], faces[0]) if len(faces) == 1 else (np.concatenate(vertices), np.concatenate(faces))


def _place(
    positions: np.ndarray, triangles: np.ndarray, matrices: np.ndarray, frame: np.ndarray, first: int
) -> tuple[np.ndarray, np.ndarray]:
    linear = frame[:3, :3].T @ matrices[:, :3, :3]
    moves = (matrices[:, :3, 3] - frame[:3, 3]) @ frame[:3, :3]
    if len(matrices) == 1 and first == 0 and not moves.any() and np.allclose(linear, np.eye(3), rtol=0, atol=3e-7):
        return positions, triangles
    with np.errstate(invalid="ignore"):  # Positions that are not finite are reported later.
        vertices = positions @ linear.transpose(0, 2, 1) + moves[:, None]
        is_mirrored = np.linalg.det(linear) < 0
    faces = triangles + (first + len(positions) * np.arange(len(matrices), dtype=np.int32))[:, None, None]
    faces[is_mirrored] = faces[is_mirrored][..., ::-1]
    return vertices.reshape(-1, 3), faces.reshape(-1, 3)


def _read(collection: bpy.types.bpy_prop_collection, name: str, dtype: type, width: int = 1) -> np.ndarray:
    values = np.empty(len(collection) * width, dtype)
    collection.foreach_get(name, values)
    return values.reshape(-1, width) if width > 1 else values


def _read_mesh(mesh: bpy.types.Mesh) -> tuple[np.ndarray, np.ndarray]:
    if not mesh.polygons:
        return np.empty((0, 3), np.float32), np.empty((0, 3), np.int32)
    positions = _read(mesh.attributes["position"].data, "vector", np.float32, 3)
    corners = _read(mesh.attributes[".corner_vert"].data, "value", np.int32)
    if len(corners) == 3 * len(mesh.polygons):
        return positions, corners.reshape(-1, 3)
    sizes = np.diff(_read(mesh.polygons, "loop_start", np.int32), append=len(corners))
    if sizes.max() > 4:
        return positions, corners.take(_read(mesh.loop_triangles, "loops", np.int32, 3))
    in_quad = np.repeat(sizes == 4, sizes)
    return positions, np.concatenate(
        [corners[~in_quad].reshape(-1, 3), split_quads(positions, corners[in_quad].reshape(-1, 4))]
    )
