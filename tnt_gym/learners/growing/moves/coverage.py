"""Keep apart two nodes that differ under an action which the agent has all but stopped taking.

The test for a merge replays a few visits from the buffer. Once an agent has settled on its routes, those show one
action at each node, and neighbours that it treats alike would pass for duplicates. The counts know the other actions.
"""

import numpy as np

from tnt_gym.arrays import BoolArray, IntArray
from tnt_gym.learners.growing.dependence import differ
from tnt_gym.learners.growing.replay import Visits
from tnt_gym.learners.growing.sampler import Sampler
from tnt_gym.learners.growing.settings import SETTINGS


def differ_unseen(sampler: Sampler, visits: Visits, pairs: IntArray) -> BoolArray:
    """Flag the pairs of slots whose counts differ under the actions that the buffer seldom shows at one of them."""
    flags = np.zeros(len(pairs), bool)
    for n in np.flatnonzero(sampler.net.nodes["visits"][pairs[:, 0]] >= SETTINGS.mature_visits):
        seldom = _seldom(sampler, visits, pairs[n, 0]) | _seldom(sampler, visits, pairs[n, 1])
        flags[n] = differ([_targets(sampler, pairs[n], action) for action in np.flatnonzero(seldom).tolist()])
    return flags


def _seldom(sampler: Sampler, visits: Visits, slot: int) -> BoolArray:
    """Flag the actions that have under half of an even share of a node's visits in the buffer."""
    steps, n_actions = sampler.replay.steps, sampler.net.transitions.n_actions
    times = visits.times[visits.bounds[slot] : visits.bounds[slot + 1]]
    ahead = steps["ahead"][times % len(steps)]
    counts = np.bincount(steps["action"][(times + ahead)[ahead > 0] % len(steps)], minlength=n_actions)
    return 2 * n_actions * counts <= counts.sum()


def _targets(sampler: Sampler, pair: IntArray, action: int) -> IntArray:
    """Return the counts of an action by source and by target, as if the two were one target."""
    table, counts = sampler.net.transitions, np.zeros((2, sampler.net.n_slots), np.int64)
    for own, row in zip(counts, table.rows[pair * (table.n_actions + 1) + action], strict=True):
        edges = table.edges[row["first"] : row["first"] + row["size"]]
        np.add.at(own, np.where(edges["target"] == pair[0], pair[1], edges["target"]), edges["count"].astype(np.int64))
    return counts
