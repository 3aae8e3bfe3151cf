"""A written file holds the same process, for `POMDP.read` and for readers that skip its comments."""

import re

import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose
from reference.cassandra import best_return, distribution, emissions, joint, random_file
from scipy.sparse import eye_array

import tnt_gym
from tnt_gym import POMDP
from tnt_gym.envs.true_model import TrueModel
from tnt_gym.model.dynamics import Outcomes
from tnt_gym.model.emissions import Categorical, Gaussian, NoisySymbols

AWKWARD = [
    "left",
    "a b",
    "a_b",
    "7",
    "*",
    "",
    "uniform",
    "T",
    "x#y",
    "x:y",
    "é",
    "left-end",
    "opening",
    "start",
    "a\nb",
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.pomdp"


def random_model(rng):
    n, k, z = rng.integers(1, 5), rng.integers(1, 3), rng.integers(1, 4)
    start, outcomes, ending = distribution(rng, n), [], rng.choice([0, 0.3])
    for _ in range(k):
        cases = []
        for state in range(n):
            if rng.random() < ending:
                cases += [(state, target, rng.choice([1.0, 2.0]), True, p) for target, p in enumerate(start)]
                continue
            for p in distribution(rng, rng.integers(1, 5)):
                cases.append((state, rng.integers(n), rng.choice([0, -1.5, 1e-7, 3]), rng.random() < ending, p))
        outcomes.append(Outcomes(*map(np.array, zip(*cases, strict=True))))
    matrices = np.array([[distribution(rng, z) for _ in range(n)] for _ in range(k + 1)])
    form, space = rng.integers(5), spaces.Discrete(z)
    if form == 0:
        matrices[-1] = matrices[-1, 0]
    elif form == 1:
        matrices, space = np.pad(matrices, ((0, 0), (0, 0), (0, 1))), spaces.Discrete(z + 1)
        matrices[-1] = np.eye(z + 1)[-1]
    blocks, count = {"categorical": Categorical(matrices[:1] if form == 2 else matrices)}, space.n
    if form == 3:
        space, count = spaces.MultiDiscrete([2, z]), 2 * z
        errors = rng.choice([0, 0.2], 2) * [1, z > 1]
        blocks = {"symbols": NoisySymbols(rng.integers([2, z], size=(n, 2)), [2, z], errors)}
    counts = {"states": n, "actions": k, "observations": count}
    return POMDP(
        space,
        spaces.Discrete(k),
        outcomes=outcomes,
        start=start,
        emissions=blocks,
        discount=rng.choice([None, 0.9, 1]),
        leap=rng.choice([0, 0, 0.01]),
        exact_outcomes=rng.random() < 0.8,
        names={kind: rng.permutation(AWKWARD)[:size] for kind, size in counts.items() if rng.random() < 0.5},
    )


def still(n, **changes):
    """A model in which nothing happens."""
    states = np.arange(n)
    given = {
        "observation_space": spaces.Discrete(1),
        "action_space": None,
        "outcomes": [Outcomes(states, states, np.zeros(n), np.zeros(n, bool), np.ones(n))],
        "start": np.full(n, 1 / n),
        "emissions": {"categorical": Categorical(np.ones((n, 1)))},
    }
    return POMDP(**given | changes)


def assert_same(found, model):
    assert joint(found) == pytest.approx(joint(model), rel=1e-9)
    assert_allclose(found.start, model.start)
    for code in range(model.actions.n):
        assert_allclose(emissions(found, code), emissions(model, code))
    assert_allclose(emissions(found, -1)[model.start > 0], emissions(model, -1)[model.start > 0])
    assert (found.discount, found.exact_outcomes, found.names) == (model.discount, model.exact_outcomes, model.names)


def without_comments(path):
    path.write_text(re.sub("#.*", "", path.read_text()))
    return POMDP.read(path)


def test_random_models_come_back_and_keep_their_value_for_other_readers(path):
    for seed in range(100):
        model = random_model(np.random.default_rng(seed))
        model.write(path)
        assert_same(POMDP.read(path), model)
        delay = "adds one step" in path.read_text()
        assert delay == (np.ptp(emissions(model, -1)[model.start > 0], axis=0).max() > 1e-9)
        value = best_return(without_comments(path), 3 + delay, 0.9)
        assert value == pytest.approx(0.9**delay * best_return(model, 3, 0.9))


def test_a_model_from_a_file_needs_no_extra_state_or_symbol(path):
    for seed in range(40):
        text, start, moves, _, _, resets = random_file(np.random.default_rng(seed))
        path.write_text(text, encoding="utf-8")
        model = POMDP.read(path)
        model.write(path)
        assert_same(POMDP.read(path), model)
        bare = without_comments(path)
        assert bare.observation_space == model.observation_space
        if np.allclose(moves[resets], start):  # or else later entries have made a reset lead elsewhere
            assert bare.n_states == model.n_states
            assert_allclose(bare.endings, model.endings)


def test_a_true_model_ends_in_an_absorbing_copy_of_its_goal(path):
    moves = np.array([[0.5, 0.5, 0], [0, 0.25, 0.75], [0, 0, 0]])
    model = TrueModel([moves], np.array([1.0, 0, 0]), np.array([False, False, True]), emissions=np.eye(3))
    model.write(path)
    assert_same(POMDP.read(path), model)
    bare = without_comments(path)
    assert_allclose(bare.transitions().toarray()[[1, 3]], [[0, 0.25, 0, 0.75], [0, 0, 0, 1]])
    assert_allclose(bare.rewards, [[0, 0.75, 0, 0]])


def test_names_become_words_that_any_reader_takes(path):
    still(len(AWKWARD), names={"states": AWKWARD}).write(path)
    assert POMDP.read(path).names == {"states": tuple(AWKWARD)}
    words = without_comments(path).names["states"]
    assert all(re.fullmatch("[A-Za-z][A-Za-z0-9_-]*", word) for word in words)
    assert [name for name, word in zip(AWKWARD, words, strict=True) if name == word] == [
        "left",
        "a_b",
        "left-end",
        "opening",
    ]


def test_numbers_have_a_point_and_no_exponent(path):
    still(1, outcomes=[Outcomes([0], [0], [-1e-7], [False], [1])], discount=1).write(path)
    assert {"1.0", "-0.0000001"} <= set(path.read_text().split())


def test_leaps_take_a_line_for_each_state_and_not_for_each_pair(path):
    model = still(60, leap=0.1)
    model.write(path)
    assert path.read_text().count("T:") == 120
    assert_same(POMDP.read(path), model)


def test_a_large_alphabet_keeps_its_symbols(path):
    space = spaces.Discrete(2000, start=5)
    sizes = still(1, observation_space=space, emissions={"categorical": Categorical(eye_array(1, 2000))})
    sizes = sizes.observations.symbol_sizes
    digits = np.column_stack(np.unravel_index([3, 1999], sizes))
    still(2, observation_space=space, emissions={"symbols": NoisySymbols(digits, sizes, [0, 0])}).write(path)
    assert_allclose(emissions(POMDP.read(path), 0), np.eye(2000)[[3, 1999]])


def test_a_note_allows_a_new_layout_or_discount_but_no_other_change(path):
    still(2, discount=0.5, exact_outcomes=False).write(path)
    text = path.read_text()
    path.write_text(text.replace("discount: 0.5", "discount: 0.75").replace(" : ", ":") + "# mine", newline="\r\n")
    assert_same(POMDP.read(path), still(2, discount=0.75, exact_outcomes=False))
    path.write_text(text + "R: * : * : * : * 1")
    with pytest.raises(ValueError, match=r"line 1: the file has changed .* Delete the note"):
        POMDP.read(path)


@pytest.mark.parametrize(
    ("n", "changes", "cause"),
    [
        (
            1,
            {"observation_space": spaces.Box(0, 1, (1,)), "emissions": {"gaussian": Gaussian([[0.0]], [[1.0]])}},
            "numbers",
        ),
        (4000, {"leap": 0.1}, "leaps between 4,000 states would take 16,000,000 entries"),
        (
            1,
            {
                "observation_space": spaces.MultiBinary(20),
                "emissions": {"symbols": NoisySymbols([[0] * 20], [2] * 20, [0.1] * 20)},
            },
            "1,048,576 observations",
        ),
    ],
)
def test_a_refusal_names_the_cause_and_keeps_the_old_file(path, n, changes, cause):
    path.write_text("old")
    with pytest.raises(ValueError, match=cause):
        still(n, **changes).write(path)
    assert [each.read_text() for each in path.parent.iterdir()] == ["old"]


def test_names_are_frozen_and_saved():
    model = still(2, names={"states": ["a", "b"], "actions": ["wait"]})
    assert tnt_gym.from_bytes(model.to_bytes()).names == {"states": ("a", "b"), "actions": ("wait",)}
    with pytest.raises(TypeError):
        model.names["observations"] = ("x",)


@pytest.mark.parametrize(
    "names", [["a", "b"], {"nodes": ["a", "b"]}, *({"states": each} for each in ("ab", ["a"], ["a", "a"], [0, 1], 2))]
)
def test_bad_names_are_refused(names):
    with pytest.raises(ValueError, match="names"):
        still(2, names=names)
