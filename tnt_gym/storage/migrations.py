"""Turn the content of a file of each earlier format into that of the next.

A migration knows only the two formats, never the code that reads the result, so it stays as it is once released.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Content = tuple[dict[str, Any], dict[str, Any]]
"""A file's meta and arrays."""

_RENAMED_IN_2 = {
    **{f"node_{name}": f"model/nodes/{name}" for name in ("visits", "starts", "id", "established")},
    "start_spread": "model/nodes/start_pseudocount",
    "freed_ids": "model/nodes/freed_ids",
    "edge_ends": "model/transitions/edges",
    "edge_amounts": "model/transitions/amounts",
    "clock_now": "replay/n_steps",
    "tape_length": "replay/capacity",
    "step_rows": "replay/observations",
    "step_move": "replay/actions",
    "step_slot": "replay/labels",
    "step_back": "replay/back",
    "step_reward": "replay/rewards",
    "step_ended": "replay/terminated",
    **{name: f"search/{name}" for name in ("effort", "random", "review")},
    "restless": "search/separating",
    "novel_cost": "search/novel_nll",
    **{f"node_{name}": f"search/{name}" for name in ("born", "sheltered", "examined")},
    "clock_threads": "search/n_streams",
    "clock_sweep": "search/sweep",
    "clock_cursor": "search/cursor",
    "step_sweep": "search/sweeps",
}
_PREFIXES_IN_2 = {
    "progress": "search/",
    "search": "search/clones_",
    "round": "search/round_",
    "rival": "search/proposal_",
}


def _from_1(kind: str, meta: dict[str, Any], arrays: dict[str, Any]) -> Content:
    """Format 2 sorts a growing network's arrays into parts. A planner holds its map as a whole file, of any format."""
    if kind == "GrowingTNT":
        return meta, _growing_from_1(arrays)
    if kind == "BeliefPlanner":
        from tnt_gym.storage.archive import archive_bytes

        own = {name: arrays.pop(name) for name in ("goal",) if name in arrays}
        inner = archive_bytes("GrowingTNT", {"spaces": meta.pop("spaces"), "settings": meta.pop("map")}, arrays, 1)
        return meta, {**own, "map": np.frombuffer(inner, np.uint8)}
    return meta, arrays


def _growing_from_1(old: dict[str, Any]) -> dict[str, Any]:
    new = {name: old[before] for before, name in _RENAMED_IN_2.items()}
    for before, array in old.items():
        prefix, _, rest = before.partition("_")
        if prefix in _PREFIXES_IN_2:
            new[_PREFIXES_IN_2[prefix] + rest] = array
    new["model/transitions/shares"] = np.array((old["usual_share"], old["pooled_share"]))
    n_axes, continuous = int(old["n_axes"]), bool(old["grain"] > 1.0)
    if old["lens"].shape[1]:
        new["model/gaussian/origin"], new["model/gaussian/axes"] = old["lens"][0], old["lens"][1 : 1 + n_axes]
        new["model/gaussian/sums"], new["model/gaussian/continuous"] = old["node_sums"], np.array(continuous)
    if len(old["penalties"]):
        new["model/symbols/own"], new["model/symbols/log_odds"] = old["node_symbols"], old["penalties"]
    margin = max(float(old["novel_cost"]) - 11.0 - n_axes, 0.0) if n_axes and not continuous else 0.0
    new["search/birth_margin"], new["search/version"] = np.array(margin), np.array(1)
    _free_unvisited(new)
    return new


def _free_unvisited(arrays: dict[str, Any]) -> None:
    """A save after Ctrl-C could catch nodes that had lost their last visit but not yet their id."""
    visits, ids, established, freed = (arrays[f"model/nodes/{n}"] for n in ("visits", "id", "established", "freed_ids"))
    if (empty := established & (visits == 0)).any():
        arrays["model/nodes/freed_ids"] = np.append(freed, ids[empty].astype(freed.dtype))
        established[empty] = False
    for slot in np.flatnonzero((visits > 0) & ~np.isin(ids, ids[established])):
        shown = np.hstack(
            [arrays[n] / (np.maximum(visits, 1)[:, None] if "sums" in n else 1) for n in _SHOWN if n in arrays]
        )
        ids[slot] = ids[established][np.abs(shown[established] - shown[slot]).sum(axis=1).argmin()]


_SHOWN = ("model/gaussian/sums", "model/symbols/own")


def _from_2(kind: str, meta: dict[str, Any], arrays: dict[str, Any]) -> Content:
    """Format 3 may hold classes of rewards and frequencies of symbols. A search by clones that was under way ends."""
    if kind == "GrowingTNT" and "search/version" in arrays:
        old = {name: arrays.pop(name) for name in list(arrays) if name.startswith(_SEARCH_BY_CLONES)}
        vouched = old.get("search/clones_vouched", np.zeros(0, np.int64))
        search = {
            "next_round": 2048,
            "last_round": 0,
            "promising": False,
            "hidden": len(vouched) > 0,
            "vouched": vouched,
        }
        arrays |= {f"search/proposals/{name}": np.asarray(value) for name, value in search.items()}
        arrays["search/symbol_margin"] = np.array(0.0)
        arrays["search/grouped_nodes"], arrays["search/variants"] = np.array(0), np.array(0)
    return meta, arrays


_SEARCH_BY_CLONES = ("search/clones_", "search/round_", "search/proposal_")

MIGRATIONS: dict[int, Callable[[str, dict[str, Any], dict[str, Any]], Content]] = {1: _from_1, 2: _from_2}
"""By the format that each reads."""
