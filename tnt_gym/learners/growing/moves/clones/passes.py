"""Forward-backward over *bundles* of clones. All clones of a bundle show the same thing, so edges form dense blocks.

A table of edges is shaped (block, action, LANES, LANES), and `blocks[i, j]` is the block from bundle i to j, or -1.
"""

from typing import NamedTuple

import numpy as np

from tnt_gym._compiled.kernels import IN_PLACE, kernel
from tnt_gym._compiled.lanes import LANES, add_outer, add_product
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.growing.settings import SETTINGS


class Minibatch(NamedTuple):
    """Consecutive steps of the buffer, from any number of streams, with working memory. All floats are single."""

    actions: IntArray
    earlier: IntArray
    """The place of the stream's previous step, or -1."""
    fits: FloatArray
    """(steps, bundles): the likelihood of each observation, or zero where it is negligible."""
    beliefs: FloatArray
    """(steps, bundles, LANES), given the steps so far."""
    futures: FloatArray
    """Likewise: how much likelier than expected each clone makes the steps to come."""
    evidence: FloatArray
    """The likelihood of each step, given those before it."""
    labels: IntArray
    """The likeliest clone of each step, given all steps."""


@kernel(**IN_PLACE, fastmath=True)
def forwards(minibatch: Minibatch, blocks: IntArray, chances: FloatArray) -> int:
    """Fill the beliefs and the evidence, and set the fits of faint bundles to zero. Return the blocks read."""
    actions, earlier, fits, beliefs, futures, evidence, _ = minibatch
    n_bundles, n_lanes, n_read = len(blocks), beliefs.shape[2], 0
    for n in range(len(actions)):
        total, before, masses = np.float32(0.0), earlier[n], futures[n, :, 0]
        for target in range(n_bundles):
            if fits[n, target] == 0.0:
                continue
            belief, mass = beliefs[n, target], np.float32(0.0)
            belief[:] = SETTINGS.clone_leak if before >= 0 else 1.0 / (LANES * n_bundles)
            for source in range(n_bundles if before >= 0 else 0):
                if fits[before, source] > 0.0 and blocks[source, target] >= 0:
                    add_product(belief, beliefs[before, source], chances[blocks[source, target], actions[n]])
                    n_read += 1
            for lane in range(n_lanes):
                mass += belief[lane]
            masses[target] = mass * fits[n, target]
            total += masses[target]
        evidence[n] = total
        for target in range(n_bundles):
            if fits[n, target] > 0.0 and masses[target] > SETTINGS.faint_bundle * total:
                belief, scale = beliefs[n, target], fits[n, target] / total
                for lane in range(n_lanes):
                    belief[lane] *= scale
            else:
                fits[n, target] = 0.0
    return n_read


@kernel(**IN_PLACE, fastmath=True)
def backwards(
    minibatch: Minibatch, blocks: IntArray, transposed: FloatArray, flows: FloatArray, n_counted: int
) -> None:
    """After `forwards`, fill the labels and add the first `n_counted` steps to the table `flows`.

    `transposed` is the table of chances with each block transposed. `flows` times the chances is the expected counts.
    """
    actions, earlier, fits, beliefs, futures, evidence, labels = minibatch
    n_bundles, n_lanes = len(blocks), beliefs.shape[2]
    labels[:] = 0  # until its turn, 1 marks a step that another follows
    for n in range(len(actions) - 1, -1, -1):
        before, followed, best, leaked = earlier[n], labels[n], np.float32(-1.0), np.float32(0.0)
        for target in range(n_bundles):
            if fits[n, target] == 0.0:
                continue
            belief, future, scale = beliefs[n, target], futures[n, target], fits[n, target] / evidence[n]
            if not followed:
                future[:] = 1.0
            for lane in range(n_lanes):
                if belief[lane] * future[lane] > best:
                    best, labels[n] = belief[lane] * future[lane], target * LANES + lane
            for lane in range(n_lanes):
                future[lane] *= scale
                leaked += future[lane]
        for source in range(n_bundles if before >= 0 else 0):
            if fits[before, source] == 0.0:
                continue
            futures[before, source], labels[before] = SETTINGS.clone_leak * leaked, 1
            for target in range(n_bundles):
                block = blocks[source, target]
                if fits[n, target] > 0.0 and block >= 0:
                    add_product(futures[before, source], futures[n, target], transposed[block, actions[n]])
                    if n < n_counted:
                        add_outer(flows[block, actions[n]], beliefs[before, source], futures[n, target])


@kernel(**IN_PLACE, fastmath=True)
def add_merge_losses(minibatch: Minibatch, groups: IntArray, visits: FloatArray, losses: FloatArray) -> None:
    """After `backwards`, add the nats that the minibatch would lose if the belief forgot which of two clones it was in.

    Bundles with the same entry in `groups` look alike, and `visits` is by clone. The loss of a pair is shared between
    `losses[i, j]` and `losses[j, i]`. The measure is that of Petrov et al. (2006).
    """
    _, _, fits, beliefs, futures, evidence, _ = minibatch
    for n in range(len(fits)):
        for bundle in range(len(groups)):
            for lane in range(LANES if fits[n, bundle] > 0.0 else 0):
                scale, i = evidence[n] / fits[n, bundle], bundle * LANES + lane
                belief, future = beliefs[n, bundle, lane], scale * futures[n, bundle, lane]
                stake = belief * (1.0 + future)
                for other in range(len(groups) if stake > 0.02 else 0):
                    for place in range(LANES if groups[other] == groups[bundle] and fits[n, other] > 0.0 else 0):
                        j, its_belief, its_future = (
                            other * LANES + place,
                            beliefs[n, other, place],
                            scale * futures[n, other, place],
                        )
                        if its_belief * (1.0 + its_future) < stake:
                            moved = (belief * visits[j] - its_belief * visits[i]) / (visits[i] + visits[j])
                            losses[i, j] -= np.log(max(1.0 + moved * (its_future - future), 1e-3))
