"""Read particle systems as point clouds."""

from collections.abc import Iterator

import bpy
import numpy as np

from ...backend.geometry.attributes import VELOCITY, Attribute, Attributes
from ...backend.geometry.geometry import Geometry
from .bulk import read_values


def particle_clouds(evaluated: bpy.types.Object, with_attributes: bool) -> Iterator[Geometry]:
    """Yield the particles that an object shows as halos, in world space. Those shown as objects are instances."""
    for modifier in evaluated.modifiers:
        if modifier.type != "PARTICLE_SYSTEM" or not modifier.show_viewport:
            continue
        settings, particles = modifier.particle_system.settings, modifier.particle_system.particles
        if settings.type != "EMITTER" or settings.render_type != "HALO":
            continue
        states = bpy.types.Particle.bl_rna.properties["alive_state"].enum_items
        wanted = {"ALIVE": True, "DYING": True, "UNBORN": settings.show_unborn, "DEAD": settings.use_dead}
        shown = [states[name].value for name, is_wanted in wanted.items() if is_wanted]
        is_shown = np.isin(read_values(particles, "alive_state", np.int32), shown)
        is_shown &= read_values(particles, "is_exist", bool)
        if not is_shown.any():
            yield Geometry(has_vanished=True)
            continue
        positions, velocities = (
            read_values(particles, each, np.float32, 3)[is_shown] for each in ("location", VELOCITY)
        )
        attributes = Attributes({VELOCITY: Attribute("POINT", "FLOAT_VECTOR", velocities)} if with_attributes else {})
        radii = read_values(particles, "size", np.float32)[is_shown]
        yield Geometry(clouds=(Geometry(positions, attributes=attributes, radii=radii),))
