"""Label a whole recording: by the filter, or with hindsight."""

from typing import Any, NamedTuple

import numpy as np

from tnt_gym._compiled.kernels import FROM_PYTHON, TIGHT, kernel
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.growing.belief import SHARE, predict
from tnt_gym.learners.growing.network import Network, Scratch
from tnt_gym.learners.growing.streams import WIDTH, Streams, new_streams
from tnt_gym.learners.growing.tracking import advance, name_winner
from tnt_gym.learners.growing.transitions import follow

CHUNK, LAG = 4096, 512
"""Steps are labelled a chunk at a time, each with at least `LAG` steps of hindsight, so memory is bounded."""


class History(NamedTuple):
    """The belief after each step of a recording, and its size."""

    beliefs: Any
    sizes: IntArray


_NO_HISTORY = History(np.empty((0, WIDTH), SHARE), np.empty(0, np.int64))


def filter_recording(
    net: Network,
    scratch: Scratch,
    stream: Streams,
    rows: FloatArray,
    moves: IntArray,
    bmus: IntArray,
    history: History = _NO_HISTORY,
) -> None:
    """Fill `bmus` for a recording, and `history` as far as it has room."""
    _filter_recording(net, scratch, stream, (rows, moves), bmus, history)


@kernel(**FROM_PYTHON)
def _filter_recording(
    net: Network, scratch: Scratch, stream: Streams, steps: Any, bmus: IntArray, history: History
) -> None:
    rows, moves = steps
    state, belief = stream.states[0], stream.beliefs[0]
    for n in range(len(rows)):
        advance(net, scratch, state, belief, rows[n], moves[n], np.bool_(False))
        bmus[n] = state.bmu
        if n < len(history.sizes):
            history.sizes[n] = state.size
            for k in range(state.size):
                history.beliefs[n, k] = belief[k]


def smooth_recording(net: Network, scratch: Scratch, rows: FloatArray, moves: IntArray) -> IntArray:
    """Return the best matching unit of each step, given the steps around it."""
    bmus, length = np.zeros(len(rows), np.int64), min(len(rows), CHUNK + LAG)
    stream, beliefs, sizes = new_streams(1), np.empty((length, WIDTH), SHARE), np.empty(length, np.int64)
    for first in range(0, len(rows), CHUNK):
        kept, past = slice(first, first + CHUNK), slice(first + CHUNK, first + CHUNK + LAG)
        filter_recording(net, scratch, stream, rows[kept], moves[kept], bmus[kept], History(beliefs, sizes))
        ahead = Streams(stream.states.copy(), stream.beliefs.copy())
        filter_recording(
            net, scratch, ahead, rows[past], moves[past], bmus[past], History(beliefs[CHUNK:], sizes[CHUNK:])
        )
        _backwards(net, scratch, moves[first : past.stop], beliefs, sizes, bmus[first : past.stop])
    return bmus


@kernel(**TIGHT)
def _revise(net: Network, scratch: Scratch, belief: Any, move: int, later: Any) -> None:
    """belief[i] *= Σⱼ P(j | i, move) · later[j] / prior[j], where `later` already has hindsight."""
    n_reached, leap = predict(net, scratch, belief, move, (-1, -1))
    for n in range(n_reached):
        scratch.mass[scratch.candidates[n].slot] = scratch.candidates[n].prior
    ratios = 0.0
    for k in range(len(later)):
        later[k].weight /= max(scratch.mass[later[k].slot], leap)
        ratios += later[k].weight
    for n in range(n_reached):
        scratch.mass[scratch.candidates[n].slot] = 0.0
    for k in range(len(later)):
        scratch.mass[later[k].slot] = later[k].weight
    for k in range(len(belief)):
        known, _, unknown = follow(net, belief[k].slot, move, scratch.mass, 0.0)
        belief[k].weight *= known + unknown * ratios
    for k in range(len(later)):
        scratch.mass[later[k].slot] = 0.0


@kernel(**FROM_PYTHON)
def _backwards(net: Network, scratch: Scratch, moves: IntArray, beliefs: Any, sizes: IntArray, bmus: IntArray) -> None:
    for n in range(len(moves) - 1, -1, -1):
        if n + 1 < len(moves) and moves[n + 1] >= 0:
            _revise(net, scratch, beliefs[n, : sizes[n]], moves[n + 1], beliefs[n + 1, : sizes[n + 1]])
        bmus[n] = name_winner(net, beliefs[n, : sizes[n]])[0]
