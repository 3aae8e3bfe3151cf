"""One run of `tnt-gym reproduce pomdps`."""

from dataclasses import dataclass
from typing import Any

from tnt_gym.experiments.results import plain
from tnt_gym.reproduce.pomdps.baselines import Setting, race
from tnt_gym.reproduce.pomdps.planner import run_planner
from tnt_gym.reproduce.pomdps.tasks import Task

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

    def attempt(self) -> Any:
        if self.kind == "planner":
            return run_planner(self.task, self.seed)
        return race(self.task, self.seed, self.settings, self.seconds)
