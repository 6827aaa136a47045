"""Kernels that cut triangle meshes, join them and check the joins. All run on the host, on NumPy arrays."""
