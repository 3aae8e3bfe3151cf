"""Choosing the actions of training, and deciding when to plan again."""

from collections.abc import Callable

import numpy as np

from tnt_agents.planner.plan import Guide
from tnt_agents.planner.tasks import Task
from tnt_gym import GrowingTNT
from tnt_gym.arrays import FloatArray

WORK_PER_STEP = 2000
"""What a step earns for planning, in outcomes read. Counting work, not time, gives the same agent on any machine."""
PATIENCE = 16
"""Steps between two refreshes of the values, at the least."""
_SAVINGS = 1024  # steps whose earnings may be spent at once
_SHIFT = 10.0  # nats that one step can add to the usual surprise
_HABIT = 200  # steps over which the usual surprise is averaged


class Pilot:
    """Follows a `Guide` for what `task` returns, and keeps it up with the map."""

    def __init__(
        self, model: GrowingTNT, task: Callable[[], Task], gamma: float, pace: float, rng: np.random.Generator
    ) -> None:
        self._model, self._task, self._gamma, self._pace, self._rng = model, task, gamma, pace, rng
        self.guide: Guide | None = None
        self._now = self._refreshed_at = self._next_refresh = self._next_plan = self._steps_learned = 0
        self._usual = self._wobble = 0.0  # the mean surprise, and its mean deviation

    def choose(self, beliefs: FloatArray, surprise: float | None) -> int:
        """Return the action for beliefs (1, ids), given the last observation's `surprise`, or None after a reset."""
        guide, learned = self.guide, self._model.steps_learned
        self._now += 1
        due = learned != self._steps_learned and self._now >= self._next_plan
        if guide is None or due or beliefs.shape[1] > guide.size:
            guide = self._replan(beliefs.shape[1])
        elif self._now >= self._next_refresh:
            self._next_refresh = self._now + max(PATIENCE, self._refresh(guide) // WORK_PER_STEP)
        self._steps_learned = learned
        guide.episode += surprise is None
        if surprise is not None and surprise < self._usual - _SHIFT - 4.0 * self._wobble:
            self._usual = surprise  # the map's estimate of the noise has changed
        excess = 0.0 if surprise is None else min(surprise - self._usual, _SHIFT + 4.0 * self._wobble)
        self._usual += excess / _HABIT
        self._wobble += (abs(excess) - self._wobble) / _HABIT
        return guide.act(beliefs, excess > 0.25 + self._wobble, self._rng.random())

    def _replan(self, n_ids: int) -> Guide:
        """Plan on the map as it is now, with room for the nodes that come before the next plan is paid for."""
        size = max(n_ids + n_ids // 8 + 8, self.guide.size if self.guide else 0)
        guide = self.guide = Guide(self._task(), size, self._model.actions.n, self._gamma, self._pace, self.guide)
        self._refresh(guide)
        self._next_plan = max(self._next_plan, self._now - _SAVINGS) + guide.work // (4 * WORK_PER_STEP)
        self._next_refresh = self._now + PATIENCE
        return guide

    def _refresh(self, guide: Guide) -> int:
        """Return the work that it took."""
        before = guide.work
        guide.refresh(self._now - self._refreshed_at)
        self._refreshed_at = self._now
        return guide.work - before
