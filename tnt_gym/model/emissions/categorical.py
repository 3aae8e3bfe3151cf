"""One symbol, with a full distribution for each state and for the action that led there."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, issparse, vstack

from tnt_gym._compiled.structs import Struct, array, struct
from tnt_gym._compiled.subroutines import subroutine
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.encoding.observations import ObservationCodec
from tnt_gym.model.drawing import Lottery
from tnt_gym.model.emissions.symbols import IMPOSSIBLE
from tnt_gym.model.probabilities import frozen, stochastic


@dataclass(frozen=True, eq=False)
class Categorical:
    """The distribution of an observation that is all symbols. They count from 0, and those of several factors are
    numbered as by `numpy.ravel_multi_index`.

    Give one matrix (states, symbols), dense or sparse, if actions make no difference. Otherwise give one for each
    action's code, and a last one for the observation that begins an episode.
    """

    probabilities: Sequence[csr_array]
    """The sparse matrices, as a tuple."""

    def __post_init__(self) -> None:
        given: Any = self.probabilities
        lone = issparse(given) or not (issparse(given[0]) or np.ndim(given[0]) == 2)
        matrices = tuple(stochastic("the probabilities of symbols", each) for each in ([given] if lone else given))
        if len({matrix.shape for matrix in matrices}) != 1:
            raise ValueError("the matrices of a Categorical must all have one shape")
        vars(self).update(probabilities=matrices)

    def after(self, action: int) -> csr_array:
        """Return P(symbol | state) after the action with this code, or for a negative one at an episode's start."""
        return self.probabilities[self._matrix_of(np.array(action))]

    def check(self, n_states: int, n_actions: int, codec: ObservationCodec) -> None:
        """Raise `ValueError` unless the block fits a model."""
        if codec.n_numbers:
            raise ValueError(f"a Categorical needs observations that are all symbols, not {codec.space}")
        shape, count = (n_states, codec.n_combinations), len(self.probabilities)
        if self.probabilities[0].shape != shape or count not in (1, n_actions + 1):
            raise ValueError(f"a Categorical needs 1 or {n_actions + 1} matrices of shape {shape}")

    def sample(self, states: IntArray, actions: IntArray, rng: np.random.Generator) -> IntArray:
        """Draw a symbol for each state, given the action that led to it."""
        stacked = self._stacked()
        rows = self._matrix_of(actions) * self.probabilities[0].shape[0] + states
        return stacked.indices[Lottery.of(stacked.indptr, stacked.data).draw_all(rows, rng.random(len(rows)))]

    def arrays(self) -> dict[str, Any]:
        """Return the block as named arrays, for `from_arrays`."""
        stacked, shape = self._stacked(), np.array((len(self.probabilities), *self.probabilities[0].shape))
        return {"shape": shape, "bounds": stacked.indptr, "symbols": stacked.indices, "probabilities": stacked.data}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any]) -> Self:
        count, n_states, n_symbols = frozen("shape", arrays["shape"], np.int64, (3,), 1).tolist()
        parts = arrays["probabilities"], arrays["symbols"], arrays["bounds"]
        stacked = stochastic("the probabilities of symbols", csr_array(parts, shape=(count * n_states, n_symbols)))
        return cls([stacked[first : first + n_states] for first in range(0, count * n_states, n_states)])

    def table(self, codec: ObservationCodec, actions: IntArray) -> "CategoricalTable":
        """Return the layout for compiled code, in which code k stands for the action `actions[k]`."""
        stacked = self._stacked()
        return CategoricalTable(
            in_use=True,
            sizes=codec.symbol_sizes,
            first_rows=self._matrix_of(np.append(actions, -1)) * self.probabilities[0].shape[0],
            bounds=stacked.indptr.astype(np.int64),
            symbols=stacked.indices.astype(np.int64),
            nlls=np.maximum(-np.log(stacked.data), 0.0),
        )

    def _matrix_of(self, actions: IntArray) -> Any:
        last = len(self.probabilities) - 1
        return np.where(actions < 0, last, np.minimum(actions, last)).astype(np.int64)

    def _stacked(self) -> csr_array:
        return vstack(self.probabilities, format="csr")


@struct
class CategoricalTable(Struct):
    in_use: bool
    sizes: IntArray = array(np.int64)
    """Of the digits in which a row spells the symbol."""
    first_rows: IntArray = array(np.int64)
    """For each action, and last for an episode's start: the row of slot 0."""
    bounds: IntArray = array(np.int64)
    symbols: IntArray = array(np.int64)
    """Those that are possible, in order, as `symbols[bounds[row]:bounds[row + 1]]`."""
    nlls: FloatArray = array(np.float64)


@subroutine
def locate(table: CategoricalTable, row: FloatArray, action: int) -> tuple[int, int]:
    """Return the symbol of an encoded observation, and the first row of the table for the action that led to it."""
    symbol = 0
    for digit in range(len(table.sizes)):
        symbol = symbol * table.sizes[digit] + int(row[digit])
    return symbol, table.first_rows[action if action >= 0 else len(table.first_rows) - 1]


@subroutine
def nll(table: CategoricalTable, slot: int, symbol: int, first_row: int) -> float:
    """Return the negative log-likelihood of a symbol."""
    low, high = table.bounds[first_row + slot], table.bounds[first_row + slot + 1] - 1
    while low < high:
        middle = (low + high) >> 1
        if table.symbols[middle] < symbol:
            low = middle + 1
        else:
            high = middle
    return table.nlls[low] if table.symbols[low] == symbol else IMPOSSIBLE
