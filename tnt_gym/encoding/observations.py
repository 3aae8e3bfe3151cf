"""Observations of any space as short rows of numbers and symbols."""

from collections.abc import Sequence
from itertools import accumulate
from math import prod
from operator import index
from typing import Any, TypeGuard

import numpy as np
from gymnasium import Space, spaces
from numpy import empty, ndarray

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.encoding.containers import PLAIN, nan_where_masked
from tnt_gym.encoding.parts import NUMBERS, ONE_HOT, SYMBOLS, Part, Structure
from tnt_gym.encoding.reduction import Cosines, checking_transform, reducer
from tnt_gym.encoding.writing import number_writer

MAX_NUMBERS = 128
MAX_FACTORS = 32
MAX_ALPHABET = 1024
"""A factor with more symbols is written as several digits."""
MAX_SIZE = 2**23
"""The most values in one observation: more than a 1920×1080 colour image has."""

_MAX_REDUCERS = 4
_CHUNK = 2**19  # values converted at once, so that a long recording of images is never copied whole


class ObservationCodec:
    """Encode observations as rows: `n_numbers` numbers, then one symbol, counted from 0, for each of `symbol_sizes`.

    A `Box` gives numbers, reduced by a fixed linear map when there are more than 128 in all. `Discrete`,
    `MultiDiscrete` and `MultiBinary` give symbols; parts that do not fit in `max_factors` give one-hot numbers.
    Parts with neither, such as text, are left out. A *spread* row has a probability for each symbol in its place.

    A value that is NaN or masked is *missing*, and is NaN in the row. Before a reduction it is interpolated.
    """

    def __init__(self, space: Space[Any], max_factors: int = MAX_FACTORS) -> None:
        self.space, self._structure = space, Structure(space, "observation", may_lack=True)
        parts = [part for part in self._structure.parts if part.size]
        if not parts:
            raise ValueError(f"the observation space {space} holds no numbers or symbols")
        _check_size(sum(part.size for part in parts))
        self._symbols = _choose_symbols(parts, max_factors)
        kept = {coder.part for coder in self._symbols}
        self._numbers = _group_numbers([part for part in parts if part not in kept])
        self._parts = parts
        self._coders: list[_Numbers | _Symbols] = [*self._numbers, *self._symbols]

        self.n_numbers = sum(group.width for group in self._numbers)
        self.symbol_sizes: IntArray = np.array([size for coder in self._symbols for size in coder.sizes], np.int64)
        self.n_combinations = int(space.n) if isinstance(space, spaces.Discrete) else prod(self.symbol_sizes.tolist())
        """Of an observation's symbols."""
        self.width = self.n_numbers + len(self.symbol_sizes)
        self.spread_width = self.n_numbers + int(self.symbol_sizes.sum())
        self.flat_size = sum(_flat_size(part) for part in parts)
        """The length of a decoded row."""

        self.left_out = [*self._structure.others] + [
            f"the detail of {group.parts[0].name}, whose {group.size:,} numbers are reduced to {group.width}"
            for group in self._numbers
            if group.width < group.size
        ]
        """What a row does not hold, in words."""

        self._size = sum(group.size for group in self._numbers) + len(self.symbol_sizes)
        self._firsts = list(zip(self._coders, accumulate((c.width for c in self._coders), initial=0), strict=False))
        self._spread_columns = _slices(
            [group.width for group in self._numbers] + [sum(coder.sizes) for coder in self._symbols]
        )
        # One observation at a time, a call for each lone symbol would cost more than the rest of its work.
        self._lone = [(c.part.position, int(c.part.low[0]), c.sizes[0], first) for c, first in self._firsts if _lone(c)]
        self._not_lone = [(coder, first) for coder, first in self._firsts if not _lone(coder)]
        self._is_vector = isinstance(space, spaces.Box) and space.shape == (self.n_numbers,)
        self._vector_shape = (self.n_numbers,)
        self._is_symbol = isinstance(space, spaces.Discrete) and self.width == 1

    def encode(self, observation: Any, row: FloatArray | None = None) -> FloatArray:
        """Return a row (width,), or raise `ValueError`. It is a new array unless `row` is given to be filled."""
        if row is None:
            row = empty(self.width)
        self.write(observation, row)
        return row

    def write(self, observation: Any, row: FloatArray) -> int:
        """Encode an observation into `row`, and return how many of its values are missing."""
        width = self.width
        plain = self._is_vector and type(observation) is ndarray and observation.shape == self._vector_shape
        if plain and number_writer(observation.dtype)(observation, width, row, 0, width):
            return 0
        values, coders = self._structure.split(observation), self._not_lone
        try:
            for position, lowest, count, column in self._lone:
                if (kind := type(value := values[position])) is not int:
                    value = index(value if kind in PLAIN else nan_where_masked(value))
                row[column] = symbol = value - lowest
                if not 0 <= symbol < count:
                    coders = self._firsts  # which name the fault
        except (TypeError, OverflowError):
            coders = self._firsts
        missing: Any = 0
        for coder, first in coders:
            missing += coder.write(values, (), row, first, width)
        return missing if type(missing) is int else int(missing[0])

    def encode_many(self, observations: Any) -> FloatArray:
        """Return rows (count, width), given an array, a sequence of observations, or Gymnasium's batch of them."""
        return self.encode_and_count(observations)[0]

    def encode_and_count(self, observations: Any) -> tuple[FloatArray, IntArray]:
        """Return what `encode_many` does, and how many values each observation lacks."""
        if self._is_vector and type(observations) is ndarray and observations.ndim:
            rows = empty((len(observations), self.width))
            missing = self._parts[0].write(observations, (len(rows),), NUMBERS, rows.ravel(), 0, self.width)
            return rows, np.zeros(len(rows), np.int64) if type(missing) is int else missing
        columns, count = self._structure.split_many(observations)
        rows, missing = np.empty((count, self.width)), np.zeros(count, np.int64)
        length = max(1, _CHUNK // self._size)
        for start in range(0, count, length):
            chunk = rows[start : start + length]
            values = [_cut(column, start, length) for column in columns] if count > length else columns
            for coder, first in self._firsts:
                if type(lacking := coder.write(values, (len(chunk),), chunk.ravel(), first, self.width)) is not int:
                    missing[start : start + length] += lacking
        return rows, missing

    def encode_one_or_many(self, observation: Any) -> tuple[FloatArray, bool]:
        """Return the rows of one observation or of a batch, and whether it was a batch."""
        try:
            return self.encode(observation)[None], False
        except ValueError as fault:
            try:
                return self.encode_many(observation), True
            except ValueError as batch_fault:
                raise ValueError(f"{fault}; and as a batch: {batch_fault}") from None

    def spread(self, rows: FloatArray) -> FloatArray:
        """Return the rows with each symbol one-hot: (count, n_numbers + sum(symbol_sizes))."""
        symbols = rows[:, self.n_numbers :].astype(np.int64)
        return np.concatenate((rows[:, : self.n_numbers], _one_hot(symbols, self.symbol_sizes)), axis=1)

    def decode(self, spread_rows: FloatArray) -> FloatArray:
        """Return new rows (count, flat_size), laid out as `gymnasium.spaces.flatten` would."""
        if self._is_vector or self._is_symbol:
            return np.array(spread_rows, np.float64)
        _check_size(self.flat_size)
        flat: dict[Part, FloatArray] = {}
        for coder, columns in zip(self._coders, self._spread_columns, strict=True):
            flat.update(coder.decode(spread_rows[:, columns]))
        return np.concatenate([flat[part] for part in self._parts], axis=1, dtype=np.float64)

    def values_of(self, rows: FloatArray) -> Any:
        """Return observations that encode as these rows, as Gymnasium's batch of them. Parts left out are None."""
        found: dict[Part, Any] = {}
        for coder, first in self._firsts:
            found.update(coder.values_of(rows[:, first : first + coder.width]))
        empty_part = np.zeros((len(rows), 0))
        return self._structure.join([_as_batch(part, found.get(part, empty_part)) for part in self._structure.parts])

    def flat_space(self) -> spaces.Box:
        """Return the bounds of a decoded row, in single precision if that holds every `Box` of the observation."""
        _check_size(self.flat_size)
        low = [np.zeros(_flat_size(part)) if part.symbolic else part.space.low.ravel() for part in self._parts]
        high = [np.ones(_flat_size(part)) if part.symbolic else part.space.high.ravel() for part in self._parts]
        dtype = np.result_type(np.float32, *{part.space.dtype for part in self._parts if not part.symbolic})
        return spaces.Box(np.concatenate(low, dtype=dtype), np.concatenate(high, dtype=dtype), dtype=dtype.type)


class _Numbers:
    """Parts whose flattened values pass side by side, through one reducer if they are more than `width`."""

    def __init__(self, parts: list[Part], width: int) -> None:
        self.parts = parts
        sizes = [_flat_size(part) for part in parts]
        self.size = sum(sizes)
        self._places = list(zip(parts, accumulate(sizes, initial=0), map(_form, parts), strict=False))
        keeps_shape = len(parts) == 1 and self.size == parts[0].size
        self._reducer = reducer(parts[0].shape if keeps_shape else (self.size,), width) if self.size > width else None
        self.width = self._reducer.width if self._reducer else self.size
        self._image = None  # which is reduced where it lies, if its type allows
        if isinstance(self._reducer, Cosines) and not parts[0].symbolic:
            self._image = parts[0], self._reducer.tables

    def write(self, values: Sequence[Any], lead: tuple[int, ...], rows: FloatArray, first: int, width: int) -> Any:
        """As `Part.write`, given the values of all parts."""
        if self._image:
            part, (down, across, strip) = self._image
            pixels = values[part.position]
            if type(pixels) is not ndarray or pixels.shape != lead + part.shape:
                pixels = part.array(pixels, lead)
            if checking_transform(pixels.dtype)(pixels.ravel(), down, across, strip, rows, first, width):
                return 0
        missing = 0
        if self._reducer is None:
            for part, offset, form in self._places:
                missing += part.write(values[part.position], lead, form, rows, first + offset, width)
            return missing
        flat = empty(len(rows) // width * self.size)
        for part, offset, form in self._places:
            missing += part.write(values[part.position], lead, form, flat, offset, self.size)
        if type(missing) is not int:
            self._reducer.interpolate(flat)
        self._reducer.reduce(flat, rows, first, width)
        return missing

    def decode(self, rows: FloatArray) -> dict[Part, FloatArray]:
        flat = self._reducer.expand(rows) if self._reducer else rows
        columns = _slices([_flat_size(part) for part in self.parts])
        return {part: flat[:, own] for part, own in zip(self.parts, columns, strict=True)}

    def values_of(self, rows: FloatArray) -> dict[Part, Any]:
        values = self.decode(rows)
        for part in (part for part in self.parts if _form(part) == ONE_HOT):
            values[part] = np.column_stack([values[part][:, hot].argmax(axis=1) for hot in _slices(list(part.counts))])
        return values


class _Symbols:
    """A part that stays symbolic. Each factor is one digit, or several where its alphabet is huge."""

    def __init__(self, part: Part) -> None:
        self.part = part
        self._digits = [_digit_sizes(count) for count in part.counts.tolist()]
        self.sizes = [size for digits in self._digits for size in digits]
        self.width = len(self.sizes)

    def write(self, values: Sequence[Any], lead: tuple[int, ...], rows: FloatArray, first: int, width: int) -> Any:
        """As `Part.write`, given the values of all parts."""
        value = values[self.part.position]
        if self.width == self.part.size:
            return self.part.write(value, lead, SYMBOLS, rows, first, width)
        value, own = self.part.array(value, lead), rows.reshape(-1, width)[:, first : first + self.width]
        own[:] = self._split(self.part.symbols(value, lead))
        if value.dtype.kind != "f":
            return 0
        unseen = self.part.unseen(value)
        own[unseen.repeat(list(map(len, self._digits)), axis=1)] = np.nan
        return unseen.sum(axis=1)

    def decode(self, rows: FloatArray) -> dict[Part, FloatArray]:
        if isinstance(self.part.space, spaces.MultiBinary):
            return {self.part: rows[:, 1::2]}
        if self.width == self.part.size:
            return {self.part: rows}
        columns, factors = iter(_slices(self.sizes)), []
        for count, digits in zip(self.part.counts, self._digits, strict=True):
            joint = rows[:, next(columns)]
            for size in digits[1:]:
                joint = (joint[:, :, None] * rows[:, None, next(columns)]).reshape(len(rows), joint.shape[1] * size)
            if len(digits) > 1:  # digits can spell numbers past the alphabet's end
                joint = joint[:, :count] / np.maximum(joint[:, :count].sum(axis=1, keepdims=True), 1e-30)
            factors.append(joint)
        return {self.part: np.concatenate(factors, axis=1)}

    def values_of(self, rows: FloatArray) -> dict[Part, Any]:
        digits, columns = rows.astype(np.int64).T, _slices([len(sizes) for sizes in self._digits])
        factors = [np.ravel_multi_index(tuple(digits[own]), n) for own, n in zip(columns, self._digits, strict=True)]
        return {self.part: np.column_stack(factors)}

    def _split(self, symbols: IntArray) -> IntArray:
        digits = []
        for factor, sizes in enumerate(self._digits):
            base = sizes[-1]
            digits += [symbols[..., factor] // base**place % base for place in reversed(range(len(sizes)))]
        return np.stack(digits, axis=-1)


def _as_batch(part: Part, flat: Any) -> Any:
    """Return rows of a part's numbers, or of its symbols counted from 0, as values of its space."""
    if part.symbolic:
        flat = np.clip(flat if flat.dtype.kind == "i" else flat.round(), 0, part.counts - 1) + part.low
    elif part.space.dtype.kind != "f":
        flat = np.clip(flat.round(), part.space.low.ravel(), part.space.high.ravel())
    return flat.astype(part.space.dtype).reshape(len(flat), *part.shape)


def _lone(coder: _Numbers | _Symbols) -> TypeGuard[_Symbols]:
    return isinstance(coder, _Symbols) and not coder.part.shape and coder.width == 1


def _digit_sizes(count: int) -> list[int]:
    """Return the sizes of the fewest digits, most significant first, that spell `count` symbols."""
    length = 1
    while MAX_ALPHABET**length < count:
        length += 1
    base = next(base for base in range(1, MAX_ALPHABET + 1) if base**length >= count)
    return [-(-count // base ** (length - 1))] + [base] * (length - 1)


def _choose_symbols(parts: list[Part], room: int) -> list[_Symbols]:
    """Keep as symbols the parts that fit in so many factors, those with the largest alphabets first."""
    chosen = []
    for part in sorted((part for part in parts if part.symbolic), key=lambda part: -int(part.counts.max())):
        if part.size <= room and len((coder := _Symbols(part)).sizes) <= room:
            chosen.append(coder)
            room -= len(coder.sizes)
    return sorted(chosen, key=lambda coder: coder.part.position)


def _group_numbers(parts: list[Part]) -> list[_Numbers]:
    """Share `MAX_NUMBERS` out: small parts pass unchanged in up to half, and large ones divide the rest."""
    total = sum(_flat_size(part) for part in parts)
    _check_size(total)
    if total <= MAX_NUMBERS:
        return [_Numbers(parts, total)] if parts else []
    small: list[Part] = []
    large: list[Part] = []
    used = 0
    for part in sorted(parts, key=_flat_size):
        fits = used + _flat_size(part) <= MAX_NUMBERS // 2
        (small if fits else large).append(part)
        used += _flat_size(part) * fits
    groups = [[part] for part in large] if len(large) <= _MAX_REDUCERS else [large]
    reduced = [_Numbers(group, (MAX_NUMBERS - used) // len(groups)) for group in groups]
    return [_Numbers(small, used), *reduced] if small else reduced


def _form(part: Part) -> int:
    """Return how a part is laid out among numbers."""
    if not part.symbolic:
        return NUMBERS
    return SYMBOLS if isinstance(part.space, spaces.MultiBinary) else ONE_HOT


def _flat_size(part: Part) -> int:
    return sum(part.counts.tolist()) if _form(part) == ONE_HOT else part.size


def _one_hot(symbols: IntArray, sizes: IntArray) -> FloatArray:
    hot = np.zeros((*symbols.shape[:-1], sizes.sum()))
    np.put_along_axis(hot, symbols + (np.cumsum(sizes) - sizes), 1.0, axis=-1)
    return hot


def _cut(values: Any, start: int, length: int) -> Any:
    end = min(start + length, len(values))
    return values[start:end] if isinstance(values, np.ndarray | list) else [values[step] for step in range(start, end)]


def _slices(widths: list[int]) -> list[slice]:
    return [slice(end - width, end) for end, width in zip(accumulate(widths), widths, strict=True)]


def _check_size(size: int) -> None:
    if size > MAX_SIZE:
        raise ValueError(f"an observation flattens to {size:,} values; the limit is {MAX_SIZE:,}")
