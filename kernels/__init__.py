"""Warp kernels and their launch functions.

Lengths here are in voxels. A *leaf* is 8 x 8 x 8 samples. Its *slab* x is 64 of them, held as a 64-bit
mask with bit `y * 8 + z`; its *row* `x * 8 + y` is 8 values along z.
"""

import os

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
