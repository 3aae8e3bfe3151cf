import copy
import json
import subprocess
import sys
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnvWrapper, VecNormalize
from wrapper_fakes import Clock, Notebook, shown_step

from tnt_gym import TNTObservationWrapper, load
from tnt_gym.sb3 import TNTCheckpointCallback, TNTEvalCallback, VecTNT

MAZE = "tnt_gym:NoisyMaze-5x5-v0"


def clocks(lengths):
    return DummyVecEnv([partial(Clock, name, length) for name, length in enumerate(lengths)])


def mazes(n_envs=1, seed=0, **options):
    return VecTNT(make_vec_env(MAZE, n_envs, seed), **options)


def small_ppo(env):
    return PPO("MlpPolicy", env, n_steps=64, batch_size=64, n_epochs=1, policy_kwargs={"net_arch": [8]}, seed=0)


@given(st.lists(st.integers(1, 5), min_size=1, max_size=4), st.sampled_from(["bmu", "belief", "prototype"]))
def test_terminal_observations_are_taught_and_shown_and_nothing_crosses_episodes(lengths, output):
    venv, bare = VecTNT(clocks(lengths), Notebook(), output=output), clocks(lengths)
    assert (shown_step(venv.reset(), output) == bare.reset()[:, 2]).all()
    for actions in np.random.default_rng(0).integers(1, 4, (12, len(lengths))):
        shown, _, dones, infos = venv.step(actions)
        observations, _, _, bare_infos = bare.step(actions)
        assert (shown_step(shown, output) == observations[:, 2]).all()
        for env, info in enumerate(infos):
            seen = bare_infos[env].get("terminal_observation", observations[env])
            assert (info["tnt"]["observation"] == seen).all() and info["tnt"]["bmu"] == seen[2]
            if dones[env]:
                assert info["terminal_observation"] in venv.observation_space
                assert shown_step(info["terminal_observation"], output) == lengths[env]
    venv.model.assert_true_transitions(12 * len(lengths))


@pytest.mark.parametrize("output", ["bmu", "belief", "prototype"])
@pytest.mark.parametrize("env_id", [MAZE, "FrozenLake-v1", "Pendulum-v1"])
def test_one_env_alone_is_shown_as_it_is_in_a_batch(env_id, output):
    teacher = VecTNT(make_vec_env(env_id, 1, 0))
    teacher.action_space.seed(0)
    actions = np.array([teacher.action_space.sample() for _ in range(400)])
    teacher.reset()
    for action in actions:
        teacher.step(action[None])
    alone, pair = (VecTNT(make_vec_env(env_id, n, 1), teacher.model, output=output, learn=False) for n in (1, 2))
    alone.reset(), pair.reset()
    for action in actions[:220]:
        shown, _, _, (info,) = alone.step(action[None])
        both, _, _, (first, _) = pair.step(np.array([action, action]))
        assert data_equivalence((shown, info["tnt"]), (both[:1], first["tnt"]), exact=True)
    assert teacher.model.n_nodes > 3


def test_one_env_alone_refuses_bad_input_and_teaches_nothing_across_it():
    venv = VecTNT(clocks([9]), Notebook())
    venv.reset()
    for actions, cause in ((np.array([4]), "out of range"), (np.array([1, 1]), "expected 1 actions")):
        with pytest.raises(ValueError, match=cause):
            venv.step(actions)
    venv.step(np.array([1]))
    venv.venv.envs[0].spoil_next = True
    with pytest.raises(ValueError, match="infinite"):
        venv.step(np.array([2]))
    venv.step(np.array([3]))
    venv.step(np.array([1]))
    venv.model.assert_true_transitions(2)


def test_an_end_with_no_terminal_observation_teaches_nothing_false():
    class Hides(VecEnvWrapper):
        def reset(self):
            return self.venv.reset()

        def step_wait(self):
            return *self.venv.step_wait()[:3], [{}, {}]

    venv = VecTNT(Hides(clocks([2, 3])), Notebook())
    venv.reset()
    for _ in range(6):
        venv.step(np.array([1, 1]))
    venv.model.assert_true_transitions(3 + 4)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: DummyVecEnv([lambda: Monitor(TNTObservationWrapper(Clock(length=9), model))]),
        lambda model: VecNormalize(VecTNT(clocks([9]), model, output="belief")),
    ],
)
def test_freezing_gets_through_outer_wrappers(wrap):
    venv = wrap(model := Notebook())
    venv.reset()
    for method, taught in (("freeze", 0), ("unfreeze", 1)):
        venv.env_method(method)
        venv.step(np.array([1]))
        model.assert_true_transitions(taught)


def test_the_capacity_follows_the_metadata_of_the_envs():
    assert VecTNT(make_vec_env("NoisyMaze-50x50-v0")).observation_space.n >= 2500


def test_a_gymnasium_env_is_pointed_to_its_own_wrapper():
    with pytest.raises(ValueError, match="TNTObservationWrapper"):
        VecTNT(Clock())


@pytest.mark.parametrize("start_method", [None, "fork", "forkserver"])
def test_a_map_for_each_copy_is_refused_in_the_calling_process(start_method):
    options = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": start_method}} if start_method else {}
    with pytest.raises(ValueError, match=r"VecTNT\(make_vec_env"):
        make_vec_env(MAZE, n_envs=2, wrapper_class=TNTObservationWrapper, **options)


def test_a_wrapper_that_workers_copy_is_refused_in_the_calling_process():
    env = TNTObservationWrapper(gym.make(MAZE))
    with pytest.raises(ValueError, match=r"VecTNT\(make_vec_env"):
        SubprocVecEnv([lambda: copy.deepcopy(env)] * 2, start_method="fork")


def test_frozen_copies_in_other_processes_agree_with_one_model(tmp_path):
    env = gym.make(MAZE)
    walk = env.unwrapped.walk(3000, 0)
    TNTObservationWrapper(env).model.fit(*walk[:3]).save(tmp_path / "map.npz")
    frozen = {"model": tmp_path / "map.npz", "learn": False}
    processes = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}
    apart = make_vec_env(MAZE, 2, 0, wrapper_class=TNTObservationWrapper, wrapper_kwargs=frozen, **processes)
    together = mazes(2, **frozen)
    assert (apart.reset() == together.reset()).all()
    for actions in np.random.default_rng(0).integers(4, size=(150, 2)):
        assert (apart.step(actions)[0] == together.step(actions)[0]).all()
    apart.close()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("output", ["bmu", "belief", "prototype"])
def test_sb3s_env_checker_passes(output):
    check_env(TNTObservationWrapper(gym.make(MAZE), output=output))


@pytest.mark.parametrize("make", [mazes, lambda: Monitor(TNTObservationWrapper(gym.make(MAZE)))])
def test_evaluation_on_a_new_map_is_refused(make):
    with pytest.raises(ValueError, match=r"model=train_env\.model, learn=False"):
        small_ppo(make()).learn(64, EvalCallback(make(), eval_freq=1))
    agent = small_ppo(env := make())
    assert len(evaluate_policy(agent, env, 1, return_episode_rewards=True)[1]) == 1


def test_the_callbacks_refuse_envs_that_would_mislead(tmp_path):
    train = mazes()
    for eval_env in (mazes(model=train.model), mazes(model=mazes().model, learn=False)):
        with pytest.raises(ValueError, match="without teaching"):
            small_ppo(train).learn(64, TNTEvalCallback(eval_env))
    with pytest.raises(ValueError, match="no map"):
        small_ppo(make_vec_env(MAZE)).learn(64, TNTCheckpointCallback(1, tmp_path))


def test_dqn_stores_the_outputs_and_the_checkpoint_finds_a_single_wrappers_map(tmp_path):
    env = TNTObservationWrapper(gym.make(MAZE), max_nodes=64)
    agent = DQN("MlpPolicy", env, buffer_size=2000, learning_starts=1950, seed=0)
    agent.learn(2000, TNTCheckpointCallback(2000, tmp_path))
    assert len(np.unique(agent.replay_buffer.observations)) >= 10
    assert load(tmp_path / "rl_model_map_2000_steps.npz").n_nodes >= 10


ROLLOUT = """
def rollout(agent, model):
    env = VecTNT(make_vec_env("tnt_gym:NoisyMaze-5x5-v0", 2, seed=7), model, output="belief", learn=False)
    shown, trace = env.reset(), []
    for _ in range(120):
        actions = agent.predict(shown, deterministic=True)[0]
        shown = env.step(actions)[0]
        trace.append([actions.tolist(), shown.tolist()])
    return trace
"""
NEW_PROCESS = f"""
import json, sys
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from tnt_gym.sb3 import VecTNT
{ROLLOUT}
print(json.dumps(rollout(PPO.load("policy"), "map.npz")))
"""


def test_policy_and_map_give_the_same_results_in_a_new_process(tmp_path):
    train = mazes(8, output="belief", max_nodes=64)
    watcher = mazes(seed=1, model=train.model, output="belief", learn=False)
    callbacks = [
        TNTCheckpointCallback(192, tmp_path),
        TNTEvalCallback(watcher, eval_freq=384, n_eval_episodes=1, best_model_save_path=tmp_path, verbose=0),
    ]
    agent = small_ppo(train).learn(3072, callbacks)
    for steps in (1536, 3072):
        assert (tmp_path / f"rl_model_{steps}_steps.zip").exists()
    assert load(tmp_path / "rl_model_map_1536_steps.npz").max_nodes == 64
    last = (tmp_path / "rl_model_map_3072_steps.npz").read_bytes()
    assert (tmp_path / "best_model_map.npz").read_bytes() == last  # evaluation came between, and taught nothing

    assert train.model.n_nodes >= 10
    agent.save(tmp_path / "policy")
    (tmp_path / "map.npz").write_bytes(last)
    namespace = {"VecTNT": VecTNT, "make_vec_env": make_vec_env}
    exec(ROLLOUT, namespace)
    printed = subprocess.run([sys.executable, "-c", NEW_PROCESS], cwd=tmp_path, stdout=subprocess.PIPE, check=True)
    assert json.loads(printed.stdout) == namespace["rollout"](agent, train.model)
