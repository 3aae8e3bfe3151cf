"""Smoothing, which the paper does not have: the network also runs backwards in time, through its transposed maps."""

from collections.abc import Callable
from copy import deepcopy

import numpy as np

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.lattice.network import Network, Streams, blocks
from tnt_gym.model.steps import START


def smooth(
    network: Network, rows: FloatArray, actions: IntArray, spread: Callable[[FloatArray], FloatArray]
) -> IntArray:
    """Return the winner of each step, given a temporal activation from the past and one from the future.

    Multiplicative activation takes their product, as forward-backward does; additive activation takes their mean.
    Only one block's activations are held at a time, so the forward pass runs twice.
    """
    settings, (dimensions, n_nodes) = network.record[0], network.prototypes.shape
    parts = blocks(len(rows), n_nodes + dimensions)
    winners = np.empty(len(rows), np.int64)
    forward, checkpoints = Streams(1, n_nodes), []
    for part in parts:
        checkpoints.append(deepcopy(forward))
        winners[part] = forward.advance(network, spread(rows[part]), actions[part], False)

    backward, actions_back = Streams(1, n_nodes), np.append(actions[1:], START)
    reverse = network._replace(maps=np.ascontiguousarray(network.maps.transpose(0, 2, 1)))
    for part in reversed(parts):
        block = spread(rows[part])
        past, future = np.empty((2, len(block), 2, n_nodes))
        checkpoints.pop().advance(network, block, actions[part], False, past)
        backward.advance(reverse, block[::-1], actions_back[part][::-1], False, future)
        spatial, before, after = past[:, 0], past[:, 1], future[::-1, 1]
        if settings["additive"]:
            scores = settings["eta"] * spatial + (1 - settings["eta"]) * (before + after) / 2
        else:
            scores = spatial * before * after
        decided = scores.any(axis=1) & (actions_back[part] != START)  # an episode's last step has no future
        winners[part] = np.where(decided, scores.argmax(axis=1), winners[part])
    return winners
