import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tnt_gym  # noqa: F401
from tnt_gym.envs.dual_sensor import BEST_MEAN_STEPS, DualSensorMotorEnv
from tnt_gym.envs.dual_sensor_vector import DualSensorMotorVectorEnv

ID = "DualSensorMotor-v0"
coordinates = st.floats(0.5, 4.5)
positions = st.tuples(coordinates, coordinates)
actions = st.lists(st.floats(-1, 1, width=32), min_size=4, max_size=4)
forms = pytest.mark.parametrize("motor_in_observation", [False, True])


def retina(x, y, cells):
    """The covered share of each cell, from the intersection of two rectangles."""
    edges = np.linspace(0, 5, cells + 1)
    width, height = (np.clip(np.minimum(edges[1:], c + 0.5) - np.maximum(edges[:-1], c - 0.5), 0, None) for c in (x, y))
    return np.outer(height, width).ravel() / (5 / cells) ** 2


@forms
def test_both_checkers_pass_without_warnings(motor_in_observation):
    sb3 = pytest.importorskip("stable_baselines3.common.env_checker")
    env = gym.make(ID, motor_in_observation=motor_in_observation, render_mode="rgb_array").unwrapped
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(env)
        sb3.check_env(env)


@given(positions)
def test_the_drawn_sensor_shows_exact_area_ratios_and_the_other_nothing(position):
    env = DualSensorMotorEnv()
    first, _ = env.reset(options={"sensor": "s1", "position": position})
    second, _ = env.reset(options={"sensor": "s2", "position": position})
    assert_allclose(first, np.r_[retina(*position, 5), np.zeros(49)], atol=1e-6)
    assert_allclose(second, np.r_[np.zeros(25), retina(*position, 7)], atol=1e-6)
    assert first in env.observation_space and second in env.observation_space


@given(positions, actions, st.sampled_from(["m1", "m2"]))
def test_a_step_follows_the_motor_equations_in_both_forms(position, action, motor):
    a0, a1, a2, a3 = action
    velocity = np.clip(2 * np.array((a0, a1) if motor == "m1" else (-a3, a2)), -1, 1)
    expected = np.clip(position + velocity, 0.5, 4.5)
    arrived = bool(((expected >= 2) & (expected <= 3)).all())
    live = [motor == "m1"] * 2 + [motor == "m2"] * 2
    for hinted in (False, True):
        env = DualSensorMotorEnv(motor_in_observation=hinted)
        env.reset(options={"motor": motor, "position": position})
        observation, reward, terminated, truncated, info = env.step(np.array(action)[live] if hinted else action)
        assert_array_equal(info["position"], expected)
        assert (reward, terminated, truncated) == (0.7 * arrived, arrived, False)
        assert info["live_actions"].tolist() == ([True, True] if hinted else live)
        assert observation[74:].tolist() == (live[::2] if hinted else [])


def test_starts_are_uniform_outside_the_goal_and_the_best_mean_is_as_stated():
    _, info = DualSensorMotorVectorEnv(60_000).reset(seed=0)
    counts, *_ = np.histogram2d(*info["position"].T, bins=8, range=[(0.5, 4.5)] * 2)
    expected = np.full((8, 8), 1000)
    expected[3:5, 3:5] = 0
    assert_allclose(counts, expected, rtol=0.15)
    fewest = np.ceil(np.abs(info["position"] - 2.5).max(axis=1) - 0.5)
    assert fewest.mean() == pytest.approx(BEST_MEAN_STEPS, abs=0.01)


def test_combinations_limit_the_draw_and_options_override_them():
    env = DualSensorMotorEnv(combinations=[("s1", "m1"), ("s1", "m2"), ("s2", "m1")])
    env.reset(seed=0)

    def drawn(**options):
        return {info["sensor"] + info["motor"] for _, info in (env.reset(options=options) for _ in range(60))}

    assert drawn() == {"s1m1", "s1m2", "s2m1"}
    assert drawn(sensor="s2") == {"s2m1"}
    assert drawn(sensor="s2", motor="m2") == {"s2m2"}


def test_an_episode_that_stands_still_is_truncated_at_step_100():
    env = gym.make(ID)
    env.reset(seed=0)
    assert [env.step(np.zeros(4, np.float32))[3] for _ in range(100)] == [False] * 99 + [True]


@forms
def test_the_vector_env_agrees_with_single_envs_given_the_same_draws(motor_in_observation):
    settings = {"motor_in_observation": motor_in_observation, "max_steps": 9}
    native = gym.make_vec(ID, 5, **settings)
    looped = gym.make_vec(ID, 5, vectorization_mode="sync", **settings)
    assert isinstance(native, DualSensorMotorVectorEnv)
    native.np_random, shared = np.random.default_rng(3), np.random.default_rng(3)
    for env in looped.envs:
        env.unwrapped.np_random = shared
    assert_array_equal(native.reset()[0], looped.reset()[0])
    native.action_space.seed(0)
    endings = np.zeros(2)
    for _ in range(150):
        action = native.action_space.sample()
        (*ours, info), (*theirs, their_info) = native.step(action), looped.step(action)
        np.testing.assert_equal((ours, info), (theirs, their_info))
        endings += np.sum(ours[2:], axis=1)
    assert endings.min() > 5


@pytest.mark.parametrize("make", [DualSensorMotorEnv, DualSensorMotorVectorEnv])
def test_bad_input_is_named_and_changes_nothing(make):
    for name, value in [
        ("combinations", []),
        ("combinations", ("s1", "m1")),
        ("combinations", [("s3", "m1")]),
        ("max_steps", 0),
        ("render_mode", "ansi"),
    ]:
        with pytest.raises(ValueError, match=name):
            make(**{name: value})
    env = make()
    rest = np.zeros(env.action_space.shape)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(rest)
    before, _ = env.reset(seed=0)
    for name, value in [("sensor", "s3"), ("motor", 0), ("position", (0, 1)), ("position", (np.nan, 1)), ("goal", 1)]:
        with pytest.raises(ValueError, match=name):
            env.reset(options={name: value})
    for action, cause in [(rest + np.array([1, 1, 1, np.nan]), "finite"), (rest[..., :2], "shape"), (0.5, "shape")]:
        with pytest.raises(ValueError, match=cause):
            env.step(action)
    assert_array_equal(env.step(rest)[0], before)


def test_the_frame_shows_the_object_the_sensor_and_the_command():
    env = DualSensorMotorEnv(render_mode="rgb_array")

    def frame(action=(0, 0, 0, 0), **options):
        env.reset(options={"sensor": "s1", "motor": "m1", "position": (1, 1), **options})
        env.step(action)
        return env.render()

    def changed_columns(**options):
        return np.flatnonzero((frame() != frame(**options)).any(axis=(0, 2)))

    assert changed_columns(position=(4, 4)).min() < 340
    assert changed_columns(sensor="s2").min() > 340
    assert changed_columns(action=(0, 0, 1, 0)).min() > 500  # an idle command moves nothing else
    copies = DualSensorMotorVectorEnv(2, render_mode="rgb_array")
    copies.reset(options={"sensor": "s1", "motor": "m1", "position": [(1, 1), (4, 4)]})
    assert_array_equal(copies.render(), [frame(), frame(position=(4, 4))])
