"""A POMDP's parts as one process, with its leaps among the outcomes and one symbol for each observation."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from tnt_gym.arrays import FloatArray
from tnt_gym.model.cassandra.limits import MAX_COUNTS, check_entries
from tnt_gym.model.cassandra.process import Process
from tnt_gym.model.dynamics import Outcomes
from tnt_gym.model.emissions import Categorical, NoisySymbols
from tnt_gym.model.steps import START


def flattened(
    start: FloatArray, outcomes: Sequence[Outcomes], leap: float, blocks: Mapping[str, Any], n_symbols: int, exact: bool
) -> Process:
    """Raise `ValueError` if the observations are not all symbols, or the result would be past a limit."""
    if "gaussian" in blocks:
        raise ValueError("a .pomdp file holds only symbols, and this model's observations have numbers: use save")
    if n_symbols > MAX_COUNTS["observations"]:
        raise ValueError(
            f"the symbols make {n_symbols:,} observations, and the limit is {MAX_COUNTS['observations']:,}"
        )
    n, codes = len(start), range(len(outcomes))
    parts = [
        each._replace(states=code * n + each.states, probabilities=(1 - leap) * each.probabilities)
        for code, each in enumerate(outcomes)
    ]
    if leap:
        check_entries(count := len(codes) * n * n, f"the leaps between {n:,} states")
        rows, targets = np.divmod(np.arange(count), n)
        parts.append(Outcomes(rows, targets, np.zeros(count), np.zeros(count, bool), np.full(count, leap / n)))
    block = blocks["categorical"] if "categorical" in blocks else _joint(blocks["symbols"], n_symbols)
    check_entries(sum(block.after(code).nnz for code in codes), "O")
    joined = Outcomes.joined(parts)
    return Process(
        start, joined, vstack([block.after(code) for code in codes], format="csr"), block.after(START), exact
    )


def _joint(block: NoisySymbols, n_symbols: int) -> Categorical:
    """Number the combinations of the factors, with the last factor running fastest."""
    n = len(block.symbols)
    check_entries(n * math.prod(block.sizes[block.errors > 0].tolist()), "O")
    symbols, chances = np.zeros((n, 1, 1), np.int64), np.ones((n, 1, 1))
    for own, size, error in zip(block.symbols.T[:, :, None, None], block.sizes, block.errors, strict=True):
        shown = np.arange(size) if error else own
        symbols = (symbols * size + shown).reshape(n, -1, 1)
        chances = (chances * np.where(shown == own, 1 - error, error / max(size - 1, 1))).reshape(n, -1, 1)
    symbols = np.minimum(symbols, n_symbols - 1)  # digits can spell numbers past the end of a large alphabet
    states = np.repeat(np.arange(n), symbols.shape[1])
    return Categorical([csr_array((chances.ravel(), (states, symbols.ravel())), shape=(n, n_symbols))])
