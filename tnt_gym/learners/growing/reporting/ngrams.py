"""Interpolated n-grams: each context pulls its counts towards the estimate of the shorter one before it.

Steps are the learned ones, and then the held-out ones. The pull is chosen by leaving each learned step out.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tnt_gym.arrays import BoolArray, FloatArray, IntArray

_PULLS = 4.0 ** np.arange(-2, 7)[:, None]
_TUNING = 4096  # steps


def joined(*columns: IntArray) -> IntArray:
    """Return a small number for each distinct combination of numbers from 0 up."""
    codes = columns[0]
    for column in columns[1:]:
        codes = codes * (int(column.max()) + 1) + column
        if codes.max() > 4 * len(codes):
            codes = np.unique(codes, return_inverse=True)[1]
    return codes


def symbol_chances(symbols: IntArray, size: int, contexts: Iterable[IntArray], counted: BoolArray) -> FloatArray:
    """Return the probability of each step's symbol, given the `counted` steps other than itself."""
    chances, some = np.full(len(symbols), 1.0 / size), _some(counted)
    for context in contexts:
        same, total = (_others(keys, counted) for keys in (joined(context, symbols), context))
        pull = _PULLS[np.log((same[some] + _PULLS * chances[some]) / (total[some] + _PULLS)).sum(axis=1).argmax()]
        chances = (same + pull * chances) / (total + pull)
    return chances


def means(values: FloatArray, contexts: Iterable[IntArray], counted: BoolArray) -> FloatArray:
    """Return the expected value at each step, given the `counted` steps other than itself."""
    expected, some = np.zeros(len(values)), _some(counted, 16)  # rewards are often rare
    for context in contexts:
        sums, total = _others(context, values * counted), _others(context, counted)
        errors = (sums[some] + _PULLS * expected[some]) / (total[some] + _PULLS) - values[some]
        pull = _PULLS[(errors**2).sum(axis=1).argmin()]
        expected = (sums + pull * expected) / (total + pull)
    return expected


def _others(keys: IntArray, amounts: FloatArray | BoolArray) -> Any:
    return np.bincount(keys, amounts)[keys] - amounts


def _some(counted: BoolArray, factor: int = 1) -> IntArray:
    places = np.flatnonzero(counted)
    return np.random.default_rng(0).permutation(places)[: factor * _TUNING]
