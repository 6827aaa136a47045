"""What a job would find and need, without running it."""

from typing import Any

import numpy as np
import warp as wp

from ..kernels.mesh.connectivity import CROWDED, OPEN, match_sides
from .inputs import Job
from .layout import Layout
from .limits import TooLargeError, require_fit
from .solid import estimate_of, repaired_for


def survey(job: Job, device: wp.Device) -> dict[str, Any]:
    layout = Layout.of(job)
    found: dict[str, Any] = {"size": np.ptp(layout.box, axis=0).tolist()}
    found |= {"points": len(layout.cloud.vertices)} if layout.cloud else {}
    found |= {
        "voxel_size": layout.scale.voxel_size,
        "voxels_across": round(layout.scale.longest_side / layout.scale.voxel_size),
    }
    if not (mesh := layout.mesh):
        return found
    positions = layout.lattice.to_voxels(mesh.vertices)
    mates = match_sides(mesh.faces)
    estimate = estimate_of(mesh, positions, layout.lattice, layout.bytes_per_face)
    repaired, whole = repaired_for(mesh, positions, estimate, job.recipe.surfaces)
    found |= {"vertices": len(mesh.vertices), "triangles": len(mesh.faces), "open_edges": int((mates == OPEN).sum())}
    found |= {"crowded_sides": int((mates == CROWDED).sum()), "sheet_triangles": len(repaired.faces) - repaired.caps[1]}
    found |= {"repairs": (mesh.repairs + repaired.repairs).phrases()}
    found |= {"estimated_faces": int(float(f"{estimate.faces:.2g}")), "estimated_megabytes": round(whole.bytes / 1e6)}
    try:
        require_fit(whole, device)
    except TooLargeError as error:
        return found | {"fits": False, "refusal": str(error)}
    return found | {"fits": True}
