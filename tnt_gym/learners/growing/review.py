"""The steps of a review, which look at the whole network and the whole tape."""

from typing import NamedTuple

import numpy as np

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.growing.labelling import Trellis
from tnt_gym.learners.growing.merging import absorb, judge_merges
from tnt_gym.learners.growing.network import Network, Scratch
from tnt_gym.learners.growing.partners import find_partners, sketch_nodes
from tnt_gym.learners.growing.splitting import SAMPLE
from tnt_gym.learners.growing.tape import Tape, n_held, sort_visits
from tnt_gym.learners.growing.transitions import edge_list, set_edges

HEAD_START = 4  # reviews
RARE_WEIGHT = 2.0
"""Visits added to each node when a map shrinks. A rare place stands for more than was seen of it."""


class VisitLists(NamedTuple):
    """The times of each node's visits, oldest first, as `times[bounds[slot]:bounds[slot + 1]]`."""

    bounds: IntArray
    times: IntArray


def list_visits(net: Network, tape: Tape) -> VisitLists:
    """Sort the steps on the tape by their labels."""
    lists = VisitLists(np.zeros(net.header[0]["n_slots"] + 2, np.int64), np.empty(n_held(tape), np.int64))
    sort_visits(tape, *lists)
    return lists


def merge_duplicates(
    net: Network,
    tape: Tape,
    scratch: Scratch,
    trellis: Trellis,
    lists: VisitLists,
    limits: tuple[float, float],
    vouched: IntArray,
) -> None:
    """Test the likeliest duplicates within the `limits` of `judge_merges`, and merge. Then call `follow_merges`.

    Nodes with `vouched` ids have passed a finer test, and stay.
    """
    header = net.header[0]
    nodes, review = net.nodes[: header["n_slots"]], header["review"]
    due = (review - nodes["born"] < 8) | (np.arange(len(nodes)) % 4 == review % 4) | (header["restless"] > 0)
    if len(vouched):
        due &= ~(nodes["established"] & np.isin(nodes["id"], vouched))
    offers, gaps = _offers(net, scratch, np.flatnonzero(nodes["live"] & (nodes["sheltered"] <= review) & due), False)
    offers = offers[np.argsort(gaps * np.minimum(nodes["visits"][offers[:, 0]], 16.0), kind="stable")]
    judge_merges(net, tape, scratch, trellis, tuple(lists), offers, limits)
    absorb(net, offers[offers[:, 2] > 0])


def shrink(net: Network, scratch: Scratch, surplus: int) -> float:
    """Make the `surplus` cheapest merges by Ward's measure, and return the dearest. Then call `follow_merges`."""
    slots = np.flatnonzero(net.nodes["live"])
    offers, gaps = _offers(net, scratch, slots[np.argsort(net.nodes["visits"][slots], kind="stable")], True)
    small, large = net.nodes["visits"][offers[:, :2]].T + RARE_WEIGHT
    costs = 0.5 * gaps * small * large / (small + large)
    cheapest = np.argsort(costs, kind="stable")[:surplus]
    absorb(net, offers[cheapest])
    return float(costs[cheapest].max())


def _offers(net: Network, scratch: Scratch, slots: IntArray, forced: bool) -> tuple[IntArray, FloatArray]:
    """Return rows of (slot, partner, 0) for those of `slots` that have a partner, and the gaps between them."""
    offers, gaps = np.zeros((len(slots), 3), np.int64), np.empty(len(slots))
    offers[:, 0] = slots
    find_partners(net, scratch, sketch_nodes(net, 3 if net.header[0]["grain"] == 1.0 else 0), offers, gaps, forced)
    return offers[offers[:, 1] >= 0], gaps[offers[:, 1] >= 0]


def follow_merges(net: Network, tape: Tape) -> None:
    """Point labels and edges at the heirs of merged nodes, and pack the edges."""
    heirs, labels = net.nodes["heir"].astype(np.int32), tape.steps["slot"][: n_held(tape)]
    labels[:] = heirs[labels]
    ends, amounts = edge_list(net)
    ends[:, ::2] = heirs[ends[:, ::2]]
    set_edges(net, ends, amounts)


def split_candidates(net: Network, lists: VisitLists, now: int, budget: float) -> tuple[IntArray, IntArray]:
    """Return the nodes that have waited longest to be examined, with about `budget` visits in all, and their visits.

    A node that has had most of its visits lately may hide a new place, so it counts as having waited longer.
    """
    n_visits = np.diff(lists.bounds[:-1])
    slots = np.flatnonzero(n_visits >= 12)
    lately = lists.times[lists.bounds[slots] + n_visits[slots] // 2] > now - len(lists.times) // 4
    slots = slots[np.argsort(net.nodes["examined"][slots] - HEAD_START * lately, kind="stable")]
    slots = slots[: 1 + np.searchsorted(np.cumsum(np.minimum(n_visits[slots], SAMPLE)), budget)]
    return slots, n_visits[slots]
