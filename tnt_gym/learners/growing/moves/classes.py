"""Sort the visits of one node into two latent classes, each with its own origins, observations and outcomes."""

import math

import numpy as np

from tnt_gym._compiled.kernels import FAST
from tnt_gym._compiled.structs import Struct, array, struct
from tnt_gym._compiled.subroutines import subroutine
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.growing.sampler import Search, uniform
from tnt_gym.learners.growing.settings import SETTINGS

ORIGIN, SYMBOLS, NEXT_ACTION, OUTCOME = range(4)
"""The categories that describe a visit."""


@struct
class Classes(Struct):
    """Working memory for the visits of one node. Categories of all four kinds share one numbering."""

    n_visits: int
    n_categories: int
    n_fitted: int
    order: IntArray = array(np.uint32)
    """The classes are fitted to the first `n_fitted` of these visits, and the others are held out."""
    categories: IntArray = array(np.int32, 2)
    offsets: FloatArray = array(np.float32, 2)
    """Each visit's whitened numbers, less their mean."""
    shares: FloatArray = array(np.float64)
    """Each visit's chance of being in the second class."""
    keys: IntArray = array(np.int64)
    numbering: IntArray = array(np.int32)
    """A hash table of the categories."""
    tallies: FloatArray = array(np.float64, 2)
    """Per category: its visits, two working columns, and its pseudo-counts."""
    axes: FloatArray = array(np.float64)


def room_for_classes(n_axes: int, n_visits: int) -> Classes:
    """Return working memory for a node with this many visits."""
    table = 1 << (8 * n_visits).bit_length()
    return Classes(
        order=np.empty(n_visits, np.uint32),
        categories=np.empty((n_visits, 4), np.int32),
        offsets=np.empty((n_visits, n_axes), np.float32),
        shares=np.empty(n_visits),
        keys=np.empty(table, np.int64),
        numbering=np.empty(table, np.int32),
        tallies=np.empty((4 * n_visits, 4)),
        axes=np.empty(n_axes),
    )


@subroutine
def choose_visits(classes: Classes, search: Search, halved: bool) -> None:
    """Choose the visits to fit: all, or if `halved` one of each two in a row. Centre all on the mean of those.

    A coin says which of the two, since any fixed rule would line up with some cycle of the world.
    """
    n_held_out = classes.n_visits // 2 if halved else 0
    classes.n_fitted = n_fitted = classes.n_visits - n_held_out
    for k in range(n_fitted):
        classes.order[k] = k + n_held_out
        if k < n_held_out:
            coin = uniform(search) < 0.5
            classes.order[k], classes.order[n_fitted + k] = 2 * k + coin, 2 * k + 1 - coin
    for category in range(classes.n_categories):
        classes.tallies[category, 0] = classes.tallies[category, 3] = 0.0
    for k in range(classes.n_fitted):
        n = classes.order[k]
        # An action has the pseudo-counts of all its outcomes, or their chances would sum to over 1 in a class that
        # seldom takes it. Then a node would split wherever the agent's choice depends on where it came from.
        first_time = classes.tallies[classes.categories[n, OUTCOME], 0] == 0.0
        classes.tallies[classes.categories[n, NEXT_ACTION], 3] += first_time
        for kind in range(4):
            classes.tallies[classes.categories[n, kind], 0] += 1.0
    for axis in range(len(classes.axes)):
        total = 0.0
        for k in range(classes.n_fitted):
            n = classes.order[k]
            total += classes.offsets[n, axis]
        for n in range(classes.n_visits):
            classes.offsets[n, axis] -= total / n_fitted


@subroutine(fastmath=FAST)
def _tally(classes: Classes) -> float:
    """Add up the shares of the fitted visits by category, by axis and in all."""
    total = 0.0
    for category in range(classes.n_categories):
        classes.tallies[category, 1] = 0.0
    for axis in range(len(classes.axes)):
        classes.axes[axis] = 0.0
    for k in range(classes.n_fitted):
        n = classes.order[k]
        share = classes.shares[n]
        total += share
        for kind in range(4):
            classes.tallies[np.uint32(classes.categories[n, kind]), 1] += share
        for axis in range(len(classes.axes)):
            classes.axes[axis] += share * classes.offsets[n, axis]
    return total


@subroutine(fastmath=FAST)
def _along(classes: Classes, n: int) -> float:
    """Return the product of a visit's offset with the tallied one."""
    total = 0.0
    for axis in range(len(classes.axes)):
        total += classes.offsets[n, axis] * classes.axes[axis]
    return total


@subroutine(fastmath=FAST)
def guess_classes(classes: Classes, search: Search) -> None:
    """Start the classes from the score of origins that the rest of a visit predicts best, by power iteration."""
    categories, tallies, shares, n_fitted = classes.categories, classes.tallies, classes.shares, classes.n_fitted
    spread = 0.0
    for category in range(classes.n_categories):
        tallies[category, 1] = (uniform(search) - 0.5) * tallies[category, 0]
    for _ in range(SETTINGS.split_rounds):
        mean, spread = 0.0, 1e-300
        for k in range(classes.n_fitted):
            n = classes.order[k]
            shares[n] = tallies[categories[n, ORIGIN], 1] / (tallies[categories[n, ORIGIN], 0] + 4.0)
            mean += shares[n] / n_fitted
        for k in range(classes.n_fitted):
            n = classes.order[k]
            shares[n] -= mean
            spread += shares[n] * shares[n] / n_fitted
        _tally(classes)
        for category in range(classes.n_categories):
            tallies[category, 2] = tallies[category, 1] / (tallies[category, 0] + 4.0)
            tallies[category, 1] = 0.0
        for k in range(classes.n_fitted):
            n = classes.order[k]
            score = tallies[categories[n, OUTCOME], 2] - tallies[categories[n, NEXT_ACTION], 2]
            tallies[categories[n, ORIGIN], 1] += (
                score + tallies[categories[n, SYMBOLS], 2] + _along(classes, n) / n_fitted
            )
    for k in range(classes.n_fitted):
        n = classes.order[k]
        shares[n] = min(max(0.5 + 0.9 * shares[n] / math.sqrt(spread), 0.05), 0.95)


@subroutine(fastmath=FAST)
def refine_classes(classes: Classes) -> tuple[float, float]:
    """Run EM on the fitted visits, then classify all.

    Return the log-likelihood gain over one class on the held-out visits, and the distance between the classes' means.
    """
    categories, tallies, n_fitted, held_out, distance = classes.categories, classes.tallies, classes.n_fitted, 0.0, 0.0
    for turn in range(SETTINGS.split_rounds):
        second = min(max(_tally(classes), 0.5), n_fitted - 0.5)
        first, share = n_fitted - second, second / n_fitted
        for category in range(classes.n_categories):  # how much likelier each class makes it than one class does
            prior = max(tallies[category, 3], 1.0)
            inside = (tallies[category, 1] + prior * share) / (tallies[category, 0] + prior)
            tallies[category, 1], tallies[category, 2] = (1.0 - inside) / (1.0 - share), inside / share
        pull = 0.0
        for axis in range(len(classes.axes)):
            pull += classes.axes[axis] * classes.axes[axis]
        distance, last = math.sqrt(pull) * (1.0 / first + 1.0 / second), turn == SETTINGS.split_rounds - 1
        for k in range(classes.n_visits if last else n_fitted):
            n = classes.order[k]
            origin, shown, outcome = categories[n, ORIGIN], categories[n, SYMBOLS], categories[n, OUTCOME]
            action, log_a = categories[n, NEXT_ACTION], 0.0
            a = (1.0 - share) * tallies[origin, 1] * tallies[shown, 1] * tallies[outcome, 1] / tallies[action, 1]
            b = share * tallies[origin, 2] * tallies[shown, 2] * tallies[outcome, 2] / tallies[action, 2]
            if len(classes.axes):
                along = _along(classes, n)
                log_a, log_b = -(along + 0.5 * pull / first) / first, (along - 0.5 * pull / second) / second
                b *= math.exp(min(max(log_b - log_a, -200.0), 200.0))
            classes.shares[n] = b / (a + b)
            if k >= n_fitted:
                held_out += log_a + math.log(a + b)
    return held_out, distance
