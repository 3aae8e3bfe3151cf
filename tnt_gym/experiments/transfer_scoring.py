"""Measures of an agent on the dual-sensor task. They only ever call `predict` and `hidden_activations`."""

import math
from typing import Any

import numpy as np

from tnt_gym.arrays import FloatArray
from tnt_gym.envs.dual_sensor import BEST_MEAN_STEPS, COMBINATIONS, GOAL_HIGH, GOAL_LOW, HIGH, LOW, SENSORS
from tnt_gym.envs.dual_sensor_vector import DualSensorMotorVectorEnv

ENV_ID = "DualSensorMotor-v0"
TRAINED, UNTRAINED = COMBINATIONS[:3], COMBINATIONS[3]
SOLVED = 1.1 * BEST_MEAN_STEPS
PLACES = 9
"""Along each side, for the 81 places of the paper's Figure 7."""


def mean_steps(
    agent: Any, pair: tuple[str, str], *, motor_in_observation: bool = False, side: int = 32, give_up: float = math.inf
) -> float:
    """Return the mean steps to the goal without exploration, where an episode that fails counts as 100.

    The starts are those outside the goal of a side × side grid. If 8 divides `side`, their best mean is exactly 22/15.
    Once the mean is known to be above `give_up`, some number above that is returned.
    """
    starts = _grid(LOW + (np.arange(side) + 0.5) * (HIGH - LOW) / side)
    starts = starts[~((starts >= GOAL_LOW) & (starts <= GOAL_HIGH)).all(axis=1)]
    envs = DualSensorMotorVectorEnv(len(starts), [pair], motor_in_observation)
    observations, _ = envs.reset(seed=0, options={"position": starts})
    actions = np.zeros(envs.action_space.shape or (), np.float32)
    running, steps = np.ones(len(starts), bool), 0
    while running.any() and steps <= give_up * len(starts):
        steps += int(running.sum())
        actions[running] = agent.predict(observations[running], deterministic=True)[0]
        observations, _, terminated, truncated, _ = envs.step(actions)
        running &= ~(terminated | truncated)
    return steps / len(starts)


def top_layers(agent: Any) -> FloatArray:
    """Return the top hidden layer, shaped (sensors, places, units), with the places row by row."""
    places = _grid(np.linspace(LOW, HIGH, PLACES))
    envs = DualSensorMotorVectorEnv(len(places))
    views = (envs.reset(seed=0, options={"sensor": sensor, "position": places})[0] for sensor in SENSORS)
    return np.array([agent.hidden_activations(observations) for observations in views], np.float64)


def correlation(layers: FloatArray) -> float:
    """Return Pearson's correlation between the two sensors, over all places and units of `top_layers` together."""
    return float(np.corrcoef(layers[0].ravel(), layers[1].ravel())[0, 1])


def _grid(ticks: FloatArray) -> FloatArray:
    return np.stack(np.meshgrid(ticks, ticks), axis=-1).reshape(-1, 2)
