"""Find the nodes near a point: by a scan of all slots, or in a large, spread-out map through a hashed grid."""

import numpy as np

from tnt_gym._compiled.kernels import FROM_PYTHON, INLINE, TIGHT, kernel
from tnt_gym.learners.growing.emissions import bound_costs, cost_at
from tnt_gym.learners.growing.network import FAST, LEADING_AXES, NOWHERE, Network, Scratch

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


@kernel(**FROM_PYTHON)
def rebuild_grid(net: Network) -> None:
    """File all nodes afresh, and use the grid if it would beat a scan."""
    header = net.header[0]
    large = header.n_live > (1024 if header.n_axes <= LEADING_AXES else 4096)  # on many axes it fails more often
    header.gridded = large and header.n_axes > 0 and header.grain == 1.0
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


@kernel(**INLINE, fastmath=FAST)
def _scan(net: Network, scratch: Scratch, precision: float, margin: float) -> tuple[int, int]:
    """List the nodes that the leading axes do not rule out, and price those that may count. Return as `_read_grid`."""
    header, point, costs = net.header[0], scratch.point, scratch.costs
    scratch.searched[0] += header.n_slots * (min(header.n_axes, LEADING_AXES) + len(net.penalties) + 8) / 128
    nearest = bound_costs(net, point, precision, costs)
    if nearest < 0 or costs[nearest] >= 0.5 * NOWHERE:
        return 0, -1
    wide = header.n_axes > LEADING_AXES
    lowest = np.float32(cost_at(net, nearest, point, precision)) if wide else costs[nearest]
    n_listed, limit = 0, np.float32(min(max(lowest, costs[nearest]) + margin, 0.5 * NOWHERE))
    for slot in range(header.n_slots):
        if costs[slot] <= limit:
            scratch.near[np.uint64(n_listed)] = slot
            n_listed += 1
    if wide:
        scratch.searched[0] += n_listed / 2
        costs[nearest] = lowest
        for slot in scratch.near[:n_listed]:
            if costs[slot] <= np.float32(costs[nearest] + margin) and slot != nearest:
                costs[slot] = cost_at(net, slot, point, precision)
                nearest = slot if costs[slot] < costs[nearest] else nearest
    return n_listed, nearest


@kernel(**TIGHT, fastmath=FAST)
def find_near(net: Network, scratch: Scratch, precision: float, margin: float) -> tuple[int, int]:
    """List in `scratch.near` the nodes that cost at most `margin` more than the cheapest for `scratch.point`.

    Their costs go to `scratch.costs`, by slot. Return how many they are, and the cheapest (-1 if there are no nodes).
    """
    costs, n_listed, nearest = scratch.costs, 0, -1
    if net.header[0].gridded and precision >= 1.0 and margin < NOWHERE:
        n_listed, nearest = _read_grid(net, scratch, precision)
    if nearest < 0 or costs[nearest] >= 0.6 * REACH:
        n_listed, nearest = _scan(net, scratch, precision, margin)
    n_near, limit = 0, np.float32(costs[nearest] + margin)
    for n in range(n_listed):
        scratch.near[n_near] = scratch.near[n]
        n_near += costs[scratch.near[n]] <= limit
    return n_near, nearest
