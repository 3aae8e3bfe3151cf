"""Propose memory outright. EM cannot find a cue many steps back, since every link of the chain must form at once.

The candidates are small automata over the looks of an episode. If the labels were all that the past has to say, none
would tell anything more about the next outcome and look.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations

import numpy as np
from scipy.special import gammaln

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.growing.proposals.evidence import Evidence, numbered
from tnt_gym.learners.growing.proposals.fitting import Work
from tnt_gym.learners.growing.settings import SETTINGS

Automaton = Callable[[], IntArray]
"""Returns its state after each step."""


class Recall:
    """The automata over some evidence."""

    def __init__(self, evidence: Evidence) -> None:
        self._looks, self._n_looks, self._steps = evidence.looks, evidence.n_looks, np.arange(len(evidence.looks))
        self._began = np.maximum.accumulate(np.where(evidence.actions < 0, self._steps, 0))
        self._actions, self._n_actions = evidence.actions, evidence.n_actions

    def shown_at(self, step: int) -> IntArray:
        """The look at one step of the episode."""
        return self._recalled(np.where(self._began + step <= self._steps, self._began + step, -1))

    def shown_before(self, lag: int) -> IntArray:
        """The look so many steps ago. It takes a `window` to know that at every step."""
        return self._recalled(self._steps - lag)

    def window(self, lag: int) -> IntArray:
        """All the looks since then."""
        states = self.shown_before(1)
        for each in range(2, lag + 1):
            states = numbered(states * (self._n_looks + 1) + self.shown_before(each))[1]
        return states

    def labelled_before(self, labels: IntArray) -> IntArray:
        """The label of the step before, which may hold a memory that the present one has lost."""
        return (np.roll(labels, 1) + 1) * (self._steps > self._began)

    def done_last(self, count: int) -> IntArray:
        """The last few actions."""
        states = np.zeros_like(self._steps)
        for lag in range(count):
            done = (self._actions.take(self._steps - lag, mode="clip") + 1) * (self._steps - lag > self._began)
            states = states * (self._n_actions + 1) + done
        return states

    def seen_last(self, first: int, second: int) -> IntArray:
        """Which of two looks was seen last."""
        last = np.maximum.accumulate(self._steps * ((self._looks == first) | (self._looks == second)))
        seen = self._recalled(last)
        return (seen == first + 1) + 2 * (seen == second + 1)

    def _recalled(self, steps: IntArray) -> IntArray:
        return (self._looks.take(steps, mode="clip") + 1) * (steps >= self._began)


class Puzzle:
    """The steps whose outcome and look do not follow from the label before them and the action."""

    def __init__(self, evidence: Evidence, labels: IntArray) -> None:
        steps = np.flatnonzero(evidence.cases >= 0)
        keys = (labels[steps - 1] * len(evidence.case_actions) + evidence.cases[steps]) * evidence.n_looks
        keys, events = numbered(keys + evidence.looks[steps])
        counts = np.bincount(events)
        states, cases = np.divmod(keys // evidence.n_looks, max(len(evidence.case_actions), 1))
        rows, self._rows = np.unique(states * evidence.n_actions + evidence.case_actions[cases], return_inverse=True)
        self._states, self._shares = rows // evidence.n_actions, counts / np.bincount(self._rows, counts)[self._rows]
        uncertain = self._shares[events] < 1.0
        self._before, self._events = steps[uncertain] - 1, events[uncertain]
        self._looks, self._counts = keys % evidence.n_looks, counts
        self.evidence, self.labels, self.entropy = evidence, labels, -float(counts @ np.log(self._shares))

    def gain(self, feature: IntArray) -> float:
        """Estimate the nats that states would gain from knowing a feature of each step, less the price of their copies.

        It is the Bayes factor of a Dirichlet around each row's frequencies, so chance gives x nats once in eˣ tries.
        """
        n_values, pull = int(feature.max()) + 1, SETTINGS.memory_pull
        (events, values), counts = _tally(self._events * n_values + feature[self._before], n_values)
        prior, rows = pull * self._shares[events], self._rows[events]
        gains = gammaln(counts + prior) - gammaln(prior) - counts * np.log(self._shares[events])
        (own, _), totals = _tally(rows * n_values + values, n_values, counts)
        gains = np.bincount(rows, gains, len(self._states))
        gains -= np.bincount(own, gammaln(totals + pull) - gammaln(pull), len(self._states))
        return float(np.maximum(gains - SETTINGS.memory_doubt, 0.0).sum())

    def rivals(self) -> list[tuple[int, int]]:
        """Return pairs of looks, first those that most often come in each other's place, as the two forms of a cue do."""
        table = np.zeros((len(self._states), int(self._looks.max(initial=0)) + 1), np.float32)
        np.add.at(table, (self._rows, self._looks), self._counts)
        common = np.argsort(-table.sum(axis=0), kind="stable")[:64]
        shares = table[:, common] / table.sum(axis=1, keepdims=True)
        together = (
            np.einsum("ri,rj->ij", table[:, common], shares) / np.maximum(table[:, common].sum(axis=0), 1)[:, None]
        )
        pairs = sorted(combinations(range(len(common)), 2), key=lambda pair: -min(together[pair], together[pair[::-1]]))
        return [(int(common[first]), int(common[second])) for first, second in pairs]


def _tally(
    keys: IntArray, n_values: int, weights: FloatArray | None = None
) -> tuple[tuple[IntArray, IntArray], FloatArray]:
    """Return the keys that occur, each divided by `n_values` with its remainder, and their counts."""
    distinct, places = numbered(keys)
    return np.divmod(distinct, n_values), np.bincount(places, weights)


def _candidates(puzzle: Puzzle, n_pairs: int) -> Iterator[tuple[Automaton, Automaton]]:
    """Yield features of the past, each with an automaton that remembers it."""
    recall = Recall(puzzle.evidence)
    for step in range(2):
        yield (partial(recall.shown_at, step),) * 2
    for lag in range(1, SETTINGS.longest_window):
        yield partial(recall.shown_before, lag), partial(recall.window, lag)
    yield (partial(recall.labelled_before, puzzle.labels),) * 2
    for count in (1, 2):
        yield (partial(recall.done_last, count),) * 2
    for pair in puzzle.rivals()[:n_pairs]:
        yield (partial(recall.seen_last, *pair),) * 2


def best_memory(puzzle: Puzzle, n_pairs: int) -> Work[tuple[float, Automaton]]:
    """Return the gain of the automaton that would tell the labelled states most, and that automaton."""
    n_steps, found = len(puzzle.evidence.times), []
    yield 4.0 * n_steps
    for feature, automaton in _candidates(puzzle, n_pairs):
        found.append((puzzle.gain(feature()) if puzzle.entropy else 0.0, automaton))
        yield 1e4 + 0.8 * n_steps
    return max(found, key=lambda each: each[0])
