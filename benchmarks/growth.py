"""How each cost grows at ten times the size."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium as gym

from benchmarks.jobs import SEED, endless, maze, new_learner, stepping, vector_stepping
from benchmarks.report import Table, duration, figure
from benchmarks.spaces import box
from benchmarks.timing import Job, race
from tnt_agents import ActorCritic, BeliefPlanner
from tnt_gym import TNT, GrowingTNT, TNTObservationWrapper, TNTVectorObservationWrapper, load
from tnt_gym.learners.base import Learner

Kind = Callable[..., Learner]
SIDES = (6, 19)
"""36 and 361 cells."""
_STEPS_A_CELL = 200


@cache
def _learned(kind: Kind, side: int) -> Learner:
    return _fit(kind, side, _STEPS_A_CELL * side**2).call()


def _fit(kind: Kind, side: int, steps: int) -> Job:
    walk = maze(side).walk(steps, SEED)
    return Job(lambda: new_learner(kind, side, walk).fit(*walk[:3]))


def _label(kind: Kind, method: str, side: int, steps: int) -> Job:
    return Job(partial(getattr(_learned(kind, side), method), *maze(side).walk(steps, SEED + 1)[:3]))


def _save_and_load(kind: Kind, side: int) -> Job:
    def run() -> None:
        with TemporaryDirectory() as folder:
            _learned(kind, side).save(path := Path(folder, "model.npz"))
            load(path)

    return Job(run)


def _plot(kind: Kind, side: int) -> Job:
    return Job(lambda: _learned(kind, side).plot().savefig(BytesIO(), format="png"))


def _fit_dimensions(size: int) -> Job:
    walk = maze(5).walk(5000, SEED)
    space, observations = box(walk, size)
    return Job(lambda: GrowingTNT(space, gym.spaces.Discrete(4)).fit(observations, walk.actions))


def _render(side: int) -> Job:
    env = maze(side, render_mode="rgb_array")
    env.reset(seed=SEED)
    return Job(env.render)


def _frozen(side: int) -> Job:
    return stepping(TNTObservationWrapper(maze(side), _learned(GrowingTNT, side), learn=False))


def _batch(copies: int, wrapped: bool) -> Job:
    envs = gym.make_vec(num_envs=copies, **endless(SIDES[1]))
    if wrapped:
        envs = TNTVectorObservationWrapper(envs, _learned(GrowingTNT, SIDES[1]), learn=False)
    step = vector_stepping(envs, copies).call
    for _ in range(10):  # beliefs start wide
        step()
    return Job(step)


def _agent(kind: type, side: int, steps: int) -> Job:
    return Job(lambda: kind(gym.make("NoisyMaze-v0", size=side, maze_seed=SEED), seed=SEED).learn(steps))


def _learner_cases(kind: Kind) -> Iterator[tuple[str, str, tuple[int, int], Callable[[int], Job]]]:
    name, small = kind.__name__, SIDES[0]
    yield f"`{name}.fit`, 6×6", "steps", (10_000, 100_000), partial(_fit, kind, small)
    yield f"`{name}.fit`, 20,000 steps", "cells", SIDES, partial(_fit, kind, steps=20_000)
    for method in ("filter", "smooth"):
        yield f"`{name}.{method}`, 6×6", "steps", (10_000, 100_000), partial(_label, kind, method, small)
        yield f"`{name}.{method}`, 10,000 steps", "cells", SIDES, partial(_label, kind, method, steps=10_000)
    yield f"`{name}`, `save` and `load`", "cells", SIDES, partial(_save_and_load, kind)
    yield f"`{name}.plot`", "cells", SIDES, partial(_plot, kind)


CASES = (
    ("Maze, `make`", "cells", (32, 101), lambda side: Job(partial(maze, side))),
    ("Maze, `step`", "cells", (32, 101), lambda side: stepping(maze(side))),
    ("Maze, `render`", "cells", (32, 101), _render),
    ("Vector maze, `step`", "copies", (1024, 10_240), partial(_batch, wrapped=False)),
    ("Vector maze plus wrapper, frozen, `step`", "copies", (1024, 10_240), partial(_batch, wrapped=True)),
    ("Maze plus wrapper, frozen, `step`", "cells", SIDES, _frozen),
    *_learner_cases(GrowingTNT),
    ("`GrowingTNT.fit`, 5×5, 5,000 steps", "dimensions", (10, 100), _fit_dimensions),
    ("`GrowingTNT.fit`, 5×5, 5,000 steps", "dimensions", (100, 1000), _fit_dimensions),
    *_learner_cases(TNT),
    ("`ActorCritic.learn`, 6×6", "steps", (1000, 10_000), partial(_agent, ActorCritic, SIDES[0])),
    ("`BeliefPlanner.learn`, 6×6", "steps", (2000, 20_000), partial(_agent, BeliefPlanner, SIDES[0])),
    ("`BeliefPlanner.learn`, 10,000 steps", "cells", SIDES, partial(_agent, BeliefPlanner, steps=10_000)),
)
"""The call, what grows, its two sizes (for cells, the side of the maze), and the job for a size."""


def measure() -> Iterator[Table]:
    rows = []
    for call, unit, sizes, make in CASES:
        jobs = [make(size) for size in sizes]
        jobs[0].call()
        small, large = race(*jobs, repeats=3, warm_up=False)
        first, second = (size**2 if unit == "cells" else size for size in sizes)
        grown = f"{first:,} → {second:,} {unit}"
        rows.append([call, grown, duration(small), duration(large), f"{figure(large / small)}×"])
    yield Table(
        "Ten times the size",
        "The time of the whole call. A growth of 10× is linear, and 1× is constant.",
        ["Call", "Size", "Small", "Large", "Growth"],
        rows,
    )
