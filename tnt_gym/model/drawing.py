"""Draw from many sparse distributions, in constant time: Walker's alias method."""

from typing import Self

import numpy as np

from tnt_gym._compiled.kernels import IN_PLACE, kernel
from tnt_gym._compiled.structs import Struct, array, struct
from tnt_gym._compiled.subroutines import inline
from tnt_gym.arrays import FloatArray, IntArray


@struct
class Lottery(Struct):
    """Row r chooses among the entries from `bounds[r]` up to `bounds[r + 1]`. No row is empty."""

    bounds: IntArray = array(np.int64)
    shares: FloatArray = array(np.float64)
    """A draw lands on each entry of its row equally often. The entry keeps this share, and its alias gets the rest."""
    winners: IntArray = array(np.int64)
    """Each entry, followed by its alias. Looking one up spares a branch that no processor could predict."""

    @classmethod
    def of(cls, bounds: IntArray, probabilities: FloatArray) -> Self:
        bounds, sizes = bounds.astype(np.int64), np.diff(bounds)
        shares = probabilities * (sizes / np.add.reduceat(probabilities, bounds[:-1])).repeat(sizes)
        lottery = cls(bounds=bounds, shares=shares, winners=np.arange(len(shares), dtype=np.int64).repeat(2))
        _pair_up(lottery, np.empty(len(shares), np.int64))
        return lottery

    def draw_all(self, rows: IntArray, u: FloatArray) -> IntArray:
        """Return the entry that each uniform number picks from its row. The rows are not checked."""
        entries = np.empty(len(rows), np.int64)
        _draw_all(self, rows.astype(np.int64), u, entries)
        return entries


@inline
def draw(lottery: Lottery, row: int, u: float) -> int:
    """Return the entry that `u`, uniform on [0, 1), picks from a row."""
    first = lottery.bounds[np.uint64(row)]
    size = lottery.bounds[np.uint64(row + 1)] - first
    place = min(int(u * size), size - 1)
    entry = first + place
    return lottery.winners[np.uint64(2 * entry + (u * size - place >= lottery.shares[np.uint64(entry)]))]


@kernel(**IN_PLACE)
def _pair_up(lottery: Lottery, stacks: IntArray) -> None:
    """Top each share below 1 up from one above (Vose 1991). The two kinds are stacked from the two ends of a row."""
    shares = lottery.shares
    for row in range(len(lottery.bounds) - 1):
        low, high = lottery.bounds[row], lottery.bounds[row + 1]
        poor, rich = low, high
        for entry in range(low, high):
            if shares[entry] < 1.0:
                stacks[poor], poor = entry, poor + 1
            else:
                stacks[rich - 1], rich = entry, rich - 1
        while poor > low and rich < high:
            taker, giver = stacks[poor - 1], stacks[rich]
            lottery.winners[2 * taker + 1] = giver
            shares[giver] -= 1.0 - shares[taker]
            if shares[giver] < 1.0:
                stacks[poor - 1], rich = giver, rich + 1
            else:
                poor -= 1


@kernel(**IN_PLACE)
def _draw_all(lottery: Lottery, rows: IntArray, u: FloatArray, entries: IntArray) -> None:
    for n in range(len(rows)):
        entries[n] = draw(lottery, rows[n], u[n])
