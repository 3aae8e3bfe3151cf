"""A proposal for a new set of states, with many clones of each emission, learned by stepwise EM.

Where look-alikes differ only in long, uncertain futures, no single split gains enough to be seen. Soft counts over far
more clones than states let all the splits form together. As in the network, an action either takes its own edges or
slips onto those of any action. Only the first kind of step teaches the edges, which keeps them sharp.
"""

from dataclasses import dataclass

import numpy as np

from tnt_gym._compiled.lanes import LANES
from tnt_gym.arrays import BoolArray, FloatArray, IntArray
from tnt_gym.learners.growing.moves.clones.passes import Minibatch, add_merge_losses, backwards, forwards
from tnt_gym.learners.growing.sampler import Sampler
from tnt_gym.learners.growing.settings import SETTINGS
from tnt_gym.model.emissions.gaussian import whitened

_TEACHING = SETTINGS.minibatch - SETTINGS.held_out_steps
_FIRST_SCORED = _TEACHING - SETTINGS.run_in


@dataclass
class Proposal:
    """Clones come in bundles, and bundles in *groups* with one emission. Clone c is in bundle `c // LANES`."""

    shown: FloatArray
    """Per group: its emission, as an encoded observation."""
    linked: BoolArray
    """(groups, groups): whether edges lead from one to the other. Each is linked to itself."""
    groups: IntArray
    """The group of each bundle."""
    counts: FloatArray
    """(block, action, LANES, LANES): the steps of a recent minibatch that took each edge without a slip."""
    slip: float
    """The chance of a slip."""

    @property
    def pairs(self) -> IntArray:
        """The source bundle and the target bundle of each block."""
        return np.argwhere(self.linked[self.groups[:, None], self.groups])

    def shake(self, rng: np.random.Generator) -> None:
        """Make the clones differ: keep a trace of the edges, add random ones, and favour staying in place."""
        self.counts += self.counts.mean(axis=(2, 3), keepdims=True)
        self.counts *= rng.random(self.counts.shape, np.float32) ** 6 * 1.75
        own = np.flatnonzero(np.equal(*self.pairs.T))
        self.counts[own] += 2.0 * self.counts[own].sum(axis=3, keepdims=True) * np.eye(LANES, dtype=np.float32)
        self.slip = 0.15

    def learn(
        self, sampler: Sampler, times: IntArray, rate: float, losses: FloatArray | None
    ) -> tuple[IntArray, float]:
        """Learn from a minibatch, and add to the `losses` that `merge` takes. Return its labels and the effort."""
        minibatch, blocks, (own, chances) = self._minibatch(sampler, times), self._blocks(), self._chances()
        n_read, flows = forwards(minibatch, blocks, chances), np.zeros_like(chances)
        backwards(minibatch, blocks, np.ascontiguousarray(chances.swapaxes(2, 3)), flows, _TEACHING)
        if losses is not None:
            add_merge_losses(minibatch, self.groups, self._visits(), losses)
        own *= flows
        weight, total = len(times) / SETTINGS.minibatch, float((flows * chances).sum())
        self.counts *= 1.0 - rate * weight
        self.counts += rate * own + 1e-12  # keeps clear of subnormal numbers, which are slow
        if total > 0.0:
            self.slip += 0.1 * weight * (max(1.0 - float(own.sum()) / total, 1e-4) - self.slip)
        return minibatch.labels, 15.0 * n_read + 15.0 * len(times) + 0.5 * chances.size

    def merge(self, losses: FloatArray, n_steps: int) -> int:
        """Merge the pairs of clones that lose least over a sweep of `n_steps`, and return how many they were."""
        visits, groups, pairs, n_merged = self._visits(), self.groups.repeat(LANES), self.pairs, 0
        losses, free = losses + losses.T, visits * n_steps > 4.0 * visits.sum()
        order = np.argsort(np.argsort(visits, kind="stable"))
        cheap = (losses < SETTINGS.clone_worth) & (groups[:, None] == groups) & (order[:, None] > order) & free
        for keeper, leaver in np.argwhere(cheap)[np.argsort(losses[cheap], kind="stable")].tolist():
            if free[keeper] and free[leaver]:
                # A clone that a merge has changed much must be judged anew.
                free[keeper], free[leaver], n_merged = visits[leaver] < 0.1 * visits[keeper], False, n_merged + 1
                for bundles, counts in zip(pairs.T, (self.counts, self.counts.swapaxes(2, 3)), strict=True):
                    left = bundles == leaver // LANES, slice(None), leaver % LANES
                    counts[bundles == keeper // LANES, :, keeper % LANES] += counts[left]
                    counts[left] = 1e-12
        return n_merged

    def score(self, sampler: Sampler, n_steps: int) -> float:
        """Return the mean log-likelihood of the held-out steps among the first `n_steps`, up to a constant."""
        times = _scored_times(n_steps)
        minibatch = self._minibatch(sampler, times)
        forwards(minibatch, self._blocks(), self._chances()[1])
        return float(np.log(minibatch.evidence[~teaches(times)]).mean())

    def _visits(self) -> FloatArray:
        return self._by_source(np.einsum("bmij->bi", self.counts)).ravel()

    def _by_source(self, values: FloatArray) -> FloatArray:
        return np.add.reduceat(values, np.searchsorted(self.pairs[:, 0], np.arange(len(self.groups))))

    def _blocks(self) -> IntArray:
        blocks = np.full((len(self.groups),) * 2, -1)
        blocks[tuple(self.pairs.T)] = np.arange(len(self.counts))
        return blocks

    def _chances(self) -> tuple[FloatArray, FloatArray]:
        """Return the chance of each edge without a slip, and in all."""
        own = self.counts + np.float32(SETTINGS.clone_pseudocount)
        totals = self._by_source(np.einsum("bmij->bmi", own))[self.pairs[:, 0], :, :, None]
        slipped = own.sum(axis=1, keepdims=True) * (self.slip / totals.sum(axis=1, keepdims=True))
        own *= (1.0 - self.slip) / totals
        return own, own + slipped

    def _minibatch(self, sampler: Sampler, times: IntArray) -> Minibatch:
        steps, n_steps = sampler.replay.steps[times], len(times)
        earlier = np.maximum(np.arange(n_steps) - steps["back"], 0)
        earlier[(steps["back"] == 0) | (times[earlier] != times - steps["back"])] = -1
        nlls = nlls_at(sampler, self.shown, sampler.replay.rows[times])
        nlls = np.minimum(nlls - nlls.min(axis=0), SETTINGS.negligible_nll)
        fits = np.ascontiguousarray((np.exp(-nlls) * (nlls < SETTINGS.negligible_nll))[self.groups].T)
        beliefs, futures = np.empty((2, *fits.shape, LANES), np.float32)
        evidence, labels = np.empty(n_steps, np.float32), np.empty(n_steps, np.int16)
        return Minibatch(steps["action"].astype(np.int64), earlier, fits, beliefs, futures, evidence, labels)


def _scored_times(n_steps: int) -> IntArray:
    return np.flatnonzero(np.arange(n_steps) % SETTINGS.minibatch >= _FIRST_SCORED)


def can_be_scored(sampler: Sampler) -> bool:
    """Tell whether the held-out stretches are runs of steps. Many streams or short episodes break them up."""
    times = _scored_times(sampler.replay.labelled)
    back, room = sampler.replay.steps["back"][times], times % SETTINGS.minibatch - _FIRST_SCORED
    return bool(SETTINGS.shortest_run * np.count_nonzero((back == 0) | (back > room)) <= len(times))


def teaches(times: IntArray) -> BoolArray:
    """Tell which steps are not held out."""
    return times % SETTINGS.minibatch < _TEACHING


def nlls_at(sampler: Sampler, shown: FloatArray, rows: FloatArray) -> FloatArray:
    """Return the nll of each of the encoded observations `rows` (columns) under each of `shown` (rows)."""
    emissions, n_numbers = sampler.net.emissions, sampler.sums.shape[1]
    centres, points = (whitened(emissions.gaussian, each[:, :n_numbers]).T for each in (shown, rows))
    nlls = np.zeros((len(shown), len(rows)), np.float32)
    for centre, point in zip(centres, points, strict=True):
        nlls += 0.5 * (centre[:, None] - point) ** 2
    for column, log_odds in enumerate(emissions.symbols.log_odds, n_numbers):
        nlls += np.float32(log_odds) * (shown[:, column, None] != rows[:, column])
    return nlls
