"""Operations on isosurfaces. Lengths are in voxels, arguments are already checked, and a result may be empty."""
