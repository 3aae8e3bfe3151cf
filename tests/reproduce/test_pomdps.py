"""`tnt-gym reproduce pomdps`: its yardsticks, its verdicts, and what it keeps."""

import math
from dataclasses import replace
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

from tnt_gym.cli import main
from tnt_gym.experiments.results import load_results
from tnt_gym.reproduce.pomdps import planner, run, tasks, trials
from tnt_gym.reproduce.pomdps.baselines import Frames, finalists
from tnt_gym.reproduce.pomdps.race_report import race_of
from tnt_gym.reproduce.pomdps.scoring import Judge
from tnt_gym.reproduce.pomdps.tasks import list_tasks

COIN = "discount: {}\nstates: {}\nactions: 2\nobservations: 1\nT: * identity\nO: * uniform\nR: 1 : * : * : * 3\n"
FIGURES = {"episodes": 9, "return": 1.0, "best": 1.0, "shortfall": 0.0, "won": 100.0, "nodes": 5, "seconds": 1.0}
FIGURES |= {"nodes_per_state": 1.0, "arrival": 0.5}


def always(action):
    return lambda observations, state: (np.full(np.shape(observations), action), "begun")


@pytest.fixture
def command(tmp_path, monkeypatch):
    """The command with stand-ins for the agents. Their calls are noted, and `outcomes` has the planner's by seed."""

    def run_planner(task, seed):
        call.calls.append((task.name, seed))
        if isinstance(outcome := call.outcomes.get(seed, {}), BaseException):
            raise outcome
        return FIGURES | outcome

    def race(task, seed, settings, seconds):
        call.calls.append("race")
        return [{"setting": vars(one), "arrived": True, "seconds": 5.0, "steps": 7, "return": 1.0} for one in settings]

    def call(*options):
        call.calls = []
        return main(["reproduce", "pomdps", "--jobs", "1", "--out", str(tmp_path), *options])

    call.outcomes = {}
    call.page = lambda: (tmp_path / "pomdps.md").read_text(encoding="utf-8")
    call.row = lambda name: next(line for line in call.page().splitlines() if line.startswith(f"| {name} |"))
    monkeypatch.setattr(trials, "run_planner", run_planner)
    monkeypatch.setattr(trials, "race", race)
    monkeypatch.setattr(run, "check_baselines", lambda: None)
    return call


def test_the_best_is_cut_where_the_episodes_are(tmp_path):
    (tmp_path / "coin.pomdp").write_text(COIN.format(0.99, 1))
    judge = Judge(replace(list_tasks(tmp_path)["coin"], episodes=4), 0)
    best, worst = (judge.figures(judge.play(always(action))) for action in (1, 0))
    assert best["return"] == best["best"] == pytest.approx(3 * (1 - 0.99**150) / 0.01)
    assert (best["shortfall"], worst["shortfall"]) == (0, 100)
    assert judge.check(always(1))[1] and not judge.check(always(0))[1]


def test_a_noisy_task_gets_the_episodes_for_an_error_of_two_percent_and_the_same_draws():
    def until_three_ahead(observations, lead):
        lead = (0 if lead is None else lead) + (observations == 0).astype(int) - (observations == 1)
        return np.select([lead >= 3, lead <= -3], [2, 1], 0), lead

    judge = Judge(list_tasks()["Tiger-v0"], 0)
    figures = judge.figures(judge.play(until_three_ahead))
    assert figures["shortfall"] == 0 and 0.015 < figures["error"] / figures["best"] < 0.025


def test_only_the_goals_arm_is_a_right_turn():
    def turning(way):
        def policy(observations, signs):
            signs = observations if signs is None else signs
            return np.where(observations == 3, way(signs), 3), signs

        return judge.figures(judge.play(policy))["won"]

    judge = Judge(replace(list_tasks()["TMaze-2"], episodes=50), 0)
    assert [turning(way) for way in (lambda sign: sign, lambda sign: 1 - sign, lambda sign: 3)] == [100, 0, 0]


def test_arrival_is_the_first_checkpoint_near_the_best(tmp_path):
    (tmp_path / "coin.pomdp").write_text(COIN.format(0.5, 1))
    task = replace(list_tasks(tmp_path)["coin"], steps=1000, episodes=4)

    def good_after(steps):
        def learn(more):
            agent.num_timesteps += more

        agent = SimpleNamespace(num_timesteps=0, learn=learn, env=task.make(), model=SimpleNamespace(nodes=[0, 1]))
        agent.predict = lambda seen, state, deterministic: always(int(agent.num_timesteps >= steps))(seen, state)
        figures = planner.train_and_score(agent, task, 0)
        assert agent.num_timesteps == 1000 and figures["nodes_per_state"] == 2
        return figures["arrival_steps"]

    assert [good_after(steps) for steps in (0, 100, 1000, 1001)] == [20, 150, 1000, None]


def test_files_are_sorted_by_size_and_packages_are_optional(tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "find_spec", lambda name: None)
    for states in (50, 51, 101):
        (tmp_path / f"coin{states}.pomdp").write_text(COIN.format(0.5, states))
    found = list_tasks(tmp_path)
    assert (found["coin50"].steps, found["coin51"].steps) == (100_000, 500_000) and "coin101" not in found
    assert {task.group for task in found.values()} == {"small-files", "larger-files", "t-mazes", "classics"}


def test_every_easy_env_with_discrete_observations_is_a_task_beside_random_actions():
    pytest.importorskip("popgym")
    easy = [name for name in gym.registry if name.startswith("popgym-") and name.endswith("Easy-v0")]
    discrete = {name for name in easy if not isinstance(gym.make(name).observation_space, gym.spaces.Box)}
    assert {f"popgym-{name}-v0" for name in list_tasks() if name.endswith("Easy")} == discrete

    def first_card(observations, first):
        return (observations, observations) if first is None else (first, first)

    judge = Judge(replace(list_tasks()["RepeatFirstEasy"], episodes=20), 0)
    figures = judge.figures(judge.play(first_card))
    assert figures["return"] == pytest.approx(figures["best"]) and figures["below_random"] < -10
    assert figures["random"] == pytest.approx(-0.5, abs=0.1)


def test_frames_hold_observations_and_actions_alike_for_one_env_and_a_batch():
    env = Frames(gym.make("LoadUnload-v0"), 2)
    assert env.reset(seed=0)[0].tolist() == [0, 0, 0, 0, 0, 0, 0, 1, 0, 0]
    assert env.step(1)[0].tolist() == (expected := [0, 0, 1, 0, 0, 0, 1, 0, 1, 0])
    assert env.pushed(env.begun(np.zeros(3, int)), np.ones(3, int), np.ones(3, int)).tolist() == [expected] * 3


def test_finalists_are_each_algorithms_quickest_or_else_best():
    facts = [("a", 1, False, 1, 9), ("b", 2, False, 9, 1), ("a", 3, True, 5, 0), ("b", 4, False, 9, 2)]
    runs = [
        {"setting": {"plugin": plugin, "frames": frames, "options": {}}, "arrived": arrived, "seconds": s, "return": r}
        for plugin, frames, arrived, s, r in [*facts, ("a", 5, True, 4, 0)]
    ]
    assert [setting.frames for setting in finalists(runs)] == [5, 4]


def test_a_budget_stands_in_for_a_time_only_if_it_is_ample():
    assert race_of([1, 2, None], [10, None, 4], 80).counted_ratio == 0.2
    assert race_of([4], [None], 80).counted_ratio == 0.05
    assert race_of([5], [None], 80).counted_ratio == math.inf
    assert race_of([1, None, None], [10], 80).counted_ratio == math.inf


def test_nine_of_ten_seeds_must_each_reach_every_target(command):
    command.outcomes = {1000: {"seconds": 11.0}}
    assert command("--tasks", "Tiger-v0") == 0 and command.row("Tiger-v0").endswith("| 9 of 10 | yes |")
    command.outcomes[1001] = {"shortfall": 5.1}
    assert command("--tasks", "Tiger-v0") == 0 and command.row("Tiger-v0").endswith("| 8 of 10 | **no** |")
    assert command("--tasks", "Tiger-v0", "--seeds", "3") == 0
    assert command.row("Tiger-v0").endswith("**4.3 (1.0 to 11.0)** | 1 of 3 | **no** |")


def test_other_tasks_and_the_baselines_are_kept(command, monkeypatch):
    assert command("--tasks", "TMaze-[25]", "--seeds", "1") == 0 and "tasks, the planner's CPU time" in command.page()
    assert "is 0.10, against" in command.page()
    command.outcomes, before = {1000: {"won": 50.0}}, command.row("TMaze-2")
    assert command("--tasks", "TMaze-5", "--seeds", "1", "--keep-baselines") == 0
    assert command.calls == [("TMaze-5", 1000)]
    assert command.row("TMaze-2") == before and command.row("TMaze-5").endswith("**no** |")
    monkeypatch.setattr(run, "BASELINE_SECONDS", 99.0)
    assert command("--tasks", "TMaze-5", "--seeds", "1", "--resume") == 0 and command.calls == ["race"] * 3


def test_a_stopped_command_keeps_what_ended_and_mixes_in_nothing_older(command):
    options = "--tasks", "TMaze-2", "--seeds", "3"
    assert command(*options) == 0
    command.outcomes = {1001: KeyboardInterrupt()}
    assert command(*options) == 130 and "| 1 of 1 |" in command.row("TMaze-2")
    command.outcomes = {1001: ZeroDivisionError("oops")}
    with pytest.raises(RuntimeError, match="seed 1001 failed: ZeroDivisionError"):
        command(*options, "--resume")
    assert command.row("TMaze-2").endswith("| 2 of 3 (1 failed) | **no** |")
    command.outcomes = {}
    assert command(*options, "--resume") == 0 and command.calls == [("TMaze-2", 1001)]
    assert command.row("TMaze-2").endswith("| 3 of 3 | yes |")


def test_a_changed_file_keeps_none_of_its_runs(command, tmp_path):
    for states in (1, 2):
        (tmp_path / "coin.pomdp").write_text(COIN.format(0.5, states))
        assert command("--files", str(tmp_path), "--tasks", "coin", "--seeds", "1", *["--resume"] * (states - 1)) == 0
        assert command.calls == [("coin", 1000)] + ["race"] * 4


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--tasks", "Tigre"], "no task matches 'Tigre'"), (["--seeds", "0"], "seeds"), (["--resume"], "no saved runs")],
)
def test_bad_options_are_refused_before_any_run(command, options, cause, tmp_path, capsys):
    assert command(*options) == 1 and cause in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_the_real_agents_run_and_no_path_is_saved(tmp_path):
    pytest.importorskip("sb3_contrib")
    (tmp_path / "coin.pomdp").write_text(COIN.format(0.5, 1))
    run.reproduce(tmp_path, quick=True, scheduler=None, jobs=1, files=tmp_path, tasks=["small-files"])
    ours, tuning, finals = (each["result"] for each in load_results(tmp_path / "pomdps.json")["results"])
    assert ours["return"] == pytest.approx(6) and ours["arrival"] <= ours["seconds"]
    assert [{each["setting"]["plugin"] for each in runs} for runs in (tuning, finals)] == [{"ppo", "recurrent-ppo"}] * 2
    assert tmp_path.name not in (tmp_path / "pomdps.json").read_text()
