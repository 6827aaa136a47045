"""Partition space into solid and air, given faces that do not close.

The partition is made on a coarse, dense lattice, whose unit of length is the *spacing*. Its samples are *nodes*,
numbered with z running fastest. Each has six *links*: `node * 6 + axis * 2` toward its upper neighbour on an axis, and
the next one toward its lower. `refine.py` then carries the partition down to the voxels.
"""
