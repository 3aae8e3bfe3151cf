"""The one loop behind fitting, filtering, smoothing and tracking."""

import math
from typing import Any

import numpy as np

from tnt_gym._compiled.kernels import kernel
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.lattice.activation import (
    TINY,
    activate,
    activate_spatially,
    confidence,
    largest,
    match,
    normalize,
    surprise,
)
from tnt_gym.learners.lattice.learning import learn_spatially, learn_temporally, youthen
from tnt_gym.model.steps import SKIP

WINNER, CONFIDENCE, SURPRISE = range(3)
"""The columns of `latest`."""
FAINT_IN_LEARNING, FAINT_WHEN_FROZEN = 1e-12, 1e-30
"""A frozen network may have a low η and sharp maps, and then even a very faint node can win a few steps later."""


@kernel
def read_input(by_dot_product: bool, row: FloatArray, x: FloatArray) -> None:
    """Copy the row to `x`, at unit length if it is to be matched by dot product."""
    squared_length = 0.0
    if by_dot_product:
        for d in range(len(x)):
            squared_length += row[d] ** 2
    scale = 1 / math.sqrt(squared_length) if squared_length > TINY else 1.0
    for d in range(len(x)):
        x[d] = row[d] * scale


@kernel
def run(
    network: Any,
    rows: FloatArray,
    actions: IntArray,
    learn: bool,
    activations: FloatArray,
    latest: FloatArray,
    traces: FloatArray,
) -> IntArray:
    """Pass spread rows through the network, and return the winner of each. Streams take the rows in turn.

    `network` is (settings record, prototypes, maps, ages, rates). `activations` (streams, nodes) and `latest`
    (streams, 3) hold each stream's state. `traces` (rows, 2, nodes) gets the spatial and temporal activations, unless
    it is empty.
    """
    record, prototypes, maps, ages, rates = network
    s = record[0]
    faint = FAINT_IN_LEARNING if learn else FAINT_WHEN_FROZEN
    dimensions, n_nodes = prototypes.shape
    scratch = np.empty((4, n_nodes))
    fit, spatial, temporal, y = scratch[0], scratch[1], scratch[2], scratch[3]
    x = np.empty(dimensions)
    winners = np.empty(len(rows), np.int64)
    for t in range(len(rows)):
        stream = t % len(latest)
        winners[t] = winner = previous = int(latest[stream, WINNER])
        if actions[t] == SKIP:
            continue
        action = min(actions[t], len(maps) - 1)  # the action's own map, the one shared map, or −1 for none
        reported = t + len(latest) >= len(rows)
        read_input(s.by_dot_product, rows[t], x)
        match(s.by_dot_product, prototypes, x, fit)
        winner = largest(fit)
        if len(maps) or reported:  # without maps, no later step needs the activation
            best_fit = fit[winner]
            activate_spatially(s, dimensions, fit, best_fit, spatial)
            favourite = activate(s, maps, action, faint, activations[stream], spatial, temporal, y)
            winner = favourite if action >= 0 else winner
            normalize(s, y, favourite, best_fit, activations[stream])
            if reported:
                latest[stream, CONFIDENCE] = confidence(activations[stream], winner)
                latest[stream, SURPRISE] = surprise(s, fit, best_fit, temporal)
            if len(traces):
                for i in range(n_nodes):
                    traces[t, 0, i], traces[t, 1, i] = spatial[i], temporal[i]
        latest[stream, WINNER] = winners[t] = winner
        if learn:
            s.steps += 1
            learn_spatially(s, prototypes, ages, rates, x, fit, winner)
            if action >= 0:
                learn_temporally(s, maps[action], ages[1 + action], rates[1 + action], previous, winner, y)
            if s.youthening:
                youthen(s.youthening, s.spatial_rate, ages[0], rates[0])
                if action >= 0:
                    youthen(s.youthening, s.temporal_rate, ages[1 + action], rates[1 + action])
    return winners
