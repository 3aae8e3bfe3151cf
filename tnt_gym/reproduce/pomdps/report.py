"""The page of `tnt-gym reproduce pomdps`, from saved runs."""

import math
from typing import Any, NamedTuple

from tnt_gym.experiments.pages import markdown_table
from tnt_gym.reproduce.ledger import Ledger
from tnt_gym.reproduce.pomdps.race_report import race_section
from tnt_gym.reproduce.pomdps.scoring import ERROR, MOST
from tnt_gym.reproduce.pomdps.tasks import CUT, LARGE, SMALL
from tnt_gym.reproduce.targets import FIRST_SEED, NOT_MEASURED, Target, summary, verdict

MEASURES = {
    "return": ("Return", 3),
    "best": ("Best", 3),
    "shortfall": ("Below the best, %", 1),
    "won": ("Right turns, %", 1),
    "random": ("Random actions", 3),
    "below_random": ("Standard errors below random", 1),
    "nodes": ("Nodes", 1),
    "nodes_per_state": ("Nodes a state", 1),
    "seconds": ("CPU s", 1),
}
"""The label and the decimals of each figure."""


class Group(NamedTuple):
    title: str
    method: str
    figures: tuple[str, ...]


_KNOWN = "return", "best", "shortfall", "nodes", "nodes_per_state", "seconds"
GROUPS = {
    "small-files": Group(
        "Small files",
        f"The files of `--files DIR` with at most {SMALL} states, each with its own discount. Episodes are cut at "
        f"{CUT} steps, in training too. The best is cut likewise, so it is below the file's value where a task never "
        "ends and its discount is near 1.",
        _KNOWN,
    ),
    "t-mazes": Group(
        "T-mazes",
        "`TMaze-v0` by its length, with the default discount. An episode with no turn counts as a wrong one.",
        ("won", "return", "best", "nodes", "seconds"),
    ),
    "classics": Group("The other classic envs", "Each has the discount of its true model.", _KNOWN),
    "popgym": Group(
        "POPGym",
        "RepeatFirst, and every Easy env that has discrete observations. The agent has the default discount, and "
        "returns have none. Random actions play the same episodes, and the standard error is that of the difference; "
        "a negative figure is above them.",
        ("return", "random", "below_random", "nodes", "seconds"),
    ),
    "larger-files": Group(
        "Larger files",
        f"Those with {SMALL + 1} to {LARGE} states, played like the small ones. Files with more states are skipped. "
        "The solver does not converge here, so the true best may be higher.",
        ("return", "best", "nodes", "seconds"),
    ),
    "minigrid": Group(
        "MiniGrid",
        "The observations are the env's own. The agent has the default discount, and returns have none.",
        ("return", "random", "nodes", "seconds"),
    ),
}
METHOD = (
    "`BeliefPlanner` is given the env and the discount, and is scored with `deterministic=True` after all its steps. "
    f"Figures are means over seeds from {FIRST_SEED} up, with their range in brackets. A task is met if nine tenths "
    "of its seeds, which is all of fewer than ten, each reach every one of its targets. A figure in bold misses its "
    "target on more seeds than that allows.\n\n"
    "Where an env has a true model, returns are discounted, and the best is the return of `solve` on that model, "
    "played with the same random draws. There are enough episodes for a standard error of "
    f"{100 * ERROR:g} % in the best, up to {MOST} times the usual number. CPU time covers learning, the env and the "
    "plan made at each checkpoint, and leaves out compiling and scoring."
)


def report(ledger: Ledger) -> str:
    sections, verdicts = [], []
    for key, group in GROUPS.items():
        if tasks := [task for task in ledger.tasks.values() if task["group"] == key]:
            rows = [_row(task, ledger.runs_of(task["name"], "planner"), group.figures) for task in tasks]
            labels = [MEASURES[figure][0] for figure in group.figures]
            header = ["Task", "Steps", "Episodes", "Targets", *labels, "Seeds on target", "Met"]
            sections += [f"## {group.title}", group.method, markdown_table(header, rows)]
            verdicts += [row[-1] for row in rows if row[-1]]
    race, speed = race_section(ledger)
    unmeasured = verdicts.count(NOT_MEASURED)
    tally = f"{verdicts.count(verdict(True))} of {len(verdicts)} tasks meet their targets"
    tally += f", with {unmeasured} {NOT_MEASURED}." if unmeasured else "."
    files = " --files DIR" * any(task["digest"] for task in ledger.tasks.values())
    machines = " and ".join(sorted({run["hardware"] for run in ledger.runs}))
    made = f"Made by `tnt-gym reproduce pomdps{files}` on {machines}, from [pomdps.json](pomdps.json)."
    parts = ["# Tasks that need memory", " ".join(filter(None, (tally, speed, made))), METHOD, *sections, *race]
    return "\n\n".join(parts) + "\n"


def _row(task: dict[str, Any], runs: list[dict[str, Any]], figures: tuple[str, ...]) -> list[str]:
    """A run that failed counts as a seed that missed."""
    targets = [Target(**fields) for fields in task["targets"]]
    results = [run["result"] for run in runs if run["result"]]

    def on_target(some: list[Target]) -> int:
        return sum(all(target.met([result[target.figure]]) for target in some) for result in results)

    needed, cells = math.ceil(9 * len(runs) / 10), []
    for figure in figures:
        cell = summary([result[figure] for result in results], MEASURES[figure][1]) if results else ""
        own = [target for target in targets if target.figure == figure]
        cells.append(f"**{cell}**" if cell and own and on_target(own) < needed else cell)
    wording = "; ".join(f"{MEASURES[target.figure][0]} {target.wording()}" for target in targets)
    facts = [task["name"], f"{task['steps']:,}", f"{results[0]['episodes']:,}" if results else "", wording]
    failed = f" ({len(runs) - len(results)} failed)" * (len(results) < len(runs))
    seeds = f"{on_target(targets)} of {len(runs)}" if targets else f"{len(runs)} run"
    met = (verdict(on_target(targets) >= needed) if runs else NOT_MEASURED) if targets else ""
    return [*facts, *(cell.replace("-", "−") for cell in cells), (seeds + failed) * bool(runs), met]
