"""`tnt-gym reproduce tnt`: the tables and Figure 3 of the paper that introduced the TNT."""

from pathlib import Path

from tnt_gym.experiments.pages import save_figure, save_text
from tnt_gym.experiments.results import load_results, save_results
from tnt_gym.experiments.scoring import NOISE_LEVELS
from tnt_gym.experiments.trials import run_trials
from tnt_gym.reproduce.tnt import options, tables
from tnt_gym.reproduce.tnt.figures import maze_figure, noise_figure
from tnt_gym.reproduce.tnt.report import report
from tnt_gym.storage.files import check_writable

FIRST_SEED = 1000


def reproduce(out: Path, *, quick: bool, scheduler: str | None, jobs: int) -> None:
    """Write tnt.json, and from it tnt.md, tnt-maze.png and tnt-noise.png."""
    check_writable(*(out / name for name in ("tnt.json", "tnt.md", "tnt-maze.png", "tnt-noise.png")))
    n_trials, n_option_trials, shortening = (2, 2, 100) if quick else (10, 40, 1)
    seeds, option_seeds = (range(FIRST_SEED, FIRST_SEED + count) for count in (n_trials, n_option_trials))
    mazes = sorted({(line.size, line.reliability) for line in tables.LINES.values()}, reverse=True)
    trials = [tables.Trial(size, reliability, seed, shortening) for size, reliability in mazes for seed in seeds]
    by_line: dict[str, dict[str, list[list[float]]]] = {label: {} for label in tables.LINES}
    for outcome in run_trials(tables.run, trials, scheduler=scheduler, jobs=jobs, label="tables"):
        for label, contenders in outcome.items():
            for contender, scores in contenders.items():
                by_line[label].setdefault(contender, []).append([round(score, 2) for score in scores])

    option_trials = [options.OptionTrial(name, s, shortening) for name in options.SITUATIONS for s in option_seeds]
    outcomes = run_trials(options.run, option_trials, scheduler=scheduler, jobs=jobs, label="options")
    by_situation: dict[str, dict[str, dict[str, list[float]]]] = {}
    for trial, variants in zip(option_trials, outcomes, strict=True):
        for variant, measures in variants.items():
            by_measure = by_situation.setdefault(trial.situation, {}).setdefault(variant, {})
            for measure, value in measures.items():
                by_measure.setdefault(measure, []).append(value)

    settings = {
        "seeds": seeds,
        "option_seeds": option_seeds,
        "noise_levels": NOISE_LEVELS,
        "training_steps": {size: steps // shortening for size, steps in tables.TRAINING_STEPS.items()},
        "test_steps": tables.TEST_STEPS // shortening,
        "option_steps": options.STEPS // shortening,
        "lines": tables.LINES,
        "tables": tables.TABLES,
    }
    example = tables.example(tables.Trial(5, 0.9, FIRST_SEED, shortening))
    save_results(out / "tnt.json", settings, {"tables": by_line, "options": by_situation, "example": example})
    present(out)


def present(out: Path) -> None:
    """Write the tables and figures from the saved results."""
    saved = load_results(out / "tnt.json")
    save_text(out / "tnt.md", report(saved["settings"], saved["results"]))
    figures = {
        "tnt-maze.png": maze_figure(saved["results"]["example"]),
        "tnt-noise.png": noise_figure(saved["settings"], saved["results"]["tables"]),
    }
    for name, figure in figures.items():
        save_figure(out / name, figure, dpi=110)
    print(f"Wrote tnt.md, {', '.join(figures)} and tnt.json to {out}")
