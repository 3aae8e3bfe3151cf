"""`tnt-gym reproduce maze`: how near the default learner comes to the exact filter, online, in mazes and graphs."""

from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tnt_gym.experiments.scoring import NOISE_LEVELS
from tnt_gym.reproduce.measuring import Trial
from tnt_gym.reproduce.targets import Case, Section, Target, measure_cases, publish, save
from tnt_gym.storage.files import check_writable

MARGIN = 1.5
PLAIN = "10×10, 50,000 steps"
_NEAR_CEILING = Target("gap", most=MARGIN)
_COVERED = Target("uncovered", most=0)


def _maze(name: str, size: int, steps: int, most_nodes: int, **options: Any) -> Case:
    trial = Trial("maze", steps, {"size": size, **options}, noises=NOISE_LEVELS, more_steps=100_000)
    accurate = Target("right"), Target("ceiling"), _NEAR_CEILING
    stable = Target("kept", least=99), Target("relabelled", most=2)
    return Case(name, trial, (*accurate, _COVERED, Target("nodes", most=most_nodes), *stable))


def _other(name: str, world: str, **options: Any) -> Case:
    trial = Trial(world, 50_000, options, noises=NOISE_LEVELS)
    return Case(name, trial, (Target("ceiling"), _NEAR_CEILING, Target("nodes")), n_seeds=4)


def _distorted(name: str, matrix: list[list[float]], offset: float = 0.0) -> Case:
    case = _other(name, "distorted maze", matrix=matrix, offset=offset)
    return replace(case, targets=(_NEAR_CEILING, Target("gap_change", -0.5, 0.5), Target("nodes", most=105)))


MAZES = Section(
    "Mazes",
    "Each model learns online from one endless walk at noise 1/3, with actions of reliability 0.9 unless stated. It is "
    "tested at noise 1/6, 1/3, 1/2, 1 and 3/2 without being told the level. Ids and labels are compared before and "
    "after 100,000 more steps of learning.",
    [
        _maze("5×5, reliability 1, 10,000 steps", 5, 10_000, 27, reliability=1.0),
        _maze("5×5, 10,000 steps", 5, 10_000, 27),
        _maze(PLAIN, 10, 50_000, 105),
        _maze("20×20, 100,000 steps", 20, 100_000, 420),
    ],
)
SENSORS = Section(
    "Other units and axes",
    "The first of the same 10×10 mazes and walks, seen through a linear map. The distance from the ceiling counts as "
    "unchanged if it moves by at most half a point at each noise.",
    [
        _distorted("Units of 10⁻⁶ and 10⁶", [[1e-6, 0.0], [0.0, 1e6]]),
        _distorted("Offset by 10⁶", [[1.0, 0.0], [0.0, 1.0]], 1e6),
        _distorted("Rotated by 37°", [[0.8, 0.6], [-0.6, 0.8]]),
        _distorted("Sheared: x + 5y and y", [[1.0, 0.0], [5.0, 1.0]]),
    ],
)
OTHERS = Section(
    "Unequal noise, and worlds that are no grid",
    "Learned and tested as the 10×10 maze is. The states of a ring are one unit apart. Those of a random graph lie "
    "anywhere in a cube, so that some look alike, and each of its three actions is a random permutation of them.",
    [
        _other("10×10, noise × 0.4 in x and × 1.3 in y", "uneven maze", factors=(0.4, 1.3)),
        _other("Ring of 40 states", "ring", n_states=40),
        _other("Random graph, 100 states in 2-D", "random graph", n_states=100, dimensions=2),
        _other("Random graph, 60 states in 3-D", "random graph", n_states=60, dimensions=3),
    ],
)
SECTIONS = [MAZES, SENSORS, OTHERS]


def reproduce(out: Path, *, quick: bool, scheduler: str | None, jobs: int) -> None:
    """Write maze.json, and from it maze.md and maze.png."""
    check_writable(out / "maze.json", out / "maze.md", out / "maze.png")
    results = measure_cases(SECTIONS, quick=quick, scheduler=scheduler, jobs=jobs)
    for case in SENSORS.cases:
        gaps = results[case.name]["gap"]
        results[case.name]["gap_change"] = np.subtract(gaps, results[PLAIN]["gap"][: len(gaps)]).round(4)
    save(out / "maze.json", SECTIONS, results, quick=quick, cluster=scheduler is not None)
    publish(out / "maze.json", "GrowingTNT in noisy mazes", draw)


def draw(saved: dict[str, Any]) -> Figure:
    """Draw accuracy against noise in the mazes, and the distance from the ceiling in every world."""
    figure = Figure(figsize=(12, 8), layout="constrained")
    accuracy, *panels = figure.subplots(2, 2, sharex=True).flat
    sections = saved["settings"]["sections"]
    for axes, section in zip(panels, sections, strict=True):
        for index, case in enumerate(section["cases"]):
            figures, noises, colour = saved["results"][case["name"]], case["trial"]["noises"], f"C{index}"
            gaps = np.array(figures["gap"])
            axes.plot(noises, gaps.mean(axis=0), "o-", color=colour, label=case["name"])
            axes.fill_between(noises, gaps.min(axis=0), gaps.max(axis=0), color=colour, alpha=0.12, linewidth=0)
            if section is sections[0]:
                accuracy.plot(noises, np.mean(figures["right"], axis=0), "o", color=colour, label=case["name"])
                accuracy.plot(noises, np.mean(figures["ceiling"], axis=0), "--", color=colour, linewidth=1)
        axes.axhline(MARGIN, color="#555555", linestyle=":", label="Target")
        axes.set(title=section["title"], ylabel="Points below the ceiling (mean and range)")
    accuracy.set(title="GrowingTNT (dots) and the exact filter (dashes)", ylabel="Steps in the right cell, %")
    accuracy.set_xticks(noises, [str(Fraction(noise).limit_denominator(12)) for noise in noises])
    for axes in figure.axes:
        axes.grid(alpha=0.25)
        axes.legend(frameon=False, fontsize=9)
    figure.supxlabel("Test noise σ, after learning at 1/3")
    return figure
