"""A disk that fills up."""

from contextlib import contextmanager

import pytest


@contextmanager
def room_for(size):
    """Make every write fail past `size` bytes of its file, in Python and in C alike."""
    resource = pytest.importorskip("resource", reason="Windows cannot limit the size of files")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
