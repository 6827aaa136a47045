"""Algorithms on indexed triangle meshes, mostly for repair.

Those that pass over a whole mesh take Warp arrays, and run on their device. Those that work on its flaws take NumPy
arrays, and run on the host: `positions` is then (vertices, 3) float64 and `faces` is (triangles, 3) int32.

Half-edge `3 * face + i` runs from corner i of its face to the next. Its *twin* is the only other half-edge between the
same two vertices, whichever way that runs.
"""
