"""Play one episode in each copy of a vector env."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import VectorEnv

from tnt_gym.arrays import BoolArray, FloatArray, IntArray

Policy = Callable[[Any, Any], tuple[Any, Any]]
"""(a batch of observations, its state or None at the start of the episodes) -> (actions, state)"""


class Episodes(NamedTuple):
    """By copy. `finished` marks those that terminated before the time limit, and `won` those that did with a reward."""

    returns: FloatArray
    lengths: IntArray
    finished: BoolArray
    won: BoolArray


def first_episodes(policy: Policy, envs: VectorEnv[Any, Any, Any], seed: int, discount: float = 1.0) -> Episodes:
    """Every policy meets the same random draws, which are not those of training."""
    observations, _ = envs.reset(seed=1_000_000 * (seed + 1))
    playing, weight, state = np.ones(envs.num_envs, bool), 1.0, None
    returns, lengths, finished, won = (np.zeros(envs.num_envs, kind) for kind in (float, np.int64, bool, bool))
    while playing.any():
        actions, state = policy(observations, state)
        observations, rewards, terminated, truncated, _ = envs.step(actions)
        returns += weight * rewards * playing
        lengths += playing
        finished |= playing & terminated
        won |= playing & terminated & (rewards > 0)
        playing &= ~(terminated | truncated)
        weight *= discount
    return Episodes(returns, lengths, finished, won)


def best_actions(agent: Any) -> Policy:
    """Return the deterministic policy of one of our agents, which start afresh when `state` is None."""
    return lambda observations, state: agent.predict(observations, state, deterministic=True)
