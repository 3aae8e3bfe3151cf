"""Follow a world that changes: when a move's latest outcomes contradict its earlier ones, forget the earlier ones."""

import math

import numpy as np

from tnt_gym._compiled.kernels import FROM_PYTHON, TIGHT, kernel
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.growing.network import Network
from tnt_gym.learners.growing.tape import UNLINKED, Tape, count_link, label_after, step_at
from tnt_gym.learners.growing.transitions import add_transition, row_index

EVIDENCE = 12.0
"""Nats by which two regimes must beat one, on top of one nat for each outcome."""
LOOK_BACK = 512


@kernel(**TIGHT)
def _contrast(net: Network, index: int, recent: FloatArray, n_recent: float) -> float:
    """Return the log-likelihood ratio of two regimes in a row, or 0 if they mostly agree."""
    row, ratio, shift = net.rows[index], 0.0, 0.0
    n_earlier = row.total - n_recent
    for place in range(row.first, row.first + row.size):
        edge = net.edges[place]
        lately = min(recent[edge.target], edge.count)
        for count, total in ((lately, n_recent), (edge.count - lately, n_earlier)):
            if count > 0.0:
                ratio += count * math.log(count * row.total / (total * edge.count))
        shift += 0.5 * abs(lately / n_recent - (edge.count - lately) / n_earlier)
    return ratio if shift > 0.5 else 0.0


@kernel(**TIGHT)
def _change_point(net: Network, tape: Tape, recent: FloatArray, times: IntArray, slot: int, move: int) -> int:
    """Return the place in `times` from which a node's move behaves differently, or 0."""
    index = row_index(net, slot, move)
    best, first, n_recent, end = EVIDENCE + net.rows[index].size, 0, 0, len(times)
    while end > max(len(times) - LOOK_BACK, 0) and n_recent + 8 < net.rows[index].total:
        end -= 1
        ahead = step_at(tape, times[end]).ahead
        if ahead and step_at(tape, times[end] + ahead).move == move:
            recent[label_after(tape, times[end])] += 1.0
            n_recent += 1
            if n_recent % 4 == 0 and n_recent >= 8:
                contrast = _contrast(net, index, recent, np.float64(n_recent))
                if contrast > best:
                    best, first = contrast, end
                if contrast < 2.0:
                    break
    for time in times[end:]:
        recent[max(label_after(tape, time), 0)] = 0.0
    return first


@kernel(**FROM_PYTHON)
def forget_outdated(net: Network, tape: Tape, recent: FloatArray, bounds: IntArray, times: IntArray) -> int:
    """Erase outdated moves from the counts and from the tape. `recent` is zeros per slot. Return how many changed."""
    n_changed = 0
    for slot in range(net.header[0].n_slots):
        own = times[bounds[slot] : bounds[slot + 1]]
        for move in range(net.header[0].n_moves if len(own) >= 8 else 0):
            first = _change_point(net, tape, recent, own, slot, move)
            if first == 0:
                continue
            n_changed += 1
            row = net.rows[row_index(net, slot, move)]
            while row.size:
                edge = net.edges[row.first + row.size - 1]
                add_transition(net, slot, move, edge.target, (-edge.count, -edge.reward, -edge.ended))
            for n in range(len(own)):
                step = step_at(tape, own[n])
                following = step_at(tape, own[n] + step.ahead)
                if step.ahead and following.move == move:
                    if n >= first:
                        count_link(net, following, slot, np.int64(following.slot), 1.0)
                    else:
                        step.ahead, following.back, following.move = 0, 0, UNLINKED
    return n_changed
