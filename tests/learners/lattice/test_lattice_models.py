"""The lattice networks as learners: recordings, streams, files and bad settings."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tnt_gym import SOM, T2HSOM, THSOM, TNT, TNTObservationWrapper, load
from tnt_gym.envs.maze import NoisyMazeEnv
from tnt_gym.experiments.scoring import accuracy, name_nodes
from tnt_gym.model.steps import SKIP, START
from tnt_gym.storage.archive import read_archive, write_archive

ENV = NoisyMazeEnv(5, max_steps=200)
SPACES = ENV.observation_space, ENV.action_space
WALK, TEST = ENV.walk(10_000, 0), ENV.walk(3000, 1)
every_network = pytest.mark.parametrize("kind", [SOM, THSOM, T2HSOM, TNT])


def trained(kind, **settings):
    return kind(*SPACES, lattice=(5, 6), **settings).fit(*WALK[:3])


def assert_same(model, other):
    assert (type(model), model.settings, model.lattice) == (type(other), other.settings, other.lattice)
    for name in ("prototypes", "weights", "spatial_ages", "temporal_ages"):
        assert_array_equal(getattr(model, name), getattr(other, name))


def score(bmus):
    return accuracy(name_nodes(bmus, TEST.states), bmus, TEST.states)


def test_actions_help_and_so_does_hindsight():
    som, tnt = trained(SOM), trained(TNT)
    assert 0.6 < score(som.filter(*TEST[:3])) < score(tnt.filter(*TEST[:3])) - 0.07
    assert score(tnt.smooth(*TEST[:3])) > score(tnt.filter(*TEST[:3]))
    thsom = trained(THSOM)
    assert score(thsom.smooth(*TEST[:3])) > score(thsom.filter(*TEST[:3])) - 0.02


@every_network
def test_a_wrapper_learns_what_fit_does(kind):
    model = kind(*SPACES, lattice=(4, 4))
    env = TNTObservationWrapper(gym.make("NoisyMaze-5x5-v0", goal=None), model=model)
    actions = np.random.default_rng(0).integers(4, size=300)
    infos = [env.reset(seed=0)[1]] + [env.step(action)[4] for action in actions]
    assert env.observation_space == Discrete(16)
    assert_same(model, kind(*SPACES, lattice=(4, 4)).fit([info["tnt"]["observation"] for info in infos], actions))


@every_network
def test_a_saved_model_goes_on_as_if_it_had_never_stopped(kind, tmp_path):
    settings = dict(youthening=1e-4, mexican_hat=0.3, spatial_cutoff=(2, 1, np.inf))
    cut = np.flatnonzero(WALK.episode_starts)[5]
    kind(*SPACES, lattice=(5, 6), **settings).fit(*(field[:cut] for field in WALK[:3])).save(tmp_path / "map")
    assert_same(load(tmp_path / "map").fit(*(field[cut:] for field in WALK[:3])), trained(kind, **settings))


@every_network
def test_filtering_is_causal_and_like_smoothing_changes_nothing(kind):
    model = trained(kind)
    assert_array_equal(model.filter(*TEST[:3])[:700], model.filter(*(field[:700] for field in TEST[:3])))
    assert model.smooth(*TEST[:3]).shape == (3000,)
    assert_same(model, trained(kind))


@every_network
def test_streams_keep_their_own_beliefs_and_can_be_copied(kind):
    model, rng = trained(kind), np.random.default_rng(0)
    together, apart = model.tracker(3), [model.tracker() for _ in range(3)]
    expected = [None] * 3
    for t in range(60):
        rows, moves = 5 * rng.random((3, 2)), rng.choice([SKIP, START, 0, 1, 2, 3] if t else [START], 3)
        for stream in np.flatnonzero(moves != SKIP):
            expected[stream] = apart[stream].step(rows[stream], moves[stream], False)
        assert_array_equal(np.transpose(together.step_all(rows, moves, False)), expected)
        assert_allclose(together.beliefs().sum(axis=1), 1, rtol=1e-5)
        assert_allclose(together.beliefs().max(axis=1), np.transpose(expected)[1], rtol=1e-5)
        together = copy.deepcopy(together) if t % 2 else pickle.loads(pickle.dumps(together))


def test_each_stream_learns_from_its_own_previous_winner():
    model = TNT(Box(0, 4, (1,)), Discrete(1), lattice=(1, 4), spatial_rate=0, initial_weight=0.5)
    tracker = model.tracker(2)
    tracker.step_all(np.array([[0.5], [3.5]]), np.array([START, START]), True)
    tracker.step_all(np.array([[1.5], [2.5]]), np.array([0, 0]), True)
    assert np.argwhere(model.weights[0].T > 0.5).tolist() == [[0, 1], [3, 2]]


def test_transitions_are_chances_that_match_the_maze():
    model = trained(TNT)
    bmus = model.filter(*TEST[:3])
    names = name_nodes(bmus, TEST.states)
    for action in range(4):
        chances = model.transitions(action).toarray()
        assert_allclose(chances.sum(axis=1), 1)
        assert np.mean(names[chances.argmax(axis=1)[bmus]] == ENV.layout.neighbours[names[bmus], action]) > 0.8
    assert trained(SOM).transitions(0).nnz == 0
    assert_array_equal(trained(THSOM).transitions(0).toarray(), trained(THSOM).transitions(3).toarray())


def test_a_plot_leaves_out_nodes_that_are_still_far_away():
    model = TNT(*SPACES, lattice=(15, 15)).fit(*(field[:500] for field in WALK[:3]))
    assert abs(model.prototypes).max() > 500
    assert max(np.abs(model.plot().axes[0].get_xlim())) < 10


def test_prototypes_start_on_a_grid_over_the_bounds_or_the_extent():
    grid = [(x, y) for y in (1, 3) for x in (1, 3, 5)]
    assert_allclose(SOM(Box(0, np.array([6, 4])), Discrete(1), lattice=(2, 3)).prototypes, grid)
    assert_allclose(SOM(*SPACES, lattice=(2, 3), extent=(0, (6, 4))).prototypes, grid)
    assert abs(SOM(Box(-np.inf, np.inf, (5,)), Discrete(1)).prototypes).max() <= 1000


@pytest.mark.parametrize("settings", [{}, {"matching": "dot"}, {"mexican_hat": 1}])
@pytest.mark.parametrize(
    "space",
    [Discrete(4, start=2), Dict(a=Box(-1, 1, (2,)), b=Tuple([Discrete(3), MultiBinary(2)])), Box(0, 1, (20, 20))],
)
def test_other_spaces(space, settings, tmp_path):
    space.seed(0)
    observations, actions = [space.sample() for _ in range(200)], np.linspace(-1, 1, 200)[:, None]
    model = TNT(space, Box(-1, 1, (1,)), lattice=(3, 3), **settings).fit(observations, actions)
    assert model.prototypes.shape == (9, gym.spaces.flatdim(space))
    if isinstance(space, Discrete):
        assert model.prototypes.min() >= 0
        assert_allclose(model.prototypes.sum(axis=1), 1)
    model.save(tmp_path / "map")
    assert_array_equal(load(tmp_path / "map").smooth(observations, actions), model.smooth(observations, actions))


@given(
    scale=st.sampled_from([0, 1e-200, 1, 1e6, 1e99]),
    eta=st.sampled_from([0, 1e-9, 1]),
    activation=st.sampled_from(["additive", "multiplicative"]),
    normalization=st.sampled_from(["max", "length", "softmax"]),
    matching=st.sampled_from(["euclidean", "dot"]),
    initial_weight=st.sampled_from([0, 1, 1e12]),
    temporal_rate=st.sampled_from([0, 1]),
    spatial_rate=st.sampled_from([0, 1]),
    mexican_hat=st.sampled_from([0, 1]),
)
def test_extremes_leave_every_number_finite(scale, **settings):
    model = TNT(Box(-np.inf, np.inf, (2,), np.float64), Discrete(4), lattice=(3, 3), **settings)
    rows = scale * WALK.observations[:500].astype(float)
    tracker = model.fit(rows, WALK.actions[:500]).tracker()
    for row, move in zip(rows, (START, 0, 1), strict=False):
        _, confidence, surprise = tracker.step(row, move, True)
        assert 0 <= confidence <= 1
        assert np.isfinite(surprise)
        assert_allclose(tracker.beliefs().sum(), 1, rtol=1e-5)
    assert_same(TNT._restore(model.observation_space, model.action_space, *model._state()), model)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("lattice", value) for value in [(0, 5), (-1, -1), 5, (2.0, 2), (2, 2, 2), (True, 2), (1000, 1000)]),
        *(("eta", value) for value in [-1, np.nan, np.inf, "1", None, 10**400]),
        *(("spatial_rate", value) for value in [-0.1, 2, (0.9, -0.1, 10), (0.9, 0.1, 0), (0.9, 0.1), "fast"]),
        *(("extent", value) for value in [(1, 0), (0, np.inf), 3, (0, (1, 2, 3)), ("a", "b")]),
        ("temporal_width", 0),
        ("temporal_cutoff", -1),
        ("temperature", 0),
        ("initial_weight", -1),
        ("youthening", -1),
        ("mexican_hat", 2),
        ("activation", "both"),
        ("normalization", ["max"]),
        ("matching", "cosine"),
        ("hebbian_rules", 1),
        ("seed", -1),
        ("colour", "red"),
    ],
)
def test_an_impossible_setting_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        TNT(*SPACES, **{name: value})


def test_requests_that_do_not_fit_the_network_are_refused():
    with pytest.raises(ValueError, match="temporal_rate"):
        SOM(*SPACES, temporal_rate=0.1)
    model = THSOM(*SPACES)
    with pytest.raises(ValueError, match="eta must be from 0 to 1"):
        model.eta = 2
    assert model.eta == 0.5
    model.reserve(100)
    with pytest.raises(ValueError, match="max_nodes"):
        model.reserve(101)
    with pytest.raises(ValueError, match="n_streams"):
        model.tracker(0)
    with pytest.raises(ValueError, match="action code"):
        model.transitions_by_code(4)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("lattice", [6, 6]),
        ("lattice", [10**6, 10**6]),
        ("steps", -1),
        ("steps", 2**70),
        ("eta", -1),
        ("eta", None),
        ("colour", "red"),
        ("prototypes", np.full((30, 2), np.nan)),
        ("prototypes", np.full((30, 2), 1e300)),
        ("weights", np.zeros((3, 30, 30))),
        ("weights", np.full((4, 30, 30), -1.0)),
        ("weights", np.full((4, 30, 30), 1e300)),
        ("ages", np.full((5, 30), -1.0)),
        ("ages", np.zeros((5, 30), np.float32)),
    ],
)
def test_a_damaged_file_is_refused(name, value, tmp_path):
    TNT(*SPACES, lattice=(5, 6)).save(tmp_path / "map")
    kind, meta, arrays = read_archive(tmp_path / "map")
    (arrays if name in arrays else meta["settings"])[name] = value
    if value is None:
        del meta["settings"][name]
    write_archive(tmp_path / "map", kind, meta, arrays)
    with pytest.raises(ValueError, match="prototypes" if name == "lattice" and value == [6, 6] else name):
        load(tmp_path / "map")
