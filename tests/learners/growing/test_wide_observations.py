"""States that show unrelated vectors, such as embeddings, where no direction changes slowly."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from tnt_gym import GrowingTNT
from tnt_gym.envs import NoisyMazeEnv
from tnt_gym.experiments.scoring import accuracy, name_nodes
from tnt_gym.learners.growing.noise.recurrence import go_together, unexplained_variance
from tnt_gym.model.steps import START


def taught_online(observations, walk):
    model = GrowingTNT(Box(-np.inf, np.inf, observations.shape[1:], np.float64), Discrete(4), max_nodes=1024)
    tracker = model.tracker()
    for row, action in zip(observations, np.where(walk.episode_starts, START, np.roll(walk.actions, 1)), strict=True):
        tracker.step(row, int(action), True)
    return model


@pytest.mark.parametrize(("width", "noise"), [(8, 0.2), (24, 0.0), (24, 0.4), (100, 0.3)])
def test_each_state_gets_a_node_and_few_get_two(width, noise):
    env, rng = NoisyMazeEnv(size=20, goal=None, max_steps=200), np.random.default_rng(width)
    vectors, walk, test = rng.normal(size=(400, width)), env.walk(60_000, 0), env.walk(20_000, 1)
    model = taught_online(rng.normal(vectors[walk.states], noise), walk)
    bmus = model.filter(rng.normal(vectors[test.states], noise), *test[1:3])
    assert accuracy(name_nodes(bmus, test.states), bmus, test.states) > 0.99
    assert model.n_nodes < 460 and not model.full


def test_states_are_found_where_actions_leap_and_seldom_repeat():
    rng = np.random.default_rng(0)
    vectors, successors = rng.normal(size=(900, 16)), [rng.permutation(900) for _ in range(18)]
    actions, states = rng.integers(18, size=60_000), [0]
    for action in actions[:-1]:
        states.append(successors[action][states[-1]])
    observations = rng.normal(vectors[states], 0.2)
    model = GrowingTNT(Box(-np.inf, np.inf, (16,), np.float64), Discrete(18)).fit(observations, actions)
    bmus = model.filter(observations, actions)
    assert accuracy(name_nodes(bmus, states), bmus, states) > 0.99 and model.n_nodes < 1000


@pytest.mark.parametrize("seed", range(5))
def test_states_recur_and_noise_does_not(seed):
    rng = np.random.default_rng(seed)
    states, actions, vectors = rng.integers(200, size=2000), rng.integers(3, size=2000), rng.normal(size=(200, 12))
    before, after = (rng.normal(vectors[shown], 0.3) for shown in (states, (states + actions + 1) % 200))
    assert unexplained_variance(before, actions, after) == pytest.approx(12 * 0.3**2, rel=0.3)
    assert unexplained_variance(before, actions, rng.standard_cauchy(after.shape)) == np.inf
    assert all(unexplained_variance(before[:n], actions[:n], after[:n]) == np.inf for n in (0, 2, 5))


def test_only_a_clear_correlation_counts():
    first, second = np.random.default_rng(0).normal(size=(2, 3000))
    assert go_together(first, np.exp(first + 3 * second))
    assert not go_together(first, second) and not go_together(first[:5], first[:5])
