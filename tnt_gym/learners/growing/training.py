"""Learning: label each new block, replay old ones, and now and then review the whole structure."""

import warnings

import numpy as np

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.interrupts import uninterrupted
from tnt_gym.learners.base import MAX_NODES
from tnt_gym.learners.growing import noise, review
from tnt_gym.learners.growing.classes import room_for_visits
from tnt_gym.learners.growing.clones.adoption import adopt
from tnt_gym.learners.growing.clones.search import CloneSearch
from tnt_gym.learners.growing.emissions import refresh_looks
from tnt_gym.learners.growing.forgetting import forget_outdated
from tnt_gym.learners.growing.identity import assign_ids
from tnt_gym.learners.growing.labelling import empty_trellis, label
from tnt_gym.learners.growing.neighbours import rebuild_grid
from tnt_gym.learners.growing.network import NOWHERE, Network, empty_network, scratch_for, with_room
from tnt_gym.learners.growing.schedule import (
    CLONING_EFFORT,
    COINCIDING,
    EAGER_EFFORT,
    SETTLING_EFFORT,
    SHORT_TAPE,
    Progress,
    Schedule,
)
from tnt_gym.learners.growing.splitting import split_nodes
from tnt_gym.learners.growing.tape import BLOCK, can_double, doubled, empty_tape, n_held, record_block
from tnt_gym.learners.growing.transitions import fit_mixture

LAST_ROUNDS = 3
"""The most rivals that `fit` tries after its last step."""
FULL_REVIEWS = 20
"""Reviews for which a map counts as full after it had to shrink."""
STEPS_PER_NODE = 64
"""The tape is lengthened to hold this many, so that labels are right before they leave it."""
MOST_DEBT = 1e5
"""Effort spent beyond the allowance is taken from later replay, up to this much."""
SEARCH_NOISE, FAINT_NOISE = 0.01, 0.02
"""Shares of wrong symbols: the least that a search assumes, and the most at which an unknown symbol is a new place."""


class Trainer:
    """A network, the tape that it learns from, and the schedule."""

    def __init__(self, n_moves: int, n_numbers: int, symbol_sizes: IntArray, seed: int) -> None:
        self.symbol_sizes = symbol_sizes
        self.net = with_room(empty_network(n_moves, n_numbers, len(symbol_sizes)), 2 * BLOCK, 2 * BLOCK)
        self.net.header["random"] = np.random.SeedSequence(seed).generate_state(1, np.uint64)
        self.tape = empty_tape(n_numbers + len(symbol_sizes))
        self.scratch = scratch_for(self.net)
        self.progress, self.search = Progress(), CloneSearch()
        self._trellis = empty_trellis()
        self._said_full = False
        self.set_capacity(MAX_NODES)

    @property
    def _schedule(self) -> Schedule:
        return Schedule(self.net, self.tape, self.progress, self.search)

    def set_capacity(self, max_nodes: int) -> None:
        """Allow this many ids, and as many nodes again on trial."""
        self.net.header["max_ids"], self.net.header["max_live"] = max_nodes, 2 * max_nodes + BLOCK

    def make_room(self, new_nodes: int, new_steps: int) -> Network:
        """Grow the arrays if they cannot take this much more."""
        net = with_room(self.net, new_nodes, new_steps)
        if net.nodes is not self.net.nodes:
            self.scratch = scratch_for(net)
        self.net = net
        return net

    def fit(self, rows: FloatArray, moves: IntArray) -> None:
        """Learn from a recording as if it came step by step, then replay until the structure settles."""
        done = 0
        while done < len(rows):
            before = n_held(self.tape)
            done = record_block(self.tape, rows, moves, done)
            self.learn_block()
            if before < SHORT_TAPE <= n_held(self.tape) and self._schedule.searching():
                self._settle(SETTLING_EFFORT)
        for _ in range(LAST_ROUNDS):
            self.search.consider(self.net, self.tape, self._schedule.aliased(), last_chance=True)
            while self.search.round:
                self._clone(CLONING_EFFORT * BLOCK)
        self._settle(self._schedule.settling_effort(len(rows)))

    def _settle(self, budget: float) -> None:
        header, n_calm = self.net.header[0], 0
        limit = header["effort"] + budget
        while n_calm < 4 and header["effort"] < limit:
            self._label(min(2.0 * n_held(self.tape), budget))
            if self.progress.replayed >= n_held(self.tape):
                self._review()
                n_calm = 0 if self._schedule.searching() else n_calm + 1

    def learn_block(self, eager: bool = False) -> None:
        """Label the steps that wait, at a bounded effort for each. If `eager`, a young map gets much more."""
        header = self.net.header[0]
        now, labelled = self.tape.clock[["now", "labelled"]].item()
        if not labelled or (header["n_numbers"] and not header["n_axes"]):
            self._fit_noise()
        eager = eager and not self._schedule.mature()
        self._label((self._schedule.effort_per_step(now) + eager * EAGER_EFFORT) * (now - labelled))
        if self.search.round:
            self._clone(CLONING_EFFORT * (now - labelled))
        length = len(self.tape.steps)
        short = length < STEPS_PER_NODE * header["n_live"] or self.search.promising
        if length * 3 // 4 < now <= length and short and can_double(self.tape):
            self.tape, self.net = doubled(self.tape), self.net._replace()  # trackers notice a new `net`
        if self._schedule.review_due(now, eager):
            self._review()
            self.search.consider(self.net, self.tape, self._schedule.aliased())

    @uninterrupted()
    def _clone(self, effort: float) -> None:
        clones = self.search.work(self.net, self.tape, effort)
        if clones is not None:
            adopt(self.make_room, self.tape, clones)
            self._label(0.0)  # drops the nodes that lost all their visits
            assign_ids(self.net, self.scratch, 0.0)
            self.search.vouch(self.net)

    def _label(self, budget: float) -> None:
        progress, cramped = self.progress, True
        self.net.header["stirring"] = self._schedule.heat()[0]
        progress.allowance = max(progress.allowance, self.net.header[0]["effort"].item() - MOST_DEBT) + budget
        while cramped:
            replayed, cramped = label(self.net, self.tape, self.scratch, self._trellis, progress.allowance)
            progress.replayed += replayed
            if cramped:
                self.make_room(2 * BLOCK, 4 * BLOCK)

    @uninterrupted()
    def _review(self) -> None:
        """Merge, forget, split, and estimate the noise again."""
        header, progress = self.net.header[0], self.progress
        header["review"] += 1
        lists = self._merge()
        rebuild_grid(self.net)
        n_changed = forget_outdated(self.make_room(0, 2 * BLOCK), self.tape, self.scratch.mass, *lists)
        self.search.withdraw(self.net, n_changed)
        self._split(lists)
        # The noise costs the square of the width to estimate: do so every few reviews, and as the data double.
        now, wide = int(self.tape.clock[0]["now"]), int(header["n_numbers"]) // 16
        grown = now.bit_length() > progress.reviewed_at.bit_length()
        period = 1 + wide + 2 * (header["review"] > 16 and not header["restless"])
        progress.reviewed_at, progress.replayed, header["n_born"] = now, 0, 0
        if (wide and grown) or (header["review"] % period == 0 and (not wide or now > 4 * BLOCK)):
            self._fit_noise()
        header["start_spread"] = 1.0 + np.count_nonzero(self.net.nodes["starts"] == 1.0)
        fit_mixture(self.net, self.scratch.mass)
        if header["restless"] and progress.spacing < COINCIDING and not len(self.search.vouched):
            header["usual_share"] = 0.0  # it would harden the wrong edges between look-alikes
        rebuild_grid(self.net)
        assign_ids(self.net, self.scratch, 0.0)
        if progress.overflow and not self._said_full:
            self._said_full = True
            message = f"the map is full at max_nodes={header['max_ids']}, and goes on at a coarser grain"
            warnings.warn(message, stacklevel=1)

    def _merge(self) -> review.VisitLists:
        """Merge duplicates, and then whatever it takes to fit the capacity. Return the visits as they are after."""
        net, header, progress = self.make_room(0, 0), self.net.header[0], self.progress
        lists, n_live, effort = review.list_visits(net, self.tape), int(header["n_live"]), header["effort"].item()
        limits = self._schedule.merging_effort(), self._schedule.heat()[1]
        review.merge_duplicates(net, self.tape, self.scratch, self._trellis, lists, limits, self.search.vouched)
        progress.reviewed_effort = header["effort"].item()
        progress.allowance += progress.reviewed_effort - effort

        capacity = int(header["max_ids"])
        progress.overflow = FULL_REVIEWS if header["n_live"] > capacity else max(progress.overflow - 1, 0)
        if header["grain"] > 1.0:  # a continuum would take any number of nodes, so leave each enough visits
            capacity = min(capacity, 64 + int(min(header["visits"] / 16, 8 * np.sqrt(header["visits"]))))
        progress.price *= 0.9
        if header["n_live"] > capacity:
            dearest = review.shrink(net, self.scratch, int(header["n_live"]) - capacity)
            progress.price = min(max(progress.price, dearest), 1e9)
        if header["n_live"] < n_live or header["review"] % 8 == 0:
            review.follow_merges(net, self.tape)
        return review.list_visits(net, self.tape) if header["n_live"] < n_live else lists

    def _split(self, lists: review.VisitLists) -> None:
        header, progress, closest = self.net.header[0], self.progress, np.inf
        progress.spacing = noise.spacing(self.net)
        now, budget = int(self.tape.clock[0]["now"]), self._schedule.visits_to_examine()
        slots, n_visits = review.split_candidates(self.net, lists, now, budget)
        if len(slots):
            net = self.make_room(len(slots), int(n_visits.sum()))
            visits = room_for_visits(net, int(n_visits.max()))
            closest = split_nodes(net, self.tape, visits, self.scratch.point, tuple(lists), slots, progress.price)
        header["restless"] = self._schedule.restless_after(closest)

    def _fit_noise(self) -> None:
        net, header = self.net, self.net.header[0]
        header["novel_cost"] = NOWHERE / 2
        if header["n_numbers"]:
            noise.fit_lens(net, self.tape, self.progress.price > 1.0 or header["n_live"] > 16 + n_held(self.tape) / 8)
        if len(self.symbol_sizes):
            wrong = noise.fit_penalties(
                net, self.tape, self.symbol_sizes, SEARCH_NOISE if self._schedule.searching() else 0.0
            )
            if wrong < FAINT_NOISE and not header["n_axes"]:
                header["novel_cost"] = 0.99 * net.penalties.min()
        refresh_looks(net)
        rebuild_grid(net)
