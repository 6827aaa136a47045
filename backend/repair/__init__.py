"""Turn any triangles into closed, outward shells, open sheets, and fillings between them.

`pipeline.py` runs the stages, each of which has a file. Lengths are in voxels and areas in square voxels. The work
grows with the faces and open edges alone, never with the voxels.
"""

from .pipeline import Reading, RepairedMesh, repair

__all__ = ["Reading", "RepairedMesh", "repair"]
