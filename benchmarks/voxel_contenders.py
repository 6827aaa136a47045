"""Occupancy and point clouds, by Voxelsmith and by its peers."""

from collections.abc import Callable
from contextlib import contextmanager
from functools import partial
from typing import Any

import bpy
import numpy as np
from contenders import Timed, in_scene
from inputs import Mesh
from scipy import ndimage
from step_peers import grid_nodes

from voxelsmith.backend import Voxels
from voxelsmith.backend.points import down_sample

_POINTS = 5_000_000


def _pair(ours: Callable[[Voxels], Any], peer: Callable[[np.ndarray], Any], solid: bool) -> tuple[Any, Any]:
    @contextmanager
    def voxels(mesh: Mesh, size: float) -> Timed:
        yield partial(ours, Voxels.from_mesh(*mesh, size, solid=solid, device="cpu"))

    @contextmanager
    def scipy(mesh: Mesh, size: float) -> Timed:
        yield partial(peer, np.pad(Voxels.from_mesh(*mesh, size, solid=solid).to_dense()[0], 2))

    return voxels, scipy


DILATE = _pair(Voxels.dilate, ndimage.binary_dilation, solid=True)
CLOSE = _pair(
    lambda cells: cells.closing(26, 2), lambda dense: ndimage.binary_closing(dense, np.ones((3,) * 3), 2), True
)
FILL = _pair(Voxels.fill_cavities, ndimage.binary_fill_holes, solid=False)


@contextmanager
def voxelize(mesh: Mesh, size: float) -> Timed:
    yield lambda: Voxels.from_mesh(*mesh, size, device="cpu")


@contextmanager
def voxelize_and_dilate(mesh: Mesh, size: float) -> Timed:
    yield lambda: Voxels.from_mesh(*mesh, size, device="cpu").dilate(26, 2)


@contextmanager
def nodes_dilate(mesh: Mesh, size: float) -> Timed:
    with in_scene(mesh) as (source,), grid_nodes(source, size, "GeometryNodeGridDilateAndErode") as (tree, node, _):
        node.inputs["Connectivity"].default_value, node.inputs["Steps"].default_value = "Vertex", 2
        node.inputs[0].links[0].from_node.inputs["Band Width"].default_value = 1
        store = tree.nodes.new("GeometryNodeStoreNamedGrid")  # In place of meshing.
        store.inputs["Name"].default_value = "grid"
        tree.links.new(node.outputs[0], store.inputs["Grid"])
        tree.links.new(store.outputs[0], tree.nodes["Group Output"].inputs[0])
        yield bpy.context.view_layer.update


@contextmanager
def open3d_voxelize(mesh: Mesh, size: float) -> Timed:
    from open3d import geometry, utility

    source = geometry.TriangleMesh(utility.Vector3dVector(mesh[0].astype(float)), utility.Vector3iVector(mesh[1]))
    yield lambda: geometry.VoxelGrid.create_from_triangle_mesh(source, size)


def _scan(mesh: Mesh) -> np.ndarray:
    """Give points all over a mesh, in no order."""
    random = np.random.default_rng(0)
    corners = mesh[0].take(mesh[1].take(random.integers(len(mesh[1]), size=_POINTS), axis=0), axis=0)
    return np.einsum("nc,ncx->nx", random.dirichlet((1, 1, 1), _POINTS), corners)


@contextmanager
def thin_points(mesh: Mesh, size: float) -> Timed:
    yield partial(down_sample, _scan(mesh), size, device="cpu")


@contextmanager
def open3d_thin_points(mesh: Mesh, size: float) -> Timed:
    from open3d import geometry, utility

    yield partial(geometry.PointCloud(utility.Vector3dVector(_scan(mesh))).voxel_down_sample, size)
