"""Check steps in compiled code, where it takes nanoseconds. Kernels check no indices themselves."""

import math

from numba import boolean, float64, int64

from tnt_gym._compiled.kernels import EACH_STEP, entry_point, kernel
from tnt_gym._compiled.subroutines import subroutine
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.model.steps import MAX_NUMBER, MAX_REWARD, SKIP, UNLINKED


@subroutine
def is_valid_step(row: FloatArray, sizes: IntArray, action: int, n_actions: int, reward: float, gaps: bool) -> bool:
    """Tell whether a row has finite numbers and symbols of these `sizes`, and the action and reward are in range.

    Values may be missing if there may be `gaps`.
    """
    valid, n_numbers = (
        UNLINKED <= action < n_actions and (action < 0 or abs(reward) <= MAX_REWARD),
        len(row) - len(sizes),
    )
    for feature in range(n_numbers):
        valid &= abs(row[feature]) <= MAX_NUMBER or (gaps and math.isnan(row[feature]))
    for factor in range(len(sizes)):
        symbol = row[n_numbers + factor]
        valid &= (0.0 <= symbol < sizes[factor] and symbol == int(symbol)) or (gaps and math.isnan(symbol))
    return valid or action == SKIP


@kernel(**EACH_STEP)
def _first_invalid(
    rows: FloatArray, sizes: IntArray, actions: IntArray, n_actions: int, rewards: FloatArray, gaps: bool
) -> int:
    """Return the index of the first step that is not valid, or -1."""
    for n in range(len(rows)):
        if not is_valid_step(rows[n], sizes, actions[n], n_actions, rewards[n], gaps):
            return n
    return -1


first_invalid = entry_point(_first_invalid, float64[:, ::1], int64[::1], int64[::1], int64, float64[::1], boolean)
