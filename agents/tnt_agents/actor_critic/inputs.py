"""Observations as sparse rows: the ids and values of what `gymnasium.spaces.flatten` would give."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.encoding.containers import by_position, unmasked

LIMIT = 1e12
"""No observation or reward may be larger, so that products of them stay within single precision."""


class Inputs:
    """The network's inputs for one observation space. A symbol takes one entry of a row, however many there are."""

    def __init__(self, space: Space[Any]) -> None:
        self._space = space
        self.width = 0
        """The number of inputs."""
        self._parts: list[tuple[tuple[Any, ...], Space[Any], IntArray]] = []
        for path, part in _leaves(space, ()):
            if not isinstance(part, _SHAPED + _UNSHAPED) or not part.is_np_flattenable:
                raise ValueError(f"the observation space {part} cannot be flattened to a fixed number of inputs")
            if isinstance(part, _SYMBOLS):
                sizes = np.ravel(part.n if isinstance(part, spaces.Discrete) else part.nvec).astype(np.int64)
            else:
                sizes = np.ones(spaces.flatdim(part), np.int64)
            self._parts.append((path, part, self.width + np.cumsum(sizes) - sizes))
            self.width += int(sizes.sum())
        self.entries = sum(len(firsts) for _, _, firsts in self._parts)
        """The length of a row."""
        if not self.entries:
            raise ValueError(f"the observation space {space} holds no numbers")
        self.number_ids = [i for _, part, ids in self._parts if not isinstance(part, _SYMBOLS) for i in ids.tolist()]
        self.encode: Callable[[Any], tuple[IntArray, FloatArray]] = self._encode_any
        """Return the ids and values of one observation. The values are not checked."""
        if isinstance(space, spaces.Box):
            self.encode = partial(_encode_box, space.shape, self._parts[0][2])
        elif isinstance(space, spaces.Discrete):
            self.encode = partial(self._encode_symbol, range(space.start, int(space.start) + int(space.n)))

    def encode_many(self, observations: Any) -> tuple[IntArray, FloatArray, bool]:
        """Return a row of ids and of values for each observation, and whether there was a batch or just one."""
        try:
            observations = by_position(self._space, observations)
            parts = [
                _encode_part(part, firsts, reduce(getitem, path, observations)) for path, part, firsts in self._parts
            ]
        except (LookupError, TypeError) as error:
            raise ValueError(f"the observation does not fit the observation space: {error!r}") from error
        if len({ids.shape[:-1] for ids, _ in parts}) > 1:
            raise ValueError("the parts of the observation differ in their number of rows")
        ids, values = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
        rows = (-1, self.entries)
        return np.ascontiguousarray(ids).reshape(rows), np.ascontiguousarray(values).reshape(rows), ids.ndim == 2

    def _encode_any(self, observation: Any) -> tuple[IntArray, FloatArray]:
        ids, values, batched = self.encode_many(observation)
        if batched:
            raise ValueError("the env gave a batch in place of one observation")
        return ids[0], values[0]

    def _encode_symbol(self, symbols: range, observation: Any) -> tuple[IntArray, FloatArray]:
        if isinstance(observation, int | np.integer) and int(observation) in symbols:
            return np.array([int(observation) - symbols.start]), _ONE
        return self._encode_any(observation)


_SYMBOLS = (spaces.Discrete, spaces.MultiDiscrete)
_SHAPED = (spaces.Box, spaces.MultiBinary, *_SYMBOLS)
_UNSHAPED = (spaces.Text, spaces.OneOf)
_ONE = np.ones(1, np.float32)


def _leaves(space: Space[Any], path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Space[Any]]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, child in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _leaves(child, (*path, key))
    else:
        yield path, space


def _encode_box(shape: tuple[int, ...], ids: IntArray, observation: Any) -> tuple[IntArray, FloatArray]:
    if type(observation) is not np.ndarray:
        unmasked("observation", observation, len(shape))
    values = np.asarray(observation, np.float32)
    if values.shape != shape:
        raise ValueError(f"an observation must have shape {shape}, not {values.shape}")
    return ids, values.ravel()


def _encode_part(space: Any, firsts: IntArray, value: Any) -> tuple[IntArray, FloatArray]:
    """Encode one value of a space without parts, or a batch of them. `firsts` is the first id of each entry."""
    if isinstance(space, _UNSHAPED):
        flat = [spaces.flatten(space, item) for item in ([value] if value in space else value)]
        array, shape = np.array(flat[0] if value in space else flat), firsts.shape
    else:
        array, shape = np.asarray(unmasked("observation", value, len(space.shape) + 1)), space.shape
    if shape not in (array.shape, array.shape[1:]):
        raise ValueError(f"an observation must have shape {shape}, or one more axis in front, not {array.shape}")
    rows = (*array.shape[: array.ndim - len(shape)], len(firsts))
    if not isinstance(space, _SYMBOLS):
        return np.broadcast_to(firsts, rows), array.astype(np.float32).reshape(rows)
    symbols = array - np.asarray(space.start, np.float64)
    count = space.n if isinstance(space, spaces.Discrete) else space.nvec
    if not ((symbols >= 0) & (symbols < count) & (symbols == np.floor(symbols))).all():
        raise ValueError(f"the observation {value} is not in {space}")
    return firsts + symbols.astype(np.int64).reshape(rows), np.ones(rows, np.float32)
