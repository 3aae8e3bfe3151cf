"""The discounted return that a policy gets in an env of its model."""

import math
from typing import Any

import numpy as np

from tnt_gym.arrays import FloatArray
from tnt_gym.envs.pomdp.vector import POMDPVectorEnv

HORIZONS = 7
"""An episode is cut after `HORIZONS / (1 − discount)` steps, when a reward counts a thousandth."""
COPIES = 200


def play(policy: Any, episodes: int, seed: int) -> FloatArray:
    """Return the discounted returns of at least so many episodes. Each copy of the env plays as many."""
    copies = min(COPIES, episodes)
    each = math.ceil(episodes / copies)
    env = POMDPVectorEnv(copies, model=policy.pomdp, max_steps=math.ceil(HORIZONS / (1.0 - policy.discount)))
    observations, state = env.reset(seed=seed)[0], None
    returns, played, weights = np.zeros((copies, each + 1)), np.zeros(copies, np.int64), np.ones(copies)
    starts = over = np.zeros(copies, bool)
    while played.min() < each:
        actions, state = policy.predict(observations, state, starts, deterministic=True)
        observations, rewards, terminated, truncated, _ = env.step(actions)
        returns[np.arange(copies), played] += weights * rewards
        starts, over = over, terminated | truncated  # a copy's step after an ending is its reset
        weights, played = np.where(starts, 1.0, weights * policy.discount), np.minimum(played + over, each)
    return returns[:, :each].ravel()
