"""Run the job of Remesh in Place: remesh the faces that its options choose, and keep the sculpt's symmetry."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..geometry.lattice import checked_voxel_size
from ..geometry.meshes import Output, OutputMesh, VolumeFile
from ..geometry.positions import find_positions, longest_side
from ..meshing.fit import SAME_MIRRORED
from ..recipe.lengths import Scale
from ..recipe.outputs import MeshOutput
from ..runtime.report import Repairs, Report, count_of
from ..sculpt import choices
from ..sculpt.changes import Changes
from ..sculpt.polygon_list import PolygonList, polygon_numbers
from ..sculpt.symmetry import is_exactly_symmetric, is_symmetric, symmetrized
from .job import Job, Sculpting

Run = Callable[[Job], tuple[Output, Report]]

_SEAM_REACH = 5  # In voxels: how far from spared faces a seam may start.
_RETREATS = 4, 8, 16  # In voxels, for each further try: how far to spare faces around a seam that enters the mask.


def run_sculpting(job: Job, options: Sculpting, run: Run) -> tuple[Output, Report]:
    """Return the new mesh. `run` makes a plain one."""
    source = job.source
    is_masked = np.zeros(len(source.faces), bool)
    if options.only_unmasked:
        is_masked = choices.masked_faces(source)
    if is_partial := len(source.faces) > 0 and (options.only_needed or bool(is_masked.any())):
        mesh, report = _Partial(job, options, is_masked, run).result()
    else:
        mesh, report = _meshed(run, replace(job, source=choices.split_alike(source, ~is_masked)))
    tolerance = SAME_MIRRORED * report.voxel_size
    for axis in range(3) if len(source.faces) else ():
        column = source.vertices[:, axis]
        if not abs(column.min() + column.max()) < tolerance or mesh.origin[axis]:
            continue
        if not is_partial and is_exactly_symmetric(mesh.positions, axis):
            continue
        old = PolygonList.of_source(source, mesh.origin)
        if is_symmetric(old, _of_polygons(job, is_masked), axis, tolerance):
            polygons = PolygonList.of_output(mesh)
            if (mirrored := symmetrized(polygons, old, axis, tolerance)) is not polygons:
                mesh = mirrored.to_output(mesh.origin)
    return mesh, replace(report, volume=mesh.volume, faces=mesh.counts[0], vertices=mesh.counts[1])


def _meshed(run: Run, job: Job) -> tuple[OutputMesh, Report]:
    mesh, report = run(job)
    assert not isinstance(mesh, VolumeFile)
    return mesh, report


def _of_polygons(job: Job, is_marked: np.ndarray) -> np.ndarray:
    """Return whether each of the source's polygons has a marked face."""
    return np.bincount(polygon_numbers(job.source), is_marked) > 0


@dataclass(frozen=True)
class _Try:
    """A remesh that was asked to spare some polygons."""

    is_spared: np.ndarray
    is_wanted: np.ndarray  # Those worth a change. The last round's seam is not, or each round would cut it finer.
    mesh: OutputMesh
    report: Report
    changes: Changes


class _Partial:
    """A remesh of some polygons. `keep_source` also replaces all that is faulty or thin, and that is taken back."""

    def __init__(self, job: Job, options: Sculpting, is_masked: np.ndarray, run: Run) -> None:
        source, side = job.source, job.longest_side or longest_side(job.source.vertices)
        self._size = checked_voxel_size(job.recipe.voxel_size.resolve(Scale(job.metres_per_unit, side)), side)
        self._job = replace(job, longest_side=side, recipe=replace(job.recipe, output=MeshOutput(keep_source=True)))
        self._run, self._is_mirrored = run, options.is_mirrored
        polygons = PolygonList.of_source(source, np.zeros(3))
        self._is_finite = ~polygons.has_corner(~np.isfinite(polygons.positions).all(axis=1)[polygons.corners])
        polygons = _finite(polygons)
        self._polygons = polygons.renumbered(find_positions(polygons.positions, polygons.positions))  # Welded.
        self._is_masked = _of_polygons(job, is_masked) & self._is_finite
        choose = choices.stretched_faces if options.only_needed else choices.off_lattice_faces
        self._is_due = _of_polygons(job, choose(source, self._size))
        # Faces that come back the same are remeshed too, or a seam would part them from each stroke.
        self._is_chosen = self._is_due | (not options.only_needed)
        # A part that is masked all over is left out, so that the others need not stop short of it.
        parts = self._polygons.parts()
        self._is_given = np.isin(parts, parts[~self._is_masked])
        self._is_given |= not self._is_given.any()

    def result(self) -> tuple[OutputMesh, Report]:
        first = last = self._tried(self._is_masked)
        if self._is_blocked(first):
            # Faults that reach under the mask stay whole. A ring of faces parts them from what is remeshed.
            is_faulty = self._tried(np.ones_like(self._is_masked)).changes.sharing_with(self._is_masked)
            is_faulty &= self._is_given
            is_ring = self._polygons.has_corner(self._polygons.uses(is_faulty)[self._polygons.corners])
            last = self._retried(last, is_ring)
            for reach in _RETREATS:
                if self._is_blocked(last):
                    is_breach = last.changes.sharing_with(self._is_masked) & last.is_spared
                    is_seam = is_breach & ~is_faulty
                    last = self._retried(last, self._near(is_seam if is_seam.any() else is_breach, reach))

        mesh, report, changes = last.mesh, last.report, last.changes
        is_faulty, is_held = changes.faults() | ~self._is_finite, changes.sharing_with(self._is_masked)
        is_restored = is_held | (changes.is_lost & ~changes.sharing_with(last.is_wanted | is_faulty))
        if (is_restored := is_restored & self._is_finite).any():
            mesh = changes.reverted(is_restored, is_inside_out=self._is_mirrored).to_output(mesh.origin)
            repairs = report.repairs if (is_faulty & ~is_restored).any() else Repairs()
            if repairs.holes_closed and (is_faulty & is_restored).any():
                closed = changes.holes_beside(changes.is_lost & ~is_restored)
                repairs = replace(repairs, holes_closed=min(repairs.holes_closed, closed))
            report = replace(report, repairs=repairs, kept_share=None)
        if left := np.count_nonzero((is_held | last.is_spared) & ~self._is_masked & (first.is_wanted | is_faulty)):
            faces = count_of(left, "unmasked face", "unmasked faces")
            warning = f"Left {faces} around holes, intersections or thin parts that reach under the mask"
            report = replace(report, warnings=(*report.warnings, warning))
        elif not (changes.is_lost & ~is_restored).any() and self._has_coarse_unmasked_faces():
            warning = "Nothing was remeshed, since every coarse face lies beside the mask. Subdivide, or mask less"
            report = replace(report, warnings=(*report.warnings, warning))
        return mesh, report

    def _has_coarse_unmasked_faces(self) -> bool:
        is_coarse = _of_polygons(self._job, choices.stretched_faces(self._job.source, self._size))
        return bool(self._is_masked.any() and (is_coarse & ~self._is_masked).any())

    def _is_blocked(self, tried: _Try) -> bool:
        """Tell whether taking back the changes to masked polygons would undo some that were asked for."""
        return bool((tried.changes.sharing_with(self._is_masked) & tried.is_wanted).any())

    def _near(self, is_marked: np.ndarray, reach: float) -> np.ndarray:
        """Return the polygons within `reach` voxels of the marked ones that are given to the remesh."""
        return self._polygons.near(is_marked & self._is_given, reach * self._size, self._size)

    def _retried(self, last: _Try, is_spared: np.ndarray) -> _Try:
        return self._tried(last.is_spared | is_spared) if (is_spared & ~last.is_spared).any() else last

    def _tried(self, is_spared: np.ndarray) -> _Try:
        source, numbers = self._job.source, polygon_numbers(self._job.source)
        rotated = choices.split_alike(source, (self._is_due & ~is_spared)[numbers])
        marked = choices.with_marks(rotated, self._is_chosen[numbers], is_spared[numbers])
        mesh, report = _meshed(self._run, replace(self._job, source=choices.only(marked, self._is_given[numbers])))
        polygons = _finite(PolygonList.of_source(source, mesh.origin))
        changes = Changes(polygons, PolygonList.of_output(mesh), self._is_given & self._is_finite)
        is_wanted = self._is_due & ~is_spared
        if is_wanted.any():
            is_wanted &= ~self._near(is_spared, _SEAM_REACH)
        return _Try(is_spared, is_wanted, mesh, report, changes)


def _finite(polygons: PolygonList) -> PolygonList:
    return replace(polygons, positions=np.nan_to_num(polygons.positions, posinf=0, neginf=0))
