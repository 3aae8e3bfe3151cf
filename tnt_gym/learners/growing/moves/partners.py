"""Find the likeliest duplicate of a node: the one most like it in what it shows and in what it leads to."""

import math

import numpy as np

from tnt_gym._compiled.kernels import COMPACT, FAST, kernel
from tnt_gym._compiled.subroutines import inline
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.inference.index import find_near
from tnt_gym.learners.growing.counts import refresh_emissions
from tnt_gym.learners.growing.objective import accepts
from tnt_gym.learners.growing.sampler import Sampler, scramble
from tnt_gym.learners.growing.settings import SETTINGS
from tnt_gym.model.emissions import symbols
from tnt_gym.model.emissions.gaussian import centre_of, squared_distance
from tnt_gym.model.emissions.symbols import IMPOSSIBLE
from tnt_gym.model.emissions.tables import typical_point
from tnt_gym.model.transitions import row_of

SKETCH = SETTINGS.max_axes
"""Numbers in a node's sketch: a random projection of what it shows and expects to see."""


def find_partners(sampler: Sampler, slots: IntArray, forced: bool) -> tuple[IntArray, FloatArray]:
    """Return rows of (slot, the larger node with the nearest sketch) where there is one, and their squared gaps.

    Unless `forced`, the partner must look alike and have no shelter. If `forced`, `slots` must hold all nodes from the
    smallest up.
    """
    own = np.zeros((sampler.net.n_slots, SKETCH), np.float32)
    _sketch_emissions(sampler, own)
    sketches = own
    for turn in range(0 if sampler.is_continuous else SETTINGS.sketch_depth):
        _add_successors(sampler, turn, sketches, sketches := own.copy(), np.empty(SKETCH, np.float32))
    pairs, gaps = np.column_stack((slots, np.full(len(slots), -1))), np.full(len(slots), IMPOSSIBLE)
    _find_partners(sampler, sketches, pairs, gaps, forced)
    if forced:
        refresh_emissions(sampler)
    return pairs[pairs[:, 1] >= 0], gaps[pairs[:, 1] >= 0]


@kernel(**COMPACT, fastmath=FAST)
def _sketch_emissions(sampler: Sampler, sketches: FloatArray) -> None:
    emissions, n_factors = sampler.net.emissions, len(sampler.scratch.point.symbols)
    for slot in range(len(sketches)):
        for axis in range(emissions.gaussian.n_axes):
            sketches[slot, axis] = centre_of(emissions.gaussian, slot)[axis]
        for factor in range(n_factors):
            symbol = int(symbols.symbol_of(emissions.symbols, slot, n_factors - 1 - factor))
            bits = scramble(symbol + (factor << 32) + (sampler.search.review << 40))
            for place in range(SKETCH):
                sketches[slot, place] += (((bits >> place) & 1) - 0.5) * (4.0 / math.sqrt(SKETCH))


@kernel(**COMPACT, fastmath=FAST)
def _add_successors(sampler: Sampler, turn: int, earlier: FloatArray, later: FloatArray, change: FloatArray) -> None:
    """Add to `later` how each action is expected to change the `earlier` sketch, with random signs."""
    table = sampler.net.transitions
    for slot in range(len(earlier)):
        for action in range(table.n_actions):
            row = row_of(table, slot, action)
            if not row.size:
                continue
            for place in range(SKETCH):
                change[place] = -earlier[slot, place]
            for n in range(row.first, row.first + row.size):
                target, share = table.edges[n].target, np.float32(table.edges[n].count / row.total)
                for place in range(SKETCH):
                    change[place] += share * earlier[target, place]
            signs, scale = (
                scramble(action + (turn << 32) + (sampler.search.review << 40)),
                2.0 / math.sqrt(table.n_actions),
            )
            for place in range(SKETCH):
                later[slot, place] += scale * (((signs >> place) & 1) - 0.5) * change[(place + 7 * action + 2) % SKETCH]


@inline
def _own_errors(sampler: Sampler, slot: int) -> float:
    """Return the nll that a node may owe to its own wrong symbols. A rare one still has those of its first visit."""
    return sampler.search.symbol_margin if sampler.net.nodes[slot].visits < 3 * SETTINGS.trial_visits else 0.0


@inline(fastmath=FAST)
def _look_alike(sampler: Sampler, slot: int, partner: int) -> bool:
    """Tell whether one mean for both nodes would lose less likelihood than it takes to say which is which."""
    emissions, point = sampler.net.emissions, sampler.scratch.point
    a, b = sampler.net.nodes[slot].visits, sampler.net.nodes[partner].visits
    blur = 0.5 * a * b / (a + b) * squared_distance(emissions.gaussian, np.uint64(partner), point.coordinates)
    blur /= max(emissions.gaussian.scales[slot], emissions.gaussian.scales[partner])
    blur += a * max(symbols.nll(emissions.symbols, np.uint64(partner), point.symbols) - _own_errors(sampler, slot), 0.0)
    by_chance = max(emissions.gaussian.n_axes - SETTINGS.few_axes, 0)  # on many axes, two samples' means lie far apart
    return accepts(a * math.log1p(b / a) + b * math.log1p(a / b) + by_chance - blur, -1)


@kernel(**COMPACT, fastmath=FAST)
def _find_partners(sampler: Sampler, sketches: FloatArray, pairs: IntArray, gaps: FloatArray, forced: bool) -> None:
    net, scratch = sampler.net, sampler.scratch
    for n in range(len(pairs)):
        slot = pairs[n, 0]
        a = net.nodes[slot].visits
        typical_point(net.emissions, slot, scratch.point)
        if forced:  # hides it from the searches of the larger nodes
            net.emissions.offsets[slot] = IMPOSSIBLE
        reach = 7.0 + 2.0 * SETTINGS.state_price / a + net.emissions.gaussian.n_axes + _own_errors(sampler, slot)
        n_near, _ = find_near(net, scratch, 1.0, reach)
        for k in range(n_near):
            other = scratch.near[k]
            b, sheltered = net.nodes[other].visits, sampler.status[other].sheltered > sampler.search.review
            if b < a or (b == a and other <= slot) or (sheltered and not forced):
                continue
            gap = np.float32(0.0)
            for place in range(SKETCH):
                difference = sketches[slot, place] - sketches[other, place]
                gap += difference * difference
            if a < 2 * SETTINGS.trial_visits and not forced:  # too few visits to say where it leads
                gap = scratch.nlls[other] + np.float32(0.01) * gap
            if gap < gaps[n] and (forced or _look_alike(sampler, slot, other)):
                pairs[n, 1], gaps[n] = other, gap
