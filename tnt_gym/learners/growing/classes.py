"""Sort the visits of one node into two classes, each with its own origins, observations and outcomes."""

import math
from typing import Any, NamedTuple

import numpy as np

from tnt_gym._compiled.kernels import TIGHT, kernel
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.growing.network import FAST, Network, uniform

ORIGIN, SYMBOLS, NEXT_MOVE, OUTCOME = range(4)
"""The categories that describe a visit."""
ROUNDS = 6


class Visits(NamedTuple):
    """Working memory for the visits of one node. Categories of all four kinds share one numbering."""

    categories: IntArray
    offsets: FloatArray
    """Each visit's whitened numbers, less their mean."""
    shares: FloatArray
    """Each visit's chance of being in the second class."""
    keys: IntArray
    numbering: IntArray
    tallies: FloatArray
    """Per category: its visits, and two working columns."""
    axes: FloatArray


def room_for_visits(net: Network, n_visits: int) -> Visits:
    """Return working memory for a node with this many visits."""
    n_axes, table = int(net.header[0]["n_axes"]), 1 << (8 * n_visits).bit_length()
    return Visits(
        np.empty((n_visits, 4), np.int32),
        np.empty((n_visits, n_axes), np.float32),
        np.empty(n_visits),
        np.empty(table, np.int64),
        np.empty(table, np.int32),
        np.empty((4 * n_visits, 3)),
        np.empty(n_axes),
    )


@kernel(**TIGHT)
def choose_visits(visits: Visits, n_visits: int, n_categories: int, hop: int) -> None:
    """Make every `hop`-th visit one to fit the classes to: count their categories, and centre on their mean."""
    visits.tallies[:n_categories, 0] = 0.0
    visits.axes[:] = 0.0
    for n in range(0, n_visits, hop):
        for kind in range(4):
            visits.tallies[visits.categories[n, kind], 0] += 1.0
        for axis in range(len(visits.axes)):
            visits.axes[axis] += visits.offsets[n, axis]
    for n in range(n_visits):
        for axis in range(len(visits.axes)):
            visits.offsets[n, axis] -= visits.axes[axis] / ((n_visits + hop - 1) // hop)


@kernel(**TIGHT, fastmath=FAST)
def _tally(visits: Visits, n_visits: int, n_categories: int, hop: int) -> float:
    """Add up the shares of every `hop`-th visit by category, by axis and in all."""
    total = 0.0
    visits.tallies[:n_categories, 1] = 0.0
    visits.axes[:] = 0.0
    for n in range(0, n_visits, hop):
        share = visits.shares[n]
        total += share
        for kind in range(4):
            visits.tallies[np.uint32(visits.categories[n, kind]), 1] += share
        for axis in range(len(visits.axes)):
            visits.axes[axis] += share * visits.offsets[n, axis]
    return total


@kernel(**TIGHT, fastmath=FAST)
def guess_classes(header: Any, visits: Visits, n_visits: int, n_categories: int, hop: int) -> None:
    """Start the classes from the score of origins that the rest of a visit predicts best, by power iteration."""
    categories, tallies, shares = visits.categories, visits.tallies, visits.shares
    n_fitted, spread = (n_visits + hop - 1) // hop, 0.0
    for category in range(n_categories):
        tallies[category, 1] = (uniform(header) - 0.5) * tallies[category, 0]
    for _ in range(ROUNDS):
        mean, spread = 0.0, 1e-300
        for n in range(0, n_visits, hop):
            shares[n] = tallies[categories[n, ORIGIN], 1] / (tallies[categories[n, ORIGIN], 0] + 4.0)
            mean += shares[n] / n_fitted
        for n in range(0, n_visits, hop):
            shares[n] -= mean
            spread += shares[n] ** 2 / n_fitted
        _tally(visits, n_visits, n_categories, hop)
        for category in range(n_categories):
            tallies[category, 2] = tallies[category, 1] / (tallies[category, 0] + 4.0)
            tallies[category, 1] = 0.0
        for n in range(0, n_visits, hop):
            score = tallies[categories[n, OUTCOME], 2] - tallies[categories[n, NEXT_MOVE], 2]
            score += tallies[categories[n, SYMBOLS], 2]
            for axis in range(len(visits.axes)):
                score += visits.offsets[n, axis] * visits.axes[axis] / n_fitted
            tallies[categories[n, ORIGIN], 1] += score
    for n in range(0, n_visits, hop):
        shares[n] = min(max(0.5 + 0.9 * shares[n] / math.sqrt(spread), 0.05), 0.95)


@kernel(**TIGHT, fastmath=FAST)
def refine_classes(visits: Visits, n_visits: int, n_categories: int, hop: int) -> tuple[float, float]:
    """Run EM on every `hop`-th visit, then classify all.

    Return the log-likelihood gain over one class on the other visits, and the distance between the classes' means.
    """
    categories, tallies, held_out, distance = visits.categories, visits.tallies, 0.0, 0.0
    n_fitted = (n_visits + hop - 1) // hop
    for turn in range(ROUNDS):
        second = min(max(_tally(visits, n_visits, n_categories, hop), 0.5), n_fitted - 0.5)
        first, share = n_fitted - second, second / n_fitted
        for category in range(n_categories):  # how much likelier each class makes the category than one class does
            inside = (tallies[category, 1] + share) / (tallies[category, 0] + 1.0)
            tallies[category, 1], tallies[category, 2] = (1.0 - inside) / (1.0 - share), inside / share
        pull = 0.0
        for axis in range(len(visits.axes)):
            pull += visits.axes[axis] ** 2
        distance = pull * (1.0 / first + 1.0 / second) ** 2
        last = turn == ROUNDS - 1
        for n in range(0, n_visits, 1 if last else hop):
            a, b = 1.0 - share, share
            for kind in (ORIGIN, SYMBOLS, OUTCOME):
                a *= tallies[categories[n, kind], 1]
                b *= tallies[categories[n, kind], 2]
            a /= tallies[categories[n, NEXT_MOVE], 1]
            b /= tallies[categories[n, NEXT_MOVE], 2]
            log_a = 0.0
            if len(visits.axes):
                along = 0.0
                for axis in range(len(visits.axes)):
                    along += visits.offsets[n, axis] * visits.axes[axis]
                log_a = -along / first - 0.5 * pull / first**2
                log_b = along / second - 0.5 * pull / second**2
                b *= math.exp(min(max(log_b - log_a, -200.0), 200.0))
            visits.shares[n] = b / (a + b)
            if last and n % hop:
                held_out += log_a + math.log(a + b)
    return held_out, math.sqrt(distance)
