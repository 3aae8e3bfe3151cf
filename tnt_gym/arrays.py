"""Names for the array types in signatures, and the one way in which arrays grow."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]

int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]
"""Widens a whole number in compiled code, where `int` would leave a narrow one as it is."""


def extended(array: Any, length: int, axis: int = 0, fill: float = 0.0) -> Any:
    """Return a copy of `array` that is filled up to `length` along an axis."""
    longer = np.zeros((*array.shape[:axis], length, *array.shape[axis + 1 :]), array.dtype)
    if fill:
        longer[:] = fill
    longer[tuple(map(slice, array.shape))] = array
    return longer
