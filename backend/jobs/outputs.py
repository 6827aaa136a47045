"""Make each kind of output from the last step's result."""

from dataclasses import replace
from functools import singledispatch

import numpy as np

from ...kernels.contour.dual_mesh import count_vertices
from ..errors import blaming
from ..geometry.meshes import Output, VolumeFile
from ..meshing.quads import MeshOptions
from ..recipe.outputs import AnyOutput, BlocksOutput, MeshOutput, PointsOutput, VolumeOutput
from ..steps.result import StepResult
from .evaluate import JobEvaluator


@singledispatch
def make_output(output: AnyOutput, result: StepResult, evaluator: JobEvaluator) -> Output:
    raise NotImplementedError(f"Nothing is registered to make the output {output.name}")


@make_output.register
@blaming("Output")
def _mesh(output: MeshOutput, result: StepResult, evaluator: JobEvaluator) -> Output:
    job = evaluator.job
    options = MeshOptions(**vars(output), fits_source=job.sculpting is not None, expects_edits=bool(job.recipe.steps))
    keeps = output.keep_source and evaluator.coarsening == 1  # A preview must not cost what the source's size does.
    mesh = result.to_mesh(replace(options, tolerance=evaluator.voxels(output.tolerance), keep_source=keeps))
    # A volume's own lattice must not move the origin of the result's object.
    if any(shift := result.lattice.origin) and mesh.origin.any():
        return replace(mesh, origin=mesh.origin - shift, positions=np.add(mesh.positions, shift, dtype=np.float32))
    return mesh


@make_output.register
def _volume(output: VolumeOutput, result: StepResult, evaluator: JobEvaluator) -> Output:
    from ...kernels.filters.volume import enclosed_volume
    from ..io.export_volume import save_level_set

    assert evaluator.job.volume_path
    save_level_set(result, evaluator.job.volume_path, output.fog, evaluator.voxels(output.falloff), output.attributes)
    volume = enclosed_volume(result.band) * result.lattice.voxel_size**3
    return VolumeFile((result.surface.faces, count_vertices(result.surface.crossings)), volume)


@make_output.register
@blaming("Output")
def _blocks(output: BlocksOutput, result: StepResult, evaluator: JobEvaluator) -> Output:
    from ..meshing.blocks import blocks

    return blocks(result.surface, result.lattice, output.attributes)


@make_output.register
@blaming("Output")
def _points(output: PointsOutput, result: StepResult, evaluator: JobEvaluator) -> Output:
    from ..meshing.blocks import centres

    return centres(result.surface, result.lattice, output.attributes)
