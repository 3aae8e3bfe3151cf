"""The tasks of `tnt-gym reproduce pomdps`, with their steps and targets."""

from dataclasses import dataclass, field, replace
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from tnt_gym.experiments.results import plain
from tnt_gym.model.pomdp import POMDP
from tnt_gym.reproduce.files import read_models
from tnt_gym.reproduce.targets import Target

CUT = 150
"""The steps of an episode of a file."""
SMALL, LARGE = 50, 100
"""The most states of a small file, and of any file that is learned."""
FEW_SEEDS = 3
"""For the tasks whose runs take longest."""
NEAR = 0.05
"""How far below the best return counts as reaching it, as a part of that return."""

_SMALL_TARGETS = Target("shortfall", most=100 * NEAR), Target("seconds", most=10), Target("nodes_per_state", most=3)
_EASY_TARGETS = Target("below_random", most=2), Target("nodes", most=2000)
_LARGE_TARGETS = {("hallway", 60): 0.45, ("hallway2", 92): 0.25}
"""By a file's name and its number of states."""
_RECALL = {"RepeatFirstEasy": 0.99, "RepeatFirstMedium": 0.99, "RepeatFirstHard": 0.99, "RepeatPreviousEasy": 0.98}
_OTHER_EASY = (
    "Autoencode",
    "Battleship",
    "Concentration",
    "CountRecall",
    "HigherLower",
    "MineSweeper",
    "MultiarmedBandit",
)
_UNCHECKED = (("disable_env_checker", True),)


@dataclass(frozen=True)
class Task:
    """An env, the steps that the planner gets in it, and what it should reach."""

    name: str
    group: str
    """Its table on the page."""
    env_id: str
    steps: int = 100_000
    targets: tuple[Target, ...] = ()
    discount: float = 0.99
    """What agents are given. Returns are discounted by it only where there is a true model."""
    episodes: int = 1000
    """The fewest that a score is the mean of."""
    n_seeds: int = field(default=10, compare=False)
    raced: bool = False
    """Whether the baselines run on it."""
    best: float | None = None
    """The best return, where it is known without a true model."""
    settings: tuple[tuple[str, Any], ...] = ()
    model: POMDP | None = field(default=None, compare=False, repr=False)
    digest: str | None = None
    """Of the file that `model` was read from."""

    def make(self) -> gym.Env[Any, Any]:
        return gym.make(self.env_id, **self._arguments())

    def make_many(self, copies: int) -> VectorEnv[Any, Any, Any]:
        return gym.make_vec(self.env_id, copies, **self._arguments())

    def described(self) -> dict[str, Any]:
        """Return what is saved of the task."""
        return {
            key: value for key, value in plain(replace(self, model=None)).items() if key not in ("model", "n_seeds")
        }

    def _arguments(self) -> dict[str, Any]:
        return dict(self.settings) | ({} if self.model is None else {"model": self.model})


def list_tasks(files: Path | None = None) -> dict[str, Task]:
    """Return by name our own tasks, those of the packages that are installed, and those of the files in a folder."""
    tasks = [] if files is None else _files(files)
    for length in (2, 5, 10, 30):
        task = Task(f"TMaze-{length}", "t-mazes", "TMaze-v0", 200_000, (Target("won", least=99),), raced=True)
        tasks.append(replace(task, settings=(("length", length),)))
    for name in ("Tiger", "HeavenHell", "LoadUnload", "CheeseMaze"):
        world: Any = gym.make(f"{name}-v0").unwrapped
        discount = world.true_model().discount
        tasks.append(Task(f"{name}-v0", "classics", f"{name}-v0", 100_000, _SMALL_TARGETS, discount, raced=True))
    if find_spec("popgym"):
        tasks += _popgym()
    if find_spec("minigrid"):
        for name in ("MiniGrid-DoorKey-5x5", "MiniGrid-MemoryS7"):
            task = Task(name, "minigrid", f"minigrid:{name}-v0", 300_000, (Target("return", least=0.9),))
            tasks.append(replace(task, episodes=300, n_seeds=FEW_SEEDS, settings=_UNCHECKED))
    names = [task.name for task in tasks]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise ValueError(f"a file has the name of another task: rename {', '.join(sorted(repeated))}")
    return dict(zip(names, tasks, strict=True))


def _files(folder: Path) -> list[Task]:
    tasks = []
    for path, model in read_models(folder).items():
        assert model.discount is not None
        task = Task(path.stem, "small-files", "POMDP-v0", discount=model.discount, settings=(("max_steps", CUT),))
        task = replace(task, model=model, digest=sha256(path.read_bytes()).hexdigest()[:16])
        if model.n_states <= SMALL:
            tasks.append(replace(task, targets=_SMALL_TARGETS, raced=True))
        elif model.n_states <= LARGE:
            least = _LARGE_TARGETS.get((path.stem, model.n_states))
            targets = () if least is None else (Target("return", least=least),)
            tasks.append(replace(task, group="larger-files", steps=500_000, targets=targets, n_seeds=FEW_SEEDS))
    return tasks


def _popgym() -> list[Task]:
    tasks = []
    for name in (*_RECALL, *(f"{game}Easy" for game in _OTHER_EASY)):
        targets: tuple[Target, ...] = _EASY_TARGETS if name.endswith("Easy") else ()
        task = Task(name, "popgym", f"popgym:popgym-{name}-v0", 300_000, targets, settings=_UNCHECKED)
        if name in _RECALL:
            targets = (Target("return", least=_RECALL[name]), *targets)
            tasks.append(replace(task, targets=targets, episodes=200, raced=True, best=1.0))
        else:
            tasks.append(replace(task, episodes=500, n_seeds=FEW_SEEDS))
    return tasks
