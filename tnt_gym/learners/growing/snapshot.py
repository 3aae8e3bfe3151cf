"""The learner's counts as probabilities, by id. A node on trial is counted with the node that it answers to."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.growing.sampler import Sampler
from tnt_gym.learners.growing.settings import SETTINGS
from tnt_gym.model.dynamics import Outcomes
from tnt_gym.model.emissions import Block, Faults, Gaussian, frequencies, gaussian, symbols
from tnt_gym.model.emissions.faults import faults_of
from tnt_gym.model.transitions import mixture, outcome_classes


class Experience(NamedTuple):
    """Every transition seen, one entry for each (source id, action code, target id), in that order."""

    sources: IntArray
    moves: IntArray
    """The codes of the actions."""
    targets: IntArray
    counts: FloatArray
    rewards: FloatArray
    """Their sum. Those that were not recorded count as the mean of the others, or as 0 if there are none."""
    endings: FloatArray
    """How many of them terminated the episode."""


def _with_rewards(ends: IntArray, amounts: FloatArray) -> tuple[IntArray, FloatArray]:
    """Steps whose reward is unknown count like the others between the same nodes under that action, or else earn 0."""
    if not (unknown := np.isnan(amounts[:, 1])).any():
        return ends, amounts
    groups = np.unique(np.ravel_multi_index(tuple(ends.T), ends.max(axis=0) + 1), return_inverse=True)[1]
    known, total = (np.bincount(groups, amounts[:, 0] * each)[groups] for each in (~unknown, 1.0))
    kept, scales = ~unknown | (known == 0), np.where(unknown, 1.0, total / np.maximum(known, 1.0))
    return ends[kept], (np.nan_to_num(amounts) * scales[:, None])[kept]


def _experience(sampler: Sampler, n_ids: int, by_outcome: bool) -> tuple[Experience, IntArray]:
    """Return the counts by id, and the outcome of each entry, which is 0 unless they are also `by_outcome`."""
    (ends, amounts), table = sampler.edges(), sampler.net.transitions
    ends[:, ::2] = sampler.net.nodes["id"][ends[:, ::2]]
    ends, amounts = _with_rewards(ends, amounts)
    outcomes: IntArray = np.zeros(len(ends), np.int64)
    if by_outcome:
        outcomes = outcome_classes(table.reward_bounds, amounts[:, 1] / amounts[:, 0], amounts[:, 2] > 0)
    shape = (n_ids, table.n_actions, n_ids, int(outcomes.max(initial=0)) + 1)
    keys, places = np.unique(np.ravel_multi_index((*ends.T, outcomes), shape), return_inverse=True)
    sources, actions, targets, outcomes = np.unravel_index(keys, shape)
    counts, rewards, endings = (np.bincount(places, column, len(keys)).astype(float) for column in amounts.T)
    return Experience(sources, actions, targets, counts if by_outcome else counts.round(), rewards, endings), outcomes


class Estimate:
    """The parts of a `POMDP`, good until the sampler next changes. States are the established nodes in order of id."""

    def __init__(self, sampler: Sampler) -> None:
        slots, nodes = sampler.established, sampler.net.nodes
        self._sampler, self._slots = sampler, slots[np.argsort(nodes["id"][slots])]
        self.ids = nodes["id"][self._slots]
        self._n_ids, n = max(sampler.ids.n_used, 1), len(slots)
        self._states = np.zeros(self._n_ids, np.int64)
        self._states[self.ids] = np.arange(n)
        seen, outcomes = _experience(sampler, self._n_ids, sampler.net.transitions.has_outcomes)
        self._seen, n_outcomes = seen, int(outcomes.max(initial=0)) + 1
        self._sources, targets = self._states[seen.sources], self._states[seen.targets]
        self._left = np.bincount(self._sources, seen.counts, n)
        self.terminal = (self._left == 0) & (np.bincount(targets, seen.endings, n) > 0)
        # The edges under any action, and a loop at each node that was never left.
        loops = np.flatnonzero(self._left == 0) * (n + 1) * n_outcomes
        keys, places = np.unique(np.append((self._sources * n + targets) * n_outcomes + outcomes, loops), False, True)
        self._keys = keys // n_outcomes
        self._edges, (self._from, self._to) = places[: len(targets)], np.divmod(self._keys, max(n, 1))
        self._pooled = [np.bincount(self._edges, column, len(self._keys)) for column in seen[3:]]

    @cached_property
    def experience(self) -> Experience:
        by_outcome = self._sampler.net.transitions.has_outcomes
        return _experience(self._sampler, self._n_ids, False)[0] if by_outcome else self._seen

    def outcomes(self, action: int, tilted: bool = True) -> Outcomes:
        """Each edge has its mean reward and ending: under this action if it was seen there, and else under all."""
        chosen, pooled = self._seen.moves == action, self._pooled
        own = [np.bincount(self._edges[chosen], column[chosen], len(self._keys)) for column in self._seen[3:]]
        counts, *sums = (np.where(own[0] > 0, each, anyhow) for each, anyhow in zip(own, pooled, strict=True))
        rewards, endings = (column / np.maximum(counts, 1.0) for column in sums)
        endings[self.terminal[self._from]] = 1.0
        sources, targets, chances = self._from, self._to, self._chances(own[0])
        if tilted and self._tilt is not None:
            matrix = csr_array((chances, (self.ids[sources], self.ids[targets])), shape=(self._n_ids,) * 2)
            moved = self._tilt(action, matrix).tocoo()
            sources, targets = self._states[moved.row], self._states[moved.col]
            keys = sources * len(self.ids) + targets
            places = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
            rewards, endings = (  # an edge that the tilt added gets its row's mean
                np.where(self._keys[places] == keys, each[places], np.bincount(self._from, chances * each)[sources])
                for each in (rewards, endings)
            )
            chances = moved.data
        split = chances[:, None] * np.abs(np.clip(endings, 0.0, 1.0)[:, None] - (1.0, 0.0))
        edges, terminated = np.nonzero(split)
        return Outcomes(sources[edges], targets[edges], rewards[edges], terminated > 0, split[edges, terminated])

    def leap(self) -> float:
        """Return the chance of an edge never seen before, on average over the steps seen."""
        table = self._sampler.net.transitions
        rows = self._sources * table.n_actions + self._seen.moves
        totals = np.bincount(rows, self._seen.counts)[rows]
        unseen = mixture(totals, self._left[self._sources], table.usual_share, table.pooled_share)[2]
        return float(((unseen * self._seen.counts).sum() + 0.5) / (self._left.sum() + 1.0))

    def start(self) -> FloatArray:
        net = self._sampler.net
        live = net.nodes[net.nodes["live"]]
        starts = live["starts"] + net.start_pseudocount * (live["visits"] + 1.0) / (net.visits + net.n_live)
        return np.bincount(self._states[live["id"]], starts, len(self.ids)) / starts.sum()

    def emissions(self) -> dict[str, Block]:
        sampler, tables, blocks = self._sampler, self._sampler.net.emissions, dict[str, Block]()
        if sampler.quantises_state:
            blocks["gaussian"] = self._observed_numbers()
        elif tables.gaussian.n_numbers:
            means = self._means(self._slots)
            blocks["gaussian"] = gaussian.block_of(tables.gaussian, self._slots, means, faults_of(tables.faults))
        if tables.frequencies.in_use:
            blocks["categorical"] = frequencies.block_of(tables.frequencies, self._slots)
        elif len(tables.symbols.sizes):
            blocks["symbols"] = symbols.block_of(tables.symbols, self._slots)
        return blocks

    def quantiser(self) -> Gaussian | None:
        """Return the distribution of the predictive state at each node, if that is what the nodes quantise."""
        if not self._sampler.quantises_state:
            return None
        block = gaussian.block_of(self._sampler.net.emissions.gaussian, self._slots, self._means(self._slots), Faults())
        n = self._sampler.replay.n_predicted
        return Gaussian(block.means[:, n:], block.covariance[n:, n:])

    def _observed_numbers(self) -> Gaussian:
        """Nodes that quantise the predictive state ignore these, so their spread is measured here."""
        n, (steps, rows, _, _) = (
            self._sampler.replay.n_predicted,
            self._sampler.replay.recent_steps(SETTINGS.noise_steps),
        )
        variances = (np.nan_to_num(rows[:, :n] - self._means(steps["slot"])[:, :n]) ** 2).mean(axis=0)
        return Gaussian(
            self._means(self._slots)[:, :n], np.diag(np.where(variances, variances, SETTINGS.constant_variance))
        )

    def _means(self, slots: IntArray) -> FloatArray:
        return self._sampler.sums[slots] / self._sampler.net.nodes["visits"][slots, None]

    def _chances(self, own: Any) -> FloatArray:
        """Return the probability of each edge under an action that took it `own` times, given that it does not leap."""
        table, sources, n = self._sampler.net.transitions, self._from, len(self.ids)
        weights = mixture(np.bincount(sources, own, n), self._left, table.usual_share, table.pooled_share)
        chances = weights[0][sources] * own + weights[2][sources] * np.maximum(self._pooled[0], 1.0)
        firsts = np.searchsorted(sources, np.arange(n))
        commonest = np.flatnonzero(own == np.maximum.reduceat(own, firsts)[sources])
        chances[commonest[np.searchsorted(commonest, firsts)]] += weights[1]
        return chances / np.bincount(sources, chances, n)[sources]

    @cached_property
    def _tilt(self) -> Any:
        sampler, tables = self._sampler, self._sampler.net.emissions
        if not (sampler.is_continuous and tables.gaussian.n_axes) or len(tables.symbols.sizes):
            return None
        from tnt_gym.learners.growing.continuum import Tilt  # SciPy's spatial package is slow to import

        return Tilt(sampler, self._n_ids)
