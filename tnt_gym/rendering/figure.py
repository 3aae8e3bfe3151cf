"""A learned map as a matplotlib figure."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from scipy.sparse import csr_array

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.rendering import theme
from tnt_gym.rendering.placement import node_map

_MAX_LABELS = 150


def map_figure(nodes: IntArray, prototypes: FloatArray, transitions: Sequence[csr_array]) -> Figure:
    """Draw the nodes, and an arrow for each main transition. As in the maze, y points down."""
    _, points, edges, symbols, method = node_map(nodes, prototypes, transitions)
    figure = Figure(figsize=(7, 7), layout="constrained")
    axes = figure.subplots()
    axes.set_title(f"{len(nodes):,} {'node' if len(nodes) == 1 else 'nodes'}, placed by their {method}")
    spacing = 440 / (1 + len(nodes) ** 0.5)  # in points
    if len(edges):
        tails, moves = points[edges[:, 0]], points[edges[:, 1]] - points[edges[:, 0]]
        style = {"angles": "xy", "scale_units": "xy", "scale": 1, "units": "inches", "headwidth": 4.5}
        width = min(spacing / 1800, 0.018)
        axes.quiver(*(tails + 0.2 * moves).T, *(0.6 * moves).T, color=_rgb(theme.ARROW), width=width, **style)
    colours = _rgb([theme.NODE]) if symbols is None else _rgb(theme.SYMBOLS)[symbols % len(theme.SYMBOLS)]
    diameter = min(spacing * (0.26 if symbols is None else 0.36), 22)
    axes.scatter(*points.T, s=diameter**2, c=colours, linewidths=0, zorder=3)
    if symbols is not None and len(nodes) <= _MAX_LABELS:
        for (x, y), symbol in zip(points, symbols, strict=True):
            axes.text(x, y, str(symbol), ha="center", va="center_baseline", size=0.55 * diameter)
    axes.invert_yaxis()
    spans = np.ptp(points, axis=0) if len(nodes) else np.ones(2)
    if method != "observations" or spans.max() < 5 * spans.min():
        axes.set_aspect("equal")
    if method == "observations":
        axes.set(xlabel="observation[0]", ylabel="observation[1]")
    else:
        axes.set_axis_off()
    return figure


def _rgb(colours: Sequence[int] | Sequence[theme.Colour]) -> FloatArray:
    return np.array(colours) / 255
