"""A room whose cells show only a few symbols, so that many look alike."""

import os
from collections.abc import Sequence
from os import PathLike
from typing import Any

import gymnasium as gym
import numpy as np

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.checks import whole_number
from tnt_gym.envs.dice import Dice
from tnt_gym.envs.grid import Goal, GridEnv
from tnt_gym.envs.grid_vector import GridVectorEnv
from tnt_gym.envs.layout import checked_size, open_layout
from tnt_gym.envs.room_files import MAX_SYMBOLS, parse_room, read_room
from tnt_gym.envs.rules import sense_symbol, sense_symbols
from tnt_gym.envs.true_model import symbol_emissions

Rows = str | PathLike[str] | Sequence[str] | Sequence[Sequence[int]] | IntArray


def uniform_room(size: int | tuple[int, int]) -> IntArray:
    """Return the rows of a room with a symbol for each corner, one for each wall and one for the whole inside."""
    rows, columns = (np.digitize(np.arange(side), (1, max(side - 1, 1))) for side in checked_size(size))
    return 3 * rows[:, None] + columns


def random_room(size: int | tuple[int, int], n_symbols: int, seed: int = 0) -> IntArray:
    """Return the rows of a room whose cells each show a random symbol."""
    return np.random.default_rng(seed).integers(whole_number("n_symbols", n_symbols, 1), size=checked_size(size))


ROOMS: dict[str, Rows] = {
    "four-symbol": ("12303111", "11323231", "11201210", "02113002", "33101030", "21233320"),
    "uniform": uniform_room((6, 8)),
}
"""The two rooms of George et al. 2021, on clone-structured cognitive graphs."""


class AliasedRoomEnv(GridEnv):
    """Find the goal of an open room in which only the path taken tells look-alike cells apart.

    Observations
        The symbol of the cell. Actions, reward, episode end and `info` are those of `NoisyMazeEnv`.

    Args:
        layout: "four-symbol" or "uniform"; the rows, as strings or as lists of whole numbers; or a text file with a
            row on each line. A row has a character for each cell, or cells between spaces, commas, semicolons or tabs.
            Numbers stand for themselves; if there are letters, symbols are numbered in sorted order.
        noise: The chance of a symbol drawn at random from all symbols, the right one included.
        reliability, goal, max_steps, render_mode: As in `NoisyMazeEnv`.
    """

    max_noise = 1.0
    never_reuses_buffers = True  # so a wrapper need not copy what a step returns
    symbols: IntArray

    def __init__(
        self,
        layout: Rows = "four-symbol",
        *,
        noise: float = 0.0,
        reliability: float = 1.0,
        goal: Goal = "layout",
        max_steps: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        rows = _symbol_rows(layout)
        super().__init__(open_layout(np.zeros(rows.shape, bool)), noise, reliability, goal, max_steps, render_mode)
        self.symbols = rows.ravel().astype(np.int64)
        self._n_symbols = int(rows.max()) + 1
        self.observation_space = gym.spaces.Discrete(self._n_symbols)

    def sense_all(self, cells: IntArray, dice: Dice) -> IntArray:
        observations = np.empty(len(cells), np.int64)
        draws = self._sensor_draws(dice, len(cells))
        sense_symbols(self.symbols, self._n_symbols, self._noise, cells, draws, observations)
        return observations

    def _sensor_draws(self, dice: Dice, steps: int) -> FloatArray:
        return dice.uniform(steps)

    def _sense(self, cell: int, draw: float) -> int:
        return sense_symbol(self.symbols.item(cell), self._n_symbols, self._noise, draw)

    def _true_sensor(self) -> dict[str, Any]:
        return {"emissions": symbol_emissions(self.symbols, self._n_symbols, self._noise)}


class AliasedRoomVectorEnv(GridVectorEnv):
    """Many agents in one `AliasedRoomEnv`, whose arguments it takes."""

    single_env = AliasedRoomEnv


def _symbol_rows(layout: Rows) -> IntArray:
    if isinstance(layout, str):
        if layout not in ROOMS and not os.path.exists(layout):
            raise ValueError(f"the layout {layout!r} is no file, and none of the named rooms {list(ROOMS)}")
        layout = ROOMS.get(layout, layout)
    if isinstance(layout, str | PathLike):
        return read_room(layout)
    if not isinstance(layout, Sequence | np.ndarray) or not len(layout):
        raise ValueError(f"layout must be one of {list(ROOMS)}, a file or some rows, not {layout!r}")
    if all(isinstance(row, str) for row in layout):
        return parse_room([str(row) for row in layout], "layout, row", 0)
    if len({np.shape(row) for row in layout}) > 1:
        raise ValueError("layout is ragged: its rows differ in length")
    rows = np.asarray(layout)
    if rows.ndim != 2 or rows.dtype.kind not in "iu" or not 0 <= rows.min() <= rows.max() < MAX_SYMBOLS:
        raise ValueError(f"the rows of layout must be strings, or hold whole numbers from 0 to {MAX_SYMBOLS - 1}")
    return rows
