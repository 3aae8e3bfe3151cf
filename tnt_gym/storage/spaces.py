"""Gymnasium spaces as JSON, and back."""

from math import prod
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from tnt_gym.encoding.observations import MAX_SIZE

_MAX_DEPTH = 32


def describe_space(space: Space[Any]) -> dict[str, Any]:
    """Return a description that JSON can hold. Of a space with no numbers, such as text, only its place is kept."""
    match space:
        case spaces.Box():
            bounds = {"low": _describe_bound(space.low), "high": _describe_bound(space.high)}
            return {"type": "Box", "shape": list(space.shape), "dtype": str(space.dtype), **bounds}
        case spaces.Discrete():
            return {"type": "Discrete", "n": int(space.n), "start": int(space.start), "dtype": str(space.dtype)}
        case spaces.MultiDiscrete():
            alphabets = {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
            return {"type": "MultiDiscrete", **alphabets, "dtype": str(space.dtype)}
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
        case spaces.Tuple():
            return {"type": "Tuple", "spaces": [describe_space(child) for child in space.spaces]}
        case spaces.Dict():
            children = [describe_space(child) for child in space.spaces.values()]
            return {"type": "Dict", "keys": list(space.spaces), "spaces": children}
    return {"type": "Other"}


def _describe_bound(bound: NDArray[Any]) -> list[Any]:
    """List the values, or just one if all are equal. JSON has no infinity, so that is spelled out."""
    flat = bound.ravel()
    values = (flat[:1] if (flat == flat[:1]).all() else flat).tolist()
    return [str(value) if value in (np.inf, -np.inf) else value for value in values]


def build_space(description: Any) -> Space[Any]:
    """Invert `describe_space`. The description comes from a file, so a wrong or absurd one raises `ValueError`."""
    try:
        if (size := _described_size(description, 0)) > MAX_SIZE:
            raise ValueError(f"it has {size:,} values, and the limit is {MAX_SIZE:,}")
        return _build(description)
    except (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"the saved space is not valid: {error!r}") from error


def _described_size(description: Any, depth: int) -> int:
    if depth > _MAX_DEPTH:
        raise ValueError("it is nested too deeply")
    if description["type"] in ("Tuple", "Dict"):
        return sum(_described_size(child, depth + 1) for child in description["spaces"])
    if description["type"] not in ("Box", "MultiBinary"):
        return 1
    shape = description["shape" if description["type"] == "Box" else "n"]
    shape = shape if isinstance(shape, list) else [shape]
    if len(shape) > _MAX_DEPTH or not all(type(axis) is int and axis >= 0 for axis in shape):
        raise ValueError("its shape is impossible")
    return prod(shape)


def _build(description: Any) -> Space[Any]:
    match description:
        case {"type": "Box", "shape": shape, "dtype": dtype, "low": low, "high": high}:
            dtype = _number_type(dtype)
            return spaces.Box(_build_bound(low, shape, dtype), _build_bound(high, shape, dtype), tuple(shape), dtype)
        case {"type": "Discrete", "n": n, "start": start, "dtype": dtype}:
            return spaces.Discrete(n, start=start, dtype=_number_type(dtype))
        case {"type": "MultiDiscrete", "nvec": nvec, "start": start, "dtype": dtype}:
            return spaces.MultiDiscrete(nvec, _number_type(dtype), start=start)
        case {"type": "MultiBinary", "n": n}:
            return spaces.MultiBinary(n)
        case {"type": "Tuple", "spaces": children}:
            return spaces.Tuple(map(_build, children))
        case {"type": "Dict", "keys": keys, "spaces": children}:
            keys = [tuple(key) if isinstance(key, list) else key for key in keys]
            return spaces.Dict(list(zip(keys, map(_build, children), strict=True)))
        case {"type": "Other"}:
            return Space()
    raise ValueError(f"a {description['type']!r} space is unknown, or lacks a field")


def _number_type(name: str) -> Any:
    if np.dtype(name).kind not in "biuf":
        raise ValueError(f"{name!r} is no type of number")
    return np.dtype(name).type


def _build_bound(values: list[Any], shape: list[int], dtype: Any) -> NDArray[Any]:
    flat = np.array([float(value) if isinstance(value, str) else value for value in values], dtype)
    return np.full(shape, flat[0], dtype) if flat.shape == (1,) else flat.reshape(shape)
