"""Stacked PPO and RecurrentPPO: the CPU time that they take to come near the best return, and their tuning."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numba.core import event

from tnt_gym.experiments.compare_trial import Clock
from tnt_gym.experiments.plugins import find_agent
from tnt_gym.reproduce.pomdps.scoring import Judge
from tnt_gym.reproduce.pomdps.tasks import Task

N_ENVS = 8
_SHARED = {"batch_size": 256, "n_epochs": 4, "ent_coef": 0.01, "gae_lambda": 0.8}
_LSTM = {"lstm_hidden_size": 32, "shared_lstm": True, "enable_critic_lstm": False}
FIRST_CHECK, CHECK_GROWTH = 0.25, 1.25
"""The CPU seconds before the first checkpoint, and the ratio of each one's to the last one's."""


@dataclass(frozen=True)
class Setting:
    """PPO on so many frames, or RecurrentPPO on one."""

    plugin: str
    frames: int
    options: dict[str, Any]
    """For the algorithm's constructor."""


GRID = (
    *(
        Setting("ppo", frames, {"learning_rate": rate, "n_steps": 128, **_SHARED})
        for frames in (4, 2, 12, 32)
        for rate in (3e-3, 1e-3)
    ),
    *(
        Setting("recurrent-ppo", 1, {"learning_rate": rate, "n_steps": 64, **_SHARED, "policy_kwargs": _LSTM})
        for rate in (6e-3, 2e-3)
    ),
)
SHORT_SIGHTED = Setting("ppo", 2, {"learning_rate": 3e-3, "n_steps": 128, **_SHARED, "gamma": 0.5})
"""Also tried in POPGym, whose recall games pay at once: a low discount takes the noise out of their advantages."""


class Frames(gym.Wrapper[Any, Any, Any, Any]):
    """Shows the last `depth` observations, each with the action before it, one-hot. Zeros precede an episode."""

    def __init__(self, env: Any, depth: int) -> None:
        super().__init__(env)
        self._symbols = np.eye(env.observation_space.n, dtype=np.float32)
        self._actions = np.eye(env.action_space.n + 1, env.action_space.n, dtype=np.float32)  # row −1: no action
        self._width = sum(codes.shape[1] for codes in (self._symbols, self._actions))
        self._size = depth * self._width
        self.observation_space = spaces.Box(0, 1, (self._size,))

    def begun(self, observations: Any) -> Any:
        """Return the frames at the start of one episode, or of a batch."""
        shape = np.shape(observations)
        return self.pushed(np.zeros((*shape, self._size), np.float32), np.full(shape, -1), observations)

    def pushed(self, frames: Any, actions: Any, observations: Any) -> Any:
        """Return the frames after a step."""
        return np.concatenate((frames[..., self._width :], self._actions[actions], self._symbols[observations]), -1)

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        self._frames = self.begun(observation)
        return self._frames, info

    def step(self, action: Any) -> Any:
        observation, *rest = self.env.step(action)
        self._frames = self.pushed(self._frames, action, observation)
        return self._frames, *rest


def race(task: Task, seed: int, settings: Sequence[Setting], seconds: float) -> list[dict[str, Any]]:
    """Run each setting in turn, for `seconds` or for as long as the quickest before it took to arrive."""
    judge, runs = Judge(task, seed), []
    for setting in settings:
        runs.append(run := _train(task, seed, setting, seconds, judge))
        seconds = min(seconds, run["seconds"]) if run["arrived"] else seconds
    return runs


def ranked(runs: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Put first the runs that arrived, the quickest first, and then the others by their best return."""
    return sorted(runs, key=lambda run: (0, run["seconds"]) if run["arrived"] else (1, -run["return"]))


def finalists(runs: Iterable[dict[str, Any]]) -> tuple[Setting, ...]:
    """Return the best setting of each algorithm, the better one first."""
    best: dict[str, Setting] = {}
    for run in ranked(runs):
        best.setdefault(run["setting"]["plugin"], Setting(**run["setting"]))
    return tuple(best.values())


def _train(task: Task, seed: int, setting: Setting, seconds: float, judge: Judge) -> dict[str, Any]:
    """A checkpoint's score is the better of two, with greedy and with sampled actions."""
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    venv = DummyVecEnv([lambda: Frames(task.make(), setting.frames)] * N_ENVS)
    stack: Any = venv.envs[0]
    options = {"gamma": task.discount, **deepcopy(setting.options)}
    agent = find_agent(setting.plugin)(VecNormalize(venv, norm_obs=False, gamma=options["gamma"]), seed=seed, **options)

    def policy(observations: Any, state: Any, greedy: bool) -> Any:
        frames = stack.begun(observations) if state is None else stack.pushed(state[0], state[1], observations)
        actions, memory = agent.predict(frames, state and state[2], deterministic=greedy)
        return actions, (frames, actions, memory)

    clock, due, highest, arrived = Clock(), min(FIRST_CHECK, seconds), -np.inf, False
    with event.install_listener("numba:compiler_lock", clock):
        clock.start()
        while not arrived and clock.seconds < seconds:
            agent.learn(N_ENVS * agent.n_steps, reset_num_timesteps=False)
            with clock.paused():
                if clock.seconds >= due:
                    due = min(clock.seconds * CHECK_GROWTH, seconds)
                    for greedy in (True, False):
                        mean, arrived = judge.check(partial(policy, greedy=greedy))
                        highest = mean if arrived else max(highest, mean)
                        if arrived:
                            break
    run = {"arrived": arrived, "seconds": clock.seconds, "steps": agent.num_timesteps, "return": highest}
    return {"setting": asdict(setting), **run}
