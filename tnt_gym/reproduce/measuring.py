"""Train a default `GrowingTNT` in a world and score it. Every measure here takes a trial and returns named figures."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tnt_gym.arrays import IntArray
from tnt_gym.experiments.scoring import UNNAMED, accuracy, name_nodes
from tnt_gym.learners.growing.model import GrowingTNT
from tnt_gym.reproduce.walking import advance, cpu_seconds, random_steps
from tnt_gym.reproduce.worlds import MAKERS, World, moved_maze
from tnt_gym.wrappers.single import TNTObservationWrapper

Figures = dict[str, Any]
TEST_STEPS = 20_000
_NAMING, _TESTING, _GOING_ON = 10_000, 20_000, 30_000  # added to a trial's seed, so that no two walks share one


@dataclass(frozen=True)
class Trial:
    """One model's life."""

    world: str
    """A key of `worlds.MAKERS`, or an env id."""
    steps: int
    options: dict[str, Any] = field(default_factory=dict)
    online: bool = True
    """Whether it learns through the wrapper, or else in `fit`."""
    noises: tuple[float, ...] = ()
    """The noises to test at, if not that of training."""
    more_steps: int = 0
    """How long it goes on learning, for the measures that ask for that."""
    seed: int = 0
    shortening: int = 1
    """Divides the length of every walk."""


class Run:
    """A model that has learned the world of a trial."""

    def __init__(self, trial: Trial) -> None:
        self.trial, self.world = trial, MAKERS[trial.world](trial.seed, **trial.options)
        env = self.world.env()
        self.model = GrowingTNT(env.observation_space, env.action_space, seed=trial.seed)
        self.n_states = len(self.world.source.true_model().start)
        self.seconds = self.learn(self.world, trial.steps, trial.seed)

    def learn(self, world: World, steps: int, seed: int) -> float:
        """Learn from a new walk. Return the CPU seconds, which include the env's when online."""
        if self.trial.online:
            env = TNTObservationWrapper(world.env(), self.model)
            return cpu_seconds(advance, random_steps(env, seed), steps // self.trial.shortening)
        return cpu_seconds(self.model.fit, *world.seen(self._walk(world, steps, seed)))

    def names(self, world: World) -> IntArray:
        """Name each id after its most frequent true state, on a separate walk at the training noise."""
        walk = self._walk(world, max(50_000, 200 * self.n_states), self.trial.seed + _NAMING)
        names = name_nodes(self.model.filter(*world.seen(walk)), walk.states)
        return np.pad(names, (0, self.model.n_ids - len(names)), constant_values=UNNAMED)

    def test(self, world: World) -> tuple[IntArray, Any]:
        """Return the frozen model's labels of the test walk, and that walk."""
        walk = self._walk(world, max(TEST_STEPS, 20 * self.n_states), self.trial.seed + _TESTING)
        return self.model.filter(*world.seen(walk)), walk

    def score(self, world: World, names: IntArray) -> Figures:
        """Return the percentage of right states and the ceiling, by test noise, and the counts of nodes and cells."""
        trained_at, shares = world.source.noise, []
        for world.source.noise in self.trial.noises or (trained_at,):
            labels, walk = self.test(world)
            shares.append((accuracy(names, labels, walk.states), world.ceiling(walk)))
        world.source.noise = trained_at
        right, ceiling = 100 * np.transpose(shares)
        return {
            "right": right,
            "ceiling": ceiling,
            "gap": ceiling - right,
            "nodes": self.model.n_nodes,
            "uncovered": len(np.setdiff1d(np.arange(self.n_states), names[self.model.nodes])),
            "seconds": self.seconds,
        }

    def _walk(self, world: World, steps: int, seed: int) -> Any:
        return world.source.walk(steps // self.trial.shortening, seed)


def train_and_score(trial: Trial) -> Figures:
    """Score a model. If it then has `more_steps` in the same world, also tell how stable its ids are."""
    run = Run(trial)
    names = run.names(run.world)
    figures = run.score(run.world, names)
    if trial.more_steps:
        labels, _ = run.test(run.world)
        run.learn(run.world, trial.more_steps, trial.seed + _GOING_ON)
        figures["kept"] = ids_kept(names, run.names(run.world))
        figures["relabelled"] = 100 * np.mean(run.test(run.world)[0] != labels)
    return figures


def move_walls_and_score(trial: Trial) -> Figures:
    """Move a tenth of the walls of a learned 10×10 maze, and score the model after `more_steps` in the new one."""
    run, changed = Run(trial), moved_maze(trial.seed, 0.1)
    names = run.names(run.world)
    at_first = run.score(changed, names)["gap"]
    run.learn(changed, trial.more_steps, trial.seed + _GOING_ON)
    new_names = run.names(changed)
    return {**run.score(changed, new_names), "gap_at_first": at_first, "kept": ids_kept(names, new_names)}


def ids_kept(before: IntArray, after: IntArray) -> float:
    """Return the percentage of named ids that still have their name. An id that is no longer in use has lost it."""
    ids = np.flatnonzero(before != UNNAMED)
    return 100 * float(np.mean(before[ids] == after[ids]))
