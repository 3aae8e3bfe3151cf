"""A random walk in any env, as a recording."""

from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np

from tnt_gym.experiments.one_env import random_actions
from tnt_gym.model.recording import Recording


def record_walk(env: gym.Env[Any, Any], steps: int, seed: int) -> Recording:
    """Take so many random steps. Each episode ends with its final observation, whose action means nothing."""
    draws, observation, start, rows = random_actions(env.action_space, seed), env.reset(seed=seed)[0], True, []
    for step in range(steps):
        seen, action = deepcopy(observation), next(draws)  # an env may reuse its buffers
        observation, reward, terminated, truncated, _ = env.step(action)
        rows.append((seen, action, start, float(reward), bool(terminated)))
        if start := bool(terminated or truncated or step == steps - 1):
            rows.append((deepcopy(observation), action, False, 0.0, False))
            observation = env.reset()[0]
    observations, actions, *others = map(list, zip(*rows, strict=True))
    spaces: dict[str, Any] = {"observation_space": env.observation_space, "action_space": env.action_space}
    return Recording(observations, actions, *map(np.array, others), **spaces)
