"""The minimum cut of a dense lattice, by push-relabel with global relabelling (Goldberg and Tarjan, 1988)."""

import numpy as np
import warp as wp

from ...core.bits import unsigned
from ...core.launch import OPTIONS, run_on_host
from .links import strides_of

wp.set_module_options(OPTIONS | {"max_unroll": 6})

_Steps = wp.types.vector(6, wp.int32)
_UNIT = 1024.0  # Steps of flow to a unit of cost. Flow is counted in integers, so that the search ends.
_CUT_OFF = 1 << 30  # The height of a node that reaches no sink.


@wp.struct
class _Network:
    steps: _Steps  # From a node to its neighbour along each link.
    nodes: wp.array[int]  # Those that are not known to be air.
    residual: wp.array[int]  # For each link, the capacity that is left.
    excess: wp.array[int]  # For each node; negative at a sink.
    heights: wp.array[int]
    order: wp.array[int]
    queue: wp.array[int]  # A ring of the nodes that have excess. Its length is a power of two.


@wp.func
def _relabel(network: _Network):
    """Set each height to the distance to a sink. Return how many nodes reach one, which `order` then lists."""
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
        for direction in range(6):
            other = unsigned(node + network.steps[direction])
            if network.heights[other] == _CUT_OFF and network.residual[unsigned(other * 6 + (direction ^ 1))] > 0:
                network.heights[other] = height
                network.order[unsigned(count)] = other
                count += 1
    return count


@wp.func
def _discharge(network: _Network, reached: int):
    """Push excess downhill, from the highest nodes on, until heights are worth renewing. Return whether any moved."""
    head, tail = int(0), int(0)
    ring = network.queue.shape[0] - 1
    for place in range(reached - 1, -1, -1):
        network.queue[tail] = network.order[place]
        tail += int(network.excess[network.order[place]] > 0)
    limit = tail + reached
    while head < wp.min(tail, limit):
        node = unsigned(network.queue[unsigned(head & ring)])
        head += 1
        excess = int(network.excess[node])
        height = int(network.heights[node])
        lowest = int(_CUT_OFF)
        for direction in range(6):
            link = unsigned(node * 6 + direction)
            other = unsigned(node + network.steps[direction])
            if network.residual[link] > 0 and excess > 0:
                if network.heights[other] < height:
                    flow = wp.min(excess, network.residual[link])
                    before = int(network.excess[other])
                    back = unsigned(other * 6 + (direction ^ 1))
                    network.residual[link] = network.residual[link] - flow
                    network.residual[back] = network.residual[back] + flow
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
    residual: wp.array[int],
    excess: wp.array[int],
    heights: wp.array[int],
    order: wp.array[int],
    queue: wp.array[int],
):
    """One thread builds the network and finds a maximum preflow. The solid is then what is cut off from the sinks."""
    strides = strides_of(shape)
    steps = _Steps(strides[0], -strides[0], strides[1], -strides[1], 1, -1)
    for place in range(nodes.shape[0]):
        node = nodes[place]
        gain = int(wp.rint(gains[node] * _UNIT))
        for direction in range(6):  # What a link to known air costs is simply lost by being solid.
            cost = int(costs[node * 6 + direction] * _UNIT)
            is_free = heights[node + steps[direction]] == _CUT_OFF
            residual[node * 6 + direction] = wp.where(is_free, cost, 0)
            gain -= wp.where(is_free, 0, cost)
        excess[node] = gain
    network = _Network(steps, nodes, residual, excess, heights, order, queue)  # type: ignore[call-arg]
    while _discharge(network, _relabel(network)):
        pass


def cheapest_solid(shape: tuple[int, ...], gains: np.ndarray, costs: np.ndarray, is_air: np.ndarray) -> np.ndarray:
    """Return a mask of the nodes that make the most of their `gains`, less the `costs` of their links to the rest.

    Ties go to the solid. `is_air` marks nodes that must stay out, which the outermost have to be among.
    """
    nodes = np.flatnonzero(~is_air).astype(np.int32)
    heights = np.where(is_air, np.int32(0), np.int32(_CUT_OFF))
    residual, excess = np.empty(len(costs), np.int32), np.empty(len(gains), np.int32)
    order, queue = np.empty(len(nodes) + 1, np.int32), np.empty(2 << len(nodes).bit_length(), np.int32)
    if len(nodes):
        run_on_host(_cut_kernel, wp.vec3i(*shape), gains, costs, nodes, residual, excess, heights, order, queue)
    return heights == _CUT_OFF
