"""What the worker does while it has no job, so that the next one need not."""

from collections.abc import Iterator

from ...kernels import CORES
from ...kernels.core.compiled import is_compiled, load_module
from ..jobs.job import Resources
from ..runtime import compilers
from ..runtime.devices import choose_device
from ..runtime.kernel_modules import imported, other_units, usual_units


def preparing(resources: Resources) -> Iterator[None]:
    """Have all kernels compiled, and load the usual ones. It yields wherever a job may come between."""
    device = choose_device(resources.device)[0].alias
    compilers.stop()
    usual = usual_units(device)
    is_ordered = False
    for unit in (*usual, *other_units(device)):
        yield
        module, target = imported(unit)
        if is_compiled(module, target):
            if unit in usual and target.is_cpu:  # A GPU's memory stays free until a job needs it.
                load_module(module, target)
        elif not is_ordered:
            is_ordered = True
            compilers.start(device, resources.threads or CORES, everything=True)
