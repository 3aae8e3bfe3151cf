"""Random walks through any env, and a stopwatch for them."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import gymnasium as gym
import numpy as np
from numba.core import event

from tnt_gym.experiments.one_env import random_actions
from tnt_gym.model.recording import Walk

Env = gym.Env[Any, Any]
Steps = Iterator[tuple[Any, Any, bool, dict[str, Any]]]
_TURNS = 20


def random_steps(env: Env, seed: int) -> Steps:
    """Yield (observation, next action, whether an episode starts, info) without end. The seed fixes them all."""
    observation, info = env.reset(seed=seed)
    starting, ended = True, False
    for action in random_actions(env.action_space, seed):
        yield observation, action, starting, info
        starting = ended
        if ended:
            (observation, info), ended = env.reset(), False
        else:
            observation, _, terminated, truncated, info = env.step(action)
            ended = terminated or truncated


def advance(steps: Steps, count: int) -> None:
    deque(islice(steps, count), maxlen=0)


def record(env: Env, count: int, seed: int) -> Walk:
    """Return the first of the `random_steps`. The states are `info["state"]`, or -1 if the env has none."""
    steps = islice(random_steps(env, seed), count)
    columns = zip(*((*step[:3], step[3].get("state", -1)) for step in steps), strict=True)
    return Walk(*map(np.array, columns))


def cpu_seconds(job: Callable[..., Any], *arguments: Any) -> float:
    """Return the CPU time of `job(*arguments)`, less any spent on compiling kernels or loading them."""
    clock = _RunningTime()
    with event.install_listener("numba:compiler_lock", clock):
        job(*arguments)
    return clock.seconds + time.process_time() - clock.since


def step_costs(envs: Sequence[Env], count: int, seed: int) -> list[float]:
    """Return each env's CPU µs a step. The envs take turns, so that a busy machine slows them alike."""
    walks, length = [random_steps(env, seed) for env in envs], -(-count // _TURNS)
    seconds = [[cpu_seconds(advance, steps, length) for steps in walks] for _ in range(_TURNS)]
    return (1e6 * np.mean(seconds, axis=0) / length).tolist()


class _RunningTime(event.Listener):
    def __init__(self) -> None:
        self.seconds, self.since, self._depth = 0.0, time.process_time(), 0

    def on_start(self, started: event.Event) -> None:
        if not self._depth:
            self.seconds += time.process_time() - self.since
        self._depth += 1

    def on_end(self, ended: event.Event) -> None:
        self._depth -= 1
        self.since = time.process_time()
