"""A learned map as a matplotlib figure."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.sparse import csr_array

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.rendering import theme
from tnt_gym.rendering.placement import node_map
from tnt_gym.rendering.scene import Scene

_MAX_LABELS = 150


def map_figure(nodes: IntArray, prototypes: FloatArray | None, transitions: Sequence[csr_array]) -> Figure:
    """Draw the nodes, and an arrow for each main transition. As in the maze, y points down."""
    figure = Figure(figsize=(7, 7), layout="constrained")
    draw_map(figure.subplots(), nodes, prototypes, transitions)
    return figure


def draw_map(
    axes: Any,
    nodes: IntArray,
    prototypes: FloatArray | None,
    transitions: Sequence[csr_array],
    colours: FloatArray | None = None,
    in_place: bool = False,
) -> None:
    """Draw that into axes of about 7 inches. By default the colours are those of the nodes' symbols."""
    _, points, edges, symbols, method = node_map(nodes, prototypes, transitions, in_place=in_place)
    axes.set_title(f"{len(nodes):,} {'node' if len(nodes) == 1 else 'nodes'}, placed by their {method}")
    spacing = 440 / (1 + len(nodes) ** 0.5)  # in points
    if len(edges):
        tails, moves = points[edges[:, 0]], points[edges[:, 1]] - points[edges[:, 0]]
        style: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1, "units": "inches", "headwidth": 4.5}
        width = min(spacing / 1800, 0.018)
        axes.quiver(*(tails + 0.2 * moves).T, *(0.6 * moves).T, color=_rgb(theme.ARROW), width=width, **style)
    if colours is None:
        colours = _rgb([theme.NODE]) if symbols is None else _rgb(theme.SYMBOLS)[symbols % len(theme.SYMBOLS)]
    diameter = min(spacing * (0.26 if symbols is None else 0.36), 22)
    axes.scatter(points[:, 0], points[:, 1], s=diameter**2, c=colours, linewidths=0, zorder=3)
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


def draw_walls(figure: Figure, scene: Scene) -> None:
    """Add the true walls of a maze to its `map_figure`, if that is drawn in the maze's coordinates."""
    axes = figure.axes[0]
    if not axes.axison or scene.symbols is not None:
        return
    level, upright = (np.argwhere(walls)[:, None, ::-1] for walls in scene.walls())
    segments = np.vstack((level + np.array([(0, 0), (1, 0)]), upright + np.array([(0, 0), (0, 1)])))
    height, width = scene.blocked.shape
    strokes = np.concatenate((segments, np.full((len(segments), 1, 2), np.nan)), axis=1).reshape(-1, 2)
    axes.plot(*strokes.T, color=_rgb(theme.INK), linewidth=min(30 / max(height, width), 2))
    axes.imshow(scene.blocked, cmap="binary", vmin=0, vmax=1.25, extent=(0, width, height, 0), zorder=0)
    axes.set(xlim=(-0.5, width + 0.5), ylim=(height + 0.5, -0.5), title=f"{axes.get_title()}, among the true walls")


def _rgb(colours: Sequence[int] | Sequence[theme.Colour]) -> FloatArray:
    return np.array(colours) / 255
