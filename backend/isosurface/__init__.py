"""The isosurface that every tool works on, its history, and isosurfaces of implicit functions."""
