"""Single passes over the corners of triangles. NumPy would first widen their indices, on one core."""

import numpy as np
import warp as wp

from ..core.launch import EXACT_OPTIONS, launch_on_host

wp.set_module_options(EXACT_OPTIONS)


@wp.kernel
def _mark_used_kernel(first: int, corners: wp.array[int], is_used: wp.array[bool]):
    """A thread owns a corner. Threads that share a vertex all write the same value."""
    is_used[corners[first + wp.tid()]] = True


@wp.kernel
def _renumber_kernel(first: int, corners: wp.array[int], numbers: wp.array[int], renumbered: wp.array[int]):
    """A thread owns a corner."""
    corner = first + wp.tid()
    renumbered[corner] = numbers[corners[corner]]


@wp.kernel
def _mark_collapsed_kernel(first: int, faces: wp.array[wp.vec3i], is_collapsed: wp.array[bool]):
    """A thread owns a face."""
    item = first + wp.tid()
    face = faces[item]
    is_collapsed[item] = face[0] == face[1] or face[1] == face[2] or face[2] == face[0]


def used_vertices(faces: np.ndarray, count: int) -> np.ndarray:
    """Return a mask of those of `count` vertices that some face uses."""
    is_used = np.zeros(count, bool)
    launch_on_host(_mark_used_kernel, faces.size, faces.ravel(), is_used, work=faces.size)
    return is_used


def renumbered(faces: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Return `numbers[faces]`."""
    result = np.empty(faces.shape, np.int32)
    launch_on_host(_renumber_kernel, faces.size, faces.ravel(), numbers, result.ravel(), work=faces.size)
    return result


def collapsed_faces(faces: np.ndarray) -> np.ndarray:
    """Return a mask of the triangles that name a vertex twice."""
    is_collapsed = np.empty(len(faces), bool)
    launch_on_host(_mark_collapsed_kernel, len(faces), faces, is_collapsed, work=faces.size)
    return is_collapsed


def without_loose_vertices(faces: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the mask of `used_vertices`, and the faces renumbered to index only those."""
    is_used = used_vertices(faces, count)
    return is_used, faces if is_used.all() else renumbered(faces, np.cumsum(is_used, dtype=np.int32) - 1)
