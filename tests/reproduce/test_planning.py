"""`tnt-gym reproduce planning`: its yardsticks, its arithmetic and its files."""

import numpy as np
import pytest

from tnt_gym.experiments.results import load_results
from tnt_gym.reproduce.planning import run as planning
from tnt_gym.reproduce.planning.report import Arrival, arrival
from tnt_gym.reproduce.planning.trials import CoverTrial, Point, informed_score, steps_to_cover
from tnt_gym.reproduce.planning.worlds import World, informed_policy, play


def test_value_iteration_takes_the_shortest_way_along_the_cliff():
    assert informed_score(World("", "CliffWalking-v1", 0, 2), 0) == (-13, 13, 1)


def test_the_informed_planner_takes_shortest_paths_in_a_room_without_look_alikes():
    world = World("", "AliasedRoom-v0", 0, 50, {"layout": np.arange(12).reshape(3, 4)})
    starts = []

    def noting_starts(observations, state):
        starts.append(observations.copy())
        return informed_policy(world.make(0))(observations, state)

    score = play(noting_starts, world.make_many(0), 0)
    assert score.mean_length == np.mean(2 - starts[0] // 4 + 3 - starts[0] % 4)


def test_the_informed_planner_uses_its_past_in_a_noisy_maze():
    world = World("", "NoisyMaze-10x10-v0", 0, 200, {"noise": 1.0})
    policy = informed_policy(world.make(0))
    forgetful = play(lambda observations, _: policy(observations, None), world.make_many(0), 0)
    assert informed_score(world, 0).mean_length < 0.8 * forgetful.mean_length


def test_a_seed_that_never_arrives_makes_the_median_a_bound_only_if_it_could_move_it():
    def curve(*lengths):
        return [Point(10 * n, n, 0, length, 1) for n, length in enumerate(lengths, start=1)]

    early, late, never = curve(5, 9, 9), curve(9, 5, 5), curve(9, 9, 9)
    assert arrival([early, late, never], [5] * 3) == Arrival(20, 2, 2, exact=True)
    assert arrival([early, never, never], [5] * 3) == Arrival(30, 3, 1, exact=False)


def test_coverage_takes_at_least_a_step_for_each_pair_and_may_run_out():
    steps = steps_to_cover(CoverTrial(4, 0, 20_000))
    assert 64 <= steps["curiosity"] < 2000 and 64 <= steps["random"] < 2000
    assert steps_to_cover(CoverTrial(4, 0, 63)) == {"curiosity": None, "random": None}


def test_the_command_writes_its_files_and_can_keep_the_baselines(tmp_path, monkeypatch):
    pytest.importorskip("sb3_contrib")
    planning.reproduce(tmp_path, quick=True, scheduler=None, jobs=1)
    text = (tmp_path / "planning.md").read_text()
    assert all(name in text for name in (*planning.BASELINES, *planning.WRAPPED, "Taxi", "reach the flag"))
    assert (tmp_path / "planning.png").read_bytes().startswith(b"\x89PNG")

    def curves():
        return {
            (c["world"], c["agent"]): c["points"] for c in load_results(tmp_path / "planning.json")["results"]["curves"]
        }

    before, stub = curves(), Point(1, 1.0, 0.0, 1.0, 1.0)
    monkeypatch.setattr(planning, "learning_curve", lambda trial: [stub])
    monkeypatch.setitem(planning.BASELINES, "DQN", planning.Baseline("dqn"))
    planning.reproduce(tmp_path, quick=True, scheduler=None, jobs=1, keep_baselines=True)
    kept = {agent for (world, agent), points in curves().items() if points == before[world, agent]}
    assert kept == {"PPO", "PPO, four frames", "RecurrentPPO"} and curves().keys() == before.keys()
