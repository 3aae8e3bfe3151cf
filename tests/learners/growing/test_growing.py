"""What the growing network learns, scored against the true worlds."""

import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from numpy.testing import assert_allclose, assert_array_equal

from tnt_gym import GrowingTNT, TNTObservationWrapper
from tnt_gym.envs import move_walls
from tnt_gym.experiments.scoring import accuracy, exact_filter, name_nodes
from tnt_gym.model.steps import START


def maze(size=6, **settings):
    return gym.make("NoisyMaze-v0", size=size, maze_seed=3, goal=None, **settings).unwrapped


def learned(env, steps, **settings):
    return GrowingTNT(env.observation_space, env.action_space, **settings).fit(*env.walk(steps, 0)[:3])


def names_of(model, env, see=lambda observations: observations):
    walk = env.walk(20_000, 1)
    return name_nodes(model.filter(see(walk.observations), *walk[1:3]), walk.states)


def shortfall(model, env, names, see=lambda observations: observations):
    walk = env.walk(10_000, 2)
    ceiling = np.mean(exact_filter(env, walk) == walk.states)
    return ceiling - accuracy(names, model.filter(see(walk.observations), *walk[1:3]), walk.states)


def test_a_maze_is_learned_to_the_ceiling_and_followed_at_noises_it_never_saw():
    env = maze()
    model = learned(env, 15_000)
    names = names_of(model, env)
    assert set(names[model.nodes]) == set(range(36))
    assert model.n_nodes <= 38
    for env.noise in (1 / 6, 1 / 3, 1.0, 1.5):
        assert shortfall(model, env, names) < 0.015


@pytest.mark.parametrize("matrix", [[[1e-6, 0], [0, 1e-6]], [[1e6, 0], [0, 1]], [[1, 30], [0, 1]], [[3, 4], [-4, 3]]])
def test_units_offset_rotation_and_shear_change_nothing(matrix):
    env = maze()
    walk = env.walk(15_000, 0)

    def see(observations):
        return (observations + 1000.0) @ np.array(matrix, float)

    model = GrowingTNT(Box(-np.inf, np.inf, (2,), np.float64), Discrete(4)).fit(see(walk.observations), walk.actions)
    assert shortfall(model, env, names_of(model, env, see), see) < 0.01


def test_two_useful_directions_are_found_among_forty_noisy_ones():
    env, rng = maze(), np.random.default_rng(0)
    turn = np.linalg.qr(rng.normal(size=(40, 40)))[0]

    def see(observations):
        return np.hstack((observations, rng.normal(0, 1 / 3, (len(observations), 38)))) @ turn

    walk = env.walk(20_000, 0)
    model = GrowingTNT(Box(-np.inf, np.inf, (40,), np.float64), Discrete(4)).fit(see(walk.observations), walk.actions)
    assert shortfall(model, env, names_of(model, env, see), see) < 0.02


def test_a_world_whose_moves_ignore_distance_is_learned():
    rng = np.random.default_rng(0)
    centres, successors = 2.0 * np.indices((4, 5)).reshape(2, -1).T, [rng.permutation(20) for _ in range(3)]
    actions, states = rng.integers(3, size=20_000), [0]
    for action in actions[:-1]:
        states.append(successors[action][states[-1]])
    observations = centres[states] + rng.normal(0, 0.4, (len(states), 2))
    model = GrowingTNT(Box(-np.inf, np.inf, (2,), np.float64), Discrete(3)).fit(observations, actions)
    bmus = model.filter(observations, actions)
    assert model.n_nodes == 20
    assert accuracy(name_nodes(bmus, states), bmus, states) > 0.995


def test_a_map_large_enough_for_the_grid_of_cells_is_learned():
    env = maze(36, max_steps=200)
    model = learned(env, 200_000)
    assert model.trainer.sampler.net.grid.in_use
    assert 1280 <= model.n_nodes <= 1330
    walk = env.walk(200_000, 1)
    assert shortfall(model, env, name_nodes(model.filter(*walk[:3]), walk.states)) < 0.02


def test_cells_that_look_alike_get_a_node_each():
    env = gym.make("AliasedRoom-v0", goal=None).unwrapped
    model = learned(env, 30_000)
    assert model.n_nodes == 48
    assert shortfall(model, env, names_of(model, env)) < 0.005


def test_noisy_symbols_are_corrected_and_a_wrong_start_is_recovered_from():
    """Eight rings with the same moves: only the symbols say which one an episode is in."""
    rng, steps = np.random.default_rng(0), 60_000
    actions, starts, states = rng.integers(2, size=steps), np.arange(steps) % 100 == 0, np.empty(steps, int)
    for t in range(steps):
        ring, place = divmod(states[t - 1], 30)
        states[t] = rng.integers(240) if starts[t] else 30 * ring + (place + 2 * actions[t - 1] - 1) % 30
    observations = np.where(rng.random(steps) < 0.15, rng.integers(240, size=steps), states)
    model = GrowingTNT(Discrete(240), Discrete(2)).fit(observations, actions, starts)
    guesses = model.prototypes.argmax(axis=1)[model.filter(observations, actions, starts)]
    assert np.mean(guesses == states) > 0.985


def test_clean_symbols_give_one_node_each_and_the_observed_frequencies():
    rng = np.random.default_rng(0)
    table = rng.dirichlet(np.full(6, 0.5), (2, 6))
    actions, states = rng.integers(2, size=20_000), [0]
    for action in actions[:-1]:
        states.append(rng.choice(6, p=table[action, states[-1]]))
    model = GrowingTNT(Discrete(6), Discrete(2)).fit(states, actions)
    assert model.n_nodes == 6
    ids = model.prototypes.argmax(axis=0)
    for action in range(2):
        assert_allclose(model.transitions(action).toarray()[np.ix_(ids, ids)], table[action], atol=0.05)


def test_ids_outlive_further_learning():
    env = maze()
    model = learned(env, 15_000)
    before, nodes = names_of(model, env), model.nodes
    model.fit(*env.walk(30_000, 5)[:3])
    assert_array_equal(names_of(model, env)[nodes], before[nodes])


def test_moved_walls_are_followed_under_the_same_ids():
    env = maze()
    model = learned(env, 40_000)
    names, nodes = names_of(model, env), model.nodes
    changed = gym.make("NoisyMaze-v0", layout=move_walls(env.layout, 0.3, 0), goal=None).unwrapped
    assert shortfall(model, changed, names) > 0.04
    model.fit(*changed.walk(10_000, 5)[:3])
    new_names = names_of(model, changed)
    assert shortfall(model, changed, new_names) < 0.01
    assert np.mean(new_names[nodes] == names[nodes]) >= 0.94


def test_a_quiet_maze_keeps_no_crowd_of_nodes_on_trial():
    model = GrowingTNT((env := maze(20, noise=0.2)).observation_space, env.action_space)
    wrapped = TNTObservationWrapper(env, model)
    wrapped.reset(seed=0)
    for action in np.random.default_rng(0).integers(4, size=8000):
        wrapped.step(action)
    assert model.trainer.sampler.net.n_live < 1.3 * model.n_nodes < 1.3 * 400


def test_study_learns_the_steps_that_wait_and_then_does_nothing():
    wrapped = TNTObservationWrapper(maze())
    wrapped.reset(seed=0)
    for action in np.random.default_rng(0).integers(4, size=2000):
        wrapped.step(action)
    assert wrapped.model.steps_learned < 2001
    wrapped.model.study()
    assert wrapped.model.steps_learned == 2001 and wrapped.model.experience().counts.sum() == 2000
    before = pickle.dumps(wrapped.model)
    wrapped.model.study()
    assert pickle.dumps(wrapped.model) == before


def test_a_full_map_says_so_and_covers_the_world_more_coarsely():
    env = maze()
    with pytest.warns(UserWarning, match="full at max_nodes=12"):
        model = learned(env, 15_000, max_nodes=12)
    walk = env.walk(5000, 1)
    bmus = model.filter(*walk[:3])
    assert model.full
    assert set(bmus) <= set(model.nodes) <= set(range(12))
    errors = model.prototypes[bmus] - env.true_model().centres[walk.states]
    assert np.sqrt(np.mean(errors**2)) < 0.75  # one node alone would give 1.7


def test_a_continuum_is_covered_evenly():
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=10_000)
    angles = np.cumsum(np.where(actions, 0.05, -0.031))
    observations = np.column_stack((np.cos(angles), np.sin(angles)))[:-1]
    with pytest.warns(UserWarning, match="full"):
        model = GrowingTNT(Box(-1, 1, (2,), np.float64), Discrete(2), max_nodes=50).fit(observations, actions[1:])
    errors = np.linalg.norm(model.prototypes[model.filter(observations, actions[1:])] - observations, axis=1)
    assert errors.mean() < 1.3 * (2 * np.pi / 50) / 4  # the mean error of 50 equal arcs


def test_hindsight_beats_filtering():
    env = maze()
    model = learned(env, 15_000)
    names = names_of(model, env)
    env.noise = 0.75
    walk = env.walk(10_000, 2)
    filtered, smoothed = (accuracy(names, label(*walk[:3]), walk.states) for label in (model.filter, model.smooth))
    assert smoothed > filtered + 0.05


@pytest.mark.parametrize("max_nodes", [60, 1024])
def test_an_excursion_between_reviews_is_named_after_the_nearest_places(max_nodes):
    rng = np.random.default_rng(0)
    turns = np.cumsum(rng.normal(0, 0.1, (10_000, 2)), axis=0)
    model = GrowingTNT(Box(-9, 9, (2,), np.float64), Discrete(1), max_nodes=max_nodes)
    with warnings.catch_warnings(action="ignore"):
        model.fit(np.sin(turns), np.zeros(len(turns), int))
    angles, tracker = np.linspace(0, 2 * np.pi, 240), model.tracker()
    ring = 3 * np.column_stack((np.cos(angles), np.sin(angles)))
    for step, point in enumerate(np.vstack((ring, np.zeros((300, 2))))):
        tracker.step(point, 0 if step else START, True)
    distances = np.linalg.norm(model.prototypes[:, None] - ring, axis=2)
    named = distances[model.filter(ring, np.zeros(len(ring), int)), np.arange(len(ring))]
    assert (named - distances[model.nodes].min(axis=0)).max() < 1.0


def test_fitting_a_recording_again_refines_the_map_and_counts_nothing_twice():
    env = gym.make("NoisyMaze-5x5-v0", goal=None).unwrapped
    walk, model = env.walk(6000, 0), GrowingTNT(env.observation_space, env.action_space)
    for _ in range(4):
        model = pickle.loads(pickle.dumps(model.fit(*walk[:3])))
    assert model.steps_learned == 6000 and 25 <= model.n_nodes <= 27
    assert model.fit(*env.walk(6000, 1)[:3]).steps_learned == 12_000


def test_a_short_episode_counts_each_time_that_it_recurs():
    model = GrowingTNT(gym.spaces.Discrete(3))
    for episode in ([0, 1], [0, 1], [0, 1], [0, 2]):
        model.fit(episode)
    assert model.experience().counts.tolist() == [3, 1]
