"""Find the likeliest duplicate of a node: the one most like it in what it shows and in what it leads to."""

import math

import numpy as np

from tnt_gym._compiled.kernels import FROM_PYTHON, TIGHT, kernel
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.growing.emissions import look_of, refresh_look, squared_distance, symbol_cost
from tnt_gym.learners.growing.merging import NODE_WORTH
from tnt_gym.learners.growing.neighbours import find_near
from tnt_gym.learners.growing.network import FAST, FIRST_SYMBOL, MAX_AXES, NOWHERE, OFFSET, Network, Scratch, scramble
from tnt_gym.learners.growing.transitions import row_index

SKETCH = MAX_AXES
"""Numbers in a node's sketch."""


@kernel(fastmath=FAST)
def sketch_nodes(net: Network, depth: int) -> FloatArray:
    """Return a random projection, per slot, of what a node shows and expects to see for `depth` more steps."""
    header = net.header[0]
    own = np.zeros((header.n_slots, SKETCH), np.float32)
    for slot in range(header.n_slots):
        for axis in range(header.n_axes):
            own[slot, axis] = net.centres[slot, axis]
        for factor in range(len(net.penalties)):
            symbol = int(net.looks[FIRST_SYMBOL + len(net.penalties) - 1 - factor, slot])
            bits = scramble(symbol + (factor << 32) + (header.review << 40))
            for place in range(SKETCH):
                own[slot, place] += (((bits >> place) & 1) - 0.5) * (4.0 / math.sqrt(SKETCH))
    earlier, change = own.copy(), np.zeros(SKETCH, np.float32)
    for turn in range(depth):
        later = own.copy()
        for slot in range(header.n_slots):
            for move in range(header.n_moves):
                row = net.rows[row_index(net, slot, move)]
                if not row.size:
                    continue
                for place in range(SKETCH):
                    change[place] = -earlier[slot, place]
                for edge in net.edges[row.first : row.first + row.size]:
                    for place in range(SKETCH):
                        change[place] += np.float32(edge.count / row.total) * earlier[edge.target, place]
                signs, scale = scramble(move + (turn << 32) + (header.review << 40)), 2.0 / math.sqrt(header.n_moves)
                for place in range(SKETCH):
                    later[slot, place] += (
                        scale * (((signs >> place) & 1) - 0.5) * change[(place + 7 * move + 2) % SKETCH]
                    )
        earlier = later
    return earlier


@kernel(**TIGHT)
def _look_alike(net: Network, point: FloatArray, slot: int, partner: int) -> bool:
    """Tell whether one mean for both nodes would cost their observations less than it costs to say which is which."""
    a, b = net.nodes[slot].visits, net.nodes[partner].visits
    blur = 0.5 * a * b / (a + b) * squared_distance(net, partner, point) + a * symbol_cost(net, partner, point)
    by_chance = max(net.header[0].n_axes - 4.0, 0.0)  # on many axes, two samples of one state have means far apart
    return blur < a * math.log1p(b / a) + b * math.log1p(a / b) + NODE_WORTH + by_chance


@kernel(**FROM_PYTHON, fastmath=FAST)
def find_partners(
    net: Network, scratch: Scratch, sketches: FloatArray, offers: IntArray, gaps: FloatArray, forced: bool
) -> None:
    """Complete rows of (slot, partner) with the larger node that has the nearest sketch, at a squared gap of `gaps`.

    Unless `forced`, the partner must look alike and have no shelter; if there is none, it is -1. If `forced`, the rows
    must hold all nodes from the smallest up: each is hidden from the searches after it, until all are done.
    """
    header = net.header[0]
    for n in range(len(offers)):
        slot, offers[n, 1], gaps[n] = offers[n, 0], -1, 1e30
        a = net.nodes[slot].visits
        look_of(net, slot, scratch.point)
        if forced:
            net.looks[OFFSET, slot] = NOWHERE
        n_near, _ = find_near(net, scratch, 1.0, 7.0 + 2.0 * NODE_WORTH / a + header.n_axes)
        for other in scratch.near[:n_near]:
            b = net.nodes[other].visits
            if b < a or (b == a and other <= slot) or (net.nodes[other].sheltered > header.review and not forced):
                continue
            gap = np.float32(0.0)
            for place in range(SKETCH):
                gap += (sketches[slot, place] - sketches[other, place]) ** 2
            if a < 8.0 and not forced:  # too few visits to say where it leads
                gap = scratch.costs[other] + np.float32(0.01) * gap
            if gap < gaps[n] and (forced or _look_alike(net, scratch.point, slot, other)):
                offers[n, 1], gaps[n] = other, gap
    for n in range(len(offers) if forced else 0):
        refresh_look(net, offers[n, 0])
