"""Symbols, each of which is its state's own, or else with a small chance any other."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tnt_gym._compiled.structs import Struct, array, struct
from tnt_gym._compiled.subroutines import inline
from tnt_gym.arrays import FloatArray, IntArray, extended
from tnt_gym.encoding.observations import ObservationCodec
from tnt_gym.model.probabilities import frozen

IMPOSSIBLE = 1e30
"""The negative log-likelihood that stands for a probability of 0."""


@dataclass(frozen=True, eq=False)
class NoisySymbols:
    """Factor f of an observation in state s is `symbols[s, f]`, or with probability `errors[f]` any other symbol."""

    symbols: IntArray
    """(states, factors), counted from 0."""
    sizes: IntArray
    """The number of symbols of each factor."""
    errors: FloatArray
    """At most (size − 1) / size, where all symbols are equally likely."""

    def __post_init__(self) -> None:
        sizes = frozen("sizes", self.sizes, np.int64, (None,), 1)
        symbols = frozen("symbols", self.symbols, np.int64, (None, len(sizes)), 0)
        errors = frozen("errors", self.errors, np.float64, sizes.shape, 0, 1)
        if (symbols >= sizes).any() or (errors > 1.0 - 1.0 / sizes + 1e-12).any():
            raise ValueError("each symbol must be below its factor's size, and at least as likely as any other")
        vars(self).update(symbols=symbols, sizes=sizes, errors=errors)

    def check(self, n_states: int, n_actions: int, codec: ObservationCodec) -> None:
        """Raise `ValueError` unless the block fits a model."""
        if len(self.symbols) != n_states or not np.array_equal(self.sizes, codec.symbol_sizes):
            raise ValueError(f"symbols must have {n_states} rows, and the sizes {codec.symbol_sizes.tolist()}")

    def sample(self, states: IntArray, actions: IntArray, rng: np.random.Generator) -> IntArray:
        """Draw the symbols of a row for each state."""
        own = self.symbols[states]
        other = (own + rng.integers(1, np.maximum(self.sizes, 2), own.shape)) % self.sizes
        return np.where(rng.random(own.shape) < self.errors, other, own)

    def arrays(self) -> dict[str, Any]:
        """Return the block as named arrays, for `from_arrays`."""
        return dict(vars(self))

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any]) -> Self:
        return cls(**arrays)

    def table(self) -> "SymbolTable":
        """Return the layout for compiled code."""
        table = empty_table(self.sizes)
        make_room(table, len(self.symbols))
        shown(table)[: len(self.symbols)] = self.symbols
        with np.errstate(divide="ignore"):
            odds = np.log((1.0 - self.errors) * np.maximum(self.sizes - 1, 1) / self.errors)
        set_log_odds(table, np.clip(odds, 0.0, IMPOSSIBLE))
        return table


@struct
class SymbolTable(Struct):
    log_normaliser: float
    sizes: IntArray = array(np.int64)
    log_odds: FloatArray = array(np.float64)
    """Per factor: the log odds of a state's own symbol against a given other one."""
    own: FloatArray = array(np.float32, 2)
    """(factors, at least slots)"""


def empty_table(sizes: IntArray) -> SymbolTable:
    """Return a table with no slots."""
    return SymbolTable(
        sizes=np.array(sizes, np.int64), log_odds=np.zeros(len(sizes)), own=np.zeros((len(sizes), 0), np.float32)
    )


def make_room(table: SymbolTable, n_slots: int) -> None:
    """Lengthen the table to this many slots."""
    table.own = extended(table.own, n_slots | 16, axis=1)  # keeps the rows off one cache set


def set_log_odds(table: SymbolTable, log_odds: FloatArray) -> None:
    table.log_odds[:] = log_odds
    table.log_normaliser = float(np.log1p((table.sizes - 1) * np.exp(-log_odds)).sum())


def shown(table: SymbolTable) -> FloatArray:
    """Return a view (at least slots, factors) of the states' own symbols."""
    return table.own.T


def block_of(table: SymbolTable, slots: IntArray) -> NoisySymbols:
    """Return the table's distribution for some of its slots."""
    others = (table.sizes - 1) * np.exp(-table.log_odds)
    return NoisySymbols(shown(table)[slots].astype(np.int64), table.sizes, others / (1.0 + others))


@inline
def symbol_of(table: SymbolTable, slot: int, factor: int) -> np.float32:
    return table.own[factor, slot]


@inline
def set_symbol(table: SymbolTable, slot: int, factor: int, symbol: float) -> None:
    table.own[factor, slot] = symbol


@inline
def whole_symbol(table: SymbolTable, symbols: FloatArray) -> int:
    """Number a combination of symbols, where those are few."""
    number = 0
    for factor in range(len(table.sizes)):
        number = number * table.sizes[factor] + int(symbols[factor])
    return number


@inline
def differ(first: Any, second: Any) -> Any:
    """Tell whether two symbols are known to differ. A missing one differs from none. Python calls this too."""
    return abs(first - second) > 0.5


@inline
def nll(table: SymbolTable, slot: int, symbols: FloatArray) -> float:
    """Return the negative log-likelihood of `symbols`, less `log_normaliser`."""
    total = 0.0
    for factor in range(len(table.log_odds)):
        if differ(table.own[factor, slot], symbols[factor]):
            total += table.log_odds[factor]
    return total


@inline
def add_to_all(table: SymbolTable, symbols: FloatArray, nlls: FloatArray) -> None:
    """Add `nll` to `nlls`, for as many slots."""
    for factor in range(len(table.log_odds)):
        symbol, odds = symbols[factor], np.float32(table.log_odds[factor])
        for slot in range(len(nlls)):
            nlls[slot] += odds if table.own[factor, slot] != symbol else np.float32(0.0)
