"""Episodes on a `Problem`: a true state, and the belief about it."""

from typing import Any

import numpy as np

from tnt_agents.planner.solvers.lookahead import Lookahead, predict
from tnt_agents.planner.solvers.problem import Problem, row_of
from tnt_gym._compiled.subroutines import subroutine
from tnt_gym.arrays import FloatArray
from tnt_gym.model.drawing import draw

LEAST_SHARE = 1e-9
"""A state with a smaller share leaves the belief."""


@subroutine
def uniform(ahead: Lookahead) -> float:
    """Draw from [0, 1), by the linear congruential generator of Knuth's MMIX."""
    ahead.position = ahead.position * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return np.int64(ahead.position >> np.uint64(11)) * 2.0**-53


@subroutine
def _pick(shares: Any, u: float) -> int:
    """Return the slot in whose weight `u` falls, or -1 if it lies past them all."""
    for k in range(len(shares)):
        u -= shares[k].weight
        if u < 0.0:
            return shares[k].slot
    return -1


@subroutine
def _draw_observation(problem: Problem, ahead: Lookahead, state: int, action: int) -> int:
    row = row_of(problem.emissions, problem.first_rows[action] + state)
    observation = _pick(row, uniform(ahead))
    return observation if observation >= 0 else row[0].slot


@subroutine
def _observe(problem: Problem, ahead: Lookahead, prior: FloatArray, leap: float, observation: int, belief: Any) -> int:
    """Fill `belief` with the posterior, and return its size. After an impossible observation, the prior is uniform."""
    row, total, size = row_of(problem.likelihoods, observation), 0.0, 0
    for k in range(len(row)):
        total += (prior[np.uint64(row[k].slot)] + leap) * row[k].weight
    if total < 1e-200:
        leap, total = 1.0, problem.likelihood_sums[observation]
    for k in range(len(row)):
        weight = (prior[np.uint64(row[k].slot)] + leap) * row[k].weight * (1.0 / total)
        if weight > LEAST_SHARE:
            belief[size].slot, belief[size].weight = row[k].slot, weight
            size += 1
    ahead.work += 50 + 2 * len(row)
    return size


@subroutine
def begin(problem: Problem, ahead: Lookahead, belief: Any) -> tuple[int, int]:
    """Start an episode. Return its state, and the size of the belief after the first observation."""
    state = draw(problem.first_states, 0, uniform(ahead))
    observation = _draw_observation(problem, ahead, state, problem.n_actions)
    return state, _observe(problem, ahead, problem.start, 0.0, observation, belief)


@subroutine
def step(problem: Problem, ahead: Lookahead, state: int, belief: Any, action: int, after: Any) -> tuple[int, int]:
    """Return the next state and the size of the belief `after` it, which is 0 if the episode ends."""
    u = uniform(ahead) - problem.leaps[state] * problem.n_states
    if u < 0.0:
        state = int(uniform(ahead) * problem.n_states)
    else:
        state = _pick(row_of(problem.transitions, action * problem.n_states + state), u)
    if state < 0:
        return state, 0
    predict(problem, ahead, belief, action)
    observation = _draw_observation(problem, ahead, state, action)
    return state, _observe(problem, ahead, ahead.prior, ahead.leap, observation, after)
