"""A disk that fills up."""

import os
from contextlib import ExitStack, contextmanager

import pytest


@contextmanager
def room_for(size):
    """Make every write fail past `size` bytes of its file, in Python and in C alike."""
    resource = pytest.importorskip("resource", reason="Windows cannot limit the size of files")
    with ExitStack() as undo:
        undo.callback(os.close, nowhere := os.open(os.devnull, os.O_WRONLY))
        for stream in (1, 2):  # pytest keeps these in files, and Blender aborts if it cannot print.
            undo.callback(os.close, kept := os.dup(stream))
            undo.callback(os.dup2, kept, stream)
            os.dup2(nowhere, stream)
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        undo.callback(resource.setrlimit, resource.RLIMIT_FSIZE, limits)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        yield
