"""Many copies of a grid world, stepped by one compiled loop."""

from functools import cached_property
from typing import Any

import numpy as np

from tnt_gym.arrays import IntArray
from tnt_gym.envs.finite_vector import FiniteVectorEnv
from tnt_gym.envs.grid import GridEnv
from tnt_gym.envs.layout import Layout
from tnt_gym.envs.rules import Tables, step_copies


class GridVectorEnv(FiniteVectorEnv):
    """`num_envs` agents in the same grid world."""

    metadata = {**GridEnv.metadata, **FiniteVectorEnv.metadata, "render_modes": ["rgb_array", "ansi"]}  # noqa: RUF012
    _world: GridEnv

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

    @cached_property
    def _tables(self) -> Tables:
        return (*self._world.tables()[:-1], self._max_steps)

    def _advance(self, state: IntArray, codes: IntArray) -> tuple[Any, Any, Any, Any]:
        n = len(codes)
        ends = np.empty((2, n), bool)
        if not step_copies(self._tables, state, codes, self._move_dice.uniform(n), ends):
            self._move_dice.put_back(n)
            raise ValueError(f"each action must be 0, 1, 2 or 3, not {codes[(codes < 0) | (codes > 3)][0]}")
        terminated = ends[0]
        return self._world.sense_all(state[0], self._sensor_dice), terminated.astype(np.float64), terminated, ends[1]
