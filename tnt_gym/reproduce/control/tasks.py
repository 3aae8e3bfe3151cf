"""The tasks of `tnt-gym reproduce control`, with their steps and targets."""

from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import gymnasium as gym

from tnt_gym.experiments.results import plain
from tnt_gym.reproduce.control.noise import Noisy, spread

N_ENVS, FRAMES = 8, 4
PPO_SETTINGS: dict[str, Any] = {"n_steps": 128, "batch_size": 256, "learning_rate": 1e-3}
SOONER = 3
"""PPO on `state` has so many times fewer steps than the baselines to match the best of their learning curves."""
CURVE = tuple(1024 * n for n in (2, 3, 4, 6, 8, 12, 16, 22, 30, 40, 54, 72, 96, 128, 162, 210, 280, 370, 488))
"""The checkpoints of a learning curve, in whole rollouts. The last is just short of 500,000 steps."""
PROTOTYPE_NOISES = (0.0, 0.1, 0.3)


@dataclass(frozen=True)
class Task:
    """An env, the steps after which it is scored, and what the score should reach."""

    name: str
    group: str
    """Its table on the page."""
    env_id: str
    checkpoints: tuple[int, ...]
    episodes: int = 100
    noise: float | None = None
    """What is added to each signal, as a share of its standard deviation."""
    settings: tuple[tuple[str, Any], ...] = ()
    by_length: bool = False
    """Whether the score is minus the length of an episode, and not its return."""
    greatest: float | None = None
    """The greatest possible score, at which a learning curve ends."""
    target: float | None = None

    def make(self, seed: int) -> gym.Env[Any, Any]:
        """Each seed has a maze of its own."""
        layout = {"maze_seed": seed} if self.env_id.startswith("NoisyMaze") else {}
        env = gym.make(self.env_id, disable_env_checker=True, **dict(self.settings), **layout)
        return env if self.noise is None else Noisy(env, self.noise * spread(self.env_id))

    def described(self) -> dict[str, Any]:
        """Return what is saved of the task."""
        return dict(plain(self))


def list_tasks() -> dict[str, Task]:
    """Return by name the tasks whose packages are installed."""
    tasks = [*_hidden(), *_never_worse(), *_better(), *_estimates(), *_planned()]
    return {task.name: task for task in tasks if ":" not in task.env_id or find_spec(task.env_id.split(":")[0])}


def _popgym(name: str) -> str:
    return f"popgym:popgym-{name}-v0"


def _hidden() -> list[Task]:
    rows = (
        ("NoisyPositionOnlyCartPoleEasy", 300_000, 0.98),
        ("NoisyPositionOnlyCartPoleMedium", 300_000, 0.62),
        ("NoisyPositionOnlyCartPoleHard", 300_000, 0.35),
        ("PositionOnlyCartPoleEasy", 100_000, 0.99),
        ("PositionOnlyCartPoleHard", 100_000, 0.99),
        ("PositionOnlyPendulumEasy", 300_000, 0.88),
        ("NoisyPositionOnlyPendulumEasy", 300_000, 0.80),
    )
    return [Task(name, "hidden", _popgym(name), (steps,), target=target) for name, steps, target in rows]


def _never_worse() -> list[Task]:
    task = Task("CartPole", "never-worse", "CartPole-v1", (50_000, 200_000), episodes=40)
    return [
        task,
        replace(task, name="CartPole-10%", noise=0.1),
        replace(task, name="CartPole-30%", noise=0.3),
        replace(task, name="Acrobot-30%", env_id="Acrobot-v1", noise=0.3),
        replace(task, name="DoorKey-5x5", env_id="minigrid:MiniGrid-DoorKey-5x5-v0", episodes=30),
        replace(task, name="Tiger", env_id="Tiger-v0", episodes=1000),
        replace(task, name="LoadUnload", env_id="LoadUnload-v0"),
        replace(task, name="RepeatPreviousEasy", env_id=_popgym("RepeatPreviousEasy"), episodes=100),
    ]


def _better() -> list[Task]:
    return [
        Task("Maze-10x10", "better", "NoisyMaze-10x10-v0", CURVE, settings=(("noise", 0.5),), by_length=True),
        Task("TMaze-10", "better", "TMaze-v0", CURVE, settings=(("length", 10),), greatest=4.0),
        Task("RepeatFirstEasy", "better", _popgym("RepeatFirstEasy"), CURVE, greatest=1.0),
    ]


def _estimates() -> list[Task]:
    tasks = [Task("Velocities", "read-out", _popgym("PositionOnlyCartPoleEasy"), (20_000,), target=0.05)]
    for env_id in ("CartPole-v1", "Acrobot-v1", "Pendulum-v1", "MountainCar-v0"):
        for noise in PROTOTYPE_NOISES:
            name = f"Prototype-{env_id[:-3]}-{noise:.0%}"
            tasks.append(Task(name, "prototype", env_id, (20_000,), noise=noise, target=0.01))
    return tasks


def _planned() -> list[Task]:
    rows = (
        ("CartPole", "CartPole-v1", 475),
        ("PositionOnlyCartPoleEasy", _popgym("PositionOnlyCartPoleEasy"), 0.95),
        ("MountainCar", "MountainCar-v0", -120),
    )
    tasks = [Task(f"Planner-{name}", "planner", env_id, (100_000,), target=target) for name, env_id, target in rows]
    return [*tasks, *(replace(tasks[0], name=f"Planner-CartPole-{noise:.0%}", noise=noise) for noise in (0.1, 0.3))]
