from textwrap import indent

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tnt_gym.envs import move_walls, parse_maze, random_maze, read_maze
from tnt_gym.envs.maze_files import MAX_BYTES
from tnt_gym.rendering.scene import Scene

THIN = """\
o---o---o---o
| S |       |
o   o   o---o
|       |   |
o---o   o---o
  G     |
o---o---o---o
"""
BLOCKS = """\
type octile
height 3
width 4
map
.G@.
ST@W
..O.
"""
sizes = st.tuples(st.integers(1, 12), st.integers(1, 12))


def reachable(layout, cell=0):
    seen, frontier = set(), {cell}
    while frontier:
        seen |= frontier
        frontier = set(layout.neighbours[list(frontier)].flat) - seen
    return seen


def starts_and_goals(text):
    model = gym.make("NoisyMaze-v0", layout=parse_maze(text)).true_model()
    return np.flatnonzero(model.start).tolist(), np.flatnonzero(model.goals).tolist()


@given(sizes, st.integers(0, 10**6))
def test_a_random_maze_is_connected_with_its_share_of_walls(size, seed):
    layout, (height, width) = random_maze(size, seed), size
    edges = height * (width - 1) + width * (height - 1)
    blocked_moves = (layout.neighbours == np.arange(height * width)[:, None]).sum()
    assert blocked_moves == 2 * (height + width) + 2 * min(round(0.3 * edges), (height - 1) * (width - 1))
    assert reachable(layout) == set(range(height * width))


@given(st.integers(5, 14), st.integers(0, 10**6))
def test_moving_walls_keeps_their_number_and_the_maze_whole(side, seed):
    before = random_maze(side, seed)
    after = move_walls(before, 0.1, seed)
    moved = round(0.1 * before.walls.sum())
    assert (before.walls & ~after.walls).sum() == (after.walls & ~before.walls).sum() == moved
    assert reachable(after) == set(range(side**2))


def test_walls_that_cannot_move_are_an_error():
    with pytest.raises(ValueError, match="0 of 1 walls"):
        move_walls(parse_maze("o---o---o\n|   |   |\no---o---o"), 1.0)


@given(sizes, st.integers(0, 1000))
def test_the_text_of_a_maze_reads_back(size, seed):
    layout = random_maze(size, seed)
    text = Scene(layout.blocked, layout.neighbours, [], None).text(0).replace("@", "S")
    assert_array_equal(parse_maze(text).neighbours, layout.neighbours)


def test_thin_walls_by_hand():
    assert parse_maze(THIN).neighbours.tolist() == [
        *([0, 3, 0, 0], [1, 4, 1, 2], [2, 2, 1, 2]),
        *([0, 3, 3, 4], [1, 7, 3, 4], [5, 5, 5, 5]),
        *([6, 6, 6, 7], [4, 7, 6, 7], [8, 8, 8, 8]),
    ]


def test_marks_and_their_absence():
    assert starts_and_goals(THIN) == ([0], [6])
    assert starts_and_goals(THIN.replace("S", " ")) == ([0, 1, 2, 3, 4, 7], [6])
    assert starts_and_goals(THIN.replace("G", " ")) == ([0], [7])
    assert starts_and_goals(THIN.replace("S", "G")) == ([1, 2, 3, 4, 7], [0, 6])
    assert starts_and_goals(THIN.replace("|       |   |", "|       | S |")) == ([0], [6])


def test_blocks_by_hand():
    assert reachable(parse_maze(BLOCKS)) == {0, 1, 4, 8, 9}
    assert starts_and_goals(BLOCKS) == ([0, 1, 4, 8], [9])
    env = gym.make("NoisyMaze-v0", layout=parse_maze(BLOCKS), goal=None)
    assert env.metadata["n_states"] == 5
    assert set(env.walk(500, seed=0).states) == {0, 1, 4, 8, 9}


@pytest.mark.parametrize("text", [THIN, THIN.replace("o", "+"), BLOCKS])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text,
        lambda text: "\n  \n" + text + "\n\n \n",
        lambda text: text.replace("\n", "      \n"),
        str.rstrip,
        lambda text: indent(text, "    "),
        lambda text: indent(text, "\t"),
        lambda text: indent(text, "  ").lstrip(),
        lambda text: " " + text,
    ],
)
def test_how_a_file_was_saved_changes_nothing(tmp_path, text, save):
    (tmp_path / "a.map").write_bytes(save(text).encode())
    read, plain = read_maze(tmp_path / "a.map"), parse_maze(text)
    assert_array_equal(read.neighbours, plain.neighbours)
    assert (read.starts, read.goals) == (plain.starts, plain.goals)


def test_an_open_border_is_no_indentation():
    layout = parse_maze(indent("o---o---o\n    | G\no   o   o\n\no---o---o", "    "))
    assert layout.goals == (1,) and layout.walls.tolist() == [True, False, False, False]


def test_a_row_with_no_walls_may_be_trimmed_to_nothing():
    assert reachable(parse_maze("o---o---o\n\no---o---o")) == {0, 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: .*empty"),
        ("\n\nhello\n", "line 3: unknown format"),
        ("\n" + THIN.replace("o   o   o---o", "o   o   o"), "line 4: ragged"),
        (THIN.replace("|       |   |", "|       |   |   |"), "line 4: ragged"),
        (THIN.replace("|       |   |", "|      |   |"), "line 4: .*column 6"),
        (indent(BLOCKS.replace("ST@W", "ST#W"), "  "), "line 6: '#' at column 5"),
        (indent(THIN, "  ").replace("  |       |   |", "|       |   |"), "line 4: not indented as line 3"),
        (THIN.replace("S", "X"), "line 2: .*X"),
        (THIN.replace("o   o   o---o", "o   o - o---o"), "line 3: .*column 6"),
        ("\n".join(THIN.splitlines()[:4]), "line 4: .*cut short"),
        ("o---o---o\n|   |   |\no---o---o", "line 2: no possible start"),
        (THIN.replace("S", " ").replace("|       |   |", "|       | S |"), "line 4: no possible start"),
        ("o" + "---o" * 2049, "line 1: .*2048"),
        ("o---o\n" + "|   |\no   o\n" * 2049, "2048"),
        (BLOCKS.replace("ST@W", "ST@"), "line 6: ragged"),
        (BLOCKS.replace("ST@W", "ST#W"), "line 6: '#' at column 3"),
        (BLOCKS.replace("height 3", "height 4"), "line 8: 3 rows"),
        (BLOCKS.replace("height 3", "height 2"), "line 7: 3 rows"),
        (BLOCKS.replace("width 4", "width four"), "line 3: .*width W"),
        (BLOCKS.replace("width 4", "width 99999999"), "line 3: .*2048"),
        ("type octile\nheight 1\nwidth 2\nmap\n@@", "line 5: no cell"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_gets_its_line_and_the_cause(tmp_path, text, message):
    (tmp_path / "bad.map").write_text(text)
    with pytest.raises(ValueError, match=rf"bad\.map, .*{message}"):
        gym.make("NoisyMaze-v0", layout=tmp_path / "bad.map")


def test_files_that_cannot_be_read(tmp_path):
    with pytest.raises(ValueError, match="No such file"):
        read_maze(tmp_path / "a.map")
    (tmp_path / "a.map").write_text(THIN, "utf-16")
    with pytest.raises(ValueError, match="UTF-8"):
        read_maze(tmp_path / "a.map")
    with (tmp_path / "a.map").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(ValueError, match="too large"):
        read_maze(tmp_path / "a.map")


@given(st.sampled_from([THIN, BLOCKS]), st.integers(0, 90), st.integers(0, 5), st.text("o+-| SG.@\n3é", max_size=5))
def test_a_damaged_file_is_refused_or_gives_a_sound_maze(text, place, cut, insert):
    try:
        layout = parse_maze(text[:place] + insert + text[place + cut :])
    except ValueError as error:
        assert ", line " in str(error)
    else:
        assert 0 <= layout.neighbours.min() <= layout.neighbours.max() < layout.n_cells
