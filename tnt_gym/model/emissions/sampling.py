"""Draw the numbers of a `Gaussian` that has scales or faults."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtr

from tnt_gym._compiled.kernels import IN_PLACE, kernel
from tnt_gym.arrays import BoolArray, FloatArray, IntArray

if TYPE_CHECKING:
    from tnt_gym.model.emissions.gaussian import Gaussian


class NumberSource:
    """The readings of some streams, each of which remembers its past noise.

    Attributes:
        n_draws: The standard normal numbers that one reading takes.
    """

    def __init__(self, block: "Gaussian", n_streams: int = 1) -> None:
        axes, others = block.split_whitening()
        self._block, self._table, self._n_axes = block, block.faults.table(axes), len(axes)
        self._colouring = np.linalg.inv(np.vstack((axes, others)))
        self._past = np.zeros((n_streams, self._table.n_lags, len(axes)))
        self._orders = np.zeros(n_streams, np.int64)
        self.n_streams, self.n_draws = n_streams, len(self._colouring) + 2 + len(self._table.codes)

    def read(self, states: IntArray, starting: BoolArray, z: FloatArray) -> FloatArray:
        """Return a reading in each state, for the streams in turn, given rows of `n_draws`."""
        block, table, n_axes, width = self._block, self._table, self._n_axes, len(self._colouring)
        noise, clean = z[:, :width].copy(), z[:, :n_axes].copy()
        shown = self._with_outliers(clean, ndtr(z[:, width]), np.abs(z[:, width + 1, None]) + 1e-300)
        sizes = np.ones(len(states)) if block.scales is None else np.sqrt(block.scales[states])
        clean, shown = clean * sizes[:, None], shown * sizes[:, None]
        if table.n_lags:
            _correlate(table.coefficients, table.variances, self._past, self._orders, starting, clean, shown)
        noise[:, :n_axes] = shown
        numbers = block.means[states] + noise @ self._colouring.T
        left = np.ones(width)
        taken = np.zeros(numbers.shape, bool)
        for (column, low, high, chance), u in zip(table.codes, ndtr(z[:, width + 2 :]).T, strict=True):
            own = int(column)
            struck = (u < chance / left[own]) & ~taken[:, own]
            numbers[struck, own] = low + (high - low) * u[struck] * left[own] / chance
            taken[struck, own], left[own] = True, left[own] - chance
        return numbers

    def _with_outliers(self, noise: FloatArray, u: FloatArray, divisors: FloatArray) -> FloatArray:
        """A normal number divided by the size of another is Cauchy's."""
        table = self._table
        if not len(table.outliers):
            return noise
        kinds = np.searchsorted(np.cumsum(table.outliers), u)
        directions = np.vstack((table.directions, np.zeros((2, self._n_axes))))[kinds]
        along = (noise * directions).sum(axis=1, keepdims=True)
        single = noise + directions * along * (table.widths[0] / divisors - 1.0)
        return np.where(kinds[:, None] == len(table.directions), noise * table.widths[1] / divisors, single)


@kernel(**IN_PLACE)
def _correlate(
    coefficients: FloatArray,
    variances: FloatArray,
    past: FloatArray,
    orders: IntArray,
    starting: BoolArray,
    clean: FloatArray,
    shown: FloatArray,
) -> None:
    """Turn independent draws into an autoregression. What is `shown` has outliers, which the `past` does not keep."""
    for n in range(len(clean)):
        stream = n % len(past)
        order = 0 if starting[n] else orders[stream]
        for axis in range(past.shape[2]):
            expected = 0.0
            for lag in range(past.shape[1] - 1, -1, -1):
                expected += coefficients[order, lag] * past[stream, lag, axis]
                past[stream, lag, axis] = past[stream, max(lag - 1, 0), axis]
            past[stream, 0, axis] = expected + variances[order] ** 0.5 * clean[n, axis]
            shown[n, axis] = expected + variances[order] ** 0.5 * shown[n, axis]
        orders[stream] = min(order + 1, past.shape[1])
