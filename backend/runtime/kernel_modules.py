"""The modules of kernels, in the order in which they are worth compiling."""

import re
from functools import cache
from importlib import import_module
from pathlib import Path

import warp as wp

PACKAGE = __name__.rsplit(".", 3)[0]
ROOT = Path(__file__).parents[2]
# What a Remesh of an open model with materials, UVs and sharp edges launches: first what all do, in order.
_USUAL = """
    mesh.triangulate mesh.measures mesh.connectivity mesh.corners mesh.weld mesh.excerpts mesh.sectors mesh.components
    mesh.vertices spatial.fixed_point spatial.bins grid.grid
    voxelize.partition.links voxelize.partition.sight voxelize.partition.min_cut voxelize.scan_convert grid.crossings
    grid.band grid.cell_masks voxelize.thin.pieces voxelize.thin.suspects voxelize.thin.centring voxelize.thin.middles
    distance.triangles voxelize.thin.sheath voxelize.specks filters.air_spans contour.dual_mesh contour.half_edges
    distance.provenance contour.flood output.wedges output.surface_points distance.hermite output.sharpen
    output.tangles voxelize.partition.refine voxelize.partition.barriers spatial.boxes grid.topology mesh.rays
    mesh.fairing voxelize.thin.fused spatial.point_bvh distance.points
"""
_ON_HOST = re.compile(r"_on_host\(")
_ON_DEVICE = re.compile(r"\b(launch|launch_atomic|launch_slabs|collect)\(")

Unit = tuple[str, str]  # A module's name below `kernels`, and the device to compile it for.


def usual_units(device: str) -> list[Unit]:
    return _units([name for name in _USUAL.split() if name in _sources()], device)


def other_units(device: str) -> list[Unit]:
    return _units([name for name in _sources() if name not in _USUAL.split()], device)


def unit_of(module: wp.Module, device: wp.Device) -> Unit:
    return module.name.removeprefix(f"{PACKAGE}.kernels."), device.alias


def imported(unit: Unit) -> tuple[wp.Module, wp.Device]:
    return wp.get_module(import_module(f"{PACKAGE}.kernels.{unit[0]}").__name__), wp.get_device(unit[1])


def _units(names: list[str], device: str) -> list[Unit]:
    """Beside a GPU, small jobs still run on the CPU, so its kernels come first."""
    texts = _sources()
    on_device = [name for name in names if _ON_DEVICE.search(texts[name]) or not _ON_HOST.search(texts[name])]
    return list(dict.fromkeys([*((name, "cpu") for name in names), *((name, device) for name in on_device)]))


@cache
def _sources() -> dict[str, str]:
    """Return the text of each file that has kernels. Importing them all takes a hundred times as long."""
    texts = {path: path.read_text("utf-8") for path in sorted((ROOT / "kernels").rglob("*.py"))}
    return {
        ".".join(path.relative_to(ROOT / "kernels").with_suffix("").parts).removesuffix(".__init__"): text
        for path, text in texts.items()
        if "@wp.kernel" in text
    }
