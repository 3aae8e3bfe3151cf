"""The single wrapper's own logic, on a learner that writes down what it is taught."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from gymnasium.utils.env_checker import data_equivalence
from wrapper_fakes import Clock, Notebook, shown_step

from tnt_gym import TNTObservationWrapper


@pytest.mark.parametrize("output", ["bmu", "belief", "prototype"])
def test_outputs_follow_the_env_and_every_transition_is_taught_once(output):
    env = TNTObservationWrapper(Clock(), Notebook(), output=output)
    for episode in range(2):
        assert shown_step(env.reset()[0], output) == 0
        for step in (1, 2, 3):
            shown, reward, terminated, truncated, info = env.step(step)
            assert shown in env.observation_space and shown_step(shown, output) == step
            assert (reward, terminated or truncated) == (1, step == 3)
            assert info["tnt"].pop("observation").tolist() == [0, episode, step, step]
            assert info == {"tnt": {"bmu": step, "confidence": 1, "surprise": episode, "missing": 0}}
    env.model.assert_true_transitions(6)


def test_an_inner_autoreset_teaches_no_transition_between_episodes():
    env = TNTObservationWrapper(gym.wrappers.Autoreset(Clock()), Notebook())
    env.reset()
    assert [env.step(1)[0] for _ in range(8)] == [1, 2, 3, 0, 1, 2, 3, 0]
    env.model.assert_true_transitions(6)


def test_freezing_belongs_to_the_wrapper():
    teacher = TNTObservationWrapper(Clock(0, 9), Notebook())
    watcher = TNTObservationWrapper(Clock(1, 9), teacher.model, learn=False)
    for env in (teacher, watcher):
        env.reset()
        env.step(1)
    teacher.freeze()
    watcher.unfreeze()
    assert (teacher.step(1)[0], watcher.step(1)[0], teacher.learning, watcher.learning) == (2, 2, False, True)
    assert [after[:3] for _, _, after in teacher.model.taught] == [(0, 0, 1), (1, 0, 2)]


@pytest.mark.parametrize("output", ["bmu", "belief", "prototype"])
def test_what_the_caller_keeps_never_changes(output):
    inner = Clock(length=9, reuses_buffers=True)
    env = TNTObservationWrapper(inner, Notebook(), output=output)
    kept, copies = [], []
    for call in (env.reset, *[lambda: env.step(1)] * 3, env.reset):
        kept.append(call())
        copies.append(copy.deepcopy(kept[-1]))
    assert data_equivalence(kept, copies, exact=True) and "tnt" not in inner.info
    assert kept[1][-1]["log"] == [0, 1]


def test_an_int_a_numpy_scalar_and_a_0d_array_are_the_same_action():
    env = TNTObservationWrapper(Clock(length=9), Notebook())
    env.reset()
    for action in (2, np.int64(2), np.uint8(2), np.array(2)):
        env.step(action)
    env.model.assert_true_transitions(4)
    assert {move for _, move, _ in env.model.taught} == {1}


@pytest.mark.parametrize(("action", "cause"), [(0, "range"), (4, "range"), (1.5, "range"), ([1, 2], "shape")])
def test_a_bad_action_reaches_neither_the_env_nor_the_model(action, cause):
    env = TNTObservationWrapper(Clock(), Notebook())
    env.reset()
    with pytest.raises(ValueError, match=cause):
        env.step(action)
    assert env.step(1)[0] == 1
    env.model.assert_true_transitions(1)


@pytest.mark.parametrize("call", [lambda env: env.step(1), lambda env: env.reset()])
def test_no_transition_is_taught_across_a_bad_observation(call):
    env = TNTObservationWrapper(Clock(length=9), Notebook())
    env.reset()
    env.unwrapped.spoil_next = True
    with pytest.raises(ValueError, match="infinite"):
        call(env)
    assert env.model.calls == 1
    env.step(1)
    env.step(1)
    env.model.assert_true_transitions(1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"model": None, "learn": False}, "needs a model"),
        ({"model": 3}, "must be a learner"),
        ({"output": "node"}, "output must be"),
        ({"model": None, "max_nodes": 0}, "max_nodes must be a whole number"),
        ({"model": None, "max_nodes": 2.5}, "max_nodes must be a whole number"),
        ({"model": None, "max_nodes": 65_537}, "max_nodes must be a whole number"),
        ({"model": Notebook(Box(0, 1, (3,)))}, "observation space"),
        ({"model": Notebook(Box(-1, 5, (4,), np.float64))}, "observation space"),
        ({"model": Notebook(action_space=Discrete(3))}, "action space"),
    ],
)
def test_bad_arguments_are_named_and_leave_the_model_alone(arguments, cause):
    arguments = {"model": Notebook(), **arguments}
    with pytest.raises(ValueError, match=cause):
        TNTObservationWrapper(Clock(), **arguments)
    assert getattr(arguments["model"], "max_nodes", None) is None


def test_a_subclass_does_not_inherit_the_promise_to_reuse_no_buffer():
    class Promises(Clock):
        never_reuses_buffers = True

    class Reuses(Promises):
        pass

    env = TNTObservationWrapper(Reuses(reuses_buffers=True), Notebook())
    env.reset()
    info = env.step(1)[4]
    env.step(1)
    assert info["tnt"]["observation"][2] == 1 and info["log"] == [0, 1]


def test_an_env_swapped_in_later_is_not_trusted_for_the_first_ones_promise():
    env = TNTObservationWrapper(type("Promises", (Clock,), {"never_reuses_buffers": True})(), Notebook())
    env.env = Clock(reuses_buffers=True)
    env.reset()
    info = env.step(1)[4]
    env.step(1)
    assert info["tnt"]["observation"][2] == 1


@pytest.mark.parametrize("env_id", ["NoisyMaze-5x5-v0", "AliasedRoom-v0", "DualSensorMotor-v0"])
def test_our_envs_keep_their_promise_to_reuse_no_buffer(env_id):
    env, kept, copies = gym.make(env_id), [], []
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(600):
        kept.append(env.step(env.action_space.sample()))
        copies.append(copy.deepcopy(kept[-1]))
    assert env.never_reuses_buffers and data_equivalence(kept, copies, exact=True)


def test_a_vector_env_is_pointed_to_its_own_wrapper():
    with pytest.raises(ValueError, match="TNTVectorObservationWrapper"):
        TNTObservationWrapper(gym.vector.SyncVectorEnv([Clock]))


@pytest.mark.parametrize(
    ("space", "n_states", "n_nodes", "capacity"),
    [
        (Box(0, 1), None, 0, 1024),
        (Box(0, 1), 10_000, 0, 16_384),
        (Box(0, 1), None, 1500, 2048),
        (Discrete(500), None, 0, 1024),
        (Discrete(3000), None, 0, 4096),
        (MultiDiscrete([50, 50]), None, 0, 4096),
        (MultiBinary(30), None, 0, 1024),
        (Box(0, 1), 10**9, 0, 65_536),
    ],
)
def test_the_capacity_fits_the_env_and_the_model_keeps_it(space, n_states, n_nodes, capacity):
    inner, model = Clock(), Notebook(space, n_nodes=n_nodes)
    inner.observation_space, inner.metadata = space, {"n_states": n_states}
    assert TNTObservationWrapper(inner, model).observation_space == Discrete(capacity)
    inner.metadata = {}
    assert TNTObservationWrapper(inner, model).observation_space == Discrete(capacity)
    with pytest.raises(ValueError, match="capacity is fixed"):
        TNTObservationWrapper(inner, model, max_nodes=capacity - 1)
