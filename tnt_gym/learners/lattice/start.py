"""Where the prototypes start, which the paper leaves open."""

from typing import Any

import numpy as np
from gymnasium import spaces

from tnt_gym.arrays import FloatArray
from tnt_gym.encoding.observations import ObservationCodec
from tnt_gym.encoding.writing import MAX_MAGNITUDE

UNBOUNDED = 1e30  # envs write the largest float32 for "no bound"
REACH = 1000.0
"""Stands in for a bound that is not known."""


def starting_box(space: spaces.Space[Any], codec: ObservationCodec, extent: Any) -> FloatArray:
    """Return (2, numbers): the low and high end of each number, from `extent` or else from the space's bounds."""
    if extent is not None:
        try:
            low, high = (np.broadcast_to(np.asarray(end, np.float64), codec.n_numbers) for end in extent)
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"extent must be (low, high), each one number or {codec.n_numbers} of them") from error
        if not ((low >= -MAX_MAGNITUDE) & (low <= high) & (high <= MAX_MAGNITUDE)).all():
            raise ValueError(f"extent must be finite, with low at most high, not {extent!r}")
        return np.stack((low, high))
    boxes = _boxes(space)
    if not boxes or sum(box.low.size for box in boxes) != codec.n_numbers:  # the codec has reduced the numbers
        return np.outer([-REACH, REACH], np.ones(codec.n_numbers))
    low = np.concatenate([box.low.ravel() for box in boxes], dtype=np.float64)
    high = np.concatenate([box.high.ravel() for box in boxes], dtype=np.float64)
    no_low, no_high = abs(low) >= UNBOUNDED, abs(high) >= UNBOUNDED
    low = np.where(no_low, np.where(no_high, -REACH, high - 2 * REACH), low)
    return np.stack((low, np.where(no_high, low + 2 * REACH, high)))


def first_prototypes(lattice: tuple[int, int], box: FloatArray, symbol_sizes: list[int], seed: int) -> FloatArray:
    """Return prototypes (dimensions, nodes): numbers within `box`, then random probabilities for each symbol.

    The two widest numbers form a grid along the lattice's columns and rows, and the others are random.
    """
    rng, n_nodes, (low, high) = np.random.default_rng(seed), lattice[0] * lattice[1], box
    places = rng.random((len(low), n_nodes))
    widest = np.sort(np.argsort(low - high, kind="stable")[:2])
    if len(widest) == 2 and min(lattice) > 1:
        for dimension, index, size in zip(widest, np.indices(lattice)[::-1], lattice[::-1], strict=True):
            places[dimension] = (index.ravel() + 0.5) / size
    else:
        places[widest] = (np.arange(n_nodes) + 0.5) / n_nodes
    symbols = [rng.dirichlet(np.ones(size), n_nodes).T for size in symbol_sizes]
    return np.ascontiguousarray(np.vstack([low[:, None] + places * (high - low)[:, None], *symbols]))


def _boxes(space: spaces.Space[Any]) -> list[spaces.Box]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        children = space.spaces.values() if isinstance(space, spaces.Dict) else space.spaces
        return [box for child in children for box in _boxes(child)]
    return [space] if isinstance(space, spaces.Box) else []
