"""The wrapper's share of the time that SB3's PPO trains for."""

from collections.abc import Iterator
from functools import partial

import gymnasium as gym
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from benchmarks.jobs import SEED, compile_wrapper, stepping, vector_stepping
from benchmarks.report import Target, duration, figure
from benchmarks.timing import Job, OwnTime
from tnt_gym import TNTObservationWrapper
from tnt_gym.sb3 import VecTNT

ENV_ID = "NoisyMaze-10x10-v0"
CASES = ((TNTObservationWrapper, 1, 4096), (VecTNT, 1, 4096), (VecTNT, 8, 16_384))
"""The wrapper, its envs, and the steps of training in each of two phases."""
_BETWEEN = 50_000  # random steps. A young map costs more to learn, and most of a long run comes after it.


def measure() -> Iterator[Target]:
    compile_wrapper()
    vector_stepping(VecTNT(make_vec_env(ENV_ID, 2))).call()
    for kind, copies, steps in CASES:
        if kind is VecTNT:
            env, walk = VecTNT(make_vec_env(ENV_ID, copies, SEED)), vector_stepping
            clock = OwnTime(env, env.venv, ("reset", "step_async", "step_wait"))
        else:
            env, walk = TNTObservationWrapper(gym.make(ENV_ID)), stepping
            clock = OwnTime(env, env.env)
        agent = PPO("MlpPolicy", env, seed=SEED, device="cpu")
        name = f"Share of PPO's time in `{kind.__name__}`, learning a 10×10 maze in {copies} env{'s' * (copies > 1)}"
        yield _share(f"{name}: the first {steps:,} steps", *clock.during(Job(partial(agent.learn, steps), steps)))
        walk(env, _BETWEEN).call()
        yield _share(f"{name}: {_BETWEEN:,} steps later", *clock.during(Job(partial(agent.learn, steps), steps)))


def _share(measure: str, added: float, share: float) -> Target:
    measured = f"{figure(100 * share)} % ({duration(added)} of {duration(added / share)})"
    return Target(measure, "under 3 %", measured, share < 0.03)
