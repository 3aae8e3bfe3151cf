"""Checks of the arrays that a model is made of. Each returns a copy that cannot be changed."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.sparse import csr_array

ROUNDING = 1e-6
"""How far from 1 a sum of probabilities may be."""


def frozen(
    name: str, values: Any, dtype: DTypeLike, shape: tuple[int | None, ...], low: float = -1e300, high: float = 1e300
) -> NDArray[Any]:
    """Return `values` if they have this shape (None for any length), fit `dtype`, and lie from `low` to `high`."""
    given = np.asarray(values)
    if given.ndim != len(shape) or any(want not in (None, got) for want, got in zip(shape, given.shape, strict=True)):
        raise ValueError(f"{name} must have shape {shape}, not {given.shape}".replace("None", "any"))
    if given.size and not np.can_cast(given.dtype, dtype, "same_kind"):
        raise ValueError(f"{name} must hold {np.dtype(dtype)} values, not {given.dtype}")
    array = np.array(given, dtype, order="C")
    if array.size and not low <= array.min() <= array.max() <= high:
        raise ValueError(f"{name} must lie from {low:g} to {high:g}, but spans {array.min()} to {array.max()}")
    array.flags.writeable = False
    return array


def check_sums(name: str, sums: NDArray[Any]) -> None:
    """Raise `ValueError` unless the probabilities of each state sum to 1."""
    if len(wrong := np.flatnonzero(~(np.abs(sums - 1.0) <= ROUNDING))):
        raise ValueError(f"{name} must sum to 1, but those of state {wrong[0]} sum to {sums[wrong[0]]:.8g}")


def stochastic(name: str, matrix: Any) -> csr_array:
    """Return a dense or sparse matrix whose rows sum to 1 as a sparse one, with sorted entries and no zeros."""
    table = csr_array(matrix, dtype=np.float64, copy=True)
    if table.ndim != 2:
        raise ValueError(f"{name} must be a matrix with a row for each state")
    table.check_format()
    table.sum_duplicates()
    table.eliminate_zeros()
    table.data = frozen(name, table.data, np.float64, (None,), 0, 1 + ROUNDING)
    check_sums(name, table.sum(axis=1))
    return table
