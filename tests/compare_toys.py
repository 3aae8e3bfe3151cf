"""Small envs, agents and trials whose results are known, importable by worker processes."""

import os
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

ENV_ID = "compare_toys:Echo-v0"
ENTRY_POINTS = """\
[tnt_gym.agents]
improver = compare_toys:Improver
unlucky = compare_toys:Unlucky
gated = compare_toys:Gated
"""


def install(folder, entry_points=ENTRY_POINTS):
    """Make `folder`, once on the path, look like an installed package of agent plugins."""
    info = Path(folder, "toys-1.0.dist-info")
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: toys\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(entry_points)


def child_environment(*folders):
    paths = [*map(str, folders), str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


class Echo(gym.Env):
    """Shows a random bit and pays `pay` for repeating it, `length` times."""

    def __init__(self, length=10, pay=1.0):
        self.observation_space, self.action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)
        self.length, self.pay = length, pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.bit = 0, int(self.np_random.integers(2))
        return self.bit, {}

    def step(self, action):
        reward = self.pay * float(action == self.bit)
        self.time, self.bit = self.time + 1, int(self.np_random.integers(2))
        return self.bit, reward, self.time == self.length, False, {}


gym.register("Echo-v0", "compare_toys:Echo")


class Improver:
    """Always answers 0 until it has trained for 100 steps, and rightly from then on. It learns in whole rollouts."""

    def __init__(self, env, *, seed=0, rollout=1):
        self.env, self.seed, self.rollout, self.steps = env, seed, rollout, 0

    def learn(self, total_timesteps):
        self.env.reset()
        for _ in range(-(-total_timesteps // self.rollout) * self.rollout):
            if any(self.env.step(self.env.action_space.sample())[2:4]):
                self.env.reset()
            self.steps += 1
        return self

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        return np.array(np.ravel(observation)[-1] if self.steps >= 100 else 0), None


class Unlucky(Improver):
    def learn(self, total_timesteps):
        if self.seed == 1:
            raise RuntimeError("[bold]diverged")
        return super().learn(total_timesteps)


class Gated(Improver):
    """With seed 2, writes its process id to the file `waiting` in $TOY_GATE, and waits for a file `open` there."""

    def learn(self, total_timesteps):
        gate = Path(os.environ["TOY_GATE"])
        if self.seed == 2 and not (gate / "open").exists():
            (gate / "pid").write_text(str(os.getpid()))
            (gate / "pid").rename(gate / "waiting")
            wait_for((gate / "open").exists)
        return super().learn(total_timesteps)


def root(number):
    """Raises for a negative number, and takes its process down for 13."""
    if number == 13:
        os.kill(os.getpid(), signal.SIGKILL)
    if number < 0:
        raise ArithmeticError(f"no root of {number}")
    return number**0.5


def draw(seed):
    """Leans on the process's global generator, as SB3 does."""
    np.random.seed(seed)  # noqa: NPY002
    time.sleep(0.05)
    return np.random.random()  # noqa: NPY002
