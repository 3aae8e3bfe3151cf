"""A table that is given by rules with wildcards, of which the last one that covers a cell decides it."""

from array import array
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tnt_gym.arrays import BoolArray, FloatArray, IntArray
from tnt_gym.model.cassandra.limits import MAX_ENTRIES, check_entries

ANY = -1


class Rules:
    """Rules are numbered in order. Rule 0 sets every cell to 0. Add all rules before asking for any."""

    def __init__(self, keyword: str, shape: tuple[int, ...]) -> None:
        self.keyword, self.shape = keyword, shape
        self._cells, self._values = array("i", [ANY] * len(shape)), array("d", [0.0])
        self.offsets = array("i", [-1])
        """Where the text has the statement of each rule."""

    def add(self, cell: Sequence[int], value: float, offset: int) -> None:
        self._cells.extend(cell)
        self._values.append(value)
        self.offsets.append(offset)
        if len(self._values) > MAX_ENTRIES:
            self._check_size()

    def add_all(self, cells: IntArray, values: FloatArray, offset: int) -> None:
        self._cells.frombytes(cells.astype(np.intc).tobytes())
        self._values.frombytes(values.tobytes())
        self.offsets.extend(array("i", [offset]) * len(values))
        self._check_size()

    @cached_property
    def cells(self) -> IntArray:
        """(axes, rules): the index that each rule names, or `ANY`."""
        return np.frombuffer(self._cells, np.intc).reshape(-1, len(self.shape)).T

    @cached_property
    def values(self) -> FloatArray:
        return np.frombuffer(self._values)

    def last(self, cells: Sequence[Any], among: BoolArray | None = None) -> IntArray:
        """Return the last rule that covers each cell, or 0. Axes past those of `cells` are not compared."""
        found = np.zeros(len(cells[0]), np.int64)
        for axes, rules in self.by_pattern(among, len(cells)):
            keys = self._keys(cells, axes)
            known = self._keys(self.cells[:, rules], axes)
            places = np.minimum(np.searchsorted(known, keys), len(known) - 1)
            np.maximum(found, rules[places], out=found, where=known[places] == keys)
        return found

    def by_pattern(self, among: BoolArray | None, n_axes: int) -> list[tuple[list[int], IntArray]]:
        """Group rules by the axes where they name an index. A group has the last rule for each cell, by cell."""
        patterns = sum((self.cells[axis] != ANY).astype(np.int8) << axis for axis in range(n_axes))
        patterns = np.where(True if among is None else among, patterns, -1)
        groups: list[tuple[list[int], IntArray]] = []
        for pattern in np.unique(patterns[patterns >= 0]):
            axes = [axis for axis in range(n_axes) if pattern >> axis & 1]
            rules = np.flatnonzero(patterns == pattern)[::-1]
            groups.append((axes, rules[np.unique(self._keys(self.cells[:, rules], axes), return_index=True)[1]]))
        return groups

    def _keys(self, cells: Any, axes: list[int]) -> IntArray:
        keys = np.zeros(len(cells[0]), np.int64)
        for axis in axes:
            keys *= self.shape[axis]
            keys += cells[axis]
        return keys

    def _check_size(self) -> None:
        check_entries(len(self._values) - 1, f"the statements of {self.keyword}")
