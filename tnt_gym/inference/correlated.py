"""The filter's part in noise that is correlated in time. `step` declares these kernels.

The last residual depends on the last state, so each pair of states gets its own likelihood, which is exact at lag 1.
Older residuals are taken at their means under the beliefs of their time (decision feedback). After a leap, a missing
number or an outlier, the noise starts afresh.
"""

import math
from typing import Any

from tnt_gym._compiled.kernels import COMPACT, FAST, kernel
from tnt_gym._compiled.subroutines import inline
from tnt_gym.inference.network import Network, Scratch
from tnt_gym.inference.step import predict
from tnt_gym.model.emissions.symbols import IMPOSSIBLE
from tnt_gym.model.emissions.tables import irregular_nll


@kernel(**COMPACT, fastmath=FAST)
def predict_pairs(net: Network, scratch: Scratch, belief: Any, action: int, precision: float, doubt: float) -> int:
    """As `predict`, and give each candidate the nll of the point, averaged over the ways of reaching it."""
    emissions, point, gibbs, candidates = net.emissions, scratch.point, scratch.gibbs, scratch.candidates
    faults, centres, n_axes = emissions.faults, emissions.gaussian.centres, emissions.gaussian.n_axes
    latest, masses, past = faults.coefficients[scratch.order, 0], scratch.nlls, scratch.past
    for n in range(predict(net, scratch, belief, action, 0.0)):
        masses[candidates[n].slot] = IMPOSSIBLE
    for axis in range(n_axes):  # what is expected of the residual, had the last state's mean been at the origin
        point.expected[axis] = 0.0
        for lag in range(scratch.order):
            point.expected[axis] += faults.coefficients[scratch.order, lag] * past[lag * n_axes + axis]
        for k in range(len(belief)):
            point.expected[axis] += latest * belief[k].weight * centres[belief[k].slot, axis]
    point.innovation = faults.variances[scratch.order]
    for k in range(len(belief)):
        for axis in range(n_axes):
            point.shift[axis] = point.expected[axis] - latest * centres[belief[k].slot, axis]
        for n in range(predict(net, scratch, belief[k : k + 1], action, 0.0)):
            scratch.effort += 2.0
            slot, mass = candidates[n].slot, candidates[n].prior - scratch.leap
            if mass > 0.0:
                others = net.nodes[slot].visits - 1.0 if gibbs.replacing and slot == gibbs.slot else 0.0
                nll = irregular_nll(emissions, slot, point, precision, others) - math.log(mass)
                masses[slot] = _either(masses[slot], nll)
    point.innovation = 1.0
    for axis in range(n_axes):
        point.shift[axis] = 0.0
    n_reached = predict(net, scratch, belief, action, doubt)
    for n in range(n_reached):
        candidate, own = candidates[n], gibbs.replacing and candidates[n].slot == gibbs.slot
        candidate.nll = gibbs.nll if own else irregular_nll(emissions, candidate.slot, point, precision, 0.0)
        if not (own and net.nodes[gibbs.slot].visits <= 1.0) and candidate.nll < 0.5 * IMPOSSIBLE:
            leaping = candidate.nll - math.log(scratch.leap) if scratch.leap > 0.0 else IMPOSSIBLE
            candidate.nll = _either(masses[candidate.slot], leaping) + math.log(max(candidate.prior, 1e-300))
    return n_reached


@inline(fastmath=FAST)
def _either(first: float, second: float) -> float:
    """Return the nll of the sum of two likelihoods."""
    gap = abs(first - second)
    return min(first, second) - (math.log1p(math.exp(-gap)) if gap < 20.0 else 0.0)


@kernel(**COMPACT, fastmath=FAST)
def remember_residual(net: Network, scratch: Scratch, belief: Any, precision: float) -> None:
    """Put the point's mean residual under the new belief at the head of `scratch.past`."""
    emissions, point, past, n_axes = net.emissions, scratch.point, scratch.past, net.emissions.gaussian.n_axes
    scratch.order = min(scratch.order + 1, emissions.faults.n_lags)
    for place in range(scratch.order * n_axes - 1, -1, -1):
        past[place] = past[place - n_axes] if place >= n_axes else point.coordinates[place]
    outlying = 0.0
    for k in range(len(belief)):
        for axis in range(n_axes):
            past[axis] -= belief[k].weight * emissions.gaussian.centres[belief[k].slot, axis]
        if len(emissions.faults.outliers):
            irregular_nll(emissions, belief[k].slot, point, precision, 0.0)
            outlying += belief[k].weight * point.outlying
    if outlying > 0.5 or point.rank < n_axes - 0.01 or not len(belief):
        scratch.order = 0
