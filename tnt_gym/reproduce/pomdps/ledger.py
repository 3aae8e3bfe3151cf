"""The saved runs, written anew as each one ends, so that a stopped command loses none."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tnt_gym.experiments.results import load_results, plain, save_results, versions
from tnt_gym.experiments.trials import Failure, stream_trials
from tnt_gym.reproduce.pomdps.baselines import Setting, race
from tnt_gym.reproduce.pomdps.planner import run_planner
from tnt_gym.reproduce.pomdps.tasks import Task
from tnt_gym.reproduce.targets import hardware

_SEEN_BY_BASELINES = "name", "env_id", "settings", "digest", "discount", "episodes", "best"


@dataclass(frozen=True)
class Trial:
    """A run of the "planner", or a race of `settings` for at most `seconds` each, as "tuning" or as "baselines"."""

    kind: str
    task: Task
    seed: int
    settings: tuple[Setting, ...] = ()
    seconds: float = 0.0

    def described(self) -> dict[str, Any]:
        """Return all that decides the result, apart from the code."""
        task = self.task.described()
        if self.kind == "planner":
            return {"kind": self.kind, "task": task, "seed": self.seed}
        own = {name: plain(getattr(self, name)) for name in ("kind", "seed", "settings", "seconds")}
        return own | {"task": {key: task[key] for key in _SEEN_BY_BASELINES}}


class Ledger:
    """The results file. `tasks` holds the description of each task by its name, and `runs` the trials that ended."""

    def __init__(self, path: Path, tasks: Iterable[Task] = (), scheduler: str | None = None, jobs: int = -1) -> None:
        saved: Any = load_results(path) if path.exists() else {"settings": {"tasks": {}}, "results": []}
        self.tasks: dict[str, Any] = saved["settings"]["tasks"] | {task.name: task.described() for task in tasks}
        self.runs: list[dict[str, Any]] = saved["results"]
        self.failures: list[str] = []
        self._path, self._scheduler, self._jobs = path, scheduler, jobs

    def runs_of(self, name: str, kind: str) -> list[dict[str, Any]]:
        """Return by seed the runs of a task as it is now described. One that failed has the result None."""
        runs = [run for run in self.runs if run["kind"] == kind and run["task"].items() <= self.tasks[name].items()]
        return sorted(runs, key=lambda run: run["seed"])

    def run(self, trials: list[Trial], *, keep: bool) -> None:
        """Run the trials, or with `keep` those that are not saved. A task's first new run ousts its older ones."""
        wanted = [trial.described() for trial in trials]
        saved = [run for run in self.runs if keep and run["result"] is not None]
        current = [run for run in saved if any(each.items() <= run.items() for each in wanted)]
        due = [n for n, each in enumerate(wanted) if not any(each.items() <= run.items() for run in current)]
        if keep and trials:
            print(f"{trials[0].kind.capitalize()}: keeping {len(current)} of {len(trials)} runs.")
        made_on = {"hardware": "a Dask cluster" if self._scheduler else hardware(), "versions": versions()}
        options: dict[str, Any] = {"scheduler": self._scheduler, "jobs": self._jobs, "label": due and trials[0].kind}
        with closing(stream_trials(_attempt, [trials[n] for n in due], **options)) as outcomes:
            for index, outcome in outcomes:
                trial, failed = trials[due[index]], isinstance(outcome, Failure)
                if isinstance(outcome, Failure):
                    where = f"{trial.task.name}, {trial.kind}, seed {trial.seed}"
                    self.failures.append(f"{where} failed: {outcome.message}\n{outcome.traceback}")
                new = wanted[due[index]] | made_on | {"result": None if failed else plain(outcome)}
                self.runs = [run for run in self.runs if _row(run) != _row(new) or run in current] + [new]
                current.append(new)
                save_results(self._path, {"tasks": self.tasks}, self.runs)


def _row(run: dict[str, Any]) -> tuple[str, str]:
    return run["task"]["name"], run["kind"]


def _attempt(trial: Trial) -> Any:
    if trial.kind == "planner":
        return run_planner(trial.task, trial.seed)
    return race(trial.task, trial.seed, trial.settings, trial.seconds)
