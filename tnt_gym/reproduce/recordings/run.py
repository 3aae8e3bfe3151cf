"""`tnt-gym reproduce recordings`: scores and groups on real data, and planning from a Minari dataset."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from tnt_gym.checks import whole_number
from tnt_gym.experiments.pages import save_text
from tnt_gym.reproduce.checks import check_saved
from tnt_gym.reproduce.ledger import Ledger, choose
from tnt_gym.reproduce.recordings.report import report
from tnt_gym.reproduce.recordings.trials import BASELINES, OURS, Trial, list_tasks, read_data
from tnt_gym.reproduce.targets import FIRST_SEED
from tnt_gym.storage.files import check_writable

N_SEEDS = 3


def reproduce(
    out: Path,
    *,
    quick: bool,
    scheduler: str | None,
    jobs: int,
    files: Path | None = None,
    keep_baselines: bool = False,
    tasks: Sequence[str] = ("*",),
    seeds: int | None = None,
    resume: bool = False,
) -> None:
    """Run the tasks that match a pattern in `tasks`, and keep the saved runs of all others. Write the page of all.

    Those of real data need `files`.
    """
    path, chosen = out / "recordings.json", choose(list_tasks(quick), tasks)
    if not (chosen := [task for task in chosen if files is not None or task.group != "files"]):
        raise ValueError("these tasks need --files DIR")
    n_seeds = (1 if quick else N_SEEDS) if seeds is None else whole_number("seeds", seeds, 1)
    if keep_baselines or resume:
        check_saved(path, "runs" if resume else "baselines")
    check_writable(path, path.with_suffix(".md"))
    data = {} if files is None else read_data(chosen, files)
    needed = {"hmmlearn": data and not (keep_baselines or resume), "minari": any(t.group == "minari" for t in chosen)}
    if absent := [package for package, is_needed in needed.items() if is_needed and not find_spec(package)]:
        raise ValueError(f'these tasks need {" and ".join(absent)}: pip install "tnt-gym[minari,dev]"')
    ledger = Ledger(path, chosen, scheduler, jobs)
    ours = [Trial(OURS, task, FIRST_SEED + n, data.get(task.name)) for n in range(n_seeds) for task in chosen]
    theirs = [Trial(BASELINES, task, FIRST_SEED, data[task.name]) for task in chosen if task.name in data]
    try:
        ledger.run(ours, keep=resume, label="ours")
        ledger.run(theirs, keep=keep_baselines or resume)
    finally:
        if path.exists():
            save_text(path.with_suffix(".md"), report(Ledger(path)))
            print(f"Wrote recordings.md and recordings.json to {out}")
    ledger.raise_failures()
