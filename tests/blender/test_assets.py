"""Real game and CAD models from ../shared/assets look the same as solids, and are not hollow."""

import numpy as np
import pytest
from checks import assert_solid
from likeness import likeness
from objects import read_file
from shapes import DATA, box, data_file, flipped, joined, moved, sphere, without

from voxelsmith.backend import LevelSet

ASSETS = DATA.parent / "assets"
NAMES = [path.name for path in sorted(ASSETS.glob("*_*.*"))] or ["veh_race_car.glb"]


@pytest.mark.parametrize("name", NAMES)
def test_a_real_model_is_within_the_three_limits(name):
    source = read_file(data_file(name, ASSETS))
    size = np.ptp(source[0], axis=0).max() / 256
    result = LevelSet.from_mesh(*source, size).to_mesh()
    assert_solid(result)
    assert (found := likeness(source, result, size, points=20_000)).holds, found


def test_the_measures_see_what_is_lost_covered_and_empty():
    ball, far = sphere(), moved(sphere(), (9, 0, 0))
    assert likeness(joined(ball, far), ball, 0.02).lost == pytest.approx(0.5, abs=0.06)
    assert likeness(ball, joined(ball, flipped(sphere(0.5))), 0.02).empty == pytest.approx(0.125, abs=0.01)
    room = flipped(without(box(), lambda centres: centres[:, 2] > 0.99))
    assert likeness(room, box(), 0.02).covered == pytest.approx(1 / 6, abs=0.02)
