"""The agent: Stable-Baselines3's calls around a growing map and the plans made on it."""

from __future__ import annotations

from os import PathLike
from typing import Any, Self

import gymnasium as gym
import numpy as np

from tnt_agents.base import Agent, check_env
from tnt_agents.planner.pilot import Pilot
from tnt_agents.planner.plan import Plan
from tnt_agents.planner.policy import Beliefs
from tnt_agents.planner.tasks import Task, env_task, places_like, towards, without_rewards
from tnt_gym import START, GrowingTNT, from_bytes
from tnt_gym.arrays import FloatArray
from tnt_gym.checks import real_number, whole_number
from tnt_gym.encoding.containers import unmasked
from tnt_gym.storage.archive import read_archive, take, write_archive
from tnt_gym.storage.spaces import describe_space

KIND = "BeliefPlanner"
MAX_GAMMA = 0.9999
MAX_REWARD = 1e30
CURIOUS_GAMMA = 0.9
"""Curiosity prefers what is near."""
PACE, CURIOUS_PACE = 2.0, 1.0
"""How fast tries dispel doubt: sooner where there is a task to get on with."""
STUDY_GAP = 32
"""Steps between two spells of study while exploring. Each duplicate node would be explored as if it were a place."""


class BeliefPlanner(Agent):
    """Learns a map of the env with its rewards and endings, plans on it, and acts on its whole belief.

    Args:
        env: A single Gymnasium env, with any spaces that `TNTObservationWrapper` takes.
        seed: Seeds the map, the breaking of ties and the first reset of the env.
        gamma: The discount.
        max_nodes: The capacity of the map. It bounds how finely a continuous world is divided.
        verbose: 1 prints the mean return as it learns.

    Attributes:
        model: The `GrowingTNT` that it learns.
        tracker: Its belief in the env that it learns on.
    """

    _max_reward = MAX_REWARD

    def __init__(
        self,
        env: gym.Env[Any, Any],
        *,
        seed: int = 0,
        gamma: float = 0.99,
        max_nodes: int | None = None,
        verbose: int = 0,
    ) -> None:
        check_env(env)
        model = GrowingTNT(env.observation_space, env.action_space, max_nodes=max_nodes, seed=seed)
        self._build(model, seed, gamma, 0, verbose)
        self.set_env(env)

    def _build(self, model: GrowingTNT, seed: int, gamma: float, steps: int, verbose: int = 0) -> None:
        self.seed, self.gamma = whole_number("seed", seed, 0), real_number("gamma", gamma, 0, MAX_GAMMA)
        super().__init__(self.seed, steps, verbose)
        self.model, self.tracker = model, model.tracker()
        self.observation_space, self.action_space = model.observation_space, model.action_space
        self._rng, self._predict_rng = np.random.default_rng([self.seed, steps]).spawn(2)
        self._goal: FloatArray | None = None
        self._node: int | None = None
        self._best: Plan | None = None  # depends on the map and the goal alone
        self._pilot: Pilot | None = None
        self._surprise: float | None = None
        self._best_at = 0
        self._curious = False

    def explore(
        self,
        total_timesteps: float,
        callback: Any = None,
        *,
        reset_num_timesteps: bool = False,
        progress_bar: bool = False,
    ) -> Self:
        """As `learn`, but towards what the map knows least. Rewards are noted, but not sought."""
        return self._train(total_timesteps, callback, reset_num_timesteps, progress_bar, curious=True)

    def set_goal(self, observation: Any) -> None:
        """Plan for the place that looks like `observation` in place of the env's rewards. None goes back to those."""
        row = None if observation is None else self.model.observations.encode(observation)
        if row is not None and not places_like(self.model, row).any():
            raise ValueError(f"no place on the map looks like {observation!r}: explore first")
        self._goal, self._best, self._pilot = row, None, None

    def predict(
        self, observation: Any, state: Beliefs | None = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Any, Beliefs]:
        """Return the best known action for an observation, or the actions for a batch, and the state to pass back.

        The state holds the belief, and assumes that the action is taken. The map learns nothing. Equally good actions
        are drawn at random unless `deterministic`.
        """
        rows, batched = self.model.observations.encode_one_or_many(observation)
        unmasked("episode_start", episode_start, 1)
        starts = np.zeros(len(rows), bool) if episode_start is None else np.ravel(episode_start).astype(bool)
        if len(starts) != len(rows):
            raise ValueError(f"episode_start has {len(starts)} entries for {len(rows)} observations")
        if state is None:
            state = Beliefs(self.model, len(rows))
        elif not isinstance(state, Beliefs) or state.model is not self.model or state.n_streams != len(rows):
            raise ValueError("state must be None, or what this agent's predict returned for as many observations")
        rng = None if deterministic else self._predict_rng
        codes = self.model.hold(lambda: state.choose(self._current_plan(), rows, starts, rng))
        return self.model.actions.decode_many(codes) if batched else self.model.actions.decode(int(codes[0])), state

    @property
    def action_values(self) -> FloatArray:
        """A copy of the Q values that `predict` weighs by its belief: rows by node id, columns by action code."""
        plan = self._best_plan()
        return plan.action_values + plan.origin

    def route(self) -> list[int]:
        """Return the node ids from the agent's place in its env onwards, the way that `predict` would likeliest go.

        While `learn` or `explore` is running, it is the way that they are going.
        """
        if self._node is None:
            return []
        plan = (self._running and self._pilot and self._pilot.guide) or self._best_plan()
        live = set(self.model.nodes.tolist())
        return [node for node in plan.route(self._node) if node in live]

    def save(self, path: str | PathLike[str]) -> None:
        """Write the agent, with its map and goal, to one .npz file at exactly `path`."""
        arrays = {"map": np.frombuffer(self.model.to_bytes(), np.uint8)}
        meta = {"seed": self.seed, "gamma": self.gamma, "steps": self._all_steps}
        write_archive(path, KIND, meta, arrays if self._goal is None else {**arrays, "goal": self._goal})

    @classmethod
    def load(cls, path: str | PathLike[str], env: gym.Env[Any, Any] | None = None) -> Self:
        """Open a saved agent. It can predict without an env, and goes on learning with one."""
        kind, meta, arrays = read_archive(path)
        if kind != KIND:
            raise ValueError(f"{path} holds a {kind}, not a {KIND}")
        agent = cls.__new__(cls)
        try:
            model = from_bytes(take(arrays, "map", np.uint8, (None,)).tobytes())
            if not isinstance(model, GrowingTNT):
                raise ValueError(f"its map is a {type(model).__name__}")
            agent._build(model, meta["seed"], meta["gamma"], whole_number("steps", meta["steps"], 0))
            if "goal" in arrays:
                agent._goal = take(arrays, "goal", np.float64, (model.observations.width,), -1e101, 1e101)
                symbols = agent._goal[model.observations.n_numbers :]
                if ((symbols < 0) | (symbols >= model.observations.symbol_sizes)).any():
                    raise ValueError("its goal is outside the observation space")
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise ValueError(f"{path} does not hold a usable agent: {error}") from error
        if env is not None:
            agent.set_env(env)
        return agent

    def _task(self, tilted: bool = False) -> Task:
        task = env_task(self.model, tilted)
        return task if self._goal is None else towards(task, places_like(self.model, self._goal))

    def _no_task(self) -> Task:
        return without_rewards(env_task(self.model))

    def _best_plan(self) -> Plan:
        """Return the plan that `predict` follows."""
        return self.model.hold(self._current_plan)

    def _current_plan(self) -> Plan:
        """Plan again if the map has changed. The caller holds the model."""
        if self._best is None or self._best_at != self.model.steps_learned or self._best.size != self.model.n_ids:
            plan = Plan(self._task(tilted=True), self.model.n_ids, self.model.actions.n, self.gamma)
            self._best, self._best_at = plan, self.model.steps_learned
        return self._best

    def _train(
        self, steps: Any, callback: Any, reset_num_timesteps: bool, progress_bar: bool, curious: bool = False
    ) -> Self:
        if curious != self._curious:
            self._curious, self._pilot = curious, None
        super()._train(steps, callback, reset_num_timesteps, progress_bar)
        self._best_plan()
        return self

    @staticmethod
    def _same_space(theirs: gym.Space[Any], ours: gym.Space[Any]) -> bool:
        return describe_space(theirs) == describe_space(ours)

    def _begin_episode(self, observation: Any, info: dict[str, Any]) -> None:
        row = self.model.observations.encode(observation, self.tracker.row)
        self._node, self._surprise = self.tracker.step(row, START, True)[0], None

    def _act(self) -> Any:
        if self._pilot is None:
            task = self._no_task if self._curious else self._task
            gamma, pace = (CURIOUS_GAMMA, CURIOUS_PACE) if self._curious else (self.gamma, PACE)
            self._pilot = Pilot(self.model, task, gamma, pace, self._rng)
        self._action = self._pilot.choose(self.tracker.beliefs(), self._surprise)
        return self.model.actions.decode(self._action)

    def _observe(
        self, observation: Any, reward: float, terminated: bool, truncated: bool, info: dict[str, Any]
    ) -> None:
        if self._curious and self._all_steps % STUDY_GAP == 0:
            self.model.study()
        row = self.model.observations.encode(observation, self.tracker.row)
        self._node, _, self._surprise = self.tracker.step(row, self._action, True, reward, bool(terminated))
