"""How an observation and the last activation give the next activation (Eqs. 1–3, 9 and 10).

`prototypes` is (dimensions, nodes) and `weights` is (from, to), so that every inner loop runs along memory.
"""

import math
from typing import Any

from tnt_gym._compiled.kernels import kernel
from tnt_gym.arrays import FloatArray

ANY_ORDER = {"reassoc", "contract"}
"""Lets the compiler add the terms of a sum in any order, and so several at a time."""
TOLERANCE = 1e-7
"""The most that faint nodes may change an activation by, as a share of the winner's."""
TINY = 1e-140
"""Weights and likelihoods below this are zero, which keeps slow subnormal numbers out of the sums."""


@kernel
def decayed(decay: FloatArray, age: float) -> float:
    """Λ(ξ) = (Λ₀ − Λ∞) · exp(−ξ / Λₖ) + Λ∞ (Eq. 12)."""
    return (decay[0] - decay[1]) * math.exp(-age / decay[2]) + decay[1]


@kernel(fastmath={"contract"}, inline="always")
def falloff(x: float) -> float:
    """exp(−x) for x ≥ 0, to 12 digits or as 0 below `TINY`. Unlike a call of `exp`, it can do several nodes at once."""
    z = -min(x, 322.0) / 1024
    power = 1 / 5040 + z * (1 / 40320 + z * (1 / 362880 + z * (1 / 3628800 + z * (1 / 39916800 + z / 479001600))))
    power = 1 + z * (1 + z * (1 / 2 + z * (1 / 6 + z * (1 / 24 + z * (1 / 120 + z * (1 / 720 + z * power))))))
    for _ in range(10):
        power *= power
    return power if x < 322.0 else 0.0


@kernel
def largest(values: FloatArray) -> int:
    """The index of the first largest value."""
    best, highest = 0, values[0]
    for i in range(len(values)):
        if values[i] > highest:
            best, highest = i, values[i]
    return best


@kernel
def match(by_dot_product: bool, prototypes: FloatArray, x: FloatArray, fit: FloatArray) -> None:
    """fitᵢ = −‖x − wᵢ‖, or x · wᵢ − 1 for unit vectors. Either way a perfect match is 0, and a worse one is less."""
    n_nodes = len(fit)
    for i in range(n_nodes):
        fit[i] = -1.0 if by_dot_product else 0.0
    for d in range(len(x)):
        value = x[d]
        if by_dot_product:
            for i in range(n_nodes):
                fit[i] += value * prototypes[d, i]
        else:
            for i in range(n_nodes):
                fit[i] += (value - prototypes[d, i]) ** 2
    if not by_dot_product:
        for i in range(n_nodes):
            fit[i] = -math.sqrt(fit[i])


@kernel
def activate_spatially(s: Any, dimensions: int, fit: FloatArray, best_fit: float, spatial: FloatArray) -> None:
    """Additive: √D − ‖x − wᵢ‖ (Eq. 1), or x · wᵢ. Multiplicative: exp(η · fitᵢ) (Eq. 10), over its largest value."""
    eta = s.eta
    if s.additive:
        perfect = 1.0 if s.by_dot_product else math.sqrt(dimensions)
        for i in range(len(fit)):
            spatial[i] = perfect + fit[i]
    else:
        for i in range(len(fit)):
            spatial[i] = falloff(eta * (best_fit - fit[i]))


@kernel(fastmath={"contract"})
def carry(weights: FloatArray, y_prev: FloatArray, low: float, high: float, temporal: FloatArray) -> float:
    """temporalᵢ += Σⱼ y_prevⱼ · mᵢⱼ (Eqs. 2 and 9) over the j with low < |y_prevⱼ| ≤ high. Return Σ|y_prevⱼ| below."""
    left_out = 0.0
    for j in range(len(y_prev)):
        source = y_prev[j]
        if abs(source) <= low:
            left_out += abs(source)
        elif abs(source) <= high:
            for i in range(len(temporal)):
                temporal[i] += source * weights[j, i]
    return left_out


@kernel
def combine(s: Any, spatial: FloatArray, temporal: FloatArray, y: FloatArray) -> int:
    """y = η · spatial + (1 − η) · temporal (Eq. 3), or spatial · temporal. Return the best matching unit."""
    eta = s.eta
    if s.additive:
        for i in range(len(y)):
            y[i] = eta * spatial[i] + (1 - eta) * temporal[i]
    else:
        for i in range(len(y)):
            y[i] = spatial[i] * temporal[i]
    return largest(y)


@kernel
def activate(
    s: Any,
    maps: FloatArray,
    action: int,
    faint: float,
    y_prev: FloatArray,
    spatial: FloatArray,
    temporal: FloatArray,
    y: FloatArray,
) -> int:
    """Fill `temporal` and the unnormalized `y`, through `maps[action]`. Return the best matching unit.

    Nodes less active than `faint` stay out of the temporal sum, as far as `TOLERANCE` allows.
    With no map to go through (`move` < 0), or when the map rules every node out, the observation decides alone.
    """
    if action >= 0:
        for i in range(len(y)):
            temporal[i] = 0.0
        low, high, heaviest = faint, math.inf, max(s.initial_weight, 1.0)
        while True:  # likelihoods are at most 1, so left_out · heaviest bounds the error of every yᵢ
            left_out = carry(maps[action], y_prev, low, high, temporal)
            winner = combine(s, spatial, temporal, y)
            allowed = TOLERANCE * abs(y[winner]) / heaviest
            if not left_out > allowed:
                break
            low, high = min(low / 100, allowed / len(y)), low
        if s.additive or y[winner] > TINY:
            return winner
    for i in range(len(y)):
        temporal[i] = 0.0 if s.additive else 1.0
    return combine(s, spatial, temporal, y)


@kernel(fastmath=ANY_ORDER)
def normalize(s: Any, y: FloatArray, winner: int, best_fit: float, normalized: FloatArray) -> None:
    """Divide `y` by its largest magnitude or by its length, or take softmax(y / τ) at the network's age."""
    top, size = y[winner], 0.0
    if s.by_softmax:
        sharpness = (1.0 if s.additive else math.exp(s.eta * best_fit)) / decayed(s.temperature, float(s.steps))
        for i in range(len(y)):
            y[i] = falloff(sharpness * (top - y[i]))
            size += y[i]
    elif s.by_length:
        for i in range(len(y)):
            size += y[i] * y[i]
        size = math.sqrt(size)
    else:
        for i in range(len(y)):
            size = max(size, abs(y[i]))
    scale = 1 / size if size > TINY else 0.0
    for i in range(len(y)):
        normalized[i] = y[i] * scale


@kernel(fastmath=ANY_ORDER)
def confidence(y: FloatArray, winner: int) -> float:
    """The winner's share of the positive activation, or 1 if there is none."""
    total = 0.0
    for i in range(len(y)):
        total += max(y[i], 0.0)
    return min(max(y[winner], 0.0) / total, 1.0) if total > 0 else 1.0


@kernel(fastmath=ANY_ORDER)
def surprise(s: Any, fit: FloatArray, best_fit: float, temporal: FloatArray) -> float:
    """−log Σᵢ pᵢ · exp(η · fitᵢ), with p the shares of positive temporal activation, and 1 for an additive η."""
    eta = 1.0 if s.additive else s.eta
    expected = total = 0.0
    for i in range(len(fit)):
        prior = max(temporal[i], TINY)
        expected += prior * falloff(eta * (best_fit - fit[i]))
        total += prior
    return -eta * best_fit - math.log(expected / total)
