import csv
import inspect
import io
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path
from unittest.mock import DEFAULT, Mock

import compare_toys
import gymnasium as gym
import numpy as np
import pytest
from compare_toys import ENV_ID, child_environment, wait_for
from rich.console import Console
from scipy import stats

from tnt_gym import cli
from tnt_gym.experiments import compare as compare_module
from tnt_gym.experiments import compare_report
from tnt_gym.experiments.compare import compare
from tnt_gym.experiments.compare_trial import Point
from tnt_gym.experiments.results import load_results

SMALL = {"agents": ["improver"], "seeds": 2, "steps": 120, "evaluations": 2, "episodes": 3, "jobs": 1, "out": "out"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    compare_toys.install(tmp_path, compare_toys.ENTRY_POINTS + "mine = my_agent:Mine\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def train(monkeypatch):
    """Counts the trials that run, and skips the drawing."""
    spy = Mock(wraps=compare_module.train)
    monkeypatch.setattr(compare_module, "train", spy)
    monkeypatch.setattr(compare_report, "plot", Mock())
    return spy


def read_reports():
    return {path.name: path.read_bytes() for path in Path("out").glob("*.*")}


def saved_curves(curves, env_id="A-v0"):
    trials = [
        {"agent": agent, "seed": seed, "curve": [Point(*point)._asdict() for point in curve]}
        for (agent, seed), curve in curves.items()
    ]
    agents, seeds = (list(dict.fromkeys(keys)) for keys in zip(*curves, strict=True))
    settings = {"env_id": env_id, "env_kwargs": {}, "layout": None, "agents": agents, "seeds": seeds}
    return {"settings": settings, "results": {"trials": trials}}


def test_the_command_writes_its_files_and_table(capsys):
    line = f"compare {ENV_ID} --agents improver improver+stack --seeds 2 --first-seed 7 --steps 120 --evaluations 2"
    assert cli.main([*line.split(), "--jobs", "1", "--env-kwargs", "pay=2.5"]) == 0
    out = Path("tnt-output/compare-Echo-v0")
    saved = load_results(out / "results.json")
    assert saved["settings"]["env_kwargs"] == {"pay": 2.5} and saved["versions"]["gymnasium"] == gym.__version__
    rows = list(csv.DictReader((out / "results.csv").read_text().splitlines()))
    assert [(row["seed"], row["agent"], row["steps"]) for row in rows] == [
        (seed, agent, steps) for seed in "78" for agent in ("improver", "improver+stack") for steps in ("60", "120")
    ]
    returns = [point["mean_return"] for trial in saved["results"]["trials"] for point in trial["curve"]]
    assert [float(row["mean_return"]) for row in rows] == returns and returns[1::2] == [25] * 4
    assert (out / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert capsys.readouterr().out.count("25 ± 0") == 2


def test_the_command_and_the_function_have_the_same_defaults():
    options = vars(cli._parser().parse_args(["compare", "A-v0", "--agents", "ppo"]))
    for name, parameter in inspect.signature(compare).parameters.items():
        assert parameter.default is parameter.empty or (options[name] or None) == (parameter.default or None)


def test_only_missing_or_damaged_trials_run_again(train):
    first = compare(ENV_ID, **SMALL)
    assert compare(ENV_ID, **SMALL) == first and train.call_count == 2
    next(Path("out/trials").glob("*-1.json")).write_text('{"settings"')
    more = compare(ENV_ID, **{**SMALL, "seeds": 3})
    assert [call.args[0].seed for call in train.call_args_list[2:]] == [1, 2]
    assert more.curves["improver", 0] == first.curves["improver", 0]


@pytest.mark.parametrize(
    "change",
    [
        {"steps": 240, "evaluations": 4},
        {"evaluations": 3},
        {"episodes": 4},
        {"max_episode_steps": 5},
        {"stochastic": True},
        {"env_kwargs": {"pay": 2.0}},
        {"agents": ["improver+stack"]},
        {"first_seed": 2},
    ],
)
def test_changed_settings_neither_reuse_nor_lose_trials(train, change):
    first = compare(ENV_ID, **SMALL)
    reports = read_reports()
    compare(ENV_ID, **{**SMALL, **change})
    assert train.call_count == 4
    assert len(load_results("out/results-2.json")["results"]["trials"]) == 2
    assert reports.items() < read_reports().items()
    assert compare(ENV_ID, **SMALL) == first and train.call_count == 4


def test_a_run_grows_in_place_and_only_force_lets_it_shrink(train, capsys):
    def trials_by_report(**change):
        compare(ENV_ID, **{**SMALL, **change})
        return {path.stem: len(load_results(path)["results"]["trials"]) for path in Path("out").glob("*.json")}

    assert trials_by_report() == {"results": 2}
    assert trials_by_report(seeds=3, agents=["improver+stack", "improver"]) == {"results": 6}
    assert trials_by_report(seeds=1) == {"results": 6, "results-2": 1}
    assert "Wrote results-2.json, results-2.csv and curves-2.png to out" in capsys.readouterr().out
    assert trials_by_report(seeds=2) == {"results": 6, "results-2": 2}
    assert trials_by_report(seeds=1, force=True) == {"results": 1, "results-2": 2}


@pytest.mark.parametrize(("name", "text"), [("results.json", "[]"), ("results.json", "{"), ("results.csv", "a,b")])
def test_another_programs_file_is_kept(train, name, text):
    Path("out").mkdir()
    Path("out", name).write_text(text)
    compare(ENV_ID, **SMALL)
    assert Path("out", name).read_text() == text and Path("out/results-2.csv").exists()


def test_an_unwritable_report_is_found_before_any_trial(train):
    compare(ENV_ID, **SMALL)
    Path("out/results.csv").chmod(0o444)
    with pytest.raises(PermissionError, match=r"results\.csv"):
        compare(ENV_ID, **{**SMALL, "seeds": 3})
    assert train.call_count == 2


@pytest.mark.parametrize("env_id", ["minigrid:MiniGrid-Empty-5x5-v0", "Blackjack-v1"])
@pytest.mark.parametrize("agent", ["a2c", "a2c+stack", "a2c+tnt"])
def test_sb3_runs_on_observations_that_it_cannot_take(train, env_id, agent):
    comparison = compare(env_id, **{**SMALL, "agents": [agent], "seeds": 1, "steps": 10, "max_episode_steps": 3})
    assert [point.steps for point in comparison.curves[agent, 0]] == [5, 10]


def test_changed_code_or_versions_reuse_no_trial(train, monkeypatch):
    source = "import compare_toys\nclass Mine(compare_toys.Improver):\n    rate = {}\n"
    for runs, rate in ((2, 1), (2, 1), (4, 2)):
        Path("my_agent.py").write_text(source.format(rate))
        compare(ENV_ID, **{**SMALL, "agents": ["mine"]})
        assert train.call_count == runs
    monkeypatch.setattr(compare_module, "versions", lambda: {"numpy": "9"})
    compare(ENV_ID, **{**SMALL, "agents": ["mine"]})
    assert train.call_count == 6


def test_a_layout_counts_by_its_content(train):
    for runs, row in ((2, "..."), (2, "..."), (4, ".@.")):
        Path("maze.map").write_text(f"type octile\nheight 2\nwidth 3\nmap\n...\n{row}\n")
        compare("NoisyMaze-v0", layout="maze.map", **{**SMALL, "steps": 10})
        assert train.call_count == runs


def test_a_model_counts_by_its_content_and_trials_do_not_need_its_file(train):
    def train_without_the_file(trial):
        Path("model.npz").unlink(missing_ok=True)
        assert gym.make(trial.env, **trial.env_kwargs).metadata["n_states"] == 2 * length + 6
        return DEFAULT

    train.side_effect = train_without_the_file
    for runs, length in ((2, 1), (2, 1), (4, 2)):
        gym.make("TMaze-v0", length=length).true_model().save("model.npz")
        assert len(compare("POMDP-v0", env_kwargs={"model": "model.npz"}, **{**SMALL, "steps": 10}).curves) == 2
        assert train.call_count == runs


def test_trials_do_not_need_the_layout_file(train):
    def train_without_the_file(trial):
        Path("room.txt").unlink(missing_ok=True)
        assert gym.make(trial.env, **trial.env_kwargs).unwrapped.layout.width == 3
        return DEFAULT

    Path("room.txt").write_text("012\n210\n")
    train.side_effect = train_without_the_file
    assert len(compare("AliasedRoom-v0", env_kwargs={"layout": "room.txt"}, **SMALL).curves) == 2


def test_a_failed_trial_is_reported_and_retried_while_the_rest_go_on(train, capsys):
    line = f"compare {ENV_ID} --agents unlucky improver --seeds 3 --steps 10 --evaluations 1 --jobs 1 --out out"
    assert cli.main(line.split()) == 1
    output = capsys.readouterr()
    assert "unlucky, seed 1, failed: RuntimeError: [bold]diverged" in output.err
    assert "2/3" in output.out and "1 of 6 trials failed" in output.out
    results = load_results("out/results.json")["results"]
    assert len(results["trials"]) == 5 and "in learn" in results["failures"][0]["traceback"]
    assert cli.main(line.split()) == 1 and train.call_count == 7


def test_a_comparison_with_no_finished_trial_still_reports():
    comparison = compare(ENV_ID, **{**SMALL, "agents": ["unlucky"], "seeds": 1, "first_seed": 1})
    assert not comparison.curves and list(comparison.failures) == [("unlucky", 1)]
    assert Path("out/results.csv").read_text() == "agent,seed,steps,cpu_seconds,mean_return,mean_length\n"


@pytest.mark.parametrize(
    ("env_id", "change", "cause"),
    [
        ("CartPol-v1", {}, r"unknown env.*did you mean CartPole-v1.*Acrobot-v1"),
        ("no_such_module:A-v0", {}, "no_such_module"),
        (ENV_ID, {"env_kwargs": {"colour": 1}}, "colour"),
        ("NoisyMaze-v0", {"layout": "absent.txt"}, "absent.txt"),
        (ENV_ID, {"agents": ["improver", "improve"]}, r"unknown agent 'improve'.*improver"),
        (ENV_ID, {"agents": ["improver", "sac"]}, r"sac cannot run on Echo-v0 \(SAC takes Box.*these can: .*dqn"),
        (ENV_ID, {"agents": []}, "agents"),
        (ENV_ID, {"seeds": 10**12}, "at most"),
        (ENV_ID, {"first_seed": 2**32}, "below"),
    ],
)
def test_what_cannot_work_is_refused_before_any_trial(train, env_id, change, cause):
    with pytest.raises(ValueError, match=cause):
        compare(env_id, **{**SMALL, **change})
    assert not train.called and not Path("out").exists()


def test_ctrl_c_keeps_the_finished_trials_and_the_same_command_resumes(tmp_path):
    command = [Path(sys.executable).with_name("tnt-gym"), "compare", ENV_ID, "--agents", "gated", "--seeds", "4"]
    command += ["--steps", "120", "--evaluations", "2", "--jobs", "2", "--out", "out"]
    options = {"env": {**child_environment(tmp_path), "TOY_GATE": str(tmp_path)}, "text": True}
    hear_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a suite run in the background ignores it
    terminal = {"start_new_session": True, "preexec_fn": hear_ctrl_c}
    with subprocess.Popen(command, stderr=subprocess.PIPE, **terminal, **options) as process:
        try:
            next(line for line in process.stderr if "3/4" in line)
            wait_for(lambda: Path("waiting").exists() and len(list(Path("out/trials").glob("*.json"))) == 3)
        finally:
            os.killpg(process.pid, signal.SIGINT)  # as a terminal does: to the command and its workers
        errors = process.stderr.read()
    assert process.returncode == 130 and "the same command resumes" in errors
    assert "Traceback" not in errors and "Warning" not in errors
    kept = [load_results(path)["results"] for path in sorted(Path("out/trials").glob("*.json"))]
    Path("open").touch()
    resumed = subprocess.run(command, capture_output=True, check=True, **options)
    assert "3 of 4 trials are already finished" in resumed.stderr
    trials = load_results("out/results.json")["results"]["trials"]
    assert [trial["seed"] for trial in trials] == [0, 1, 2, 3] and [trials[i] for i in (0, 1, 3)] == kept


def test_the_interval_is_students():
    samples = np.array([[1.0], [2.0], [6.0]])
    mean, margin = compare_report.interval(samples)
    expected = stats.ttest_1samp(samples[:, 0], 0).confidence_interval(0.95)
    np.testing.assert_allclose([mean[0] - margin[0], mean[0] + margin[0]], expected)


def test_the_plot_averages_seeds_at_the_same_steps():
    saved = saved_curves({("a", 0): [(10, 1, 0, 9), (20, 2, 4, 9)], ("a", 1): [(10, 3, 2, 5), (30, 5, 6, 5)]})
    lines = [panel.lines[0].get_xydata().tolist() for panel in compare_report.plot(saved).axes]
    assert lines == [[[10, 1], [20, 4]], [[2, 1], [3, 4]], [[10, 7], [20, 7]], [[2, 7], [3, 7]]]


def test_names_stay_text():
    names = ["=1+1", "[/b]", r"_$\oops$"]
    saved = saved_curves({(name, 0): [(10, 1, 2, 3)] for name in names}, env_id=r"[/i]$\oops$")
    compare_report.write_csv(saved, Path("results.csv"))
    assert Path("results.csv").read_text().splitlines()[1].startswith("'=1+1,")
    console = Console(file=io.StringIO(), width=100)
    console.print(compare_report.table(saved))
    assert all(name in console.file.getvalue() for name in [*names, "[/i]"])
    figure = compare_report.plot(saved)
    figure.draw_without_rendering()
    assert [text.get_text() for text in figure.legends[0].get_texts()] == names
