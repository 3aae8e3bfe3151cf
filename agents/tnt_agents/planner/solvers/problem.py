"""A POMDP as the solvers read it: sparse, with finitely many observations, and with no state after an ending."""

from typing import Any, Self

import numpy as np
from scipy.sparse import block_diag, csr_array, vstack

from tnt_agents.planner.solvers.budget import Budget
from tnt_agents.planner.solvers.observations import observation_matrix
from tnt_gym._compiled.structs import Struct, array, struct
from tnt_gym._compiled.subroutines import inline
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.inference.exact import ExactFilter
from tnt_gym.inference.network import SHARE, Network
from tnt_gym.model.drawing import Lottery
from tnt_gym.model.pomdp import POMDP


@struct
class Rows(Struct):
    """Sparse rows, each laid out like a belief."""

    bounds: IntArray = array(np.int64)
    shares: Any = array(SHARE)

    @classmethod
    def of(cls, matrix: Any) -> Self:
        matrix = csr_array(matrix, copy=True)
        matrix.eliminate_zeros()
        shares = np.empty(matrix.nnz, SHARE)
        shares["slot"], shares["weight"] = matrix.indices, matrix.data
        return cls(bounds=matrix.indptr.astype(np.int64), shares=shares)


@inline
def row_of(rows: Rows, row: int) -> Any:
    return rows.shares[rows.bounds[np.uint64(row)] : rows.bounds[np.uint64(row + 1)]]


@inline
def row_dot(rows: Rows, row: int, values: FloatArray) -> float:
    total = 0.0
    for place in range(np.uint64(rows.bounds[np.uint64(row)]), np.uint64(rows.bounds[np.uint64(row + 1)])):
        total += rows.shares[place].weight * values[np.uint64(rows.shares[place].slot)]
    return total


@struct
class Problem(Struct):
    n_states: int
    n_actions: int
    discount: float
    start: FloatArray = array(np.float64)
    first_states: Lottery
    first_beliefs: Rows
    """For each observation that can begin an episode: P(state, that observation)."""
    rewards: FloatArray = array(np.float64, 2)
    """(actions, states)"""
    leaps: FloatArray = array(np.float64)
    """Per state: the chance of a leap from it to a given state."""
    transitions: Rows
    """For each action and state: the chance of each next state, without a leap or an ending."""
    emissions: Rows
    """P(observation | state). Where the action matters, each action has its own rows and its own observations."""
    first_rows: IntArray = array(np.int64)
    """For each action, and last for an episode's start: the row of state 0 in `emissions`."""
    observation_ranges: IntArray = array(np.int64, 2)
    """For the same: its first observation, and the one past its last."""
    likelihoods: Rows
    """The same entries, with a row for each observation."""
    likelihood_sums: FloatArray = array(np.float64)


def network_of(pomdp: POMDP) -> Network:
    """Return the filter's tables for steps that are known not to have ended the episode."""
    return ExactFilter(pomdp).going_on()


def problem_of(pomdp: POMDP, discount: float, budget: Budget, rng: np.random.Generator) -> Problem:
    """An episode that is in a terminal state is over, however it came there."""
    n, n_actions, live = pomdp.n_states, pomdp.actions.n, ~pomdp.terminal
    going_on = []
    for each in map(pomdp.outcomes_by_code, range(n_actions)):
        kept = live[each.states] & ~each.terminated
        going_on.append(each.select(kept).matrix(n))
    if "categorical" in pomdp.blocks:
        matrices = pomdp.blocks["categorical"].probabilities
    else:
        matrices = [observation_matrix(pomdp, network_of(pomdp), budget, rng)]
    likelihoods = vstack([matrix.T for matrix in matrices], format="csr")
    firsts = csr_array(matrices[-1].T * pomdp.start)
    matrix_of = np.minimum(np.arange(n_actions + 1, dtype=np.int64), len(matrices) - 1)
    return Problem(
        n_states=n,
        n_actions=n_actions,
        discount=discount,
        start=np.array(pomdp.start),
        first_states=Lottery.of(np.array([0, n]), pomdp.start),
        first_beliefs=Rows.of(firsts[np.flatnonzero(firsts.sum(axis=1))]),
        rewards=(1.0 - pomdp.leap) * live * pomdp.rewards,
        leaps=live * pomdp.leap / n,
        transitions=Rows.of((1.0 - pomdp.leap) * vstack(going_on)),
        emissions=Rows.of(block_diag(matrices)),
        first_rows=n * matrix_of,
        observation_ranges=matrices[0].shape[1] * np.column_stack((matrix_of, matrix_of + 1)),
        likelihoods=Rows.of(likelihoods),
        likelihood_sums=likelihoods.sum(axis=1),
    )
