"""When to make proposals. They relabel the whole past, so they end once a step has left the replay buffer."""

from dataclasses import dataclass, field

import numpy as np

from tnt_gym.arrays import IntArray
from tnt_gym.learners.growing.objective import accepts
from tnt_gym.learners.growing.proposals.evidence import Evidence
from tnt_gym.learners.growing.proposals.fitting import finished
from tnt_gym.learners.growing.proposals.memory import Puzzle, best_memory
from tnt_gym.learners.growing.proposals.reading import read_buffer, weigh_looks
from tnt_gym.learners.growing.proposals.rounds import Round
from tnt_gym.learners.growing.sampler import Sampler
from tnt_gym.learners.growing.settings import SETTINGS


@dataclass
class Proposals:
    """What the search remembers."""

    next_round: int = SETTINGS.first_round
    last_round: int = 0
    promising: bool = False
    """Whether the last round gained."""
    hidden: bool = False
    """Whether the past has been found to tell more than the latest observation."""
    vouched: IntArray = field(default_factory=lambda: np.zeros(0, np.int64))
    """The ids of adopted nodes. They differ by less than the merge test of a review can see."""
    round: Round | None = None
    allowance: float = 0.0
    """The effort that the steps since the round began have paid for."""

    @property
    def busy(self) -> bool:
        """Whether it has a use for a longer buffer."""
        return self.promising or self.round is not None

    def consider(self, sampler: Sampler, last_chance: bool = False) -> None:
        """Start a round if one is due and has something to find."""
        now, net = sampler.replay.labelled, sampler.net
        due = now >= self.next_round or (
            last_chance and (self.promising or now > SETTINGS.fresh_data * self.last_round)
        )
        if not due or self.round or now > len(sampler.replay.steps):
            return
        self.last_round, self.next_round = now, now * (SETTINGS.calm_growth if now > SETTINGS.round_steps // 4 else 2)
        small = net.n_live <= SETTINGS.max_states and not sampler.is_continuous
        if not small or (read := read_buffer(sampler)) is None:
            return
        evidence, labels, leaders = read
        self.hidden |= not len(leaders) and len(sampler.established) > evidence.n_looks
        if not self.hidden:
            puzzle = Puzzle(evidence, evidence.looks)
            gain = finished(best_memory(puzzle, puzzle.rivals(SETTINGS.first_rivals)))[0]
            self.hidden = accepts(gain, evidence.n_looks)
        self.next_round = 2 * now if self.hidden else self.next_round
        if self.hidden and Puzzle(evidence, labels).entropy > SETTINGS.clear_gain:
            weigh_looks(sampler, evidence, leaders)
            by_action = net.emissions.frequencies.counts.shape[1] > 1
            self.round, self.allowance = Round(evidence, labels, by_action, int(sampler.search.random)), 0.0

    def work(self, sampler: Sampler, effort: float) -> tuple[Evidence, IntArray, bool] | None:
        """Go on with the round, if any. If it ends with a better map, return the arguments of `adopt`."""
        if sampler.replay.now > len(sampler.replay.steps):
            self.round = None
        self.allowance += effort
        if self.round is None or (verdict := self.round.work(self.allowance)) is None:
            return None
        done, self.round, self.promising = self.round, None, verdict.gained
        if verdict.labels is None or verdict.labels.max() >= min(sampler.ids.capacity, sampler.max_live):
            self.promising = False
            return None
        if verdict.gained:
            self.next_round = min(self.next_round, int(SETTINGS.fresh_data * self.last_round))
        return done.evidence, verdict.labels, verdict.by_action

    def vouch(self, sampler: Sampler) -> None:
        """Note the nodes that were just adopted."""
        self.vouched = sampler.net.nodes["id"][sampler.established]

    def withdraw(self, sampler: Sampler, n_changed: int) -> None:
        """Stop vouching for ids that were freed, and for all if many actions of the world have just changed."""
        if len(self.vouched):
            in_use = np.isin(self.vouched, sampler.net.nodes["id"][sampler.established])
            self.vouched = self.vouched[in_use & (n_changed < SETTINGS.changed_share * len(self.vouched))]
