"""Drawn actions, the scoreboard of the styles, and the variety of training."""

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tnt_agents import BeliefPlanner
from tnt_agents.planner.exploration import unexplained_share
from tnt_agents.planner.policy import DASHING, GREEDY, HASTY, RANDOM, SHUFFLING, STYLES, Player, Style
from tnt_agents.planner.scoreboard import Scoreboard
from tnt_agents.planner.strategy import Strategy
from tnt_gym import POMDP
from tnt_gym.model.dynamics import Outcomes
from tnt_gym.model.emissions import Categorical


class Boxes(gym.Env):
    """Each of 12 boxes pays once in an episode of 12 steps, the later ones more, and nothing shows which are open."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(12)

    def reset(self, *, seed=None, options=None):
        self.opened = []
        return 0, {}

    def step(self, action):
        reward = 0.0 if action in self.opened else 1 + action / 12
        self.opened.append(action)
        return 0, reward, False, len(self.opened) == 12, {}


def actions_of(agent, observations):
    actions, state = [], None
    for observation in observations:
        action, state = agent.predict(observation, state, deterministic=True)
        actions.append(action)
    return actions


def drawn(style, steps, values=(0, 0, 0, 1.0)):
    player, actions = Player(1, 4, 0), []
    strategy = Strategy.qmdp(np.array([values], float), np.full((1, 4), np.inf))
    for _ in range(steps):
        player.choose(strategy, style, np.zeros((1, 1)), np.zeros(1, np.int64), np.ones((1, 1), np.float32))
        actions.append(player.actions[0])
    return np.array(actions)


def test_deterministic_ties_are_drawn_evenly_by_the_seed_and_the_observations():
    agents = [BeliefPlanner(gym.make("FrozenLake-v1"), seed=seed) for seed in (0, 0, 1)]
    first, same, other = (actions_of(agent, [0] * 1000) for agent in agents)
    assert first == same == actions_of(agents[0], [0] * 1000) != other
    assert actions_of(agents[0], [1] + [0] * 999)[1:] != first[1:]
    assert_allclose(np.bincount(first), 250, atol=50)


def test_only_the_best_actions_are_drawn():
    assert_allclose(np.bincount(drawn(GREEDY, 1000, (-2, -1, -1.001, -1))), [0, 500, 0, 500], atol=50)


@pytest.mark.parametrize("epsilon", [0.1, 0.3, 1.0])
def test_a_style_has_its_share_of_random_actions(epsilon):
    assert np.mean(drawn(Style(epsilon), 4000) != 3) == pytest.approx(0.75 * epsilon, abs=0.02)


def test_shuffling_uses_each_action_before_any_again():
    rounds = drawn(SHUFFLING, 400).reshape(-1, 4)
    assert (np.sort(rounds) == range(4)).all() and len(np.unique(rounds, axis=0)) > 20


def test_dashing_holds_some_actions_for_very_long():
    actions = drawn(DASHING, 20_000)
    ends = np.flatnonzero(np.diff(actions))
    lengths = np.diff(ends)[actions[ends[1:]] != 3]
    assert np.mean(lengths >= 30) == pytest.approx(1 / 30, abs=0.015)


def scoreboard(means, steps=1000, board=None):
    board, rng = board or Scoreboard(), np.random.default_rng(0)
    for style, mean in means.items():
        for result in rng.normal(mean, 1, 50):
            board.add(style, result, steps)
    return board


def test_a_lead_is_welchs_t():
    board, samples = Scoreboard(), ([1.0, 2.0, 4.0, 4.0], [3.0, 7.0, 8.0])
    for style, results in zip((GREEDY, RANDOM), samples, strict=True):
        for result in results:
            board.add(style, result, 7)
    error = np.sqrt(sum(np.var(each, ddof=1) / len(each) for each in samples))
    assert board.leads(7)[STYLES.index(RANDOM)] == pytest.approx((6 - 2.75) / error)


def test_greedy_play_is_given_up_only_on_evidence_that_is_clear_and_recent():
    assert Scoreboard().best(0) == scoreboard({GREEDY: 0, RANDOM: 0.1}).best(1000) == GREEDY
    board = scoreboard({GREEDY: 0, RANDOM: 1, SHUFFLING: 2})
    assert board.best(1000) == SHUFFLING and board.best(3000) == GREEDY
    assert scoreboard({GREEDY: 4}, 1500, board).best(1500) == GREEDY


def test_where_the_greedy_action_repeats_itself_it_does_not_lose_to_random_actions(tmp_path):
    (agent := BeliefPlanner(env := Boxes()).learn(8000)).save(tmp_path / "agent")
    actions = actions_of(BeliefPlanner.load(tmp_path / "agent"), [0] * 12)
    assert actions == actions_of(agent, [0] * 12)
    env.reset()
    assert sum(env.step(action)[1] for action in actions) > 17.5 * (1 - (11 / 12) ** 12)


def test_a_hasty_style_plans_for_a_shorter_horizon():
    """Action 0 ends the episode with 1, and action 1 starts a way of 10 steps that ends with 2."""
    states, ends = np.arange(10), np.ones(10, bool)
    stop = Outcomes(states, states, np.ones(10), ends, np.ones(10))
    go = Outcomes(states, (states + 1) % 10, 2.0 * (states == 9), states == 9, np.ones(10))
    spaces, shown = (gym.spaces.Discrete(10), gym.spaces.Discrete(2)), {"categorical": Categorical(np.eye(10))}
    world = POMDP(*spaces, outcomes=[stop, go], start=np.eye(10)[0], emissions=shown)
    agent = BeliefPlanner(gym.make("POMDP-v0", model=world), model=world)
    assert agent.predict(0)[0] == 1
    scoreboard({GREEDY: 0, HASTY: 2}, 0, agent._scoreboard)
    assert agent.predict(0)[0] == 0 and agent.action_values[0].argmax() == 1


def test_it_learns_to_ask_the_priest_and_acts_the_same_once_loaded(tmp_path):
    agent = BeliefPlanner(env := gym.make("HeavenHell-v0")).learn(30_000)
    agent.save(tmp_path / "agent")
    for seed in range(8):
        observation, state, seen, actions, over = env.reset(seed=seed)[0], None, [], [], False
        while not over:
            action, state = agent.predict(observation, state, deterministic=True)
            seen, actions = [*seen, observation], [*actions, action]
            observation, reward, terminated, truncated, _ = env.step(action)
            over = terminated or truncated
        assert reward == 1
    assert actions_of(BeliefPlanner.load(tmp_path / "agent"), seen) == actions


def test_training_without_resets_is_varied_too():
    agent = BeliefPlanner(gym.make("LoadUnload-v0", max_steps=None), gamma=0.95).learn(30_000)
    assert agent._scoreboard.sums[:, 0].all()


def test_training_crosses_a_long_blank_corridor():
    """Random actions would get there some four times."""
    agent = BeliefPlanner(gym.make("TMaze-v0", length=30), seed=1).learn(30_000)
    assert agent.model.experience().endings.sum() > 20


def test_the_unexplained_share_is_the_variance_within_groups():
    rng = np.random.default_rng(0)
    groups = rng.integers(3, size=(20_000, 2))
    means = groups[:, 0] - groups[:, 1]
    assert unexplained_share(np.column_stack((groups, means))) == 0
    noisy = means + rng.normal(size=len(means))
    assert unexplained_share(np.column_stack((groups, noisy))) == pytest.approx(1 / noisy.var(), rel=0.05)
