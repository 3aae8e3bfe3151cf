"""Many envs on one model: what the wrappers for Gymnasium's and SB3's vector envs share."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces
from numpy import ndarray

from tnt_gym.arrays import BoolArray, FloatArray, IntArray
from tnt_gym.encoding.containers import by_position
from tnt_gym.model.steps import SKIP, START
from tnt_gym.wrappers.base import MapWrapper


class Estimates(NamedTuple):
    """New arrays, with a row for each env."""

    outputs: Any
    bmu: IntArray
    confidence: FloatArray
    surprise: FloatArray
    missing: IntArray


class BatchWrapper(MapWrapper):
    """Advances one belief for each env, and keeps transitions inside episodes."""

    num_envs: int
    _starting: BoolArray | bool = True
    """Where the next observation follows from no known action: at first, after an episode's end, or after an error."""
    _rows: FloatArray | None = None
    """The latest observations."""
    _missing: IntArray
    """How many values each of those that were last encoded lacks."""

    def _interrupt(self) -> BoolArray | bool:
        """Return `_starting` and set it everywhere, so that a call that fails leaves no false transition behind."""
        starting, self._starting = self._starting, True
        return starting

    def _codes(self, actions: Any) -> IntArray:
        """Check a batch of actions before the envs take them, and return their codes."""
        codes = self._model.actions.encode_many(actions)
        self._check_count(codes, "actions")
        if (starting := self._interrupt()) is not False:
            codes[starting] = START
        return codes

    def _encode(self, observations: Any) -> FloatArray:
        rows, self._missing = self._model.observations.encode_and_count(observations)
        self._check_count(rows, "observations")
        return rows

    def _advance(self, rows: FloatArray, codes: IntArray, rewards: Any = None, terminated: Any = None) -> Estimates:
        bmu, confidence, surprise = self._tracker.step_all(rows, codes, self._learning, rewards, terminated)
        self._rows = rows
        outputs = bmu.copy() if self._output == "bmu" else self._vector_outputs()
        return Estimates(outputs, bmu, confidence, surprise, self._missing)

    def _advance_through_resets(
        self, rows: FloatArray, codes: IntArray, rewards: Any, terminated: Any, ended: BoolArray, finals: dict[int, Any]
    ) -> tuple[Estimates, Estimates]:
        """Take a step in which the `ended` envs have already been reset, so that their `rows` start new episodes.

        `finals` maps an env to the last observation of its episode, where that is known. Return the estimates before
        and after the resets.
        """
        last_rows, missing, known = rows.copy(), self._missing.copy(), list(finals)
        last_rows[known], missing[known] = self._model.observations.encode_and_count(list(finals.values()))
        last_codes = np.where(ended, SKIP, codes)
        last_codes[known] = codes[known]
        last = self._advance(last_rows, last_codes, rewards, terminated)._replace(missing=missing)
        return last, self._advance(rows, np.where(ended, START, SKIP))

    def _check_count(self, batch: Any, name: str) -> None:
        if len(batch) != self.num_envs:
            raise ValueError(f"expected {self.num_envs} {name}, one for each env, not {len(batch)}")


def unbatch(space: Space[Any], batch: Any) -> list[Any]:
    """Split a batch of values of `space` into one for each env."""
    if isinstance(batch, ndarray):
        return [batch[env] for env in range(len(batch))]
    batch = by_position(space, batch)
    if isinstance(space, spaces.Dict):
        columns = [unbatch(child, batch[key]) for key, child in space.items()]
        return [dict(zip(space.keys(), values, strict=True)) for values in zip(*columns, strict=True)]
    if isinstance(space, spaces.Tuple):
        return list(zip(*map(unbatch, space.spaces, batch), strict=True))
    return list(batch)
