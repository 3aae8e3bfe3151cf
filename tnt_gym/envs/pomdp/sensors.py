"""A model's emissions, drawn from an env's own random numbers.

A *cause* is the code of the action that led to a state, or `START`. A *reading* is a symbol, or an encoded row.
"""

import math
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector.utils import batch_space, iterate
from numba import float64, int64
from numpy import empty
from numpy.typing import NDArray
from scipy.sparse import vstack

from tnt_gym._compiled.kernels import EACH_STEP, IN_PLACE, entry_point, kernel
from tnt_gym._compiled.structs import Struct, array, struct
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.envs.dice import Dice
from tnt_gym.model.drawing import Lottery, draw
from tnt_gym.model.emissions.sampling import NumberSource
from tnt_gym.model.pomdp import POMDP


def sensor_of(model: POMDP) -> "SymbolSensor | RowSensor":
    if "categorical" not in model.blocks:
        plain = "gaussian" not in model.blocks or model.blocks["gaussian"].is_plain
        return RowSensor(model) if plain else FaultySensor(model)
    return SymbolSensor(model) if isinstance(model.observation_space, spaces.Discrete) else CombinationSensor(model)


@struct
class _Symbols(Struct):
    stride: int
    """The rows of `lottery` for each action: the number of states, or 0 if actions make no difference."""
    at_start: int
    """The first of its rows for the start of an episode."""
    lottery: Lottery
    symbols: IntArray = array(np.int64)


@kernel(**EACH_STEP, inline="always")
def _symbol(table: _Symbols, state: int, cause: int, u: float) -> int:
    row = state + (cause * table.stride if cause >= 0 else table.at_start)
    return table.symbols[np.uint64(draw(table.lottery, row, u))]


@kernel(**IN_PLACE)
def _symbols(table: _Symbols, states: IntArray, causes: IntArray, u: FloatArray, out: IntArray) -> None:
    for i in range(len(states)):
        out[i] = _symbol(table, states[i], causes[i], u[i])


_one_symbol = entry_point(_symbol, _Symbols._numba_type_, int64, int64, float64)


class SymbolSensor:
    """Draws from a `Categorical`, with one uniform number for each observation."""

    def __init__(self, model: POMDP) -> None:
        matrices, space = model.blocks["categorical"].probabilities, model.observation_space
        stacked, first = vstack(matrices, format="csr"), int(space.start) if isinstance(space, spaces.Discrete) else 0
        self._table = _Symbols(
            stride=model.n_states * (len(matrices) > 1),
            at_start=model.n_states * (len(matrices) - 1),
            lottery=Lottery.of(stacked.indptr, stacked.data),
            symbols=stacked.indices.astype(np.int64) + first,
        )
        self._dtype = space.dtype

    def draws(self, dice: Dice, n: int) -> FloatArray:
        return dice.uniform(n)

    def observe(self, state: int, cause: int, u: float) -> Any:
        return _one_symbol()(self._table, state, cause, u)

    def read_all(self, states: IntArray, causes: IntArray, dice: Dice) -> IntArray:
        readings = empty(len(states), np.int64)
        _symbols(self._table, states, causes, self.draws(dice, len(states)), readings)
        return readings

    def observed(self, readings: NDArray[Any]) -> Any:
        """Return readings as Gymnasium's batch of observations."""
        return readings.astype(self._dtype, copy=False)


class CombinationSensor(SymbolSensor):
    """For a `Categorical` over the combinations of several symbols."""

    def __init__(self, model: POMDP) -> None:
        super().__init__(model)
        self._codec, self._space = model.observations, deepcopy(model.observation_space)
        self._batch_space = batch_space(self._space, 1)

    def observe(self, state: int, cause: int, u: float) -> Any:
        return next(iterate(self._batch_space, self.observed(np.array([super().observe(state, cause, u)]))))

    def observed(self, readings: NDArray[Any]) -> Any:
        rows = np.column_stack(np.unravel_index(readings, self._codec.symbol_sizes.tolist())).astype(np.float64)
        return _inside(self._space, self._codec.values_of(rows), len(readings))


@struct
class _Rows(Struct):
    means: FloatArray = array(np.float64, 2)
    colouring: FloatArray = array(np.float64, 2)
    """Its product with standard normal numbers has the covariance of the noise."""
    symbols: IntArray = array(np.int64, 2)
    sizes: IntArray = array(np.int64)
    errors: FloatArray = array(np.float64)


@kernel(**IN_PLACE)
def _rows(table: _Rows, states: IntArray, z: FloatArray, rows: FloatArray) -> None:
    """`z` has a standard normal number for each column. A symbol makes a uniform one of it."""
    n_numbers = len(table.colouring)
    for i in range(len(states)):
        for column in range(n_numbers):
            noise = 0.0
            for axis in range(n_numbers):
                noise += table.colouring[column, axis] * z[i, axis]
            rows[i, column] = table.means[states[i], column] + noise
        for factor in range(len(table.sizes)):
            symbol, size, error = table.symbols[states[i], factor], table.sizes[factor], table.errors[factor]
            u = 0.5 * math.erfc(z[i, n_numbers + factor] * math.sqrt(0.5))
            if u < error:
                symbol = (symbol + 1 + min(int(u / error * (size - 1)), size - 2)) % size
            rows[i, n_numbers + factor] = symbol


class RowSensor:
    """Draws from a `Gaussian`, `NoisySymbols` or both, with the calls of `SymbolSensor`."""

    def __init__(self, model: POMDP) -> None:
        self._codec, self._space = model.observations, deepcopy(model.observation_space)  # it may be seeded
        self._batch_space = batch_space(self._space, 1)
        self._table = table = _Rows()
        if gaussian := model.blocks.get("gaussian"):
            table.means, table.colouring = gaussian.means, np.ascontiguousarray(gaussian.factors()[1])
        if noisy := model.blocks.get("symbols"):
            table.symbols, table.sizes, table.errors = noisy.symbols, noisy.sizes, noisy.errors
        space = self._space
        self._is_vector = isinstance(space, spaces.Box) and space.shape == (self._codec.width,)
        self._is_vector &= np.issubdtype(space.dtype, np.floating)

    def draws(self, dice: Dice, n: int) -> FloatArray:
        return dice.normal(n * self._codec.width).reshape(n, self._codec.width)

    def observe(self, state: int, cause: int, z: FloatArray) -> Any:
        row = empty((1, len(z)))
        _rows(self._table, np.array((state,), np.int64), z[None], row)
        if self._is_vector:
            return _inside(self._space, row[0], 1)
        return next(iterate(self._batch_space, self.observed(row)))

    def read_all(self, states: IntArray, causes: IntArray, dice: Dice) -> FloatArray:
        rows = empty((len(states), self._codec.width))
        _rows(self._table, states, self.draws(dice, len(states)), rows)
        return rows

    def observed(self, readings: NDArray[Any]) -> Any:
        return _inside(self._space, readings if self._is_vector else self._codec.values_of(readings), len(readings))


class FaultySensor(RowSensor):
    """For a `Gaussian` with scales or faults. It remembers the noise of one env, or of the largest batch of them."""

    def __init__(self, model: POMDP) -> None:
        super().__init__(model)
        self._block = model.blocks["gaussian"]
        self._source = NumberSource(self._block)

    def draws(self, dice: Dice, n: int) -> FloatArray:
        return dice.normal(n * (len(self._table.sizes) + self._source.n_draws)).reshape(n, -1)

    def observe(self, state: int, cause: int, z: FloatArray) -> Any:
        return next(
            iterate(self._batch_space, self.observed(self._read(np.array([state]), np.array([cause]), z[None])))
        )

    def read_all(self, states: IntArray, causes: IntArray, dice: Dice) -> FloatArray:
        return self._read(states, causes, self.draws(dice, len(states)))

    def _read(self, states: IntArray, causes: IntArray, z: FloatArray) -> FloatArray:
        source, n_numbers, width = self._source, self._codec.n_numbers, self._codec.width
        if len(states) != source.n_streams:
            source = NumberSource(self._block, len(states))
            self._source = max(source, self._source, key=lambda each: each.n_streams)
        _rows(self._table, states, z[:, :width].copy(), rows := empty((len(states), width)))
        rows[:, :n_numbers] = source.read(states, causes < 0, np.delete(z, slice(n_numbers, width), axis=1))
        return rows


def _inside(space: Space[Any], batch: Any, n: int) -> Any:
    """Clip a batch's numbers to their bounds, and give the parts that a model leaves out, such as text, one value."""
    if isinstance(space, spaces.Box):
        return np.minimum(np.maximum(batch, space.low), space.high).astype(space.dtype, copy=False)
    if isinstance(space, spaces.Dict):
        return {key: _inside(child, batch[key], n) for key, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_inside(child, part, n) for child, part in zip(space, batch, strict=True))
    if batch is None:
        space.seed(0)
        return (space.sample(),) * n
    return batch
