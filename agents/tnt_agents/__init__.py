"""Agents with the calls of Stable-Baselines3: `learn`, `predict`, `save` and `load`. And a solver of POMDPs."""

from typing import TYPE_CHECKING

from tnt_gym.lazy import lazy_names

if TYPE_CHECKING:
    from tnt_agents.actor_critic import ActorCritic
    from tnt_agents.planner import BeliefPlanner
    from tnt_agents.planner.solvers import solve

__all__ = ["ActorCritic", "BeliefPlanner", "solve"]

__getattr__ = lazy_names(
    __name__, {"ActorCritic": "actor_critic", "BeliefPlanner": "planner", "solve": "planner.solvers"}
)
