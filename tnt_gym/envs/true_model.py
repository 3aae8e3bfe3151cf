"""What an environment knows and a learner must not: for scoring only."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from tnt_gym.arrays import BoolArray, FloatArray, IntArray


class Walk(NamedTuple):
    """A recording, with one entry a step in each field. `model.fit(*walk[:3])` learns from it."""

    observations: NDArray[Any]
    actions: IntArray
    """`actions[t]` follows `observations[t]`. It has no effect at the end of an episode."""
    episode_starts: BoolArray
    states: IntArray


@dataclass(frozen=True, eq=False)
class TrueModel:
    """A tabular world, seen through either `centres` or `emissions`."""

    transitions: Sequence[csr_array]
    """P(next state | state) for each action. An episode ends in a goal, so the rows of goals are never used."""
    start: FloatArray
    """P(state) at the start of an episode."""
    goals: BoolArray
    """A flag for each state."""
    centres: FloatArray | None = None
    """(states, dimensions): the mean observation."""
    noise: float = 0.0
    """The standard deviation around `centres`, or the chance of a random symbol that `emissions` already includes."""
    emissions: FloatArray | None = None
    """(states, symbols): P(symbol | state)."""


def symbol_emissions(symbols: IntArray, n_symbols: int, noise: float) -> FloatArray:
    """Return the emissions of states that show their own symbol, or with probability `noise` any symbol."""
    emissions = np.full((len(symbols), n_symbols), noise / n_symbols)
    emissions[np.arange(len(symbols)), symbols] += 1 - noise
    return emissions
