"""`tnt-gym reproduce transfer`: Shibata's figures, the race against PPO and SAC, and the agent on other tasks."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tnt_gym.experiments.pages import save_figure, save_text
from tnt_gym.experiments.results import load_results, save_results
from tnt_gym.experiments.trials import run_trials
from tnt_gym.reproduce.transfer import general as transfer_general
from tnt_gym.reproduce.transfer import paper as transfer_paper
from tnt_gym.reproduce.transfer import race as transfer_race
from tnt_gym.reproduce.transfer.figures import correlations_figure, curves_figure, hinton_figure
from tnt_gym.reproduce.transfer.general import GeneralTrial
from tnt_gym.reproduce.transfer.paper import ABLATIONS, MAIN_SHAPE, SHAPES, SMALLER_SCALES, PaperTrial
from tnt_gym.reproduce.transfer.race import ENTRANTS, OURS, RaceTrial
from tnt_gym.reproduce.transfer.report import report

FIRST_SEED = 1000
SHORTENING = 100
"""By how much a quick run divides the steps."""


def reproduce(out: Path, *, quick: bool, scheduler: str | None, jobs: int) -> None:
    """Write transfer-paper.json, transfer-race.json and transfer-general.json, and from them tables and figures."""
    for name, (run, trials, settings) in parts(quick).items():
        outcomes = run_trials(run, trials, scheduler=scheduler, jobs=jobs, label=name)
        rows = [asdict(trial) | outcome for trial, outcome in zip(trials, outcomes, strict=True)]
        save_results(out / f"transfer-{name}.json", settings, rows)
    print(present(out))
    if not find_spec("stable_baselines3"):
        print('PPO and SAC were left out. They need the sb3 extra: run pip install ".[sb3]" in a clone of tnt-gym')


def parts(quick: bool) -> dict[str, tuple[Callable[[Any], dict[str, Any]], Sequence[Any], dict[str, Any]]]:
    """Return, for each file of results, the function of a trial, the trials, and their other settings."""
    shortening = SHORTENING if quick else 1
    steps = 300_000 // shortening

    def seeds(count: int) -> range:
        return range(FIRST_SEED, FIRST_SEED + (1 if quick else count))

    paper = [
        PaperTrial(seed, steps, without=without, keep_layers=seed == FIRST_SEED)
        for without in (None, *ABLATIONS)
        for seed in seeds(20)
    ]
    paper += [PaperTrial(seed, steps, shape) for shape in SHAPES if shape != MAIN_SHAPE for seed in seeds(10)]
    paper += [
        PaperTrial(seed, steps, shape, init_scale=scale)
        for scale in SMALLER_SCALES
        for shape in SHAPES
        for seed in seeds(3)
    ]
    entrants = {OURS: 20, "ppo": 10, "sac": 5} if find_spec("stable_baselines3") else {OURS: 20}
    race = [
        RaceTrial(agent, motor_in_observation, seed, shortening)
        for motor_in_observation in (False, True)
        for agent, count in entrants.items()
        for seed in seeds(count)
    ]
    general = [GeneralTrial(env_id, seed, shortening) for env_id in transfer_general.EPISODES for seed in seeds(5)]
    return {
        "paper": (transfer_paper.run, paper, {"checkpoints": transfer_paper.CHECKPOINTS}),
        "race": (transfer_race.run, race, {agent: ENTRANTS[agent]._asdict() for agent in entrants}),
        "general": (transfer_general.run, general, {"episodes": transfer_general.EPISODES}),
    }


def present(out: Path) -> str:
    """Draw the figures and write transfer.md from the saved results. Return the page."""
    paper, race, general = (load_results(out / f"transfer-{name}.json") for name in ("paper", "race", "general"))
    runs = paper["results"]
    figures = {
        "curves": curves_figure(runs, paper["settings"]["checkpoints"]),
        "hinton": hinton_figure(runs),
        "correlations": correlations_figure(runs),
    }
    for name, figure in figures.items():
        save_figure(out / f"transfer-{name}.png", figure, dpi=100)
    text = report(runs, race["results"], general["results"])
    save_text(out / "transfer.md", text)
    return text
