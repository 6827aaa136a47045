"""Fixtures for all tests. Those under blender/ are left out where there is no bpy."""

from importlib.util import find_spec

import pytest
import warp as wp

from voxelsmith.backend import cache

collect_ignore = [] if find_spec("bpy") else ["blender"]


@pytest.fixture(params=["cpu", *map(str, wp.get_cuda_devices()[:1])])
def device(request):
    return request.param


@pytest.fixture(autouse=True)
def empty_cache():
    cache.clear()
