"""What a maze's size costs in time and memory."""

import math
import sys
from dataclasses import replace

from tnt_gym.reproduce.measuring import Figures, Run, Trial
from tnt_gym.reproduce.walking import step_costs
from tnt_gym.wrappers.single import TNTObservationWrapper

TIMED_STEPS = 100_000
SETTLED = 200_000
"""The fewest steps before a map is timed. A young map spends more on each step, which would flatter the large ones."""


def fit_and_time(trial: Trial) -> Figures:
    """Score a maze's model, then time wrapped steps on it, frozen and learning, in turns with those at 10×10."""
    run = Run(trial)
    peak = _peak_bytes()
    figures = {**run.score(run.world, run.names(run.world)), "memory": peak / 1e9}
    figures["fit_step"] = 1e6 * run.seconds * trial.shortening / trial.steps
    small = Run(replace(trial, steps=SETTLED, options={**trial.options, "size": 10}))
    for name, learn in (("frozen", False), ("learning", True)):
        envs = [TNTObservationWrapper(each.world.env(), each.model, learn=learn) for each in (run, small)]
        cost, small_cost = step_costs(envs, TIMED_STEPS // trial.shortening, trial.seed + 1)
        figures |= {f"{name}_step": cost, f"{name}_ratio": cost / small_cost}
    return figures


def _peak_bytes() -> float:
    """Return the most memory that this process has held, or NaN on Windows."""
    try:
        import resource
    except ImportError:
        return math.nan
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
