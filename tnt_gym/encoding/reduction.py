"""Fixed linear maps from many numbers to few. `expand` is the pseudo-inverse of `reduce`.

`reduce` takes flat values, and fills the columns from `first` on of flat `rows` that are `width` wide.

Saved models hold reduced numbers, so these maps are part of the file format.
"""

from math import prod

import numpy as np
from numba import float64, int64

from tnt_gym._compiled.kernels import EACH_STEP, entry_by_dtype, entry_point, kernel
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.encoding.writing import ROWS

IMAGE_NUMBERS = 64
_MAX_SIDE = 16_384


class Segments:
    """The mean and the slope of each of `width // 2` runs of a long vector.

    The slope tells where in its run a lone feature lies, which the mean alone would lose.
    """

    def __init__(self, size: int, width: int) -> None:
        count = min(width, size) // 2
        self.width = 2 * count
        edges = np.arange(count + 1) * size // count
        self._lengths = np.diff(edges)
        self._ramp = np.concatenate([np.linspace(-1, 1, length) for length in self._lengths])
        self._ramp_norms = np.add.reduceat(self._ramp**2, edges[:-1])

    def interpolate(self, values: FloatArray) -> None:
        """Fill in the missing values of each run that has others."""
        for row in values.reshape(-1, len(self._ramp)):
            blank = np.logical_and.reduceat(np.isnan(row), np.cumsum(self._lengths) - self._lengths)
            _interpolate(row)
            row[blank.repeat(self._lengths)] = np.nan

    def reduce(self, values: FloatArray, rows: FloatArray, first: int, width: int) -> None:
        _compiled_segments()(values, self._ramp, self._lengths, rows, first, width)

    def expand(self, rows: FloatArray) -> FloatArray:
        means, moments = rows[..., : self.width // 2], rows[..., self.width // 2 :]
        slopes = moments * self._lengths / self._ramp_norms
        return np.repeat(means, self._lengths, axis=-1) + np.repeat(slopes, self._lengths, axis=-1) * self._ramp


@kernel(**EACH_STEP, fastmath={"reassoc"})
def _means_and_moments(
    values: FloatArray, ramp: FloatArray, lengths: IntArray, rows: FloatArray, first: int, width: int
) -> None:
    """Fill each row with the mean of every run, and then with the mean of its values times the ramp."""
    for n in range(len(rows) // width):
        own, weights, row = values[n * len(ramp) :], ramp, rows[n * width + first :]
        for run, length in enumerate(lengths):
            total = moment = 0.0
            for place in range(length):
                total += own[place]
                moment += own[place] * weights[place]
            row[run], row[len(lengths) + run] = total / length, moment / length
            own, weights = own[length:], weights[length:]


_compiled_segments = entry_point(_means_and_moments, float64[::1], float64[::1], int64[::1], *ROWS)


class Cosines:
    """The lowest spatial frequencies of each channel of an image (its two-dimensional cosine transform, cut short).

    Unlike the means of blocks, they change whenever a small object moves.
    """

    def __init__(self, layout: tuple[int, int, int, int], width: int) -> None:
        self._layout = before, rows, columns, after = layout
        per_channel = min(width, IMAGE_NUMBERS) // (before * after)
        down = min(rows, int(per_channel**0.5))
        across = min(columns, per_channel // down)
        self._down, self._across = _cosines(down, rows), _cosines(across, columns)
        self.width = before * down * across * after
        self.tables = self._down, self._across, np.zeros(columns * after)
        """For `checking_transform`. The last is working memory, which threads can share as the kernel keeps the GIL."""

    def interpolate(self, values: FloatArray) -> None:
        """Fill in the missing pixels of each channel that has others, along its rows."""
        _, rows, columns, after = self._layout
        for frame in values.reshape(-1, rows * columns, after):
            for channel in frame.T:
                _interpolate(channel)

    def reduce(self, values: FloatArray, rows: FloatArray, first: int, width: int) -> None:
        _compiled_transform()(values, *self.tables, rows, first, width)

    def expand(self, rows: FloatArray) -> FloatArray:
        _, _, columns, after = self._layout
        strips = _inverse(self._across) @ rows.reshape(-1, len(self._across), after)
        images = _inverse(self._down) @ strips.reshape(-1, len(self._down), columns * after)
        return images.reshape(len(rows), prod(self._layout))


@kernel(**EACH_STEP, fastmath={"contract"})
def _transform(
    pixels: FloatArray,
    down: FloatArray,
    across: FloatArray,
    strip: FloatArray,
    rows: FloatArray,
    first: int,
    width: int,
) -> bool:
    """row[k, i, j, c] = Σ down[i, y] · across[j, x] · pixels[k, y, x, c], for frames k. Tell whether all are finite."""
    height, channels, n_rows = down.shape[1], len(strip) // across.shape[1], len(rows) // width
    finite, n_frames = True, len(pixels) // (n_rows * height * len(strip))
    for frame in range(n_rows * n_frames):
        done = frame // n_frames * width + first + frame % n_frames * len(down) * len(across) * channels
        for i in range(len(down)):
            for place in range(len(strip)):
                strip[place] = 0.0
            for y in range(height):
                start, weight = np.uint64((frame * height + y) * len(strip)), down[i, y]
                for place in range(len(strip)):
                    strip[place] += weight * pixels[start + np.uint64(place)]
            for j in range(len(across)):
                for channel in range(channels):
                    total = 0.0
                    for x in range(across.shape[1]):
                        total += across[j, x] * strip[np.uint64(x * channels + channel)]
                    rows[np.uint64(done)] = total
                    finite &= abs(total) < np.inf
                    done += 1
    return finite


_TABLES = float64[:, ::1], float64[:, ::1], float64[::1]
_compiled_transform = entry_point(_transform, float64[::1], *_TABLES, *ROWS)
checking_transform = entry_by_dtype(_transform, ("u1", "f4"), *_TABLES, *ROWS, layout="C")
"""For pixels of types that hold no number too large, so that a finite result proves them valid."""


def reducer(shape: tuple[int, ...], width: int) -> Segments | Cosines:
    """Choose a map from arrays of this shape to at most `width` numbers, which must be fewer than they hold."""
    if len(shape) >= 2:
        # The picture is the pair of neighbouring axes with the longest shorter side; other axes are channels or frames.
        axis = max(range(len(shape) - 1), key=lambda first: min(shape[first : first + 2]))
        before, sides, after = prod(shape[:axis]), shape[axis : axis + 2], prod(shape[axis + 2 :])
        if 5 <= min(sides) <= max(sides) <= _MAX_SIDE and 4 * before * after <= min(width, IMAGE_NUMBERS):
            return Cosines((before, sides[0], sides[1], after), width)
    return Segments(prod(shape), width)


def _interpolate(values: FloatArray) -> None:
    unseen = np.isnan(values)
    if 0 < np.count_nonzero(unseen) < len(values):
        values[unseen] = np.interp(np.flatnonzero(unseen), np.flatnonzero(~unseen), values[~unseen])


def _cosines(count: int, length: int) -> FloatArray:
    """Row k averages a signal against cos(πk(x + ½) / length). The rows are orthogonal."""
    return np.cos(np.pi * np.outer(np.arange(count), np.arange(length) + 0.5) / length) / length


def _inverse(orthogonal_rows: FloatArray) -> FloatArray:
    return orthogonal_rows.T / (orthogonal_rows**2).sum(axis=1)
