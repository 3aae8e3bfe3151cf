"""Containers that would be misread as arrays: pandas objects index by label, and masked arrays lose their masks."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.ma import MaskedArray, is_masked

PLAIN = frozenset({int, float, bool, np.ndarray, *np.sctypeDict.values()})
"""Types that hold no mask and no labels."""


def is_table(value: Any) -> bool:
    return hasattr(value, "iloc") and value.ndim == 2


def unlabelled(value: Any) -> Any:
    """Return a pandas object's values as an array, or as a list if they are objects. Anything else is left as it is."""
    if not hasattr(value, "iloc"):
        return value
    array = value.to_numpy()
    return array.tolist() if array.dtype.hasobject else array


def by_position(space: Space[Any], value: Any) -> Any:
    """Rebuild a value or a batch of `space` without pandas objects. A table's columns are a nested space's parts."""
    if isinstance(space, spaces.Dict):
        return {key: by_position(child, value[key]) for key, child in space.items()}
    if not isinstance(space, spaces.Tuple):
        return unlabelled(value)
    parts = [column for _, column in value.items()] if is_table(value) else unlabelled(value)
    if len(parts) != len(space):
        raise IndexError(f"expected a tuple of {len(space)}")
    return tuple(by_position(child, parts[place]) for place, child in enumerate(space))


def unmasked(name: str, value: Any, ndim: int = 0) -> Any:
    """Return `value`, or raise `ValueError` if it masks anything, itself or within `ndim` levels of sequences."""
    if _hides(value, ndim):
        raise ValueError(f"{name} holds a masked value. Only observations may be missing: fill it or cut it out")
    return value


def nan_where_masked(value: Any, ndim: int = 0) -> Any:
    """Return `value` with NaN for whatever it masks, itself or within `ndim` levels of sequences."""
    if not _hides(value, ndim):
        return value
    if not isinstance(value, MaskedArray):
        return [nan_where_masked(item, ndim - 1) for item in value]
    return np.where(value.mask, np.nan, value.data) if value.dtype.kind in "biuf" else value.data


def _hides(value: Any, ndim: int) -> bool:
    if type(value) in PLAIN or (type(value) in (list, tuple) and PLAIN.issuperset(map(type, value))):
        return False
    level = [value]
    for _ in range(ndim + 1):
        if not (kinds := set(map(type, level)) - PLAIN):
            break
        if any(issubclass(kind, MaskedArray) for kind in kinds) and any(map(_masks, level)):
            return True
        nested = {kind for kind in kinds if issubclass(kind, Sequence)}
        level = list(chain.from_iterable(item for item in level if type(item) in nested))
    return False


def _masks(value: Any) -> bool:
    return isinstance(value, MaskedArray) and not value.dtype.names and is_masked(value)
