"""The columns of a table, whether it is a text file, a Parquet file or a data frame."""

import csv
import json
import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from numbers import Integral
from os import PathLike, fspath
from typing import Any, NoReturn, TextIO

import numpy as np
import pandas as pd

from tnt_gym.arrays import IntArray
from tnt_gym.model.logs.layout import find_layout, folded, split_rows
from tnt_gym.model.logs.numerals import MISSING, evident_mark, first_ambiguous, is_number, is_word

Key = str | int
_HEAD = 300  # lines
_CHUNK = 2**21  # cells parsed at a time
_OTHER_FILES = {
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "a spreadsheet or an archive: save its table as CSV",
    (b"\x1f\x8b", b"\xfd7zXZ", b"BZh9", b"\x28\xb5\x2f\xfd"): "compressed: unpack it first",
    (b"\x93NUMPY", b"\x89HDF", b"ARROW1"): "no CSV, TSV or Parquet file",
}


class Sheet(ABC):
    """A table that is read once, and can then say where each of its rows came from.

    Attributes:
        mark: The decimal mark, if it is known.
    """

    def __init__(self, name: str, names: Sequence[str], mark: str | None) -> None:
        self.name, self.names, self.mark = name, list(names), mark

    @abstractmethod
    def read(self, wanted: Collection[int], as_text: Collection[int], readings: Collection[int]) -> dict[int, Any]:
        """Return a `Series` for each wanted position. Those `as_text` keep their spelling."""

    def where(self, row: int) -> str:
        return f"row {row}"

    def refuse(self, row: int, fault: str) -> NoReturn:
        raise ValueError(f"{self.name}, {self.where(int(row))}: {fault}")

    def position(self, key: Key) -> int:
        """Return the position of the column with this name, in any letter case, or else at this position."""
        if isinstance(key, bool) or not isinstance(key, str | Integral):
            raise ValueError(f"a column goes by its name or its position, not by {key!r}")
        found = self.matches(key) if isinstance(key, str) else []
        if len(found) > 1:
            raise ValueError(f"{self.name} has columns named {key!r} at {found}: give the position of one")
        if found:
            return found[0]
        if str(key).isdecimal() and int(key) < len(self.names):
            return int(key)
        listed = ", ".join(name if name == str(n) else f"{n} {name!r}" for n, name in enumerate(self.names[:40]))
        raise ValueError(f"{self.name} has no column {key!r}. It has: {listed}{' ...' * (len(self.names) > 40)}")

    def matches(self, key: str) -> list[int]:
        exact = [n for n, name in enumerate(self.names) if name == key]
        return exact or [n for n, name in enumerate(self.names) if folded(name) == folded(key)]


def open_sheet(source: Any, wanted: Sequence[Key], mark: str | None) -> Sheet:
    """Return the sheet of a path or a data frame. Files are told apart by their content."""
    if mark not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {mark!r}")
    if isinstance(source, pd.DataFrame):
        return _Frame(source, mark)
    if not isinstance(source, str | PathLike):
        raise ValueError(f"a table is a path or a pandas DataFrame, not a {type(source).__name__}")
    with open(path := fspath(source), "rb") as file:
        if not file.seekable():
            raise ValueError(f"{path} is a pipe: save the table as a file")
        start = file.read(8)
    for starts, kind in _OTHER_FILES.items():
        if start.startswith(starts):
            raise ValueError(f"{path} is {kind}")
    if start.startswith(b"PAR1") and not start.decode("latin-1").isprintable():
        return _Parquet(path, mark)
    return _Text(path, json.detect_encoding(start), [key for key in wanted if isinstance(key, str)], mark)


class _Frame(Sheet):
    def __init__(self, frame: Any, mark: str | None) -> None:
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        super().__init__("the table", [str(name) for name in (*frame.columns, *levels)], mark)
        self._frame, self._levels = frame, levels

    def read(self, wanted: Collection[int], as_text: Collection[int], readings: Collection[int]) -> dict[int, Any]:
        frame, width = self._frame, self._frame.shape[1]
        return {
            n: frame.iloc[:, n] if n < width else frame.index.get_level_values(self._levels[n - width]).to_series()
            for n in wanted
        }


class _Parquet(Sheet):
    def __init__(self, path: str, mark: str | None) -> None:
        self.name = path
        with self._opened() as file:
            super().__init__(path, file.schema_arrow.names, mark)

    def read(self, wanted: Collection[int], as_text: Collection[int], readings: Collection[int]) -> dict[int, Any]:
        with self._opened() as file:
            return {n: file.read([self.names[n]]).column(0).to_pandas() for n in wanted}

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        from pyarrow import ArrowException, parquet

        with open(self.name, "rb") as file:  # given a name, pyarrow would also take it for an address
            try:
                yield parquet.ParquetFile(file)
            except (ArrowException, OSError) as error:
                raise ValueError(f"{self.name} is a damaged Parquet file: {error}") from error


class _Text(Sheet):
    def __init__(self, path: str, encoding: str, wanted: Sequence[str], mark: str | None) -> None:
        self.name, self._encoding = path, encoding
        try:
            with self._opened(0) as file:
                self._layout = find_layout(list(islice(file, _HEAD)), wanted)
        except (ValueError, csv.Error) as error:
            raise ValueError(f"{path} cannot be read as a table: {error}") from error
        super().__init__(path, self._layout.names, mark)
        self._kept: IntArray | None = None

    def read(self, wanted: Collection[int], as_text: Collection[int], readings: Collection[int]) -> dict[int, Any]:
        layout, chunks, flags, last = self._layout, [], list[Any](), list[Any]()
        numeric = [n for n in wanted if n not in as_text and _mostly_numbers(layout.sample[n])]
        self.mark = self.mark or self._find_mark([layout.sample[n] for n in numeric])
        try:
            for chunk in self._chunks(numeric, as_text):
                if len(extra := np.flatnonzero(chunk.pop(layout.width).notna())):
                    self._refuse_long(sum(map(len, flags)) + extra[0])
                chunks.append(chunk[[layout.first + n for n in wanted]])
                flags.append(chunk.notna().any(axis=1).to_numpy())
                last = chunk.loc[flags[-1], 0].iloc[-1:].tolist() or last
        except pd.errors.ParserError as error:
            if "Expected" not in str(error):
                raise ValueError(f"{self.name} has a quote that is never closed, or is no table: {error}") from error
            self._refuse_long(None)
        filled = np.concatenate(flags)
        self._kept = np.flatnonzero(filled if filled.all() else self._steps(filled, len(readings) == len(self.names)))
        self._check_last(last)
        return {n: pd.concat([chunk[layout.first + n] for chunk in chunks]).iloc[self._kept] for n in wanted}

    def where(self, row: int) -> str:
        place = row if self._kept is None else self._kept[row]
        with self._opened(self._layout.skipped) as file:
            found = next(islice(split_rows(file, self._layout.separator), place, None), None)
        return f"line {self._layout.skipped + found.line}" if found else "at its end"

    @contextmanager
    def _opened(self, skipped: int) -> Iterator[TextIO]:
        with open(self.name, encoding=self._encoding, errors="backslashreplace") as file:
            for _ in range(skipped):
                file.readline()
            yield file

    def _chunks(self, numeric: Collection[int], as_text: Collection[int]) -> Iterator[Any]:
        """Yield all columns, and one more, which only a row that is too long fills."""
        layout, places = self._layout, range(self._layout.width + 1)
        with self._opened(layout.skipped) as file, warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.ParserWarning)
            yield from pd.read_csv(
                file,
                sep=r"\s+" if layout.separator == " " else layout.separator,
                header=None,
                names=list(places),
                index_col=False,
                skipinitialspace=True,
                dtype={layout.first + n: str for n in as_text},
                keep_default_na=False,
                na_values={place: MISSING if place - layout.first in numeric else [""] for place in places},
                decimal=self.mark or ".",
                low_memory=False,
                chunksize=max(_CHUNK // len(places), 1),
            )

    def _find_mark(self, columns: list[list[str]]) -> str | None:
        """Where no cell tells, it is a comma between semicolons, and else a point if every cell has one."""
        if mark := evident_mark(cell for cells in columns for cell in cells):
            return mark
        if self._layout.separator == ";" and any(first_ambiguous(cells, ".") for cells in columns):
            return ","
        for cells in columns if self._layout.separator != "," else ():
            if (cell := first_ambiguous(cells, ",")) and any(each.lstrip("-").isdecimal() for each in cells):
                self.refuse(cells.index(cell), f"{cell} may be a fraction or thousands: give the decimal mark")
        return None

    def _steps(self, filled: Any, only_readings: bool) -> Any:
        """Flag the rows that are steps. Bare separators are none, unless a step with no readings looks the same."""
        with self._opened(self._layout.skipped) as file:
            for place, (_, cells) in zip(range(len(filled)), split_rows(file, self._layout.separator), strict=False):
                filled[place] = any(cells) or len(cells) == 1  # such as NA, which pandas has made empty
        kept = np.maximum.accumulate(filled[::-1])[::-1] if only_readings else filled
        if len(gaps := np.flatnonzero(kept & ~filled)):
            warnings.warn(
                f"{self.name}, {self.where(gaps[0])}: a row of empty cells counts as a step with no readings "
                f"({len(gaps):,} in all). Delete any that is no step",
                stacklevel=1,
            )
        return kept

    def _check_last(self, last: list[Any]) -> None:
        """Refuse a row of totals or a note: a word at the end of a first column that otherwise holds digits."""
        firsts = [cell for cell in self._layout.sample[0][:-1] if cell] if not self._layout.first else ["1"]
        wordy = last and isinstance(last[0], str) and is_word(last[0]) and not re.search(r"\d", last[0])
        if wordy and firsts and all(re.search(r"\d", cell) for cell in firsts):
            self.refuse(-1, f"the last row begins with {last[0]!r}, and seems to be no data: delete it")

    def _refuse_long(self, row: int | None) -> NoReturn:
        if row is None:
            with self._opened(self._layout.skipped) as file:
                rows = enumerate(split_rows(file, self._layout.separator))
                row = next((n for n, each in rows if len(each.cells) > self._layout.width + 1), 0)
        hint = ". Decimal commas need quotes, or semicolons between the cells" * (self._layout.separator == ",")
        self.refuse(row, f"the row has more than the {self._layout.width} cells of the table{hint}")


def _mostly_numbers(cells: list[str]) -> bool:
    return sum(map(is_number, cells)) > sum(map(is_word, cells))
