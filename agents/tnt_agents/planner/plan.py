"""Plans on one state of the map: the best that is known, and a hopeful one to learn by."""

import math
from functools import cached_property

import numpy as np

from tnt_agents.planner.tasks import Task
from tnt_agents.planner.values import CHOICE, OUTCOME, act, action_values, let_time_pass, list_sources, sweep
from tnt_gym.arrays import FloatArray

MEMORY = 100
"""Steps in which the tedium of an action fades."""
_EXACT, _ROUGH = 1e-6, 1e-3  # relative changes too small to pass on
_PASSES = 100  # of one refresh; the next goes on from there


class Plan:
    """The best actions by the map alone, for the ids below `size`. An `earlier` plan is the first guess.

    Where steps cost something on average, values count from that of paying it for ever. So zero stands for "nothing
    good is known", whatever the rewards, and that is what an untried action and an unknown node are given.

    Attributes:
        origin: What the values count from.
        tries: How often each action was made at each node.
        rewards: The mean of each, counted likewise.
        work: What it cost to compute, in choices and outcomes read.
        stay: The steps that an agent may spend at a node and still be on its way.
    """

    stay = 1.0

    def __init__(self, task: Task, size: int, n_actions: int, gamma: float, earlier: "Plan | None" = None) -> None:
        self.size, self.task, self.gamma = size, task, gamma
        self.origin = self._tabulate(task, n_actions, gamma)
        self.tries: FloatArray = self._choices["tries"]
        self.rewards: FloatArray = self._choices["reward"]
        self._known = self._values = np.zeros(size)
        self._top, self._order = 0.0, np.arange(size)
        self.work = 20 * (len(task.counts) + size * n_actions)
        if self.rewards.any():
            if earlier is not None:
                self._known[: earlier.size] = earlier._known + (earlier.origin - self.origin)
            self._solve(_EXACT if earlier is None else _ROUGH, math.ceil(20 / (1 - gamma)))

    @cached_property
    def action_values(self) -> FloatArray:
        """Q (size, actions), counted from `origin`. An untried action counts as the worst tried at its node."""
        q, tried = self._q(0, self.size), self.tries > 0
        worst = np.where(tried, q, self._values[:, None]).min(axis=1, keepdims=True)
        return np.where(tried, q, worst)

    def weigh(self, rows: FloatArray, beliefs: FloatArray) -> FloatArray:
        """Return the say that each node has in each stream's action."""
        return beliefs

    def route(self, node: int) -> list[int]:
        """Follow the best actions to their likeliest other node, up to an ending, a loop or an untried action."""
        route, task = {node: None}, self.task
        while node < self.size and (q := self._q(node, node + 1)[0]).any():
            choice = self._choices[node, q.argmax()]
            edges = np.arange(choice["first"], choice["last"])
            edges = edges[task.targets[edges] != node]
            if not len(edges):
                break
            edge = edges[task.counts[edges].argmax()]
            if (node := int(task.targets[edge])) in route:
                break
            route[node] = None
            if 2 * task.endings[edge] > task.counts[edge]:
                break
        return list(route)

    def _q(self, first: int, last: int) -> FloatArray:
        q = np.empty(self._choices[first:last].shape)
        action_values(self._choices[first:last], self._outcomes, self._values, self._top, q)
        return q

    def _tabulate(self, task: Task, n_actions: int, gamma: float) -> float:
        """Turn counts, which come sorted by source and action, into chances. Return what the values count from."""
        toll = min(task.rewards.sum() / max(task.counts.sum(), 1.0), 0.0)
        origin = toll / (1 - gamma)
        rows, n_rows = task.sources * n_actions + task.actions, self.size * n_actions
        choices, self._outcomes = np.zeros(n_rows, CHOICE), np.zeros(len(rows), OUTCOME)
        tries = choices["tries"] = np.bincount(rows, task.counts, n_rows)
        choices["last"] = np.cumsum(np.bincount(rows, minlength=n_rows))
        choices["first"][1:] = choices["last"][:-1]
        rewards = task.rewards - toll * task.counts - gamma * origin * task.endings
        choices["reward"] = np.bincount(rows, rewards / tries[rows], n_rows)
        self._outcomes["target"] = task.targets
        self._outcomes["weight"] = gamma * np.clip(task.counts - task.endings, 0, task.counts) / tries[rows]
        self._choices = choices.reshape(self.size, n_actions)
        self._graph = self._choices, self._outcomes, np.zeros(self.size + 2, np.int64), np.empty(len(rows), np.int64)
        list_sources(*self._graph)
        return origin

    def _solve(self, tolerance: float, passes: int) -> None:
        """Values spread from the best nodes outwards, so those go first. Their last order is nearly right."""
        order = self._order = self._order[(-self._values[self._order]).argsort(kind="stable")]
        self.work += 20 * self.size + sweep(self._graph, self._values, self._top, order, tolerance, passes)


class Guide(Plan):
    """A plan that also hopes: an action tried only a few times may beat the best known by the largest reward.

    Attributes:
        episode: Count it up at each reset, since repeating an action in another episode is not tedious.
    """

    def __init__(
        self, task: Task, size: int, n_actions: int, gamma: float, pace: float, earlier: "Guide | None"
    ) -> None:
        super().__init__(task, size, n_actions, gamma, earlier)
        margin = np.abs(task.rewards / task.counts).max(initial=0.0) or 1.0
        self._top = max(self._known.max(), -self.origin) + margin
        self._values = np.full(size, self._top)
        if earlier is not None:
            self._values[: earlier.size] = earlier._values * (self._top / earlier._top)
            for name in ("recent", "episode"):
                self._choices[name][: earlier.size] = earlier._choices[name]
        self.episode: int = 0 if earlier is None else earlier.episode
        self._choices["pace"] = pace
        let_time_pass(self._choices, 1.0, self.episode, True)

    def refresh(self, steps: int) -> None:
        """Bring the values up to date with the tries of the last `steps`."""
        let_time_pass(self._choices, math.exp(-steps / MEMORY), self.episode, False)
        self._solve(_ROUGH, _PASSES)

    def act(self, beliefs: FloatArray, lost: bool, u: float) -> int:
        """Return the most promising action for beliefs (1, at most `size`), and count it as tried."""
        return act(self._choices, self._outcomes, self._values, self._top, beliefs, self.episode, lost, u)
