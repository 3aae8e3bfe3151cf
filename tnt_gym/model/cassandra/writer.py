"""From a process to a file."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from os import PathLike
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from tnt_gym.model.cassandra.names import identifiers, with_extra_symbol
from tnt_gym.model.cassandra.notes import comment_for
from tnt_gym.model.cassandra.process import Process, tables_for
from tnt_gym.model.cassandra.reader import parse
from tnt_gym.model.cassandra.tables import Tables, rows_of
from tnt_gym.storage.files import atomic_write

Labels = Mapping[str, Sequence[str]]


def write(path: str | PathLike[str], process: Process, discount: float | None, names: Labels) -> None:
    """The text is read once here, so that no file is written that would be refused."""
    tables, note = tables_for(process)
    labels, changed = _labels(tables, note, names)
    note |= {"names": changed} if changed else {}
    lines = [] if discount is None else [f"discount: {_number(discount)}"]
    lines += ["values: reward"]
    lines += [f"{kind}: {' '.join(each) if kind in names else len(each)}" for kind, each in labels.items()]
    lines += [f"start: {' '.join(map(_number, tables.start.tolist()))}"]
    text = "\n".join((*lines, "", *_statements(tables, labels), ""))
    if note:
        text = "".join(f"# {line}\n" for line in _remarks(note, labels["states"])) + comment_for(note, text) + text
    parse(text, f"the text for {path}")
    with atomic_write(path) as file:
        file.write(text.encode())


def _labels(tables: Tables, note: dict[str, Any], names: Labels) -> tuple[Labels, Labels]:
    """Return the word for each state, action and observation of the file, and the names that those do not give back."""
    size, n_symbols = len(tables.start), tables.emissions.shape[1]
    counts = {"states": size, "actions": len(tables.resets) // size, "observations": n_symbols}
    labels, changed = {kind: list(map(str, range(count))) for kind, count in counts.items()}, {}
    for kind, given in names.items():
        words = list(given[: counts[kind]])
        if kind == "states":
            copies = note.get("copies", [])
            live = len(copies) - note.get("endings", 0)
            words += [given[state] + ("-copy" if k < live else "-end") for k, state in enumerate(copies)]
            words += ["opening"] * ("opening" in note)
        labels[kind] = words = identifiers(words, kind[0] + "_")
        if list(given) != (with_extra_symbol(words) if len(words) < len(given) else words[: len(given)]):
            changed[kind] = given
    return labels, changed


def _remarks(note: dict[str, Any], states: Sequence[str]) -> Iterator[str]:
    if "opening" in note:
        yield f"State {states[-1]} adds one step, which shows the first observation. It scales values by the discount."
    if "copies" in note:
        first = len(states) - len(note["copies"]) - ("opening" in note)
        yield f"The {len(note['copies'])} states from {states[first]} on are copies of others."
    if "endings" in note:
        yield f"In the last {note['endings']} of the copies, the episode has ended: they are absorbing, with no reward."


def _statements(tables: Tables, labels: Labels) -> Iterator[str]:
    states, moves, n = labels["states"], tables.transitions, len(tables.start)
    rows = [f"{action} : {state}" for action in labels["actions"] for state in states]
    ordinary = np.flatnonzero(~tables.resets)
    yield from _entries("T", moves[ordinary], [rows[row] for row in ordinary], states)
    yield from (f"T: {rows[row]} reset" for row in np.flatnonzero(tables.resets))
    yield ""
    if (tables.emissions[n:] != tables.emissions[:-n]).nnz:
        yield from _entries("O", tables.emissions, rows, labels["observations"])
    else:
        yield from _entries("O", tables.emissions[:n], [f"* : {state}" for state in states], labels["observations"])
    yield ""
    low, high = (extreme.reduceat(tables.rewards, moves.indptr[:-1]) for extreme in (np.minimum, np.maximum))
    for row in np.flatnonzero((low == high) & (low != 0)):
        yield f"R: {rows[row]} : * : * {_number(low[row])}"
    owners = rows_of(moves)
    for entry in np.flatnonzero((low != high)[owners] & (tables.rewards != 0)):
        yield f"R: {rows[owners[entry]]} : {states[moves.indices[entry]]} : * {_number(tables.rewards[entry])}"


def _entries(keyword: str, table: csr_array, rows: Sequence[str], columns: Sequence[str]) -> Iterator[str]:
    """Give a value that fills most of a column once, as leaps and noisy symbols make many, and then the exceptions."""
    full = np.flatnonzero(np.bincount(table.indices) > len(rows) / 2)
    values, defaults = table[:, full].toarray(), np.zeros(len(columns))
    if len(full):
        usual = np.sort(values, axis=0)[len(rows) // 2]
        defaults[full] = usual * ((values == usual).mean(axis=0) > 0.75)
    for column in np.flatnonzero(defaults).tolist():
        yield f"{keyword}: * : * : {columns[column]} {_number(defaults[column])}"
    exceptions = (table != csr_array(np.ones((len(rows), 1))) @ csr_array(defaults[None])).sorted_indices()
    if exceptions.nnz:
        cells = rows_of(exceptions), exceptions.indices
        for row, column, value in zip(*cells, table[cells].tolist(), strict=True):
            yield f"{keyword}: {rows[row]} : {columns[column]} {_number(value)}"


@lru_cache(1024)
def _number(value: float) -> str:
    """The format asks for digits on both sides of the point, and has no exponents."""
    return np.format_float_positional(value + 0.0, trim="0")
