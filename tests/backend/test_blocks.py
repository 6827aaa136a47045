"""The blocks output is a solid, however its cubes touch."""

import numpy as np
import pytest
from checks import assert_solid, contains, crossing_faces, volume
from shapes import plane, tilted

from voxelsmith.backend.geometry.geometry import Geometry
from voxelsmith.backend.jobs.job import Job, Resources
from voxelsmith.backend.jobs.run import run_job
from voxelsmith.backend.recipe.recipe import Recipe


def blocks_of(cells, device):
    recipe = Recipe.from_json({"voxel_size": 1, "output": {"type": "blocks"}})
    return run_job(Job(Geometry(clouds=(Geometry(cells + 0.5),)), recipe, resources=Resources(device)))[0].arrays()


def test_every_way_that_cubes_meet_along_an_edge(device):
    """All 4,096 sets of the twelve cells around an edge, side by side."""
    numbers, *places = np.nonzero((np.arange(4096)[:, None] >> np.arange(12) & 1).reshape(-1, 2, 2, 3))
    cells = np.stack(places, axis=1) + 4 * np.stack(np.unravel_index(numbers, (16, 16, 16)), axis=1)
    mesh = blocks_of(cells, device)
    assert_solid(mesh)
    assert abs(mesh[0] - np.rint(mesh[0])).max() < 0.002
    assert volume(mesh) == pytest.approx(len(cells), rel=0.001)


@pytest.mark.parametrize("share", [0.2, 0.5, 0.8])
def test_random_cubes_keep_their_cells_and_no_faces_cross(device, share):
    is_set = np.random.default_rng(0).random((9, 9, 9)) < share
    mesh = blocks_of(np.argwhere(is_set), device)
    assert_solid(mesh)
    assert not crossing_faces(mesh)
    assert np.array_equal(contains(mesh, np.indices(is_set.shape).reshape(3, -1).T + 0.5), is_set.ravel())


def test_vertices_stay_apart_in_32_bits_far_from_the_middle(device):
    pair = np.array([(0, 0, 0), (1, 1, 0)])
    vertices, faces = blocks_of(np.concatenate([pair - 100_000, pair + 100_000]), device)
    assert_solid((vertices.astype(np.float32), faces))


def test_the_preset_makes_a_solid_of_a_tilted_sheet(device):
    made, _ = run_job(Job(Geometry(*tilted(plane())), Recipe.load("Blocks"), resources=Resources(device)))
    assert_solid(made.arrays())
