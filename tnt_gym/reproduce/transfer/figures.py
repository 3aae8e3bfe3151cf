"""Figures 5 to 7 of Shibata's paper, drawn from saved results."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from tnt_gym.arrays import FloatArray
from tnt_gym.envs.dual_sensor import BEST_MEAN_STEPS, COMBINATIONS, HIGH, LOW, SENSORS
from tnt_gym.experiments.transfer_scoring import PLACES, UNTRAINED
from tnt_gym.reproduce.transfer.paper import ABLATIONS, MAIN_SHAPE, SHAPES, select

Rows = Sequence[dict[str, Any]]
COLOURS = ("#2f6fba", "#3d9970", "#8a63b8", "#d9622b")


def curves_figure(runs: Rows, checkpoints: Sequence[float]) -> Figure:
    """Figure 5: the three shapes above, and the three ablations below."""
    figure = Figure(figsize=(12, 6.6), layout="constrained")
    panels = figure.subplots(2, 3, sharex=True, sharey=True)
    settings = [*((shape, None) for shape in SHAPES), *((MAIN_SHAPE, without) for without in ABLATIONS)]
    for axes, (shape, without) in zip(panels.flat, settings, strict=True):
        chosen = select(runs, shape, without)
        thousands = np.multiply(checkpoints, chosen[0]["steps"] / 1000)
        quartiles = np.percentile([run["curve"] for run in chosen], (25, 50, 75), axis=0)
        for pair, colour, (low, middle, high) in zip(COMBINATIONS, COLOURS, quartiles.transpose(2, 0, 1), strict=True):
            name = "-".join(pair)
            style = "--" if pair == UNTRAINED or name == without else "-"
            axes.plot(thousands, middle, style, color=colour, label=name)
            axes.fill_between(thousands, low, high, color=colour, alpha=0.15, linewidth=0)
        axes.axhline(BEST_MEAN_STEPS, color="grey", linestyle=":", label="best possible")
        axes.set(title=f"{shape}, {_trained_on(without)} ({len(chosen)} seeds)", yscale="log", ylim=(1.2, 120))
        axes.set_yticks([1.5, 3, 10, 30, 100], ["1.5", "3", "10", "30", "100"])
    panels[0, 0].legend(title="dashed: never trained", frameon=False)
    figure.supxlabel("thousands of training steps")
    figure.supylabel("mean steps to the goal: median and quartiles")
    return figure


def hinton_figure(runs: Rows) -> Figure:
    """Figure 6: the top layer at places along the diagonal, through each sensor, with and without s1-m1."""
    figure = Figure(figsize=(12, 3.7), layout="constrained")
    panels = iter(figure.subplots(1, 4, sharey=True))
    for without in (None, ABLATIONS[0]):
        for sensor, layer in zip(SENSORS, _example(runs, without)["layers"], strict=True):
            axes = next(panels)
            _hinton(axes, np.array(layer)[:: PLACES + 1])
            axes.set_yticks(range(PLACES), [f"({at}, {at})" for at in np.linspace(LOW, HIGH, PLACES)])
            axes.set(title=f"{_trained_on(without)}: sensor {sensor}", xlabel="unit of the top hidden layer")
    figure.supylabel("place of the object")
    figure.suptitle("Area is the size of the activation; white is positive and black negative")
    return figure


def correlations_figure(runs: Rows) -> Figure:
    """Figure 7: every top-layer unit at 81 places, through s1 against through s2."""
    figure = Figure(figsize=(12, 3.5), layout="constrained")
    for axes, without in zip(figure.subplots(1, 4, sharey=True), (None, *ABLATIONS), strict=True):
        example = _example(runs, without)
        axes.axline((0, 0), slope=1, color="grey", linestyle=":")
        axes.scatter(*np.reshape(example["layers"], (2, -1)), s=4, color=COLOURS[0])
        axes.set(title=f"{_trained_on(without)}: r = {example['correlation']:.2f}", xlabel="activation through s1")
        axes.set(xlim=(-0.52, 0.52), ylim=(-0.52, 0.52), aspect="equal")
    figure.supylabel("activation through s2")
    return figure


def _hinton(axes: Axes, activations: FloatArray) -> None:
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    squares = [(unit + 1, row) + corners * 0.46 * np.sqrt(2 * abs(y)) for (row, unit), y in np.ndenumerate(activations)]
    axes.add_collection(PolyCollection(squares, facecolors=["white" if y > 0 else "black" for y in activations.flat]))
    places, units = activations.shape
    axes.set(facecolor="#9a9891", aspect="equal", xlim=(0.4, units + 0.6), ylim=(places - 0.4, -0.6))
    axes.set_xticks(range(1, units + 1))


def _example(runs: Rows, without: str | None) -> dict[str, Any]:
    return next(run for run in select(runs, MAIN_SHAPE, without) if run["layers"])


def _trained_on(without: str | None) -> str:
    return f"without {without}" if without else "all three pairs"
