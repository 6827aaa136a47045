"""What a job would find and need, without running it."""

from typing import Any

import numpy as np
import warp as wp

from ...kernels.mesh.connectivity import NON_MANIFOLD, OPEN, find_twins
from ..convert.estimate import estimate_of, with_repairs
from ..convert.from_mesh import repair_mesh
from ..errors import TooLargeError
from ..runtime.budget import require_fit
from ..runtime.memory_model import Estimate
from ..runtime.report import Repairs
from .job import Job
from .placed_volumes import as_volume
from .setup import JobSetup


def inspect_job(job: Job, device: wp.Device) -> dict[str, Any]:
    setup = JobSetup.of(job, device)
    found: dict[str, Any] = {"size": np.ptp(setup.box, axis=0).tolist()}
    found |= {"points": len(setup.source.cloud.vertices)} if setup.source.cloud else {}
    found |= {
        "voxel_size": setup.scale.voxel_size,
        "voxels_across": round(setup.scale.longest_side / setup.scale.voxel_size),
    }
    estimates, faces = [], 0.0
    if mesh := setup.source.mesh:
        twins = find_twins(mesh.faces)
        sheets, repairs = 0, Repairs()
        for reading, each in setup.source.readings(job.recipe, device).items():
            estimate = estimate_of(each, setup.lattice, setup.bytes_per_face)
            repaired = repair_mesh(each, setup.lattice, reading, device)
            sheets += len(repaired.device_faces) - repaired.caps[1]
            faces += estimate.faces
            repairs += each.repairs + repaired.repairs
            estimates.append(with_repairs(estimate, repaired))
        found |= {
            "vertices": len(mesh.vertices),
            "triangles": len(mesh.faces),
            "open_edges": int((twins == OPEN).sum()),
            "crowded_sides": int((twins == NON_MANIFOLD).sum()),
            "sheet_triangles": sheets,
            "repairs": repairs.phrases(),
        }
    if volume_faces := sum(as_volume(each, setup.lattice, device).surface.faces for each in setup.source.matching):
        faces += volume_faces
        estimates.append(Estimate(setup.lattice.voxel_size, volume_faces, setup.bytes_per_face))
    return found | _needs(estimates, faces, device) if estimates else found


def _needs(estimates: list[Estimate], faces: float, device: wp.Device) -> dict[str, Any]:
    megabytes = round(sum(each.bytes for each in estimates) / 1e6)
    found = {"estimated_faces": int(float(f"{faces:.2g}")), "estimated_megabytes": megabytes}
    try:
        require_fit(max(estimates, key=lambda each: each.bytes), device)
    except TooLargeError as error:
        return found | {"fits": False, "refusal": str(error)}
    return found | {"fits": True}
