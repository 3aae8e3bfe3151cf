"""A maze seen through a noisy position sensor."""

from os import PathLike
from typing import Any

import gymnasium as gym
import numpy as np
from numpy import empty  # at each step, `np.empty` would be a slow look-up

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.envs.dice import Dice
from tnt_gym.envs.grid import Goal, GridEnv
from tnt_gym.envs.grid_vector import GridVectorEnv
from tnt_gym.envs.layout import Layout, random_maze
from tnt_gym.envs.maze_files import read_maze
from tnt_gym.envs.rules import MARGIN, compiled_sense_position, sense_positions

_FLOAT32 = np.dtype(np.float32)


class NoisyMazeEnv(GridEnv):
    """Find the goal of a maze from noisy readings of your position.

    Actions
        0 up, 1 down, 2 left, 3 right. With probability `1 - reliability` one of the other three happens. A wall
        leaves the agent in place.
    Observations
        The centre of the cell, `(column + 0.5, row + 0.5)`, plus Gaussian noise. `info["state"]` is the true cell,
        `row * width + column`, for scoring only.
    Reward and episode end
        An episode starts in a random cell from which the goal can be reached, or in a marked start. The goal gives
        reward 1 and terminates it. It is truncated after `max_steps`.

    Args:
        size: One side or `(height, width)` of a random maze, with walls on 30 % of the inner edges.
        layout: A maze file or a `Layout`, which takes the place of the random maze.
        maze_seed: Fixes the random maze. The seed of `reset` does not change it.
        noise: The standard deviation of each coordinate, in cells.
        reliability: The chance that the chosen action happens.
        goal: `(row, column)`; None for an endless walk; or "layout" for the marked goals, and without marks the last
            cell of the largest connected region.
        max_steps: By default four per cell, and no limit without a goal. Only this can lengthen an episode:
            Gymnasium's `max_episode_steps` can only shorten one.
        render_mode: "human", "rgb_array" or "ansi".
    """

    max_noise = MARGIN / 10
    never_reuses_buffers = True  # so a wrapper need not copy what a step returns

    def __init__(
        self,
        size: int | tuple[int, int] = 10,
        layout: str | PathLike[str] | Layout | None = None,
        *,
        maze_seed: int = 0,
        noise: float = 1 / 3,
        reliability: float = 0.9,
        goal: Goal = "layout",
        max_steps: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        if layout is None:
            layout = random_maze(size, maze_seed)
        elif isinstance(layout, str | PathLike):
            layout = read_maze(layout)
        elif not isinstance(layout, Layout):
            raise ValueError(f"layout must be the path of a maze file or a Layout, not a {type(layout).__name__}")
        super().__init__(layout, noise, reliability, goal, max_steps, render_mode)
        rows, columns = np.divmod(np.arange(layout.n_cells, dtype=np.float32), layout.width)
        self._centres = np.stack((columns, rows), axis=1) + 0.5
        high = np.array([layout.width + MARGIN, layout.height + MARGIN], np.float32)
        self.observation_space = gym.spaces.Box(np.full(2, -MARGIN, np.float32), high)

    def sense_all(self, cells: IntArray, dice: Dice) -> FloatArray:
        observations = np.empty((len(cells), 2), np.float32)
        sense_positions(self._centres, self._noise, cells, self._sensor_draws(dice, len(cells)), observations)
        return observations

    def _sensor_draws(self, dice: Dice, steps: int) -> FloatArray:
        return dice.normal(2 * steps).view(np.complex128)

    def _sense(self, cell: int, draw: complex) -> FloatArray:
        observation = empty(2, _FLOAT32)
        compiled_sense_position()(self._centres, self._noise, cell, draw, observation)
        return observation

    def _true_sensor(self) -> dict[str, Any]:
        return {"centres": self._centres.astype(np.float64)}


class NoisyMazeVectorEnv(GridVectorEnv):
    """Many agents in one `NoisyMazeEnv`, whose arguments it takes."""

    single_env = NoisyMazeEnv
