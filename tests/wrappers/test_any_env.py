"""Envs of every kind, behind a wrapper with its default settings."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.wrappers import TransformAction, TransformObservation

from tnt_gym import TNTObservationWrapper, TNTVectorObservationWrapper
from tnt_gym.reproduce.spaces.envs import Camera


def every_space():
    """FrozenLake, seen and driven through every kind of space at once."""
    seen = Dict(
        place=Tuple([MultiDiscrete([4, 4], start=[1, 1]), Discrete(16, start=-3)]),
        bits=MultiBinary(4),
        level=Box(-np.inf, np.inf, ()),
    )

    def see(cell):
        place = (np.array(divmod(cell, 4)) + 1, cell - 3)
        return {"place": place, "bits": (cell >> np.arange(4) & 1).astype(np.int8), "level": np.float32(cell // 4)}

    def act(action):
        return int(2 * action["axis"][0] + (action["push"][0] > 0))

    env = TransformObservation(gym.make("FrozenLake-v1"), see, seen)
    return TransformAction(env, act, Dict(axis=MultiBinary(1), push=Box(-1, 1, (1,))))


NAMES = ["Blackjack-v1", "CartPole-v1", "Pendulum-v1", "MountainCar-v0", "Acrobot-v1", "DualSensorMotor-v0"]
ENVS = {name: lambda name=name: gym.make(name) for name in NAMES} | {
    "MiniGrid": lambda: gym.make("minigrid:MiniGrid-FourRooms-v0"),
    "image": Camera,
    "every space": every_space,
}


@pytest.mark.parametrize("name", ENVS)
def test_any_env_gives_valid_outputs_and_uses_its_map(name):
    env = TNTObservationWrapper(ENVS[name](), output="belief")
    env.action_space.seed(0)
    env.reset(seed=0)
    used = set()
    for step in range(2500):
        belief, _, terminated, truncated, info = env.step(env.action_space.sample())
        assert abs(belief.sum() - 1) < 1e-4 and np.isfinite(info["tnt"]["surprise"])
        assert step % 20 or belief in env.observation_space
        used.add(info["tnt"]["bmu"])
        if terminated or truncated:
            env.reset()
    assert len(used & set(env.model.nodes)) >= 10

    for output in ("bmu", "prototype"):
        frozen = TNTObservationWrapper(ENVS[name](), env.model, output=output, learn=False)
        assert frozen.reset(seed=1)[0] in frozen.observation_space
        assert frozen.step(env.action_space.sample())[0] in frozen.observation_space


@pytest.mark.parametrize("name", ENVS)
def test_any_env_runs_in_a_batch_and_its_model_can_be_reloaded(name, tmp_path):
    envs = TNTVectorObservationWrapper(
        gym.vector.SyncVectorEnv([ENVS[name]] * 3, autoreset_mode="SameStep"), output="prototype"
    )
    envs.action_space.seed(0)
    envs.reset(seed=0)
    for _ in range(120):
        assert envs.step(envs.action_space.sample())[0] in envs.observation_space
    envs.model.save(tmp_path / "map.npz")
    reloaded = TNTObservationWrapper(ENVS[name](), tmp_path / "map.npz", learn=False)
    shared = TNTObservationWrapper(ENVS[name](), envs.model, learn=False)
    assert [reloaded.reset(seed=seed)[0] for seed in range(5)] == [shared.reset(seed=seed)[0] for seed in range(5)]
