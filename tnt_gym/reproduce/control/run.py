"""`tnt-gym reproduce control`: PPO on the wrapper against raw and stacked observations, and the planner."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tnt_gym.checks import whole_number
from tnt_gym.experiments.pages import save_text
from tnt_gym.reproduce.checks import check_baselines, check_saved
from tnt_gym.reproduce.control.report import report
from tnt_gym.reproduce.control.tasks import list_tasks
from tnt_gym.reproduce.control.trials import BASELINES, INPUTS, Trial, kinds_of
from tnt_gym.reproduce.ledger import Ledger, choose
from tnt_gym.reproduce.targets import FIRST_SEED
from tnt_gym.storage.files import check_writable

N_SEEDS = 5
QUICK_STEPS, QUICK_EPISODES = 1024, 2


def reproduce(
    out: Path,
    *,
    quick: bool,
    scheduler: str | None,
    jobs: int,
    keep_baselines: bool = False,
    tasks: Sequence[str] = ("*",),
    seeds: int | None = None,
    resume: bool = False,
) -> None:
    """Run the tasks that match a pattern in `tasks`, and keep the saved runs of all others. Write the page of all.

    With `resume` every saved run whose settings are still the same is kept, and with `keep_baselines` the baselines'.
    """
    chosen, path = choose(list_tasks(), tasks), out / "control.json"
    if quick:
        chosen = [replace(task, checkpoints=(QUICK_STEPS,), episodes=QUICK_EPISODES) for task in chosen]
    n_seeds = (1 if quick else N_SEEDS) if seeds is None else whole_number("seeds", seeds, 1)
    if keep_baselines or resume:
        check_saved(path, "runs" if resume else "baselines")
    if any(task.group in INPUTS for task in chosen):
        check_baselines()
    check_writable(path, path.with_suffix(".md"))
    ledger = Ledger(path, chosen, scheduler, jobs)
    trials = [Trial(kind, task, FIRST_SEED + n) for n in range(n_seeds) for task in chosen for kind in kinds_of(task)]
    try:
        ledger.run([trial for trial in trials if trial.kind not in BASELINES], keep=resume, label="ours")
        baselines = [trial for trial in trials if trial.kind in BASELINES]
        ledger.run(baselines, keep=keep_baselines or resume, label="baselines")
    finally:
        if path.exists():
            present(path)
    ledger.raise_failures()


def present(path: Path) -> None:
    """Write the page from the saved results."""
    save_text(path.with_suffix(".md"), report(Ledger(path)))
    print(f"Wrote control.md and control.json to {path.parent}")
