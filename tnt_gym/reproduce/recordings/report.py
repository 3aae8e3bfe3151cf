"""The page of `tnt-gym reproduce recordings`, from saved results."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tnt_gym.experiments.pages import markdown_table
from tnt_gym.reproduce.ledger import Ledger
from tnt_gym.reproduce.recordings.baselines import HMM_ITERATIONS, ORDERS
from tnt_gym.reproduce.recordings.data import CREDIT, SOURCES
from tnt_gym.reproduce.recordings.offline import DISCOUNT, WORLDS
from tnt_gym.reproduce.recordings.trials import (
    BASELINES,
    OFFLINE_STEPS,
    OURS,
    REGIME_SPREADS,
    REGIME_STAY,
    REGIME_STEPS,
)
from tnt_gym.reproduce.targets import FIRST_SEED, summary, verdict

NEAR = 0.1
_SECTIONS = {
    "Held-out score": (
        "Each model is fitted to the first two thirds (for mocap6, four sequences), and scored on the rest, in nats a "
        f"step. The linear model is a ridge regression on the last {ORDERS[0]} to {ORDERS[-1]} steps. hmmlearn's "
        f"`GaussianHMM` has 2, 4, 8 or 16 states, standardised columns, full covariances and {HMM_ITERATIONS} "
        "iterations. Both get the size that scores best, and one seed. On the ion channel, `fit` must also take at "
        "most half the CPU time of hmmlearn's four fits. Times leave out compiling.",
        ["Data", "Seeds", "Map", "Linear (steps)", "hmmlearn (states)", "Met", "CPU s", "hmmlearn's", "Met"],
    ),
    "Groups": (
        "The map is fitted to all the steps, which `smooth` and `groups` then label. Each group is named after its "
        "commonest true label on those steps. The method of `groups` was chosen with these four recordings in view, "
        f"though on other seeds. The two regimes are {REGIME_STEPS:,} Gaussian numbers of mean 0, whose standard "
        f"deviation changes between {REGIME_SPREADS[0]:g} and {REGIME_SPREADS[1]:g} every {REGIME_STAY} steps on "
        "average. Their target is two nodes on every seed.",
        ["Data", "Seeds", "Nodes", "Groups", "Measure", "Measured", "Target", "Met"],
    ),
    "Planning from a Minari dataset": (
        f"Minari writes {OFFLINE_STEPS:,} random steps. A map is fitted to `Recording.from_minari`, and given to the "
        f"planner, which takes no further step. Its return, at a discount of {DISCOUNT}, must be within "
        f"{100 * NEAR:g} % of that of the planner given the true model, on every seed. Each has a maze of its own.",
        [
            "World",
            "Seeds",
            "Nodes",
            "Return",
            "Given the true model",
            "Steps an episode",
            "Given the true model",
            "Met",
        ],
    ),
}


def report(ledger: Ledger) -> str:
    made = {run["hardware"] for run in ledger.runs}
    quick = any(task["quick"] for task in ledger.tasks.values())
    parts = [
        "# Recordings",
        f"Made by `tnt-gym reproduce recordings --files DIR{' --quick' * quick}` on {' and '.join(sorted(made))}, from "
        f"[recordings.json](recordings.json). Figures are means over seeds from {FIRST_SEED} up, with their range in "
        "brackets. All settings are the defaults.",
    ]
    for (title, (method, header)), rows in zip(_SECTIONS.items(), (_scores, _groups, _plans), strict=True):
        if table := list(rows(ledger)):
            parts += [f"## {title}", method, markdown_table(header, table)]
    return "\n\n".join([*parts, "## Credit", CREDIT]) + "\n"


def _results(ledger: Ledger, name: str, kind: str = OURS) -> list[dict[str, Any]]:
    return [run["result"] for run in ledger.runs_of(name, kind) if run["result"]] if name in ledger.tasks else []


def _figure(values: Any, decimals: int) -> str:
    return summary(values, decimals).replace("-", "−")


def _scores(ledger: Ledger) -> Iterator[list[Any]]:
    for name, source in SOURCES.items():
        if (ours := _results(ledger, name)) and (theirs := _results(ledger, name, BASELINES)):
            scores, seconds = ([run[key] for run in ours] for key in ("score", "seconds"))
            searches, their_seconds = (theirs[0]["linear"], theirs[0]["hmm"]["scores"]), theirs[0]["hmm"]["seconds"]
            bests = [max((-np.inf if score is None else score, size) for size, score in s.items()) for s in searches]
            shown = (f"{_figure([score], 3)} ({size})" for score, size in bests)
            row = [name, len(ours), _figure(scores, 3), *shown, verdict(np.mean(scores) > max(bests)[0])]
            in_time = verdict(np.mean(seconds) <= their_seconds / 2) if source.raced else ""
            yield [*row, _figure(seconds, 1), _figure([their_seconds], 1), in_time]


def _groups(ledger: Ledger) -> Iterator[list[Any]]:
    for name in (*SOURCES, "two-regimes"):
        if runs := _results(ledger, name):
            nodes, source = [run["nodes"] for run in runs], SOURCES.get(name)
            k, measure = (source.groups, source.measure) if source else (2, "accuracy")
            values = [run["groups"][measure] for run in runs]
            goal = (
                (f"{source.target:.2f}", np.mean(values) >= source.target) if source else ("2 nodes", {*nodes} == {2})
            )
            yield [name, len(runs), _figure(nodes, 1), k, measure, _figure(values, 3), goal[0], verdict(bool(goal[1]))]


def _plans(ledger: Ledger) -> Iterator[list[Any]]:
    for name in WORLDS:
        if runs := _results(ledger, name):
            near = all(run["returns"][0] >= run["returns"][1] - NEAR * abs(run["returns"][1]) for run in runs)
            keys = (("returns", 3), ("lengths", 1))
            figures = (_figure([run[key][n] for run in runs], decimals) for key, decimals in keys for n in (0, 1))
            yield [name, len(runs), _figure([run["nodes"] for run in runs], 1), *figures, verdict(near)]
