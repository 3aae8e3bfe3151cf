"""How well nodes stand for true states, and the best that any filter could do."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from scipy.sparse import csr_array, diags_array, vstack

from tnt_gym._compiled.kernels import kernel
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.envs.true_model import TrueModel, Walk

NOISE_LEVELS = (1 / 6, 1 / 3, 1 / 2, 1.0, 3 / 2)
"""The test noises of Graziano, Koutník and Schmidhuber."""
UNNAMED = -1
_NEGLIGIBLE = math.log(1e-16)  # a state this much less likely than the best is lost in rounding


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
    return float(np.mean(np.append(names, UNNAMED).take(bmus, mode="clip") == states))


def nearest_cell(env: gym.Env[Any, Any], walk: Walk) -> IntArray:
    """Return the best guess from each observation alone.

    That is the nearest reachable cell of a maze, or in a room the first cell with the symbol.
    """
    from scipy.spatial import KDTree

    world: Any = env.unwrapped
    model = world.true_model()
    if model.centres is None:
        return model.emissions.argmax(axis=0)[walk.observations]
    cells = world.reachable_cells()
    return cells[KDTree(model.centres[cells]).query(walk.observations)[1]]


def exact_filter(world: gym.Env[Any, Any] | TrueModel, walk: Walk) -> IntArray:
    """Return the likeliest state at each step, given the steps up to it and the true model: the ceiling.

    belief[j] ∝ P(observation | j) · Σᵢ belief_prev[i] · T[action, i, j], over the states i that end no episode. After
    an observation that the model rules out, the filter starts again from all states.

    `world` is a maze or a room at its present noise, or any `TrueModel`. `walk.states` is not read.
    """
    model = world if isinstance(world, TrueModel) else world.unwrapped.true_model()  # type: ignore[attr-defined]
    n_states, n_actions, steps = len(model.start), len(model.transitions), len(walk.observations)
    if any(matrix.shape != (n_states, n_states) for matrix in model.transitions):
        raise ValueError(f"each transition matrix must be {n_states} by {n_states}")
    going_on = diags_array(1.0 - model.goals)
    priors = csr_array(np.stack((model.start, np.ones(n_states))))
    table = vstack([*(going_on @ csr_array(matrix) for matrix in model.transitions), priors], format="csr")
    table.eliminate_zeros()

    moves = np.full(steps, -1)
    moves[1:] = _indices("actions", np.asarray(walk.actions)[: steps - 1], steps - 1, n_actions)
    moves[np.asarray(walk.episode_starts, bool)] = -1
    states = np.empty(steps, np.int64)
    rows = table.indptr.astype(np.int64), table.indices.astype(np.int64), table.data.astype(np.float64)
    _filter(rows, _evidence(model, np.asarray(walk.observations)), moves, states)
    return states


Evidence = tuple[FloatArray, FloatArray, FloatArray, IntArray]
"""Centres and positions in units of the noise, log emissions and symbols. The pair not in use counts for nothing."""


def _evidence(model: TrueModel, observations: np.ndarray) -> Evidence:
    n_states, steps = len(model.start), len(observations)
    if model.emissions is not None and len(model.emissions) == n_states:
        symbols = _indices("observations", observations, steps, model.emissions.shape[1])
        with np.errstate(divide="ignore"):
            log_emissions = np.log(np.ascontiguousarray(model.emissions, np.float64))
        return np.empty((n_states, 0)), np.empty((steps, 0)), log_emissions, symbols
    if model.centres is None or len(model.centres) != n_states:
        raise ValueError(f"the model needs centres or emissions for its {n_states} states")
    centres, positions = (
        np.ascontiguousarray(points, np.float64).reshape(len(points), -1) / max(model.noise, 1e-4)
        for points in (model.centres, observations)
    )
    if positions.shape[1] != centres.shape[1] or not np.isfinite(positions).all():
        raise ValueError(f"each observation must be {centres.shape[1]} finite numbers")
    return centres, positions, np.zeros((n_states, 1)), np.zeros(steps, np.int64)


@kernel
def _filter(table: tuple[IntArray, IntArray, FloatArray], evidence: Evidence, moves: IntArray, best: IntArray) -> None:
    """`table` has a sparse row for each action and state, then the start distribution, then a row of all states."""
    offsets, targets, chances = table
    centres, positions, log_emissions, symbols = evidence
    n_states = len(centres)
    start_row = len(offsets) - 3
    rows, weights = np.empty(n_states, np.int64), np.empty(n_states)  # the belief, as rows of the table to add up
    reached, prior, scores = np.empty(n_states, np.int64), np.zeros(n_states), np.empty(n_states)
    n_rows, t, lost = 0, 0, False
    while t < len(moves):
        shift = moves[t] * n_states
        if lost or moves[t] < 0:
            rows[0], weights[0], n_rows, shift = start_row + lost, 1.0, 1, 0
        n_reached = 0
        for i in range(n_rows):
            for k in range(offsets[rows[i] + shift], offsets[rows[i] + shift + 1]):
                state, mass = targets[k], weights[i] * chances[k]
                if prior[state] == 0 and mass > 0:
                    reached[n_reached] = state
                    n_reached += 1
                prior[state] += mass
        top, best[t] = -math.inf, 0
        for i in range(n_reached):
            state = reached[i]
            scores[i] = math.log(prior[state]) + log_emissions[state, symbols[t]]
            prior[state] = 0
            for d in range(centres.shape[1]):
                scores[i] -= (positions[t, d] - centres[state, d]) ** 2 / 2
            if scores[i] > top:
                top, best[t] = scores[i], state
        n_rows = 0
        for i in range(n_reached):
            if scores[i] > top + _NEGLIGIBLE or (scores[i] == top and top > -math.inf):
                rows[n_rows], weights[n_rows] = reached[i], math.exp(scores[i] - top)
                n_rows += 1
        lost = n_rows == 0 and not lost
        t += not lost


def _indices(name: str, values: np.ndarray, length: int, n: int) -> IntArray:
    if values.shape != (length,) or (
        length and (values.dtype.kind not in "iu" or values.min() < 0 or values.max() >= n)
    ):
        raise ValueError(f"{name} must be {length} whole numbers from 0 to {n - 1}")
    return values.astype(np.int64)


def _paired(bmus: Any, states: Any) -> tuple[IntArray, IntArray]:
    if not len(states):
        raise ValueError("there are no steps to score")
    steps = len(states)
    return _indices("bmus", np.asarray(bmus), steps, 2**31), _indices("states", np.asarray(states), steps, 2**31)
