"""Plain data that goes into a job and comes out of it: meshes, attributes, shapes and the lattice."""
