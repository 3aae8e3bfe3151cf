"""Learning and tracking where values are missing."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TransformObservation
from numpy.testing import assert_allclose, assert_array_equal
from stable_baselines3.common.vec_env import DummyVecEnv

import tnt_gym
from tnt_gym import TNT, GrowingTNT, TNTObservationWrapper, TNTVectorObservationWrapper
from tnt_gym.experiments.scoring import accuracy, name_nodes
from tnt_gym.reproduce import worlds
from tnt_gym.reproduce.walking import record
from tnt_gym.sb3 import VecTNT


def blanked(values, share, seed=0):
    return np.where(np.random.default_rng(seed).random(np.shape(values)) < share, np.nan, values)


def leaky_maze():
    rng = np.random.default_rng(0)
    env = gym.make("NoisyMaze-v0", size=3, max_steps=9)
    return TransformObservation(env, lambda seen: blanked(seen, 0.3, rng).astype(np.float32), env.observation_space)


@pytest.mark.parametrize(
    "world",
    [
        worlds.maze(0, 5),
        worlds.mixed_maze(0, 12, True),
        worlds.room(0, [[0, 1], [2, 3]]),
    ],
    ids=["numbers", "wide", "symbols"],
)
def test_a_map_is_learned_from_what_was_seen_and_goes_on_alike_after_saving(world):
    env, walk = world.env(), world.source.walk(20_000, 0)
    whole, actions, _ = world.seen(walk)
    seen, model = blanked(whole, 0.15), GrowingTNT(env.observation_space, env.action_space)
    twin = tnt_gym.from_bytes(model.fit(seen[:15_000], actions[:15_000]).to_bytes())
    assert twin.fit(seen[15_000:], actions[15_000:]).to_bytes() == model.fit(seen[15_000:], actions[15_000:]).to_bytes()
    labels = model.filter(whole, actions)
    assert accuracy(name_nodes(labels, walk.states), labels, walk.states) > world.ceiling(walk) - 0.02
    assert model.n_nodes <= 1.1 * len(set(walk.states)) and np.isfinite(model.score(seen, actions))


def test_a_mean_is_that_of_the_values_seen():
    walk = worlds.maze(0, 4).source.walk(3000, 0)
    seen = blanked(walk.observations.astype(float), 0.3)
    sampler = GrowingTNT(Box(-9, 9, (2,)), Discrete(4)).fit(seen, walk.actions).trainer.sampler
    labels = sampler.replay.steps["slot"][:3000]
    for slot in np.flatnonzero(np.bincount(labels) > 20):
        assert_allclose(sampler.sums[slot] / np.sum(labels == slot), np.nanmean(seen[labels == slot], axis=0))


def test_a_column_that_is_never_seen_and_a_recording_that_starts_blank():
    walk = worlds.maze(0, 4).source.walk(8000, 0)
    seen = np.column_stack((walk.observations, np.full(8000, np.nan)))
    seen[:100] = np.nan
    model = GrowingTNT(Box(-9, 9, (3,)), Discrete(4)).fit(seen, walk.actions)
    labels = model.filter(seen, walk.actions)
    assert accuracy(name_nodes(labels, walk.states), labels, walk.states) > 0.93
    assert np.isfinite(model.prototypes).all() and model.n_nodes <= 22


def test_a_continuum_and_hidden_symbols_can_lack_values():
    for env_id, continuous in (("Pendulum-v1", True), ("Tiger-v0", False)):
        walk = record(env := gym.make(env_id), 5000, 0)
        recording = blanked(walk.observations, 0.1), walk.actions, walk.episode_starts
        model = GrowingTNT(env.observation_space, env.action_space).fit(*recording)
        assert model.is_continuous == continuous and np.isfinite(model.score(*recording))
        assert tnt_gym.from_bytes(model.to_bytes()).to_bytes() == model.to_bytes()


@pytest.mark.parametrize("output", ["belief", "prototype"])
def test_the_wrapper_counts_what_is_missing_and_keeps_rewards_and_endings(output):
    env, rewards = TNTObservationWrapper(leaky_maze(), output=output), 0.0
    (shown, info), ended = env.reset(seed=0), False
    for action in np.random.default_rng(0).integers(4, size=1500).tolist():
        assert info["tnt"]["missing"] == np.isnan(info["tnt"]["observation"]).sum()
        assert np.isfinite(shown).all() and np.isfinite(info["tnt"]["surprise"])
        if ended:
            (shown, info), ended = env.reset(), False
        else:
            shown, reward, terminated, truncated, info = env.step(action)
            rewards, ended = rewards + reward, terminated or truncated
    env.model.study()
    assert env.model.experience().rewards.sum() == env.model.experience().endings.sum() == rewards > 0


@pytest.mark.parametrize("n_envs", [1, 3])
def test_the_vector_wrappers_count_what_is_missing(n_envs):
    envs = TNTVectorObservationWrapper(SyncVectorEnv([leaky_maze] * n_envs, autoreset_mode=AutoresetMode.SAME_STEP))
    venv = VecTNT(DummyVecEnv([leaky_maze] * n_envs))
    envs.reset(seed=0), venv.reset()
    for actions in np.random.default_rng(0).integers(4, size=(100, n_envs)):
        info = envs.step(actions)[4]
        for report in (info, info.get("final_info", info)):
            counts = np.isnan(report["tnt"]["observation"]).sum(axis=1)
            assert_array_equal(report["tnt"]["missing"][report["_tnt"]], counts[report["_tnt"]])
        for info in venv.step(actions)[3]:
            assert info["tnt"]["missing"] == np.isnan(info["tnt"]["observation"]).sum()


def test_a_lattice_network_refuses_a_missing_value():
    model, seen = TNT(Box(0, 1, (1,)), Discrete(2), lattice=(2, 2)), np.array([[0.5], [np.nan]])
    before = model.to_bytes()
    for call in (model.fit, model.filter, model.smooth, lambda seen, _: model.tracker().step(seen[1], 0, True)):
        with pytest.raises(ValueError, match="a TNT cannot do without"):
            call(seen, [0, 0])
    assert model.to_bytes() == before
