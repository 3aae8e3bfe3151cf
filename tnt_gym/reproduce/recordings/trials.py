"""One run of `tnt-gym reproduce recordings`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from numba.core import event

from tnt_gym.arrays import IntArray
from tnt_gym.experiments.compare_trial import Clock
from tnt_gym.experiments.scoring import name_nodes
from tnt_gym.learners.growing.model import GrowingTNT
from tnt_gym.reproduce.recordings import baselines
from tnt_gym.reproduce.recordings.data import SOURCES, Data, read
from tnt_gym.reproduce.recordings.offline import WORLDS, plan_offline

OURS, BASELINES = "map", "baselines"
REGIME_STEPS, REGIME_STAY, REGIME_SPREADS = 20_000, 100, (1.0, 3.0)
OFFLINE_STEPS = 50_000
QUICK_STEPS = 400


@dataclass(frozen=True)
class Task:
    name: str
    group: str
    quick: bool

    def described(self) -> dict[str, Any]:
        return {"name": self.name, "group": self.group, "quick": self.quick}


def list_tasks(quick: bool) -> dict[str, Task]:
    groups = {**dict.fromkeys(SOURCES, "files"), "two-regimes": "made", **dict.fromkeys(WORLDS, "minari")}
    return {name: Task(name, group, quick) for name, group in groups.items()}


@dataclass(frozen=True)
class Trial:
    kind: str
    task: Task
    seed: int
    data: Data | None = None

    def described(self) -> dict[str, Any]:
        return {"kind": self.kind, "task": self.task.described(), "seed": self.seed}

    def attempt(self) -> dict[str, Any]:
        name, quick = self.task.name, self.task.quick
        if name in WORLDS:
            return plan_offline(WORLDS[name], QUICK_STEPS if quick else OFFLINE_STEPS, self.seed, quick)
        if self.data is None:
            return _two_regimes(QUICK_STEPS if quick else REGIME_STEPS, self.seed)
        if self.kind == OURS:
            return _fit(self.data, SOURCES[name].groups, self.seed)
        parts, iterations = self.data.split(), 1 if quick else baselines.HMM_ITERATIONS
        return {"linear": baselines.autoregressions(*parts), "hmm": baselines.hmm_search(*parts, self.seed, iterations)}


def read_data(tasks: list[Task], folder: Path) -> dict[str, Data]:
    return {t.name: read(folder, SOURCES[t.name], QUICK_STEPS if t.quick else None) for t in tasks if t.name in SOURCES}


def agreement(groups: IntArray, labels: IntArray) -> dict[str, float]:
    """Name each group after its commonest label, and score those names."""
    named = name_nodes(groups, labels)[groups]
    f1 = [2 * np.sum((named == n) & (labels == n)) / np.sum([named == n, labels == n]) for n in np.unique(labels)]
    return {"accuracy": float(np.mean(named == labels)), "macro-F1": float(np.mean(f1))}


def _fit(data: Data, k: int, seed: int) -> dict[str, Any]:
    (learned, held_out), clock, space = data.split(), Clock(), data.whole.observation_space
    assert space is not None
    with event.install_listener("numba:compiler_lock", clock):
        clock.start()
        earlier = GrowingTNT(space, seed=seed).fit(learned)
        with clock.paused():
            seconds = clock.seconds
    model = GrowingTNT(space, seed=seed).fit(data.whole)
    nodes = model.smooth(data.whole)
    return {
        "score": earlier.score(held_out),
        "seconds": seconds,
        "nodes": model.n_nodes,
        "groups": agreement(model.groups(k)[nodes], data.labels),
    }


def _two_regimes(steps: int, seed: int) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    regimes = np.cumsum(rng.random(steps) < 1 / REGIME_STAY) % 2
    series = rng.normal(0, np.take(REGIME_SPREADS, regimes))
    model = GrowingTNT(spaces.Box(-np.inf, np.inf, (1,), np.float64), seed=seed).fit(series)
    return {"nodes": model.n_nodes, "groups": agreement(model.groups(2)[model.smooth(series)], regimes)}
