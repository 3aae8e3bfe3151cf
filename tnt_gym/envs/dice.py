"""Fast random numbers for the grid worlds: SplitMix64 (Steele, Lea and Flood 2014), seeded from a NumPy generator.

Each number depends on its place in the stream alone, so drawing them one at a time or in blocks gives the same.
"""

import math

import numpy as np

from tnt_gym._compiled.kernels import IN_PLACE, kernel
from tnt_gym._compiled.subroutines import inline, subroutine
from tnt_gym.arrays import FloatArray, IntArray

_STRIDE = np.uint64(0x9E3779B97F4A7C15)
_LAYERS = 256
_TAIL = 3.6541528853610088  # where the tail of a 256-layer ziggurat begins (Marsaglia and Tsang 2000)


def _layer_widths() -> FloatArray:
    """Cover exp(−x²/2) with layers of equal area. The lowest is widened by the area of the tail."""
    density = math.exp(-(_TAIL**2) / 2)
    area = _TAIL * density + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    widths = [area / density, _TAIL]
    while len(widths) < _LAYERS:
        density += area / widths[-1]
        widths.append(math.sqrt(-2 * math.log(density)))
    return np.array([*widths, 0.0])


_WIDTHS = _layer_widths()
_HEIGHTS = np.exp(-(_WIDTHS**2) / 2)


class Dice:
    """One stream of random numbers."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._position = rng.integers(2**64, size=1, dtype=np.uint64)

    def uniform(self, n: int) -> FloatArray:
        """Draw `n` numbers from [0, 1)."""
        draws = np.empty(n)
        _fill_uniform(self._position, draws)
        return draws

    def normal(self, n: int) -> FloatArray:
        """Draw `n` standard normal numbers."""
        draws = np.empty(n)
        _fill_normal(self._position, draws)
        return draws

    def put_back(self, n: int) -> None:
        """Undo the last `n` draws."""
        self._position -= np.array([n], np.uint64) * _STRIDE


@inline
def _mix(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def _fraction(bits: np.uint64) -> float:
    return np.int64(bits >> np.uint64(11)) * 2.0**-53


@kernel(**IN_PLACE)
def _fill_uniform(position: IntArray, draws: FloatArray) -> None:
    at = position[0]
    for i in range(len(draws)):
        at += _STRIDE
        draws[i] = _fraction(_mix(at))
    position[0] = at


@kernel(**IN_PLACE)
def _fill_normal(position: IntArray, draws: FloatArray) -> None:
    """The ziggurat method: pick a point in a layer, and keep it if it lies under the curve, as 99 % do at a glance."""
    at = position[0]
    for i in range(len(draws)):
        at += _STRIDE
        bits = _mix(at)
        while True:
            layer = bits & np.uint64(_LAYERS - 1)
            above = layer + np.uint64(1)
            x = (2 * _fraction(bits) - 1) * _WIDTHS[layer]
            if abs(x) < _WIDTHS[above]:
                break
            bits = _mix(bits + _STRIDE)
            if layer == 0:
                x = math.copysign(_tail(bits), x)
                break
            if _HEIGHTS[layer] + _fraction(bits) * (_HEIGHTS[above] - _HEIGHTS[layer]) < math.exp(-x * x / 2):
                break
            bits = _mix(bits + _STRIDE)
        draws[i] = x
    position[0] = at


@subroutine
def _tail(bits: np.uint64) -> float:
    while True:
        x = -math.log(1 - _fraction(bits)) / _TAIL
        bits = _mix(bits + _STRIDE)
        if x * x < -2 * math.log(1 - _fraction(bits)):
            return _TAIL + x
        bits = _mix(bits + _STRIDE)
