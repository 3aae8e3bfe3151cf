"""A file's text as statements, and their words as numbers."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from tnt_gym.arrays import FloatArray

PREAMBLE = ("discount", "values", "states", "actions", "observations", "start", "start include", "start exclude")
AXES = {
    "T": ("actions", "states", "states"),
    "O": ("actions", "states", "observations"),
    "R": ("actions", "states", "states", "observations"),
}
NUMBER = re.compile(r"[+-]?+(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][+-]?+[0-9]++)?+")
_WORD = re.compile(r"\S+")
_BATCH = re.compile(r"(?s).{1,65536}\S*")
_LOOSE_SIGN = re.compile(r"(?<!\S)([+-])\s+")


class FormatError(ValueError):
    """A fault at an offset in the text. Without one, it is in the statement that is being read."""

    def __init__(self, cause: str, offset: int | None = None) -> None:
        super().__init__(cause)
        self.offset = offset


class Statement(NamedTuple):
    """`keyword: field : field body`, where only T, O and R have fields."""

    keyword: str
    fields: list[str]
    body: str
    offset: int
    body_offset: int

    def offset_of(self, word: int) -> int:
        """Return where the body has its word with this index, or else where the statement begins."""
        found = next(islice(_WORD.finditer(self.body), word, None), None)
        return self.body_offset + found.start() if found else self.offset

    def numbers(self, count: int, low: float, high: float) -> Iterator[tuple[int, FloatArray]]:
        """Yield the body's `count` numbers in batches, each with the index of its first."""
        first = 0
        for batch in _BATCH.finditer(_LOOSE_SIGN.sub(r"\1", self.body)):
            words = batch[0].split()
            known = {word: float(word) if NUMBER.fullmatch(word) else np.nan for word in set(words)}
            values = np.fromiter(map(known.__getitem__, words), np.float64, len(words))
            if len(wrong := np.flatnonzero(~((low <= values) & (values <= high)))):
                cause = f"expected a number from {low:g} to {high:g}, not {quoted(words[wrong[0]])}"
                raise FormatError(cause, self.offset_of(first + wrong[0]))
            if first + len(words) <= count:
                yield first, values
            first += len(words)
        if first != count:
            raise FormatError(f"this {self.keyword} needs {count} number{'s' * (count != 1)}, and has {first}")

    def number(self, low: float, high: float) -> float:
        """Return the body's one number."""
        if NUMBER.fullmatch(self.body) and low <= (value := float(self.body)) <= high:
            return value
        return float(np.concatenate([values for _, values in self.numbers(1, low, high)])[0])


def plain(text: str) -> str:
    """Return the text without comments, and with a space after each `*`. Every word keeps its line."""
    return re.sub("#.*", "", text).replace("*", "* ")


def statements(text: str, offset: int = 0) -> Iterator[Statement]:
    """Split plain text at its colons. The word before a colon is a keyword, unless it is all of a field.

    So line breaks mean nothing, and no name is reserved.
    """
    keyword, fields, begun = "", list[str](), offset
    while offset <= len(text):
        colon = text.find(":", offset)
        piece = text[offset : colon if colon >= 0 else None].rstrip()
        if colon >= 0 and keyword in AXES and len(fields) < 4 and len(words := piece.split(None, 1)) == 1:
            fields.append(words[0])
        else:
            rest, following = _split_keyword(piece) if colon >= 0 else (piece, "")
            body = rest.strip()
            if keyword in AXES and body:
                fields.append(body.split(None, 1)[0])
                body = body[len(fields[-1]) :].lstrip()
            body_offset = offset + len(rest.rstrip()) - len(body)
            if not keyword and body:
                raise FormatError(f"expected a keyword and a colon, not {quoted(body)}", body_offset)
            if colon >= 0 and following not in AXES and following not in PREAMBLE:
                raise FormatError(f"unknown keyword {quoted(following)} before a colon", colon)
            if keyword:
                yield Statement(keyword, fields, body, begun, body_offset)
            keyword, fields, begun = following, [], offset + len(rest)
        offset = colon + 1 if colon >= 0 else len(text) + 1


def quoted(word: str) -> str:
    """Return a word as an error shows it."""
    return repr(word if len(word) <= 40 else word[:40] + "…")


def _split_keyword(piece: str) -> tuple[str, str]:
    """Return all that comes before the keyword that ends `piece`, and the keyword."""
    last = piece.rsplit(None, 1)[-1] if piece else ""
    rest = piece[: len(piece) - len(last)]
    if last in ("include", "exclude") and rest.rsplit(None, 1)[-1:] == ["start"]:
        return rest.rstrip().removesuffix("start"), f"start {last}"
    return rest, last
