"""Repair on a device: what the host gets to see of a large mesh, and that it decides as if it saw everything."""

import math
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import warp as wp
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from shapes import box, flipped, joined, plane, sphere, tilted, unwelded, without
from stand_in import stand_in

from voxelsmith.backend import LevelSet, VoxelsmithError
from voxelsmith.backend.convert.from_mesh import from_mesh, repair_mesh
from voxelsmith.backend.geometry import source_mesh as checking
from voxelsmith.backend.geometry.lattice import Lattice
from voxelsmith.backend.repair import Reading, closing
from voxelsmith.backend.runtime.report import Repairs
from voxelsmith.kernels.core import arrays
from voxelsmith.kernels.core.launch import shuffled, thread_count
from voxelsmith.kernels.mesh import excerpts
from voxelsmith.kernels.mesh.components import component_roots
from voxelsmith.kernels.mesh.measures import moments
from voxelsmith.kernels.mesh.triangulate import split_quads
from voxelsmith.kernels.mesh.vertices import Vertices
from voxelsmith.kernels.mesh.weld import weld_in_cells
from voxelsmith.kernels.voxelize.thin import Cutter, middles


def torus(along=400, around=250, is_cut=False):
    """A closed torus, or one whose first and last rings only coincide."""
    i, j = np.indices((along + is_cut, around)).reshape(2, -1)
    t, s = 2 * np.pi * (i % along) / along, 2 * np.pi * j / around
    vertices = np.stack([(30 + 12 * np.cos(s)) * np.cos(t), (30 + 12 * np.cos(s)) * np.sin(t), 12 * np.sin(s)], axis=1)
    i, j = np.indices((along, around)).reshape(2, -1)
    a, b, c, d = (
        (i + di) % (along + is_cut) * around + (j + dj) % around for di, dj in ((0, 0), (1, 0), (1, 1), (0, 1))
    )
    return vertices.astype(np.float32), np.stack([a, b, c, a, c, d], axis=1).reshape(-1, 3).astype(np.int32)


def edited(edit):
    vertices, faces = torus()
    return vertices, np.ascontiguousarray(edit(faces))


LARGE = {  # With the most read-backs that repair and conversion may take together.
    "closed": (torus, 10),
    "cracked": (lambda: torus(is_cut=True), 11),
    "with pinholes": (lambda: edited(lambda faces: np.delete(faces, np.s_[::20_011], axis=0)), 11),
    "with duplicates": (lambda: edited(lambda faces: np.concatenate([faces, faces[::20_011]])), 10),
    "inside out": (lambda: edited(lambda faces: faces[:, ::-1]), 10),
}


@pytest.mark.parametrize(("make", "read_backs"), LARGE.values(), ids=LARGE)
def test_the_host_sees_only_the_flaws_of_a_large_mesh(monkeypatch, device, make, read_backs):
    (vertices, faces), device, uploads = make(), wp.get_device(device), []
    given = vertices.nbytes + faces.nbytes

    def convert():
        return from_mesh(checking.source_mesh(vertices, faces, device), Lattice(1.0), Reading(), 1, device)[0]

    def uploaded(values, dtype):
        uploads.append(values.nbytes)
        return np.ascontiguousarray(values, dtype)

    assert convert().faces == pytest.approx(1.5 * 4 * np.pi**2 * 30 * 12, rel=0.05)
    monkeypatch.setattr(arrays, "_HUGE_PAGE_BYTES", math.inf)  # The device's arrays are then none of NumPy's.
    monkeypatch.setattr(arrays, "np", SimpleNamespace(**vars(np) | {"ascontiguousarray": uploaded}))
    before = arrays.read_backs, arrays.read_back_bytes
    tracemalloc.start()
    try:
        convert()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert arrays.read_backs - before[0] <= read_backs
    assert arrays.read_back_bytes - before[1] < 0.02 * given
    assert given <= sum(uploads) < 1.05 * given
    assert peak < 0.25 * given


def test_space_is_partitioned_around_an_open_scan_that_stays_on_the_device(monkeypatch, device):
    device, partitions, real = wp.get_device(device), [], closing.partition_space
    monkeypatch.setattr(closing, "partition_space", lambda *given: partitions.append(1) or real(*given))
    vertices, faces = without(torus(), lambda centres: np.linalg.norm(centres - (42, 0, 0), axis=1) < 10)
    mesh, before = checking.source_mesh(vertices, faces, device), arrays.read_back_bytes
    repaired = repair_mesh(mesh, Lattice(1.0), Reading(), device)
    assert (len(partitions), repaired.repairs.holes_closed, repaired.caps[0]) == (1, 1, len(faces))
    assert arrays.read_back_bytes - before < 0.1 * mesh.faces.nbytes


def damaged(seed):
    random = np.random.default_rng(seed)
    torn = without(sphere(20, points=3000), lambda centres: np.linalg.norm(centres - (0, 0, 20), axis=1) < 6)
    hollow = flipped(sphere(4, (5, 0, 0), 100))
    vertices, faces = joined(torn, hollow, unwelded(box((30, 0, 0), (40, 10, 10))), (plane()[0] * 3 - 40, plane()[1]))
    faces = faces.astype(np.int32)
    picked = random.choice(len(torn[1]), 60, replace=False)
    corners = vertices[faces[picked[:30]]]
    corners[:10, 1] = corners[:10, 0] + 1e-3  # These collapse,
    corners[10:20, 1] = corners[10:20, :2].mean(axis=1)  # and these leave T-junctions.
    faces[picked[:30]] = len(vertices) + np.arange(90).reshape(-1, 3)
    faces[picked[30:50]] = faces[picked[30:50], ::-1]
    repeats = faces[picked[50:55]], faces[picked[55:], ::-1], faces[picked[40:45]][:, [0, 0, 1]]
    return np.concatenate([vertices, corners.reshape(-1, 3)]), random.permutation(np.concatenate([faces, *repeats]))


@pytest.mark.parametrize("seed", range(3))
def test_excerpts_are_repaired_as_the_whole_mesh_is(monkeypatch, device, seed):
    def repaired():
        mesh = checking.source_mesh(*damaged(seed), wp.get_device(device))
        return repair_mesh(mesh, Lattice(0.5), Reading(holes="smooth"), wp.get_device(device))

    expected = repaired()
    assert all([len(expected.added), expected.repairs.faces_flipped, expected.caps[1] < len(expected.faces)])
    monkeypatch.setattr(checking, "_FEW_FACES", 0)
    monkeypatch.setattr(excerpts, "_MOST", 1)
    with shuffled(seed):
        found = repaired()
    assert not found.vertices.is_on_host
    assert (found.repairs, found.caps) == (expected.repairs, expected.caps)
    for name in "positions", "faces", "cavities":
        assert np.array_equal(getattr(found, name), getattr(expected, name))


def soup(gap):
    vertices, faces = torus(200, 100)
    corners = vertices[faces]
    corners += gap * (corners.mean(axis=1, keepdims=True) - corners)
    return corners.reshape(-1, 3), np.arange(faces.size, dtype=np.int32).reshape(-1, 3)


@pytest.mark.parametrize(("gap", "share_read"), [(0, 0.01), (0.002, 0.05), (0.1, 3)])
def test_the_device_welds_a_soup_unless_its_cracks_are_wide(device, gap, share_read):
    (vertices, faces), device = soup(gap), wp.get_device(device)
    mesh, before = checking.source_mesh(vertices, faces, device), arrays.read_back_bytes
    repaired = repair_mesh(mesh, Lattice(0.5), Reading(), device)
    assert arrays.read_back_bytes - before < share_read * (vertices.nbytes + faces.nbytes)
    assert repaired.repairs == Repairs(vertices_merged=len(vertices) - 200 * 100)
    firsts = np.unique(torus(200, 100)[1], return_index=True)[1]
    assert np.array_equal(repaired.faces, firsts[torus(200, 100)[1]])
    with shuffled(0):
        assert np.array_equal(repair_mesh(mesh, Lattice(0.5), Reading(), device).faces, repaired.faces)


def test_the_device_welds_no_ribbon_shut(device):
    """Its two rims are a hundredth of a voxel apart."""
    x, y = np.indices((15_001, 2)).reshape(2, -1)
    faces = (2 * np.arange(15_000)[:, None] + [0, 2, 1, 1, 2, 3]).reshape(-1, 3)
    vertices = Vertices.of(np.stack([x, 0.01 * y, 0 * x], axis=1), wp.get_device(device))
    assert weld_in_cells(vertices, arrays.upload(faces, wp.vec3i, device), None, 0.04, is_thorough=True)[1] == 0


def test_many_cores_find_the_parts_that_one_does():
    vertices, faces = joined(torus(300, 150), flipped(sphere(4, (30, 0, 0))), torus(200, 150, is_cut=True))
    vertices[-201 * 150 :, 2] += 40
    cpu, found = wp.get_device("cpu"), []
    for cores in 1, 16:
        token = thread_count.set(cores)
        found.append(repair_mesh(checking.source_mesh(vertices, faces, cpu), Lattice(1.0), Reading(), cpu))
        thread_count.reset(token)
    assert np.array_equal(found[0].faces, found[1].faces)
    assert [(each.repairs.cavities_kept, each.repairs.vertices_merged) for each in found] == [(1, 150)] * 2


@pytest.mark.parametrize("number", [-1, 100_000, 2**31 - 1])
def test_the_device_refuses_a_vertex_that_is_not_there(device, number):
    vertices, faces = torus()
    faces[77_777, 1] = number
    with pytest.raises(VoxelsmithError, match=f"{number}.*there are 100000 vertices"):
        checking.source_mesh(vertices, faces, wp.get_device(device))


def test_a_large_mesh_of_collapsed_faces_is_empty(device):
    vertices, faces = torus(200, 100)
    mesh = checking.source_mesh(vertices, faces[:, [0, 1, 1]], wp.get_device(device))
    with pytest.raises(VoxelsmithError, match="no faces with any area"):
        repair_mesh(mesh, Lattice(1.0), Reading(), wp.get_device(device))


def test_quads_are_split_in_order_with_triangles_among_them():
    vertices, faces = torus(200, 100)
    quads = np.column_stack([faces[::2], faces[1::2, 2]])
    assert np.array_equal(split_quads(vertices, quads), faces)
    quads[::7, 3] = quads[::7, 2]
    assert np.array_equal(split_quads(vertices, quads), np.delete(faces, np.s_[1::14], axis=0))
    quads[-1, 3] = len(vertices)
    with pytest.raises(VoxelsmithError, match="there are 20000 vertices"):
        checking.source_mesh(vertices, quads)


def test_threads_that_share_a_large_face_cut_and_join_it_as_one_does(monkeypatch):
    mesh, sizes, cut = tilted(joined(box((0, 0, 0), (290, 270, 0.5)), box((0, 0, 9), (70, 60, 50)))), [], Cutter.cut
    monkeypatch.setattr(Cutter, "cut", lambda self: sizes.append(np.diff(self.starts.numpy()).max()) or cut(self))
    expected = LevelSet.from_mesh(*mesh, 1, device="cpu").to_mesh()
    with shuffled(0):
        assert all(map(np.array_equal, LevelSet.from_mesh(*mesh, 1, device="cpu").to_mesh(), expected))
    assert sizes[0] == sizes[1] > middles._BLOCK


def test_the_device_and_the_host_keep_their_arrays_apart(monkeypatch):
    def solids(device):
        meshes = damaged(0), soup(0.002), without(box((0, 0, 0), (9, 9, 9)), lambda centres: centres[:, 2] > 8)
        checked = (checking.source_mesh(*each, device) for each in meshes)
        return [from_mesh(each, Lattice(1.0), Reading(holes="smooth"), 1, device)[0].faces for each in checked]

    monkeypatch.setattr(checking, "_FEW_FACES", 0)
    expected = solids(wp.get_device("cpu"))
    with stand_in() as device:
        assert solids(device) == expected


def test_components_agree_with_scipy(device):
    pairs = np.random.default_rng(0).integers(0, 5000, (2, 3000))
    labels = connected_components(coo_array((np.ones(3000), tuple(pairs)), (5000, 5000)), directed=False)[1]
    with shuffled(0):
        roots = component_roots(5000, *(arrays.upload(np.append(each, -1), wp.int32, device) for each in pairs))
    assert np.array_equal(roots.numpy(), np.unique(labels, return_index=True)[1][labels])


def test_sums_by_label_agree_with_numpy_at_either_grain():
    vertices, faces = torus(100, 50)
    random = np.random.default_rng(0)
    labels, signs = random.integers(0, 70, len(faces), np.int32), random.choice(np.int8([-1, 1]), len(faces))
    a, b, c = vertices[faces.T].astype(float)
    sums = moments(vertices, faces, labels, 71, signs)
    assert sums.area == pytest.approx(np.bincount(labels, np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2, 71))
    assert sums.volume == pytest.approx(np.bincount(labels, signs * (a * np.cross(b, c)).sum(axis=1) / 6, 71))
    own = vertices[faces[labels == 5].ravel()]
    assert np.array_equal(sums.boxes[:, 5], [own.min(axis=0), own.max(axis=0)])
    assert np.isinf(sums.boxes[:, 70]).all()
    with shuffled(0):
        assert np.array_equal(moments(vertices, faces, labels, 71, signs).table, sums.table)
