"""Choose where a command that runs kernels itself keeps them."""

import warp as wp

from ..scene.preferences import kernel_cache


def share_kernel_cache() -> None:
    """Use the add-on's compiled kernels, since an extension may write only under its own folder."""
    wp.config.kernel_cache_dir = wp.config.kernel_cache_dir or kernel_cache()
