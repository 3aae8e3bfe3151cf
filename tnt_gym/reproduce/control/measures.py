"""The runs without PPO: what the wrapper's outputs tell of the true state, and the planner's return."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from numba.core import event

import tnt_gym
from tnt_gym.arrays import FloatArray
from tnt_gym.experiments.compare_trial import Clock
from tnt_gym.experiments.plugins import find_agent
from tnt_gym.reproduce.control.noise import spread
from tnt_gym.reproduce.control.tasks import Task
from tnt_gym.reproduce.episodes import best_actions, first_episodes


def read_out_errors(task: Task, seed: int) -> dict[str, Any]:
    """Return the error of a least-squares map from `state` to a cart pole's velocities, as a share of their spread."""
    outputs, velocities = _frozen_walk(task, seed, "state", lambda env: env.unwrapped.state[1::2])
    outputs = np.column_stack((outputs[:, outputs.any(axis=0)], np.ones(len(outputs))))
    half = len(outputs) // 2
    errors = outputs[half:] @ np.linalg.lstsq(outputs[:half], velocities[:half])[0] - velocities[half:]
    return {"errors": _rms(errors) / velocities[half:].std(axis=0)}


def prototype_errors(task: Task, seed: int) -> dict[str, Any]:
    """Return for each signal the error of `prototype` and of the raw observation, as shares of its spread."""
    outputs, truths = _frozen_walk(task, seed, "prototype", lambda env: (env.clean, env.shown))
    clean, shown = truths.swapaxes(0, 1)
    return {name: _rms(each - clean) / spread(task.env_id) for name, each in (("prototype", outputs), ("raw", shown))}


def planner_return(task: Task, seed: int) -> dict[str, Any]:
    """CPU time covers learning and the env, and leaves out compiling and scoring."""
    agent, clock = find_agent("planner")(task.make(seed), seed=seed), Clock()
    with event.install_listener("numba:compiler_lock", clock):
        clock.start()
        agent.learn(task.checkpoints[-1])
        with clock.paused():
            envs = gym.vector.SyncVectorEnv([lambda: task.make(seed)] * task.episodes)
            score = first_episodes(best_actions(agent), envs, seed).returns.mean()
            return {"score": round(score, 4), "seconds": round(clock.seconds, 2), "nodes": len(agent.model.nodes)}


def _frozen_walk(task: Task, seed: int, output: Any, truth: Callable[[Any], Any]) -> tuple[FloatArray, FloatArray]:
    """Teach a wrapper by random actions, and freeze it. Return its outputs and the `truth` for as many steps more."""
    inner, steps = task.make(seed), task.checkpoints[-1]
    env = tnt_gym.TNTObservationWrapper(inner, output=output, seed=seed)
    env.action_space.seed(seed)
    outputs, truths, over = [], [], True
    for step in range(2 * steps):
        env.learning = step < steps
        if over:
            observation, over = env.reset(seed=None if step else seed)[0], False
        else:
            observation, _, terminated, truncated, _ = env.step(env.action_space.sample())
            over = terminated or truncated
        if not env.learning:
            outputs.append(observation)
            truths.append(np.array(truth(inner)))
    return np.array(outputs, float), np.array(truths, float)


def _rms(errors: FloatArray) -> FloatArray:
    return np.asarray(np.sqrt((errors**2).mean(axis=0)))
