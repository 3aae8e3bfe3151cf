"""A guide that finds information: real-time dynamic programming on rounded beliefs (Geffner and Bonet 1998).

Its values start at QMDP's, which are too high, and fall as beliefs are visited. So it tries whatever it has not yet
found wanting, such as a long way round to a sign. Rounding makes them a guide only, and no bound.
"""

import math
from typing import Any, Self

import numpy as np

from tnt_agents.planner.solvers.lookahead import Lookahead, branch, branch_of, mass_of, predict, qmdp_choice
from tnt_agents.planner.solvers.problem import Problem
from tnt_gym._compiled.structs import Struct, array, struct
from tnt_gym._compiled.subroutines import subroutine
from tnt_gym.arrays import IntArray

LEVELS = 8.0
PLACES = 2**16
_ENTRY = np.dtype([("fingerprint", "u8"), ("value", "f8")])


@struct
class Optimism(Struct):
    keys: IntArray = array(np.uint64)
    """A random number for each state."""
    table: Any = array(_ENTRY)

    @classmethod
    def of(cls, problem: Problem, rng: np.random.Generator) -> Self:
        return cls(keys=rng.integers(2**64, size=problem.n_states, dtype=np.uint64), table=np.zeros(PLACES, _ENTRY))


@subroutine
def fingerprint(optimism: Optimism, belief: Any, levels: float) -> np.uint64:
    """Hash the square roots of a belief's shares, rounded to so many levels of the largest."""
    largest, total = 1e-300, np.uint64(0)
    for k in range(len(belief)):
        largest = max(largest, belief[k].weight)
    for k in range(len(belief)):
        level = np.int64(levels * math.sqrt(belief[k].weight / largest) + 0.5)
        total += optimism.keys[np.uint64(belief[k].slot)] * np.uint64(level)
    return total >> np.uint64(16)


@subroutine
def optimistic_action(problem: Problem, optimism: Optimism, ahead: Lookahead, belief: Any) -> int:
    """Return the action that the table rates highest, and store that rating as the belief's value."""
    best, best_value = 0, -np.inf
    for action in range(problem.n_actions):
        value = predict(problem, ahead, belief, action)
        for n in range(branch(problem, ahead, action) if value > best_value else 0):
            shares = branch_of(ahead, n)
            later, key = qmdp_choice(problem, ahead, shares)[1], fingerprint(optimism, shares, LEVELS)
            entry = optimism.table[key % np.uint64(PLACES)]
            if entry.fingerprint == key:
                later = min(later, entry.value * mass_of(shares))
            value += problem.discount * later
        if value > best_value:
            best, best_value = action, value
    key = fingerprint(optimism, belief, LEVELS)
    entry = optimism.table[key % np.uint64(PLACES)]
    entry.fingerprint, entry.value = key, best_value
    return best
