import re

import gymnasium as gym
import numba
import pytest
from PIL import Image

from tnt_gym import TNTObservationWrapper, load
from tnt_gym.cli import main
from tnt_gym.experiments.one_env import announcing_compilation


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


def test_a_bad_request_writes_nothing(tmp_path, capsys):
    assert main(["learn", "Nowhere-v0", "--out", str(tmp_path / "out")]) == 1
    assert "unknown env" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_only_real_compilation_is_announced(capsys):
    double = numba.njit(lambda x: 2 * x)
    for announcements in (1, 0):
        with announcing_compilation():
            double(1), double(1.0)
        assert capsys.readouterr().err.count("Compiling") == announcements
