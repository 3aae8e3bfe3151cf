"""Forward-backward for a proposal. Its beliefs are broad, so states come in *bundles* of `LANES`, which are vectors.

Tables by state are padded to whole bundles. The edges from one state under one case form *blocks*, one for each bundle
that they reach.
"""

import math

import numpy as np

from tnt_gym._compiled.kernels import COMPACT, IN_PLACE, kernel
from tnt_gym._compiled.structs import Struct, array, struct
from tnt_gym._compiled.subroutines import inline, subroutine
from tnt_gym._compiled.vectors import LANES, above, filled, load, lowest_bit, plus, product, store, total_of
from tnt_gym.arrays import FloatArray, IntArray, int64
from tnt_gym.learners.growing.settings import SETTINGS
from tnt_gym.model.steps import START


@struct
class Tables(Struct):
    """Probabilities, or the flows that make expected counts of them."""

    edges: FloatArray = array(np.float32, 2)
    """(blocks, LANES): P(next state, outcome | state, action)."""
    emissions: FloatArray = array(np.float32, 3)
    """(actions + 1, symbols, states): after each action, and last after none."""
    starts: FloatArray = array(np.float32, 2)
    """(2, states): at the start of an episode, and anywhere. As flows, the second row has the filter's belief in each
    state, summed over its visits."""


@struct
class Passes(Struct):
    """The evidence, a proposal, and the working memory for one stretch, whose rows count from its first step."""

    width: int
    effort: float
    cases: IntArray = array(np.int64)
    case_actions: IntArray = array(np.int64)
    looks: IntArray = array(np.int64)
    near: IntArray = array(np.int32, 2)
    fits: FloatArray = array(np.float32, 2)
    look_bounds: IntArray = array(np.int64)
    """Where looks are groups: the states of each, which lie together."""
    bounds: IntArray = array(np.int32, 2)
    """(cases, states + 1): the blocks of each row."""
    targets: IntArray = array(np.int32)
    """The first state of each block's bundle."""
    leaps: FloatArray = array(np.float32, 2)
    """(cases, states): the chance of the outcome together with a leap to a given state."""
    chances: Tables
    flows: Tables
    priors: FloatArray = array(np.float32, 2)
    """The belief before each observation."""
    likelihoods: FloatArray = array(np.float32, 2)
    """Of each observation in each state, over that of the step given the past."""
    active: IntArray = array(np.int16, 2)
    n_active: IntArray = array(np.int64)
    """The states that have a real share of each belief."""
    futures: FloatArray = array(np.float32, 2)
    """For this step and the next: how much likelier than expected each state makes the steps from there on.
    A third row is spare."""


@inline
def _context(passes: Passes, time: int) -> int:
    case = passes.cases[time]
    return passes.case_actions[case] if case >= 0 else len(passes.chances.emissions) - 1


@inline
def _emit(passes: Passes, time: int, n: int) -> None:
    """Fill row n of the likelihoods."""
    width, likelihoods = passes.width, passes.likelihoods
    if not len(passes.near):
        first = (_context(passes, time) * passes.chances.emissions.shape[1] + passes.looks[time]) * width
        for state in range(0, width, LANES):
            store(likelihoods, n * width + state, load(passes.chances.emissions, first + state))
        return
    for state in range(0, width, LANES):
        present = load(passes.chances.emissions, state)
        store(likelihoods, n * width + state, product(present, filled(passes.fits[time, -1])))
    for k in range(passes.near.shape[1]):
        look = passes.near[time, k]
        if look >= 0:
            for state in range(passes.look_bounds[look], passes.look_bounds[look + 1]):
                likelihoods[n, np.uint64(state)] = passes.fits[time, k]


@subroutine(fastmath=True)
def _forwards(passes: Passes, first: int, end: int) -> float:
    """Filter a stretch, and return its log-likelihood."""
    width, priors, likelihoods, active = passes.width, passes.priors, passes.likelihoods, passes.active
    log_likelihood, running, n_read = 0.0, 1.0, 0
    for n in range(end - first):
        case, here = passes.cases[first + n], n * width
        if case < 0 or n == 0:
            for state in range(0, width, LANES):
                store(priors, here + state, load(passes.chances.starts, (case != START) * width + state))
        else:
            leap = np.float32(0.0)
            for state in range(0, width, LANES):
                store(priors, here + state, filled(0.0))
            for k in range(passes.n_active[n - 1]):
                source = np.uint64(active[n - 1, k])
                weight = priors[n - 1, source] * likelihoods[n - 1, source]
                leap += weight * passes.leaps[case, source]
                low, high = int64(passes.bounds[case, source]), int64(passes.bounds[case, source + np.uint64(1)])
                for block in range(low, high):
                    place, edges = here + passes.targets[np.uint64(block)], load(passes.chances.edges, block * LANES)
                    store(priors, place, plus(load(priors, place), product(filled(weight), edges)))
                n_read += 2 + high - low
            for state in range(0, width, LANES):
                store(priors, here + state, plus(load(priors, here + state), filled(leap)))
        _emit(passes, first + n, n)
        totals = filled(0.0)
        for state in range(here, here + width, LANES):
            totals = plus(totals, product(load(priors, state), load(likelihoods, state)))
        total, n_active = total_of(totals) + np.float32(1e-30), 0
        for state in range(0, width, LANES):
            scaled = product(load(likelihoods, here + state), filled(np.float32(1.0) / total))
            store(likelihoods, here + state, scaled)
            bits = above(product(load(priors, here + state), scaled), filled(SETTINGS.faint_share))
            while bits:
                active[n, n_active], n_active, bits = state + lowest_bit(bits), n_active + 1, bits & (bits - 1)
        passes.n_active[n], running = n_active, running * total
        if running < 1e-200:
            log_likelihood, running = log_likelihood + math.log(running), 1.0
    passes.effort += 0.06 * n_read + (end - first) * (1.0 + 0.01 * width)
    return log_likelihood + math.log(running)


@inline(fastmath=True)
def _future_of(passes: Passes, case: int, source: int, later: int, leaping: float, weight: float) -> float:
    """Return Σⱼ P(j, case | source) · futures[later, j], and add `weight` times those futures to the edges' flows."""
    totals, flows = filled(0.0), passes.flows.edges
    for block in range(int64(passes.bounds[case, source]), int64(passes.bounds[case, source + 1])):
        future = load(passes.futures, later * passes.width + passes.targets[np.uint64(block)])
        totals = plus(totals, product(future, load(passes.chances.edges, block * LANES)))
        store(flows, block * LANES, plus(load(flows, block * LANES), product(future, filled(weight))))
    return total_of(totals) + passes.leaps[case, source] * leaping


@kernel(**COMPACT, fastmath=True)
def run(passes: Passes, stretches: IntArray, counting: bool) -> float:
    """Return the log-likelihood of the stretches. If `counting`, also add them to the flows."""
    width, futures, log_likelihood = passes.width, passes.futures, 0.0
    for stretch in range(len(stretches)):
        first, end, before = stretches[stretch, 0], stretches[stretch, 1], passes.effort
        log_likelihood += _forwards(passes, first, end)
        case, leaping = -1, np.float32(0.0)
        for n in range(end - first - 1 if counting else -1, -1, -1):
            time, own = first + n, n & 1
            for state in range(0, width, LANES):
                store(futures, own * width + state, filled(0.0))
            context, symbol, total = (
                _context(passes, time),
                0 if len(passes.near) else passes.looks[time],
                np.float32(0),
            )
            for k in range(passes.n_active[n]):
                state = int64(passes.active[n, k])
                prior, future = passes.priors[n, np.uint64(state)], passes.likelihoods[n, np.uint64(state)]
                if case >= 0:
                    future *= _future_of(passes, case, state, 1 - own, leaping, prior * future)
                futures[own, np.uint64(state)], total = future, total + future
                passes.flows.emissions[context, symbol, np.uint64(state)] += prior * future
                passes.flows.starts[1, state] += prior * future * prior * passes.likelihoods[n, np.uint64(state)]
                if passes.cases[time] == START:
                    passes.flows.starts[0, state] += prior * future
            case, leaping = passes.cases[time], total
        passes.effort += 1.3 * counting * (passes.effort - before)
    return log_likelihood


@kernel(**COMPACT, fastmath=True)
def draw_labels(passes: Passes, stretches: IntArray, u: FloatArray, labels: IntArray) -> None:
    """Draw the states of the stretches from their posterior, given a uniform number for each step."""
    weights = passes.futures[0]
    for stretch in range(len(stretches)):
        first, end, case = stretches[stretch, 0], stretches[stretch, 1], -1
        _forwards(passes, first, end)
        for n in range(end - first - 1, -1, -1):
            total = 0.0
            for k in range(passes.n_active[n]):
                state = int64(passes.active[n, k])
                weights[k] = passes.priors[n, state] * passes.likelihoods[n, state]
                if case >= 0:
                    after, chance = labels[first + n + 1], passes.leaps[case, state]
                    for block in range(passes.bounds[case, state], passes.bounds[case, state + 1]):
                        if passes.targets[block] == after - after % LANES:
                            chance += passes.chances.edges[block, after % LANES]
                    weights[k] *= chance
                total += weights[k]
            left, labels[first + n], case = u[first + n] * total, 0, passes.cases[first + n]
            for k in range(passes.n_active[n]):
                left, labels[first + n] = left - weights[k], passes.active[n, k]
                if left < 0.0:
                    break


@kernel(**IN_PLACE, fastmath=True)
def add_merge_losses(passes: Passes, stretches: IntArray, visits: FloatArray, losses: FloatArray) -> None:
    """Add the nats that the stretches would lose if, at each step in turn, two states were one.

    That one would mix their emissions, and apart from those their futures. The loss of a pair is shared between
    `losses[i, j]` and `losses[j, i]`. The measure is that of Petrov et al. (2006), with log x ≈ 2 (x − 1) / (x + 1).
    """
    width, futures, later, one = passes.width, passes.futures, passes.futures[2], np.float32(1.0)
    for stretch in range(len(stretches)):
        first, end, case, leaping = stretches[stretch, 0], stretches[stretch, 1], -1, np.float32(0.0)
        _forwards(passes, first, end)
        for n in range(end - first - 1, -1, -1):
            priors, fits, own = passes.priors[n], passes.likelihoods[n], futures[n & 1]
            total, scale = np.float32(0.0), np.float32(1e-30)
            for state in range(width):
                later[state] = fits[state] > 1e-3 or priors[state] > 0.1 * SETTINGS.least_stake
                if case >= 0 and later[state] > 0.0 and state + 1 < passes.bounds.shape[1]:
                    later[state] = min(_future_of(passes, case, state, 1 - (n & 1), leaping, np.float32(0.0)), 1e6)
                    passes.effort += 0.3
                own[state] = fits[state] * later[state]
                total, scale = total + own[state], scale + priors[state] * own[state]
            scale = one / scale
            for i in range(width):
                prior, fit, future, weight, row = priors[i], fits[i], later[i], visits[i], losses[i]
                posterior = prior * scale * own[i]
                if prior + posterior > SETTINGS.least_stake:
                    passes.effort += 0.5 + 0.01 * width
                    for j in range(width):
                        share, its_posterior = weight / (weight + visits[j]), priors[j] * scale * own[j]
                        mixed = (fits[j] + share * (fit - fits[j])) * (later[j] + share * (future - later[j]))
                        change = max((prior + priors[j]) * scale * mixed - posterior - its_posterior, -one)
                        smaller = j != i and priors[j] + its_posterior < prior + posterior
                        row[j] -= (change + change) / (one + one + change) if smaller else np.float32(0.0)
            case, leaping = passes.cases[first + n], total
            passes.effort += 0.05 * width
