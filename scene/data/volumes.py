"""Fill the Volume data of a result."""

from pathlib import Path

import bpy

from .volume_files import point_at

_VOLUME_CODE = int.from_bytes(b"VO", "little")
_OPTICAL_DEPTH = 12  # Across the longest side, so that a fog of any size looks like a cloud.


def fill_volume(volume: bpy.types.Volume, path: Path) -> None:
    """Show the file at `path`."""
    if volume.packed_file:
        bpy.ops.file.unpack_item(method="USE_ORIGINAL", id_name=volume.name, id_type=_VOLUME_CODE)
    point_at(volume, path)


def shade_as_fog(volume: bpy.types.Volume, fog_size: float) -> None:
    """Give a volume without a material one that suits its size."""
    from ...backend.geometry.attributes import COLOR  # Late, since it loads NumPy.

    if not volume.materials:
        volume.display.density = _OPTICAL_DEPTH / fog_size
        volume.velocity_unit = "SECOND"
        material = bpy.data.materials.new("Fog")
        if material.node_tree is None:
            material.use_nodes = True
        nodes = material.node_tree.nodes
        nodes.clear()
        shader, output = nodes.new("ShaderNodeVolumePrincipled"), nodes.new("ShaderNodeOutputMaterial")
        shader.inputs["Density"].default_value, shader.inputs["Color"].default_value = (
            volume.display.density,
            (0.9, 0.9, 0.9, 1),
        )
        shader.inputs["Color Attribute"].default_value = COLOR  # Without that grid it counts as white.
        output.location.x = 300
        material.node_tree.links.new(shader.outputs[0], output.inputs["Volume"])
        volume.materials.append(material)
