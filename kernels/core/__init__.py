"""Launching kernels on either device, their arrays, and bit masks."""
