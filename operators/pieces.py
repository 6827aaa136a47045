"""Make objects of the pieces of a mesh."""

import bpy

from ..backend.errors import VoxelsmithError
from ..scene.stack import stack
from .job import require


class VOXELSMITH_OT_separate_pieces(bpy.types.Operator):
    """Make an object of each loose piece, with the cavities in it, and hide the whole"""

    bl_idname = "voxelsmith.separate_pieces"
    bl_label = "Separate Pieces"
    bl_options = {"REGISTER", "UNDO"}

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        active = context.view_layer.objects.active
        is_mesh = active and active.type == "MESH" and active.mode == "OBJECT" and active.data.polygons
        return require(cls, is_mesh, "The active object is not a mesh with faces in object mode")

    def execute(self, context: bpy.types.Context) -> set[str]:
        from ..scene.jobs import plans
        from ..scene.printing.pieces import separate

        whole = context.view_layer.objects.active
        try:
            if stack.is_editable(whole) and plans.is_behind(whole):
                plans.update_now(whole)
            meshes = separate(whole)
        except VoxelsmithError as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        for each in list(context.view_layer.objects.selected):
            each.select_set(False)
        home = next((each for each in whole.users_collection if not each.library), context.scene.collection)
        for number, mesh in reversed(list(enumerate(meshes, 1))):
            piece = whole.copy()  # With its transform, modifiers and the materials that are linked to it.
            piece.property_unset("voxelsmith")
            piece.data = mesh
            piece.name = mesh.name = f"{whole.name} Piece {number}"
            home.objects.link(piece)
            piece.select_set(True)
            context.view_layer.objects.active = piece
        whole.hide_set(True)
        whole.hide_render = True
        self.report({"INFO"}, f"Separated {len(meshes):,} pieces")
        return {"FINISHED"}
