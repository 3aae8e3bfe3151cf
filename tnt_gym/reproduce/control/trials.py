"""One run of `tnt-gym reproduce control`."""

from dataclasses import dataclass, replace
from typing import Any

from tnt_gym.reproduce.control.measures import planner_return, prototype_errors, read_out_errors
from tnt_gym.reproduce.control.tasks import CURVE, SOONER, Task

BASELINES = ("raw", "stack")
INPUTS = {"hidden": ("stack", "state"), "never-worse": (*BASELINES, "state"), "better": (*BASELINES, "state")}
"""What PPO is given in each group of tasks."""
MEASURES = {"read-out": read_out_errors, "prototype": prototype_errors, "planner": planner_return}
"""What the other groups run."""


@dataclass(frozen=True)
class Trial:
    """A run of PPO on the input `kind`, or else the measure of that name."""

    kind: str
    task: Task
    seed: int

    def described(self) -> dict[str, Any]:
        task = {key: value for key, value in self.task.described().items() if key not in ("group", "target")}
        return {"kind": self.kind, "task": task, "seed": self.seed}

    def attempt(self) -> Any:
        task = self.task
        if self.kind in MEASURES:
            return MEASURES[self.kind](task, self.seed)
        from tnt_gym.reproduce.control.ppo import run_ppo  # the measures need no SB3

        if task.group == "better" and self.kind not in BASELINES:
            task = replace(task, checkpoints=tuple(steps for steps in task.checkpoints if SOONER * steps <= CURVE[-1]))
        return run_ppo(task, self.kind, self.seed)


def kinds_of(task: Task) -> tuple[str, ...]:
    return INPUTS.get(task.group, (task.group,))
