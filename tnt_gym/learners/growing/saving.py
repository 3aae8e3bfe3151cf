"""A trainer as plain named arrays, and back. Whatever can be derived is left out."""

from dataclasses import asdict
from typing import Any

import numpy as np

from tnt_gym.learners.base import MAX_NODES, SKIP
from tnt_gym.learners.growing.clones.saving import load_search, search_to_arrays
from tnt_gym.learners.growing.emissions import refresh_looks
from tnt_gym.learners.growing.neighbours import rebuild_grid
from tnt_gym.learners.growing.network import MAX_AXES, NOWHERE, symbols_of
from tnt_gym.learners.growing.schedule import Progress
from tnt_gym.learners.growing.tape import UNLINKED, can_double, doubled
from tnt_gym.learners.growing.training import Trainer
from tnt_gym.learners.growing.transitions import edge_list, set_edges
from tnt_gym.storage.archive import take

HUGE = 2**53
_HEADER = {  # each field with its least and greatest value
    "n_axes": (0, MAX_AXES),
    "n_ids": (0, MAX_NODES),
    "review": (0, HUGE),
    "restless": (0, 1000),
    "random": (None, None),
    "effort": (0, HUGE // 1024),
    "grain": (1, 1000),
    "start_spread": (1, HUGE),
    "novel_cost": (0, NOWHERE / 2),
    "usual_share": (0, 1),
    "pooled_share": (0, 1),
}
_NODE = ("visits", "starts", "id", "born", "sheltered", "examined", "established")
_STEP = ("move", "slot", "back", "reward", "ended", "sweep")


def to_arrays(trainer: Trainer) -> dict[str, Any]:
    """Return all that learning needs to go on."""
    net, tape, header = trainer.net, trainer.tape, trainer.net.header[0]
    n_slots, now = int(header["n_slots"]), int(tape.clock[0]["now"])
    places = np.arange(max(now - len(tape.steps), 0), now) % len(tape.steps)
    ends, amounts = edge_list(net)
    live = net.nodes["live"][:n_slots, None]
    return {
        **{name: header[name] for name in _HEADER},
        **{f"clock_{name}": tape.clock[0][name] for name in tape.clock.dtype.names},
        **{f"progress_{name}": np.array(value) for name, value in asdict(trainer.progress).items()},
        **{f"node_{name}": net.nodes[name][:n_slots] for name in _NODE},
        "node_sums": np.where(live, net.sums[:n_slots], 0.0),
        "node_symbols": symbols_of(net)[:, :n_slots].T.astype(np.int64),
        "freed_ids": net.freed_ids.take(header["first_freed"] + np.arange(header["n_freed"]), mode="wrap"),
        "lens": net.lens,
        "penalties": net.penalties,
        "edge_ends": ends,
        "edge_amounts": amounts,
        **{f"step_{name}": tape.steps[name][places] for name in _STEP},
        "tape_length": np.int64(len(tape.steps)),
        "step_rows": tape.rows[places],
        **search_to_arrays(trainer.search),
    }


def load_arrays(trainer: Trainer, arrays: dict[str, Any]) -> None:
    """Fill a new trainer from `to_arrays`, refusing anything that a kernel could trip on."""
    _load_nodes(trainer, arrays)
    _load_edges(trainer, arrays)
    _load_tape(trainer, arrays)
    trainer.search = load_search(arrays, trainer.net, trainer.tape)
    fields = asdict(Progress()).items()
    values = {name: take(arrays, f"progress_{name}", type(zero), (), 0, HUGE).item() for name, zero in fields}
    trainer.progress = Progress(**values)
    _require(
        trainer.progress.allowance <= trainer.net.header[0]["effort"] + 1.0, "it claims effort that it has not spent"
    )


def _require(condition: Any, problem: str) -> None:
    if not np.all(condition):
        raise ValueError(f"the saved network is inconsistent: {problem}")


def _load_nodes(trainer: Trainer, arrays: dict[str, Any]) -> None:
    header, sizes = trainer.net.header[0], trainer.symbol_sizes
    visits = take(arrays, "node_visits", np.float64, (None,), 0, HUGE)
    n_slots = len(visits)
    _require(n_slots <= header["max_live"] <= 3 * MAX_NODES, "it has more nodes than its capacity allows")
    net = trainer.make_room(n_slots, 0)
    for name, limits in _HEADER.items():
        header[name] = take(arrays, name, header.dtype[name], (), *limits)
    _require(header["n_axes"] < len(net.lens) and header["n_ids"] <= header["max_ids"], "a size is out of range")
    _require(header["usual_share"] + header["pooled_share"] <= 1.0, "the shares of a mixture exceed 1")
    nodes = net.nodes[:n_slots]
    for name in _NODE:
        nodes[name] = take(arrays, f"node_{name}", nodes.dtype[name], (n_slots,), 0, HUGE)
    nodes["live"], nodes["heir"] = visits > 0, np.arange(n_slots)
    freed = take(arrays, "freed_ids", np.int32, (None,), 0, MAX_NODES)
    ids = np.concatenate((nodes["id"][nodes["established"]], freed))
    _require(np.array_equal(np.sort(ids), np.arange(header["n_ids"])), "an id is missing or used twice")
    _require(np.isin(nodes["id"][nodes["live"]], nodes["id"][nodes["established"]]), "a node has an unknown id")
    _require(nodes["live"] | ~nodes["established"], "an id has no node")
    _require(visits == np.floor(visits), "a count is not whole")
    header["n_slots"], header["n_live"], header["n_freed"] = n_slots, nodes["live"].sum(), len(freed)
    header["visits"], header["starts"] = visits.sum(), nodes["starts"].sum()
    net.freed_ids[: len(freed)] = freed
    net.sums[:n_slots] = take(arrays, "node_sums", np.float64, net.sums[:n_slots].shape, -1e120, 1e120)
    symbols = take(arrays, "node_symbols", np.int64, (n_slots, len(sizes)), 0)
    _require(symbols < sizes, "a symbol is outside its space")
    symbols_of(net)[:, :n_slots] = symbols.T
    net.lens[:] = take(arrays, "lens", np.float64, net.lens.shape, -1e180, 1e180)
    _require(np.abs(net.lens[0]) <= 1e101, "its origin is out of range")
    net.penalties[:] = take(arrays, "penalties", np.float64, net.penalties.shape, 0, 100)
    refresh_looks(net)
    rebuild_grid(net)


def _load_edges(trainer: Trainer, arrays: dict[str, Any]) -> None:
    header = trainer.net.header[0]
    ends = take(arrays, "edge_ends", np.int64, (None, 3), 0)
    amounts = take(arrays, "edge_amounts", np.float64, ends.shape)
    _require(ends < (header["n_slots"], header["n_moves"], header["n_slots"]), "an edge is out of range")
    _require(trainer.net.nodes["live"][ends[:, ::2]], "an edge has no node")
    counts = amounts[:, 0]
    _require((counts >= 1) & (counts < HUGE) & (counts == np.floor(counts)), "a count is not whole")
    set_edges(trainer.make_room(0, len(ends)), ends, amounts)


def _load_tape(trainer: Trainer, arrays: dict[str, Any]) -> None:
    length, n_held = int(take(arrays, "tape_length", np.int64, ())), len(take(arrays, "step_move", np.int32, (None,)))
    while len(trainer.tape.steps) < min(length, 3 * n_held) and can_double(trainer.tape):
        trainer.tape = doubled(trainer.tape)
    _require(len(trainer.tape.steps) == length, "its tape has an impossible length")
    tape, net, header = trainer.tape, trainer.net, trainer.net.header[0]
    clock = tape.clock[0]
    for name in tape.clock.dtype.names:
        clock[name] = take(arrays, f"clock_{name}", np.int64, (), 0, HUGE)
    now = int(clock["now"])
    _require(0 <= now - clock["labelled"] <= length // 8, "too many steps wait for a label")
    times = np.arange(max(now - length, 0), now)
    steps = np.zeros(len(times), tape.steps.dtype)
    limits = {"move": (UNLINKED, header["n_moves"] - 1), "slot": (-1, header["n_slots"] - 1), "back": (0, length // 2)}
    for name in _STEP:
        steps[name] = take(arrays, f"step_{name}", steps.dtype[name], times.shape, *limits.get(name, ()))
    _require((steps["move"] != SKIP) & ((steps["move"] >= 0) == (steps["back"] > 0)), "a move has no step before it")
    _require(steps["back"] <= times, "a step follows one from before the first")
    _require((steps["slot"] >= 0) == (times < clock["labelled"]), "a label is missing")
    held = np.bincount(steps["slot"] + 1, minlength=header["n_slots"] + 1)[1:]
    _require(held <= net.nodes["visits"][: header["n_slots"]], "a node has more labels than visits")
    linked = np.flatnonzero((steps["back"] > 0) & (steps["back"] <= np.arange(len(times))))
    steps["ahead"][linked - steps["back"][linked]] = steps["back"][linked]
    _require(np.count_nonzero(steps["ahead"]) == len(linked), "two steps follow the same step")
    rows = take(arrays, "step_rows", np.float64, (len(times), tape.rows.shape[1]), -1e101, 1e101)
    symbols = rows[:, header["n_numbers"] :]
    _require((symbols >= 0) & (symbols < trainer.symbol_sizes) & (symbols % 1 == 0), "a symbol is outside its space")
    tape.steps[times % length], tape.rows[times % length] = steps, rows
