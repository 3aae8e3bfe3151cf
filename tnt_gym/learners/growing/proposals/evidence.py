"""The steps of the replay buffer as proposals read them: one stream after another, and cut into stretches."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tnt_gym.arrays import BoolArray, FloatArray, IntArray
from tnt_gym.learners.growing.settings import SETTINGS
from tnt_gym.model.steps import START
from tnt_gym.model.transitions import UNREWARDED


def numbered(values: IntArray) -> tuple[IntArray, IntArray]:
    """Return the distinct values, none of which is negative, and the place of each value among them."""
    highest = int(values.max(initial=0))
    if highest > 8 * len(values):
        return np.unique(values, return_inverse=True)
    places = np.zeros(highest + 1, np.int64)  # several times as fast as sorting
    places[values] = 1
    distinct = np.flatnonzero(places)
    places[distinct] = np.arange(len(distinct))
    return distinct, places[values]


@dataclass
class Evidence:
    """Each step has a *look*: its symbol, or else the group of look-alike nodes that its label belongs to."""

    n_actions: int
    n_looks: int
    reward_bounds: FloatArray
    """Between the classes of rewards."""
    times: IntArray
    """Where each step is in the buffer."""
    actions: IntArray
    """What led to it, or `START` or `UNLINKED`."""
    outcomes: IntArray
    """The class of its reward and ending."""
    looks: IntArray
    near: IntArray
    fits: FloatArray
    """Where looks are groups: the few that fit each step best, and their likelihoods with that of all others last.
    Where they are symbols, both are empty, and proposals learn the emissions too."""

    @property
    def symbolic(self) -> bool:
        return not len(self.near)

    @cached_property
    def _numbered_cases(self) -> tuple[IntArray, IntArray, IntArray]:
        linked, n_outcomes = self.actions >= 0, int(self.outcomes.max()) + 1
        cases = self.actions.copy()
        keys, cases[linked] = numbered((self.actions * n_outcomes + self.outcomes)[linked])
        return cases, *np.divmod(keys, n_outcomes)

    @property
    def cases(self) -> IntArray:
        """Per step: a number for its pair of action and outcome, or `START` or `UNLINKED`."""
        return self._numbered_cases[0]

    @property
    def case_actions(self) -> IntArray:
        return self._numbered_cases[1]

    @property
    def case_outcomes(self) -> IntArray:
        return self._numbered_cases[2]

    @property
    def case_rewarded(self) -> BoolArray:
        """Whether the reward of each case is known."""
        return self.case_outcomes < UNREWARDED

    @property
    def case_endings(self) -> IntArray:
        """A number for the pair of action and ending of each case, which is all that an unrewarded step tells."""
        return 2 * self.case_actions + self.case_outcomes % 2

    @cached_property
    def case_shares(self) -> FloatArray:
        """P(outcome | action) of each case."""
        counts, endings, rewarded = np.bincount(self.cases[self.cases >= 0]), self.case_endings, self.case_rewarded
        shares = np.bincount(endings, counts)[endings] / np.bincount(self.case_actions, counts)[self.case_actions]
        return shares * np.divide(
            counts, np.bincount(endings, counts * rewarded)[endings], np.ones(len(counts)), where=rewarded
        )

    @cached_property
    def stretches(self) -> IntArray:
        """Rows of (first step, end). Each is filtered by itself, and begins with an episode where that can be."""
        starts, cuts, n_steps = np.append(np.flatnonzero(self.actions == START), 2**62), [0], len(self.times)
        longest = min(SETTINGS.longest_stretch, n_steps // (2 * SETTINGS.n_folds) + 1)  # so that no fold is empty
        while cuts[-1] < n_steps:
            start = starts[np.searchsorted(starts, cuts[-1] + SETTINGS.shortest_stretch)]
            cuts.append(min(start, cuts[-1] + longest, n_steps))
        return np.column_stack((cuts[:-1], cuts[1:]))

    @cached_property
    def folds(self) -> list[IntArray]:
        """The stretches, shared out at random. Each fold is scored by the counts of the others."""
        shuffled = np.random.default_rng(len(self.times)).permutation(self.stretches)
        return [shuffled[fold :: SETTINGS.n_folds].copy() for fold in range(SETTINGS.n_folds)]
