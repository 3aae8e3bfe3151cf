"""Sparse transition counts, and the probabilities that follow from them.

P(j | i, a) mixes three estimates: the frequencies in the row (i, a); certainty of that row's usual target; and
Q(j | i), the frequencies under all actions. The last two are how an action that sometimes slips is known from few
visits, and the weights are those that predict held-out counts best. One pseudo-count moves a short row towards Q, and
another gives Q a small chance of a leap to any node.
"""

from typing import Any

import numpy as np

from tnt_gym._compiled.kernels import FROM_PYTHON, INLINE, TIGHT, kernel
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.growing.network import Network

NEIGHBOURS = 16.0
"""Where nodes have places, a new edge is taken to end at one of this many, however large the world."""


@kernel(**INLINE)
def row_index(net: Network, slot: int, move: int) -> Any:
    """Return the place in `net.rows` of a node's edges under `move`; the move `n_moves` pools all others."""
    return np.uint64(slot * (net.header[0].n_moves + 1) + move)


@kernel(**INLINE)
def leap_chance(net: Network) -> float:
    """Return the chance that an edge never seen before ends at a given node that explains the observation."""
    header = net.header[0]
    return 1.0 / (min(header.n_live + 1.0, NEIGHBOURS) if header.n_axes > 0 else header.n_live + 1.0)


@kernel(**INLINE)
def count_weights(net: Network, slot: int, move: int, held_out: float) -> tuple[float, float, float]:
    """Return what P(j | slot, move) gets from a count of the row, from being its usual target, and from a pooled count.

    A leap weighs as much as one pooled count.
    """
    header = net.header[0]
    total = max(net.rows[row_index(net, slot, move)].total - held_out, 0.0)
    pooled_total = max(net.rows[row_index(net, slot, header.n_moves)].total - held_out, 0.0)
    unit = 1.0 / (total + 1.0)
    own = unit * (1.0 - header.usual_share - header.pooled_share)
    return own, unit * total * header.usual_share, unit * (1.0 + total * header.pooled_share) / (pooled_total + 1.0)


@kernel(**INLINE)
def _row_dot(net: Network, index: int, values: FloatArray) -> float:
    """Return Σⱼ count[j] · values[j] over one row."""
    row, total = net.rows[index], 0.0
    for place in range(np.uint64(row.first), np.uint64(row.first + row.size)):
        total += net.edges[place].count * values[np.uint64(net.edges[place].target)]
    return total


@kernel(**INLINE)
def follow(net: Network, slot: int, move: int, values: FloatArray, held_out: float) -> tuple[float, float, float]:
    """Return Σⱼ P(j | slot, move) · values[j] over known edges, the part of one count in it, and that of a leap."""
    own, usual, pooled = count_weights(net, slot, move, held_out)
    known = (
        own * _row_dot(net, row_index(net, slot, move), values)
        + usual * values[net.rows[row_index(net, slot, move)].usual]
    )
    known += pooled * _row_dot(net, row_index(net, slot, net.header[0].n_moves), values)
    return known, own + pooled, pooled * leap_chance(net)


@kernel(**TIGHT)
def _add_to_row(header: Any, row: Any, edges: Any, target: int, amounts: tuple[float, float, float]) -> bool:
    """Add to one edge of a row. Return False if there was nothing to take away from."""
    count, reward, ended = amounts
    end = row.first + row.size
    place = end - row.size
    while place < end and edges[place].target < target:
        place += 1
    if place == end or edges[place].target != target:
        if count <= 0.0:
            return False
        if row.size == row.room:
            for old in range(row.first, end):
                edges[old - row.first + header.n_edges] = edges[old]
            place += header.n_edges - row.first
            row.first, row.room = header.n_edges, max(2, 2 * row.room)
            header.n_edges += row.room
        for later in range(row.first + row.size, place, -1):
            edges[later] = edges[later - 1]
        row.size += 1
        edge = edges[place]
        edge.target, edge.count, edge.reward, edge.ended = target, 0.0, 0.0, 0.0
    edge = edges[place]
    count = max(count, -edge.count)
    edge.count += count
    edge.reward += reward
    edge.ended += ended
    row.total += count
    if edge.count <= 0.0:
        row.size -= 1
        for later in range(place, row.first + row.size):
            edges[later] = edges[later + 1]
    most = 0.0
    for place in range(row.first, row.first + row.size):
        if edges[place].count > most:
            most, row.usual = edges[place].count, edges[place].target
    return True


@kernel(**INLINE)
def add_transition(net: Network, source: int, move: int, target: int, amounts: tuple[float, float, float]) -> None:
    """Add (count, reward, endings) to an edge; negative amounts take away."""
    header = net.header[0]
    if _add_to_row(header, net.rows[row_index(net, source, move)], net.edges, target, amounts):
        _add_to_row(header, net.rows[row_index(net, source, header.n_moves)], net.edges, target, amounts)


def edge_list(net: Network) -> tuple[IntArray, FloatArray]:
    """Return rows of (source slot, move, target slot) in order, and their rows of (count, reward, endings)."""
    room = int(net.header[0]["n_edges"])
    ends, amounts = np.empty((room, 3), np.int64), np.empty((room, 3))
    n_listed = _list_edges(net, ends, amounts)
    return ends[:n_listed], amounts[:n_listed]


def predictability(net: Network) -> float:
    """Return the share of all moves that took the usual edge of their row."""
    ends, amounts = edge_list(net)
    usual = net.rows["usual"][ends[:, 0] * (net.header[0]["n_moves"] + 1) + ends[:, 1]] == ends[:, 2]
    return float(amounts[usual, 0].sum() / max(amounts[:, 0].sum(), 1.0))


@kernel
def _list_edges(net: Network, ends: IntArray, amounts: FloatArray) -> int:
    n_listed = 0
    for slot in range(net.header[0].n_slots):
        for move in range(net.header[0].n_moves):
            row = net.rows[row_index(net, slot, move)]
            for place in range(row.first, row.first + row.size):
                edge = net.edges[place]
                ends[n_listed, 0], ends[n_listed, 1], ends[n_listed, 2] = slot, move, edge.target
                amounts[n_listed, 0], amounts[n_listed, 1], amounts[n_listed, 2] = edge.count, edge.reward, edge.ended
                n_listed += 1
    return n_listed


@kernel
def set_edges(net: Network, ends: IntArray, amounts: FloatArray) -> None:
    """Replace all edges with a list like that of `edge_list`, adding up repeats."""
    header = net.header[0]
    header.n_edges = 0
    for index in range(header.n_slots * (header.n_moves + 1)):
        row = net.rows[index]
        row.first, row.size, row.room, row.usual, row.total = 0, 0, 0, 0, 0.0
    for n in range(len(ends)):
        add_transition(net, ends[n, 0], ends[n, 1], ends[n, 2], (amounts[n, 0], amounts[n, 1], amounts[n, 2]))


@kernel(**FROM_PYTHON)
def fit_mixture(net: Network, values: FloatArray) -> None:
    """Fit the weights of the mixture by EM, leaving out each count in turn. `values` is zeros per slot."""
    header = net.header[0]
    usual_share, pooled_share = 0.9 * header.usual_share + 0.03, 0.9 * header.pooled_share + 0.01
    for _ in range(8):
        n_counts, usual_counts, pooled_counts = 8.0, 0.0, 0.0
        for slot in range(0, header.n_slots, 1 + header.n_slots * header.n_moves // 1024):
            pooled = net.rows[row_index(net, slot, header.n_moves)]
            for edge in net.edges[pooled.first : pooled.first + pooled.size]:
                values[edge.target] = edge.count
            for move in range(header.n_moves):
                row, runner_up = net.rows[row_index(net, slot, move)], 0.0
                edges = net.edges[row.first : row.first + (row.size if row.total >= 4.0 else 0)]
                for edge in edges:
                    runner_up = max(runner_up, edge.count if edge.target != row.usual else 0.0)
                for edge in edges:
                    own = (1.0 - usual_share - pooled_share) * (edge.count - 1.0) / (row.total - 1.0)
                    usual = usual_share * (edge.target == row.usual and edge.count - 1.0 > runner_up)
                    shared = (values[edge.target] - 1.0) / (pooled.total - 1.0)
                    total = own + usual + shared * (pooled_share + 1.0 / row.total)
                    if total > 0.0:
                        n_counts += edge.count * (own + usual + shared * pooled_share) / total
                        usual_counts += edge.count * usual / total
                        pooled_counts += edge.count * shared * pooled_share / total
            for edge in net.edges[pooled.first : pooled.first + pooled.size]:
                values[edge.target] = 0.0
        usual_share, pooled_share = usual_counts / n_counts, pooled_counts / n_counts
    header.usual_share, header.pooled_share = usual_share, pooled_share
