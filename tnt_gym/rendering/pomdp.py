"""Pictures of a known `POMDP`, as a graph or as a floor plan, over a line that names its state and observation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pygame
from numpy.typing import NDArray

from tnt_gym.model.pomdp import POMDP
from tnt_gym.rendering import pen, theme
from tnt_gym.rendering.grid import SIDE, Camera, GridPainter
from tnt_gym.rendering.map_panel import MapPanel
from tnt_gym.rendering.placement import NodeMap, node_map
from tnt_gym.rendering.scene import Scene

_MAX_NAMED = 16  # states of a graph whose names are written beside them
_MAX_COLUMNS = 16  # of a plan that are in view at once
_MAX_NUMBERS = 3  # of an observation that are written out


class GraphPainter:
    """Draws the states, and an arrow for the main outcomes of each action.

    A state shows its likeliest symbol, after the action that tells most states apart.
    """

    def __init__(self, model: POMDP) -> None:
        self._model = model
        self._names = model.names.get("states", ()) if model.n_states <= _MAX_NAMED else ()
        self._panel = MapPanel(mark_frames=0, padding=72 if self._names else 50)
        self._panel.set_map(_graph_of(model), None)

    def frame(self, state: int, observation: Any) -> NDArray[np.uint8]:
        surface = pygame.Surface((SIDE, SIDE), depth=32)
        self._panel.paint(surface, None, np.zeros(0), state, [])
        for name, (x, y) in zip(self._names, self._panel.find(list(range(len(self._names)))), strict=True):
            pen.write(surface, _short(name, 18), 13, theme.MUTED, midtop=(x, y + 27))
        return _captioned(surface, self._model, state, observation)


class PlanPainter:
    """Draws a model whose every state is a cell of one of some scenes: `places` has (scene, cell) for each."""

    def __init__(self, model: POMDP, scenes: Sequence[Scene], places: Sequence[tuple[int, int]]) -> None:
        self._model, self._painters, self._places = model, [GridPainter(scene) for scene in scenes], places

    def frame(self, state: int, observation: Any) -> NDArray[np.uint8]:
        scene, cell = self._places[state]
        _, _, height, width = self._painters[scene].whole
        shown = min(width, _MAX_COLUMNS)
        camera = Camera(0, min(cell % width // shown * shown, width - shown), height, shown)
        surface = pygame.Surface((SIDE, SIDE), depth=32)
        self._painters[scene].paint(surface, camera, [(cell, observation)])
        return _captioned(surface, self._model, state, observation)


def _graph_of(model: POMDP) -> NodeMap:
    """An ending is no arrow unless it enters a terminal state, since a file may send it to the next start."""
    matrices = []
    for each in map(model.outcomes_by_code, range(model.actions.n)):
        kept = ~each.terminated | model.terminal[each.next_states]
        matrices.append(each.select(kept).matrix(model.n_states))
    blocks = model.blocks
    graph = node_map(np.arange(model.n_states), blocks["gaussian"].means if "gaussian" in blocks else None, matrices)
    if "categorical" in blocks:
        likeliest = (matrix.argmax(axis=1).ravel() for matrix in blocks["categorical"].probabilities)
        return graph._replace(symbols=max(likeliest, key=lambda symbols: len(np.unique(symbols))))
    if "symbols" in blocks and len(blocks["symbols"].sizes) == 1:
        return graph._replace(symbols=blocks["symbols"].symbols[:, 0])
    return graph._replace(symbols=None)


def _captioned(surface: pygame.Surface, model: POMDP, state: int, observation: Any) -> NDArray[np.uint8]:
    name = model.names["states"][state] if "states" in model.names else str(state)
    pen.write(surface, f"state: {_short(name, 30)}", 15, midleft=(12, SIDE - 14))
    if seen := _described(model, observation):
        pen.write(surface, f"sees: {_short(seen, 24)}", 15, midright=(SIDE - 12, SIDE - 14))
    return pen.to_array(surface)


def _described(model: POMDP, observation: Any) -> str:
    space: Any = model.observation_space
    if space.shape == () and "observations" in model.names:
        return model.names["observations"][observation - space.start]
    if space.shape is None or np.size(observation) > _MAX_NUMBERS:
        return ""
    return ", ".join(
        f"{value:.3g}" if isinstance(value, float) else str(value) for value in np.ravel(observation).tolist()
    )


def _short(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 3]}..."
