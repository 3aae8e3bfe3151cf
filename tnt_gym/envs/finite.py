"""What the envs with numbered states share: seeding, resets, and their true states for scoring."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from tnt_gym.checks import whole_number
from tnt_gym.envs.dice import Dice
from tnt_gym.envs.shown import ShownEnv
from tnt_gym.model.pomdp import POMDP
from tnt_gym.model.recording import Walk

_BLOCK = 256  # steps whose random numbers are drawn at once


class FiniteEnv(ShownEnv[Any, Any]):
    """An env whose true state is a whole number, given in `info["state"]`.

    One stream of random numbers moves the state and another feeds the sensor, so that a single env, a vector env of one
    copy and a walk all agree.
    """

    def __init__(self, render_mode: str | None) -> None:
        super().__init__(render_mode)
        self._state = -1
        self._observation: Any = None
        self._dice_source: np.random.Generator | None = None
        self._draws: Iterator[Any] = iter(())

    @property
    def sighting(self) -> tuple[int, Any]:
        """The true state and the last observation, for drawing and scoring."""
        return self._state, self._observation

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start an episode, in the state `options["state"]` if that is given."""
        if options and set(options) != {"state"}:
            raise ValueError(f"the only reset option is 'state', not {list(options)}")
        chosen = self._checked_start(options["state"]) if options else None
        super().reset(seed=seed)
        if self._dice_source is not self.np_random:
            self._move_dice, self._sensor_dice = Dice(self.np_random), Dice(self.np_random)
            self._draws, self._dice_source = iter(()), self.np_random  # last, so a Ctrl-C leaves this to do
        u, draw = next(self._draws, None) or self._draw_ahead()
        self._state = self._first_state(u) if chosen is None else chosen
        self._steps = 0
        self._observation = self._sense(self._state, draw)
        if self.render_mode == "human":
            self.render()
        return self._observation, {"state": self._state}

    def walk(self, steps: int, seed: int | None = None) -> Walk:
        """Record `steps` observations under random actions, without disturbing the episode in progress.

        `reset(seed=seed)` and the same actions would give the same observations.
        """
        rng = np.random.default_rng(seed)
        return self._walk(whole_number("steps", steps, 1), Dice(rng), Dice(rng), rng)

    @abstractmethod
    def true_model(self) -> POMDP:
        """Return the world's own probabilities."""

    @abstractmethod
    def draw(self, state: int, observation: Any) -> Any:
        """Return the world in this state, as text or as a frame, according to the render mode."""

    @abstractmethod
    def _checked_start(self, state: Any) -> int: ...

    @abstractmethod
    def _first_state(self, u: float) -> int: ...

    @abstractmethod
    def _sensor_draws(self, dice: Dice, steps: int) -> Any:
        """Return the sensor's random numbers, as an array with one entry for each call of `_sense`."""

    @abstractmethod
    def _sense(self, state: int, draw: Any) -> Any: ...

    @abstractmethod
    def _walk(self, steps: int, move_dice: Dice, sensor_dice: Dice, rng: np.random.Generator) -> Walk: ...

    def _picture(self) -> Any:
        return self.draw(self._state, self._observation)

    def _draw_ahead(self) -> Any:
        if self._dice_source is None:
            raise gym.error.ResetNeeded("call reset() before step()")
        moves, senses = self._move_dice.uniform(_BLOCK), self._sensor_draws(self._sensor_dice, _BLOCK)
        self._draws = zip(moves.tolist(), senses.tolist() if senses.ndim == 1 else senses, strict=True)
        return next(self._draws)
