"""One step ahead of a belief, for all observations at once."""

from typing import Any, Self

import numpy as np

from tnt_agents.planner.solvers.problem import Problem, row_of
from tnt_agents.planner.solvers.vectors import Vectors, best_vector
from tnt_gym._compiled.structs import Struct, array, struct
from tnt_gym._compiled.subroutines import inline, subroutine
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.inference.network import SHARE


@struct
class Lookahead(Struct):
    """Working memory."""

    work: float
    position: np.uint64
    """In the stream of random numbers."""
    leap: float
    prior: FloatArray = array(np.float64)
    """After `predict`, the chance that the episode goes on in state s is `prior[s] + leap`."""
    n_reached: int
    reached: IntArray = array(np.int64)
    observations: IntArray = array(np.int64)
    """After `branch`, those that are possible without a leap."""
    bounds: IntArray = array(np.int64)
    shares: Any = array(SHARE)
    places: IntArray = array(np.int64)
    """Per observation; all zero between uses."""
    scores: FloatArray = array(np.float32)

    @classmethod
    def of(cls, problem: Problem, rng: np.random.Generator) -> Self:
        n, n_observations = problem.n_states, len(problem.likelihood_sums)
        return cls(
            position=int(rng.integers(2**63)),
            prior=np.zeros(n),
            reached=np.zeros(n + 1, np.int64),
            observations=np.zeros(n_observations + 1, np.int64),
            bounds=np.zeros(n_observations + 1, np.int64),
            shares=np.zeros(np.diff(problem.emissions.bounds[::n]).max(), SHARE),
            places=np.zeros(n_observations, np.int64),
        )


@subroutine
def predict(problem: Problem, ahead: Lookahead, belief: Any, action: int) -> float:
    """Set prior[j] = Σᵢ belief[i] · P(j, no ending | i, action), and return the mean reward."""
    for k in range(ahead.n_reached):
        ahead.prior[ahead.reached[k]] = 0.0
    reward, leap, n_reached, work = 0.0, 0.0, 0, 10
    for k in range(len(belief)):
        state, weight = belief[k].slot, belief[k].weight
        reward += weight * problem.rewards[action, state]
        leap += weight * problem.leaps[state]
        row = row_of(problem.transitions, action * problem.n_states + state)
        for n in range(len(row)):
            before = ahead.prior[np.uint64(row[n].slot)]
            ahead.prior[np.uint64(row[n].slot)] = before + weight * row[n].weight + 1e-300
            ahead.reached[np.uint64(n_reached)] = row[n].slot
            n_reached += before == 0.0
        work += 4 + len(row)
    ahead.leap, ahead.n_reached = leap, n_reached
    ahead.work += work
    return reward


@subroutine
def branch(problem: Problem, ahead: Lookahead, action: int) -> int:
    """Split the prior by observation, and return the number of branches. `branch_of` gives each."""
    places, count, total = ahead.places, 0, 0
    for k in range(ahead.n_reached):
        row = row_of(problem.emissions, problem.first_rows[action] + ahead.reached[k])
        for n in range(len(row)):
            ahead.observations[np.uint64(count)] = row[n].slot
            count += places[np.uint64(row[n].slot)] == 0
            places[np.uint64(row[n].slot)] += 1
    for n in range(count):
        places[ahead.observations[n]], total = total, total + places[ahead.observations[n]]
        ahead.bounds[n + 1] = total
    for k in range(ahead.n_reached):
        state = ahead.reached[k]
        row, prior = row_of(problem.emissions, problem.first_rows[action] + state), ahead.prior[state]
        for n in range(len(row)):
            share = ahead.shares[np.uint64(places[np.uint64(row[n].slot)])]
            share.slot, share.weight = state, prior * row[n].weight
            places[np.uint64(row[n].slot)] += 1
    for n in range(count):
        places[ahead.observations[n]] = 0
    ahead.work += 10 + 4 * ahead.n_reached + 3 * total
    return count


@inline
def branch_of(ahead: Lookahead, n: int) -> Any:
    """Return P(state, `ahead.observations[n]`), without leaps."""
    return ahead.shares[ahead.bounds[n] : ahead.bounds[n + 1]]


@inline
def mass_of(shares: Any) -> float:
    total = 0.0
    for k in range(len(shares)):
        total += shares[k].weight
    return total


@subroutine
def best_at(vectors: Vectors, ahead: Lookahead, belief: Any) -> int:
    """Return `best_vector`, and count its work."""
    ahead.work += 25 + 2 * len(belief) + vectors.count * (len(belief) + 4) / 24
    return best_vector(vectors, belief, ahead.scores)


@subroutine
def qmdp_choice(problem: Problem, ahead: Lookahead, belief: Any) -> tuple[int, float]:
    """Return the action with the highest mean reward, and that mean. For regrets it bounds the belief's value above."""
    best, best_value = 0, -np.inf
    for action in range(problem.n_actions):
        value = 0.0
        for k in range(len(belief)):
            value += belief[k].weight * problem.rewards[action, np.uint64(belief[k].slot)]
        if value > best_value:
            best, best_value = action, value
    ahead.work += 10 + (problem.n_actions + 4) * len(belief)
    return best, best_value
