"""`tnt-gym compare`: train several agents on one env over several seeds, and report what each gains and costs."""

import hashlib
import json
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gymnasium as gym
import joblib
from gymnasium.envs.registration import EnvSpec
from rich.console import Console

from tnt_gym.experiments import compare_report
from tnt_gym.experiments.compare_agents import Contender
from tnt_gym.experiments.compare_trial import Point, Trial, rehearse, train
from tnt_gym.experiments.one_env import env_keywords, make_env
from tnt_gym.experiments.outputs import are_free, numbered
from tnt_gym.experiments.pages import save_figure
from tnt_gym.experiments.plugins import agent_names, find_agent
from tnt_gym.experiments.results import load_results, plain, save_results, versions
from tnt_gym.experiments.trials import Failure, connect, stream_trials
from tnt_gym.storage.files import check_writable

MAX_TRIALS = 100_000
MAX_EVALUATIONS = 100_000


@dataclass(frozen=True)
class Comparison:
    """The learning curve of each finished trial and the cause of each failed one, by agent and seed."""

    curves: dict[tuple[str, int], list[Point]]
    failures: dict[tuple[str, int], Failure]


def compare(
    env_id: str,
    *,
    agents: Sequence[str],
    seeds: int = 5,
    first_seed: int = 0,
    steps: int = 50_000,
    evaluations: int = 10,
    episodes: int = 20,
    max_episode_steps: int = 10_000,
    stochastic: bool = False,
    env_kwargs: Mapping[str, Any] | None = None,
    layout: str | Path | None = None,
    out: str | Path | None = None,
    force: bool = False,
    scheduler: str | None = None,
    jobs: int = -1,
) -> Comparison:
    """Run the trials that `out` does not hold yet, write results.json, results.csv and curves.png, and print a table.

    The arguments are the options of `tnt-gym compare`. Unless `force`, reports that hold any other trial are kept, and
    the new ones take the next free number.
    """
    agents = list(dict.fromkeys(agents))
    env_kwargs = dict(env_kwargs or {})
    _check_sizes(len(agents), seeds, first_seed, steps, evaluations)
    for agent in agents:
        find_agent(Contender.parse(agent).name)
    keywords = env_keywords(env_kwargs, layout)
    spec, env_module = _resolve_env(env_id, keywords)
    files = {key: Path(value).read_bytes() for key, value in keywords.items() if _is_file(value)}
    count = min(evaluations, steps)
    checkpoints = tuple(steps * (i + 1) // count for i in range(count))
    first = Trial(spec, agents[0], first_seed, checkpoints, keywords, {}, episodes, max_episode_steps, stochastic)
    settings = {
        "env_id": spec.id,
        "env_kwargs": json.loads(json.dumps(plain(env_kwargs), default=repr)),
        "layout": layout and str(layout),
        "agents": agents,
        "seeds": range(first_seed, first_seed + seeds),
        **{name: getattr(first, name) for name in ("checkpoints", "episodes", "max_episode_steps", "stochastic")},
    }
    if scheduler is not None:
        connect(scheduler).close()  # before the rehearsals, which may compile
    for agent in agents:
        _check_pair(replace(first, agent=agent), spec.id)

    folder = Path("tnt-output", f"compare-{re.sub(r'[^A-Za-z0-9_.-]', '-', spec.id)}") if out is None else Path(out)
    by_content = replace(first, seed=0, env_kwargs={**keywords, **files})
    names = {agent: _fingerprint(replace(by_content, agent=agent), spec, env_module) for agent in agents}
    trials = {
        folder / "trials" / f"{names[agent]}-{seed}.json": replace(first, agent=agent, seed=seed)
        for seed in range(first_seed, first_seed + seeds)
        for agent in agents
    }
    trial_files = [path.name for path in trials]
    check_writable(*_report_paths(folder, trial_files, force))
    sent = {key: content for key, content in files.items() if key in ("layout", "model")}
    finished, failures = _run_missing(partial(_run, sent), trials, settings, scheduler, jobs)
    reports = _report_paths(folder, trial_files, force)  # again: another command may have written there meanwhile
    _report(reports, {**settings, "trial_files": trial_files}, finished, failures)
    curves = {(trial["agent"], trial["seed"]): [Point(**point) for point in trial["curve"]] for trial in finished}
    return Comparison(curves, failures)


def _check_sizes(agents: int, seeds: int, first_seed: int, steps: int, evaluations: int) -> None:
    for name, value in (("agents", agents), ("seeds", seeds), ("steps", steps), ("evaluations", evaluations)):
        if value < 1:
            raise ValueError(f"the number of {name} must be at least 1, not {value}")
    if agents * seeds > MAX_TRIALS or evaluations > MAX_EVALUATIONS:
        raise ValueError(f"a comparison takes at most {MAX_TRIALS:,} trials of {MAX_EVALUATIONS:,} evaluations each")
    if first_seed + seeds > 2**32:
        raise ValueError("seeds must be below 2**32")


def _resolve_env(env_id: str, keywords: dict[str, Any]) -> tuple[EnvSpec, str]:
    """Return the env's registration, which also works in a process that lacks it, and the module of its class."""
    with make_env(env_id, **keywords) as env:
        world: Any = env.unwrapped
    return gym.spec(world.spec.id), type(world).__module__


def _is_file(value: Any) -> bool:
    return isinstance(value, str | Path) and os.path.isfile(value)


def _check_pair(trial: Trial, env_id: str) -> None:
    def obstacle(agent: str) -> Exception | None:
        try:
            rehearse(replace(trial, agent=agent, episodes=1, max_episode_steps=1))
        except Exception as error:
            return error
        return None

    if error := obstacle(trial.agent):
        name = Contender.parse(trial.agent).name
        usable = [agent for agent in (*agent_names(), f"{name}+tnt") if obstacle(agent) is None]
        advice = f"these can: {', '.join(usable)}" if usable else "no installed agent can"
        raise ValueError(
            f"{trial.agent} cannot run on {env_id} ({str(error) or type(error).__name__}); {advice}"
        ) from error


def _fingerprint(trial: Trial, spec: EnvSpec, env_module: str) -> str:
    """Return a name that changes with anything that could change the result: a setting, a version, or the code."""
    agent_module = getattr(find_agent(Contender.parse(trial.agent).name), "__module__", None) or ""
    code = [_source_digest(module.partition(".")[0]) for module in ("tnt_gym", env_module, agent_module)]
    registration = spec.kwargs, spec.max_episode_steps, spec.additional_wrappers
    return joblib.hash((replace(trial, env=spec.id), registration, versions(), code))


def _source_digest(package: str) -> str:
    module = sys.modules.get(package)
    files = [path for folder in getattr(module, "__path__", ()) for path in sorted(Path(folder).rglob("*.py"))]
    files = files or [Path(getattr(module, "__file__", None) or "")]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files if path.is_file())).hexdigest()


def _run(files: dict[str, bytes], trial: Trial) -> dict[str, Any]:
    """Train with copies of the env's files: a worker may lack an original, and it may have been edited since."""
    with ExitStack() as stack:
        for key, content in files.items():
            copy = Path(stack.enter_context(TemporaryDirectory()), Path(trial.env_kwargs[key]).name)
            copy.write_bytes(content)
            trial = replace(trial, env_kwargs={**trial.env_kwargs, key: str(copy)})
        curve = [point._asdict() for point in train(trial)]
    return {"agent": trial.agent, "seed": trial.seed, "curve": curve, "versions": versions()}


def _run_missing(
    run: Callable[[Trial], Any], trials: dict[Path, Trial], settings: dict[str, Any], scheduler: str | None, jobs: int
) -> tuple[list[dict[str, Any]], dict[tuple[str, int], Failure]]:
    """Return the result of each trial that has one, from its file or from a run that writes it, and the failures."""
    results, failures = {}, {}
    for path in trials:
        with suppress(FileNotFoundError, ValueError):  # not run yet, or damaged since
            results[path] = load_results(path)["results"]
    if results:
        print(f"Resuming: {len(results)} of {len(trials)} trials are already finished.", file=sys.stderr)
    missing = [path for path in trials if path not in results]
    check_writable(*missing[:1], *filter(os.path.lexists, missing))
    stream = stream_trials(run, [trials[path] for path in missing], scheduler=scheduler, jobs=jobs)
    try:
        with closing(stream):
            for index, outcome in stream:
                trial = trials[missing[index]]
                if isinstance(outcome, Failure):
                    failures[trial.agent, trial.seed] = outcome
                    print(f"{trial.agent}, seed {trial.seed}, failed: {outcome.message}", file=sys.stderr)
                else:
                    save_results(missing[index], {**settings, "agents": [trial.agent], "seeds": [trial.seed]}, outcome)
                    results[missing[index]] = outcome
    except (KeyboardInterrupt, ConnectionError):
        print(f"{len(results)} of {len(trials)} trials are saved; the same command resumes.", file=sys.stderr)
        raise
    return [results[path] for path in trials if path in results], dict(sorted(failures.items()))


def _report_paths(folder: Path, trial_files: list[str], force: bool) -> tuple[Path, ...]:
    """Return the first names for the three reports that are free, or that hold a run which this one includes."""

    def included(results: Path) -> bool:
        try:
            return set(load_results(results)["settings"]["trial_files"]) <= set(trial_files)
        except (OSError, ValueError, KeyError, TypeError):  # not a report of this command
            return False

    choices = numbered(folder / "results.json", folder / "results.csv", folder / "curves.png")
    return next(paths for paths in choices if force or are_free(paths) or included(paths[0]))


def _report(
    paths: tuple[Path, ...],
    settings: dict[str, Any],
    finished: list[dict[str, Any]],
    failures: dict[tuple[str, int], Failure],
) -> None:
    failed = [{"agent": agent, "seed": seed, **plain(failure)} for (agent, seed), failure in failures.items()]
    results, table, picture = paths
    save_results(results, settings, {"trials": finished, "failures": failed})
    saved = load_results(results)
    compare_report.write_csv(saved, table)
    save_figure(picture, compare_report.plot(saved), dpi=130)
    Console().print(compare_report.table(saved))
    print(f"Wrote {results.name}, {table.name} and {picture.name} to {results.parent}")
    if failures:
        total = len(failures) + len(finished)
        print(
            f"{len(failures)} of {total} trials failed. {results.name} has the causes; the same command retries them."
        )
