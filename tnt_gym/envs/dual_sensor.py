"""The task of Shibata's paper: push an object to the centre, seen by one of two sensors, moved by one of two motors."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Box

from tnt_gym._compiled.kernels import kernel
from tnt_gym.arrays import FloatArray
from tnt_gym.checks import whole_number
from tnt_gym.encoding.containers import unmasked
from tnt_gym.envs.shown import ShownEnv

SENSORS = ("s1", "s2")
MOTORS = ("m1", "m2")
COMBINATIONS = tuple((sensor, motor) for sensor in SENSORS for motor in MOTORS)
CELLS = (5, 7)
"""Cells along a side of each retina."""
SIDE = 5.0
LOW, HIGH = 0.5, 4.5
"""The limits of the object's centre."""
GOAL_LOW, GOAL_HIGH = 2.0, 3.0
REWARD = 0.7
BEST_MEAN_STEPS = 22 / 15
"""Of the starting area of 15, a part of 8 is one step from the goal and the other 7 are two."""

MOVING, ARRIVED, REFUSED = 0, 1, 2


@kernel
def place(position: FloatArray, u: float, v: float) -> None:
    """Put the object outside the goal, uniformly. `u` and `v` are uniform on [0, 1).

    Four equal rectangles tile the ring round the goal like a pinwheel; `u` picks one, and a place along it.
    """
    turns = int(4 * u)
    x = LOW + (4 * u - turns) * (GOAL_HIGH - LOW)
    y = LOW + v * (GOAL_LOW - LOW)
    for _ in range(turns):
        x, y = SIDE - y, x
    position[0], position[1] = x, y


@kernel
def velocity(action: FloatArray, motor: int) -> tuple[float, float]:
    """Return v = clip(2·(a, b), ±1) for m1 and v = clip(2·(−b, a), ±1) for m2, where (a, b) are the live actions."""
    first = 2 * motor if len(action) == 4 else 0
    a = min(max(2.0 * action[first], -1.0), 1.0)
    b = min(max(2.0 * action[first + 1], -1.0), 1.0)
    return (-b, a) if motor else (a, b)


@kernel
def move(position: FloatArray, motor: int, action: FloatArray) -> int:
    """Move the object. Return ARRIVED if it ends in the goal, or REFUSED, with no move, if the action is not finite."""
    for number in action:
        if not math.isfinite(number):
            return REFUSED
    vx, vy = velocity(action, motor)
    x = position[0] = min(max(position[0] + vx, LOW), HIGH)
    y = position[1] = min(max(position[1] + vy, LOW), HIGH)
    return ARRIVED if GOAL_LOW <= x <= GOAL_HIGH and GOAL_LOW <= y <= GOAL_HIGH else MOVING


@kernel
def sense(position: FloatArray, sensor: int, motor: int, observation: FloatArray) -> None:
    """Write into a zeroed observation the share of each cell of one retina that the object covers."""
    cells = CELLS[sensor]
    first = sensor * CELLS[0] ** 2
    size = cells / SIDE  # of the object, in cells
    left, top = (position[0] - 0.5) * size, (position[1] - 0.5) * size
    for row in range(int(top), min(int(top + size) + 1, cells)):
        height = min(top + size, row + 1) - max(top, row)
        for column in range(int(left), min(int(left + size) + 1, cells)):
            observation[first + row * cells + column] = height * (min(left + size, column + 1) - max(left, column))
    signals = CELLS[0] ** 2 + CELLS[1] ** 2
    if len(observation) > signals:
        observation[signals + motor] = 1


@kernel
def _begin(position: FloatArray, u: float, v: float, sensor: int, motor: int, observation: FloatArray) -> None:
    place(position, u, v)
    sense(position, sensor, motor, observation)


@kernel
def _advance(position: FloatArray, action: FloatArray, sensor: int, motor: int, observation: FloatArray) -> int:
    outcome = move(position, motor, action)
    sense(position, sensor, motor, observation)
    return outcome


class Task:
    """The checked arguments of the task, and what follows from them, for the single and the vector env."""

    def __init__(self, combinations: Iterable[Sequence[str]], motor_in_observation: bool, max_steps: int) -> None:
        named = list(combinations)
        if not named or not all(isinstance(pair, tuple | list) and tuple(pair) in COMBINATIONS for pair in named):
            raise ValueError(f"combinations must list one or more of {COMBINATIONS}, not {named!r}")
        self.pairs = [(SENSORS.index(sensor), MOTORS.index(motor)) for sensor, motor in named]
        self.max_steps = whole_number("max_steps", max_steps, 1)
        self.width = CELLS[0] ** 2 + CELLS[1] ** 2 + (len(MOTORS) if motor_in_observation else 0)
        self.live_actions = np.array([[1, 1], [1, 1]] if motor_in_observation else [[1, 1, 0, 0], [0, 0, 1, 1]], bool)
        self.n_actions = self.live_actions.shape[1]
        self.observation_space: gym.Space[Any] = Box(0, 1, (self.width,), np.float32)
        self.action_space: gym.Space[Any] = Box(-1, 1, (self.n_actions,), np.float32)

    def read_options(self, options: Mapping[str, Any], shape: tuple[int, ...]) -> tuple[list[tuple[int, int]], Any]:
        """Return the pairs that a reset may draw, and its fixed positions (of this shape) or None."""
        if unknown := set(options) - {"sensor", "motor", "position"}:
            raise ValueError(f"unknown reset options {unknown}; the options are sensor, motor and position")
        sensor, motor = _index(options, "sensor", SENSORS), _index(options, "motor", MOTORS)
        allowed = [(s, m) for s, m in self.pairs if sensor in (None, s) and motor in (None, m)] or self.pairs
        pairs = [(s if sensor is None else sensor, m if motor is None else motor) for s, m in allowed]
        if options.get("position") is None:
            return pairs, None
        position = np.array(options["position"], np.float64)
        if position.shape not in ((2,), shape) or not ((position >= LOW) & (position <= HIGH)).all():
            raise ValueError(f"position must be (x, y) with both from {LOW} to {HIGH}, not {options['position']!r}")
        return pairs, position


def _index(options: Mapping[str, Any], key: str, names: tuple[str, ...]) -> int | None:
    if (name := options.get(key)) is None:
        return None
    if not isinstance(name, str) or name not in names:
        raise ValueError(f"{key} must be one of {names}, not {name!r}")
    return names.index(name)


def draw(position: FloatArray, sensor: int, motor: int, action: FloatArray) -> Any:
    """Return an RGB frame of one arena, its retinas and its last action."""
    from tnt_gym.rendering.dual_sensor import dual_sensor_frame

    signals = np.zeros(CELLS[0] ** 2 + CELLS[1] ** 2, np.float32)
    sense(position, sensor, motor, signals)
    retinas = [part.reshape(n, n) for part, n in zip(np.split(signals, [CELLS[0] ** 2]), CELLS, strict=True)]
    commands = action.reshape(2, 2) if len(action) == 4 else np.outer(np.eye(2)[motor], action)
    return dual_sensor_frame(position, velocity(action, motor), retinas, sensor, commands, motor)


class DualSensorMotorEnv(ShownEnv[FloatArray, FloatArray]):
    """Push a square of side 1 to the centre of an arena of side 5. Each episode draws one sensor and one motor set.

    Observation: 74 numbers, the 5×5 retina s1 and then the 7×7 retina s2, row by row from the top left. Each is the
    share of its cell that the object covers. The retina that was not drawn shows zeros.

    Action: four numbers in ±1. Set m1 gives the velocity clip(2·(a0, a1), ±1) and set m2 gives clip(2·(−a3, a2), ±1),
    with x to the right and y down. The object's centre stays between 0.5 and 4.5.

    Reward: 0.7 when a step ends with both coordinates between 2 and 3, which terminates the episode. An episode
    starts anywhere outside that goal, and is truncated after `max_steps`.

    Info: `sensor`, `motor` and `position`, for scoring only, and `live_actions`, a mask of the action numbers that
    count in this episode. `reset(options=...)` fixes any of the first three, even to a pair outside `combinations`.

    Args:
        combinations: The (sensor, motor) pairs that an episode may draw.
        motor_in_observation: Append the motor set to the observation, one-hot, and take only the two live actions.
        max_steps: The length of an episode that never reaches the goal. Only this can lengthen an episode:
            Gymnasium's `max_episode_steps` can only shorten one.
        render_mode: "rgb_array" or "human".
    """

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 4}  # noqa: RUF012
    never_reuses_buffers = True  # so a wrapper need not copy what a step returns

    def __init__(
        self,
        combinations: Iterable[Sequence[str]] = COMBINATIONS,
        motor_in_observation: bool = False,
        max_steps: int = 100,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(render_mode)
        self._task = Task(combinations, motor_in_observation, max_steps)
        self._max_steps = self._task.max_steps
        self.observation_space = self._task.observation_space
        self.action_space = self._task.action_space
        self._position = np.zeros(2)
        self._action = self._rest = np.zeros(self._task.n_actions, np.float32)
        self._sensor = self._motor = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[FloatArray, dict[str, Any]]:
        pairs, position = self._task.read_options(options, (2,)) if options else (self._task.pairs, None)
        super().reset(seed=seed)
        choice, u, v = self.np_random.random(3).tolist()
        self._sensor, self._motor = pairs[int(choice * len(pairs))]
        self._live_actions = self._task.live_actions[self._motor]
        self._action, self._steps = self._rest, 0
        observation = np.zeros(self._task.width, np.float32)
        if position is None:
            _begin(self._position, u, v, self._sensor, self._motor, observation)
        else:
            self._position = position
            sense(position, self._sensor, self._motor, observation)
        if self.render_mode == "human":
            self.render()
        return observation, self._info()

    def step(self, action: FloatArray) -> tuple[FloatArray, float, bool, bool, dict[str, Any]]:
        if self._steps < 0:
            raise ResetNeeded("call reset() before step()")
        action = np.array(action if type(action) is np.ndarray else unmasked("action", action, 1), np.float32)
        if action.shape != self._rest.shape:
            raise ValueError(f"the action must have shape {self._rest.shape}, not {action.shape}")
        observation = np.zeros(self._task.width, np.float32)
        outcome = _advance(self._position, action, self._sensor, self._motor, observation)
        if outcome == REFUSED:
            raise ValueError(f"the action must be finite, not {action}")
        self._action = action
        self._steps += 1
        if self.render_mode == "human":
            self.render()
        if outcome == ARRIVED:
            return observation, REWARD, True, self._steps >= self._max_steps, self._info()
        return observation, 0.0, False, self._steps >= self._max_steps, self._info()

    def _picture(self) -> Any:
        return draw(self._position, self._sensor, self._motor, self._action)

    def _info(self) -> dict[str, Any]:
        return {
            "sensor": SENSORS[self._sensor],
            "motor": MOTORS[self._motor],
            "position": self._position.copy(),
            "live_actions": self._live_actions.copy(),
        }
