"""Take nested spaces apart, and check the values of each part."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from math import prod
from operator import itemgetter
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy import ndarray

from tnt_gym.arrays import BoolArray, FloatArray, IntArray
from tnt_gym.encoding.containers import PLAIN, by_position, is_table, nan_where_masked, unlabelled, unmasked
from tnt_gym.encoding.writing import MAX_MAGNITUDE, number_writer, symbol_writer

NUMBERS, SYMBOLS, ONE_HOT = range(3)
"""The forms in which a part is written. Symbols count from 0."""

_SYMBOLIC = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_RAGGED = (spaces.Sequence, spaces.Graph, spaces.OneOf)


class Part:
    """A `Box` or a space of symbols, and where it lies in the whole.

    Its methods take `lead`, the shape of the batch: `()` for one value, `(count,)` for many. If it `may_lack`
    values, NaN and masked ones are missing, and are written as NaN. Otherwise they are refused.
    """

    def __init__(self, space: Any, name: str, position: int, may_lack: bool = False) -> None:
        self.space, self.name, self.position, self.may_lack = space, name, position, may_lack
        self.symbolic = isinstance(space, _SYMBOLIC)
        self.shape: tuple[int, ...] = space.shape
        self.size = prod(self.shape)

    @cached_property
    def low(self) -> IntArray:
        """The first symbol of each factor of a symbolic space, or of a `Box` of whole numbers."""
        if isinstance(self.space, spaces.MultiBinary):
            return np.zeros(self.size, np.int64)
        return np.ravel(self.space.start if self.symbolic else self.space.low).astype(np.int64)

    @cached_property
    def counts(self) -> IntArray:
        """The number of symbols of each factor."""
        if isinstance(self.space, spaces.MultiBinary):
            return np.full(self.size, 2, np.int64)
        if isinstance(self.space, spaces.Box):
            return self.space.high.ravel().astype(np.int64) - self.low + 1
        return np.ravel(self.space.n if isinstance(self.space, spaces.Discrete) else self.space.nvec).astype(np.int64)

    @cached_property
    def _table(self) -> IntArray:
        return np.stack((self.low, self.counts))

    def write(self, value: Any, lead: tuple[int, ...], form: int, rows: FloatArray, first: int, width: int) -> Any:
        """Check the value, and write it in this `form` into flat `rows`, as the module `writing` describes.

        Return how many values each row lacks, or 0 if none does.
        """
        if type(value) is not ndarray or value.shape != lead + self.shape:
            value = self.array(value, lead)
        flat = value if value.ndim == 1 else value.ravel()
        if form == NUMBERS:
            if not number_writer(flat.dtype)(flat, self.size, rows, first, width):
                flat = self._numbers(value, lead).ravel()
                number_writer(flat.dtype)(flat, self.size, rows, first, width)
                return self.unseen(flat).sum(axis=1)
        elif not symbol_writer(flat.dtype)(flat, self._table, form == ONE_HOT, rows, first, width):
            flat = (self.symbols(value, lead) + self.low).ravel()
            symbol_writer(flat.dtype)(flat, self._table, form == ONE_HOT, rows, first, width)
            unseen = self.unseen(value)
            blank = unseen.repeat(self.counts, axis=1) if form == ONE_HOT else unseen
            rows.reshape(-1, width)[:, first : first + blank.shape[1]][blank] = np.nan
            return unseen.sum(axis=1)
        return 0

    def unseen(self, array: Any) -> BoolArray:
        """Flag the missing values of an array, as (count, size)."""
        return np.isnan(array).reshape(-1, self.size)

    def array(self, value: Any, lead: tuple[int, ...]) -> Any:
        """Return the value as an array (*lead, *shape) of real numbers, not copied if it is one."""
        if type(value) not in PLAIN:
            value, ndim = unlabelled(value), len(lead + self.shape)
            value = nan_where_masked(value, ndim) if self.may_lack else unmasked(self.name, value, ndim)
        try:
            array = np.asarray(value)
        except ValueError as error:
            raise ValueError(f"{self.name} must have shape {lead + self.shape}, but is ragged") from error
        if array.shape != lead + self.shape and not array.shape == lead == (0,):
            raise ValueError(f"{self.name} must have shape {lead + self.shape}, not {array.shape}")
        if array.dtype.kind not in "biuf":
            raise ValueError(f"{self.name} must hold real numbers, not values of type {array.dtype}")
        return array if array.size else array.reshape(lead + self.shape)

    def _numbers(self, value: Any, lead: tuple[int, ...]) -> FloatArray:
        """Convert, or name the fault. The bounds of a `Box` are not enforced: many envs overstep them."""
        array = self.array(value, lead)
        if array.dtype.kind == "f" and float(np.fmax.reduce(np.abs(array), axis=None, initial=0)) > MAX_MAGNITUDE:
            raise ValueError(f"{self.name} holds an infinite value, or one beyond ±{MAX_MAGNITUDE:g}")
        if not self.may_lack and np.isnan(array).any():
            raise ValueError(f"{self.name} holds NaN")
        return array.astype(np.float64)

    def symbols(self, value: Any, lead: tuple[int, ...]) -> IntArray:
        """Return each factor's symbol (*lead, size), counted from 0, or name the fault. A missing one is 0."""
        array = self.array(value, lead).reshape(*lead, self.size)
        if self.may_lack and array.dtype.kind == "f":
            array = np.where(np.isnan(array), self.low, array)
        valid = (array >= self.low) & (array <= self.low + (self.counts - 1))
        if array.dtype.kind == "f":
            valid &= array == np.floor(array)
        if valid.all():  # a bound may have been rounded to a float that lies beyond it
            with np.errstate(invalid="ignore"):
                whole = array.astype(np.int64)
            valid = (whole >= self.low) & (whole <= self.low + (self.counts - 1))
        if not valid.all():
            raise ValueError(f"{self.name} holds {array[~valid][0]}, which is out of range for {self.space}")
        return whole - self.low


class Structure:
    """The parts of a space, in the order of `gymnasium.spaces.flatten`."""

    def __init__(self, space: Space[Any], name: str, may_lack: bool = False) -> None:
        self.space, self.name = space, name
        self.nested = isinstance(space, spaces.Dict | spaces.Tuple)
        self.parts: list[Part] = []
        self.others: dict[str, Any] = {}
        """The spaces that hold neither numbers nor symbols, by name."""
        self._paths = []
        for path, leaf in _leaves(space, ()):
            label = name + "".join(f"[{key!r}]" for key in path)
            if isinstance(leaf, _RAGGED):
                kind = type(leaf).__name__
                raise ValueError(f"{label} is a {kind} space, which has no fixed shape: pad it or drop it")
            if isinstance(leaf, (spaces.Box, *_SYMBOLIC)):
                self.parts.append(Part(leaf, label, len(self.parts), may_lack))
                self._paths.append(path)
            else:
                self.others[label] = leaf
        if not self.parts:
            raise ValueError(f"the {name} space {space} holds no numbers or symbols")
        self._tuples = list(_tuple_lengths(space, ()))
        keys = [path[0] for path in self._paths if len(path) == 1]
        self._take_parts = itemgetter(*keys) if len(keys) == len(self.parts) > 1 else None  # the common, flat case

    def split(self, value: Any) -> Sequence[Any]:
        """Return the value of each part."""
        if not self.nested:
            return [value]
        try:
            for path, length in self._tuples:
                if type(found := _find(value, path) if path else value) is not tuple or len(found) != length:
                    value = by_position(self.space, value)
                    break
            if self._take_parts is not None:
                return self._take_parts(value)
            return [_find(value, path) for path in self._paths]
        except (LookupError, TypeError) as error:
            raise ValueError(f"{self.name} does not have the structure of {self.space}: {error!r}") from error

    def split_many(self, values: Any) -> tuple[Sequence[Any], int]:
        """Return a sequence for each part, and their length, given a sequence of values or a Gymnasium batch."""
        if self.nested and not self._is_batch(values, self.parts[0]):
            self._length(values)
            rows = [self.split(value) for value in values]
            return [[row[part.position] for row in rows] for part in self.parts], len(rows)
        columns = self.split(values)
        lengths = set(map(self._length, columns))
        if len(lengths) > 1:
            raise ValueError(f"the parts of the {self.name}s differ in length: {sorted(lengths)}")
        return list(map(unlabelled, columns)), lengths.pop()

    def join(self, values: list[Any]) -> Any:
        """Invert `split`."""
        return _assemble(self.space, iter(values))

    def _is_batch(self, values: Any, first: Part) -> bool:
        """A tuple may be a batch or a sequence of values: in a batch, the parts have one more axis."""
        if not isinstance(values, tuple):
            return isinstance(values, Mapping) or is_table(values)
        try:
            return np.ndim(self.split(values)[first.position]) == len(first.shape) + 1
        except ValueError:
            return False

    def _length(self, values: Any) -> int:
        if isinstance(values, Mapping) or not hasattr(values, "__getitem__") or getattr(values, "ndim", 1) == 0:
            raise ValueError(f"expected a sequence of {self.name}s, not a {type(values).__name__}")
        return len(values)


def _find(value: Any, path: tuple[Any, ...]) -> Any:
    for key in path:
        value = value[key]
    return value


def _children(space: Any) -> list[tuple[Any, Any]]:
    return list(space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces))


def _leaves(space: Any, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, child in _children(space):
            yield from _leaves(child, (*path, key))
    else:
        yield path, space


def _tuple_lengths(space: Any, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], int]]:
    if isinstance(space, spaces.Tuple):
        yield path, len(space)
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, child in _children(space):
            yield from _tuple_lengths(child, (*path, key))


def _assemble(space: Any, values: Iterator[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _assemble(child, values) for key, child in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_assemble(child, values) for child in space.spaces)
    return next(values) if isinstance(space, (spaces.Box, *_SYMBOLIC)) else None
