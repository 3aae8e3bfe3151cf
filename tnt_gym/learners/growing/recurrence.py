"""Tell, without labels, whether observations that look the same are followed by observations that look the same.

Labels are only as good as the axes that they were drawn on. Where states show unrelated vectors, such as embeddings,
poor axes and poor labels would bear each other out for ever.
"""

import numpy as np

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.compiling import kernel
from tnt_gym.learners.growing.network import FAST

SAMPLE, CANDIDATES = 512, 1024
"""The most steps that are tested, and the most among which the nearest to each is sought."""
CERTAIN = 3.5
"""Standard errors by which the nearest steps must beat arbitrary ones."""
SLIGHT = 0.12
"""Steps that stay in place give about this correlation, as one's end is the next one's start."""


def recurs(before: FloatArray, moves: IntArray, after: FloatArray) -> bool:
    """Tell whether, under one move, the step that is nearest in `before` is also near in `after`."""
    order = np.argsort(moves, kind="stable")
    bounds = np.searchsorted(moves[order], np.stack((moves[order], moves[order] + 1)))
    wins = _wins(np.ascontiguousarray(before[order].T, np.float32), after[order], bounds)
    return bool(wins.sum() > CERTAIN * np.sqrt(np.count_nonzero(wins)))


def go_together(first: FloatArray, second: FloatArray) -> bool:
    """Tell whether two series are clearly correlated in rank."""
    if len(first) <= CERTAIN**2:
        return False
    correlation = np.corrcoef(first.argsort(kind="stable").argsort(), second.argsort(kind="stable").argsort())[0, 1]
    return bool(correlation > max(CERTAIN / np.sqrt(len(first)), SLIGHT))


@kernel(fastmath=FAST)
def _wins(before: FloatArray, after: FloatArray, bounds: IntArray) -> FloatArray:
    """Return for some steps 1 if its nearest ends nearer than another step does, -1 if farther, and else 0.

    `before` is (axes, steps). The steps with the same move as step n are those from `bounds[0, n]` to `bounds[1, n]`.
    """
    hop = 1 + len(after) // SAMPLE
    wins, distances = np.zeros(len(after) // hop), np.empty(CANDIDATES, np.float32)
    for turn in range(len(wins)):
        step = turn * hop
        first = max(bounds[0, step], min(step - CANDIDATES // 2, bounds[1, step] - CANDIDATES))
        count = min(bounds[1, step] - first, CANDIDATES)
        if count < 3:
            continue
        distances[:count] = 0.0
        for values in before:
            others, own = values[first:], values[step]
            for n in range(count):
                distances[n] += (others[n] - own) ** 2
        nearest, other, least, lead = first, first + (step - first + count // 2) % count, np.inf, 0.0
        for n in range(count):
            if distances[n] < least and first + n != step:
                nearest, least = first + n, distances[n]
        for i in range(after.shape[1]):
            lead += (after[other, i] - after[step, i]) ** 2 - (after[nearest, i] - after[step, i]) ** 2
        wins[turn] = np.sign(lead) if abs(lead) > 1e-9 else 0.0
    return wins
