import copy
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete, Text, Tuple
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TransformObservation
from gymnasium.wrappers.vector import DictInfoToList
from hypothesis import given
from hypothesis import strategies as st
from wrapper_fakes import Clock, Notebook, shown_step

from tnt_gym import TNTObservationWrapper, TNTVectorObservationWrapper

OUTPUTS = st.sampled_from(["bmu", "belief", "prototype"])
LENGTHS = st.lists(st.integers(1, 5), min_size=1, max_size=4)


def clocks(lengths, kind=SyncVectorEnv, **options):
    return kind([partial(Clock, name, length) for name, length in enumerate(lengths)], **options)


@pytest.mark.parametrize("mode", AutoresetMode)
@given(LENGTHS, OUTPUTS)
def test_every_transition_and_no_other_is_taught_in_each_autoreset_mode(mode, lengths, output):
    envs = TNTVectorObservationWrapper(clocks(lengths, autoreset_mode=mode), Notebook(), output=output)
    bare = clocks(lengths, autoreset_mode=mode)
    envs.action_space.seed(0)
    envs.reset()
    bare.reset()
    real_steps = 0
    for _ in range(12):
        actions = envs.action_space.sample()
        shown, rewards, terminated, truncated, info = envs.step(actions)
        observations, *_, bare_info = bare.step(actions)
        real_steps, ended = real_steps + rewards.sum(), terminated | truncated
        assert shown in envs.observation_space
        assert (shown_step(shown, output) == observations[:, 2]).all()
        assert (info["tnt"]["bmu"] == observations[:, 2]).all() and (info["tnt"]["observation"] == observations).all()
        for env in np.flatnonzero(ended) if mode is AutoresetMode.SAME_STEP else ():
            final, report = info["final_obs"][env], info["final_info"]["tnt"]
            assert final in envs.single_observation_space
            assert shown_step(final, output) == report["bmu"][env] == lengths[env]
            assert (report["observation"][env] == bare_info["final_obs"][env]).all()
        if mode is AutoresetMode.DISABLED and ended.any():
            shown, _ = envs.reset(options={"reset_mask": ended})
            assert (shown_step(shown, output) == bare.reset(options={"reset_mask": ended})[0][:, 2]).all()
    envs.model.assert_true_transitions(real_steps)


def test_envs_in_other_processes_share_one_model_with_one_call_a_step():
    envs = TNTVectorObservationWrapper(clocks([2, 3], AsyncVectorEnv), Notebook())
    envs.reset()
    rewards = sum(envs.step([1, 2])[1].sum() for _ in range(10))
    envs.close()
    envs.model.assert_true_transitions(rewards)
    assert envs.model.calls == 11


def test_a_partial_reset_leaves_another_envs_pending_autoreset_alone():
    envs = TNTVectorObservationWrapper(clocks([1, 5, 5]), Notebook())
    envs.reset()
    envs.step([1, 1, 1])
    assert envs.reset(options={"reset_mask": np.array([False, True, False])})[0].tolist() == [1, 0, 1]
    assert envs.step([1, 1, 1])[0].tolist() == [0, 1, 2]
    envs.model.assert_true_transitions(5)


def test_an_env_that_ignores_the_reset_mask_teaches_nothing_false():
    class ResetsAll(gym.vector.VectorWrapper):
        def reset(self, *, seed=None, options=None):
            return self.env.reset(seed=seed)

    envs = TNTVectorObservationWrapper(ResetsAll(clocks([5, 5])), Notebook())
    envs.reset()
    envs.step([1, 1])
    envs.reset(options={"reset_mask": np.array([True, False])})
    envs.step([1, 1])
    envs.model.assert_true_transitions(4)


def test_bad_input_teaches_nothing():
    envs = TNTVectorObservationWrapper(clocks([9, 9]), Notebook())
    envs.reset()
    for actions, cause in (([1, 7], "out of range"), ([1], "one for each env"), ([[1], [1]], "shape")):
        with pytest.raises(ValueError, match=cause):
            envs.step(actions)
    envs.step([1, 1])
    envs.unwrapped.envs[1].spoil_next = True
    with pytest.raises(ValueError, match="infinite"):
        envs.step([1, 1])
    envs.step([1, 1])
    envs.step([1, 1])
    envs.model.assert_true_transitions(4)


def test_envs_of_the_wrong_kind_or_with_no_autoreset_mode_are_refused():
    with pytest.raises(ValueError, match="One env takes TNTObservationWrapper"):
        TNTVectorObservationWrapper(Clock())
    envs = clocks([2])
    del envs.metadata["autoreset_mode"]
    with pytest.raises(ValueError, match="autoreset_mode"):
        TNTVectorObservationWrapper(envs, Notebook())


def test_what_the_caller_keeps_never_changes():
    envs = TNTVectorObservationWrapper(clocks([9, 9], copy=False), Notebook(), output="prototype")
    envs.reset()
    kept = envs.step([1, 1])
    before = copy.deepcopy(kept)
    envs.step([2, 2])
    assert data_equivalence(kept, before, exact=True)


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_nested_observations_pass_through_gymnasiums_info_wrapper(mode):
    space = Dict(both=Tuple([Clock().observation_space, Dict(flag=Discrete(2))]), words=Text(5))

    def nested():
        return TransformObservation(Clock(length=2), lambda row: {"both": (row, {"flag": 1}), "words": "go"}, space)

    envs = TNTVectorObservationWrapper(SyncVectorEnv([nested] * 2, autoreset_mode=mode), Notebook(space))
    listed = DictInfoToList(envs)
    listed.reset()
    for _ in range(3):
        shown, *_, infos = listed.step(np.array([1, 1]))
        assert infos[1]["tnt"]["observation"] in space and infos[1]["tnt"]["bmu"] == shown[1]


@pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv])
@pytest.mark.parametrize("model", [lambda: None, Notebook], ids=["default", "given"])
def test_a_map_for_each_copy_is_refused_with_the_right_call(kind, model):
    with pytest.raises(ValueError, match=r"TNTVectorObservationWrapper\(gym.make_vec"):
        kind([lambda: TNTObservationWrapper(Clock(), model())] * 2)


@pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv])
def test_copies_of_one_wrapper_are_refused_unless_it_is_frozen(kind):
    env = TNTObservationWrapper(Clock(), Notebook())
    with pytest.raises(ValueError, match="map of its own"):
        kind([lambda: copy.deepcopy(env)] * 2)
    env.freeze()
    envs = kind([lambda: copy.deepcopy(env)] * 2)
    envs.reset()
    assert envs.step([1, 1])[0].tolist() == [1, 1]
    envs.close()


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_make_vec_with_the_single_wrapper_is_refused(mode):
    with pytest.raises(ValueError, match="TNTVectorObservationWrapper"):
        gym.make_vec("CartPole-v1", 2, vectorization_mode=mode, wrappers=[TNTObservationWrapper])


def test_copies_may_teach_one_model_in_one_process_only():
    model = Notebook()
    makers = [lambda name=name: TNTObservationWrapper(Clock(name), model) for name in range(2)]
    envs = SyncVectorEnv(makers)
    envs.reset()
    envs.step([1, 2])
    model.assert_true_transitions(2)
    with pytest.raises(ValueError, match="map of its own"):
        AsyncVectorEnv(makers)


@pytest.mark.filterwarnings("ignore:.*(ERROR|Received|Shutting|Raising)")
@pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv])
def test_frozen_copies_work_and_cannot_be_unfrozen(kind):
    envs = kind([lambda: TNTObservationWrapper(Clock(), Notebook(), learn=False)] * 2)
    envs.reset()
    assert envs.step([1, 1])[0].tolist() == [1, 1]
    with pytest.raises(ValueError, match="map of its own"):
        envs.call("unfreeze")
    envs.close(**{"terminate": True} if kind is AsyncVectorEnv else {})


@pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv])
def test_a_lone_copy_may_learn_and_wrappers_made_apart_are_independent(kind):
    first, second = (kind([lambda: TNTObservationWrapper(Clock(), Notebook())]) for _ in range(2))
    first.reset()
    first.step([1])
    assert [len(envs.get_attr("model")[0].taught) for envs in (first, second)] == [1, 0]
    first.close()
    second.close()
