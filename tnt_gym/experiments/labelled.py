"""The files that describe a labelled log: a row for each step, a row for each node, and a picture."""

import csv
import io
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from tnt_gym.arrays import IntArray
from tnt_gym.encoding.parts import Structure
from tnt_gym.experiments.pages import save_figure, save_text
from tnt_gym.learners.base import MAX_DRAWN_SIZE
from tnt_gym.learners.growing.model import GrowingTNT, Labels
from tnt_gym.model.logs.numerals import is_number
from tnt_gym.model.recording import Recording
from tnt_gym.rendering.signals import Signal, log_figure
from tnt_gym.storage.files import atomic_write

_MOST_SIGNALS = 256


class LabelledLog:
    """A recording with the labels that a map gives it, and the group of each id if there are any."""

    def __init__(self, model: GrowingTNT, recording: Recording, labels: Labels, groups: IntArray | None) -> None:
        self._model, self._rows, self._labels, self._groups = model, recording.rows, labels, groups
        self._signals = _signals(recording)

    def write_states(self, path: Path) -> None:
        """Write a row for each row of data, in the table's order."""
        nodes, confidence, surprise = self._labels
        columns = {"node": nodes, "confidence": confidence.round(4), "surprise": surprise.round(4) + 0.0}
        if self._groups is not None:
            columns["group"] = self._groups[nodes]
        order = slice(None) if self._rows is None else np.argsort(self._rows, kind="stable")
        with atomic_write(path) as file:
            file.write(f"{','.join(columns)}\n".encode())
            table = pa.table({name: values[order] for name, values in columns.items()})
            arrow_csv.write_csv(table, file, arrow_csv.WriteOptions(include_header=False))

    def write_nodes(self, path: Path) -> None:
        """Write each node's steps in this log, and its mean or its commonest symbol in each column."""
        nodes, live = self._labels.nodes, self._model.nodes
        columns: list[tuple[str, Any]] = [("node", live)]
        columns += [] if self._groups is None else [("group", self._groups[live])]
        columns.append(("steps", np.bincount(nodes, minlength=live.max() + 1)[live]))
        for signal, symbolic in self._signals:
            typical = _typical(signal.values, nodes, symbolic, live.max() + 1)[live]
            columns.append((as_text(signal.name), [_cell(value, signal, symbolic) for value in typical]))
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(zip(*([name, *cells] for name, cells in columns), strict=True))
        save_text(path, "\ufeff" + text.getvalue())  # without the mark, Excel garbles all but ASCII

    def write_picture(self, path: Path) -> None:
        model = self._model
        prototypes = model.prototypes if model.observations.flat_size <= MAX_DRAWN_SIZE else None
        the_map = model.nodes, prototypes, [model.transitions_by_code(code) for code in range(model.actions.n)]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure = log_figure([signal for signal, _ in self._signals], self._labels.nodes, self._groups, the_map)
            save_figure(path, figure, 110)


def as_text(text: str) -> str:
    """Put an apostrophe before whatever a spreadsheet would take for a formula."""
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@＝＋－＠")) and not is_number(text) else text


def _signals(recording: Recording) -> list[tuple[Signal, bool]]:
    """Return the first values of each observation, each with whether it is a symbol."""
    assert recording.observation_space is not None
    structure, signals = Structure(recording.observation_space, "observation"), list[tuple[Signal, bool]]()
    columns = {column.place: column for column in recording.legend.observations} if recording.legend else {}
    for part, values in zip(structure.parts, structure.split(recording.observations), strict=True):
        for n, own in enumerate(np.reshape(values, (len(values), -1)).T[: _MOST_SIGNALS - len(signals)]):
            column = columns.get(len(signals))
            name = column.title if column else part.name + f"[{n}]" * bool(part.shape)
            signals.append((Signal(name, own, column.symbols if column else None), part.symbolic))
    return signals


def _typical(values: Any, nodes: IntArray, symbolic: bool, n_ids: int) -> Any:
    seen, typical = ~np.isnan(values), np.full(n_ids, np.nan)
    values, nodes = values[seen], nodes[seen]
    if not symbolic:
        counts = np.bincount(nodes, minlength=n_ids)
        return np.divide(np.bincount(nodes, values, n_ids), counts, out=typical, where=counts > 0)
    symbols, codes = np.unique(values, return_inverse=True)
    pairs, counts = np.unique(nodes * len(symbols) + codes, return_counts=True)
    ids, commonest = np.divmod(pairs[np.argsort(counts, kind="stable")], max(len(symbols), 1))
    typical[ids] = symbols[commonest]  # the last for each id stays
    return typical


def _cell(value: float, signal: Signal, symbolic: bool) -> str:
    if np.isnan(value):
        return ""
    return as_text(signal.symbols[int(value)]) if signal.symbols else str(int(value)) if symbolic else f"{value:z.7g}"
