"""Rewards and endings reach the model through every wrapper, and a truncation is no ending."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from tnt_gym import TNTObservationWrapper, TNTVectorObservationWrapper


class Corridor(gym.Env):
    """Action 0 goes on, for a reward of the place entered, until place 3 ends it. Action 1 is cut short in place 4."""

    observation_space, action_space = gym.spaces.Discrete(5), gym.spaces.Discrete(2)

    def __init__(self, log):
        self.log = log

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return 0, {}

    def step(self, action):
        before, self.place = self.place, 4 if action else self.place + 1
        self.log.append(
            (before, action, self.place, 1, reward := np.float32(-0.5 if action else self.place), self.place == 3)
        )
        both = self.place == 3 and len(self.log) % 2 == 0  # a time limit may fall on a true ending
        return self.place, reward, self.place == 3, bool(action) or both, {}


def actions(n_envs):
    return (np.random.default_rng(0).random((600, n_envs)) < 0.2).astype(np.int64)


def assert_learned(model, log):
    model.study()
    seen, places = model.experience(), model.prototypes.argmax(axis=1)
    found, expected = np.zeros((2, 5, 2, 5, 3))
    np.add.at(found, (places[seen.sources], seen.moves, places[seen.targets]), np.column_stack(seen[3:]))
    for before, action, after, *amounts in log:
        expected[before, action, after] += amounts
    assert expected[2, 0, 3, 2] > 20 and (found == expected).all()


@pytest.mark.parametrize("output", ["bmu", "belief"])
def test_one_env(output):
    env = TNTObservationWrapper(Corridor(log := []), output=output)
    env.reset()
    for (action,) in actions(1):
        if any(env.step(action)[2:4]):
            env.reset()
    assert_learned(env.model, log)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_env(mode):
    envs = TNTVectorObservationWrapper(SyncVectorEnv([partial(Corridor, log := [])] * 3, autoreset_mode=mode))
    envs.reset()
    for each in actions(3):
        ended = np.logical_or(*envs.step(each)[2:4])
        if mode is AutoresetMode.DISABLED and ended.any():
            envs.reset(options={"reset_mask": ended})
    assert_learned(envs.model, log)


@pytest.mark.parametrize("n_envs", [1, 3])
def test_sb3s_vector_env(n_envs):
    vec_env = pytest.importorskip("stable_baselines3.common.vec_env")
    from tnt_gym.sb3 import VecTNT

    log = []
    venv = VecTNT(vec_env.DummyVecEnv([partial(Corridor, log)] * n_envs))
    venv.reset()
    for each in actions(n_envs):
        venv.step(each)
    assert_learned(venv.model, log)


@pytest.mark.parametrize("reward", [np.nan, np.inf, 1e31])
def test_a_reward_that_cannot_be_summed_is_refused_unless_the_map_is_frozen(reward):
    env = TNTObservationWrapper(gym.wrappers.TransformReward(Corridor([]), lambda _: reward))
    env.reset()
    with pytest.raises(ValueError, match="reward must be a number"):
        env.step(0)
    env.model.study()
    assert not len(env.model.experience().counts)
    env.freeze()
    env.reset()
    assert env.step(0)[1] is reward
