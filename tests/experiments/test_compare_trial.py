import time

import compare_toys
import gymnasium as gym
import numba
import numpy as np
import pytest
from compare_toys import ENV_ID, Improver
from hypothesis import given
from hypothesis import strategies as st

from tnt_gym.experiments import compare_trial
from tnt_gym.experiments.compare_agents import Contender
from tnt_gym.experiments.compare_trial import Trial, train
from tnt_gym.experiments.plugins import find_agent


def train_with(plugin, agent="toy", env=ENV_ID, seed=0, until=lambda point: False, **settings):
    """Return the curve and the agent of one trial of `plugin`."""
    agents = []

    def build(env, **keywords):
        agents.append(plugin(env, **keywords))
        return agents[0]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compare_trial, "find_agent", lambda name: build)
        return train(Trial(env, agent, seed, **settings), until), agents[0]


def test_a_curve_follows_the_agent_on_the_same_episodes():
    curve, _ = train_with(Improver, checkpoints=(40, 80, 120), env_kwargs={"length": 8, "pay": 0.5})
    assert [(point.steps, point.mean_length) for point in curve] == [(40, 8), (80, 8), (120, 8)]
    assert 1.5 < curve[0].mean_return == curve[1].mean_return < 2.5
    assert curve[2].mean_return == 4


@given(st.sets(st.integers(1, 200), min_size=1, max_size=6), st.integers(1, 60))
def test_points_hold_the_true_steps_of_an_agent_that_overshoots(checkpoints, rollout):
    settings = {"checkpoints": tuple(sorted(checkpoints)), "agent_settings": {"rollout": rollout}, "episodes": 1}
    curve, agent = train_with(Improver, **settings)
    assert [point.steps for point in curve] == sorted({-(-c // rollout) * rollout for c in checkpoints})
    assert curve[-1].steps == agent.steps


def test_only_learning_is_timed(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "process_time", lambda: now[0])

    class Slow(Improver):
        def __init__(self, env, seed):
            super().__init__(env)
            now[0] += 1000

        def learn(self, total_timesteps):
            now[0] += 1
            with numba.core.compiler_lock.global_compiler_lock, numba.core.compiler_lock.global_compiler_lock:
                now[0] += 1000
            now[0] += 2
            return super().learn(total_timesteps)

        def predict(self, *args, **keywords):
            now[0] += 1000
            return super().predict(*args, **keywords)

    assert [point.cpu_seconds for point in train_with(Slow, checkpoints=(5, 10))[0]] == [3, 6]


def test_predict_gets_its_state_back_and_hears_of_each_start():
    calls = []

    class Counting(Improver):
        def predict(self, observation, state=None, episode_start=None, deterministic=False):
            calls.append((state, bool(episode_start[0]), deterministic))
            return 0, (state or 0) + 1

    train_with(Counting, checkpoints=(1,), episodes=2, env_kwargs={"length": 3})
    assert calls == [(None, True, True), (1, False, True), (2, False, True)] * 2
    train_with(Counting, checkpoints=(1,), episodes=1, stochastic=True)
    assert calls[-1] == (9, False, False)


def test_an_endless_episode_is_cut_off():
    curve, _ = train_with(Improver, checkpoints=(100,), env_kwargs={"length": -1}, max_episode_steps=33)
    assert curve[0][2:] == (33, 33)


def test_an_agent_that_does_not_step_is_an_error():
    class Idle(Improver):
        def learn(self, total_timesteps):
            return self

    with pytest.raises(ValueError, match="took no step"):
        train_with(Idle, checkpoints=(10,))


@pytest.mark.filterwarnings("ignore:.*NaN")
def test_rewards_that_are_not_numbers_are_an_error():
    with pytest.raises(ValueError, match="sum to nan"):
        train_with(Improver, checkpoints=(10,), env_kwargs={"pay": np.nan})


@pytest.mark.parametrize(("plugin", "steps"), [(Improver, 12), (find_agent("a2c"), 15)])
def test_a_trial_can_end_early(plugin, steps):
    curve, _ = train_with(plugin, checkpoints=(5, 12, 10**9), episodes=1, until=lambda point: point.steps > 5)
    assert [point.steps for point in curve] == [5, steps]


@pytest.mark.parametrize(
    ("name", "settings", "steps"),
    [
        ("dqn", {"learning_starts": 20, "exploration_fraction": 0.8}, [52, 60, 152]),
        ("ppo", {"n_steps": 64, "n_epochs": 1}, [64, 192]),
    ],
)
def test_evaluating_changes_nothing_in_an_sb3_run(name, settings, steps):
    plugin = find_agent(name)
    curve, agent = train_with(plugin, env="CartPole-v1", seed=3, checkpoints=(50, 60, 150), agent_settings=settings)
    alone = plugin(gym.make("CartPole-v1"), seed=3, **settings).learn(150)
    np.testing.assert_array_equal(agent.policy.parameters_to_vector(), alone.policy.parameters_to_vector())
    assert [point.steps for point in curve] == steps


def test_episodes_played_at_once_match_those_played_in_turn():
    settings = {"n_steps": 8, "batch_size": 8, "n_epochs": 1, "policy_kwargs": {"lstm_hidden_size": 8}}
    plugin = find_agent("recurrent-ppo")
    curve, agent = train_with(plugin, env="CartPole-v1", checkpoints=(8,), episodes=35, agent_settings=settings)
    env, steps = gym.make("CartPole-v1"), 0
    for seed in np.random.SeedSequence(0, spawn_key=(1,)).generate_state(35).tolist():
        observation, state, ended = env.reset(seed=seed)[0], None, False
        while not ended:
            action, state = agent.predict(observation, state, deterministic=True)
            observation, _, terminated, truncated, _ = env.step(action)
            steps, ended = steps + 1, terminated or truncated
    assert curve[0][2:] == (steps / 35, steps / 35)


@pytest.mark.parametrize("output", ["state", "bmu", "belief", "prototype"])
def test_evaluation_shares_the_map_without_teaching_it(output, tmp_path):
    seen = []

    class Watcher(Improver):
        def learn(self, total_timesteps):
            super().learn(total_timesteps).env.model.save(tmp_path / "trained.npz")

        def predict(self, observation, state=None, episode_start=None, deterministic=False):
            seen.append(observation)
            return len(seen) % 4, None

    _, agent = train_with(Watcher, f"toy+tnt:{output}", "NoisyMaze-5x5-v0", checkpoints=(2000,))
    agent.env.model.save(tmp_path / "evaluated.npz")
    with np.load(tmp_path / "trained.npz") as trained, np.load(tmp_path / "evaluated.npz") as evaluated:
        np.testing.assert_equal(dict(evaluated), dict(trained))
    assert all(agent.env.observation_space.contains(observation) for observation in seen)
    assert len(np.unique(seen, axis=0)) >= 10
    if output == "bmu":
        assert set(seen) <= set(agent.env.model.nodes)


@pytest.mark.parametrize(
    ("text", "contender"),
    [
        ("recurrent-ppo", Contender("recurrent-ppo")),
        ("ppo+stack", Contender("ppo", frames=4)),
        ("ppo+stack:12", Contender("ppo", frames=12)),
        ("ppo+tnt", Contender("ppo", output="state")),
        ("ppo+tnt:belief", Contender("ppo", output="belief")),
        ("ppo+tnt:bmu", Contender("ppo", output="bmu")),
    ],
)
def test_agents_are_read(text, contender):
    assert Contender.parse(text) == contender


@pytest.mark.parametrize("text", ["", "+tnt", "a+", "a+tnt:best", "a+stack:0", "a+stack:1000", "a+stack+tnt"])
def test_other_forms_are_refused(text):
    with pytest.raises(ValueError, match=r"NAME\+stack|more than 999"):
        Contender.parse(text)


def test_a_stack_holds_the_last_frames():
    env = Contender.parse("a+stack:3").wrap(compare_toys.Echo(), seed=0)
    env.reset(seed=0)
    steps = [(env.step(0)[0], env.unwrapped.bit) for _ in range(8)]
    assert steps[-1][0].tolist() == [bit for _, bit in steps[-3:]]


@pytest.mark.parametrize(("shape", "stacked"), [((40, 50, 3), (40, 50, 12)), ((1, 40, 50), (4, 40, 50))])
def test_stacked_pictures_are_still_pictures(shape, stacked):
    space = gym.spaces.Box(0, 255, shape, np.uint8)
    camera = gym.wrappers.TransformObservation(compare_toys.Echo(), lambda bit: space.sample(), space)
    env = Contender.parse("a+stack").wrap(camera, seed=0)
    assert env.reset()[0].shape == env.observation_space.shape == stacked


@pytest.mark.parametrize(
    "settings", [{"checkpoints": ()}, {"checkpoints": (5, 5)}, {"checkpoints": (0,)}, {"episodes": 0}]
)
def test_impossible_trials_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Trial(ENV_ID, "ppo", 0, **{"checkpoints": (1,), **settings})
