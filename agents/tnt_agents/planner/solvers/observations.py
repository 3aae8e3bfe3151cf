"""Emissions as a sparse matrix P(observation | state) over finitely many observations.

Numbers, and symbols with too many combinations, are sampled: some observations are drawn from each state, and each
stands for its neighbourhood. Its column is the posterior of the states under a uniform prior, which is importance
sampling from their mixture.
"""

import math
from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array, diags_array
from scipy.special import ndtri

from tnt_agents.planner.solvers.budget import Budget
from tnt_gym._compiled.kernels import IN_PLACE, kernel
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.inference.index import BUCKETS, find_near, rebuild_grid
from tnt_gym.inference.network import SHARE, Grid, Network, Scratch, scratch_for
from tnt_gym.model.emissions.symbols import IMPOSSIBLE
from tnt_gym.model.emissions.tables import to_point
from tnt_gym.model.pomdp import POMDP
from tnt_gym.model.steps import START

MOST_LISTED = 2**20
"""Symbols are listed in full if their matrix has no more entries."""
SAMPLED_ENTRIES = 2**17
"""Samples are drawn until their matrix has about so many entries."""
FEWEST_SAMPLES, MOST_SAMPLES = 4, 1024
"""For each state."""
MOST_ENTRIES = 2**21
"""Where states are so alike that the fewest samples would give more, only some states are sampled."""
MARGIN = 9.0
"""A sample's column leaves out the states that are less likely than the best by so many nats."""
LEVELS = 24
"""Samples are pooled if the square roots of their posteriors agree, on a scale of so many steps."""


def observation_matrix(pomdp: POMDP, net: Network, budget: Budget, rng: np.random.Generator) -> csr_array:
    """Return the matrix (states, observations) of a model with a `Gaussian`, `NoisySymbols` or both."""
    n, sizes = pomdp.n_states, pomdp.observations.symbol_sizes.tolist()
    if "gaussian" not in pomdp.blocks and n * math.prod(sizes) <= MOST_LISTED:
        rows = np.indices(sizes, np.float64).reshape(len(sizes), -1).T.copy()
        return _rows_summing_to_1(_likelihoods(net, rows, IMPOSSIBLE, budget))
    net.grid = Grid(buckets=np.zeros(BUCKETS, np.int64), following=np.zeros(n, np.int64))
    budget.compiled(rebuild_grid, net)(net)
    pilot = pomdp.sample_rows(rng.integers(n, size=32), np.full(32, START), rng)
    entries = n * _likelihoods(net, pilot, MARGIN, budget).nnz / len(pilot)
    rows = _samples(pomdp, int(np.clip(SAMPLED_ENTRIES / entries, FEWEST_SAMPLES, MOST_SAMPLES)), rng)
    if (share := MOST_ENTRIES / (FEWEST_SAMPLES * entries)) < 1.0:
        rows = rows[rng.permutation(len(rows))[: math.ceil(share * len(rows))]]
    posteriors = _likelihoods(net, rows, MARGIN, budget)
    posteriors.data /= posteriors.sum(axis=0).repeat(np.diff(posteriors.indptr))
    budget.charge(60 * posteriors.nnz)
    return _rows_summing_to_1(_pooled(posteriors, rng))


def _samples(pomdp: POMDP, count: int, rng: np.random.Generator) -> FloatArray:
    """Draw so many rows from each state. Their numbers form a Latin hypercube, which evens out the sampling error."""
    states = np.arange(pomdp.n_states).repeat(count)
    rows = pomdp.sample_rows(states, np.full(len(states), START), rng)
    if (block := pomdp.blocks.get("gaussian")) is not None and block.is_plain:
        shape = pomdp.n_states, count, len(block.covariance)
        strata = rng.permuted(np.broadcast_to(np.arange(count)[:, None], shape), axis=1)
        noise = ndtri((strata + rng.uniform(1e-9, 1.0 - 1e-9, shape)) / count).reshape(len(states), -1)
        rows[:, : shape[2]] = block.means[states] + np.einsum("nf,af->na", noise, block.factors()[1])
    return rows


def _likelihoods(net: Network, rows: FloatArray, margin: float, budget: Budget) -> csc_array:
    """Return the likelihood of each row (a column) in each state, up to a factor that all entries share."""
    scratch, bounds = scratch_for(net), np.zeros(len(rows) + 1, np.int64)
    shares, done = np.zeros(SAMPLED_ENTRIES + net.n_slots, SHARE), 0
    while True:
        arguments = net, scratch, rows[done:], margin, bounds[done:], shares
        done += budget.compiled(_list_likelihoods, *arguments)(*arguments)
        if done == len(rows):
            break
        shares = np.append(shares, np.zeros_like(shares))
    budget.charge(8 * scratch.effort + 100 * len(rows) + 20 * bounds[-1])
    shares = shares[: bounds[-1]]
    return csc_array((shares["weight"].copy(), shares["slot"].copy(), bounds), shape=(net.n_slots, len(rows)))


@kernel(**IN_PLACE)
def _list_likelihoods(
    net: Network, scratch: Scratch, rows: FloatArray, margin: float, bounds: IntArray, shares: Any
) -> int:
    """List the states near each row, for as long as there is room. Return the number of rows done."""
    for n in range(len(rows)):
        if bounds[n] + net.n_slots > len(shares):
            return n
        to_point(net.emissions, rows[n], START, scratch.point)
        count = find_near(net, scratch, 1.0, margin)[0]
        for k in range(count):
            share = shares[bounds[n] + k]
            share.slot, share.weight = scratch.near[k], math.exp(-np.float64(scratch.nlls[scratch.near[k]]))
        bounds[n + 1] = bounds[n] + count
    return len(rows)


def _pooled(posteriors: csc_array, rng: np.random.Generator) -> Any:
    """Add up the columns that tell nearly the same."""
    levels = posteriors.copy()
    levels.data = np.round(LEVELS * np.sqrt(levels.data))
    pools = np.unique(rng.integers(2**32, size=levels.shape[0]) @ levels, return_inverse=True)[1]
    return posteriors @ csc_array((np.ones(len(pools)), (np.arange(len(pools)), pools)))


def _rows_summing_to_1(weights: Any) -> csr_array:
    """A state that no sample came near is given the first observation."""
    unseen = np.flatnonzero(weights.sum(axis=1) == 0.0)
    weights = weights + csr_array((np.ones(len(unseen)), (unseen, np.zeros_like(unseen))), shape=weights.shape)
    return csr_array(diags_array(1.0 / weights.sum(axis=1)) @ weights)
