"""One round of the search: a proposal explores until it makes no more progress, then merges its duplicate clones."""

from dataclasses import dataclass, field

import numpy as np

from tnt_gym._compiled.lanes import LANES
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.growing.moves.clones.copying import copy_network
from tnt_gym.learners.growing.moves.clones.proposal import Proposal
from tnt_gym.learners.growing.sampler import Sampler
from tnt_gym.learners.growing.settings import SETTINGS


@dataclass
class Round:
    """One proposal's way through the buffer."""

    proposal: Proposal
    started: int
    """The time when it began. Its progress is scored on the steps before."""
    losses: FloatArray
    """What merging each pair of clones would have lost in this sweep."""
    best: float = -1e9
    n_sweeps: int = 0
    merging: bool = False
    n_idle: int = 0
    """Sweeps of exploring since the last progress, or sweeps of merging that found little."""
    credit: float = 0.0
    """The effort that it may still spend."""
    labels: IntArray = field(default_factory=lambda: np.zeros(0, np.int16))
    """The clone of each step that this sweep has passed."""

    def work(self, sampler: Sampler, effort: float) -> bool:
        """Go on for about this much effort. Return True when done; `labels` then covers the labelled steps."""
        self.credit += effort
        now = sampler.replay.labelled
        while self.credit > 0.0:
            times = np.arange(len(self.labels), min(len(self.labels) + SETTINGS.minibatch, now))
            rate, losses = (SETTINGS.merging_rate, self.losses) if self.merging else (SETTINGS.exploring_rate, None)
            labels, spent = self.proposal.learn(sampler, times, rate, losses)
            self.labels, self.credit = np.append(self.labels, labels), self.credit - spent
            if len(self.labels) == now:
                if self.merging and self.n_idle >= SETTINGS.merging_sweeps - 1:
                    return True
                self._end_sweep(sampler)
        return False

    def _end_sweep(self, sampler: Sampler) -> None:
        self.n_sweeps += 1
        if self.merging:
            n_merged = self.proposal.merge(self.losses, len(self.labels))
            self.n_idle += n_merged <= SETTINGS.few_merges or self.n_sweeps >= 1.2 * SETTINGS.most_sweeps
        else:
            score, self.n_idle = self.proposal.score(sampler, self.started), self.n_idle + 1
            if score > self.best + SETTINGS.sweep_progress:
                self.best, self.n_idle = score, 0
            if self.n_idle >= SETTINGS.idle_sweeps or self.n_sweeps >= SETTINGS.most_sweeps:
                self.merging, self.n_idle = True, 0
        self.labels, self.losses = self.labels[:0], np.zeros_like(self.losses)

    def lead(self, sampler: Sampler) -> float:
        """Return the held-out nats per step by which the proposal beats the network as it is now."""
        present, now = copy_network(sampler), sampler.replay.labelled
        return 0.0 if present is None else self.proposal.score(sampler, now) - present.score(sampler, now)


def new_round(sampler: Sampler) -> Round | None:
    """Return a round that starts from the network, if that can be copied."""
    proposal = copy_network(sampler)
    if proposal is None:
        return None
    proposal.shake(np.random.default_rng(sampler.search.random))
    return Round(proposal, sampler.replay.labelled, np.zeros((len(proposal.groups) * LANES,) * 2, np.float32))
