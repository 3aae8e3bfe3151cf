"""Worlds with known true states, in which a learner can be scored. Each maker takes a seed, then its options."""

from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TransformObservation
from scipy.sparse import csr_array

from tnt_gym.arrays import FloatArray
from tnt_gym.envs.layout import move_walls
from tnt_gym.envs.room import random_room, uniform_room
from tnt_gym.envs.true_model import TrueModel, symbol_emissions
from tnt_gym.experiments.scoring import exact_filter
from tnt_gym.model.recording import Walk
from tnt_gym.reproduce.walking import Env, record

TAXI = "Taxi-v4" if "Taxi-v4" in gym.registry else "Taxi-v3"
"""Gymnasium has one or the other."""


@dataclass(frozen=True, eq=False)
class World:
    """A source of observations, which reach the learner as `observation @ matrix + offset` if there is a matrix."""

    source: Any
    """An env that has `noise`, `walk` and `true_model`, as a maze does."""
    matrix: FloatArray | None = None
    offset: float = 0.0

    def env(self) -> Env:
        """Return the env as the learner sees it."""
        if self.matrix is None:
            return self.source
        return TransformObservation(self.source, self._distort, _any_numbers(self.matrix.shape[1]))

    def seen(self, walk: Walk) -> tuple[Any, Any, Any]:
        """Return what the learner may know of one of the source's walks."""
        return self._distort(walk.observations), walk.actions, walk.episode_starts

    def ceiling(self, walk: Walk) -> float:
        """Return the share of the walk's states that the exact filter gets right."""
        return float(np.mean(exact_filter(self.source.true_model(), walk) == walk.states))

    def _distort(self, observations: Any) -> Any:
        return observations if self.matrix is None else observations @ self.matrix + self.offset


class Simulation(gym.Env[Any, Any]):
    """An endless walk in a `TrueModel` that has centres."""

    def __init__(self, model: TrueModel) -> None:
        assert model.centres is not None
        self._model, self._centres, self.noise = model, model.centres, model.noise
        self.observation_space = _any_numbers(model.centres.shape[1])
        self.action_space = gym.spaces.Discrete(len(model.transitions))
        self._thresholds = [matrix.toarray().cumsum(axis=1)[:, :-1].tolist() for matrix in model.transitions]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = int(self.np_random.choice(len(self._centres), p=self._model.start))
        return self.np_random.normal(self._centres[self._state], self.noise), {"state": self._state}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        rng = self.np_random
        self._state = bisect(self._thresholds[action][self._state], rng.random())
        observation = self._centres[self._state] + rng.normal(0.0, self.noise, self._centres.shape[1])
        return observation, 0.0, False, False, {"state": self._state}

    def walk(self, steps: int, seed: int) -> Walk:
        return record(self, steps, seed)

    def true_model(self) -> TrueModel:
        return replace(self._model, noise=self.noise)


class ToyText(gym.Wrapper[Any, Any, Any, Any]):
    """One of Gymnasium's tabular envs, with a share `noise` of its observations replaced at random."""

    def __init__(self, env_id: str, noise: float) -> None:
        super().__init__(gym.make(env_id))
        tables: Any = self.unwrapped
        self.noise, self._tables, self._n_states = noise, tables, len(tables.P)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        state, _ = self.env.reset(seed=seed, options=options)
        return self._observe(state), {"state": state}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        state, reward, terminated, truncated, _ = self.env.step(action)
        return self._observe(state), reward, terminated, truncated, {"state": state}

    def walk(self, steps: int, seed: int) -> Walk:
        return record(self, steps, seed)

    def true_model(self) -> TrueModel:
        n, table = self._n_states, self._tables.P
        chances, goals = np.zeros((len(table[0]), n, n)), np.zeros(n, bool)
        for action, state in np.ndindex(chances.shape[:2]):
            for chance, target, _, ends in table[state][action]:
                chances[action, state, target] += chance
                goals[target] |= ends
        start, emissions = self._tables.initial_state_distrib, symbol_emissions(np.arange(n), n, self.noise)
        return TrueModel([csr_array(rows) for rows in chances], start, goals, noise=self.noise, emissions=emissions)

    def _observe(self, state: int) -> int:
        rng = self._tables.np_random
        return int(rng.integers(self._n_states)) if rng.random() < self.noise else state


def maze(seed: int, size: int = 10, **options: Any) -> World:
    return World(gym.make("NoisyMaze-v0", size=size, maze_seed=seed, goal=None, **options).unwrapped)


def moved_maze(seed: int, share: float) -> World:
    """The 10×10 maze of this seed, after a share of its walls has moved."""
    return maze(seed, layout=move_walls(maze(seed).source.layout, share, seed))


def distorted_maze(seed: int, matrix: list[list[float]], offset: float = 0.0) -> World:
    return World(maze(seed).source, np.array(matrix), offset)


def uneven_maze(seed: int, factors: tuple[float, float]) -> World:
    """A 10×10 maze whose noise in x and y is multiplied by these factors."""
    return World(_seen_along(seed, np.diag(np.reciprocal(factors))), np.diag(factors))


def x_only_maze(seed: int) -> World:
    return World(_seen_along(seed, np.eye(2, 1)))


def mixed_maze(seed: int, dimensions: int, own_noise: bool) -> World:
    """A 10×10 maze mixed into many dimensions, which each have their own noise or else share that of the position."""
    mixture = np.random.default_rng(seed).normal(size=(2, dimensions))
    return World(_seen_along(seed, np.linalg.qr(mixture.T)[0].T)) if own_noise else World(maze(seed).source, mixture)


def embedded_maze(seed: int, dimensions: int) -> World:
    """A 20×20 maze in which each cell shows a standard normal vector of its own, plus the usual noise."""
    model = maze(seed, 20).source.true_model()
    vectors = np.random.default_rng(seed).normal(size=(len(model.start), dimensions))
    return World(Simulation(replace(model, centres=vectors)))


def ring(seed: int, n_states: int) -> World:
    """States one unit apart on a circle. The actions go one back, one on, and two on."""
    angles = 2 * np.pi * (np.arange(n_states) / n_states + np.random.default_rng(seed).random())
    centres = n_states / (2 * np.pi) * np.column_stack((np.cos(angles), np.sin(angles)))
    return _graph(centres, (np.arange(n_states) + np.array([[-1], [1], [2]])) % n_states)


def random_graph(seed: int, n_states: int, dimensions: int) -> World:
    """States strewn over a cube, about 1.5 units apart, and three actions that each shuffle them."""
    rng = np.random.default_rng(seed)
    centres = rng.uniform(0, 1.5 * n_states ** (1 / dimensions), (n_states, dimensions))
    return _graph(centres, np.stack([rng.permutation(n_states) for _ in range(3)]))


def room(seed: int, layout: Any = "four-symbol", **options: Any) -> World:
    """The seed changes the walks only."""
    return World(gym.make("AliasedRoom-v0", layout=layout, goal=None, **options).unwrapped)


MAKERS: dict[str, Callable[..., World]] = {
    "maze": maze,
    "distorted maze": distorted_maze,
    "uneven maze": uneven_maze,
    "x-only maze": x_only_maze,
    "mixed maze": mixed_maze,
    "embedded maze": embedded_maze,
    "ring": ring,
    "random graph": random_graph,
    "room": room,
    "random room": lambda seed, size, n_symbols: room(seed, random_room(size, n_symbols, seed)),
    "uniform room": lambda seed, size: room(seed, uniform_room(size)),
    "toy text": lambda seed, env_id, noise: World(ToyText(env_id, noise)),
}


def _seen_along(seed: int, axes: FloatArray) -> Simulation:
    """Return a 10×10 maze that shows `position @ axes`, plus the usual noise in each dimension."""
    model = maze(seed).source.true_model()
    return Simulation(replace(model, centres=model.centres @ axes))


def _graph(centres: FloatArray, targets: Any) -> World:
    """As in a maze, the noise is 1/3, and one time in ten another action happens."""
    n, moves = len(centres), np.eye(len(centres))[targets]
    transitions = [csr_array(0.9 * move + 0.1 * (moves.sum(axis=0) - move) / (len(moves) - 1)) for move in moves]
    return World(Simulation(TrueModel(transitions, np.full(n, 1 / n), np.zeros(n, bool), centres, 1 / 3)))


def _any_numbers(dimensions: int) -> gym.spaces.Box:
    return gym.spaces.Box(-np.inf, np.inf, (dimensions,), np.float64)
