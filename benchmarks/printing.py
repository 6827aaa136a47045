"""Time the check for printing against MeshLib's thickness and self-collision checks. Prints Markdown.

Both start from arrays, and MeshLib's time is also given without building its mesh. Its tree is built anew each time.
"""

import argparse
import time

import numpy as np
from inputs import Mesh, load
from meshlib import mrmeshnumpy, mrmeshpy

from voxelsmith.backend import LevelSet, check_mesh

MODELS = "knot:1000000", "stanford_dragon.ply", "hollow:stanford_armadillo.ply"


def model(name: str, size_mm: float) -> Mesh:
    """Give a mesh at its printed size. One whose name starts with "hollow:" is a shell of about a million triangles."""
    vertices, faces = load(name.removeprefix("hollow:"))
    vertices = vertices * np.float32(size_mm / np.ptp(vertices, axis=0).max())
    if not name.startswith("hollow:"):
        return vertices, faces
    solid = LevelSet.from_mesh(vertices, faces, size_mm / 370)
    vertices, quads = solid.hollow(thickness=size_mm / 30, drains="lowest").to_mesh()
    return vertices, quads[:, (0, 1, 2, 0, 2, 3)].reshape(-1, 3)


def ours(mesh: Mesh) -> float:
    start = time.perf_counter()
    check_mesh(*mesh)
    return time.perf_counter() - start


def meshlib(mesh: Mesh) -> tuple[float, float]:
    """Give the seconds of the checks, and those with building the mesh."""
    start = time.perf_counter()
    built = mrmeshnumpy.meshFromFacesVerts(mesh[1], mesh[0])
    ready = time.perf_counter()
    mrmeshpy.computeRayThicknessAtVertices(built)
    mrmeshpy.findSelfCollidingTrianglesBS(mrmeshpy.MeshPart(built))
    return time.perf_counter() - ready, time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--size", type=float, default=80, help="the longest side, in millimeters")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(
        "| Model | Triangles | Ours, s | MeshLib, s | With its mesh, s | Ours / MeshLib |", "| --- " * 6 + "|", sep="\n"
    )
    for name in options.models:
        mesh = model(name, options.size)
        own = min(ours(mesh) for _ in range(options.repeats + 1))  # The first loads the kernels.
        other, whole = min(meshlib(mesh) for _ in range(options.repeats))
        print(f"| {name} | {len(mesh[1]):,} | {own:.2f} | {other:.2f} | {whole:.2f} | {own / other:.2f} |", flush=True)


if __name__ == "__main__":
    main()
