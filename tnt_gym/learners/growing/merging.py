"""Merge nodes whenever that shortens the description of the labelled data.

The description codes each label given the one before it (a Dirichlet process per node and move), each observation
given its label, and each node at a fixed price. Duplicates often come as whole regions that mirror each other, so a
merge that fails alone is tried again together with the merges of successors that it implies.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.compiling import kernel
from tnt_gym.learners.growing.belief import Scratch
from tnt_gym.learners.growing.emissions import cost_everywhere, look_of, refresh_look, squared_distance, symbol_cost
from tnt_gym.learners.growing.identity import remove_node
from tnt_gym.learners.growing.network import INLINE, TIGHT, Network, find_key
from tnt_gym.learners.growing.transitions import row_index

MOST_JOINED = 48
"""The most pairs in one joint merge."""
TABLE = 2**13


class Groups(NamedTuple):
    """A partition of the slots, and what it takes to score it."""

    leader: IntArray
    """Per slot: the slot that stands for its group."""
    ring: IntArray
    """Per slot: the next member of its group, in a circle."""
    marked: Any
    incoming: IntArray
    """Edges as (source, move, target, count), sorted by target."""
    bounds: IntArray
    pairs: IntArray
    """The unions of the merge under test."""
    keys: IntArray
    counts: FloatArray
    used: IntArray
    log_factorials: FloatArray


_LOG_FACTORIALS = np.concatenate(([0.0], np.cumsum(np.log(np.arange(1, 2048)))))


def singletons(n_slots: int, ends: IntArray, counts: FloatArray) -> Groups:
    """Return the partition in which each slot is alone."""
    order = np.argsort(ends[:, 2].astype(np.uint16) if n_slots < 2**16 else ends[:, 2], kind="stable")
    incoming = np.column_stack((ends, counts.astype(np.int64)))[order]
    return Groups(
        np.arange(n_slots),
        np.arange(n_slots),
        np.zeros(n_slots, bool),
        incoming,
        np.searchsorted(incoming[:, 2], np.arange(n_slots + 1)),
        np.zeros((MOST_JOINED, 2), np.int64),
        np.full(TABLE, -1),
        np.zeros(TABLE),
        np.zeros(TABLE, np.int64),
        _LOG_FACTORIALS,
    )


@kernel(**INLINE)
def _log_factorial(groups: Groups, n: float) -> float:
    return groups.log_factorials[int(n)] if n < len(groups.log_factorials) else math.lgamma(n + 1.0)


@kernel(**INLINE)
def _tally(groups: Groups, key: int, count: float, n_used: int) -> int:
    if n_used >= TABLE // 2:
        return n_used
    place = find_key(groups.keys, key)
    if groups.keys[place] == -1:
        groups.keys[place], groups.counts[place], groups.used[n_used] = key, 0.0, place
        n_used += 1
    groups.counts[place] += count
    return n_used


@kernel(**TIGHT)
def _length(net: Network, groups: Groups, members: IntArray) -> float:
    """Return the code length, in nats, of the labels that lead into or out of `members`, which are marked."""
    header, leader, n_used = net.header[0], groups.leader, 0
    stride = header.n_slots + 1  # the target `n_slots` stands for a row's total
    for slot in members:
        for move in range(header.n_moves):
            row, key = net.rows[row_index(net, slot, move)], row_index(net, leader[slot], move) * stride
            if row.size:
                n_used = _tally(groups, key + header.n_slots, row.total, n_used)
            for place in range(row.first, row.first + row.size):
                n_used = _tally(groups, key + leader[net.edges[place].target], net.edges[place].count, n_used)
        if net.nodes[slot].starts > 0.0:
            n_used = _tally(groups, len(net.rows) * stride + leader[slot], net.nodes[slot].starts, n_used)
        for n in range(groups.bounds[slot], groups.bounds[slot + 1]):
            source, move, count = groups.incoming[n, 0], groups.incoming[n, 1], groups.incoming[n, 3]
            if not groups.marked[source]:
                key = row_index(net, leader[source], move) * stride + leader[slot]
                n_used = _tally(groups, key, np.float64(count), n_used)
    length = 0.0
    for place in groups.used[:n_used]:
        if groups.keys[place] % stride == header.n_slots:
            length += _log_factorial(groups, groups.counts[place])
        else:
            length += header.p[6] - _log_factorial(groups, groups.counts[place] - 1.0)
        groups.keys[place] = -1
    return length if n_used < TABLE // 2 else np.nan


@kernel(**TIGHT)
def _blur(net: Network, point: FloatArray, first: int, second: int) -> float:
    """Return what the observations of two nodes cost more under one."""
    a, b = net.nodes[first].visits, net.nodes[second].visits
    look_of(net, first, point)
    return 0.5 * a * b / (a + b) * squared_distance(net, second, point) + min(a, b) * symbol_cost(net, second, point)


@kernel(**TIGHT)
def _plausible(net: Network, point: FloatArray, first: int, second: int) -> bool:
    """Tell whether the most that a merge could save on labels might pay for its blur."""
    a, b = net.nodes[first].visits, net.nodes[second].visits
    most = a * math.log1p(b / a) + b * math.log1p(a / b) + net.header[0].p[7] + 4.0 * net.header[0].p[6]
    return _blur(net, point, first, second) < most


@kernel(**TIGHT)
def _relink(groups: Groups, first: int, second: int, join: bool) -> None:
    """Join the group of `second` to that of `first`, or undo that."""
    if not join:
        groups.ring[first], groups.ring[second] = groups.ring[second], groups.ring[first]
    slot = second
    while True:
        groups.leader[slot] = first if join else second
        slot = groups.ring[slot]
        if slot == second:
            break
    if join:
        groups.ring[first], groups.ring[second] = groups.ring[second], groups.ring[first]


@kernel(**TIGHT)
def _usual_successor(net: Network, slot: int, move: int) -> int:
    """Return the node that this move mostly leads to, or -1."""
    row = net.rows[row_index(net, slot, move)]
    for place in range(row.first, row.first + row.size):
        if net.edges[place].count > 0.5 * row.total + 1.0:
            return net.edges[place].target
    return -1


@kernel(**TIGHT)
def _join(net: Network, groups: Groups, point: FloatArray, first: int, second: int, deep: bool) -> int:
    """Join two groups and, if `deep`, the look-alike successors that they disagree on. Return the number of unions."""
    groups.pairs[0, 0], groups.pairs[0, 1] = first, second
    _relink(groups, first, second, True)
    n_pairs, n_done, n_conflicts = 1, 0, 0
    while deep and n_done < n_pairs and n_conflicts < 2:
        for move in range(net.header[0].n_moves):
            a = _usual_successor(net, groups.pairs[n_done, 0], move)
            b = _usual_successor(net, groups.pairs[n_done, 1], move)
            if a < 0 or b < 0 or groups.leader[a] == groups.leader[b] or n_pairs == MOST_JOINED:
                continue
            a, b = groups.leader[a], groups.leader[b]
            if not _plausible(net, point, a, b):
                n_conflicts += 1
                continue
            if net.nodes[a].visits < net.nodes[b].visits:
                a, b = b, a
            groups.pairs[n_pairs, 0], groups.pairs[n_pairs, 1] = a, b
            _relink(groups, a, b, True)
            n_pairs += 1
        n_done += 1
    return n_pairs if n_conflicts < 2 else -n_pairs


@kernel(**TIGHT)
def _saving(net: Network, groups: Groups, scratch: Scratch, members: IntArray, pair: IntArray, deep: bool) -> float:
    """Return the nats that merging two groups would save. The partition is left as it was."""
    n_pairs = _join(net, groups, scratch.point, pair[0], pair[1], deep)
    hopeless = n_pairs < 0 or (deep and n_pairs == 1)
    n_pairs, n_members, saving = abs(n_pairs), 0, 0.0
    for n in range(0 if hopeless else n_pairs):
        saving += net.header[0].p[7] - _blur(net, scratch.point, groups.pairs[n, 0], groups.pairs[n, 1])
        slot = groups.pairs[n, 0]
        while not groups.marked[slot]:
            groups.marked[slot], members[n_members] = True, slot
            slot, n_members = groups.ring[slot], n_members + 1
    saving -= _length(net, groups, members[:n_members])
    for n in range(n_pairs - 1, -1, -1):
        _relink(groups, groups.pairs[n, 0], groups.pairs[n, 1], False)
    saving += _length(net, groups, members[:n_members])
    for slot in members[:n_members]:
        groups.marked[slot] = False
    return -1e18 if hopeless or math.isnan(saving) else saving


@kernel(**TIGHT)
def _order_pair(net: Network, groups: Groups, pair: IntArray, first: int, second: int) -> None:
    a, b = groups.leader[first], groups.leader[second]
    pair[0], pair[1] = (a, b) if net.nodes[a].visits >= net.nodes[b].visits else (b, a)


@kernel
def propose_merges(
    net: Network, groups: Groups, scratch: Scratch, slots: IntArray, offers: IntArray, savings: FloatArray
) -> None:
    """Find the best partner of each of `slots`: fill `offers` with (slot, partner, deep), and `savings`."""
    header, members, pair = net.header[0], np.empty(len(net.nodes), np.int64), np.empty(2, np.int64)
    for n in range(len(slots)):
        slot = slots[n]
        offers[n, 0], offers[n, 1], offers[n, 2], savings[n] = slot, slot, 0, -1e18
        look_of(net, slot, scratch.point)
        cost_everywhere(net, scratch.point, 1.0, scratch.costs)
        scratch.costs[slot] = np.inf
        lowest = np.inf
        for other in range(header.n_slots):
            if scratch.costs[other] < lowest and net.nodes[other].sheltered <= header.review:
                lowest = scratch.costs[other]
        n_tried = 0
        for turn in range(header.n_slots):
            other = (turn + header.review * 61) % header.n_slots if lowest < 1.0 else turn
            node = net.nodes[other]
            if scratch.costs[other] > lowest + 4.0 or n_tried == 64 or not node.live or node.sheltered > header.review:
                continue
            plausible = _plausible(net, scratch.point, slot, other)
            if other == slot or not (plausible or (scratch.costs[other] == lowest and n_tried < 4)):
                continue
            if node.visits < net.nodes[slot].visits and scratch.costs[other] > lowest + header.p[12]:
                continue
            n_tried += 1
            _order_pair(net, groups, pair, slot, other)
            for deep in range(1 + plausible):
                saving = _saving(net, groups, scratch, members, pair, deep == 1)
                if saving > savings[n]:
                    offers[n, 1], offers[n, 2], savings[n] = other, deep, saving
                if saving > 0.0:
                    break


@kernel
def accept_merges(net: Network, groups: Groups, scratch: Scratch, offers: IntArray, surplus: int) -> tuple[int, float]:
    """Make the offered merges that still save, or that it takes to lose `surplus` nodes.

    Return the number of nodes lost and the highest price paid. Edges and labels still have to follow the leaders.
    """
    members, pair = np.empty(len(net.nodes), np.int64), np.empty(2, np.int64)
    n_lost, highest_price = 0, 0.0
    for n in range(len(offers)):
        _order_pair(net, groups, pair, offers[n, 0], offers[n, 1])
        if pair[0] == pair[1]:
            continue
        saving = _saving(net, groups, scratch, members, pair, offers[n, 2] == 1)
        if saving <= 0.0 and n_lost >= surplus:
            continue
        if saving > -1e18:
            highest_price = max(highest_price, -saving)
        for k in range(abs(_join(net, groups, scratch.point, pair[0], pair[1], offers[n, 2] == 1))):
            _absorb(net, groups.pairs[k, 0], groups.pairs[k, 1])
            n_lost += 1
    return n_lost, highest_price


@kernel(**TIGHT)
def _absorb(net: Network, keeper: int, leaver: int) -> None:
    """Hand a node's observations to another. The id with more visits survives."""
    kept, left = net.nodes[keeper], net.nodes[leaver]
    if left.established and (not kept.established or left.visits > kept.visits):
        kept.id, kept.established, left.id, left.established = left.id, True, kept.id, kept.established
    kept.visits += left.visits
    for feature in range(net.header[0].n_numbers):
        net.sums[keeper, feature] += net.sums[leaver, feature]
    remove_node(net, leaver)
    refresh_look(net, keeper)
