"""Whether a settled map stays settled: under an expert, when its sensor sticks or gets quieter, and in a planner."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TransformObservation

from tnt_gym.arrays import IntArray
from tnt_gym.envs.grid import GridEnv
from tnt_gym.experiments.plugins import find_agent
from tnt_gym.experiments.scoring import accuracy
from tnt_gym.reproduce.episodes import best_actions, first_episodes
from tnt_gym.reproduce.measuring import Figures, Run, Trial
from tnt_gym.reproduce.targets import Case, Section, Target
from tnt_gym.reproduce.walking import advance, random_steps
from tnt_gym.wrappers.single import TNTObservationWrapper

_ROOM = "AliasedRoom-v0"
_GOING_ON = 30_000  # added to a trial's seed, so that no two walks share one
_STUCK_STEPS, _QUIET_NOISE = 10_000, 0.1
_CHECK_STEPS, _CHECK_EPISODES = 50_000, 500


def shortest_ways(env: GridEnv) -> IntArray:
    """Return for each cell the first action that leads nearer to the goal."""
    neighbours, _, goals, _, _ = env.tables()
    distances = np.where(goals, 0.0, np.inf)
    for _ in range(len(goals)):
        distances = np.minimum(distances, 1.0 + distances[neighbours].min(axis=1))
    return distances[neighbours].argmin(axis=1)


def go_to_the_goal(run: Run, steps: int, seed: int, random_share: float) -> None:
    """Go on learning behind an expert, which knows the true cell."""
    source = run.world.source
    world: Any = gym.make(_ROOM) if source.symbols is not None else gym.make("NoisyMaze-v0", layout=source.layout)
    world.unwrapped.noise = source.noise
    env, ways = TNTObservationWrapper(world, run.model), shortest_ways(world.unwrapped).tolist()
    rng, info = np.random.default_rng(seed), env.reset(seed=seed)[1]
    for chosen in np.where(rng.random(steps) < random_share, rng.integers(4, size=steps), -1).tolist():
        _, _, terminated, truncated, info = env.step(ways[info["state"]] if chosen < 0 else chosen)
        if terminated or truncated:
            info = env.reset()[1]


def get_stuck(run: Run, steps: int, seed: int) -> None:
    """Go on learning from a walk whose first readings are all the same."""
    source, readings, n_stuck = run.world.source, list[Any](), _STUCK_STEPS // run.trial.shortening

    def stick(observation: Any) -> Any:
        readings.append(observation)
        return readings[0] if len(readings) <= n_stuck else observation

    env = TransformObservation(source, stick, source.observation_space)
    advance(random_steps(TNTObservationWrapper(env, run.model), seed), n_stuck + steps)


def get_quieter(run: Run, steps: int, seed: int) -> None:
    run.world.source.noise = _QUIET_NOISE
    advance(random_steps(TNTObservationWrapper(run.world.source, run.model), seed), steps)


def score_by_old_names(trial: Trial, then: Callable[..., None]) -> Figures:
    """Learn a map and name its nodes. Tell what it has lost on a random walk, and how it has grown, after `then`."""
    run = Run(trial)
    names, n_nodes, noise = run.names(run.world), run.model.n_nodes, run.world.source.noise
    labels, walk = run.test(run.world)
    before = 100 * accuracy(names, labels, walk.states)
    then(run, trial.more_steps // trial.shortening, trial.seed + _GOING_ON)
    run.world.source.noise = noise
    right = 100 * accuracy(names, run.test(run.world)[0], walk.states)
    return {"right": right, "lost": before - right, "growth": 100 * (run.model.n_nodes / n_nodes - 1)}


def check_planner(trial: Trial) -> Figures:
    """Train a planner, and find the least share of episodes that it solves at any check."""
    agent, envs = find_agent("planner")(gym.make(_ROOM), seed=trial.seed), gym.make_vec(_ROOM, _CHECK_EPISODES)
    shares = []
    for _ in range(trial.steps // _CHECK_STEPS):
        agent.learn(_CHECK_STEPS // trial.shortening)
        shares.append(100 * first_episodes(best_actions(agent), envs, trial.seed).won.mean())
    return {"solved": min(shares), "nodes": agent.model.n_nodes}


def _case(name: str, trial: Trial, then: Callable[..., None]) -> Case:
    targets = Target("right"), Target("lost", most=1, every_seed=True), Target("growth", most=5, every_seed=True)
    return Case(name, trial, targets, measure=partial(score_by_old_names, then=then))


SECTIONS = [
    Section(
        "A settled map stays settled",
        "A map is learned online from 100,000 random steps, and its nodes are named. It goes on learning as stated, "
        "and is then scored by the old names on the same random walk as before. The way to the goal is chosen from the "
        "true cell. The maze is 10×10, at noise 1/3 unless stated.",
        [
            *(
                _case(
                    f"600,000 steps straight to the goal, {name}, {100 * share:g} % random actions",
                    Trial(world, 100_000, options, more_steps=600_000),
                    partial(go_to_the_goal, random_share=share),
                )
                for name, world, options in (("four-symbol room", "room", {}), ("noise 1/2", "maze", {"noise": 0.5}))
                for share in (0.0, 0.05)
            ),
            _case(
                f"{_STUCK_STEPS:,} repeats of one reading, then 20,000 clean steps",
                Trial("maze", 100_000, more_steps=20_000),
                get_stuck,
            ),
            _case(
                f"The noise falls to {_QUIET_NOISE} for 50,000 steps",
                Trial("maze", 100_000, more_steps=50_000),
                get_quieter,
            ),
        ],
    ),
    Section(
        "A planner that goes on learning",
        f"`BeliefPlanner` on `{_ROOM}`. After every {_CHECK_STEPS:,} steps it plays {_CHECK_EPISODES} episodes.",
        [
            Case(
                "1,000,000 steps",
                Trial(_ROOM, 1_000_000),
                (Target("solved", least=99, every_seed=True), Target("nodes")),
                measure=check_planner,
            )
        ],
    ),
]
