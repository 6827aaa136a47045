"""From meshes, points and dense arrays to isosurfaces and sets of cells."""
