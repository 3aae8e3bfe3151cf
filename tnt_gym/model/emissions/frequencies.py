"""A learner's counts of the whole symbol in each state, by the action that led there. Its snapshot is a `Categorical`.

A row for one action is pulled towards the state's frequencies under all actions.
"""

import math
from typing import Any

import numpy as np

from tnt_gym._compiled.structs import Struct, array, struct
from tnt_gym._compiled.subroutines import inline, subroutine
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.model.emissions.categorical import Categorical

PULL = 2.0
"""The pseudo-counts that a row for one action takes from the pooled row."""


@struct
class FrequencyTable(Struct):
    in_use: bool
    floor: float
    """What every symbol's frequency is raised by, so that none is impossible."""
    counts: FloatArray = array(np.float64, 3)
    """(slots, rows, symbols + 1), with each row's total last. The last row pools all steps, and before it there may be
    one for each action."""


def table_of(counts: FloatArray | IntArray, floor: float) -> FrequencyTable:
    """Return a table with these counts (slots, rows, symbols)."""
    totalled = np.concatenate((counts, counts.sum(axis=2, keepdims=True)), axis=2, dtype=np.float64)
    return FrequencyTable(in_use=True, floor=floor, counts=np.ascontiguousarray(totalled))


def block_of(table: FrequencyTable, slots: IntArray) -> Categorical:
    """Return the table's distribution for some of its slots."""
    counts, totals = table.counts[slots, :, :-1], table.counts[slots, :, -1:]
    pooled = counts[:, -1:] / np.maximum(totals[:, -1:], 1.0)
    chances = np.concatenate((shrunk(counts[:, :-1], totals[:, :-1], pooled), pooled), axis=1) + table.floor
    return Categorical(list((chances / chances.sum(axis=2, keepdims=True)).swapaxes(0, 1)))


@inline
def shrunk(count: Any, total: Any, pooled: Any) -> Any:
    """Return a symbol's probability after one action, given its frequency under all. Python calls this too."""
    return (count + PULL * pooled) / (total + PULL)


@inline
def covers(table: FrequencyTable, slot: int, held_out: float) -> bool:
    """Tell whether a state has any counts to go by."""
    return table.in_use and table.counts[slot, -1, -1] > held_out


@subroutine
def nll(table: FrequencyTable, slot: int, symbol: int, action: int, held_out: float) -> float:
    """Return the negative log-likelihood of a symbol, with so many of its counts left out."""
    rows = table.counts[slot]
    chance = (rows[-1, symbol] - held_out) / (rows[-1, -1] - held_out)
    if 0 <= action < len(rows) - 1:
        chance = shrunk(max(rows[action, symbol] - held_out, 0.0), max(rows[action, -1] - held_out, 0.0), chance)
    return max(-math.log(max(chance, 0.0) + table.floor), 0.0)


@subroutine
def count(table: FrequencyTable, slot: int, symbol: int, action: int, amount: float) -> None:
    """Add to the counts of a symbol; a negative amount takes away."""
    rows = table.counts[slot]
    for row in (len(rows) - 1, action if action < len(rows) - 1 else -1):
        if row >= 0:
            change = max(amount, -rows[row, symbol])
            rows[row, symbol] += change
            rows[row, -1] += change


@subroutine
def hand_over(table: FrequencyTable, leaver: int, keeper: int) -> None:
    """Move all counts from one slot to another."""
    for row in range(table.counts.shape[1] if table.in_use else 0):
        for symbol in range(table.counts.shape[2]):
            table.counts[keeper, row, symbol] += table.counts[leaver, row, symbol]
            table.counts[leaver, row, symbol] = 0.0
