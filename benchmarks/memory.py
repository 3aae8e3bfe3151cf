"""Peak memory, each case in a fresh process."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.processes import python, run
from benchmarks.report import Table

_START = "import gymnasium as gym, numpy as np, tnt_gym\n"
_FIT = (
    "env = gym.make('NoisyMaze-v0', size={side}, goal=None, max_steps=400); walk = env.walk({steps}, 1000)[:3]\n"
    "model = tnt_gym.{learner}(env.observation_space, env.action_space{settings}).fit(*walk)\n"
)
_VECTOR = (
    "envs = tnt_gym.TNTVectorObservationWrapper(gym.make_vec('NoisyMaze-5x5-v0', {copies})); envs.reset(seed=1000)\n"
    "rng = np.random.default_rng(0)\n"
    "for _ in range({steps} // {copies}): envs.step(rng.integers(4, size={copies}))"
)


def _growing(side: int, steps: int) -> str:
    return _FIT.format(learner="GrowingTNT", side=side, steps=steps, settings="")


CASES = {
    "64 wrapped 5×5 mazes, learning for 1,000,000 steps": _VECTOR.format(copies=64, steps=10**6),
    "The same for 10,000,000 steps": _VECTOR.format(copies=64, steps=10**7),
    "One maze": "env = gym.make('NoisyMaze-20x20-v0'); env.reset(); env.step(0)",
    "65,536 mazes": "envs = gym.make_vec('NoisyMaze-20x20-v0', 65_536); envs.reset(); envs.step(np.zeros(65_536, int))",
    "`GrowingTNT`, `fit` and `smooth`, 20×20, 100,000 steps": _growing(20, 100_000) + "model.smooth(*walk)",
    "The same with 1,000,000 steps": _growing(20, 1_000_000) + "model.smooth(*walk)",
    "`TNT`, `fit` and `smooth`, 20×20, 20,000 steps": (
        _FIT.format(learner="TNT", side=20, steps=20_000, settings=", lattice=(20, 20)") + "model.smooth(*walk)"
    ),
    "65,536 wrapped 5×5 mazes, learning for 5 steps each": _VECTOR.format(copies=65_536, steps=5 * 65_536),
    "`BeliefPlanner`, 20×20, 20,000 steps": (
        "import tnt_agents; tnt_agents.BeliefPlanner(gym.make('NoisyMaze-20x20-v0')).learn(20_000)"
    ),
    "`ActorCritic`, dual-sensor task, 5,000 steps": (
        "import tnt_agents; tnt_agents.ActorCritic(gym.make('DualSensorMotor-v0')).learn(5000)"
    ),
}


def measure() -> Iterator[Table]:
    with ThreadPoolExecutor(2) as pool:  # nothing here is timed, so two may run at once
        usages = list(pool.map(run, (python(_START + code) for code in CASES.values())))
    yield Table(
        "Memory",
        "The peak resident size of a whole process, Python and Numba included, once its kernels are compiled.",
        ["Case", "Peak"],
        [[name, f"{usage.megabytes:,.0f} MB"] for name, usage in zip(CASES, usages, strict=True)],
    )
