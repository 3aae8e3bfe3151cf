"""Clocks and the like make no states, and a number that matters is never taken for one."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import tnt_gym
from tnt_gym import GrowingTNT
from tnt_gym.experiments.scoring import accuracy, exact_filter, name_nodes
from tnt_gym.reproduce.walking import record

STEPS = 10_000
TIMES = np.arange(STEPS)
BATTERY = 1.0 - TIMES % 1500 / 1500
DRIFT = np.random.default_rng(1).normal(size=STEPS).cumsum()
MAZE = gym.make("NoisyMaze-5x5-v0").unwrapped
WALK = MAZE.walk(STEPS, seed=0)
ARRIVES = np.append(MAZE.true_model().goals[WALK.states][1:], False)
EPISODE_CLOCK = TIMES - np.maximum.accumulate(TIMES * WALK.episode_starts)


def numbers(width):
    return spaces.Box(-np.inf, np.inf, (width,), np.float64)


def fit_maze(*extra, rewards=ARRIVES):
    seen = np.column_stack((WALK.observations, *extra))
    model = GrowingTNT(numbers(seen.shape[1]), MAZE.action_space)
    return model.fit(seen, WALK.actions, WALK.episode_starts, rewards=1.0 * rewards, terminated=ARRIVES), seen


@pytest.mark.parametrize(
    "extra",
    [(1.7e9 + TIMES,), (DRIFT,), (BATTERY.astype(np.float32),), (EPISODE_CLOCK,), (TIMES, TIMES % 200, DRIFT)],
    ids=["timestamp", "random walk", "battery", "episode clock", "three at once"],
)
def test_a_number_that_runs_its_own_course_makes_no_states(extra):
    model, seen = fit_maze(*extra)
    labels = model.filter(seen, WALK.actions, WALK.episode_starts)
    assert model.exogenous.tolist() == list(range(2, seen.shape[1]))
    assert model.n_nodes <= 30
    ceiling = np.mean(exact_filter(MAZE, WALK) == WALK.states)
    assert accuracy(name_nodes(labels, WALK.states), labels, WALK.states) > ceiling - 0.01
    assert np.mean(model.snapshot().filter(seen, WALK.actions, WALK.episode_starts) == labels) > 0.99


@pytest.mark.parametrize(
    "rewards",
    [ARRIVES * (BATTERY > 0.5), ARRIVES * BATTERY, ARRIVES - 0.01 * (BATTERY < 0.2)],
    ids=["gated", "scaled", "a small cost"],
)
def test_a_battery_that_bears_on_the_reward_is_kept(rewards):
    assert not len(fit_maze(BATTERY, rewards=rewards)[0].exogenous)


@pytest.mark.parametrize(("charging", "rate"), [(WALK.actions == 0, 0.001), (WALK.states == 12, 0.01)])
def test_a_battery_that_an_action_or_a_place_charges_is_kept(charging, rate):
    battery = np.append(0.0, np.cumsum(np.where(charging, rate, -0.0003))[:-1])
    assert fit_maze(battery, TIMES)[0].exogenous.tolist() == [3]


def test_a_number_that_bears_on_where_actions_lead_is_kept():
    rng = np.random.default_rng(0)
    actions, wind = rng.integers(2, size=STEPS), np.sin(TIMES / 50)
    places = np.append(0, np.cumsum((2 * actions - 1) * np.sign(wind))[:-1]) % 5
    seen = np.column_stack((places + 0.1 * rng.normal(size=STEPS), wind))
    assert not len(GrowingTNT(numbers(2), spaces.Discrete(2)).fit(seen, actions).exogenous)


def test_a_clock_is_not_heeded_because_the_rewards_have_changed():
    assert fit_maze(TIMES, rewards=ARRIVES * (TIMES < STEPS // 2))[0].exogenous.tolist() == [2]


def test_a_clock_is_found_through_gaps():
    seen = np.column_stack((WALK.observations, DRIFT, TIMES))
    seen[TIMES % 200 < 20] = seen[np.random.default_rng(0).random(seen.shape) < 0.1] = np.nan
    model = GrowingTNT(numbers(4), MAZE.action_space).fit(seen, WALK.actions, WALK.episode_starts)
    assert model.exogenous.tolist() == [2, 3]
    assert model.n_nodes <= 30


def test_the_only_signal_of_a_recording_is_kept():
    noise = np.random.default_rng(0).normal(size=STEPS)
    regimes = 8.0 * (TIMES // 50 % 3) + noise
    for columns, expected in (
        ((DRIFT,), []),
        ((DRIFT, noise), []),
        ((DRIFT, DRIFT[::-1]), []),
        ((TIMES, DRIFT), [0]),
        ((regimes, TIMES), [1]),
    ):
        seen = np.column_stack(columns)[:5000]
        assert GrowingTNT(numbers(len(columns))).fit(seen).exogenous.tolist() == expected


@pytest.mark.parametrize(("name", "shown", "noise"), [("CartPole-v1", [0, 2], 0.03), ("MountainCar-v0", [0, 1], 0.0)])
def test_a_continuum_loses_only_its_clock(name, shown, noise):
    env = gym.make(name)
    walk = record(env, 5000, seed=0)
    seen = walk.observations[:, shown] + noise * np.random.default_rng(0).normal(size=(5000, 2))
    model = GrowingTNT(numbers(3), env.action_space)
    assert model.fit(np.column_stack((seen, TIMES[:5000])), walk.actions, walk.episode_starts).exogenous.tolist() == [2]


def test_symbols_beside_a_clock_are_learned_as_if_alone():
    space = spaces.Dict(cell=spaces.Discrete(25), time=numbers(1))
    seen = {"cell": WALK.states, "time": 1.0 * TIMES[:, None]}
    model = GrowingTNT(space, MAZE.action_space).fit(seen, WALK.actions, WALK.episode_starts)
    labels = model.filter(seen, WALK.actions, WALK.episode_starts)
    assert (model.exogenous.tolist(), model.n_nodes) == ([0], 25)
    assert accuracy(name_nodes(labels, WALK.states), labels, WALK.states) == 1.0
    assert np.isfinite(model.score(seen, WALK.actions, WALK.episode_starts))


def test_many_streams_each_with_its_own_clock():
    envs = gym.make_vec("NoisyMaze-5x5-v0", 16, goal=None)
    model, rng = GrowingTNT(numbers(3), envs.single_action_space), np.random.default_rng(0)
    tracker, clocks = model.tracker(16), rng.uniform(0, 1000, 16)
    seen, actions = envs.reset(seed=0)[0], np.full(16, tnt_gym.START)
    for time in range(1000):
        tracker.step_all(np.column_stack((seen, clocks + time)), actions, learn=True)
        seen = envs.step(actions := rng.integers(4, size=16))[0]
    assert model.exogenous.tolist() == [2]
    assert model.n_nodes <= 27


def test_a_saved_model_goes_on_as_the_unsaved_one():
    model, seen = fit_maze(DRIFT)
    copy = tnt_gym.from_bytes(model.to_bytes())
    assert copy.exogenous.tolist() == [2]
    for each in (model, copy):
        each.fit(seen[:7000] + 0.01, WALK.actions[:7000], WALK.episode_starts[:7000])
    np.testing.assert_array_equal(copy.prototypes, model.prototypes)
