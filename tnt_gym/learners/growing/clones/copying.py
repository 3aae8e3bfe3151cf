"""Make a rival out of the network. All steps ever seen must be on the tape."""

import numpy as np

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.growing.clones.lanes import LANES
from tnt_gym.learners.growing.clones.rival import PASSAGE, Rival, can_be_scored, costs_at, teaches
from tnt_gym.learners.growing.network import Network, symbols_of
from tnt_gym.learners.growing.tape import Tape

MAX_BUNDLES, MAX_BLOCKS = 32, 1024
"""The most bundles in a rival, and the most blocks under all moves together."""
ALIKE, BLUR = 2.0, 0.1
"""Costs of a node's look at its group's: the most for any node, and the most on average."""
RARE_NODE, RARE_LINK = 5e-4, 2e-3
"""Shares of all visits, and of a group's moves, that are too small to be given clones and blocks."""


def copy_network(net: Network, tape: Tape) -> Rival | None:
    """Return a rival that predicts as the labels that teach do, with spare clones.

    Return None if it would be too large or could not be judged, or if the nodes form no tight groups of look-alikes.
    """
    if not can_be_scored(tape):
        return None
    visits, n_moves = net.nodes["visits"], int(net.header[0]["n_moves"])
    slots = np.argsort(-visits, kind="stable")[: np.count_nonzero(visits)]
    shares = visits[slots] / visits.sum()
    n_nodes = int(np.count_nonzero(shares > RARE_NODE))
    if not 0 < n_nodes**2 * n_moves <= MAX_BLOCKS * LANES**2:
        return None
    looks = np.hstack((net.sums[slots] / visits[slots, None], symbols_of(net)[:, slots].T))
    costs, homes = costs_at(net, looks[:n_nodes], looks), np.zeros(len(visits), np.int64)
    homes[slots] = np.append(np.arange(n_nodes), costs[:, n_nodes:].argmin(axis=0))
    leaders = _leaders(costs[:, :n_nodes], shares[:n_nodes])
    if shares @ costs[leaders].min(axis=0) > BLUR:
        return None
    members = costs[leaders, :n_nodes].argmin(axis=0) == np.arange(len(leaders))[:, None]
    parents = [_share_out(np.flatnonzero(group), shares) for group in members]
    groups, nodes = np.arange(len(leaders)).repeat([len(each) for each in parents]), np.concatenate(parents)

    edges = _count_edges(tape, homes, (n_nodes, n_moves, n_nodes))
    between = np.einsum("gi,ij,hj->gh", members, edges.sum(axis=1), members, optimize=True)
    linked = (between > RARE_LINK * between.sum(axis=1, keepdims=True)) | np.eye(len(leaders), dtype=bool)
    shown, weights = looks[leaders], members * shares[:n_nodes]
    n_numbers = net.sums.shape[1]
    shown[:, :n_numbers] = weights @ looks[:n_nodes, :n_numbers] / weights.sum(axis=1, keepdims=True)
    rival = Rival(shown, linked, groups, np.zeros(0), 0.02)
    if len(groups) > MAX_BUNDLES or len(rival.pairs) * n_moves > MAX_BLOCKS:
        return None
    copies = np.bincount(nodes.ravel())
    edges = edges * PASSAGE / (max(edges.sum(), 1) * copies[:, None, None] * copies)
    sources, targets = nodes[rival.pairs[:, 0], None, :, None], nodes[rival.pairs[:, 1], None, None, :]
    rival.counts = np.ascontiguousarray(edges[sources, np.arange(n_moves)[:, None, None], targets], np.float32)
    return rival


def _leaders(costs: FloatArray, shares: FloatArray) -> list[int]:
    """Return nodes that stand apart from each other, those in the densest places first."""
    leaders, density = [], np.exp(-4.0 * costs) @ shares
    while density.any():
        leaders.append(int(density.argmax()))
        density[costs[leaders[-1]] < ALIKE] = 0.0
    return leaders


def _share_out(nodes: IntArray, shares: FloatArray) -> IntArray:
    """Return (bundles, LANES) copies of a group's nodes: one of each, and at least as many more by their visits."""
    n_bundles = int(np.ceil(max(4.0 * shares[nodes].sum(), 2.0 * len(nodes) / LANES)))
    n_spare, bounds = n_bundles * LANES - len(nodes), np.cumsum(shares[nodes])
    spares = nodes[np.searchsorted(bounds, bounds[-1] * (np.arange(n_spare) + 0.5) / n_spare)]
    return np.append(nodes, spares).reshape(n_bundles, LANES)


def _count_edges(tape: Tape, homes: IntArray, shape: tuple[int, int, int]) -> IntArray:
    steps = tape.steps[: tape.clock[0]["labelled"]]
    times = np.flatnonzero((steps["back"] > 0) & teaches(np.arange(len(steps))))
    nodes = homes[steps["slot"]]
    keys = np.ravel_multi_index((nodes[times - steps["back"][times]], steps["move"][times], nodes[times]), shape)
    return np.bincount(keys, minlength=np.prod(shape)).reshape(shape)
