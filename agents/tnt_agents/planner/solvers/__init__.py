"""Policies for a known `POMDP`."""

from tnt_agents.planner.solvers.budget import Budget
from tnt_agents.planner.solvers.policy import Policy
from tnt_agents.planner.solvers.solving import SOLVERS, solve, solve_within

__all__ = ["SOLVERS", "Budget", "Policy", "solve", "solve_within"]
