"""The tables and the figure of `tnt-gym reproduce planning`, made from its saved results."""

from collections.abc import Sequence
from math import inf
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from tnt_gym.experiments.pages import markdown_table
from tnt_gym.reproduce.planning.trials import NEAR, Point
from tnt_gym.reproduce.planning.worlds import Score

_RACES = ("small", "large")
_COLOURS = ("#009e73", "#d55e00", "#e69f00", "#cc79a7", "#666666", "#56b4e9", "#0060a8", "#7b5fc9")
Curves = list[list[Point]]


class Arrival(NamedTuple):
    """The median cost of getting to a level. A seed that never did counts with its whole budget, as a lower bound."""

    steps: float
    cpu_seconds: float
    n_arrived: int
    exact: bool


def arrival(curves: Curves, levels: Sequence[float]) -> Arrival:
    """Find the first point of each curve whose episodes are no longer than that curve's level."""
    firsts = [
        next((point for point in curve if point.mean_length <= level), None)
        for curve, level in zip(curves, levels, strict=True)
    ]
    steps, seconds = np.median([(first or curve[-1])[:2] for first, curve in zip(firsts, curves, strict=True)], axis=0)
    exact = np.median([first.steps if first else inf for first in firsts]) == steps
    return Arrival(steps, seconds, sum(first is not None for first in firsts), bool(exact))


def report(settings: dict[str, Any], results: dict[str, Any]) -> str:
    """Return the page of results, in Markdown."""
    seeds = settings["seeds"]
    parts = [
        "# Planning: results",
        f"Made by `tnt-gym reproduce planning`. Each figure is the median of seeds {seeds[0]} to {seeds[-1]}, with the "
        "range in brackets, at the planner's default settings. The method is in [the manual](../../docs/planner.md).",
        "![Steps per episode against steps and CPU time of training](planning.png)",
        "## Against policies that know the world",
        _scores(settings, results),
        "## Against Stable-Baselines3",
        f"The training needed to come within {NEAR - 1:.0%} of the steps per episode of the planner that is given the "
        'true maze. ">" marks a lower bound: seeds that never got there count with their whole budget.',
        _races(settings, results),
        "## PPO behind the wrapper",
        f"On the {settings['worlds']['small']['title']}, with the map learned during training: the steps needed to "
        "match the best score that raw PPO reaches on the same seed.",
        _wrapped(settings, results),
        "## Curiosity",
        "Steps until every action was tried in every cell of a {size}×{size} maze without a goal.".format(
            **settings["cover"]
        ),
        _cover(results),
    ]
    return "\n\n".join(parts) + "\n"


def curves_figure(settings: dict[str, Any], results: dict[str, Any]) -> Figure:
    """Draw each seed's curve faintly and the median boldly. A curve that ended early keeps its last score."""
    figure = Figure(figsize=(11, 7.2), layout="constrained")
    panels = figure.subplots(2, 2, sharey=True)
    agents = ["Planner", *settings["baselines"], *settings["wrapped"]]
    for key, row in zip(_RACES, panels, strict=True):
        for axes, cost, label in zip(row, ("steps", "cpu_seconds"), ("Steps", "CPU seconds"), strict=True):
            for agent, colour in zip(agents, _COLOURS, strict=True):
                lines = [
                    np.array([(getattr(point, cost), point.mean_length / best) for point in curve]).T
                    for curve, best in zip(_curves(results, key, agent), _best_lengths(results, key), strict=False)
                ]
                for line in lines:
                    axes.plot(*line, color=colour, alpha=0.2, linewidth=0.7)
                if lines:
                    costs = max(lines, key=lambda line: line[0, -1])[0]
                    median = np.median([np.interp(costs, *line) for line in lines], axis=0)
                    axes.plot(costs, median, color=colour, linewidth=2.2, label=agent)
            axes.axhline(NEAR, color="black", linestyle=":", linewidth=1)
            axes.set(xscale="log", yscale="log", xlabel=f"{label} of training", title=settings["worlds"][key]["title"])
            axes.set_yticks([1, 2, 5, 10, 20, 50], ["1", "2", "5", "10", "20", "50"])
            axes.grid(alpha=0.25)
    figure.supylabel(f"Steps per episode ÷ those given the true maze (dotted: {NEAR})")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    return figure


def _curves(results: dict[str, Any], world: str, agent: str) -> Curves:
    found = [curve for curve in results["curves"] if (curve["world"], curve["agent"]) == (world, agent)]
    found.sort(key=lambda curve: curve["trial"]["seed"])
    return [[Point(*point) for point in curve["points"]] for curve in found]


def _best_lengths(results: dict[str, Any], world: str) -> list[float]:
    return [Score(*score).mean_length for score in results["informed"][world]]


def _spread(values: Any, form: str) -> str:
    return f"{np.median(values):{form}} ({np.min(values):{form}} to {np.max(values):{form}})"


def _scores(settings: dict[str, Any], results: dict[str, Any]) -> str:
    rows = []
    for key, world in settings["worlds"].items():
        ends = [curve[-1] for curve in _curves(results, key, "Planner")]
        measure, name = ("mean_return", "return") if key in ("car", "lake", "taxi") else ("mean_length", "steps")
        ours = np.array([getattr(end, measure) for end in ends])
        lead = [world["title"], f"{world['steps']:,}", f"{np.median([end.cpu_seconds for end in ends]):.1f}"]
        if results["informed"][key][0] is None:
            rows.append([*lead, f"{name} per episode", _spread(ours, ".1f"), "", ""])
            rows.append(["", "", "", "reach the flag", _spread([end.finished for end in ends], ".0%"), "", ""])
        else:
            best = np.array([getattr(Score(*score), measure) for score in results["informed"][key]])
            ratio = _spread(ours / best, ".3f")
            rows.append([*lead, f"{name} per episode", _spread(ours, ".2f"), f"{np.median(best):.2f}", ratio])
    return markdown_table(["World", "Steps", "CPU s", "Measure", "Planner", "Informed", "Ratio"], rows)


def _races(settings: dict[str, Any], results: dict[str, Any]) -> str:
    rows = []
    for key in _RACES:
        best = np.array(_best_lengths(results, key))
        ours = arrival(_curves(results, key, "Planner"), NEAR * best)
        for agent in ("Planner", *settings["baselines"]):
            curves = _curves(results, key, agent)
            cost = arrival(curves, NEAR * best)
            sign = "" if cost.exact else "> "
            times = [f"{sign}{cost[n] / ours[n]:.1f}" if ours.exact and agent != "Planner" else "" for n in (0, 1)]
            shortest = [min(point.mean_length for point in curve) for curve in curves] / best
            rows.append(
                [
                    settings["worlds"][key]["title"] if agent == "Planner" else "",
                    agent,
                    f"{cost.n_arrived} of {len(curves)}",
                    f"{sign}{cost.steps:,.0f}",
                    f"{sign}{cost.cpu_seconds:.2f}",
                    *times,
                    _spread(shortest, ".2f"),
                ]
            )
    return markdown_table(
        ["World", "Agent", "Seeds there", "Steps", "CPU s", "× our steps", "× our CPU", "Best ratio"], rows
    )


def _wrapped(settings: dict[str, Any], results: dict[str, Any]) -> str:
    best, raw = np.array(_best_lengths(results, "small")), _curves(results, "small", "PPO")
    levels = np.maximum([min(point.mean_length for point in curve) for curve in raw], NEAR * best)
    rows = []
    for agent in ("PPO", *settings["wrapped"]):
        curves = _curves(results, "small", agent)
        cost, near = arrival(curves, levels), arrival(curves, NEAR * best)
        gain = f"{'' if cost.exact else '< '}{arrival(raw, levels).steps / cost.steps:.1f}"
        steps = [f"{'' if a.exact else '> '}{a.steps:,.0f} ({a.n_arrived} of {len(curves)})" for a in (cost, near)]
        rows.append([agent, steps[0], gain, steps[1]])
    return markdown_table(
        ["Agent", "Steps (seeds there)", "× fewer", f"Steps to within {NEAR - 1:.0%} (seeds there)"], rows
    )


def _cover(results: dict[str, Any]) -> str:
    ours, random = (np.array([row[name] or inf for row in results["cover"]]) for name in ("curiosity", "random"))
    row = [_spread(ours, ",.0f"), _spread(random, ",.0f"), _spread(ours / random, ".2f")]
    return markdown_table(["`explore`", "Random walk (median of nine in each maze)", "Ratio"], [row])
