"""A proposal as the passes read it: the M step from counts to probabilities, and the way back from flows to counts."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from tnt_gym._compiled.vectors import LANES
from tnt_gym.arrays import FloatArray, IntArray, extended
from tnt_gym.learners.growing.proposals.evidence import Evidence, numbered
from tnt_gym.learners.growing.proposals.passes import Passes, Tables
from tnt_gym.learners.growing.proposals.proposal import Proposal
from tnt_gym.learners.growing.settings import SETTINGS
from tnt_gym.model.emissions.frequencies import shrunk

PULLS = (0.0, 1.0, 4.0, 16.0, 64.0, 256.0)
"""The pseudo-counts with which rows may back off."""
Pooling = Callable[[FloatArray], FloatArray]


def _with_slips(evidence: Evidence, proposal: Proposal) -> Proposal:
    """Give each edge an empty copy under every action that has had its outcome."""
    edges, cases = np.nonzero(evidence.case_outcomes[proposal.cases, None] == evidence.case_outcomes)
    counts = proposal.counts[edges] * (cases == proposal.cases[edges])
    return proposal.with_edges(cases, proposal.sources[edges], proposal.targets[edges], counts)


class Layout:
    """Counts are one flat array of the edges, the emissions and the starts, shaped as in `Tables`.

    Attributes:
        counts: Those of the proposal.
        slip: Likewise. It is fitted along with them, unless it is 0.
    """

    def __init__(self, evidence: Evidence, proposal: Proposal) -> None:
        self._evidence, self._proposal, self.slip = evidence, proposal, proposal.slip
        proposal = _with_slips(evidence, proposal) if proposal.slip else proposal
        n_cases, n_states, width = len(evidence.case_actions), proposal.n_states, proposal.width
        rows = proposal.cases * (n_states + 1) + proposal.sources
        keys, blocks = numbered(rows * width + proposal.targets // LANES * LANES)
        rows, targets = np.divmod(keys, width)
        self._cases, self._sources = np.divmod(rows, n_states + 1)
        self._rows = evidence.case_actions[self._cases] * width + self._sources
        self._places = self._sources * width + targets
        self._mixed = evidence.case_rewarded.any() and not evidence.case_rewarded.all()
        self._shapes = (len(keys), LANES), (*proposal.emitted.shape[:2], width), (2, width)
        edges = np.bincount(blocks * LANES + proposal.targets % LANES, proposal.counts, len(keys) * LANES)
        parts = edges, extended(proposal.emitted, width, axis=2).ravel(), extended(proposal.starts, 2 * width)
        self.counts = np.concatenate(parts, dtype=np.float32)
        self._present, self._flows = (np.arange(width) < n_states).astype(np.float32), np.zeros_like(self.counts)
        bounds, length = np.searchsorted(rows, np.arange(n_cases * (n_states + 1))), SETTINGS.longest_stretch
        self.passes = Passes(
            width=width,
            effort=2e4 + 8.0 * len(blocks),
            **{name: getattr(evidence, name) for name in ("cases", "case_actions", "looks", "near", "fits")},
            look_bounds=np.searchsorted(proposal.looks, np.arange(evidence.n_looks + 1)),
            bounds=bounds.astype(np.int32).reshape(n_cases, n_states + 1),
            targets=targets.astype(np.int32),
            chances=self._tables(np.zeros_like(self.counts)),
            flows=self._tables(self._flows),
            priors=np.empty((length, width), np.float32),
            likelihoods=np.empty((length, width), np.float32),
            active=np.empty((length, width), np.int16),
            n_active=np.empty(length, np.int64),
            futures=np.zeros((3, width), np.float32),
        )

    def set_chances(self, counts: FloatArray, leaping: float = 1.0) -> None:
        """Each row of edges has a pseudo-count more, which is for a leap to any state. `leaping` scales those."""
        (edges, emitted, starts), chances, evidence = self._parts(counts), self.passes.chances, self._evidence
        sums = np.bincount(self._rows, np.einsum("bl->b", edges), evidence.n_actions * self.passes.width)
        totals = self._totals = sums.astype(np.float32).reshape(evidence.n_actions, -1)
        units = 1.0 / (totals + SETTINGS.leap_count)
        self._units = units.ravel()[self._rows, None]
        self._own, edges = chances.edges, self._completed(edges) if self._mixed else edges
        np.multiply(edges + 1e-12, self._units, out=chances.edges)  # subnormal numbers would be slow
        if self.slip:
            self._own, shares = (
                chances.edges * (1.0 - self.slip),
                self.slip / (totals.sum(axis=0) + SETTINGS.leap_count),
            )
            np.multiply(self._by_outcome(edges), shares[self._sources, None], out=chances.edges)
            np.add(chances.edges, self._own, out=chances.edges)
        leaps = evidence.case_shares[:, None] * (leaping * SETTINGS.leap_count / self._proposal.n_states)
        self.passes.leaps = (units[evidence.case_actions] * leaps).astype(np.float32)
        pooled = emitted.sum(axis=0) + SETTINGS.stray_count / emitted.shape[1]
        visits = pooled.sum(axis=0)
        chances.emissions[:] = pooled = pooled * (self._present / visits)
        if self._proposal.by_action:
            chances.emissions[:-1] = shrunk(emitted[:-1], emitted[:-1].sum(axis=1, keepdims=True), pooled)
        chances.starts[1] = visits * (self._present / (visits * self._present).sum())
        chances.starts[0] = (starts[0] + chances.starts[1]) / (starts[0].sum() + 1.0)
        self.passes.effort += 3000.0 + 0.1 * len(counts)

    def best_pull(self, counts: FloatArray, held_out: FloatArray) -> float:
        """Return the `pull` at which the chances that were set from `counts` best foretell some other counts."""
        totals, edges, leaps = self._fallback(counts)
        seen = self._parts(held_out)[0]
        blocks, lanes = np.nonzero(seen > SETTINGS.faded_count)
        rows = self._cases[blocks], self._sources[blocks]
        own, other = (
            self.passes.chances.edges[blocks, lanes] + self.passes.leaps[rows],
            edges[blocks, lanes] + leaps[rows],
        )
        pulls = np.array(PULLS, np.float32)[:, None]
        self.passes.effort += 3.0 * len(blocks)
        return PULLS[(np.log(own + pulls / (totals[rows] + pulls) * (other - own)) @ seen[blocks, lanes]).argmax()]

    def back_off(self, counts: FloatArray, pull: float) -> None:
        """Smooth the chances that were set from `counts`, with `pull` pseudo-counts for each row.

        Those are shared out as if the action decided the outcome, and had no say in the next state.
        """
        totals, edges, leaps = self._fallback(counts)
        own, weights = self.passes.chances.edges, pull / (totals + pull)
        own += weights[self._cases, self._sources, None] * (edges - own)
        self.passes.leaps += weights * (leaps - self.passes.leaps)

    def take_counts(self) -> FloatArray:
        """Return the expected counts since the last call. A leap counts for its edge, if a block has room for that."""
        flows = self.passes.flows.edges
        if self.slip:
            own, both = (float(np.einsum("bl,bl->", flows, each)) for each in (self._own, self.passes.chances.edges))
            self.slip += SETTINGS.slip_rate * (max(1.0 - own / (both + 1e-30), 1e-4) - self.slip)
        flows *= self._own + self.passes.leaps[self._cases, self._sources, None]
        counts, self._flows[:] = self._flows.copy(), 0.0
        return counts

    def end_slips(self) -> None:
        """Count the steps that slip along with the others from now on, unless the world really slips."""
        has_room = 1 < self._evidence.n_actions < SETTINGS.max_table / len(self._rows)
        if has_room and SETTINGS.least_slip < self.slip < SETTINGS.most_slip:
            return
        self.set_chances(self.counts)
        self._parts(self.counts)[0][:], self.slip = self.passes.chances.edges / self._units, 0.0

    def proposal(self) -> Proposal:
        """Return the counts as a proposal, without the edges and the states that have faded away."""
        (edges, emitted, starts), n = self._parts(self.counts), self._proposal.n_states
        blocks, lanes = np.nonzero(edges > SETTINGS.faded_count)
        targets, counts = self.passes.targets[blocks] + lanes, edges[blocks, lanes].astype(float)
        counted = self._proposal.with_edges(self._cases[blocks], self._sources[blocks], targets, counts)
        counted = counted._replace(
            emitted=emitted[..., :n].astype(float), starts=starts[0, :n].astype(float), slip=self.slip
        )
        self.passes.effort += 2e4 + 10.0 * len(counts) + 0.3 * len(self.counts)
        return counted.merged(np.where(counted.visits > 0.5, np.arange(n), -1))

    def visits(self) -> FloatArray:
        """Return those of each state, padded, and never quite 0."""
        return self._parts(self.counts)[1].sum(axis=(0, 1)) + 1e-6

    def sizes(self) -> FloatArray:
        """Count each state's parameters, those with under one count in part."""
        edges, emitted, _ = self._parts(self.counts)
        emitted = emitted if self._proposal.by_action else emitted.sum(axis=0, keepdims=True)
        sizes = np.bincount(self._sources, np.minimum(edges, 1.0).sum(axis=1), self.passes.width)
        return sizes + np.minimum(emitted, 1.0).sum(axis=(0, 1))

    def certainties(self) -> FloatArray:
        """Return the filter's mean belief in each state, at the steps where it is the true one."""
        return self._parts(self.counts)[2][1] / self.visits()

    def _fallback(self, counts: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return each row's total, and the edges and leaps of P(outcome | state, action) · P(next state | state)."""
        edges, shape, n_states = self._parts(counts)[0], self.passes.leaps.shape, self._proposal.n_states
        places, chances = self._cases * shape[1] + self._sources, np.einsum("bl->b", self.passes.chances.edges)
        outcomes = np.bincount(places, chances, math.prod(shape)).reshape(shape) + n_states * self.passes.leaps
        outcomes = (outcomes / (self._totals.sum(axis=0) + SETTINGS.leap_count)).astype(np.float32)
        self.passes.effort += 3000.0 + 0.1 * len(counts)
        return (
            self._totals[self._evidence.case_actions] + SETTINGS.leap_count,
            self._by_target(edges) * outcomes[self._cases, self._sources, None],
            outcomes * (SETTINGS.leap_count / n_states),
        )

    def _completed(self, edges: FloatArray) -> FloatArray:
        """Where only some rewards are known, all steps tell where an action leads, and those tell what it earns."""
        rewarded, shares = (
            each[self._cases, None] for each in (self._evidence.case_rewarded, self._evidence.case_shares)
        )
        given = (edges + SETTINGS.stray_count * shares) / (self._by_ending(edges * rewarded) + SETTINGS.stray_count)
        return (self._by_ending(edges) * np.where(rewarded, given, 1.0)).astype(np.float32)

    @cached_property
    def _by_target(self) -> Pooling:
        return self._pooling(np.zeros_like(self._evidence.case_actions))

    @cached_property
    def _by_outcome(self) -> Pooling:
        return self._pooling(self._evidence.case_outcomes)

    @cached_property
    def _by_ending(self) -> Pooling:
        return self._pooling(self._evidence.case_endings)

    def _pooling(self, kinds: IntArray) -> Pooling:
        """Return what sums each edge with those between the same states, under all cases of the same kind."""
        pools, n = numbered(kinds[self._cases] * self.passes.width**2 + self._places)[1], len(self._places)
        matrix = csr_array((np.ones(n, np.float32), (pools, np.arange(n))), shape=(n, n))
        return lambda edges: (matrix @ edges)[pools]

    def _parts(self, flat: FloatArray) -> list[FloatArray]:
        first, second, _ = map(math.prod, self._shapes)
        parts = flat[:first], flat[first : first + second], flat[first + second :]
        return [part.reshape(shape) for part, shape in zip(parts, self._shapes, strict=True)]

    def _tables(self, flat: FloatArray) -> Tables:
        edges, emissions, starts = self._parts(flat)
        return Tables(edges=edges, emissions=emissions, starts=starts)
