"""Whether youthening and the Mexican hat, which the paper proposes and does not test, help a TNT."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tnt_gym.envs.maze import NoisyMazeEnv
from tnt_gym.experiments.scoring import accuracy, name_nodes
from tnt_gym.learners.lattice.model import TNT

STEPS = 10_000
VARIANTS: dict[str, dict[str, Any]] = {
    "neither": {},
    "youthening=0.0003": {"youthening": 3e-4},
    "youthening=0.003": {"youthening": 3e-3},
    "mexican_hat=0.5": {"mexican_hat": 0.5},
    "mexican_hat=1": {"mexican_hat": 1.0},
}
SITUATIONS = {
    "5×5 lattice": (5, False),
    "8×8 lattice": (8, False),
    "5×5 lattice, new walls": (5, True),
}
"""The side of the lattice, and whether the walls change. The maze is 5×5."""


@dataclass(frozen=True)
class OptionTrial:
    situation: str
    seed: int
    shortening: int = 1


def run(trial: OptionTrial) -> dict[str, dict[str, float]]:
    """Return each variant's percentage of right cells, and the fewest nodes that together win 95 % of the steps.

    Where the walls change, the network learns in one maze for five times as long first.
    """
    side, changing = SITUATIONS[trial.situation]
    steps = STEPS // trial.shortening
    env = NoisyMazeEnv(5, maze_seed=trial.seed, goal=None)
    training, naming, test = (env.walk(steps, 10 * trial.seed + number) for number in range(3))
    lessons = [training]
    if changing:
        lessons.insert(0, NoisyMazeEnv(5, maze_seed=trial.seed + 500, goal=None).walk(5 * steps, 10 * trial.seed + 3))
    results = {}
    for variant, settings in VARIANTS.items():
        model = TNT(env.observation_space, env.action_space, lattice=(side, side), **settings)
        for lesson in lessons:
            model.fit(*lesson[:3])
        winners = model.filter(*test[:3])
        wins = np.cumsum(np.sort(np.bincount(winners))[::-1])
        results[variant] = {
            "accuracy": 100 * accuracy(name_nodes(model.filter(*naming[:3]), naming.states), winners, test.states),
            "nodes": float(np.searchsorted(wins, 0.95 * steps) + 1),
        }
    return results
