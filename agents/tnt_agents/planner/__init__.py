"""Planning on a learned map."""

from tnt_agents.planner.agent import BeliefPlanner

__all__ = ["BeliefPlanner"]
