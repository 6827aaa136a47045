"""Thin walls that lie too close to stay apart cost about what the solid that they become does."""

import numpy as np
import pytest
from checks import assert_solid, gaps, shell_volumes, volume
from shapes import box, flipped, joined, moved, plane, sphere, tilted

from voxelsmith.backend import LevelSet, cache
from voxelsmith.kernels.voxelize import thin

RADIUS = 36


def nested_shells(spacing, thickness):
    radii = np.arange(RADIUS, 0.5, -spacing)
    return joined(
        *(each for r in radii for each in (sphere(r, points=300), flipped(sphere(r - thickness, points=300))))
    )


def plates(spacing, thickness, shift=0):
    return joined(*(box((0, 0, z), (40, 40, z + thickness)) for z in np.arange(shift, 30, spacing)))


def sheets_and_a_ball():
    vertices, faces = plane()
    return joined(sphere(3, (0, 0, -9)), *(moved((vertices * 20, faces), (0, 0, z)) for z in np.arange(0, 40, 0.8)))


@pytest.fixture
def convert(device, monkeypatch):
    """Convert with a given threshold for looking, and also return how many pieces were stored."""

    def run(mesh, crowded=thin._CROWDED):
        counts, cut = [0], thin.Cutter.cut
        cache.clear()
        with monkeypatch.context() as patch:
            patch.setattr(thin, "_CROWDED", crowded)
            patch.setattr(thin.Cutter, "cut", lambda self: counts.append(self.count) or cut(self))
            return LevelSet.from_mesh(*mesh, 1.0, device=device, surfaces="sheet"), sum(counts)

    return run


@pytest.mark.parametrize(
    "mesh",
    [nested_shells(1.25, 0.3), nested_shells(0.7, 0.1), tilted(plates(0.8, 0.2)), sheets_and_a_ball()],
    ids=["shells", "closer shells", "plates", "sheets"],
)
def test_only_the_outside_of_a_stack_is_wrapped(convert, mesh):
    (filled, few), (wrapped, many) = convert(mesh), convert(mesh, crowded=np.inf)
    assert few < 0.4 * many
    result, expected = filled.to_mesh(), wrapped.to_mesh()
    assert_solid(result)
    assert len(shell_volumes(result)) <= len(shell_volumes(expected))
    assert volume(result) == pytest.approx(volume(expected), rel=0.002)
    assert gaps(expected[0][::7], result).max() < 0.4


def test_a_filled_stack_has_the_distances_of_a_solid(convert):
    filled, _ = convert(nested_shells(1.25, 0.3))
    assert volume(filled.offset(-6).to_mesh()) == pytest.approx(volume(filled.to_mesh()) * (30.5 / 36.5) ** 3, rel=0.03)


@pytest.mark.parametrize("shift", [0.0, 0.3, 0.5, 0.7])
@pytest.mark.parametrize(("spacing", "thickness"), [(2.0, 0.6), (2.5, 1.25), (3.0, 1.4)])
def test_gaps_that_the_lattice_holds_are_not_filled(convert, spacing, thickness, shift):
    mesh = plates(spacing, thickness, shift)
    looked, ignored = (convert(mesh, crowded)[0].to_mesh() for crowded in (1e-9, np.inf))
    assert np.array_equal(looked[0], ignored[0])
