"""Fill the Volume data of a result."""

from pathlib import Path

import bpy

from .volume_files import point_at

_VOLUME_CODE = int.from_bytes(b"VO", "little")
_VIEWING_DISTANCE = 5  # In sizes of a fog: how far its back is from a camera that frames it.
_OPTICAL_DEPTH = 12  # Across the longest side, so that a fog of any size looks like a cloud.


def fill_volume(volume: bpy.types.Volume, path: Path) -> None:
    """Show the file at `path`."""
    if volume.packed_file:
        bpy.ops.file.unpack_item(method="USE_ORIGINAL", id_name=volume.name, id_type=_VOLUME_CODE)
    before = [grid.name for grid in volume.grids] if volume.grids.load() else []
    point_at(volume, path)
    if volume.grids.load() and before != [grid.name for grid in volume.grids]:
        show_density(volume)


def show_density(volume: bpy.types.Volume) -> None:
    """Make the density the grid that the viewport draws. That is otherwise the first by name, such as the color."""
    if volume.grids.load():
        volume.grids.active_index = max(volume.grids.find("density"), 0)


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
        _bring_within_range(bpy.context.scene, fog_size)


def _bring_within_range(scene: bpy.types.Scene, fog_size: float) -> None:
    """Blender 4 starts with EEVEE's volumes cut off at 0.1 and 100 from the camera. Lift that if it may hide a fog."""
    eevee = scene.eevee
    is_chosen = any(
        getattr(eevee, name) != eevee.bl_rna.properties[name].default for name in ("volumetric_start", "volumetric_end")
    )
    fits = eevee.volumetric_start < fog_size < eevee.volumetric_end / _VIEWING_DISTANCE
    if not (is_chosen or fits or scene.library):
        eevee.use_volume_custom_range = False
