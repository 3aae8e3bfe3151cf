"""Plans on made-up experience, against dense value iteration."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tnt_agents.planner.plan import Guide, Plan
from tnt_agents.planner.tasks import Task, towards, without_rewards

LEFT, RIGHT = 0, 1


def experience(counts, rewards, endings):
    """From arrays (source, action, target) of counts, mean rewards and numbers of endings."""
    where = np.nonzero(counts)
    return Task(*where, *(np.asarray(sums, float)[where] for sums in (counts, counts * rewards, endings)))


def dense_q(counts, rewards, endings, gamma):
    tries, q = counts.sum(axis=2), np.zeros(counts.shape[:2])
    for _ in range(600):
        q = (counts * rewards + gamma * (counts - endings) * q.max(axis=1)).sum(axis=2) / tries
    return q


def random_world(seed, n, n_actions):
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 9, (n, n_actions, n)) * (rng.random((n, n_actions, n)) < 0.3)
    counts[np.arange(n), :, rng.integers(n, size=n)] += 1
    return counts, rng.normal(rng.choice([-2, 0, 2]), 1, counts.shape), rng.binomial(counts, 0.1)


def corridor(n, tries=100):
    counts = np.zeros((n, 2, n))
    counts[np.arange(n), LEFT, np.maximum(np.arange(n) - 1, 0)] = tries
    counts[np.arange(n), RIGHT, np.minimum(np.arange(n) + 1, n - 1)] = tries
    return counts, np.zeros_like(counts), np.zeros_like(counts)


def guide_for(*world):
    guide = Guide(experience(*world), len(world[0]), world[0].shape[1], 0.99, 1.0, None)
    guide.refresh(0)
    return guide


def certain(node, n):
    return np.eye(n, dtype=np.float32)[[node]]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 12), st.integers(1, 4), st.sampled_from([0.5, 0.95]))
def test_values_are_those_of_dense_value_iteration_from_any_first_guess(seed, n, n_actions, gamma):
    world = random_world(seed, n, n_actions)
    expected, plan = dense_q(*world, gamma), Plan(experience(*world), n, n_actions, gamma)
    assert_allclose(plan.action_values + plan.origin, expected, atol=2e-3)
    other = Plan(experience(*random_world(seed + 1, n, n_actions)), n, n_actions, gamma)
    again = Plan(experience(*world), n + 3, n_actions, gamma, other)
    assert_allclose(again.action_values[:n] + again.origin, expected, atol=0.03 * np.abs(expected).max() + 0.5)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_unit_of_reward_changes_no_choice(scale):
    counts, rewards, endings = random_world(0, 10, 3)
    plain, scaled = guide_for(counts, rewards, endings), guide_for(counts, scale * rewards, endings)
    for node in [*range(10)] * 5:
        assert plain.act(certain(node, 10), False, 0.5) == scaled.act(certain(node, 10), False, 0.5)


def test_replanning_after_a_small_change_costs_less_than_starting_again():
    counts, rewards, endings = corridor(200)
    rewards[198, RIGHT, 199], endings[198, RIGHT, 199] = 1, 100
    first = Plan(experience(counts, rewards, endings), 200, 2, 0.99)
    counts[5, RIGHT, 5] += 30
    warm, cold = (Plan(experience(counts, rewards, endings), 200, 2, 0.99, earlier) for earlier in (first, None))
    assert warm.work < cold.work / 2
    assert_allclose(warm.action_values, cold.action_values, rtol=0.01)


@pytest.mark.parametrize("cost", [0, -1])
def test_only_a_guide_counts_on_an_untried_action(cost):
    counts, rewards, endings = corridor(5)
    rewards += cost
    rewards[0, LEFT, 0], endings[0, LEFT, 0] = 1, 100
    counts[4, RIGHT] = 0
    q = Plan(experience(counts, rewards, endings), 5, 2, 0.99).action_values
    assert (q[:, RIGHT] <= q[:, LEFT]).all()
    assert guide_for(counts, rewards, endings).act(certain(4, 5), False, 0.0) == RIGHT


def test_curiosity_walks_to_a_distant_untried_action_whatever_the_rewards():
    counts, rewards, endings = corridor(20)
    rewards[0], counts[19, RIGHT] = 50, 0
    guide = Guide(without_rewards(experience(counts, rewards, endings)), 20, 2, 0.99, 1.0, None)
    guide.refresh(0)
    assert guide.route(2) == list(range(2, 20))


def test_a_guide_weighs_the_whole_belief_and_not_just_the_likeliest_node():
    counts = np.zeros((2, 2, 2))
    counts[:, :, 0] = 1000
    rewards = np.array([[1.0, 0.9], [0.0, 0.9]])[:, :, None]
    assert guide_for(counts, rewards, counts).act(np.array([[0.7, 0.3]], np.float32), False, 0.0) == 1
    assert guide_for(counts, rewards, counts).act(certain(0, 2), False, 0.0) == 0


def test_ties_are_broken_evenly():
    nothing = np.zeros((1, 4, 1))
    actions = [guide_for(nothing, nothing, nothing).act(certain(0, 1), False, u) for u in (np.arange(240) + 0.5) / 240]
    assert np.bincount(actions).tolist() == [60] * 4


def test_a_guide_tires_of_an_action_that_gets_nowhere_and_later_tries_it_again():
    counts, rewards, endings = corridor(4)
    rewards[2, RIGHT, 3], endings[2, RIGHT, 3] = 1, 100
    guide = guide_for(counts, rewards, endings)
    actions = [guide.act(certain(1, 4), False, 0.0) for _ in range(20)]
    assert actions[0] == RIGHT and LEFT in actions
    guide.refresh(5000)
    assert guide.act(certain(1, 4), False, 0.0) == RIGHT


@pytest.mark.parametrize(("tries", "actions"), [(5, {LEFT, RIGHT}), (100, {RIGHT})])
def test_a_lost_guide_moves_at_random_only_where_the_map_is_young(tries, actions):
    counts, rewards, endings = corridor(4, tries)
    rewards[2, RIGHT, 3], endings[2, RIGHT, 3] = 1, tries
    assert {guide_for(counts, rewards, endings).act(certain(2, 4), True, u) for u in (0.2, 0.8)} == actions


def test_a_goal_is_worth_the_discount_of_the_way_there_and_endings_still_end():
    counts, rewards, endings = corridor(6)
    endings[0, RIGHT, 1] = 100
    plan = Plan(towards(experience(counts, rewards + 7, endings), np.arange(6) == 4), 6, 2, 0.5)
    assert_allclose(plan.action_values.max(axis=1), [0, 0.25, 0.5, 1, 0.5, 1])
    assert plan.route(1) == [1, 2, 3, 4] and plan.route(0) == [0]
