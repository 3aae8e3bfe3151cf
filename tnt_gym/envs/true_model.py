"""What an environment knows and a learner must not: for scoring only."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from scipy.sparse import csr_array

from tnt_gym.arrays import BoolArray, FloatArray, IntArray
from tnt_gym.model.dynamics import Outcomes
from tnt_gym.model.emissions import Block, Categorical, Gaussian
from tnt_gym.model.pomdp import POMDP

LEAST_NOISE = 1e-4
"""A Gaussian needs some, so this stands for none."""


class _Matrices(tuple[csr_array, ...]):
    """A matrix for each action, as `transitions[action]` and as `transitions(action)`."""

    def __call__(self, action: int = 0) -> csr_array:
        return self[action]


@dataclass(eq=False, repr=False)
class TrueModel(POMDP):
    """A `POMDP` in which reaching a goal gives reward 1 and ends the episode, seen through `centres` or `emissions`."""

    transitions: Any = field()  # takes the place of the method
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
    """(states, symbols): P(symbol | state). As for any `POMDP`, `blocks` has the sensor by name."""

    def __post_init__(self) -> None:
        n_states, goals = len(self.start), np.asarray(self.goals, bool)
        self.transitions = _Matrices(map(csr_array, self.transitions))
        if any(matrix.shape != (n_states, n_states) for matrix in self.transitions) or goals.shape != (n_states,):
            raise ValueError(f"each transition matrix must be {n_states} by {n_states}, and goals of length {n_states}")
        space, blocks = self._sensor()
        outcomes = [_outcomes(matrix, goals) for matrix in self.transitions]
        actions = spaces.Discrete(len(outcomes))
        POMDP.__init__(self, space, actions, outcomes=outcomes, start=self.start, emissions=blocks, terminal=goals)

    def _sensor(self) -> tuple[Space[Any], dict[str, Block]]:
        if self.emissions is not None:
            return spaces.Discrete(self.emissions.shape[1]), {"categorical": Categorical([self.emissions])}
        if self.centres is None:
            raise ValueError(f"the model needs centres or emissions for its {len(self.start)} states")
        means = np.reshape(self.centres, (len(self.centres), -1))
        covariance = max(self.noise, LEAST_NOISE) ** 2 * np.eye(means.shape[1])
        return spaces.Box(-np.inf, np.inf, means.shape[1:], np.float64), {"gaussian": Gaussian(means, covariance)}


def _outcomes(matrix: csr_array, goals: BoolArray) -> Outcomes:
    """A goal whose row is empty stays as it is."""
    edges, stuck = matrix.tocoo(), np.flatnonzero(goals & (matrix.sum(axis=1) == 0))
    states, targets = np.append(edges.row, stuck), np.append(edges.col, stuck)
    ends = goals[targets]
    return Outcomes(states, targets, 1.0 * (ends & ~goals[states]), ends, np.append(edges.data, np.ones(len(stuck))))


def symbol_emissions(symbols: IntArray, n_symbols: int, noise: float) -> FloatArray:
    """Return the emissions of states that show their own symbol, or with probability `noise` any symbol."""
    emissions = np.full((len(symbols), n_symbols), noise / n_symbols)
    emissions[np.arange(len(symbols)), symbols] += 1 - noise
    return emissions
