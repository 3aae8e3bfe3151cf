"""Keep each node's `sums` at its visits times its mean, though some visits lack some numbers.

A mean is that of the values that were seen. Until there is one, it is borrowed from a node nearby. `sampler` declares
these kernels.
"""

import math

from tnt_gym._compiled.kernels import COMPACT, kernel
from tnt_gym.learners.growing.replay import label_before, row_at, step_at
from tnt_gym.learners.growing.sampler import Sampler


@kernel(**COMPACT)
def count_numbers(sampler: Sampler, time: int, slot: int, sign: float) -> None:
    """Add a step's numbers to a node, or with a negative sign take them back. Its visits already include the change."""
    nodes, row = sampler.net.nodes, row_at(sampler.replay, time)
    visits, before, lender = nodes[slot].visits, nodes[slot].visits - sign, step_at(sampler.replay, time).slot
    if lender < 0 or lender == slot or nodes[lender].visits <= 0.0:
        lender = label_before(sampler.replay, time)
    for feature in range(sampler.sums.shape[1]):
        mean = sampler.net.emissions.gaussian.whitening[0, feature]
        if before > 0.0:
            mean = sampler.sums[slot, feature] / before
        else:
            sampler.unseen[slot, feature] = 0.0
            if lender >= 0 and lender != slot and nodes[lender].visits > 0.0:
                mean = sampler.sums[lender, feature] / nodes[lender].visits
        n_seen = visits - sampler.unseen[slot, feature]
        if math.isnan(row[feature]):
            sampler.unseen[slot, feature] = max(sampler.unseen[slot, feature] + sign, 0.0)
        elif n_seen > 0.5:
            mean += sign * (row[feature] - mean) / n_seen
        sampler.sums[slot, feature] = visits * mean


@kernel(**COMPACT)
def pool_numbers(sampler: Sampler, leaver: int, keeper: int) -> None:
    """Prepare two nodes for a merge, which adds up their visits and their sums: give both the mean of all values."""
    nodes, sums, unseen = sampler.net.nodes, sampler.sums, sampler.unseen
    left, kept = nodes[leaver].visits, nodes[keeper].visits
    for feature in range(sums.shape[1] if left > 0.0 and kept > 0.0 else 0):
        n_left, n_kept = max(left - unseen[leaver, feature], 0.0), max(kept - unseen[keeper, feature], 1e-9)
        mean = (n_left * sums[leaver, feature] / left + n_kept * sums[keeper, feature] / kept) / (n_left + n_kept)
        sums[leaver, feature], sums[keeper, feature] = left * mean, kept * mean
        unseen[keeper, feature] += unseen[leaver, feature]
