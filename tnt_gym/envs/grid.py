"""What the maze and the room share: moves, episodes, walks and rendering. They differ in their sensors."""

from __future__ import annotations

import operator
from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from tnt_gym.arrays import IntArray
from tnt_gym.checks import real_number, whole_number
from tnt_gym.encoding.containers import PLAIN, unmasked
from tnt_gym.envs.dice import Dice
from tnt_gym.envs.finite import FiniteEnv
from tnt_gym.envs.layout import Layout
from tnt_gym.envs.rules import Tables, compiled_move, roll_out, start
from tnt_gym.envs.time_limit import NO_LIMIT
from tnt_gym.envs.true_model import TrueModel
from tnt_gym.model.recording import Walk
from tnt_gym.rendering.scene import Scene

if TYPE_CHECKING:
    from tnt_gym.rendering.grid import GridPainter

Goal = tuple[int, int] | Literal["layout"] | None


class UnreachableGoal(ValueError):
    """No episode could start, since no start leads to a goal."""


class GridEnv(FiniteEnv):
    """An agent that moves up, down, left and right among the cells of a `Layout`."""

    metadata = {"render_modes": ["human", "rgb_array", "ansi"], "render_fps": 15}  # noqa: RUF012
    max_noise: ClassVar[float]
    symbols: IntArray | None = None
    """The symbol of each cell, in a world that has them."""

    def __init__(
        self,
        layout: Layout,
        noise: float,
        reliability: float,
        goal: Goal,
        max_steps: int | None,
        render_mode: str | None,
    ) -> None:
        super().__init__(render_mode)
        self.action_space = gym.spaces.Discrete(4)
        self.noise = noise
        self._layout = layout
        self._neighbours = layout.neighbours
        self._slip = 1 - real_number("reliability", reliability, 0, 1)
        goals = _goal_cells(layout, goal)
        self._goals = frozenset(goals)
        self._starts = _start_cells(layout, goals)
        if max_steps is None:
            self._max_steps = 4 * int(np.count_nonzero(~layout.blocked)) if goals else NO_LIMIT
        else:
            self._max_steps = whole_number("max_steps", max_steps, 1)
        self.metadata = {**self.metadata, "n_states": len(self.reachable_cells())}
        self._painter: GridPainter | None = None

    @property
    def layout(self) -> Layout:
        return self._layout

    @property
    def reliability(self) -> float:
        return 1 - self._slip

    @property
    def noise(self) -> float:
        """The sensor's noise. It can be set at any time, and counts from the next observation."""
        return self._noise

    @noise.setter
    def noise(self, noise: float) -> None:
        self._noise = real_number("noise", noise, 0, self.max_noise)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        try:
            code = operator.index(action if type(action) in PLAIN else unmasked("action", action))
        except TypeError:
            code = -1
        if not 0 <= code <= 3:
            raise ValueError(f"action must be 0, 1, 2 or 3, not {action!r}")
        u, draw = next(self._draws, None) or self._draw_ahead()
        self._state = cell = compiled_move()(self._neighbours, self._slip, self._state, code, u)
        self._steps += 1
        self._observation = observation = self._sense(cell, draw)
        if self.render_mode == "human":
            self.render()
        if cell in self._goals:
            return observation, 1.0, True, self._steps >= self._max_steps, {"state": cell}
        return observation, 0.0, False, self._steps >= self._max_steps, {"state": cell}

    def draw(self, cell: int, observation: Any) -> Any:
        """Return the world with the agent in `cell`, as text or as a frame, according to the render mode."""
        if self.render_mode == "ansi":
            return self.scene().text(cell)
        if self._painter is None:
            from tnt_gym.rendering.grid import GridPainter

            self._painter = GridPainter(self.scene())
        return self._painter.frame(cell, observation)

    def reachable_cells(self) -> IntArray:
        """Return the cells that are connected to a start."""
        return np.flatnonzero(np.isin(self._layout.regions, self._layout.regions[self._starts]))

    def scene(self) -> Scene:
        """Return the fixed parts of the world, for drawing."""
        return Scene(self._layout.blocked, self._neighbours, sorted(self._goals), self.symbols)

    def tables(self) -> Tables:
        """Return the world as the compiled rules take it."""
        goals = np.zeros(self._layout.n_cells, bool)
        goals[list(self._goals)] = True
        return self._neighbours, self._starts, goals, self._slip, self._max_steps

    def true_model(self) -> TrueModel:
        """Return the world's own probabilities at the present noise, for scoring only."""
        neighbours, starts, goals, slip, _ = self.tables()
        n = len(neighbours)
        edges = np.repeat(np.arange(n), 4), neighbours.ravel()
        chances = np.where(np.eye(4, dtype=bool), 1 - slip, slip / 3)
        transitions = [csr_array((np.tile(row, n), edges), shape=(n, n)) for row in chances]
        for matrix in transitions:
            matrix.eliminate_zeros()
        first = np.bincount(starts, minlength=n) / len(starts)
        return TrueModel(transitions, first, goals, noise=self._noise, **self._true_sensor())

    @abstractmethod
    def sense_all(self, cells: IntArray, dice: Dice) -> NDArray[Any]:
        """Return an observation of each cell. The cells are not checked."""

    @abstractmethod
    def _true_sensor(self) -> dict[str, Any]:
        """Return the fields of `TrueModel` that describe the sensor."""

    def _first_state(self, u: float) -> int:
        return start(self._starts, u)

    def _walk(self, steps: int, move_dice: Dice, sensor_dice: Dice, rng: np.random.Generator) -> Walk:
        actions = rng.integers(4, size=steps)
        states, episode_starts = np.empty(steps, np.int64), np.empty(steps, bool)
        roll_out(self.tables(), actions, move_dice.uniform(steps), states, episode_starts)
        return Walk(self.sense_all(states, sensor_dice), actions, episode_starts, states)

    def _checked_start(self, state: Any) -> int:
        cell = whole_number("state", state, 0, self._layout.n_cells - 1)
        if self._layout.blocked.flat[cell] or cell in self._goals:
            raise ValueError(f"state {cell} is blocked or a goal, so no episode can start there")
        return cell


def _goal_cells(layout: Layout, goal: Goal) -> list[int]:
    if goal is None:
        return []
    if isinstance(goal, str) and goal == "layout":
        return list(layout.goals) or [int(layout.largest_region()[-1])]
    if np.shape(goal) != (2,):
        raise ValueError(f"goal must be (row, column), 'layout' or None, not {goal!r}")
    row = whole_number("the goal's row", goal[0], 0, layout.height - 1)
    column = whole_number("the goal's column", goal[1], 0, layout.width - 1)
    if layout.blocked[row, column]:
        raise ValueError(f"the goal {goal!r} is a blocked cell")
    return [row * layout.width + column]


def _start_cells(layout: Layout, goals: list[int]) -> IntArray:
    """The marked starts, or else all cells, from which a goal can be reached; with no goal, the largest region."""
    marked = np.array(layout.starts, np.int64)
    if not goals:
        return marked if len(marked) else layout.largest_region()
    possible = np.isin(layout.regions, layout.regions[goals])
    possible[goals] = False
    starts = marked[possible[marked]] if len(marked) else np.flatnonzero(possible)
    if len(starts):
        return starts
    goal = "the goal in row {}, column {}".format(*divmod(goals[0], layout.width))
    if len(marked):
        raise UnreachableGoal(
            f"{layout.place(marked[0])}no possible start: no path leads from the marked start to {goal}"
        )
    raise UnreachableGoal(f"{layout.place(goals[0])}no possible start: no other cell leads to {goal}")
