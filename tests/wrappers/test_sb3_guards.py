import ast
import inspect
from importlib import import_module

import gymnasium as gym
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecNormalize

from tnt_gym import GrowingTNT, TNTObservationWrapper
from tnt_gym.sb3 import VecTNT
from tnt_gym.wrappers.callers import Caller, find_caller
from tnt_gym.wrappers.finding import find_map
from tnt_gym.wrappers.policies import KnownMap

MAZE = "tnt_gym:NoisyMaze-5x5-v0"
PROCESSES = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}


def vector(model=None, **options):
    return VecTNT(make_vec_env(MAZE, seed=0), model, max_nodes=64, **options)


def single(model=None, **options):
    return Monitor(TNTObservationWrapper(gym.make(MAZE), model, max_nodes=64, **options))


def stacked(model=None, **options):
    return VecFrameStack(VecNormalize(vector(model, output="belief", **options)), 2)


def inside(model=None, vec_options=None, **options):
    kwargs = {"model": model, "max_nodes": 64, **options}
    return make_vec_env(MAZE, wrapper_class=TNTObservationWrapper, wrapper_kwargs=kwargs, **vec_options or {})


def learned(seed, steps=2000, env_id=MAZE):
    world = gym.make(env_id, goal=None).unwrapped
    return GrowingTNT(world.observation_space, world.action_space).fit(*world.walk(steps, seed)[:3])


def ppo(env):
    return PPO("MlpPolicy", env, n_steps=64, n_epochs=1, policy_kwargs={"net_arch": [8]}, seed=0)


@pytest.mark.parametrize("make", [vector, single, stacked, inside])
def test_a_policy_runs_on_its_own_map_and_on_no_other(make, tmp_path):
    policy, saved, later = tmp_path / "policy", tmp_path / "map.npz", tmp_path / "later.npz"
    agent = ppo(make()).learn(512)
    agent.save(policy)
    (model := find_map(agent.get_env()).model).save(saved)
    model.fit(*gym.make(MAZE, goal=None).unwrapped.walk(5000, 3)[:3]).save(later)
    for path in (saved, later):
        evaluate_policy(PPO.load(policy), make(path, learn=False), 1)
        PPO.load(policy, make(path)).learn(64).save(tmp_path / "again")
        PPO.load(tmp_path / "again", make(path))
    for other in (None, learned(1)):
        for path in (policy, tmp_path / "again"):
            with pytest.raises(ValueError, match="map that was saved with it"):
                PPO.load(path, make(other))
        with pytest.raises(ValueError, match="another map"):
            evaluate_policy(PPO.load(policy), make(other), 1)
        agent.set_env(env := make(other))
        with pytest.raises(ValueError, match="another map"):
            agent.learn(64)
    agent.observation_space = env.observation_space
    agent.learn(64)
    PPO.load(policy, env := make(), custom_objects={"observation_space": env.observation_space}).learn(64)


def test_a_policy_trained_in_workers_knows_its_map(tmp_path):
    venv = inside(model := learned(0), PROCESSES, learn=False)
    ppo(venv).learn(64).save(tmp_path / "policy")
    PPO.load(tmp_path / "policy", venv), PPO.load(tmp_path / "policy", vector(model))
    with pytest.raises(ValueError, match="another map"):
        PPO.load(tmp_path / "policy", vector(learned(1)))
    venv.close()


def test_prototypes_mean_the_same_on_any_map(tmp_path):
    ppo(vector(learned(0), output="prototype")).learn(64).save(tmp_path / "policy")
    assert PPO.load(tmp_path / "policy", vector(learned(1), output="prototype")).learn(64).num_timesteps == 64


@pytest.mark.parametrize("env_id", ["NoisyMaze-10x10-v0", "AliasedRoom-v0"])
def test_a_map_is_told_from_others_at_any_age(env_id):
    for steps in (500, 4000):
        known = KnownMap(learned(0, steps, env_id))
        more = gym.make(env_id, goal=None).unwrapped.walk(8000, 9)[:3]
        assert known.fits(learned(0, steps, env_id).fit(*more))
        assert not known.fits(learned(1, 4000, env_id))


@pytest.mark.parametrize("output", ["bmu", "prototype"])
@pytest.mark.parametrize("make", [vector, single])
def test_a_plain_callback_may_not_teach_the_training_map(make, output):
    agent = ppo(make(model := learned(0), output=output))
    with pytest.raises(ValueError, match=r"would teach.*learn=False"):
        agent.learn(64, EvalCallback(make(model, output=output), eval_freq=64))
    agent.learn(64, frozen := EvalCallback(make(model, output=output, learn=False), eval_freq=64, n_eval_episodes=1))
    assert frozen.best_mean_reward > -float("inf")


def test_envs_that_each_load_one_frozen_map_work_together(tmp_path):
    learned(0).save(path := tmp_path / "map.npz")
    callback = EvalCallback(vector(path, learn=False), eval_freq=64, n_eval_episodes=1, best_model_save_path=tmp_path)
    ppo(vector(path, learn=False)).learn(64, callback)
    assert PPO.load(tmp_path / "best_model", vector(path, learn=False)).num_timesteps == 64


def test_normalising_inside_is_refused():
    with pytest.raises(ValueError, match=r"VecNormalize\(VecTNT"):
        VecTNT(VecFrameStack(VecNormalize(make_vec_env(MAZE), norm_obs=False), 2))


@pytest.mark.parametrize("make", [vector, stacked, inside, lambda model, **more: inside(model, PROCESSES, **more)])
def test_set_attr_reaches_the_env(make):
    venv = make(learned(0), learn=False)
    venv.set_attr("noise", 2.0)
    venv.set_attr("label", "new")
    assert (venv.get_attr("unwrapped")[0].noise, venv.get_attr("label")) == (2.0, ["new"])
    venv.close()


@pytest.mark.parametrize("make", [vector, inside])
def test_set_attr_can_freeze(make):
    (venv := make()).set_attr("learning", False)
    assert not find_map(venv).learning


@pytest.mark.parametrize("caller", Caller)
def test_each_caller_that_a_guard_reads_is_still_there(caller):
    module, function, variable = caller.value
    nodes = ast.walk(ast.parse(inspect.getsource(import_module(module))))
    found = [node for node in nodes if isinstance(node, ast.FunctionDef) and node.name == function]
    assert variable in [argument.arg for node in found for argument in node.args.args]


@pytest.mark.parametrize("caller", Caller)
def test_a_caller_without_its_variable_is_passed_over(caller):
    module, function, _ = caller.value
    namespace = {"__name__": module}
    exec(f"def {function}(call): return call()", namespace)
    assert namespace[function](lambda: find_caller(caller)) == (None, None)
    assert namespace[function](lambda: single().reset()[1]["tnt"]["confidence"]) >= 0
