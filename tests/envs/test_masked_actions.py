"""A masked action is refused, and not played as the value under its mask."""

import gymnasium as gym
import numpy as np
import pytest

import tnt_gym  # noqa: F401


@pytest.mark.parametrize("env_id", ["NoisyMaze-v0", "AliasedRoom-v0", "DualSensorMotor-v0", "Tiger-v0"])
def test_a_masked_action_is_refused(env_id):
    for env in (gym.make(env_id), gym.make_vec(env_id, 2)):
        env.reset(seed=0)
        action = env.action_space.sample()
        env.step(np.ma.array(action, mask=False))
        with pytest.raises(ValueError, match="masked"):
            env.step(np.ma.array(action, mask=True))
