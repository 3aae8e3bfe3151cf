"""When to start a round, and whether its proposal replaces the network's nodes."""

from dataclasses import dataclass, field

import numpy as np

from tnt_gym.arrays import IntArray
from tnt_gym.learners.growing.moves.clones.rounds import Round, new_round
from tnt_gym.learners.growing.sampler import Sampler
from tnt_gym.learners.growing.settings import SETTINGS


@dataclass
class CloneSearch:
    """What the search remembers. It runs only while all steps ever seen are in the replay buffer."""

    next_round: int = SETTINGS.first_proposal
    promising: bool = False
    vouched: IntArray = field(default_factory=lambda: np.zeros(0, np.int64))
    """The ids of adopted nodes. They differ by less than the network's own merge test can see."""
    round: Round | None = None

    def consider(self, sampler: Sampler, aliased: bool, last_chance: bool = False) -> None:
        """Start a round if one is due. `aliased` says that splits are still finding look-alikes."""
        now = sampler.replay.labelled
        due = now >= self.next_round or (last_chance and self.promising)
        if not due or self.round or now > len(sampler.replay.steps):
            return
        if self.promising or (aliased and sampler.predictability() < SETTINGS.puzzling_share):
            self.round, self.next_round = new_round(sampler), 2 * now
            self.promising &= self.round is not None

    def work(self, sampler: Sampler, effort: float) -> IntArray | None:
        """Go on with the round, if any. If it ends with a better map, return the clone of each step."""
        now = sampler.replay.labelled
        if now > len(sampler.replay.steps):
            self.round = None
        if self.round is None or not self.round.work(sampler, effort):
            return None
        done, self.round = self.round, None
        fits = sampler.net.n_live + np.count_nonzero(np.bincount(done.labels)) <= sampler.max_live
        self.promising = bool(fits) and done.lead(sampler) > SETTINGS.winning_lead
        if not self.promising:
            return None
        self.next_round = now + SETTINGS.proposal_rest
        return done.labels

    def vouch(self, sampler: Sampler) -> None:
        """Note the nodes that were just adopted."""
        nodes = sampler.net.nodes[sampler.established]
        self.vouched = nodes["id"][nodes["visits"] > SETTINGS.vouched_visits]

    def withdraw(self, sampler: Sampler, n_changed: int) -> None:
        """Stop vouching for ids that were freed, and for all if many actions of the world have just changed."""
        if len(self.vouched):
            in_use = np.isin(self.vouched, sampler.net.nodes["id"][sampler.established])
            self.vouched = self.vouched[in_use & (n_changed < SETTINGS.changed_share * len(self.vouched))]
