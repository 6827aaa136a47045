"""Paths outside the code page. Each test has a process of its own, since the C library's locale outlasts any one."""

import subprocess
import sys

import bpy
import pytest
from objects import add, read_file, run
from shapes import box
from test_cli import HIGH, LOW, assert_box, obj_text

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="only Windows has a code page")
NAME = "Größe 模型"


@pytest.mark.parametrize("suffix", [".usdc", ".usdz"])
def test_the_command_writes_and_reads_usd(tmp_path, suffix):
    source, result = tmp_path / "box.obj", tmp_path / NAME / f"{NAME}{suffix}"
    source.write_text(obj_text(box(LOW, HIGH)))
    for given, made in (source, result), (result, tmp_path / "box.stl"):
        subprocess.run(
            [sys.executable, "-m", "voxelsmith", "run", given, "-o", made, "--voxel-size", "0.04"], check=True
        )
    assert_box(read_file(tmp_path / "box.stl"))


def test_blender_shows_a_saved_volume_before_any_job_has_run(tmp_path):
    add(box(), NAME)
    run(0.2, output={"type": "volume"})
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "saved.blend"))
    code = f"""
import bpy, voxelsmith
voxelsmith.register()
bpy.ops.wm.open_mainfile(filepath={bpy.data.filepath!a})
grids = bpy.data.volumes[0].grids
assert not bpy.data.volumes[0].filepath.isascii()
assert grids.load(), grids.error_message
"""
    subprocess.run([sys.executable, "-c", code], check=True)
