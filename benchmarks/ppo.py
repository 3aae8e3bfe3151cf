"""The wrapper's share of the time that SB3's PPO trains for."""

from collections.abc import Iterator
from functools import partial

import gymnasium as gym
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from benchmarks.jobs import SEED, compile_wrapper, vector_stepping
from benchmarks.report import Target, duration, figure
from benchmarks.timing import Job, OwnTime
from tnt_gym import TNTObservationWrapper
from tnt_gym.sb3 import VecTNT

ENV_ID = "NoisyMaze-10x10-v0"
CASES = ((TNTObservationWrapper, 1, 8192), (VecTNT, 1, 8192), (VecTNT, 8, 16_384))
"""The wrapper, its envs, and the steps of training."""


def measure() -> Iterator[Target]:
    compile_wrapper()
    vector_stepping(VecTNT(make_vec_env(ENV_ID, 2))).call()
    for kind, copies, steps in CASES:
        if kind is VecTNT:
            env = VecTNT(make_vec_env(ENV_ID, copies, SEED))
            clock = OwnTime(env, env.venv, ("reset", "step_async", "step_wait"))
        else:
            env = TNTObservationWrapper(gym.make(ENV_ID))
            clock = OwnTime(env, env.env)
        added, share = clock.during(Job(partial(PPO("MlpPolicy", env, seed=SEED, device="cpu").learn, steps), steps))
        yield Target(
            f"Share of PPO's time in `{kind.__name__}`, learning a 10×10 maze in {copies} env{'s' * (copies > 1)}",
            "under 3 %",
            f"{figure(100 * share)} % ({duration(added)} of {duration(added / share)})",
            share < 0.03,
        )
