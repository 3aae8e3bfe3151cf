"""Sparse transition counts, and the one estimate of P(j | i, action) that follows from them.

It mixes three: the frequencies in the row (i, action); certainty of that row's usual target; and Q(j | i), the
frequencies under all actions. The last two are how an action that sometimes slips is known from few visits. One
pseudo-count moves a short row towards Q, and another gives Q a small chance of a *leap* along an edge never seen.

Where rewards and endings are evidence, steps with different *outcomes* (a class of reward, and the ending) take
different edges to the same target, and the estimate is of P(j, outcome | i, action).

A reward that was not recorded is NaN. Such steps always take edges of their own, so that they enter no mean reward.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from tnt_gym._compiled.kernels import COMPACT, kernel
from tnt_gym._compiled.structs import Struct, array, struct
from tnt_gym._compiled.subroutines import inline, subroutine
from tnt_gym.arrays import FloatArray, IntArray, extended, int64

ROW = np.dtype([("first", "i4"), ("size", "i4"), ("room", "i4"), ("usual", "i4"), ("total", "f8")], align=True)
EDGE = np.dtype([("target", "i4"), ("outcome", "i4"), ("count", "f8"), ("reward", "f8"), ("ended", "f8")], align=True)
MISMATCH = 1e-4
"""The weight left to an edge whose outcome is not the one seen. So under other rewards, observations still decide."""
MAX_BOUNDS = 64
UNREWARDED = 2 * MAX_BOUNDS + 3
"""The outcome of a step whose reward is unknown, and one more if it was an ending. All others are lower."""
CERTAINTY = 1e30
"""A known probability is a frequency among this many counts, which leaves the pseudo-counts no weight."""


@struct
class Transitions(Struct):
    n_actions: int
    n_edges: int
    """The used part of `edges`."""
    usual_share: float
    pooled_share: float
    """The weights of the mixture's second and third parts."""
    has_outcomes: bool
    reward_bounds: FloatArray = array(np.float64)
    """Between the classes of rewards, in order."""
    rows: Any = array(ROW)
    """One for each slot and action, and after a slot's actions one more that pools them."""
    edges: Any = array(EDGE)
    """Those of a row lie together, sorted by target. Their rewards and endings are sums."""

    def use_outcomes(self, reward_bounds: FloatArray | None) -> None:
        """Tell outcomes apart by these bounds, or not at all. The edges must be set again."""
        self.has_outcomes = reward_bounds is not None
        self.reward_bounds = np.array(() if reward_bounds is None else reward_bounds, np.float64)
        self.usual_share = self.pooled_share = 0.0


def outcome_classes(reward_bounds: FloatArray, rewards: FloatArray, ended: Any) -> IntArray:
    """Number outcomes from 1, as `outcome_of` does."""
    return np.where(np.isnan(rewards), UNREWARDED, 1 + 2 * np.searchsorted(reward_bounds, rewards)) + ended


@inline
def outcome_of(table: Transitions, reward: float, ended: bool) -> int:
    """Return the number of an outcome, or 0 if outcomes are no evidence."""
    outcome = table.has_outcomes * ((UNREWARDED if math.isnan(reward) else 1) + ended)
    for bound in range(len(table.reward_bounds)):
        outcome += 2 * (reward > table.reward_bounds[bound])
    return outcome


@inline
def edge_outcome(table: Transitions, reward: float, ended: bool) -> int:
    """Return the outcome of the edge that counts a step."""
    return outcome_of(table, reward, ended) if table.has_outcomes else UNREWARDED * math.isnan(reward)


@inline
def agreeing(edge: Any, outcome: int) -> float:
    """Return an edge's count, as far as it agrees with an outcome, which is 0 if it is not known.

    Without its reward, an outcome agrees with all of the same ending, which have the same last bit.
    """
    count: float = edge.count
    return count * MISMATCH if outcome and (edge.outcome ^ outcome) & (1 if outcome >= UNREWARDED else -1) else count


def known_transitions(matrices: Sequence[csr_array]) -> Transitions:
    """Return a table that has these probabilities, one matrix for each action. Rows may sum to less than 1."""
    n_states, stacked = matrices[0].shape[0], vstack(matrices, format="csr")
    stacked.data[stacked.data < 1e-200] = 0.0  # a product with a belief must not vanish
    stacked.eliminate_zeros()
    rows, edges = np.zeros((n_states, len(matrices) + 1), ROW), np.zeros(stacked.nnz, EDGE)
    rows["total"], edges["target"], edges["count"] = CERTAINTY, stacked.indices, CERTAINTY * stacked.data
    for name, values in (("first", stacked.indptr[:-1]), ("size", np.diff(stacked.indptr))):
        rows[name][:, :-1] = values.reshape(len(matrices), n_states).T
    return Transitions(n_actions=len(matrices), n_edges=len(edges), rows=rows.ravel(), edges=edges)


def make_room(table: Transitions, n_slots: int, new_counts: int) -> None:
    """Lengthen the table to this many slots, and so that it can take this many more relabelled steps."""
    if n_slots * (table.n_actions + 1) > len(table.rows):
        table.rows = extended(table.rows, n_slots * (table.n_actions + 1))
    # A row that outgrows its room moves to twice as much, so all its moves take under four times its final size.
    n_edges = table.n_edges + 4 * (table.n_edges + 4 * new_counts)
    if n_edges > len(table.edges):
        table.edges = extended(table.edges[: table.n_edges], 2 * n_edges)


@inline
def mixture(total: Any, pooled_total: Any, usual_share: float, pooled_share: float) -> tuple[Any, Any, Any]:
    """Return what P(j | i, action) gets from a count of the row, from being its usual target, and from a pooled count.

    A leap has the weight of one pooled count. Python calls this too, with arrays of totals.
    """
    unit = 1.0 / (total + 1.0)
    own = unit * (1.0 - usual_share - pooled_share)
    return own, unit * total * usual_share, unit * (1.0 + total * pooled_share) / (pooled_total + 1.0)


@inline
def row_of(table: Transitions, slot: int, action: int) -> Any:
    """Return the ROW of a state's edges under `action`. The action `n_actions` pools all others."""
    return table.rows[np.uint64(slot * (table.n_actions + 1) + action)]


@inline
def weights_of(table: Transitions, slot: int, action: int, held_out: float) -> tuple[float, float, float]:
    """Return the `mixture` of a row, with so many of its counts left out."""
    total = max(row_of(table, slot, action).total - held_out, 0.0)
    pooled_total = max(row_of(table, slot, table.n_actions).total - held_out, 0.0)
    return mixture(total, pooled_total, table.usual_share, table.pooled_share)


@inline
def _row_dot(table: Transitions, row: Any, values: FloatArray, outcome: int) -> float:
    total = 0.0
    for place in range(np.uint64(row.first), np.uint64(row.first + row.size)):
        total += agreeing(table.edges[place], outcome) * values[np.uint64(table.edges[place].target)]
    return total


@inline
def expect(
    table: Transitions, slot: int, action: int, outcome: int, values: FloatArray, held_out: float
) -> tuple[float, float, float]:
    """Return Σⱼ P(j | slot, action) · values[j] over known edges, the weight of one count in it, and that of a leap."""
    own, usual, pooled = weights_of(table, slot, action, held_out)
    row = row_of(table, slot, action)
    known = own * _row_dot(table, row, values, outcome) + usual * values[row.usual]
    return known + pooled * _row_dot(table, row_of(table, slot, table.n_actions), values, outcome), own + pooled, pooled


@inline
def place_of(table: Transitions, row: Any, target: int, outcome: int) -> int:
    """Return the place of an edge of a row, or where it would go."""
    edges, place, end = table.edges, int64(row.first), row.first + row.size
    while place < end and (int64(edges[place].target) << 32) + edges[place].outcome < (target << 32) + outcome:
        place += 1
    return place


@subroutine
def _add_to_row(table: Transitions, row: Any, target: int, count: float, reward: float, ended: float) -> bool:
    """Add to one edge of a row. Return False if there was nothing to take away from."""
    outcome = edge_outcome(table, reward / count, ended / count > 0.5)
    edges, place, end = table.edges, place_of(table, row, target, outcome), row.first + row.size
    if place == end or edges[place].target != target or edges[place].outcome != outcome:
        if count <= 0.0:
            return False
        if row.size == row.room:
            for old in range(row.first, end):
                edges[old - row.first + table.n_edges] = edges[old]
            place += table.n_edges - row.first
            row.first, row.room = table.n_edges, max(2, 2 * row.room)
            table.n_edges += row.room
        for later in range(row.first + row.size, place, -1):
            edges[later] = edges[later - 1]
        row.size += 1
        edge = edges[place]
        edge.target, edge.outcome, edge.count, edge.reward, edge.ended = target, outcome, 0.0, 0.0, 0.0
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


@subroutine
def add_transition(table: Transitions, source: int, action: int, target: int, amounts: tuple[float, ...]) -> None:
    """Add (count, reward, endings) to an edge; negative amounts take away."""
    for pooling in range(2):
        row = row_of(table, source, table.n_actions if pooling else action)
        if not _add_to_row(table, row, target, amounts[0], amounts[1], amounts[2]):
            break


def edge_list(table: Transitions, n_slots: int) -> tuple[IntArray, FloatArray]:
    """Return rows of (source slot, action, target slot) in order, and their rows of (count, reward, endings)."""
    ends, amounts = np.empty((table.n_edges, 3), np.int64), np.empty((table.n_edges, 3))
    n_listed = _list_edges(table, n_slots, ends, amounts)
    return ends[:n_listed], amounts[:n_listed]


@kernel(**COMPACT)
def _list_edges(table: Transitions, n_slots: int, ends: IntArray, amounts: FloatArray) -> int:
    n_listed = 0
    for slot in range(n_slots):
        for action in range(table.n_actions):
            row = row_of(table, slot, action)
            for place in range(row.first, row.first + row.size):
                edge = table.edges[place]
                ends[n_listed, 0], ends[n_listed, 1], ends[n_listed, 2] = slot, action, edge.target
                amounts[n_listed, 0], amounts[n_listed, 1], amounts[n_listed, 2] = edge.count, edge.reward, edge.ended
                n_listed += 1
    return n_listed


def set_edges(table: Transitions, n_slots: int, ends: IntArray, amounts: FloatArray) -> None:
    """Replace all edges with a list like that of `edge_list`, adding up repeats."""
    table.n_edges = 0
    table.rows[: n_slots * (table.n_actions + 1)].view(np.uint8).fill(0)
    make_room(table, n_slots, len(ends) // 2 + 1)
    _add_edges(table, ends, amounts)


@kernel(**COMPACT)
def _add_edges(table: Transitions, ends: IntArray, amounts: FloatArray) -> None:
    for n in range(len(ends)):
        add_transition(table, ends[n, 0], ends[n, 1], ends[n, 2], (amounts[n, 0], amounts[n, 1], amounts[n, 2]))


def predictability(table: Transitions, n_slots: int) -> float:
    """Return the share of all transitions that took the usual edge of their row."""
    ends, amounts = edge_list(table, n_slots)
    usual = table.rows["usual"][ends[:, 0] * (table.n_actions + 1) + ends[:, 1]] == ends[:, 2]
    return float(amounts[usual, 0].sum() / max(amounts[:, 0].sum(), 1.0))
