"""Learning as relabelling: filter a stretch of the tape forwards, then draw its labels backwards.

Each step is judged with its own label left out of the counts, so a node or an edge that explains nothing but the
step that made it fades away. A step that no node explains gets a new node. While the network is restless, random steps
are *stirred*: they may leap cheaply to any node that fits, which is how a wrong edge between look-alikes finds a rival.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tnt_gym._compiled.kernels import INLINE, TIGHT, kernel
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.growing.belief import (
    SHARE,
    doubt_after,
    predict,
    price,
    prune,
    raise_leap,
    search,
    unexplained,
    weigh,
)
from tnt_gym.learners.growing.emissions import squared_distance, symbol_cost, to_point
from tnt_gym.learners.growing.identity import add_node, drop_unvisited, establish
from tnt_gym.learners.growing.network import FAST, NOVEL, Network, Scratch, uniform
from tnt_gym.learners.growing.tape import (
    BLOCK,
    Tape,
    label_after,
    label_before,
    oldest,
    pinned,
    place_of,
    relabel,
    step_at,
)
from tnt_gym.learners.growing.transitions import follow

BEAM = 64
"""The most nodes that a step's belief holds while labelling."""
CONTEXT = 8
"""Labelled steps that are drawn again with the new ones that follow them."""
STIRRED_SHARE = 0.1
LATELY = 8192
"""On a long tape, some of the replay goes to this many of the latest steps, where new places and changes are."""


class Trellis(NamedTuple):
    """The beliefs along one stretch of a stream."""

    times: IntArray
    sizes: IntArray
    boosts: FloatArray
    """What was added to the chance of a leap into each step."""
    beliefs: Any


def empty_trellis() -> Trellis:
    """Return room for the longest stretch."""
    length = BLOCK + CONTEXT + 1
    return Trellis(
        np.zeros(length, np.int64), np.zeros(length, np.int64), np.zeros(length), np.zeros((length, BEAM), SHARE)
    )


@kernel(**INLINE)
def _birth_cost(net: Network) -> float:
    """Return the cost of a point at a node made for it: that of a typical point of a node seen once before."""
    header = net.header[0]
    if header.grain > 1.0:
        return 4.0 * header.n_axes * header.grain  # a continuum grows by splits
    margin = header.novel_cost - NOVEL - header.n_axes if header.n_axes else 0.0
    return 0.5 * header.n_axes + max(margin, 0.0)


@kernel(**INLINE, fastmath=FAST)
def held_out_cost(net: Network, point: FloatArray, slot: int, own: bool) -> float:
    """Return the cost of a point at a node, as if it had not shaped the node if it is the node's `own`."""
    visits, cost = net.nodes[slot].visits, _birth_cost(net)
    if visits > own:
        widening = 1.0 + 1.0 / (visits - own)
        distance = squared_distance(net, slot, point) * (widening if own else 1.0 / widening)
        cost = 0.5 * (distance + net.header[0].n_axes * math.log(widening))
    return cost + symbol_cost(net, slot, point)


@kernel(**INLINE, fastmath=FAST)
def _leave_out(net: Network, scratch: Scratch, first: int, n_candidates: int, slot: int) -> None:
    """Price the step's present node as if the step had not shaped it, where that makes a difference."""
    if slot >= 0 and net.nodes[slot].visits <= 32.0:
        for n in range(first, n_candidates):
            if scratch.candidates[n].slot == slot:
                scratch.candidates[n].cost = held_out_cost(net, scratch.point, slot, True)


@kernel(**TIGHT)
def _widen(net: Network, scratch: Scratch, n_known: int, move: int, leap: float, present: int, grow: bool) -> int:
    """Add the nodes that fit the point to the candidates, or a new node if none does. Return their number."""
    header = net.header[0]
    n_candidates, nearest = search(net, scratch, n_known, move, leap, 1.0)
    _leave_out(net, scratch, n_known, n_candidates, present)
    lowest = scratch.costs[nearest] if nearest >= 0 else np.inf
    if grow and lowest > _birth_cost(net) and header.n_live < min(header.max_live, len(net.nodes)):
        candidate = scratch.candidates[n_candidates]
        candidate.slot = add_node(net, scratch.point, nearest)
        candidate.cost = _birth_cost(net)
        candidate.prior = leap if move >= 0 else 1.0 / (header.visits + header.n_live)
        if lowest >= header.novel_cost:
            establish(net, candidate.slot)
        n_candidates += 1
    return n_candidates


@kernel(**TIGHT, fastmath=FAST)
def filter_stretch(
    net: Network, tape: Tape, scratch: Scratch, trellis: Trellis, length: int, before: int, grow: bool
) -> float:
    """Fill beliefs 1 to `length`, starting from the node `before` (-1 for none).

    Nodes are added and steps stirred only if it may `grow`. Return the log-likelihood, good for short stretches.
    """
    header, evidence, cost, doubt = net.header[0], 1.0, 0.0, 0.0
    trellis.beliefs[0, 0].slot, trellis.beliefs[0, 0].weight, trellis.sizes[0] = before, 1.0, before >= 0
    before = label_before(tape, trellis.times[1]) if length else -1
    for n in range(1, length + 1):
        step = step_at(tape, trellis.times[n])
        move, present = np.int64(step.move), np.int64(step.slot)
        to_point(net, tape.rows[place_of(tape, trellis.times[n])], scratch.point)
        n_candidates, leap = 0, 1.0
        if move >= 0:
            belief = trellis.beliefs[n - 1, : trellis.sizes[n - 1]]
            n_candidates, leap = predict(net, scratch, belief, move, (before if present >= 0 else -1, present))
        stirred = grow and move >= 0 and header.restless > 0 and uniform(header) < STIRRED_SHARE
        trellis.boosts[n] = raise_leap(net, scratch, n_candidates, leap, doubt, header.stirring if stirred else 0.0)
        leap += trellis.boosts[n]
        price(net, scratch, n_candidates, 1.0)
        _leave_out(net, scratch, 0, n_candidates, present)
        total, lowest = weigh(scratch, n_candidates)
        if stirred or unexplained(net, leap, total, lowest):
            scratch.searched[0] = 0.0
            n_candidates = _widen(net, scratch, n_candidates, move, leap, present, grow and not stirred)
            total, lowest = weigh(scratch, n_candidates)
            header.effort += scratch.searched[0]
        trellis.sizes[n] = prune(scratch, n_candidates, total, trellis.beliefs[n])
        doubt = doubt_after(net, doubt, total, lowest) if move >= 0 else 0.0
        evidence, cost = evidence * total, cost + lowest
        header.effort += 3 + 2 * trellis.sizes[n]
        header.effort += (n_candidates * (header.n_axes + 6) + header.n_axes * header.n_numbers) / 16
        before = int(present)
    return math.log(evidence + 1e-300) - cost


@kernel(**TIGHT, fastmath=FAST)
def _draw_stretch(net: Network, tape: Tape, scratch: Scratch, trellis: Trellis, length: int) -> None:
    """Draw each label given its belief and the label after it, into the first entry of that belief."""
    after = label_after(tape, trellis.times[length])
    for n in range(length, 0, -1):
        time, belief = trellis.times[n], trellis.beliefs[n, : trellis.sizes[n]]
        step, total = step_at(tape, time), 1.0
        if len(belief) > 1:
            if after >= 0 and step.ahead:
                following, total = step_at(tape, time + step.ahead), 0.0
                scratch.mass[after] = 1.0
                for k in range(len(belief)):
                    held = 1.0 if belief[k].slot == step.slot and following.slot >= 0 else 0.0
                    known, one_count, leap = follow(net, belief[k].slot, np.int64(following.move), scratch.mass, held)
                    leap += trellis.boosts[n + 1] if n < length else 0.0
                    belief[k].weight *= max(known - (held * one_count if after == following.slot else 0.0), 0.0) + leap
                    total += belief[k].weight
                scratch.mass[after] = 0.0
            left = uniform(net.header[0]) * total
            for k in range(len(belief)):
                left -= belief[k].weight
                if left < 0.0 or k == len(belief) - 1:
                    belief[0].slot = belief[k].slot
                    break
        after = belief[0].slot


@kernel(**TIGHT)
def follow_stream(tape: Tape, trellis: Trellis, time: int, most: int) -> int:
    """Fill `trellis.times` from place 1 with up to `most` steps of one episode from `time` on. Return how many."""
    for length in range(1, most + 1):
        trellis.times[length] = time
        if not step_at(tape, time).ahead:
            return length
        time += step_at(tape, time).ahead
    return most


@kernel(**TIGHT)
def _relabel_stretch(net: Network, tape: Tape, scratch: Scratch, trellis: Trellis, time: int, most: int) -> None:
    """Draw new labels for up to `most` steps of an episode from `time` on."""
    clock, length = tape.clock[0], follow_stream(tape, trellis, time, most)
    filter_stretch(net, tape, scratch, trellis, length, label_before(tape, time), length > 0)
    _draw_stretch(net, tape, scratch, trellis, length)
    for n in range(1, length + 1):
        step = step_at(tape, trellis.times[n])
        step.sweep = clock.sweep
        if trellis.beliefs[n, 0].slot != step.slot:
            relabel(net, tape, trellis.times[n], trellis.beliefs[n, 0].slot)
            net.header[0].effort += 6


@kernel
def label(net: Network, tape: Tape, scratch: Scratch, trellis: Trellis, limit: float) -> tuple[int, bool]:
    """Label the steps that wait, then replay old ones in turn until the effort reaches `limit`.

    Return the steps replayed, and whether it stopped early because the network needs more room.
    """
    header, clock, replayed = net.header[0], tape.clock[0], 0
    while clock.labelled < clock.now or header.effort < limit:
        if header.n_born > 16 + header.n_live // 16:
            drop_unvisited(net, scratch)
        if header.n_slots + 2 * BLOCK > len(net.nodes) or 5 * header.n_edges + 64 * BLOCK > len(net.edges):
            return replayed, True
        if clock.labelled < clock.now:
            time = clock.labelled
            clock.labelled += 1
            if step_at(tape, time).slot >= 0:
                continue
            for _ in range(CONTEXT):
                if step_at(tape, time).back and not pinned(tape, time - step_at(tape, time).back):
                    time -= step_at(tape, time).back
            _relabel_stretch(net, tape, scratch, trellis, time, np.int64(BLOCK + CONTEXT))
            continue
        if clock.cursor >= clock.now:
            clock.cursor, clock.sweep = 0, clock.sweep + 1
        time = max(clock.cursor, oldest(tape))
        clock.cursor, replayed = time + 1, replayed + 1
        header.effort += 0.125
        if step_at(tape, time).sweep == clock.sweep & 255 or pinned(tape, time):
            continue
        most = BLOCK - int(64 * uniform(header))  # so that stretches end in new places in each sweep
        _relabel_stretch(net, tape, scratch, trellis, time, most)
        if clock.now > 3 * LATELY and not header.restless and uniform(header) < 0.4:
            _relabel_stretch(net, tape, scratch, trellis, clock.now - 1 - int(LATELY * uniform(header)), most)
    drop_unvisited(net, scratch)
    clock.threads = 0
    return replayed, False
