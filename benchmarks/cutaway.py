"""Draw meshes with their near third cut away. The inside of a solid shows orange, and the backs of a source blue."""

from pathlib import Path

import numpy as np
import warp as wp
from likeness import Mesh, indexed, is_outside

_WIDTH, _HEIGHT = 720, 400  # Over twice the size shown, for smooth edges.
_CUT_SHARE = 0.3


@wp.kernel(enable_backward=False)
def _shade_kernel(mesh: wp.uint64, is_solid: bool, way: wp.vec3, starts: wp.array[wp.vec3], colors: wp.array[wp.vec3]):
    start = starts[wp.tid()]
    hit, color = wp.mesh_query_ray(mesh, start, way, 1e9), wp.vec3(1.0)
    if hit.result:
        light = 0.3 + 0.7 * wp.abs(wp.dot(hit.normal, wp.normalize(way + wp.vec3(0.2, 0.3, -0.4))))
        color = wp.where(hit.sign > 0.0 or is_solid, wp.vec3(0.8), wp.vec3(0.45, 0.6, 0.95)) * light
        if is_solid and not is_outside(mesh, start):
            color = wp.vec3(0.95, 0.55, 0.15)
    colors[wp.tid()] = color


def _cutaway(mesh: Mesh, source: Mesh, is_solid: bool) -> np.ndarray:
    """Cut along the source's longest principal axis and the Z axis, and look at the cut from aside and above."""
    if len(mesh[1]) == 0:
        return np.ones((_HEIGHT, _WIDTH, 3))
    points = source[0].astype(float)
    along = np.append(np.linalg.svd((points - points.mean(axis=0))[:, :2], full_matrices=False)[2][0], 0)
    normal = np.cross((0, 0, 1), along)
    way = normal + 0.45 * along - (0, 0, 0.35)
    right = np.cross(way, (0, 0, 1))
    right, way, up = axes = np.array([each / np.linalg.norm(each) for each in (right, way, np.cross(right, way))])
    depths = points @ normal
    cut = depths.min() + _CUT_SHARE * np.ptp(depths)
    shown = (points + np.outer((cut - depths).clip(0), normal)) @ axes.T
    pixel = 1.05 * (np.ptp(shown, axis=0)[::2] / (_WIDTH, _HEIGHT)).max()
    middle = (shown.min(axis=0) + shown.max(axis=0)) / 2 @ axes
    tree = indexed(mesh, middle, pixel)
    rows, columns = np.indices((_HEIGHT, _WIDTH)).reshape(2, -1, 1)
    places = (columns - _WIDTH / 2) * right - (rows - _HEIGHT / 2) * up
    places += np.outer(((cut - middle @ normal) / pixel - places @ normal) / (way @ normal), way)
    starts = wp.array(places, wp.vec3, device="cpu")
    colors = wp.empty_like(starts)
    wp.launch(_shade_kernel, len(starts), [tree.id, is_solid, wp.vec3(*way), starts, colors], device="cpu")
    return colors.numpy().reshape(_HEIGHT, _WIDTH, 3)


def save_cutaways(rows: list[dict[str, Mesh]], path: Path) -> None:
    """Draw a row for each model: its source, and then the solids made from it, under their names."""
    from matplotlib.figure import Figure

    figure = Figure((len(rows[0]) * _WIDTH / 240, len(rows) * _HEIGHT / 240 + 0.3), layout="constrained")
    for row, panes in zip(rows, figure.subplots(len(rows), len(rows[0]), squeeze=False), strict=True):
        source = next(iter(row.values()))
        for (name, mesh), pane in zip(row.items(), panes, strict=True):
            pane.imshow(_cutaway(mesh, source, mesh is not source))
            pane.set_axis_off()
            pane.set_title(name if row is rows[0] else "")
    figure.savefig(path, dpi=100)
