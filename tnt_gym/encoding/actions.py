"""Actions of any space as small whole numbers."""

from collections.abc import Sequence
from itertools import accumulate, product
from math import prod
from operator import index
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector.utils import concatenate, create_empty_array
from numba import float64
from numpy import empty, int64, ndarray

from tnt_gym._compiled.kernels import EACH_STEP, entry_by_dtype, kernel
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.encoding.containers import PLAIN, unmasked
from tnt_gym.encoding.parts import NUMBERS, SYMBOLS, Part, Structure
from tnt_gym.encoding.writing import MAX_MAGNITUDE

MAX_CODES = 1024
MAX_DIMENSIONS = 4096

_MAX_DIRECTIONS = 15
_FEW = 128  # Python checks up to this many codes faster than the general path
_LOW, _HIGH, _PLACE_VALUE, _CLIPPED, _FIRST_POINT = range(5)  # rows of the table
_UNBOUNDED = 1e30  # envs write the largest float32 for "no bound"


class ActionCodec:
    """Give each action a code below `n`.

    Finite spaces map one to one. All continuous dimensions share one codebook of at most 31 points, and an action gets
    the code of the nearest, so one that oversteps the bounds counts as an extreme.
    """

    def __init__(self, space: Space[Any]) -> None:
        self.space, self._structure = space, Structure(space, "action")
        parts = self._structure.parts
        for name, other in self._structure.others.items():
            raise ValueError(f"{name} is a {type(other).__name__} space, which holds no numbers")
        if (size := sum(part.size for part in parts)) > MAX_DIMENSIONS:
            raise ValueError(f"an action has {size:,} dimensions; the limit is {MAX_DIMENSIONS:,}")
        self._finite = [part for part in parts if _is_finite(part)]
        self._continuous = [part for part in parts if not _is_finite(part)]
        self._codebook = _Codebook(self._continuous)
        counts = [count for part in self._finite for count in part.counts.tolist()]
        self.n: int = prod(counts) * len(self._codebook.points)
        self.factors = (*counts, len(self._codebook.points))
        """The sizes of a code's digits, most significant first. The continuous dimensions are the last."""
        if self.n > MAX_CODES:
            raise ValueError(
                f"the action space {space} has more than {MAX_CODES:,} distinct actions, which is the limit"
            )
        self._place_values = self.n // np.cumprod(np.array(counts, np.int64))
        self._table = _code_table(self._place_values, self._codebook)
        order = self._finite + self._continuous
        forms = [SYMBOLS] * len(self._finite) + [NUMBERS] * len(self._continuous)
        self._places = list(zip(order, forms, accumulate((part.size for part in order), initial=0), strict=False))
        self._size = size
        self._first = int(space.start) if isinstance(space, spaces.Discrete) else None
        self.own_codes = frozenset(range(self.n) if self._first == 0 else ())
        """The whole numbers that are actions and their own codes."""
        self._box_shape = space.shape if isinstance(space, spaces.Box) and self._continuous else None

    def encode(self, action: Any) -> int:
        """Return the action's code, or raise `ValueError`."""
        if self._first is not None:
            if type(action) not in PLAIN:
                unmasked("action", action)
            try:
                if 0 <= (code := index(action) - self._first) < self.n:
                    return code
            except TypeError:
                pass  # the general path names the fault
        elif type(action) is ndarray and action.shape == self._box_shape:
            flat = action if action.ndim == 1 else action.ravel()
            if code := _coder(flat.dtype)(flat, self._table):
                return code - 1
        row = self._rows(self._structure.split(action), (), 1)
        return _coder(row.dtype)(row, self._table) - 1

    def encode_many(self, actions: Any) -> IntArray:
        """Return the codes of an array, a sequence of actions, or Gymnasium's batch of them."""
        if self._first is not None and type(actions) is ndarray and actions.ndim:
            few = actions.ndim == 1 and actions.dtype.kind == "i" and len(actions) <= _FEW
            if few and self.own_codes.issuperset(actions.tolist()):
                return actions.astype(int64)
        values, count = self._structure.split_many(actions)
        rows = self._rows(values, (count,), count)
        if self._first is not None:
            return rows.astype(int64)
        codes = empty(count, int64)
        _code_all(rows.reshape(count, self._size), self._table, codes)
        return codes

    def decode(self, code: int) -> Any:
        """Return a new action, inside the space, that has this code."""
        if not 0 <= code < self.n:
            raise ValueError(f"action code {code} is out of range: there are {self.n}")
        if self._first is not None:
            return self._first + int(code)
        values: dict[Part, Any] = {}
        places, point = code // self._place_values, self._codebook.points[code % len(self._codebook.points)]
        for part in self._finite:
            values[part], places = part.low + places[: part.size] % part.counts, places[part.size :]
        for part in self._continuous:
            values[part], point = point[: part.size], point[part.size :]
        return self._structure.join([_as_value(part, values[part]) for part in self._structure.parts])

    def decode_many(self, codes: IntArray) -> Any:
        """Return Gymnasium's batch of the actions that have these codes."""
        if self._first is not None:
            return codes + self._first
        each = {code: self.decode(code) for code in np.unique(codes).tolist()}
        batch: Any = create_empty_array(self.space, len(codes))
        return concatenate(self.space, [each[code] for code in codes.tolist()], batch)

    def _rows(self, values: Sequence[Any], lead: tuple[int, ...], count: int) -> FloatArray:
        """Return flat rows of the checked symbols, and then the continuous numbers."""
        rows = empty(count * self._size)
        for part, form, first in self._places:
            part.write(values[part.position], lead, form, rows, first, self._size)
        return rows


class _Codebook:
    """Points whose every coordinate is the low end, the middle or the high end of its dimension."""

    def __init__(self, parts: list[Part]) -> None:
        low = np.array([bound for part in parts for bound in part.space.low.ravel()], np.float64)
        high = np.array([bound for part in parts for bound in part.space.high.ravel()], np.float64)
        no_low, no_high = low <= -_UNBOUNDED, high >= _UNBOUNDED
        low = np.where(no_low, np.where(no_high, -1, high - 2), low)
        high = np.where(no_high, low + 2, high)
        free = high > low
        signs = np.zeros((len(pattern := _signs(int(free.sum()))), len(low)))
        signs[:, free] = pattern
        middle, radius = (low + high) / 2, np.where(free, (high - low) / 2, 1)
        self.points: FloatArray = np.where(signs < 0, low, np.where(signs > 0, high, middle))
        # With z = (action - middle) / radius, the nearest point has the largest z·signs - ½|signs|².
        self.low, self.high, self.weights = low, high, signs / radius
        self.offsets = self.weights @ middle + (signs**2).sum(axis=1) / 2


def _code_table(place_values: IntArray, codebook: _Codebook) -> FloatArray:
    """Return all that `_code` needs, with a column for each number of a row and a last one for the offsets."""
    table = np.zeros((_FIRST_POINT + len(codebook.points), len(place_values) + len(codebook.low) + 1))
    symbols, numbers = table[:, : len(place_values)], table[:, len(place_values) : -1]
    symbols[_PLACE_VALUE] = place_values
    numbers[_LOW], numbers[_HIGH], numbers[_FIRST_POINT:] = codebook.low, codebook.high, codebook.weights
    table[_FIRST_POINT:, -1] = codebook.offsets
    return table


@kernel(**EACH_STEP, fastmath={"reassoc"})
def _code(row: FloatArray, table: FloatArray) -> int:
    """Return 1 more than the code of a row, or 0 if it is not finite. Threads can share `table`: it keeps the GIL."""
    code = 1
    for i in range(len(row)):
        if not abs(row[i]) <= MAX_MAGNITUDE:
            return 0
        code += int(row[i] * table[_PLACE_VALUE, i])
        table[_CLIPPED, i] = min(max(row[i], table[_LOW, i]), table[_HIGH, i])
    best, best_score = 0, -np.inf
    for point in range(len(table) - _FIRST_POINT):
        score = 0.0
        for i in range(len(row)):
            score += table[_CLIPPED, i] * table[_FIRST_POINT + point, i]
        score -= table[_FIRST_POINT + point, len(row)]
        if score > best_score:
            best, best_score = point, score
    return code + best


_coder = entry_by_dtype(_code, ("f4", "f8"), float64[:, ::1])


@kernel(**EACH_STEP)
def _code_all(rows: FloatArray, table: FloatArray, codes: IntArray) -> None:
    for n in range(len(codes)):
        codes[n] = _code(rows[n], table) - 1


def _signs(dimensions: int) -> FloatArray:
    """Return a full grid up to three dimensions; past that the centre, the ends of each axis, and in four the corners.

    Past `_MAX_DIRECTIONS` dimensions, several axes move as one.
    """
    if dimensions <= 3:
        return np.array(list(product((-1.0, 0.0, 1.0), repeat=dimensions)))
    count = min(dimensions, _MAX_DIRECTIONS)
    axes = (np.arange(dimensions) % count == np.arange(count)[:, None]).astype(np.float64)
    corners = list(product((-1.0, 1.0), repeat=4)) if dimensions == 4 else []
    return np.vstack([np.zeros(dimensions), -axes, axes, *corners])


def _is_finite(part: Part) -> bool:
    """Symbols are, and so is a `Box` of whole numbers with few enough values."""
    if part.symbolic or part.space.dtype.kind == "f":
        return part.symbolic
    bounds = zip(part.space.low.ravel().tolist(), part.space.high.ravel().tolist(), strict=True)
    return prod(high - low + 1 for low, high in bounds) <= MAX_CODES


def _as_value(part: Part, flat: Any) -> Any:
    if isinstance(part.space, spaces.Discrete):
        return int(flat[0])
    if not part.symbolic and flat.dtype.kind == "f" and part.space.dtype.kind in "iu":
        # The ends of a 64-bit range do not survive as floats, so clip in whole numbers.
        bounds = zip(part.space.low.ravel().tolist(), part.space.high.ravel().tolist(), strict=True)
        flat = [min(max(round(value), low), high) for value, (low, high) in zip(flat.tolist(), bounds, strict=True)]
    return np.array(flat, part.space.dtype).reshape(part.shape)
