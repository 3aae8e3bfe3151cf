"""The search for proposals as plain named arrays, and back.

A round is saved as its arguments and its allowance. After loading it runs again, and reaches the same point.
"""

from typing import Any

import numpy as np

from tnt_gym.learners.base import MAX_NODES
from tnt_gym.learners.growing.proposals.evidence import Evidence
from tnt_gym.learners.growing.proposals.reading import n_symbols
from tnt_gym.learners.growing.proposals.rounds import Round
from tnt_gym.learners.growing.proposals.search import Proposals
from tnt_gym.learners.growing.sampler import Sampler
from tnt_gym.learners.growing.settings import SETTINGS
from tnt_gym.model.steps import SKIP, UNLINKED
from tnt_gym.model.transitions import MAX_BOUNDS, UNREWARDED
from tnt_gym.storage.archive import part_of, take

_SEARCH = ("next_round", "last_round", "promising", "thorough", "hidden", "vouched")
_EVIDENCE = ("n_looks", "reward_bounds", "times", "actions", "outcomes", "looks", "near", "fits")


def proposals_to_arrays(search: Proposals) -> dict[str, Any]:
    """Return all that the search needs to go on."""
    arrays = {name: getattr(search, name) for name in _SEARCH}
    if under_way := search.round:
        arrays |= {f"round/{name}": getattr(under_way.evidence, name) for name in _EVIDENCE}
        arrays |= {"round/labels": under_way.labels, "round/by_action": under_way.by_action}
        arrays |= {"round/seed": np.uint64(under_way.seed), "round/allowance": search.allowance}
    return {f"proposals/{name}": value for name, value in arrays.items()}


def load_proposals(arrays: dict[str, Any], sampler: Sampler) -> Proposals:
    """Undo `proposals_to_arrays`, refusing anything that a kernel could trip on."""
    arrays = part_of(arrays, "proposals")
    search = Proposals(
        int(take(arrays, "next_round", np.int64, (), 0)),
        int(take(arrays, "last_round", np.int64, (), 0)),
        bool(take(arrays, "promising", np.bool_, ())),
        "thorough" not in arrays or bool(take(arrays, "thorough", np.bool_, ())),
        bool(take(arrays, "hidden", np.bool_, ())),
        take(arrays, "vouched", np.int64, (None,), 0, MAX_NODES),
    )
    if under_way := part_of(arrays, "round"):
        search.round = _load_round(under_way, sampler, search)
        search.allowance = float(take(under_way, "allowance", np.float64, (), 0, 1e15))
    return search


def _load_round(arrays: dict[str, Any], sampler: Sampler, search: Proposals) -> Round:
    times, n_actions = take(arrays, "times", np.int64, (None,)), sampler.net.transitions.n_actions
    n_looks = int(take(arrays, "n_looks", np.int64, (), 1, n_symbols(sampler) or SETTINGS.max_states))
    n_weighed = 0 if n_symbols(sampler) else len(times)
    evidence = Evidence(
        n_actions,
        n_looks,
        take(arrays, "reward_bounds", np.float64, (None,)),
        times,
        take(arrays, "actions", np.int64, times.shape, UNLINKED, n_actions - 1),
        take(arrays, "outcomes", np.int64, times.shape, 0, UNREWARDED + 1),
        take(arrays, "looks", np.int64, times.shape, 0, n_looks - 1),
        np.array(take(arrays, "near", np.int32, (n_weighed, SETTINGS.near_looks), -1, n_looks - 1), order="C"),
        np.array(take(arrays, "fits", np.float32, (n_weighed, SETTINGS.near_looks + 1), 0, 1), order="C"),
    )
    labels, by_action = take(arrays, "labels", np.int64, times.shape, 0), bool(take(arrays, "by_action", np.bool_, ()))
    whole = 0 < len(times) <= sampler.replay.labelled and np.array_equal(np.sort(times), np.arange(len(times)))
    small = len(np.unique(labels)) <= SETTINGS.max_states and len(evidence.reward_bounds) <= MAX_BOUNDS
    if not (whole and small and evidence.actions[0] < 0 and SKIP not in evidence.actions):
        raise ValueError("the saved round of proposals is inconsistent: its steps do not match the buffer")
    return Round(
        evidence, labels, by_action, int(take(arrays, "seed", np.uint64, ())), search.promising, search.thorough
    )
