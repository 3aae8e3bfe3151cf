"""One run of PPO on one input: raw observations, a stack of them, or the wrapper's `state`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.wrappers import FilterObservation, FlattenObservation
from numba.core import event
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecEnvWrapper, VecFrameStack

from tnt_gym.experiments.compare_trial import Clock
from tnt_gym.experiments.plugins import adapter_of, find_agent
from tnt_gym.reproduce.control.tasks import FRAMES, N_ENVS, PPO_SETTINGS, Task
from tnt_gym.sb3 import VecTNT


class Timed(VecEnvWrapper):
    """Counts the CPU time of the steps of everything under it."""

    def __init__(self, venv: VecEnv) -> None:
        super().__init__(venv)
        self.clock = Clock()

    def reset(self) -> Any:
        return self.venv.reset()

    def step_async(self, actions: Any) -> None:
        self.clock.start()
        self.venv.step_async(actions)

    def step_wait(self) -> Any:
        step = self.venv.step_wait()
        self.clock.on_start(None)
        return step


def run_ppo(task: Task, shown: str, seed: int) -> list[dict[str, float]]:
    """Return a point for each checkpoint. Its score is the better of two, with greedy and with sampled actions.

    CPU times are those of training so far, without compiling: of all of it, and of the wrapper that makes the input.
    """
    inner = Timed(_envs(task, shown, seed, N_ENVS))
    outer = Timed(_wrap(inner, shown, seed))
    test_envs, clock, curve = _envs(task, shown, seed, task.episodes), Clock(), []
    fused = {"optimizer_kwargs": {"fused": True, "eps": 1e-5}}  # SB3's own eps, which any options would displace
    agent = find_agent("ppo")(outer, seed=seed, policy_kwargs=fused, **PPO_SETTINGS)
    with ExitStack() as stack:
        stack.enter_context(_unvalidated())
        for each in (clock, inner.clock, outer.clock):
            stack.enter_context(event.install_listener("numba:compiler_lock", each))
        clock.start()
        for checkpoint in task.checkpoints:
            if checkpoint > agent.num_timesteps:
                agent.learn(checkpoint - agent.num_timesteps, reset_num_timesteps=False)
            with clock.paused(), torch.random.fork_rng():
                test = _wrap(test_envs, shown, seed, like=outer.venv)
                greedy, sampled = (_score(agent, test, task, seed, greedy) for greedy in (True, False))
                point = {"steps": agent.num_timesteps, "score": max(greedy, sampled), "greedy": greedy}
                point |= {"seconds": clock.seconds, "wrapper_seconds": outer.clock.seconds - inner.clock.seconds}
                curve.append({name: round(value, 4) for name, value in point.items()})
            if task.greatest is not None and curve[-1]["score"] >= task.greatest:
                break
    return curve


def _envs(task: Task, shown: str, seed: int, copies: int) -> VecEnv:
    """The baselines see symbols one-hot, and all parts in one vector. A map takes the env's own observations."""
    adapt = adapter_of(find_agent("ppo"))

    def make() -> gym.Env[Any, Any]:
        env = task.make(seed)
        if shown == "state" and isinstance(space := env.observation_space, gym.spaces.Dict):  # SB3 cannot batch text
            return FilterObservation(env, [key for key, part in space.items() if part.shape is not None])
        if shown == "state" or isinstance(env.observation_space, gym.spaces.Box):
            return env
        return FlattenObservation(adapt(env))

    return DummyVecEnv([make] * copies)


def _wrap(venv: VecEnv, shown: Any, seed: int, like: Any = None) -> VecEnv:
    """Given `like`, an earlier result, share its map without teaching it."""
    if shown in ("raw", "stack"):
        return venv if shown == "raw" else VecFrameStack(venv, FRAMES)
    return VecTNT(venv, like and like.model, output=shown, learn=like is None, seed=seed)


def _score(agent: Any, venv: VecEnv, task: Task, seed: int, greedy: bool) -> float:
    """Play the first episode of each copy. All inputs and checkpoints meet the same seeds, which training does not."""
    venv.seed(1_000_000 * (seed + 1))
    observations: Any = venv.reset()
    playing, total = np.ones(venv.num_envs, bool), 0.0
    while playing.any():
        observations, rewards, dones, _ = venv.step(agent.predict(observations, deterministic=greedy)[0])
        total += -playing.sum() if task.by_length else rewards[playing].sum(dtype=float)
        playing &= ~dones
    return float(total / venv.num_envs)


@contextmanager
def _unvalidated() -> Iterator[None]:
    """Spare torch the checks of its distributions' arguments."""
    distribution = torch.distributions.Distribution
    before = distribution._validate_args
    distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        distribution.set_default_validate_args(before)
