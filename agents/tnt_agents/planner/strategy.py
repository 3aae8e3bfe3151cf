"""What is best for each belief: by QMDP, or by the point-based solver where states are hidden."""

from typing import Self

import numpy as np
from scipy.sparse import csr_array

from tnt_agents.planner.maps import Map
from tnt_agents.planner.plan import Plan
from tnt_agents.planner.solvers import Budget, Policy, solve_within
from tnt_agents.planner.tasks import Task
from tnt_gym import POMDP
from tnt_gym._compiled.structs import Struct, array, struct
from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.model.dynamics import Outcomes

LEAST_WORK = 1e7
"""With less, the solver is not worth starting."""
_NEGLIGIBLE = 1e-6


@struct
class Strategy(Struct):
    """Conditional plans, as in `solvers.plans`. Under QMDP there is one for each action, and none has successors."""

    values: FloatArray = array(np.float64, 2)
    """(nodes, plans), counted from the origin of the `Plan`."""
    n_searched: int
    """The first so many may begin at any step, and the others only follow one."""
    actions: IntArray = array(np.int64)
    bounds: IntArray = array(np.int64)
    successors: IntArray = array(np.int64)
    trust: FloatArray = array(np.float64, 2)
    """(nodes, actions): how many tries vouch for repeating an action."""

    @classmethod
    def qmdp(cls, action_values: FloatArray, trust: FloatArray) -> Self:
        n = trust.shape[1]
        actions, bounds = np.arange(n, dtype=np.int64), np.zeros(n + 1, np.int64)
        return cls(values=action_values, n_searched=n, actions=actions, bounds=bounds, trust=trust)


def strategy_for(world: Map, plan: Plan, work: float) -> Strategy:
    """Return the strategy for a plan of the map as it is now, given so much work for the solver."""
    if work >= LEAST_WORK and plan.rewards.any():
        nodes = world.nodes
        policy = solve_within(cautious_model(world.snapshot(), nodes, plan), plan.gamma, Budget(work=work))
        if policy.solver != "qmdp":
            return _solved(policy, nodes, plan)
    return Strategy.qmdp(plan.action_values, _trust(plan))


def _solved(policy: Policy, nodes: IntArray, plan: Plan) -> Strategy:
    by_state, plans, searched = policy.alpha_vectors()
    order = np.append(searched, np.setdiff1d(np.arange(plans.count), searched))
    values, links = np.zeros((plan.size, len(order))), plans.successors[: plans.bounds[plans.count]]
    values[nodes] = by_state[:, order] - plan.origin
    graph = csr_array((np.ones(len(links), bool), order.argsort()[links], plans.bounds[: plans.count + 1]))[order]
    return Strategy(
        values=values,
        n_searched=len(searched),
        actions=plans.actions[order],
        bounds=graph.indptr.astype(np.int64),
        successors=graph.indices.astype(np.int64),
        trust=_trust(plan),
    )


def _trust(plan: Plan) -> FloatArray:
    """An action that pays well beyond what its endings could is worth repeating for ever."""
    task, tries = plan.task, plan.tries
    endings = np.bincount(task.sources * tries.shape[1] + task.actions, task.endings, tries.size).reshape(tries.shape)
    return np.where(plan.rewards * tries > 2.0 * plan.rewards.max(initial=0.0) * endings, np.inf, tries * plan.stay**2)


def cautious_model(snapshot: POMDP, nodes: IntArray, plan: Plan) -> POMDP:
    """Return a snapshot, whose states are these `nodes`, with the outcomes of the plan's task.

    A solver would exploit the guesses in rows that have few tries. So each action is given one try more, which went as
    the worst action tried at its node does. A node that was never left keeps the agent, at the usual cost of a step.
    """
    states, n_actions = np.zeros(plan.size, np.int64), plan.tries.shape[1]
    states[nodes] = np.arange(len(nodes))
    task, unleft = _with_loops(plan.task, nodes, plan.origin * (1.0 - plan.gamma))
    rows, tries = task.sources * n_actions + task.actions, plan.tries.copy()
    tries[unleft, 0] = 1.0
    shape = tries.size, len(rows)
    chances = csr_array((task.counts / tries.ravel()[rows], (rows, np.arange(len(rows)))), shape=shape)
    worst = nodes * n_actions + np.where(tries > 0, plan.action_values, np.inf)[nodes].argmin(axis=1)
    rewards, endings = task.rewards / task.counts, np.clip(task.endings / task.counts, 0.0, 1.0)
    outcomes = []
    for action in range(n_actions):
        doubt = 1.0 / (1.0 + tries[nodes, action, None])
        doubt[doubt < _NEGLIGIBLE] = 0.0
        mixed = (chances[nodes * n_actions + action] * (1.0 - doubt) + chances[worst] * doubt).tocoo()
        sources, edges = mixed.row.repeat(2), mixed.col.repeat(2)
        ended = np.arange(len(edges)) % 2 == 0
        weights = mixed.data.repeat(2) * np.where(ended, endings[edges], 1.0 - endings[edges])
        outcomes.append(Outcomes(sources, states[task.targets[edges]], rewards[edges], ended, weights))
    return POMDP(
        snapshot.observation_space,
        snapshot.action_space,
        outcomes=outcomes,
        start=snapshot.start,
        emissions=snapshot.blocks,
        leap=snapshot.leap,
        terminal=snapshot.terminal,
    )


def _with_loops(task: Task, nodes: IntArray, reward: float) -> tuple[Task, IntArray]:
    """Add one try of action 0 that stays, at each node that has none. Return those nodes too."""
    unleft = np.setdiff1d(nodes, task.sources)
    ones = np.ones(len(unleft))
    loops = Task(unleft, np.zeros_like(unleft), unleft, ones, reward * ones, 0.0 * ones)
    return Task._make(map(np.concatenate, zip(task, loops, strict=True))), unleft
