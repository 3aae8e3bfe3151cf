"""Merge duplicates, and in a full map the nodes that are most alike."""

import numpy as np

from tnt_gym._compiled.kernels import COMPACT, kernel
from tnt_gym._compiled.subroutines import inline
from tnt_gym.arrays import IntArray
from tnt_gym.learners.growing.counts import refresh_emission
from tnt_gym.learners.growing.ids import remove_node
from tnt_gym.learners.growing.moves.coverage import differ_unseen
from tnt_gym.learners.growing.moves.partners import find_partners
from tnt_gym.learners.growing.moves.redundancy import judge_pairs
from tnt_gym.learners.growing.replay import Visits
from tnt_gym.learners.growing.sampler import Sampler, pool_numbers
from tnt_gym.learners.growing.settings import SETTINGS
from tnt_gym.model.emissions.frequencies import hand_over


def merge_duplicates(sampler: Sampler, visits: Visits, effort: float, tolerance: float, vouched: IntArray) -> None:
    """Test the likeliest duplicates, as `judge_pairs` does, and merge. Then call `follow_merges`.

    Nodes with `vouched` ids have passed a finer test, and stay.
    """
    n_slots, review, period = sampler.net.n_slots, sampler.search.review, SETTINGS.merge_period
    nodes, status = sampler.net.nodes[:n_slots], sampler.status[:n_slots]
    due = (review - status["born"] < SETTINGS.young_reviews) | (np.arange(n_slots) % period == review % period)
    due |= sampler.search.separating > 0
    if len(vouched):
        due &= ~(status["established"] & np.isin(nodes["id"], vouched))
    pairs, gaps = find_partners(sampler, np.flatnonzero(nodes["live"] & (status["sheltered"] <= review) & due), False)
    pairs = pairs[np.argsort(gaps * np.minimum(nodes["visits"][pairs[:, 0]], 16.0), kind="stable")]
    judge_pairs(sampler, visits, pairs, effort, tolerance, redundant := np.zeros(len(pairs), bool))
    absorb(sampler, pairs[redundant][~differ_unseen(sampler, visits, pairs[redundant])])


def shrink(sampler: Sampler, surplus: int) -> float:
    """Make the `surplus` merges that lose least by Ward's measure, and return the most. Then call `follow_merges`."""
    nodes = sampler.net.nodes
    slots = np.flatnonzero(nodes["live"])
    pairs, gaps = find_partners(sampler, slots[np.argsort(nodes["visits"][slots], kind="stable")], True)
    small, large = nodes["visits"][pairs].T + SETTINGS.rare_weight
    losses = 0.5 * gaps * small * large / (small + large)
    least = np.argsort(losses, kind="stable")[:surplus]
    absorb(sampler, pairs[least])
    return float(losses[least].max())


def follow_merges(sampler: Sampler) -> None:
    """Point labels and edges at the heirs of merged nodes, and pack the edges."""
    heirs, labels = sampler.net.nodes["heir"].astype(np.int32), sampler.replay.steps["slot"][: sampler.replay.n_held]
    labels[:] = heirs[labels]
    ends, amounts = sampler.edges()
    ends[:, ::2] = heirs[ends[:, ::2]]
    sampler.set_edges(ends, amounts)


@inline
def _split_off(sampler: Sampler, slot: int) -> int:
    """Return 1 if a node lately came from a split, since only those are born with shelter, and else 0."""
    status = sampler.status[slot]
    return int(status.born < status.sheltered and sampler.search.review < status.sheltered + SETTINGS.patience)


@kernel(**COMPACT)
def absorb(sampler: Sampler, pairs: IntArray) -> None:
    """Hand each slot's observations to its partner. Edges and labels must follow.

    The id with more visits survives. A part that was split off needs far more, so that undoing a split changes no id.
    """
    nodes, status = sampler.net.nodes, sampler.status
    for n in range(len(pairs)):
        leaver, keeper = pairs[n, 0], pairs[n, 1]
        while not nodes[keeper].live:
            keeper = nodes[keeper].heir
        kept, left = nodes[keeper], nodes[leaver]
        age = _split_off(sampler, keeper) - _split_off(sampler, leaver)
        favoured = left.visits * SETTINGS.seniority**age > kept.visits
        if status[leaver].established and (not status[keeper].established or favoured):
            kept.id, left.id = left.id, kept.id
            status[keeper].established, status[leaver].established = True, status[keeper].established
        if sampler.irregular:
            pool_numbers(sampler, leaver, keeper)
        kept.visits, kept.starts = kept.visits + left.visits, kept.starts + left.starts
        for feature in range(sampler.sums.shape[1]):
            sampler.sums[keeper, feature] += sampler.sums[leaver, feature]
        hand_over(sampler.net.emissions.frequencies, leaver, keeper)
        left.heir, left.starts = keeper, 0.0
        remove_node(sampler, leaver)
        refresh_emission(sampler, keeper)
    for slot in range(sampler.net.n_slots):
        node = nodes[slot]
        while nodes[node.heir].heir != node.heir:
            node.heir = nodes[node.heir].heir
