"""Sensor noise as a share of each signal's standard deviation."""

from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np

from tnt_gym.arrays import FloatArray

SPREAD_STEPS = 20_000


@cache
def spread(env_id: str) -> FloatArray:
    """Return the standard deviation of each number that the env shows, under random actions."""
    env = gym.make(env_id, disable_env_checker=True)
    env.action_space.seed(0)
    observations = [env.reset(seed=0)[0]]
    while len(observations) < SPREAD_STEPS:
        observation, _, terminated, truncated, _ = env.step(env.action_space.sample())
        observations += [observation, env.reset()[0]] if terminated or truncated else [observation]
    return np.std(observations, axis=0, dtype=float)


class Noisy(gym.ObservationWrapper[Any, Any, Any]):
    """Adds normal noise of these standard deviations. It keeps the last observation `clean` and as `shown`."""

    def __init__(self, env: gym.Env[Any, Any], deviations: FloatArray) -> None:
        super().__init__(env)
        self._deviations = deviations
        if deviations.any():
            self.observation_space = gym.spaces.Box(-np.inf, np.inf, deviations.shape, np.float32)

    def observation(self, observation: Any) -> Any:
        noise = self._deviations * self.np_random.standard_normal(len(observation))
        self.clean, self.shown = observation, (observation + noise).astype(np.float32)
        return self.shown
