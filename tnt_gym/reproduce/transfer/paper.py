"""The runs of Shibata's paper: three shapes of network, three ablations, and smaller initial weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from tnt_gym.envs.dual_sensor import COMBINATIONS
from tnt_gym.experiments.plugins import find_agent
from tnt_gym.experiments.transfer_scoring import ENV_ID, TRAINED, UNTRAINED, correlation, mean_steps, top_layers

SHAPES = {"40-20-10": (40, 20, 10), "40": (40,), "40-40-40": (40, 40, 40)}
MAIN_SHAPE = "40-20-10"
ABLATIONS = tuple("-".join(pair) for pair in TRAINED)
SMALLER_SCALES = (0.5, 0.1)
CHECKPOINTS = (0, 1 / 60, 1 / 30, 1 / 15, 1 / 10, 1 / 6, 1 / 4, 1 / 3, 1 / 2, 3 / 4, 1)
"""As shares of a run."""


@dataclass(frozen=True)
class PaperTrial:
    seed: int
    steps: int
    shape: str = MAIN_SHAPE
    without: str | None = None
    """A trained pair to leave out, such as "s1-m2"."""
    init_scale: float = 1.0
    keep_layers: bool = False


def run(trial: PaperTrial) -> dict[str, Any]:
    """Train by the paper's rule. The curve, a row of four pairs per checkpoint, is scored from 60 starts."""
    env = gym.make(ENV_ID, combinations=[pair for pair in TRAINED if "-".join(pair) != trial.without])
    settings = {"rule": "paper", "hidden": SHAPES[trial.shape], "init_scale": trial.init_scale}
    agent = find_agent("actor-critic")(env, seed=trial.seed, **settings)
    curve = []
    for share in CHECKPOINTS if trial.init_scale == 1 else (1,):
        agent.learn(round(share * trial.steps) - agent.num_timesteps)
        curve.append([mean_steps(agent, pair, side=8) for pair in COMBINATIONS])
    layers = top_layers(agent)
    return {
        "curve": np.round(curve, 2),
        "untrained": round(mean_steps(agent, UNTRAINED), 3),
        "correlation": round(correlation(layers), 3),
        "layers": layers.round(3) if trial.keep_layers else None,
    }


def select(
    runs: Sequence[dict[str, Any]], shape: str, without: str | None = None, init_scale: float = 1.0
) -> list[dict[str, Any]]:
    """Return the saved runs of one setting."""
    return [row for row in runs if (row["shape"], row["without"], row["init_scale"]) == (shape, without, init_scale)]
