"""Cases with targets: run them on unseen seeds, save the figures, and make a page that says which targets are met."""

import os
import platform
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tnt_gym.experiments.pages import markdown_table, save_figure, save_text
from tnt_gym.experiments.results import load_results, save_results
from tnt_gym.experiments.trials import run_trials
from tnt_gym.reproduce.measuring import TEST_STEPS, Figures, Trial, train_and_score

FIRST_SEED = 1000
SHORTENING = 100
NOT_MEASURED = "not measured"
MEASURES = {
    "right": ("Right state, %", 1),
    "ceiling": ("Ceiling, %", 1),
    "gap": ("Points below the ceiling", 2),
    "gap_at_first": ("Points below the ceiling just after the change", 2),
    "gap_change": ("Change in that from the plain maze", 2),
    "loss": ("Points below two dimensions", 2),
    "nodes": ("Nodes", 1),
    "passing": ("Seeds within 2 points with at most 110 nodes, %", 0),
    "lost": ("Points lost", 2),
    "growth": ("Growth of the map, %", 1),
    "solved": ("Episodes solved at the worst check, %", 1),
    "uncovered": ("States with no node", 1),
    "spare": ("Nodes beyond one per visited state", 1),
    "kept": ("Ids that keep their cell, %", 1),
    "relabelled": ("Labels of a fixed walk that change, %", 2),
    "seconds": ("CPU seconds of `fit`", 2),
    "unlikely": ("Transition frequencies beyond sampling error", 1),
    "smoothing": ("Furthest entry of `transitions` beyond it, in counts", 1),
    "invalid": ("Invalid outputs", 1),
    "used": ("Nodes in use", 0),
    "error_ratio": ("Squared error ÷ that of k-means", 3),
    "raw_error_ratio": ("The same in the env's own units", 3),
    "memory": ("Peak memory of the process, GB", 2),
    "learning_ratio": ("Cost of a learning step ÷ that at 10×10", 2),
    "frozen_ratio": ("Cost of a frozen step ÷ that at 10×10", 2),
}
"""The label and the decimals of each figure."""
SCORING = (
    "Each node is named after its most frequent true state on a separate walk at the training noise, and the frozen "
    f"model is scored on a new walk of at least {TEST_STEPS:,} steps. The ceiling is the exact filter, given the true "
    "world and noise. Online means through `TNTObservationWrapper`. All settings are the defaults."
)


@dataclass(frozen=True)
class Target:
    """Bounds on one figure. With neither bound the figure is only shown."""

    figure: str
    least: float | None = None
    most: float | None = None
    every_seed: bool = False
    """Whether each seed must keep the bounds, or only their mean."""

    def met(self, by_seed: Any) -> bool:
        values = np.array(by_seed, float) if self.every_seed else np.array(by_seed, float).mean(axis=0)
        low, high = -np.inf if self.least is None else self.least, np.inf if self.most is None else self.most
        return bool(((low <= values) & (values <= high)).all())

    def wording(self) -> str:
        bounds = [f"{sign} {bound:g}" for sign, bound in (("≥", self.least), ("≤", self.most)) if bound is not None]
        text = f"{self.most:g}" if bounds and self.least == self.most else " and ".join(bounds)
        return f"{text} on every seed" if self.every_seed else text


@dataclass(frozen=True)
class Case:
    """A trial, to be measured on several seeds."""

    name: str
    trial: Trial
    targets: tuple[Target, ...]
    n_seeds: int = 10
    measure: Callable[[Trial], Figures] = train_and_score


@dataclass(frozen=True)
class Section:
    """A table of the page."""

    title: str
    method: str
    cases: list[Case]


def measure_cases(sections: list[Section], *, quick: bool, scheduler: str | None, jobs: int) -> dict[str, Figures]:
    """Return the figures of each case by its name, each figure as a list by seed."""
    cases = [case for section in sections for case in section.cases]
    seeded = [
        replace(case, trial=replace(case.trial, seed=FIRST_SEED + index, shortening=SHORTENING if quick else 1))
        for case in sorted(cases, key=lambda case: -case.trial.steps)  # so that no core waits for a long last trial
        for index in range(1 if quick else case.n_seeds)
    ]
    results: dict[str, Figures] = {case.name: {} for case in cases}
    for case, figures in zip(seeded, run_trials(_measure, seeded, scheduler=scheduler, jobs=jobs), strict=True):
        for name, value in figures.items():
            results[case.name].setdefault(name, []).append(np.round(value, 4))
    return results


def save(path: Path, sections: list[Section], results: dict[str, Figures], *, quick: bool, cluster: bool) -> None:
    """Write the results, with each case's trial and targets, and what ran them."""
    described = [
        {
            "title": section.title,
            "method": section.method,
            "cases": [{"name": case.name, "trial": case.trial, "targets": case.targets} for case in section.cases],
        }
        for section in sections
    ]
    settings = {
        "command": f"tnt-gym reproduce {path.stem}" + " --quick" * quick,
        "hardware": "a Dask cluster" if cluster else hardware(),
        "first_seed": FIRST_SEED,
        "shortening": SHORTENING if quick else 1,
        "sections": described,
    }
    save_results(path, settings, results)


def publish(path: Path, title: str, draw: Callable[[dict[str, Any]], Figure] | None = None) -> None:
    """Write the page, and the picture if there is one, beside the saved results and from them."""
    saved = load_results(path)
    settings, page, picture = saved["settings"], path.with_suffix(".md"), path.with_suffix(".png")
    tables = [list(_rows(section["cases"], saved["results"])) for section in settings["sections"]]
    verdicts = [row[-1] for rows in tables for row in rows if row[-1]]
    tally = f"{verdicts.count('yes')} of {len(verdicts)} targets are met."
    shortened = f" Every walk is {settings['shortening']} times shorter than stated." * (settings["shortening"] > 1)
    parts = [
        f"# {title}",
        f"{tally} Made by `{settings['command']}` on {settings['hardware']}, from [{path.name}]({path.name})."
        f"{shortened}",
        f"{SCORING} Figures are means over seeds from {settings['first_seed']} up, with their range in brackets. "
        "Times are CPU times, without compiling.",
    ]
    if draw is not None:
        save_figure(picture, draw(saved), 110)
        parts.append(f"![{title}]({picture.name})")
    for section, rows in zip(settings["sections"], tables, strict=True):
        table = markdown_table(["World", "Seeds", "Measure", "Target", "Measured", "Met"], rows)
        parts += [f"## {section['title']}", section["method"], table]
    save_text(page, "\n\n".join(parts) + "\n")
    print(f"{tally} Wrote {page} and the files beside it.")


def hardware() -> str:
    """Describe this machine."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = (line.split(":", 1)[1].strip() for line in lines if line.startswith("model name"))
    return f"{next(models, platform.machine())} ({os.cpu_count()} cores, {platform.system()})"


def _measure(case: Case) -> Figures:
    return case.measure(case.trial)


def _rows(cases: list[dict[str, Any]], results: dict[str, Figures]) -> Iterator[list[str]]:
    for case in cases:
        for index, target in enumerate(Target(**fields) for fields in case["targets"]):
            by_seed, (label, decimals) = results[case["name"]][target.figure], MEASURES[target.figure]
            world = ["", ""] if index else [case["name"], str(len(by_seed))]
            if None in by_seed:
                yield [*world, label, target.wording(), NOT_MEASURED, ""]
                continue
            met = verdict(target.met(by_seed)) if target.wording() else ""
            yield [*world, label, target.wording(), summary(by_seed, decimals), met]


def verdict(met: bool) -> str:
    return "yes" if met else "**no**"


def summary(by_seed: Any, decimals: int) -> str:
    """Return the mean over seeds, with the range in brackets."""
    values = np.array(by_seed, float).reshape(len(by_seed), -1)
    means = " / ".join(f"{mean:z,.{decimals}f}" for mean in values.mean(axis=0))
    if np.array(by_seed).dtype.kind == "i":
        means, decimals = means.removesuffix(".0"), 0
    if values.shape[1] > 1 or values.min() == values.max():
        return means
    return f"{means} ({values.min():z,.{decimals}f} to {values.max():z,.{decimals}f})"
