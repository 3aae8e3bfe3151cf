"""Point-based value iteration: simulate a run, and back up its beliefs from the last to the first."""

import numpy as np

from tnt_agents.planner.solvers.backup import LowerBound, back_up
from tnt_agents.planner.solvers.budget import QUANTUM, Budget
from tnt_agents.planner.solvers.lookahead import Lookahead, best_at
from tnt_agents.planner.solvers.mdp import Regrets
from tnt_agents.planner.solvers.optimism import optimistic_action
from tnt_agents.planner.solvers.plans import Plans, Solution, flag_successors, kept_rows, mean_of
from tnt_agents.planner.solvers.problem import Problem, Rows, row_of
from tnt_agents.planner.solvers.runs import OPTIMISTIC, Run, extend_run, start_run
from tnt_agents.planner.solvers.vectors import Vectors
from tnt_gym._compiled.kernels import IN_PLACE, kernel
from tnt_gym._compiled.subroutines import inline
from tnt_gym.arrays import BoolArray, FloatArray, IntArray, extended

SHARE_OF_BUDGET = 0.88
MOST_BYTES = 2**28
"""The search ends when the plans that it needs take this much memory."""
TOLERANCE, LEAST_TOLERANCE = 1e-4, 3e-7
"""Gains are ignored that would add up to less than the first part of the regret, or that rounding could fake."""
QUIET_RUNS, QUIET_SHARE = 1000, 0.02
"""The search ends after so many runs and a few for each vector, and so much of the budget, without a new plan."""
GROWTH = 1.5
"""The vectors are pruned whenever their number has grown by this factor."""
RECENT = 0.05
"""Pruning spares the vectors that were chosen in this last part of the backups."""
REFRESH = 0.05
"""The share of the work that goes into choosing the fallbacks anew."""


def point_based(regrets: Regrets, budget: Budget, rng: np.random.Generator, to_beat: float) -> Solution:
    """Its value is exact for its first plans, and so a bound for its policy."""
    search = _Search(regrets, budget, rng)
    bound, run = search.bound, search.run
    due = gained_at = budget.spent
    gained_in = 0
    while (now := budget.spent) < SHARE_OF_BUDGET and search.make_room():
        if now >= due:
            bound.fallbacks = search.winners(regrets.problem.likelihoods)[0]
            due = now + (budget.spent - now) / REFRESH
        count = bound.plans.count
        budget.run(_search, regrets.problem, search.ahead, bound, run)
        if bound.plans.count > count:
            gained_in, gained_at = run.number, budget.spent
        elif run.number > gained_in + QUIET_RUNS + 4 * bound.vectors.count and now > gained_at + QUIET_SHARE:
            break
    return search.solution()


class _Search:
    """Keeps the arrays of a lower bound large enough, and free of what it no longer needs."""

    def __init__(self, regrets: Regrets, budget: Budget, rng: np.random.Generator) -> None:
        self.problem = problem = regrets.problem
        self.budget, self.ahead, self.run = budget, Lookahead.of(problem, rng), Run.of(problem, rng)
        plans, n_observations = Plans.repeating(regrets.blind), len(problem.likelihood_sums)
        self.bound = LowerBound(
            plans=plans,
            vectors=Vectors.of(plans.values.T, plans.actions),
            tolerance=max(TOLERANCE * (1.0 - problem.discount), LEAST_TOLERANCE),
            witnesses=Rows(bounds=np.zeros(plans.count + 1, np.int64)),
            used=np.zeros(plans.count, np.int64),
            fallbacks=np.zeros(n_observations, np.int64),
            following=np.zeros(n_observations, np.int64),
            choices=np.zeros((2, n_observations, 2), np.int64),
            later=np.zeros(problem.n_states),
        )
        budget.compiled(flag_successors, plans, np.zeros(0, bool))
        self._keep_vectors(np.ones(plans.count, bool))

    def winners(self, beliefs: Rows, count: int | None = None) -> tuple[IntArray, FloatArray]:
        """Return the best vector and the value of each belief, or of the first `count`."""
        count = len(beliefs.bounds) - 1 if count is None else count
        winners, values = np.empty(count, np.int64), np.empty(count)
        self.budget.run(_find_winners, self.ahead, self.bound, beliefs, winners, values)
        return winners, values

    def make_room(self) -> bool:
        """Return False if memory allows no more plans."""
        bound, plans = self.bound, self.bound.plans
        if _vectors_are_full(bound):
            self._prune()
        if not _plans_are_full(bound):
            return True
        needed = plans.needed_by(bound.vectors.plans[: bound.vectors.count])
        count, n_successors = int(needed.sum()), int(np.diff(plans.bounds[: plans.count + 1])[needed].sum())
        growth = min(MOST_BYTES / (4 * (count * (self.problem.n_states + 4) + n_successors)) - 1.0, 1.0)
        if growth < 0.1:
            return False
        self._keep_plans(needed, int(growth * (count + 64)), int(growth * n_successors) + 16 * len(bound.used))
        return True

    def solution(self) -> Solution:
        bound, value = self.bound, float(self.winners(self.problem.first_beliefs)[1].sum())
        self._keep_plans(bound.plans.needed_by(bound.vectors.plans[: bound.vectors.count]), 0, 0)
        vectors, count = bound.vectors, bound.vectors.count
        return Solution(bound.plans, Vectors.of(vectors.values[:, :count], vectors.plans[:count]), value, value)

    def _prune(self) -> None:
        """Keep the vectors that are the best at some witness, or that are in use. The others live on as plans."""
        bound = self.bound
        kept = bound.used[: bound.vectors.count] > (1.0 - RECENT) * bound.n_backups
        kept[self.winners(bound.witnesses, len(kept))[0]] = kept[bound.fallbacks] = True
        self._keep_vectors(kept)

    def _keep_vectors(self, kept: BoolArray) -> None:
        bound, places, n = self.bound, np.flatnonzero(kept), self.problem.n_states
        room = int(GROWTH * len(places)) + 64
        more, witnesses = room - len(places), bound.witnesses
        bound.vectors = Vectors.of(bound.vectors.values.take(places, axis=1), bound.vectors.plans[places], room)
        bound.fallbacks = (kept.cumsum() - 1)[bound.fallbacks]
        bound.used, bound.listed = extended(bound.used[places], room), np.zeros(room, np.int64)
        more_shares = min(more * n, 64 * n + int(witnesses.bounds[len(kept)]))
        witnesses.bounds, witnesses.shares = kept_rows(witnesses.bounds, witnesses.shares, kept, more, more_shares)
        self.ahead.scores = np.zeros(room, np.float32)
        self.budget.charge(1e5 + 2 * room * n + 20 * witnesses.bounds[len(places)])

    def _keep_plans(self, kept: BoolArray, more_plans: int, more_successors: int) -> None:
        bound = self.bound
        bound.plans = bound.plans.subset(kept, more_plans, more_successors)
        bound.vectors.plans = (kept.cumsum() - 1)[bound.vectors.plans]
        self.budget.charge(1e5 + bound.plans.values.size + 10 * len(bound.plans.successors))


@inline
def _vectors_are_full(bound: LowerBound) -> bool:
    count, witnesses = bound.vectors.count, bound.witnesses
    return count == len(bound.used) or witnesses.bounds[count] + len(bound.later) > len(witnesses.shares)


@inline
def _plans_are_full(bound: LowerBound) -> bool:
    plans = bound.plans
    return plans.count == len(plans.actions) or plans.bounds[plans.count] + len(bound.used) > len(plans.successors)


@kernel(**IN_PLACE)
def _find_winners(ahead: Lookahead, bound: LowerBound, beliefs: Rows, winners: IntArray, values: FloatArray) -> float:
    ahead.work = 0.0
    for n in range(len(winners)):
        winners[n] = best_at(bound.vectors, ahead, row_of(beliefs, n))
        values[n] = mean_of(bound.plans, bound.vectors.plans[winners[n]], row_of(beliefs, n))
    return ahead.work


@kernel(**IN_PLACE)
def _search(problem: Problem, ahead: Lookahead, bound: LowerBound, run: Run) -> float:
    """Go on for a quantum of work, or until there is no room for another plan. Return the work."""
    plans, vectors, ahead.work = bound.plans, bound.vectors, 0.0
    while ahead.work < QUANTUM and not (_vectors_are_full(bound) or _plans_are_full(bound)):
        if not run.length:
            start_run(problem, ahead, run)
        belief = row_of(run.beliefs, run.length - 1)
        if run.over:
            back_up(problem, ahead, bound, belief)
            if run.guide == OPTIMISTIC:
                optimistic_action(problem, run.optimism, ahead, belief)
            run.length -= 1
        else:
            plan = vectors.plans[best_at(vectors, ahead, belief)]
            run.over = not extend_run(problem, ahead, run, belief, plans.actions[plan], mean_of(plans, plan, belief))
    return ahead.work
