"""Where to draw each node of a learned map, and which transitions."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.rendering.graph_layout import align, by_distances, by_moves

_CLEAR = 0.6  # a transition is drawn if it is this likely, relative to the likeliest of its node and action,
_LIKELY = 0.15  # and this likely in itself


class NodeMap(NamedTuple):
    nodes: IntArray
    points: FloatArray
    """(nodes, 2), with y pointing down."""
    edges: IntArray
    """(edges, 2): from and to, as places in `nodes`."""
    symbols: IntArray | None
    """What each node shows, if observations are single symbols."""
    method: Literal["observations", "principal components", "transitions"]


def node_map(
    nodes: IntArray,
    prototypes: FloatArray | None,
    transitions: Sequence[csr_array],
    *,
    in_place: bool = False,
    previous: NodeMap | None = None,
) -> NodeMap:
    """Place nodes by their prototypes where those tell them apart, and otherwise by their transitions.

    `in_place` says that the prototypes are the places. The result is turned to resemble `previous`.
    """
    moves = [_clear_moves(csr_array(matrix), nodes) for matrix in transitions]
    pairs = np.concatenate(moves)
    edges = np.stack(np.divmod(np.unique(pairs[:, 0] * len(nodes) + pairs[:, 1]), max(len(nodes), 1)), axis=1)
    rows = np.zeros((len(nodes), 0)) if prototypes is None else np.asarray(prototypes[nodes], float)
    if in_place or not len(nodes):
        return NodeMap(nodes, rows[:, :2].reshape(len(nodes), 2), edges, None, "observations")
    totals = rows.sum(axis=1)
    symbolic = rows.min(initial=0) >= 0 and rows.max(initial=0) <= 1 + 1e-4 and np.allclose(totals, round(totals[0]))
    symbols = rows.argmax(axis=1) if symbolic and round(totals[0]) == 1 else None
    if not symbolic and rows.shape[1] >= 2:
        scaled = (rows - rows.mean(axis=0)) / np.maximum(np.ptp(rows, axis=0), 1e-12)
        if not _look_alike(scaled, edges):
            if rows.shape[1] == 2:
                return NodeMap(nodes, rows, edges, None, "observations")
            return _steadied(NodeMap(nodes, _principal(scaled), edges, None, "principal components"), previous)
    if previous is not None and np.array_equal(previous.nodes, nodes) and np.array_equal(previous.edges, edges):
        return previous._replace(symbols=symbols)
    if (grid := by_moves(len(nodes), moves)) is not None:
        return NodeMap(nodes, grid, edges, symbols, "transitions")
    return _steadied(NodeMap(nodes, by_distances(len(nodes), edges), edges, symbols, "transitions"), previous)


def _clear_moves(matrix: csr_array, nodes: IntArray) -> IntArray:
    """Return the main transitions between different live nodes, as places in `nodes`."""
    lengths = np.diff(matrix.indptr)
    best = np.zeros(len(lengths))
    best[lengths > 0] = np.maximum.reduceat(matrix.data, matrix.indptr[:-1][lengths > 0])
    sources = np.repeat(np.arange(len(lengths)), lengths)
    clear = (matrix.data >= np.maximum(_CLEAR * best[sources], _LIKELY)) & (sources != matrix.indices)
    places = np.full(len(lengths), -1)
    places[nodes] = np.arange(len(nodes))
    pairs = places[np.stack((sources[clear], matrix.indices[clear]), axis=1)]
    return pairs[(pairs >= 0).all(axis=1)]


def _look_alike(rows: FloatArray, edges: IntArray) -> bool:
    """Whether, in a sample, most nodes have a twin much nearer than a typical move."""
    if not len(edges):
        return False
    some = edges[:: 1 + len(edges) // 200]
    move = np.median(((rows[some[:, 0]] - rows[some[:, 1]]) ** 2).sum(axis=1))
    squares, sample = (rows**2).sum(axis=1), np.s_[:: 1 + len(rows) // 50]
    distances = squares[sample, None] + squares - 2 * rows[sample] @ rows.T
    return bool(np.median(np.partition(distances, 1, axis=1)[:, 1]) <= 0.12**2 * move)


def _principal(rows: FloatArray) -> FloatArray:
    """Project on the two main directions, found by subspace iteration."""
    directions = np.random.default_rng(0).normal(size=(rows.shape[1], 2))
    for _ in range(20):
        directions = np.linalg.qr(rows.T @ (rows @ directions))[0]
    return rows @ directions


def _steadied(new: NodeMap, previous: NodeMap | None) -> NodeMap:
    if previous is None:
        return new
    _, here, there = np.intersect1d(new.nodes, previous.nodes, return_indices=True)
    return new._replace(points=align(new.points, here, previous.points[there])) if len(here) > 1 else new
