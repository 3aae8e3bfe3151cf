"""Streams of experience that pass through one lattice network, a step at a time."""

from __future__ import annotations

from operator import index
from typing import TYPE_CHECKING, Any, SupportsFloat

import numpy as np

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.base import Tracker
from tnt_gym.learners.checking import first_invalid
from tnt_gym.learners.lattice.network import Streams
from tnt_gym.learners.lattice.stepping import CONFIDENCE, SURPRISE, WINNER

if TYPE_CHECKING:
    from tnt_gym.learners.lattice.model import LatticeNetwork


class LatticeTracker(Tracker):
    """A stream's belief is its positive activation, scaled to sum to 1. Rewards and endings play no part."""

    _model: LatticeNetwork

    def __init__(self, model: LatticeNetwork, n_streams: int) -> None:
        super().__init__(model, n_streams)
        self._streams = Streams(n_streams, model.n_nodes)

    @property
    def activations(self) -> FloatArray:
        """The normalized activation y of each stream: a new array (streams, nodes)."""
        return self._streams.activations.copy()

    def step(
        self, row: FloatArray, action: int, learn: bool, reward: SupportsFloat = 0.0, terminated: bool = False
    ) -> tuple[int, float, float]:
        if row is not self.row:
            self._take_row(row)
        model, rows, actions = self._model, self.row[None], np.array([index(action)], np.int64)
        sizes = model.observations.symbol_sizes
        if first_invalid()(rows, sizes, actions, model.actions.n, self._no_outcomes[0], False) >= 0:
            self._admit(self.row, action, 0.0)
        model._advance(self._streams, rows, actions, learn)
        winner, confidence, surprise = self._streams.latest[0].tolist()
        return int(winner), confidence, surprise

    def step_all(
        self, rows: FloatArray, actions: IntArray, learn: bool, rewards: Any = None, terminated: Any = None
    ) -> tuple[IntArray, FloatArray, FloatArray]:
        winners = self._model._advance(self._streams, *self._checked(rows, actions, None, None)[:2], learn)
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
