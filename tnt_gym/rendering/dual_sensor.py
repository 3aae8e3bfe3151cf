"""The picture of the dual-sensor task: the arena, both retinas and both motor commands."""

from collections.abc import Sequence

import numpy as np
import pygame
from numpy.typing import NDArray

from tnt_gym.arrays import FloatArray
from tnt_gym.rendering import pen

SIZE = (688, 368)
UNIT = 64
"""Pixels per unit of the arena."""
ARENA = pygame.Rect(16, 32, 5 * UNIT, 5 * UNIT)
PANEL = 140

BACKGROUND, FLOOR, LINE = pygame.Color("#f4f3ef"), pygame.Color("#ffffff"), pygame.Color("#d5d3cc")
INK, IDLE = pygame.Color("#26282b"), pygame.Color("#9a9891")
OBJECT, GOAL, COMMAND = pygame.Color("#2f6fba"), pygame.Color("#bfe3c0"), pygame.Color("#d9622b")


def dual_sensor_frame(
    position: FloatArray,
    velocity: tuple[float, float],
    retinas: Sequence[FloatArray],
    sensor: int,
    commands: FloatArray,
    motor: int,
) -> NDArray[np.uint8]:
    """Return an RGB frame. `commands` has a row of two actions for each motor set; `sensor` and `motor` are in use."""
    surface = pygame.Surface(SIZE, depth=32)
    surface.fill(BACKGROUND)
    _arena(surface, pygame.Vector2(*position), pygame.Vector2(*velocity))
    _caption(surface, ARENA, "object, goal and last velocity", True)
    for i, (retina, command) in enumerate(zip(retinas, commands, strict=True)):
        above = pygame.Rect(ARENA.right + 24 + i * (PANEL + 24), ARENA.top, PANEL, PANEL)
        below = above.move(0, ARENA.height - PANEL)
        _retina(surface, above, retina)
        _caption(surface, above, f"sensor s{i + 1}", i == sensor)
        _command(surface, below, command, COMMAND if i == motor else IDLE)
        _caption(surface, below, f"motors m{i + 1}", i == motor)
    return pen.to_array(surface)


def _arena(surface: pygame.Surface, position: pygame.Vector2, velocity: pygame.Vector2) -> None:
    centre = position * UNIT + ARENA.topleft
    surface.fill(FLOOR, ARENA)
    surface.fill(GOAL, ARENA.inflate(-4 * UNIT, -4 * UNIT))
    pygame.draw.rect(surface, OBJECT, (centre - (UNIT / 2, UNIT / 2), (UNIT, UNIT)), width=4)
    surface.set_clip(ARENA)
    _arrow(surface, centre - velocity * UNIT, centre, COMMAND)
    surface.set_clip(None)
    pygame.draw.circle(surface, OBJECT, centre, 4)


def _retina(surface: pygame.Surface, box: pygame.Rect, signals: FloatArray) -> None:
    side = PANEL // len(signals)
    surface.fill(LINE, box)
    for row, line in enumerate(signals.tolist()):
        for column, signal in enumerate(line):
            cell = (box.left + column * side, box.top + row * side, side - 1, side - 1)
            pygame.draw.rect(surface, FLOOR.lerp(OBJECT, signal), cell)


def _command(surface: pygame.Surface, box: pygame.Rect, command: FloatArray, colour: pygame.Color) -> None:
    surface.fill(FLOOR, box)
    pygame.draw.line(surface, LINE, box.midleft, box.midright)
    pygame.draw.line(surface, LINE, box.midtop, box.midbottom)
    centre = pygame.Vector2(box.center)
    _arrow(surface, centre, centre + pygame.Vector2(*command.clip(-1, 1).tolist()) * (PANEL / 2 - 4), colour)


def _arrow(surface: pygame.Surface, tail: pygame.Vector2, tip: pygame.Vector2, colour: pygame.Color) -> None:
    if tail.distance_to(tip) >= 2:
        back = (tail - tip).clamp_magnitude(12)
        pygame.draw.line(surface, colour, tail, tip + back / 2, 3)
        pygame.draw.polygon(surface, colour, [tip, tip + back.rotate(25), tip + back.rotate(-25)])


def _caption(surface: pygame.Surface, box: pygame.Rect, text: str, in_use: bool) -> None:
    colour = INK if in_use else IDLE
    pygame.draw.rect(surface, colour, box.inflate(2, 2), width=2 if in_use else 1)
    label = text if in_use else f"{text} (off)"
    pen.write(surface, label, 15, (colour.r, colour.g, colour.b), bottomleft=(box.left, box.top - 4))
