"""The likelihood of a point that the plain tables cannot judge, because it lacks values or may hold outliers.

A missing value is summed out. In whitened coordinates a missing number is a direction in which the point may lie
anywhere, so the gap to a state's mean is measured across those directions. An error code is a missing number
with a likelihood of its own. `tables` declares these kernels.
"""

import math

from tnt_gym._compiled.kernels import COMPACT, FAST, kernel
from tnt_gym._compiled.subroutines import inline, subroutine
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.model.emissions import categorical, frequencies, symbols
from tnt_gym.model.emissions.faults import FaultTable
from tnt_gym.model.emissions.gaussian import FARTHEST, GaussianTable
from tnt_gym.model.emissions.symbols import IMPOSSIBLE
from tnt_gym.model.emissions.tables import Emissions, Point, symbol_nll

_LOG_ROOT_2_PI = 0.5 * math.log(2 * math.pi)
_CAUCHY = math.sqrt(2 / math.pi)  # its density at 0, over that of the standard normal
_FAINT = 1e-8  # the weight of the states' axes while a missing number takes the value that suits the background


@kernel(**COMPACT, fastmath=FAST)
def read_irregular(emissions: Emissions, row: FloatArray, point: Point) -> None:
    """Finish a point that `to_point` has begun."""
    table, point.shared, point.lacks_symbols = emissions.symbols, 0.0, False
    for factor in range(len(point.symbols)):
        if math.isnan(point.symbols[factor]):
            point.lacks_symbols = True
        elif not emissions.categorical.in_use:
            point.shared += math.log1p((table.sizes[factor] - 1) * math.exp(-table.log_odds[factor]))
    _read_codes(emissions.faults, row, point)
    _read_numbers(emissions.gaussian, point.numbers, point)
    point.partial, point.innovation = point.lacks_symbols or point.n_unseen > 0, 1.0
    point.irregular = point.partial or len(emissions.faults.outliers) > 0
    if len(emissions.faults.outliers):
        _prepare_outliers(emissions.faults, point, emissions.gaussian.n_axes)


@inline(fastmath=FAST)
def _read_codes(faults: FaultTable, row: FloatArray, point: Point) -> None:
    codes = faults.codes
    for feature in range(len(point.numbers)):
        point.numbers[feature], left = row[feature], 1.0
        for k in range(len(codes)):
            if codes[k, 0] == feature and codes[k, 1] <= point.numbers[feature] <= codes[k, 2]:
                width = codes[k, 2] - codes[k, 1]
                point.numbers[feature] = math.nan
                point.shared -= math.log(codes[k, 3] / width if width > 0.0 else codes[k, 3])
            left -= codes[k, 3] if codes[k, 0] == feature else 0.0
        if left < 1.0 and not math.isnan(point.numbers[feature]):
            point.shared -= math.log(left)


@inline(fastmath=FAST)
def _prepare_outliers(faults: FaultTable, point: Point, n_axes: int) -> None:
    """Fill `point.wild`, whose last row is for no outlier. One in a number that is missing would not show."""
    width, wild, half = len(point.numbers), point.wild, 0.5 * (1.0 + point.rank)
    wild[width + 1, 0] = 1.0 - faults.outliers[width]
    for feature in range(width):
        length = 0.0
        for axis in range(n_axes if faults.outliers[feature] > 0.0 and point.n_unseen < width else 0):
            length += faults.directions[feature, axis] ** 2
        for k in range(point.n_unseen if length > 0.0 else 0):
            along = 0.0
            for axis in range(n_axes):
                along += point.unseen[k, axis] * faults.directions[feature, axis]
            length -= along * along
        chance = faults.outliers[feature] if length > 1e-6 and not math.isnan(point.numbers[feature]) else 0.0
        wild[feature, 0], wild[feature, 1] = chance * _CAUCHY / faults.widths[0], 1.0 / max(length, 1e-6)
        wild[width + 1, 0] -= chance
    constant = math.lgamma(half) - half * math.log(math.pi) + point.rank * (_LOG_ROOT_2_PI - math.log(faults.widths[1]))
    wild[width, 0] = faults.outliers[width] * math.exp(constant)


@inline(fastmath=FAST)
def _read_numbers(table: GaussianTable, row: FloatArray, point: Point) -> None:
    """List the directions of the missing numbers, and after them the point, along the axes and then the background."""
    width, n_axes, vectors, n_unseen = table.n_numbers, table.n_axes, point.unseen, 0
    for feature in range(width):
        n_unseen += math.isnan(row[feature])
    point.n_unseen, point.rank = n_unseen, 0.0
    if n_unseen == width:
        for axis in range(n_axes):
            point.coordinates[axis] = 0.0
        return
    for axis in range(width):
        matrix, place = (table.whitening, 1 + axis) if axis < n_axes else (table.background, 1 + axis - n_axes)
        total, k = 0.0, 0
        for feature in range(width):
            if math.isnan(row[feature]):
                vectors[k, axis] = matrix[place, feature]
                total += matrix[place, feature] * (table.whitening[0, feature] - matrix[0, feature])
                k += 1
            else:
                total += matrix[place, feature] * (row[feature] - matrix[0, feature])
        vectors[n_unseen, axis] = min(max(total, -FARTHEST), FARTHEST)
    point.shared += table.log_normaliser - n_unseen * _LOG_ROOT_2_PI
    if n_axes < width:
        point.shared += _orthonormalise(vectors, n_unseen, n_unseen + 1, n_axes, _FAINT)
    point.shared += _orthonormalise(vectors, n_unseen, n_unseen, n_axes, 1.0)
    point.rank = n_axes
    for k in range(n_unseen):
        for axis in range(n_axes):
            point.rank -= vectors[k, axis] ** 2
    for axis in range(n_axes):
        point.coordinates[axis] = min(max(vectors[n_unseen, axis], -FARTHEST), FARTHEST)
    for axis in range(n_axes, width):
        point.shared += 0.5 * vectors[n_unseen, axis] ** 2


@inline(fastmath=FAST)
def _product(vectors: FloatArray, first: int, second: int, n_axes: int, weight: float) -> float:
    along = across = 0.0
    for axis in range(n_axes):
        along += vectors[first, axis] * vectors[second, axis]
    for axis in range(n_axes, vectors.shape[1]):
        across += vectors[first, axis] * vectors[second, axis]
    return weight * along + across


@subroutine(fastmath=FAST)
def _orthonormalise(vectors: FloatArray, count: int, n_swept: int, n_axes: int, weight: float) -> float:
    """Gram and Schmidt's process on so many rows, with a `weight` on the first axes. Return the log of their volume.

    The rows after them, up to `n_swept`, lose their parts along them.
    """
    volume = 0.0
    for k in range(count):
        length = math.sqrt(max(_product(vectors, k, k, n_axes, weight), 1e-300))
        volume += math.log(length)
        for axis in range(vectors.shape[1]):
            vectors[k, axis] /= length
        for later in range(k + 1, n_swept):
            along = _product(vectors, k, later, n_axes, weight)
            for axis in range(vectors.shape[1]):
                vectors[later, axis] -= along * vectors[k, axis]
    return volume


@inline(fastmath=FAST)
def _offset(table: GaussianTable, slot: int, point: Point, stretch: float, axis: int) -> float:
    return stretch * (1.0 * point.coordinates[axis] - table.centres[slot, axis]) - point.shift[axis]


@subroutine(fastmath=FAST)
def _gap(table: GaussianTable, slot: int, point: Point, stretch: float) -> float:
    """Fill `point.gap` with the expected residual at a state, given the numbers seen. Return their squared distance."""
    gap, total, seen = point.gap, 0.0, point.n_unseen < table.n_numbers
    for axis in range(table.n_axes):
        gap[axis] = _offset(table, slot, point, stretch, axis) if seen else 0.0
    for k in range(point.n_unseen if seen else 0):
        along = 0.0
        for axis in range(table.n_axes):
            along += point.unseen[k, axis] * _offset(table, slot, point, stretch, axis)
        for axis in range(table.n_axes):
            gap[axis] -= along * point.unseen[k, axis]
    for axis in range(table.n_axes):
        total += gap[axis] * _offset(table, slot, point, stretch, axis)
    return max(total, 0.0)


@inline(fastmath=FAST)
def _mixture_nll(faults: FaultTable, point: Point, n_axes: int, squares: float, precision: float) -> float:
    """Return the nll of `point.gap`, whose length is the root of `squares` at this `precision`, among outliers."""
    width, wild = len(point.numbers), point.wild
    plain = wild[width + 1, 0] * math.exp(-0.5 * squares) if squares < 1000.0 else 0.0
    base, whole = 1.0 + squares / faults.widths[1] ** 2, 0.0
    if point.rank == 2.0:
        whole = wild[width, 0] / (base * math.sqrt(base))
    else:
        whole = wild[width, 0] * math.exp(-0.5 * (1.0 + point.rank) * math.log(base))
    outlying, likeliest, point.suspect = whole, whole, -1
    for feature in range(width):
        if wild[feature, 0] > 0.0:
            along = 0.0
            for axis in range(n_axes):
                along += faults.directions[feature, axis] * point.gap[axis]
            along = min(along * along * wild[feature, 1] * precision, squares)
            if squares - along < 60.0:
                single = wild[feature, 0] * math.exp(0.5 * (along - squares)) / (1.0 + along / faults.widths[0] ** 2)
                outlying += single
                if single > likeliest:
                    likeliest, point.suspect = single, feature
    point.outlying = (outlying + 1e-300) / (plain + outlying + 1e-300)
    return -math.log(plain + outlying + 1e-300)


@inline
def _agrees(sizes: IntArray, seen: FloatArray, symbol: int) -> bool:
    """Tell whether a whole symbol has the digits that were seen."""
    for factor in range(len(seen) - 1, -1, -1):
        if symbols.differ(seen[factor], symbol % sizes[factor]):
            return False
        symbol //= sizes[factor]
    return True


@inline
def _symbol_nll(emissions: Emissions, slot: int, point: Point, held_out: float) -> float:
    listed, counted, chance = emissions.categorical, emissions.frequencies, 0.0
    if listed.in_use:
        if not point.lacks_symbols:
            return categorical.nll(listed, slot, point.symbol, point.first_row)
        for entry in range(listed.bounds[point.first_row + slot], listed.bounds[point.first_row + slot + 1]):
            agrees = _agrees(listed.sizes, point.symbols, listed.symbols[entry])
            chance += math.exp(-listed.nlls[entry]) if agrees else 0.0
    elif not point.lacks_symbols:
        return symbol_nll(emissions, slot, point, held_out)
    elif frequencies.covers(counted, slot, 0.0):  # it was never counted, so nothing is held out
        for symbol in range(counted.counts.shape[2] - 1):
            if _agrees(emissions.symbols.sizes, point.symbols, symbol):
                chance += math.exp(-frequencies.nll(counted, slot, symbol, point.action, 0.0))
    else:
        return symbols.nll(emissions.symbols, slot, point.symbols)
    return max(-math.log(chance), 0.0) if chance > 0.0 else IMPOSSIBLE


@kernel(**COMPACT, fastmath=FAST)
def irregular_nll(emissions: Emissions, slot: int, point: Point, precision: float, n_samples: float) -> float:
    """Return the nll of a point in a state, and leave its squared residual in `point.squares`.

    A positive `n_samples` leaves the point out of the state, whose mean then rests on so many others.
    """
    table = emissions.gaussian
    if emissions.offsets[slot] >= 0.5 * IMPOSSIBLE:
        return IMPOSSIBLE
    scale, stretch = 1.0 * table.scales[slot], 1.0 + 1.0 / n_samples if n_samples > 0.0 else 1.0
    variance = scale * stretch if n_samples > 0.0 or not table.n_axes else 0.5 / table.sharpness[slot]
    variance -= scale * (1.0 - point.innovation)
    squares, point.outlying = _gap(table, slot, point, stretch) * precision / variance, 0.0
    nll = 0.5 * squares
    if len(emissions.faults.outliers):
        nll = _mixture_nll(emissions.faults, point, table.n_axes, squares, precision / variance)
    point.squares = ((1.0 - point.outlying) * (squares - point.rank) + table.n_axes) / precision
    nll += 0.5 * point.rank * math.log(variance)
    return nll + _symbol_nll(emissions, slot, point, 1.0 * (n_samples > 0.0))


@kernel(**COMPACT, fastmath=FAST)
def complete_point(emissions: Emissions, slot: int, point: Point) -> None:
    """Fill in the coordinates and symbols that a point lacks, as a state would expect them; with zeros if it is -1."""
    table = emissions.gaussian
    if slot >= 0:
        _gap(table, slot, point, 1.0)
        for axis in range(table.n_axes):
            point.coordinates[axis] = table.centres[slot, axis] + point.gap[axis]
    for factor in range(len(point.symbols)):
        if math.isnan(point.symbols[factor]):
            point.symbols[factor] = symbols.symbol_of(emissions.symbols, slot, factor) if slot >= 0 else 0.0
