import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tnt_gym import START, GrowingTNT
from tnt_gym.learners.growing.groups.merging import group_nodes
from tnt_gym.model.steps import Steps


def grouped(rows, nodes, k, n_numbers=1):
    rows = np.reshape(rows, (len(nodes), -1)).astype(float)
    prototypes = np.array([np.nanmean(rows[nodes == node], axis=0) for node in range(nodes.max() + 1)])
    return group_nodes(Steps(rows, np.append(START, np.zeros(len(nodes) - 1, int))), nodes, prototypes, n_numbers, k)


def test_a_rare_level_outlasts_a_faint_difference_between_common_nodes():
    rng = np.random.default_rng(0)
    nodes = rng.permutation(np.repeat([0, 1, 2, 3], [30_000, 30_000, 30_000, 60]))
    rows = np.array([4.0, 4.4, 8.0, 0.0])[nodes] + rng.normal(size=len(nodes))
    rows[::50] = np.nan
    assert grouped(rows, nodes, 3).tolist() == [1, 1, 2, 0]


def test_nodes_with_one_mean_are_told_apart_by_their_spread_and_their_motion():
    rng, nodes, rows = np.random.default_rng(0), np.repeat(np.arange(6), 1000), [0.0]
    for node in nodes[1:]:
        pull, spread = [(0.0, 1.0), (0.0, 3.0), (-0.9, 0.44)][node % 3]
        rows.append(pull * rows[-1] + spread * rng.normal())
    groups = grouped(rows, nodes, 3)
    assert_array_equal(groups[:3], groups[3:])
    assert set(groups) == {0, 1, 2}


def test_of_equally_distant_nodes_those_that_follow_each_other_share_a_label():
    noise = np.random.default_rng(0).normal(size=(4000, 4))
    for cycles in ([[0, 1], [2, 3]], [[0, 2], [1, 3]]):
        nodes = np.tile(np.repeat(cycles, 10, axis=1), 100).ravel()
        groups = grouped(4 * np.eye(4)[nodes] + noise, nodes, 2, n_numbers=4)
        assert np.ptp(groups[cycles], axis=1).tolist() == [0, 0] and np.ptp(groups) == 1


@pytest.mark.parametrize("k", [5, 300])
def test_a_large_map_with_few_looks(k):
    nodes = np.tile(np.arange(1000), 3)
    groups = grouped(nodes % 5, nodes, k, n_numbers=0)
    assert set(groups) == set(range(k))
    assert len(set(zip(groups, np.arange(1000) % 5, strict=True))) == k


def test_error_codes_do_not_blur_the_levels():
    rng = np.random.default_rng(0)
    levels = np.repeat(rng.integers(4, size=200), 25)
    series = np.where(rng.random(5000) < 0.05, 999, np.take([0, 1, 9, 10], levels) + 0.1 * rng.normal(size=5000))
    model = GrowingTNT(gym.spaces.Box(-np.inf, np.inf, (1,))).fit(series)
    assert np.mean(model.groups(2)[model.smooth(series)] == levels // 2) > 0.99


def test_a_rooms_cells_are_grouped_by_their_symbols_and_every_id_has_a_label():
    env = gym.make("AliasedRoom-v0").unwrapped
    model = GrowingTNT(env.observation_space, env.action_space, max_nodes=200)
    with pytest.raises(ValueError, match="no nodes yet"):
        model.groups(2)
    before = model.fit(*env.walk(1500, 0)[:3]).to_bytes()
    assert model.n_nodes > 4
    assert_array_equal(model.groups(4), model.prototypes.argmax(axis=1))
    assert_array_equal(model.groups(1), np.zeros(200))
    assert sorted(model.groups(1000)[model.nodes]) == list(range(model.n_nodes))
    assert model.to_bytes() == before
    with pytest.raises(ValueError, match="k must be a whole number"):
        model.groups(0)
