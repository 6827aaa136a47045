"""List what each kernel takes of a GPU: registers, local memory and float64. Needs `ptxas`, but no GPU."""

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import warp as wp

from voxelsmith.backend.runtime.kernel_modules import imported, other_units, usual_units
from voxelsmith.kernels.core.launch import SizedKernel

_USAGE = re.compile(
    r"Compiling entry function '(\w+)'.*?(\d+) bytes stack frame, (\d+) bytes spill stores.*?Used (\d+) registers",
    re.DOTALL,
)
_FLOAT64 = re.compile(r"\b(?:add|sub|mul|fma|div|sqrt|rcp)\.\S*f64\b")


def resources(module: wp.Module, arch: int) -> Iterator[tuple[str, int, int, int, int]]:
    """Give each kernel of a module with its registers, local bytes, spilled bytes and float64 instructions."""
    with tempfile.TemporaryDirectory() as folder:
        wp.compile_aot_module(module, arch=arch, module_dir=folder, use_ptx=True)
        (ptx,) = Path(folder).rglob("*.ptx")
        # Warp's compiler may be newer than `ptxas`, which refuses a later version whatever the instructions.
        ptx.write_text(re.sub(r"\.version \S+", ".version 9.0", ptx.read_text()))
        command = ["ptxas", "-v", f"-arch=sm_{arch}", str(ptx), "-o", str(ptx.with_suffix(".cubin"))]
        log = subprocess.run(command, check=True, capture_output=True, text=True).stderr
        bodies = {body.split("(")[0].strip(): body for body in ptx.read_text().split(".entry")}
    for entry, local, spilled, registers in _USAGE.findall(log):
        kernel = re.sub(r"_[0-9a-f]{8}_cuda_kernel_forward", "", entry)
        yield kernel, int(registers), int(local), int(spilled), len(_FLOAT64.findall(bodies[entry]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", help='such as "distance.points"; by default all that run on a GPU')
    parser.add_argument("--arch", type=int, default=86, help="the compute capability, times ten")
    options = parser.parse_args()
    wp.config.log_level = wp.LOG_WARNING
    names = options.modules or [name for name, device in usual_units("cuda") + other_units("cuda") if device == "cuda"]
    print(
        "| Module | Kernel | Registers | Local, bytes | Spilled, bytes | float64 instructions |\n" + "| --- " * 6 + "|"
    )
    for name in names:
        module = imported((name, "cpu"))[0]
        sized = [each(1).module for each in vars(sys.modules[module.name]).values() if isinstance(each, SizedKernel)]
        for each in (module, *sized):
            for row in resources(each, options.arch):
                print("|", " | ".join(map(str, (name + ", for one slab" * (each in sized), *row))), "|", flush=True)


if __name__ == "__main__":
    main()
