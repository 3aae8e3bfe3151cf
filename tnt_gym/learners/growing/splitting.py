"""Split a node whose past predicts its future.

If a node is one true state, where a visit came from says nothing about what it shows or where it goes next. So fit
two classes to a node's visits, and split when they explain the visits far better than one does.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.compiling import kernel
from tnt_gym.learners.growing.emissions import add_node, look_of, to_point
from tnt_gym.learners.growing.network import FAST, FIRST_AXIS, TIGHT, Network, find_key, uniform
from tnt_gym.learners.growing.tape import Tape, label_after, label_before, place_of, relabel, step_at

ORIGIN, SYMBOLS, NEXT_MOVE, OUTCOME = range(4)
"""The categories that describe a visit."""
SAMPLE = 2048
"""A split is judged on at most this many visits."""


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
def _describe(net: Network, tape: Tape, visits: Visits, point: FloatArray, times: IntArray, stride: int) -> tuple:
    """Describe every `stride`-th visit. Return the number of visits and of categories."""
    header, n_visits, n_categories = net.header[0], (len(times) + stride - 1) // stride, 0
    size = 8
    while size < 8 * n_visits:
        size *= 2
    keys = visits.keys[:size]
    keys[:] = -1
    visits.axes[:] = 0.0
    for n in range(n_visits):
        time = times[n * stride]
        step = step_at(tape, time)
        to_point(net, tape.rows[place_of(tape, time)], point)
        symbols = 0
        for place in range(len(net.lens) - 1, len(point)):
            symbols = (symbols * 1000003 + int(point[place])) & (2**58 - 1)
        next_move = step_at(tape, time + step.ahead).move + 1 if step.ahead else 0
        origin = ((label_before(tape, time) + 1) << 24) + step.move + 3
        descriptions = (origin, symbols, next_move, ((label_after(tape, time) + 1) << 24) + next_move)
        for kind in range(4):
            key = 4 * descriptions[kind] + kind
            place = find_key(keys, key)
            if keys[place] == -1:
                keys[place], visits.numbering[place], visits.tallies[n_categories, 0] = key, n_categories, 0.0
                n_categories += 1
            visits.categories[n, kind] = visits.numbering[place]
            visits.tallies[visits.numbering[place], 0] += 1.0
        for axis in range(header.n_axes):
            visits.offsets[n, axis] = point[axis]
            visits.axes[axis] += point[axis]
    for n in range(n_visits):
        for axis in range(header.n_axes):
            visits.offsets[n, axis] -= visits.axes[axis] / n_visits
    return n_visits, n_categories


@kernel(**TIGHT, fastmath=FAST)
def _tally(visits: Visits, n_visits: int, n_categories: int) -> float:
    """Add up the shares by category, by axis and in all."""
    total = 0.0
    visits.tallies[:n_categories, 1] = 0.0
    visits.axes[:] = 0.0
    for n in range(n_visits):
        share = visits.shares[n]
        total += share
        for kind in range(4):
            visits.tallies[np.uint32(visits.categories[n, kind]), 1] += share
        for axis in range(len(visits.axes)):
            visits.axes[axis] += share * visits.offsets[n, axis]
    return total


@kernel(**TIGHT, fastmath=FAST)
def _guess_classes(header: Any, visits: Visits, n_visits: int, n_categories: int) -> None:
    """Start the classes from the score of origins that the rest of a visit predicts best, by power iteration."""
    categories, tallies, shares = visits.categories, visits.tallies, visits.shares
    for category in range(n_categories):
        tallies[category, 1] = (uniform(header) - 0.5) * tallies[category, 0]
    for _ in range(int(header.p[13])):
        for category in range(n_categories):
            tallies[category, 2] = tallies[category, 1] / (tallies[category, 0] + 4.0)
        mean = 0.0
        for n in range(n_visits):
            shares[n] = tallies[categories[n, ORIGIN], 2]
            mean += shares[n] / n_visits
        for n in range(n_visits):
            shares[n] -= mean
        _tally(visits, n_visits, n_categories)
        for category in range(n_categories):
            tallies[category, 2] = tallies[category, 1] / (tallies[category, 0] + 4.0)
            tallies[category, 1] = 0.0
        for n in range(n_visits):
            score = tallies[categories[n, OUTCOME], 2] - tallies[categories[n, NEXT_MOVE], 2]
            score += tallies[categories[n, SYMBOLS], 2]
            for axis in range(len(visits.axes)):
                score += visits.offsets[n, axis] * visits.axes[axis] / n_visits
            tallies[categories[n, ORIGIN], 1] += score
    spread = 1e-300
    for n in range(n_visits):
        spread += shares[n] ** 2 / n_visits
    for n in range(n_visits):
        shares[n] = 0.95 if shares[n] > 0.5 * math.sqrt(spread) else 0.05 if shares[n] < -0.5 * math.sqrt(spread) else 0.5 + 0.9 * shares[n] / math.sqrt(spread)


@kernel(**TIGHT, fastmath=FAST)
def _refine_classes(visits: Visits, n_visits: int, n_categories: int, n_rounds: int) -> tuple[float, float]:
    """Run EM on the classes. Return their log-likelihood gain over one class, and their squared distance."""
    categories, tallies, gain, distance = visits.categories, visits.tallies, 0.0, 0.0
    for turn in range(n_rounds):
        second = min(max(_tally(visits, n_visits, n_categories), 0.5), n_visits - 0.5)
        first, share = n_visits - second, second / n_visits
        for category in range(n_categories):  # how much likelier each class makes the category than one class does
            inside = (tallies[category, 1] + 0.5 * share) / (tallies[category, 0] + 0.5)
            tallies[category, 1], tallies[category, 2] = (1.0 - inside) / (1.0 - share), inside / share
        pull = 0.0
        for axis in range(len(visits.axes)):
            pull += visits.axes[axis] ** 2
        distance = pull * (1.0 / first + 1.0 / second) ** 2
        for n in range(n_visits):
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
            if turn == n_rounds - 1:
                gain += log_a + math.log(a + b)
    return gain, distance


@kernel(**TIGHT)
def adopt_symbols(net: Network, tape: Tape, slot: int, times: IntArray) -> None:
    """Give a node each symbol that most of its visits show (by Boyer and Moore's vote)."""
    for factor in range(len(net.penalties)):
        look, column = FIRST_AXIS + len(net.lens) - 1 + factor, net.header[0].n_numbers + factor
        symbol, lead = np.float64(net.looks[look, slot]), 1
        for time in times:
            if step_at(tape, time).slot == slot:
                seen = tape.rows[place_of(tape, time), column]
                symbol = seen if lead == 0 else symbol
                lead += 1 if seen == symbol else -1
        margin = 0
        for time in times:
            if step_at(tape, time).slot == slot:
                seen = tape.rows[place_of(tape, time), column]
                margin += int(seen == symbol) - int(seen == net.looks[look, slot])
        if margin > 0:
            net.looks[look, slot] = symbol


@kernel
def split_nodes(
    net: Network, tape: Tape, visits: Visits, slots: IntArray, bounds: IntArray, times: IntArray, price: float
) -> tuple[int, int]:
    """Split each of `slots` that gains more than chance and `price`. Return the splits, and those into look-alikes."""
    header, n_splits, n_alike = net.header[0], 0, 0
    point = np.empty(len(net.looks) - FIRST_AXIS, np.float32)
    for slot in slots:
        own = times[bounds[slot] : bounds[slot + 1]]
        stride = (len(own) + SAMPLE - 1) // SAMPLE
        net.nodes[slot].examined = header.review
        adopt_symbols(net, tape, slot, own[-SAMPLE:])
        n_visits, n_categories = _describe(net, tape, visits, point, own, stride)
        _guess_classes(header, visits, n_visits, n_categories)
        gain, distance = _refine_classes(visits, n_visits, n_categories, int(header.p[14]))
        chance = header.p[8] * (n_categories + header.n_axes) + header.p[9]
        if gain < chance + price / stride or header.n_live >= header.max_live:
            continue
        if stride > 1:
            for n in range(len(own) - 1, -1, -1):
                visits.shares[n] = 0.5 if n % stride else visits.shares[n // stride]
            n_visits, n_categories = _describe(net, tape, visits, point, own, np.int64(1))
            _refine_classes(visits, n_visits, n_categories, np.int64(4))
        n_second = 0
        for n in range(n_visits):
            n_second += visits.shares[n] > 0.5
        if n_second in (0, n_visits):
            continue
        look_of(net, slot, point)
        twin = add_node(net, point, net.nodes[slot].id)
        for n in range(n_visits):
            if (visits.shares[n] > 0.5) == (2 * n_second <= n_visits):  # the larger part keeps the id
                relabel(net, tape, own[n], twin)
        for part in (slot, twin):
            adopt_symbols(net, tape, part, own[-SAMPLE:])
            net.nodes[part].born, net.nodes[part].sheltered = header.review, header.review + int(header.p[10])
        n_splits += 1
        n_alike += distance < header.p[15]
    return n_splits, n_alike
