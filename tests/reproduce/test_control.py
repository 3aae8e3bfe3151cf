"""`tnt-gym reproduce control`: its noise, its scores, its verdicts, and what it keeps."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tnt_gym.cli import main
from tnt_gym.reproduce.control import measures, run
from tnt_gym.reproduce.control.tasks import list_tasks
from tnt_gym.reproduce.control.trials import Trial


def curve(scores, steps=(50_000, 200_000), seconds=10.0, wrapper=0.5):
    points = zip(steps, scores, strict=True)
    return [{"steps": n, "score": score, "seconds": seconds, "wrapper_seconds": wrapper} for n, score in points]


@pytest.fixture
def command(tmp_path, monkeypatch):
    """The command, with `results[kind](seed index)` in place of each run."""

    def attempt(trial):
        call.calls.append((trial.kind, trial.seed))
        return call.results[trial.kind](trial.seed - 1000)

    def call(*options):
        call.calls = []
        assert not main(["reproduce", "control", "--jobs", "1", "--out", str(tmp_path), *options])
        lines = (tmp_path / "control.md").read_text(encoding="utf-8").splitlines()
        return [line[2:-2].split(" | ")[1:] for line in lines if line.startswith(f"| {options[1]} |")]

    monkeypatch.setattr(Trial, "attempt", attempt)
    monkeypatch.setattr(run, "check_baselines", lambda: None)
    return call


def test_never_worse_is_judged_by_the_lowest_seed_of_the_better_baseline(command):
    command.results = {
        "raw": lambda n: curve([100 + 10 * n, 20]),
        "stack": lambda n: curve([50, 400 + n], seconds=8.0),
        "state": lambda n: curve([90 + 10 * n, 398 + n]),
    }
    early, late, speed = command("--tasks", "CartPole", "--seeds", "3")
    assert early[1:] == ["3, 3, 3", "110.0 (100.0 to 120.0)", "50.0", "100.0 (90.0 to 110.0)", "≥ 100.0", "yes"]
    assert late[-2:] == ["≥ 400.0", "**no**"]
    assert speed == ["3, 3", "40.0", "50.0", "1.250", "0.050", "≤ 1.3 and < 0.1", "yes"]


@pytest.mark.parametrize(
    ("scores", "last", "share", "met"),
    [([3, 4], 900, "0.111", "yes"), ([1, 3], 300, "0.667", "**no**"), ([1, 2], 900, "never", "**no**")],
)
def test_better_counts_the_steps_to_match_the_best_of_either_baseline(command, scores, last, share, met):
    command.results = {
        "raw": lambda n: curve([1, 2], (100, 900)),
        "stack": lambda n: curve([3, 0], (200, last)),
        "state": lambda n: curve(scores, (100, 200)),
    }
    row = command("--tasks", "TMaze-10", "--seeds", "1")[0]
    assert (row[1], row[2], row[-3], row[-1]) == ("3.000", "200.0", share, met)


def test_a_prototype_is_judged_by_its_worst_signal(command):
    command.results = {"prototype": lambda n: {"raw": [0.1, 0.1], "prototype": [0.0, 0.12]}}
    assert command("--tasks", "Prototype-Pendulum-10%") == [["5", "0.100", "0.085", "0.020", "≤ 0.01", "**no**"]]


def test_runs_go_seed_by_seed_and_saved_ones_can_be_kept(command):
    command.results = dict.fromkeys(("raw", "stack", "state"), lambda n: curve([1, 2]))
    command("--tasks", "Tiger", "--seeds", "2")
    assert command.calls[2:] == [("raw", 1000), ("stack", 1000), ("raw", 1001), ("stack", 1001)]
    command("--tasks", "Tiger", "--seeds", "2", "--keep-baselines")
    assert command.calls == [("state", 1000), ("state", 1001)]
    assert command("--tasks", "Tiger", "--seeds", "3", "--resume")[0][1] == "3, 3, 3"
    assert command.calls == [("state", 1002), ("raw", 1002), ("stack", 1002)]


def test_noise_is_the_stated_share_of_each_signal():
    task = replace(list_tasks()["Prototype-CartPole-30%"], checkpoints=(1500,))
    assert measures.prototype_errors(task, 0)["raw"] == pytest.approx([0.3] * 4, rel=0.08)


def test_a_read_out_is_scored_on_steps_that_it_was_not_fitted_to(monkeypatch):
    velocities, noise = np.random.default_rng(0).normal(size=(2, 4000, 2))
    outputs = 5 + velocities + np.outer(np.arange(4000) >= 2000, [0, 0.5]) * noise
    monkeypatch.setattr(measures, "_frozen_walk", lambda *_: (outputs, velocities))
    assert measures.read_out_errors(None, 0)["errors"] == pytest.approx([0, 0.5], abs=0.03)


def test_ppo_is_scored_on_first_episodes_and_stops_at_the_greatest_score():
    ppo = pytest.importorskip("tnt_gym.reproduce.control.ppo")
    tiger = replace(list_tasks()["Tiger"], episodes=3, settings=(("max_steps", 7),))
    listener = SimpleNamespace(predict=lambda observations, deterministic: (np.zeros(3, int), None))
    assert ppo._score(listener, ppo._envs(tiger, "raw", 0, 3), tiger, 0, True) == -7
    (point,) = ppo.run_ppo(replace(tiger, checkpoints=(1000, 2000), greatest=-200), "stack", 0)
    assert point["steps"] == 1024 and 0 < point["wrapper_seconds"] < point["seconds"]
