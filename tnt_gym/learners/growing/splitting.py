"""Split a node whose past predicts its future.

If a node is one true state, where a visit came from says nothing about what it shows or where it goes next. So fit
two classes to half of a node's visits, and split when they explain the other half better than one class does.
"""

from typing import Any

import numpy as np

from tnt_gym._compiled.kernels import FROM_PYTHON, INLINE, TIGHT, kernel
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.growing.classes import Visits, choose_visits, guess_classes, refine_classes
from tnt_gym.learners.growing.emissions import look_of, to_point
from tnt_gym.learners.growing.identity import TRIAL, add_node
from tnt_gym.learners.growing.network import FIRST_SYMBOL, Network, scramble, uniform
from tnt_gym.learners.growing.tape import Tape, label_after, label_before, place_of, relabel, step_at

SAMPLE = 8192
"""A split is judged on at most this many visits."""
GAIN_WHILE_YOUNG, GAIN_ONCE_SETTLED, CERTAIN_GAIN = 2.5, 6.0, 8.0
"""Held-out nats: what a split needs, and what chance does not give."""
SHELTER = 3
"""Reviews that a new part has to find its place before it can be merged back."""
BY_PLACE = 0
"""In place of a depth: the origin is the step before, with where in its node that step lay."""


@kernel(**INLINE)
def _find_key(keys: Any, key: int) -> int:
    """Return the place of `key` in a hash table (length a power of two, -1 where empty), or the place for it."""
    mask = len(keys) - 1
    place = ((key * 0x2545F4914F6CDD1D) >> 32) & mask
    while keys[place] != key and keys[place] != -1:
        place = (place + 1) & mask
    return place


@kernel(**TIGHT)
def _origin(net: Network, tape: Tape, point: FloatArray, time: int, depth: int) -> int:
    """Return a code for the label `depth` steps back and the moves since, in any order. `point` is overwritten."""
    code, first = 0, time
    for _ in range(max(depth, 1)):
        code += scramble(np.int64(step_at(tape, first).move))
        if label_before(tape, first) < 0:
            break
        first -= step_at(tape, first).back
    slot = step_at(tape, first).slot
    if depth == BY_PLACE and first != time:
        to_point(net, tape.rows[place_of(tape, first)], point)
        for axis in range(min(net.header[0].n_axes, 3)):
            code += scramble(((axis + 1) << 32) + int(np.floor(point[axis] - net.centres[slot, axis])))
    return code + slot


@kernel(**TIGHT)
def _describe(net: Network, tape: Tape, visits: Visits, point: FloatArray, times: IntArray, depth: int) -> int:
    """Describe the visits at `times`, and return the number of categories."""
    n_categories, size = 0, 8
    while size < 8 * len(times):
        size *= 2
    keys = visits.keys[:size]
    keys[:] = -1
    for n in range(len(times)):
        time = times[n]
        origin, ahead, symbols = _origin(net, tape, point, time, depth), step_at(tape, time).ahead, 0
        to_point(net, tape.rows[place_of(tape, time)], point)
        for axis in range(net.header[0].n_axes):
            visits.offsets[n, axis] = point[axis]
        for place in range(len(net.lens) - 1, len(point)):
            symbols = scramble(symbols + int(point[place]))
        next_move = (step_at(tape, time + ahead).move + 1 if ahead else 0) << 32
        for kind, code in enumerate((origin, symbols, next_move, next_move + label_after(tape, time) + 1)):
            place = _find_key(keys, 4 * code + kind)
            if keys[place] == -1:
                keys[place], visits.numbering[place] = 4 * code + kind, n_categories
                n_categories += 1
            visits.categories[n, kind] = visits.numbering[place]
    return n_categories


@kernel(**TIGHT)
def _adopt_symbols(net: Network, tape: Tape, slot: int, times: IntArray) -> None:
    """Give a node each symbol that most of its visits show (by Boyer and Moore's vote)."""
    for factor in range(len(net.penalties)):
        look, column = FIRST_SYMBOL + factor, net.header[0].n_numbers + factor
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


@kernel(**TIGHT)
def _divide(net: Network, tape: Tape, visits: Visits, point: FloatArray, slot: int, times: IntArray) -> bool:
    """Move the smaller class of visits to a new node, unless it is too small. The larger class keeps the id."""
    header, n_second = net.header[0], 0
    for n in range(len(times)):
        n_second += visits.shares[n] > 0.5
    if min(n_second, len(times) - n_second) < TRIAL:
        return False
    look_of(net, slot, point)
    twin = add_node(net, point, slot)
    for n in range(len(times)):
        if (visits.shares[n] > 0.5) == (2 * n_second <= len(times)):
            relabel(net, tape, times[n], twin)
    for part in (slot, twin):
        _adopt_symbols(net, tape, part, times[-SAMPLE:])
    net.nodes[slot].born, net.nodes[twin].sheltered = header.review, header.review + SHELTER
    return True


@kernel(**FROM_PYTHON)
def split_nodes(
    net: Network, tape: Tape, visits: Visits, point: FloatArray, lists: Any, slots: IntArray, price: float
) -> float:
    """Split each of `slots` that gains more than chance and `price`. `lists` is as `sort_visits` leaves it.

    Return the least distance between the parts of a split that was beyond chance.
    """
    header, (bounds, times), closest = net.header[0], lists, np.inf
    every, every_other = np.int64(1), np.int64(2)
    for slot in slots:
        node, own = net.nodes[slot], times[bounds[slot] : bounds[slot + 1]]
        recent = own[-SAMPLE:]
        node.examined = header.review
        _adopt_symbols(net, tape, slot, recent)
        depth = 1 + int(4.0 * uniform(header) ** 2) if header.restless else 1
        if depth == 1 and len(own) > 256 and uniform(header) < 0.5:
            depth = BY_PLACE
        n_categories = _describe(net, tape, visits, point, recent, depth)
        choose_visits(visits, len(recent), n_categories, every_other)
        guess_classes(header, visits, len(recent), n_categories, every_other)
        gain, distance = refine_classes(visits, len(recent), n_categories, every_other)
        needed = GAIN_WHILE_YOUNG if header.restless or header.review - node.born < 12 else GAIN_ONCE_SETTLED
        if gain < needed + 0.5 * price * len(recent) / len(own) or header.n_live >= header.max_live:
            continue
        n_older = len(own) - len(recent)
        if n_older:
            for n in range(len(own) - 1, -1, -1):
                visits.shares[n] = visits.shares[n - n_older] if n >= n_older else 0.5
            n_categories = _describe(net, tape, visits, point, own, depth)
        choose_visits(visits, len(own), n_categories, every)
        refine_classes(visits, len(own), n_categories, every)
        if _divide(net, tape, visits, point, slot, own) and gain > CERTAIN_GAIN:
            closest = min(closest, distance)
    return closest
