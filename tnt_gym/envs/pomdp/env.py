"""A `POMDP` as an env."""

from copy import deepcopy
from operator import index
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from numba import float64, int64

from tnt_gym._compiled.kernels import EACH_STEP, entry_point, kernel
from tnt_gym.checks import whole_number
from tnt_gym.encoding.containers import PLAIN, unmasked
from tnt_gym.envs.dice import Dice
from tnt_gym.envs.finite import FiniteEnv
from tnt_gym.envs.pomdp.sensors import sensor_of
from tnt_gym.envs.time_limit import NO_LIMIT
from tnt_gym.learners.loading import load
from tnt_gym.model.dynamics import Dynamics, first_state, roll_out, transition
from tnt_gym.model.pomdp import POMDP
from tnt_gym.model.recording import Walk
from tnt_gym.model.steps import START


@kernel(**EACH_STEP)
def _start(dynamics: Dynamics, u: float) -> int:
    return first_state(dynamics, u)


@kernel(**EACH_STEP)
def _move(dynamics: Dynamics, state: int, action: int, u: float) -> tuple[int, float, bool]:
    return transition(dynamics, state, action, u)


_compiled_start = entry_point(_start, Dynamics._numba_type_, float64)
_compiled_move = entry_point(_move, Dynamics._numba_type_, int64, int64, float64)


class POMDPEnv(FiniteEnv):
    """Play any `POMDP`: one from a file, one written by hand, or one that was learned.

    Actions
        Those of the model's action space. A continuous action counts as the nearest point of the model's codebook.
    Observations
        Drawn from the model's emissions, and clipped to its observation space. A model from a `.pomdp` file shows one
        extra symbol, the last, at a reset. `info["state"]` is the index of the true state, for scoring only.
    Reward and episode end
        The next state, the reward and the termination are drawn together from the model's outcomes. An episode starts
        in a state drawn from `model.start`, and is truncated after `max_steps`.

    Args:
        model: A `POMDP`, or a file: an `.npz` that `save` wrote, or else text in Cassandra's `.pomdp` format. A
            learner, saved or not, stands for its snapshot.
        max_steps: None for no limit. Only this can lengthen an episode: Gymnasium's `max_episode_steps` can only
            shorten one.
        render_mode: "human" or "rgb_array".
    """

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 4}  # noqa: RUF012
    never_reuses_buffers = True  # so a wrapper need not copy what a step returns

    def __init__(
        self,
        model: POMDP | str | PathLike[str] | None = None,
        *,
        max_steps: int | None = 200,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(render_mode)
        self._max_steps = NO_LIMIT if max_steps is None else whole_number("max_steps", max_steps, 1)
        self._model = model = _pomdp_of(model)
        self.observation_space, self.action_space = deepcopy(model.observation_space), deepcopy(model.action_space)
        self.metadata = {**self.metadata, "n_states": model.n_states}
        self.sensor, self.dynamics, self._n_actions = sensor_of(model), _dynamics_of(model), model.actions.n
        self._first_action = int(self.action_space.start) if isinstance(self.action_space, spaces.Discrete) else None
        self._painter: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_painter": None}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._first_action is None:
            code = self._model.actions.encode(action)
        else:
            try:
                code = index(action if type(action) in PLAIN else unmasked("action", action)) - self._first_action
            except TypeError:
                code = -1
            if not 0 <= code < self._n_actions:
                raise ValueError(f"action must be a whole number in {self.action_space}, not {action!r}")
        u, draw = next(self._draws, None) or self._draw_ahead()
        state, reward, terminated = _compiled_move()(self.dynamics, self._state, code, u)
        self._state = state
        self._steps += 1
        self._observation = observation = self.sensor.observe(state, code, draw)
        if self.render_mode == "human":
            self.render()
        return observation, reward, terminated, self._steps >= self._max_steps, {"state": state}

    def true_model(self) -> POMDP:
        """Return the model that the env plays."""
        return self._model

    def draw(self, state: int, observation: Any) -> Any:
        """Return a frame of the world in this state."""
        if self._painter is None:
            self._painter = self._new_painter()
        return self._painter.frame(state, observation)

    def _new_painter(self) -> Any:
        from tnt_gym.rendering.pomdp import GraphPainter

        return GraphPainter(self._model)

    def _checked_start(self, state: Any) -> int:
        state = whole_number("state", state, 0, self._model.n_states - 1)
        if self._model.terminal[state]:
            raise ValueError(f"state {state} is terminal, so no episode can start there")
        return state

    def _first_state(self, u: float) -> int:
        return _compiled_start()(self.dynamics, u)

    def _sensor_draws(self, dice: Dice, steps: int) -> Any:
        return self.sensor.draws(dice, steps)

    def _sense(self, state: int, draw: Any) -> Any:
        return self.sensor.observe(state, START, draw)

    def _walk(self, steps: int, move_dice: Dice, sensor_dice: Dice, rng: np.random.Generator) -> Walk:
        codes = rng.integers(self._n_actions, size=steps)
        states, starts = np.empty(steps, np.int64), np.empty(steps, bool)
        roll_out(self.dynamics, codes, move_dice.uniform(steps), states, starts, self._max_steps)
        readings = self.sensor.read_all(states, np.where(starts, START, np.roll(codes, 1)), sensor_dice)
        return Walk(self.sensor.observed(readings), self._model.actions.decode_many(codes), starts, states)


def _dynamics_of(model: POMDP) -> Dynamics:
    """A learned model may start in a terminal state, or leap into one. The next step then ends the episode."""
    outcomes = map(model.outcomes_by_code, range(model.actions.n))
    ending = [each._replace(terminated=each.terminated | model.terminal[each.states]) for each in outcomes]
    return Dynamics.of(ending, model.start, model.leap)


def _pomdp_of(model: Any) -> POMDP:
    if isinstance(model, str | PathLike):
        model = load(model) if Path(model).suffix.lower() == ".npz" else POMDP.read(model)
    if hasattr(model, "snapshot"):
        model = model.snapshot()
    if not isinstance(model, POMDP):
        raise ValueError(f"model must be a POMDP, or the path of a .pomdp file or of a saved model, not {model!r}")
    return model
