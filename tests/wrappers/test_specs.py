import copy
import pickle

import gymnasium as gym
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env

from tnt_gym import TNT, GrowingTNT, TNTObservationWrapper, TNTVectorObservationWrapper, find_wrapper, load

MAZE = "tnt_gym:NoisyMaze-5x5-v0"


def learned(seed=0):
    maze = gym.make(MAZE, goal=None).unwrapped
    return GrowingTNT(maze.observation_space, maze.action_space).fit(*maze.walk(2000, seed)[:3])


def wrap(model=None, **options):
    return TNTObservationWrapper(gym.make(MAZE), model, **options)


def play(env, steps=300):
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(steps):
        if any(env.step(env.action_space.sample())[2:4]):
            env.reset()
    return env


def stored(env):
    return EnvSpec.from_json(env.spec.to_json())


def state(env):
    env = find_wrapper(env)
    return env.learning, env.model.nodes.tolist(), env.model.prototypes.tolist()


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    learned().save("map.npz")


@pytest.mark.parametrize("learn", [False, True])
@pytest.mark.parametrize("given", [str, load])
def test_a_saved_map_comes_back_in_its_present_mode_from_any_directory(given, learn, monkeypatch):
    model = given("map.npz")
    env = wrap(model, learn=not learn)
    assert gym.make(env.spec).learning is not learn
    env.learning = learn
    monkeypatch.chdir("..")
    if not learn:
        play(env)
    outer = gym.wrappers.RecordEpisodeStatistics(env)
    for spec in (env.spec, stored(env), stored(outer), stored(gym.make(stored(env))), stored(copy.deepcopy(env))):
        assert state(gym.make(spec)) == state(env)


def test_a_lattice_network_comes_back():
    maze = gym.make(MAZE).unwrapped
    TNT(maze.observation_space, maze.action_space).fit(*maze.walk(50, 0)[:3]).save("lattice.npz")
    env = play(wrap("lattice.npz", learn=False), 20)
    assert state(gym.make(stored(env))) == state(env)


def test_a_wrapper_given_no_model_starts_a_new_map():
    env = play(wrap())
    env.freeze()
    for spec in (env.spec, stored(env)):
        assert state(gym.make(spec))[:2] == (True, [])


def test_a_path_that_is_still_learning_starts_from_its_file():
    env = wrap("map.npz")
    start = state(env)
    assert state(play(env, 2000)) != start
    assert state(gym.make(env.spec)) == state(gym.make(stored(env))) == start


def taught_and_frozen():
    env = play(wrap("map.npz"), 2000)
    env.freeze()
    return env


def with_its_file_replaced():
    env = wrap("map.npz", learn=False)
    learned(1).save("map.npz")
    return env


UNSAVED = {
    "came from no file": lambda: wrap(learned(), learn=False),
    "does not hold": taught_and_frozen,
    "one of them changed": with_its_file_replaced,
    "changed after it was loaded": lambda: play(wrap(load("map.npz")), 2000),
}


@pytest.mark.parametrize("cause", UNSAVED)
def test_a_map_that_no_file_holds_is_copied_or_refused(cause):
    env = UNSAVED[cause]()
    for spec in (env.spec, pickle.loads(pickle.dumps(env.spec))):
        assert state(again := gym.make(spec)) == state(env) and again.model is not env.model
    with pytest.raises(ValueError, match=cause):
        gym.make(spec := stored(env))
    env.model.save("now.npz")
    spec.additional_wrappers[-1].kwargs["model"] = "now.npz"
    assert state(gym.make(spec)) == state(env)


def test_the_spec_of_a_copy_follows_the_copy():
    env = wrap(learned())
    assert env.spec is env.spec
    twin = play(copy.deepcopy(env), 2000)
    assert state(gym.make(twin.spec)) == state(twin) != state(env)


@pytest.mark.filterwarnings("error", "ignore:.*different from the unwrapped")
@pytest.mark.parametrize("make", [lambda: wrap("map.npz"), lambda: wrap(learned()), *UNSAVED.values()])
def test_gymnasiums_env_checker_passes(make):
    check_env(make())


def test_freezing_gets_through_gymnasiums_vector_wrappers():
    inner = TNTVectorObservationWrapper(gym.make_vec(MAZE, 2))
    vector = gym.wrappers.vector
    find_wrapper(vector.RecordEpisodeStatistics(vector.NormalizeReward(inner))).freeze()
    assert not inner.learning
    with pytest.raises(ValueError, match="no tnt-gym wrapper"):
        find_wrapper(inner.env)
