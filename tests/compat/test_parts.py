"""A file's model and replay buffer are enough: the search's state, and blocks that came later, may be missing."""

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from teaching import encoded, teach

from tnt_gym import GrowingTNT, from_bytes, load
from tnt_gym.storage.archive import read_archive, write_archive

MAZE = gym.make("NoisyMaze-v0", size=6, maze_seed=3, goal=None).unwrapped
ROOM = gym.make("AliasedRoom-v0", goal=None).unwrapped


def rewritten(model, path, change):
    model.save(path)
    kind, meta, arrays = read_archive(path)
    write_archive(path, kind, meta, change(arrays))
    return load(path)


def without(part):
    return lambda arrays: {name: array for name, array in arrays.items() if not name.startswith(part)}


def of_another_version(arrays):
    return arrays | {"search/version": np.array(99), "search/effort": np.array([-1, 2]), "search/new": np.ones(3)}


@pytest.mark.parametrize("change", [without("search/"), of_another_version], ids=["none", "another"])
@pytest.mark.parametrize(("env", "steps"), [(MAZE, 10_000), (ROOM, 30_000)], ids=["maze", "room"])
def test_a_map_without_its_search_keeps_its_states_and_goes_on_learning(env, steps, change, tmp_path):
    model, test = GrowingTNT(env.observation_space, env.action_space).fit(*env.walk(steps, 0)[:3]), env.walk(3000, 1)
    teach(model, *encoded(model, *env.walk(100, 2)[:3]))  # these wait for labels
    opened, bmus = rewritten(model, tmp_path / "map.npz", change), model.filter(*test[:3])
    assert_array_equal(opened.prototypes, model.prototypes)
    assert_array_equal(opened.experience(), model.experience())
    assert_array_equal(opened.filter(*test[:3]), bmus)
    teach(opened, *encoded(opened, *env.walk(20_000, 3)[:3])).study()
    assert from_bytes(opened.to_bytes()).steps_learned == steps + 20_100
    assert abs(opened.n_nodes - model.n_nodes) <= 2
    assert np.mean(opened.filter(*test[:3]) == bmus) > 0.98


@pytest.mark.parametrize("steps", [0, 1, 40])
@pytest.mark.parametrize("env", [MAZE, ROOM], ids=["maze", "room"])
def test_a_map_that_has_hardly_begun_needs_no_search_either(env, steps, tmp_path):
    model = GrowingTNT(env.observation_space, env.action_space)
    teach(model, *(column[:steps] for column in encoded(model, *env.walk(40, 0)[:3])))
    opened = rewritten(model, tmp_path / "map.npz", without("search/")).fit(*env.walk(30_000, 1)[:3])
    assert abs(opened.n_nodes - (36 if env is MAZE else 48)) <= 2


def test_a_missing_background_is_estimated_again(tmp_path):
    def wide(steps, seed):
        walk = MAZE.walk(steps, seed)
        return np.hstack((walk.observations, np.random.default_rng(seed).normal(5, 3, (steps, 10)))), walk.actions

    model = GrowingTNT(gym.spaces.Box(-np.inf, np.inf, (12,), np.float64), MAZE.action_space).fit(*wide(6000, 0))
    opened = rewritten(model, tmp_path / "map.npz", without("model/background/"))
    assert len(read_archive(tmp_path / "map.npz").arrays["model/gaussian/axes"]) < 12
    assert_array_equal(opened.filter(*wide(2000, 1)), model.filter(*wide(2000, 1)))
    assert opened.score(*wide(2000, 1)) == pytest.approx(model.score(*wide(2000, 1)), abs=0.02)
    assert opened.fit(*wide(2000, 2)).steps_learned == 8000
