"""The cells of one column as numbers, symbols or flags. Each fault names its line."""

import re
import unicodedata
import warnings
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from tnt_gym.arrays import BoolArray, FloatArray, IntArray
from tnt_gym.model.logs.layout import folded
from tnt_gym.model.logs.numerals import evident_mark, first_ambiguous, number
from tnt_gym.model.logs.sheets import Sheet

MAX_SYMBOLS = 2**16
_TRUTHS = {"true": 1.0, "false": 0.0, "t": 1.0, "f": 0.0, "yes": 1.0, "no": 0.0}
_WHOLE = re.compile(r"(-?\d+)[.,]0*", re.ASCII)
_QUANTITY = re.compile(r"[-+−(<>~$€£¥\s]*\d.*", re.DOTALL)


class Cells:
    """One column of a sheet."""

    def __init__(self, sheet: Sheet, position: int, series: Any) -> None:
        self.name, self._sheet, self._series = sheet.names[position], sheet, series
        self._plain = series.dtype.kind in "iuf"

    def __len__(self) -> int:
        return len(self._series)

    def refuse(self, row: Any, fault: str) -> NoReturn:
        value = self._series.iloc[int(row)]
        shown = "an empty cell" if pd.isna(value) else repr(value[:60]) if isinstance(value, str) else value
        self._sheet.refuse(row, f"column {self.name!r} has {shown}, {fault}")

    @cached_property
    def is_text(self) -> bool:
        """Whether words outnumber numbers, among the cells and among their distinct values."""
        if self._plain:
            return False
        counts = np.bincount(self._distinct[0] + 1, minlength=len(self._distinct[1]) + 1)[1:]
        values, words = self._parsed
        numbers = ~np.isnan(values)
        if words.sum() < numbers.sum() or counts[words].sum() <= counts[numbers].sum():
            return False
        quantities = [bool(_QUANTITY.fullmatch(str(value))) for value in self._distinct[1]] & words
        if 2 * quantities.sum() > words.sum():
            self._refuse_first(quantities, "which is no plain number. If its values are symbols, name it in symbols")
        return True

    def numbers(self, limit: float, advice: str = "") -> FloatArray:
        """Return the numbers, with NaN for an empty cell."""
        if self._plain:
            numbers = self._series.to_numpy(np.float64, na_value=np.nan)
        else:
            values, words = self._parsed
            truths = np.array([_spelled(value) in ("True", "False") for value in self._only(words)], bool)
            if len(truths) and truths.all() and np.isnan(values).all():
                return self._truths()
            if words.any():
                self._refuse_first(words, f"which is no number{advice}")
            numbers = self._by_row(values, np.nan)
        if len(large := np.flatnonzero(np.abs(numbers) > limit)):
            self.refuse(large[0], f"which is beyond ±{limit:g}")
        return numbers

    def flags(self) -> BoolArray:
        """Return true or false for each cell. An empty one is false."""
        return self._truths() == 1.0

    def codes(self) -> IntArray:
        """Return the same number for cells that spell the same, and -1 for an empty one."""
        return self._by_row(pd.factorize(np.array([text or None for text in self._texts], object))[0], -1)

    def vocabulary(self) -> tuple[str, ...]:
        """Return the distinct texts in order, those of numbers first. Warn of any that look like slips of typing."""
        texts = set(self._texts) - {""}
        if len(texts) > MAX_SYMBOLS:
            raise ValueError(f"column {self.name!r} has {len(texts):,} distinct symbols; the limit is {MAX_SYMBOLS:,}")
        ordered = sorted(texts, key=lambda text: (int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else np.inf, text))
        seen: dict[str, str] = {}
        for text in ordered:
            if (twin := seen.setdefault(folded(text).rstrip("."), text)) != text and len(text) > 1:
                warnings.warn(
                    f"column {self.name!r} has {twin!r} and {text!r}, which count as two symbols", stacklevel=1
                )
                break
        return tuple(ordered)

    def symbols(self, vocabulary: Sequence[str]) -> FloatArray:
        """Return each cell's place in the vocabulary, with NaN for an empty cell."""
        places = {text: float(place) for place, text in enumerate(vocabulary)} | {"": np.nan}
        if (unknown := np.array([text not in places for text in self._texts], bool)).any():
            known = ", ".join(map(repr, vocabulary[:12])) + " ..." * (len(vocabulary) > 12)
            self._refuse_first(unknown, f"which the model has never seen. It knows {known}")
        return self._by_row(np.array([places[text] for text in self._texts]), np.nan)

    @cached_property
    def _distinct(self) -> tuple[IntArray, list[Any]]:
        """The place of each cell among the distinct values, or -1 if it is empty, and those values."""
        try:
            places, values = pd.factorize(self._series)
        except (TypeError, NotImplementedError) as error:
            raise ValueError(f"column {self.name!r} has several values in a cell: give each a column") from error
        return places, values.tolist()

    @cached_property
    def _texts(self) -> list[str]:
        return [_spelled(value) for value in self._distinct[1]]

    @cached_property
    def _parsed(self) -> tuple[FloatArray, BoolArray]:
        """The number of each distinct value, and whether it is a word instead."""
        distinct = self._distinct[1]
        texts = [value for value in distinct if isinstance(value, str)]
        mark = self._sheet.mark or evident_mark(texts)
        if mark is None and (text := first_ambiguous(texts, ".")):
            ambiguous = [value == text for value in distinct]
            self._refuse_first(ambiguous, "which may be a fraction or thousands: give the decimal mark")
        parsed = [_number(value, mark or ".") for value in distinct]
        return np.array(parsed, np.float64), np.array([value is None for value in parsed], bool)

    def _truths(self) -> FloatArray:
        known = {"1": 1.0, "0": 0.0, "": np.nan, "na": np.nan, "nan": np.nan} | _TRUTHS
        values = np.array([known.get(text.casefold(), -1.0) for text in self._texts])
        if (values < 0).any():
            self._refuse_first(values < 0, "which is neither true nor false")
        return self._by_row(values, np.nan)

    def _only(self, chosen: BoolArray) -> list[Any]:
        return [self._distinct[1][place] for place in np.flatnonzero(chosen)]

    def _by_row(self, by_value: Any, empty: Any) -> Any:
        return np.append(by_value, np.array([empty], by_value.dtype))[self._distinct[0]]

    def _refuse_first(self, by_value: Any, fault: str) -> NoReturn:
        self.refuse(self._by_row(np.asarray(by_value, bool), False).argmax(), fault)


def _number(value: Any, mark: str) -> float | None:
    if isinstance(value, str):
        return number(value, mark)
    return float(value) if isinstance(value, Real | Decimal) and not isinstance(value, bool) else None


def _spelled(value: Any) -> str:
    """Return a symbol's text, which is the same for 3 and 3.0, and for true and TRUE."""
    text = unicodedata.normalize("NFC", str(value)).strip()
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    return text.capitalize() if text.casefold() in ("true", "false") else text
