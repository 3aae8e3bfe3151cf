"""What the vector forms of the envs with numbered states share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, iterate
from numpy.typing import NDArray

from tnt_gym.arrays import IntArray
from tnt_gym.checks import whole_number
from tnt_gym.encoding.containers import unmasked
from tnt_gym.envs.dice import Dice
from tnt_gym.envs.time_limit import NO_LIMIT, shortened


class FiniteVectorEnv(VectorEnv[Any, Any, Any], ABC):
    """`num_envs` agents in the same world. A copy whose episode has ended restarts on its next step."""

    metadata = {"render_modes": ["rgb_array"], "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012
    single_env: ClassVar[Callable[..., Any]]

    def __init__(
        self,
        num_envs: int = 1,
        render_mode: str | None = None,
        *,
        max_episode_steps: int | None = None,
        **settings: Any,
    ) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise ValueError(f"a vector env renders as one of {self.metadata['render_modes']}, not {render_mode!r}")
        self.num_envs = whole_number("num_envs", num_envs, 1)
        self.render_mode = render_mode
        self._world = world = type(self).single_env(render_mode=render_mode, **settings)
        self.metadata = {**world.metadata, **self.metadata}
        self.single_observation_space, self.single_action_space = world.observation_space, world.action_space
        self.observation_space = batch_space(world.observation_space, self.num_envs)
        self.action_space = batch_space(world.action_space, self.num_envs)
        self._max_steps = shortened(world.max_steps or NO_LIMIT, max_episode_steps)
        self._state = np.zeros((2, self.num_envs), np.int64)  # states, and steps taken
        self._everyone = np.ones(self.num_envs, bool)
        self._readings: NDArray[Any] | None = None
        self._dice_source: np.random.Generator | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Restart every copy, or those in `options["reset_mask"]`."""
        mask = self._reset_mask(options) if options else self._everyone
        super().reset(seed=seed)
        if self._dice_source is not self.np_random:
            self._move_dice, self._sensor_dice = Dice(self.np_random), Dice(self.np_random)
            self._dice_source = self.np_random
        n = int(np.count_nonzero(mask))
        ended = np.zeros((2, n), np.int64)
        ended[1] = self._max_steps  # so that the next step restarts them
        readings = self._advance(ended, np.zeros(n, np.int64))[0]
        if self._readings is None or n == self.num_envs:
            self._state[:], self._readings = ended, readings
        else:
            self._readings = self._readings.copy()
            self._state[:, mask], self._readings[mask] = ended, readings
        return self._observed(self._readings), {"state": self._state[0].copy(), "_state": mask.copy()}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if self._readings is None:
            raise gym.error.ResetNeeded("call reset() before step()")
        readings, rewards, terminated, truncated = self._advance(self._state, self._codes(actions))
        self._readings = readings
        info = {"state": self._state[0].copy(), "_state": self._everyone.copy()}
        return self._observed(readings), rewards, terminated, truncated, info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        if self._readings is None:
            raise gym.error.ResetNeeded("call reset() before render()")
        observations = iterate(self.observation_space, self._observed(self._readings))
        return tuple(map(self._world.draw, self._state[0].tolist(), observations))

    @abstractmethod
    def _advance(self, state: IntArray, codes: IntArray) -> tuple[Any, Any, Any, Any]:
        """Step or restart the copies in `state`. Return the sensor's readings, rewards, terminations and truncations.

        For a code out of range, raise `ValueError` and change nothing.
        """

    def _observed(self, readings: NDArray[Any]) -> Any:
        """Return the sensor's readings as a batch of observations."""
        return readings

    def _codes(self, actions: Any) -> IntArray:
        codes = actions if type(actions) is np.ndarray else np.asarray(unmasked("actions", actions, 1))
        if codes.shape != (self.num_envs,) or codes.dtype.kind not in "iu":
            raise ValueError(f"actions must be {self.num_envs} whole numbers, not {codes.dtype} of shape {codes.shape}")
        return codes.astype(np.int64)

    def _reset_mask(self, options: dict[str, Any]) -> NDArray[np.bool_]:
        if set(options) != {"reset_mask"}:
            raise ValueError(f"the only reset option is 'reset_mask', not {list(options)}")
        mask = np.asarray(unmasked("reset_mask", options["reset_mask"], 1))
        if mask.dtype != bool or mask.shape != (self.num_envs,):
            raise ValueError(f"reset_mask must be {self.num_envs} booleans")
        if self._readings is None and not mask.all():
            raise gym.error.ResetNeeded("the first reset must include every copy")
        return mask
