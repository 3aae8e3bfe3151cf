"""How the noise of numbers departs from independent Gaussian draws: outliers, error codes, correlation, rounding."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tnt_gym._compiled.structs import Struct, array, struct
from tnt_gym.arrays import BoolArray, FloatArray
from tnt_gym.model.probabilities import frozen

MAX_PAST = 96
"""The most values of past noise that a stream remembers: its lags times its axes."""
LEAST_VARIANCE = 0.1
"""A stream scales the noise by no less than this."""


@dataclass(frozen=True, eq=False)
class Faults:
    """Each array is empty if there is no such fault. Sizes are in standard deviations of a state's noise."""

    outliers: Any = ()
    """(numbers + 1,): the chance that the noise of each number alone is Cauchy's, and last that all of it is."""
    widths: Any = ()
    """The scales of those two kinds of outlier."""
    codes: Any = ()
    """Rows of (number, low, high, chance): with that chance the number shows a value in that range, in any state."""
    autocorrelations: Any = ()
    """Of the noise, at lags 1, 2 and so on. It is the autoregression of that order that has them."""
    rounding: Any = ()
    """(numbers,): the step between the values of each number, or 0. A filter never scales the noise below it."""

    def __post_init__(self) -> None:
        outliers = frozen("outliers", self.outliers, np.float64, (None,), 0, 1)
        codes = frozen("codes", self.codes if np.size(self.codes) else np.zeros((0, 4)), np.float64, (None, 4))
        vars(self).update(
            outliers=outliers,
            widths=frozen("widths", self.widths, np.float64, (2 * bool(len(outliers)),), 1e-3, 1e9),
            codes=codes,
            autocorrelations=frozen("autocorrelations", self.autocorrelations, np.float64, (None,), -1, 1),
            rounding=frozen("rounding", self.rounding, np.float64, (None,), 0, 1e120),
        )
        by_number = (codes[:, :1] == codes[:, 0]) @ codes[:, 3]
        if outliers.sum() >= 1.0 or (codes[:, 3] <= 0.0).any() or (by_number >= 1.0).any():
            raise ValueError("the chances of outliers, and those of a number's codes, must sum to less than 1")
        if (codes[:, 1] > codes[:, 2]).any():
            raise ValueError("the range of a code must run from low to high")
        autoregressions(self.autocorrelations)

    @property
    def share(self) -> float:
        """The chance that an observation holds an outlier or a code."""
        return float(1.0 - (1.0 - self.outliers.sum()) * np.prod(1.0 - self.codes[:, 3]))

    def check(self, n_numbers: int, n_axes: int) -> None:
        """Raise `ValueError` unless these fit so many numbers, whose states differ along so many axes."""
        fitting = len(self.outliers) in (0, n_numbers + 1) and len(self.rounding) in (0, n_numbers)
        if not (fitting and np.isin(self.codes[:, 0], np.arange(n_numbers)).all()):
            raise ValueError(f"the outliers, codes or rounding do not fit {n_numbers} numbers")
        if len(self.autocorrelations) * max(n_axes, 1) > MAX_PAST:
            raise ValueError(f"the autocorrelations times the {n_axes} axes must be at most {MAX_PAST}")

    def arrays(self) -> dict[str, Any]:
        """Return the arrays that are not empty, by name."""
        return {name: values for name, values in vars(self).items() if values.size}

    def coded(self, numbers: FloatArray) -> BoolArray:
        """Flag the values of rows of numbers that are codes."""
        flags = np.zeros(numbers.shape, bool)
        for column, low, high, _ in self.codes:
            flags[:, int(column)] |= (low <= numbers[:, int(column)]) & (numbers[:, int(column)] <= high)
        return flags

    def _lasting(self) -> float:
        """Return about the sum of the squared autocorrelations at all lags."""
        squares = self.autocorrelations**2
        return float(max(squares.sum(), squares[0] / (1.0 - squares[0]))) if len(squares) else 0.0

    def table(self, axes: FloatArray, least_scale: float = 1.0) -> "FaultTable":
        """Return the layout for compiled code, given the rows that whiten the noise, and the quietest state's scale."""
        coefficients, variances = autoregressions(self.autocorrelations)
        lengths = np.hypot.reduce(axes, axis=0, initial=0.0)
        return FaultTable(
            in_use=bool(len(self.outliers) or len(self.codes) or len(self.autocorrelations)),
            n_lags=len(self.autocorrelations),
            stamp=float(axes.sum()),
            least_variance=max(rounding_share(axes, self.rounding) / least_scale, LEAST_VARIANCE),
            independence=1.0 / (1.0 + 2.0 * self._lasting()),
            **{name: np.array(values) for name, values in vars(self).items()},
            directions=np.ascontiguousarray((axes / np.where(lengths > 0.0, lengths, 1.0)).T),
            coefficients=coefficients,
            variances=variances,
        )


@struct
class FaultTable(Struct):
    in_use: bool
    """Whether every point must pass through the module `irregular`."""
    n_lags: int
    stamp: float
    """It changes with the whitening, which outdates what streams remember."""
    least_variance: float
    """The least factor by which a stream may scale the noise."""
    independence: float
    """What a step is worth in an estimate of the noise's variance, beside one whose noise is drawn afresh."""
    outliers: FloatArray = array(np.float64)
    widths: FloatArray = array(np.float64)
    codes: FloatArray = array(np.float64, 2)
    autocorrelations: FloatArray = array(np.float64)
    rounding: FloatArray = array(np.float64)
    directions: FloatArray = array(np.float64, 2)
    """(numbers, axes): the unit vector along which each number moves a point, or zeros."""
    coefficients: FloatArray = array(np.float64, 2)
    variances: FloatArray = array(np.float64)
    """As `autoregressions` returns them."""


def faults_of(table: FaultTable) -> Faults:
    """Return what a table was made from."""
    return Faults(table.outliers, table.widths, table.codes, table.autocorrelations, table.rounding)


def autoregressions(autocorrelations: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the best linear predictor from 0, 1, 2... past values, and the variance that each leaves.

    This is the recursion of Levinson and Durbin. Raise `ValueError` if no process has these autocorrelations.
    """
    n_lags = len(autocorrelations)
    coefficients, variances = np.zeros((n_lags + 1, n_lags)), np.ones(n_lags + 1)
    for lag in range(n_lags):
        earlier = coefficients[lag, :lag]
        partial = (autocorrelations[lag] - earlier @ autocorrelations[:lag][::-1]) / variances[lag]
        coefficients[lag + 1, :lag], coefficients[lag + 1, lag] = earlier - partial * earlier[::-1], partial
        variances[lag + 1] = variances[lag] * (1.0 - partial**2)
        if not variances[lag + 1] > 1e-9:
            raise ValueError("no noise has these autocorrelations")
    return coefficients, variances


def rounding_share(axes: FloatArray, rounding: FloatArray) -> float:
    """Return the most variance that rounding gives to any direction of the whitened noise."""
    return float(np.linalg.norm(axes * rounding, 2) ** 2 / 12) if rounding.any() and len(axes) else 0.0


def no_finer_than(axes: FloatArray, rounding: FloatArray) -> FloatArray:
    """Shorten the rows that whiten some noise, so that no direction has less variance than rounding gives it."""
    if rounding_share(axes, rounding) <= 1.0:
        return axes
    shares, turns = np.linalg.eigh((axes * rounding) @ (axes * rounding).T / 12)
    return turns / np.sqrt(np.maximum(shares, 1.0)) @ turns.T @ axes
