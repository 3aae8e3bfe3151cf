"""The agent: Stable-Baselines3's calls around a learning rule."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from os import PathLike
from typing import Any, Self

import gymnasium as gym
import numpy as np

from tnt_agents.actor_critic.actions import Actions, choose_all
from tnt_agents.actor_critic.inputs import LIMIT, Inputs
from tnt_agents.actor_critic.memory import MOVED, STARTED, TERMINATED, TRUNCATED
from tnt_agents.actor_critic.network import matrices, shapes
from tnt_agents.actor_critic.paper import PaperRule
from tnt_agents.actor_critic.replay import ReplayRule
from tnt_agents.actor_critic.settings import Settings
from tnt_agents.base import Agent, check_env
from tnt_gym.arrays import FloatArray
from tnt_gym.storage.archive import read_archive, write_archive
from tnt_gym.storage.spaces import build_space, describe_space

RULES: dict[str, type[PaperRule | ReplayRule]] = {"paper": PaperRule, "replay": ReplayRule}
MAX_WEIGHTS = 2**24
KIND = "ActorCritic"


class ActorCritic(Agent):
    """An actor and its critics in one network, for any flattenable observations and `Box` or `Discrete` actions.

    Where an env with `Box` actions gives a mask in `info["live_actions"]`, only those outputs learn, and each
    different mask gets a critic of its own.

    Args:
        env: A single Gymnasium env.
        rule: "replay" learns from a batch of past steps at each step. "paper" is the rule of Shibata's paper exactly,
            whose critic can only express returns from −0.1 to 0.9.
        hidden: The units of each hidden layer.
        seed: Seeds the weights, the exploration and the first reset of the env.
        gamma: The discount. This and the settings below default by rule.
        learning_rate: The step size; the replay rule starts with it and lowers it.
        exploration: The size of the noise on outputs that span ±1/2.
        init_scale: Scales the initial weights.
        verbose: 1 prints the mean return as it learns.
    """

    _max_reward = LIMIT

    def __init__(
        self,
        env: gym.Env[Any, Any],
        *,
        rule: str = "replay",
        hidden: Sequence[int] = (40, 20, 10),
        seed: int = 0,
        gamma: float | None = None,
        learning_rate: float | None = None,
        exploration: float | None = None,
        init_scale: float | None = None,
        verbose: int = 0,
    ) -> None:
        check_env(env)
        given = {"gamma": gamma, "learning_rate": learning_rate, "exploration": exploration, "init_scale": init_scale}
        settings = {name: value for name, value in given.items() if value is not None}
        self._build(env.observation_space, env.action_space, rule, {"hidden": hidden, "seed": seed, **settings})
        super().__init__(int(self.settings.seed), 0, verbose)
        self.set_env(env)

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Any, Any]:
        """Return the action for an observation, or the actions for a batch, and `state` as it came."""
        ids, values, batched = self._inputs.encode_many(observation)
        outputs, actions = self._rule.activations(ids, values, -1), self._rule.actions
        noise = np.zeros((len(ids), actions.n_outputs)) if deterministic else self._rule.noise(self._rng, len(ids))
        numbers = np.empty((len(ids), actions.size))
        choose_all(outputs, noise, actions.discrete, actions.bounds, numbers)
        chosen = actions.decode_many(numbers)
        return chosen if batched else chosen[0], state

    def hidden_activations(self, observations: Any) -> FloatArray:
        """Return the top hidden layer for an observation, or a row of it for each of a batch."""
        ids, values, batched = self._inputs.encode_many(observations)
        activations = self._rule.activations(ids, values, -2)
        return activations if batched else activations[0]

    @property
    def weights(self) -> list[FloatArray]:
        """A copy of each layer's matrix, shaped (inputs + 1, units). The last row is the bias."""
        return matrices(self._rule.policy, self._rule.policy.weights.copy())

    def save(self, path: str | PathLike[str]) -> None:
        """Write the agent, without its memory of past steps, to one .npz file at exactly `path`."""
        spaces = [describe_space(space) for space in (self.observation_space, self.action_space)]
        meta = {"spaces": spaces, "rule": self.rule, "settings": asdict(self.settings), "steps": self._all_steps}
        write_archive(path, KIND, meta, self._rule.arrays())

    @classmethod
    def load(cls, path: str | PathLike[str], env: gym.Env[Any, Any] | None = None) -> Self:
        """Open a saved agent. It can predict without an env, and goes on learning with one."""
        kind, meta, arrays = read_archive(path)
        if kind != KIND:
            raise ValueError(f"{path} holds a {kind}, not an {KIND}")
        if env is not None:
            check_env(env)
        agent = cls.__new__(cls)
        try:
            observation_space, action_space = map(build_space, meta["spaces"])
            if env is not None and describe_space(env.observation_space) == meta["spaces"][0]:
                observation_space = env.observation_space  # a file cannot describe Text or OneOf
            if type(steps := meta["steps"]) is not int or not 0 <= steps < 2**62:
                raise ValueError(f"its number of steps is {steps!r}")
            agent._build(observation_space, action_space, meta["rule"], meta["settings"])
            agent._rule.restore(arrays, steps)
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise ValueError(f"{path} does not hold a usable agent: {error}") from error
        Agent.__init__(agent, int(agent.settings.seed), steps, 0)
        if env is not None:
            agent.set_env(env)
        return agent

    def _build(self, observation_space: gym.Space[Any], action_space: gym.Space[Any], rule: Any, given: Any) -> None:
        if not isinstance(rule, str) or rule not in RULES:
            raise ValueError(f"rule must be one of {tuple(RULES)}, not {rule!r}")
        self.rule = rule
        self.settings = Settings(**{**RULES[rule].defaults, **given})
        self.observation_space, self.action_space = observation_space, action_space
        self._inputs, actions = Inputs(observation_space), Actions(action_space)
        size = sum(n * m for n, m in shapes([self._inputs.width, *self.settings.hidden, actions.n_outputs]))
        if size > MAX_WEIGHTS:
            raise ValueError(f"these spaces and hidden layers need {size:,} weights, and the limit is {MAX_WEIGHTS:,}")
        self._rule = RULES[rule](self._inputs, actions, self.settings)
        self._rng = np.random.default_rng([self.settings.seed, 1])  # apart, so that `predict` cannot affect `learn`

    @staticmethod
    def _same_space(theirs: gym.Space[Any], ours: gym.Space[Any]) -> bool:
        return theirs == ours

    def _begin_episode(self, observation: Any, info: dict[str, Any]) -> None:
        self._rule.step(*self._inputs.encode(observation), 0.0, STARTED, info.get("live_actions"))

    def _act(self) -> Any:
        return self._rule.actions.decode(self._rule.action)

    def _observe(
        self, observation: Any, reward: float, terminated: bool, truncated: bool, info: dict[str, Any]
    ) -> None:
        event = TERMINATED if terminated else TRUNCATED if truncated else MOVED
        self._rule.step(*self._inputs.encode(observation), reward, event, info.get("live_actions"))
