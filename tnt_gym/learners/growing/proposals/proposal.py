"""A proposed set of states, as the soft counts of a POMDP: P(s′, outcome | s, action) · P(symbol | s′, action)."""

from typing import Any, NamedTuple, Self

import numpy as np

from tnt_gym._compiled.vectors import LANES
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.growing.proposals.evidence import Evidence, numbered
from tnt_gym.learners.growing.settings import SETTINGS
from tnt_gym.model.steps import START


class Proposal(NamedTuple):
    """Edges may repeat, and then add up. Where the evidence is not symbolic, a state shows what its look does."""

    cases: IntArray
    sources: IntArray
    targets: IntArray
    counts: FloatArray
    emitted: FloatArray
    """(actions + 1, symbols or 1, states)"""
    starts: FloatArray
    looks: IntArray
    """The commonest of each state. States are kept in this order, so that look-alikes share bundles."""
    by_action: bool = False
    """Whether emissions depend on the action."""
    slip: float = 0.0
    """The chance that an action takes the edges of any action, as in the learner's own estimate. Steps that slipped
    are not counted, which keeps the edges few and sharp."""

    @classmethod
    def from_labels(cls, evidence: Evidence, labels: IntArray, by_action: bool = False) -> Self:
        """Count any labelling of the steps."""
        labels = numbered(labels)[1]
        n_states, linked = int(labels.max()) + 1, np.flatnonzero(evidence.cases >= 0)
        seen = np.bincount(labels * evidence.n_looks + evidence.looks, minlength=n_states * evidence.n_looks)
        shape = evidence.n_actions + 1, evidence.n_looks if evidence.symbolic else 1, n_states
        contexts = np.where(evidence.actions < 0, evidence.n_actions, evidence.actions)
        places = np.ravel_multi_index((contexts, evidence.looks * evidence.symbolic, labels), shape)
        return cls(
            evidence.cases[linked],
            labels[linked - 1],
            labels[linked],
            np.ones(len(linked)),
            np.bincount(places, minlength=np.prod(shape)).reshape(shape).astype(float),
            np.bincount(labels[evidence.actions == START], minlength=n_states).astype(float),
            seen.reshape(n_states, -1).argmax(axis=1),
            by_action,
        ).merged(np.arange(n_states))

    @property
    def n_states(self) -> int:
        return len(self.looks)

    @property
    def size(self) -> int:
        """What it pays the price of a state for."""
        return self.n_states + self.by_action

    @property
    def width(self) -> int:
        """The length of a table by state, in whole bundles."""
        return -(-self.n_states // LANES) * LANES

    @property
    def visits(self) -> FloatArray:
        return self.emitted.sum(axis=(0, 1))

    def merged(self, heirs: IntArray) -> Self:
        """Return the proposal in which each state has passed its counts to its heir, or been dropped for -1."""
        kept = np.flatnonzero(heirs >= 0)
        emitted, starts = np.zeros_like(self.emitted), np.bincount(heirs[kept], self.starts[kept], self.n_states)
        np.add.at(emitted.T, heirs[kept], self.emitted.T[kept])
        looks = emitted.sum(axis=0).argmax(axis=0) if emitted.shape[1] > 1 else self.looks
        states = np.unique(heirs[kept])
        states, numbers = states[np.argsort(looks[states], kind="stable")], np.full(self.n_states + 1, -1)
        numbers[states], n = np.arange(len(states)), len(states)
        sources, targets = numbers[heirs[self.sources]], numbers[heirs[self.targets]]
        whole = (sources >= 0) & (targets >= 0)
        keys, places = numbered(((self.cases * n + sources) * n + targets)[whole])
        counts: Any = np.bincount(places, self.counts[whole], len(keys))
        merged = self.with_edges(keys // (n * n), keys // n % n, keys % n, counts)
        return merged._replace(emitted=emitted[..., states], starts=starts[states].astype(float), looks=looks[states])

    def with_edges(self, cases: IntArray, sources: IntArray, targets: IntArray, counts: FloatArray) -> Self:
        return self._replace(cases=cases, sources=sources, targets=targets, counts=counts)

    def fits(self, evidence: Evidence) -> bool:
        """Tell whether its tables are small enough to be worked on."""
        n_edges = len(self.counts) * (evidence.n_actions if self.slip else 1)
        size = max(len(evidence.case_actions) * self.width, n_edges, self.emitted.size)
        return self.n_states <= SETTINGS.max_states and size <= SETTINGS.max_table
