"""A clearance keeps a cutter's edges sharp on the way to a sharp mesh, and rounds them otherwise."""

import numpy as np
import pytest
from checks import assert_solid, crossing_faces, distances
from shapes import box, tilted

from voxelsmith.backend import LevelSet

LOW, HIGH = np.array([-10.3, -8.1, 0.4]), np.array([9.2, 7.7, 40])


def placed(mesh, seed):
    return mesh if seed is None else tilted(mesh, seed)


def pocket(clearance, seed, device=None):
    """Return a block with a pocket, and points along the edges of the mitered pocket's floor."""
    block, cutter = (
        LevelSet.from_mesh(*placed(each, seed), 1, device=device)
        for each in (box((-22, -22, -14), (22, 22, 12.3)), box(LOW, HIGH))
    )
    (x0, y0, z), (x1, y1, _) = LOW - clearance, HIGH + clearance
    corners = np.array([[x0, y0, z], [x1, y0, z], [x1, y1, z], [x0, y1, z]])
    edges = np.linspace(corners, np.roll(corners, 1, axis=0), 60).reshape(-1, 3)
    return block.difference(cutter, clearance=clearance), placed((edges, None), seed)[0]


@pytest.mark.parametrize("seed", [None, 0, 1])
@pytest.mark.parametrize("clearance", [-1.5, 0.4, 1, 2.5, 6])
def test_the_inner_corners_of_a_pocket_are_sharp(device, clearance, seed):
    cut, edges = pocket(clearance, seed, device)
    mesh = cut.to_mesh(sharp=True)
    assert_solid(mesh)
    assert not crossing_faces(mesh, any_split=True)
    assert np.quantile(distances(edges, mesh), 0.95) < 0.1
    assert distances(edges, mesh).max() < 0.2


def test_without_sharp_they_are_as_round_as_the_clearance():
    cut, edges = pocket(6, 0)
    cut.to_mesh(sharp=True)
    assert np.median(distances(edges, cut.to_mesh())) == pytest.approx(6 * (2**0.5 - 1), abs=0.15)


def test_they_stay_sharp_through_later_steps_and_in_an_operand():
    cut, edges = pocket(2.5, 0)
    drilled = cut.difference({"type": "sphere", "radius": 3}).remove_islands()
    assert distances(edges, drilled.to_mesh(sharp=True)).max() < 0.1
    cast = LevelSet.from_shape("sphere", 1, radius=21).difference(cut)
    assert distances(edges, cast.to_mesh(sharp=True)).max() < 0.1


def test_a_bore_stays_round_and_gets_a_sharp_floor():
    block = LevelSet.from_shape("box", 1, size=[40.5, 40.5, 30.5])
    drill = {"type": "cylinder", "radius": 8, "height": 30, "center": [0.2, 0.3, 15.4]}
    mesh = block.difference(drill, clearance=3).to_mesh(sharp=True)
    angle = np.linspace(0, 2 * np.pi, 300)
    for height in (-2.6, -1, 5):
        ring = np.stack([0.2 + 11 * np.cos(angle), 0.3 + 11 * np.sin(angle), 0 * angle + height], axis=1)
        assert distances(ring, mesh).max() < 0.1
