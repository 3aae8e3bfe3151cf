"""The search as plain named arrays, and back. A search that never began has none."""

from typing import Any

import numpy as np

from tnt_gym.learners.base import MAX_NODES
from tnt_gym.learners.growing.clones.copying import MAX_BLOCKS, MAX_BUNDLES
from tnt_gym.learners.growing.clones.lanes import LANES
from tnt_gym.learners.growing.clones.rival import PASSAGE, Rival
from tnt_gym.learners.growing.clones.rounds import Round
from tnt_gym.learners.growing.clones.search import FIRST_ROUND, CloneSearch
from tnt_gym.learners.growing.network import Network
from tnt_gym.learners.growing.tape import Tape
from tnt_gym.storage.archive import take

_SEARCH = ("next_round", "promising", "vouched")
_ROUND = ("started", "best", "n_sweeps", "merging", "n_idle", "credit", "labels", "losses")
_RIVAL = ("shown", "linked", "groups", "counts", "slip")


def search_to_arrays(search: CloneSearch) -> dict[str, Any]:
    """Return all that the search needs to go on."""
    parts: list[tuple[str, Any, tuple[str, ...]]] = (
        [] if search.next_round == FIRST_ROUND else [("search", search, _SEARCH)]
    )
    if search.round:
        parts += [("round", search.round, _ROUND), ("rival", search.round.rival, _RIVAL)]
    return {f"{prefix}_{name}": np.asarray(getattr(part, name)) for prefix, part, names in parts for name in names}


def load_search(arrays: dict[str, Any], net: Network, tape: Tape) -> CloneSearch:
    """Undo `search_to_arrays`, refusing anything that a kernel could trip on."""
    if "search_next_round" not in arrays:
        return CloneSearch()
    return CloneSearch(
        int(take(arrays, "search_next_round", np.int64, (), 0)),
        bool(take(arrays, "search_promising", np.bool_, ())),
        take(arrays, "search_vouched", np.int64, (None,), 0, MAX_NODES),
        _load_round(arrays, _load_rival(arrays, net, tape), int(tape.clock[0]["labelled"]))
        if "round_started" in arrays
        else None,
    )


def _load_rival(arrays: dict[str, Any], net: Network, tape: Tape) -> Rival:
    shown = take(arrays, "rival_shown", np.float64, (None, tape.rows.shape[1]), -1e101, 1e101)
    linked = take(arrays, "rival_linked", np.bool_, (len(shown), len(shown)))
    groups = take(arrays, "rival_groups", np.int64, (None,), 0, len(shown) - 1)
    counts = take(arrays, "rival_counts", np.float32, (None, int(net.header[0]["n_moves"]), LANES, LANES), 0, 1e9)
    rival = Rival(
        shown, linked, groups, np.array(counts, order="C"), float(take(arrays, "rival_slip", np.float64, (), 0, 1))
    )
    small = len(groups) <= MAX_BUNDLES and counts.size <= MAX_BLOCKS * LANES**2
    if not (
        small
        and len(np.unique(groups)) == len(shown) > 0
        and linked.diagonal().all()
        and len(rival.pairs) == len(counts)
    ):
        raise ValueError("the saved rival is inconsistent: its groups, links and counts do not match")
    return rival


def _load_round(arrays: dict[str, Any], rival: Rival, now: int) -> Round:
    n_clones = len(rival.groups) * LANES
    labels = take(arrays, "round_labels", np.int16, (None,), 0, n_clones - 1)
    if len(labels) % PASSAGE or len(labels) >= now:
        raise ValueError("the saved rival is inconsistent: its labels do not match the tape")
    return Round(
        rival,
        started=int(take(arrays, "round_started", np.int64, (), PASSAGE, now)),
        losses=np.array(take(arrays, "round_losses", np.float32, (n_clones, n_clones), -1e9, 1e9), order="C"),
        best=float(take(arrays, "round_best", np.float64, ())),
        n_sweeps=int(take(arrays, "round_n_sweeps", np.int64, (), 0, 1000)),
        merging=bool(take(arrays, "round_merging", np.bool_, ())),
        n_idle=int(take(arrays, "round_n_idle", np.int64, (), 0, 1000)),
        credit=float(take(arrays, "round_credit", np.float64, (), -1e9, 0)),
        labels=labels,
    )
