"""The saved runs, written anew as each one ends, so that a stopped command loses none."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from fnmatch import fnmatchcase
from operator import methodcaller
from pathlib import Path
from typing import Any, Protocol, TypeVar

from tnt_gym.experiments.results import load_results, plain, save_results, versions
from tnt_gym.experiments.trials import Failure, stream_trials
from tnt_gym.reproduce.targets import hardware


class Task(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def group(self) -> str: ...

    def described(self) -> dict[str, Any]:
        """Return what is saved of the task."""


class Trial(Protocol):
    def described(self) -> dict[str, Any]:
        """Return all that decides the result, apart from the code: at least a `kind`, a `task` and a `seed`."""

    def attempt(self) -> Any:
        """Return the result."""


SomeTask = TypeVar("SomeTask", bound=Task)


def choose(tasks: dict[str, SomeTask], patterns: Sequence[str]) -> list[SomeTask]:
    """Return the tasks whose name or group matches any of the shell-style patterns."""

    def matches(task: Task, pattern: str) -> bool:
        return task.name == pattern or fnmatchcase(task.name, pattern) or task.group == pattern

    for pattern in patterns:
        if not any(matches(task, pattern) for task in tasks.values()):
            groups = ", ".join(dict.fromkeys(task.group for task in tasks.values()))
            raise ValueError(f"no task matches {pattern!r}; the tasks are {', '.join(tasks)}, and the groups {groups}")
    return [task for task in tasks.values() if any(matches(task, pattern) for pattern in patterns)]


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

    def run(self, trials: Sequence[Trial], *, keep: bool, label: str = "") -> None:
        """Run the trials, or with `keep` those that are not saved. A task's first new run ousts its older ones."""
        if not trials:
            return
        wanted = [trial.described() for trial in trials]
        label = label or wanted[0]["kind"]
        saved = [run for run in self.runs if keep and run["result"] is not None]
        current = [run for run in saved if any(each.items() <= run.items() for each in wanted)]
        due = [n for n, each in enumerate(wanted) if not any(each.items() <= run.items() for run in current)]
        if keep:
            print(f"{label.capitalize()}: keeping {len(current)} of {len(trials)} runs.")
        made_on = {"hardware": "a Dask cluster" if self._scheduler else hardware(), "versions": versions()}
        options: dict[str, Any] = {"scheduler": self._scheduler, "jobs": self._jobs, "label": label}
        with closing(stream_trials(methodcaller("attempt"), [trials[n] for n in due], **options)) as outcomes:
            for index, outcome in outcomes:
                failed = isinstance(outcome, Failure)
                new: dict[str, Any] = wanted[due[index]] | made_on | {"result": None if failed else plain(outcome)}
                if isinstance(outcome, Failure):
                    where = f"{new['task']['name']}, {new['kind']}, seed {new['seed']}"
                    self.failures.append(f"{where} failed: {outcome.message}\n{outcome.traceback}")
                self.runs = [run for run in self.runs if _row(run) != _row(new) or run in current] + [new]
                current.append(new)
                save_results(self._path, {"tasks": self.tasks}, self.runs)

    def raise_failures(self) -> None:
        if self.failures:
            raise RuntimeError(f"failed runs: {len(self.failures)}, and the others are saved. {self.failures[0]}")


def _row(run: dict[str, Any]) -> tuple[str, str]:
    return run["task"]["name"], run["kind"]
