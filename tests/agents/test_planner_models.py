"""The planner with a model that it is given, and the model that it hands to the solver."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tnt_agents import BeliefPlanner, solve
from tnt_agents.planner.plan import Plan
from tnt_agents.planner.strategy import cautious_model
from tnt_agents.planner.tasks import Task, places_like
from tnt_gym import POMDP, TNT, GrowingTNT
from tnt_gym.model.dynamics import Outcomes
from tnt_gym.model.emissions import Categorical, Gaussian


def informed(env_id, **settings):
    env = gym.make(env_id, **settings)
    return BeliefPlanner(env, model=env.unwrapped.true_model())


def played(agent, env_id, episodes=40, **settings):
    """Return the actions, and the discounted return of each episode."""
    envs = gym.make_vec(env_id, episodes, **settings)
    observations, state, history = envs.reset(seed=0)[0], None, []
    returns, weights = np.zeros(episodes), np.ones(episodes)
    while weights.any():
        actions, state = agent.predict(observations, state, deterministic=True)
        history.append(np.where(weights > 0, actions, -1))
        observations, rewards, terminated, truncated, _ = envs.step(actions)
        returns += weights * rewards
        weights *= getattr(agent, "gamma", None) or agent.discount
        weights[terminated | truncated] = 0
    return np.array(history), returns


@pytest.mark.parametrize("env_id", ["HeavenHell-v0", "Tiger-v0", "TMaze-v0", "CheeseMaze-v0"])
def test_with_a_true_model_it_earns_what_the_solver_does_before_any_learning(env_id):
    agent = informed(env_id)
    assert agent.gamma == agent.model.discount
    assert_allclose(played(agent, env_id)[1].mean(), played(solve(agent.model), env_id)[1].mean(), rtol=0.01)


def test_learning_on_a_frozen_model_plays_it_and_changes_nothing():
    agent, results = informed("HeavenHell-v0"), []
    before = agent.model.to_bytes()
    agent.learn(110, lambda found, _: results.extend(found["rewards"][found["dones"]]) or True)
    assert results == [1.0] * 11 and agent.model.to_bytes() == before


def test_a_frozen_model_is_saved_with_the_agent_and_opened_from_either_kind_of_file(tmp_path):
    agent = informed("Tiger-v0")
    agent.save(tmp_path / "agent")
    agent.model.save(tmp_path / "tiger.npz")
    others = BeliefPlanner.load(tmp_path / "agent"), BeliefPlanner(agent.env, model=tmp_path / "tiger.npz")
    for other in (*others, pickle.loads(pickle.dumps(agent))):
        assert_array_equal(played(other, "Tiger-v0")[0], played(agent, "Tiger-v0")[0])
    informed("HeavenHell-v0").model.write(path := tmp_path / "heaven.pomdp")
    agent = BeliefPlanner(gym.make("POMDP-v0", model=path), model=str(path))
    assert played(agent, "POMDP-v0", model=path)[1].min() > 0.89


def test_a_goal_is_a_symbol_that_a_state_shows():
    agent = informed("HeavenHell-v0")
    agent.set_goal(8)
    observation, state, seen = agent.env.reset(seed=0)[0], None, []
    for _ in range(2):
        action, state = agent.predict(observation, state, deterministic=True)
        seen.append(observation := agent.env.step(action)[0])
    assert seen == [7, 8]


def test_the_places_like_a_symbol_are_those_that_often_show_it():
    stay = Outcomes(np.arange(3), np.arange(3), np.zeros(3), np.zeros(3, bool), np.ones(3))
    shown = Categorical([[[0.8, 0.199, 0.001], [0.5, 0.5, 0], [0.1, 0.9, 0]], [[0, 1, 0]] * 3])
    world = POMDP(gym.spaces.Discrete(3), None, outcomes=[stay], start=np.ones(3) / 3, emissions={"categorical": shown})
    assert places_like(world, np.array([0.0])).tolist() == [True, True, False]
    assert not places_like(world, np.array([2.0])).any()


def test_a_snapshot_gives_the_values_and_the_route_of_its_map_by_id():
    taught = BeliefPlanner(gym.make("NoisyMaze-5x5-v0")).learn(6000)
    agent, nodes = BeliefPlanner(taught.env, model=taught.model.snapshot()), taught.model.nodes
    assert_allclose(agent.action_values[nodes].max(axis=1), taught.action_values[nodes].max(axis=1), atol=0.03)
    assert len(route := agent.learn(1).route()) > 1 and set(route) <= set(nodes)
    assert played(agent, "NoisyMaze-5x5-v0")[1].mean() > 0.9


def test_the_true_model_of_a_maze_fits_its_env():
    assert played(informed("NoisyMaze-5x5-v0"), "NoisyMaze-5x5-v0")[1].mean() > 0.9


def test_a_given_map_is_acted_on_at_once_and_taught_further():
    model = BeliefPlanner(gym.make("NoisyMaze-5x5-v0")).learn(6000).model
    agent, before = BeliefPlanner(gym.make("NoisyMaze-5x5-v0"), model=model), model.steps_learned
    assert played(agent, "NoisyMaze-5x5-v0")[1].mean() > 0.9
    assert agent.learn(600).model is model and model.steps_learned > before


def test_a_model_that_does_not_fit_is_refused_and_left_alone():
    env, agent = gym.make("NoisyMaze-5x5-v0"), informed("Tiger-v0")
    model = GrowingTNT(env.observation_space, env.action_space)
    for message, call in {
        "observation_space": lambda: BeliefPlanner(agent.env, model=model, max_nodes=9),
        "snapshot": lambda: BeliefPlanner(env, model=TNT(env.observation_space, env.action_space)),
        "max_nodes": lambda: BeliefPlanner(agent.env, model=agent.model, max_nodes=9),
        "frozen": lambda: agent.explore(1),
        "an action's code": lambda: agent.tracker.step(np.zeros(1), 3, False),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
    assert model.max_nodes is None


def test_the_solver_sees_each_action_with_one_more_try_that_went_worst():
    """At node 0, action 0 paid 1 in nine tries, action 1 cost 1 in three, and action 2 is untried."""
    sources, actions, counts = np.array([0, 0]), np.array([0, 1]), np.array([9.0, 3.0])
    task = Task(sources, actions, np.array([0, 2]), counts, counts * [1, -1], counts * [0, 1])
    stay = Outcomes(np.arange(2), np.arange(2), np.zeros(2), np.zeros(2, bool), np.ones(2))
    spaces, shown = (gym.spaces.Discrete(2), gym.spaces.Discrete(3)), {"categorical": Categorical(np.eye(2))}
    snapshot = POMDP(*spaces, outcomes=[stay] * 3, start=[1, 0], emissions=shown)
    world = cautious_model(snapshot, np.array([0, 2]), Plan(task, 3, 3, 0.9))
    assert_allclose(world.rewards, [[0.8, 0], [-1, 0], [-1, 0]])
    assert_allclose(world.endings, [[0.1, 0], [1, 0], [1, 0]])
    assert_allclose(world.transitions(0).toarray(), [[0.9, 0.1], [0, 1]])


def test_without_a_state_an_observation_that_cannot_be_the_first_is_taken_for_what_it_is():
    cells = np.arange(5)
    moves = [Outcomes(cells, to, 1.0 * (to == 2), to == 2, np.ones(5)) for to in np.clip([cells - 1, cells + 1], 0, 4)]
    emissions = {"gaussian": Gaussian(1.0 * cells[:, None], [[0.04]])}
    line = POMDP(
        gym.spaces.Box(-9, 9, (1,)), gym.spaces.Discrete(2), outcomes=moves, start=np.eye(5)[0], emissions=emissions
    )
    agent, seen = BeliefPlanner(gym.make("POMDP-v0", model=line), model=line), np.float32([[0], [1], [3], [4]])
    for episode_start in (None, [False] * 4):
        assert agent.predict(seen, None, episode_start, deterministic=True)[0].tolist() == [1, 1, 0, 0]


def test_an_action_that_shows_nothing_makes_no_state_look_like_the_goal():
    stay, heard = np.arange(2), [[0.85, 0.15], [0.15, 0.85]]
    moves = [Outcomes(stay, stay, np.zeros(2), np.zeros(2, bool), np.ones(2))] * 2
    emissions = {"categorical": Categorical([heard, np.full((2, 2), 0.5), np.full((2, 2), 0.5)])}
    world = POMDP(gym.spaces.Discrete(2), gym.spaces.Discrete(2), outcomes=moves, start=(0.5, 0.5), emissions=emissions)
    assert places_like(world, np.array([1.0])).tolist() == [False, True]
