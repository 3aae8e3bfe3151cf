"""The sparse tables that a file's rules come to. Row `action * n_states + state` belongs to that pair."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from tnt_gym.arrays import BoolArray, FloatArray, IntArray
from tnt_gym.model.cassandra.limits import MAX_ENTRIES, check_entries
from tnt_gym.model.cassandra.parsing import IDENTITY, RESET, Description
from tnt_gym.model.cassandra.rules import ANY, Rules
from tnt_gym.model.cassandra.syntax import FormatError, statements

_ALWAYS_ROUNDING, _NEVER_ROUNDING = 1e-4, 0.025
"""Errors in the sum of a row, between which its digits decide."""


class Tables(NamedTuple):
    start: FloatArray
    transitions: csr_array
    emissions: csr_array
    """A row's state is the one that its action led to."""
    rewards: FloatArray
    """For each entry of `transitions`."""
    resets: BoolArray
    """For each row."""
    exact: bool
    """Whether no reward is a mean of several."""


def tables_of(description: Description) -> Tables:
    """Apply the rules, and raise `FormatError` for a row that is no distribution or a table that is too large."""
    start = _start(description)
    transitions, resets = _distributions(description, description.tables["T"], start)
    emissions, _ = _distributions(description, description.tables["O"], start)
    rewards, exact = _rewards(description.tables["R"], transitions, emissions)
    return Tables(start, transitions, emissions, description.sign * rewards + 0.0, resets, exact)


def rows_of(matrix: csr_array) -> IntArray:
    """Return the row of each entry."""
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))


def _start(description: Description) -> FloatArray:
    try:
        start = csr_array(description.start_weights()[None])
        if _normalise(start) is not None:
            raise FormatError(f"start sums to {start.sum():.8g}, not 1")
    except FormatError as error:
        assert description.start
        raise FormatError(str(error), error.offset or description.start.offset) from None
    return start.toarray()[0]


def _distributions(description: Description, rules: Rules, start: FloatArray) -> tuple[csr_array, BoolArray]:
    """Return the rows of T or O, and which of them are resets."""
    n_actions, n, width = rules.shape
    bases = rules.last(np.divmod(np.arange(n_actions * n, dtype=np.int32), n), rules.cells[2] == ANY)
    table = _candidates(rules, bases, np.flatnonzero(start))
    (actions, states), columns = np.divmod(rows_of(table), n), table.indices
    values = rules.values[rules.last((actions, states, columns))]
    diagonal, restarts = values == IDENTITY, values == RESET
    values[diagonal], values[restarts] = (states == columns)[diagonal], start[columns[restarts]]
    table.data = values
    table.eliminate_zeros()
    if (row := _normalise(table)) is not None:
        action, state = divmod(row, n)
        what = f"{rules.keyword} for {description.label('actions', action)} and {description.label('states', state)}"
        offset = rules.offsets[rules.last(([action], [state]))[0]]
        if offset < 0:
            raise FormatError(f"the file ends with no {what}", len(description.text.rstrip()))
        last = next(statements(description.text, offset))
        offset = last.offset_of(state * width) if len(last.fields) == 1 else offset
        raise FormatError(f"{what} sums to {table[[row]].sum():.8g}, not 1", offset)
    return table, rules.values[bases] == RESET


def _candidates(rules: Rules, bases: IntArray, starts: IntArray) -> csr_array:
    """Return a matrix with an entry wherever the table may not be 0, given the last rule for all of each row."""
    n_actions, n, width = rules.shape
    fills = rules.values[bases]
    groups = rules.by_pattern((rules.cells[2] != ANY) & (rules.values != 0), 3)
    groups = [(axes, each[each > bases.min()]) for axes, each in groups]
    sizes = np.bincount(
        bases, np.select((fills > 0, fills == RESET, fills == IDENTITY), (width, len(starts), 1)), len(rules.values)
    )
    for axes, each in groups:
        sizes[each] = (1 if 0 in axes else n_actions) * (1 if 1 in axes else n)
    _check_entries(sizes, rules, rules.keyword)
    diagonal = np.flatnonzero(fills == IDENTITY)
    parts = [
        (np.flatnonzero(fills > 0)[:, None], np.arange(width)),
        (np.flatnonzero(fills == RESET)[:, None], starts),
        (diagonal, diagonal % n),
    ]
    for axes, each in groups:
        actions, states, columns = rules.cells[:, each, None, None]
        actions = actions if 0 in axes else np.arange(n_actions)[:, None]
        parts.append((actions * n + (states if 1 in axes else np.arange(n)), columns))
    pairs = zip(*(np.broadcast_arrays(*part) for part in parts), strict=True)
    rows, columns = (np.concatenate([each.astype(np.int32).ravel() for each in side]) for side in pairs)
    return csr_array((np.ones(len(rows), bool), (rows, columns)), shape=(n_actions * n, width))


def _normalise(table: csr_array) -> int | None:
    """Scale each row to a sum of 1, or return the first whose error is more than the rounding of its entries."""
    sums, sizes = table.sum(axis=1), np.diff(table.indptr)
    errors = np.abs(sums - 1.0)
    allowed = np.full(len(sums), _ALWAYS_ROUNDING)
    if (errors > allowed).any():
        rows = rows_of(table)
        for decimals in range(8, 1, -1):
            longer = np.abs(table.data - table.data.round(decimals)) > 1e-12
            # With more than two decimals, digits are often cut off and not rounded.
            bound = np.clip(sizes * 10.0**-decimals * (1.0 if decimals > 2 else 0.499), allowed, None)
            allowed = np.where(np.bincount(rows[longer], minlength=len(sums)), allowed, bound)
    if len(wrong := np.flatnonzero(errors > np.minimum(allowed, _NEVER_ROUNDING))):
        return int(wrong[0])
    table.data /= np.repeat(np.where(errors > 1e-12, sums, 1.0), sizes)
    return None


def _rewards(rules: Rules, transitions: csr_array, emissions: csr_array) -> tuple[FloatArray, bool]:
    """Return Σₒ O(o | a, s′) · R(a, s, s′, o) for each transition, and whether o never makes a difference."""
    n, specific = rules.shape[1], rules.cells[3] != ANY
    cells = (*np.divmod(rows_of(transitions), n), transitions.indices)
    general = rules.last(cells, ~specific)
    rewards, latest = rules.values[general], rules.last(cells, specific)
    varying = np.flatnonzero(latest > general)
    if not len(varying):
        return rewards, True
    arrivals = cells[0][varying] * n + cells[2][varying]
    sizes = np.diff(emissions.indptr)[arrivals]
    _check_entries(np.bincount(latest[varying], sizes), rules, "the rewards that depend on the observation")
    seen = emissions[arrivals]
    values = rules.values[rules.last((*(np.repeat(axis[varying], sizes) for axis in cells), seen.indices))]
    low, high = (extreme.reduceat(values, seen.indptr[:-1]) for extreme in (np.minimum, np.maximum))
    rewards[varying] = np.clip(np.add.reduceat(values * seen.data, seen.indptr[:-1]), low, high)
    return rewards, bool((low == high).all())


def _check_entries(sizes: FloatArray | IntArray, rules: Rules, what: str) -> None:
    """Given the entries that each rule makes, blame the rule that passes the limit."""
    try:
        check_entries(sizes.sum(), what)
    except ValueError as error:
        raise FormatError(str(error), rules.offsets[np.argmax(sizes.cumsum() > MAX_ENTRIES)]) from None
