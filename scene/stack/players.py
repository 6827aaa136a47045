"""Objects that play a bake: a volume by itself, and a mesh by being filled for each frame."""

import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

import bpy
import numpy as np

from ...backend.errors import VoxelsmithError
from ...backend.geometry.attributes import MATERIAL
from ...backend.geometry.meshes import OutputMesh
from ...backend.io.atomic import numbered
from ..data.attributes import same_tools, write_materials
from ..data.fill import fill_mesh
from ..data.fingerprints import UNKNOWN, fingerprint
from ..data.visibility import with_backgrounds
from ..data.volume_files import path_of
from ..files.mesh_frames import load_frame, save_frame
from . import results
from .stack import BAKE


def add_volume_player(name: str, path: Path, frames: range, is_relative: bool) -> bpy.types.Object:
    volume = _pointing_at(name, numbered(path, frames[0]), is_relative)
    volume.is_sequence = True
    volume.frame_start = frames[0]
    volume.frame_offset = frames[0] - 1
    volume.frame_duration = len(frames)
    return _linked(name, volume)


@dataclass
class MeshRecording:
    """Writes the frames of a mesh player, with the materials and shading of the `result` whose stack is baked."""

    path: Path
    result: bpy.types.Object | None
    materials: dict[str, int] = field(default_factory=dict)  # The slot of each, over all frames.
    origin: np.ndarray | None = None

    def add(self, frame: int, mesh: OutputMesh) -> None:
        if len(mesh.positions):
            self.origin = mesh.origin.astype(np.float32) if self.origin is None else self.origin
            mesh = results.as_shown_by(self.result, mesh) if self.result else mesh
            slots = [self.materials.setdefault(name, len(self.materials)) for name in mesh.attributes.materials]
            if indices := mesh.attributes.by_name.get(MATERIAL):
                renumbered = {MATERIAL: replace(indices, values=np.array(slots, np.int32)[indices.values])}
                mesh = replace(mesh, attributes=replace(mesh.attributes, by_name=mesh.attributes.by_name | renumbered))
            moved = np.add(mesh.positions, mesh.origin - self.origin, dtype=np.float32)
            mesh = replace(mesh, origin=self.origin, positions=moved)
        save_frame(mesh, numbered(self.path, frame))

    def add_player(self, name: str, frames: range, is_relative: bool) -> bpy.types.Object:
        mesh = bpy.data.meshes.new(name)
        write_materials(mesh, tuple(self.materials))
        # Blender keeps the path of a volume right through Save As, linking and Find Missing Files, and never opens it.
        files = _pointing_at(name, numbered(self.path, frames[0]), is_relative)
        mesh[BAKE] = {"files": files, "start": frames[0], "end": frames[-1], "checksum": ""}
        player = _linked(name, mesh)
        player.location = self.origin
        show_frame(bpy.context.scene)
        return player


def show_frame(scene: bpy.types.Scene) -> bool:
    """Fill the players of a scene for its frame, and tell whether any has changed. Those edited by hand stay."""
    has_changed = False
    for player in [each for each in bpy.data.objects if each.type == "MESH" and BAKE in each.data]:
        state = player.data[BAKE]
        if state.get("shown") == scene.frame_current or player.mode != "OBJECT" or _is_elsewhere(player, scene):
            continue
        if (found := fingerprint(player)) == UNKNOWN or found != state["checksum"]:
            continue
        try:
            _fill(player, scene.frame_current)
            state["shown"] = scene.frame_current
        except VoxelsmithError as error:  # Another frame's mesh would pass for this one's.
            print(f"Voxelsmith: {player.name!r}: {error}", file=sys.stderr)
            player.data.clear_geometry()
            state.pop("shown", None)
        state["checksum"] = fingerprint(player)
        has_changed = True
    return has_changed


def _is_elsewhere(player: bpy.types.Object, scene: bpy.types.Scene) -> bool:
    shown = with_backgrounds(scene)
    return len(bpy.data.scenes) > 1 and bool(homes := set(player.users_scene)) and homes.isdisjoint(shown)


def _fill(player: bpy.types.Object, frame: int) -> None:
    state = player.data[BAKE]
    if not state["start"] <= frame <= state["end"]:
        player.data.clear_geometry()
        return
    if not state.get("files"):
        raise VoxelsmithError("The volume that held the path of its files has been deleted")
    first = path_of(state["files"])
    mesh = load_frame(numbered(first.with_stem(first.stem.rpartition("_")[0]), frame))
    with same_tools(player):
        fill_mesh(player, mesh)


def _pointing_at(name: str, path: Path, is_relative: bool) -> bpy.types.Volume:
    volume = bpy.data.volumes.new(name)
    volume.filepath = bpy.path.relpath(str(path)) if is_relative else str(path)
    return volume


def _linked(name: str, data: bpy.types.ID) -> bpy.types.Object:
    player = bpy.data.objects.new(name, data)
    bpy.context.scene.collection.objects.link(player)
    return player
