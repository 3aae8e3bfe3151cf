"""Every env's own step limit, as Gymnasium's tools see it."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_match import check_environments_match
from gymnasium.wrappers import TimeAwareObservation

import tnt_gym  # noqa: F401

STILL = {
    "NoisyMaze-5x5-v0": {"goal": None},
    "AliasedRoom-v0": {"goal": None},
    "DualSensorMotor-v0": {},
}
"""Settings under which an action of zeros never ends an episode."""
OURS = [spec.id for spec in gym.registry.values() if str(spec.entry_point).startswith("tnt_gym.envs.")]


def truncations(env, steps):
    env.reset(seed=0)
    action = np.zeros_like(env.action_space.sample())
    return [step for step in range(1, steps + 1) if np.all(env.step(action)[3])]


@pytest.mark.parametrize("env_id", OURS)
def test_the_spec_tells_the_limit_of_an_env_with_no_wrapper(env_id):
    settings = {"model": gym.make("Tiger-v0").true_model()} if env_id == "POMDP-v0" else {}
    env = gym.make(env_id, **settings)
    assert env is env.unwrapped and env.spec.max_episode_steps == env.max_steps
    timed = TimeAwareObservation(gym.make(env_id, max_steps=8, **settings), normalize_time=True)
    timed.reset(seed=0)
    assert timed.step(timed.action_space.sample())[0][-1] == 1 / 8


def test_an_endless_walk_has_no_limit():
    assert gym.make("NoisyMaze-v0", goal=None).spec.max_episode_steps is None
    assert truncations(gym.make_vec("NoisyMaze-v0", 2, goal=None, max_episode_steps=3), 8) == [3, 7]


@pytest.mark.parametrize("env_id", STILL)
@pytest.mark.parametrize(("outer", "limit"), [(None, 150), (-1, 150), (7, 7), (200, 150)])
def test_max_steps_lengthens_and_max_episode_steps_only_shortens(env_id, outer, limit):
    settings = {**STILL[env_id], "max_steps": 150, "max_episode_steps": outer}
    env, envs = gym.make(env_id, **settings), gym.make_vec(env_id, 2, **settings)
    for each in (env, gym.make(env.spec)):
        assert truncations(each, limit) == [limit]
    for each in (envs, gym.make_vec(envs.spec), gym.make_vec(env.spec, 2)):
        assert truncations(each, 2 * limit + 1) == [limit, 2 * limit + 1]


@pytest.mark.parametrize("env_id", STILL)
def test_the_spec_remakes_the_env_even_where_the_last_step_reaches_the_goal(env_id):
    env = gym.make(env_id, max_steps=1)
    remade = gym.make(EnvSpec.from_json(env.spec.to_json()))
    assert remade.spec == env.spec
    check_environments_match(env, remade, num_steps=1000, skip_render=True)
    envs = gym.make_vec(env_id, 1000, max_episode_steps=1)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    _, _, terminated, truncated, _ = envs.step(envs.action_space.sample())
    assert terminated.any() and truncated.all()


@pytest.mark.parametrize("env_id", STILL)
def test_a_bad_limit_is_named(env_id):
    with pytest.raises(ValueError, match="max_episode_steps"):
        gym.make_vec(env_id, 2, max_episode_steps=0)
