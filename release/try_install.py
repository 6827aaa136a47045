"""Install a zip offline, and use it. `build.py --try` runs this in an empty profile of a Blender that has no Warp."""

import os
import sys
from importlib.util import find_spec

import bpy

assert not find_spec("warp"), "Warp is installed already, so this would prove nothing"
assert not bpy.app.online_access
bpy.ops.extensions.package_install_files(filepath=sys.argv[-1], repo="user_default", enable_on_install=True)
bpy.ops.voxelsmith.run(recipe='{"voxel_size": 0.05}')
assert abs(bpy.context.object.voxelsmith.report["volume"] - 8) < 0.1
assert sys.modules["warp"].config.kernel_cache_dir.startswith(os.environ["BLENDER_USER_RESOURCES"])
print("The extension installs and runs")
