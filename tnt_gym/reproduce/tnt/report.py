"""The saved results of `tnt-gym reproduce tnt` as a Markdown page."""

from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import numpy as np

from tnt_gym.experiments.pages import markdown_table

MARGIN = 5.0
"""A mean counts as reproducing the paper's if it is at most this many points below it."""
CONTENDERS = {
    "defaults": "Ours, defaults, one node a cell",
    "one_eta": "Ours, one η",
    "tuned": "Ours",
    "best_eta": "Ours, best η (knows the noise)",
    "growing": "GrowingTNT",
    "ceiling": "Ceiling",
}


def noise_names(settings: dict[str, Any]) -> list[str]:
    return [str(Fraction(noise).limit_denominator(12)) for noise in settings["noise_levels"]]


def report(settings: dict[str, Any], results: dict[str, Any]) -> str:
    """Return the page."""
    seeds, steps = settings["seeds"], settings["training_steps"]
    lengths = ", ".join(f"{count:,} steps on {size}×{size}" for size, count in steps.items())
    parts = [
        "# The TNT paper's tables, reproduced",
        "Made by `tnt-gym reproduce tnt` from [tnt.json](tnt.json). Each cell is the percentage of steps put in the "
        f"right cell of the maze: the mean ± standard deviation of {len(seeds)} mazes (seeds {seeds[0]}–{seeds[-1]}), "
        f"each tested on {settings['test_steps']:,} steps at noise σ. Training is at σ = 1/3: {lengths}. "
        "γ is the reliability of the actions. The paper's figures are from Graziano, Koutník and Schmidhuber (2011), "
        "on their own mazes. The ceiling is the exact filter, given the true maze and noise. "
        f"**Bold** marks where our best row is more than {MARGIN:g} points below the paper.",
    ]
    header = ["Network and maze", "Row", *(f"σ = {name}" for name in noise_names(settings))]
    for title, labels in settings["tables"].items():
        rows = [row for label in labels for row in _rows(label, settings["lines"][label], results["tables"][label])]
        parts += [f"## {title}", markdown_table(header, rows)]
    parts += [
        "![Accuracy against noise](tnt-noise.png)",
        "## Figure 3",
        f"The TNT of Table 2 with γ = 0.9, in the first of its mazes (seed {seeds[0]}).",
        "![A maze, a noisy walk, and the learned prototypes and transitions](tnt-maze.png)",
        "## Settings",
        "Chosen on seeds below 1000. The rest are each network's defaults, Table 1 among them.",
        markdown_table(
            ["Network and maze", "Lattice", "In training", "One η", "Best η by noise"],
            map(_choices, settings["lines"].items()),
        ),
        "## Youthening and the Mexican hat",
        f"A default TNT learns a 5×5 maze (γ = 0.9, σ = 1/3) from {settings['option_steps']:,} steps. "
        "With new walls, it has first spent five times as long in another maze. "
        f"Means of {len(settings['option_seeds'])} mazes; each gain is on the same walks, ± its standard error. "
        "Nodes in use are the fewest that win 95 % of the steps.",
        markdown_table(
            ["Situation", "Option", "Right cells", "Gain", "Nodes in use"], _option_rows(results["options"])
        ),
    ]
    return "\n\n".join(parts) + "\n"


def _rows(label: str, line: dict[str, Any], scores: dict[str, Any]) -> Iterable[list[str]]:
    yield [label, "Paper", *(f"{value:.1f}" for value in line["paper"])]
    for contender, name in CONTENDERS.items():
        if contender in scores:
            judged = contender in ("tuned", "best_eta")
            cells = []
            for trials, paper in zip(np.transpose(scores[contender]), line["paper"], strict=True):
                cell = f"{trials.mean():.1f} ± {trials.std(ddof=1):.1f}"
                cells.append(f"**{cell}**" if judged and trials.mean() < paper - MARGIN else cell)
            yield ["", name, *cells]
    if line["network"] == "SOM":
        means, spreads = np.mean(scores["nearest"], axis=0), np.std(scores["nearest"], axis=0, ddof=1)
        yield ["", "Ceiling without memory", *(f"{m:.1f} ± {s:.1f}" for m, s in zip(means, spreads, strict=True))]


def _choices(item: tuple[str, dict[str, Any]]) -> list[str]:
    label, line = item
    training = [f"`{name}={value}`" for name, value in line["settings"].items()]
    training += ["`extent` is the range of the training walk"] * line["start_on_walk"]
    one_eta = "" if line["one_eta"] is None else f"{line['one_eta']:g}"
    best_etas = ", ".join(f"{eta:g}" for eta in line["best_etas"])
    return [label, f"{line['side']}×{line['side']}", ", ".join(training), one_eta, best_etas]


def _option_rows(options: dict[str, Any]) -> Iterable[list[str]]:
    for situation, variants in options.items():
        for variant, measures in variants.items():
            gains = np.subtract(measures["accuracy"], variants["neither"]["accuracy"])
            gain = f"{gains.mean():+.1f} ± {gains.std(ddof=1) / np.sqrt(len(gains)):.1f}"
            first, second, third = (situation, variant, "") if variant == "neither" else ("", f"`{variant}`", gain)
            yield [first, second, f"{np.mean(measures['accuracy']):.1f}", third, f"{np.mean(measures['nodes']):.1f}"]
