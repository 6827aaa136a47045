"""Kernels that change or measure a narrow band or its isosurface."""
