"""What `Voxels` and the voxel steps do. Lengths are in voxels, and arguments are already checked."""
