"""How one observation changes the prototypes, the transition maps and the ages (Eqs. 4–8, 11 and 12).

`ages` and `rates` are (1 + maps, nodes): first the spatial row, then a temporal row for each map. `rates` always holds
the learning rates at `ages`.
"""

import math
from typing import Any

from tnt_gym._compiled.kernels import kernel
from tnt_gym.arrays import FloatArray
from tnt_gym.learners.lattice.activation import TINY, decayed

FARTHEST = 1e120
"""Beyond any observation. No push takes a prototype past it, so squared distances stay finite."""


@kernel
def cut_gaussian(squared_distance: int, width: float, cutoff: float) -> float:
    """c = exp(−d² / 2σ²) within the cut-off ν, and 0 beyond it (Eq. 4)."""
    if math.sqrt(squared_distance) > cutoff:
        return 0.0
    return math.exp(-squared_distance / (2 * width * width)) if squared_distance else 1.0


@kernel
def surroundings(s: Any, node: int, cutoff: float) -> tuple[int, int, int, int, int, int]:
    """The node's row and column, then the ranges of rows and of columns that lie within `cutoff` of it."""
    row, column, reach = node // s.columns, node % s.columns, int(cutoff)
    top, bottom = max(row - reach, 0), min(row + reach + 1, s.rows)
    return row, column, top, bottom, max(column - reach, 0), min(column + reach + 1, s.columns)


@kernel
def move_prototype(by_dot_product: bool, prototypes: FloatArray, node: int, x: FloatArray, h: float) -> None:
    """w += h · (x − w) (Eq. 5); for dot-product matching, w = (w + h · x) / ‖w + h · x‖."""
    if not by_dot_product:
        for d in range(len(x)):
            moved = prototypes[d, node] + h * (x[d] - prototypes[d, node])
            prototypes[d, node] = min(max(moved, -FARTHEST), FARTHEST)
        return
    squared_length = 0.0
    for d in range(len(x)):
        squared_length += (prototypes[d, node] + h * x[d]) ** 2
    if squared_length > TINY:
        for d in range(len(x)):
            prototypes[d, node] = (prototypes[d, node] + h * x[d]) / math.sqrt(squared_length)


@kernel
def learn_spatially(
    s: Any, prototypes: FloatArray, ages: FloatArray, rates: FloatArray, x: FloatArray, fit: FloatArray, winner: int
) -> None:
    """Move each node near the winner by h = its own rate × the winner's neighbourhood, and age it by |h| (Eq. 11).

    The Mexican hat multiplies the neighbourhood by 1 − depth · d² / σ², with a depth that grows with the winner's age.
    Where that is negative, the push fades for nodes that fit worse than the winner: otherwise they fly off for ever.
    """
    age = ages[0, winner]
    width, cutoff = decayed(s.spatial_width, age), decayed(s.spatial_cutoff, age)
    depth = s.mexican_hat * (1 - math.exp(-age / s.spatial_width[2])) if s.mexican_hat else 0.0
    row, column, top, bottom, left, right = surroundings(s, winner, cutoff)
    for r in range(top, bottom):
        for c in range(left, right):
            node, squared_distance = r * s.columns + c, (r - row) ** 2 + (c - column) ** 2
            closeness = cut_gaussian(squared_distance, width, cutoff)
            if closeness == 0:
                continue
            h = rates[0, node] * closeness * (1 - depth * squared_distance / (width * width))
            if h < 0 and abs(fit[node]) > abs(fit[winner]):
                h *= (fit[winner] / fit[node]) ** 2
            move_prototype(s.by_dot_product, prototypes, node, x, h)
            ages[0, node] += abs(h)
            rates[0, node] = decayed(s.spatial_rate, ages[0, node])


@kernel
def flushed(weight: float) -> float:
    return weight if weight > TINY else 0.0


@kernel
def learn_temporally(
    s: Any, weights: FloatArray, ages: FloatArray, rates: FloatArray, previous: int, winner: int, before: FloatArray
) -> None:
    """Apply the Hebbian rules to one map, with that map's rows of `ages` and `rates`. `before` is scratch space.

    With αᵢ the rate of the node that a weight leads to, and each change computed from the weights as they were:
    from the previous winner, m += αᵢcᵢ(1 − m) (Eq. 6) and m −= αᵢ(1 − cᵢ)m (Eq. 8); from others, m −= αᵢcᵢm (Eq. 7).
    """
    third_rule = 1.0 if s.third_rule else 0.0
    for node in range(len(before)):
        before[node] = weights[previous, node]
        weights[previous, node] = flushed(before[node] * (1 - third_rule * rates[node]))  # Eq. 8 where c = 0
    width, cutoff = decayed(s.temporal_width, ages[winner]), decayed(s.temporal_cutoff, ages[winner])
    row, column, top, bottom, left, right = surroundings(s, winner, cutoff)
    for r in range(top, bottom):
        for c in range(left, right):
            node = r * s.columns + c
            h = rates[node] * cut_gaussian((r - row) ** 2 + (c - column) ** 2, width, cutoff)
            if h == 0:
                continue
            for source in range(len(before)):
                weights[source, node] = flushed(weights[source, node] * (1 - h))
            m = before[node]
            weights[previous, node] = m + h * (1 - m) - third_rule * (rates[node] - h) * m
            ages[node] += h
            rates[node] = decayed(s.temporal_rate, ages[node])


@kernel
def youthen(amount: float, rate: FloatArray, ages: FloatArray, rates: FloatArray) -> None:
    """Take `amount` off one row of ages, down to 0, and bring its rates up to date."""
    for node in range(len(ages)):
        ages[node] = max(ages[node] - amount, 0.0)
        rates[node] = decayed(rate, ages[node])
