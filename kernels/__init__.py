"""Warp kernels and their launch functions.

Lengths are in voxels, and sample (i, j, k) lies at that position. A *leaf* is 8 x 8 x 8 samples, and its `coords` are
its first sample divided by 8. Its *slab* x is 64 samples, held as a 64-bit mask; a sample's *place* there is bit
`y * 8 + z`. Its *row* `x * 8 + y` is 8 values along z. A *lane* is one element of a loop that should vectorize.

Some spellings are for Warp's sake:

- `n = int(0)`, `float(0.0)` or `wp.uint64(NONE)` declares a variable. A bare literal is a constant, which a loop that
  is not unrolled may not assign to.
- `a[i] + 0`, `int(a[i])` or `wp.vec3(a[i])` reads a value now. In a tuple assignment a bare element or field is a
  reference, which is read again at each use, and so sees later writes.
- `wp.zeros(n)[:]` is a local array. Without the slice its strides lie beside its elements, so any store might change
  them, and loops over it do not vectorize.
- Warp unrolls a short loop over a constant range. `range(int(3))` or `while` keeps a long body from being repeated.
- On the CPU, `for` over a range that is not constant costs ten more instructions a turn, and never vectorizes. So a
  hot loop with a short body is a `while`.
"""

import os

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
