"""The agent: Stable-Baselines3's calls around a growing map and the plans made on it."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any, Self, cast

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box

from tnt_agents.base import Agent, check_env
from tnt_agents.planner.exploration import Aim, Explorer
from tnt_agents.planner.maps import KnownMap, LearnedMap, Map
from tnt_agents.planner.plan import Plan
from tnt_agents.planner.policy import GREEDY, Beliefs, Player, Style, could_begin
from tnt_agents.planner.scoreboard import Scoreboard
from tnt_agents.planner.strategy import Strategy, strategy_for
from tnt_agents.planner.tasks import Task, places_like, towards
from tnt_gym import POMDP, START, GrowingTNT, from_bytes, load
from tnt_gym.arrays import BoolArray, FloatArray
from tnt_gym.checks import real_number, whole_number
from tnt_gym.encoding.containers import unmasked
from tnt_gym.storage.archive import read_archive, take, write_archive
from tnt_gym.storage.spaces import describe_space

KIND = "BeliefPlanner"
GAMMA, MAX_GAMMA = 0.99, 0.9999
MAX_REWARD = 1e30
STUDY_GAP = 32
"""Steps between two spells of study while exploring. Each duplicate node would be explored as if it were a place."""
_LONG_CALL = 0.1  # of all the steps learned


class BeliefPlanner(Agent):
    """Learns a map of the env with its rewards and endings, plans on it, and acts on its whole belief.

    Args:
        env: A single Gymnasium env, with any spaces that `TNTObservationWrapper` takes.
        model: A `GrowingTNT` to go on teaching, a `POMDP` that stays as it is, or the path of either.
        seed: Seeds the map, the breaking of ties and the first reset of the env.
        gamma: The discount. By default that of a `POMDP` which has one below 1, and else 0.99.
        max_nodes: The capacity of the map. It bounds how finely a continuous world is divided.
        verbose: 1 prints the mean return as it learns.

    Attributes:
        model: The `GrowingTNT` that it learns, or the `POMDP` that it was given.
        tracker: Its belief in the env that it learns on.
    """

    _max_reward = MAX_REWARD

    def __init__(
        self,
        env: gym.Env[Any, Any],
        *,
        model: GrowingTNT | POMDP | str | PathLike[str] | None = None,
        seed: int = 0,
        gamma: float | None = None,
        max_nodes: int | None = None,
        verbose: int = 0,
    ) -> None:
        check_env(env)
        if model is None:
            model = GrowingTNT(env.observation_space, env.action_space, seed=seed)
        elif isinstance(model, str | PathLike):
            model = load(model) if Path(model).suffix.lower() == ".npz" else POMDP.read(model)
        self._build(model, seed, gamma, 0, verbose)
        self.set_env(env)
        if max_nodes is not None:
            if isinstance(self.model, POMDP):
                raise ValueError("max_nodes is the capacity of a map that grows, and a POMDP is frozen")
            self.model.reserve(max_nodes)

    def _build(self, model: Any, seed: int, gamma: float | None, steps: int, verbose: int = 0) -> None:
        if not isinstance(model, GrowingTNT | POMDP):
            kind = type(model).__name__
            raise ValueError(f"model must be a GrowingTNT or a POMDP, such as a learner's snapshot(), not {kind}")
        if gamma is None:
            own = model.discount if isinstance(model, POMDP) else None
            gamma = GAMMA if own is None or own == 1.0 else min(own, MAX_GAMMA)
        self.seed, self.gamma = whole_number("seed", seed, 0), real_number("gamma", gamma, 0, MAX_GAMMA)
        super().__init__(self.seed, steps, verbose)
        self._map: Map = KnownMap(model) if isinstance(model, POMDP) else LearnedMap(model)
        self.model, self.tracker = model, self._map.tracker()
        self.observation_space, self.action_space = model.observation_space, model.action_space
        self._rng, self._predict_rng = np.random.default_rng([self.seed, steps]).spawn(2)
        self._scoreboard, self._player = Scoreboard(), Player(1, model.actions.n, self.seed + steps)
        self._goal: FloatArray | None = None
        self._node: int | None = None
        self._plans: dict[float, Plan] = {}  # by discount; they depend on the map and the goal alone
        self._strategies: dict[Plan, Strategy] = {}
        self._explorer: Explorer | None = None
        self._surprise: float | None = None
        self._planned_at = self._map.version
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
        if isinstance(self.model, POMDP):
            raise ValueError("this agent's model is a frozen POMDP, so exploring would teach it nothing")
        return self._train(total_timesteps, callback, reset_num_timesteps, progress_bar, curious=True)

    def set_goal(self, observation: Any) -> None:
        """Plan for the place that looks like `observation` in place of the env's rewards. None goes back to those."""
        row = None if observation is None else self.model.observations.encode(observation)
        if row is not None and not self._map.hold(lambda: self._places_like(row)).any():
            raise ValueError(f"no place on the map looks like {observation!r}: explore first")
        self._map.hold(lambda: self._take_goal(row))

    def predict(
        self, observation: Any, state: Beliefs | None = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Any, Beliefs]:
        """Return the best known action for an observation, or the actions for a batch, and the state to pass back.

        The state holds the belief, and assumes that the action is taken. The map learns nothing. Equally good actions
        are drawn at random: if `deterministic`, by a generator in the state, so that the same calls give the same.
        """
        rows, batched = self.model.observations.encode_one_or_many(observation)
        unmasked("episode_start", episode_start, 1)
        starts = np.zeros(len(rows), bool) if episode_start is None else np.ravel(episode_start).astype(bool)
        if len(starts) != len(rows):
            raise ValueError(f"episode_start has {len(starts)} entries for {len(rows)} observations")
        if state is None:
            state = Beliefs(self._map, len(rows), self.seed)
            if episode_start is None and self._map.hides_states:  # no later observation may tell what a start does
                starts = self._map.hold(lambda: could_begin(self._map, rows))
        elif not isinstance(state, Beliefs) or state.model is not self.model or state.n_streams != len(rows):
            raise ValueError("state must be None, or what this agent's predict returned for as many observations")
        rng = None if deterministic else self._predict_rng
        codes = self._map.hold(lambda: state.choose(*self._policy(), rows, starts, rng))
        return self.model.actions.decode_many(codes) if batched else self.model.actions.decode(int(codes[0])), state

    @property
    def action_values(self) -> FloatArray:
        """A copy of the Q values for an agent that knows its node: rows by node id, columns by action code."""
        plan, ids = self._map.hold(lambda: (self._current_plan(), self._map.ids))
        values = np.full((ids.max() + 1, self.model.actions.n), plan.origin)
        values[ids] += plan.action_values
        return values

    def route(self) -> list[int]:
        """Return the node ids from the agent's place in its env onwards, the way that `predict` would likeliest go.

        While `learn` or `explore` is running, it is the way that they are going.
        """
        if self._node is None:
            return []
        explorer = self._explorer if self._running else None
        plan = (explorer and explorer.plan) or self._map.hold(lambda: self._current_plan(self._style()))
        live = set(self._map.nodes.tolist())
        return self._map.ids[[node for node in plan.route(self._node) if node in live]].tolist()

    def save(self, path: str | PathLike[str]) -> None:
        """Write the agent, with its map and goal, to one .npz file at exactly `path`."""
        arrays = {"map": np.frombuffer(self.model.to_bytes(), np.uint8), "returns": self._scoreboard.sums.copy()}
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
            gamma = real_number("gamma", meta["gamma"], 0, MAX_GAMMA)
            agent._build(model, meta["seed"], gamma, whole_number("steps", meta["steps"], 0))
            if "returns" in arrays:
                agent._scoreboard.sums[:] = take(arrays, "returns", np.float64, agent._scoreboard.sums.shape)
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

    def _places_like(self, row: FloatArray) -> BoolArray:
        places, nodes = np.zeros(self._map.size, bool), self._map.nodes
        if len(nodes):
            places[nodes] = places_like(self._map.snapshot(), row)
        return places

    def _task(self) -> Task:
        task = self._map.task()
        return task if self._goal is None else towards(task, self._places_like(self._goal))

    def _take_goal(self, goal: FloatArray | None) -> None:
        self._goal, self._plans, self._strategies, self._explorer = goal, {}, {}, None

    def _current_plan(self, style: Style = GREEDY) -> Plan:
        """Plan again if the map has changed. The caller holds the map."""
        world, gamma = self._map, style.discount(self.gamma)
        if self._planned_at != world.version:
            self._plans, self._strategies, self._planned_at = {}, {}, world.version
        if gamma not in self._plans:
            goals = None if self._goal is None else self._places_like(self._goal)
            self._plans[gamma] = world.plan(self._task(), gamma, goals)
        return self._plans[gamma]

    def _policy(self) -> tuple[Plan, Strategy, Style]:
        """Return what `predict` follows. The caller holds the map."""
        plan = self._current_plan(style := self._style())
        if plan not in self._strategies:
            self._strategies[plan] = strategy_for(self._map, plan, self._map.work)
        return plan, self._strategies[plan], style

    def _style(self) -> Style:
        """The scoreboard knows only of the env's own rewards."""
        return self._scoreboard.best(self._map.steps) if self._goal is None else GREEDY

    def _train(
        self, steps: Any, callback: Any, reset_num_timesteps: bool, progress_bar: bool, curious: bool = False
    ) -> Self:
        """A long call ends ready to predict. After a short one, solving waits until it is needed."""
        if curious != self._curious:
            self._curious, self._explorer = curious, None
        before = self._map.steps
        super()._train(steps, callback, reset_num_timesteps, progress_bar)
        if self._map.steps - before > _LONG_CALL * before:
            self._map.hold(self._current_plan if curious else self._policy)
        return self

    def _same_space(self, theirs: gym.Space[Any], ours: gym.Space[Any]) -> bool:
        """The true model of an env does not bound its numbers."""
        if isinstance(self.model, POMDP) and isinstance(ours, Box) and np.isinf((ours.low, ours.high)).all():
            return isinstance(theirs, Box) and theirs.shape == ours.shape
        return describe_space(theirs) == describe_space(ours)

    def _begin_episode(self, observation: Any, info: dict[str, Any]) -> None:
        row = self.model.observations.encode(observation, self.tracker.row)
        self._node, self._surprise = self.tracker.step(row, START, True)[0], None
        self._player.begin(0)

    def _act(self) -> Any:
        row, beliefs, world = self.tracker.row, self.tracker.beliefs(), self._map
        assert self._node is not None
        if isinstance(world, KnownMap):
            self._player.choose(*world.hold(self._policy)[1:], row[None], np.array([self._node]), beliefs)
            self._action = int(self._player.actions[0])
        else:
            explorer = self._explorer = self._explorer or self._new_explorer(world)
            self._action = explorer.choose(self.tracker.with_state(row[None])[0], self._node, beliefs, self._surprise)
        return self.model.actions.decode(self._action)

    def _new_explorer(self, world: LearnedMap) -> Explorer:
        scoreboard = None if self._curious or self._goal is not None else self._scoreboard
        return Explorer(
            world, Aim.CURIOSITY if self._curious else Aim.TASK, self._task, self.gamma, self._rng, scoreboard
        )

    def _observe(
        self, observation: Any, reward: float, terminated: bool, truncated: bool, info: dict[str, Any]
    ) -> None:
        if self._curious and self._all_steps % STUDY_GAP == 0:
            cast(GrowingTNT, self.model).study()
        row, terminated = self.model.observations.encode(observation, self.tracker.row), bool(terminated)
        self._node, _, self._surprise = self.tracker.step(row, self._action, True, reward, terminated)
        if (explorer := self._explorer) is not None:
            explorer.observe(self._node, reward, terminated, truncated)
