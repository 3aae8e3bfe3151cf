"""A learned map as a `POMDP`: it is what the filter uses, and its score is a true log-likelihood."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, Tuple
from numpy.testing import assert_allclose, assert_array_equal
from reference import pomdp as reference
from teaching import encoded, teach

from tnt_gym import TNT, GrowingTNT, Recording, TNTObservationWrapper, from_bytes


def maze(size=6, **settings):
    return gym.make("NoisyMaze-v0", **{"size": size, "maze_seed": 3, "goal": None, **settings}).unwrapped


def numbers(width):
    return Box(-np.inf, np.inf, (width,), np.float64)


def walked(env, steps, seed):
    return Recording(*env.walk(steps, seed)[:3])


def fitted(env, steps):
    return GrowingTNT(env.observation_space, env.action_space).fit(walked(env, steps, 0))


@pytest.fixture(scope="module", params=["maze", "short episodes", "room", "mixed"])
def world(request):
    """A map, and new steps of its world."""
    env = (
        gym.make("AliasedRoom-v0", goal=None).unwrapped
        if request.param == "room"
        else maze(max_steps=20 if request.param == "short episodes" else None)
    )
    if request.param != "mixed":
        return fitted(env, 30_000), walked(env, 2000, 1)
    walks = [env.walk(steps, steps) for steps in (30_000, 2000)]
    taught, new = (Recording((walk.observations, walk.states % 3), *walk[1:3]) for walk in walks)
    return GrowingTNT(Tuple((numbers(2), Discrete(3))), env.action_space).fit(taught), new


def test_score_and_beliefs_are_those_of_a_dense_filter_on_the_public_arrays(world):
    model, recording = world
    score, *beliefs = reference.forward_backward(pomdp := model.snapshot(), recording)
    for each in (pomdp, model):
        assert each.score(recording) == pytest.approx(score, abs=0.01)
        for hindsight, label, expected in zip((False, True), (each.filter, each.smooth), beliefs, strict=True):
            found = each.beliefs(recording, hindsight=hindsight).toarray()
            assert np.mean(label(recording) == pomdp.ids[expected.argmax(axis=1)]) >= 0.995
            assert np.abs(found[:, pomdp.ids] - expected).sum(axis=1).mean() < 0.01
            assert_allclose(found.sum(axis=1), 1)


def test_the_mean_surprise_is_minus_the_score(world):
    model, recording = world
    tracker, steps = (
        model.tracker(),
        encoded(model, recording.observations, recording.actions, recording.episode_starts),
    )
    surprises = [tracker.step(row, int(action), False)[2] for row, action in zip(*steps, strict=True)]
    assert np.mean(surprises) == pytest.approx(-model.score(recording), abs=0.01)


def assert_one_estimate(model):
    pomdp = model.snapshot()
    assert_array_equal(pomdp.ids, model.nodes)
    for action in range(model.actions.n):
        by_id, by_state = model.transitions_by_code(action).toarray(), pomdp.transitions_by_code(action).toarray()
        assert_allclose(by_id[np.ix_(pomdp.ids, pomdp.ids)], by_state)
        assert_allclose(by_id.sum(axis=1), np.isin(np.arange(model.n_ids), model.nodes))


def test_transitions_are_the_snapshots_and_cover_the_filters_own_steps(world):
    model, recording = world
    assert_one_estimate(model)
    bmus, matrices = model.smooth(recording), np.array([model.transitions(action).toarray() for action in range(4)])
    chances = matrices[recording.actions[:-1], bmus[:-1], bmus[1:]][~recording.episode_starts[1:]]
    assert np.mean(chances == 0) < 0.002


@pytest.mark.filterwarnings("ignore:the map is full")
@pytest.mark.parametrize("env_id", ["NoisyMaze-5x5-v0", "FrozenLake-v1", "Blackjack-v1", "CartPole-v1", "Pendulum-v1"])
def test_a_map_of_any_age_has_a_snapshot_that_later_learning_leaves_alone(env_id):
    env, snapshots = TNTObservationWrapper(gym.make(env_id), max_nodes=64), []
    env.action_space.seed(0)
    over = not env.reset(seed=0)
    for step in range(3000):
        if step in (0, 1, 2, 5, 20, 100, 700, 2999):
            assert_one_estimate(env.model)
            snapshots.append((pomdp := env.model.snapshot(), pomdp.to_bytes()))
            assert np.isfinite(pomdp.score(*pomdp.walk(50, 0)[:3]))
        over = not env.reset() if over else any(env.step(env.action_space.sample())[2:4])
    assert all(pomdp.to_bytes() == before for pomdp, before in snapshots)


def test_a_learned_maze_scores_as_the_true_one_and_its_walks_teach_the_same_map():
    model, recording = fitted(env := maze(), 40_000), walked(env, 10_000, 1)
    assert model.score(recording) == pytest.approx(env.true_model().score(recording), abs=0.03)
    again = GrowingTNT(env.observation_space, env.action_space).fit(*model.snapshot().walk(40_000, 0)[:3])
    assert again.n_nodes == pytest.approx(model.n_nodes, rel=0.02)


def test_the_map_of_the_right_noise_has_the_higher_score_and_the_lower_surprise():
    models = {noise: fitted(maze(5, noise=noise), 10_000) for noise in (0.1, 0.5)}
    for right, wrong in ((0.1, 0.5), (0.5, 0.1)):
        recording, surprises = walked(maze(5, noise=right), 2000, 9), {}
        for noise, model in models.items():
            env = TNTObservationWrapper(maze(5, noise=right), model, learn=False)
            env.reset(seed=9)
            surprises[noise] = np.mean([env.step(action)[4]["tnt"]["surprise"] for action in recording.actions])
        assert surprises[right] < surprises[wrong] and models[right].score(recording) > models[wrong].score(recording)


def test_the_density_of_the_next_number_integrates_to_one():
    rng = np.random.default_rng(0)
    model = GrowingTNT(numbers(1)).fit(40.0 * (np.arange(3000) // 7 % 3) + rng.normal(0, 5, 3000))
    grid, past = np.arange(-40.0, 120.0), [38.0, 41.0]
    for scored in (model.snapshot(), model):
        assert np.exp([scored.score([x]) for x in grid]).sum() == pytest.approx(1, abs=1e-3)
        assert np.exp([3 * scored.score([*past, x]) - 2 * scored.score(past) for x in grid]).sum() == pytest.approx(
            1, abs=1e-3
        )
    total, tracker = 0.0, model.tracker()
    for x in grid:
        total += np.exp(
            -[tracker.step([each], code, False)[2] for each, code in zip([*past, x], (-1, 0, 0), strict=True)][-1]
        )
    assert total == pytest.approx(1, abs=0.01)


def test_the_chances_of_the_next_symbol_sum_to_one():
    rng = np.random.default_rng(0)
    pomdp = (
        GrowingTNT(Discrete(7))
        .fit(np.where(rng.random(5000) < 0.1, rng.integers(6, size=5000), np.arange(5000) % 4))
        .snapshot()
    )
    assert np.exp([3 * pomdp.score([0, 1, x]) - 2 * pomdp.score([0, 1]) for x in range(7)]).sum() == pytest.approx(
        1, abs=1e-4
    )


def with_columns(kind, steps, seed):
    walk, rng = maze().walk(steps, seed), np.random.default_rng(seed)
    x = walk.observations.astype(float)
    more = {
        "plain": x[:, :0],
        "noise": rng.normal(3, 2, (steps, 10)),
        "constant": 7 + 0 * x,
        "collinear": x @ [[1], [2]],
    }
    return Recording(np.hstack((x, more[kind])), walk.actions)


@pytest.mark.parametrize("kind", ["plain", "noise", "constant", "collinear"])
def test_other_units_shift_the_score_by_their_log_determinant(kind):
    taught, new = with_columns(kind, 15_000, 0), with_columns(kind, 3000, 1)
    width, scores = new.observations.shape[1], []
    units = np.array([1e3, 1e-2, 1, 1] if kind == "constant" else np.geomspace(1e3, 1e-2, width))  # a constant has none
    for scale in (np.ones(width), units):
        one, other = (replace(each, observations=scale * (each.observations - 5)) for each in (taught, new))
        model = GrowingTNT(numbers(width), Discrete(4)).fit(one)
        scores.append(model.score(other) + np.log(scale).sum())
        tracker, steps = model.tracker(), zip(*encoded(model, other.observations, other.actions), strict=True)
        surprises = [tracker.step(row, int(action), False)[2] for row, action in steps]
        assert np.mean(surprises) == pytest.approx(-model.score(other), abs=0.02)
        assert from_bytes(model.to_bytes()).score(other) == pytest.approx(model.score(other), abs=1e-6)
    assert scores[0] == pytest.approx(scores[1], abs=0.03)
    if kind == "noise":  # the axes that the filter drops are scored all the same
        entropy, plain = 10 * 0.5 * np.log(2 * np.pi * np.e * 4), with_columns("plain", 3000, 1)
        assert scores[0] == pytest.approx(maze().true_model().score(plain) - entropy, abs=0.15)


def test_steps_that_wait_for_a_label_are_not_in_the_snapshot_yet():
    model = fitted(env := maze(), 5000)
    before = model.snapshot().to_bytes()
    assert teach(model, *encoded(model, *env.walk(5, 1)[:3])).snapshot().to_bytes() == before
    model.study()
    assert model.snapshot().to_bytes() != before


def test_an_empty_map_and_a_lattice_say_why_they_have_no_likelihood():
    recording = walked(env := maze(), 10, 0)
    for kind, cause in ((GrowingTNT, "no nodes yet"), (TNT, "no likelihood")):
        model = kind(env.observation_space, env.action_space)
        for call in (model.snapshot, lambda m=model: m.score(recording), lambda m=model: m.beliefs(recording)):
            with pytest.raises(ValueError, match=cause):
                call()
