"""`tnt-gym reproduce limits`: look-alike states, heavy noise, large and changing worlds, and where learning fails."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tnt_gym.reproduce.limits.cost import SETTLED, TIMED_STEPS, fit_and_time
from tnt_gym.reproduce.measuring import Trial, move_walls_and_score
from tnt_gym.reproduce.targets import Case, Section, Target, measure_cases, publish, save
from tnt_gym.storage.files import check_writable

_EXACT = Target("right", least=99), Target("nodes", 48, 48, every_seed=True)
_ROOMS = {"Four-symbol 6×8 room": "four-symbol", "Uniform 6×8 room": "uniform"}


def _both_ways(name: str, trial: Trial, *targets: Target, **settings: Any) -> list[Case]:
    """Return the case in `fit`, and through the wrapper."""
    return [
        Case(f"{name}, {trial.steps:,} steps, `fit`", replace(trial, online=False), targets, **settings),
        Case(f"{name}, {trial.steps:,} steps, online", trial, targets, **settings),
    ]


def _within(points: float) -> tuple[Target, ...]:
    return Target("ceiling"), Target("gap", most=points), Target("nodes")


def _sized(size: int, *targets: Target, n_seeds: int) -> Case:
    trial = Trial("maze", max(250 * size**2, SETTLED), {"size": size, "max_steps": 400}, online=False)
    return Case(f"{size}×{size} maze, {trial.steps:,} steps, `fit`", trial, targets, n_seeds, fit_and_time)


def _probe(name: str, world: str, steps: int, n_seeds: int = 1, **options: Any) -> Case:
    return Case(name, Trial(world, steps, options, online=False), (Target("gap"), Target("nodes")), n_seeds)


ALIKE = Section(
    "States that look alike",
    "One endless walk. Rooms have reliable moves and symbols unless stated. The two 6×8 rooms are those of George et "
    "al. (2021), and there the seed changes only the walks.",
    [
        *(
            Case(
                f"{name}, 50,000 steps, `fit`",
                Trial("room", 50_000, {"layout": layout}, online=False),
                (*_EXACT, Target("seconds", most=seconds)),
            )
            for (name, layout), seconds in zip(_ROOMS.items(), (3, 30), strict=True)
        ),
        *(
            Case(
                f"{name}, 150,000 steps, online",
                Trial("room", 150_000, {"layout": layout}),
                (Target("right", least=98), Target("nodes")),
            )
            for name, layout in _ROOMS.items()
        ),
        *_both_ways(
            "Random 12×12 room, 6 symbols",
            Trial("random room", 100_000, {"size": 12, "n_symbols": 6}),
            Target("right", least=99),
            Target("nodes", most=150, every_seed=True),
        ),
        *_both_ways(
            "Four-symbol room, reliability 0.9, 10 % wrong symbols",
            Trial("room", 200_000, {"reliability": 0.9, "noise": 0.1 * 4 / 3}),  # a random symbol is right 1 time in 4
            *_within(3),
        ),
        *_both_ways("10×10 maze that shows only x", Trial("x-only maze", 200_000), *_within(5)),
    ],
)
HARD = Section(
    "Heavy noise, few data, and change",
    "Each is tested at the noise that it learned at. When walls move, a tenth of them do, and the model then has "
    "20,000 steps in the new maze.",
    [
        *_both_ways("10×10 maze, noise 1/2", Trial("maze", 50_000, {"noise": 0.5}), *_within(1.5)),
        *_both_ways("10×10 maze, noise 3/4", Trial("maze", 50_000, {"noise": 0.75}), *_within(3)),
        *_both_ways("10×10 maze, noise 1", Trial("maze", 200_000, {"noise": 1.0}), *_within(5)),
        *_both_ways("20×20 maze, episodes of 200", Trial("maze", 30_000, {"size": 20, "max_steps": 200}), *_within(2)),
        *_both_ways(
            "Walls move in a 10×10 maze",
            Trial("maze", 50_000, more_steps=20_000),
            Target("gap_at_first"),
            Target("gap", most=2),
            Target("kept", least=95),
            measure=move_walls_and_score,
        ),
    ],
)
SIZES = Section(
    "Size",
    f"Episodes of 400 steps. A step is that of env and wrapper, over {TIMED_STEPS:,} steps after `fit`, timed in turns "
    f"with a 10×10 maze fitted on {SETTLED:,} steps. Memory is the most that the whole process has held by the end of "
    "`fit`, the recording and earlier trials included.",
    [
        *(_sized(size, Target("gap"), Target("seconds"), n_seeds=1) for size in (10, 20, 50)),
        _sized(
            100,
            *_within(2),
            Target("seconds", most=60),
            Target("memory", most=1, every_seed=True),
            Target("learning_ratio", most=2),
            Target("frozen_ratio", most=2),
            n_seeds=3,
        ),
        Case(
            "100×100 maze, 2,500,000 steps, online",
            Trial("maze", 2_500_000, {"size": 100, "max_steps": 400}),
            _within(2),
            n_seeds=3,
        ),
    ],
)
SWEEPS = [
    Section(
        "Where it stops: noise",
        "A 10×10 maze, `fit` on 50,000 steps, and tested at the same noise.",
        [_probe(f"Noise {noise:g}", "maze", 50_000, noise=noise) for noise in (0.5, 1.0, 1.25, 1.5)],
    ),
    Section(
        "Where it stops: featureless rooms",
        "A square room in which only walls and corners have symbols of their own, `fit` on 50,000 steps.",
        [_probe(f"{side}×{side} room", "uniform room", 50_000, size=side) for side in (6, 8, 10, 12)],
    ),
    Section(
        "Where it stops: data",
        "A 10×10 maze at noise 1/3 and the four-symbol room, `fit` on one short walk.",
        [
            _probe(f"{world.capitalize()}, {steps:,} steps", world, steps, n_seeds=2)
            for world in ("maze", "room")
            for steps in (500, 1000, 2000, 5000, 10_000, 20_000)
        ],
    ),
]
SECTIONS = [ALIKE, HARD, SIZES, *SWEEPS]


def reproduce(out: Path, *, quick: bool, scheduler: str | None, jobs: int) -> None:
    """Write limits.json, and from it limits.md and limits.png."""
    check_writable(out / "limits.json", out / "limits.md", out / "limits.png")
    results = measure_cases(SECTIONS, quick=quick, scheduler=scheduler, jobs=jobs)
    save(out / "limits.json", SECTIONS, results, quick=quick, cluster=scheduler is not None)
    publish(out / "limits.json", "GrowingTNT in harder worlds", draw)


def draw(saved: dict[str, Any]) -> Figure:
    """Draw the cost of a step against the maze's size, and the three sweeps."""
    figure = Figure(figsize=(12, 8), layout="constrained")
    cost, noise, room, data = figure.subplots(2, 2).flat
    sizes, noises, rooms, walks = (
        [{**case["trial"], **case["trial"]["options"], **saved["results"][case["name"]]} for case in section["cases"]]
        for section in saved["settings"]["sections"][-4:]
    )
    timed = [{**case, "cells": case["size"] ** 2} for case in sizes if not case["online"]]
    for name, label in (
        ("learning", "Env and wrapper, learning"),
        ("frozen", "Env and wrapper, frozen"),
        ("fit", "fit"),
    ):
        _curve(cost, timed, "cells", f"{name}_step", label)
    cost.set(title="Cost against size", xlabel="Cells", ylabel="CPU µs a step", xscale="log", ylim=(0, None))
    for axes, cases, along in ((noise, noises, "noise"), (room, rooms, "size")):
        _curve(axes, cases, along, "right", "GrowingTNT")
        _curve(axes, cases, along, "ceiling", "Exact filter")
        axes.set(ylabel="Steps in the right cell, %", ylim=(0, 103), xticks=[case[along] for case in cases])
    noise.set(title="Noise: 10×10 maze, 50,000 steps", xlabel="Noise σ in learning and test, in cells")
    room.set(title="Featureless rooms, 50,000 steps", xlabel="Side of the room")
    for world, label in (("maze", "10×10 maze"), ("room", "Four-symbol 6×8 room")):
        _curve(data, [case for case in walks if case["world"] == world], "steps", "gap", label)
    data.set(title="Amount of data", xlabel="Steps", ylabel="Points below the ceiling", xscale="log")
    for axes in figure.axes:
        axes.grid(alpha=0.25)
        axes.legend(frameon=False)
    figure.supxlabel("Lines are means over seeds, and bands their range", fontsize=10)
    return figure


def _curve(axes: Axes, cases: list[dict[str, Any]], along: str, name: str, label: str) -> None:
    places, values = [case[along] for case in cases], [case[name] for case in cases]
    (line,) = axes.plot(places, [np.mean(each) for each in values], "o-", label=label)
    low, high = [np.min(each) for each in values], [np.max(each) for each in values]
    axes.fill_between(places, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
