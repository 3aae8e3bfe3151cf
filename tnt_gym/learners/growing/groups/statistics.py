"""What each set of nodes shows, as sums that add when sets are joined."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import xlogy

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.model.steps import Steps

MOST_DIRECTIONS = 16
_PRIOR = 30.0  # steps' worth of the pooled covariance in each set's


class Statistics:
    """Of the steps in the buffer, and of each node's prototype as one more, since some have no step there.

    A set is modelled by the frequencies of its symbols, and by two Gaussians that count half each: one of its numbers,
    and one of its numbers given those of the step before. The second tells kinds of motion apart.
    """

    def __init__(self, steps: Steps, nodes: IntArray, prototypes: FloatArray, n_numbers: int, sets: IntArray) -> None:
        rows, nodes = np.vstack((steps.rows, prototypes)), np.append(nodes, np.arange(len(prototypes)))
        rows = np.where(np.isnan(rows), prototypes[nodes], rows)
        labels, n_sets = sets[nodes], int(sets.max()) + 1
        numbers = standardised(rows[:, :n_numbers], prototypes[:, :n_numbers])
        before = np.arange(len(rows)) - np.append(steps.actions >= 0, np.zeros(len(prototypes), bool))
        order, self._width = np.argsort(labels, kind="stable"), numbers.shape[1]
        pairs = np.hstack((np.ones((len(rows), 1)), numbers[before[order]], numbers[order]))
        self._moments = np.array([own.T @ own for own in np.split(pairs, np.cumsum(np.bincount(labels))[:-1])])
        self._pooled = _scatter(self._moments).sum(axis=0) / len(rows) + 1e-9 * np.eye(2 * self._width)
        symbols = [np.unique(column, return_inverse=True)[1] for column in rows[:, n_numbers:].T]
        counts = [csr_array((np.ones(len(rows)), (labels, column))).toarray() for column in symbols]
        self._counts, self._n_factors = np.hstack([np.zeros((n_sets, 0)), *counts]), len(symbols)
        self._base = _log_variances(self._pooled, self._width)
        self._nlls = self._nll(self._moments, self._counts)

    @property
    def sizes(self) -> FloatArray:
        return self._moments[:, 0, 0]

    def losses(self, one: int, others: Any) -> FloatArray:
        """Return the log-likelihood that is lost by joining a set with each of some others."""
        joint = self._nll(self._moments[one] + self._moments[others], self._counts[one] + self._counts[others])
        return joint - self._nlls[one] - self._nlls[others]

    def join(self, kept: int, other: int) -> None:
        self._moments[kept] += self._moments[other]
        self._counts[kept] += self._counts[other]
        self._nlls[kept] = self._nll(self._moments[[kept]], self._counts[[kept]])[0]

    def _nll(self, moments: FloatArray, counts: FloatArray) -> FloatArray:
        sizes = moments[:, 0, 0]
        covariances = (_scatter(moments) + _PRIOR * self._pooled) / (sizes + _PRIOR)[:, None, None]
        numbers = 0.25 * (sizes + _PRIOR) * (_log_variances(covariances, self._width) - self._base)
        return numbers + self._n_factors * xlogy(sizes, sizes) - xlogy(counts, counts).sum(axis=1)


def standardised(numbers: FloatArray, prototypes: FloatArray) -> FloatArray:
    """Return the numbers in standard deviations; of many, only the directions in which the prototypes differ most."""
    scales = numbers.std(axis=0)
    mean, varies = numbers.mean(axis=0), scales > 1e-14 * np.abs(numbers).max(axis=0, initial=0)
    numbers, prototypes = ((each - mean)[:, varies] / scales[varies] for each in (numbers, prototypes))
    if numbers.shape[1] <= MOST_DIRECTIONS:
        return numbers
    return numbers @ np.linalg.eigh(prototypes.T @ prototypes)[1][:, -MOST_DIRECTIONS:]


def _scatter(moments: FloatArray) -> FloatArray:
    return moments[:, 1:, 1:] - moments[:, 1:, :1] * moments[:, :1, 1:] / moments[:, :1, :1]


def _log_variances(covariances: FloatArray, width: int) -> Any:
    """Return the log-determinant for a step's numbers, plus that for them given the step before."""
    earlier, later, both = (
        np.linalg.slogdet(covariances[..., own, own])[1] for own in (slice(width), slice(width, None), slice(None))
    )
    return later + both - earlier
