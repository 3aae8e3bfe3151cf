"""One step of the forward filter, on a pruned belief. Tracking, smoothing, scoring and learning all call it.

    posterior[j] ∝ P(observation | j) · Σᵢ belief[i] · P(j | i, action)

Only the *candidates* are weighed: the states that known edges reach and, if those fail to explain the observation, the
states near it. So a step takes the same time in any size of world.
"""

import math
from typing import Any

import numpy as np
from numba import float64, from_dtype, int64, void

from tnt_gym._compiled.deferred import Deferred
from tnt_gym._compiled.kernels import FAST
from tnt_gym._compiled.subroutines import inline, subroutine
from tnt_gym.inference.index import find_near
from tnt_gym.inference.network import SHARE, Network, Scratch
from tnt_gym.model.emissions.faults import Faults, FaultTable
from tnt_gym.model.emissions.gaussian import GaussianTable, axes_of
from tnt_gym.model.emissions.symbols import IMPOSSIBLE
from tnt_gym.model.emissions.tables import IRREGULAR, irregular_nll, nll_at
from tnt_gym.model.steps import START
from tnt_gym.model.transitions import Transitions, agreeing, row_of, weights_of

FLOOR, EXACT_FLOOR = 1e-3, 1e-16
"""A state with a smaller share leaves the belief."""
WORTH_A_SEARCH, EXACT_WORTH_A_SEARCH = 0.02, 1e-5
"""All states are searched when one that no known edge reaches could win this share."""
MARGIN, MARGIN_AT_START = 5.0, 9.0
"""A search keeps the states within so many nats of the nearest."""
NEIGHBOURS = 16.0
"""Where states have places, an edge that the counts lack is taken to end at one of this many, in any size of world."""
NEIGHBOURS_AMONG_OUTLIERS = 128.0
"""Outliers land anywhere, and so cheap a leap would let nodes live on them."""
MOST_BOOST = 0.05
"""The chance of a leap that doubt can add."""

CORRELATED = Deferred("tnt_gym.inference.correlated")
"""Link it before any kernel meets noise that is correlated in time."""
_BELIEF = from_dtype(SHARE)[::1]
_predict_pairs = CORRELATED.declare("predict_pairs", int64, Network, Scratch, _BELIEF, int64, float64, float64)
remember_residual = CORRELATED.declare("remember_residual", void, Network, Scratch, _BELIEF, float64)


def fault_table(faults: Faults, numbers: GaussianTable, least_scale: float) -> FaultTable:
    """Lay faults out for the filter, and link the kernels that they need."""
    table = faults.table(axes_of(numbers)[1], float(least_scale))
    if table.in_use:
        IRREGULAR.link()
    if table.n_lags:
        CORRELATED.link()
    return table


@subroutine(fastmath=FAST)
def filter_step(net: Network, scratch: Scratch, belief: Any, action: int, precision: float, doubt: float) -> None:
    """Weigh the candidates for `scratch.point`, which `action` led to from `belief`. `prune` then makes them a belief.

    A negative action starts afresh. `doubt` is what `doubt_after` returned, and raises the chance of a leap.
    """
    gibbs, n_candidates = scratch.gibbs, 0
    scratch.leap, scratch.boost, scratch.known, scratch.leaping = 1.0, 0.0, 1.0, 0.0
    scratch.order = min(scratch.order, net.emissions.faults.n_lags) if action >= 0 else 0
    if scratch.order:
        n_candidates = _predict_pairs(net, scratch, belief, action, precision, doubt)
    elif action >= 0:
        n_candidates = predict(net, scratch, belief, action, doubt)
    for n in range(0 if scratch.order else n_candidates):
        candidate = scratch.candidates[n]
        candidate.nll = nll_at(net.emissions, np.uint64(candidate.slot), scratch.point, precision)
        if gibbs.replacing and candidate.slot == gibbs.slot:
            candidate.nll = gibbs.nll
    scratch.n_candidates = n_candidates
    weigh(net, scratch)
    scratch.searched = gibbs.tempering > 0.0 or _unexplained(net, scratch)
    if scratch.searched:
        _search(net, scratch, action, precision)


@inline
def _spread(table: Transitions, scratch: Scratch, row: Any, weight: float, n_reached: int) -> int:
    for place in range(np.uint64(row.first), np.uint64(row.first + row.size)):
        target, mass = table.edges[place].target, weight * agreeing(table.edges[place], scratch.gibbs.outcome)
        before = scratch.mass[np.uint64(target)]
        scratch.mass[np.uint64(target)] = before + mass
        scratch.candidates[np.uint64(n_reached)].slot = target
        n_reached += before == 0.0
    return n_reached


@inline
def leap_targets(net: Network) -> float:
    """Return the number of states that a candidate shares the chance of a leap with."""
    if net.exact:
        return net.n_live
    neighbours = NEIGHBOURS_AMONG_OUTLIERS if len(net.emissions.faults.outliers) else NEIGHBOURS
    return min(net.n_live + 1.0, neighbours if net.emissions.gaussian.n_axes else np.inf)


@inline(fastmath=FAST)
def predict(net: Network, scratch: Scratch, belief: Any, action: int, doubt: float) -> int:
    """Carry a belief through an action: prior[j] = Σᵢ belief[i] · P(j | i, action).

    The states that known edges reach become candidates, and their number is returned. Any other has `scratch.leap`.
    """
    table, gibbs = net.transitions, scratch.gibbs
    n_reached, unseen, left_out, source = 0, 0.0, 0.0, gibbs.source if gibbs.leaving_out else -1
    for n in range(len(belief)):
        slot, weight = belief[n].slot, belief[n].weight
        own, usual, pooled = weights_of(table, slot, action, 1.0 if slot == source else 0.0)
        n_reached = _spread(table, scratch, row_of(table, slot, table.n_actions), weight * pooled, n_reached)
        n_reached = _spread(table, scratch, row_of(table, slot, action), weight * own, n_reached)
        scratch.mass[np.uint32(row_of(table, slot, action).usual)] += weight * usual
        unseen += weight * pooled
        left_out = weight * (own + pooled) if slot == source else left_out
    known = 1.0 - unseen
    if net.exact:  # rows leave out the outcomes that the recording rules out
        known = 0.0
        for n in range(n_reached):
            known += scratch.mass[scratch.candidates[n].slot]
        unseen = known * net.leap / (1.0 - net.leap) if n_reached else net.leap
    boost = max(min(unseen * doubt, MOST_BOOST), gibbs.tempering) if doubt >= 1.0 or gibbs.tempering else 0.0
    each = 1.0 / leap_targets(net)
    scratch.known, scratch.leaping, scratch.boost = known, unseen + boost, each * boost
    scratch.leap = leap = each * unseen + scratch.boost
    for n in range(n_reached):
        candidate = scratch.candidates[n]
        mass, scratch.mass[np.uint64(candidate.slot)] = scratch.mass[np.uint64(candidate.slot)], 0.0
        candidate.prior = max(mass - (left_out if candidate.slot == gibbs.slot else 0.0), 0.0) + leap
    return n_reached


@inline(fastmath=FAST)
def _decay(nll: float) -> float:
    """Return exp(-nll) to 1 part in 3,000 (in 50 below 0), within 2⁻¹⁰⁰ and 2¹⁰⁰, with no call or branch."""
    halvings = max(min(nll * 1.4426950408889634, 100.0), -100.0)
    whole = np.int64(halvings)
    part = halvings - whole
    scale = np.int64((1023 - whole) << 52).view(np.float64)
    return scale * (1.0 + part * (-0.69151 + part * (0.23127 - part * 0.03976)))


@inline(fastmath=FAST)
def weigh(net: Network, scratch: Scratch) -> None:
    """Set weight = prior · exp(lowest nll − nll) for each candidate."""
    lowest, total, likelihoods, exact = IMPOSSIBLE, 0.0, 0.0, net.exact
    for n in range(scratch.n_candidates):
        lowest = min(lowest, scratch.candidates[n].nll)
    for n in range(scratch.n_candidates):
        candidate = scratch.candidates[n]
        likelihood = math.exp(lowest - candidate.nll) if exact else _decay(candidate.nll - lowest)
        candidate.weight = candidate.prior * likelihood
        total, likelihoods = total + candidate.weight, likelihoods + likelihood
    scratch.lowest, scratch.total, scratch.likelihoods = lowest, total, likelihoods


@inline
def predictive_nll(net: Network, scratch: Scratch) -> float:
    """Return the nll of the point given the past, under a prior that sums to 1: leaps go to all states alike."""
    favour = scratch.leap - scratch.leaping / net.n_live if scratch.leaping else 0.0
    return scratch.lowest - math.log((scratch.total - favour * scratch.likelihoods) / (scratch.known + scratch.leaping))


@inline(fastmath=FAST)
def _unexplained(net: Network, scratch: Scratch) -> bool:
    """Tell whether a state that no known edge reaches could take a real share of the belief."""
    surplus = scratch.lowest - 0.35 * max(net.emissions.gaussian.n_axes - 2, 0)  # on many axes, no state is near
    share = EXACT_WORTH_A_SEARCH if net.exact else WORTH_A_SEARCH
    return scratch.leap >= share * scratch.total * _decay(max(surplus, 0.0))


@subroutine
def _search(net: Network, scratch: Scratch, action: int, precision: float) -> None:
    """Add the states that fit the point to the candidates, and weigh all again."""
    candidates, gibbs, n_known = scratch.candidates, scratch.gibbs, scratch.n_candidates
    margin = IMPOSSIBLE if net.exact else MARGIN if action >= 0 else MARGIN_AT_START
    point, irregular = scratch.point, scratch.point.irregular
    point.irregular = irregular and (point.partial or net.exact or action < 0)  # a leap is seldom an outlier too
    n_near, scratch.nearest = find_near(net, scratch, precision, margin)
    if irregular and not point.irregular:
        point.irregular = True
        for n in range(n_near):
            scratch.nlls[scratch.near[n]] = irregular_nll(net.emissions, scratch.near[n], point, precision, 0.0)
    for n in range(n_known):
        scratch.mass[candidates[n].slot] = 1.0
    for n in range(n_near):
        slot, prior = scratch.near[n], scratch.leap
        if action < 0:
            prior = (net.nodes[slot].visits + 1.0) / (net.visits + net.n_live)
        if action == START:
            prior = (net.nodes[slot].starts + net.start_pseudocount * prior) / (net.starts + net.start_pseudocount)
        if scratch.mass[slot] == 0.0 and prior > 0.0:
            candidate = candidates[scratch.n_candidates]
            candidate.slot, candidate.prior = slot, prior
            candidate.nll = gibbs.nll if gibbs.replacing and slot == gibbs.slot else scratch.nlls[slot]
            scratch.n_candidates += 1
    for n in range(n_known):
        scratch.mass[candidates[n].slot] = 0.0
    weigh(net, scratch)


@inline(fastmath=FAST)
def doubt_after(net: Network, scratch: Scratch, doubt: float) -> float:
    """Return the odds, built up over a run of surprising steps, that the true state was pruned from the belief."""
    usual = _decay(4.5 + net.emissions.gaussian.n_axes * net.emissions.gaussian.typical_residual)
    return min((doubt + 1.0) * usual / (scratch.total * _decay(scratch.lowest) + 1e-300), 1e9)


@subroutine
def _floor_that_fits(scratch: Scratch, floor: float, room: int) -> float:
    """Raise the floor until at most `room` candidates lie above it."""
    heaviest = 0.0
    for n in range(scratch.n_candidates):
        heaviest = max(heaviest, scratch.candidates[n].weight)
    floor = min(floor, 0.5 * heaviest)
    while 1.25 * floor < heaviest:
        n_above = 0
        for n in range(scratch.n_candidates):
            n_above += scratch.candidates[n].weight > floor
        if n_above <= room:
            break
        floor *= 1.25
    return floor


@inline(fastmath=FAST)
def prune(net: Network, scratch: Scratch, belief: Any) -> int:
    """Fill `belief` with the candidates that have a real share, or the heaviest that fit. Return their number."""
    floor = (EXACT_FLOOR if net.exact else FLOOR) * scratch.total
    if scratch.n_candidates > len(belief):
        floor = _floor_that_fits(scratch, floor, len(belief))
    n_kept, total = 0, 0.0
    for n in range(scratch.n_candidates):
        if n_kept == len(belief):
            break
        weight, share = scratch.candidates[n].weight, belief[np.uint64(n_kept)]
        share.slot, share.weight = scratch.candidates[n].slot, weight
        n_kept += weight > floor
        total += weight if weight > floor else 0.0
    scale = 1.0 / total
    for n in range(n_kept):
        belief[n].weight *= scale
    return n_kept
