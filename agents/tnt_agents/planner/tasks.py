"""What a plan is for: the env's rewards, a place, or nothing but curiosity. Each is the same map, rewritten."""

from typing import Any, NamedTuple

import numpy as np

from tnt_gym import POMDP, GrowingTNT
from tnt_gym.arrays import BoolArray, FloatArray, IntArray
from tnt_gym.model.dynamics import Outcomes

_AS_GOOD = 0.4  # of the best node's likelihood
_FAR = 12.0  # nats, on top of one for each number observed
_RARE = 0.01  # a state that shows a symbol less often does not look like it
_COUNTLESS = 1e12


class Task(NamedTuple):
    """The outcomes of every action that was tried at a node, sorted by source id and action code."""

    sources: IntArray
    actions: IntArray
    targets: IntArray
    counts: FloatArray
    """The action's tries at the node, times the outcome's probability."""
    rewards: FloatArray
    endings: FloatArray
    """Both are sums over those counts."""


def env_task(model: GrowingTNT) -> Task:
    """Return the map's own outcomes. Training replans too often to have those of a continuum tilted."""
    seen, n_actions = model.experience(), model.actions.n
    tries = np.bincount(seen.sources * n_actions + seen.moves, seen.counts, model.n_ids * n_actions)
    return _task_of([model.outcomes_by_code(action, tilted=False) for action in range(n_actions)], tries)


def known_task(world: POMDP) -> Task:
    """Return the outcomes of a frozen model, by state, as if each action had been tried countless times."""
    each = map(world.outcomes_by_code, range(world.actions.n))
    ending = [some._replace(terminated=some.terminated | world.terminal[some.next_states]) for some in each]
    return _task_of(ending, _COUNTLESS * (~world.terminal).repeat(world.actions.n))


def _task_of(each: list[Outcomes], tries: Any) -> Task:
    n_actions = len(each)
    sources, targets, rewards, terminated, chances = Outcomes.joined(each)
    actions = np.arange(n_actions).repeat([len(outcomes.states) for outcomes in each])
    rows = sources * n_actions + actions
    order = np.argsort(rows, kind="stable")
    order = order[tries[rows[order]] > 0]
    counts = chances[order] * tries[rows[order]]
    return Task(
        sources[order], actions[order], targets[order], counts, counts * rewards[order], counts * terminated[order]
    )


def without_rewards(task: Task) -> Task:
    """Return the task with nothing left to plan for but what is in doubt."""
    return task._replace(rewards=np.zeros_like(task.counts))


def towards(task: Task, goals: BoolArray) -> Task:
    """Return the task as if arriving at one of `goals` (a flag per id) gave the only reward, and an ending."""
    arrivals = task.counts * goals[task.targets]
    return task._replace(rewards=arrivals, endings=np.maximum(task.endings, arrivals))


def places_like(world: POMDP, row: FloatArray) -> BoolArray:
    """Flag the states that explain an observation about as well as the best does, or none if it is a new place."""
    blocks, n_numbers, nlls = world.blocks, world.observations.n_numbers, np.zeros(world.n_states)
    if n_numbers:
        nlls += 0.5 * blocks["gaussian"].squared_distances(row[:n_numbers])
    if "symbols" in blocks:
        nlls[(blocks["symbols"].symbols != row[n_numbers:]).any(axis=1)] = np.inf
    if "categorical" in blocks:
        chances = _chances_of_showing(world, row[n_numbers:])
        nlls -= np.log(chances, out=np.full(len(chances), -np.inf), where=chances >= _RARE)
    return (nlls <= nlls.min() - np.log(_AS_GOOD)) & (nlls.min() < _FAR + n_numbers)


def _chances_of_showing(world: POMDP, digits: FloatArray) -> FloatArray:
    """Return the chance of a symbol in each state, after the action that tells states apart by it best.

    If that makes it the commonest symbol of some states, it is 0 in the others.
    """
    symbol = np.ravel_multi_index(tuple(digits.astype(np.int64)), world.observations.symbol_sizes.tolist())
    matrices = world.blocks["categorical"].probabilities
    columns = np.array([matrix[:, [symbol]].toarray()[:, 0] for matrix in matrices])
    best = np.lexsort((columns.max(axis=1), columns.std(axis=1)))[-1]
    own = columns[best] >= matrices[best].max(axis=1).toarray().ravel()
    return columns[best] * (own if own.any() else 1.0)
