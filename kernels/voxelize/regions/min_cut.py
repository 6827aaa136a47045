"""The minimum cut of a dense lattice, by push-relabel with global relabelling (Goldberg and Tarjan, 1988)."""

import numpy as np
import warp as wp

from ...core.bits import unsigned
from ...core.launch import OPTIONS, run_on_host
from .links import strides_of

wp.set_module_options(OPTIONS | {"max_unroll": 6})

_Steps = wp.types.vector(6, wp.int32)
_UNIT = 1024.0  # Flow is counted in integers, so that the search ends.
_CUT_OFF = 1 << 30


@wp.struct
class _Network:
    steps: _Steps  # From a node to its neighbour along each link.
    nodes: wp.array[int]  # Those that are not known to be air.
    room: wp.array[int]  # For each link.
    excess: wp.array[int]  # For each node; negative at a sink.
    heights: wp.array[int]
    order: wp.array[int]
    queue: wp.array[int]


@wp.func
def _relabel(network: _Network):
    """Set each height to the distance to a sink. Returns how many nodes reach one, which `order` then lists."""
    count, done = int(0), int(0)
    for place in range(network.nodes.shape[0]):
        node = unsigned(network.nodes[place])
        is_sink = network.excess[node] < 0
        network.heights[node] = wp.where(is_sink, 0, _CUT_OFF)
        network.order[unsigned(count)] = node
        count += int(is_sink)
    while done < count:
        node = unsigned(network.order[unsigned(done)])
        height = network.heights[node] + 1
        done += 1
        for way in range(6):
            other = unsigned(node + network.steps[way])
            if network.heights[other] == _CUT_OFF and network.room[unsigned(other * 6 + (way ^ 1))] > 0:
                network.heights[other] = height
                network.order[unsigned(count)] = other
                count += 1
    return count


@wp.func
def _discharge(network: _Network, reached: int):
    """Push excess downhill, from the highest nodes on, until the heights are worth renewing. Tells if any moved."""
    head, tail, ring = int(0), int(0), network.queue.shape[0] - 1
    for place in range(reached - 1, -1, -1):
        network.queue[tail] = network.order[place]
        tail += int(network.excess[network.order[place]] > 0)
    limit = tail + reached
    while head < wp.min(tail, limit):
        node = unsigned(network.queue[unsigned(head & ring)])
        head += 1
        excess, height, lowest = int(network.excess[node]), int(network.heights[node]), int(_CUT_OFF)
        for way in range(6):
            link, other = unsigned(node * 6 + way), unsigned(node + network.steps[way])
            if network.room[link] > 0 and excess > 0:
                if network.heights[other] < height:
                    flow, before = wp.min(excess, network.room[link]), int(network.excess[other])
                    back = unsigned(other * 6 + (way ^ 1))
                    network.room[link] = network.room[link] - flow
                    network.room[back] = network.room[back] + flow
                    network.excess[other] = before + flow
                    excess -= flow
                    network.queue[unsigned(tail & ring)] = other
                    tail += int(before <= 0 and before + flow > 0)
                else:
                    lowest = wp.min(lowest, network.heights[other])
        network.excess[node] = excess
        if excess > 0:
            network.heights[node] = wp.min(lowest + 1, _CUT_OFF)
            network.queue[unsigned(tail & ring)] = node
            tail += int(lowest < _CUT_OFF)
    return head > 0


@wp.kernel
def _cut_kernel(
    shape: wp.vec3i,
    gains: wp.array[float],
    costs: wp.array[float],
    nodes: wp.array[int],
    room: wp.array[int],
    excess: wp.array[int],
    heights: wp.array[int],
    order: wp.array[int],
    queue: wp.array[int],
):
    strides = strides_of(shape)
    steps = _Steps(strides[0], -strides[0], strides[1], -strides[1], 1, -1)
    for place in range(nodes.shape[0]):
        node = nodes[place]
        gain = int(wp.rint(gains[node] * _UNIT))
        for way in range(6):  # What a link to known air costs is simply lost by being solid.
            cost, is_free = int(costs[node * 6 + way] * _UNIT), heights[node + steps[way]] == _CUT_OFF
            room[node * 6 + way] = wp.where(is_free, cost, 0)
            gain -= wp.where(is_free, 0, cost)
        excess[node] = gain
    network = _Network(steps, nodes, room, excess, heights, order, queue)  # type: ignore[call-arg]
    while _discharge(network, _relabel(network)):
        pass


def cheapest_solid(shape: tuple[int, ...], gains: np.ndarray, costs: np.ndarray, is_air: np.ndarray) -> np.ndarray:
    """Mark the nodes that make the most of their `gains`, less the `costs` of their links to the other nodes.

    Ties go to the solid. `is_air` marks nodes that must stay out, which the outermost have to be among.
    """
    nodes = np.flatnonzero(~is_air).astype(np.int32)
    heights = np.where(is_air, np.int32(0), np.int32(_CUT_OFF))
    room, excess = np.empty(len(costs), np.int32), np.empty(len(gains), np.int32)
    order, queue = np.empty(len(nodes) + 1, np.int32), np.empty(2 << len(nodes).bit_length(), np.int32)
    if len(nodes):
        run_on_host(_cut_kernel, wp.vec3i(*shape), gains, costs, nodes, room, excess, heights, order, queue)
    return heights == _CUT_OFF
