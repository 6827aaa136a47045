"""What a decimated result looks like: its shading, and its shape where UV seams compete for a budget."""

import igl
import numpy as np
import pytest
from checks import assert_solid, crossing_faces, distances, triangulated
from objects import add, run, world_mesh
from scipy.spatial import cKDTree
from shapes import box, lathe, sphere, tilted

from voxelsmith.scene.stack import results

H = 0.02


def shading_errors(source, result):
    """Return the degrees between shading normals and the source's, at random points more than 2 voxels from an edge."""
    mesh, (vertices, faces) = world_mesh(result), triangulated(source)
    weights, triangles, points = igl.random_points_on_mesh(5000, *triangulated(mesh), 0)
    normals = np.array([each.vector for each in result.data.corner_normals]).reshape(-1, 3, 3)
    normals = (normals[triangles] * weights[:, :, None]).sum(axis=1)
    true = igl.per_face_normals(vertices, faces)[igl.point_mesh_squared_distance(points, vertices, faces)[1]]
    is_clear = distances(points - 4 * H * true, source) > 3 * H
    cosines = (normals * true).sum(axis=1) / np.linalg.norm(normals, axis=1)
    return np.degrees(np.arccos(cosines[is_clear].clip(-1, 1)))


def smooth_result(source, **output):
    add(source).data.shade_smooth()
    return run(H, output={"tolerance": "0.25vx", **output})


@pytest.mark.parametrize("source", [box(), lathe(np.array([0, 1, 1, 0]), np.array([0, 0, 2, 2]), 400)])
def test_flat_faces_look_flat(source):
    result = smooth_result(tilted(source))
    assert np.quantile(shading_errors(tilted(source), result), 0.9) < 2
    assert not result.data.has_custom_normals
    assert not results.is_edited(result)


def test_new_flat_faces_look_flat_beside_kept_ones():
    add(sphere(points=3000)).data.shade_smooth()
    cut = {"type": "difference", "operand": {"type": "box", "center": [1.21, 0, 1.21]}}
    mesh = run(H, steps=[cut], output={"tolerance": "0.25vx", "keep_source": True}).data
    large = [face for face in mesh.polygons if face.area > 30 * H**2 and face.center.length < 0.97]
    tilts = [face.normal.angle(mesh.corner_normals[each].vector) for face in large for each in face.loop_indices]
    assert np.degrees(np.quantile(tilts, 0.75)) < 2


def test_a_ball_stays_smooth():
    result = smooth_result(ball := sphere(points=20000))
    assert sum(edge.use_edge_sharp for edge in result.data.edges) < 0.02 * len(result.data.edges)
    assert np.quantile(shading_errors(ball, result), 0.99) < 3


def test_the_shape_comes_before_500_uv_islands():
    vertices, faces = sphere(points=30000)
    vertices = vertices * (1 + 0.08 * np.sin(9 * vertices).prod(axis=1, keepdims=True))
    islands = cKDTree(np.random.default_rng(0).permutation(vertices)[:500]).query(vertices[faces].mean(axis=1))[1]
    uvs = vertices[faces][:, :, :2] + 4 * islands[:, None, None]
    add((vertices, faces)).data.uv_layers.new().data.foreach_set("uv", uvs.ravel().tolist())
    result = run(0.008, output={"max_faces": 2500})
    mesh = world_mesh(result)
    assert_solid(mesh)
    assert len(mesh[1]) <= 2500
    assert not crossing_faces(mesh)
    assert np.quantile(distances(vertices, mesh), 0.997) < 1.5 * 0.008
    found = np.rint(np.array([each.uv.x for each in result.data.uv_layers[0].data]).reshape(-1, 3) / 4)
    assert (found == found[:, :1]).all(), "a face spans a seam"
