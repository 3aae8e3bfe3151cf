"""Copies that stay as they are when an env reuses its buffers."""

from typing import Any

import numpy as np
from numpy import ndarray

_UNCHANGING = frozenset({int, float, bool, str, type(None), np.int64, np.float64, np.float32, np.bool_})
"""The commonest types that need no copy."""


def snapshot(value: Any) -> Any:
    """Copy arrays and the containers around them. Other objects, such as a simulator in an info, are shared."""
    if isinstance(value, dict):
        copied_dict = value.copy()
        for key, item in value.items():
            if (kind := type(item)) is ndarray and not item.dtype.hasobject:
                copied_dict[key] = item.copy()
            elif kind not in _UNCHANGING:
                copied_dict[key] = snapshot(item)
        return copied_dict
    if isinstance(value, ndarray):
        copied = value.copy()
        if value.dtype.hasobject:
            for position, item in np.ndenumerate(value):
                copied[position] = snapshot(item)
        return copied
    kind = type(value)
    if kind in (list, set) or (kind is tuple and not _UNCHANGING.issuperset(map(type, value))):
        return kind(map(snapshot, value))
    return value
