"""A stand-in for a GPU: a second CPU device whose memory is apart from the host's, as CUDA's is."""

import copy
import math
from contextlib import ExitStack, contextmanager
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

import warp as wp
from warp._src import context

from voxelsmith.backend.runtime import devices
from voxelsmith.kernels.core import arrays, launch
from voxelsmith.kernels.spatial import sorting


@cache
def _device():
    device = copy.copy(wp.get_device("cpu"))
    device.alias = "stand-in"
    return device


def _arrays_in(value):
    if isinstance(value, wp.array):
        yield value
    elif hasattr(value, "_cls"):
        for name in value._cls.vars:
            yield from _arrays_in(getattr(value, name))


@contextmanager
def stand_in(seed=0):
    """Give jobs the stand-in, at CUDA's grain. Transfers copy, and a launch may not mix its arrays with the host's."""
    device, packed, begin_download, choose = _device(), launch.packed, arrays._begin_download, devices.choose_device
    are_equal = wp.Device.__eq__

    def checked(kernel, args):
        places = {array.device.alias for arg in args for array in _arrays_in(arg)}
        assert len(places) == 1, f"{kernel.key} mixes arrays of the host and the device"
        with patch.object(wp.Device, "__eq__", are_equal):  # It runs on the CPU after all.
            return packed(kernel, args)

    def download(array):
        begun = begin_download(array)
        return arrays._Download(begun.read_backs, wp.clone(array, "cpu")) if array.device is device else begun

    class Uploading(type):
        def __call__(cls, *args, **options):
            return wp.array(*args, **options | {"copy": True} if args and options["device"] is device else options)

    with ExitStack() as stack:
        for each in (
            patch.dict(context.runtime.device_map, {device.alias: device}),
            patch.object(devices, "choose_device", lambda name=None: (device, "") if name is None else choose(name)),
            patch.object(wp.Device, "__eq__", lambda one, other: str(one) == str(other)),
            patch.object(launch, "packed", checked),
            patch.object(arrays, "_begin_download", download),
            patch.object(arrays, "wp", SimpleNamespace(**vars(wp) | {"array": Uploading("array", (), {})})),
            # Only on a real CPU are large arrays filled and sorted through NumPy's views.
            patch.object(arrays, "_HUGE_PAGE_BYTES", math.inf),
            patch.object(sorting, "_FEWEST_PER_CHUNK", 1 << 31),
            launch.shuffled(seed),
        ):
            stack.enter_context(each)
        yield device
