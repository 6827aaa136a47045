"""Cap the holes of each part, and tell parts with holes from parts that are sheets."""

from dataclasses import dataclass

import numpy as np

from ...kernels.mesh.connectivity import side_ends, trace_loops
from ...kernels.mesh.measures import Moments, moments
from ...kernels.mesh.spanning import LONGEST_LOOP, span_loops
from .cracks import unit
from .parts import Parts, directed_sides, number_pairs


@dataclass(frozen=True)
class Holes:
    """The caps of all loops of open edges, and what is known of each loop."""

    caps: np.ndarray
    cap_loops: np.ndarray
    parts: np.ndarray
    perimeters: np.ndarray
    sums: Moments
    # A solid's surface heads across its hole (+1), a box's wall meets it squarely (0), a hem flares away (-1).
    headings: np.ndarray  # The mean along the rim.
    flares: np.ndarray  # The share of the rim that flares.


def cap_holes(positions: np.ndarray, faces: np.ndarray, parts: Parts, sides: np.ndarray) -> Holes:
    """Close every part, given the `sides` that have no single mate."""
    starts, ends = directed_sides(faces, parts.signs, sides)
    owners = parts.labels[sides // 3]
    # A vertex is a separate node in each part, so that no loop strays from one part into another.
    nodes = number_pairs(np.tile(owners, 2), np.concatenate([starts, ends]))
    count = int(nodes.max(initial=-1)) + 1
    node_vertices = np.empty(count, np.int32)
    node_parts = np.empty(count, np.int32)
    node_vertices[nodes] = np.concatenate([starts, ends])
    node_parts[nodes] = np.tile(owners, 2)
    rims, lengths = trace_loops(*_cancel_opposites(*nodes.reshape(2, -1)), count)

    vertices = node_vertices[rims]
    firsts = np.cumsum(lengths) - lengths
    loops = np.repeat(np.arange(len(lengths)), lengths)
    following = np.arange(len(rims)) + 1
    following[firsts + lengths - 1] = firsts
    perimeters = np.bincount(loops, np.linalg.norm(positions[vertices[following]] - positions[vertices], axis=1))
    caps, cap_loops = _span(positions, vertices, lengths)
    sums = moments(positions, caps, cap_loops, len(lengths))

    along = positions[ends] - positions[starts]
    node_loops = np.full(count, -1)
    node_loops[rims] = loops
    on_rim = np.flatnonzero(node_loops[nodes[: len(sides)]] >= 0)
    side_loops = node_loops[nodes[on_rim]]
    weights = np.linalg.norm(along[on_rim], axis=1)
    normals = unit(np.cross(along, positions[side_ends(faces, sides, 2)] - positions[starts])[on_rim])
    headings = (normals * unit(sums.vector_area)[side_loops]).sum(axis=1)
    weights /= np.bincount(side_loops, weights).clip(1e-300)[side_loops]
    means = (np.bincount(side_loops, weights * values, len(lengths)) for values in (headings, headings < -0.75))
    return Holes(caps, cap_loops, node_parts[rims[firsts]], perimeters, sums, *means)


def _cancel_opposites(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    edges = number_pairs(np.minimum(starts, ends), np.maximum(starts, ends))
    net = np.bincount(edges, np.sign(ends - starts)).astype(int)
    lows, highs = np.empty_like(net), np.empty_like(net)
    lows[edges] = np.minimum(starts, ends)
    highs[edges] = np.maximum(starts, ends)
    return np.where(net > 0, lows, highs).repeat(abs(net)), np.where(net > 0, highs, lows).repeat(abs(net))


def _span(positions: np.ndarray, vertices: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Triangulate loops. A long one becomes a loop of evenly spread anchors, and the arcs between them."""
    caps = [np.empty((0, 3), np.int32)]
    cap_loops = [np.empty(0, np.int32)]
    loops = np.arange(len(lengths), dtype=np.int32)
    while len(lengths):
        firsts = np.cumsum(lengths) - lengths
        counts = np.minimum(lengths, LONGEST_LOOP)
        owners, ranks = _ranges(counts)
        anchors, stops = ((ranks + step) * lengths[owners] // counts[owners] for step in (0, 1))
        caps.append(span_loops(positions, vertices[firsts[owners] + anchors], counts))
        cap_loops.append(loops.repeat(counts - 2))
        is_arc = stops - anchors > 1
        owners, anchors, sizes = owners[is_arc], anchors[is_arc], (stops - anchors + 1)[is_arc]
        arcs, steps = _ranges(sizes)
        vertices = vertices[firsts[owners[arcs]] + (anchors[arcs] + steps) % lengths[owners[arcs]]]
        lengths = sizes
        loops = loops[owners]
    return np.concatenate(caps), np.concatenate(cap_loops)


def _ranges(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lay `range(count)` for each count end to end, and give each entry's range and value."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]


def find_sheets(holes: Holes, sums: Moments, volumes: np.ndarray) -> np.ndarray:
    """Tell for each part whether it is a sheet, given its sums and its volume once capped.

    It is a solid if its holes are small, if it is nearly round, if the rim of the largest does not flare,
    or if that rim is flat and the part deep for its width, as a cone without its base is.
    """
    areas = sums.area
    order = np.lexsort((-holes.sums.area, holes.parts))
    largest = order[np.diff(holes.parts[order], prepend=-1) != 0]
    largest = largest[holes.sums.area[largest] > 0]
    owners = holes.parts[largest]
    opening = holes.sums.area[largest]
    facing = holes.sums.vector_area[largest]
    is_flat = np.linalg.norm(facing, axis=1) > 0.97 * opening
    heading, flare = holes.headings[largest], holes.flares[largest]
    openness = np.bincount(holes.parts, holes.sums.area)[owners] / np.maximum(areas[owners], 1e-300)
    depth = abs(volumes[owners]) / opening / (2 * opening / holes.perimeters[largest])  # For the opening's width.
    is_torn = (openness < 0.1) | (heading > 0.3) | ((flare < 0.1) & (is_flat | (openness < 0.7)))
    is_cut_off = is_flat & (heading > -0.9) & (depth > 0.2)
    is_sheet = np.zeros(len(areas), bool)
    is_sheet[owners] = ~(is_cut_off | is_torn)
    fullness = abs(sums.volume_about(sums.position_sum / areas.clip(1e-300)[:, None])) * 6 * np.pi**0.5
    return is_sheet & ~((np.linalg.norm(sums.vector_area, axis=1) < 0.2 * areas) & (fullness > 0.6 * areas**1.5))
