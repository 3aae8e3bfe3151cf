"""Test whether the difference between two nodes carries any information from the past to the future.

The test replays some visits of both, and asks how much worse the steps after each would be predicted had the filter
forgotten which of the two it was in. It sums over the labels of those steps, so it also sees through whole regions of
duplicates.
"""

import math

from tnt_gym._compiled.kernels import COMPACT, kernel
from tnt_gym._compiled.subroutines import inline, subroutine
from tnt_gym.arrays import BoolArray, IntArray, int64
from tnt_gym.inference.step import predict
from tnt_gym.learners.growing.gibbs import filter_stretch, follow_stream, leave_out, read_step
from tnt_gym.learners.growing.objective import accepts, held_out_nll
from tnt_gym.learners.growing.replay import Visits, label_before, step_at, visits_of
from tnt_gym.learners.growing.sampler import Sampler, uniform
from tnt_gym.learners.growing.settings import SETTINGS
from tnt_gym.model.steps import START
from tnt_gym.model.transitions import row_of


@inline
def _future_advantage(sampler: Sampler, time: int, small: int, large: int) -> float:
    """Return log P(steps from `time` on | `small` before) / P(the same | `large`), as far ahead as it changes."""
    beliefs, sizes, spare, reach = sampler.trellis.beliefs, sampler.trellis.sizes, len(sampler.trellis.sizes) - 1, 2
    while True:
        n_steps = follow_stream(sampler, time, reach)
        advantage, n_first = filter_stretch(sampler, n_steps, small, False), sizes[n_steps]
        for k in range(n_first):
            beliefs[spare, k] = beliefs[n_steps, k]
        advantage -= filter_stretch(sampler, n_steps, large, False)
        overlap = 0.0
        for j in range(sizes[n_steps]):
            for k in range(n_first):
                first, second = beliefs[spare, k], beliefs[n_steps, j]
                overlap += min(first.weight, second.weight) if first.slot == second.slot else 0.0
        if overlap > 0.8 or abs(advantage) > 8.0 or n_steps < reach or reach >= SETTINGS.merge_foresight:
            return advantage
        reach *= 3


@inline
def _prior_of_small(sampler: Sampler, time: int, small: int, large: int, share: float) -> float:
    """Return P(`small` at `time` | one of the two, and the steps before). `share` is that given nothing else."""
    net, replay, scratch, trellis = sampler.net, sampler.replay, sampler.scratch, sampler.trellis
    step, first, n_steps = step_at(replay, time), time, 0
    while n_steps < SETTINGS.merge_hindsight and label_before(replay, first) >= 0:
        first, n_steps = first - step_at(replay, first).back, n_steps + 1
    if not n_steps:
        a, b = net.nodes[small].starts, net.nodes[large].starts
        return (a - (step.slot == small) + share) / max(a + b, 1.0) if step.action == START else share
    follow_stream(sampler, first, n_steps)
    filter_stretch(sampler, n_steps, label_before(replay, first), False)
    leave_out(sampler, label_before(replay, time), step)
    a = b = 0.0
    for n in range(predict(net, scratch, trellis.beliefs[n_steps, : trellis.sizes[n_steps]], int64(step.action), 0.0)):
        candidate = scratch.candidates[n]
        a += candidate.prior - scratch.leap if candidate.slot == small else 0.0
        b += candidate.prior - scratch.leap if candidate.slot == large else 0.0
    return (a + scratch.leap * share) / (a + b + scratch.leap)


@subroutine
def _loss_at(sampler: Sampler, time: int, small: int, large: int) -> float:
    """Return log P(steps from `time` on | steps before), less the same had the two been one node at `time`."""
    net, step = sampler.net, step_at(sampler.replay, time)
    share = net.nodes[small].visits / (net.nodes[small].visits + net.nodes[large].visits)
    prior = min(max(_prior_of_small(sampler, time, small, large, share), 1e-3 * share), 1.0 - 1e-3 * (1.0 - share))
    read_step(sampler, time, int64(step.action))
    advantage = held_out_nll(sampler, large, large == step.slot) - held_out_nll(sampler, small, small == step.slot)
    if step.ahead:
        advantage += _future_advantage(sampler, time + step.ahead, small, large)
    odds = math.exp(min(max(advantage, -50.0), 50.0))
    return math.log((prior * odds + 1.0 - prior) / (share * odds + 1.0 - share))


@inline
def _optimism(sampler: Sampler, slot: int) -> float:
    """Return by how much the replay of a node overstates what it would gain on new steps."""
    table, total = sampler.net.transitions, 0.0
    for action in range(table.n_actions):
        total += SETTINGS.edge_optimism * max(row_of(table, slot, action).size - 1, 0)
    return total


@inline
def _redundant(sampler: Sampler, visits: Visits, small: int, large: int, tolerance: float) -> bool:
    """Tell whether merging a node into a larger one raises the objective, from as few visits as will do."""
    few, many, nodes = visits_of(visits, small), visits_of(visits, large), sampler.net.nodes
    if len(few) == 0 or len(many) == 0:
        return False
    n_visits, ratio = nodes[small].visits, nodes[large].visits / nodes[small].visits
    allowance = _optimism(sampler, small) + tolerance * n_visits
    most, start = min(len(few), SETTINGS.merge_samples), uniform(sampler.search)
    total = squares = gain = error = 0.0
    for n in range(1, most + 1):
        place = start + 0.6180339887 * n  # spread evenly, however early the test stops
        place -= math.floor(place)
        loss = _loss_at(sampler, few[n - 1 if most == len(few) else int(place * len(few))], small, large)
        if ratio > SETTINGS.lopsided:  # the larger loses at most one nat for each visit of the smaller
            loss += min(max(loss, 0.0), 1.0)
        else:
            loss += ratio * _loss_at(sampler, many[int(place * len(many))], small, large)
        total, squares = total + loss, squares + loss * loss
        gain, error = allowance - n_visits * total / n, n_visits * math.sqrt(squares - total * total / n + 0.5) / n
        if n >= 4 and n < most and not accepts(gain + 2.0 * error, -1):
            return False
        if n >= 8 and accepts(gain - 2.0 * error, -1):
            return True
    return accepts(gain - (0.5 * error if most < len(few) else 0.0), -1)


@kernel(**COMPACT)
def judge_pairs(
    sampler: Sampler, visits: Visits, pairs: IntArray, effort: float, tolerance: float, redundant: BoolArray
) -> None:
    """Flag the `redundant` rows of (slot, partner), in turn for so much `effort`. A visit may lose `tolerance` nats."""
    limit = sampler.search.effort + effort
    for n in range(len(pairs)):
        if sampler.search.effort < limit:
            redundant[n] = _redundant(sampler, visits, pairs[n, 0], pairs[n, 1], tolerance)
