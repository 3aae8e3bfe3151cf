"""Training in spells, each played by a pilot or in one of the styles.

A pilot goes where the map knows least, but it believes the map. Memory can only be found in data that show it, so a map
that may be hiding states gets varied spells. A few are always played, for the scoreboard.
"""

from collections.abc import Callable
from enum import Enum
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tnt_agents.planner.maps import LearnedMap
from tnt_agents.planner.pilot import WORK_PER_STEP, Pilot
from tnt_agents.planner.plan import Plan
from tnt_agents.planner.policy import DASHING, GREEDY, HASTY, RANDOM, SLIPPING, STUMBLING, STYLES, Player, Style
from tnt_agents.planner.scoreboard import Scoreboard
from tnt_agents.planner.strategy import Strategy, strategy_for
from tnt_agents.planner.tasks import Task, without_rewards
from tnt_gym.arrays import FloatArray, IntArray

LONGEST_SPELL = 1000
"""A spell is an episode, or so many steps of one."""
MATURE = 25
"""Steps for each node and action, after which the pilot has seen what it can. So many rewards are no accident."""
UNEXPLAINED = 0.1
"""If a larger part of the rewards' variance is left once the transitions are known, a hidden state may be the cause."""
PACE, CURIOUS_PACE = 2.0, 1.0
"""How fast tries dispel doubt: sooner where there is a task to get on with."""
CURIOUS_GAMMA = 0.9
"""Curiosity prefers what is near."""
_HEAD_START = 100.0  # steps by which each style begins in debt
_ERRAND = 12  # mean steps after which curiosity and the task swap, so that what was seen is also put to the test
_WINDOW = 2048  # steps between two judgements of the map
_LASTING = 1.5  # the factor by which the steps grow before a doubt is dropped
_SOLVING = 0.1  # of the work that `predict` gets
_STALE, _STALE_IF_CHANGED = 1.25, 1.06  # the same before a strategy is renewed; and if the set of nodes is new


class _Kept(NamedTuple):
    """A strategy, with what it was made from."""

    strategy: Strategy
    plan: Plan
    steps: int
    nodes: IntArray

    def is_stale(self, world: LearnedMap) -> bool:
        """Not before the steps since have paid for another plan."""
        if (world.steps - self.steps) * WORK_PER_STEP < self.plan.work:
            return False
        if world.steps > _STALE * self.steps:
            return True
        return world.steps > _STALE_IF_CHANGED * self.steps and not np.array_equal(world.nodes, self.nodes)


class Aim(Enum):
    """What a pilot is after."""

    TASK, CURIOSITY = range(2)


PLAYERS: tuple[Aim | Style, ...] = (*Aim, *STYLES)


def _shares(weights: dict[Aim | Style, float]) -> FloatArray:
    return np.array([weights.get(player, 0.0) for player in PLAYERS]) / sum(weights.values())


CHECKING = _shares({Aim.TASK: 45, GREEDY: 1, HASTY: 1, RANDOM: 1})
VARIED = _shares(dict.fromkeys(PLAYERS, 1.0) | {Aim.CURIOSITY: 4, GREEDY: 3, SLIPPING: 4, STUMBLING: 2})
_RETRACING = _shares({GREEDY: 1, SLIPPING: 1})
"""The shares of the steps that the `PLAYERS` get."""


class Explorer:
    """Chooses the actions of training for what `task` returns. With a `scoreboard`, that is the env's own task."""

    def __init__(
        self,
        world: LearnedMap,
        aim: Aim,
        task: Callable[[], Task],
        gamma: float,
        rng: np.random.Generator,
        scoreboard: Scoreboard | None,
    ) -> None:
        self._world, self._gamma, self._scoreboard, self._rng = world, gamma, scoreboard, rng
        self._task = task if aim is Aim.TASK else self._no_task
        self._pilots: dict[Aim | Style, Pilot] = {
            Aim.TASK: Pilot(world.model, task, gamma, PACE, rng),
            Aim.CURIOSITY: Pilot(world.model, self._no_task, CURIOUS_GAMMA, CURIOUS_PACE, rng),
        }
        self._player = Player(1, world.model.actions.n, int(rng.integers(2**63)))
        self._shares = self._usual = _shares({aim: 1}) if scoreboard is None else CHECKING
        self._wandering = _shares({aim: 1, RANDOM: 1, DASHING: 1})
        self._credits = _HEAD_START * (2.0 * _shares({aim: 1}) - 1.0)
        self._turn: Any = aim
        self._pilot: Pilot | None = self._pilots[aim]
        self._plan: Plan | None = None
        self._strategy = Strategy.qmdp(*np.zeros((2, 0, world.model.actions.n)))
        self._length, self._return = 0, 0.0
        self._puzzled_until = 0.0
        self._kept: dict[bool, _Kept] = {}  # by haste
        self._recent: list[float] = []  # for each step: node, action, next node, ending, reward
        self._node = self._action = 0

    @property
    def plan(self) -> Plan | None:
        """The one that it is following."""
        return self._plan if (pilot := self._pilot) is None else pilot.guide

    def choose(self, row: FloatArray, node: int, beliefs: FloatArray, surprise: float | None) -> int:
        """Return the action, given the last observation's `surprise`, or None after a reset."""
        if self._length == LONGEST_SPELL or (surprise is None and self._length):
            self._next_spell()
        if self._turn is Aim.CURIOSITY and self._scoreboard is not None and self._rng.random() * _ERRAND < 1.0:
            self._pilot = next(each for each in self._pilots.values() if each is not self._pilot)
        if self._pilot is not None:
            action = self._pilot.choose(beliefs, surprise)
        else:
            weights = beliefs if self._plan is None else self._plan.weigh(row[None], beliefs)
            self._player.choose(self._strategy, self._turn, row[None], np.array([node]), weights)
            action = int(self._player.actions[0])
        self._node, self._action = node, action
        return action

    def observe(self, node: int, reward: float, terminated: bool, truncated: bool) -> None:
        """Take in the outcome of the last action."""
        self._recent += self._node, self._action, node, terminated, reward
        self._length += 1
        if self._pilot is None and self._scoreboard is not None:
            self._return += self._gamma ** (self._length - 1) * reward
            if terminated or truncated or self._length == LONGEST_SPELL:
                self._scoreboard.add(self._turn, self._return, self._world.steps)

    def _next_spell(self) -> None:
        """Give it to the player that is owed the most steps."""
        self._credits += self._length * self._shares
        self._credits[PLAYERS.index(self._turn)] -= self._length
        if len(self._recent) >= 5 * _WINDOW:
            self._shares, self._recent = self._world.hold(self._fitting_shares), []
        self._turn = PLAYERS[np.where(self._shares > 0.0, self._credits, -np.inf).argmax()]
        self._pilot, self._length, self._return = self._pilots.get(self._turn), 0, 0.0
        if self._pilot is None:
            self._player.begin(0)
            if self._turn.epsilon < 1.0:
                self._strategy, self._plan, *_ = self._world.hold(partial(self._kept_for, self._turn))

    def _no_task(self) -> Task:
        return without_rewards(self._world.task())

    def _kept_for(self, style: Style) -> _Kept:
        world = self._world
        if style.hasty not in self._kept or self._kept[style.hasty].is_stale(world):
            plan = world.plan(self._task(), style.discount(self._gamma))
            strategy = strategy_for(world, plan, _SOLVING * world.work)
            self._kept[style.hasty] = _Kept(strategy, plan, world.steps, world.nodes)
        return self._kept[style.hasty]

    def _fitting_shares(self) -> FloatArray:
        """Play is varied if the map may lack something that the pilot will not find."""
        world, board = self._world, self._scoreboard
        mature = world.steps >= MATURE * len(world.nodes) * world.model.actions.n
        if board is None:
            return self._wandering if mature and world.hides_states else self._usual
        if mature:
            seen, recent = world.model.experience(), np.array(self._recent, float).reshape(-1, 5)
            if _successes(seen.counts, seen.endings, seen.rewards) < MATURE:
                return (self._wandering + _RETRACING) / 2 if (seen.rewards > 0.0).any() else self._wandering
            barren = not _successes(np.ones(len(recent)), recent[:, -2], recent[:, -1])
            if barren or world.hides_states or unexplained_share(recent) > UNEXPLAINED:
                self._puzzled_until = _LASTING * world.steps
        losing = board.leads(world.steps)[STYLES.index(RANDOM)] > 0.0 or board.best(world.steps) != GREEDY
        return VARIED if losing or world.steps < self._puzzled_until else CHECKING


def _successes(counts: FloatArray, endings: FloatArray, rewards: FloatArray) -> float:
    """Count the rewards met. Where steps cost something, an ending is one too."""
    return float(max(counts[rewards > 0.0].sum(), endings.sum() * (rewards.sum() < 0.0)))


def unexplained_share(steps: FloatArray) -> float:
    """Return the part of the variance of the last column that is left among rows whose other columns are the same."""
    steps = steps[np.lexsort(steps[:, :-1].T)]
    alike, rewards = (steps[1:, :-1] == steps[:-1, :-1]).all(axis=1), steps[:, -1]
    return float(0.5 * (np.diff(rewards)[alike] ** 2).sum() / (len(rewards) * rewards.var() + 1e-300))
