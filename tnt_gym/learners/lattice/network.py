"""The arrays of a lattice network: what the network knows, and what each stream believes."""

from math import isqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tnt_gym._compiled.threads import share_out
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.lattice.stepping import run

NO_TRACES = np.empty((0, 2, 0))
_BLOCK_VALUES = 2**19
_CHUNK_VALUES = 2**16  # prototype values and activations that a thread takes at a time


class Network(NamedTuple):
    """All that the kernels read and change."""

    record: NDArray[np.void]
    """One record: see `Settings.record`."""
    prototypes: FloatArray
    """(dimensions, nodes)"""
    maps: FloatArray
    """(maps, from, to)"""
    ages: FloatArray
    """(1 + maps, nodes): the spatial ages, then the temporal ages of each map."""
    rates: FloatArray
    """The learning rates at `ages`."""


class Streams:
    """The activation of each of some streams, and its latest winner, confidence and surprise."""

    def __init__(self, n_streams: int, n_nodes: int) -> None:
        self.activations = np.zeros((n_streams, n_nodes))
        self.latest = np.zeros((n_streams, 3))

    def advance(
        self, network: Network, rows: FloatArray, actions: IntArray, learn: bool, traces: FloatArray = NO_TRACES
    ) -> IntArray:
        """Return the winner of each spread row. The streams take the rows in turn."""
        rows, actions = np.ascontiguousarray(rows, np.float64), np.ascontiguousarray(actions, np.int64)
        arrays, count = network[:], len(self.latest)  # a plain tuple is faster
        if learn or count == 1 or len(rows) != count or len(traces):
            return run(arrays, rows, actions, bool(learn), self.activations, self.latest, traces)
        winners = np.empty(count, np.int64)  # one step of a frozen network, in which no stream affects another

        def advance_some(some: slice) -> None:
            winners[some] = run(
                arrays, rows[some], actions[some], False, self.activations[some], self.latest[some], traces
            )

        share_out(advance_some, count, max(1, _CHUNK_VALUES // (network.prototypes.size + self.activations.shape[1])))
        return winners


def blocks(length: int, row_size: int) -> list[slice]:
    """Cut a recording into blocks that fit in little memory, and between which Ctrl-C gets through."""
    size = max(_BLOCK_VALUES // row_size, isqrt(length), 1)
    return [slice(start, start + size) for start in range(0, length, size)]
