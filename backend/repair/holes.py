"""Span each loop of open edges with a cap. Whether a cap is used is decided later."""

from dataclasses import dataclass

import numpy as np

from ...kernels.mesh.connectivity import trace_loops
from ...kernels.mesh.measures import Moments, moments
from ...kernels.mesh.triangulate import LONGEST_LOOP, span_loops
from .parts import Parts, directed_edges, number_pairs


@dataclass(frozen=True)
class Holes:
    """The loops of half-edges without a twin, and a cap of least area on each."""

    caps: np.ndarray  # (n, 3): faces that wind with their parts.
    cap_loops: np.ndarray  # For each of those faces.
    parts: np.ndarray  # For each loop.
    sums: Moments  # Of each loop's cap.
    half_edges: np.ndarray  # All that have no twin.
    edge_loops: np.ndarray  # For each of those its loop, or -1 where another in the same part cancels it.


_NONE = np.empty(0, np.int32)
_NO_HOLES = Holes(_NONE.reshape(0, 3), _NONE, _NONE, Moments.of_nothing(), _NONE, _NONE)


def cap_holes(positions: np.ndarray, faces: np.ndarray, parts: Parts, half_edges: np.ndarray) -> Holes:
    """Return the holes of all parts, given the `half_edges` that have no twin."""
    if len(half_edges) == 0:
        return _NO_HOLES
    starts, ends = directed_edges(faces, parts.signs, half_edges)
    owners = parts.labels[half_edges // 3]
    # A vertex is a separate node in each part, so that no loop strays from one part into another.
    nodes = number_pairs(np.tile(owners, 2), np.concatenate([starts, ends]))
    count = int(nodes.max(initial=-1)) + 1
    node_vertices = np.empty(count, np.int32)
    node_parts = np.empty(count, np.int32)
    node_vertices[nodes] = np.concatenate([starts, ends])
    node_parts[nodes] = np.tile(owners, 2)
    rims, lengths = trace_loops(*_cancel_opposites(*nodes.reshape(2, -1)), count)

    caps, cap_loops = _span(positions, node_vertices[rims], lengths)
    firsts = np.cumsum(lengths) - lengths
    following = np.arange(len(rims)) + 1
    following[firsts + lengths - 1] = firsts
    edges = number_pairs(
        np.append(rims, nodes[: len(half_edges)]), np.append(rims[following], nodes[len(half_edges) :])
    )
    loop_of_edge = np.full(len(edges), -1)
    loop_of_edge[edges[: len(rims)]] = np.repeat(np.arange(len(lengths)), lengths)
    sums = moments(positions, caps, cap_loops, len(lengths))
    return Holes(caps, cap_loops, node_parts[rims[firsts]], sums, half_edges, loop_of_edge[edges[len(rims) :]])


def _cancel_opposites(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the directed edges that remain when each cancels one that runs the other way."""
    edges = number_pairs(np.minimum(starts, ends), np.maximum(starts, ends))
    net = np.bincount(edges, np.sign(ends - starts)).astype(int)
    lows, highs = np.empty_like(net), np.empty_like(net)
    lows[edges] = np.minimum(starts, ends)
    highs[edges] = np.maximum(starts, ends)
    return np.where(net > 0, lows, highs).repeat(abs(net)), np.where(net > 0, highs, lows).repeat(abs(net))


def _span(positions: np.ndarray, vertices: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the faces that span loops, and the loop of each.

    A long loop becomes a short one through evenly spread knots, and the arcs between those.
    """
    caps = [np.empty((0, 3), np.int32)]
    cap_loops = [np.empty(0, np.int32)]
    loops = np.arange(len(lengths), dtype=np.int32)
    while len(lengths):
        firsts = np.cumsum(lengths) - lengths
        counts = np.minimum(lengths, LONGEST_LOOP)
        owners, ranks = _ranges(counts)
        knots, stops = ((ranks + step) * lengths[owners] // counts[owners] for step in (0, 1))
        caps.append(span_loops(positions, vertices[firsts[owners] + knots], counts))
        cap_loops.append(loops.repeat(counts - 2))
        is_arc = stops - knots > 1
        sizes = (stops - knots + 1)[is_arc]
        owners = owners[is_arc]
        knots = knots[is_arc]
        arcs, steps = _ranges(sizes)
        vertices = vertices[firsts[owners[arcs]] + (knots[arcs] + steps) % lengths[owners[arcs]]]
        lengths = sizes
        loops = loops[owners]
    return np.concatenate(caps), np.concatenate(cap_loops)


def _ranges(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lay `range(count)` for each count end to end, and return each entry's range and value."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
