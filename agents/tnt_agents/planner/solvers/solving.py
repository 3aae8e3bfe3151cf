"""Give each solver its turn, and keep the policy with the best lower bound."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from tnt_agents.planner.solvers.budget import Budget
from tnt_agents.planner.solvers.mdp import Regrets, regrets_of
from tnt_agents.planner.solvers.plans import Solution
from tnt_agents.planner.solvers.point_based import point_based
from tnt_agents.planner.solvers.policy import Policy
from tnt_agents.planner.solvers.problem import problem_of
from tnt_agents.planner.solvers.qmdp import qmdp
from tnt_gym.checks import real_number
from tnt_gym.model.pomdp import POMDP

Solver = Callable[[Regrets, Budget, np.random.Generator, float], Solution]
"""The last argument is the value to beat: a solver may stop once it knows that it cannot."""
SOLVERS: Mapping[str, Solver] = {"point-based": point_based, "qmdp": qmdp}
WORK = 1e9
"""Takes up to about a second."""
TIE = 1e-4
"""A later solver must do better by this part of the value."""


def solve(pomdp: POMDP, *, discount: float | None = None, seconds: float | None = None) -> Policy:
    """Return a policy for a known model, by point-based value iteration or by QMDP if that is better.

    Args:
        discount: Below 1. By default the model's own.
        seconds: The CPU time to take, without compiling, unless the search converges sooner. By default a fixed
            amount of work is done, which takes up to about a second and gives the same policy each time.
    """
    if seconds is not None:
        seconds = real_number("seconds", seconds, 1e-6, 1e9)
    return solve_within(pomdp, discount, Budget(work=WORK, seconds=seconds))


def solve_within(
    pomdp: POMDP, discount: float | None, budget: Budget, solvers: Mapping[str, Solver] = SOLVERS
) -> Policy:
    """Like `solve`, for any budget and solvers."""
    if not isinstance(pomdp, POMDP):
        raise ValueError(f"pomdp must be a POMDP, such as a learner's snapshot(), not {type(pomdp).__name__}")
    discount = pomdp.discount if discount is None else real_number("discount", discount, 0, 1)
    if discount is None or discount == 1.0:
        cause = "the model has no discount" if discount is None else "the discount is 1"
        raise ValueError(f"{cause}, and solving needs one below 1: pass one, such as discount=0.99")
    rng = np.random.default_rng(0)
    regrets = regrets_of(problem_of(pomdp, discount, budget, rng), budget)
    policies, to_beat = list[Policy](), -math.inf
    for name, solver in solvers.items():
        solution = solver(regrets, budget, rng, to_beat)
        if not policies or solution.merit > to_beat:
            value = regrets.offset + regrets.unit * solution.value
            policies.append(Policy(pomdp, regrets, value, name, solution))
            to_beat = solution.merit + TIE * abs(value) / regrets.unit
    return policies[-1]
