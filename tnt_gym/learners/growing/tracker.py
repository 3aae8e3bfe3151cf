"""The growing network's side of the wrappers."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numba import boolean, float64, int64, typeof

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.base import Tracker
from tnt_gym.learners.growing import tracking
from tnt_gym.learners.growing.network import scratch_for
from tnt_gym.learners.growing.tracking import IGNORE, RECORD, RECORDED

if TYPE_CHECKING:
    from tnt_gym.learners.growing.model import GrowingTNT


class GrowingTracker(Tracker):
    """Beliefs about a `GrowingTNT`."""

    def __init__(self, model: "GrowingTNT", n_streams: int) -> None:
        self._model = model
        self._streams = tracking.new_streams(n_streams)
        sizes = model.observations.symbol_sizes
        self._offsets = model.observations.n_numbers + np.cumsum(sizes) - sizes
        self._spread_width = model.observations.n_numbers + int(sizes.sum())
        self._net: Any = None
        self._bundle: Any = None
        self._step: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_net": None, "_bundle": None, "_step": None}

    def _parts(self) -> Any:
        trainer = self._model.trainer
        if trainer.net is not self._net:
            self._net = trainer.net
            self._bundle = tracking.bundle(trainer.net, trainer.tape, scratch_for(trainer.net), self._streams)
            if self._step is None:  # the compiled code itself: finding it by the types would double a step's cost
                self._step = tracking.step_first.compile(
                    (typeof(self._bundle), float64[::1], int64, int64, float64, boolean)
                )
        return self._bundle

    def step(
        self, row: FloatArray, move: int, learn: bool, reward: float = 0.0, ended: bool = False
    ) -> tuple[int, float, float]:
        """As for any tracker. The move's `reward`, and whether it `ended` the episode, go into `model.experience()`."""
        parts = self._bundle if self._model.trainer.net is self._net else self._parts()
        result: tuple[int, float, float] = self._step(parts, row, move, RECORD if learn else IGNORE, reward, ended)
        if result[0] < 0:
            self._model.trainer.learn_block()
            result = self._step(self._parts(), row, move, RECORDED, reward, ended)
        return result

    def step_all(self, rows: FloatArray, moves: IntArray, learn: bool) -> tuple[IntArray, FloatArray, FloatArray]:
        # The map changes only before a batch is filtered, so that all its outputs speak of one map.
        done = tracking.record_streams(self._parts(), rows, moves, 0) if learn else -1
        while done >= 0:
            self._model.trainer.learn_block()
            done = tracking.record_streams(self._parts(), rows, moves, done) if done < len(rows) else -1
        tracking.step_streams(self._parts(), rows, moves, learn)
        states = self._streams.states
        return states["bmu"].copy(), states["confidence"].copy(), states["surprise"].copy()

    def beliefs(self) -> FloatArray:
        beliefs = np.zeros((len(self._streams.states), self._model.n_ids), np.float32)
        tracking.beliefs_by_id(self._parts(), beliefs)
        return beliefs

    def expected_rows(self) -> FloatArray:
        rows = np.zeros((len(self._streams.states), self._spread_width))
        tracking.expected_rows(self._parts(), self._offsets, rows)
        return rows
