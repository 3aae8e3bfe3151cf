"""Fit a proposal by EM and score it. The work is done by generators, which yield its effort a little at a time."""

from collections.abc import Callable, Generator, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.sparse import csr_array

from tnt_gym._compiled.vectors import LANES
from tnt_gym.arrays import FloatArray, IntArray, extended
from tnt_gym.learners.growing.objective import accepts
from tnt_gym.learners.growing.proposals import passes
from tnt_gym.learners.growing.proposals.evidence import Evidence, numbered
from tnt_gym.learners.growing.proposals.passes import Passes, Tables
from tnt_gym.learners.growing.proposals.proposal import Proposal
from tnt_gym.learners.growing.settings import SETTINGS
from tnt_gym.model.emissions.frequencies import shrunk

_Result = TypeVar("_Result")
Work = Generator[float, None, _Result]
PARAMETER_COST = 0.5 + SETTINGS.optimism
"""What a parameter that is not needed takes from a score."""


def finished(work: Work[_Result]) -> _Result:
    """Do all of some work at once."""
    try:
        while True:
            next(work)
    except StopIteration as done:
        result: _Result = done.value
        return result


class Scored(NamedTuple):
    """A proposal with an estimate of its held-out log-likelihood."""

    proposal: Proposal
    score: float
    promise: float
    """About the score that it would have if its parameters cost nothing, and so the most that merges could give."""
    unseen: float
    """The log-likelihood of the first fold, which EM was never run on."""

    def beats(self, other: "Scored") -> bool:
        """Apply the one rule. More states must also hold up on the unseen fold, since EM can learn noise by heart."""
        gain, added = self.score - other.score, self.proposal.size - other.proposal.size
        if added > 0:
            gain = min(gain, (gain + SETTINGS.n_folds * (self.unseen - other.unseen)) / 2)
        return accepts(gain, added)

    def clearly_beats(self, other: "Scored") -> bool:
        """Tell whether it predicts so much better that a further search is worth its effort."""
        return self.score > other.score + SETTINGS.clear_gain + SETTINGS.clear_share * abs(other.score)


class Fit:
    """A proposal laid out for the passes. Its edges, emissions and starts are one flat array of `counts`."""

    def __init__(self, evidence: Evidence, proposal: Proposal) -> None:
        self.evidence, self._proposal = evidence, proposal
        n_cases, n_states, width = len(evidence.case_actions), proposal.n_states, proposal.width
        rows = proposal.cases * (n_states + 1) + proposal.sources
        keys, blocks = np.unique(rows * width + proposal.targets // LANES * LANES, return_inverse=True)
        rows, targets = np.divmod(keys, width)
        self._cases, self._sources = np.divmod(rows, n_states + 1)
        self._rows = evidence.case_actions[self._cases] * width + self._sources
        self._shapes = (len(keys), LANES), (*proposal.emitted.shape[:2], width), (2, width)
        edges = np.bincount(blocks * LANES + proposal.targets % LANES, proposal.counts, len(keys) * LANES)
        parts = edges, extended(proposal.emitted, width, axis=2).ravel(), extended(proposal.starts, 2 * width)
        self.counts = np.concatenate(parts, dtype=np.float32)
        self._present, self._flows = (np.arange(width) < n_states).astype(np.float32), np.zeros_like(self.counts)
        length = SETTINGS.longest_stretch
        self._passes = Passes(
            width=width,
            **{name: getattr(evidence, name) for name in ("cases", "case_actions", "looks", "near", "fits")},
            look_bounds=np.searchsorted(proposal.looks, np.arange(evidence.n_looks + 1)),
            bounds=np.searchsorted(rows, np.arange(n_cases * (n_states + 1)))
            .astype(np.int32)
            .reshape(-1, n_states + 1),
            targets=targets.astype(np.int32),
            chances=self._tables(np.zeros_like(self.counts)),
            flows=self._tables(self._flows),
            priors=np.empty((length, width), np.float32),
            likelihoods=np.empty((length, width), np.float32),
            active=np.empty((length, width), np.int16),
            n_active=np.empty(length, np.int64),
            futures=np.zeros((2, width), np.float32),
        )
        self._passes.effort = 2e4 + 8.0 * len(blocks)
        pools = numbered((evidence.case_outcomes[self._cases] * n_states + self._sources) * width + targets)[1]
        self._pools, self._slip = pools, 0.0
        self._pooling = csr_array((np.ones(len(pools), np.float32), (pools, np.arange(len(pools)))))
        self._batch = max(min(len(evidence.times) // 8, SETTINGS.minibatch), SETTINGS.longest_stretch, len(self.counts) // 16)

    def proposal(self) -> Proposal:
        """Return the counts as a proposal, without the edges and the states that have faded away."""
        (edges, emitted, starts), n = self._parts(self.counts), self._proposal.n_states
        blocks, lanes = np.nonzero(edges > SETTINGS.faded_count)
        targets, counts = self._passes.targets[blocks] + lanes, edges[blocks, lanes].astype(float)
        counted = self._proposal.with_edges(self._cases[blocks], self._sources[blocks], targets, counts)
        counted = counted._replace(emitted=emitted[..., :n].astype(float), starts=starts[0, :n].astype(float))
        return counted.merged(np.where(counted.visits > 0.5, np.arange(n), -1))

    def explore(self, rng: np.random.Generator, affordable: Callable[[], bool]) -> Work[None]:
        """Run stepwise EM at a high rate, which jolts it out of poor optima, for as long as that gains."""
        n_steps, best, n_idle = len(self.evidence.times), -np.inf, 0
        repeats, self._slip = max(SETTINGS.epoch // n_steps, 1), SETTINGS.first_slip
        for _ in range(SETTINGS.most_epochs):
            mean, n_idle = 0.0, n_idle + 1
            for _ in range(repeats):
                mean += (yield from self._sweep(rng, SETTINGS.exploring_rate))[0] / (repeats * n_steps)
            if mean > best + SETTINGS.epoch_progress * abs(mean):
                best, n_idle = mean, 0
            if n_idle >= SETTINGS.idle_epochs or n_idle * n_steps >= SETTINGS.idle_steps or not affordable():
                break
        self._set_chances(self.counts)
        self._parts(self.counts)[0][:] = self._passes.chances.edges / self._units
        self._slip = 0.0

    def scored(self, rng: np.random.Generator) -> Work[Scored]:
        """Settle the counts in one gentle sweep, and score them."""
        self.counts = (yield from self._sweep(rng, SETTINGS.settling_rate))[1]
        return (yield from self.cross_validated())

    def _sweep(self, rng: np.random.Generator, rate: float) -> Work[tuple[float, FloatArray]]:
        """Run stepwise EM through the evidence once. Return the log-likelihood of what it met, and the sweep's counts.

        A minibatch has the weight `rate`. The counts of the last sweep keep a small one, lest rare events be lost.
        """
        anchor, running, swept, log_likelihood = (
            SETTINGS.anchor * self.counts,
            self.counts.copy(),
            0.0 * self.counts,
            0.0,
        )
        for batch, share in self._batches(rng.permutation(np.concatenate(self.evidence.folds[1:]))):
            self._set_chances(running + anchor)
            log_likelihood += passes.run(self._passes, batch, True)
            counts = self._take_counts()
            running += rate * (counts / share - running)
            swept += counts
            yield self._spent()
        self.counts = running + anchor
        return log_likelihood, swept + anchor

    def cross_validated(self) -> Work[Scored]:
        """Take one step of EM, and score each fold by the counts of the others.

        Those were shared out among the states by a model that had seen the fold, which flatters each parameter
        of a state as far as the filter is in doubt about it.
        """
        self._set_chances(self.counts)
        counts, scores = [], []
        for fold in self.evidence.folds:
            yield from self._each(fold, passes.run, True)
            counts.append(self._take_counts())
        self.counts = np.sum(counts, axis=0)
        for fold, own in zip(self.evidence.folds, counts, strict=True):
            self._set_chances(np.maximum(self.counts - own, 0.0))
            scores.append(sum((yield from self._each(fold, passes.run, False))))
        proposal = self.proposal()
        self._passes.effort += 2e4 + 10.0 * len(proposal.counts) + 0.3 * len(self.counts)
        yield self._spent()
        sizes, doubts = self._sizes_and_doubts()
        flattery = SETTINGS.optimism * float(sizes @ doubts)
        return Scored(proposal, sum(scores) - flattery, sum(scores) + 0.5 * float(sizes.sum()), scores[0])

    def labels(self, rng: np.random.Generator) -> Work[IntArray]:
        """Draw a state for each step."""
        self._set_chances(self.counts)
        labels = np.empty(len(self.evidence.times), np.int64)
        yield from self._each(self.evidence.stretches, passes.draw_labels, rng.random(len(labels)), labels)
        return labels

    def merge_losses(self) -> Work[FloatArray]:
        """Estimate the nats that a merge of each pair of states would lose."""
        self._set_chances(self.counts)
        visits, n = self._parts(self.counts)[1].sum(axis=(0, 1)) + np.float32(1e-6), self._proposal.n_states
        losses = np.zeros((len(visits),) * 2, np.float32)
        yield from self._each(self.evidence.stretches, passes.add_merge_losses, visits, losses)
        return (losses + losses.T)[:n, :n]

    def _sizes_and_doubts(self) -> tuple[FloatArray, FloatArray]:
        """Count each state's parameters, those with under one count in part. Rate from 0 to 1 how hidden it is."""
        edges, emitted, starts = self._parts(self.counts)
        sizes = np.bincount(self._sources, np.minimum(edges, 1.0).sum(axis=1), self._passes.width)
        sizes += np.minimum(emitted if self._proposal.by_action else emitted.sum(axis=0)[None], 1.0).sum(axis=(0, 1))
        certainty = starts[1] / np.maximum(emitted.sum(axis=(0, 1)), 1e-6)
        return sizes, np.clip((1.0 - certainty) / SETTINGS.full_doubt, 0.0, 1.0)

    def _each(self, stretches: IntArray, kernel: Any, *arguments: Any) -> Work[list[Any]]:
        results = []
        for batch, _ in self._batches(stretches):
            results.append(kernel(self._passes, batch, *arguments))
            yield self._spent()
        return results

    def _batches(self, stretches: IntArray) -> Iterator[tuple[IntArray, float]]:
        """Yield minibatches of the stretches, each with its share of all steps."""
        n_steps = len(self.evidence.times)
        for batch in np.array_split(stretches, max(int(np.diff(stretches).sum()) // self._batch, 1)):
            if len(batch):
                yield batch, float(np.diff(batch).sum() / n_steps)

    def _spent(self) -> float:
        effort, self._passes.effort = self._passes.effort, 0.0
        return effort

    def _parts(self, flat: FloatArray) -> list[FloatArray]:
        a, b, _ = (int(np.prod(shape)) for shape in self._shapes)
        return [part.reshape(shape) for part, shape in zip((flat[:a], flat[a : a + b], flat[a + b :]), self._shapes)]

    def _tables(self, flat: FloatArray) -> Tables:
        edges, emissions, starts = self._parts(flat)
        return Tables(edges=edges, emissions=emissions, starts=starts)

    def _set_chances(self, counts: FloatArray) -> None:
        """The M step. Each row has one pseudo-count more, which is for a leap to any state."""
        (edges, emitted, starts), chances, evidence = self._parts(counts), self._passes.chances, self.evidence
        n_states, width = self._proposal.n_states, self._passes.width
        totals = np.bincount(self._rows, np.einsum("bl->b", edges), evidence.n_actions * width)
        units = (1.0 / (totals + SETTINGS.leap_count)).astype(np.float32)
        np.multiply(edges + np.float32(1e-12), units[self._rows, None], out=chances.edges)  # no subnormal numbers
        self._own, self._units = chances.edges, units[self._rows, None]
        if self._slip:
            self._own = chances.edges * np.float32(1.0 - self._slip)
            shares = (self._slip / (totals.reshape(-1, width).sum(axis=0) + SETTINGS.leap_count)).astype(np.float32)
            np.multiply((self._pooling @ edges)[self._pools], shares[self._sources, None], out=chances.edges)
            chances.edges += self._own
        leaps = units.reshape(-1, width)[evidence.case_actions] * evidence.case_shares[:, None]
        self._passes.leaps = (leaps * (SETTINGS.leap_count / n_states)).astype(np.float32)
        pooled = emitted.sum(axis=0) + np.float32(SETTINGS.stray_count / emitted.shape[1])
        visits = pooled.sum(axis=0)
        chances.emissions[:] = pooled = pooled * (self._present / visits)
        if self._proposal.by_action:
            chances.emissions[:-1] = shrunk(emitted[:-1], emitted[:-1].sum(axis=1, keepdims=True), pooled)
        chances.starts[1] = visits * (self._present / visits.sum())
        chances.starts[0] = (starts[0] + chances.starts[1]) / (starts[0].sum() + 1.0)
        self._passes.effort += 3000.0 + 0.1 * len(counts)

    def _take_counts(self) -> FloatArray:
        """Return the expected counts since the last call. A leap counts for the edge that it took, if that has a lane."""
        leaps = self._passes.leaps[self._cases, self._sources]
        flows = self._passes.flows.edges
        if self._slip:
            taken = np.vdot(flows, self._own) / (np.vdot(flows, self._passes.chances.edges) + 1e-30)
            self._slip += SETTINGS.slip_rate * (max(1.0 - float(taken), 1e-4) - self._slip)
        flows *= self._own + leaps[:, None]
        counts, self._flows[:] = self._flows.copy(), 0.0
        return counts
