"""What steps do to bodies. Lengths are in voxels, arguments are already checked, and a result may be empty."""
