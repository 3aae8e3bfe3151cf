"""How well nodes stand for true states, and the best that any filter could do."""

from typing import Any

import gymnasium as gym
import numpy as np

from tnt_gym.arrays import IntArray
from tnt_gym.encoding.containers import unmasked
from tnt_gym.model.pomdp import POMDP
from tnt_gym.model.recording import Walk

NOISE_LEVELS = (1 / 6, 1 / 3, 1 / 2, 1.0, 3 / 2)
"""The test noises of Graziano, Koutník and Schmidhuber."""
UNNAMED = -1


def name_nodes(bmus: Any, states: Any) -> IntArray:
    """Return, by node id, the state in which each node won most often; `UNNAMED` for one that never did."""
    bmus, states = _paired(bmus, states)
    n_states = states.max() + 1
    pairs, counts = np.unique(bmus * n_states + states, return_counts=True)
    nodes, named = np.divmod(pairs[np.argsort(-counts, kind="stable")], n_states)
    ids, commonest = np.unique(nodes, return_index=True)
    names = np.full(bmus.max() + 1, UNNAMED)
    names[ids] = named[commonest]
    return names


def accuracy(names: IntArray, bmus: Any, states: Any) -> float:
    """Return the share of steps whose best matching unit is named after the true state."""
    bmus, states = _paired(bmus, states)
    return float(np.mean(np.append(unmasked("names", names, 1), UNNAMED).take(bmus, mode="clip") == states))


def nearest_cell(env: gym.Env[Any, Any], walk: Walk) -> IntArray:
    """Return the best guess from each observation alone.

    That is the nearest reachable cell of a maze, or in a room the first cell with the symbol.
    """
    from scipy.spatial import KDTree

    world: Any = env.unwrapped
    model, observations = world.true_model(), unmasked("observations", walk.observations, 2)
    if model.centres is None:
        return model.emissions.argmax(axis=0)[observations]
    cells = world.reachable_cells()
    return cells[KDTree(model.centres[cells]).query(observations)[1]]


def exact_filter(world: gym.Env[Any, Any] | POMDP, walk: Walk) -> IntArray:
    """Return the likeliest state at each step, given the steps up to it and the true model: the ceiling.

    `world` is an env that has a `true_model`, at its present noise, or any `POMDP`. `walk.states` is not read.
    """
    model = world if isinstance(world, POMDP) else world.unwrapped.true_model()  # type: ignore[attr-defined]
    ids, states = np.unique(model.ids, return_index=True)
    return states[ids.searchsorted(model.filter(walk.observations, walk.actions, walk.episode_starts))]


def _indices(name: str, values: Any, length: int, n: int) -> IntArray:
    values = np.asarray(unmasked(name, values, 1))
    if values.shape != (length,) or (
        length and (values.dtype.kind not in "iu" or values.min() < 0 or values.max() >= n)
    ):
        raise ValueError(f"{name} must be {length} whole numbers from 0 to {n - 1}")
    return values.astype(np.int64)


def _paired(bmus: Any, states: Any) -> tuple[IntArray, IntArray]:
    if not len(states):
        raise ValueError("there are no steps to score")
    steps = len(states)
    return _indices("bmus", bmus, steps, 2**31), _indices("states", states, steps, 2**31)
