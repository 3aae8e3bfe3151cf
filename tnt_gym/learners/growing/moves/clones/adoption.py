"""Replace the nodes by the clones of a proposal that predicts better. All steps ever seen must be in the buffer."""

from typing import Any

import numpy as np

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.growing.counts import refresh_emissions
from tnt_gym.learners.growing.sampler import Sampler
from tnt_gym.model.emissions.symbols import shown
from tnt_gym.model.steps import START


def adopt(sampler: Sampler, clones: IntArray) -> None:
    """Label the buffer with `clones`. Each node passes to the clone that takes most of its visits.

    Nodes that no clone took over are left unvisited.
    """
    sampler.make_room(int(clones.max()) + 1, 0)
    net, nodes, status, steps = sampler.net, sampler.net.nodes, sampler.status, sampler.replay.steps[: len(clones)]
    shape = (int(clones.max()) + 1, net.n_slots)
    shared = np.bincount(np.ravel_multi_index((clones, steps["slot"]), shape), minlength=np.prod(shape)).reshape(shape)
    slots, taken = np.full(len(shared), -1), np.zeros(shape[1], bool)
    for clone, slot in np.argwhere(shared)[np.argsort(-shared[shared > 0], kind="stable")].tolist():
        if slots[clone] < 0 and not taken[slot] and slot == shared[clone].argmax():
            slots[clone], taken[slot] = slot, True
    new = np.flatnonzero((slots < 0) & shared.any(axis=1))
    free, parents = np.flatnonzero(~nodes["live"])[: len(new)], shared[new].argmax(axis=1)
    slots[new] = free
    for copied in (nodes, status, shown(net.emissions.symbols)):
        copied[free] = copied[parents]
    nodes["heir"][free], status["established"][free], status["sheltered"][free] = free, False, 0
    status["born"][slots[slots >= 0]] = sampler.search.review
    net.n_slots, net.n_live = max(shape[1], free.max(initial=0) + 1), net.n_live + len(free)
    steps["slot"] = slots[clones]
    _recount_visits(sampler, steps)
    sampler.set_edges(*_edges(sampler, steps))


def _recount_visits(sampler: Sampler, steps: Any) -> None:
    nodes, labels = sampler.net.nodes, steps["slot"].astype(np.int64)
    nodes["visits"] = np.bincount(labels, minlength=len(nodes))
    nodes["starts"] = np.bincount(labels[steps["action"] == START], minlength=len(nodes))
    for feature in range(sampler.sums.shape[1]):
        sampler.sums[:, feature] = np.bincount(labels, sampler.replay.rows[: len(steps), feature], len(nodes))
    refresh_emissions(sampler)


def _edges(sampler: Sampler, steps: Any) -> tuple[IntArray, FloatArray]:
    """Return the edges that the labels imply, as `Sampler.edges` would."""
    times, n_slots = np.flatnonzero(steps["back"]), sampler.net.n_slots
    linked, shape = steps[times], (n_slots, sampler.net.transitions.n_actions, n_slots)
    keys = np.ravel_multi_index((steps["slot"][times - linked["back"]], linked["action"], linked["slot"]), shape)
    keys, places = np.unique(keys, return_inverse=True)
    amounts = [
        np.bincount(places, column, len(keys)) for column in (np.ones(len(times)), linked["reward"], linked["ended"])
    ]
    return np.column_stack(np.unravel_index(keys, shape)), np.column_stack(amounts)
