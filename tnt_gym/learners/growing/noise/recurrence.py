"""Tell, without labels, whether observations that look the same are followed by observations that look the same.

Labels are only as good as the axes that they were drawn on. Where states show unrelated vectors, such as embeddings,
poor axes and poor labels would bear each other out for ever.
"""

import numpy as np

from tnt_gym._compiled.kernels import FAST, IN_PLACE, kernel
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.growing.settings import SETTINGS


def unexplained_variance(before: FloatArray, actions: IntArray, after: FloatArray) -> float:
    """Return the total variance that is left in `after` among steps with one action and much the same `before`.

    It is infinite unless the step that is nearest in `before` clearly ends nearer than an arbitrary one.
    """
    order = np.argsort(actions, kind="stable")
    bounds = np.searchsorted(actions[order], np.stack((actions[order], actions[order] + 1)))
    gaps, distances = (
        np.zeros((len(after) // (1 + len(after) // SETTINGS.recurrence_sample), 3)),
        np.empty(SETTINGS.recurrence_candidates, np.float32),
    )
    columns = np.ascontiguousarray(before[order].T, np.float32)
    gaps = gaps[: _gaps_to_nearest(columns, after[order], bounds, distances, gaps)]
    wins = np.sign(np.round(gaps[:, 2] - gaps[:, 1], 9))
    if wins.sum() <= SETTINGS.recurrence_errors * np.sqrt(np.count_nonzero(wins)):
        return np.inf
    closest = np.argsort(gaps[:, 0], kind="stable")[: max(len(gaps) // 16, 9)]
    return float(np.median(gaps[closest, 1])) / 2


def go_together(first: FloatArray, second: FloatArray) -> bool:
    """Tell whether two series are clearly correlated in rank."""
    if len(first) <= SETTINGS.recurrence_errors**2:
        return False
    correlation = np.corrcoef(first.argsort(kind="stable").argsort(), second.argsort(kind="stable").argsort())[0, 1]
    return bool(correlation > max(SETTINGS.recurrence_errors / np.sqrt(len(first)), SETTINGS.slight_correlation))


@kernel(**IN_PLACE, fastmath=FAST)
def _gaps_to_nearest(
    before: FloatArray, after: FloatArray, bounds: IntArray, distances: FloatArray, gaps: FloatArray
) -> int:
    """Fill and count rows of squared gaps: from a step to the nearest before, to that one after, and to another after.

    `before` is (axes, steps). The steps with the same action as step n are those from `bounds[0, n]` to `bounds[1, n]`.
    """
    hop, n_rows = 1 + len(after) // SETTINGS.recurrence_sample, 0
    for turn in range(len(gaps)):
        step = turn * hop
        first = max(
            bounds[0, step],
            min(step - SETTINGS.recurrence_candidates // 2, bounds[1, step] - SETTINGS.recurrence_candidates),
        )
        count = min(bounds[1, step] - first, SETTINGS.recurrence_candidates)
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
    return n_rows
