"""Find the nodes near a point: by a scan of all slots, or in a large, spread-out map through a hashed grid."""

import numpy as np

from tnt_gym.compiling import kernel
from tnt_gym.learners.growing.emissions import cost_at, cost_everywhere
from tnt_gym.learners.growing.network import FAST, FIRST_AXIS, INLINE, NOWHERE, TIGHT, Network, Scratch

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
    y = net.looks[FIRST_AXIS + 1, slot] if net.header[0].n_axes > 1 else 0.0
    bucket = _bucket(net, net.looks[FIRST_AXIS, slot], y, 0, 0)
    net.nodes[slot].neighbour, net.buckets[bucket] = net.buckets[bucket], slot


@kernel(_nrt=False)
def rebuild_grid(net: Network) -> None:
    """File all nodes afresh, and use the grid if it would beat a scan."""
    header = net.header[0]
    header.gridded = header.n_live > 1024 and header.n_axes > 0 and header.grain == 1.0
    if not header.gridded:
        return
    net.buckets[:] = -1
    n_cells = 0
    for slot in range(header.n_slots):
        if net.nodes[slot].live:
            file_node(net, slot)
            n_cells += net.nodes[slot].neighbour < 0
    header.gridded = n_cells > 128


@kernel(**TIGHT, fastmath=FAST)
def find_near(net: Network, scratch: Scratch, precision: float, margin: float) -> tuple[int, int]:
    """List in `scratch.near` the nodes that cost at most `margin` more than the cheapest for `scratch.point`.

    Their costs go to `scratch.costs`, by slot. Return how many they are, and the cheapest (-1 if there are no nodes).
    """
    header, point, costs, n_read, nearest = net.header[0], scratch.point, scratch.costs, 0, -1
    if header.gridded and precision >= 1.0 and margin < NOWHERE:
        y = point[1] if header.n_axes > 1 else np.float32(0.0)
        for cell in range(9):
            slot = net.buckets[_bucket(net, point[0], y, cell % 3 - 1, cell // 3 - 1)]
            while slot >= 0:
                if net.nodes[slot].live:
                    costs[slot], scratch.near[n_read] = cost_at(net, slot, point, precision), slot
                    nearest = slot if nearest < 0 or costs[slot] < costs[nearest] else nearest
                    n_read += 1
                slot = net.nodes[slot].neighbour
        scratch.searched[0] += n_read / 4
    n_near = 0
    if nearest >= 0 and costs[nearest] < 0.6 * REACH:
        for n in range(n_read):
            scratch.near[n_near] = scratch.near[n]
            n_near += costs[scratch.near[n]] <= costs[nearest] + margin
        return n_near, nearest
    scratch.searched[0] += header.n_slots * (header.n_axes + len(net.penalties) + 8) / 128
    nearest = cost_everywhere(net, point, precision, costs)
    if nearest < 0 or not net.nodes[nearest].live:
        return 0, -1
    limit = np.float32(min(costs[nearest] + margin, 0.5 * NOWHERE))
    for slot in range(header.n_slots):
        if costs[slot] <= limit:
            scratch.near[n_near] = slot
            n_near += 1
    return n_near, nearest
