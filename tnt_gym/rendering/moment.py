"""What the viewer hands to the dashboard. A viewer that never draws needs only this, and so no pygame."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tnt_gym.arrays import FloatArray

ZOOM_CELLS = 20
"""The side of the zoomed view."""


class Curve(NamedTuple):
    name: str
    value: str
    """The present value, as text."""
    points: list[float]
    """From the start of the run until now."""
    share: bool = False
    """Whether the axis runs from 0 to 100 %."""


class Moment(NamedTuple):
    """All that can change from one frame to the next."""

    frame: NDArray[np.uint8] | None
    """The env's own picture, if it is no grid world."""
    sightings: list[tuple[int, Any]]
    """The last cells and observations of a grid world."""
    belief: FloatArray
    bmu: int
    route: list[int] | None
    hidden: FloatArray | None
    curves: list[Curve]
    status: str
    keys: list[tuple[str, str]]
    zoomed: bool
