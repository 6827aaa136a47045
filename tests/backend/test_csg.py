"""Booleans, against manifold3d and closed forms."""

import numpy as np
import pytest
from checks import assert_solid, distances, shell_volumes, signed_distances, volume
from manifold3d import Manifold, Mesh
from shapes import box, sphere, tilted, torus

from voxelsmith.backend import LevelSet, VoxelsmithError

H = 0.025
EXACT = {"union": Manifold.__add__, "difference": Manifold.__sub__, "intersection": Manifold.__xor__}


def manifold(mesh):
    return Manifold(Mesh(mesh[0].astype(np.float32), mesh[1].astype(np.uint32)))


@pytest.mark.parametrize("operation", EXACT)
@pytest.mark.parametrize("seed", range(3))
def test_against_exact_booleans(device, operation, seed):
    meshes = tilted(box(), seed), tilted(torus(0.9, 0.5), seed + 9), sphere(1, (0.5, 0.3, 0))
    first, *others = (LevelSet.from_mesh(*mesh, H, device=device) for mesh in meshes)
    result = getattr(first, operation)(*others)
    exact = EXACT[operation](EXACT[operation](*map(manifold, meshes[:2])), manifold(meshes[2]))
    expected = exact.to_mesh().vert_properties, exact.to_mesh().tri_verts
    mesh = result.to_mesh()
    assert_solid(mesh)
    assert volume(mesh) == pytest.approx(exact.volume(), rel=0.01)
    points = np.random.default_rng(seed).uniform(-1.3, 1.3, (5000, 3))
    misses = abs(result.sample(points) - signed_distances(points, expected).clip(-3 * H, 3 * H)) / H
    assert np.quantile(misses, 0.9) < 0.1


def test_touching_solids_leave_no_wall(device):
    left, right = (LevelSet.from_mesh(*tilted(each), H, device=device) for each in (box(), box((1, -1, -1), (2, 1, 1))))
    both = left.union(right)
    assert shell_volumes(both.to_mesh()) == pytest.approx([12], rel=0.01)
    assert both.sample(tilted((np.array([[1.0, 0, 0]]), None))[0]) == pytest.approx(-3 * H)


@pytest.mark.parametrize("size", [0.04, 0.011])
@pytest.mark.parametrize("kind", ["mesh", "shape"])
def test_operands_on_another_lattice(device, kind, size):
    if kind == "mesh":
        cutter = LevelSet.from_mesh(*sphere(0.8, (1, 0, 0)), size, device=device)
    else:
        cutter = LevelSet.from_shape("sphere", size, radius=0.8, center=(1, 0, 0), device=device)
    result = LevelSet.from_mesh(*box(), H, device=device).difference(cutter)
    assert (result.voxel_size, result.volume) == (H, pytest.approx(8 - 2 / 3 * np.pi * 0.8**3, rel=0.003))


@pytest.mark.parametrize(("profile", "section"), [("round", 1 - np.pi / 4), ("chamfer", 0.5)])
@pytest.mark.parametrize(("operation", "side"), [("union", 1), ("difference", -1)])
def test_blend_changes_only_the_seam(device, operation, side, profile, section):
    plate, peg = (
        LevelSet.from_mesh(*box(high=(1, 1, 0.01)), H, device=device),
        {"type": "cylinder", "radius": 0.4, "height": 1.01},
    )
    sharp, soft = (getattr(plate, operation)(peg, blend=blend, profile=profile).to_mesh() for blend in (0, 0.25))
    assert_solid(soft)
    assert len(shell_volumes(soft)) == 1
    centroid = 0.4 + 0.25 * (0.2234 if profile == "round" else 1 / 3)
    assert volume(soft) - volume(sharp) == pytest.approx(side * section * 0.25**2 * 2 * np.pi * centroid, rel=0.03)
    away = np.hypot(np.hypot(*soft[0][:, :2].T) - 0.4, soft[0][:, 2]) > 0.25 + 3 * H
    assert distances(soft[0][away], sharp).max() < 1e-6


@pytest.mark.parametrize(
    ("operation", "other"),
    [
        ("intersection", {"size": 2.2}),
        ("difference", {"size": 1.6}),
        ("union", {"center": (1, 0, 0)}),
        ("union", {"center": (2.2, 0, 0)}),
    ],
)
def test_blend_does_nothing_without_a_seam(device, operation, other):
    apply = getattr(LevelSet.from_shape("box", 0.047, device=device), operation)
    assert apply({"type": "box", **other}, blend=0.3).volume == pytest.approx(
        apply({"type": "box", **other}).volume, rel=1e-4
    )


def test_a_shape_thinner_than_a_voxel_still_cuts(device):
    blade = {"type": "box", "size": (9, 9, 0.001), "rotation": (10, 20, 0)}
    assert len(shell_volumes(LevelSet.from_shape("sphere", 0.04, device=device).difference(blade).to_mesh())) == 2


def test_blended_intersection(device):
    ball = LevelSet.from_shape("cylinder", H, device=device)
    sharp, soft = (
        ball.intersection({"type": "half_space"}, blend=blend, profile="chamfer").volume for blend in (0, 0.3)
    )
    assert sharp - soft == pytest.approx(0.045 * 2 * np.pi * 0.9, rel=0.03)


def test_clearance_leaves_room(device):
    peg = tilted(box((-0.3, -0.3, -2), (0.3, 0.3, 2)))
    block = LevelSet.from_mesh(*box(), H, device=device)
    socket = block.difference(LevelSet.from_mesh(*peg, H, device=device), clearance=0.06).to_mesh()
    assert distances(socket[0], peg).min() == pytest.approx(0.06, abs=0.15 * H)


def test_empty_results_and_bad_operands(device):
    cube = LevelSet.from_mesh(*box(), 0.1, device=device)
    far = {"type": "box", "center": [9, 0, 0]}
    assert cube.difference(far, blend=0.2).volume == cube.volume
    for call, message in [
        (lambda: cube.intersection(far), "The result is empty"),
        (lambda: cube.difference(cube), "The result is empty"),
        (lambda: cube.union(), "operand is missing"),
        (lambda: cube.union("Cube"), "Expected an operand"),
        (lambda: cube.union([cube]), "Expected an operand .* got list$"),
        (lambda: cube.union({"type": "half_space"}), "can only cut"),
        (lambda: cube.union(far, blend=-1), "blend to be at least 0"),
        (lambda: cube.union(far, profile="rond"), "did you mean 'round'"),
    ]:
        with pytest.raises(VoxelsmithError, match=message):
            call()
