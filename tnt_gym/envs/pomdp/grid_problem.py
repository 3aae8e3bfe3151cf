"""A `POMDP` built from a floor plan and two rules."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from gymnasium import spaces
from scipy.sparse import csr_array

from tnt_gym.envs.pomdp.env import POMDPEnv
from tnt_gym.model.dynamics import Outcomes
from tnt_gym.model.emissions import Categorical
from tnt_gym.model.pomdp import POMDP
from tnt_gym.rendering.scene import Scene

_STEPS = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}


class State(NamedTuple):
    secret: str
    """What the cell does not tell, such as the side of the goal."""
    row: int
    column: int

    def __str__(self) -> str:
        return f"{self.secret} at {self.row},{self.column}".strip()


class GridProblem(POMDPEnv):
    """An agent whose moves are certain, among the cells of `rows`. Each character is a cell, and a space is a wall.

    The model has the states that can be reached from `starts`, which are equally likely. They are numbered by secret,
    and then in reading order.
    """

    actions: ClassVar[tuple[str, ...]] = tuple(_STEPS)
    exits: ClassVar[str] = ""
    """The cells that end an episode."""
    discount: ClassVar[float]
    sights: ClassVar[tuple[str, ...]]
    """The name of each observation."""

    def __init__(
        self, rows: Sequence[str], starts: Sequence[State], max_steps: int | None, render_mode: str | None
    ) -> None:
        self._rows = rows
        results, waiting = dict[State, list[tuple[State, float]]](), list(starts)
        while waiting:
            if (state := waiting.pop()) not in results:
                results[state] = [self._result(state, action) for action in self.actions]
                waiting += [after for after, _ in results[state]]
        self._states = states = sorted(results)
        numbers, n = {state: number for number, state in enumerate(states)}, len(states)
        terminal = np.array([self._cell(state) in self.exits for state in states])
        outcomes = []
        for under_action in zip(*map(results.__getitem__, states), strict=True):
            targets, rewards = np.array([numbers[after] for after, _ in under_action]), [r for _, r in under_action]
            outcomes.append(Outcomes(np.arange(n), targets, np.array(rewards), terminal[targets], np.ones(n)))
        self._seen = seen = [self.sights.index(self._sight(state)) for state in states]
        model = POMDP(
            spaces.Discrete(len(self.sights)),
            spaces.Discrete(len(self.actions)),
            outcomes=outcomes,
            start=np.bincount([numbers[state] for state in starts], minlength=n) / len(starts),
            emissions={"categorical": Categorical([csr_array((np.ones(n), (range(n), seen)), (n, len(self.sights)))])},
            discount=self.discount,
            terminal=terminal,
            names={"states": list(map(str, states)), "actions": self.actions, "observations": self.sights},
        )
        super().__init__(model, max_steps=max_steps, render_mode=render_mode)

    @abstractmethod
    def _arrive(self, before: State, after: State) -> tuple[State, float]:
        """Return the next state and the reward, given a move. `after` is `before` if a wall was in the way."""

    @abstractmethod
    def _sight(self, state: State) -> str:
        """Return the one of `sights` that a state shows."""

    def _new_painter(self) -> Any:
        """Each secret has a scene, in which the cells that pay are goals, and the other exits are traps."""
        from tnt_gym.rendering.pomdp import PlanPainter

        model, shape = self._model, (len(self._rows), max(map(len, self._rows)))
        secrets, rows, columns = map(np.array, zip(*self._states, strict=True))
        which, cells = np.unique(secrets, return_inverse=True)[1], rows * shape[1] + columns
        floor = np.zeros((shape[0] + 2, shape[1] + 2), bool)
        floor[rows + 1, columns + 1] = True
        walled = [(floor != np.roll(floor, np.negative(step), (0, 1)))[1:-1, 1:-1].ravel() for step in _STEPS.values()]
        neighbours = np.where(walled, np.arange(shape[0] * shape[1]), -1).T
        outcomes = Outcomes.joined(map(model.outcomes, range(len(self.actions))))
        scenes = []
        for secret in range(which.max() + 1):
            symbols, own = np.full(len(neighbours), -1), which == secret
            symbols[cells] = self._seen  # for the cells that this secret never reaches
            symbols[cells[own]] = np.array(self._seen)[own]
            goals = cells[outcomes.next_states[own[outcomes.states] & (outcomes.rewards > 0)]].tolist()
            traps = np.setdiff1d(cells[model.terminal], goals).tolist()
            scenes.append(Scene(np.zeros(shape, bool), neighbours, goals, symbols, traps))
        return PlanPainter(model, scenes, list(zip(which.tolist(), cells.tolist(), strict=True)))

    def _cell(self, state: State) -> str:
        inside = 0 <= state.row < len(self._rows) and 0 <= state.column < len(self._rows[state.row])
        return self._rows[state.row][state.column] if inside else " "

    def _result(self, state: State, action: str) -> tuple[State, float]:
        if self._cell(state) in self.exits:
            return state, 0.0
        down, right = _STEPS[action]
        after = State(state.secret, state.row + down, state.column + right)
        return self._arrive(state, state if self._cell(after) == " " else after)
