"""The CSV, plot and table of a comparison, all made from its saved results."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter, StrMethodFormatter
from rich import box
from rich.table import Table
from rich.text import Text
from scipy.special import stdtrit

from tnt_gym.arrays import FloatArray
from tnt_gym.experiments.compare_trial import Point
from tnt_gym.experiments.pages import save_text

Saved = Mapping[str, Any]
STEPS, CPU_SECONDS, RETURN, LENGTH = range(4)


def write_csv(saved: Saved, path: Path) -> None:
    """Write a row for each evaluation of each finished trial."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(("agent", "seed", *Point._fields))
    for trial in saved["results"]["trials"]:
        agent = f"'{trial['agent']}" if trial["agent"][0] in "=+-@" else trial["agent"]  # text, not a formula
        writer.writerows((agent, trial["seed"], *(point[name] for name in Point._fields)) for point in trial["curve"])
    save_text(path, text.getvalue())


def plot(saved: Saved) -> Figure:
    """Plot return and episode length against steps and against CPU time: means over seeds, with their intervals."""
    figure = Figure(figsize=(10, 7), layout="constrained")
    axes = figure.subplots(2, 2, sharex="col", sharey="row")
    lines = {}
    for index, agent in enumerate(saved["settings"]["agents"]):
        curves = aligned_curves(saved, agent)
        if not len(curves):
            continue
        mean, margin = interval(curves)
        color, style = f"C{index % 10}", ("-", "--", ":")[index // 10 % 3]
        for row, y in zip(axes, (RETURN, LENGTH), strict=True):
            for panel, x in zip(row, (STEPS, CPU_SECONDS), strict=True):
                (lines[agent],) = panel.plot(mean[:, x], mean[:, y], color=color, linestyle=style, marker="o", ms=3.5)
                low, high = mean[:, y] - margin[:, y], mean[:, y] + margin[:, y]
                if len(mean) > 1:
                    panel.fill_between(mean[:, x], low, high, color=color, alpha=0.15, linewidth=0)
                else:
                    panel.vlines(mean[:, x], low, high, color=color, alpha=0.5)
    for panel in axes.flat:
        panel.grid(alpha=0.25)
        panel.spines[["top", "right"]].set_visible(False)
    axes[0, 0].set_ylabel("mean return")
    axes[1, 0].set(xlabel="training steps", ylabel="mean episode length", xlim=(0, None))
    axes[1, 0].xaxis.set_major_formatter(EngFormatter(sep=""))
    axes[1, 1].set_xlabel("training CPU seconds")
    if lines:
        _log_scale(axes[1, 1])
        for panel, name in zip(axes[:, 0], ("mean_return", "mean_length"), strict=True):
            seen = [point[name] for trial in saved["results"]["trials"] for point in trial["curve"]]
            room = 0.05 * (np.ptp(seen) or abs(seen[0]) or 1)
            panel.set_ylim(min(seen) - room, max(seen) + room)  # few seeds give intervals far wider than any result
        legend = figure.legend(lines.values(), [" "] * len(lines), loc="outside lower center", ncols=5, frameon=False)
        for label, name in zip(legend.get_texts(), lines, strict=True):  # old matplotlib drops a name like _x
            label.set(text=name, parse_math=False)
    figure.suptitle(f"{_title(saved)}\nmeans over seeds, with 95 % intervals", parse_math=False, wrap=True)
    return figure


def table(saved: Saved) -> Table:
    """Tabulate each agent's last evaluation."""
    table = Table(box=box.SIMPLE, show_edge=False, pad_edge=False, collapse_padding=True)
    table.title, table.caption = Text(_title(saved)), "last evaluation: mean over seeds ± 95 % interval"
    table.add_column("agent", overflow="fold")
    for heading in ("seeds", "steps", "CPU s", "return", "episode length"):
        table.add_column(heading, justify="right", overflow="fold")
    for agent in saved["settings"]["agents"]:
        finals = np.array([curve[-1] for curve in _curves(saved, agent)])
        cells = ["-"] * 4
        if len(finals):
            mean, margin = interval(finals)
            cells = [f"{mean[STEPS]:,.0f}", _number(mean[CPU_SECONDS])]
            cells += [
                _number(mean[y]) + (f" ± {_number(margin[y])}" if len(finals) > 1 else "") for y in (RETURN, LENGTH)
            ]
        table.add_row(Text(agent), f"{len(finals)}/{len(saved['settings']['seeds'])}", *cells)
    return table


def interval(samples: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the mean over the first axis, and the half-width of its 95 % Student's t interval (NaN for one sample)."""
    n, mean = len(samples), samples.mean(axis=0)
    if n == 1:
        return mean, np.full_like(mean, np.nan)
    return mean, stdtrit(n - 1, 0.975) * samples.std(axis=0, ddof=1) / np.sqrt(n)


def aligned_curves(saved: Saved, agent: str) -> FloatArray:
    """Return an array (seeds, points, fields of `Point`), each seed read at the steps of the one that ended first."""
    curves = _curves(saved, agent)
    if not curves:
        return np.empty((0, 0, len(Point._fields)))
    steps = min(curves, key=lambda curve: curve[-1, STEPS])[:, STEPS]
    return np.array([np.transpose([np.interp(steps, curve[:, STEPS], y) for y in curve.T]) for curve in curves])


def _curves(saved: Saved, agent: str) -> list[FloatArray]:
    trials = (trial for trial in saved["results"]["trials"] if trial["agent"] == agent)
    return [np.array([Point(**point) for point in trial["curve"]], float) for trial in trials]


def _log_scale(panel: Any) -> None:
    """Agents differ in cost by orders of magnitude; label the ticks in plain numbers however few those are."""
    panel.set_xscale("log")
    low, high = panel.get_xlim()
    panel.xaxis.set_major_locator(LogLocator(subs=(1,) if high > 300 * low else (1, 2, 5)))
    panel.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    panel.xaxis.set_minor_formatter(NullFormatter())


def _title(saved: Saved) -> str:
    settings = saved["settings"]
    layout = [settings["layout"]] if settings["layout"] else []
    return ", ".join(
        [settings["env_id"], *layout, *(f"{key}={value}" for key, value in settings["env_kwargs"].items())]
    )


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"
