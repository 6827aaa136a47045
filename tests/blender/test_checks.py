"""The checks that other tests rely on."""

import bpy
import numpy as np
import pytest
from checks import as_blender_splits, crossing_faces

FLOOR = [[0, 0, 0], [1, 0, 0], [0, 1, 0]]


@pytest.mark.parametrize(
    ("others", "face", "crossing"),
    [
        ([[0.2, 0.2, -1e-30], [0.2, 0.2, 1], [0.3, 0.2, 1]], [3, 4, 5], [0, 1]),
        ([[0.2, 0.2, 1e-30], [0.2, 0.2, 1], [0.3, 0.2, 1]], [3, 4, 5], []),
        ([[0.3, 0.3, -1], [0.3, 0.3, 1]], [0, 3, 4], [0, 1]),
        ([[-0.3, -0.3, -1], [-0.3, -0.3, 1]], [0, 3, 4], []),
        ([[0.5, 0.2, 0]], [1, 0, 3], [0, 1]),
        ([[0.5, -0.2, 0]], [1, 0, 3], []),
    ],
    ids=["pierces", "just clear", "pierces from a vertex", "shares a vertex", "folded flat", "shares an edge"],
)
def test_crossing_faces_are_found_exactly(others, face, crossing):
    assert crossing_faces((np.array(FLOOR + others), np.array([[0, 1, 2], face]))) == crossing


def test_quads_are_split_as_blender_does():
    vertices, quads = np.random.default_rng(0).random((800, 3), np.float32), np.arange(800).reshape(-1, 4)
    mesh = bpy.data.meshes.new("Quads")
    mesh.from_pydata(vertices, [], quads.tolist())
    expected = {frozenset(triangle.vertices) for triangle in mesh.loop_triangles}
    assert set(map(frozenset, as_blender_splits((vertices, quads))[1].tolist())) == expected
