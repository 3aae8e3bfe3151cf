"""Simulated runs, whose beliefs are the points of point-based value iteration. Several guides take turns."""

import math
from typing import Any, Self

import numpy as np

from tnt_agents.planner.solvers.lookahead import Lookahead, mass_of, qmdp_choice
from tnt_agents.planner.solvers.optimism import Optimism, fingerprint, optimistic_action
from tnt_agents.planner.solvers.problem import Problem, Rows, row_dot, row_of
from tnt_agents.planner.solvers.simulation import begin, step, uniform
from tnt_gym._compiled.structs import Struct, array, struct
from tnt_gym._compiled.subroutines import subroutine
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.inference.network import SHARE

OWN, SEEING, OPTIMISTIC, TOURING, QMDP = range(5)
"""The policy so far; one that sees the state (FSVI); `optimism`; a tour of the states and then SEEING; QMDP."""
GUIDES = (OWN, SEEING, OPTIMISTIC, TOURING, OWN, QMDP)
SLIPS = 0.1
"""The share of random actions under SEEING."""
LEAST_GAP = 0.01
"""A run ends where the discounted gap between the bounds is this part of that at its start (as in HSVI)."""
MOST_REPEATS = 3
"""A run ends once it has come back to an earlier belief more often."""
MOST_STEPS, MOST_SHARES = 4096, 2**20
_FINE = 1000.0  # levels on which two beliefs must agree to be the same


@struct
class Run(Struct):
    number: int
    guide: int
    state: int
    length: int
    over: bool
    """Whether it has ended, and is being backed up."""
    beliefs: Rows
    least_gap: float
    n_repeats: int
    visits: IntArray = array(np.int64)
    """By a belief's fingerprint: the last run that came there."""
    tour_length: int
    staleness: FloatArray = array(np.float64)
    """Per state: grows with the visits of tours, there and nearby."""
    optimism: Optimism

    @classmethod
    def of(cls, problem: Problem, rng: np.random.Generator) -> Self:
        room = min(MOST_STEPS * problem.n_states, MOST_SHARES + 8 * problem.n_states)
        return cls(
            beliefs=Rows(bounds=np.zeros(MOST_STEPS + 1, np.int64), shares=np.zeros(room, SHARE)),
            visits=np.zeros(16 * MOST_STEPS, np.int64),
            staleness=np.zeros(problem.n_states),
            optimism=Optimism.of(problem, rng),
        )


@subroutine
def start_run(problem: Problem, ahead: Lookahead, run: Run) -> None:
    """The length of a tour is log-uniform, up to twice the horizon."""
    run.state, run.beliefs.bounds[1] = begin(problem, ahead, run.beliefs.shares)
    run.guide = GUIDES[run.number % len(GUIDES)]
    run.number, run.length, run.n_repeats, run.tour_length, run.over = run.number + 1, 1, 0, 0, False
    if run.guide == TOURING:
        run.tour_length = 1 + int(math.pow(2.0 / (1.0 - problem.discount), uniform(ahead)))


@subroutine
def extend_run(problem: Problem, ahead: Lookahead, run: Run, belief: Any, own_action: int, lower: float) -> bool:
    """Take a step from the run's last belief, whose value is at least `lower`. Return False if the run ends instead."""
    action, upper = qmdp_choice(problem, ahead, belief)
    run.least_gap = LEAST_GAP * (upper - lower) if run.length == 1 else run.least_gap / problem.discount
    place = fingerprint(run.optimism, belief, _FINE) % np.uint64(len(run.visits))
    run.n_repeats += run.visits[place] == run.number
    run.visits[place], touring, end = run.number, run.length <= run.tour_length, run.beliefs.bounds[run.length]
    if run.length == MOST_STEPS or end + problem.n_states > len(run.beliefs.shares):
        return False
    if run.n_repeats > MOST_REPEATS or (upper - lower <= run.least_gap and not touring):
        return False
    if touring:
        action = _freshest_action(problem, ahead, run.staleness, run.state)
    elif run.guide == OWN:
        action = own_action
    elif run.guide == OPTIMISTIC:
        action = optimistic_action(problem, run.optimism, ahead, belief)
    elif run.guide == SEEING and uniform(ahead) < SLIPS:
        action = int(uniform(ahead) * problem.n_actions)
    elif run.guide != QMDP:
        for other in range(problem.n_actions):
            action = other if problem.rewards[other, run.state] > problem.rewards[action, run.state] else action
    run.state, size = step(problem, ahead, run.state, belief, action, run.beliefs.shares[end:])
    run.beliefs.bounds[run.length + 1] = end + size
    run.length += size > 0
    return size > 0


@subroutine
def _freshest_action(problem: Problem, ahead: Lookahead, staleness: FloatArray, state: int) -> int:
    """Head for the states that tours have neglected, by learning real-time A* (Korf 1990), and avoid endings."""
    best, lowest = 0, np.inf
    for action in range(problem.n_actions):
        row = action * problem.n_states + state
        ending = 1.0 - mass_of(row_of(problem.transitions, row))
        value = row_dot(problem.transitions, row, staleness) + ending * (staleness[state] + 2.0) + 0.5 * uniform(ahead)
        if value < lowest:
            best, lowest = action, value
    staleness[state] = max(staleness[state], lowest) + 1.0
    return best
