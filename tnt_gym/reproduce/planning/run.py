"""`tnt-gym reproduce planning`: the planner against policies that know the world, and against Stable-Baselines3."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from tnt_gym.experiments.pages import save_figure, save_text
from tnt_gym.experiments.results import load_results, plain, save_results, versions
from tnt_gym.experiments.trials import run_trials
from tnt_gym.reproduce.checks import check_baselines, check_saved
from tnt_gym.reproduce.planning.report import curves_figure, report
from tnt_gym.reproduce.planning.trials import (
    Baseline,
    CoverTrial,
    Trial,
    informed_score,
    learning_curve,
    steps_to_cover,
)
from tnt_gym.reproduce.planning.worlds import World
from tnt_gym.reproduce.worlds import TAXI
from tnt_gym.storage.files import check_writable

SEEDS = range(1000, 1005)
WORLDS = {
    "small": World("10×10 maze, noise 1/2", "NoisyMaze-10x10-v0", 15_000, 200, {"noise": 0.5}),
    "large": World("20×20 maze, noise 1/3", "NoisyMaze-20x20-v0", 50_000, 200),
    "car": World("MountainCar-v0", "MountainCar-v0", 100_000, 100),
    "lake": World("FrozenLake8x8-v1", "FrozenLake8x8-v1", 200_000, 500),
    "taxi": World(TAXI, TAXI, 200_000, 200),
    "room": World("AliasedRoom-v0, four symbols", "AliasedRoom-v0", 100_000, 200),
}
_N_CHECKPOINTS = {"small": 15, "large": 20}

_PPO = {"n_steps": 64, "batch_size": 256, "learning_rate": 3e-3, "gamma": 0.97, "ent_coef": 0.01}
_LSTM = {"lstm_hidden_size": 32, "shared_lstm": True, "enable_critic_lstm": False}
_DQN = {"batch_size": 128, "learning_rate": 1e-3, "gamma": 0.95, "n_steps": 3, "train_freq": 1}
_DQN |= {"learning_starts": 2000, "target_update_interval": 500}
_DQN |= {"exploration_initial_eps": 0.3, "exploration_final_eps": 0.3}
BASELINES = {
    "PPO": Baseline("ppo", _PPO),
    "PPO, four frames": Baseline("ppo", _PPO, frames=4),
    "DQN": Baseline("dqn", _DQN),
    "RecurrentPPO": Baseline("recurrent-ppo", {**_PPO, "n_epochs": 4, "policy_kwargs": _LSTM}),
}
WRAPPED = {f"PPO on {output}": Baseline("ppo", _PPO, output=output) for output in ("bmu", "belief", "prototype")}
_ROLLOUT = 1024
_ROLLOUTS = {"small": (8, 12, 16, 24, 32, 48, 64, 80, 104, 128, 176, 224), "large": (32, 64, 128, 192, 272, 352)}
_RECURRENT_ROLLOUTS = {"small": 176, "large": 192}  # its steps cost more


def reproduce(out: Path, *, quick: bool, scheduler: str | None, jobs: int, keep_baselines: bool = False) -> None:
    """Write planning.json, and from it planning.md and planning.png.

    The baselines take most of the time and use nothing of ours but the env. With `keep_baselines`, those in the saved
    results whose settings are still the same are not run again.
    """
    check_baselines()
    seeds, worlds = SEEDS, WORLDS
    if quick:
        seeds, worlds = SEEDS[:1], {key: replace(world, steps=600, episodes=4) for key, world in WORLDS.items()}
        worlds |= {key: replace(worlds[key], settings={"max_steps": 40}) for key in _ROLLOUTS}
    trials = list_trials(worlds, seeds, quick)
    if keep_baselines:
        check_saved(out / "planning.json", "baselines")
    saved = load_results(out / "planning.json")["results"]["curves"] if keep_baselines else []
    check_writable(out / "planning.json", out / "planning.md", out / "planning.png")
    wanted = [(agent, plain(trial)) for _, agent, trial in trials]
    curves = [old for old in saved if old["agent"] in BASELINES and (old["agent"], old["trial"]) in wanted]
    if keep_baselines:
        print(f"Keeping {len(curves)} of {sum(agent in BASELINES for agent, _ in wanted)} baseline curves.")
    due = [entry for entry in trials if plain(entry[2]) not in [old["trial"] for old in curves]]
    points = run_trials(learning_curve, [trial for *_, trial in due], scheduler=scheduler, jobs=jobs, label="curves")
    curves += [
        {"world": key, "agent": agent, "trial": trial, "versions": versions(), "points": curve}
        for (key, agent, trial), curve in zip(due, points, strict=True)
    ]
    covers = [CoverTrial(4 if quick else 20, seed, 400_000) for seed in seeds]
    results = {
        "curves": curves,
        "informed": {key: [informed_score(world, seed) for seed in seeds] for key, world in worlds.items()},
        "cover": run_trials(steps_to_cover, covers, scheduler=scheduler, jobs=jobs, label="curiosity"),
    }
    settings = {"seeds": seeds, "worlds": worlds, "baselines": BASELINES, "wrapped": WRAPPED, "cover": covers[0]}
    save_results(out / "planning.json", settings, results)
    present(out)


def list_trials(worlds: dict[str, World], seeds: range, quick: bool) -> list[tuple[str, str, Trial]]:
    """Return each learning curve to run, with the key of its world and the name of its agent."""
    trials = []
    for key, world in worlds.items():
        count = 2 if quick else _N_CHECKPOINTS.get(key, 1)
        checkpoints = tuple(world.steps * n // count for n in range(1, count + 1))
        trials += [(key, "Planner", Trial(world, seed, checkpoints)) for seed in seeds]
    for key, baselines in (("small", BASELINES | WRAPPED), ("large", BASELINES)):
        for name, baseline in baselines.items():
            most = _RECURRENT_ROLLOUTS[key] if name == "RecurrentPPO" else _ROLLOUTS[key][-1]
            checkpoints = (_ROLLOUT,) if quick else tuple(_ROLLOUT * n for n in _ROLLOUTS[key] if n <= most)
            trials += [(key, name, Trial(worlds[key], seed, checkpoints, baseline)) for seed in seeds]
    return trials


def present(out: Path) -> None:
    """Write the tables and the figure from the saved results."""
    saved: Any = load_results(out / "planning.json")
    save_text(out / "planning.md", report(saved["settings"], saved["results"]))
    save_figure(out / "planning.png", curves_figure(saved["settings"], saved["results"]), 110)
    print(f"Wrote planning.md, planning.png and planning.json to {out}")
