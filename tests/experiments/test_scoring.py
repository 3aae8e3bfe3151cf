from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from tnt_gym import POMDP
from tnt_gym.envs import parse_maze
from tnt_gym.envs.true_model import TrueModel, symbol_emissions
from tnt_gym.experiments.scoring import UNNAMED, accuracy, exact_filter, name_nodes, nearest_cell
from tnt_gym.model.recording import Walk


def dense_beliefs(model, walk):
    transitions = [matrix.toarray() for matrix in model.transitions]
    beliefs = []
    for t, observation in enumerate(walk.observations):
        going_on = None if walk.episode_starts[t] else beliefs[-1] * ~model.goals
        prior = model.start if going_on is None else going_on @ transitions[walk.actions[t - 1]]
        if model.emissions is None:
            likelihood = np.exp(-((model.centres - observation) ** 2).sum(axis=1) / (2 * model.noise**2))
        else:
            likelihood = model.emissions[:, observation]
        beliefs.append(prior * likelihood / (prior @ likelihood))
    return np.array(beliefs)


def assert_picks_a_likeliest_state(model, walk):
    beliefs = dense_beliefs(model, walk)
    assert_allclose(beliefs[np.arange(len(beliefs)), exact_filter(model, walk)], beliefs.max(axis=1), rtol=1e-6)


@given(
    env_id=st.sampled_from(["NoisyMaze-5x5-v0", "NoisyMaze-10x10-v0", "AliasedRoom-v0"]),
    noise=st.floats(0.1, 1),
    reliability=st.sampled_from([1, 0.9, 0.4]),
    goal=st.sampled_from([None, "layout", (2, 2)]),
    seed=st.integers(0, 1000),
)
def test_the_filter_agrees_with_a_dense_one(env_id, noise, reliability, goal, seed):
    env = gym.make(env_id, noise=noise, reliability=reliability, goal=goal, max_steps=120)
    assert_picks_a_likeliest_state(env.true_model(), env.walk(400, seed))


def test_a_maze_that_shows_only_x():
    env = gym.make("NoisyMaze-10x10-v0", goal=None)
    model, walk = env.true_model(), env.walk(1000, seed=0)
    only_x = walk._replace(observations=walk.observations[:, :1])
    assert_picks_a_likeliest_state(replace(model, centres=model.centres[:, :1]), only_x)
    with pytest.raises(ValueError, match=r"shape \(1000, 2\)"):
        exact_filter(model, only_x)


def test_without_noise_every_guess_is_right():
    env = gym.make("NoisyMaze-10x10-v0", noise=0)
    walk = env.walk(2000, seed=0)
    assert_array_equal(exact_filter(env, walk), walk.states)
    assert_array_equal(nearest_cell(env, walk), walk.states)


def test_the_filter_recovers_from_the_impossible_and_refuses_the_absurd():
    cycle = csr_array(np.roll(np.eye(3), 1, axis=1))
    model = TrueModel([cycle], np.eye(3)[0], np.zeros(3, bool), emissions=symbol_emissions(np.arange(3), 4, 0))
    walk = Walk(np.array([0, 1, 0, 1, 3, 2]), np.zeros(5, int), np.zeros(6, bool), np.zeros(6, int))
    assert exact_filter(model, walk)[[0, 1, 2, 3, 5]].tolist() == [0, 1, 0, 1, 2]
    with pytest.raises(ValueError, match="observation holds 4"):
        exact_filter(model, walk._replace(observations=walk.observations + 1))
    with pytest.raises(ValueError, match="action holds 1"):
        exact_filter(model, walk._replace(actions=walk.actions + 1))


def test_the_nearest_cell_is_one_that_can_be_reached():
    env = gym.make("NoisyMaze-v0", layout=parse_maze("type octile\nheight 2\nwidth 3\nmap\n..@\n.@."))
    walk = env.walk(3)._replace(observations=np.array([[9, 0.6], [-4, -4], [1.2, 1.9]]))
    assert nearest_cell(env, walk).tolist() == [1, 0, 3]


def test_naming_and_accuracy_by_hand():
    names = name_nodes([0, 0, 0, 2, 2, 3], [5, 7, 7, 1, 1, 7])
    assert names.tolist() == [7, UNNAMED, 1, 7]
    assert accuracy(names, [0, 1, 2, 3, 9], [7, 7, 5, 7, 7]) == 2 / 5
    with pytest.raises(ValueError, match="bmus"):
        accuracy(names, [0], [7, 7])


def test_the_exact_filter_gives_states_where_a_model_has_other_ids():
    tiger = gym.make("Tiger-v0").true_model()
    parts = {"outcomes": [tiger.outcomes(action) for action in range(3)], "emissions": tiger.emissions}
    renamed = POMDP(tiger.observation_space, tiger.action_space, start=(0.6, 0.4), ids=(7, 3), **parts)
    walk = Walk(np.array([2, 1, 0, 0]), np.zeros(4, int), np.arange(4) == 0, None)
    assert exact_filter(gym.make("POMDP-v0", model=renamed), walk).tolist() == [0, 1, 0, 0]


def test_masked_values_are_refused():
    plain, masked = np.arange(3), np.ma.array([0, 1, 2], mask=[False, True, False])
    for call, arguments in [
        (name_nodes, (masked, plain)),
        (name_nodes, (plain, masked)),
        (accuracy, (masked, plain, plain)),
        (nearest_cell, (gym.make("AliasedRoom-v0"), Walk(masked, plain, plain == 0, plain))),
    ]:
        with pytest.raises(ValueError, match="masked"):
            call(*arguments)
