"""The calls that treat a map as a probabilistic model, and `.pomdp` files."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium as gym

from benchmarks import peers
from benchmarks.jobs import SEED, learned_map, maze
from benchmarks.report import Table, Target, duration, faster
from benchmarks.timing import Job, once, race
from tnt_gym import POMDP
from tnt_gym.envs import random_room

SIZES = ((5, 10_000), (20, 100_000), (50, 500_000))
"""The side of the maze and the steps of the walk."""
ROOM_SIDES = (10, 110)
_STEPS = 10_000


def measure() -> Iterator[Target | Table]:
    call_times(3, 2000)
    yield Table(
        "A map as a model",
        "`snapshot` is for one call, and the rest for one step of 10,000. `score` includes its own snapshot.",
        ["Maze", "`snapshot`", "`score`", "`beliefs`", "With hindsight", "The snapshot's `filter`", "Its `walk`"],
        [[f"{side}×{side}", *map(duration, call_times(side, steps))] for side, steps in SIZES],
    )
    model, test = learned_map(20, 100_000), maze(20).walk(_STEPS, SEED + 1)
    times = race(Job(partial(model.score, *test[:3]), _STEPS), peers.hmm_score(500))
    yield faster("`GrowingTNT.score`, 20×20", 2, "`score` of hmmlearn's 400-state `GaussianHMM`", *times)
    yield Table(
        "Cassandra's format",
        "The true model of a slippery room with four noisy symbols.",
        ["States", "File", "`write`", "`POMDP.read`"],
        [file_row(side) for side in ROOM_SIDES],
    )


def call_times(side: int, steps: int) -> list[float]:
    model, test = learned_map(side, steps), maze(side).walk(_STEPS, SEED + 1)[:3]
    first = once(Job(model.snapshot))
    frozen = model.snapshot()
    calls = (model.score, model.beliefs, partial(model.beliefs, hindsight=True), frozen.filter)
    jobs = (*(partial(call, *test) for call in calls), partial(frozen.walk, _STEPS, SEED))
    return [first, *(once(Job(job, _STEPS)) for job in jobs)]


def file_row(side: int) -> list[str]:
    room = gym.make("AliasedRoom-v0", layout=random_room(side, 4, SEED), noise=0.1, reliability=0.9).unwrapped
    with TemporaryDirectory() as folder:
        path = Path(folder, "room.pomdp")
        times = [once(Job(partial(call, path))) for call in (room.true_model().write, POMDP.read)]
        return [f"{side * side:,}", f"{path.stat().st_size / 1e6:.2g} MB", *map(duration, times)]
