"""Give sources that move or deform a `velocity`, from where their vertices are in the frames before and after."""

from collections.abc import Callable
from dataclasses import replace

import bpy
import numpy as np

from ...backend.geometry.attributes import VELOCITY, Attribute
from ...backend.geometry.geometry import Geometry
from ...backend.recipe.operands import Named
from ...backend.recipe.outputs import VolumeOutput
from ...backend.recipe.recipe import Recipe
from ..data import timeline
from ..stack import stack
from ..stack.motion import has_uncached_simulation


def wants_velocity(recipe: Recipe, result: bpy.types.Object | None = None) -> bool:
    """Tell whether an output has a use for it: a volume's grid, a mesh's motion blur, or passing it on to either."""
    if not getattr(recipe.output, "attributes", False):
        return False
    if isinstance(recipe.output, VolumeOutput) or bpy.context.scene.render.use_motion_blur:
        return True
    others = (each for each in bpy.context.scene.objects if stack.is_current(each)) if result else ()
    volumes = (each for each in others if each.type == "VOLUME" and wants_velocity(stack.recipe_of(each)))
    return any(result in stack.upstream_of(each) for each in volumes)


def with_velocities(found: dict[Named, Geometry], read: Callable[[], dict[Named, Geometry]]) -> dict[Named, Geometry]:
    """Add velocities in scene units per second. `read` returns the same objects at the scene's frame, in fixed axes.

    The steps are whole frames, since a simulation would cache a shorter one and then take another course.
    """
    scene = bpy.context.scene
    if any(map(has_uncached_simulation, bpy.data.objects)):  # Any visit would throw it off its course.
        return found
    frame, subframe = scene.frame_current, scene.frame_subframe
    ends = {1: scene.frame_end, -1: scene.frame_start}  # Forward first: a simulation steps only to the next frame.
    steps = [step for step, end in ends.items() if frame != end] or list(ends)
    around = {}
    with timeline.returning():
        for step in steps:
            timeline.visit(frame + step, subframe)
            around[step * scene.render.fps_base / scene.render.fps] = read()
    return {
        name: _with_velocity(geometry, {seconds: each[name] for seconds, each in around.items()})
        for name, geometry in found.items()
    }


def _with_velocity(now: Geometry, around: dict[float, Geometry]) -> Geometry:
    """Vertices are matched by number, so a frame with other faces or other counts says nothing."""
    if now.clouds:
        alike = {seconds: each.clouds for seconds, each in around.items() if len(each.clouds) == len(now.clouds)}
        clouds = (
            _with_velocity(cloud, {seconds: each[index] for seconds, each in alike.items()})
            for index, cloud in enumerate(now.clouds)
        )
        now = replace(now, clouds=tuple(clouds))
    own = now.attributes.by_name.get(VELOCITY)
    if own and ((own.domain, own.kind) != ("POINT", "FLOAT_VECTOR") or own.values.any(axis=1).all()):
        return now
    with np.errstate(invalid="ignore"):  # Positions that are not finite are reported later.
        slopes = [
            (each.vertices - now.vertices) / seconds
            for seconds, each in around.items()
            if each.vertices.shape == now.vertices.shape and np.array_equal(each.faces, now.faces)
        ]
        values = np.nan_to_num(sum(slopes) / max(len(slopes), 1), posinf=0, neginf=0).astype(np.float32)
    if not values.any():
        return now
    if own:  # Joining has given zeros to the objects that had none.
        values = np.where(own.values.any(axis=1, keepdims=True), own.values, values)
    by_name = now.attributes.by_name | {VELOCITY: Attribute("POINT", "FLOAT_VECTOR", values)}
    return replace(now, attributes=replace(now.attributes, by_name=by_name))
