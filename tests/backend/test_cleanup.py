"""The twins of half-edges after cleaning, against a dictionary of the edges."""

from collections import defaultdict

import numpy as np
import pytest
import warp as wp
from shapes import sphere

from voxelsmith.backend.repair.cleanup import clean_up
from voxelsmith.kernels.core.arrays import upload
from voxelsmith.kernels.mesh import connectivity, excerpts
from voxelsmith.kernels.mesh.vertices import Vertices


def twins_by_dictionary(faces):
    sharing = defaultdict(list)
    for half_edge, ends in enumerate(np.stack([faces, np.roll(faces, -1, axis=1)], axis=2).reshape(-1, 2).tolist()):
        sharing[frozenset(ends)].append(half_edge)
    twins = np.empty(faces.size, int)
    for each in sharing.values():
        twins[each] = {1: connectivity.OPEN, 2: each[::-1]}.get(len(each), connectivity.NON_MANIFOLD)
    return twins


@pytest.mark.parametrize("few", [0, 1], ids=["all matched again", "only the touched"])
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("is_on_host", [True, False], ids=["whole", "excerpt"])
def test_twins_hold_after_welding_stitching_and_dropping_duplicates(monkeypatch, device, is_on_host, seed, few):
    monkeypatch.setattr(excerpts, "_MOST", 1)
    monkeypatch.setattr(connectivity, "_FEW_TOUCHED", few)
    random = np.random.default_rng(seed)
    vertices, faces = (each.copy() for each in sphere(20))
    loose = random.choice(len(faces), 40, replace=False)
    corners = vertices[faces[loose]]
    corners[:10, 1] = corners[:10, 0] + 1e-3  # These collapse,
    corners[10:20, 1] = corners[10:20, :2].mean(axis=1)  # and these leave T-junctions.
    faces[loose] = len(vertices) + np.arange(120).reshape(-1, 3)
    vertices = np.concatenate([vertices, corners.reshape(-1, 3)]).astype(float)
    faces = random.permutation(np.concatenate([faces, random.choice(faces, 9)[:, ::-1]])).astype(np.int32)
    placed = Vertices.of(vertices, None if is_on_host else wp.get_device(device))
    clean = clean_up(placed, upload(faces, wp.vec3i, placed.device), 0.5)
    assert clean.repairs.vertices_merged
    assert clean.repairs.faces_dropped
    assert np.array_equal(clean.twins.numpy(), twins_by_dictionary(clean.faces.numpy()))
