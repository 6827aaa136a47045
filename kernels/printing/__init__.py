"""Queries on the triangles of a finished mesh, on the host. Lengths are in the units of its positions."""
