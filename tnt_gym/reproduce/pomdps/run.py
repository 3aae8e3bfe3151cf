"""`tnt-gym reproduce pomdps`: the planner on tasks that need memory, beside stacked PPO and RecurrentPPO."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tnt_gym.checks import whole_number
from tnt_gym.experiments.pages import save_text
from tnt_gym.reproduce.checks import check_baselines, check_saved
from tnt_gym.reproduce.ledger import Ledger, choose
from tnt_gym.reproduce.pomdps.baselines import GRID, SHORT_SIGHTED, finalists
from tnt_gym.reproduce.pomdps.report import report
from tnt_gym.reproduce.pomdps.tasks import Task, list_tasks
from tnt_gym.reproduce.pomdps.trials import Trial
from tnt_gym.reproduce.targets import FIRST_SEED, SHORTENING
from tnt_gym.storage.files import check_writable

TUNING_SEED = 0
TUNING_SECONDS, BASELINE_SECONDS, QUICK_SECONDS = 10.0, 80.0, 0.01
BASELINE_SEEDS = 3
"""Where some setting arrived in tuning. Elsewhere a seed is likely to take the whole budget, and there is one."""
QUICK_EPISODES = 4


def reproduce(
    out: Path,
    *,
    quick: bool,
    scheduler: str | None,
    jobs: int,
    keep_baselines: bool = False,
    files: Path | None = None,
    tasks: Sequence[str] = ("*",),
    seeds: int | None = None,
    resume: bool = False,
) -> None:
    """Run the tasks that match a pattern in `tasks`, and keep the saved runs of all others. Write the page of all.

    With `resume` every saved run whose settings are still the same is kept, and with `keep_baselines` the baselines'.
    """
    chosen = choose(list_tasks(files), tasks)
    if quick:
        chosen = [replace(task, steps=task.steps // SHORTENING, episodes=QUICK_EPISODES, n_seeds=1) for task in chosen]
    if seeds is not None:
        chosen = [replace(task, n_seeds=whole_number("seeds", seeds, 1)) for task in chosen]
    path, keep_baselines = out / "pomdps.json", keep_baselines or resume
    if keep_baselines:
        check_saved(path, "runs" if resume else "baselines")
    elif any(task.raced for task in chosen):
        check_baselines()
    check_writable(path, path.with_suffix(".md"))
    ledger = Ledger(path, chosen, scheduler, jobs)
    try:
        ledger.run(_seeded([(Trial("planner", task, 0), task.n_seeds) for task in chosen]), keep=resume)
        run_baselines(ledger, [task for task in chosen if task.raced], quick=quick, keep=keep_baselines)
    finally:
        if path.exists():
            present(path)
    ledger.raise_failures()


def run_baselines(ledger: Ledger, tasks: list[Task], *, quick: bool, keep: bool) -> None:
    """Race the whole grid on each task, and then the best setting of each algorithm on unseen seeds."""
    grid, seconds = ((GRID[0], GRID[-1]), QUICK_SECONDS) if quick else (GRID, TUNING_SECONDS)
    grids = [(*grid, SHORT_SIGHTED) if task.group == "popgym" else grid for task in tasks]
    tunings = [Trial("tuning", task, TUNING_SEED, own, seconds) for task, own in zip(tasks, grids, strict=True)]
    ledger.run(tunings, keep=keep)
    finals = []
    for task in tasks:
        if tuning := ledger.runs_of(task.name, "tuning")[0]["result"]:
            n_seeds = BASELINE_SEEDS if any(run["arrived"] for run in tuning) and not quick else 1
            trial = Trial("baselines", task, 0, finalists(tuning), QUICK_SECONDS if quick else BASELINE_SECONDS)
            finals.append((trial, n_seeds))
    ledger.run(_seeded(finals), keep=keep)


def present(path: Path) -> None:
    """Write the page from the saved results."""
    save_text(path.with_suffix(".md"), report(Ledger(path)))
    print(f"Wrote pomdps.md and pomdps.json to {path.parent}")


def _seeded(counted: list[tuple[Trial, int]]) -> list[Trial]:
    """Return each trial on so many seeds, with all first seeds first: a stopped command then has some of each task."""
    trials = [replace(trial, seed=FIRST_SEED + index) for trial, n_seeds in counted for index in range(n_seeds)]
    return sorted(trials, key=lambda trial: trial.seed)
