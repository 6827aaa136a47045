"""Check any mesh as a slicer will see it: as triangles that are joined wherever their vertices are equal."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...kernels.mesh.connectivity import NON_MANIFOLD, OPEN, find_twins, half_edge_vertices
from ...kernels.mesh.corners import collapsed_faces, renumbered
from ...kernels.mesh.measures import boxes_of
from ...kernels.printing.queries import EXTENT, Searchable, searchable
from ...kernels.printing.thin_walls import thin_spans
from ...kernels.printing.vertex_thickness import vertex_thickness
from ...kernels.spatial.hashing import first_equal
from ...kernels.splice.box_tree import BoxTree, are_within, ball_tree, triangle_tree
from ...kernels.splice.faults import PLAIN, bad_half_edges, doubled_areas, ring_kinds
from ...kernels.splice.intersections import Triangles, meeting_pairs, meeting_segments
from ..errors import EmptyError, VoxelsmithError
from ..geometry.source_mesh import source_mesh
from ..runtime.arguments import as_number
from ..runtime.devices import choose_device, threaded
from ..runtime.progress import stage
from ..runtime.report import count_of
from .findings import MIN_THICKNESS_MM, SLACK, Check, Finding, Walls
from .places import boxes_around, clusters_of
from .shells import Shells, shells_of, with_flipped
from .thickness import Fitting

_SAME_POINT = 2.0**-40 * EXTENT  # CAD exports have 1e-16 for some of their zeros, which slicers join.
_PLACE_REACH = EXTENT / 30  # Faults that are nearer to each other are shown together.
_WALL_REACH = 3  # In the probes' spacing. Thin spots that are nearer to each other are one wall.
_FEWEST_PROBES = 3  # On a wall, from both sides. Fewer have met the roughness of a surface.
_NO_THICKNESS, _ANY_THICKNESS = 1e-9 * EXTENT, 8.0 * EXTENT  # Beyond these, no answer changes.
_MOST_TRACED = 100_000  # Pairs of crossing faces whose line is shown.


@dataclass(frozen=True)
class PrintMesh:
    """Welded triangles, fitted to the size that the queries expect."""

    positions: np.ndarray
    faces: np.ndarray
    fitting: Fitting
    vertices: np.ndarray  # The positions as they were given,
    size: np.ndarray  # and the sides of their box.

    @staticmethod
    def of(vertices: Any, faces: Any) -> "PrintMesh":
        choose_device("cpu")  # This starts Warp.
        mesh = source_mesh(vertices, faces)
        if lost := mesh.repairs.invalid_vertices:
            raise VoxelsmithError(f"The mesh has {count_of(lost, 'vertex', 'vertices')} whose position is not finite")
        fitting = Fitting.of(mesh.low, mesh.high)
        positions = fitting.apply(mesh.vertices)
        triangles = renumbered(mesh.faces, first_equal(np.rint(positions / _SAME_POINT).astype(np.int64)))
        if (is_collapsed := collapsed_faces(triangles)).all():
            raise EmptyError("The mesh has no faces with any area")
        triangles = triangles[~is_collapsed] if is_collapsed.any() else triangles
        return PrintMesh(positions, triangles, fitting, mesh.vertices, abs(mesh.high - mesh.low))

    @cached_property
    def twins(self) -> np.ndarray:
        return find_twins(self.faces)

    @cached_property
    def shells(self) -> Shells:
        return shells_of(self.positions, self.faces, self.twins)

    @cached_property
    def tree(self) -> BoxTree:
        return triangle_tree(self.positions, self.faces)

    @cached_property
    def outward(self) -> np.ndarray:
        return with_flipped(self.faces, self.shells.is_flipped)

    @cached_property
    def searchable(self) -> Searchable:
        return searchable(self.positions, self.outward, self.tree)

    def crossing_pairs(self) -> np.ndarray:
        positions, faces = self.positions, self.faces
        is_plain = ring_kinds(positions, faces, self.twins, bad_half_edges(faces, self.twins)) == PLAIN
        x, y, z = doubled_areas(positions, faces).T
        return meeting_pairs(positions, Triangles(faces, self.tree, (x != 0) | (y != 0) | (z != 0)), plain=is_plain)

    def walls(self, thin: Finding, min_thickness: float) -> Walls:
        """Measure the walls. Edges and relief, which are not among the `thin` ones, count as `min_thickness`."""
        found = vertex_thickness(self.searchable, self.positions, self.outward) / np.float32(self.fitting.scale)
        passing = np.flatnonzero(found < min_thickness)
        if thin.count:
            ends = ball_tree(self.fitting.apply(thin.marks.reshape(-1, 3)))
            passing = passing[~are_within(ends, self.positions[passing], thin.reach * self.fitting.scale)]
        found[passing] = min_thickness
        return Walls(self.vertices, self.outward, found)


@threaded
def check_mesh(vertices: Any, faces: Any, *, mm_per_unit: float = 1, min_thickness: float | None = None) -> Check:
    """Check triangles or quads for printing. `min_thickness` is in their units, by default 0.8 mm. Zero allows any."""
    mm_per_unit = as_number(mm_per_unit, "mm_per_unit", 1e-12)
    least = MIN_THICKNESS_MM / mm_per_unit if min_thickness is None else as_number(min_thickness, "min_thickness", 0)
    return checked(PrintMesh.of(vertices, faces), mm_per_unit, least)


def checked(mesh: PrintMesh, mm_per_unit: float, min_thickness: float) -> Check:
    with stage("shells"):
        findings = _edges(mesh) | _shells(mesh)
    with stage("crossing faces"):
        findings["crossing_faces"] = _crossings(mesh)
    with stage("thin walls"):
        findings["thin_walls"], thinnest = _thin_walls(mesh, SLACK * min_thickness * mesh.fitting.scale)
    millimeters, shells = mm_per_unit / mesh.fitting.scale, mesh.shells
    return Check(
        size_mm=tuple((mesh.size * mm_per_unit).tolist()),
        volume_ml=abs(float(shells.volumes[~shells.is_buried].sum())) * millimeters**3 / 1000,
        triangles=len(mesh.faces),
        min_thickness_mm=round(min_thickness * mm_per_unit, 12),
        thinnest_mm=thinnest and thinnest * millimeters,
        findings=findings,
    )


def _nothing(count: int) -> Finding:
    return Finding(count, np.empty((0, 3, 3)), np.empty((0, 2, 3)))


def _scattered(mesh: PrintMesh, count: int, marks: np.ndarray) -> Finding:
    """Return a finding whose places are clusters of marks, the largest first."""
    labels = clusters_of(marks[:, 0], _PLACE_REACH / mesh.fitting.scale)
    return Finding(count, marks, boxes_around(marks, labels)[np.argsort(-np.bincount(labels), kind="stable")])


def _edges(mesh: PrintMesh) -> dict[str, Finding]:
    found, unmatched = {}, np.flatnonzero(mesh.twins < 0)
    for kind, twin in (("open_edges", OPEN), ("non_manifold_edges", NON_MANIFOLD)):
        half_edges = unmatched[mesh.twins[unmatched] == twin]
        ends = np.stack([half_edge_vertices(mesh.faces, half_edges, step) for step in (0, 1)], axis=1)
        ends = ends if twin == OPEN else np.unique(np.sort(ends, axis=1), axis=0)
        found[kind] = _scattered(mesh, len(ends), mesh.vertices[ends])
    return found


def _shells(mesh: PrintMesh) -> dict[str, Finding]:
    shells = mesh.shells

    def finding(is_chosen: np.ndarray, count: int) -> Finding:
        if not is_chosen.any():
            return _nothing(count)
        has_face = is_chosen.take(shells.labels)
        faces, labels = mesh.faces.compress(has_face, axis=0), shells.labels.compress(has_face)
        boxes = boxes_of(mesh.positions, faces, labels, len(is_chosen)).swapaxes(0, 1)[is_chosen]
        order = np.argsort(-abs(shells.volumes[is_chosen]), kind="stable")
        return Finding(count, mesh.vertices.take(faces, axis=0), mesh.fitting.undo(boxes[order]))

    is_piece = ~(shells.is_void | shells.is_buried)
    is_lesser = is_piece.copy()  # The largest piece needs no finding.
    is_lesser[np.argmax(abs(shells.volumes) * is_piece)] = False
    flipped = mesh.vertices.take(mesh.faces.compress(shells.is_flipped, axis=0), axis=0)
    return {
        "pieces": finding(is_lesser, int(is_piece.sum())),
        "sealed_voids": finding(shells.is_void, int(shells.is_void.sum())),
        "buried_shells": finding(shells.is_buried, int(shells.is_buried.sum())),
        "flipped_faces": _scattered(mesh, len(flipped), flipped),
    }


def _crossings(mesh: PrintMesh) -> Finding:
    pairs = mesh.crossing_pairs()
    lines = meeting_segments(mesh.positions, mesh.faces[pairs[:: len(pairs) // _MOST_TRACED + 1]])[0]
    return _scattered(mesh, len(np.unique(pairs)), mesh.fitting.undo(lines))


def _thin_walls(mesh: PrintMesh, thickness: float) -> tuple[Finding, float | None]:
    """Return the walls, the thinnest first, and the thickness of that."""
    if thickness < _NO_THICKNESS:
        return _nothing(0), None
    spans, is_parallel, spacing = thin_spans(mesh.searchable, min(thickness, _ANY_THICKNESS))
    labels = clusters_of((spans[:, 0] + spans[:, 1]) / 2, _WALL_REACH * spacing)
    is_wide = np.bincount(labels)[labels] >= _FEWEST_PROBES
    if not is_wide.any():
        return _nothing(0), None
    spans, is_parallel, labels = (
        spans[is_wide],
        is_parallel[is_wide],
        np.unique(labels[is_wide], return_inverse=True)[1],
    )
    counts = is_parallel | (np.bincount(labels, is_parallel) == 0)[labels]
    least = np.full(labels.max() + 1, np.inf)
    np.minimum.at(least, labels[counts], np.linalg.norm(spans[counts, 0] - spans[counts, 1], axis=1))
    marks = mesh.fitting.undo(spans)
    places = boxes_around(marks, labels)[np.argsort(least, kind="stable")]
    return Finding(len(least), marks, places, _WALL_REACH * spacing / mesh.fitting.scale), float(least.min())
