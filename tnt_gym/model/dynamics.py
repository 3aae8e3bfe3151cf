"""A POMDP's outcomes, laid out for drawing them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from tnt_gym._compiled.kernels import IN_PLACE, kernel
from tnt_gym._compiled.structs import Struct, array, struct
from tnt_gym._compiled.subroutines import inline
from tnt_gym.arrays import BoolArray, FloatArray, IntArray
from tnt_gym.model.drawing import Lottery, draw


class Outcomes(NamedTuple):
    """P(next state, reward, ending | state) under one action, as an entry for each case, sorted by state."""

    states: IntArray
    next_states: IntArray
    rewards: FloatArray
    terminated: BoolArray
    probabilities: FloatArray

    @classmethod
    def joined(cls, parts: Iterable["Outcomes"]) -> Self:
        """Return the entries of all the parts, in their order."""
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def select(self, entries: BoolArray | IntArray | slice) -> Self:
        """Return the entries that a mask, an array of indices or a slice picks."""
        return type(self)._make(column[entries] for column in self)

    def matrix(self, n_states: int) -> csr_array:
        """Return the margin P(next state | state)."""
        return csr_array((self.probabilities, (self.states, self.next_states)), shape=(n_states, n_states))


@struct
class Dynamics(Struct):
    n_states: int
    leap: float
    start: Lottery
    outcomes: Lottery
    """A row for each action and state, in that order."""
    next_states: IntArray = array(np.int64)
    rewards: FloatArray = array(np.float64)
    terminated: BoolArray = array(np.bool_)

    @classmethod
    def of(cls, outcomes: Sequence[Outcomes], start: FloatArray, leap: float) -> Self:
        joined = Outcomes.joined(outcomes)
        sizes = np.concatenate([np.bincount(each.states, minlength=len(start)) for each in outcomes])
        return cls(
            n_states=len(start),
            leap=leap,
            start=Lottery.of(np.array([0, len(start)]), start),
            outcomes=Lottery.of(np.append(0, np.cumsum(sizes)), joined.probabilities),
            next_states=joined.next_states,
            rewards=joined.rewards,
            terminated=joined.terminated,
        )


@inline
def first_state(dynamics: Dynamics, u: float) -> int:
    """Return the state in which an episode starts. `u` is uniform on [0, 1)."""
    return draw(dynamics.start, 0, u)


@inline
def transition(dynamics: Dynamics, state: int, action: int, u: float) -> tuple[int, float, bool]:
    """Return the next state, the reward and the ending. A leap gives no reward, and ends nothing."""
    if u < dynamics.leap:
        return min(int(u / dynamics.leap * dynamics.n_states), dynamics.n_states - 1), 0.0, False
    u = (u - dynamics.leap) / (1.0 - dynamics.leap)
    entry = np.uint64(draw(dynamics.outcomes, action * dynamics.n_states + state, u))
    return dynamics.next_states[entry], dynamics.rewards[entry], dynamics.terminated[entry]


@kernel(**IN_PLACE)
def roll_out(
    dynamics: Dynamics, actions: IntArray, u: FloatArray, states: IntArray, starts: BoolArray, max_steps: int = 2**62
) -> None:
    """Fill in the states that `actions` lead to, starting anew after each ending, and after `max_steps`."""
    over, began = True, 0
    for t in range(len(states)):
        starts[t] = over or t - began > max_steps
        if starts[t]:
            states[t], over, began = first_state(dynamics, u[t]), False, t
        else:
            states[t], _, over = transition(dynamics, states[t - 1], actions[t - 1], u[t])
