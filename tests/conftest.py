"""Fixtures for all tests. Those under blender/ are left out where there is no bpy."""

from importlib import import_module
from importlib.util import find_spec

import pytest
import warp as wp

from voxelsmith.backend import cache

if find_spec("bpy"):
    import_module("bpy")  # Before Open3D, whose older TBB would keep it from loading.
else:
    collect_ignore = ["blender"]


@pytest.fixture(params=["cpu", *map(str, wp.get_cuda_devices()[:1])])
def device(request):
    return request.param


@pytest.fixture(autouse=True)
def empty_cache():
    cache.clear()
