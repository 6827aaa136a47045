"""Spatial indices: triangles in bins, points in a BVH or grouped by cell, and box sets."""
