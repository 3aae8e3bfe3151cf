"""What a file's statements say: the preamble, and the rules of its three tables."""

import math

import numpy as np

from tnt_gym.arrays import FloatArray
from tnt_gym.model.cassandra.limits import MAX_COUNTS, check_entries
from tnt_gym.model.cassandra.rules import ANY, Rules
from tnt_gym.model.cassandra.syntax import AXES, NUMBER, FormatError, Statement, quoted, statements
from tnt_gym.model.probabilities import ROUNDING
from tnt_gym.model.steps import MAX_REWARD

IDENTITY, RESET = -1.0, -2.0
"""In place of a probability, in a rule for whole rows."""


class Description:
    """Reads plain text, and raises `FormatError` for a statement that makes no sense."""

    def __init__(self, text: str) -> None:
        self.text, self.sign = text, 1.0
        self.discount: float | None = None
        self.counts: dict[str, int] = {}
        self.names: dict[str, list[str]] = {}
        self.tables: dict[str, Rules] = {}
        self.start: Statement | None = None
        self._indices: dict[str, dict[str, int]] = {}
        for statement in statements(text):
            try:
                self._read(statement)
            except ValueError as error:
                offset = getattr(error, "offset", None)
                raise FormatError(str(error), statement.offset if offset is None else offset) from None
        if not self.tables:
            raise FormatError("the file ends before any T, O or R", len(text.rstrip()))

    def start_weights(self) -> FloatArray:
        """Return the start's probabilities as they are written. Their sum is not checked."""
        n, start = self.counts["states"], self.start
        if start is None or (start.keyword, start.body) == ("start", "uniform"):
            return np.full(n, 1 / n)
        words = start.body.split(None, MAX_COUNTS["states"])
        if start.keyword == "start" and not self._are_states(words):
            return np.concatenate([values for _, values in start.numbers(n, 0, 1 + ROUNDING)])
        listed = [self._index("states", word) for word in words]
        chosen = (np.isin(np.arange(n), listed) | (ANY in listed)) != (start.keyword == "start exclude")
        if not chosen.any():
            raise FormatError(f"{start.keyword} leaves no state to start in")
        return chosen / np.count_nonzero(chosen)

    def label(self, kind: str, index: int) -> str:
        """Return how an error speaks of a state or an action."""
        return f"{kind[:-1]} {quoted(self.names[kind][index]) if kind in self.names else index}"

    def _are_states(self, words: list[str]) -> bool:
        """Whether the words after `start:` are states. A number for each state is a distribution, but for a lone 0."""
        if not all(map(NUMBER.fullmatch, words)):
            return not NUMBER.fullmatch(words[0])
        return len(words) == 1 and words[0].isdigit() and (self.counts["states"] > 1 or words[0] == "0")

    def _read(self, statement: Statement) -> None:
        keyword, body = statement.keyword, statement.body
        if keyword in AXES:
            self._add_rules(statement)
        elif keyword in MAX_COUNTS:
            self._declare(keyword, body.split(None, MAX_COUNTS[keyword]))
        elif keyword == "discount":
            self.discount = statement.number(0, 1)
        elif keyword == "values":
            if body not in ("reward", "cost"):
                raise FormatError(f"values must be reward or cost, not {quoted(body)}")
            self.sign = 1.0 if body == "reward" else -1.0
        else:
            self.start = statement

    def _declare(self, kind: str, words: list[str]) -> None:
        if kind in self.counts:
            raise FormatError(f"{kind} are declared twice")
        counted = len(words) == 1 and NUMBER.fullmatch(words[0])
        count = float(words[0]) if counted else len(words)
        if not 1 <= count <= MAX_COUNTS[kind] or count % 1:
            raise FormatError(f"there must be from 1 to {MAX_COUNTS[kind]:,} {kind}, not {count:,.10g}")
        self.counts[kind], self._indices[kind] = int(count), {"*": ANY}
        if not counted:
            self.names[kind] = words
            for index, name in enumerate(words):
                if self._indices[kind].setdefault(name, index) != index:
                    raise FormatError(f"{quoted(name)} cannot name one of the {kind}: it has a meaning already")
        check_entries(self.counts.get("states", 1) * self.counts.get("actions", 1), "a row for each state and action")

    def _index(self, kind: str, word: str) -> int:
        indices = self._indices[kind]
        if word not in indices:
            if not (word.isascii() and word.isdigit()):
                raise FormatError(f"unknown {kind[:-1]} {quoted(word)}")
            if float(word) >= self.counts[kind]:
                raise FormatError(f"there is no {kind[:-1]} {quoted(word)}: the last is {self.counts[kind] - 1}")
            indices[word] = int(float(word))
        return indices[word]

    def _make_tables(self) -> None:
        if missing := [kind for kind in MAX_COUNTS if kind not in self.counts]:
            raise FormatError(f"{' and '.join(missing)} must be declared before any T, O or R")
        self.tables = {name: Rules(name, tuple(self.counts[kind] for kind in axes)) for name, axes in AXES.items()}

    def _add_rules(self, statement: Statement) -> None:
        if not self.tables:
            self._make_tables()
        keyword, fields, body, offset, _ = statement
        rules, axes = self.tables[keyword], AXES[keyword]
        if not len(axes) - 2 <= len(fields) <= len(axes):
            raise FormatError(
                f"{keyword} takes {len(axes) - 2} to {len(axes)} fields between colons, not {len(fields)}"
            )
        cell = list(map(self._index, axes, fields))
        span = (-MAX_REWARD, MAX_REWARD) if keyword == "R" else (0, 1 + ROUNDING)
        if len(cell) == len(axes):
            rules.add(cell, statement.number(*span), offset)
            return
        shape = rules.shape[len(cell) :]
        whole = cell + [ANY] * len(shape)
        if keyword != "R" and body == "uniform":
            rules.add(whole, 1 / shape[-1], offset)
        elif keyword != "R" and body == "identity":
            if rules.shape[1] != rules.shape[2]:
                raise FormatError("identity needs as many observations as states")
            rules.add(whole, IDENTITY, offset)
        elif keyword == "T" and body == "reset":
            rules.add(whole, RESET, offset)
        else:
            rules.add(whole, 0.0, offset)
            for first, values in statement.numbers(math.prod(shape), *span):
                places = np.flatnonzero(values)
                cells = np.column_stack((np.tile(cell, (len(places), 1)), *np.unravel_index(first + places, shape)))
                rules.add_all(cells, values[places], offset)
