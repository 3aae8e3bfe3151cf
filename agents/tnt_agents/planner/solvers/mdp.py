"""Values for an agent that sees the state, and the problem restated as regret against that agent."""

from copy import copy
from typing import NamedTuple

import numpy as np

from tnt_agents.planner.solvers.budget import QUANTUM, Budget
from tnt_agents.planner.solvers.problem import Problem, row_of
from tnt_gym._compiled.kernels import IN_PLACE, kernel
from tnt_gym.arrays import FloatArray

TOLERANCE = 1e-9
"""Sweeps end when no value changes by a larger part of itself."""
LARGEST = 1e30
"""Regrets are scaled up to this size, so that single precision still holds those of states far from any reward."""


class Regrets(NamedTuple):
    """A problem whose rewards are Q(s, a) − V(s), which changes no policy's rank (Ng, Harada and Russell 1999).

    Its values are at most 0. They keep their precision however large V is, and their samples vary far less.
    """

    problem: Problem
    blind: FloatArray
    """(actions, states): a lower bound on the value of repeating an action for ever."""
    values: FloatArray
    """V, in the model's own unit."""
    offset: float
    unit: float
    """A policy with the value v from the start has the return `offset + unit * v` in the model."""


def regrets_of(problem: Problem, budget: Budget) -> Regrets:
    worst = np.minimum(problem.rewards.min(axis=1, keepdims=True), 0.0) / (1.0 - problem.discount)
    blind = worst.repeat(problem.n_states, axis=1)
    first = budget.spent
    for action in range(problem.n_actions):
        _iterate(problem, action, action + 1, blind[action], budget, first + 0.1 * (action + 1) / problem.n_actions)
    values = blind.max(axis=0)
    _iterate(problem, 0, problem.n_actions, values, budget, budget.spent + 0.4)
    moves = problem.transitions
    rows = np.arange(problem.rewards.size).repeat(np.diff(moves.bounds))
    later = np.bincount(rows, moves.shares["weight"] * values[moves.shares["slot"]], problem.rewards.size)
    later = later.reshape(blind.shape) + problem.leaps * values.sum()
    rewards, blind = problem.rewards + problem.discount * later - values, blind - values
    unit = max(np.abs(blind).max(), np.abs(rewards).max() / (1.0 - problem.discount), 1e-250) / LARGEST
    shaped = copy(problem)
    shaped.rewards = rewards / unit
    return Regrets(shaped, blind / unit, values, float(problem.start @ values), float(unit))


def _iterate(problem: Problem, first: int, end: int, values: FloatArray, budget: Budget, until: float) -> None:
    change = np.ones(1)
    while True:
        budget.run(_sweep, problem, first, end, values, change)
        if change[0] <= TOLERANCE or budget.spent >= until:
            return


@kernel(**IN_PLACE)
def _sweep(problem: Problem, first: int, end: int, values: FloatArray, change: FloatArray) -> float:
    """Raise V(s) to maxₐ r(s, a) + γ Σⱼ P(j | s, a) V(j), over some of the actions: Gauss-Seidel sweeps, to and fro.

    A loop from a state to itself is summed as a geometric series. `change` gets the last sweep's largest relative one.
    """
    n, discount, work = problem.n_states, problem.discount, 0.0
    while work < QUANTUM and change[0] > TOLERANCE:
        total, largest = 0.0, 0.0
        for state in range(n):
            total += values[state]
        for turn in range(2 * n):
            state, best = turn if turn < n else 2 * n - 1 - turn, -np.inf
            for action in range(first, end):
                later, staying = problem.leaps[state] * total, 0.0
                row = row_of(problem.transitions, action * n + state)
                for k in range(len(row)):
                    staying += row[k].weight if row[k].slot == state else 0.0
                    later += 0.0 if row[k].slot == state else row[k].weight * values[np.uint64(row[k].slot)]
                best = max(best, (problem.rewards[action, state] + discount * later) / (1.0 - discount * staying))
                work += 4 + len(row)
            largest = max(largest, abs(best - values[state]) / (abs(best) + 1e-200))
            values[state] = best
        change[0] = largest
    return work
