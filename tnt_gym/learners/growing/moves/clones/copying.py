"""Make a proposal out of the network. All steps ever seen must be in the replay buffer."""

import numpy as np

from tnt_gym._compiled.lanes import LANES
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.learners.growing.moves.clones.proposal import Proposal, can_be_scored, nlls_at, teaches
from tnt_gym.learners.growing.sampler import Sampler
from tnt_gym.learners.growing.settings import SETTINGS
from tnt_gym.model.emissions.symbols import shown


def copy_network(sampler: Sampler) -> Proposal | None:
    """Return a proposal that predicts as the labels that teach do, with spare clones.

    Return None if it would be too large or could not be judged, or if the nodes form no tight groups of look-alikes.
    """
    if not can_be_scored(sampler):
        return None
    visits, n_actions = sampler.net.nodes["visits"], sampler.net.transitions.n_actions
    slots = np.argsort(-visits, kind="stable")[: np.count_nonzero(visits)]
    shares = visits[slots] / visits.sum()
    n_nodes = int(np.count_nonzero(shares > SETTINGS.rare_node))
    if not 0 < n_nodes**2 * n_actions <= SETTINGS.max_blocks * LANES**2:
        return None
    typical = np.hstack((sampler.sums[slots] / visits[slots, None], shown(sampler.net.emissions.symbols)[slots]))
    nlls, homes = nlls_at(sampler, typical[:n_nodes], typical), np.zeros(len(visits), np.int64)
    homes[slots] = np.append(np.arange(n_nodes), nlls[:, n_nodes:].argmin(axis=0))
    leaders = _leaders(nlls[:, :n_nodes], shares[:n_nodes])
    if shares @ nlls[leaders].min(axis=0) > SETTINGS.blur_nll:
        return None
    members = nlls[leaders, :n_nodes].argmin(axis=0) == np.arange(len(leaders))[:, None]
    parents = [_share_out(np.flatnonzero(group), shares) for group in members]
    groups, nodes = np.arange(len(leaders)).repeat([len(each) for each in parents]), np.concatenate(parents)

    edges = _count_edges(sampler, homes, (n_nodes, n_actions, n_nodes))
    between = np.einsum("gi,ij,hj->gh", members, edges.sum(axis=1), members, optimize=True)
    linked = (between > SETTINGS.rare_link * between.sum(axis=1, keepdims=True)) | np.eye(len(leaders), dtype=bool)
    emitted, weights = typical[leaders], members * shares[:n_nodes]
    n_numbers = sampler.sums.shape[1]
    emitted[:, :n_numbers] = weights @ typical[:n_nodes, :n_numbers] / weights.sum(axis=1, keepdims=True)
    proposal = Proposal(emitted, linked, groups, np.zeros(0), 0.02)
    if len(groups) > SETTINGS.max_bundles or len(proposal.pairs) * n_actions > SETTINGS.max_blocks:
        return None
    copies = np.bincount(nodes.ravel())
    edges = edges * SETTINGS.minibatch / (max(edges.sum(), 1) * copies[:, None, None] * copies)
    sources, targets = nodes[proposal.pairs[:, 0], None, :, None], nodes[proposal.pairs[:, 1], None, None, :]
    proposal.counts = np.ascontiguousarray(edges[sources, np.arange(n_actions)[:, None, None], targets], np.float32)
    return proposal


def _leaders(nlls: FloatArray, shares: FloatArray) -> list[int]:
    """Return nodes that stand apart from each other, those in the densest places first."""
    leaders, density = [], np.exp(-4.0 * nlls) @ shares
    while density.any():
        leaders.append(int(density.argmax()))
        density[nlls[leaders[-1]] < SETTINGS.alike_nll] = 0.0
    return leaders


def _share_out(nodes: IntArray, shares: FloatArray) -> IntArray:
    """Return (bundles, LANES) copies of a group's nodes: one of each, and at least as many more by their visits."""
    n_bundles = int(np.ceil(max(4.0 * shares[nodes].sum(), 2.0 * len(nodes) / LANES)))
    n_spare, bounds = n_bundles * LANES - len(nodes), np.cumsum(shares[nodes])
    spares = nodes[np.searchsorted(bounds, bounds[-1] * (np.arange(n_spare) + 0.5) / n_spare)]
    return np.append(nodes, spares).reshape(n_bundles, LANES)


def _count_edges(sampler: Sampler, homes: IntArray, shape: tuple[int, int, int]) -> IntArray:
    steps = sampler.replay.steps[: sampler.replay.labelled]
    times = np.flatnonzero((steps["back"] > 0) & teaches(np.arange(len(steps))))
    nodes = homes[steps["slot"]]
    keys = np.ravel_multi_index((nodes[times - steps["back"][times]], steps["action"][times], nodes[times]), shape)
    return np.bincount(keys, minlength=np.prod(shape)).reshape(shape)
