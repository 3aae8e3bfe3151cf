"""The trials of `tnt-gym reproduce planning`: a learning curve of the planner or of a baseline, and curiosity alone."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numba.core import event

import tnt_gym
from tnt_gym.experiments.compare_trial import Clock
from tnt_gym.experiments.plugins import find_agent
from tnt_gym.reproduce.episodes import best_actions
from tnt_gym.reproduce.planning.worlds import Score, World, informed_policy, play

NEAR = 1.25
"""Steps per episode, as a multiple of those of the planner that is given the true maze."""


class Point(NamedTuple):
    """A `Score` after this many steps and this much CPU time of training."""

    steps: int
    cpu_seconds: float
    mean_return: float
    mean_length: float
    finished: float


@dataclass(frozen=True)
class Baseline:
    """An SB3 plugin on `n_envs` copies of the env, which sees `frames` observations or this `output` of the wrapper."""

    plugin: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    frames: int = 1
    output: Any = None
    n_envs: int = 16


@dataclass(frozen=True)
class Trial:
    """One learning curve: the planner's, or a `baseline`'s, which ends once it is `NEAR` the informed policy."""

    world: World
    seed: int
    checkpoints: tuple[int, ...]
    baseline: Baseline | None = None


def informed_score(world: World, seed: int) -> Score | None:
    """Return the score of planning on the env's own table, if it has one."""
    policy = informed_policy(world.make(seed))
    return None if policy is None else play(policy, world.make_many(seed), seed)


def learning_curve(trial: Trial) -> list[Point]:
    """CPU time covers learning with the env under it, and leaves out imports, construction, compiling and scoring."""
    agent, learn, score = (_planner if trial.baseline is None else _baseline)(trial)
    informed = informed_score(trial.world, trial.seed) if trial.baseline else None
    curve: list[Point] = []
    clock = Clock()
    with event.install_listener("numba:compiler_lock", clock):
        clock.start()
        for checkpoint in trial.checkpoints:
            if checkpoint > agent.num_timesteps:  # a whole rollout may have passed it
                learn(checkpoint - agent.num_timesteps)
                with clock.paused():
                    curve.append(Point(agent.num_timesteps, round(clock.seconds, 4), *score()))
                if informed and curve[-1].mean_length <= NEAR * informed.mean_length:
                    break
    return curve


def _planner(trial: Trial) -> tuple[Any, Callable[[int], Any], Callable[[], Score]]:
    agent = find_agent("planner")(trial.world.make(trial.seed), seed=trial.seed)
    return agent, agent.learn, partial(play, best_actions(agent), trial.world.make_many(trial.seed), trial.seed)


def _baseline(trial: Trial) -> tuple[Any, Callable[[int], Any], Callable[[], Score]]:
    """Positions are normalised. A score is the better of two, with greedy and with sampled actions."""
    from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

    from tnt_gym.sb3 import VecTNT

    world, seed, baseline = trial.world, trial.seed, trial.baseline
    assert baseline is not None
    venv: Any = DummyVecEnv([partial(world.make, seed)] * baseline.n_envs)
    envs = world.make_many(seed)
    if baseline.output:
        venv = VecTNT(venv, output=baseline.output, seed=seed)
        envs = tnt_gym.TNTVectorObservationWrapper(envs, venv.model, output=baseline.output, learn=False)
    scaler = VecNormalize(venv, norm_obs=baseline.output in (None, "prototype"), norm_reward=False)
    venv = VecFrameStack(scaler, baseline.frames) if baseline.frames > 1 else scaler
    agent = find_agent(baseline.plugin)(venv, seed=seed, **baseline.settings)

    def policy(observations: Any, state: Any, deterministic: bool) -> Any:
        seen: Any = scaler.normalize_obs(observations)
        memory, earlier = state or (None, np.zeros((len(seen), *(venv.observation_space.shape or ())), np.float32))
        if baseline.frames > 1:
            seen = np.hstack((earlier[:, seen.shape[1] :], seen))
        actions, memory = agent.predict(seen, memory, np.full(len(seen), state is None), deterministic)
        return actions, (memory, seen)

    def score() -> Score:
        scores = [play(partial(policy, deterministic=greedy), envs, seed) for greedy in (True, False)]
        return min(scores, key=lambda score: score.mean_length)

    return agent, partial(agent.learn, reset_num_timesteps=False), score


@dataclass(frozen=True)
class CoverTrial:
    """A maze without a goal, in which every action is to be tried in every cell within `limit` steps."""

    size: int
    seed: int
    limit: int


class _Covered(Exception):
    """Ends the exploration."""


class _Coverage(gym.Wrapper[Any, Any, Any, Any]):
    """Counts the steps until each action was chosen in each true cell."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self.steps, self._tried = 0, set[tuple[int, int]]()
        self._world: Any = env.unwrapped

    def step(self, action: Any) -> Any:
        self.steps += 1
        self._tried.add((self._world.sighting[0], int(action)))
        if len(self._tried) == 4 * self.metadata["n_states"]:
            raise _Covered
        return self.env.step(action)


def steps_to_cover(trial: CoverTrial) -> dict[str, int | None]:
    """Return the steps that curiosity takes, and the median of nine random walks. None is more than the limit."""
    env: Any = _Coverage(gym.make("NoisyMaze-v0", size=trial.size, maze_seed=trial.seed, goal=None))
    walks = []
    for n in range(9):
        walk = env.unwrapped.walk(trial.limit, 9 * trial.seed + n)
        pairs, first_times = np.unique(4 * walk.states + walk.actions, return_index=True)
        walks.append(first_times.max() + 1 if len(pairs) == 4 * trial.size**2 else np.inf)
    random = int(np.median(walks)) if np.median(walks) < np.inf else None
    try:
        find_agent("planner")(env, seed=trial.seed).explore(trial.limit)
    except _Covered:
        return {"curiosity": env.steps, "random": random}
    return {"curiosity": None, "random": random}
