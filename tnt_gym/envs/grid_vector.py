"""Many copies of a grid world, stepped by one compiled loop."""

from collections.abc import Callable
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from tnt_gym.checks import whole_number
from tnt_gym.envs.dice import Dice
from tnt_gym.envs.grid import GridEnv
from tnt_gym.envs.layout import Layout
from tnt_gym.envs.rules import step_copies
from tnt_gym.envs.time_limit import shortened


class GridVectorEnv(VectorEnv[Any, Any, Any]):
    """`num_envs` agents in the same world. A copy whose episode has ended restarts on its next step."""

    metadata = {  # noqa: RUF012
        **GridEnv.metadata,
        "render_modes": ["rgb_array", "ansi"],
        "autoreset_mode": AutoresetMode.NEXT_STEP,
    }
    single_env: ClassVar[Callable[..., GridEnv]]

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
        tables = world.tables()
        self._tables = (*tables[:-1], shortened(tables[-1], max_episode_steps))
        self._state = np.zeros((2, self.num_envs), np.int64)  # cells, and steps taken
        self._everyone = np.ones(self.num_envs, bool)
        self._observations: NDArray[Any] | None = None
        self._dice_source: np.random.Generator | None = None

    @property
    def layout(self) -> Layout:
        return self._world.layout

    @property
    def noise(self) -> float:
        """The noise of every copy's sensor. It can be set at any time."""
        return self._world.noise

    @noise.setter
    def noise(self, noise: float) -> None:
        self._world.noise = noise

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Restart every copy, or those in `options["reset_mask"]`."""
        mask = self._reset_mask(options) if options else self._everyone
        super().reset(seed=seed)
        if self._dice_source is not self.np_random:
            self._dice_source = self.np_random
            self._move_dice, self._sensor_dice = Dice(self.np_random), Dice(self.np_random)
        n = int(np.count_nonzero(mask))
        ended = np.zeros((2, n), np.int64)
        ended[1] = self._tables[-1]  # at the step limit, so that the next step restarts them
        step_copies(self._tables, ended, np.zeros(n, np.int64), self._move_dice.uniform(n), np.empty((2, n), bool))
        observations = self._world.sense_all(ended[0], self._sensor_dice)
        if self._observations is None or n == self.num_envs:
            self._state[:], self._observations = ended, observations
        else:
            self._observations = self._observations.copy()
            self._state[:, mask], self._observations[mask] = ended, observations
        return self._observations, {"state": self._state[0].copy(), "_state": mask.copy()}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if self._observations is None:
            raise gym.error.ResetNeeded("call reset() before step()")
        n = self.num_envs
        codes = np.asarray(actions)
        if codes.shape != (n,) or codes.dtype.kind not in "iu":
            raise ValueError(f"actions must be {n} whole numbers, not {codes.dtype} of shape {codes.shape}")
        ends = np.empty((2, n), bool)
        if not step_copies(self._tables, self._state, codes.astype(np.int64), self._move_dice.uniform(n), ends):
            self._move_dice.put_back(n)
            raise ValueError(f"each action must be 0, 1, 2 or 3, not {codes[(codes < 0) | (codes > 3)][0]}")
        cells, terminated = self._state[0].copy(), ends[0]
        self._observations = observations = self._world.sense_all(cells, self._sensor_dice)
        info = {"state": cells, "_state": self._everyone.copy()}
        return observations, terminated.astype(np.float64), terminated, ends[1], info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        if self._observations is None:
            raise gym.error.ResetNeeded("call reset() before render()")
        return tuple(map(self._world.draw, self._state[0].tolist(), self._observations))

    def _reset_mask(self, options: dict[str, Any]) -> NDArray[np.bool_]:
        if set(options) != {"reset_mask"}:
            raise ValueError(f"the only reset option is 'reset_mask', not {list(options)}")
        mask = np.asarray(options["reset_mask"])
        if mask.dtype != bool or mask.shape != (self.num_envs,):
            raise ValueError(f"reset_mask must be {self.num_envs} booleans")
        if self._observations is None and not mask.all():
            raise gym.error.ResetNeeded("the first reset must include every copy")
        return mask
