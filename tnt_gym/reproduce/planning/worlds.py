"""The worlds of `tnt-gym reproduce planning`, how a policy is scored in them, and the policies that know the truth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv
from scipy.sparse import csr_array, diags_array

from tnt_gym.arrays import FloatArray
from tnt_gym.envs.true_model import TrueModel
from tnt_gym.reproduce.episodes import Policy, first_episodes

GAMMA = 0.99


@dataclass(frozen=True)
class World:
    """An env, the steps that the planner gets in it, and the number of episodes that a score is the mean of."""

    title: str
    env_id: str
    steps: int
    episodes: int
    settings: Mapping[str, Any] = field(default_factory=dict)

    def kwargs(self, seed: int) -> dict[str, Any]:
        """Return the arguments of `gym.make`. Each seed has a maze of its own."""
        return {**self.settings, **({"maze_seed": seed} if self.env_id.startswith("NoisyMaze") else {})}

    def make(self, seed: int) -> gym.Env[Any, Any]:
        return gym.make(self.env_id, **self.kwargs(seed))

    def make_many(self, seed: int) -> VectorEnv[Any, Any, Any]:
        """Return a copy for each evaluation episode."""
        return gym.make_vec(self.env_id, self.episodes, **self.kwargs(seed))


class Score(NamedTuple):
    """Means over episodes. `finished` is the share that terminated before the time limit."""

    mean_return: float
    mean_length: float
    finished: float


def play(policy: Policy, envs: VectorEnv[Any, Any, Any], seed: int) -> Score:
    """Score the first episode of each copy."""
    episodes = first_episodes(policy, envs, seed)
    return Score(*(float(each.mean()) for each in (episodes.returns, episodes.lengths, episodes.finished)))


def informed_policy(env: gym.Env[Any, Any]) -> Policy | None:
    """Return the policy that plans on the env's own table, if it has one."""
    world: Any = env.unwrapped
    if hasattr(world, "true_model"):
        return _belief_policy(world.true_model())
    return _table_policy(world.P) if hasattr(world, "P") else None


def value_iteration(going_on: Sequence[csr_array], rewards: FloatArray) -> FloatArray:
    """Return Q (states, actions), given for each action the chances of a next state in which the episode goes on."""
    q = np.zeros_like(rewards)
    while True:
        before, q = q, rewards + GAMMA * np.column_stack([matrix @ q.max(axis=1) for matrix in going_on])
        if np.abs(q - before).max() < 1e-10:
            return q


def _table_policy(table: dict[int, dict[int, list[tuple[float, int, float, bool]]]]) -> Policy:
    n_states, n_actions = len(table), len(table[0])
    going_on, rewards = np.zeros((n_actions, n_states, n_states)), np.zeros((n_states, n_actions))
    for state, action in np.ndindex(n_states, n_actions):
        for chance, target, reward, terminated in table[state][action]:
            going_on[action, state, target] += chance * (not terminated)
            rewards[state, action] += chance * reward
    best = value_iteration([csr_array(matrix) for matrix in going_on], rewards).argmax(axis=1)
    return lambda observations, state: (best[observations], state)


def _belief_policy(model: TrueModel) -> Policy:
    """The planner's rule with the true world: the exact filter, and the action with the best belief-weighted Q."""
    going_on = [matrix @ diags_array(1.0 - model.goals) for matrix in model.transitions]
    q = value_iteration(going_on, np.column_stack([matrix @ model.goals for matrix in model.transitions]))

    def policy(observations: Any, priors: Any) -> tuple[Any, Any]:
        if model.emissions is not None:
            likelihoods = model.emissions.T[observations]
        else:
            costs = ((observations[:, None] - model.centres) ** 2).sum(axis=2) / (2 * model.noise**2)
            likelihoods = np.exp(costs.min(axis=1, keepdims=True) - costs)
        beliefs = likelihoods * ((model.start if priors is None else priors) + 1e-100)  # a finished copy has no prior
        beliefs /= beliefs.sum(axis=1, keepdims=True)
        actions = (beliefs @ q).argmax(axis=1)
        for action, matrix in enumerate(going_on):
            beliefs[actions == action] = beliefs[actions == action] @ matrix
        return actions, beliefs

    return policy
