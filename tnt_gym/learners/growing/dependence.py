"""Tests of dependence in tables of counts. Akaike's criterion estimates what they would gain on held-out steps."""

from collections.abc import Iterable

import numpy as np

from tnt_gym.arrays import IntArray
from tnt_gym.learners.growing.objective import accepts, by_chance
from tnt_gym.learners.growing.settings import SETTINGS


def tells(first: IntArray, second: IntArray) -> bool:
    """Tell whether one class helps to predict another. Negative ones are unknown."""
    known = (first >= 0) & (second >= 0)
    first, second = first[known], second[known]
    width = int(second.max(initial=0)) + 1
    table = np.bincount(first * width + second, minlength=(first.max(initial=0) + 1) * width)
    return differ([table.reshape(-1, width)])


def differ(tables: Iterable[IntArray]) -> bool:
    """Tell whether the rows within these tables have different frequencies, all tables taken together."""
    gain, n_parameters = 0.0, 0
    for table in tables:
        rows, columns = table.sum(axis=1), table.sum(axis=0)
        gain += nll_of_counts(rows) + nll_of_counts(columns) - nll_of_counts(table)
        n_parameters += max(int(np.count_nonzero(table) - np.count_nonzero(rows) - np.count_nonzero(columns)) + 1, 0)
    return is_clear(gain, n_parameters)


def is_clear(gain: float, n_parameters: int) -> bool:
    """Tell whether a gain on the steps that were fitted would hold on others, in a test that is often repeated."""
    return accepts(gain - n_parameters - by_chance(SETTINGS.change_tests), 1)


def nll_of_counts(counts: IntArray) -> float:
    """Return the nll of counts under their own frequencies."""
    counts = counts[counts > 0]
    return float(-(counts * np.log(counts / max(counts.sum(), 1))).sum())
