"""The point-based backup: the best plan for one belief, made of an action and the plans so far."""

from typing import Any

import numpy as np

from tnt_agents.planner.solvers.lookahead import Lookahead, best_at, branch, branch_of, mass_of, predict
from tnt_agents.planner.solvers.plans import ROUNDING, Plans, mean_of
from tnt_agents.planner.solvers.problem import Problem, Rows, row_dot, row_of
from tnt_agents.planner.solvers.vectors import Vectors
from tnt_gym._compiled.structs import Struct, array, struct
from tnt_gym._compiled.subroutines import subroutine
from tnt_gym.arrays import FloatArray, IntArray


@struct
class LowerBound(Struct):
    plans: Plans
    vectors: Vectors
    tolerance: float
    """A new plan must raise its belief's value by this part."""
    n_backups: int
    witnesses: Rows
    """Per vector: the belief for which it was made."""
    used: IntArray = array(np.int64)
    """Per vector: `n_backups` when a backup last chose it."""
    listed: IntArray = array(np.int64)
    """Per vector: `n_backups` when it was last listed as a successor."""
    fallbacks: IntArray = array(np.int64)
    """Per observation: the vector that follows it where it is unexpected."""
    following: IntArray = array(np.int64)
    """Per observation: the vector that follows it in the new plan."""
    choices: IntArray = array(np.int64, 3)
    """For the best action so far, and for the one being tried: rows of (observation, vector)."""
    later: FloatArray = array(np.float64)


@subroutine
def back_up(problem: Problem, ahead: Lookahead, bound: LowerBound, belief: Any) -> None:
    """Find maxₐ r(b, a) + γ Σₒ max over α of Σⱼ P(j, o | b, a) · α(j), and keep that plan if it gains."""
    vectors, choices = bound.vectors, bound.choices
    bound.n_backups += 1
    best, best_value, n_best, spare = 0, -np.inf, 0, 0
    for action in range(problem.n_actions):
        value = predict(problem, ahead, belief, action)
        count = branch(problem, ahead, action) if value > best_value else 0  # regret only adds up
        for n in range(count):
            shares, observation = branch_of(ahead, n), ahead.observations[n]
            vector = bound.fallbacks[observation]
            if mass_of(shares) > ahead.leap * problem.likelihood_sums[observation]:
                vector = best_at(vectors, ahead, shares)
            choices[spare, n, 0], choices[spare, n, 1] = observation, vector
            value += problem.discount * mean_of(bound.plans, vectors.plans[vector], shares)
            if value <= best_value:
                break
        if value > best_value:
            best, best_value, n_best, spare = action, value, count, 1 - spare
    for observation in range(problem.observation_ranges[best, 0], problem.observation_ranges[best, 1]):
        bound.following[observation] = bound.fallbacks[observation]
    for n in range(n_best):
        vector = choices[1 - spare, n, 1]
        bound.following[choices[1 - spare, n, 0]], bound.used[vector] = vector, bound.n_backups
    holder = best_at(vectors, ahead, belief)
    needed = mean_of(bound.plans, vectors.plans[holder], belief)
    needed += bound.tolerance * abs(needed)
    if best_value > needed and _draft(problem, ahead, bound, best, belief) > needed:
        _adopt(problem, ahead, bound, best, belief)
    else:
        bound.used[holder] = bound.n_backups


@subroutine
def _draft(problem: Problem, ahead: Lookahead, bound: LowerBound, action: int, belief: Any) -> float:
    """Write α(s) = r(s, a) + γ Σⱼ P(j | s, a) Σₒ P(o | j, a) · followingₒ(j) past the last plan. Return its mean."""
    plans, later, n, first_row, total = bound.plans, bound.later, problem.n_states, problem.first_rows[action], 0.0
    for state in range(n):
        row, value = row_of(problem.emissions, first_row + state), 0.0
        for k in range(len(row)):
            plan = bound.vectors.plans[np.uint64(bound.following[np.uint64(row[k].slot)])]
            value += row[k].weight * plans.values[np.uint64(plan), state]
        later[state], total = value, total + value
    for state in range(n):
        value = row_dot(problem.transitions, action * n + state, later) + problem.leaps[state] * total
        value = problem.rewards[action, state] + problem.discount * value
        plans.values[plans.count, state] = value - abs(value) * ROUNDING
    ahead.work += 4 * n + problem.emissions.bounds[first_row + n] - problem.emissions.bounds[first_row]
    ahead.work += problem.transitions.bounds[action * n + n] - problem.transitions.bounds[action * n]
    return mean_of(plans, plans.count, belief)


@subroutine
def _adopt(problem: Problem, ahead: Lookahead, bound: LowerBound, action: int, belief: Any) -> None:
    """Make the draft a plan, and one of the vectors."""
    plans, vectors, witnesses = bound.plans, bound.vectors, bound.witnesses
    plan, new, end = plans.count, vectors.count, plans.bounds[plans.count]
    for observation in range(problem.observation_ranges[action, 0], problem.observation_ranges[action, 1]):
        vector = bound.following[observation]
        if bound.listed[vector] != bound.n_backups:
            bound.listed[vector], plans.successors[end] = bound.n_backups, vectors.plans[vector]
            end += 1
    plans.actions[plan], plans.bounds[plan + 1], plans.count = action, end, plan + 1
    for state in range(problem.n_states):
        vectors.values[state, new] = plans.values[plan, state]
    for k in range(len(belief)):
        witnesses.shares[witnesses.bounds[new] + k] = belief[k]
    witnesses.bounds[new + 1] = witnesses.bounds[new] + len(belief)
    vectors.plans[new], vectors.count = plan, new + 1
    ahead.work += 6 * problem.n_states
