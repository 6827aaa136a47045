"""Algorithms on indexed triangle meshes, mostly for repair. They run on the host, over NumPy arrays.

`positions` is (vertices, 3) float64 and `faces` is (triangles, 3) int32. Half-edge `3 * face + i` runs from corner i of
its face to the next. Its *twin* is the only other half-edge between the same two vertices, whichever way that runs.
"""
