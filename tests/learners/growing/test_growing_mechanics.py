"""The growing network's bookkeeping and inference, against slow references."""

from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numba
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import growing as reference
from tnt_gym.learners.growing.emissions import refresh_looks
from tnt_gym.learners.growing.merging import absorb
from tnt_gym.learners.growing.neighbours import find_near
from tnt_gym.learners.growing.network import empty_network, scratch_for, symbols_of, with_room

from tnt_gym import GrowingTNT, load
from tnt_gym.learners.growing import review
from tnt_gym.model.steps import SKIP, START
from tnt_gym.storage.archive import read_archive, write_archive

pytestmark = pytest.mark.filterwarnings("ignore:the map is full")
MIXED = spaces.Tuple((spaces.Box(-np.inf, np.inf, (2,), np.float64), spaces.Discrete(3)))


@numba.njit
def scan(net, scratch, margin):
    return find_near(net, scratch, 2.0, margin)


@pytest.fixture(scope="module")
def env():
    return gym.make("NoisyMaze-5x5-v0", goal=None).unwrapped


@pytest.fixture
def model(env):
    return GrowingTNT(env.observation_space, env.action_space).fit(*env.walk(4000, 0)[:3])


def state_of(model):
    return model._state()[1]


def assert_same_state(first, second):
    for name, array in state_of(first).items():
        assert_array_equal(array, state_of(second)[name], err_msg=name)


def teach(model, rows, moves):
    tracker = model.tracker()
    for row, move in zip(rows, moves.tolist(), strict=True):
        tracker.step(row, move, True)


def test_filter_and_smooth_agree_with_dense_forward_backward(env, model):
    walk = env.walk(5000, 1)  # longer than one chunk of `smooth`
    filtered, smoothed = reference.forward_backward(model, walk.observations.astype(float), walk.actions)
    assert np.mean(model.filter(*walk[:2]) == filtered) > 0.995
    assert np.mean(model.smooth(*walk[:2]) == smoothed) > 0.99


def test_filter_is_causal_changes_nothing_and_matches_the_tracker(env, model):
    walk, before = env.walk(500, 1), {name: np.copy(array) for name, array in state_of(model).items()}
    bmus = model.filter(*walk[:2])
    assert_array_equal(model.filter(walk.observations[:200], walk.actions[:200]), bmus[:200])
    tracker, (rows, moves) = model.tracker(), model._encode(*walk[:3])
    assert [tracker.step(row, move, False)[0] for row, move in zip(rows, moves.tolist(), strict=True)] == list(bmus)
    model.smooth(*walk[:2])
    for name, array in state_of(model).items():
        assert_array_equal(array, before[name], err_msg=name)


@given(st.integers(0, 2**32), st.integers(1, 9), st.sampled_from([1, 5, None]), st.sampled_from([0.0, 0.2, 1.0]))
def test_the_counts_are_those_of_the_labels_whatever_the_streams_do(seed, n_streams, max_nodes, noise):
    rng = np.random.default_rng(seed)
    model = GrowingTNT(MIXED, spaces.Discrete(2), max_nodes=max_nodes, seed=seed)
    tracker, places, moves = model.tracker(n_streams), np.zeros(n_streams, int), np.full(n_streams, START)
    for _ in range(1200 // n_streams):
        rows = np.column_stack((places % 4, places // 4, places % 3)).astype(float)
        rows[:, :2] += rng.normal(0, noise, (n_streams, 2))
        bmus, confidences, surprises = tracker.step_all(rows, moves, rng.random() < 0.95)
        assert np.isfinite(surprises).all() and (confidences > 0).all() and (confidences <= 1).all()
        assert (bmus < model.n_ids).all()
        moves = rng.choice([0, 1, START, SKIP], n_streams, p=[0.45, 0.45, 0.05, 0.05])
        places = np.where(moves == START, rng.integers(12, size=n_streams), (places + (moves == 1)) % 12)
    net = model.trainer.net
    visits, sums, moves = reference.recount(model)
    live = visits > 0
    assert_array_equal(net.nodes["visits"][: len(live)], visits)
    assert_array_equal(net.nodes["live"][: len(live)], live)
    assert_allclose(net.sums[: len(live)][live], sums[live], atol=1e-8)
    assert_array_equal(reference.counts(model), moves)
    assert len(set(model.nodes)) == model.n_nodes <= (max_nodes or 1000)
    assert set(net.nodes["id"][net.nodes["live"]]) == set(model.nodes)
    assert_allclose(tracker.beliefs().sum(axis=1), 1, atol=1e-5)
    assert_allclose(model.transitions(0).sum(axis=1)[model.nodes], 1)


def scattered_nodes(rng, width, n_slots, n_symbols):
    """Return a network in which a fifth of the slots are free, and its centres."""
    net = with_room(empty_network(1, width, n_symbols), n_slots, 0)
    nodes, centres = net.nodes[:n_slots], rng.normal(size=(n_slots, width)) * 0.9 ** np.arange(width)
    nodes["live"], nodes["heir"] = np.arange(n_slots) % 5 != 1, np.arange(n_slots)
    nodes["visits"] = rng.integers(1, 20, n_slots) * nodes["live"]
    net.header["n_axes"], net.header["n_slots"], net.header["n_live"] = width, n_slots, nodes["live"].sum()
    net.lens[1:], net.sums[:n_slots], net.penalties[:] = np.eye(width), centres * nodes["visits"][:, None], 1.5
    symbols_of(net)[:, :n_slots] = rng.integers(3, size=(n_symbols, n_slots))
    refresh_looks(net)
    return net, centres


@pytest.mark.parametrize("width", [1, 3, 4, 7, 8, 9, 32])
@pytest.mark.parametrize(("n_slots", "n_symbols"), [(1, 0), (8, 2), (37, 0), (200, 1)])
def test_a_search_finds_what_pricing_every_node_would(width, n_slots, n_symbols):
    rng = np.random.default_rng(width)
    net, centres = scattered_nodes(rng, width, n_slots, n_symbols)
    scratch, live = scratch_for(net), np.flatnonzero(net.nodes["live"])
    visits = net.nodes["visits"][live]
    for margin in [1e30, 0.0, 0.5, 5.0] * 5:
        numbers, symbols = rng.normal(size=width), rng.integers(3, size=n_symbols)
        scratch.point[:] = np.append(numbers, symbols)
        costs = ((centres[live] - numbers) ** 2).sum(axis=1) * visits / (visits + 1) + width / 2 * np.log1p(1 / visits)
        costs += 1.5 * (symbols != symbols_of(net)[:, live].T).sum(axis=1)
        n_near, nearest = scan(net, scratch, margin)
        near = costs <= costs.min() + margin
        assert nearest == live[costs.argmin()]
        assert_array_equal(scratch.near[:n_near], live[near])
        assert_allclose(scratch.costs[live[near]], costs[near], rtol=1e-4)


@pytest.mark.parametrize("width", [2, 20])
def test_shrinking_merges_the_cheapest_pair_and_leaves_the_other_nodes_as_they_were(width):
    net, centres = scattered_nodes(np.random.default_rng(width), width, 60, 0)
    visits, looks = net.nodes["visits"][:60].copy(), net.looks.copy()
    live = np.flatnonzero(visits).tolist()
    gap = lambda a, b: ((centres[a] - centres[b]) ** 2).sum()  # noqa: E731
    larger = {a: [b for b in live if (visits[b], b) > (visits[a], a)] for a in live}
    pairs = [(a, min(others, key=lambda b: gap(a, b))) for a, others in larger.items() if others]
    cost, a, b = min((gap(a, b) / 2 / (1 / (visits[a] + 2) + 1 / (visits[b] + 2)), a, b) for a, b in pairs)
    assert review.shrink(net, scratch_for(net), 1) == pytest.approx(cost, rel=1e-4)
    assert not net.nodes["live"][a] and net.nodes["visits"][b] == visits[a] + visits[b]
    assert_array_equal(np.delete(net.looks, [a, b], axis=1), np.delete(looks, [a, b], axis=1))


def test_the_more_visited_id_survives_a_merge_and_freed_ids_come_last():
    model = GrowingTNT(spaces.Discrete(9), spaces.Discrete(1), max_nodes=4)
    teach(model, np.array([[0.0], [1], [1], [1], [2]]), np.array([START, 0, 0, 0, 0]))
    assert list(model.nodes) == [0, 1, 2]
    absorb(model.trainer.net, np.array([[1, 0, 1]]))
    assert list(model.nodes) == [1, 2]
    tracker = model.tracker()
    model.trainer.tape.steps["slot"][1:4] = 0
    assert tracker.step(np.array([7.0]), START, True)[0] == 3


def test_rewards_and_endings_follow_the_counts():
    model = GrowingTNT(spaces.Discrete(3), spaces.Discrete(1))
    tracker = model.tracker()
    for _ in range(400):
        tracker.step(np.array([0.0]), START, True)
        tracker.step(np.array([1.0]), 0, True, -1.0, False)
        tracker.step(np.array([2.0]), 0, True, 5.0, True)
    experience = model.experience()
    assert (list(experience.sources), list(experience.targets)) == ([0, 1], [1, 2])
    assert_array_equal(experience.rewards / experience.counts, [-1, 5])
    assert_array_equal(experience.endings / experience.counts, [0, 1])


@pytest.mark.parametrize(
    ("env_id", "width", "steps"),
    [("AliasedRoom-v0", 0, 4001), ("NoisyMaze-50x50-v0", 2, 30_001), ("NoisyMaze-5x5-v0", 66, 40_001)],
    ids=["restless", "gridded", "past the end of the tape"],
)
def test_learning_goes_on_from_a_file_as_if_never_stopped(env_id, width, steps, tmp_path):
    env = gym.make(env_id, goal=None, max_steps=100).unwrapped
    space = spaces.Box(-np.inf, np.inf, (width,), np.float64) if width else env.observation_space
    model, recordings = GrowingTNT(space, env.action_space), []
    for seed, length in enumerate((steps, 10_000)):
        observations, *rest = env.walk(length, seed)[:3]
        recordings.append(model._encode(np.tile(observations, width // 2) if width else observations, *rest))
    teach(model, *recordings[0])
    model.save(tmp_path / "map.npz")
    loaded = load(tmp_path / "map.npz")
    for learner in (model, loaded):
        teach(learner, *recordings[1])
    assert_same_state(model, loaded)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("edge_ends", 10**6),
        ("edge_amounts", -1.0),
        ("step_slot", 30_000),
        ("step_slot", -1),
        ("step_move", 4),
        ("step_back", 2**30),
        ("step_back", 2),
        ("node_id", 70_000),
        ("node_visits", 0.0),
        ("node_established", False),
        ("n_axes", 3),
        ("n_ids", 60_000),
        ("clock_now", 2**50),
        ("clock_labelled", 0),
        ("tape_length", 2**40),
        ("progress_allowance", 1e15),
        ("usual_share", 1.0),
        ("lens", np.nan),
    ],
)
def test_a_file_that_would_trip_a_kernel_is_refused(model, tmp_path, name, value):
    model.save(tmp_path / "map.npz")
    kind, meta, arrays = read_archive(tmp_path / "map.npz")
    place = model.trainer.tape.steps["slot"][9] if name.startswith("node") else min(9, arrays[name].size - 1)
    arrays[name].flat[place] = value
    write_archive(tmp_path / "map.npz", kind, meta, arrays)
    with pytest.raises(ValueError, match="saved"):
        load(tmp_path / "map.npz")


def test_one_absurd_observation_does_not_spoil_the_map(env):
    observations, actions = env.walk(8000, 0)[:2]
    observations = observations.astype(float)
    observations[[50, 5000]] = [1e30, -1e20], [3.0, 1e12]
    model = GrowingTNT(spaces.Box(-np.inf, np.inf, (2,), np.float64), env.action_space).fit(observations, actions)
    gaps = np.linalg.norm(model.prototypes[model.nodes, None] - env.true_model().centres, axis=2)
    assert gaps.min(axis=0).max() < 0.15
    assert model.n_nodes <= 29


@pytest.mark.parametrize("settings", [{"max_nodes": 0}, {"max_nodes": 10**6}, {"max_nodes": 2.5}, {"seed": -1}])
def test_impossible_settings_are_named(env, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        GrowingTNT(env.observation_space, env.action_space, **settings)


def test_an_empty_model_refuses_to_label(env):
    with pytest.raises(ValueError, match="no nodes"):
        GrowingTNT(env.observation_space, env.action_space).filter(*env.walk(10, 0)[:2])


def test_constant_numbers_add_no_nodes(env):
    observations, actions = env.walk(8000, 0)[:2]
    observations = np.column_stack((observations, np.tile([0.1, 9.81, 1234.567, -1e-7], (8000, 1))))
    model = GrowingTNT(spaces.Box(-np.inf, np.inf, (6,), np.float64), env.action_space).fit(observations, actions)
    assert 25 <= model.n_nodes <= 27


def test_all_outputs_of_a_batch_speak_of_one_map(env):
    walks = [env.walk(150, seed) for seed in range(64)]
    model = GrowingTNT(env.observation_space, env.action_space, max_nodes=200)
    tracker = model.tracker(64)
    rows, moves = (np.stack(each, axis=1) for each in zip(*(model._encode(*w[:3]) for w in walks), strict=True))
    for step_rows, step_moves in zip(rows, moves, strict=True):
        bmus, confidences, _ = tracker.step_all(step_rows, step_moves, True)
        assert set(bmus) <= set(model.nodes)
        assert_allclose(tracker.beliefs()[np.arange(64), bmus], confidences, atol=1e-5)
    assert 25 <= model.n_nodes <= 30


def test_threads_can_share_a_frozen_model(env, model):
    rows, moves = model._encode(*env.walk(20_000, 1)[:3])

    def track(_):
        tracker = model.tracker(1000)
        return [tracker.step_all(rows[t::20].copy(), moves[t::20].copy(), False)[0] for t in range(20)]

    moves[::20] = START
    alone = track(0)
    with ThreadPoolExecutor(2) as pool:
        for together in pool.map(track, range(4)):
            assert_array_equal(together, alone)


def test_rare_transitions_between_clean_symbols_are_not_taken_for_noise():
    env = gym.make("Blackjack-v1")
    env.action_space.seed(0)
    model, right = GrowingTNT(env.observation_space, env.action_space, max_nodes=1024), []
    tracker, over = model.tracker(), True
    env.reset(seed=0)
    for _ in range(20_000):
        move = START if over else int(env.action_space.sample())
        observation, _, over, *_ = (env.reset()[0], 0, False) if over else env.step(move)
        tracker.step(row := model.observations.encode(observation), move, True)
        right.append((tracker.expected_rows() * model.observations.spread(row[None])).sum() > 2.5)
    assert np.mean(right) > 0.995


def test_a_tracker_refuses_rows_and_moves_that_do_not_fit():
    tracker = GrowingTNT(spaces.Box(0, 1, (500,)), spaces.Discrete(2)).tracker()
    for row, move in ((np.zeros(500), START), (np.zeros(128), 2)):
        with pytest.raises(ValueError, match="encoded"):
            tracker.step(row, move, True)
    for shape, count in (((1, 500), 1), ((2, 128), 2), ((1, 128), 0)):
        with pytest.raises(ValueError, match="encoded"):
            tracker.step_all(np.zeros(shape), np.full(count, START), True)
