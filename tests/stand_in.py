"""A stand-in for a GPU: a second CPU device whose memory is apart from the host's, as CUDA's is."""

import copy
import ctypes
import math
from contextlib import ExitStack, contextmanager
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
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


def _bytes_of(array):
    return wp.clone(array, "cpu").numpy().tobytes()


@contextmanager
def stand_in(seed=0):
    """Give jobs the stand-in, at CUDA's grain. Transfers copy, and new memory is dirty.

    A launch may not mix its arrays with the host's, NumPy may not view them, and what was prefetched may not change.
    """
    device, packed, begin_download, choose = _device(), launch.packed, arrays._begin_download, devices.choose_device
    are_equal, interface, empty = wp.Device.__eq__, wp.array.__array_interface__, wp.empty

    def chosen(name=None):
        return (device, "") if str(name or "auto") in ("auto", device.alias) else choose(name)

    def checked(kernel, args):
        places = {array.device.alias for arg in args for array in _arrays_in(arg)}
        places |= {"cpu" for arg in args if isinstance(arg, np.ndarray)}
        assert len(places) == 1, f"{kernel.key} mixes arrays of the host and the device"
        with patch.object(wp.Device, "__eq__", are_equal):  # It runs on the CPU after all.
            return packed(kernel, args)

    def download(array):
        begun = begin_download(array)
        return arrays._Download(begun.read_backs, wp.clone(array, "cpu")) if array.device is device else begun

    def prefetched(array):
        if (found := vars(array).get("download")) is None:
            raise AttributeError("download")
        assert found.copy is None or _bytes_of(found.copy) == _bytes_of(array), "An array changed after its prefetch"
        return found

    def viewed(array):
        assert array.device is not device, "NumPy cannot view a device's memory"
        return interface.fget(array)

    def dirty(*args):
        array = empty(*args)
        if array.device is device and array.ptr:
            ctypes.memset(array.ptr, 0x7F, array.capacity)
        return array

    class Uploading(type):
        def __call__(cls, *args, **options):
            return wp.array(*args, **options | {"copy": True} if args and options["device"] is device else options)

    def remember(array, download):
        vars(array)["download"] = download

    replaced = {"array": Uploading("array", (), {}), "empty": dirty}
    with ExitStack() as stack:
        for each in (
            patch.dict(context.runtime.device_map, {device.alias: device}),
            patch.object(devices, "choose_device", chosen),
            patch.object(wp.Device, "__eq__", lambda one, other: str(one) == str(other)),
            patch.object(launch, "packed", checked),
            patch.object(arrays, "_begin_download", download),
            patch.object(arrays, "wp", SimpleNamespace(**vars(wp) | replaced)),
            patch.object(wp.array, "download", property(prefetched, remember), create=True),
            patch.object(wp.array, "__array_interface__", property(viewed)),
            # Only on a real CPU are large arrays filled and sorted through NumPy's views.
            patch.object(arrays, "_HUGE_PAGE_BYTES", math.inf),
            patch.object(sorting, "_FEWEST_PER_CHUNK", 1 << 31),
            launch.shuffled(seed),
        ):
            stack.enter_context(each)
        yield device
