"""Numbers as people write them: with either decimal mark, and with or without marks between thousands."""

import re
import unicodedata
from collections.abc import Iterable

MISSING = ("", "NA", "N/A", "n/a", "na", "#N/A", "<NA>", "NaN", "nan", "NAN", "-nan", "NULL", "null", "None")
"""What programs write for a number that was not seen."""
_FORMS = {
    mark: re.compile(
        rf"[+-]?(((\d+|[1-9]\d{{0,2}}([{other} '’]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf|infinity)",
        re.ASCII | re.IGNORECASE,
    )
    for mark, other in (".,", ",.")
}
_AS_PYTHON = {mark: str.maketrans(mark, ".", f"{other} '’") for mark, other in (".,", ",.")}


def number(text: str, mark: str) -> float | None:
    """Return the number that a cell spells with this decimal mark, NaN if it is missing, or else None."""
    text = text.strip() if text.isascii() else unicodedata.normalize("NFKC", text).strip().replace("−", "-")
    if text in MISSING:
        return float("nan")
    return float(text.translate(_AS_PYTHON[mark])) if _FORMS[mark].fullmatch(text) else None


def is_word(text: str) -> bool:
    return number(text, ".") is None and number(text, ",") is None


def is_number(text: str) -> bool:
    return not is_word(text) and text.strip() not in MISSING


def evident_mark(texts: Iterable[str]) -> str | None:
    """Return the decimal mark that most of the cells which allow only one have, if there are any."""
    votes = [(number(text, ".") is not None) - (number(text, ",") is not None) for text in texts]
    return None if not any(votes) else "." if sum(votes) >= 0 else ","


def first_ambiguous(texts: Iterable[str], mark: str) -> str | None:
    """Return the first cell, such as 1,234, whose value under `mark` rests on that being the decimal mark."""
    for text in texts:
        own, other = number(text, mark), number(text, "," if mark == "." else ".")
        if own is not None and other is not None and abs(own) > abs(other):
            return text
    return None
