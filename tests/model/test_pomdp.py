"""A `POMDP` as a value: its margins, its walks, its checks and its file."""

import copy
import pickle

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from gymnasium.vector.utils import batch_space, iterate
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from space_strategies import nested_spaces, samples
from test_pomdp_inference import SENSORS, play, random_pomdp

from tnt_gym import POMDP, GrowingTNT, TNTObservationWrapper, from_bytes, load
from tnt_gym.envs import NoisyMazeEnv
from tnt_gym.envs.true_model import TrueModel
from tnt_gym.model.dynamics import Outcomes
from tnt_gym.model.emissions import Categorical, Gaussian, NoisySymbols
from tnt_gym.storage.archive import read_archive, write_archive

SWAP = Outcomes([1, 0, 0], [0, 1, 0], [2.0, 0.0, -4.0], [True, False, False], [1.0, 0.75, 0.25])
LINE = Box(-np.inf, np.inf, (1,), np.float64)
COPIES = [copy.deepcopy, lambda pomdp: pickle.loads(pickle.dumps(pomdp)), lambda pomdp: from_bytes(pomdp.to_bytes())]


def small(observation_space=None, action_space=None, **changes):
    given = {"outcomes": [SWAP], "start": [1, 0], "emissions": {"categorical": Categorical(np.eye(2))}} | changes
    return POMDP(observation_space or Discrete(2), action_space, **given)


def test_transitions_rewards_and_endings_are_margins_of_the_outcomes():
    pomdp = small()
    assert_array_equal(pomdp.outcomes().states, [0, 0, 1])
    assert_array_equal(pomdp.transitions().toarray(), [[0.25, 0.75], [1, 0]])
    assert_array_equal(pomdp.rewards, [[-1, 2]])
    assert_array_equal(pomdp.endings, [[0, 1]])
    assert (pomdp.n_states, pomdp.discount, pomdp.leap, list(pomdp.ids)) == (2, None, 0, [0, 1])


def test_actions_are_those_of_the_space():
    pomdp = small(None, Discrete(2, start=5), outcomes=[SWAP, SWAP._replace(next_states=[1, 1, 1])])
    assert_array_equal(pomdp.transitions(6).toarray(), [[0, 1], [0, 1]])
    assert set(pomdp.walk(50, 0).actions) == {5, 6}
    for action in (None, 0, 7):
        with pytest.raises(ValueError, match="action"):
            pomdp.transitions(action)


def assert_frequencies(counts, chances):
    totals = counts.sum(axis=-1, keepdims=True)
    assert totals.sum() and (np.abs(counts - totals * chances) <= 4.5 * np.sqrt(totals * chances)).all()


@pytest.mark.parametrize("leap", [0.0, 0.2])
def test_a_walk_has_the_models_frequencies(leap):
    pomdp = random_pomdp(0, "by action", 4, leap=leap)
    seen, actions, starts, states = pomdp.walk(200_000, 1)
    assert_frequencies(np.bincount(states[starts], minlength=4), pomdp.start)
    shown = np.zeros((3, 4, 4))
    np.add.at(shown, (np.where(starts, 2, np.roll(actions, 1)), states, seen), 1)
    assert_frequencies(shown, np.array([table.toarray() for table in pomdp.emissions["categorical"].probabilities]))
    steps, chances, t = np.zeros((2, 4, 8)), np.zeros((2, 4, 8)), np.flatnonzero(~starts[1:-1])
    np.add.at(steps, (actions[t], states[t], states[t + 1] + 4 * starts[t + 2]), 1)
    for action, each in enumerate(map(pomdp.outcomes, range(2))):
        np.add.at(chances[action], (each.states, each.next_states + 4 * each.terminated), each.probabilities)
    assert_frequencies(steps, (1 - leap) * chances + leap / 4 * (np.arange(8) < 4))


def test_a_walk_has_the_models_noise():
    pomdp = random_pomdp(0, "both", 4)
    (numbers, symbols), _, _, states = pomdp.walk(100_000, 1)
    gaussian, residuals = pomdp.emissions["gaussian"], numbers - pomdp.emissions["gaussian"].means[states]
    assert_allclose(residuals.T @ residuals / len(states), gaussian.covariance, atol=0.02 * gaussian.covariance.max())
    assert_allclose((symbols != pomdp.emissions["symbols"].symbols[states]).mean(axis=0), [0.2, 0], atol=0.005)
    assert_array_equal(pomdp.walk(100_000, 1).states, states)
    assert (pomdp.walk(100_000, 2).states != states).any()


def assert_valid(space, batch, count):
    """Noise may carry numbers past a space's bounds, as the envs' own does."""
    if isinstance(space, Box) and space.dtype.kind == "f":
        assert batch.shape == (count, *space.shape) and batch.dtype == space.dtype and np.isfinite(batch).all()
    elif hasattr(space, "spaces"):
        for key in space.keys() if isinstance(space, Dict) else range(len(space)):
            assert_valid(space[key], batch[key], count)
    else:
        assert [value in space for value in iterate(batch_space(space, count), batch)] == [True] * count


def assert_walks(observation_space, action_space):
    model = GrowingTNT(observation_space, action_space).fit(samples(observation_space, 30), samples(action_space, 30))
    walk = (pomdp := model.snapshot()).walk(20, 0)
    assert_valid(observation_space, walk.observations, 20)
    assert_valid(action_space, walk.actions, 20)
    assert np.isfinite(pomdp.score(*walk[:3]))


@pytest.mark.filterwarnings("ignore:.*Casting input")
@given(nested_spaces(), st.sampled_from([Discrete(3, start=-1), Box(-1, 1, (2,)), MultiBinary(2), Dict(a=Discrete(2))]))
def test_a_walk_in_nested_spaces_is_a_valid_recording(observation_space, action_space):
    assert_walks(observation_space, action_space)


@pytest.mark.parametrize(
    "space",
    [
        Discrete(10**6 + 7),
        Box(0, 255, (32, 32, 3), np.uint8),
        Box(0, 1, (500,)),
        MultiBinary(200),
        MultiDiscrete([3] * 40),
    ],
    ids=str,
)
def test_a_walk_in_a_large_space_is_a_valid_recording(space):
    assert_walks(space, Discrete(2))


def test_a_categorical_over_a_large_alphabet_shows_its_own_symbols():
    sensor = np.zeros((2, 5000))
    sensor[0, 4999] = sensor[1, 1234] = 1
    pomdp = small(Discrete(5000, start=-7), emissions={"categorical": Categorical(sensor)})
    walk = pomdp.walk(50, 0)
    assert_array_equal(walk.observations, np.array([4992, 1227])[walk.states])
    assert_array_equal(pomdp.filter(*walk[:3]), walk.states)


@pytest.mark.parametrize("clone", [lambda pomdp: pomdp, COPIES[-1]], ids=["own", "loaded"])
def test_it_cannot_be_changed(clone):
    pomdp = clone(random_pomdp(0, "both", 3))
    with pytest.raises(AttributeError, match="frozen"):
        pomdp.leap = 0.5
    with pytest.raises(TypeError):
        pomdp.emissions["gaussian"] = None
    gaussian, symbols = pomdp.emissions["gaussian"], pomdp.emissions["symbols"]
    arrays = [pomdp.start, pomdp.ids, pomdp.terminal, pomdp.rewards, pomdp.endings, *pomdp.outcomes(0)]
    arrays += [gaussian.means, gaussian.covariance, symbols.symbols, symbols.errors]
    arrays += [clone(small()).emissions["categorical"].probabilities[0].data]
    assert not any(array.flags.writeable for array in arrays)
    pomdp.transitions(0).data[:] = 0
    assert_allclose(pomdp.transitions(0).sum(axis=1), 1)


def test_it_keeps_its_own_copies_of_what_it_was_given():
    start, sensor, chances = np.array([1.0, 0.0]), np.eye(2), np.array(SWAP.probabilities)
    pomdp = small(
        start=start, emissions={"categorical": Categorical(sensor)}, outcomes=[SWAP._replace(probabilities=chances)]
    )
    start[:] = sensor[:] = chances[:] = 0.5
    assert pomdp.score([0, 1]) == pytest.approx(np.log(0.75) / 2)


@pytest.mark.parametrize("sensor", SENSORS)
def test_copies_and_files_are_the_same_model(sensor, tmp_path):
    pomdp = random_pomdp(0, sensor, 5, terminal=True, leap=0.1, discount=0.9, ids=[7, 2, 9, 0, 4])
    recording = play(pomdp, 50, 0, ("rewards", "terminated"))
    score, walk = pomdp.score(recording), pomdp.walk(50, 0)
    pomdp.save(tmp_path / "model")
    for twin in (load(tmp_path / "model"), *(clone(pomdp) for clone in COPIES)):
        assert type(twin) is POMDP and twin.discount == 0.9 and twin.to_bytes() == (tmp_path / "model").read_bytes()
        assert twin.score(recording) == score
        assert_array_equal(twin.smooth(recording), pomdp.smooth(recording))
        assert_array_equal(twin.walk(50, 0).states, walk.states)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"start": [0.5, 0.4]}, "start must sum to 1"),
        ({"start": [np.nan, 1]}, "start"),
        ({"start": [1.5, -0.5]}, "start"),
        ({"start": [[1, 0]]}, "start must have shape"),
        ({"start": []}, "start"),
        ({"ids": [0, -1]}, "ids"),
        ({"ids": [0.5, 1.5]}, "ids"),
        ({"ids": [0]}, "ids must have shape"),
        ({"terminal": [True]}, "terminal"),
        ({"discount": 1.1}, "discount"),
        ({"leap": 1}, "leap"),
        ({"leap": np.nan}, "leap"),
        ({"outcomes": [SWAP, SWAP]}, "1 actions, and outcomes for 2"),
        ({"outcomes": [SWAP._replace(next_states=[0, 2, 0])]}, "next_states"),
        ({"outcomes": [SWAP._replace(states=[0, 0, 0])]}, "state 0 sum to 2"),
        ({"outcomes": [SWAP._replace(probabilities=[1, 1.25, -0.25])]}, "probabilities"),
        ({"outcomes": [SWAP._replace(rewards=[0, np.inf, 0])]}, "rewards"),
        ({"outcomes": [SWAP._replace(terminated=[True])]}, "terminated"),
        ({"emissions": {}}, "emissions needs"),
        ({"emissions": {"categorical": np.eye(2)}}, "ndarray"),
        ({"emissions": {"gaussian": Categorical(np.eye(2))}}, "Categorical"),
        ({"emissions": {"categorical": Categorical(np.eye(3))}}, "shape"),
        ({"emissions": {"categorical": Categorical([np.eye(2)] * 3)}}, "1 or 2 matrices"),
        ({"emissions": {"symbols": NoisySymbols([[0], [1]], [3], [0.1])}}, "sizes"),
        ({"emissions": {"gaussian": Gaussian([[0], [1]], [[1]])}}, "means"),
        ({"observation_space": LINE}, "all symbols"),
    ],
)
def test_a_wrong_argument_is_named(changes, cause):
    with pytest.raises(ValueError, match=cause):
        small(**changes)


@pytest.mark.parametrize(
    ("kind", "arguments", "cause"),
    [
        (Gaussian, ([[0, 0]], [[1, 2], [2, 1]]), "positive definite"),
        (Gaussian, ([[0, 0]], [[1, 0.5], [0, 1]]), "symmetric"),
        (Gaussian, ([[0]], [[0]]), "positive definite"),
        (Gaussian, ([[0]], [[-1]]), "positive definite"),
        (Gaussian, ([[np.nan]], [[1]]), "means"),
        (Gaussian, ([[0]], np.eye(2)), "covariance"),
        (NoisySymbols, ([[2]], [2], [0.1]), "below"),
        (NoisySymbols, ([[0]], [2], [0.6]), "likely"),
        (Categorical, ([[0.5, 0.4]],), "sum to 1"),
        (Categorical, ([[1.5, -0.5]],), "probabilities"),
        (Categorical, ([np.eye(2), np.eye(3)],), "one shape"),
    ],
)
def test_a_wrong_block_is_named(kind, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        kind(*arguments)


def test_wrong_calls_are_named(tmp_path):
    for steps in (0, 2.5):
        with pytest.raises(ValueError, match="steps"):
            small().walk(steps)
    with pytest.raises(ValueError, match="out of range"):
        small().filter([0, 2])
    (env := NoisyMazeEnv(size=3)).true_model().save(tmp_path / "model")
    for model in (env.true_model(), tmp_path / "model"):
        with pytest.raises(ValueError, match="must be a learner"):
            TNTObservationWrapper(env, model)


@pytest.mark.parametrize("sensor", ["both", "by action"])
def test_a_file_with_wrong_contents_is_refused(sensor, tmp_path):
    (pomdp := random_pomdp(0, sensor, 3)).save(path := tmp_path / "model")
    kind, meta, arrays = read_archive(path)
    damaged = {
        f"{name} {value}": (meta | {"settings": {name: value}}, arrays)
        for name in ("leap", "discount")
        for value in (-1, "a")
    }
    for name, array in arrays.items():
        damaged[f"no {name}"] = meta, {key: value for key, value in arrays.items() if key != name}
        changes = {"deeper": array[..., None], "longer": np.append(array, array.flat[-1:])}
        if array.dtype.kind in "if":
            changes["low"] = np.full_like(array, np.nan if array.dtype.kind == "f" else -5)
        if array.dtype.kind == "i":
            changes["high"] = np.where(array == array.max(), 2**31 - 1, array)
        damaged |= {f"{name} {fault}": (meta, arrays | {name: changed}) for fault, changed in changes.items()}
    accepted = []
    for fault, contents in damaged.items():
        write_archive(path, kind, *contents)
        try:
            accepted += [fault] * (load(path).to_bytes() != pomdp.to_bytes())
        except ValueError as error:
            assert str(path) in str(error)
    assert not accepted


def test_a_true_model_is_a_pomdp_with_its_documented_fields():
    env = NoisyMazeEnv(size=4)
    true, walk = env.true_model(), env.walk(300, 0)
    assert true.transitions(2) is true.transitions[2] and len(true.transitions) == 4
    assert_allclose(true.rewards[2][~true.goals], (true.transitions[2] @ true.goals)[~true.goals])
    assert_array_equal(true.blocks["gaussian"].means, true.centres)
    for clone in COPIES:
        assert clone(true).score(*walk[:3]) == true.score(*walk[:3])
    with pytest.raises(ValueError, match="sum to 1"):
        TrueModel([np.eye(2) / 2], np.eye(2)[0], np.zeros(2, bool), emissions=np.eye(2))
