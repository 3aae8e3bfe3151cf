"""Filter, smooth and score the steps of a whole recording."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from tnt_gym._compiled.kernels import COMPACT, kernel
from tnt_gym._compiled.structs import Struct, array, struct
from tnt_gym._compiled.subroutines import subroutine
from tnt_gym.arrays import FloatArray, IntArray, extended
from tnt_gym.inference.network import SHARE, Network, Scratch
from tnt_gym.inference.step import leap_targets, predict
from tnt_gym.inference.streams import Streams, advance, fit_scratch, likeliest_id, new_streams
from tnt_gym.model.steps import Steps
from tnt_gym.model.transitions import expect

CHUNK, LAG = 4096, 512
"""Beliefs are kept for a chunk of steps at a time, each with at least `LAG` steps of hindsight."""
LEAST_LISTED = 1e-12
"""`beliefs` leaves out smaller probabilities."""


@struct
class Trace(Struct):
    """What a pass over some steps found."""

    n_steps: int
    outcome_nll: float
    """In a known model: that of the rewards and endings that its actions stand for."""
    surprises: FloatArray = array(np.float64)
    """Empty unless the pass is scored."""
    bmus: IntArray = array(np.int64)
    confidences: FloatArray = array(np.float64)
    """The share of each BMU. Empty unless the beliefs are kept."""
    bounds: IntArray = array(np.int64)
    """If not empty, the belief after step n is kept as `shares[bounds[n]:bounds[n + 1]]`."""
    shares: Any = array(SHARE)


class Passes:
    """Passes over recordings, each of which begins with `START`. Several threads may make them at once."""

    def __init__(self, net: Network) -> None:
        self.net = net
        self._idle: list[Streams] = []  # making one takes as long as a hundred steps

    def filter(self, steps: Steps) -> IntArray:
        """Return the likeliest id of each step, given the steps up to it."""
        return self._forwards(steps, scored=False).bmus

    def surprises(self, steps: Steps) -> FloatArray:
        """Return the negative log-likelihood of each observation, given the steps before it."""
        return self._forwards(steps, scored=True).surprises

    def joint_nll(self, steps: Steps) -> float:
        """Return that of all observations together with the outcomes."""
        trace = self._forwards(steps, scored=True)
        return float(trace.surprises.sum()) + trace.outcome_nll

    def smooth(self, steps: Steps) -> tuple[IntArray, FloatArray]:
        """Return the likeliest id of each step, given the steps around it, and its share of the belief."""
        bmus, confidences, done = np.empty(len(steps.rows), np.int64), np.empty(len(steps.rows)), 0
        for trace in self._chunks(steps, LAG):
            own = slice(done, done := done + trace.n_steps)
            bmus[own], confidences[own] = trace.bmus[: trace.n_steps], trace.confidences[: trace.n_steps]
        return bmus, confidences

    def beliefs(self, steps: Steps, n_ids: int, hindsight: bool) -> csr_array:
        """Return the probability of each id at each step."""
        parts = []
        for trace in self._chunks(steps, LAG if hindsight else 0):
            bounds = trace.bounds[: trace.n_steps + 1].copy()
            shares = trace.shares[: bounds[-1]]
            weights = np.where(shares["weight"] < LEAST_LISTED, 0.0, shares["weight"])
            parts.append(csr_array((weights, self.net.nodes["id"][shares["slot"]], bounds), (trace.n_steps, n_ids)))
            parts[-1].sum_duplicates()
            parts[-1].eliminate_zeros()
        return vstack(parts, format="csr")

    def _stream(self, scored: bool) -> Streams:
        try:
            fit_scratch(stream := self._idle.pop())
        except IndexError:
            stream = new_streams(self.net, 1)
        stream.scored = scored
        return stream

    def _forwards(self, steps: Steps, scored: bool) -> Trace:
        stream, length = self._stream(scored), len(steps.rows)
        trace = Trace(bmus=np.empty(length, np.int64), surprises=np.empty(length * scored))
        _forwards(stream, steps.rows, steps.actions, trace)
        self._idle.append(stream)
        return trace

    def _chunks(self, steps: Steps, lag: int) -> Iterator[Trace]:
        """Yield one trace again and again, holding each chunk of steps in turn. With a `lag`, they are smoothed."""
        stream, length = self._stream(scored=False), min(len(steps.rows), CHUNK + lag)
        trace = Trace(
            bmus=np.empty(length, np.int64), confidences=np.empty(length), bounds=np.zeros(length + 1, np.int64)
        )
        for first in range(0, len(steps.rows), CHUNK):
            rows, actions, trace.n_steps = steps.rows[first:], steps.actions[first:], 0
            _keep_beliefs(stream, rows[:CHUNK], actions, trace)
            if lag:
                n_kept, states, beliefs = trace.n_steps, stream.states.copy(), stream.beliefs.copy()
                _keep_beliefs(stream, rows[: CHUNK + lag], actions, trace)
                _backwards(self.net, stream.scratch, actions, trace)
                trace.n_steps, stream.states, stream.beliefs = n_kept, states, beliefs
            yield trace
        self._idle.append(stream)


def _keep_beliefs(stream: Streams, rows: FloatArray, actions: IntArray, trace: Trace) -> None:
    while not _forwards(stream, rows, actions, trace):
        trace.shares = extended(trace.shares, 2 * len(trace.shares) + stream.beliefs.size + 2 * len(rows))


@kernel(**COMPACT)
def _forwards(stream: Streams, rows: FloatArray, actions: IntArray, trace: Trace) -> bool:
    """Filter the rows from `trace.n_steps` on. Return False if it stopped for lack of room for the beliefs."""
    state, belief, keeping = stream.states[0], stream.beliefs[0], len(trace.bounds) > 0
    for n in range(trace.n_steps, len(rows)):
        if keeping and trace.bounds[n] + len(belief) > len(trace.shares):
            return False
        advance(stream, 0, rows[n], actions[n])
        trace.bmus[n], trace.n_steps = state.bmu, n + 1
        if stream.scored:
            trace.surprises[n] = state.surprise
        if stream.scored and stream.net.exact:
            trace.outcome_nll -= math.log(stream.scratch.known + 1e-300)
        if keeping:
            trace.bounds[n + 1], trace.confidences[n] = trace.bounds[n] + state.size, state.confidence
            for k in range(state.size):
                trace.shares[trace.bounds[n] + k] = belief[k]
    return True


@subroutine
def _revise(net: Network, scratch: Scratch, belief: Any, action: int, later: Any) -> None:
    """belief[i] ∝ belief[i] · Σⱼ P(j | i, action) · later[j] / prior[j], where `later` already has hindsight."""
    n_reached, ratios, candidates = predict(net, scratch, belief, action, 0.0), scratch.mass, scratch.candidates
    for n in range(n_reached):
        ratios[candidates[n].slot] = candidates[n].prior
    for k in range(len(later)):
        prior = max(ratios[later[k].slot], scratch.leap)
        candidates[k].weight = later[k].weight / prior if prior > 0.0 else 0.0
    for n in range(n_reached):
        ratios[candidates[n].slot] = 0.0
    leaps, total, each = 0.0, 0.0, 1.0 / leap_targets(net)
    for k in range(len(later)):
        ratios[later[k].slot] += candidates[k].weight
        leaps += candidates[k].weight
    for k in range(len(belief)):
        known, _, unseen = expect(net.transitions, belief[k].slot, action, 0, ratios, 0.0)
        candidates[k].weight = belief[k].weight * (known + leaps * (scratch.leap if net.exact else unseen * each))
        total += candidates[k].weight
    for k in range(len(belief) if total > 0.0 else 0):  # nothing is learned from a step that was impossible
        belief[k].weight = candidates[k].weight / total
    for k in range(len(later)):
        ratios[later[k].slot] = 0.0


@kernel(**COMPACT)
def _backwards(net: Network, scratch: Scratch, actions: IntArray, trace: Trace) -> None:
    bounds, shares = trace.bounds, trace.shares
    for n in range(trace.n_steps - 2, -1, -1):
        if actions[n + 1] >= 0:
            belief = shares[bounds[n] : bounds[n + 1]]
            _revise(net, scratch, belief, actions[n + 1], shares[bounds[n + 1] : bounds[n + 2]])
            trace.bmus[n], trace.confidences[n] = likeliest_id(net, belief)
