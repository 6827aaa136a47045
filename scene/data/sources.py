"""Read objects, as they are evaluated, into faces, points, volumes and analytic shapes."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import bpy
import numpy as np
from mathutils import Matrix

from ...backend.errors import VoxelsmithError
from ...backend.geometry.attributes import POLYGON, RADIUS, VELOCITY, Attribute, Attributes
from ...backend.geometry.geometry import Geometry, PlacedVolume
from ...backend.geometry.primitive import Primitive
from ...backend.io.atomic import use_utf8_paths
from ...backend.recipe.operands import Named
from .attributes import materials_of, read_attributes
from .bulk import read_values
from .selection import chosen_shape, shape_of
from .visibility import is_plain
from .volume_files import path_of, source_path
from .weights import read_groups

_READ_TYPES = "MESH", "VOLUME", "POINTCLOUD"
_MANY_CORNERS = 200_000  # Or vertices.
_MANY_POINTS = 1_000_000
_IDENTITY_TOLERANCE = 3e-7  # Per matrix entry: the rounding of Blender's 32-bit transforms.


def frame_of(source: bpy.types.Object) -> np.ndarray:
    """Return the object's location and rotation, without its scale, as a 4 x 4 matrix."""
    frame = np.array(source.matrix_world, np.float64)
    if not np.isfinite(frame).all():
        raise VoxelsmithError(f"The transform of {source.name!r} is not made of finite numbers")
    left, _, right = np.linalg.svd(frame[:3, :3])
    frame[:3, :3] = left @ right
    frame[:3, 0] *= np.sign(np.linalg.det(frame[:3, :3]))
    return frame


def read_objects(objects: Sequence[bpy.types.Object], frame: np.ndarray, with_attributes: bool = False) -> Geometry:
    """Read visible objects, and all that they instance, into the coordinates of `frame`."""
    return read_sets({Named(): objects}, frame, with_attributes, with_points=True)[Named()]


def read_sets(
    sets: Mapping[Named, Sequence[bpy.types.Object]],
    frame: np.ndarray,
    with_attributes: bool,
    with_points: bool = False,
    may_be_empty: bool = False,
    for_keeping: bool = False,
    with_particles: bool = False,
) -> dict[Named, Geometry]:
    """Return the geometry of each set of objects, in one pass over the scene. A set's key says how to read volumes.

    An emitter that shows its own surface stands for that alone, unless `with_particles`.
    """
    depsgraph = bpy.context.evaluated_depsgraph_get()
    owners = defaultdict(list)
    read: dict[object, Geometry] = {}
    placements: dict[Named, dict[object, list[Matrix]]] = {name: defaultdict(list) for name in sets}
    for name, objects in sets.items():
        for each in objects:
            owners[each].append(name)
    grouped = {}
    for owner, found, matrix in _surfaces(depsgraph, owners):
        materials = materials_of(found) if with_attributes else None
        if (key := (found.data.as_pointer(), materials)) not in read:
            read[key] = (
                _read_volume(found.data, owner) if found.type == "VOLUME" else _read_mesh(found, materials, for_keeping)
            )
            if read[key].clouds and read[key].clouds[0].radii is None and not with_points:
                read[key] = Geometry(unused_points=len(read[key].clouds[0].vertices))
            if with_attributes and found.type == "MESH" and (owner.vertex_groups or found.original.vertex_groups):
                grouped[key] = found.to_mesh().copy() if found.data.is_editmode else found.data.copy()
        for name in owners[owner]:
            placements[name][key].append(matrix.copy())
    emitters = (each for each in owners if each.particle_systems)
    for owner in (each for each in emitters if with_particles or not each.show_instancer_for_viewport):
        for number, cloud in enumerate(_read_particles(owner.evaluated_get(depsgraph), with_attributes)):
            read[owner, number] = cloud
            for name in owners[owner]:
                placements[name][owner, number].append(Matrix())
    try:
        for key, groups in zip(grouped, read_groups(list(grouped.values())), strict=True):
            read[key] = _with_groups(read[key], groups)
    finally:
        bpy.data.batch_remove(list(grouped.values()))
    return {
        name: _assemble(
            [each.evaluated_get(depsgraph) for each in sets[name]],
            [_placed_unless_collapsed(read[key], _within(frame, matrices), name) for key, matrices in found.items()],
            frame,
            may_be_empty,
            sum(read[key].unused_points * len(matrices) for key, matrices in found.items()),
        )
        for name, found in placements.items()
    }


def _surfaces(
    depsgraph: bpy.types.Depsgraph, owners: Collection[bpy.types.Object]
) -> Iterator[tuple[bpy.types.Object, bpy.types.Object, Matrix]]:
    """Yield the owner, the evaluated object and its world matrix, for each mesh and volume that `owners` show."""
    others = {each for each in owners if not is_plain(each)}
    for owner in owners:
        if owner.type == "MESH" and owner not in others:
            yield owner, (evaluated := owner.evaluated_get(depsgraph)), evaluated.matrix_world
    # The surfaces of curves, text and metaballs are listed as mesh instances of their objects.
    for instance in depsgraph.object_instances if others else ():
        owner = (instance.parent if instance.is_instance else instance.object).original
        if owner in others and (found := instance.object) and found.type in _READ_TYPES and instance.show_self:
            yield owner, found, instance.matrix_world


def _with_groups(part: Geometry, groups: dict[str, Attribute]) -> Geometry:
    if part.clouds:
        return Geometry(clouds=(_with_groups(part.clouds[0], groups),))
    return replace(part, attributes=replace(part.attributes, by_name=part.attributes.by_name | groups))


def _placed_unless_collapsed(part: Geometry, matrices: np.ndarray, volumes_as: Named) -> Geometry:
    """Place `part`, except where it is scaled to a line or a point, which is how an animation removes an object."""
    linear = matrices[:, :3, :3]
    with np.errstate(invalid="ignore"):
        is_there = np.cross(linear, np.roll(linear, 1, axis=1)).any(axis=(1, 2))
    return place(part, matrices[is_there], volumes_as) if is_there.any() else Geometry(has_vanished=True)


def _assemble(
    objects: list[bpy.types.Object], parts: list[Geometry], frame: np.ndarray, may_be_empty: bool, unused_points: int
) -> Geometry:
    surfaces = Geometry.of([part for part in parts if not part.is_empty] or [Geometry()])
    has_vanished = any(part.has_vanished for part in parts)
    matrices = _within(frame, [each.matrix_world for each in objects])
    # Beside real surfaces, an Empty that is merely drawn as a shape is a handle or a parent.
    shapes = [
        (shape, matrix @ np.diag([each.empty_display_size] * 3 + [1]))
        for each, matrix in zip(objects, matrices, strict=True)
        if (shape := shape_of(each.original))
        and (chosen_shape(each.original) or (surfaces.is_empty and not has_vanished))
    ]
    primitives = tuple(
        Primitive.filling_cube(shape, matrix) for shape, matrix in shapes if matrix[:3, :3].any(axis=0).all()
    )
    has_vanished |= (may_be_empty and not unused_points) or len(primitives) < len(shapes)
    origins = matrices[:, :3, 3]
    return replace(
        surfaces, primitives=primitives, origins=origins, has_vanished=has_vanished, unused_points=unused_points
    )


def _within(frame: np.ndarray, matrices: list[Matrix]) -> np.ndarray:
    moved = np.array(matrices, np.float64).reshape(-1, 4, 4)
    moved[:, :3, 3] -= frame[:3, 3]  # First, so that the frame's own object lies exactly at zero.
    moved[:, :3] = np.linalg.inv(frame[:3, :3]) @ moved[:, :3]
    return moved


def place(part: Geometry, matrices: np.ndarray, volumes_as: Named) -> Geometry:
    """Return `part` copied under each of the [n, 4, 4] `matrices`, as one geometry."""
    if part.clouds:
        clouds = tuple(place(each, matrices, volumes_as) for each in part.clouds)
        return replace(place(replace(part, clouds=()), matrices, volumes_as), clouds=clouds)
    if part.volumes:
        settings = {"grid": volumes_as.grid, "threshold": volumes_as.threshold}
        rows = (tuple(map(tuple, matrix)) for matrix in matrices.tolist())
        return Geometry(volumes=tuple(replace(part.volumes[0], matrix=matrix, **settings) for matrix in rows))
    linear = matrices[:, :3, :3]
    moves = matrices[:, :3, 3]
    if len(matrices) == 1 and not moves.any() and np.allclose(linear, np.eye(3), rtol=0, atol=_IDENTITY_TOLERANCE):
        return part
    with np.errstate(invalid="ignore"):  # Positions that are not finite are reported later.
        vertices = part.vertices @ linear.transpose(0, 2, 1) + moves[:, None]
        is_mirrored = (determinants := np.linalg.det(linear)) < 0
    faces = part.faces + (len(part.vertices) * np.arange(len(matrices), dtype=np.int32))[:, None, None]
    faces[is_mirrored, :, 1:] = faces[is_mirrored, :, :0:-1]
    attributes = part.attributes.copied(is_mirrored, len(part.vertices))
    # A ball stays one under uneven scale, with the volume of its ellipsoid.
    radii = None if part.radii is None else np.outer(np.cbrt(abs(determinants), dtype=np.float32), part.radii).ravel()
    return Geometry(
        vertices.reshape(-1, 3),
        faces.reshape(-1, part.faces.shape[1]),
        attributes=attributes.with_normals_moved(linear).with_velocities_moved(linear),
        radii=radii,
        has_vanished=part.has_vanished,
    )


def volume_file(path: Path, title: str) -> Geometry:
    return Geometry(volumes=(PlacedVolume(path, title, "", None, tuple(map(tuple, np.eye(4).tolist()))),))


def _read_volume(volume: bpy.types.Volume, owner: bpy.types.Object) -> Geometry:
    title = f"the volume of {owner.name!r}"
    if owner.type == "VOLUME" and not (owner.modifiers or volume.is_sequence or owner.data.packed_file):
        path = path_of(owner.data)
        return volume_file(path, f"{title} at {path}") if volume.filepath else Geometry()
    use_utf8_paths()
    if not volume.grids.load():
        raise VoxelsmithError(f"Cannot read {title}: {volume.grids.error_message}")
    if not volume.grids:
        return Geometry()
    path = source_path()  # Python reaches the grids that modifiers made only through a file.
    if not volume.grids.save(str(path)):
        raise VoxelsmithError(f"Cannot write {title} to {path.parent}. The disk may be full")
    return volume_file(path, title)


def _read_mesh(evaluated: bpy.types.Object, materials: tuple[str, ...] | None, for_keeping: bool) -> Geometry:
    if evaluated.type == "POINTCLOUD":
        return _read_points(evaluated.data, materials)
    # Blender gives a mesh its own copy of each column that Python reads. A temporary mesh takes those with it.
    if not evaluated.data.is_editmode and max(len(evaluated.data.loops), len(evaluated.data.vertices)) < _MANY_CORNERS:
        return _read_faces(evaluated.data, materials, for_keeping)
    try:
        return _read_faces(evaluated.to_mesh(), materials, for_keeping)
    finally:
        evaluated.to_mesh_clear()


def read_base_mesh(owner: bpy.types.Object, linear: np.ndarray) -> Geometry:
    """Read an object's mesh, attributes and hidden faces as they are before any modifier, under a 3 x 3 matrix."""
    geometry = _read_faces(owner.data, materials_of(owner), for_keeping=True, with_hidden=True)
    if owner.vertex_groups:
        geometry = _with_groups(geometry, read_groups([owner.data])[0])
    return replace(
        geometry, vertices=geometry.vertices @ linear.T, attributes=geometry.attributes.with_normals_moved(linear[None])
    )


def _read_points(data: bpy.types.Mesh | bpy.types.PointCloud, materials: tuple[str, ...] | None) -> Geometry:
    if "position" not in data.attributes or not data.attributes.domain_size("POINT"):
        return Geometry()
    with _passing(data) as own:  # Apart, so that Blender's copy of them is gone before it makes others.
        positions = read_values(own.attributes["position"].data, "vector", np.float32, 3)
    with _passing(data) as own:
        attributes = Attributes() if materials is None else read_attributes(own, materials[:1], None, 3)
        radii, given = None, own.attributes.get(RADIUS)
        if given and (given.domain, given.data_type) == ("POINT", "FLOAT"):
            read = attributes.by_name.get(RADIUS)
            radii = read.values[:, 0] if read else read_values(given.data, "value", np.float32)
    return Geometry(clouds=(Geometry(positions, attributes=attributes, radii=radii),))


@contextmanager
def _passing(data: bpy.types.Mesh | bpy.types.PointCloud) -> Iterator[bpy.types.Mesh | bpy.types.PointCloud]:
    """Yield a large point cloud as a temporary copy, for the reason that `_read_mesh` gives."""
    if isinstance(data, bpy.types.Mesh) or data.attributes.domain_size("POINT") < _MANY_POINTS:
        yield data
        return
    passing: bpy.types.PointCloud = data.copy()
    try:
        yield passing
    finally:
        bpy.data.pointclouds.remove(passing)


def halo_systems(owner: bpy.types.Object) -> list[bpy.types.ParticleSystem]:
    """List the emitters whose particles an object shows as halos. Those shown as objects are instances."""
    shown = (each.particle_system for each in owner.modifiers if each.type == "PARTICLE_SYSTEM" and each.show_viewport)
    return [each for each in shown if (each.settings.type, each.settings.render_type) == ("EMITTER", "HALO")]


def _read_particles(evaluated: bpy.types.Object, with_attributes: bool) -> Iterator[Geometry]:
    """Yield the living particles of each of the `halo_systems`, in world space."""
    for system in halo_systems(evaluated):
        settings, particles = system.settings, system.particles
        states = bpy.types.Particle.bl_rna.properties["alive_state"].enum_items
        wanted = {"ALIVE": True, "DYING": True, "UNBORN": settings.show_unborn, "DEAD": settings.use_dead}
        shown = [states[name].value for name, is_wanted in wanted.items() if is_wanted]
        is_shown = np.isin(read_values(particles, "alive_state", np.int32), shown)
        is_shown &= read_values(particles, "is_exist", bool)
        if not is_shown.any():
            yield Geometry(has_vanished=True)
            continue
        positions, velocities = (
            read_values(particles, each, np.float32, 3)[is_shown] for each in ("location", VELOCITY)
        )
        attributes = Attributes({VELOCITY: Attribute("POINT", "FLOAT_VECTOR", velocities)} if with_attributes else {})
        radii = read_values(particles, "size", np.float32)[is_shown]
        yield Geometry(clouds=(Geometry(positions, attributes=attributes, radii=radii),))


def _read_faces(
    mesh: bpy.types.Mesh, materials: tuple[str, ...] | None, for_keeping: bool, with_hidden: bool = False
) -> Geometry:
    """Read a mesh, and also its attributes if its `materials` are given.

    `for_keeping` adds what only its own faces can have: its n-gons, custom normals and marks on edges.
    """
    if len(mesh.polygons) == 0:  # Testing its truth would copy it.
        return Geometry() if mesh.edges else _read_points(mesh, materials)
    positions = read_values(mesh.attributes["position"].data, "vector", np.float32, 3)
    corners = read_values(mesh.attributes[".corner_vert"].data, "value", np.int32)
    loops, polygons = None, {}
    width = 3
    if len(corners) != 3 * len(mesh.polygons):
        starts = read_values(mesh.polygons, "loop_start", np.int32)
        sizes = np.diff(starts, append=len(corners))
        width = 4 if sizes.max() == 4 else 3
        if sizes.max() > 4:
            loops = read_values(mesh.loop_triangles, "loops", np.int32, 3)
            polygons = {POLYGON: _tessellation(loops, starts, sizes)} if for_keeping else {}
        elif sizes.min() == 3:
            loops = starts[:, None] + np.minimum(np.arange(4), sizes[:, None] - 1)
    attributes = (
        Attributes() if materials is None else read_attributes(mesh, materials, loops, width, with_hidden, for_keeping)
    )
    attributes = replace(attributes, by_name=attributes.by_name | polygons)
    return Geometry(
        positions, corners.reshape(-1, width) if loops is None else corners.take(loops), attributes=attributes
    )


def _tessellation(loops: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> Attribute:
    """Return the attribute `POLYGON` for triangles with these `loops`, which come in the order of their polygons."""
    owners = np.arange(len(sizes)).repeat(sizes - 2)[:, None]
    columns = np.diff(owners, axis=0, prepend=-1) == 0, loops - starts[owners], sizes[owners]
    return Attribute("CORNER", "INT", np.stack(np.broadcast_arrays(*columns), axis=2).astype(np.int32))
