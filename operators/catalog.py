"""What steps and presets are called in the interface, and how menus group them. Recipes keep their own names."""

from typing import NamedTuple

from ..backend.recipe.settings import title_of
from ..backend.recipe.steps import STEPS, Step
from ..scene.stack.properties import step_title


class Entry(NamedTuple):
    """An item of Add Step. Its `hint` has other words to find it by, and a `variant` starts from other settings."""

    type: str
    icon: str
    hint: str = ""
    variant: str = "none"

    @property
    def title(self) -> str:
        return step_title(self.type) if self.variant == "none" else title_of(self.variant)

    @property
    def text(self) -> str:
        return f"{self.title} ({self.hint})" if self.hint else self.title


_STEP_GROUPS = {
    "Shape": (
        Entry("offset", "MOD_THICKNESS", "Grow, Shrink"),
        Entry("smooth", "MOD_SMOOTH"),
        Entry("open", "MOD_BEVEL", "Open"),
        Entry("close", "INVERSESQUARECURVE", "Close"),
        Entry("displace", "MOD_DISPLACE", "Noise"),
        Entry("offset", "OUTLINER_OB_FONT", variant="emboss"),
        Entry("offset", "OUTLINER_DATA_FONT", variant="engrave"),
    ),
    "Combine": (
        Entry("union", "SELECT_EXTEND", "Join"),
        Entry("difference", "SELECT_SUBTRACT", "Cut"),
        Entry("intersection", "SELECT_INTERSECT"),
        Entry("difference", "MESH_PLANE", variant="flat_cut"),
    ),
    "Repair & Print": (
        Entry("fill_cavities", "SNAP_FACE"),
        Entry("remove_islands", "STICKY_UVS_DISABLE"),
        Entry("thicken", "MOD_SOLIDIFY", "Solidify"),
        Entry("hollow", "MESH_CIRCLE"),
        Entry("extrude", "TRIA_DOWN_BAR", "Flat Base"),
        Entry("split", "MOD_EXPLODE", "Pegs"),
    ),
    "Voxels": (
        Entry("dilate_voxels", "FULLSCREEN_ENTER"),
        Entry("erode_voxels", "FULLSCREEN_EXIT"),
        Entry("open_voxels", "MOD_DECIM"),
        Entry("close_voxels", "MOD_REMESH"),
        Entry("surface_voxels", "MOD_WIREFRAME"),
        Entry("fill_orthographic", "VIEW_ORTHO"),
        Entry("redistance", "VOLUME_DATA"),
    ),
}
VARIANTS = {
    "none": "Start from the usual settings",
    "flat_cut": "Cut away all below a plane that can be moved and turned",
    "emboss": "Raise the surface inside an extruded text or another object, or under a vertex group",
    "engrave": "Sink the surface inside an extruded text or another object, or under a vertex group",
}
PRESET_GROUPS = {
    "Model": {
        "remesh": "Make one closed mesh, with the usual settings",
        "sculpt": "Make a lightly smoothed base without inner shells",
        "fuse_kitbash": "Make one body with filleted seams",
        "hard_surface": "Keep sharp edges, with few faces on flat walls",
    },
    "Repair & Print": {
        "repair_scan": "Close every hole and remove crumbs, and keep the rest of the faces",
        "print_solid": "Make a filled solid whose thin parts are thickened",
        "resin_hollow": "Make a shell that drains at its lowest point",
    },
    "Games": {
        "game_proxy": "Make one filled body of at most 5,000 triangles",
        "shrinkwrap_proxy": "Wrap the model in a coarse, smooth hull",
        "blocks": "Rebuild the model from cubes in its colors",
    },
    "Effects": {
        "volume": "Make a level set, without fog",
        "cloud": "Make a billowing fog in the shape of the model",
        "liquid": "Make a smooth surface around particles",
    },
}


def step_groups() -> dict[str, tuple[Entry, ...]]:
    """Return the items of Add Step. A declared step that has no entry gets a plain one."""
    listed = {entry.type for entries in _STEP_GROUPS.values() for entry in entries}
    others = tuple(Entry(name, "MODIFIER") for name in STEPS if name not in listed)
    return _STEP_GROUPS | ({"Other": others} if others else {})


def entry_of(step: type[Step] | Step, variant: str = "none") -> Entry | None:
    entries = (entry for group in step_groups().values() for entry in group)
    return next((entry for entry in entries if (entry.type, entry.variant) == (step.name, variant)), None)
