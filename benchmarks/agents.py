"""`learn` and `predict` of each agent."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks.jobs import SEED
from benchmarks.report import Table, Target, duration, faster
from benchmarks.timing import Job, once, race
from tnt_gym.experiments.plugins import find_agent

DUAL, MAZE = "DualSensorMotor-v0", "NoisyMaze-10x10-v0"
AGENTS = (
    ("actor-critic", {}, DUAL, 3000),
    ("actor-critic", {"rule": "paper"}, DUAL, 10_000),
    ("sac", {}, DUAL, 100),
    ("a2c", {}, DUAL, 500),
    ("planner", {}, MAZE, 15_000),
    ("actor-critic", {}, MAZE, 3000),
    ("ppo", {}, MAZE, 2048),
    ("dqn", {}, MAZE, 1000),
    ("recurrent-ppo", {}, MAZE, 128),
)
"""The plugin, its settings, the env, and the steps of one call of `learn`."""
_BATCH = 1024


def measure() -> Iterator[Target | Table]:
    jobs = [_learning(_make(*case[:3]), case[3]) for case in AGENTS[:4]]
    replay, paper, sac, a2c = race(*jobs, repeats=3)
    yield faster(f"`ActorCritic.learn` on {DUAL}, default rule", 10, "SB3's SAC", replay, sac)
    yield faster(f"`ActorCritic.learn` on {DUAL}, paper's rule", 50, "SB3's A2C", paper, a2c)
    yield Table(
        "Agents",
        "Default settings, through Gymnasium. `learn` is for one step, on a second call, when every agent's updates "
        "have begun. `predict` is for one observation.",
        ["Agent", "Env", "`learn`", "`predict`", f"`predict`, batch of {_BATCH:,}"],
        [_row(*case) for case in AGENTS],
    )


def _make(name: str, settings: dict[str, Any], env_id: str) -> Any:
    return find_agent(name)(gym.make(env_id), seed=SEED, **settings)


def _learning(agent: Any, steps: int) -> Job:
    goes_on = {"reset_num_timesteps": False} if hasattr(agent, "get_env") else {}  # or SB3 would warm up again
    return Job(partial(agent.learn, steps, **goes_on), steps)


def _row(name: str, settings: dict[str, Any], env_id: str, steps: int) -> list[str]:
    agent, env = _make(name, settings, env_id), gym.make(env_id)
    learning = _learning(agent, steps)
    learning.call()
    batch = np.array([env.reset(seed=seed)[0] for seed in range(_BATCH)])
    times = once(learning), *race(_predicting(agent, batch[0], 1), _predicting(agent, batch, _BATCH))
    label = ", ".join([f"`{name}`", *(f'`{key}="{value}"`' for key, value in settings.items())])
    return [label, env_id, *map(duration, times)]


def _predicting(agent: Any, observations: Any, count: int) -> Job:
    state = None

    def predict() -> None:
        nonlocal state
        _, state = agent.predict(observations, state, deterministic=True)

    return Job(predict, count)
