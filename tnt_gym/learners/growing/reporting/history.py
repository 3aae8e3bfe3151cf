"""The replay buffer as `Steps`, and what it says about a recording."""

import numpy as np

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.growing.replay import Replay, episode_firsts
from tnt_gym.model.steps import START, UNLINKED, Steps

_RUN = 32  # steps; a run this long is seldom seen twice by chance, unless the world has next to no noise


def steps_between(replay: Replay, first: int, end: int) -> tuple[Steps, IntArray]:
    """Return the steps of these times that the buffer holds, with those of each stream together, and their labels."""
    places = np.arange(max(first, replay.now - replay.n_held), end) % len(replay.steps)
    order, back = np.arange(len(places)), replay.steps["back"][places]
    linked = (back > 0) & (back <= order)
    if (back > 1).any():
        order = np.argsort(episode_firsts(back * linked), kind="stable")
    steps = replay.steps[places[order]]
    actions = np.where(linked[order] | (steps["action"] == START), steps["action"], UNLINKED).astype(np.int64)
    actions[:1] = START
    rewards, ended = steps["reward"].astype(np.float64), steps["ended"]
    known = None if np.isnan(rewards[actions >= 0]).all() else rewards
    rows = replay.observed(replay.rows[places[order]])
    return Steps(rows, actions, known, ended if ended.any() else None), steps["slot"]


def overlaps(learned: Steps, steps: Steps) -> bool:
    """Tell whether some of the steps are among the learned ones.

    Runs of steps are compared. A world with little noise repeats runs by itself, so only those count that come once.
    """
    runs, counts = np.unique(_runs(learned), return_counts=True)
    own = _runs(steps)
    if not len(own) or 2 * np.count_nonzero(counts == 1) < counts.sum():
        return False
    return bool(np.isin(own, runs[counts == 1]).mean() > 0.02 + 2 * (1 - len(runs) / counts.sum()))


def _runs(steps: Steps) -> IntArray:
    """Return a hash of each run of observations."""
    rows: FloatArray = np.nan_to_num(steps.rows).astype(np.float32) + np.float32(0.0)
    weights = np.random.default_rng(0).integers(2**63, size=rows.shape[1] + _RUN, dtype=np.uint64) * np.uint64(2) + 1
    hashes = rows.view(np.uint32) @ weights[_RUN:]
    hashes ^= hashes >> np.uint64(29)
    return np.convolve(hashes, weights[:_RUN], "valid") if len(hashes) >= _RUN else hashes[:0]
