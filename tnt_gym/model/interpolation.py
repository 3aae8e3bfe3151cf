"""A continuum between its nodes: any point as a mixture of the nearest ones, and steps in those terms."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.model.emissions.gaussian import FARTHEST

NEIGHBOURS = 12
MOST_AXES = 12
"""The leading ones. A search along more would be slow, and no map has the nodes to divide them."""


class BlendedSteps(NamedTuple):
    """Transitions, with the weight of each id (steps, ids) at both ends."""

    before: csr_array
    actions: IntArray
    after: csr_array
    rewards: FloatArray
    endings: FloatArray


class Interpolator:
    """Gives a point's nearest nodes the weights (1 − d² / D²)², normalised, where D is the distance to the next one.

    A weight is zero where its node stops being among the nearest, so a blend of values is continuous.
    """

    def __init__(self, origin: FloatArray, axes: FloatArray, means: FloatArray, ids: IntArray, n_ids: int) -> None:
        """Take the whitening, and the `means` of at least two nodes with their `ids`."""
        self._columns = np.flatnonzero(axes[:MOST_AXES].any(axis=0))
        self._origin, self._axes = origin[self._columns], axes[:MOST_AXES, self._columns]
        self._ids, self._n_ids, self._width = ids, n_ids, means.shape[1]
        self._tree = KDTree(self._points(means))

    def weights(self, rows: FloatArray) -> csr_array:
        """Return the weights (rows, ids). A row has none if it lacks a number, or is not laid out as the means are."""
        if rows.shape[1] != self._width:
            return csr_array((len(rows), self._n_ids))
        points, k = self._points(rows), min(NEIGHBOURS, len(self._ids) - 1)
        whole = ~np.isnan(points).any(axis=1)
        distances, near = self._tree.query(points[whole], k + 1)
        weights = (1.0 - (distances[:, :-1] / np.maximum(distances[:, -1:], 1e-300)) ** 2) ** 2 + 1e-100
        weights /= weights.sum(axis=1, keepdims=True)
        bounds = k * np.append(0, whole.cumsum())
        return csr_array((weights.ravel(), self._ids[near[:, :-1]].ravel(), bounds), shape=(len(rows), self._n_ids))

    def _points(self, rows: FloatArray) -> FloatArray:
        offsets = np.clip(rows[:, self._columns] - self._origin, -1e100, 1e100)
        return np.clip(np.einsum("af,nf->na", self._axes, offsets), -FARTHEST, FARTHEST)
