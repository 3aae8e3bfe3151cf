import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from tnt_gym import Recording, load
from tnt_gym.cli import main
from tnt_gym.experiments.walks import record_walk
from tnt_gym.reproduce.recordings.offline import write_dataset

ROOMS = np.array(["=1+1", "hall, east", "-"])


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_log(name, levels, seed=0):
    """Two sensors take turns, so their rows interleave."""
    rng = np.random.default_rng(seed)
    states = np.repeat(rng.choice(levels, (30, 2)), 20, axis=0).ravel()
    current = np.where(rng.random(1200) < 0.02, np.nan, 3 * states + 0.2 * rng.normal(size=1200))
    pd.DataFrame({"unit": ["a", "b"] * 600, "@ $I_$": current, "room": ROOMS[states]}).to_csv(name, index=False)
    return states


def test_a_log_is_learned_and_labelled_and_its_map_labels_another(tmp_path, capsys):
    states = write_log("log.csv", [0, 1, 2])
    arguments = ["fit", "log.csv", "--observations", "1", "ROOM", "--episode", "unit", "--groups", "3", "--out", "."]
    assert main(arguments) == 0
    text = capsys.readouterr().out
    assert "1,200 steps in 2 episodes" in text and "The map is adequate" in text
    rows, model = pd.read_csv("states.csv"), load("model.npz")
    assert list(rows) == ["node", "confidence", "surprise", "group"]
    assert_array_equal(rows.group, states)
    recording = Recording.from_table("log.csv", model=model)
    assert_array_equal(rows.node[recording.rows], model.smooth(recording))
    beliefs = model.beliefs(recording, hindsight=True).toarray()
    assert_allclose(rows.confidence[recording.rows], beliefs.max(axis=1), atol=1e-4)
    assert_allclose(rows.surprise.mean(), -model.score(recording), atol=1e-4)
    nodes = pd.read_csv("nodes.csv").sort_values("group").drop_duplicates("group")
    assert list(nodes) == ["node", "group", "steps", "'@ $I_$", "room"]
    assert nodes.room.tolist() == ["'=1+1", "hall, east", "'-"]
    assert_allclose(nodes.iloc[:, 3], [0, 3, 6], atol=0.1)
    with Image.open("states.png") as picture:
        assert picture.width > 1000

    before, later = (tmp_path / "states.csv").read_bytes(), write_log("new.csv", [0, 1], seed=1)
    assert main(["fit", "new.csv", "--model", "model.npz", "--groups", "3", "--out", "."]) == 0
    assert "On 1,200 held-out steps, scored by the map" in capsys.readouterr().out
    assert_array_equal(pd.read_csv("states-2.csv").group, later)
    assert (tmp_path / "states.csv").read_bytes() == before
    assert sorted(path.name for path in tmp_path.glob("*-2.*")) == ["nodes-2.csv", "states-2.csv", "states-2.png"]


def test_a_minari_dataset(tmp_path):
    pytest.importorskip("minari")
    write_dataset(walk := record_walk(gym.make("Blackjack-v1"), 40, 0), tmp_path / "cards-v0")
    assert main(["fit", "cards-v0"]) == 0
    assert len(pd.read_csv("tnt-output/states.csv")) == len(walk.observations)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("states.csv", "name the columns of the observations. states.csv has: x, y"),
        ("states.csv --observations y", "states.csv, line 3: column 'y' has 'oops'"),
        ("states.csv --observations x x", "named twice"),
        ("states.csv --observations x --out . --force", "would replace states.csv itself"),
        ("states.csv --model states.csv", "not a file that this tnt-gym can open"),
        ("absent.csv --observations x", "No such file"),
        (". --observations x", "a Minari dataset takes no --observations"),
    ],
)
def test_a_fault_is_named_and_nothing_is_written(arguments, message, tmp_path, capsys):
    (tmp_path / "states.csv").write_text("x,y\n1,2\n3,oops\n4,5\n")
    assert main(["fit", *arguments.split()]) == 1
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.rglob("*.*")] == ["states.csv"]
