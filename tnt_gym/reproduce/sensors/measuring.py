"""Train a default `GrowingTNT` behind a faulty sensor, and score it beside the exact filter that knows the fault."""

from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.envs.true_model import TrueModel
from tnt_gym.experiments.scoring import accuracy, name_nodes
from tnt_gym.learners.growing.model import GrowingTNT
from tnt_gym.model.recording import Walk
from tnt_gym.reproduce.measuring import TEST_STEPS, Figures, Trial
from tnt_gym.reproduce.sensors.faults import FAULTS, Sensor
from tnt_gym.reproduce.worlds import maze
from tnt_gym.wrappers.single import TNTObservationWrapper

MARGIN, MOST_NODES = 2.0, 110
_NAMING, _TESTING = 10_000, 20_000  # added to a trial's seed, so that no two walks share one
_CHUNK = 256  # steps whose likelihoods are computed at once


class Playback(gym.Env[Any, Any]):
    """Shows recorded readings in turn. It must be given the actions that they were recorded under."""

    def __init__(self, readings: FloatArray, action_space: gym.Space[Any]) -> None:
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, readings.shape[1:], np.float64)
        self.action_space, self._readings = action_space, iter(readings)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return next(self._readings), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        return next(self._readings), 0.0, False, False, {}


def faulty_walk(sensor: Sensor, maze_seed: int, steps: int, seed: int, training: bool = False) -> Walk:
    """Return an endless random walk in a 10×10 maze, as a sensor reads it."""
    source = maze(maze_seed).source
    walk, read = source.walk(steps, seed), sensor.read_in_training if training else sensor.read
    return walk._replace(observations=read(source.true_model().centres[walk.states], np.random.default_rng((seed, 1))))


def exact_filter(sensor: Sensor, world: TrueModel, walk: Walk) -> IntArray:
    """Return the likeliest cell at each step, by the forward algorithm on the moves between cells."""
    assert world.centres is not None
    matrices, readings = np.array([matrix.toarray() for matrix in world.transitions]), walk.observations
    sources, targets = np.nonzero(matrices.any(axis=0))
    chances, belief = matrices[:, sources, targets], world.start * sensor.likelihoods(readings[:1], world.centres)[0]
    cells = [belief.argmax()]
    for first in range(0, len(readings) - 1, _CHUNK):
        likelihoods = sensor.along_edges(readings[first : first + _CHUNK + 1], world.centres, sources, targets)
        for weights in likelihoods * chances[walk.actions[first : first + len(likelihoods)]]:
            belief = np.bincount(targets, belief[sources] * weights / belief.sum(), len(belief))
            cells.append(belief.argmax())
    return np.array(cells)


def learn(walk: Walk, online: bool, seed: int) -> GrowingTNT:
    """Return a model that has learned a walk in a maze, through the wrapper or else by `fit`."""
    env = Playback(walk.observations, gym.spaces.Discrete(4))
    model = GrowingTNT(env.observation_space, env.action_space, seed=seed)
    if not online:
        return model.fit(walk.observations, walk.actions)
    wrapper = TNTObservationWrapper(env, model)
    wrapper.reset()
    for action in walk.actions[:-1].tolist():
        wrapper.step(action)
    return model


@cache
def _test(fault: str, seed: int, steps: int) -> tuple[Walk, float]:
    """Return the test walk, and the percentage of its steps that the exact filter gets right."""
    walk = faulty_walk(FAULTS[fault], seed, steps, seed + _TESTING)
    return walk, 100 * float(np.mean(exact_filter(FAULTS[fault], maze(seed).source.true_model(), walk) == walk.states))


def learn_and_score(trial: Trial) -> Figures:
    """Measure the trial whose `world` is the name of a fault."""
    sensor, seed, steps = FAULTS[trial.world], trial.seed, trial.steps // trial.shortening
    model = learn(faulty_walk(sensor, seed, steps, seed, training=True), trial.online, seed)
    naming = faulty_walk(sensor, seed, steps, seed + _NAMING)
    names = name_nodes(model.filter(naming.observations, naming.actions), naming.states)
    test, ceiling = _test(trial.world, seed, TEST_STEPS // trial.shortening)
    right = 100 * accuracy(names, model.filter(test.observations, test.actions), test.states)
    passing = 100.0 * (ceiling - right <= MARGIN and model.n_nodes <= MOST_NODES)
    return {"right": right, "ceiling": ceiling, "gap": ceiling - right, "nodes": model.n_nodes, "passing": passing}
