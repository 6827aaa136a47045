"""Run the job of Remesh in Place: remesh the faces that its options choose, and keep the sculpt's symmetry."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..geometry.lattice import checked_voxel_size
from ..geometry.meshes import Output, OutputMesh, VolumeFile
from ..geometry.positions import find_positions, longest_side
from ..meshing.fit import SAME_MIRRORED
from ..recipe.lengths import Scale
from ..recipe.outputs import MeshOutput
from ..runtime.report import Report, count_of
from ..sculpt import choices
from ..sculpt.changes import Changes
from ..sculpt.polygon_list import PolygonList, polygon_numbers
from ..sculpt.symmetry import is_exactly_symmetric, is_symmetric, symmetrized
from .job import Job, Sculpting

Run = Callable[[Job], tuple[Output, Report]]

_RETREATS = 3, 6, 9  # In voxels, for each further try: how far around a seam that enters the mask faces are spared too.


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
        if is_symmetric(PolygonList.of_source(source, mesh.origin), _of_polygons(job, is_masked), axis, tolerance):
            polygons = PolygonList.of_output(mesh)
            if (mirrored := symmetrized(polygons, axis, tolerance)) is not polygons:
                mesh = mirrored.to_output(mesh.origin)
    return mesh, replace(report, volume=mesh.volume, faces=mesh.counts[0], vertices=mesh.counts[1])


def _meshed(run: Run, job: Job) -> tuple[OutputMesh, Report]:
    mesh, report = run(job)
    assert not isinstance(mesh, VolumeFile)
    return mesh, report


def _of_polygons(job: Job, is_marked: np.ndarray) -> np.ndarray:
    """Return whether each of the source's polygons has a marked face."""
    return np.bincount(polygon_numbers(job.source), is_marked) > 0


class _Partial:
    """A remesh of some polygons. `keep_source` also replaces all that is faulty or thin, and that is taken back."""

    def __init__(self, job: Job, options: Sculpting, is_masked: np.ndarray, run: Run) -> None:
        source, side = job.source, job.longest_side or longest_side(job.source.vertices)
        self._size = checked_voxel_size(job.recipe.voxel_size.resolve(Scale(job.metres_per_unit, side)), side)
        self._job = replace(job, longest_side=side, recipe=replace(job.recipe, output=MeshOutput(keep_source=True)))
        self._run, self._is_mirrored = run, options.is_mirrored
        self._polygons = polygons = PolygonList.of_source(source, np.zeros(3))
        self._is_finite = ~polygons.has_corner(~np.isfinite(polygons.positions).all(axis=1)[polygons.corners])
        self._is_masked = _of_polygons(job, is_masked) & self._is_finite
        # Faces that would come back the same are not chosen, or each round would cut the last one's seams again.
        choose = choices.stretched_faces if options.only_needed else choices.off_lattice_faces
        self._is_chosen = _of_polygons(job, choose(source, self._size)) & ~self._is_masked
        # A part that is masked all over is left out, so that the others need not stop short of it.
        numbers = find_positions(polygons.positions, polygons.positions)
        parts = polygons.renumbered(np.where(numbers < 0, np.arange(len(numbers)), numbers)).parts()
        self._is_given = np.isin(parts, parts[~self._is_masked])
        self._is_given |= not self._is_given.any()

    def result(self) -> tuple[OutputMesh, Report]:
        is_spared = self._is_masked
        mesh, report, changes = self._tried(is_spared)
        if self._is_blocked(changes, is_spared):
            # Faults that reach under the mask stay whole. A ring of faces parts them from what is remeshed.
            is_faulty = self._tried(np.ones_like(is_spared))[2].sharing_with(self._is_masked & self._is_given)
            is_ring = self._polygons.has_corner(self._polygons.uses(is_faulty)[self._polygons.corners])
            if (is_ring & ~is_spared).any():
                is_spared = is_spared | is_ring
                mesh, report, changes = self._tried(is_spared)
            for reach in _RETREATS:
                if not self._is_blocked(changes, is_spared):
                    break
                is_breach = changes.sharing_with(self._is_masked & self._is_given) & is_spared & ~is_faulty
                is_near = choices.faces_near(self._job.source, self._polygons.uses(is_breach), reach * self._size)
                if ((is_near := _of_polygons(self._job, is_near)) & ~is_spared).any():
                    is_spared = is_spared | is_near
                    mesh, report, changes = self._tried(is_spared)

        is_faulty, is_held = changes.faults() | ~self._is_finite, changes.sharing_with(self._is_masked)
        is_restored = is_held | (changes.is_lost & ~changes.sharing_with(self._is_chosen | is_faulty))
        if (is_restored := is_restored & self._is_finite).any():
            mesh = changes.reverted(is_restored, is_inside_out=self._is_mirrored).to_output(mesh.origin)
        if left := np.count_nonzero(is_held & ~self._is_masked & (self._is_chosen | is_faulty)):
            faces = count_of(left, "unmasked face", "unmasked faces")
            warning = f"Left {faces} around holes, intersections or thin parts that reach under the mask"
            report = replace(report, warnings=(*report.warnings, warning))
        return mesh, report

    def _is_blocked(self, changes: Changes, is_spared: np.ndarray) -> bool:
        """Tell whether taking back the changes to masked polygons would undo some that were asked for."""
        return bool((changes.sharing_with(self._is_masked) & self._is_chosen & ~is_spared).any())

    def _tried(self, is_spared: np.ndarray) -> tuple[OutputMesh, Report, Changes]:
        source, numbers = self._job.source, polygon_numbers(self._job.source)
        rotated = choices.split_alike(source, (self._is_chosen & ~is_spared)[numbers])
        marked = choices.with_marks(rotated, self._is_chosen[numbers], is_spared[numbers])
        mesh, report = _meshed(self._run, replace(self._job, source=choices.only(marked, self._is_given[numbers])))
        polygons = PolygonList.of_source(source, mesh.origin)
        polygons = replace(polygons, positions=np.nan_to_num(polygons.positions, posinf=0, neginf=0))
        return mesh, report, Changes(polygons, PolygonList.of_output(mesh), self._is_given & self._is_finite)
