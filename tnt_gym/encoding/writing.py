"""Check values and write them into rows, in one compiled pass.

Rows come as one flat array and their `width`, so that a lone row needs no reshaping. Each writer fills the columns
from `first` on in every row, and returns whether all values were valid. If not, `Part` names the fault.
"""

from numba import boolean, float64, int64

from tnt_gym._compiled.kernels import EACH_STEP, entry_by_dtype, kernel
from tnt_gym.arrays import FloatArray, IntArray

MAX_MAGNITUDE = 1e100
"""Squares and sums of larger numbers could overflow."""


@kernel(**EACH_STEP)
def _write_numbers(values: FloatArray, size: int, rows: FloatArray, first: int, width: int) -> bool:
    valid = True
    for n in range(len(rows) // width):
        own, row = values[n * size :], rows[n * width + first :]
        for i in range(size):
            row[i] = own[i]
            valid &= abs(row[i]) <= MAX_MAGNITUDE
    return valid


@kernel(**EACH_STEP)
def _write_symbols(values: IntArray, table: IntArray, hot: bool, rows: FloatArray, first: int, width: int) -> bool:
    """`table` holds each factor's first symbol, and below it their number. Symbols count from 0, or are one-`hot`."""
    size = table.shape[1]
    for n in range(len(rows) // width):
        own, row = values[n * size :], rows[n * width + first :]
        for i in range(size):
            symbol = own[i] - table[0, i]
            if not 0 <= symbol < table[1, i]:
                return False
            if hot:
                for place in range(table[1, i]):
                    row[place] = 0.0
                row[symbol], row = 1.0, row[table[1, i] :]
            else:
                row[i] = symbol
    return True


ROWS = float64[::1], int64, int64
"""The types of `rows`, `first` and `width`."""
number_writer = entry_by_dtype(_write_numbers, ("f4", "f8", "u1", "i1", "i8"), int64, *ROWS)
symbol_writer = entry_by_dtype(_write_symbols, ("i1", "i4", "i8"), int64[:, ::1], boolean, *ROWS)
