"""The fixed parts of a grid world, and their text form."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tnt_gym.arrays import BoolArray, IntArray


class Scene(NamedTuple):
    blocked: BoolArray
    """(height, width)."""
    neighbours: IntArray
    """(cells, 4): where up, down, left and right lead."""
    goals: list[int]
    symbols: IntArray | None
    """Of each cell. A negative one is bare floor."""
    traps: Sequence[int] = ()

    def walls(self) -> tuple[BoolArray, BoolArray]:
        """Return where walls lie, the border included: level (height + 1, width) and upright (height, width + 1)."""
        stuck = (self.neighbours == np.arange(len(self.neighbours))[:, None]).reshape(*self.blocked.shape, 4)
        return np.vstack((stuck[..., 0], stuck[-1:, :, 1])), np.hstack((stuck[..., 2], stuck[:, -1:, 3]))

    def text(self, agent: int) -> str:
        """Return thin-wall text with the agent as `@`, goals as `G` and blocked cells as `###`."""
        height, width = self.blocked.shape
        level, upright = self.walls()
        grid = np.full((2 * height + 1, 4 * width + 2), b" ")
        grid[:, -1] = b"\n"
        grid[::2, ::4] = b"+"
        grid[1::2, ::4][upright] = b"|"
        for offset in (1, 2, 3):
            grid[::2, offset:-1:4][level] = b"-"
            grid[1::2, offset:-1:4][self.blocked] = b"#"
        marks = grid[1::2, 2::4]
        if self.symbols is not None:
            marks[:] = np.array(list("0123456789abcdefghijklmnopqrstuvwxyz?"), "S1").take(
                self.symbols.reshape(height, width), mode="clip"
            )
            marks = grid[1::2, 1:-1:4]
        marks.flat[self.goals] = b"G"
        marks.flat[agent] = b"@"
        return grid.tobytes().decode()
