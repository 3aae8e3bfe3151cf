"""Give a node to a reading that repeats for longer than the map allows: the sensor is stuck, or all is still.

Births cannot, since some node nearby explains each of those steps well. They would drag its mean onto the reading, and
pass for a change of its transitions.
"""

from typing import Any

import numpy as np

from tnt_gym._compiled.kernels import COMPACT, kernel
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.inference.index import rebuild_grid
from tnt_gym.learners.growing.counts import relabel
from tnt_gym.learners.growing.ids import add_node
from tnt_gym.learners.growing.objective import accepts, by_chance
from tnt_gym.learners.growing.replay import row_at
from tnt_gym.learners.growing.sampler import Sampler
from tnt_gym.learners.growing.settings import SETTINGS
from tnt_gym.model.emissions.gaussian import whitened
from tnt_gym.model.emissions.symbols import shown
from tnt_gym.model.emissions.tables import to_point
from tnt_gym.model.steps import UNLINKED


def offer_rests(sampler: Sampler) -> None:
    """Label each long run among the steps that wait with a new node, if that explains it far better."""
    replay, mask = sampler.replay, len(sampler.replay.steps) - 1
    times = np.arange(replay.labelled, replay.now)
    times = times[replay.steps["repeats"][times & mask] >= SETTINGS.long_run]
    if not len(times) or sampler.is_continuous:
        return
    rows = replay.rows[times & mask]
    rows[:, np.flatnonzero(sampler.exogenous)] = 0.0
    readings, runs = np.unique(rows, axis=0, return_inverse=True)
    for run, reading in enumerate(readings):
        own, near = times[runs.ravel() == run], _look_alikes(sampler, reading)
        if len(near) and sampler.net.n_live < sampler.max_live:
            steps = replay.steps[own & mask]
            gain = steps["repeats"].max() * min(_nll_of_staying(sampler, near, steps), _nll_of_repeating(sampler))
            if accepts(float(gain) - 2.0 * by_chance(sampler.net.visits + 1.0), 1):  # it takes a leap in, and one out
                sampler.make_room(1, len(own))
                _rest(sampler, own, near[0])
                rebuild_grid(sampler.net)


def _look_alikes(sampler: Sampler, reading: FloatArray) -> IntArray:
    """Return the nodes that might show a reading, the nearest first."""
    net, width = sampler.net, sampler.sums.shape[1]
    slots = np.flatnonzero(net.nodes["visits"] > 0)
    slots = slots[(shown(net.emissions.symbols)[slots] == reading[width:]).all(axis=1)]
    means = sampler.sums[slots] / net.nodes["visits"][slots, None]
    points = whitened(net.emissions.gaussian, np.vstack((reading[:width], means)))
    nlls = 0.5 * ((points[1:] - points[0]) ** 2).sum(axis=1)
    return slots[np.argsort(nlls, kind="stable")[: np.count_nonzero(nlls < sampler.search.novel_nll)]]


def _nll_of_staying(sampler: Sampler, slots: IntArray, steps: Any) -> float:
    """Return the mean nll of staying put under the actions of `steps`, at the node where that is likeliest."""
    (ends, amounts), shape = sampler.edges(), (sampler.net.n_slots, sampler.net.transitions.n_actions)
    rows, loops = ends[:, 0] * shape[1] + ends[:, 1], ends[:, 0] == ends[:, 2]
    stays, tries = (np.bincount(rows, amounts[:, 0] * each, shape[0] * shape[1]).reshape(shape) for each in (loops, 1))
    pooled = (stays.sum(axis=1, keepdims=True) + 0.5) / (tries.sum(axis=1, keepdims=True) + 1.0)
    nlls = -np.log((stays + pooled) / (tries + 1.0))[slots][:, steps["action"][steps["action"] >= 0]]
    return float(nlls.sum(axis=1).min()) / len(steps)


def _nll_of_repeating(sampler: Sampler) -> float:
    """Return that of one more repeat in the shorter runs, which may also wander among look-alikes."""
    repeats = sampler.replay.steps["repeats"][: sampler.replay.n_held]
    counts = np.bincount(repeats, minlength=SETTINGS.long_run)[SETTINGS.long_run // 4 : SETTINGS.long_run]
    return float(np.log((counts.sum() + 2.0) / (counts[1:].sum() + 0.5)))


@kernel(**COMPACT)
def _rest(sampler: Sampler, times: IntArray, parent: int) -> None:
    to_point(sampler.net.emissions, row_at(sampler.replay, times[0]), UNLINKED, sampler.scratch.point)
    slot = add_node(sampler, parent)
    for time in times:
        relabel(sampler, time, slot)
