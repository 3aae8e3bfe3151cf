"""Numbers: a Gaussian around each state's mean, with one covariance that each state may scale.

The table works in whitened coordinates, where that noise is standard. States differ along the first `n_axes` of them.
The others, the *background*, are the same for every state, so they matter to the likelihood but not to the belief.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from tnt_gym._compiled.kernels import FAST
from tnt_gym._compiled.structs import Struct, array, struct
from tnt_gym._compiled.subroutines import inline
from tnt_gym.arrays import FloatArray, IntArray, extended
from tnt_gym.encoding.observations import ObservationCodec
from tnt_gym.model.emissions.faults import Faults, no_finer_than, rounding_share
from tnt_gym.model.probabilities import frozen

LEADING_AXES = 8
"""A search of all states reads this many axes, and the others only at the states that are still in the running."""
FARTHEST = 1e7
"""Coordinates are clipped to this many standard deviations, so that every log-likelihood is finite."""
_SAME = 1e-5  # means that differ by fewer standard deviations along an axis agree on it


@dataclass(frozen=True, eq=False)
class Gaussian:
    """The numbers of an observation in state s are N(`means[s]`, `scales[s]` · `covariance`), but for any `faults`."""

    means: FloatArray
    """(states, numbers)"""
    covariance: FloatArray
    """(numbers, numbers)"""
    adapts: bool = False
    """Whether the filter scales the noise, within an episode, once the residuals clearly differ from it."""
    scales: FloatArray | None = None
    """(states,), or None if all are 1."""
    faults: Faults = field(default_factory=Faults)
    background: FloatArray | None = None
    """Rows of weights for sums of the numbers that are alike in all states, and that scales and faults leave alone."""

    def __post_init__(self) -> None:
        means = frozen("means", self.means, np.float64, (None, None))
        covariance = frozen("covariance", self.covariance, np.float64, (means.shape[1],) * 2)
        vars(self).update(means=means, covariance=covariance, adapts=bool(self.adapts))
        self.factors()
        if self.scales is not None:
            vars(self)["scales"] = frozen("scales", self.scales, np.float64, (len(means),), 1e-12, 1e12)
        if self.background is not None:
            vars(self)["background"] = frozen("background", self.background, np.float64, (None, means.shape[1]))
        if not isinstance(self.faults, Faults):
            raise ValueError(f"faults must be a Faults, not a {type(self.faults).__name__}")
        self.faults.check(means.shape[1], means.shape[1] - (0 if self.background is None else len(self.background)))

    @property
    def is_plain(self) -> bool:
        """Whether the noise is the same Gaussian at every step, drawn afresh."""
        return self.scales is None and self.faults.arrays().keys() <= {"rounding"}

    def check(self, n_states: int, n_actions: int, codec: ObservationCodec) -> None:
        """Raise `ValueError` unless the block fits a model."""
        if self.means.shape != (n_states, codec.n_numbers):
            raise ValueError(f"means must have shape {(n_states, codec.n_numbers)}, not {self.means.shape}")

    def sample(self, states: IntArray, actions: IntArray, rng: np.random.Generator) -> FloatArray:
        """Draw the numbers of a row for each state of a walk, which starts afresh where the action is negative."""
        if not self.is_plain:
            from tnt_gym.model.emissions.sampling import NumberSource

            source = NumberSource(self)
            return source.read(states, actions < 0, rng.standard_normal((len(states), source.n_draws)))
        return self.means[states] + rng.standard_normal((len(states), len(self.covariance))) @ self.factors()[1].T

    def squared_distances(self, numbers: FloatArray) -> FloatArray:
        """Return the squared Mahalanobis distance of one observation's numbers from each state's mean."""
        return (np.clip((numbers - self.means) @ self.factors()[0].T, -1e100, 1e100) ** 2).sum(axis=1)

    def arrays(self) -> dict[str, Any]:
        """Return the block as named arrays, for `from_arrays`."""
        own = {name: np.asarray(value) for name, value in vars(self).items() if name != "faults" and value is not None}
        return own | {f"faults/{name}": values for name, values in self.faults.arrays().items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any]) -> Self:
        faults = {name.removeprefix("faults/"): each for name, each in arrays.items() if name.startswith("faults/")}
        return cls(**{name: each for name, each in arrays.items() if "/" not in name}, faults=Faults(**faults))

    def table(self) -> "GaussianTable":
        """Return the layout for compiled code, with the axes along which the means differ most first."""
        # A central state is the origin. The median itself may lie outside the span of the means, and add an axis.
        origin = self.means[self.squared_distances(np.median(self.means, axis=0)).argmin()]
        whitening, others = (self.factors()[0], np.zeros((0, len(origin)))) if self.is_plain else self.split_whitening()
        centres = np.clip((self.means - origin) @ whitening.T, -FARTHEST, FARTHEST)
        spreads, turn = np.linalg.svd(np.linalg.qr(centres, mode="r"))[1:]
        n_axes = int(np.count_nonzero(spreads > _SAME * math.sqrt(len(centres))))
        n_axes = n_axes if self.is_plain else len(whitening)
        if len(origin) > LEADING_AXES or n_axes < len(origin):
            whitening, centres = turn @ whitening, centres @ turn.T
        table = empty_table(len(origin), n_axes)
        make_room(table, len(centres))
        set_whitening(table, origin, whitening[:n_axes], origin, np.vstack((whitening[n_axes:], others)))
        table.scales[:] = 1.0 if self.scales is None else self.scales
        table.centres[:], table.sharpness[:], table.adapts = centres[:, :n_axes], 0.5 / table.scales, self.adapts
        table.leading[:, : len(centres)] = table.centres.T[:LEADING_AXES]
        return table

    def split_whitening(self) -> tuple[FloatArray, FloatArray]:
        """Return rows that whiten the noise: those outside the `background`, and those within it."""
        whitening, colouring = self.factors()
        if self.background is None or not len(self.background):
            return whitening, whitening[:0]
        whitening = np.linalg.qr((self.background @ colouring).T, mode="complete")[0].T @ whitening
        return whitening[len(self.background) :], whitening[: len(self.background)]

    def factors(self) -> tuple[FloatArray, FloatArray]:
        """Return the matrix that whitens the noise, and its inverse. Units of very different sizes do no harm."""
        scales = np.sqrt(np.abs(np.diag(self.covariance)))
        if scales.all():
            correlations = self.covariance / scales / scales[:, None]
            variances, axes = np.linalg.eigh(correlations)
            if variances[0] > -1e-12 and np.allclose(correlations, correlations.T):
                roots = np.sqrt(np.maximum(variances, 1e-15))
                return (axes / roots).T / scales, scales[:, None] * axes * roots
        raise ValueError("covariance must be symmetric and positive definite")


@struct
class GaussianTable(Struct):
    n_numbers: int
    n_axes: int
    adapts: bool
    typical_residual: float
    """The mean squared residual along an axis. It is 1 unless the whitening is sharper than the noise."""
    log_normaliser: float
    whitening: FloatArray = array(np.float64, 2)
    """(1 + most axes, numbers): the origin, then the axes."""
    background: FloatArray = array(np.float64, 2)
    """(1 + numbers + 3, numbers): the mean, then the `n_numbers - n_axes` other axes, upper triangular, then zeros."""
    centres: FloatArray = array(np.float32, 2)
    """(slots, most axes): the whitened means, laid out for reading one."""
    leading: FloatArray = array(np.float32, 2)
    """(leading axes, at least slots): the same, laid out for a search of all."""
    sharpness: FloatArray = array(np.float32)
    """Per slot: half the precision."""
    scales: FloatArray = array(np.float32)
    """Per slot: the factor on the variance of its noise, along the axes."""


def empty_table(n_numbers: int, most_axes: int) -> GaussianTable:
    """Return a table with no slots and no axes."""
    return GaussianTable(
        n_numbers=n_numbers,
        typical_residual=1.0,
        whitening=_aligned_zeros(1 + most_axes, n_numbers),
        background=_aligned_zeros(1 + n_numbers + 3, n_numbers),
        centres=np.zeros((0, most_axes), np.float32),
        leading=np.zeros((min(most_axes, LEADING_AXES), 0), np.float32),
    )


def _aligned_zeros(n_rows: int, width: int) -> FloatArray:
    """Start on a cache line, so that no vector load straddles two."""
    spare = np.zeros(n_rows * width + 8)
    return spare[-spare.ctypes.data % 64 // 8 :][: n_rows * width].reshape(n_rows, width)


def make_room(table: GaussianTable, n_slots: int) -> None:
    """Lengthen the table to this many slots."""
    table.centres, table.sharpness = extended(table.centres, n_slots), extended(table.sharpness, n_slots)
    table.scales = extended(table.scales, n_slots, fill=1.0)
    table.leading = extended(table.leading, n_slots | 16, axis=1)  # keeps the rows off one cache set


def set_whitening(
    table: GaussianTable, origin: FloatArray, axes: FloatArray, mean: FloatArray, others: FloatArray
) -> None:
    """Set the axes (rows) along which states differ, and the background. The centres must follow."""
    if np.tril(others, -1).any():
        others = np.asarray(np.linalg.qr(others, mode="r"))  # a turn that halves the work of each step
    table.n_axes, table.whitening[:], table.background[:] = len(axes), 0.0, 0.0
    table.whitening[0], table.whitening[1 : 1 + len(axes)] = origin, axes
    table.background[0], table.background[1 : 1 + len(others)] = mean, others
    volume = float(np.linalg.slogdet(np.vstack((axes, others)))[1])
    table.log_normaliser = 0.5 * len(origin) * math.log(2 * math.pi) - (volume if math.isfinite(volume) else 0.0)


def axes_of(table: GaussianTable) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Return what `set_whitening` was given."""
    axes, others = table.whitening[1 : 1 + table.n_axes], table.background[1 : 1 + table.n_numbers - table.n_axes]
    return table.whitening[0], axes, table.background[0], others


def whitened(table: GaussianTable, numbers: FloatArray) -> FloatArray:
    """Return the coordinates (count, axes) of rows of numbers. No BLAS threads wake."""
    origin, axes, _, _ = axes_of(table)
    return np.clip(np.einsum("af,nf->na", axes, numbers - origin), -FARTHEST, FARTHEST)


def block_of(table: GaussianTable, slots: IntArray, means: FloatArray, faults: Faults) -> Gaussian:
    """Return the noise of some slots, unsharpened, around these means less any differences in the background."""
    _, axes, mean, others = axes_of(table)
    axes = no_finer_than(axes / math.sqrt(table.typical_residual), faults.rounding)
    colouring = np.linalg.inv(np.vstack((axes, others)))
    means = means - (means - mean) @ others.T @ colouring[:, len(axes) :].T
    scales = np.maximum(table.scales[slots], rounding_share(axes, faults.rounding))
    block = Gaussian(means, colouring @ colouring.T, table.adapts, scales if np.ptp(scales) else None, faults, others)
    return replace(block, background=None) if block.is_plain or not len(others) else block


@inline(fastmath=FAST)
def whiten(table: GaussianTable, numbers: FloatArray, weight: float, coordinates: FloatArray) -> None:
    """Fill `coordinates` with those of `weight * numbers`."""
    for axis in range(table.n_axes):
        total = 0.0
        for feature in range(table.n_numbers):
            total += table.whitening[1 + axis, feature] * (weight * numbers[feature] - table.whitening[0, feature])
        coordinates[axis] = min(max(total, -FARTHEST), FARTHEST)


@inline(fastmath=FAST)
def squared_distance(table: GaussianTable, slot: int, coordinates: FloatArray) -> np.float32:
    """Return the squared distance from a state's mean, in units of the noise."""
    total = np.float32(0.0)
    for axis in range(table.n_axes):
        gap = table.centres[np.uint64(slot), axis] - coordinates[axis]
        total += gap * gap
    return total


@inline(fastmath=FAST)
def nll(table: GaussianTable, slot: int, coordinates: FloatArray, precision: float) -> float:
    """Return the part of the negative log-likelihood that depends on the state. `precision` scales the noise's."""
    return precision * table.sharpness[slot] * squared_distance(table, slot, coordinates)


@inline(fastmath=FAST)
def shared_nll(table: GaussianTable, numbers: FloatArray, precision: float) -> float:
    """Return the rest of it: the normaliser, and the background."""
    total, others = table.log_normaliser, table.background
    for axis in range(0, table.n_numbers - table.n_axes, 4):  # four at a time share their loads and their loop
        a = b = c = d = 0.0
        for feature in range(np.uint64(axis & ~15), np.uint64(table.n_numbers)):
            offset = numbers[feature] - others[0, feature]
            a, b = a + others[axis + 1, feature] * offset, b + others[axis + 2, feature] * offset
            c, d = c + others[axis + 3, feature] * offset, d + others[axis + 4, feature] * offset
        total += 0.5 * min(a * a + b * b + c * c + d * d, FARTHEST**2)
    return total if precision == 1.0 else total - 0.5 * table.n_axes * math.log(precision)


@inline(fastmath=FAST)
def bound_all(table: GaussianTable, coordinates: FloatArray, precision: float, nlls: FloatArray) -> None:
    """Fill `nlls` with `nll` for as many slots, less the part of any axes past the leading ones."""
    leading, n_axes = table.leading, min(table.n_axes, LEADING_AXES)
    for slot in range(len(nlls)):
        nlls[slot] = 0.0
    for axis in range(0, n_axes - 3, 4):  # four at a time spares most loads and stores of `nlls`
        w, x, y, z = coordinates[axis], coordinates[axis + 1], coordinates[axis + 2], coordinates[axis + 3]
        for slot in range(len(nlls)):
            a, b = leading[axis, slot] - w, leading[axis + 1, slot] - x
            c, d = leading[axis + 2, slot] - y, leading[axis + 3, slot] - z
            nlls[slot] += a * a + b * b + c * c + d * d
    for axis in range(n_axes & ~3, n_axes):
        value = coordinates[axis]
        for slot in range(len(nlls)):
            gap = leading[axis, slot] - value
            nlls[slot] += gap * gap
    for slot in range(len(nlls)):
        nlls[slot] *= table.sharpness[slot] * np.float32(precision)


@inline
def place(table: GaussianTable, slot: int, coordinates: FloatArray, n_samples: float) -> float:
    """Set a state's mean, known from so many samples. Its next observation has 1 + 1/n times the variance of the noise.

    Return what that adds to its negative log-likelihood.
    """
    for axis in range(table.n_axes):
        table.centres[slot, axis] = coordinates[axis]
    for axis in range(min(table.n_axes, LEADING_AXES)):
        table.leading[axis, slot] = coordinates[axis]
    variance = table.scales[slot] * (1.0 + 1.0 / n_samples)
    table.sharpness[slot] = 0.5 / variance
    return 0.5 * table.n_axes * math.log(variance)


@inline
def scale_nll(table: GaussianTable, slot: int) -> float:
    """Return what a state's scale adds to the negative log-likelihood of a typical observation of its own."""
    return 0.0 if table.scales[slot] == 1.0 else 0.5 * table.n_axes * math.log(table.scales[slot])


@inline
def centre_of(table: GaussianTable, slot: int) -> FloatArray:
    """Return a view of a state's whitened mean."""
    return table.centres[slot]


@inline(fastmath=FAST)
def residual(table: GaussianTable, slot: int, coordinates: FloatArray) -> float:
    """Return the squared distance from a state's mean, in units of that state's own variance."""
    return 2.0 * table.sharpness[slot] * squared_distance(table, slot, coordinates)
