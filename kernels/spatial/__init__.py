"""Spatial indices: triangles in bins, points in a BVH, and points grouped by cell."""
