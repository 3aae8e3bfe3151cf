"""The batch calls of each learner, on a small and a large maze."""

from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import peers
from benchmarks.jobs import SEED, maze, new_learner
from benchmarks.report import Table, Target, duration, faster
from benchmarks.timing import Job, once, race
from tnt_gym import SOM, T2HSOM, THSOM, TNT, GrowingTNT, load
from tnt_gym.learners.base import Learner

LEARNERS = (GrowingTNT, SOM, THSOM, T2HSOM, TNT)
SIZES = ((5, 10_000), (20, 100_000))
"""The side of the maze and the steps of the walk."""
_LABELLED = 10_000
_HMM_STEPS = 2000


def measure() -> Iterator[Target | Table]:
    for kind in LEARNERS:
        call_times(kind, 3, 2000)
    rows = [
        [f"`{kind.__name__}`", f"{side}×{side}", *map(duration, call_times(kind, side, steps))]
        for kind in LEARNERS
        for side, steps in SIZES
    ]

    walk = maze(20).walk(100_000, SEED)
    growing, som, tnt = (
        Job(lambda kind=kind: new_learner(kind, 20, walk).fit(*walk[:3]), 100_000) for kind in (GrowingTNT, SOM, TNT)
    )
    ours, theirs = race(growing, peers.hmm_iteration(_HMM_STEPS), repeats=3, warm_up=False)
    peer = f"an EM iteration of hmmlearn's 400-state `GaussianHMM`, timed on {_HMM_STEPS:,} steps"
    yield faster("`GrowingTNT.fit`, 20×20, 100,000 steps", 25, peer, ours, theirs)
    model, test = growing.call(), maze(20).walk(100_000, SEED + 1)
    times = race(Job(lambda: model.filter(*test[:3]), 100_000), peers.minisom(learn=False))
    yield faster("`GrowingTNT.filter`, 20×20", 40, "MiniSom's winner", *times)
    *times, theirs = race(som, tnt, peers.minisom(learn=True), repeats=3, warm_up=False)
    for name, factor, ours in zip(("SOM", "TNT"), (20, 5), times, strict=True):
        yield faster(f"`{name}.fit`, 20×20, 100,000 steps", factor, peers.MINISOM_LEARNING, ours, theirs)

    yield Table(
        "Learners",
        "`fit`, `filter` and `smooth` are for one step, and the rest for one call. The 5×5 maze is learned from 10,000 "
        "steps and the 20×20 from 100,000; a lattice has a node for each cell. `plot` includes writing a PNG.",
        ["Learner", "Maze", "`fit`", "`filter`", "`smooth`", "`save`", "`load`", "`plot`"],
        rows,
    )


def call_times(kind: Callable[..., Learner], side: int, steps: int) -> list[float]:
    """Return the seconds of fit, filter and smooth for a step, and of save, load and plot."""
    walk, test = maze(side).walk(steps, SEED), maze(side).walk(_LABELLED, SEED + 1)
    fitted: list[Learner] = []
    fitting = once(Job(lambda: fitted.append(new_learner(kind, side, walk).fit(*walk[:3])), steps))
    model = fitted[0]
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.npz")
        jobs = (
            Job(partial(model.filter, *test[:3]), _LABELLED),
            Job(partial(model.smooth, *test[:3]), _LABELLED),
            Job(partial(model.save, path)),
            Job(partial(load, path)),
            Job(lambda: model.plot().savefig(BytesIO(), format="png")),
        )
        return [fitting, *map(once, jobs)]
