"""The tables of all blocks together. The set is closed, since compiled code has no cheap dispatch.

An *nll* is a negative log-likelihood, less the part that all states share (`shared_nll`).
"""

import math

import numpy as np
from numba import float64, int64, void

from tnt_gym._compiled.deferred import Deferred
from tnt_gym._compiled.kernels import FAST
from tnt_gym._compiled.structs import Struct, array, struct
from tnt_gym._compiled.subroutines import inline, subroutine
from tnt_gym.arrays import FloatArray, extended
from tnt_gym.model.emissions import categorical, frequencies, gaussian, symbols
from tnt_gym.model.emissions.categorical import CategoricalTable
from tnt_gym.model.emissions.faults import FaultTable
from tnt_gym.model.emissions.frequencies import FrequencyTable
from tnt_gym.model.emissions.gaussian import GaussianTable
from tnt_gym.model.emissions.symbols import IMPOSSIBLE, SymbolTable


@struct
class Emissions(Struct):
    gaussian: GaussianTable
    faults: FaultTable
    symbols: SymbolTable
    categorical: CategoricalTable
    frequencies: FrequencyTable
    """Where it has counts for a slot, they replace that slot's own symbols."""
    offsets: FloatArray = array(np.float32)
    """Per slot: what it adds to the nll of any observation. A free slot has `IMPOSSIBLE`."""


@struct
class Point(Struct):
    """An observation as the blocks read it."""

    symbol: int
    action: int
    first_row: int
    coordinates: FloatArray = array(np.float32)
    symbols: FloatArray = array(np.float32)
    irregular: bool
    """Whether it is for the module of that name, which alone sets the fields below."""
    partial: bool
    """Whether it lacks any value."""
    lacks_symbols: bool
    n_unseen: int
    """Its missing numbers."""
    rank: float
    """The axes along which it was seen."""
    shared: float
    """Its `shared_nll`, at the model's own noise."""
    innovation: float
    """The share of the noise's variance that is left once its past has led one to expect `shift`."""
    squares: float
    outlying: float
    suspect: int
    """At the state last judged: its squared residual, its chance of an outlier, and in which number (-1 for all)."""
    shift: FloatArray = array(np.float64)
    expected: FloatArray = array(np.float64)
    numbers: FloatArray = array(np.float64)
    """Its numbers, with NaN for codes."""
    wild: FloatArray = array(np.float64, 2)
    """For each kind of outlier: its chance times its density's constant, and the stretch of a number's direction."""
    unseen: FloatArray = array(np.float64, 2)
    """The whitened directions of the missing numbers, as orthonormal rows."""
    gap: FloatArray = array(np.float64)


IRREGULAR = Deferred("tnt_gym.model.emissions.irregular")
"""Link it before any kernel meets a missing value, or faults that are in use."""
_read_irregular = IRREGULAR.declare("read_irregular", void, Emissions, float64[::1], Point)
irregular_nll = IRREGULAR.declare("irregular_nll", float64, Emissions, int64, Point, float64, float64)
complete_point = IRREGULAR.declare("complete_point", void, Emissions, int64, Point)


def point_for(emissions: Emissions) -> Point:
    """Return room for one point."""
    n_axes, n_factors = emissions.gaussian.centres.shape[1], len(emissions.symbols.sizes)
    width = emissions.gaussian.n_numbers
    return Point(
        coordinates=np.zeros(n_axes, np.float32),
        symbols=np.zeros(max(n_factors, len(emissions.categorical.sizes)), np.float32),
        unseen=np.zeros((width + 1, width)),
        gap=np.zeros(n_axes),
        shift=np.zeros(n_axes),
        expected=np.zeros(n_axes),
        numbers=np.zeros(width),
        wild=np.zeros((width + 2, 2)),
    )


def make_room(emissions: Emissions, n_slots: int) -> None:
    """Add free slots, up to this many in all."""
    gaussian.make_room(emissions.gaussian, n_slots)
    symbols.make_room(emissions.symbols, n_slots)
    emissions.frequencies.counts = extended(emissions.frequencies.counts, n_slots)
    emissions.offsets = extended(emissions.offsets, n_slots, fill=IMPOSSIBLE)


@subroutine
def to_point(emissions: Emissions, row: FloatArray, action: int, point: Point) -> None:
    """Fill `point` from an encoded observation and the action that led to it."""
    gaussian.whiten(emissions.gaussian, row, 1.0, point.coordinates)
    for factor in range(len(point.symbols)):
        point.symbols[factor] = row[emissions.gaussian.n_numbers + factor]
    if emissions.categorical.in_use:
        point.symbol, point.first_row = categorical.locate(emissions.categorical, row, action)
    if emissions.frequencies.in_use:
        point.symbol, point.action = symbols.whole_symbol(emissions.symbols, point.symbols), action
    point.irregular = emissions.faults.in_use or lacks_values(row)
    if point.irregular:
        _read_irregular(emissions, row, point)


@inline
def lacks_values(row: FloatArray) -> bool:
    """Tell whether an encoded observation has a missing value."""
    lacking = False
    for column in range(len(row)):
        lacking |= math.isnan(row[column])
    return lacking


@inline
def symbol_nll(emissions: Emissions, slot: int, point: Point, held_out: float) -> float:
    """Return the nll of a point's symbols in a state, with so many of their counts left out."""
    if frequencies.covers(emissions.frequencies, slot, held_out):
        return frequencies.nll(emissions.frequencies, slot, point.symbol, point.action, held_out)
    return symbols.nll(emissions.symbols, slot, point.symbols)


@inline(fastmath=FAST)
def nll_at(emissions: Emissions, slot: int, point: Point, precision: float) -> float:
    """Return the nll of a point in one state. `precision` scales that of the numbers' noise."""
    if point.irregular:
        return irregular_nll(emissions, slot, point, precision, 0.0)
    total = gaussian.nll(emissions.gaussian, slot, point.coordinates, precision) + emissions.offsets[slot]
    if emissions.categorical.in_use:
        total += categorical.nll(emissions.categorical, slot, point.symbol, point.first_row)
    return total + symbol_nll(emissions, slot, point, 0.0)


@inline
def shared_nll(emissions: Emissions, row: FloatArray, point: Point, precision: float) -> float:
    """Return the part of an encoded observation's negative log-likelihood that is the same in every state."""
    if point.irregular or emissions.faults.in_use:
        return point.shared - 0.5 * point.rank * math.log(precision)
    return gaussian.shared_nll(emissions.gaussian, row, precision) + emissions.symbols.log_normaliser


@inline(fastmath=FAST)
def bound_all(emissions: Emissions, point: Point, precision: float, nlls: FloatArray) -> None:
    """Fill `nlls` with `nll_at` for as many slots, less the part of any axes past the leading ones."""
    if point.irregular:
        for slot in range(len(nlls)):
            nlls[slot] = irregular_nll(emissions, slot, point, precision, 0.0)
        return
    gaussian.bound_all(emissions.gaussian, point.coordinates, precision, nlls)
    for slot in range(len(nlls)):
        nlls[slot] += emissions.offsets[slot]
    if emissions.frequencies.in_use:
        for slot in range(len(nlls)):
            nlls[slot] += symbol_nll(emissions, slot, point, 0.0)
    else:
        symbols.add_to_all(emissions.symbols, point.symbols, nlls)
    for slot in range(len(nlls) if emissions.categorical.in_use else 0):
        nlls[slot] += categorical.nll(emissions.categorical, slot, point.symbol, point.first_row)


@subroutine
def typical_point(emissions: Emissions, slot: int, point: Point) -> None:
    """Fill `point` with a state's mean and its own symbols."""
    centre, point.irregular = gaussian.centre_of(emissions.gaussian, slot), False
    for axis in range(emissions.gaussian.n_axes):
        point.coordinates[axis] = centre[axis]
    for factor in range(len(emissions.symbols.sizes)):
        point.symbols[factor] = symbols.symbol_of(emissions.symbols, slot, factor)
    point.symbol, point.action = symbols.whole_symbol(emissions.symbols, point.symbols), -1
