"""Score a policy on the same episodes as the solver's policy for the true model, or as random actions."""

import math
from functools import cache
from typing import Any

import numpy as np

from tnt_agents.planner.solvers import solve
from tnt_gym.arrays import FloatArray
from tnt_gym.reproduce.episodes import Episodes, Policy, best_actions, first_episodes
from tnt_gym.reproduce.pomdps.tasks import NEAR, Task

ERROR = 0.02
"""The standard error that the best return is measured to, as a part of it."""
MOST = 20
"""The limit on episodes, as a multiple of the task's fewest. A best return near zero would need any number."""
SCREEN = 10
"""A checkpoint first plays this many times fewer episodes."""


def standard_error(values: FloatArray) -> float:
    return float(values.std(ddof=1)) / math.sqrt(len(values))


class Judge:
    """The test episodes of one task and seed."""

    def __init__(self, task: Task, seed: int) -> None:
        self._task, self._seed = task, seed
        self._solution, self.episodes = _solved(task)
        self._envs = cache(task.make_many)
        self._best = cache(self._best_returns)
        self.knows_best = self._solution is not None or task.best is not None

    def play(self, policy: Policy, episodes: int | None = None) -> Episodes:
        discount = 1.0 if self._solution is None else self._task.discount
        return first_episodes(policy, self._envs(episodes or self.episodes), self._seed, discount)

    def is_near(self, returns: FloatArray, errors: float = 0.0) -> bool:
        """Return whether the mean is within `NEAR` of the best, give or take so many standard errors."""
        best = self._best(len(returns))
        return bool((returns - best).mean() + errors * standard_error(returns - best) >= -NEAR * abs(best.mean()))

    def check(self, policy: Policy) -> tuple[float, bool]:
        """Return the mean return and whether it is near the best. A few episodes rule out a policy that is far off."""
        returns = self.play(policy, max(self.episodes // SCREEN, 2)).returns
        if not self.is_near(returns, errors=2.0):
            return float(returns.mean()), False
        returns = self.play(policy).returns
        return float(returns.mean()), self.is_near(returns)

    def figures(self, episodes: Episodes) -> dict[str, Any]:
        """Return the measures of a policy's episodes."""
        returns = episodes.returns
        figures = {"episodes": len(returns), "return": returns.mean(), "error": standard_error(returns)}
        figures["won"] = 100 * episodes.won.mean()
        if self.knows_best:
            best = self._best(len(returns)).mean()
            figures |= {"best": best, "shortfall": 100 * _ratio(best - returns.mean(), abs(best))}
        if self._solution is None:
            space = self._envs(self.episodes).action_space
            space.seed(self._seed)
            random = self.play(lambda *_: (space.sample(), None)).returns
            below = _ratio((random - returns).mean(), standard_error(random - returns))
            figures |= {"random": random.mean(), "below_random": below}
        return figures

    def _best_returns(self, episodes: int) -> FloatArray:
        if self._solution is None:
            return np.full(episodes, self._task.best)
        return self.play(self._solution, episodes).returns


@cache
def _solved(task: Task) -> tuple[Policy | None, int]:
    """Return the solver's policy if the env has a true model, and the episodes that a score needs."""
    world: Any = task.make().unwrapped
    if not hasattr(world, "true_model"):
        return None, task.episodes
    policy = best_actions(solve(world.true_model(), discount=task.discount))
    returns = first_episodes(policy, task.make_many(4 * task.episodes), 0, task.discount).returns
    needed = _ratio(returns.std(), ERROR * abs(returns.mean())) ** 2
    return policy, task.episodes * math.ceil(np.clip(needed / task.episodes, 1, MOST))


def _ratio(top: float, bottom: float) -> float:
    """Zero over zero is zero, and anything else over zero is large but can be saved."""
    return float(top / max(bottom, 1e-12))
