import re
from itertools import islice
from unittest.mock import Mock

import gymnasium as gym
import pytest
from PIL import Image

from tnt_gym import TNTObservationWrapper, load
from tnt_gym.cli import learn, main
from tnt_gym.experiments import one_env


def run(capsys, *arguments):
    assert main(["learn", *map(str, arguments)]) == 0
    text = capsys.readouterr().out
    return text, [re.findall(r"[\d/.,-]+", line) for line in text.splitlines() if line.startswith("│")]


def test_a_maze_is_learned_scored_saved_and_drawn(tmp_path, capsys):
    text, rows = run(capsys, "NoisyMaze-5x5-v0", "--out", tmp_path)
    assert [row[0] for row in rows] == ["1/6", "1/3", "1/2", "1", "3/2"]
    for nearest, ours, ceiling in (map(float, row[1:]) for row in rows[1:]):
        assert nearest + 10 < ours <= ceiling + 0.5 < ours + 4
    model = load(tmp_path / "NoisyMaze-5x5-v0.npz")
    assert f"{model.n_nodes} nodes after 10,000" in text
    assert TNTObservationWrapper(gym.make("NoisyMaze-5x5-v0"), model, learn=False).reset(seed=0)[0] in model.nodes
    with Image.open(tmp_path / "NoisyMaze-5x5-v0.png") as picture:
        assert picture.width > 1000


def test_a_maze_file_is_mapped_wherever_its_start_leads(tmp_path, capsys):
    path = tmp_path / "[red]$x$.txt"
    path.write_text("o---o---o---o---o---o\n| S   G |           |\no---o---o---o---o---o\n")
    text, _ = run(capsys, "--layout", path, "--steps", 2000, "--out", tmp_path)
    assert text.startswith("[red]$x$: ") and "among 2 cells" in text
    model = load(tmp_path / "-red--x-.npz")
    assert model.prototypes[model.nodes, 0].max() < 2.5


@pytest.mark.parametrize(
    ("env_id", "first_column"),
    [("AliasedRoom-v0", ["0", "1/20", "1/10", "1/5"]), ("CartPole-v1", ["100", "200", "300", "400", "500"])],
)
def test_other_envs(tmp_path, capsys, env_id, first_column):
    _, rows = run(capsys, env_id, "--steps", 500, "--out", tmp_path)
    assert [row[0] for row in rows] == first_column
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".npz", ".png"]


def test_a_pomdp_is_scored_against_the_exact_filter_and_its_file_is_kept(tmp_path, capsys):
    gym.make("HeavenHell-v0").true_model().save(path := tmp_path / "priest.npz")
    before = path.read_bytes()
    text, rows = run(capsys, "POMDP-v0", "--env-kwargs", f"model={path}", "--steps", 3000, "--out", tmp_path, "--force")
    (ours, ceiling), (score, best) = (map(float, row[-2:]) for row in rows)
    assert "among 20 states" in text and 45 < ours < ceiling + 1 < 90 and score < best < 0
    assert path.read_bytes() == before and load(tmp_path / "POMDP-v0-priest.npz").n_nodes > 9


def test_the_env_gets_its_keywords(tmp_path, capsys):
    text, _ = run(capsys, "NoisyMaze-v0", "--env-kwargs", "size=3", "noise=0.25", "--steps", 300, "--out", tmp_path)
    assert "among 9 cells at noise 1/4" in text


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_only_force_replaces_a_different_result(tmp_path, capsys):
    def learned(steps, *options):
        return run(capsys, "FrozenLake-v1", "--steps", steps, "--out", tmp_path, *options)[0]

    learned(600)
    first = contents(tmp_path)
    assert f"Model:   {tmp_path / 'FrozenLake-v1.npz'}" in learned(600) and contents(tmp_path) == first
    text = learned(100)
    assert "FrozenLake-v1-2.npz" in text and "FrozenLake-v1-2.png" in text
    both = contents(tmp_path)
    assert len(both) == 4 and first.items() < both.items()
    learned(100, "--force")
    assert contents(tmp_path) == {name: both[f"FrozenLake-v1-2{name[-4:]}"] for name in both}


@pytest.mark.parametrize("steps", [0, 3000])
def test_ctrl_c_saves_what_was_learned_and_replaces_nothing(tmp_path, capsys, monkeypatch, steps):
    def interrupted(space, seed, actions=one_env.random_actions):
        yield from islice(actions(space, seed), steps)
        raise KeyboardInterrupt

    monkeypatch.setattr(one_env, "random_actions", interrupted)
    if not steps:
        monkeypatch.setattr(TNTObservationWrapper, "reset", Mock(side_effect=KeyboardInterrupt))
    (tmp_path / "NoisyMaze-5x5-v0.npz").write_text("old")
    assert main(["learn", "NoisyMaze-5x5-v0", "--force", "--out", str(tmp_path)]) == 130
    assert (tmp_path / "NoisyMaze-5x5-v0.npz").read_text() == "old"
    saved = tmp_path / "NoisyMaze-5x5-v0-2.npz"
    assert capsys.readouterr().out == (f"Model:   {saved} (unfinished)\n" if steps else "")
    assert 2500 < load(saved).steps_learned <= 3001 if steps else not saved.exists()


def test_ctrl_c_while_scoring_keeps_the_model(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(learn, "_scores", Mock(side_effect=KeyboardInterrupt))
    assert main(["learn", "NoisyMaze-5x5-v0", "--steps", "600", "--out", str(tmp_path)]) == 130
    assert load(capsys.readouterr().out.split("Model:")[1].strip()).n_nodes > 5


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("learn --out file", "Not a directory: 'file.NoisyMaze-20x20-v0.npz'"),
        ("learn --out . --force", "read-only: 'NoisyMaze-20x20-v0.png'"),
        ("watch --record file/a.gif", "Not a directory: 'file.a.gif'"),
        ("learn --layout large.map", "65,792 states.*65,536"),
        ("watch --layout large.map", "65,792 states.*65,536"),
    ],
)
def test_what_cannot_work_is_refused_before_a_map_is_made(tmp_path, capsys, monkeypatch, line, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(TNTObservationWrapper, "__init__", Mock(side_effect=AssertionError))
    (tmp_path / "file").touch()
    (tmp_path / "NoisyMaze-20x20-v0.png").touch(0o444)
    (tmp_path / "large.map").write_text("type octile\nheight 257\nwidth 256\nmap\n" + ("." * 256 + "\n") * 257)
    before = contents(tmp_path)
    assert main(line.split()) == 1
    assert re.search(cause, capsys.readouterr().err) and contents(tmp_path) == before


@pytest.mark.parametrize(("row", "cells"), [("| S     | G         |", 2), ("| G |               |", 4)])
def test_a_goal_out_of_reach_is_no_obstacle(tmp_path, capsys, row, cells):
    (tmp_path / "a.txt").write_text(f"o---o---o---o---o---o\n{row}\no---o---o---o---o---o\n")
    assert f"among {cells} cells" in run(capsys, "--layout", tmp_path / "a.txt", "--steps", 300, "--out", tmp_path)[0]


def test_a_bad_request_writes_nothing(tmp_path, capsys):
    assert main(["learn", "Nowhere-v0", "--out", str(tmp_path / "out")]) == 1
    assert "unknown env" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
