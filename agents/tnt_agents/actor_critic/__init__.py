"""An actor-critic in one small network, trained by the rule of Shibata's paper or by replay."""

from tnt_agents.actor_critic.agent import ActorCritic

__all__ = ["ActorCritic"]
