"""Merge nodes whose difference carries no information from the past to the future.

The test replays some visits of two nodes, and asks how much worse the steps after each would be predicted had the
filter forgotten which of the two it was in. It sums over the labels of those steps, so it also sees through whole
regions of duplicates.
"""

import math
from typing import Any

import numpy as np

from tnt_gym._compiled.kernels import FROM_PYTHON, TIGHT, kernel
from tnt_gym.arrays import IntArray
from tnt_gym.learners.base import START
from tnt_gym.learners.growing.belief import predict
from tnt_gym.learners.growing.emissions import refresh_look, to_point
from tnt_gym.learners.growing.identity import remove_node
from tnt_gym.learners.growing.labelling import Trellis, filter_stretch, follow_stream, held_out_cost
from tnt_gym.learners.growing.network import Network, Scratch, uniform
from tnt_gym.learners.growing.tape import Tape, label_before, place_of, step_at
from tnt_gym.learners.growing.transitions import row_index

NODE_WORTH, EDGE_WORTH = 3.0, 0.6
"""The nats that a merge may lose: for the node saved, and for each of its uncertain edges."""
STALE_WORTH = 15.0
"""More for an old node among settled symbols. The evidence for a true one has grown since its split; luck has not."""
HINDSIGHT, FORESIGHT = 3, 18
"""The most steps replayed before and after a visit."""
SAMPLES = 32
"""The most visits replayed of each node."""


@kernel(**TIGHT)
def _future_advantage(net: Network, tape: Tape, scratch: Scratch, trellis: Trellis, time: int, pair: IntArray) -> float:
    """Return log P(steps from `time` on | first node before) / P(the same | second), as far ahead as it changes."""
    reach, first = np.int64(2), trellis.beliefs[-1]
    while True:
        n_steps = follow_stream(tape, trellis, time, reach)
        advantage = filter_stretch(net, tape, scratch, trellis, n_steps, pair[0], np.bool_(False))
        n_first = trellis.sizes[n_steps]
        for k in range(n_first):
            first[k] = trellis.beliefs[n_steps, k]
        advantage -= filter_stretch(net, tape, scratch, trellis, n_steps, pair[1], np.bool_(False))
        overlap = 0.0
        for other in trellis.beliefs[n_steps, : trellis.sizes[n_steps]]:
            for share in first[:n_first]:
                overlap += min(share.weight, other.weight) if share.slot == other.slot else 0.0
        if overlap > 0.8 or abs(advantage) > 8.0 or n_steps < reach or reach >= FORESIGHT:
            return advantage
        reach *= 3


@kernel(**TIGHT)
def _loss_at(net: Network, tape: Tape, scratch: Scratch, trellis: Trellis, time: int, pair: IntArray) -> float:
    """Return log P(steps from `time` on | steps before), less the same had the pair been one node at `time`."""
    step, first, n_steps = step_at(tape, time), time, np.int64(0)
    while n_steps < HINDSIGHT and label_before(tape, first) >= 0:
        first, n_steps = first - step_at(tape, first).back, n_steps + 1
    follow_stream(tape, trellis, first, n_steps)
    filter_stretch(net, tape, scratch, trellis, n_steps, label_before(tape, first), np.bool_(False))
    a, b = net.nodes[pair[0]], net.nodes[pair[1]]
    share = prior = a.visits / (a.visits + b.visits)
    if n_steps:
        belief, held = (
            trellis.beliefs[n_steps, : trellis.sizes[n_steps]],
            (label_before(tape, time), np.int64(step.slot)),
        )
        n_reached, leap = predict(net, scratch, belief, np.int64(step.move), held)
        prior_a = prior_b = 0.0
        for candidate in scratch.candidates[:n_reached]:
            prior_a += candidate.prior - leap if candidate.slot == pair[0] else 0.0
            prior_b += candidate.prior - leap if candidate.slot == pair[1] else 0.0
        prior = (prior_a + leap * share) / (prior_a + prior_b + leap)
    elif step.move == START:
        prior = (a.starts - (step.slot == pair[0]) + share) / max(a.starts + b.starts, 1.0)
    to_point(net, tape.rows[place_of(tape, time)], scratch.point)
    advantage = held_out_cost(net, scratch.point, pair[1], pair[1] == step.slot)
    advantage -= held_out_cost(net, scratch.point, pair[0], pair[0] == step.slot)
    if step.ahead:
        advantage += _future_advantage(net, tape, scratch, trellis, time + step.ahead, pair)
    odds = math.exp(min(max(advantage, -50.0), 50.0))
    prior = min(max(prior, 1e-3 * share), 1.0 - 1e-3 * (1.0 - share))
    return math.log((prior * odds + 1.0 - prior) / (share * odds + 1.0 - share))


@kernel(**TIGHT)
def _redundant(
    net: Network, tape: Tape, scratch: Scratch, trellis: Trellis, visits: Any, pair: IntArray, tolerance: float
) -> bool:
    """Tell whether merging a node into a larger one loses less than a node is worth, from as few visits as will do."""
    header, (bounds, times) = net.header[0], visits
    n_small, n_large = bounds[pair[0] + 1] - bounds[pair[0]], bounds[pair[1] + 1] - bounds[pair[1]]
    if n_small == 0 or n_large == 0:
        return False
    small, large = net.nodes[pair[0]].visits, net.nodes[pair[1]].visits
    stale = header.n_axes == 0 and not header.restless and header.review - net.nodes[pair[0]].born >= 8
    worth = NODE_WORTH + stale * STALE_WORTH
    for move in range(header.n_moves):
        worth += EDGE_WORTH * max(net.rows[row_index(net, pair[0], move)].size - 1, 0)
    worth = worth / small + tolerance
    total = squares = 0.0
    most, start = min(n_small, SAMPLES), uniform(header)
    for n in range(1, most + 1):
        place = (start + 0.6180339887 * n) % 1.0  # spread evenly, however early the test stops
        own = n - 1 if most == n_small else int(place * n_small)
        loss = _loss_at(net, tape, scratch, trellis, times[bounds[pair[0]] + own], pair)
        if large > 8.0 * small:  # its visits would add much noise, and at most one nat for each of the small node's
            loss += min(max(loss, 0.0), 1.0)
        else:
            loss += (
                large
                / small
                * _loss_at(net, tape, scratch, trellis, times[bounds[pair[1]] + int(place * n_large)], pair)
            )
        total, squares = total + loss, squares + loss * loss
        error = math.sqrt((squares - total * total / n + 0.5) / n / n)
        if n >= 4 and n < most and total / n - 2.0 * error > worth:
            return False
        if n >= 8 and total / n + 2.0 * error < worth:
            return True
    return total / most + (0.5 * error if most < n_small else 0.0) < worth


@kernel(**FROM_PYTHON)
def judge_merges(
    net: Network,
    tape: Tape,
    scratch: Scratch,
    trellis: Trellis,
    visits: Any,
    offers: IntArray,
    limits: tuple[float, float],
) -> None:
    """Test (slot, partner, verdict) rows in turn. `limits` are the effort to spend, and the nats a visit may lose."""
    header = net.header[0]
    limit = header.effort + limits[0]
    for n in range(len(offers)):
        if header.effort < limit:
            offers[n, 2] = _redundant(net, tape, scratch, trellis, visits, offers[n], limits[1])


@kernel(**FROM_PYTHON)
def absorb(net: Network, offers: IntArray) -> None:
    """Hand each slot's observations to its partner. The id with more visits survives. Edges and labels must follow."""
    for n in range(len(offers)):
        leaver, keeper = offers[n, 0], offers[n, 1]
        while not net.nodes[keeper].live:
            keeper = net.nodes[keeper].heir
        kept, left = net.nodes[keeper], net.nodes[leaver]
        if left.established and (not kept.established or left.visits > kept.visits):
            kept.id, kept.established, left.id, left.established = left.id, True, kept.id, kept.established
        kept.visits, kept.starts = kept.visits + left.visits, kept.starts + left.starts
        for feature in range(net.header[0].n_numbers):
            net.sums[keeper, feature] += net.sums[leaver, feature]
        left.heir, left.starts = keeper, 0.0
        remove_node(net, leaver)
        refresh_look(net, keeper)
    for slot in range(net.header[0].n_slots):
        node = net.nodes[slot]
        while net.nodes[node.heir].heir != node.heir:
            node.heir = net.nodes[node.heir].heir
