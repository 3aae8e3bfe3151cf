"""Stand-ins for the values that steps lack, for the estimates that need whole rows."""

from typing import Any

import numpy as np

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.growing.sampler import Sampler
from tnt_gym.model.emissions.faults import faults_of
from tnt_gym.model.emissions.gaussian import axes_of
from tnt_gym.model.emissions.symbols import shown

_MOST_ENTRIES = 2**22  # in the systems that are solved at once


def counted_rows(sampler: Sampler, steps: Any, rows: FloatArray) -> FloatArray:
    """Return the rows of some steps, with NaN for the outliers and codes that are not counted."""
    if sampler.irregular:
        rows, width = rows.copy(), sampler.sums.shape[1]
        ignored = steps["ignored"][:, None] >> (np.arange(width) & 15) & 1 > 0
        rows[:, :width][ignored | faults_of(sampler.net.emissions.faults).coded(rows[:, :width])] = np.nan
    return rows


def filled(sampler: Sampler, rows: FloatArray, labels: IntArray) -> FloatArray:
    """Return rows in which each missing value is the mean or the own symbol of its step's node."""
    if not sampler.irregular:
        return rows
    means = sampler.sums[labels] / np.maximum(sampler.net.nodes["visits"][labels, None], 1.0)
    return np.where(np.isnan(rows), np.hstack((means, shown(sampler.net.emissions.symbols)[labels])), rows)


def drawn(sampler: Sampler, numbers: FloatArray, labels: IntArray) -> FloatArray:
    """Return the numbers, with each missing one drawn given its step's node and other numbers, as in stochastic EM.

    A step with no label borrows from others at random.
    """
    unseen, rng = np.isnan(numbers), np.random.default_rng(sampler.replay.now)
    origin, axes, _, others = axes_of(sampler.net.emissions.gaussian)
    numbers, lacking, whitening = numbers.copy(), unseen.any(axis=1), np.vstack((axes, others))
    for column in np.flatnonzero(unseen[labels < 0].any(axis=0)):
        seen = numbers[~unseen[:, column], column]
        numbers[:, column] = np.where(
            unseen[:, column], rng.choice(seen, len(numbers)) if len(seen) else origin[column], numbers[:, column]
        )
    steps, scales = np.flatnonzero(lacking & (labels >= 0)), np.abs(whitening).max(axis=0, initial=1e-300)
    whitening = whitening / scales
    precision = np.einsum("af,ag->fg", whitening, whitening) + 1e-12 * np.eye(len(scales))
    for some in np.array_split(steps, 1 + len(steps) * precision.size // _MOST_ENTRIES):
        means, gaps = sampler.sums[labels[some]] / sampler.net.nodes["visits"][labels[some], None], unseen[some]
        residuals = np.where(gaps, 0.0, np.clip((numbers[some] - means) * scales, -1e7, 1e7))
        pulls = np.einsum("na,af->nf", rng.standard_normal(means.shape), whitening)
        pulls -= np.einsum("nf,fg->ng", residuals, precision)
        columns = np.argsort(~gaps, axis=1, kind="stable")[:, : gaps.sum(axis=1).max(initial=0)]  # the missing first
        real = np.take_along_axis(gaps, columns, axis=1)
        systems = precision[columns[:, :, None], columns[:, None]]
        systems = np.where(real[:, :, None] & real[:, None], systems, np.eye(columns.shape[1]))
        solved = np.linalg.solve(systems, np.take_along_axis(pulls, columns, axis=1)[:, :, None])[:, :, 0]
        np.put_along_axis(residuals, columns, solved, axis=1)
        numbers[some] = np.where(gaps, means + residuals / scales, numbers[some])
    constant = ~(np.nanmax(np.where(unseen, -np.inf, numbers), axis=0) > np.where(unseen, np.inf, numbers).min(axis=0))
    level = np.where(unseen.all(axis=0), origin, numbers[unseen.argmin(axis=0), np.arange(len(origin))])
    return np.where(constant, level, numbers)


def recount_numbers(sampler: Sampler, rows: FloatArray, labels: IntArray, old_labels: IntArray) -> None:
    """Set `sums` from all steps ever seen and their new labels, before the nodes' visits follow."""
    whole, n_slots = filled(sampler, rows, old_labels), len(sampler.sums)
    visits = np.bincount(labels, minlength=n_slots)
    for feature in range(sampler.sums.shape[1]):
        sampler.sums[:, feature] = np.bincount(labels, whole[:, feature], n_slots)
        if sampler.irregular:
            seen = ~np.isnan(rows[:, feature])
            counts, totals = (np.bincount(labels[seen], each, n_slots) for each in (None, rows[seen, feature]))
            sampler.unseen[:, feature] = visits - counts
            np.divide(visits * totals, counts, out=sampler.sums[:, feature], where=counts > 0)
