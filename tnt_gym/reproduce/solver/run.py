"""`tnt-gym reproduce solver`: the solver's bounds and returns, given the true model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym

from tnt_agents.planner.solvers import SOLVERS, Budget, solve, solve_within
from tnt_gym.experiments.pages import save_text
from tnt_gym.experiments.results import load_results, save_results
from tnt_gym.experiments.trials import run_trials
from tnt_gym.model.pomdp import POMDP
from tnt_gym.reproduce.files import read_models
from tnt_gym.reproduce.solver.playing import play
from tnt_gym.reproduce.solver.report import report
from tnt_gym.reproduce.targets import FIRST_SEED, hardware
from tnt_gym.storage.files import check_writable

CLASSICS = ("Tiger-v0", "TMaze-v0", "HeavenHell-v0", "LoadUnload-v0", "CheeseMaze-v0")
SECONDS, EPISODES = (1.0, 10.0), 10_000
QUICK_SECONDS, QUICK_EPISODES = (0.02, 0.05), 20


@dataclass(frozen=True, repr=False)
class Trial:
    name: str
    pomdp: POMDP
    seconds: tuple[float, float]
    episodes: int

    def __repr__(self) -> str:
        return self.name


def reproduce(out: Path, *, quick: bool, scheduler: str | None, jobs: int, files: Path | None = None) -> None:
    """Write solver.json, and from it solver.md."""
    worlds: dict[str, Any] = {name: gym.make(name).unwrapped for name in CLASSICS}
    models = {name: world.true_model() for name, world in worlds.items()}
    if files is not None:
        models |= {path.stem: model for path, model in read_models(files).items()}
    check_writable(out / "solver.json", out / "solver.md")
    seconds, episodes = (QUICK_SECONDS, QUICK_EPISODES) if quick else (SECONDS, EPISODES)
    trials = [Trial(name, pomdp, seconds, episodes) for name, pomdp in models.items()]
    results = run_trials(measure, trials, scheduler=scheduler, jobs=jobs, label="problems")
    settings = {
        "command": "tnt-gym reproduce solver" + " --files DIR" * (files is not None) + " --quick" * quick,
        "hardware": "a Dask cluster" if scheduler else hardware(),
        "seconds": seconds,
        "episodes": episodes,
        "seed": FIRST_SEED,
    }
    save_results(out / "solver.json", settings, results)
    saved = load_results(out / "solver.json")
    save_text(out / "solver.md", report(saved["settings"], saved["results"]))
    print(f"Wrote solver.md and solver.json to {out}")


def measure(trial: Trial) -> dict[str, Any]:
    """Solve in each of the times, and play the last policy and QMDP's."""
    policies = [solve(trial.pomdp, seconds=seconds) for seconds in trial.seconds]
    baseline = solve_within(trial.pomdp, None, Budget(seconds=trial.seconds[0]), {"qmdp": SOLVERS["qmdp"]})
    returns = [play(policy, trial.episodes, FIRST_SEED) for policy in (policies[-1], baseline)]
    ours, theirs = ({"mean": each.mean(), "error": each.std(ddof=1) / len(each) ** 0.5} for each in returns)
    return {
        "name": trial.name,
        "states": trial.pomdp.n_states,
        "discount": trial.pomdp.discount,
        "values": [policy.value for policy in policies],
        "played": ours,
        "qmdp": theirs,
    }
