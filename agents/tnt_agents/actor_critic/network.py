"""One layered network for the actor and its critics: a sparse first layer, dense layers above, in single precision.

The step kernels of the rules turn numba's reference counts off (`IN_PLACE`), which would cost a fifth of their time.
The kernels here return views, so they turn them on again.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tnt_gym._compiled.kernels import ALLOCATING, kernel
from tnt_gym.arrays import FloatArray, IntArray

FAST = {"reassoc", "contract", "arcp", "nsz"}
"""The liberties that let loops use vector instructions. NaN and infinity keep their meaning."""
END = -1
"""Ends a row of input ids that is shorter than its array."""


class Network(NamedTuple):
    """Weights, and room for one batch to pass through them.

    Layer l is a matrix (sizes[l] + 1, sizes[l + 1]) at starts[l] in `weights`, whose last row is the bias. A squashed
    layer gives y = g·tanh(g·x) and any other y = g·x, where g is its gain; g = 1/2 is the logistic function less 1/2.
    """

    weights: FloatArray
    gradient: FloatArray
    layout: IntArray
    """A row per layer: start, inputs, units, squashed."""
    gains: FloatArray
    signals: FloatArray
    """Shape (2, layers, room): each layer's activations, and the loss's derivative by them."""


def build(layers: Sequence[FloatArray], gains: list[float], squashed: list[bool], batch: int) -> Network:
    """Return a network with these layers and room for `batch` rows."""
    starts = np.cumsum([0] + [matrix.size for matrix in layers])
    layout = [(s, len(m) - 1, m.shape[1], flag) for s, m, flag in zip(starts, layers, squashed, strict=False)]
    weights = np.concatenate([matrix.ravel() for matrix in layers], dtype=np.float32)
    return _with_room(weights, np.array(layout, np.int64), np.array(gains, np.float32), batch)


def shapes(sizes: list[int]) -> list[tuple[int, int]]:
    """Return the shape of each layer's matrix, given the sizes from the input to the output."""
    return [(inputs + 1, units) for inputs, units in pairwise(sizes)]


def matrices(network: Network, flat: FloatArray) -> list[FloatArray]:
    """Return views, one per layer, of an array that is laid out like the weights."""
    return [flat[start : start + (n + 1) * m].reshape(n + 1, m) for start, n, m, _ in network.layout]


def add_output(network: Network, flat: FloatArray) -> FloatArray:
    """Return an array that is laid out like the weights, with zeros for one more output."""
    last = np.pad(matrices(network, flat)[-1], ((0, 0), (0, 1)))
    return np.concatenate([flat[: network.layout[-1, 0]], last.ravel()])


def with_one_more_output(network: Network, batch: int) -> Network:
    """Return the network with a new last output, whose weights are zero."""
    weights, layout = add_output(network, network.weights), network.layout.copy()
    layout[-1, 2] += 1
    return _with_room(weights, layout, network.gains, batch)


def _with_room(weights: FloatArray, layout: IntArray, gains: FloatArray, batch: int) -> Network:
    signals = np.zeros((2, len(layout), batch * layout[:, 2].max()), np.float32)
    return Network(weights, np.zeros_like(weights), layout, gains, signals)


@kernel(fastmath=FAST, inline="always")
def tanh(x: Any) -> Any:
    """Lambert's continued fraction, cut where it is within 1e-5 everywhere; unlike the C library's, it vectorises."""
    x = min(max(x, np.float32(-6.297)), np.float32(6.297))
    s = x * x
    above = (((s + np.float32(990)) * s + np.float32(135135)) * s + np.float32(4729725)) * s + np.float32(34459425)
    below = (((np.float32(45) * s + np.float32(13860)) * s + np.float32(945945)) * s + np.float32(16216200)) * s
    return x * above / (below + np.float32(34459425))


@kernel(inline="always")
def table(flat: FloatArray, start: int, rows: int, columns: int) -> FloatArray:
    """View part of a flat array as a matrix."""
    return flat[start : start + rows * columns].reshape((rows, columns))


@kernel(fastmath=FAST, **ALLOCATING)
def forward(network: Network, ids: IntArray, values: FloatArray, n: int) -> FloatArray:
    """Pass the first `n` sparse rows through the network, and return a view of the outputs."""
    weights, _, layout, gains, signals = network
    below = table(signals[0, 0], 0, n, layout[0, 2])
    for layer in range(len(layout)):
        start, inputs, units = layout[layer, 0], layout[layer, 1], layout[layer, 2]
        matrix = table(weights, start, inputs + 1, units)
        flat = signals[0, layer]
        sums = table(flat, 0, n, units)
        if layer == 0:
            for i in range(n * units):
                flat[i] = 0
            for row in range(n):
                for k in range(ids.shape[1]):
                    source, value = ids[row, k], values[row, k]
                    if source == END:
                        break
                    for unit in range(units):
                        sums[row, unit] += value * matrix[source, unit]
        else:
            np.dot(below, matrix[:inputs], sums)
        gain = gains[layer]
        for row in range(n):
            for unit in range(units):
                sums[row, unit] = gain * (sums[row, unit] + matrix[inputs, unit])
        if layout[layer, 3]:
            for i in range(n * units):
                flat[i] = gain * tanh(flat[i])
        below = sums
    return below


@kernel(**ALLOCATING)
def clear_errors(network: Network, n: int) -> FloatArray:
    """Return a zeroed view in which to write the loss's derivative by the first `n` rows of outputs."""
    flat, units = network.signals[1, -1], network.layout[-1, 2]
    for i in range(n * units):
        flat[i] = 0
    return table(flat, 0, n, units)


@kernel(fastmath=FAST, **ALLOCATING)
def backward(network: Network, ids: IntArray, values: FloatArray, n: int) -> None:
    """Turn the errors of the first `n` rows of the last `forward` into the gradient, which must be zero before."""
    weights, gradient, layout, gains, signals = network
    for layer in range(len(layout) - 1, -1, -1):
        start, inputs, units = layout[layer, 0], layout[layer, 1], layout[layer, 2]
        activations, flat, gain = signals[0, layer], signals[1, layer], gains[layer]
        if layout[layer, 3]:
            for i in range(n * units):
                flat[i] *= gain * gain - activations[i] * activations[i]
        else:
            for i in range(n * units):
                flat[i] *= gain
        errors = table(flat, 0, n, units)
        slopes = table(gradient, start, inputs + 1, units)
        for row in range(n):
            for unit in range(units):
                slopes[inputs, unit] += errors[row, unit]
        if layer == 0:
            for row in range(n):
                for k in range(ids.shape[1]):
                    source, value = ids[row, k], values[row, k]
                    if source == END:
                        break
                    for unit in range(units):
                        slopes[source, unit] += value * errors[row, unit]
        else:
            np.dot(table(signals[0, layer - 1], 0, n, inputs).T, errors, slopes[:inputs])
            np.dot(errors, table(weights, start, inputs, units).T, table(signals[1, layer - 1], 0, n, inputs))
