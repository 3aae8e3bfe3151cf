"""The growing network's side of the wrappers."""

from collections.abc import Callable
from functools import partial
from operator import index
from threading import RLock
from typing import TYPE_CHECKING, Any, SupportsFloat

import numpy as np
from numba import boolean, float64, int64

from tnt_gym._compiled.kernels import entry_point
from tnt_gym._compiled.threads import share_out
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.inference.streams import Streams, fit_scratch, new_streams
from tnt_gym.learners.base import Tracker
from tnt_gym.learners.growing import tracking
from tnt_gym.learners.growing.tracking import IGNORE, INVALID, MUST_LEARN, MUST_LOCK, RECORD, RECORDED, Tracking
from tnt_gym.model.emissions.tables import IRREGULAR

if TYPE_CHECKING:
    from tnt_gym.learners.growing.model import GrowingTNT

_FEW = 64  # streams whose step is too short to be worth sharing the model
_CHUNK = 1024  # streams that a thread takes at a time
_compiled_step = entry_point(tracking.step_first, Tracking._numba_type_, int64, int64, float64, boolean, boolean)
_compiled_streams = entry_point(
    tracking.step_streams, Streams._numba_type_, int64[::1], float64[:, ::1], int64[::1], boolean, int64, int64
)


class GrowingTracker(Tracker):
    """Beliefs about a `GrowingTNT`."""

    _model: "GrowingTNT"

    def __init__(self, model: "GrowingTNT", n_streams: int) -> None:
        super().__init__(model, n_streams)
        sampler, self._lock = model.trainer.sampler, RLock()
        self._streams = streams = new_streams(sampler.net, n_streams)
        times = np.full(n_streams, -1, np.int64)
        self._tracking = Tracking(
            sampler=sampler, streams=streams, model_busy=self._guard.busy, times=times, row=self.row
        )
        self._latest = streams.states["bmu"], streams.states["confidence"], streams.states["surprise"]
        self._spare: list[Streams] = []  # the same streams with other scratches, for other threads
        self._hold: Any = self._guard.hold
        self._read: Any = self._guard.hold
        if n_streams > _FEW:
            self._hold, self._read = (partial(self._alone, each) for each in (self._guard.hold, self._guard.read))
        self._step: Any = self._first_step

    def __getstate__(self) -> tuple[Any, ...]:
        return self._model, self.row, self._streams.states, self._streams.beliefs, self._tracking.times

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        model, row, states, beliefs, times = state
        GrowingTracker.__init__(self, model, len(states))
        self.row = self._tracking.row = row
        self._streams.states[:], self._streams.beliefs[:], self._tracking.times[:] = states, beliefs, times

    def step(
        self, row: FloatArray, action: int, learn: bool, reward: SupportsFloat = 0.0, terminated: bool = False
    ) -> tuple[int, float, float]:
        if row is not self.row:
            self._take_row(row)
        action = index(action)  # the kernel would round 0.5 down
        if learn:
            result: tuple[int, float, float] = self._step(self._tracking, action, RECORD, reward, terminated, False)
        else:
            result = self._step(self._tracking, action, IGNORE, 0.0, False, False)
        if result[0] >= 0:
            return result
        arguments = (RECORD, reward, terminated) if learn else (IGNORE, 0.0, False)
        return self._hold(self._finish_step, result, action, *arguments)

    def _expect_gaps(self) -> None:
        IRREGULAR.link()
        self._tracking.takes_gaps = True

    def _first_step(self, *arguments: Any) -> Any:
        self._step = _compiled_step()
        return self._step(*arguments)

    def _finish_step(self, result: Any, action: int, mode: int, reward: float, terminated: bool) -> Any:
        while result[0] in (MUST_LOCK, INVALID):
            if result[0] == INVALID:
                self._admit(self.row, action, reward)
            fit_scratch(self._streams)
            result = self._step(self._tracking, action, mode, reward, terminated, True)
        if result[0] == MUST_LEARN:
            self._model._learn_block()
            fit_scratch(self._streams)
            result = self._step(self._tracking, action, RECORDED, reward, terminated, True)
        return result

    def step_all(
        self, rows: FloatArray, actions: IntArray, learn: bool, rewards: Any = None, terminated: Any = None
    ) -> tuple[IntArray, FloatArray, FloatArray]:
        if learn:
            return self._hold(self._teach_all, *self._checked(rows, actions, rewards, terminated))
        rows, actions, _, _ = self._checked(rows, actions, None, None)
        return self._read(self._filter_all, rows, actions, False)

    def _teach_all(self, rows: FloatArray, actions: IntArray, *outcomes: Any) -> Any:
        """The map changes only before a batch is filtered, so that all its outputs speak of one map."""
        done = 0
        while 0 <= done < len(rows):
            fit_scratch(self._streams)
            if (done := tracking.record_streams(self._tracking, rows, actions, *outcomes, done)) >= 0:
                self._model._learn_block()
        return self._filter_all(rows, actions, True)

    def _filter_all(self, rows: FloatArray, actions: IntArray, recorded: bool) -> Any:
        if len(rows) <= _CHUNK:
            fit_scratch(self._streams)
            _compiled_streams()(self._streams, self._tracking.times, rows, actions, recorded, 0, len(rows))
        else:
            share_out(partial(self._filter_some, rows, actions, recorded), len(rows), _CHUNK)
        bmu, confidence, surprise = self._latest
        return bmu.copy(), confidence.copy(), surprise.copy()

    def _filter_some(self, rows: FloatArray, actions: IntArray, recorded: bool, some: slice) -> None:
        try:
            own = self._spare.pop()
        except IndexError:
            own = new_streams(self._streams.net, 0)
            own.states, own.beliefs = self._streams.states, self._streams.beliefs
        fit_scratch(own)
        _compiled_streams()(own, self._tracking.times, rows, actions, recorded, some.start, some.stop)
        self._spare.append(own)

    def beliefs(self) -> FloatArray:
        if self.n_streams <= _CHUNK:
            beliefs = np.zeros((self.n_streams, self._model.n_ids), np.float32)
            if tracking.beliefs_at_once(self._tracking, beliefs):
                return beliefs
        return self._read(self._beliefs)

    def _beliefs(self) -> FloatArray:
        beliefs = np.zeros((self.n_streams, self._model.n_ids), np.float32)
        share_out(
            lambda some: tracking.beliefs_by_id(self._streams, beliefs, some.start, some.stop), len(beliefs), _CHUNK
        )
        return beliefs

    def expected_rows(self) -> FloatArray:
        rows = np.zeros((self.n_streams, self._model.observations.spread_width))
        self._read(tracking.expected_rows, self._tracking.sampler, self._streams, rows)
        return rows

    def _alone(self, guarded: Callable[..., Any], *work: Any) -> Any:
        """Keep other threads off these streams."""
        with self._lock:
            try:
                self._tracking.busy = True
                return guarded(*work)
            finally:
                self._tracking.busy = False
