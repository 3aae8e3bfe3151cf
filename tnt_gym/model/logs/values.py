"""Columns as the observations or the actions of a space, which is inferred unless it is given."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from tnt_gym.arrays import BoolArray, FloatArray
from tnt_gym.encoding.actions import MAX_CODES
from tnt_gym.encoding.parts import Structure
from tnt_gym.encoding.writing import MAX_MAGNITUDE
from tnt_gym.model.logs.cells import Cells
from tnt_gym.model.logs.legend import Column

_ADVICE = ". If its values are symbols, name it in symbols"


class Values(NamedTuple):
    space: Space[Any]
    columns: tuple[Column, ...]
    table: FloatArray
    """(rows, places), with NaN for an empty cell."""

    def batch(self, order: Any, fill: bool) -> Any:
        """Return these rows as Gymnasium's batch of values. If `fill`, a missing value becomes any valid one."""
        structure, table, parts, first = Structure(self.space, "value"), self.table[order], [], 0
        for part in structure.parts:
            own, first = table[:, first : first + part.size], first + part.size
            if fill:
                valid = part.low if part.symbolic else np.clip(0, part.space.low, part.space.high).ravel()
                own = np.where(np.isnan(own), valid, own)
            if part.symbolic and not np.isnan(own).any():
                own = own.astype(np.int64)
            parts.append(own.reshape(len(own), *part.shape))
        return structure.join(parts)

    @property
    def complete(self) -> BoolArray:
        """Whether each row has all its values."""
        return np.isfinite(self.table.sum(axis=1))


def inferred(cells: Sequence[Cells], named: Sequence[bool], are_actions: bool) -> Values:
    """Make symbols of text, of the columns so `named` and of whole-number actions, and a `Box` of other numbers."""
    numbers = [
        None if is_named or each.is_text else each.numbers(MAX_MAGNITUDE, _ADVICE)
        for each, is_named in zip(cells, named, strict=True)
    ]
    if are_actions and all(_are_whole(each) for each in numbers if each is not None):
        numbers = [None] * len(cells)
    order = sorted(range(len(cells)), key=lambda n: numbers[n] is None)
    table, columns, ranges = np.empty((len(cells[0]), len(cells))), [], []
    for n, (each, own) in enumerate(zip(cells, numbers, strict=True)):
        symbols = None
        if own is None:
            symbols = each.vocabulary()
            ranges.append((dense := _dense_range(symbols)) or range(len(symbols)))
            own, symbols = (each.numbers(np.inf), None) if dense else (each.symbols(symbols), symbols)
            if are_actions and (n_actions := len(ranges[-1])) > MAX_CODES:
                raise ValueError(f"column {each.name!r} has {n_actions:,} distinct actions; the limit is {MAX_CODES:,}")
        if np.isnan(own).all():
            raise ValueError(f"column {each.name!r} has no values")
        table[:, order.index(n)] = own
        columns.append(Column(each.name, order.index(n), symbols))
    return Values(_space(table[:, : len(cells) - len(ranges)], ranges, are_actions), tuple(columns), table)


def in_space(cells: Sequence[Cells], space: Space[Any], known: Sequence[Column], role: str) -> Values:
    """Fill the values of a space in order, or else as the `known` columns did."""
    parts = Structure(space, role).parts
    ranges = [
        range(part.low[n], part.low[n] + part.counts[n]) if part.symbolic else None
        for part in parts
        for n in range(part.size)
    ]
    if not len(ranges) == len(cells) == len(known or cells):
        raise ValueError(
            f"an {role} of {space} takes {len(ranges):,} column{'s' * (len(ranges) > 1)}, not {len(cells)}"
        )
    table, columns = np.empty((len(cells[0]), len(cells))), []
    for n, each in enumerate(cells):
        place, symbols = (known[n].place, known[n].symbols) if known else (n, None)
        table[:, place] = own = each.symbols(symbols) if symbols else each.numbers(MAX_MAGNITUDE)
        if (valid := ranges[place]) and len(
            odd := np.flatnonzero((own < valid.start) | (own >= valid.stop) | (own % 1 > 0))
        ):
            each.refuse(odd[0], f"but its symbols are the whole numbers from {valid.start} to {valid.stop - 1}")
        columns.append(Column(each.name, place, symbols))
    return Values(space, tuple(columns), table)


def _are_whole(numbers: FloatArray) -> bool:
    return not (numbers % 1 > 0).any()


def _dense_range(symbols: Sequence[str]) -> range | None:
    """Whole numbers with few gaps between them stand for themselves, as they do in the env that made them."""
    if not symbols or not all(re.fullmatch(r"0|-?[1-9][0-9]{0,8}", text) for text in symbols):
        return None
    span = range(int(symbols[0]), int(symbols[-1]) + 1)
    return span if len(span) <= 2 * len(symbols) else None


def _space(numbers: FloatArray, ranges: Sequence[range], bounded: bool) -> Space[Any]:
    """A `Box` of actions gets the bounds of the data, since its codebook is laid between them."""
    parts: dict[str, Space[Any]] = {}
    if numbers.size:
        bounds: Any = (np.nanmin(numbers, axis=0), np.nanmax(numbers, axis=0)) if bounded else (-np.inf, np.inf)
        parts["numbers"] = spaces.Box(bounds[0], bounds[1], numbers.shape[1:], np.float64)
    if len(ranges) == 1:
        parts["symbols"] = spaces.Discrete(len(ranges[0]), start=ranges[0].start)
    elif ranges:
        parts["symbols"] = spaces.MultiDiscrete(list(map(len, ranges)), start=[each.start for each in ranges])
    return spaces.Dict(parts) if len(parts) > 1 else parts.popitem()[1]
