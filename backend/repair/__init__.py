"""Turn any triangles into closed, outward shells, open sheets, and fillings between them.

`pipeline.py` runs the stages, each of which has a file. Lengths are in voxels and areas in square voxels. The work
grows with the faces and open edges alone, never with the voxels. Passes over all the faces run on the mesh's device,
and the host works on excerpts: the faces at cracks, rims and junctions. It gets the whole mesh only for a filling,
for cavities, or where most faces lie at a rim.
"""

from .pipeline import Reading, RepairedMesh, repair, repair_on_device

__all__ = ["Reading", "RepairedMesh", "repair", "repair_on_device"]
