"""Extend the sources' attributes through space: each place takes the values of its nearest *site*.

The sites are an isosurface's crossings, and the points of the clouds that it was made from, however deep they lie.
"""

from dataclasses import dataclass, replace

import numpy as np
import warp as wp

from ...kernels.core.arrays import empty, read_back, reinterpreted, upload
from ...kernels.distance.points import measure_points
from ...kernels.grid.crossings import place_crossings
from ...kernels.output.surface_points import project_points
from ...kernels.output.wedges import Wedges
from ..convert.from_points import indexed_points
from ..convert.particles import OuterPoints
from ..errors import VoxelsmithError
from ..geometry.attributes import COLOR, Attribute
from ..geometry.geometry import Geometry
from ..isosurface.isosurface import Isosurface
from ..isosurface.point_sets import PointSet
from ..isosurface.provenance import SourceFaces
from ..runtime.budget import require_bytes
from ..runtime.memory_model import CHANNEL_BYTES, POINT_BYTES
from .transfer import AttributeTransfer

_ANYWHERE = 1e8  # A reach, in voxels.
_CHANNELS = {"FLOAT": 1, "FLOAT_VECTOR": 3, "FLOAT_COLOR": 3, "BYTE_COLOR": 3}  # A grid has no room for alpha.


@dataclass(frozen=True)
class Sites:
    points: PointSet
    values: dict[str, np.ndarray]  # [site] or [site, 3].
    colours: frozenset[str]  # Those of the values that are colors.

    @staticmethod
    def of(surface: Isosurface) -> "Sites | None":
        """Return the sites with all float, vector and color attributes, or None if there is no such attribute."""
        if not (sources := surface.history.sources.values()):
            return None
        device, transfer = surface.device, AttributeTransfer(surface, True, False)
        wanted = {
            name: each
            for name, each in transfer.attributes.by_name.items()
            if each.kind in _CHANNELS and name[0] != "."
        }
        if not wanted:
            return None
        clouds = [(_cloud_of(each), each.lattice) for each in sources if each.is_cloud]
        clouds = [(cloud, lattice) for cloud, lattice in clouds if not cloud.attributes.is_uniform]
        count = surface.faces + sum(len(cloud.vertices) for cloud, _ in clouds)
        channels = sum(_CHANNELS[each.kind] for each in wanted.values())
        require_bytes(count * (POINT_BYTES + CHANNEL_BYTES * channels), device, "Extending the attributes")

        crossings = place_crossings(surface.crossings)[0]
        transfer.attributes = replace(transfer.attributes, by_name=wanted)
        nearest = project_points(transfer.source, upload(transfer.triangles.copy(), wp.int32, device), crossings)
        every = upload(np.arange(surface.faces), wp.int32, device)
        on_surface = transfer.apply(read_back(nearest.triangles), Wedges(nearest, every, every)).by_name
        places = [read_back(crossings), *(lattice.to_voxels(cloud.vertices) for cloud, lattice in clouds)]
        points, order = indexed_points(np.concatenate(places, dtype=np.float32), device)

        colours = [name for name, each in wanted.items() if "COLOR" in each.kind]
        main = COLOR if COLOR in wanted else min(colours, key=lambda name: not wanted[name].is_default, default=COLOR)
        values = {}
        for name, attribute in on_surface.items():
            width = _CHANNELS[attribute.kind]
            parts = [attribute.values, *(_values_in(cloud, name, attribute) for cloud, _ in clouds)]
            rows = [
                np.broadcast_to(part[:, :width], (len(own), width)) for part, own in zip(parts, places, strict=True)
            ]
            if not np.isfinite(joined := np.concatenate(rows, dtype=np.float32)).all():
                raise VoxelsmithError(f"The attribute {name!r} has values that are not finite numbers")
            values[COLOR if name == main else name] = (joined[:, 0] if width == 1 else joined).take(order, axis=0)
        return Sites(points, values, frozenset({COLOR, *colours}))

    def nearest_in(self, coords: wp.array) -> np.ndarray:
        """Return [leaf, sample]: the nearest site, for the leaves at `coords`."""
        # Measuring copies a weight from each sample's nearest point, bit for bit, so that can be its number.
        numbers = reinterpreted(upload(np.arange(len(self.points.bvh.points)), wp.int32, coords.device), wp.float32)
        carried = empty((len(coords), 512), wp.int32, coords.device)
        measure_points(self.points.bvh, coords, None, _ANYWHERE, disc=0, weights=numbers, carried=carried)
        return read_back(carried)


def _cloud_of(source: SourceFaces) -> Geometry:
    return source.cloud if isinstance(source, OuterPoints) else source.geometry


def _values_in(cloud: Geometry, name: str, like: Attribute) -> np.ndarray:
    """Return a cloud's rows of an attribute, or the one that joining gives to sources without it."""
    is_colour, own = "COLOR" in like.kind, cloud.attributes.by_name
    found = next((each for each in own.values() if each.is_default and like.is_default), own.get(name))
    if found and (found.kind == like.kind or (is_colour and "COLOR" in found.kind)):
        return found.values
    return np.full((1, 3), is_colour, np.float32)
