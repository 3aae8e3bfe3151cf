"""One step of the filter on a pruned belief. Tracking, labelling and smoothing are all made of it."""

from typing import Any

import numpy as np

from tnt_gym._compiled.kernels import INLINE, TIGHT, kernel
from tnt_gym.learners.base import START
from tnt_gym.learners.growing.emissions import cost_at
from tnt_gym.learners.growing.neighbours import find_near
from tnt_gym.learners.growing.network import FAST, NOWHERE, Network, Scratch
from tnt_gym.learners.growing.transitions import count_weights, leap_chance, row_index

FLOOR = 1e-3
"""A node with a smaller share leaves the belief."""
WORTH_A_SEARCH = 0.02
"""All nodes are searched when one that no known edge reaches could win this share."""

SHARE = np.dtype([("slot", "i8"), ("weight", "f8")])
"""One node's part in a belief."""


@kernel(**INLINE)
def _spread(net: Network, scratch: Scratch, index: int, weight: float, n_reached: int, enlist: bool) -> int:
    row = net.rows[np.uint64(index)]
    for place in range(np.uint64(row.first), np.uint64(row.first + row.size)):
        target, mass = net.edges[place].target, weight * net.edges[place].count
        before = scratch.mass[np.uint64(target)]
        scratch.mass[np.uint64(target)] = before + mass
        if enlist:
            scratch.candidates[np.uint64(n_reached)].slot = target
            n_reached += before == 0.0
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
        n_reached = _spread(net, scratch, row_index(net, slot, net.header[0].n_moves), weight * pooled, n_reached, True)
        _spread(net, scratch, row_index(net, slot, move), weight * own, n_reached, False)  # a subset of the pooled row
        scratch.mass[np.uint32(net.rows[row_index(net, slot, move)].usual)] += weight * usual
        leap += weight * pooled
        if slot == held[0]:
            held_mass = weight * (own + pooled)
    leap *= leap_chance(net)
    for n in range(n_reached):
        candidate = scratch.candidates[n]
        slot = np.uint64(candidate.slot)
        mass, scratch.mass[slot] = scratch.mass[slot], 0.0
        candidate.prior = max(mass - (held_mass if candidate.slot == held[1] else 0.0), 0.0) + leap
    return n_reached, leap


@kernel(**INLINE, fastmath=FAST)
def price(net: Network, scratch: Scratch, n_candidates: int, precision: float) -> None:
    """Set each candidate's cost for `scratch.point`."""
    for n in range(n_candidates):
        scratch.candidates[n].cost = cost_at(net, np.uint64(scratch.candidates[n].slot), scratch.point, precision)


@kernel(**INLINE, fastmath=FAST)
def _decay(cost: float) -> float:
    """Return exp(-cost) for a cost from 0 up, to 1 part in 3,000 and no lower than 2⁻¹⁰⁰, with no call or branch."""
    halvings = min(cost * 1.4426950408889634, 100.0)
    whole = np.int64(halvings)
    part = halvings - whole
    scale = np.int64((1023 - whole) << 52).view(np.float64)
    return scale * (1.0 + part * (-0.69151 + part * (0.23127 - part * 0.03976)))


@kernel(**INLINE, fastmath=FAST)
def weigh(scratch: Scratch, n_candidates: int) -> tuple[float, float]:
    """Set weight = prior · exp(lowest cost - cost) for each candidate. Return the total, and that lowest cost."""
    lowest, total = NOWHERE, 0.0
    for n in range(n_candidates):
        lowest = min(lowest, scratch.candidates[n].cost)
    for n in range(n_candidates):
        candidate = scratch.candidates[n]
        candidate.weight = candidate.prior * _decay(candidate.cost - lowest)
        total += candidate.weight
    return total, lowest


@kernel(**INLINE, fastmath=FAST)
def doubt_after(net: Network, doubt: float, total: float, lowest: float) -> float:
    """Return the odds, built up over a run of surprising steps, that the true node was pruned from the belief."""
    usual = _decay(4.5 + net.header[0].n_axes * net.header[0].grain)
    return min((doubt + 1.0) * usual / (total * _decay(lowest) + 1e-300), 1e9)


@kernel(**INLINE, fastmath=FAST)
def raise_leap(net: Network, scratch: Scratch, n_candidates: int, leap: float, doubt: float, least: float) -> float:
    """Add to every node's prior what `doubt` warrants, and at `least` that chance of a leap. Return the addition."""
    if doubt < 1.0 and least == 0.0:
        return 0.0
    extra = max(min(leap * doubt, 0.05 * leap_chance(net)), least * leap_chance(net))
    for n in range(n_candidates):
        scratch.candidates[n].prior += extra
    return extra


@kernel(**INLINE, fastmath=FAST)
def unexplained(net: Network, leap: float, total: float, lowest: float) -> bool:
    """Tell whether a node that no known edge reaches could take a real share of the belief."""
    header = net.header[0]
    surplus = lowest - 0.35 * max(header.n_axes - 2, 0)  # in many dimensions even the right node is not near
    return leap >= WORTH_A_SEARCH * total * _decay(max(surplus, 0.0))


@kernel(**TIGHT)
def search(
    net: Network, scratch: Scratch, n_candidates: int, move: int, leap: float, precision: float
) -> tuple[int, int]:
    """Add the nodes that fit the point to the candidates. Return their new number, and the nearest node."""
    header, candidates, costs = net.header[0], scratch.candidates, scratch.costs
    n_near, nearest = find_near(net, scratch, precision, 5.0 if move >= 0 else 9.0)
    for n in range(n_candidates):
        scratch.mass[candidates[n].slot] = 1.0
    n_all = n_candidates
    for slot in scratch.near[:n_near]:
        if scratch.mass[slot] == 0.0:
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
def prune(scratch: Scratch, n_candidates: int, evidence: float, belief: Any) -> int:
    """Fill `belief` with the candidates that have a real share of `evidence`, or the heaviest that fit. Count them."""
    candidates, floor = scratch.candidates, FLOOR * evidence
    if n_candidates > len(belief):
        heaviest = 0.0
        for n in range(n_candidates):
            heaviest = max(heaviest, candidates[n].weight)
        floor = min(floor, 0.5 * heaviest)
        while 1.25 * floor < heaviest:
            n_above = 0
            for n in range(n_candidates):
                n_above += candidates[n].weight > floor
            if n_above <= len(belief):
                break
            floor *= 1.25
    n_kept, total = 0, 0.0
    for n in range(n_candidates):
        if n_kept == len(belief):
            break
        weight = candidates[n].weight
        share = belief[np.uint64(n_kept)]
        share.slot, share.weight = candidates[n].slot, weight
        n_kept += weight > floor
        total += weight if weight > floor else 0.0
    scale = 1.0 / total
    for n in range(n_kept):
        belief[n].weight *= scale
    return n_kept
