"""Kernels for points that have a radius."""
