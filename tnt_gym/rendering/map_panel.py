"""The learned map, as the viewer draws it."""

from collections import deque

import numpy as np
import pygame

from tnt_gym.arrays import FloatArray
from tnt_gym.rendering import pen, theme
from tnt_gym.rendering.grid import SIDE, Camera
from tnt_gym.rendering.placement import NodeMap

_MAX_HEAT = 200  # nodes whose belief is drawn
_MAX_MARKS = 150  # for each change of the map
_ROOM_FOR_HEADS = 12  # pixels


class MapPanel:
    """Keeps a picture of nodes and arrows, and draws over it what changes with every step."""

    def __init__(self, mark_frames: int, padding: int = 36) -> None:
        self._padding = padding
        self.map = NodeMap(np.empty(0, int), np.empty((0, 2)), np.empty((0, 2), int), None, "observations")
        self._camera: Camera | None = None
        self._picture: pygame.Surface | None = None
        self._pixels = self.map.points
        self._size = 4
        self._frame, self._mark_frames = 0, mark_frames
        self._marks: deque[tuple[int, theme.Colour, FloatArray]] = deque()  # last frame, colour and places

    def set_map(self, new: NodeMap, camera: Camera | None) -> None:
        """Take a new map, and mark for a few frames the nodes that have come and gone."""
        old, self.map = self.map, new
        if self._picture is not None and all(map(np.array_equal, old[:3], new[:3])):
            return
        if self._picture is not None:
            for colour, changed, other in ((theme.BORN, new, old), (theme.MERGED, old, new)):
                places = changed.points[~np.isin(changed.nodes, other.nodes)][:_MAX_MARKS]
                self._marks.append((self._frame + self._mark_frames, colour, places))
        self._redraw(camera)

    def paint(
        self, surface: pygame.Surface, camera: Camera | None, belief: FloatArray, bmu: int, route: list[int]
    ) -> None:
        """Draw the map through `camera`, or without one so that it fills the panel."""
        if self._picture is None or camera != self._camera:
            self._redraw(camera)
        assert self._picture is not None
        surface.blit(self._picture, (0, 0))
        self._frame += 1
        while self._marks and self._marks[0][0] < self._frame:
            self._marks.popleft()
        for _, colour, places in self._marks:
            pen.stamp(surface, pen.disc(self._size + 6, colour, line=2), self._project(places))
        if len(path := self.find(route)) > 1:
            pygame.draw.lines(surface, theme.ROUTE, False, path.clip(-9999, 9999).tolist(), 3)
            pen.stamp(surface, pen.disc(max(self._size, 6), theme.ROUTE), path)
        halo = max(round(1.5 * self._size) + 10, 14)
        likely = np.flatnonzero(belief > 0.01)[:_MAX_HEAT]
        for node in likely:
            opacity = 55 + 25 * round(8 * belief[node] ** 0.5)
            pen.stamp(surface, pen.disc(halo, theme.HEAT, opacity, (halo - self._size) // 2), self.find([node]))
        pen.stamp(surface, pen.disc(halo + 4, theme.AGENT, line=3), self.find([bmu]))

    def find(self, ids: list[int]) -> FloatArray:
        """Return the pixels of those of the ids that are on the map."""
        nodes = self.map.nodes
        if not len(nodes):
            return self._pixels
        places = nodes.searchsorted(ids).clip(max=len(nodes) - 1)
        return self._pixels[places[nodes[places] == ids]]

    def _project(self, points: FloatArray) -> FloatArray:
        if self._camera is not None:
            return self._camera.pixels(points)
        if not len(self.map.nodes):
            return points
        low, high = self.map.points.min(axis=0), self.map.points.max(axis=0)
        spans = high - low if self.map.method == "observations" else (high - low).max()
        return (points - (low + high) / 2) / np.maximum(spans, 1e-12) * (SIDE - 2 * self._padding) + SIDE / 2

    def _redraw(self, camera: Camera | None) -> None:
        self._camera, self._picture = camera, pen.blank((SIDE, SIDE), theme.FLOOR)
        self._pixels = pixels = self._project(self.map.points)
        symbols, edges = self.map.symbols, self.map.edges
        spacing = SIDE / (1 + len(pixels) ** 0.5) if camera is None else camera.scale
        if self.map.method == "transitions" and len(edges):
            spacing = min(spacing, float(np.median(np.linalg.norm(pixels[edges[:, 0]] - pixels[edges[:, 1]], axis=1))))
        self._size = round(min(max(spacing * (0.28 if symbols is None else 0.4), 2), 26))
        visible = (np.abs(pixels - SIDE / 2) < SIDE / 2 + spacing).all(axis=1)
        self._draw_arrows(self._picture, edges[visible[edges].any(axis=1)], spacing)
        if symbols is None:
            pen.stamp(self._picture, pen.disc(self._size, theme.NODE), pixels[visible])
            return
        pen.stamp(self._picture, pen.disc(self._size + 2, theme.MUTED), pixels)
        for index, colour in enumerate(theme.SYMBOLS):
            pen.stamp(self._picture, pen.disc(self._size, colour), pixels[symbols % len(theme.SYMBOLS) == index])
        if self._size >= 18:
            for symbol, centre in zip(symbols, pixels.tolist(), strict=True):
                pen.write(self._picture, str(symbol), round(self._size * 0.55), center=centre)

    def _draw_arrows(self, picture: pygame.Surface, edges: np.ndarray, spacing: float) -> None:
        n = len(self._pixels)
        once = np.divmod(np.unique(edges.min(axis=1) * n + edges.max(axis=1)), max(n, 1))
        tails, tips = (self._pixels[ends].clip(-9999, 9999) - 0.5 for ends in once)
        if spacing < _ROOM_FOR_HEADS:
            _scatter_lines(picture, tails, tips)
            return
        for tail, tip in zip(tails.tolist(), tips.tolist(), strict=True):
            pygame.draw.aaline(picture, theme.ARROW, tail, tip)
        starts, ends = (self._pixels[edges[:, side]] @ (1, 1j) for side in (0, 1))
        angles = np.angle(ends - starts)
        heads = ends - (self._size / 2 + 1) * np.exp(1j * angles)
        turns = np.rint(angles * pen.TURNS / (2 * np.pi)).astype(int) % pen.TURNS
        length = round(min(spacing * 0.17, 8))
        sprites = [pen.arrowhead(length, turn, theme.ARROW) for turn in range(pen.TURNS)]
        corners = np.rint(np.stack((heads.real, heads.imag), axis=1) - length - 1).clip(-9999, 9999).tolist()
        picture.blits(list(zip(map(sprites.__getitem__, turns.tolist()), corners, strict=True)), False)


def _scatter_lines(picture: pygame.Surface, tails: FloatArray, tips: FloatArray) -> None:
    """Draw very many short lines at once, as rows of points. A rare long one comes out dotted."""
    if not len(tails):
        return
    count = int(min(np.percentile(np.abs(tips - tails).max(axis=1), 90), 40)) + 2
    canvas, colour = pygame.surfarray.pixels2d(picture), picture.map_rgb(theme.ARROW)
    for along in np.linspace(0, 1, count):
        x, y = (tails + along * (tips - tails) + 0.5).astype(np.int32).clip(0, SIDE - 1).T
        canvas[x, y] = colour
