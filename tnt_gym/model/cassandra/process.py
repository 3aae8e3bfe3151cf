"""A process as the format's tables, and back.

The format has one reward for a transition, no ending but `reset`, and no first observation. Extra states make up for
that: copies of states, then copies that an episode ends in, then an opening state. A file's note says which they are.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from tnt_gym.arrays import BoolArray, FloatArray, IntArray
from tnt_gym.model.cassandra.limits import check_entries
from tnt_gym.model.cassandra.tables import Tables, rows_of
from tnt_gym.model.dynamics import Outcomes

_CLOSE = 1e-12


class Process(NamedTuple):
    start: FloatArray
    outcomes: Outcomes
    """Of all actions, with `action * n_states + state` in place of each state."""
    emissions: csr_array
    """With the same rows, for the state that the action led to."""
    first: csr_array
    """P(symbol | state) at the start of an episode."""
    exact: bool


def process_of(tables: Tables, note: dict[str, Any]) -> Process:
    """Invert `tables_for`. With no note, the states are the file's, and an episode starts with an extra symbol."""
    moves, emissions, size = tables.transitions, tables.emissions, len(tables.start)
    copies, opening = note.get("copies", []), note.get("opening", False)
    n = size - len(copies) - opening
    origins = np.append(np.arange(n), copies).astype(np.int32)
    rows = rows_of(moves)
    ends = tables.resets[rows] | (moves.indices >= len(origins) - note.get("endings", 0))
    outcomes, start = Outcomes(rows, moves.indices, tables.rewards, ends, moves.data), tables.start[:n]
    shown = np.arange(n)
    if opening:
        arrivals = moves[[size - 1]]
        start = np.bincount(origins[arrivals.indices], arrivals.data, n).astype(np.float64)
        shown[origins[arrivals.indices]] = arrivals.indices
        first = emissions[shown]
    elif "first" in note:
        symbols, chances = note["first"]
        common = csr_array((chances, ([0] * len(symbols), symbols)), shape=(1, emissions.shape[1]))
        first = vstack((emissions[:n], common), format="csr")[np.where(start > 0, n, shown)]
    else:
        emissions = hstack((emissions, csr_array((emissions.shape[0], 1))), format="csr")
        first = csr_array((np.ones(n), (shown, np.full(n, emissions.shape[1] - 1))))
    if n < size:
        kept = outcomes.select(rows % size < n)
        actions, states = np.divmod(kept.states, size)
        outcomes = kept._replace(states=actions * n + states, next_states=origins[kept.next_states])
        emissions = emissions[np.flatnonzero(np.arange(emissions.shape[0]) % size < n)]
    return Process(start, outcomes, emissions, first, note.get("exact", tables.exact))


def tables_for(process: Process) -> tuple[Tables, dict[str, Any]]:
    """Return tables with the same values and best policies, and the note that `process_of` needs."""
    n, starts = len(process.start), np.flatnonzero(process.start)
    n_actions, seen = process.emissions.shape[0] // n, process.first[starts]
    opening = not _same(seen, seen[np.zeros(len(starts), int)])
    outcomes, ranks = _ranked(process.outcomes)
    resets = np.zeros(n_actions * n, bool) if opening else _resets(outcomes, ranks, process.start)
    # A state of the file is a number: its origin, plus n times its kind. Kind 0 is the origin itself.
    first_kind = ranks.max() + 1
    kinds = ranks + (first_kind + 1) * (outcomes.terminated & ~resets[outcomes.states])
    usual = not opening or all(_same(seen, process.emissions[code * n + starts]) for code in range(n_actions))
    targets, arrivals = kinds * n + outcomes.next_states, starts + (0 if usual else first_kind * n)
    states = np.unique(np.concatenate((np.arange(n), targets, arrivals)))
    (kinds, origins), size = np.divmod(states, n), len(states) + opening
    n_live, codes = np.count_nonzero(kinds <= first_kind), np.arange(n_actions)[:, None]

    # Each row of the file is one of these: the process's own, one for each ending, and the opening.
    stays, opens = np.arange(n_live, len(states)), np.searchsorted(states, arrivals)
    sizes = np.concatenate((np.bincount(outcomes.states), np.ones(len(stays), int), [len(opens)]))
    columns = np.concatenate((np.searchsorted(states, targets), stays, opens))
    chances = np.concatenate((outcomes.probabilities, np.ones(len(stays)), process.start[starts]))
    rewards = np.append(outcomes.rewards, np.zeros(len(stays) + len(opens)))
    added = np.tile(n_actions * n + np.arange(size - n_live), (n_actions, 1))
    rows = np.hstack((codes * n + origins[:n_live], added)).ravel()
    check_entries(sizes[rows].sum(), "T")
    entries = csr_array((np.arange(len(columns)), columns, np.append(0, sizes.cumsum())), shape=(len(sizes), size))[
        rows
    ]
    entries.sort_indices()
    moves = csr_array((chances[entries.data], entries.indices, entries.indptr), shape=entries.shape)

    shown = np.where(kinds == first_kind, n_actions, codes) * n + origins
    shown = np.hstack((shown, shown[:, : int(opening)])).ravel()
    emissions = vstack((process.emissions, process.first), format="csr")
    check_entries(np.diff(emissions.indptr)[shown].sum(), "O")
    emissions, start = emissions[shown], np.zeros(size)
    note: dict[str, Any] = {"copies": origins[n:].tolist(), "endings": len(stays), "opening": opening}
    if opening:
        start[-1] = 1.0
    else:
        start[:n] = process.start
        last = emissions.shape[1] - 1
        if (seen.indices == last).all() and last not in emissions.indices:
            emissions = emissions[:, :last]
        else:
            note["first"] = [seen[[0]].indices.tolist(), seen[[0]].data.tolist()]
    resets = np.append(resets, np.zeros(len(stays) + 1, bool))[rows]
    note = {key: value for key, value in note.items() if value} | ({} if process.exact else {"exact": False})
    return Tables(start, moves, emissions, rewards[entries.data], resets, True), note


def _ranked(outcomes: Outcomes) -> tuple[Outcomes, IntArray]:
    """Merge equal outcomes, and number those that differ only in their reward. A reward of 0 comes first."""
    order = np.lexsort((outcomes.rewards, outcomes.rewards != 0, outcomes.terminated, *outcomes[1::-1]))
    each = outcomes.select(order)
    distinct = np.flatnonzero(_changes(*each[:4]))
    chances = np.add.reduceat(each.probabilities, distinct)
    each = each.select(distinct)._replace(probabilities=chances)
    places = np.arange(len(distinct))
    return each, places - np.maximum.accumulate(places * _changes(each.states, each.next_states, each.terminated))


def _changes(*columns: Any) -> BoolArray:
    return np.append(True, np.any([column[1:] != column[:-1] for column in columns], axis=0))


def _resets(outcomes: Outcomes, ranks: IntArray, start: FloatArray) -> BoolArray:
    """Flag the rows that always end, with the next state drawn as at a start."""
    as_start = np.isclose(outcomes.probabilities, start[outcomes.next_states], rtol=_CLOSE, atol=0)
    faults = np.bincount(outcomes.states, ~(as_start & outcomes.terminated & (ranks == 0)))
    return (faults == 0) & (np.bincount(outcomes.states) == np.count_nonzero(start))


def _same(one: csr_array, other: csr_array) -> bool:
    return bool(abs(one - other).max() <= _CLOSE)
