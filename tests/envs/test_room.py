import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tnt_gym.envs import random_room


def rows_of(layout):
    env = gym.make("AliasedRoom-v0", layout=layout)
    return env.symbols.reshape(env.layout.height, -1).tolist()


def test_the_default_room_is_reliable_and_shows_its_symbols():
    env = gym.make("AliasedRoom-v0", goal=None)
    assert env.observation_space == gym.spaces.Discrete(4)
    assert env.metadata["n_states"] == 48
    assert env.reset(seed=0, options={"state": 0})[0] == 1
    assert [env.step(3)[0] for _ in range(8)] == [2, 3, 0, 3, 1, 1, 1, 1]
    assert [env.step(1)[0] for _ in range(6)] == [1, 0, 2, 0, 0, 0]


def test_the_uniform_room_has_a_symbol_for_each_corner_each_wall_and_the_inside():
    assert rows_of("uniform") == [[0, *[1] * 6, 2], *[[3, *[4] * 6, 5]] * 4, [6, *[7] * 6, 8]]


def test_every_way_to_give_the_rows(tmp_path):
    path = tmp_path / "room.txt"
    path.write_bytes(b"\xef\xbb\xbf\r\n012 \r\n210\r\n\r\n")
    rows = [[0, 1, 2], [2, 1, 0]]
    for layout in (["012", "210"], ["abc", "cba"], rows, np.array(rows, np.uint8), path, str(path)):
        assert rows_of(layout) == rows


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        *((f"0{mark}10{mark}2\n2{mark}1{mark}11", [[0, 10, 2], [2, 1, 11]]) for mark in (*" ,;\t", ", ", " ; ", ",\t")),
        ("   0 10  2 \n\t 2  1 11", [[0, 10, 2], [2, 1, 11]]),
        ("0,1,\n2,3", [[0, 1], [2, 3]]),
        (";;;\n;0;1;\n;2;3;\n;;;\n", [[0, 1], [2, 3]]),
        ("\t0\t1\t\n\t2\t3\t", [[0, 1], [2, 3]]),
        ('"0", "1"\n"2","3"\n"",""', [[0, 1], [2, 3]]),
        ('"01",\n"23",', [[0, 1], [2, 3]]),
        ("\t01\n23\t", [[0, 1], [2, 3]]),
        ("b a 7\nc a b", [[2, 1, 0], [3, 1, 2]]),
        ("red,blue\nblue,green", [[2, 0], [0, 1]]),
    ],
)
def test_symbols_may_be_separated(tmp_path, text, rows):
    (tmp_path / "room.csv").write_text(text)
    assert rows_of(tmp_path / "room.csv") == rows


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "line 1 is empty"),
        ("0,1\n,\n2,3", "line 2 is empty"),
        ("\n0,,1\n2,,3", "line 2, cell 2: it is empty"),
        ("\t0\t1\n2\t3\t", "line 1, cell 1: it is empty"),
        ("0,1,2\n210", "line 2: ragged"),
        ("1,5;2,5", "one kind of separator.*'1,5'"),
        ("0,1\n2 3", "line 2.*one kind of separator"),
        ("0,1.0", "line 1, cell 2.*'1.0'"),
        ("012 210", "'012' may be one symbol or several"),
        ("left,right\n0,1", "line 1: 'left'.*heading"),
        ("0,1\n2,NA", "line 2: 'NA'"),
        ("0,4194304", "at most 4194303"),
        ("0," * 2049, "2048"),
        ("0\n" * 2049, "line 2049.*2048"),
        ("0" * 200_000, "line 1"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unclear_file_gets_its_line_and_the_cause(tmp_path, text, cause):
    (tmp_path / "room.csv").write_text(text)
    with pytest.raises(ValueError, match=rf"room\.csv, .*{cause}"):
        rows_of(tmp_path / "room.csv")


def test_a_random_room_follows_its_seed():
    rows = random_room(12, 6, seed=3)
    assert (rows.shape, set(rows.flat)) == ((12, 12), set(range(6)))
    assert_array_equal(rows, random_room(12, 6, seed=3))
    assert (rows != random_room(12, 6, seed=4)).any()


def test_noise_is_the_chance_of_any_symbol():
    env = gym.make("AliasedRoom-v0", layout=["01", "23"], noise=0.4, goal=None)
    walk, expected = env.walk(100_000, seed=0), 0.1 + 0.6 * np.eye(4)
    counts = np.zeros((4, 4))
    np.add.at(counts, (walk.states, walk.observations), 1)
    assert_allclose(counts / counts.sum(axis=1, keepdims=True), expected, atol=0.01)
    assert_allclose(env.true_model().emissions, expected)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"layout": ["012", "01"]}, "row 1: ragged"),
        ({"layout": [[0, 1], [0]]}, "ragged"),
        ({"layout": ["0#1"]}, "digit or letter"),
        ({"layout": [[0, -1]]}, "whole numbers"),
        ({"layout": [[0.5, 1]]}, "whole numbers"),
        ({"layout": [[], []]}, "whole numbers"),
        ({"layout": []}, "four-symbol"),
        ({"layout": "unifrom"}, "unifrom.*four-symbol"),
        ({"layout": ["0" * 2049]}, "2048"),
        ({"noise": 1.5}, "noise"),
    ],
)
def test_bad_settings_are_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        gym.make("AliasedRoom-v0", **settings)
