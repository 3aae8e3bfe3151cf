"""Find the nodes near a point: by a scan of all slots, or in a large, spread-out map through a hashed grid."""

import numpy as np

from tnt_gym.compiling import kernel
from tnt_gym.learners.growing.emissions import bound_costs, cost_at
from tnt_gym.learners.growing.network import FAST, INLINE, LEADING_AXES, NOWHERE, TIGHT, Network, Scratch

CELL = 5.0
"""The side of a grid cell along the first two axes. A search reads the 3 × 3 cells around its point."""
REACH = 0.5 * CELL**2
"""A well-visited node outside those cells costs more than this."""


@kernel(**INLINE)
def _bucket(net: Network, x: float, y: float, right: int, down: int) -> int:
    column, row = int(np.floor(x / CELL)) + right, int(np.floor(y / CELL)) + down
    return (column + 179 * row) & (len(net.buckets) - 1)


@kernel(**INLINE)
def file_node(net: Network, slot: int) -> None:
    """Put a node on the list of its cell."""
    y = net.centres[slot, 1] if net.header[0].n_axes > 1 else 0.0
    bucket = _bucket(net, net.centres[slot, 0], y, 0, 0)
    net.nodes[slot].neighbour, net.buckets[bucket] = net.buckets[bucket], slot


@kernel(_nrt=False)
def rebuild_grid(net: Network) -> None:
    """File all nodes afresh, and use the grid if it would beat a scan."""
    header = net.header[0]
    header.gridded = header.n_live > 1024 and 0 < header.n_axes <= LEADING_AXES and header.grain == 1.0
    if not header.gridded:
        return
    net.buckets[:] = -1
    n_cells = 0
    for slot in range(header.n_slots):
        if net.nodes[slot].live:
            file_node(net, slot)
            n_cells += net.nodes[slot].neighbour < 0
    header.gridded = n_cells > 128


@kernel(**INLINE, fastmath=FAST)
def _read_grid(net: Network, scratch: Scratch, precision: float) -> tuple[int, int]:
    """List and price the nodes in the cells around the point. Return their number and the cheapest, or -1."""
    point, costs, n_read, nearest = scratch.point, scratch.costs, 0, -1
    y = point[1] if net.header[0].n_axes > 1 else np.float32(0.0)
    for cell in range(9):
        slot = net.buckets[_bucket(net, point[0], y, cell % 3 - 1, cell // 3 - 1)]
        while slot >= 0:
            if net.nodes[slot].live:
                costs[slot], scratch.near[n_read] = cost_at(net, slot, point, precision), slot
                nearest = slot if nearest < 0 or costs[slot] < costs[nearest] else nearest
                n_read += 1
            slot = net.nodes[slot].neighbour
    scratch.searched[0] += n_read / 4
    return n_read, nearest


@kernel(**INLINE)
def bound_all(net: Network, scratch: Scratch, precision: float) -> int:
    """Put in `scratch.costs` a lower bound for every slot, which `complete_cost` makes exact. Return the lowest."""
    header = net.header[0]
    scratch.searched[0] += header.n_slots * (min(header.n_axes, LEADING_AXES) + len(net.penalties) + 8) / 128
    return bound_costs(net, scratch.point, precision, scratch.costs)


@kernel(**INLINE, fastmath=FAST)
def complete_cost(net: Network, scratch: Scratch, slot: int, precision: float) -> np.float32:
    """Replace a slot's bound in `scratch.costs` by its cost, and return that."""
    if net.header[0].n_axes > LEADING_AXES:
        scratch.costs[slot] = cost_at(net, slot, scratch.point, precision)
        scratch.searched[0] += 0.5
    return scratch.costs[slot]


@kernel(**INLINE, fastmath=FAST)
def _scan(net: Network, scratch: Scratch, precision: float, margin: float) -> tuple[int, int]:
    """List and price the nodes whose bound is within `margin` of the cheapest so far. Return as `_read_grid` does."""
    costs, n_listed, nearest = scratch.costs, 0, bound_all(net, scratch, precision)
    if nearest < 0 or not net.nodes[nearest].live:
        return 0, -1
    lowest = complete_cost(net, scratch, nearest, precision)
    limit = np.float32(min(lowest + margin, 0.5 * NOWHERE))
    for slot in range(net.header[0].n_slots):
        if costs[slot] <= limit:
            scratch.near[n_listed] = slot
            n_listed += 1
            if complete_cost(net, scratch, slot, precision) < lowest:
                nearest, lowest = slot, costs[slot]
                limit = np.float32(min(lowest + margin, limit))
    return n_listed, nearest


@kernel(**TIGHT, fastmath=FAST)
def find_near(net: Network, scratch: Scratch, precision: float, margin: float) -> tuple[int, int]:
    """List in `scratch.near` the nodes that cost at most `margin` more than the cheapest for `scratch.point`.

    Their costs go to `scratch.costs`, by slot. Return how many they are, and the cheapest (-1 if there are no nodes).
    """
    costs, n_listed, nearest = scratch.costs, 0, -1
    if net.header[0].gridded and precision >= 1.0:
        n_listed, nearest = _read_grid(net, scratch, precision)
    if nearest < 0 or costs[nearest] >= 0.6 * REACH:
        n_listed, nearest = _scan(net, scratch, precision, margin)
    n_near, limit = 0, np.float32(costs[nearest] + margin)
    for n in range(n_listed):
        scratch.near[n_near] = scratch.near[n]
        n_near += costs[scratch.near[n]] <= limit
    return n_near, nearest


@kernel(**INLINE)
def list_all(net: Network, scratch: Scratch) -> int:
    """List all nodes in `scratch.near`, with the bounds of `bound_all`. Return their number."""
    bound_all(net, scratch, 1.0)
    n_listed = 0
    for slot in range(net.header[0].n_slots):
        scratch.near[n_listed] = slot
        n_listed += scratch.costs[slot] < 0.5 * NOWHERE
    return n_listed
