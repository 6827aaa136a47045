"""What a recipe can end in. Each docstring is a tooltip."""

from dataclasses import dataclass
from typing import Any, ClassVar, get_args

from .lengths import Length
from .settings import setting


@dataclass(frozen=True)
class MeshOutput:
    """Make a closed mesh"""

    name: ClassVar[str] = "mesh"
    sharp: bool = setting(False, "Put vertices on sharp edges and corners, which are otherwise rounded")
    tolerance: Length = setting(
        Length(0, "vx"), "Use fewer, larger faces that stray no farther than this. Zero gives even quads", minimum=0
    )
    max_faces: int = setting(
        0, "Use no more faces than this, straying past the tolerance if need be. Zero sets no limit", minimum=0
    )
    attributes: bool = setting(True, "Keep the materials, UV maps, colors, weights and other attributes of the sources")
    part_face_sets: bool = setting(False, "Give each connected part of the sources a face set of its own")
    keep_source: bool = setting(False, "Keep the faces of the sources wherever the surface did not change")
    thickness: bool = setting(False, "Store the thickness of the wall at each vertex, as the attribute thickness")


@dataclass(frozen=True)
class VolumeOutput:
    """Make a level set volume"""

    name: ClassVar[str] = "volume"
    fog: bool = setting(False, "Also write a density, so that the volume renders as fog")
    falloff: Length = setting(
        Length(0, "vx"), "Let the fog's density rise to one over this depth. Zero uses the width of the band", minimum=0
    )
    attributes: bool = setting(
        False, "Also write the color, the velocity and other float and vector attributes as grids"
    )


@dataclass(frozen=True)
class BlocksOutput:
    """Make a cube for each voxel, without the faces between them"""

    name: ClassVar[str] = "blocks"
    attributes: bool = setting(True, "Give each cube the material and color of the nearest source")


@dataclass(frozen=True)
class PointsOutput:
    """Make a vertex for each voxel"""

    name: ClassVar[str] = "points"
    attributes: bool = setting(True, "Give each vertex the colors and other attributes of the nearest source")
    average: bool = setting(
        False, "Where the sources are only points and there are no steps, use the mean of those in each voxel"
    )


AnyOutput = MeshOutput | VolumeOutput | BlocksOutput | PointsOutput
OUTPUTS: dict[str, Any] = {output.name: output for output in get_args(AnyOutput)}
