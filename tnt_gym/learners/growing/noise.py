"""Estimate the noise from the labelled tape: the lens that whitens numbers, and the chance of a wrong symbol."""

import numpy as np

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.compiling import kernel
from tnt_gym.learners.growing.network import FAST, Network
from tnt_gym.learners.growing.tape import Tape

FEW_AXES = 4
"""Up to this many independent numbers are all kept. Of more, only the axes that carry signal are."""


def recent_places(tape: Tape) -> IntArray:
    """Return the places of the latest steps: enough for a covariance, few enough to be quick."""
    now, width = int(tape.clock[0]["now"]), tape.rows.shape[1]
    return np.arange(max(now - min(len(tape.steps), 8192 if width <= 64 else 4096), 0), now) & (len(tape.steps) - 1)


def fit_lens(net: Network, tape: Tape) -> None:
    """Set the axes along which the noise around the nodes has unit variance.

    Half the covariance of successive differences bounds the noise from above. It serves as the prior, and as the
    whole estimate before there are nodes. Every step is equivariant under affine maps of the observations.
    """
    header = net.header[0]
    places = recent_places(tape)
    n_numbers = int(header["n_numbers"])
    numbers, steps = tape.rows[places, :n_numbers], tape.steps[places]
    live = np.flatnonzero(net.nodes["live"][: header["n_slots"]])
    visits = net.nodes["visits"]
    means = net.sums[live] / visits[live, None]
    origin = np.median(numbers[:: 1 + len(numbers) // 64], axis=0)
    gaps = np.where(steps["back"] > 0, steps["back"], 1)
    later = np.flatnonzero(np.arange(len(places)) >= gaps)[-2048:]
    differences = numbers[later] - numbers[later - gaps[later]]
    units = _units(differences, means - origin)
    varying = np.flatnonzero(units > 0.0)
    net.lens[:], header["n_axes"] = 0.0, 0
    if not len(varying):
        return

    def scatter(values: FloatArray, weights: FloatArray, limit: float) -> FloatArray:
        return _scatter(np.ascontiguousarray(np.clip(values[:, varying] / units[varying], -limit, limit)), weights)

    bound = scatter(differences, np.full(len(later), 0.5 / max(len(later), 1)), 1e3)
    shared = np.flatnonzero((steps["slot"] >= 0) & (visits[steps["slot"]] > 1.0))
    slots = steps["slot"][shared]
    residuals = numbers[shared] - net.sums[slots] / visits[slots, None]
    prior_weight = len(varying) + header["p"][17]
    noise = scatter(residuals, visits[slots] / (visits[slots] - 1.0), 1e3) + prior_weight * bound
    noise /= len(shared) + prior_weight
    shares = visits[live] / max(header["visits"], 1.0)
    signal = scatter(means - origin, shares, 1e4)
    middle = shares @ np.clip((means - origin)[:, varying] / units[varying], -1e4, 1e4)
    signal -= np.outer(middle, middle)

    variances, axes = np.linalg.eigh(noise + 1e-9 * signal)
    keep = variances > 1e-12 * variances[-1]
    axes = axes[:, keep] / np.sqrt(variances[keep])
    if axes.shape[1] > FEW_AXES:
        chance = (np.sqrt(len(live)) + np.sqrt(axes.shape[1])) ** 2 / max(header["visits"], 1.0)
        axes = axes @ _signal_axes(axes.T @ signal @ axes, axes.T @ bound @ axes, chance, len(later))
    axes = axes[:, : len(net.lens) - 1]
    header["n_axes"] = axes.shape[1]
    net.lens[0], net.lens[1 : 1 + axes.shape[1], varying] = origin, axes.T / units[varying]


def _units(differences: FloatArray, offsets: FloatArray) -> FloatArray:
    """Return the size of each number's typical change, unmoved by outliers; 0 for a number that never varied."""
    units = np.abs(offsets).max(axis=0, initial=0.0) * 1e-9
    sizes = np.abs(differences)
    changing = np.flatnonzero(sizes.any(axis=0))
    if len(changing):
        sizes = np.sort(sizes[:, changing], axis=0)
        units[changing] = sizes[-1 - np.count_nonzero(sizes, axis=0) // 16, np.arange(len(changing))]
    return units


def _signal_axes(signal: FloatArray, bound: FloatArray, chance: float, n_differences: int) -> FloatArray:
    """Return the whitened axes along which nodes differ more than by chance, then those that change slowly."""
    ratios, axes = np.linalg.eigh(signal)
    distinct = ratios > 2.0 * chance + 0.25
    chosen, rest = axes[:, distinct][:, ::-1], axes[:, ~distinct]
    rest = rest / np.sqrt(1.0 + np.maximum(ratios[~distinct], 0.0))
    speeds, turns = np.linalg.eigh(rest.T @ bound @ rest)
    slow = np.count_nonzero(speeds < 0.8 - 2.5 * np.sqrt(len(signal) / max(n_differences, 1)))
    extra = np.linalg.qr(rest @ turns[:, : max(slow, 2 - chosen.shape[1])])[0]
    return np.hstack((chosen, extra))


@kernel(fastmath=FAST)
def _scatter(values: FloatArray, weights: FloatArray) -> FloatArray:
    """Return Σₙ weights[n] · values[n] values[n]ᵀ, without waking the threads of a BLAS."""
    width = values.shape[1]
    total = np.zeros((width, width))
    for n in range(len(values)):
        for i in range(width):
            scaled = weights[n] * values[n, i]
            for j in range(width):
                total[i, j] += scaled * values[n, j]
    return total


def fit_penalties(net: Network, tape: Tape, symbol_sizes: IntArray, least: float) -> float:
    """Set the penalties from the share of symbols that differ from their node's, or `least`. Return that share."""
    places = recent_places(tape)
    slots = tape.steps["slot"][places]
    places, slots = places[slots >= 0], slots[slots >= 0]
    n_symbols = len(symbol_sizes)
    wrong = (net.looks[-n_symbols:, slots].T != tape.rows[places, -n_symbols:]).sum(axis=0) / max(len(places), 1)
    others = np.maximum(symbol_sizes - 1.0, 1.0)
    share = np.minimum(net.header[0]["p"][23] * wrong, 0.01 + tape.clock[0]["now"] / 100_000)
    share = np.maximum(share, max(least, 0.05 / (tape.clock[0]["now"] + 100.0)))
    share = np.minimum(share, 0.75 * others / (others + 1.0))
    net.penalties[:] = np.log((1.0 - share) * others / share)
    return float(wrong.mean())
