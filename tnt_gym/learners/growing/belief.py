"""One step of the filter on a pruned belief. Tracking, labelling and smoothing are all made of it."""

import math
from typing import Any, NamedTuple

import numpy as np

from tnt_gym.arrays import FloatArray
from tnt_gym.compiling import kernel
from tnt_gym.learners.base import START
from tnt_gym.learners.growing.emissions import cost_everywhere, squared_distance, symbol_cost
from tnt_gym.learners.growing.network import FAST, FIRST_AXIS, INLINE, NOWHERE, OFFSET, SHARPNESS, TIGHT, Network
from tnt_gym.learners.growing.transitions import count_weights, leap_chance, row_index

SHARE = np.dtype([("slot", "i8"), ("weight", "f8")])
"""One node's part in a belief."""
CANDIDATE = np.dtype([("slot", "i8"), ("prior", "f8"), ("cost", "f8"), ("weight", "f8")])


class Scratch(NamedTuple):
    """Working memory for one step."""

    point: FloatArray
    mass: FloatArray
    """Per slot; all zero between uses."""
    costs: FloatArray
    candidates: Any


def scratch_for(net: Network) -> Scratch:
    """Return working memory that fits `net`."""
    n_slots = len(net.nodes) + 1
    point = np.zeros(len(net.looks) - FIRST_AXIS, np.float32)
    return Scratch(point, np.zeros(n_slots), np.zeros(n_slots, np.float32), np.zeros(n_slots, CANDIDATE))


@kernel(**INLINE)
def _spread(net: Network, scratch: Scratch, index: int, weight: float, n_reached: int) -> int:
    row = net.rows[index]
    for place in range(row.first, row.first + row.size):
        edge = net.edges[np.uint64(place)]
        target = np.uint64(edge.target)
        scratch.candidates[np.uint64(n_reached)].slot = edge.target
        n_reached += scratch.mass[target] == 0.0
        scratch.mass[target] += weight * edge.count
    return n_reached


@kernel(**INLINE, fastmath=FAST)
def predict(net: Network, scratch: Scratch, belief: Any, move: int, held: tuple[int, int]) -> tuple[int, float]:
    """Carry a belief through a move: prior[j] = Σᵢ belief[i] · P(j | i, move), leaving out one count of edge `held`.

    The nodes that known edges reach become candidates. Return their number, and the prior of any other node.
    """
    n_reached, leap, held_mass = 0, 0.0, 0.0
    for n in range(len(belief)):
        slot, weight = belief[n].slot, belief[n].weight
        own, usual, pooled = count_weights(net, slot, move, 1.0 if slot == held[0] else 0.0)
        n_reached = _spread(net, scratch, row_index(net, slot, net.header[0].n_moves), weight * pooled, n_reached)
        n_reached = _spread(net, scratch, row_index(net, slot, move), weight * own, n_reached)
        scratch.mass[np.uint32(net.rows[row_index(net, slot, move)].usual)] += weight * usual
        leap += weight * pooled
        if slot == held[0]:
            held_mass = weight * (own + pooled)
    leap *= leap_chance(net)
    for n in range(n_reached):
        candidate = scratch.candidates[n]
        mass = scratch.mass[candidate.slot] - (held_mass if candidate.slot == held[1] else 0.0)
        candidate.prior = max(mass, 0.0) + leap
        scratch.mass[candidate.slot] = 0.0
    return n_reached, leap


@kernel(**INLINE, fastmath=FAST)
def price(net: Network, scratch: Scratch, n_candidates: int, precision: float) -> None:
    """Set each candidate's cost for `scratch.point`."""
    for n in range(n_candidates):
        slot = np.uint64(scratch.candidates[n].slot)
        numbers = precision * net.looks[SHARPNESS, slot] * squared_distance(net, slot, scratch.point)
        scratch.candidates[n].cost = numbers + net.looks[OFFSET, slot] + symbol_cost(net, slot, scratch.point)


@kernel(**INLINE, fastmath=FAST)
def weigh(scratch: Scratch, n_candidates: int) -> tuple[float, float]:
    """Set weight = prior · exp(lowest cost - cost) for each candidate. Return the total, and that lowest cost."""
    lowest, total = NOWHERE, 0.0
    for n in range(n_candidates):
        lowest = min(lowest, scratch.candidates[n].cost)
    for n in range(n_candidates):
        candidate = scratch.candidates[n]
        gap = lowest - candidate.cost
        candidate.weight = candidate.prior * math.exp(np.float32(gap)) if gap > -40.0 else 0.0
        total += candidate.weight
    return total, lowest


@kernel(**INLINE, fastmath=FAST)
def unexplained(net: Network, leap: float, total: float, lowest: float) -> bool:
    """Tell whether a node that no known edge reaches could take a real share of the belief."""
    header = net.header[0]
    surplus = lowest - 0.35 * max(header.n_axes - 2, 0)  # in many dimensions even the right node is not near
    return surplus > 30.0 or leap * math.exp(np.float32(surplus)) >= header.p[3] * total


@kernel(**TIGHT)
def search(net: Network, scratch: Scratch, n_candidates: int, move: int, leap: float, precision: float):
    """Add the nodes that fit the point to the candidates. Return their new number, and the nearest node."""
    header, candidates, costs = net.header[0], scratch.candidates, scratch.costs
    nearest = cost_everywhere(net, scratch.point, precision, costs)
    if nearest < 0 or not net.nodes[nearest].live:
        return n_candidates, -1
    limit = costs[nearest] + np.float32(5.0 if move >= 0 else 16.0)
    for n in range(n_candidates):
        scratch.mass[candidates[n].slot] = 1.0
    n_all = n_candidates
    for slot in range(header.n_slots):
        if costs[slot] <= limit and scratch.mass[slot] == 0.0:
            candidate = candidates[n_all]
            candidate.slot, candidate.cost, candidate.prior = slot, costs[slot], leap
            if move < 0:
                candidate.prior = (net.nodes[slot].visits + 1.0) / (header.visits + header.n_live)
            if move == START:
                candidate.prior = net.nodes[slot].starts + header.start_spread * candidate.prior
                candidate.prior /= header.starts + header.start_spread
            n_all += 1
    for n in range(n_candidates):
        scratch.mass[candidates[n].slot] = 0.0
    return n_all, nearest


@kernel(**INLINE, fastmath=FAST)
def prune(scratch: Scratch, n_candidates: int, floor: float, belief: Any) -> int:
    """Fill `belief` with the candidates above `floor`, or the heaviest that fit, normalised. Return how many."""
    candidates = scratch.candidates
    if n_candidates > len(belief):
        heaviest = 0.0
        for n in range(n_candidates):
            heaviest = max(heaviest, candidates[n].weight)
        floor = min(floor, 0.5 * heaviest)
        while 2.0 * floor < heaviest:
            n_above = 0
            for n in range(n_candidates):
                n_above += candidates[n].weight > 2.0 * floor
            if n_above < len(belief) // 2:
                break
            floor *= 2.0
    n_kept, total = 0, 0.0
    for n in range(n_candidates):
        if n_kept == len(belief):
            break
        weight = candidates[n].weight
        share = belief[np.uint64(n_kept)]
        share.slot, share.weight = candidates[n].slot, weight
        n_kept += weight > floor
        total += weight if weight > floor else 0.0
    for n in range(n_kept):
        belief[n].weight /= total
    return n_kept
