"""`POMDP.read` gives what a file says, or the line and the cause of its fault."""

import re
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference.cassandra import emissions, random_file

from tnt_gym import POMDP

HEAD = "states: a b c\nactions: go\nobservations: x y\n"
STILL = "T: * identity\nO: * uniform\n"
LARGE = "states: 12000\nactions: 5\nobservations: 4\nO: * uniform\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "file.pomdp").write_bytes(text.encode() if isinstance(text, str) else text)
        return POMDP.read(tmp_path / "file.pomdp")

    return read


@pytest.fixture
def peak():
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()


def test_random_files_agree_with_dense_tables(read):
    for seed in range(200):
        text, start, moves, seen, rewards, resets = random_file(np.random.default_rng(seed))
        model = read(text)
        assert_allclose(model.start, start)
        assert_allclose(model.endings, resets)
        assert_allclose(emissions(model, -1), np.eye(seen.shape[2] + 1)[[-1] * len(start)])
        means = np.einsum("ato,asto->ast", seen, rewards)
        for code in range(len(moves)):
            each = model.outcomes(code)
            assert_allclose(model.transitions(code).toarray(), moves[code])
            assert_allclose(emissions(model, code)[:, :-1], seen[code])
            assert_allclose(each.rewards, means[code, each.states, each.next_states], atol=1e-12)
        possible = np.ma.array(rewards, mask=moves[..., None] * seen[:, None] == 0)
        assert model.exact_outcomes == (possible.max(axis=3) == possible.min(axis=3)).all()


def test_a_file_of_costs_with_names(read):
    model = read("values:cost\n" + HEAD + STILL + "T:go:c reset\nO:go:b .25 +75e-2\nR:*:*:*:*1\nR:go:b:b 8 - 4")
    assert model.names == {"states": ("a", "b", "c"), "actions": ("go",), "observations": ("x", "y", "start")}
    assert (model.discount, model.exact_outcomes) == (None, False)
    assert_allclose(model.rewards, [[-1, 1, -1]])
    assert_allclose(model.endings, [[0, 0, 1]])


@pytest.mark.parametrize(
    ("line", "weights"),
    [
        ("", [1, 1, 1]),
        ("start: uniform", [1, 1, 1]),
        ("start: b", [0, 1, 0]),
        ("start: 2", [0, 0, 1]),
        ("start: a c", [1, 0, 1]),
        ("start: 0 1 0", [0, 1, 0]),
        ("start:\n0.25\n0.25 0.5", [1, 1, 2]),
        ("start include: 0 1 2", [1, 1, 1]),
        ("start\ninclude : a 2 a", [1, 0, 1]),
        ("start include: *", [1, 1, 1]),
        ("start exclude: a", [0, 1, 1]),
    ],
)
def test_every_form_of_start(read, line, weights):
    for text in (f"{HEAD}{line}\n{STILL}", f"{line}\n{HEAD}{STILL}"):
        assert_allclose(read(text).start, np.divide(weights, sum(weights)))


@pytest.mark.parametrize("start", ["0", "1", "1.0", "only", "uniform"])
def test_the_start_of_one_state(read, start):
    assert read(f"states: only actions: 1 observations: 1 start: {start} {STILL}").start.tolist() == [1]


def test_a_name_comes_before_an_index(read):
    assert read(f"states: 1 2 3 actions: 1 observations: 1 start: 1 {STILL}").start.tolist() == [1, 0, 0]


@pytest.mark.parametrize("ending", [b"\r\n", b"\r", b" # caf\xe9\n"])
def test_line_endings_a_byte_order_mark_and_the_bytes_of_comments_change_nothing(read, ending):
    text = "discount: 1 # none\n" + HEAD + STILL
    assert read(b"\xef\xbb\xbf" + text.encode().replace(b"\n", ending)).to_bytes() == read(text).to_bytes()


@pytest.mark.parametrize("row", ["0.33 0.33 0.33", "0.666 0.333 0", "0.3334 0.3334 0.3334", "0.500001 0.50002 0"])
def test_a_row_that_is_rounded_is_scaled(read, row):
    model, weights = read(f"{HEAD}start: {row}\n{STILL}T: go : a {row}"), np.array(row.split(), float)
    assert_allclose([model.start, model.transitions().toarray()[0]], [weights / weights.sum()] * 2)


@pytest.mark.parametrize("row", ["0.3 0.3 0.3", "0.85 0.14 0", "0.3333 0.3333 0.3323", "0.5 0.5 0.02", "0 0 0"])
def test_a_row_that_is_off_by_more_is_refused(read, row):
    with pytest.raises(ValueError, match="line 8: T for action 'go' and state 'b' sums to"):
        read(f"{HEAD}{STILL}T: go\n1 0 0\n{row}\n0 0 1")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: the file ends before any T, O or R"),
        ("\nTiger\n" + HEAD, "line 2: expected a keyword and a colon, not 'Tiger'"),
        (HEAD + "horizon: 3", "line 4: unknown keyword 'horizon'"),
        (HEAD + "discount: 1.5", "line 4: expected a number from 0 to 1, not '1.5'"),
        (HEAD + "discount: 0,95", "line 4: .* not '0,95'"),
        (HEAD + "values: gain", "line 4: values must be reward or cost, not 'gain'"),
        (HEAD + "states: 3", "line 4: states are declared twice"),
        ("states: a b a", "line 1: 'a' cannot name one of the states"),
        ("states: 0", "line 1: there must be from 1 to 1,000,000 states, not 0"),
        ("states: 2.5", "line 1: .* states, not 2.5"),
        ("states: 99999999999999999999", "line 1: there must be from 1 to 1,000,000 states"),
        ("states: 1000000\nactions: 1000", "line 2: .* the limit is 10,000,000"),
        ("states: 2\nactions: 2\n" + STILL, "line 3: observations must be declared before"),
        (HEAD + "start: d\n" + STILL, "line 4: unknown state 'd'"),
        (HEAD + "start: 0 1\n" + STILL, "line 4: this start needs 3 numbers, and has 2"),
        (HEAD + "start:\n" + STILL, "line 4: this start needs 3 numbers, and has 0"),
        (HEAD + "start: 0.5 0.2 0\n" + STILL, "line 4: start sums to 0.7"),
        (HEAD + "start exclude: a b c\n" + STILL, "line 4: start exclude leaves no state"),
        (HEAD + "T: stay identity", "line 4: unknown action 'stay'"),
        (HEAD + "T: go : 3 uniform", "line 4: there is no state '3': the last is 2"),
        (HEAD + "T: go : a : a : 1 1", "line 4: T takes 1 to 3 fields"),
        (HEAD + "R: go 1", "line 4: R takes 2 to 4 fields"),
        (HEAD + "T: go : a : a\n" + STILL, "line 4: this T needs 1 number, and has 0"),
        (HEAD + "T: go : a 1 0 0 0", "line 4: this T needs 3 numbers, and has 4"),
        (HEAD + "T: go\n1 0 0\n-1 1 1\n0 0 1", "line 6: .* not '-1'"),
        (HEAD + "T: go identiy", "line 4: .* not 'identiy'"),
        (HEAD + "O: go identity", "line 4: identity needs as many observations as states"),
        (HEAD + "O: go : a reset", "line 4: .* not 'reset'"),
        *((f"{HEAD}R: * : * : * : * {word}", f"line 4: .* not '{word}'") for word in ("nan", "inf", "1e31", "1_0")),
        (HEAD + STILL + "T: go : b : c 1\n\n", "line 6: T for action 'go' and state 'b' sums to 2"),
        (HEAD + "T: go identity\n", "line 4: the file ends with no O for action 'go' and state 'a'"),
        (LARGE + "T: * identity\nT: 2 uniform", "line 6: T would take 144,048,000 entries"),
        (LARGE + "T: * : * reset", "line 5: T would take 720,000,000 entries"),
        (LARGE + "T: 0\n1 0", "line 5: this T needs 144000000 numbers, and has 2"),
        (
            "states: 300 actions: 1 observations: 300 T: * uniform O: * uniform\nR: * : * : * : 7 1",
            "line 2: the rewards that depend on the observation would take 27,000,000 entries",
        ),
    ],
)
def test_a_fault_is_named_with_its_line(read, peak, text, message):
    with pytest.raises(ValueError, match=f"file.pomdp, {message}"):
        read(text)
    assert peak() < 2e7


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr("tnt_gym.model.cassandra.reader.MAX_CHARACTERS", 50)
    with pytest.raises(ValueError, match="longer than the limit of 50 characters"):
        read(HEAD + STILL)


def test_dense_statements_that_are_overridden_cost_nothing(read, peak):
    lines = ["start: 3", "T: * uniform", "T: * : * : * 0", "T: * identity", "T: 1 : * reset", "T: 2 : 5 uniform"]
    lines += ["T: 3 : * : * 0", "T: 3 : * : 7 1", "R: * : * : * : * -1", "R: * : * : 7 : 0 3"]
    model = read(LARGE + "\n".join(lines))
    assert [model.transitions(code).nnz for code in range(5)] == [12000, 12000, 23999, 12000, 12000]
    assert_allclose(model.rewards[:, 0], [-1, -1, -1, 0, -1])
    assert peak() < 5e7


def test_a_mutated_file_gives_a_model_or_an_error_with_its_line(read, peak, tmp_path):
    inserts = [*":*#\n-.\0", "", "1e999", "9" * 5000, "99999", "-1", "0", "1", "²", "uniform", "reset", "identity"]
    inserts += ["T:", "R:", "start:", "start exclude:", "states:", "include"]
    rng, models, errors = np.random.default_rng(0), 0, []
    for trial in range(600):
        if trial % 20 == 0:
            text = random_file(rng)[0]
        if trial % 20 == 15:
            read(text).write(tmp_path / "written.pomdp")
            text = (tmp_path / "written.pomdp").read_text()
        pieces = re.split(r"(\s+|:)", text)
        for place in rng.integers(len(pieces), size=rng.integers(1, 3)):
            choices = inserts if rng.random() < 0.6 else pieces
            pieces[place] = pieces[place][: rng.integers(3)] + choices[rng.integers(len(choices))]
        try:
            models += read("".join(pieces[: rng.integers(len(pieces)) if trial % 7 == 0 else None])).n_states > 0
        except ValueError as error:
            errors.append(str(error).removeprefix(str(tmp_path / "file.pomdp")))
    assert [error for error in errors if not re.fullmatch(r", line \d+: .{10,300}", error)] == []
    assert min(models, len(errors)) > 20
    assert peak() < 1e8
