"""The schedule of learning: label each new block, replay old ones, and now and then review the whole structure."""

from dataclasses import dataclass

import numpy as np

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.growing.belief import scratch_for
from tnt_gym.learners.growing.emissions import refresh_looks
from tnt_gym.learners.growing.forgetting import forget_outdated
from tnt_gym.learners.growing.identity import assign_ids
from tnt_gym.learners.growing.labelling import empty_trellis, label
from tnt_gym.learners.growing.merging import absorb, find_partners, judge_merges, signatures
from tnt_gym.learners.growing.network import MAX_NODES, NOWHERE, Network, empty_network, with_room
from tnt_gym.learners.growing.noise import fit_lens, fit_penalties
from tnt_gym.learners.growing.splitting import room_for_visits, split_nodes
from tnt_gym.learners.growing.tape import BLOCK, empty_tape, record_block, sort_visits
from tnt_gym.learners.growing.transitions import fit_mixture, list_edges, set_edges

P = dict(beta=1.0, gamma=1.0, local=16, tau=0.02, birth=4.0, floor=1e-3, tol=0.015, node=3.0, settled=6.0, split=2.5,
         shelter=3, _=0, tiny=8, power=6, em=6, alike=1.5, trial=4, prior=2.0, tfloor=1e-4,
         past=3, future=18, samples=32, z=0.5, shrink=0.8, often=0.1, smooth=1.0, strong=8.0, edge=1.0, apart=1.5, back=4, fwd=1, overlap=0.8, recent=0.4)
Q = dict(quiet=60, youth=40000, busy=600, calm=20, heat=0.01, sweeps=1.0, examine=1.0, polish=200, small=2000, crowd=8, enter=0.7, seen=0, per=16, gap=8192, pp=1.0, cdepth=0, sharp=0.4, spacing=2.3, log=0, depth=3, judge=1.0, boost=0.3)
HOOK = [lambda t: 0]


@dataclass
class Progress:
    """What the schedule remembers."""

    reviewed_at: int = 0
    """The time of the last review."""
    replayed: int = 0
    """Steps replayed since then."""
    restless: int = 0
    """Reviews for which the search for look-alikes goes on at full effort."""
    price: float = 0.0
    """What the dearest merge cost when the map was last over its capacity."""
    allowance: float = 0.0
    """The effort that the steps so far have paid for."""
    reviewed_effort: float = 0.0


class Trainer:
    """A network, the tape that it learns from, and the schedule."""

    def __init__(self, n_moves: int, n_numbers: int, symbol_sizes: IntArray, seed: int) -> None:
        self.symbol_sizes = symbol_sizes
        self.net = with_room(empty_network(n_moves, n_numbers, len(symbol_sizes)), 2 * BLOCK, 2 * BLOCK)
        self.net.header["random"] = np.random.SeedSequence(seed).generate_state(1, np.uint64)
        self.net.header["p"][0, : len(P)] = list(P.values())
        self.net.header["start_spread"] = self.net.header["grain"] = 1.0
        self.tape = empty_tape(n_numbers + len(symbol_sizes))
        self.scratch = scratch_for(self.net)
        self.progress = Progress()
        self._trellis = empty_trellis()
        self.set_capacity(MAX_NODES)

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
        """Learn from a recording as if it came step by step, then go on until the structure settles."""
        done = calm = 0
        while done < len(rows):
            done = record_block(self.tape, rows, moves, done)
            self.learn_block()
        for turn in range(Q["polish"]):
            while self.progress.replayed < Q["sweeps"] * self._n_held():
                self._label(10.0 * self._n_held())
            self._review()
            calm = 0 if self.progress.restless else calm + 1
            if calm >= 4:
                break

    def learn_block(self) -> None:
        """Label the steps that wait, at a bounded effort for each."""
        clock, progress = self.tape.clock[0], self.progress
        n_new = int(clock["now"] - clock["labelled"])
        if not clock["labelled"] or (self.net.header[0]["n_axes"] == 0 and len(self.net.lens) > 1):
            self._fit_noise()
        self._label(n_new * ((Q["small"] if self.net.header[0]["n_live"] < 200 and not self.net.header[0]["n_axes"] else Q["busy"]) if progress.restless else Q["quiet"] * (1 + Q["youth"] / (int(clock["now"]) + Q["youth"] / 8))))
        if progress.replayed >= Q["sweeps"] * self._n_held() or clock["now"] - progress.reviewed_at >= Q["gap"]:
            self._review()

    def edge_list(self) -> tuple[IntArray, FloatArray]:
        """Return rows of (source slot, move, target slot), and of (count, reward, endings)."""
        room = int(self.net.header[0]["n_edges"])
        ends, amounts = np.empty((room, 3), np.int64), np.empty((room, 3))
        n_edges = list_edges(self.net, ends, amounts)
        return ends[:n_edges], amounts[:n_edges]

    def _n_held(self) -> int:
        return min(int(self.tape.clock[0]["now"]), len(self.tape.steps))

    def _label(self, budget: float) -> None:
        progress, cramped = self.progress, True
        progress.allowance = max(progress.allowance, self.net.header[0]["effort"].item() - 1e5) + budget
        while cramped:
            replayed, cramped = label(self.net, self.tape, self.scratch, self._trellis, progress.allowance)
            progress.replayed += replayed
            if cramped:
                self.make_room(2 * BLOCK, 4 * BLOCK)

    def _spacing(self) -> float:
        """Return the typical distance from a node to the nearest other, in units of the noise."""
        net, header = self.net, self.net.header[0]
        slots = np.flatnonzero(net.nodes["visits"] >= 12)
        if len(slots) < 2:
            return np.inf
        centres = net.looks[2 : 2 + header["n_axes"], slots]
        some = centres[:, :: 1 + len(slots) // 32]
        distances = ((some[:, :, None] - centres[:, None, :]) ** 2).sum(axis=0)
        return float(np.sqrt(np.quantile(np.partition(distances, 1, axis=1)[:, 1], 0.7)))

    def _visits(self) -> tuple[IntArray, IntArray]:
        bounds, times = np.zeros(self.net.header[0]["n_slots"] + 2, np.int64), np.empty(self._n_held(), np.int64)
        sort_visits(self.tape, bounds, times)
        return bounds, times

    def _review(self) -> bool:
        """Merge, forget, split and re-estimate the noise. Tell whether the structure changed."""
        header, progress = self.net.header[0], self.progress
        header["review"] += 1
        bounds, times = self._visits()
        n_merges = self._merge((bounds, times))
        if n_merges:
            bounds, times = self._visits()
        nf = forget_outdated(self.make_room(0, 2 * BLOCK), self.tape, self.scratch.mass, bounds, times)
        header["p"][15] = 0.5 if header["grain"] > 1.0 or self._spacing() > Q["spacing"] else 100.0
        n_splits, n_alike = self._split(bounds, times)
        progress.restless = Q["calm"] if n_alike else max(progress.restless - (1 if header["p"][15] > 1 else 5), 0)
        header["p"][11] = Q["boost"] if progress.restless else 0.0
        progress.reviewed_at, progress.replayed = int(self.tape.clock[0]["now"]), 0
        self._fit_noise()
        assign_ids(self.net, self.scratch, 0.0)
        if Q["log"] and header["review"] % Q["log"] == 0 and progress.reviewed_at > 500:
            HOOK[0](self)
            print(f"r{header['review']} t={progress.reviewed_at} live={header['n_live']} est={self.net.nodes['established'].sum()} merged={n_merges} split={n_splits}/{n_alike} forgot={nf} axes={header['n_axes']} sd={np.round(1/np.linalg.norm(self.net.lens[1:1+header['n_axes']],axis=1),3)[:4]} pen={self.net.penalties.round(1)[:3]} price={progress.price:.1f} sp={self._spacing():.1f} rest={progress.restless} seen={Q['seen']:.2f} mix={header['usual_share']:.2f},{header['pooled_share']:.2f}")
        return n_merges + n_splits > 0

    def _merge(self, visits: tuple[IntArray, IntArray]) -> int:
        net, header, progress = self.net, self.net.header[0], self.progress
        n_slots, review, n_live = int(header["n_slots"]), int(header["review"]), int(header["n_live"])
        nodes = net.nodes[:n_slots]
        ends, amounts = self.edge_list()
        sketches = signatures(net, Q["depth"] if header["grain"] == 1.0 else Q["cdepth"])

        def offers_of(slots: IntArray, forced: bool) -> tuple[IntArray, FloatArray]:
            partners, gaps = np.empty(len(slots), np.int64), np.empty(len(slots))
            find_partners(net, self.scratch, sketches, slots, forced, partners, gaps)
            offers = np.column_stack((slots, partners, np.zeros_like(slots)))[partners >= 0]
            small, large = nodes["visits"][offers[:, :2]].T
            costs = gaps[partners >= 0] * (0.5 * small * large / (small + large) if forced else np.minimum(small, 16.0))
            order = np.argsort(costs, kind="stable")
            return offers[order], costs[order]

        due = (review - nodes["born"] < 8) | (np.arange(n_slots) % 4 == review % 4) | (progress.restless > 0)
        offers, _ = offers_of(np.flatnonzero(nodes["live"] & (nodes["sheltered"] <= review) & due), False)
        effort = header["effort"].item()
        judge_merges(net, self.tape, self.scratch, self._trellis, visits, offers, Q["judge"] * (effort - progress.reviewed_effort) + 5000.0)
        progress.allowance += header["effort"].item() - effort
        progress.reviewed_effort = header["effort"].item()
        absorb(net, offers[offers[:, 2] > 0])
        progress.price *= 0.9
        capacity = header["max_ids"]
        if header["grain"] > 1.0:
            capacity = min(capacity, 64 + int(header["visits"]) // Q["per"])
        if (surplus := header["n_live"] - capacity) > 0:
            offers, costs = offers_of(np.flatnonzero(nodes["live"]), True)
            absorb(net, offers[:surplus])
            progress.price = max(progress.price, costs[:surplus].max())
        if header["n_live"] < n_live:
            labels, heirs = self.tape.steps["slot"][: self._n_held()], nodes["heir"].copy()
            labels[:] = heirs[labels]
            ends[:, ::2] = heirs[ends[:, ::2]]
        set_edges(self.make_room(0, 0), ends, amounts)
        return n_live - int(header["n_live"])

    def _split(self, bounds: IntArray, times: IntArray) -> tuple[int, int]:
        n_visits = np.diff(bounds[:-1])
        slots = np.flatnonzero(n_visits >= 12)
        slots = slots[np.argsort(self.net.nodes["examined"][slots], kind="stable")]
        budget = Q["examine"] * max(self.progress.replayed, 4096) * (1 if self.progress.restless else 0.25)
        slots = slots[: 1 + np.searchsorted(np.cumsum(np.minimum(n_visits[slots], 8192)), min(budget, 131072))]
        if not len(slots):
            return 0, 0
        net = self.make_room(len(slots), int(n_visits[slots].sum()))
        visits = room_for_visits(net, int(n_visits[slots].max()))
        return split_nodes(net, self.tape, visits, slots, bounds, times, Q["pp"] * self.progress.price)

    def _fit_noise(self) -> None:
        net, header = self.net, self.net.header[0]
        novel_cost = NOWHERE / 2
        if header["n_numbers"]:
            crowded = self.progress.price > 1.0 or header["n_live"] > 16 + self._n_held() / Q["crowd"]
            fit_lens(net, self.tape, crowded, Q)
            novel_cost = (11.0 + header["n_axes"]) * header["grain"]
        if len(self.symbol_sizes):
            wrong = fit_penalties(net, self.tape, self.symbol_sizes, Q["heat"] if self.progress.restless else 0.0)
            if wrong < 0.02 and not header["n_axes"]:
                novel_cost = 0.99 * net.penalties.min()
        header["novel_cost"] = novel_cost
        header["start_spread"] = 1.0 + np.count_nonzero(net.nodes["starts"] == 1.0)
        refresh_looks(net)
        fit_mixture(net, self.scratch.mass)
