"""The search as plain named arrays, and back. A search that never began has none."""

from typing import Any

import numpy as np

from tnt_gym._compiled.lanes import LANES
from tnt_gym.learners.base import MAX_NODES
from tnt_gym.learners.growing.moves.clones.proposal import Proposal
from tnt_gym.learners.growing.moves.clones.rounds import Round
from tnt_gym.learners.growing.moves.clones.search import CloneSearch
from tnt_gym.learners.growing.sampler import Sampler
from tnt_gym.learners.growing.settings import SETTINGS
from tnt_gym.storage.archive import take

_SEARCH = ("next_round", "promising", "vouched")
_ROUND = ("started", "best", "n_sweeps", "merging", "n_idle", "credit", "labels", "losses")
_PROPOSAL = ("shown", "linked", "groups", "counts", "slip")


def search_to_arrays(search: CloneSearch) -> dict[str, Any]:
    """Return all that the search needs to go on."""
    parts: list[tuple[str, Any, tuple[str, ...]]] = (
        [] if search.next_round == SETTINGS.first_proposal else [("clones", search, _SEARCH)]
    )
    if search.round:
        parts += [("round", search.round, _ROUND), ("proposal", search.round.proposal, _PROPOSAL)]
    return {f"{prefix}_{name}": np.asarray(getattr(part, name)) for prefix, part, names in parts for name in names}


def load_search(arrays: dict[str, Any], sampler: Sampler) -> CloneSearch:
    """Undo `search_to_arrays`, refusing anything that a kernel could trip on."""
    if "clones_next_round" not in arrays:
        return CloneSearch()
    return CloneSearch(
        int(take(arrays, "clones_next_round", np.int64, (), 0)),
        bool(take(arrays, "clones_promising", np.bool_, ())),
        take(arrays, "clones_vouched", np.int64, (None,), 0, MAX_NODES),
        _load_round(arrays, _load_proposal(arrays, sampler), sampler.replay.labelled)
        if "round_started" in arrays
        else None,
    )


def _load_proposal(arrays: dict[str, Any], sampler: Sampler) -> Proposal:
    shown = take(arrays, "proposal_shown", np.float64, (None, sampler.replay.rows.shape[1]), -1e101, 1e101)
    linked = take(arrays, "proposal_linked", np.bool_, (len(shown), len(shown)))
    groups = take(arrays, "proposal_groups", np.int64, (None,), 0, len(shown) - 1)
    counts = take(
        arrays, "proposal_counts", np.float32, (None, sampler.net.transitions.n_actions, LANES, LANES), 0, 1e9
    )
    proposal = Proposal(
        shown, linked, groups, np.array(counts, order="C"), float(take(arrays, "proposal_slip", np.float64, (), 0, 1))
    )
    small = len(groups) <= SETTINGS.max_bundles and counts.size <= SETTINGS.max_blocks * LANES**2
    if not (
        small
        and len(np.unique(groups)) == len(shown) > 0
        and linked.diagonal().all()
        and len(proposal.pairs) == len(counts)
    ):
        raise ValueError("the saved proposal is inconsistent: its groups, links and counts do not match")
    return proposal


def _load_round(arrays: dict[str, Any], proposal: Proposal, now: int) -> Round:
    n_clones = len(proposal.groups) * LANES
    labels = take(arrays, "round_labels", np.int16, (None,), 0, n_clones - 1)
    if len(labels) % SETTINGS.minibatch or len(labels) >= now:
        raise ValueError("the saved proposal is inconsistent: its labels do not match the buffer")
    return Round(
        proposal,
        started=int(take(arrays, "round_started", np.int64, (), SETTINGS.minibatch, now)),
        losses=np.array(take(arrays, "round_losses", np.float32, (n_clones, n_clones), -1e9, 1e9), order="C"),
        best=float(take(arrays, "round_best", np.float64, ())),
        n_sweeps=int(take(arrays, "round_n_sweeps", np.int64, (), 0, 1000)),
        merging=bool(take(arrays, "round_merging", np.bool_, ())),
        n_idle=int(take(arrays, "round_n_idle", np.int64, (), 0, 1000)),
        credit=float(take(arrays, "round_credit", np.float64, (), -1e9, 0)),
        labels=labels,
    )
