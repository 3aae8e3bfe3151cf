import sys

import compare_toys
import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from tnt_gym.experiments.plugins import adapter_of, agent_names, find_agent

VECTOR = spaces.Box(-1, 1, (3,))


def env_with(observations=VECTOR, actions=None):
    env = gym.Env()
    env.observation_space, env.action_space = observations, actions or spaces.Discrete(2)
    return env


def test_an_unknown_name_lists_the_valid_ones():
    with pytest.raises(ValueError, match=r"'pop'.*a2c, actor-critic, dqn, planner, ppo, recurrent-ppo, sac"):
        find_agent("pop")


def test_another_package_can_add_an_agent(tmp_path, monkeypatch):
    compare_toys.install(tmp_path, compare_toys.ENTRY_POINTS + "broken = no_such_module:Agent\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "improver" in agent_names()
    assert find_agent("improver") is compare_toys.Improver
    with pytest.raises(ValueError, match=r"'broken' cannot be loaded.*no_such_module"):
        find_agent("broken")


@pytest.mark.parametrize(
    ("name", "kind", "settings"),
    [
        ("ppo", "PPO", {"n_steps": 8, "batch_size": 8}),
        ("a2c", "A2C", {}),
        ("dqn", "DQN", {}),
        ("sac", "SAC", {}),
        ("recurrent-ppo", "RecurrentPPO", {"n_steps": 8, "batch_size": 8, "n_epochs": 1}),
    ],
)
def test_each_baseline_learns_with_its_seed_and_settings(name, kind, settings):
    env = gym.make("Pendulum-v1" if name == "sac" else "CartPole-v1")
    agent = find_agent(name)(env, seed=7, gamma=0.5, **settings).learn(8)
    assert (type(agent).__name__, agent.seed, agent.gamma) == (kind, 7, 0.5)
    assert env.action_space.contains(agent.predict(env.reset()[0])[0])


@pytest.mark.parametrize(
    ("space", "extractor"),
    [
        (spaces.Discrete(5), "FlattenExtractor"),
        (spaces.Box(0, 255, (7, 7, 3), np.uint8), "FlattenExtractor"),
        (spaces.Box(0, 255, (36, 40, 3), np.uint8), "NatureCNN"),
        (spaces.Dict(position=VECTOR, symbol=spaces.Discrete(3)), "CombinedExtractor"),
    ],
)
@pytest.mark.parametrize("name", ["ppo", "recurrent-ppo"])
def test_the_policy_suits_the_observations(name, space, extractor):
    agent = find_agent(name)(env_with(space))
    assert type(agent.policy.features_extractor).__name__ == extractor
    assert agent.predict(space.sample())[0] in (0, 1)


@pytest.mark.parametrize(
    ("name", "env", "cause"),
    [
        ("dqn", env_with(actions=VECTOR), "DQN takes Discrete actions"),
        ("sac", env_with(), "SAC takes Box actions"),
        ("ppo", env_with(spaces.Tuple([VECTOR])), "Tuple observations"),
        ("ppo", env_with(spaces.Dict(mission=spaces.Text(5))), "Text observations"),
        ("ppo", env_with(spaces.Discrete(3, start=1)), "observations that count from 0"),
        ("a2c", env_with(actions=spaces.Discrete(3, start=-1)), "actions that count from 0"),
    ],
)
def test_unsuitable_spaces_are_refused(name, env, cause):
    with pytest.raises(ValueError, match=cause):
        find_agent(name)(env)


@pytest.mark.parametrize("name", ["ppo", "dqn", "recurrent-ppo"])
def test_only_what_sb3_cannot_take_is_flattened(name):
    small, large = (spaces.Box(0, 255, (side, side, 3), np.uint8) for side in (2, 36))
    inner = spaces.Dict(a=small, b=spaces.Text(5), c=large)
    space = spaces.Tuple([spaces.Discrete(3), inner, spaces.Discrete(3, start=-1), spaces.MultiDiscrete([[2], [2]])])
    plugin, pixels = find_agent(name), np.arange(12, dtype=np.uint8)
    env = adapter_of(plugin)(env_with(space))
    seen = env.observation((2, {"a": pixels.reshape(2, 2, 3), "b": "go", "c": large.high}, -1, np.array([[1], [0]])))
    np.testing.assert_equal(list(seen.values()), [2, pixels, large.high, [1, 0, 0], [0, 1, 1, 0]])
    assert seen in env.observation_space
    assert plugin(env, **({"buffer_size": 9} if name == "dqn" else {})).predict(seen)[0] in (0, 1)
    for plain in map(env_with, (VECTOR, small, spaces.Dict(a=large, b=spaces.Discrete(3)))):
        assert adapter_of(plugin)(plain) is plain
    with pytest.raises(ValueError, match="no numbers or symbols"):
        adapter_of(plugin)(env_with(spaces.Text(5)))


@pytest.mark.parametrize(("name", "package"), [("ppo", "stable_baselines3"), ("recurrent-ppo", "sb3_contrib")])
def test_a_missing_extra_gives_the_install_command(name, package, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ValueError, match=r'pip install "\.\[sb3\]"'):
        find_agent(name)(env_with())
