"""Many copies of the dual-sensor task, stepped by one compiled call."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from tnt_gym._compiled.kernels import kernel
from tnt_gym._compiled.threads import share_out
from tnt_gym.arrays import BoolArray, FloatArray, IntArray
from tnt_gym.checks import whole_number
from tnt_gym.encoding.containers import unmasked
from tnt_gym.envs.dual_sensor import (
    ARRIVED,
    COMBINATIONS,
    MOTORS,
    REWARD,
    SENSORS,
    DualSensorMotorEnv,
    Task,
    draw,
    move,
    place,
    sense,
)
from tnt_gym.envs.time_limit import shortened

_SENSOR_NAMES, _MOTOR_NAMES = np.array(SENSORS, object), np.array(MOTORS, object)
_CHUNK = 8192  # copies that a thread takes at a time


@kernel
def _restart_all(
    positions: FloatArray, pairs: IntArray, ended: BoolArray, choices: IntArray, draws: FloatArray
) -> None:
    """Start a new episode in each copy that has ended, using one row of `draws` for each."""
    used = 0
    for i in range(len(positions)):
        if ended[i]:
            choice = int(draws[used, 0] * len(choices))
            pairs[i, 0], pairs[i, 1] = choices[choice, 0], choices[choice, 1]
            place(positions[i], draws[used, 1], draws[used, 2])
            used += 1


@kernel
def _move_all(
    positions: FloatArray, pairs: IntArray, ended: BoolArray, actions: FloatArray, arrived: BoolArray
) -> None:
    for i in range(len(positions)):
        arrived[i] = not ended[i] and move(positions[i], pairs[i, 1], actions[i]) == ARRIVED


@kernel
def _sense_all(positions: FloatArray, pairs: IntArray, observations: FloatArray) -> None:
    for i in range(len(positions)):
        sense(positions[i], pairs[i, 0], pairs[i, 1], observations[i])


class DualSensorMotorVectorEnv(VectorEnv[FloatArray, FloatArray, Any]):
    """`num_envs` copies of `DualSensorMotorEnv`, with its arguments. A copy resets on the step after its episode ends.

    The reset options `sensor` and `motor` hold for all copies; `position` is one (x, y) for all, or a row for each.
    """

    metadata = {  # noqa: RUF012
        "render_modes": ["rgb_array"],
        "render_fps": DualSensorMotorEnv.metadata["render_fps"],
        "autoreset_mode": AutoresetMode.NEXT_STEP,
    }

    def __init__(
        self,
        num_envs: int = 1,
        combinations: Iterable[Sequence[str]] = COMBINATIONS,
        motor_in_observation: bool = False,
        max_steps: int = 100,
        render_mode: str | None = None,
        *,
        max_episode_steps: int | None = None,
    ) -> None:
        num_envs = whole_number("num_envs", num_envs, 1)
        if render_mode not in (None, "rgb_array"):
            raise ValueError(f"render_mode of a vector env must be 'rgb_array' or None, not {render_mode!r}")
        self.num_envs = num_envs
        self.render_mode = render_mode
        self._task = Task(combinations, motor_in_observation, max_steps)
        self._max_steps = shortened(self._task.max_steps, max_episode_steps)
        self.single_observation_space = self._task.observation_space
        self.single_action_space = self._task.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._choices = np.array(self._task.pairs)
        self._positions = np.zeros((self.num_envs, 2))
        self._pairs = np.zeros((self.num_envs, 2), np.int64)
        self._actions = np.zeros((self.num_envs, self._task.n_actions), np.float32)
        self._steps = np.full(self.num_envs, -1)  # before the first reset
        self._ended = np.ones(self.num_envs, bool)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[FloatArray, dict[str, Any]]:
        choices, positions = self._task.read_options(options or {}, self._positions.shape)
        super().reset(seed=seed)
        self._ended[:] = True
        self._restart(np.array(choices))
        self._ended[:] = False
        self._steps[:] = self._actions[:] = 0
        if positions is not None:
            self._positions[:] = positions
        return self._observe(), self._info()

    def step(self, actions: FloatArray) -> tuple[FloatArray, FloatArray, BoolArray, BoolArray, dict[str, Any]]:
        if self._steps[0] < 0:
            raise ResetNeeded("call reset() before step()")
        actions = np.array(unmasked("actions", actions, 2), np.float32, order="C")
        if actions.shape != self._actions.shape:
            raise ValueError(f"the actions must have shape {self._actions.shape}, not {actions.shape}")
        if not np.isfinite(actions).all():
            raise ValueError("the actions must be finite")
        self._actions = actions
        self._restart(self._choices)
        terminated = np.empty(self.num_envs, bool)
        _move_all(self._positions, self._pairs, self._ended, actions, terminated)
        self._steps = (self._steps + 1) * ~self._ended
        truncated = self._steps >= self._max_steps
        self._ended = terminated | truncated
        return self._observe(), REWARD * terminated, terminated, truncated, self._info()

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        if self._steps[0] < 0:
            raise ResetNeeded("call reset() before render()")
        copies = zip(self._positions, self._pairs.tolist(), self._actions, self._steps > 0, strict=True)
        return tuple(draw(position, s, m, action * moved) for position, (s, m), action, moved in copies)

    def _restart(self, choices: IntArray) -> None:
        draws = self.np_random.random((np.count_nonzero(self._ended), 3))
        _restart_all(self._positions, self._pairs, self._ended, choices, draws)

    def _observe(self) -> FloatArray:
        observations = np.zeros((self.num_envs, self._task.width), np.float32)
        positions, pairs = self._positions, self._pairs
        share_out(lambda some: _sense_all(positions[some], pairs[some], observations[some]), self.num_envs, _CHUNK)
        return observations

    def _info(self) -> dict[str, Any]:
        sensors, motors = self._pairs.T
        info = {
            "sensor": _SENSOR_NAMES.take(sensors),
            "motor": _MOTOR_NAMES.take(motors),
            "position": self._positions.copy(),
            "live_actions": self._task.live_actions.take(motors, axis=0),
        }
        return info | {f"_{key}": np.ones(self.num_envs, bool) for key in info}
