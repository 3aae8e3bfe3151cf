"""The planner as users meet it."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple
from gymnasium.wrappers import TransformAction, TransformObservation, TransformReward
from numpy.testing import assert_array_equal

import tnt_gym
from tnt_agents import BeliefPlanner
from tnt_gym.reproduce.planning.trials import CoverTrial, Trial, informed_score, learning_curve, steps_to_cover
from tnt_gym.reproduce.planning.worlds import World
from tnt_gym.storage.archive import read_archive, write_archive


def maze(**settings):
    return gym.make("NoisyMaze-5x5-v0", **settings)


def lake():
    return gym.make("FrozenLake-v1", is_slippery=False)


class Log(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.calls = []

    def reset(self, **options):
        self.calls.append("reset")
        return self.env.reset(**options)

    def step(self, action):
        self.calls.append(action)
        return self.env.step(action)


def episode(agent, env, limit=100, **reset):
    """Return the observations, the true states if the env tells them, and the return."""
    observation, info = env.reset(seed=1, **reset)
    observations, states, total, state, over = [observation], [info.get("state")], 0.0, None, False
    while not over and len(observations) <= limit:
        action, state = agent.predict(observation, state, deterministic=True)
        assert action in env.action_space
        observation, reward, terminated, truncated, info = env.step(action)
        observations, states = [*observations, observation], [*states, info.get("state")]
        total, over = total + reward, terminated or truncated
    return observations, states, total


@pytest.fixture(scope="module")
def trained():
    return BeliefPlanner(maze()).learn(6000)


@pytest.mark.parametrize(
    "world",
    [
        World("noisy", "NoisyMaze-10x10-v0", 15_000, 200, {"noise": 0.5}),
        World("aliased", "AliasedRoom-v0", 40_000, 200),
        World("costly", "CliffWalking-v1", 3000, 1, {"max_episode_steps": 100}),
    ],
    ids=lambda world: world.title,
)
def test_it_comes_close_to_planning_on_the_true_world(world):
    (end,) = learning_curve(Trial(world, 0, (world.steps,)))
    assert end.finished == 1 and end.mean_length < 1.15 * informed_score(world, 0).mean_length


def test_training_episodes_get_short_too():
    agent = BeliefPlanner(env := Log(maze())).learn(10_000)
    env.calls.clear()
    agent.learn(2000)
    assert 2000 / env.calls.count("reset") < 1.5 * informed_score(World("", "NoisyMaze-5x5-v0", 0, 200), 0).mean_length


def test_a_time_limit_is_no_ending():
    agent = BeliefPlanner(TransformReward(maze(goal=None, max_steps=5), lambda _: 1.0), gamma=0.9).learn(2000)
    assert not agent.model.experience().endings.any()
    assert np.median(agent.action_values[agent.model.nodes]) == pytest.approx(10, rel=0.02)


def test_short_calls_and_predictions_between_them_change_nothing():
    whole, sliced = BeliefPlanner(Log(maze()), seed=3).learn(900), BeliefPlanner(Log(maze()), seed=3)
    for steps in (0, 1, 1, 7, 291, 600):
        sliced.learn(steps, progress_bar=steps == 600).predict(np.array([40.0, 40.0]))
        sliced.route()
    assert sliced.env.calls == whole.env.calls and sliced.num_timesteps == 900
    assert len(whole.env.calls) - whole.env.calls.count("reset") == 900
    assert_array_equal(sliced.action_values, whole.action_values)
    assert BeliefPlanner(Log(maze()), seed=4).learn(900).env.calls != whole.env.calls


def test_curiosity_ignores_rewards_and_keeps_them_for_later():
    paid, unpaid = (BeliefPlanner(Log(TransformReward(lake(), pay))).explore(1500) for pay in (float, lambda _: 0))
    assert paid.env.calls == unpaid.env.calls
    observations, _, total = episode(paid, lake())
    assert total == 1 and len(observations) == 7


def test_curiosity_tries_everything_long_before_a_random_walk():
    env = gym.make("NoisyMaze-10x10-v0", goal=None, noise=0.0)
    seen = BeliefPlanner(env).explore(1800).model.experience()
    walk = env.walk(1800, seed=0)
    assert len(set(zip(seen.sources, seen.moves, strict=True))) == 400
    assert len(set(zip(walk.states, walk.actions, strict=True))) < 380


def test_curiosity_covers_a_noisy_maze_in_half_the_steps_of_a_random_walk():
    covers = [steps_to_cover(CoverTrial(10, seed, 50_000)) for seed in range(5)]
    assert np.median([cover["curiosity"] / cover["random"] for cover in covers]) < 0.5


def test_every_cell_can_be_made_the_goal_without_a_new_step():
    agent = BeliefPlanner(env := Log(maze(goal=None))).explore(8000)
    env.calls.clear()
    for cell in range(25):
        agent.set_goal(np.array([cell % 5 + 0.5, cell // 5 + 0.5]))
        assert cell in episode(agent, maze(goal=None), 25, options={"state": 24 - cell})[1]
    assert not env.calls


def test_a_goal_replaces_the_rewards_until_it_is_taken_back():
    agent = BeliefPlanner(lake()).explore(1500)
    agent.set_goal(3)
    assert episode(agent, lake(), 3)[0] == [0, 1, 2, 3]
    agent.set_goal(None)
    assert episode(agent, lake())[2] == 1


def test_a_goal_is_kept_while_the_map_changes():
    agent = BeliefPlanner(maze(goal=None)).explore(600)
    agent.set_goal(np.array([2.5, 2.5]))
    agent.explore(6000)
    assert 12 in episode(agent, maze(goal=None), 15, options={"state": 0})[1]


def test_a_goal_that_is_not_on_the_map_is_refused(trained):
    before = trained.action_values
    walled = BeliefPlanner(gym.make("FrozenLake-v1", desc=["SFH", "FFH", "HHG"])).explore(500)
    for agent, goal in ((trained, np.array([9.0, 2.0])), (walled, 8), (BeliefPlanner(lake()), 0)):
        with pytest.raises(ValueError, match="no place on the map"):
            agent.set_goal(goal)
    assert_array_equal(trained.action_values, before)


def test_the_route_leads_from_the_agent_to_the_goal():
    agent = BeliefPlanner(env := lake())
    assert agent.route() == []
    cells = agent.learn(2000).model.prototypes[agent.route()].argmax(axis=1)
    assert cells[0] == env.unwrapped.s and cells[-1] == 15
    assert set(np.diff(cells)) <= {1, 4}


def test_predict_works_untrained_and_teaches_nothing(tmp_path):
    agent = BeliefPlanner(maze())
    assert {agent.predict(np.ones(2))[0] for _ in range(50)} == {0, 1, 2, 3}
    agent.learn(700).save(tmp_path / "before")
    episode(agent, maze(noise=3.0))
    agent.save(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()


def test_predict_gives_up_an_action_that_keeps_failing_and_forgets_that_at_a_reset():
    agent, state, actions = BeliefPlanner(lake()).learn(1500), None, []
    for _ in range(60):
        action, state = agent.predict(14, state, deterministic=True)
        actions.append(action)
    assert actions[:2] == [2, 2] and set(actions) != {2}
    assert agent.predict(14, state, True, deterministic=True)[0] == 2


def test_a_batch_is_its_rows_one_by_one(trained):
    walks = np.stack([maze().walk(30, seed).observations for seed in range(3)], axis=1)
    state, states = None, [None] * 3
    for time, observations in enumerate(walks):
        starts = np.array([time == 0, time % 7 == 0, False])
        actions, state = trained.predict(observations, state, starts, deterministic=True)
        for n in range(3):
            action, states[n] = trained.predict(observations[n], states[n], starts[n], deterministic=True)
            assert action == actions[n]


def test_sb3_can_evaluate_it(trained):
    pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    returns, lengths = evaluate_policy(trained, make_vec_env(maze, 4, seed=0), 40, return_episode_rewards=True)
    assert min(returns) == 1 and np.mean(lengths) < 9


def test_nested_observations_and_continuous_actions(tmp_path):
    def make():
        space = Dict(place=Tuple([Discrete(4, start=1), Discrete(4)]), bits=MultiBinary(2))
        env = TransformObservation(lake(), lambda s: {"place": (s // 4 + 1, s % 4), "bits": np.ones(2, "i1")}, space)
        return TransformAction(env, lambda push: 2 * int(push[0] > 0) + int(push[1] > 0), Box(-1, 1, (2,)))

    BeliefPlanner(make()).learn(3000).save(tmp_path / "agent")
    agent = BeliefPlanner.load(tmp_path / "agent", make())
    assert episode(agent, make())[2] == 1
    batch = {"place": (np.array([1, 2, 1]), np.array([0, 0, 1])), "bits": np.ones((3, 2), "i1")}
    assert agent.predict(batch)[0].shape == (3, 2)


def test_a_saved_agent_keeps_its_values_and_goal_and_goes_on(trained, tmp_path):
    trained.save(path := tmp_path / "agent")
    agent = BeliefPlanner.load(path)
    assert_array_equal(agent.action_values, trained.action_values)
    with pytest.raises(ValueError, match="no env"):
        agent.learn(1)
    agent.set_goal(np.array([0.5, 0.5]))
    agent.save(path)
    again = BeliefPlanner.load(path, maze())
    assert_array_equal(again.action_values, agent.action_values)
    assert again.learn(600).num_timesteps == 6600 and again.model.steps_learned > trained.model.steps_learned


@pytest.mark.parametrize(
    ("meta", "arrays"),
    [
        ({"gamma": 1}, {}),
        ({"seed": "a"}, {}),
        ({"steps": -1}, {}),
        ({}, {"map": np.zeros(3, np.uint8)}),
        ({"gamma": None}, {}),
        ({}, {"returns": np.zeros((2, 3))}),
        ({}, {"goal": np.array([16.0])}),
    ],
)
def test_a_file_with_wrong_values_is_refused(tmp_path, meta, arrays):
    BeliefPlanner(lake()).learn(50).save(path := tmp_path / "agent")
    kind, good_meta, good_arrays = read_archive(path)
    write_archive(path, kind, good_meta | meta, good_arrays | arrays)
    with pytest.raises(ValueError, match="usable agent"):
        BeliefPlanner.load(path)


def test_bad_input_is_named(trained, tmp_path):
    trained.model.save(tmp_path / "map")
    trained.save(tmp_path / "agent")
    foreign = BeliefPlanner(maze()).predict(np.ones(2))[1]
    for message, call in {
        "single Gymnasium env": lambda: BeliefPlanner(gym.make_vec("NoisyMaze-5x5-v0")),
        "gamma": lambda: BeliefPlanner(maze(), gamma=float("nan")),
        "seed": lambda: BeliefPlanner(maze(), seed=-1),
        "max_nodes": lambda: BeliefPlanner(maze(), max_nodes=0),
        "total_timesteps": lambda: trained.learn(-1),
        "a reward must": lambda: BeliefPlanner(TransformReward(maze(), lambda _: np.nan)).learn(1),
        "infinite": lambda: trained.predict(np.array([np.inf, 0])),
        "shape": lambda: trained.predict(np.ones(3)),
        "episode_start": lambda: trained.predict(np.ones((2, 2)), episode_start=[True]),
        "this agent's predict": lambda: trained.predict(np.ones(2), foreign),
        "as many observations": lambda: trained.predict(np.ones((2, 2)), trained.predict(np.ones(2))[1]),
        "holds a GrowingTNT": lambda: BeliefPlanner.load(tmp_path / "map"),
        "holds a 'BeliefPlanner'": lambda: tnt_gym.load(tmp_path / "agent"),
        "observation_space": lambda: BeliefPlanner.load(tmp_path / "agent", lake()),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
