"""Streams of experience that pass through one lattice network, a step at a time."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.base import Tracker
from tnt_gym.learners.lattice.network import Streams
from tnt_gym.learners.lattice.stepping import CONFIDENCE, SURPRISE, WINNER

if TYPE_CHECKING:
    from tnt_gym.learners.lattice.model import LatticeNetwork


class LatticeTracker(Tracker):
    """A stream's belief is its positive activation, scaled to sum to 1."""

    def __init__(self, model: LatticeNetwork, n_streams: int) -> None:
        self._model = model
        self._streams = Streams(n_streams, model.n_nodes)

    @property
    def activations(self) -> FloatArray:
        """The normalized activation y of each stream: a new array (streams, nodes)."""
        return self._streams.activations.copy()

    def step(self, row: FloatArray, move: int, learn: bool) -> tuple[int, float, float]:
        self._streams.advance(self._model._network, self._model._spread(row[None]), np.array([move]), learn)
        winner, confidence, surprise = self._streams.latest[0].tolist()
        return int(winner), confidence, surprise

    def step_all(self, rows: FloatArray, moves: IntArray, learn: bool) -> tuple[IntArray, FloatArray, FloatArray]:
        winners = self._streams.advance(self._model._network, self._model._spread(rows), moves, learn)
        return winners, self._streams.latest[:, CONFIDENCE].copy(), self._streams.latest[:, SURPRISE].copy()

    def beliefs(self) -> FloatArray:
        return self._shares().astype(np.float32)

    def expected_rows(self) -> FloatArray:
        return self._model._as_observations(self._shares() @ self._model._network.prototypes.T)

    def _shares(self) -> FloatArray:
        positive = np.maximum(self._streams.activations, 0)
        silent = ~positive.any(axis=1)
        positive[silent, self._streams.latest[silent, WINNER].astype(np.int64)] = 1
        return positive / positive.sum(axis=1, keepdims=True)
