"""Continuous worlds whose speed is hidden."""

import gymnasium as gym
import numpy as np

LINE, PLANE = (gym.spaces.Box(-np.inf, np.inf, (n,), np.float64) for n in (1, 2))
PUSHES = gym.spaces.Discrete(2)


def spring(steps, seed, noise=0.0, length=100):
    """A pushed mass on a spring. Return its noisy places, the actions, the starts, and its true places and speeds."""
    rng = np.random.default_rng(seed)
    actions, states = rng.integers(2, size=steps), np.zeros((steps, 2))
    for t in range(steps):
        place, speed = states[t - 1]
        speed = 0.99 * speed - 0.04 * place + 0.04 * (2 * actions[t - 1] - 1)
        states[t] = (place + speed, speed) if t % length else (rng.normal(), 0.0)
    return states[:, :1] + rng.normal(0, noise, (steps, 1)), actions, np.arange(steps) % length == 0, states


def pendulum(steps, seed, noise=0.0):
    """The same for a pendulum that shows its tip."""
    rng = np.random.default_rng(seed)
    actions, states = rng.integers(2, size=steps), np.zeros((steps, 2))
    for t in range(steps):
        angle, speed = states[t - 1]
        speed += 0.04 * np.sin(angle) + 0.01 * (2 * actions[t - 1] - 1)
        states[t] = (angle + speed, speed) if t % 100 else (rng.uniform(-np.pi, np.pi), 0.0)
    tips = np.column_stack((np.cos(states[:, 0]), np.sin(states[:, 0])))
    return tips + rng.normal(0, noise, tips.shape), actions, np.arange(steps) % 100 == 0, states


def codes(actions, starts):
    return np.where(starts, -1, np.roll(actions, 1))


def unexplained(features, target):
    """The error of a linear read-out, as a share of the target's spread."""
    features = np.column_stack((features, np.ones(len(features))))
    return np.std(target - features @ np.linalg.lstsq(features, target)[0]) / np.std(target)
