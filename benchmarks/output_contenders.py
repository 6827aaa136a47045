"""Attributes, sharp edges and fewer faces, by Voxelsmith and by its peers."""

from collections.abc import Callable
from contextlib import contextmanager
from functools import partial

import bpy
import numpy as np
from contenders import Timed, in_scene
from inputs import Mesh

from voxelsmith.backend import LevelSet

_ADAPTIVITY = 0.1
_GROUP_COUNT = 16


def _dress(source: bpy.types.Object, mesh: Mesh, with_groups: bool) -> None:
    """Give a mesh two materials, face sets, colours, a mask and a UV map with a seam; or else vertex groups."""
    data, (vertices, faces) = source.data, mesh
    unit = ((vertices - vertices.min(axis=0)) / np.ptp(vertices, axis=0)).astype(np.float32)
    if with_groups:
        for group in range(_GROUP_COUNT):
            weights = np.rint(16 * (1 - abs(unit[:, 0] * (_GROUP_COUNT - 1) - group)))
            added = source.vertex_groups.new()
            for level in range(1, 17):
                added.add(np.flatnonzero(weights == level).tolist(), level / 16, "REPLACE")
        return
    side = (unit[faces[:, 0], 0] > 0.5).astype(np.int32)
    for name in "AB":
        data.materials.append(bpy.data.materials.get(name) or bpy.data.materials.new(name))
    for name, kind, domain, key, values in (
        ("material_index", "INT", "FACE", "value", side),
        (".sculpt_face_set", "INT", "FACE", "value", side + 1),
        (".sculpt_mask", "FLOAT", "POINT", "value", unit[:, 2].copy()),
        ("Color", "FLOAT_COLOR", "POINT", "color", unit[:, (0, 1, 2, 0)]),
        ("UVMap", "FLOAT2", "CORNER", "vector", unit[faces, 1:] + side[:, None, None].astype(np.float32)),
    ):
        data.attributes.new(name, kind, domain).data.foreach_set(key, values.ravel())


def _remesh(_source: bpy.types.Object, size: float) -> None:
    bpy.ops.voxelsmith.run(recipe=f'{{"voxel_size": {size}}}')
    bpy.context.view_layer.update()


def _voxel_remesh(source: bpy.types.Object, size: float) -> None:
    source.data.remesh_voxel_size, source.data.use_remesh_preserve_attributes = size, True
    source.data.use_remesh_fix_poles = source.data.use_remesh_preserve_volume = False
    bpy.ops.object.voxel_remesh()
    bpy.context.view_layer.update()


@contextmanager
def _dressed(remesh: Callable[[bpy.types.Object, float], None], with_groups: bool, mesh: Mesh, size: float) -> Timed:
    with in_scene(mesh) as (source,):
        _dress(source, mesh, with_groups)
        bpy.context.view_layer.update()
        yield partial(remesh, source, size)


ATTRIBUTES = partial(_dressed, _remesh, False), partial(_dressed, _voxel_remesh, False)
GROUPS = partial(_dressed, _remesh, True), partial(_dressed, _voxel_remesh, True)


@contextmanager
def meshlib_sharp(mesh: Mesh, size: float) -> Timed:
    from meshlib import mrmeshnumpy, mrmeshpy

    source, settings = mrmeshnumpy.meshFromFacesVerts(mesh[1], mesh[0]), mrmeshpy.SharpOffsetParameters()
    settings.voxelSize = size
    yield lambda: mrmeshpy.sharpOffsetMesh(source, 0.0, settings)


@contextmanager
def adaptive_modifier(mesh: Mesh, size: float) -> Timed:
    with in_scene(mesh) as (source,):
        modifier = source.modifiers.new("Remesh", "REMESH")
        modifier.voxel_size, modifier.adaptivity = size, _ADAPTIVITY
        yield bpy.context.view_layer.update


@contextmanager
def remesh_and_decimate(mesh: Mesh, size: float) -> Timed:
    solid = LevelSet.from_mesh(*mesh, size)
    ratio = len(solid.to_mesh(tolerance=0.1 * size)[1]) / (2 * len(solid.to_mesh()[1]))
    with in_scene(mesh) as (source,):
        source.modifiers.new("Remesh", "REMESH").voxel_size = size
        source.modifiers.new("Decimate", "DECIMATE").ratio = ratio
        yield bpy.context.view_layer.update
