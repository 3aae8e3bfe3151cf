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
SAMPLE = 8192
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
def _scramble(move: int) -> int:
    """Return a code for a move, such that a sum of a few codes tells which moves they were, in any order."""
    bits = (move + 4) * 0x2545F4914F6CDD1D
    return (((bits ^ (bits >> 29)) * 0x2545F4914F6CDD1D) >> 8) & (2**52 - 1)


@kernel(**TIGHT)
def _describe(net: Network, tape: Tape, visits: Visits, point: FloatArray, times: IntArray, stride: int, reach: tuple[int, int]) -> tuple:
    """Describe every `stride`-th visit. Return the number of visits and of categories."""
    header, n_visits, n_categories = net.header[0], (len(times) + stride - 1) // stride, 0
    size, closely = 8, (header.review + times[0]) % 2 == 0 and len(times) > 256
    while size < 8 * n_visits:
        size *= 2
    keys = visits.keys[:size]
    keys[:] = -1
    for n in range(n_visits):
        time = times[n * stride]
        to_point(net, tape.rows[place_of(tape, time)], point)
        symbols = 0
        for place in range(len(net.lens) - 1, len(point)):
            symbols = (symbols * 1000003 + int(point[place])) & (2**58 - 1)
        first, last, earlier_moves, later_moves = time, time, 0, 0
        for _ in range(reach[0]):
            earlier_moves += _scramble(step_at(tape, first).move)
            if label_before(tape, first) < 0:
                break
            first -= step_at(tape, first).back
        for _ in range(reach[1]):
            if step_at(tape, last).ahead:
                last += step_at(tape, last).ahead
                later_moves += _scramble(step_at(tape, last).move)
        origin, outcome = earlier_moves + step_at(tape, first).slot, later_moves + step_at(tape, last).slot
        if reach[0] == 1 and reach[1] == 1 and closely and first != time:
            to_point(net, tape.rows[place_of(tape, first)], point)
            for axis in range(min(header.n_axes, 3)):
                origin += _scramble(4096 * (axis + 1) + int(np.floor(point[axis] - net.looks[FIRST_AXIS + axis, step_at(tape, first).slot])))
            to_point(net, tape.rows[place_of(tape, time)], point)
        descriptions = (origin, symbols, later_moves, outcome)
        for kind in range(4):
            key = 4 * descriptions[kind] + kind
            place = find_key(keys, key)
            if keys[place] == -1:
                keys[place], visits.numbering[place] = key, n_categories
                n_categories += 1
            visits.categories[n, kind] = visits.numbering[place]
        for axis in range(header.n_axes):
            visits.offsets[n, axis] = point[axis]
    return n_visits, n_categories


@kernel(**TIGHT)
def _choose(visits: Visits, n_visits: int, n_categories: int, hop: int) -> None:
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
def _guess_classes(header: Any, visits: Visits, n_visits: int, n_categories: int, hop: int) -> None:
    """Start the classes from the score of origins that the rest of a visit predicts best, by power iteration."""
    categories, tallies, shares = visits.categories, visits.tallies, visits.shares
    n_fitted, spread = (n_visits + hop - 1) // hop, 0.0
    for category in range(n_categories):
        tallies[category, 1] = (uniform(header) - 0.5) * tallies[category, 0]
    for _ in range(int(header.p[13])):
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
def _refine_classes(header: Any, visits: Visits, n_visits: int, n_categories: int, hop: int) -> tuple[float, float, float]:
    """Run EM on every `hop`-th visit, then classify all.

    Return the log-likelihood gain over one class on the fitted visits and on the others, and the classes' distance.
    """
    categories, tallies, fitted, held_out, distance = visits.categories, visits.tallies, 0.0, 0.0, 0.0
    n_fitted, n_rounds = (n_visits + hop - 1) // hop, int(header.p[14])
    for turn in range(n_rounds):
        second = min(max(_tally(visits, n_visits, n_categories, hop), 0.5), n_fitted - 0.5)
        first, share = n_fitted - second, second / n_fitted
        for category in range(n_categories):  # how much likelier each class makes the category than one class does
            inside = (tallies[category, 1] + header.p[25] * share) / (tallies[category, 0] + header.p[25])
            tallies[category, 1], tallies[category, 2] = (1.0 - inside) / (1.0 - share), inside / share
        pull = 0.0
        for axis in range(len(visits.axes)):
            pull += visits.axes[axis] ** 2
        distance = pull * (1.0 / first + 1.0 / second) ** 2
        last = turn == n_rounds - 1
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
            elif last:
                fitted += log_a + math.log(a + b)
    return fitted, held_out, math.sqrt(distance)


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
        reach = (1 + int(header.p[29] * uniform(header) ** 2 * (header.p[11] > 0.0)), 1 + int(header.p[30] * uniform(header) ** 2))
        net.nodes[slot].examined = header.review
        adopt_symbols(net, tape, slot, own[-SAMPLE:])
        n_visits, n_categories = _describe(net, tape, visits, point, own, stride, reach)
        _choose(visits, n_visits, n_categories, np.int64(2))
        _guess_classes(header, visits, n_visits, n_categories, np.int64(2))
        fitted, held_out, distance = _refine_classes(header, visits, n_visits, n_categories, np.int64(2))
        needed = header.p[9] if header.p[11] > 0.0 or header.review - net.nodes[slot].born < 12 else header.p[8]
        if held_out < needed + 0.5 * price / stride or header.n_live >= header.max_live:
            continue
        if stride > 1:
            for n in range(len(own) - 1, -1, -1):
                visits.shares[n] = 0.5 if n % stride else visits.shares[n // stride]
            n_visits, n_categories = _describe(net, tape, visits, point, own, np.int64(1), reach)
        _choose(visits, n_visits, n_categories, np.int64(1))
        _refine_classes(header, visits, n_visits, n_categories, np.int64(1))
        n_second = 0
        for n in range(n_visits):
            n_second += visits.shares[n] > 0.5
        if min(n_second, n_visits - n_second) < 4:
            continue
        look_of(net, slot, point)
        twin = add_node(net, point, net.nodes[slot].id)
        for n in range(n_visits):
            if (visits.shares[n] > 0.5) == (2 * n_second <= n_visits):  # the larger part keeps the id
                relabel(net, tape, own[n], twin)
        for part in (slot, twin):
            adopt_symbols(net, tape, part, own[-SAMPLE:])
            net.nodes[part].born = header.review
        net.nodes[twin].sheltered = header.review + int(header.p[10])
        n_splits += 1
        n_alike += distance < header.p[15] and held_out > header.p[26]
    return n_splits, n_alike
