"""The growing network's side of the wrappers."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numba import boolean, float64, int64

from tnt_gym._compiled.kernels import entry_point
from tnt_gym._compiled.threads import share_out
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.base import Tracker
from tnt_gym.learners.growing import tracking
from tnt_gym.learners.growing.network import scratch_for
from tnt_gym.learners.growing.streams import Bundle, new_streams
from tnt_gym.learners.growing.tracking import IGNORE, RECORD, RECORDED

if TYPE_CHECKING:
    from tnt_gym.learners.growing.model import GrowingTNT

_CHUNK = 1024  # streams that a thread takes at a time
_compiled_step = entry_point(tracking.step_first, int64[::1], float64[::1], int64, int64, float64, boolean)


class GrowingTracker(Tracker):
    """Beliefs about a `GrowingTNT`."""

    def __init__(self, model: "GrowingTNT", n_streams: int) -> None:
        self._model = model
        self._streams = new_streams(n_streams)
        self._shape = n_streams, model.observations.width
        sizes = model.observations.symbol_sizes
        self._offsets = model.observations.n_numbers + np.cumsum(sizes) - sizes
        self._spread_width = model.observations.n_numbers + int(sizes.sum())
        self._net: Any = None

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what `_packed` makes, which points into this process's memory."""
        made = ("_bundle", "_idle", "_latest", "_step")
        return {name: value for name, value in vars(self).items() if name not in made} | {"_net": None}

    def _packed(self) -> IntArray:
        """Return the kernels' first argument. It is good until the model next learns."""
        trainer = self._model.trainer
        if trainer.net is not self._net:
            states = self._streams.states
            self._bundle, self._step = self._new_bundle(), _compiled_step()
            self._idle = [self._bundle]  # each thread needs a bundle to itself, for the scratch
            self._latest = states["bmu"], states["confidence"], states["surprise"]
            self._net = trainer.net
        return self._bundle.packed

    def _new_bundle(self) -> Bundle:
        trainer = self._model.trainer
        return Bundle(trainer.net, trainer.tape, scratch_for(trainer.net), self._streams)

    def step(
        self, row: FloatArray, move: int, learn: bool, reward: float = 0.0, ended: bool = False
    ) -> tuple[int, float, float]:
        """As for any tracker. The move's `reward`, and whether it `ended` the episode, go into `model.experience()`."""
        packed = self._bundle.packed if self._model.trainer.net is self._net else self._packed()
        result: tuple[int, float, float] = self._step(packed, row, move, RECORD if learn else IGNORE, reward, ended)
        if result[0] < 0:
            self._model.trainer.learn_block()
            result = self._step(self._packed(), row, move, RECORDED, reward, ended)
        return result

    def step_all(self, rows: FloatArray, moves: IntArray, learn: bool) -> tuple[IntArray, FloatArray, FloatArray]:
        # The map changes only before a batch is filtered, so that all its outputs speak of one map.
        packed, count = self._packed(), len(moves)
        if rows.shape != self._shape or count != len(rows):
            raise ValueError(f"this tracker takes encoded observations of shape {self._shape}, and a move for each")
        done = tracking.record_streams(packed, rows, moves, 0) if learn else -1
        while done >= 0:
            self._model.trainer.learn_block()
            packed = self._packed()
            done = tracking.record_streams(packed, rows, moves, done) if done < count else -1
        if count <= _CHUNK:
            tracking.step_streams(packed, rows, moves, learn, 0, count)
        else:
            share_out(partial(self._step_some, rows, moves, learn), count, _CHUNK)
        bmu, confidence, surprise = self._latest
        return bmu.copy(), confidence.copy(), surprise.copy()

    def _step_some(self, rows: FloatArray, moves: IntArray, learn: bool, some: slice) -> None:
        try:
            own = self._idle.pop()
        except IndexError:
            own = self._new_bundle()
        tracking.step_streams(own.packed, rows, moves, learn, some.start, some.stop)
        self._idle.append(own)

    def beliefs(self) -> FloatArray:
        packed, beliefs = self._packed(), np.zeros((len(self._streams.states), self._model.n_ids), np.float32)
        share_out(lambda some: tracking.beliefs_by_id(packed, beliefs, some.start, some.stop), len(beliefs), _CHUNK)
        return beliefs

    def expected_rows(self) -> FloatArray:
        rows = np.zeros((len(self._streams.states), self._spread_width))
        tracking.expected_rows(self._packed(), self._offsets, rows)
        return rows
