"""The figures of `tnt-gym reproduce tnt`, drawn from its saved results."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tnt_gym.reproduce.tnt.report import CONTENDERS, noise_names

_COLOURS = {"one_eta": "#56b4e9", "tuned": "#0060a8", "best_eta": "#0060a8", "growing": "#009e73", "ceiling": "#888888"}
_ACTIONS = {"up": "#d55e00", "down": "#0072b2", "left": "#009e73", "right": "#cc79a7"}
_DIRECTIONS = np.array([(0, -1), (0, 1), (-1, 0), (1, 0)])


def noise_figure(settings: dict[str, Any], tables: dict[str, Any]) -> Figure:
    """Draw accuracy against noise, with a panel for each line of the paper's tables."""
    figure = Figure(figsize=(12, 7.2), layout="constrained")
    noises = settings["noise_levels"]
    panels = figure.subplots(2, 3, sharex=True, sharey=True)
    for axes, (label, line) in zip(panels.flat, settings["lines"].items(), strict=True):
        axes.plot(noises, line["paper"], "D", color="#d55e00", label="Paper", zorder=3)
        for contender, colour in _COLOURS.items():
            if contender in tables[label]:
                scores = np.array(tables[label][contender])
                mean, spread = scores.mean(axis=0), scores.std(axis=0, ddof=1)
                style = "--" if contender == "ceiling" else "-"
                axes.plot(noises, mean, style, color=colour, label=CONTENDERS[contender])
                axes.fill_between(noises, mean - spread, mean + spread, color=colour, alpha=0.13, linewidth=0)
        axes.set(title=label, ylim=(0, 102))
        axes.set_xticks(noises, noise_names(settings))
        axes.grid(alpha=0.25)
    figure.supxlabel("Test noise σ, in cells")
    figure.supylabel("Steps in the right cell, % (mean ± standard deviation)")
    figure.legend(*panels.flat[-1].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False)
    return figure


def maze_figure(example: dict[str, Any]) -> Figure:
    """Draw Figure 3: the maze, a noisy walk, and each prototype with its likeliest successor under each action."""
    figure = Figure(figsize=(12, 5.1), layout="constrained")
    maze, walk, learned = figure.subplots(1, 3)
    observations, prototypes = np.array(example["walk"]), np.array(example["prototypes"])
    _draw_walls(maze, example, "#212736", "(a) The maze")
    _draw_walls(walk, example, "#c4c9d4", f"(b) The first {len(observations):,} observations, σ = 1/3")
    _draw_walls(learned, example, "#c4c9d4", "(c) Prototypes and likeliest transitions")
    walk.plot(*observations.T, "-", color="#2a54a0", alpha=0.25, linewidth=0.5)
    walk.plot(*observations.T, ".", color="#2a54a0", markersize=2.5)
    learned.scatter(*prototypes.T, s=110, color="#212736", zorder=3)
    for (name, colour), direction, targets in zip(
        _ACTIONS.items(), _DIRECTIONS, example["likeliest_next"], strict=True
    ):
        stays = np.equal(targets, np.arange(len(targets)))
        learned.scatter(*(prototypes[stays] + 0.2 * direction).T, s=22, color=colour, label=name, zorder=3)
        tails, moves = prototypes[~stays], (prototypes[targets] - prototypes)[~stays]
        tails = tails + 0.18 * moves + 0.06 * direction[::-1]  # to one side, clear of the arrow that comes back
        learned.quiver(*tails.T, *(0.64 * moves).T, color=colour, angles="xy", scale_units="xy", scale=1, width=0.006)
    figure.legend(loc="outside lower right", ncols=4, frameon=False, title="An arrow moves and a dot stays, under")
    return figure


def _draw_walls(axes: Axes, example: dict[str, Any], colour: str, title: str) -> None:
    level, upright = np.array(example["level_walls"]), np.array(example["upright_walls"])
    rows, columns = np.nonzero(level)
    axes.hlines(rows, columns, columns + 1, colour, linewidth=3, capstyle="projecting", zorder=0)
    rows, columns = np.nonzero(upright)
    axes.vlines(columns, rows, rows + 1, colour, linewidth=3, capstyle="projecting", zorder=0)
    axes.set(title=title, aspect="equal", xlim=(-0.5, level.shape[1] + 0.5), ylim=(len(upright) + 0.5, -0.5))
    axes.set_axis_off()
