"""Draw over the viewport, and change no data: the walls' thickness with its legend, a section's caps, and findings."""

from functools import cache
from typing import Any

import blf
import bpy
import gpu
import numpy as np
from gpu_extras.batch import batch_for_shader
from mathutils import Matrix, Vector

from ...backend.printing.findings import SLACK, rounded
from . import latest, section
from .size import mm_per_unit

_THIN = 0.85, 0.1, 0.1
_RAMP = (
    (1.0, 0.85, 0.2),
    (0.35, 0.75, 0.35),
    (0.15, 0.6, 0.75),
    (0.25, 0.3, 0.75),
)  # At 1, 2, 4 and 8 least thicknesses.
_CAP_COLOR = 0.95, 0.8, 0.65, 1.0
_MARK_COLOR = 1.0, 0.1, 0.7
_LIFT = 1e-3  # Of the viewing distance: how far the colors lie before the object's own faces.
_DEPTH_STEPS = 2**-20  # And a few steps of the depth buffer, which are coarse far from the near clipping plane.
_LEAST_MM = 0.1  # Stands for a least thickness of zero, which has no multiples.

_VERTEX_SOURCE = """
void main() {
    at = position;
    thickness = value;
    gl_Position = projection * vec4(position, 1.0);
}"""
_FRAGMENT_SOURCE = f"""
void main() {{
    float light = 0.45 + 0.55 * abs(dot(normalize(cross(dFdx(at), dFdy(at))), toward));
    if (dot(plane, vec4(at, 1.0)) < 0.0) discard;
    float doublings = log2(max(thickness / least, 1e-6));
    vec3 tint = thickness < {SLACK} * least ? vec3{_THIN} : vec3{_RAMP[0]};
    tint = mix(tint, vec3{_RAMP[1]}, clamp(doublings, 0.0, 1.0));
    tint = mix(tint, vec3{_RAMP[2]}, clamp(doublings - 1.0, 0.0, 1.0));
    tint = mix(tint, vec3{_RAMP[3]}, clamp(doublings - 2.0, 0.0, 1.0));
    color = vec4(pow(tint * light, vec3(2.2)), 1.0);
}}"""

_handles: list[Any] = []
_batches: dict[str, tuple[np.ndarray, gpu.types.GPUBatch]] = {}  # Each with the array that it was made from.


def start() -> None:
    if not (_handles or bpy.app.background):
        add = bpy.types.SpaceView3D.draw_handler_add
        _handles.extend(
            add(draw, (), "WINDOW", stage) for draw, stage in ((_draw, "POST_VIEW"), (_legend, "POST_PIXEL"))
        )


def stop() -> None:
    while _handles:
        bpy.types.SpaceView3D.draw_handler_remove(_handles.pop(), "WINDOW")
    _batches.clear()
    _wall_shader.cache_clear()


@cache
def _wall_shader() -> gpu.types.GPUShader:
    passed = gpu.types.GPUStageInterfaceInfo("voxelsmith_walls")
    passed.smooth("VEC3", "at")
    passed.smooth("FLOAT", "thickness")
    info = gpu.types.GPUShaderCreateInfo()
    for kind, name in (("MAT4", "projection"), ("VEC4", "plane"), ("VEC3", "toward"), ("FLOAT", "least")):
        info.push_constant(kind, name)
    info.vertex_in(0, "VEC3", "position")
    info.vertex_in(1, "FLOAT", "value")
    info.vertex_out(passed)
    info.fragment_out(0, "VEC4", "color")
    info.vertex_source(_VERTEX_SOURCE)
    info.fragment_source(_FRAGMENT_SOURCE)
    return gpu.shader.create_from_info(info)


def _draw() -> None:
    context, shown, earlier = bpy.context, latest.get(), dict(_batches)
    _batches.clear()  # What is not drawn now is freed.

    def batch(name: str, source: np.ndarray, make: Any) -> gpu.types.GPUBatch:
        _batches[name] = earlier[name] if name in earlier and earlier[name][0] is source else (source, make())
        return _batches[name][1]

    is_cut = section.is_clipped(context.region_data) and context.space_data.shading.type in ("SOLID", "WIREFRAME")
    gpu.state.depth_test_set("LESS_EQUAL")
    gpu.state.depth_mask_set(True)
    if shown and (walls := shown.walls):
        shader = _bound_wall_shader(context, shown, is_cut)

        def colored() -> gpu.types.GPUBatch:
            values = {"position": _floats(walls.positions), "value": walls.thickness.clip(max=1e9)}
            return batch_for_shader(shader, "TRIS", values, indices=np.ascontiguousarray(walls.triangles))

        batch("walls", walls.triangles, colored).draw(shader)
    flat = gpu.shader.from_builtin("UNIFORM_COLOR")
    if (caps := section.caps) is not None and len(caps) and is_cut:
        flat.uniform_float("color", _CAP_COLOR)
        batch("caps", caps, lambda: batch_for_shader(flat, "TRIS", {"pos": _floats(caps)})).draw(flat)
    gpu.state.depth_mask_set(False)
    gpu.state.depth_test_set("NONE")  # Most findings lie inside, or behind.
    if shown and shown.marked and latest.current(context.scene):
        marks = shown.check.findings[shown.marked].marks
        shader, kind = _bound_mark_shader(context, is_lines=marks.shape[1] == 2)
        gpu.state.blend_set("ALPHA")
        batch("marks", marks, lambda: batch_for_shader(shader, kind, {"pos": _floats(shown.to_world(marks))})).draw(
            shader
        )
        gpu.state.blend_set("NONE")


def _floats(points: np.ndarray) -> Any:
    return np.ascontiguousarray(points, np.float32).reshape(-1, 3)


def _least_mm(scene: bpy.types.Scene) -> float:
    return scene.voxelsmith_print.min_thickness or _LEAST_MM


def _bound_wall_shader(context: bpy.types.Context, shown: latest.Latest, is_cut: bool) -> gpu.types.GPUShader:
    shader, view = _wall_shader(), context.region_data
    to_world = Matrix.Translation(shown.origin.tolist()) @ Matrix.Scale(1 / shown.mm_per_unit, 4)
    forward = Matrix.Translation((0, 0, _LIFT * view.view_distance))
    lift = Matrix.Scale(1 - _LIFT, 4) if view.is_perspective else forward
    shader.bind()
    shader.uniform_float(
        "projection",
        Matrix.Translation((0, 0, -_DEPTH_STEPS)) @ view.window_matrix @ lift @ view.view_matrix @ to_world,
    )
    shader.uniform_float("plane", Vector(view.clip_planes[0][:]) @ to_world if is_cut else (0, 0, 0, 1))
    shader.uniform_float("toward", view.view_rotation @ Vector((0, 0, 1)))
    shader.uniform_float("least", _least_mm(context.scene) * shown.mm_per_unit / mm_per_unit(context.scene))
    return shader


def _bound_mark_shader(context: bpy.types.Context, is_lines: bool) -> tuple[gpu.types.GPUShader, str]:
    shader = gpu.shader.from_builtin("POLYLINE_UNIFORM_COLOR" if is_lines else "UNIFORM_COLOR")
    shader.uniform_float("color", (*_MARK_COLOR, 1 if is_lines else 0.35))
    if is_lines:
        shader.uniform_float("viewportSize", gpu.state.viewport_get()[2:])
        shader.uniform_float("lineWidth", 3 * context.preferences.system.ui_scale)
    return shader, "LINES" if is_lines else "TRIS"


def _legend() -> None:
    if not ((shown := latest.get()) and shown.walls):
        return
    context = bpy.context
    unit = 20 * context.preferences.system.ui_scale
    left, right, bottom = 4 * unit, 5 * unit, 3 * unit  # Clear of the toolbar, and of a closed redo panel.
    stops = [(0, _THIN), (1, _THIN), *((1 + 2 * at, each) for at, each in enumerate(_RAMP))]
    corners = [(x, bottom + at * unit, 0) for at, _ in stops for x in (left, right)]
    shader = gpu.shader.from_builtin("SMOOTH_COLOR")
    colors = [(*each, 1) for _, each in stops for _ in range(2)]
    batch_for_shader(shader, "TRI_STRIP", {"pos": corners, "color": colors}).draw(shader)
    labels = [(right + unit / 3, at, f"{rounded(_least_mm(context.scene) * 2 ** (at // 2))} mm") for at, _ in stops[2:]]
    blf.size(0, 0.6 * unit)
    blf.color(0, *context.preferences.themes[0].view_3d.space.text_hi[:], 1)
    for x, at, text in (*labels, (left, stops[-1][0] + 1, "Wall Thickness")):
        blf.position(0, x, bottom + (at - 0.2) * unit, 0)
        blf.draw(0, text)
