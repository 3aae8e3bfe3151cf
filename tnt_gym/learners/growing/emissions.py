"""What nodes show. A *point* is an observation as nodes see it: whitened numbers, then symbols.

A *cost* is a negative log-likelihood, less a constant that all nodes share.
"""

import math

import numpy as np

from tnt_gym._compiled.kernels import INLINE, TIGHT, kernel
from tnt_gym.arrays import FloatArray
from tnt_gym.learners.growing.network import FAST, FIRST_SYMBOL, LEADING_AXES, NOWHERE, OFFSET, SHARPNESS, Network

FARTHEST = 1e7
"""Points are clipped to this many standard deviations, so that every cost is finite."""


@kernel(**INLINE, fastmath=FAST)
def coordinate(lens: FloatArray, axis: int, numbers: FloatArray, weight: float) -> float:
    """Return the place of `weight * numbers` along a whitened axis."""
    total = 0.0
    for feature in range(lens.shape[1]):
        total += lens[1 + axis, feature] * (weight * numbers[feature] - lens[0, feature])
    return min(max(total, -FARTHEST), FARTHEST)


@kernel(**INLINE)
def to_point(net: Network, row: FloatArray, point: FloatArray) -> None:
    """Fill `point` from an encoded observation."""
    header = net.header[0]
    for axis in range(header.n_axes):
        point[axis] = coordinate(net.lens, axis, row, 1.0)
    for factor in range(len(net.penalties)):
        point[len(net.lens) - 1 + factor] = row[header.n_numbers + factor]


@kernel(**INLINE, fastmath=FAST)
def squared_distance(net: Network, slot: int, point: FloatArray) -> np.float32:
    """Return the squared distance from a node to a point, in units of the noise."""
    total = np.float32(0.0)
    for axis in range(net.header[0].n_axes):
        gap = net.centres[np.uint64(slot), axis] - point[axis]
        total += gap * gap
    return total


@kernel(**INLINE)
def symbol_cost(net: Network, slot: int, point: FloatArray) -> float:
    """Return the cost of the symbols in which a point differs from a node."""
    total = 0.0
    for factor in range(len(net.penalties)):
        if net.looks[FIRST_SYMBOL + factor, slot] != point[len(net.lens) - 1 + factor]:
            total += net.penalties[factor]
    return total


@kernel(**INLINE, fastmath=FAST)
def cost_at(net: Network, slot: int, point: FloatArray, precision: float) -> float:
    """Return the cost of a point at a node. `precision` scales the numbers' part."""
    numbers = precision * net.looks[SHARPNESS, slot] * squared_distance(net, slot, point)
    return numbers + net.looks[OFFSET, slot] + symbol_cost(net, slot, point)


@kernel(**TIGHT, fastmath=FAST)
def bound_costs(net: Network, point: FloatArray, precision: float, costs: FloatArray) -> int:
    """Fill `costs` with `cost_at` for all slots, less the part of any axes past the leading ones. Return the lowest."""
    header, looks, first_axis = net.header[0], net.looks, FIRST_SYMBOL + len(net.penalties)
    n_slots, n_axes = header.n_slots, min(header.n_axes, LEADING_AXES)
    for slot in range(n_slots):
        costs[slot] = 0.0
    for axis in range(0, n_axes - 3, 4):  # four at a time spares most loads and stores of `costs`
        row = first_axis + axis
        rows = looks[row], looks[row + 1], looks[row + 2], looks[row + 3]
        values = point[axis], point[axis + 1], point[axis + 2], point[axis + 3]
        for slot in range(n_slots):
            a, b = rows[0][slot] - values[0], rows[1][slot] - values[1]
            c, d = rows[2][slot] - values[2], rows[3][slot] - values[3]
            costs[slot] += a * a + b * b + c * c + d * d
    for axis in range(n_axes & ~3, n_axes):
        centres, value = looks[first_axis + axis], point[axis]
        for slot in range(n_slots):
            costs[slot] += (centres[slot] - value) * (centres[slot] - value)
    sharpness, offset, scale = looks[SHARPNESS], looks[OFFSET], np.float32(precision)
    for slot in range(n_slots):
        costs[slot] = costs[slot] * sharpness[slot] * scale + offset[slot]
    for factor in range(len(net.penalties)):
        symbols, value = looks[FIRST_SYMBOL + factor], point[len(net.lens) - 1 + factor]
        penalty = np.float32(net.penalties[factor])
        for slot in range(n_slots):
            costs[slot] += penalty if symbols[slot] != value else np.float32(0.0)
    ranks = costs.view(np.int32)  # non-negative floats order as their bits do, and an integer minimum vectorises
    lowest = np.int32(2**31 - 1)
    for slot in range(n_slots):
        lowest = min(lowest, ranks[slot])
    first = np.int32(2**31 - 1)
    for slot in range(n_slots):
        first = min(first, np.int32(slot) if ranks[slot] == lowest else np.int32(2**31 - 1))
    return int(first) if n_slots else -1


@kernel(**TIGHT)
def refresh_look(net: Network, slot: int) -> None:
    """Centre a node on the mean of its n visits. Its next observation has 1 + 1/n times the variance of the noise."""
    node, n_axes = net.nodes[slot], net.header[0].n_axes
    if not node.live:
        net.looks[SHARPNESS, slot], net.looks[OFFSET, slot] = 0.0, NOWHERE
        return
    visits = max(node.visits, 1.0)
    net.looks[SHARPNESS, slot] = 0.5 * visits / (visits + 1.0)
    net.looks[OFFSET, slot] = 0.5 * n_axes * math.log1p(1.0 / visits)
    if node.visits > 0.0:
        for axis in range(n_axes):
            net.centres[slot, axis] = coordinate(net.lens, axis, net.sums[slot], 1.0 / visits)
    for axis in range(min(n_axes, LEADING_AXES)):
        net.looks[FIRST_SYMBOL + len(net.penalties) + axis, slot] = net.centres[slot, axis]


@kernel
def refresh_looks(net: Network) -> None:
    """Recompute every node's look from its sums."""
    for slot in range(net.header[0].n_slots):
        refresh_look(net, slot)


@kernel(**INLINE)
def look_of(net: Network, slot: int, point: FloatArray) -> None:
    """Fill `point` with what a node shows."""
    for axis in range(net.centres.shape[1]):
        point[axis] = net.centres[slot, axis]
    for factor in range(len(net.penalties)):
        point[net.centres.shape[1] + factor] = net.looks[FIRST_SYMBOL + factor, slot]


@kernel(**INLINE)
def set_look(net: Network, slot: int, point: FloatArray) -> None:
    """Make a live node that has no visits show `point`."""
    for axis in range(net.centres.shape[1]):
        net.centres[slot, axis] = point[axis]
    for factor in range(len(net.penalties)):
        net.looks[FIRST_SYMBOL + factor, slot] = point[net.centres.shape[1] + factor]
    refresh_look(net, slot)
