"""Tables 2 and 3 of Graziano, Koutník and Schmidhuber: their figures, our settings, and one trial."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import tnt_gym
from tnt_gym.arrays import IntArray
from tnt_gym.envs.maze import NoisyMazeEnv
from tnt_gym.experiments.scoring import NOISE_LEVELS, accuracy, exact_filter, name_nodes, nearest_cell
from tnt_gym.learners.base import Learner
from tnt_gym.learners.lattice.model import LatticeNetwork
from tnt_gym.model.recording import Walk

TRAINING_STEPS = {5: 10_000, 10: 50_000, 20: 100_000}
TRAINING_NOISE = 1 / 3
TEST_STEPS = 10_000
_SHOWN_STEPS = 1500


@dataclass(frozen=True)
class Line:
    """One line of the paper's tables, and our choices for what the paper leaves open, made on seeds below 1000."""

    network: str
    size: int
    reliability: float
    paper: tuple[float, ...]
    side: int
    """Of the lattice."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    start_on_walk: bool = False
    """Whether the prototypes start over the range of the training walk."""
    one_eta: float | None = None
    """The η of all test walks. A SOM has no use for one."""
    best_etas: tuple[float, ...] = ()
    """The η of each test noise."""


_ETAS = (24.0, 9.0, 3.5, 1.5, 1.1)
_SMALL = {"eta": 5.5, "initial_weight": 1e5, "extent": (-3e5, 3e5)}
LINES = {
    "SOM, 5×5, γ = 0.9": Line("SOM", 5, 0.9, (99.6, 79.4, 55.6, 25.5, 16.6), side=15),
    "T²HSOM, 5×5, γ = 0.9": Line(
        "T2HSOM", 5, 0.9, (96.6, 80.4, 59.2, 27.8, 17.9),
        side=12, settings={"eta": 0.5, "temperature": (1.0, 0.03, 2000.0)},
        one_eta=0.1, best_etas=(0.35, 0.1, 0.1, 0.1, 0.1),
    ),
    "TNT, 5×5, γ = 1": Line(
        "TNT", 5, 1.0, (100.0, 100.0, 99.9, 99.0, 98.2),
        side=5, settings=_SMALL, one_eta=1.1, best_etas=(9.0, 2.0, 1.5, 1.1, 1.1),
    ),
    "TNT, 5×5, γ = 0.9": Line(
        "TNT", 5, 0.9, (96.4, 94.4, 85.0, 73.1, 56.0),
        side=5, settings=_SMALL, one_eta=2.0, best_etas=_ETAS,
    ),
    "TNT, 10×10, γ = 0.9": Line(
        "TNT", 10, 0.9, (93.8, 92.2, 77.0, 56.9, 29.4),
        side=12, settings={"eta": 4.5, "initial_weight": 3000.0}, one_eta=2.0, best_etas=_ETAS,
    ),
    "TNT, 20×20, γ = 0.9": Line(
        "TNT", 20, 0.9, (86.8, 83.6, 72.9, 45.3, 23.0),
        side=25, settings={"eta": 5.5, "initial_weight": 10.0}, start_on_walk=True, one_eta=1.5, best_etas=_ETAS,
    ),
}  # fmt: skip
TABLES = {"Table 2": list(LINES)[:4], "Table 3": list(LINES)[3:]}


@dataclass(frozen=True)
class Trial:
    """One maze, with every learner on the same walks. `shortening` divides the length of each walk."""

    size: int
    reliability: float
    seed: int
    shortening: int = 1


class World:
    """A trial's maze and walks: one to learn from, one to name the nodes by, and one to test on at each noise."""

    def __init__(self, trial: Trial) -> None:
        self.env = NoisyMazeEnv(trial.size, maze_seed=trial.seed, reliability=trial.reliability, goal=None)
        self.spaces = self.env.observation_space, self.env.action_space
        self.seed = trial.seed
        steps = TRAINING_STEPS[trial.size] // trial.shortening
        self.training = self._walk(steps, TRAINING_NOISE, 0)
        self.naming = self._walk(steps, TRAINING_NOISE, 1)
        self.tests = [self._walk(TEST_STEPS // trial.shortening, noise, 2 + i) for i, noise in enumerate(NOISE_LEVELS)]

    def train(self, line: Line) -> LatticeNetwork:
        """Return the line's network, trained with the line's settings."""
        observations = self.training.observations
        start = {"extent": (observations.min(axis=0), observations.max(axis=0))} if line.start_on_walk else {}
        network = getattr(tnt_gym, line.network)
        return network(*self.spaces, lattice=(line.side, line.side), **line.settings, **start).fit(*self.training[:3])

    def names(self, model: Learner) -> IntArray:
        return name_nodes(model.filter(*self.naming[:3]), self.naming.states)

    def scores(self, model: Any, names: IntArray, etas: tuple[float, ...] = ()) -> list[float]:
        """Return the percentage of right cells at each noise, with the model's own η unless `etas` are given."""
        scores = []
        for level, walk in enumerate(self.tests):
            if etas:
                model.eta = etas[level]
            scores.append(100 * accuracy(names, model.filter(*walk[:3]), walk.states))
        return scores

    def bounds(self) -> dict[str, list[float]]:
        """Return the percentages of the exact filter and of the nearest cell, which both know the maze."""
        bounds: dict[str, list[float]] = {"ceiling": [], "nearest": []}
        for noise, walk in zip(NOISE_LEVELS, self.tests, strict=True):
            self.env.noise = noise
            for name, guess in (("ceiling", exact_filter), ("nearest", nearest_cell)):
                bounds[name].append(100 * float((guess(self.env, walk) == walk.states).mean()))
        return bounds

    def _walk(self, steps: int, noise: float, number: int) -> Walk:
        self.env.noise = noise
        return self.env.walk(steps, 10 * self.seed + number)


def run(trial: Trial) -> dict[str, dict[str, list[float]]]:
    """Return, for each line that is about this kind of maze, each contender's percentage at each noise."""
    world = World(trial)
    growing = tnt_gym.GrowingTNT(*world.spaces, seed=trial.seed).fit(*world.training[:3])
    shared = {"growing": world.scores(growing, world.names(growing)), **world.bounds()}
    results = {}
    for label, line in LINES.items():
        if (line.size, line.reliability) != (trial.size, trial.reliability):
            continue
        plain = world.train(Line(line.network, line.size, line.reliability, line.paper, side=line.size))
        results[label] = scores = {"defaults": world.scores(plain, world.names(plain)), **shared}
        tuned = world.train(line)
        names = world.names(tuned)
        if line.one_eta is None:
            scores["tuned"] = world.scores(tuned, names)
        else:
            scores["one_eta"] = world.scores(tuned, names, (line.one_eta,) * len(NOISE_LEVELS))
            scores["best_eta"] = world.scores(tuned, names, line.best_etas)
    return results


def example(trial: Trial) -> dict[str, Any]:
    """Return what Figure 3 shows: a maze's walls, the start of its training walk, and the TNT that learned from it."""
    world = World(trial)
    (line,) = (
        line
        for line in LINES.values()
        if (line.network, line.size, line.reliability) == ("TNT", trial.size, trial.reliability)
    )
    model = world.train(line)
    level, upright = world.env.scene().walls()
    return {
        "level_walls": level,
        "upright_walls": upright,
        "walk": world.training.observations[:_SHOWN_STEPS].astype(float).round(2),
        "prototypes": model.prototypes.round(3),
        "likeliest_next": [model.transitions(action).toarray().argmax(axis=1) for action in range(4)],
    }
