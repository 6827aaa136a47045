"""Limits that decide between a solid and a sheet, with a shape just on either side of each. Lengths are voxels."""

import numpy as np
import pytest
import warp as wp
from shapes import box, flipped, joined, lathe, moved, plane, sphere, uv_sphere, welded, without

from voxelsmith.backend.repair import Reading, repair
from voxelsmith.backend.repair.cleanup import clean_up
from voxelsmith.backend.repair.model import build_model
from voxelsmith.backend.repair.partition import SHEET_BACK, TRUSTED_FRONT
from voxelsmith.backend.repair.rims import RimFinder
from voxelsmith.backend.repair.traits import Traits
from voxelsmith.kernels.core.arrays import upload
from voxelsmith.kernels.mesh.vertices import Vertices

BALL = sphere(20, points=500)
BALL_AREA = 4 * np.pi * 20**2


def traits(mesh):
    vertices = Vertices.of(mesh[0].astype(float))
    model = build_model(vertices, clean_up(vertices, upload(mesh[1], wp.vec3i), 0))
    return Traits(model, RimFinder(model))


def side_kinds(mesh):
    found = traits(mesh)
    return found.side_kinds(found.is_tight)[0]


def rims(mesh):
    found = traits(mesh)
    return found.rims.of(np.ones(len(found.model.holes.parts), bool))


def repaired(mesh, surfaces="auto"):
    return repair(mesh[0].astype(float), mesh[1].astype(np.int32), Reading(surfaces), 0)


def tray(opening):
    """A box without its lid."""
    return without(box((0, 0, -10 * (1 / opening - 1)), (40, 40, 0)), lambda centres: centres[:, 2] > -1e-9)


def furnished(mesh):
    return joined(mesh, box((10, 10, -8), (30, 30, -2)))


def jar(heading, height=60, segments=48):
    """A cylinder whose neck meets the plane of its mouth at a given cosine."""
    neck = 10 - 4 * heading, height + 4 * np.sqrt(1 - heading**2)
    return welded(lathe([0, 10, 10, neck[0]], [0, 0, height, neck[1]], segments))


def cone(opening):
    """Its rim flares as a brim does, and it stands on a cylinder that gives it the opening."""
    return jar(-0.95, (13.8**2 / opening - 10**2 - 4 * 23.8) / 20)


def two_sided(mesh):
    return mesh[0], np.concatenate([mesh[1], mesh[1][:, ::-1]])


def cube(area, corner=(0, 0, 0)):
    return moved(box((0, 0, 0), np.full(3, np.sqrt(area / 6))), corner)


def square(area):
    return plane()[0] * np.sqrt(area) / 2, plane()[1]


LIMITS = {
    "flat": (0.045, 0.055, lambda x: traits(box((0, 0, 0), (40, 40, x))).model.is_flat[0]),
    "pinholes": (0.0095, 0.0105, lambda x: traits(tray(x)).is_tight[0]),
    "torn": (0.057, 0.063, lambda x: traits(furnished(flipped(tray(x)))).looks_solid[0]),
    "wide": (0.105, 0.095, lambda x: side_kinds(cone(x))[1] == SHEET_BACK),
    "clear outside": (0.24, 0.26, lambda x: side_kinds(furnished(tray(x)))[0] == TRUSTED_FRONT),
    "roofless": (0.39, 0.41, lambda x: traits(flipped(tray(x))).looks_solid[0]),
    "deep": (0.69, 0.71, lambda x: traits(tray(x)).looks_solid[0]),
    "ring": (2.05, 2.15, lambda x: traits(lathe([20, 20], [0, 20 / x])).is_whole[0]),
    "scraps": (0.0028, 0.0032, lambda x: traits(joined(BALL, cube(x * BALL_AREA))).is_alone[0]),
    "few sheets": (0.24, 0.26, lambda x: traits(joined(BALL, square(x * BALL_AREA))).is_alone[0]),
    "large": (0.052, 0.048, lambda x: traits(joined(cube(x * 1000), cube((1 - x) * 1000, (99, 0, 0)))).is_alone[0]),
    "near": (0.105, 0.095, lambda x: traits(joined(cube(600), cube(600, (10 + 10 * x, 0, 0)))).is_alone[0]),
    "facing in": (0.93, 0.97, lambda x: traits(flipped(welded(uv_sphere(20, top=np.pi / 2)), x)).looks_solid[0]),
    "straight across": (0.72, 0.68, lambda x: traits(two_sided(jar(x))).looks_solid[0]),
    "heads across": (0.32, 0.28, lambda x: rims(jar(x)).heads_across[0]),
    "flaring": (-0.77, -0.73, lambda x: rims(jar(x)).flares[0]),
    "brim": (-0.92, -0.88, lambda x: rims(jar(x)).is_hem[0]),
    "lines": (11, 13, lambda x: rims(jar(0, segments=x)).is_outline[0]),
    "inward": (0.58, 0.52, lambda x: repaired(joined(BALL, flipped(sphere(9, points=4000), x))).repairs.cavities_kept),
    "room": (
        0.052,
        0.048,
        lambda x: repaired(joined(flipped(cube(x * 1000)), cube((1 - x) * 1000, (99, 0, 0))), "sheet").caps[1] == 12,
    ),
}


@pytest.mark.parametrize(("within", "beyond", "holds"), LIMITS.values(), ids=LIMITS)
def test_the_choice_changes_at_the_limit(within, beyond, holds):
    assert holds(within)
    assert not holds(beyond)
