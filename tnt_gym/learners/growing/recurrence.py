"""Tell, without labels, whether observations that look the same are followed by observations that look the same.

Labels are only as good as the axes that they were drawn on. Where states show unrelated vectors, such as embeddings,
poor axes and poor labels would bear each other out for ever.
"""

import numpy as np

from tnt_gym._compiled.kernels import kernel
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.growing.network import FAST

SAMPLE, CANDIDATES = 512, 1024
"""The most steps that are tested, and the most among which the nearest to each is sought."""
CERTAIN = 3.5
"""Standard errors by which the nearest steps must beat arbitrary ones."""
SLIGHT = 0.12
"""Steps that stay in place give about this correlation, as one's end is the next one's start."""


def unexplained_variance(before: FloatArray, moves: IntArray, after: FloatArray) -> float:
    """Return the total variance that is left in `after` among steps with one move and much the same `before`.

    It is infinite unless the step that is nearest in `before` clearly ends nearer than an arbitrary one.
    """
    order = np.argsort(moves, kind="stable")
    bounds = np.searchsorted(moves[order], np.stack((moves[order], moves[order] + 1)))
    gaps = _gaps_to_nearest(np.ascontiguousarray(before[order].T, np.float32), after[order], bounds)
    wins = np.sign(np.round(gaps[:, 2] - gaps[:, 1], 9))
    if wins.sum() <= CERTAIN * np.sqrt(np.count_nonzero(wins)):
        return np.inf
    closest = np.argsort(gaps[:, 0], kind="stable")[: max(len(gaps) // 16, 9)]
    return float(np.median(gaps[closest, 1])) / 2


def go_together(first: FloatArray, second: FloatArray) -> bool:
    """Tell whether two series are clearly correlated in rank."""
    if len(first) <= CERTAIN**2:
        return False
    correlation = np.corrcoef(first.argsort(kind="stable").argsort(), second.argsort(kind="stable").argsort())[0, 1]
    return bool(correlation > max(CERTAIN / np.sqrt(len(first)), SLIGHT))


@kernel(fastmath=FAST)
def _gaps_to_nearest(before: FloatArray, after: FloatArray, bounds: IntArray) -> FloatArray:
    """Return rows of squared gaps for some steps: to the nearest before, to that one after, and to another after.

    `before` is (axes, steps). The steps with the same move as step n are those from `bounds[0, n]` to `bounds[1, n]`.
    """
    hop, n_rows = 1 + len(after) // SAMPLE, 0
    gaps, distances = np.zeros((len(after) // hop, 3)), np.empty(CANDIDATES, np.float32)
    for turn in range(len(gaps)):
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
        nearest, other, least = first, first + (step - first + count // 2) % count, 1e38
        for n in range(count):
            if distances[n] < least and first + n != step:
                nearest, least = first + n, distances[n]
        gaps[n_rows, 0] = least
        for i in range(after.shape[1]):
            gaps[n_rows, 1] += (after[nearest, i] - after[step, i]) ** 2
            gaps[n_rows, 2] += (after[other, i] - after[step, i]) ** 2
        n_rows += 1
    return gaps[:n_rows]
