"""The step limit that an env keeps by itself, in the terms of Gymnasium's `max_episode_steps`.

As under `TimeLimit`, the last step allowed is truncated even if it also terminates the episode.
"""

from dataclasses import replace

import gymnasium as gym
from gymnasium.core import ActType, ObsType
from gymnasium.envs.registration import EnvSpec

from tnt_gym.checks import whole_number

NO_LIMIT = 2**62


class TimeLimitedEnv(gym.Env[ObsType, ActType]):
    """An env whose `step` truncates after `_max_steps`, which spares it a wrapper. Its spec tells the limit."""

    _max_steps = NO_LIMIT
    _spec: EnvSpec | None = None

    @property
    def max_steps(self) -> int | None:
        return None if self._max_steps == NO_LIMIT else self._max_steps

    @property
    def spec(self) -> EnvSpec | None:
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        self._spec = spec and replace(spec, max_episode_steps=self.max_steps)  # `gym.make` gives one with no limit


def shortened(max_steps: int, max_episode_steps: int | None) -> int:
    """Return a vector env's limit, given the argument of `gym.make_vec`: as in `gym.make`, it can only shorten it."""
    if max_episode_steps in (None, -1):
        return max_steps
    return min(max_steps, whole_number("max_episode_steps", max_episode_steps, 1))
