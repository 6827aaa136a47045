"""The one model of a job's time, by which "auto" takes a GPU only where that is faster.

Work that stays on the host, such as reading files, splicing and applying attributes, takes as long on either device,
and so counts only by what it downloads. Doubt goes to the CPU: its cores are taken to scale perfectly, and what is not
known of a job is taken to be no work.
"""

from dataclasses import dataclass
from typing import NamedTuple

import warp as wp


class Rate(NamedTuple):
    """What one stage of a job takes."""

    core_ns: float  # Of kernels on one core, for each item.
    moved_bytes: float  # To or from a GPU, for each item.
    latency_ms: float  # What a GPU adds at any size: launches, waits, and threads too few to fill it.


# For each triangle or point of a source.
TRIANGLE = Rate(150, 30, 2)
POINT = Rate(100, 12, 1)
BALL = Rate(500, 16, 3)  # Around a point.

# For each face of the even quads.
REMESH = Rate(250, 60, 4)
VOXELIZING = Rate(50, 12, 2)
SHARP = Rate(200, 4, 3)
DECIMATION = Rate(1200, 5, 150)
ATTRIBUTES = Rate(200, 50, 3)
SPLICING = Rate(0, 50, 1)
STEP = Rate(600, 0, 4)
CELL_STEP = Rate(20, 0, 2)
STEPS = {"remove_islands": Rate(80, 0, 2), "fill_cavities": Rate(15, 0, 1), "thicken": Rate(400, 60, 6)}
MASK = Rate(300, 50, 4)

_CORES_PER_MULTIPROCESSOR = 1  # How many CPU threads one of a GPU's is worth. An H200's were worth 1.3 to 2.8.
_BUS_BYTES_PER_NS = 6  # Eight lanes of PCIe 3.
_START_MS = 1000  # To make a CUDA context and load the kernels, once in a process.


@dataclass(frozen=True)
class Workload:
    """The sum of a job's stages."""

    core_ns: float = 0
    moved_bytes: float = 0
    latency_ms: float = 0

    def plus(self, rate: Rate, items: float) -> "Workload":
        return Workload(
            self.core_ns + rate.core_ns * items,
            self.moved_bytes + rate.moved_bytes * items,
            self.latency_ms + rate.latency_ms * bool(items),
        )

    def is_faster_on(self, gpu: wp.Device, threads: int) -> bool:
        """Return whether a GPU would finish before so many threads of the CPU."""
        waits_ms = self.latency_ms + _START_MS * (not gpu.has_context)
        kernels_ns = self.core_ns / (gpu.sm_count * _CORES_PER_MULTIPROCESSOR)
        return 1e6 * waits_ms + kernels_ns + self.moved_bytes / _BUS_BYTES_PER_NS < self.core_ns / threads
