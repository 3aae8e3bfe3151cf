import copy
import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from tnt_gym.envs import parse_maze
from tnt_gym.envs.dice import Dice

IDS = [*(f"NoisyMaze-{n}x{n}-v0" for n in (5, 10, 20, 50, 100)), "NoisyMaze-v0", "AliasedRoom-v0"]
NOISY = [("NoisyMaze-5x5-v0", {}), ("AliasedRoom-v0", {"noise": 0.3, "reliability": 0.8})]
UP, DOWN, LEFT, RIGHT = range(4)
SMALL = parse_maze("""
+---+---+---+
|   |       |
+   +   +---+
|           |
+---+---+---+
""")


def small(**settings):
    return gym.make("NoisyMaze-v0", layout=SMALL, **{"noise": 0, "reliability": 1, **settings})


@pytest.mark.parametrize("env_id", IDS)
def test_both_checkers_pass_without_warnings(env_id):
    sb3 = pytest.importorskip("stable_baselines3.common.env_checker")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gym.make(env_id, render_mode="rgb_array").unwrapped)
        sb3.check_env(gym.make(env_id))


def test_a_walk_by_hand():
    env = small()
    observation, info = env.reset(seed=0, options={"state": 0})
    assert (observation.tolist(), info) == ([0.5, 0.5], {"state": 0})
    results = [env.step(action) for action in (RIGHT, UP, DOWN, RIGHT, UP, RIGHT, DOWN, LEFT, DOWN, RIGHT)]
    assert [result[4]["state"] for result in results] == [0, 0, 3, 4, 1, 2, 2, 1, 4, 5]
    assert results[5][0].tolist() == [2.5, 0.5]
    assert [result[1:4] for result in results] == [(0, False, False)] * 9 + [(1, True, False)]


@pytest.mark.parametrize(("settings", "limit"), [({}, 24), ({"max_steps": 3}, 3), ({"goal": None, "max_steps": 7}, 7)])
def test_truncation(settings, limit):
    env = small(**settings)
    for _ in range(2):
        env.reset(seed=0, options={"state": 0})
        assert [env.step(UP)[3] for _ in range(limit)] == [False] * (limit - 1) + [True]


def test_an_endless_walk_never_ends_and_a_goal_can_be_moved():
    walk = small(goal=None).walk(2000, seed=0)
    assert walk.episode_starts.sum() == 1
    assert set(walk.states) == set(range(6))
    walk = small(goal=(0, 1), max_steps=10**6).walk(2000, seed=0)
    assert_array_equal(walk.episode_starts[1:], walk.states[:-1] == 1)
    assert set(walk.states[walk.episode_starts]) == {0, 2, 3, 4, 5}


def test_slips_are_spread_evenly_over_the_other_actions():
    walk = gym.make("AliasedRoom-v0", layout=["000"] * 3, reliability=0.7, goal=None).walk(400_000, seed=0)
    for action in range(4):
        landed = walk.states[1:][(walk.states[:-1] == 4) & (walk.actions[:-1] == action)]
        shares = [np.mean(landed == cell) for cell in (1, 7, 3, 5)]
        assert_allclose(shares, np.where(np.arange(4) == action, 0.7, 0.1), atol=0.015)


def test_the_true_model_describes_the_walks():
    env = small(reliability=0.6, noise=0.4, goal=None)
    walk, model = env.walk(200_000, seed=1), env.true_model()
    counts = np.zeros((4, 6, 6))
    np.add.at(counts, (walk.actions[:-1], walk.states[:-1], walk.states[1:]), 1)
    assert_allclose(counts / counts.sum(axis=2, keepdims=True), [m.toarray() for m in model.transitions], atol=0.02)
    errors = walk.observations - model.centres[walk.states]
    assert_allclose(np.cov(errors.T), 0.16 * np.eye(2), atol=0.002)
    assert_allclose(small().true_model().start, [0.2] * 5 + [0])


def test_the_dice_are_uniform_and_normal_out_to_the_tails():
    dice = Dice(np.random.default_rng(0))
    assert stats.kstest(dice.uniform(100_000), "uniform").pvalue > 0.01
    z = dice.normal(4_000_000)
    edges = np.array([-np.inf, -4.2, *np.linspace(-3.8, 3.8, 77), 4.2, np.inf])
    assert stats.chisquare(np.histogram(z, edges)[0], len(z) * np.diff(stats.norm.cdf(edges))).pvalue > 0.01
    assert abs(np.corrcoef(z[1:], z[:-1])[0, 1]) < 0.002


@pytest.mark.parametrize(("env_id", "settings"), NOISY)
@given(seed=st.integers(0, 2**32), max_steps=st.integers(1, 60))
def test_single_env_vector_env_and_walk_agree(env_id, settings, seed, max_steps):
    env, envs = gym.make(env_id, max_steps=max_steps, **settings), gym.make_vec(env_id, max_steps=max_steps, **settings)
    walk = env.walk(300, seed)
    one, many = env.reset(seed=seed), envs.reset(seed=seed)
    ended = True
    for t in range(300):
        if t:
            one = env.reset() if ended else env.step(walk.actions[t - 1])
            many = envs.step(walk.actions[t - 1 : t])
            assert tuple(part[0] for part in many[1:4]) == (one[1:4] if len(one) == 5 else (0, False, False))
        assert walk.episode_starts[t] == ended
        assert walk.states[t] == one[-1]["state"] == many[-1]["state"][0]
        assert walk.observations[t].tolist() == np.asarray(one[0]).tolist() == many[0][0].tolist()
        ended = len(one) == 5 and (one[2] or one[3])


@pytest.mark.parametrize(("env_id", "settings"), NOISY)
def test_copies_are_independent_and_outputs_are_never_reused(env_id, settings):
    envs = gym.make_vec(env_id, 200, **settings)
    assert envs.metadata["autoreset_mode"] is gym.vector.AutoresetMode.NEXT_STEP
    assert envs.metadata["n_states"] == gym.make(env_id).metadata["n_states"]
    assert len(set(envs.reset(seed=0)[1]["state"])) > 20
    first = envs.step(np.zeros(200, np.uint8))
    kept = copy.deepcopy(first)
    assert envs.step([1] * 200)[0] in envs.observation_space
    np.testing.assert_equal(first, kept)


def test_a_masked_reset_leaves_the_other_copies_alone():
    envs = gym.make_vec("NoisyMaze-10x10-v0", 50, max_steps=2, goal=None)
    envs.reset(seed=0)
    before, mask = envs.step([0] * 50)[0], np.arange(50) < 20
    after, _ = envs.reset(options={"reset_mask": mask})
    assert_array_equal((after != before).any(axis=1), mask)
    assert_array_equal(envs.step([0] * 50)[3], ~mask)


def test_the_maze_follows_maze_seed_alone():
    env, other = gym.make("NoisyMaze-10x10-v0"), gym.make("NoisyMaze-v0", size=10)
    env.reset(seed=5)
    assert_array_equal(env.layout.neighbours, other.layout.neighbours)
    assert (env.layout.walls != gym.make("NoisyMaze-10x10-v0", maze_seed=1).layout.walls).any()
    assert gym.make("NoisyMaze-v0", size=(3, 7)).metadata["n_states"] == 21
    assert env.metadata["n_states"] == 100


def test_a_new_noise_counts_from_the_next_observation():
    env, envs = gym.make("NoisyMaze-5x5-v0"), gym.make_vec("NoisyMaze-5x5-v0", 3)
    env.reset(seed=0), envs.reset(seed=0)
    env.unwrapped.noise = envs.unwrapped.noise = 0
    assert (env.step(0)[0] % 1 == 0.5).all()
    assert (envs.step([0, 1, 2])[0] % 1 == 0.5).all()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize("mode", ["rgb_array", "human"])
def test_a_copy_goes_on_as_the_original_does(clone, mode):
    env = gym.make("NoisyMaze-5x5-v0", render_mode=mode)
    env.metadata["render_fps"] = 10_000
    env.reset(seed=0)
    env.render()
    twin = clone(env)
    twin.render_mode = env.render_mode = None
    for action in [0, 1, 2, 3] * 80:
        assert_array_equal(twin.step(action)[0], env.step(action)[0])
    env.close()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"noise": -0.1}, "noise"),
        ({"noise": float("nan")}, "noise"),
        ({"noise": (0.1, 0.2)}, "one number"),
        ({"reliability": 1.1}, "reliability"),
        ({"size": 0}, "size"),
        ({"size": 2.5}, "size"),
        ({"size": 10**6}, "2048"),
        ({"size": 1}, "no possible start"),
        ({"maze_seed": -1}, "maze_seed"),
        ({"goal": (10, 0)}, "row"),
        ({"goal": 3}, "goal"),
        ({"max_steps": 0}, "max_steps"),
        ({"layout": 7}, "layout"),
    ],
)
def test_bad_settings_are_named(settings, cause):
    for make in (gym.make, gym.make_vec):
        with pytest.raises(ValueError, match=cause):
            make("NoisyMaze-v0", **settings)


@pytest.mark.parametrize("action", [-1, 4, 1.0, "up", None, 2**40])
def test_a_bad_action_changes_nothing(action):
    for make, good, bad in ((gym.make, 1, action), (lambda name: gym.make_vec(name, 2), [1, 1], [1, action])):
        env = make("NoisyMaze-5x5-v0")
        with pytest.raises(gym.error.ResetNeeded):
            env.step(good)
        env.reset(seed=0)
        twin = copy.deepcopy(env)
        with pytest.raises(ValueError, match="action"):
            env.step(bad)
        np.testing.assert_equal(env.step(good), twin.step(good))


@pytest.mark.parametrize("options", [{"state": 6}, {"state": 5}, {"cell": 0}])
def test_bad_reset_options(options):
    with pytest.raises(ValueError, match="state"):
        small().reset(options=options)
