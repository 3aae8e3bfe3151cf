"""`tnt-gym reproduce maze`, `spaces` and `limits`, and the harness that they share."""

import time
from dataclasses import replace

import gymnasium as gym
import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tnt_gym import TNTObservationWrapper
from tnt_gym.cli import main
from tnt_gym.experiments.results import load_results, save_results
from tnt_gym.model.recording import Walk
from tnt_gym.reproduce import worlds
from tnt_gym.reproduce.limits import run as limits
from tnt_gym.reproduce.maze import run as maze
from tnt_gym.reproduce.measuring import Run, Trial, ids_kept, train_and_score
from tnt_gym.reproduce.spaces import run as spaces
from tnt_gym.reproduce.spaces.envs import compare_with_table, count_unlikely, k_means, next_by_counts
from tnt_gym.reproduce.targets import Target, publish
from tnt_gym.reproduce.walking import cpu_seconds, record


@pytest.mark.parametrize(("name", "module"), [("maze", maze), ("spaces", spaces), ("limits", limits)])
def test_the_quick_command_reports_every_target(name, module, tmp_path):
    assert main(["reproduce", name, "--quick", "--jobs", "1", "--out", str(tmp_path)]) == 0
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".md"} | (set() if name == "spaces" else {".png"})
    cases = [case for section in module.SECTIONS for case in section.cases]
    results = load_results(tmp_path / f"{name}.json")["results"]
    assert list(results) == [case.name for case in cases]
    assert all(np.isfinite(values).all() for figures in results.values() for values in figures.values())
    page = (tmp_path / f"{name}.md").read_text(encoding="utf-8")
    n_targets = sum(bool(target.wording()) for case in cases for target in case.targets)
    assert page.count("| yes |") + page.count("| **no** |") == n_targets
    assert f"`tnt-gym reproduce {name} --quick`" in page and "100 times shorter" in page


def test_the_page_judges_saved_figures_by_their_mean_or_by_every_seed(tmp_path):
    targets = [Target("gap", most=1.5), Target("nodes", 48, 48, every_seed=True), Target("kept", 99), Target("right")]
    sections = [{"title": "Rooms", "method": "", "cases": [{"name": "Room", "targets": targets}]}]
    settings = {"command": "", "hardware": "", "first_seed": 0, "shortening": 1, "sections": sections}
    figures = {"gap": [[0, 1], [0, 2.2]], "nodes": [47, 49], "kept": [98.5, 100], "right": [[90.0], [90.0]]}
    save_results(tmp_path / "page.json", settings, {"Room": figures})
    publish(tmp_path / "page.json", "Page")
    page = (tmp_path / "page.md").read_text(encoding="utf-8")
    assert "1 of 3 targets are met" in page
    assert "| Room | 2 | Points below the ceiling | ≤ 1.5 | 0.00 / 1.60 | **no** |" in page
    assert "| 48 on every seed | 48 (47 to 49) | **no** |" in page
    assert "| ≥ 99 | 99.2 (98.5 to 100.0) | yes |" in page
    assert "| Right state, % |  | 90.0 |  |" in page


@pytest.mark.parametrize("online", [True, False])
def test_a_small_maze_scores_near_its_ceiling_and_a_starved_model_does_not(online):
    trial = Trial("maze", 10_000, {"size": 5}, online, noises=(1 / 6, 1.0), more_steps=2000)
    figures = train_and_score(trial)
    assert (np.abs(figures["gap"]) < 2).all() and figures["ceiling"][1] < 85 < figures["ceiling"][0]
    assert figures["uncovered"] == 0 and figures["kept"] > 90 and figures["relabelled"] < 5
    starved = train_and_score(replace(trial, steps=20))
    assert (starved["gap"] > 30).all() and starved["uncovered"] > 5 and starved["relabelled"] > 30


def test_the_labels_that_are_scored_are_those_of_a_frozen_wrapper():
    run = Run(Trial("distorted maze", 2000, {"matrix": [[2, 0], [1, 1]], "offset": 5.0}))
    labels = record(TNTObservationWrapper(run.world.env(), run.model, learn=False), 500, seed=3).observations
    assert_array_equal(run.model.filter(*run.world.seen(record(run.world.source, 500, seed=3))), labels)


@pytest.mark.parametrize(
    "world",
    [
        lambda: worlds.ring(0, 5),
        lambda: worlds.random_graph(0, 5, 3),
        lambda: worlds.World(worlds.ToyText("FrozenLake-v1", 0.15)),
    ],
)
def test_a_world_moves_and_looks_as_its_true_model_says(world):
    source = world().source
    walk, true = source.walk(10_000, 0), source.true_model()
    chances, going_on = np.stack([matrix.toarray() for matrix in true.transitions]), ~walk.episode_starts[1:]
    counts = np.zeros_like(chances)
    np.add.at(counts, (walk.actions[:-1][going_on], walk.states[:-1][going_on], walk.states[1:][going_on]), 1)
    tries = counts.sum(axis=2).astype(int)
    assert count_unlikely(counts[tries > 0] / tries[tries > 0, None], chances[tries > 0], tries[tries > 0]) == 0
    assert walk.episode_starts[1:][true.goals[walk.states[:-1]]].all()
    if true.centres is None:
        assert np.mean(walk.observations != walk.states) == pytest.approx(0.15 * 15 / 16, abs=0.015)
    else:
        assert_allclose((walk.observations - true.centres[walk.states]).std(axis=0), 1 / 3, rtol=0.03)


def test_an_uneven_maze_keeps_its_cells_and_scales_its_noise():
    world = worlds.uneven_maze(0, (0.5, 2.0))
    walk = world.source.walk(5000, 0)
    residuals = world.seen(walk)[0] - worlds.maze(0).source.true_model().centres[walk.states]
    assert_allclose(np.sqrt(np.mean(residuals**2, axis=0)), (1 / 6, 2 / 3), rtol=0.04)


def test_frozen_lake_gets_its_own_table():
    figures = compare_with_table(Trial("toy text", 10_000, {"env_id": "FrozenLake-v1", "noise": 0.0}))
    assert figures.pop("smoothing") < 1  # its one pseudo-count
    assert figures == {"nodes": 16, "uncovered": 0, "spare": 0, "unlikely": 0}


def test_sampling_error_shrinks_with_the_tries_and_a_certain_move_has_none():
    learned, true = np.array([[0.6, 0.4], [0.999, 0.001]]), np.array([[0.5, 0.5], [1.0, 0.0]])
    assert count_unlikely(learned, true, np.array([50, 50])) == 2
    assert count_unlikely(learned, true, np.array([5000, 50])) == 4


def test_an_id_that_is_renamed_or_gone_is_not_kept():
    assert ids_kept(np.array([3, 4, 5, 6, -1]), np.array([3, 9, -1, 6, 7])) == 50


@given(st.integers(1, 12), st.integers(0, 1000))
def test_k_means_ends_with_each_centre_at_the_mean_of_its_points(k, seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(100, 2))
    centres = k_means(points, k, rng)
    labels = np.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1)
    assert_allclose(centres, [points[labels == label].mean(axis=0) for label in range(k)])


def test_the_baseline_counts_within_episodes_and_falls_back_on_other_actions():
    walk = Walk(None, np.array([0, 0, 0, 1, 0]), np.array([1, 0, 1, 0, 0], bool), np.array([0, 2, 0, 1, 0]))
    assert_allclose(next_by_counts(np.array([[0.0], [10.0], [30.0]]), walk, 2)[..., 0], [[20, 0, 30], [20, 0, 30]])


def test_a_recording_keeps_the_last_observation_of_each_episode():
    walk = record(gym.make("NoisyMaze-5x5-v0", goal=None, max_steps=3), 9, seed=0)
    assert np.flatnonzero(walk.episode_starts).tolist() == [0, 4, 8]


def test_compiling_is_not_counted_as_cpu_time(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "process_time", lambda: now[0])

    def job():
        now[0] += 1
        with numba.core.compiler_lock.global_compiler_lock:
            now[0] += 10
            with numba.core.compiler_lock.global_compiler_lock:
                now[0] += 100
            now[0] += 1000
        now[0] += 2

    assert cpu_seconds(job) == 3
