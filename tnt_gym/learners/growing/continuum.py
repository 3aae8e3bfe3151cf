"""Worlds with no true states: the buffer's steps between the nodes, and sharper transition probabilities.

A few counts say little about where a node leads on average: each is blurred by where in the node it began, and by the
size of the node where it ended. The steps in the buffer give that mean far better, and each row is tilted to meet it.
"""

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.spatial import KDTree

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.growing.noise.filling import filled
from tnt_gym.learners.growing.replay import Replay
from tnt_gym.learners.growing.sampler import Sampler
from tnt_gym.learners.growing.settings import SETTINGS
from tnt_gym.model.emissions.gaussian import axes_of, whitened
from tnt_gym.model.interpolation import BlendedSteps, Interpolator


class Tilt:
    """Moves the mean of each row of a transition matrix to where the buffer's steps say that it leads.

    Nodes of which the buffer has lost too many visits are left alone.
    """

    def __init__(self, sampler: Sampler, n_ids: int) -> None:
        slots = sampler.established
        self._ids, visits = sampler.net.nodes["id"][slots], sampler.net.nodes["visits"][slots]
        self._sources, self._actions, before, after = _recent_steps(sampler)
        held = np.bincount(self._sources, minlength=n_ids)[self._ids]
        self._rows = self._ids[held * (sampler.net.transitions.n_actions + 1) >= visits]
        self._centres = np.zeros((n_ids, before.shape[1]))
        self._centres[self._ids] = _in_residuals(sampler, sampler.sums[slots] / visits[:, None])
        if len(self._rows):
            self._means = _MeanOutcomes(self._sources, self._actions, before, after, n_ids)

    def __call__(self, action: int, chances: csr_array) -> csr_array:
        """Return `chances`, the transitions of `action` by id, tilted."""
        ids, rows, centres, n_ids = self._ids, self._rows, self._centres, len(self._centres)
        if not len(rows) or action not in self._actions:
            return chances
        aims, tries = self._means.under(action), np.bincount(self._sources[self._actions == action], minlength=n_ids)
        distances, near = KDTree(centres[ids]).query(aims[rows], range(1, min(SETTINGS.tilt_neighbours, len(ids)) + 1))
        shares = np.exp((distances[:, :1] ** 2 - distances**2) / 4)
        shares /= (shares.sum(axis=1) * (1 + tries[rows]))[:, None]
        extra = csr_array((shares.ravel(), (rows.repeat(near.shape[1]), ids[near].ravel())), shape=chances.shape)
        chosen = np.isin(np.arange(n_ids), rows).astype(float)
        changed = (diags_array(chosen) @ chances + extra).tocoo()
        changed.data = _tilt(changed.row, changed.data, centres[changed.col] - aims[changed.row], n_ids)
        return diags_array(1.0 - chosen) @ chances + changed.tocsr()


def interpolation(sampler: Sampler, n_ids: int) -> tuple[Interpolator, BlendedSteps]:
    """Return the weights of the nodes as they are, and the buffer's transitions whose reward and ends are known."""
    slots, nodes, replay = sampler.established, sampler.net.nodes, sampler.replay
    means = sampler.sums[slots] / nodes["visits"][slots, None]
    interpolator = Interpolator(*axes_of(sampler.net.emissions.gaussian)[:2], means, nodes["id"][slots], n_ids)
    (earlier, later), weights = _held_transitions(replay), interpolator.weights(replay.rows[: replay.n_held])
    whole = np.diff(weights.indptr) > 0
    known = whole[earlier] & whole[later] & ~np.isnan(replay.steps["reward"][later])
    earlier, later = earlier[known], later[known]
    rewards, endings = (replay.steps[name][later].astype(float) for name in ("reward", "ended"))
    actions = replay.steps["action"][later].astype(np.int64)
    return interpolator, BlendedSteps(weights[earlier], actions, weights[later], rewards, endings)


def _held_transitions(replay: Replay) -> tuple[IntArray, IntArray]:
    """Return the places of the two ends of each labelled transition in the buffer, oldest first."""
    mask, first = len(replay.steps) - 1, replay.now - replay.n_held
    times = np.arange(first, replay.labelled)
    backs = replay.steps["back"][times & mask]
    linked = (backs > 0) & (times - backs >= first)
    return (times - backs)[linked] & mask, times[linked] & mask


def _in_residuals(sampler: Sampler, numbers: FloatArray) -> FloatArray:
    table = sampler.net.emissions.gaussian
    return whitened(table, numbers) / np.sqrt(table.typical_residual * table.n_axes)


def _recent_steps(sampler: Sampler) -> tuple[IntArray, IntArray, FloatArray, FloatArray]:
    """Return the source id, the action and the two ends of each labelled transition held, but for wild ones."""
    replay = sampler.replay
    earlier, later = _held_transitions(replay)
    points = _in_residuals(sampler, filled(sampler, replay.rows[: replay.now], replay.steps["slot"][: replay.now]))
    before, after = points.take(earlier, axis=0), points.take(later, axis=0)
    lengths = np.abs(after - before) @ np.ones(points.shape[1])
    tame = lengths <= 100.0 + 10.0 * np.quantile(np.append(lengths, 0.0), 0.99)
    sources, actions = sampler.net.nodes["id"][replay.steps["slot"][earlier[tame]]], replay.steps["action"][later[tame]]
    return sources, actions.astype(np.int64), before.compress(tame, axis=0), after.compress(tame, axis=0)


class _MeanOutcomes:
    """The regression after = node's mean + action's drift + (before - node's mean) @ slopes."""

    def __init__(self, sources: IntArray, actions: IntArray, before: FloatArray, after: FloatArray, n_ids: int) -> None:
        offsets = before - _means(sources, before, n_ids)[sources]
        drifts = np.zeros((actions.max() + 1, after.shape[1]))
        after = after - offsets @ np.linalg.lstsq(offsets.T @ offsets, offsets.T @ after)[0]
        for _ in range(2):
            drifts = _means(actions, after - _means(sources, after - drifts[actions], n_ids)[sources], len(drifts))
        self._sources, self._actions, self._after, self._drifts = sources, actions, after, drifts
        self._pooled = _means(sources, after - drifts[actions], n_ids)

    def under(self, action: int) -> FloatArray:
        """Return each id's mean outcome. What its own steps leave over is added as far as they agree on it."""
        pooled, own = self._pooled + self._drifts[action], self._sources[self._actions == action]
        left, tries = (
            self._after[self._actions == action] - pooled[own],
            np.bincount(own, minlength=len(pooled))[:, None],
        )
        sums, squares = tries * _means(own, left, len(pooled)), (left**2).sum(axis=0)
        between = np.maximum((sums**2).sum(axis=0) - squares, 0.0) / max((tries * (tries - 1)).sum(), 1)
        within = np.maximum(squares / len(own) - between, 1e-12)
        return pooled + sums * between / (tries * between + within)


def _tilt(rows: IntArray, weights: FloatArray, offsets: FloatArray, n_ids: int) -> FloatArray:
    """Return weights ∝ `weights` · exp(-pull · offset) that sum to 1 in each row, and have mean offset slack · pull."""
    pulls, totals = np.zeros((n_ids, offsets.shape[1])), _summing(rows, n_ids)
    weights = weights / (totals @ weights)[rows]
    for _ in range(8):  # steepest descent, with Newton's step along each direction
        means = totals @ (weights[:, None] * offsets)
        directions = means - SETTINGS.tilt_slack * pulls
        slopes, squares = ((offsets - means[rows]) * directions[rows]).sum(axis=1), (directions**2).sum(axis=1)
        lengths = squares / (totals @ (weights * slopes**2) + SETTINGS.tilt_slack * squares + 1e-300)
        np.minimum.at(lengths, rows, 2.0 / np.maximum(-slopes, 1e-12))  # no weight grows past e² at once
        pulls += lengths[:, None] * directions
        weights = weights * np.exp(-lengths[rows] * slopes)
        weights /= (totals @ weights)[rows]
    return weights


def _summing(groups: IntArray, n_groups: int) -> csr_array:
    return csr_array((np.ones(len(groups)), groups, np.arange(len(groups) + 1)), shape=(len(groups), n_groups)).T


def _means(groups: IntArray, values: FloatArray, n_groups: int) -> FloatArray:
    return _summing(groups, n_groups) @ values / np.maximum(np.bincount(groups, minlength=n_groups), 1)[:, None]
