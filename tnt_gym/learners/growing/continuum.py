"""Sharper transition probabilities for worlds with no true states.

A few counts say little about where a node leads on average: each is blurred by where in the node it began, and by the
size of the node where it ended. The steps on the tape give that mean far better, and each row is tilted to meet it.
"""

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.spatial import KDTree

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.growing.network import Network
from tnt_gym.learners.growing.training import Trainer

NEIGHBOURS = 8
"""This many nodes around a row's mean share one more count, so that the mean can leave the hull of the nodes seen."""
SLACK = 0.2
"""The cost of a tilt, which keeps it finite where a mean is out of reach. Distances are in typical residuals."""


def tilted(trainer: Trainer, move: int, chances: csr_array) -> csr_array:
    """Return `chances`, the frequencies of `move` by id, with each row's mean moved to where the tape says it leads.

    Maps of true states or with symbols are left alone, and so are nodes of which the tape has lost too many visits.
    """
    net, header, n_ids = trainer.net, trainer.net.header[0], chances.shape[0]
    if header["grain"] <= 1.0 or not header["n_axes"] or len(trainer.symbol_sizes):
        return chances
    slots = np.flatnonzero(net.nodes["established"])
    ids, visits = net.nodes["id"][slots], net.nodes["visits"][slots]
    sources, moves, before, after = _recent_steps(trainer)
    rows = ids[np.bincount(sources, minlength=n_ids)[ids] * (header["n_moves"] + 1) >= visits]
    if not len(rows) or move not in moves:
        return chances
    centres, aims = np.zeros((n_ids, before.shape[1])), _mean_outcomes(sources, moves, before, after, move, n_ids)
    centres[ids] = _through_lens(net, net.sums[slots] / visits[:, None])

    distances, near = KDTree(centres[ids]).query(aims[rows], range(1, min(NEIGHBOURS, len(ids)) + 1))
    shares = np.exp((distances[:, :1] ** 2 - distances**2) / 4)
    shares /= (shares.sum(axis=1) * (1 + np.bincount(sources[moves == move], minlength=n_ids)[rows]))[:, None]
    extra = csr_array((shares.ravel(), (rows.repeat(near.shape[1]), ids[near].ravel())), shape=chances.shape)
    chosen = np.isin(np.arange(n_ids), rows).astype(float)
    changed = (diags_array(chosen) @ chances + extra).tocoo()
    changed.data = _tilt(changed.row, changed.data, centres[changed.col] - aims[changed.row], n_ids)
    return diags_array(1.0 - chosen) @ chances + changed.tocsr()


def _through_lens(net: Network, numbers: FloatArray) -> FloatArray:
    header = net.header[0]
    axes = net.lens[1 : 1 + header["n_axes"]].T / np.sqrt(header["grain"] * header["n_axes"])
    return np.clip((numbers - net.lens[0]) @ axes, -1e9, 1e9)


def _recent_steps(trainer: Trainer) -> tuple[IntArray, IntArray, FloatArray, FloatArray]:
    """Return the source id, the move and the two ends of each labelled transition on the tape, but for wild ones."""
    tape, mask = trainer.tape, len(trainer.tape.steps) - 1
    first = max(tape.clock[0]["now"] - len(tape.steps), 0)
    times = np.arange(first, tape.clock[0]["labelled"])
    backs = tape.steps["back"][times & mask]
    linked = (backs > 0) & (times - backs >= first)
    earlier, later = (times - backs)[linked] & mask, times[linked] & mask
    points = _through_lens(trainer.net, tape.rows[: tape.clock[0]["now"]])
    before, after = points.take(earlier, axis=0), points.take(later, axis=0)
    lengths = np.abs(after - before) @ np.ones(points.shape[1])
    tame = lengths <= 100.0 + 10.0 * np.quantile(np.append(lengths, 0.0), 0.99)
    sources, moves = trainer.net.nodes["id"][tape.steps["slot"][earlier[tame]]], tape.steps["move"][later[tame]]
    return sources, moves.astype(np.int64), before.compress(tame, axis=0), after.compress(tame, axis=0)


def _mean_outcomes(
    sources: IntArray, moves: IntArray, before: FloatArray, after: FloatArray, move: int, n_ids: int
) -> FloatArray:
    """Fit after = node's mean + action's drift + (before - node's mean) @ slopes, and return it for `move`, by id.

    What a node's own steps under `move` leave over is added as far as such steps agree with each other.
    """
    offsets = before - _means(sources, before, n_ids)[sources]
    drifts = np.zeros((moves.max() + 1, after.shape[1]))
    after = after - offsets @ np.linalg.lstsq(offsets.T @ offsets, offsets.T @ after)[0]
    for _ in range(2):
        drifts = _means(moves, after - _means(sources, after - drifts[moves], n_ids)[sources], len(drifts))
    pooled = _means(sources, after - drifts[moves], n_ids) + drifts[move]
    own = sources[moves == move]
    left, tries = after[moves == move] - pooled[own], np.bincount(own, minlength=n_ids)[:, None]
    sums, squares = tries * _means(own, left, n_ids), (left**2).sum(axis=0)
    between = np.maximum((sums**2).sum(axis=0) - squares, 0.0) / max((tries * (tries - 1)).sum(), 1)
    within = np.maximum(squares / len(own) - between, 1e-12)
    return pooled + sums * between / (tries * between + within)


def _tilt(rows: IntArray, weights: FloatArray, offsets: FloatArray, n_ids: int) -> FloatArray:
    """Return weights ∝ `weights` · exp(-pull · offset) that sum to 1 in each row, and have mean offset SLACK · pull."""
    pulls, totals = np.zeros((n_ids, offsets.shape[1])), _summing(rows, n_ids)
    weights = weights / (totals @ weights)[rows]
    for _ in range(8):  # steepest descent, with Newton's step along each direction
        means = totals @ (weights[:, None] * offsets)
        directions = means - SLACK * pulls
        slopes, squares = ((offsets - means[rows]) * directions[rows]).sum(axis=1), (directions**2).sum(axis=1)
        lengths = squares / (totals @ (weights * slopes**2) + SLACK * squares + 1e-300)
        np.minimum.at(lengths, rows, 2.0 / np.maximum(-slopes, 1e-12))  # no weight grows past e² at once
        pulls += lengths[:, None] * directions
        weights = weights * np.exp(-lengths[rows] * slopes)
        weights /= (totals @ weights)[rows]
    return weights


def _summing(groups: IntArray, n_groups: int) -> csr_array:
    return csr_array((np.ones(len(groups)), groups, np.arange(len(groups) + 1)), shape=(len(groups), n_groups)).T


def _means(groups: IntArray, values: FloatArray, n_groups: int) -> FloatArray:
    return _summing(groups, n_groups) @ values / np.maximum(np.bincount(groups, minlength=n_groups), 1)[:, None]
