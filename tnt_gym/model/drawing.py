"""Draw from many sparse distributions."""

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
    cumulative: FloatArray = array(np.float64)
    """The probability of each entry or an earlier one of its row."""

    @classmethod
    def of(cls, bounds: IntArray, probabilities: FloatArray) -> Self:
        totals = np.cumsum(probabilities)
        before = np.append(0.0, totals)[bounds[:-1]]
        return cls(bounds=bounds.astype(np.int64), cumulative=totals - before.repeat(np.diff(bounds)))

    def draw_all(self, rows: IntArray, u: FloatArray) -> IntArray:
        """Return the entry that each uniform number picks from its row. The rows are not checked."""
        entries = np.empty(len(rows), np.int64)
        _draw_all(self, rows.astype(np.int64), u, entries)
        return entries


@inline
def draw(lottery: Lottery, row: int, u: float) -> int:
    """Return the entry that `u`, uniform on [0, 1), picks from a row."""
    low, high = lottery.bounds[row], lottery.bounds[row + 1] - 1
    while low < high:
        middle = (low + high) >> 1
        if lottery.cumulative[middle] <= u:
            low = middle + 1
        else:
            high = middle
    return low


@kernel(**IN_PLACE)
def _draw_all(lottery: Lottery, rows: IntArray, u: FloatArray, entries: IntArray) -> None:
    for n in range(len(rows)):
        entries[n] = draw(lottery, rows[n], u[n])
