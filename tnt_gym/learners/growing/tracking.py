"""Follow streams of experience with the filter: one step of one stream, or of a batch."""

import math
from typing import Any

import numpy as np

from tnt_gym._compiled.kernels import EACH_STEP, FROM_PYTHON, INLINE, TIGHT, kernel
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.base import SKIP, START
from tnt_gym.learners.growing.belief import (
    doubt_after,
    predict,
    price,
    prune,
    raise_leap,
    search,
    unexplained,
    weigh,
)
from tnt_gym.learners.growing.emissions import squared_distance, to_point
from tnt_gym.learners.growing.identity import has_free_id
from tnt_gym.learners.growing.neighbours import find_near
from tnt_gym.learners.growing.network import FAST, FIRST_SYMBOL, SHARPNESS, Network, Scratch
from tnt_gym.learners.growing.streams import unpack
from tnt_gym.learners.growing.tape import UNLINKED, block_ready, record, step_at

MEMORY = 400.0
"""Steps over which a stream estimates how its noise compares with the model's."""
IGNORE, RECORD, RECORDED = range(3)
"""What a step does with its observation: nothing, put it on the tape, or nothing because it is there already."""


@kernel(**INLINE, fastmath=FAST)
def _follow_noise(net: Network, scratch: Scratch, state: Any, belief: Any) -> None:
    """Update a stream's own estimate of the noise, and use it once it clearly differs from the model's."""
    n_axes, residual = net.header[0].n_axes, 0.0
    for n in range(len(belief)):
        slot = np.uint64(belief[n].slot)
        residual += belief[n].weight * 2.0 * net.looks[SHARPNESS, slot] * squared_distance(net, slot, scratch.point)
    state.n_residuals = min(state.n_residuals + 1.0, MEMORY)
    state.spread += (min(residual / n_axes, 25.0 / state.precision) - state.spread) / state.n_residuals
    spread = max(state.spread, 0.1)
    differs = state.n_residuals * n_axes * (spread - 1.0) ** 2 > 16.0 * spread
    state.precision = 1.0 / spread if differs else 1.0


@kernel(**INLINE)
def name_winner(net: Network, belief: Any) -> tuple[int, float]:
    """Return the id that the likeliest node answers to, and that id's share of the belief."""
    best, share = 0, 0.0
    for n in range(len(belief)):
        best = n if belief[n].weight > belief[best].weight else best
    winner = net.nodes[belief[best].slot].id
    for n in range(len(belief)):
        share += belief[n].weight if net.nodes[belief[n].slot].id == winner else 0.0
    return winner, min(share, 1.0)


@kernel(**TIGHT, fastmath=FAST)
def advance(net: Network, scratch: Scratch, state: Any, belief: Any, row: FloatArray, move: int, wary: bool) -> bool:
    """Filter one observation. If `wary`, stop short at one that shows a new place, and return False."""
    header = net.header[0]
    if move == START:
        state.size, state.n_residuals, state.spread, state.precision = 0, 0.0, 1.0, 1.0
    for n in range(state.size):
        slot = belief[n].slot
        if not net.nodes[slot].live:
            belief[n].slot = net.nodes[slot].heir
    to_point(net, row, scratch.point)
    n_candidates, leap = 0, 1.0
    if state.size:
        n_candidates, leap = predict(net, scratch, belief[: state.size], move, (-1, -1))
        leap += raise_leap(net, scratch, n_candidates, leap, state.doubt, 0.0)
    price(net, scratch, n_candidates, state.precision)
    total, lowest = weigh(scratch, n_candidates)
    if unexplained(net, leap, total, lowest):
        known = move if state.size or move == START else UNLINKED
        n_candidates, _ = search(net, scratch, n_candidates, known, leap, state.precision)
        total, lowest = weigh(scratch, n_candidates)
        if wary and lowest >= header.novel_cost and has_free_id(net):
            return False
    if n_candidates == 0:  # an empty network
        state.size, state.bmu, state.confidence, state.surprise = 0, 0, 1.0, 0.0
        return True
    state.doubt = doubt_after(net, state.doubt, total, lowest) if state.size else 0.0
    state.size = prune(scratch, n_candidates, total, belief)
    state.bmu, state.confidence = name_winner(net, belief[: state.size])
    state.surprise = lowest - math.log(total)
    if state.precision != 1.0:
        state.surprise -= 0.5 * header.n_axes * math.log(state.precision)
    if header.n_axes and header.grain == 1.0:
        _follow_noise(net, scratch, state, belief[: state.size])
    return True


@kernel(**EACH_STEP)
def step_first(
    packed: IntArray, row: FloatArray, move: int, mode: int, reward: float, ended: bool
) -> tuple[int, float, float]:
    """Advance the first stream. A best matching unit of -1 asks for the tape to be learned first."""
    net, tape, scratch, streams = unpack(packed)
    state = streams.states[0]
    if len(row) != tape.rows.shape[1] or not UNLINKED <= move < net.header[0].n_moves:
        raise ValueError("a tracker takes an encoded observation and an action's code")
    if move != SKIP:
        if mode == IGNORE:
            state.time = -1
        elif mode == RECORD:
            state.time = record(tape, row, move, state.time)
            step_at(tape, state.time).reward, step_at(tape, state.time).ended = reward, ended
            if block_ready(tape):
                return -1, 0.0, 0.0
        # A new symbol gets its id at once. New places can come at every step, the more so along many axes, and wait.
        n_axes, waiting = net.header[0].n_axes, state.time - tape.clock[0].labelled
        wary = mode == RECORD and (n_axes == 0 or waiting >= max(3, 2 * n_axes - 8))
        if not advance(net, scratch, state, streams.beliefs[0], row, move, wary):
            return -1, 0.0, 0.0
    return state.bmu, state.confidence, state.surprise


@kernel(**FROM_PYTHON)
def record_streams(packed: IntArray, rows: FloatArray, moves: IntArray, first: int) -> int:
    """Put the streams from `first` on onto the tape. If it must be learned first, return where to go on; else -1."""
    net, tape, scratch, streams = unpack(packed)
    states, novel = streams.states, False
    for n in range(first, len(rows)):
        if moves[n] != SKIP:
            states[n].time = record(tape, rows[n], moves[n], states[n].time)
            if tape.clock[0].now - tape.clock[0].labelled >= len(tape.steps) // 8:
                return n + 1
            if not novel and net.header[0].n_axes == 0 and has_free_id(net):  # a new symbol needs its id at once
                to_point(net, rows[n], scratch.point)
                _, nearest = find_near(net, scratch, 1.0, 0.0)
                novel = nearest < 0 or scratch.costs[nearest] >= net.header[0].novel_cost
    return len(rows) if novel or (first < len(rows) and block_ready(tape)) else -1


@kernel(**FROM_PYTHON)
def step_streams(packed: IntArray, rows: FloatArray, moves: IntArray, recorded: bool, first: int, end: int) -> None:
    """Advance the streams from `first` up to `end`. Nothing else changes but the scratch."""
    net, _, scratch, streams = unpack(packed)
    for n in range(first, end):
        if moves[n] != SKIP:
            state = streams.states[n]
            state.time = state.time if recorded else -1
            advance(net, scratch, state, streams.beliefs[n], rows[n], moves[n], np.bool_(False))


@kernel(**FROM_PYTHON)
def beliefs_by_id(packed: IntArray, beliefs: FloatArray, first: int, end: int) -> None:
    """Add the belief of each stream from `first` up to `end` to its row of zeros."""
    net, _, _, streams = unpack(packed)
    nodes = net.nodes
    for n in range(first, end):
        if streams.states[n].size == 0:
            beliefs[n, 0] = 1.0
        for k in range(streams.states[n].size):
            share = streams.beliefs[n, k]
            node = nodes[nodes[share.slot].heir]
            place = node.id if node.live else streams.states[n].bmu
            beliefs[n, place] = min(beliefs[n, place] + share.weight, 1.0)


@kernel(**INLINE)
def _add_prototype(net: Network, offsets: IntArray, slot: int, weight: float, row: FloatArray) -> None:
    for feature in range(net.header[0].n_numbers):
        row[feature] += weight * net.sums[slot, feature] / net.nodes[slot].visits
    for factor in range(len(offsets)):
        row[offsets[factor] + int(net.looks[FIRST_SYMBOL + factor, slot])] += weight


@kernel(**FROM_PYTHON)
def expected_rows(packed: IntArray, offsets: IntArray, rows: FloatArray) -> None:
    """Add each stream's belief-weighted prototype to its row of zeros. Symbol factors begin at `offsets`."""
    net, _, _, streams = unpack(packed)
    for n in range(len(rows)):
        total = 0.0
        for k in range(streams.states[n].size):
            share = streams.beliefs[n, k]
            slot = net.nodes[share.slot].heir
            if net.nodes[slot].live:
                _add_prototype(net, offsets, slot, share.weight, rows[n])
                total += share.weight
        for place in range(rows.shape[1] if total > 0.0 else 0):
            rows[n, place] /= total
