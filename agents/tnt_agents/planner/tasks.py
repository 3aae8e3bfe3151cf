"""What a plan is for: the env's rewards, a place, or nothing but curiosity. Each is the same map, rewritten."""

from typing import NamedTuple

import numpy as np

from tnt_gym import GrowingTNT
from tnt_gym.arrays import BoolArray, FloatArray, IntArray
from tnt_gym.model.dynamics import Outcomes

_AS_GOOD = 0.4  # of the best node's likelihood
_FAR = 12.0  # nats, on top of one for each number observed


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


def env_task(model: GrowingTNT, tilted: bool = False) -> Task:
    """Return the map's own outcomes. Training replans too often to have those of a continuum `tilted`."""
    seen, n_actions = model.experience(), model.actions.n
    tries = np.bincount(seen.sources * n_actions + seen.moves, seen.counts, model.n_ids * n_actions)
    each = [model.outcomes_by_code(action, tilted=tilted) for action in range(n_actions)]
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


def places_like(model: GrowingTNT, row: FloatArray) -> BoolArray:
    """Flag the ids whose nodes explain an observation about as well as the best does, or none if it is a new place."""
    places, n_numbers = np.zeros(model.n_ids, bool), model.observations.n_numbers
    if model.n_nodes:
        world = model.snapshot()
        nlls = (
            0.5 * world.emissions["gaussian"].squared_distances(row[:n_numbers])
            if n_numbers
            else np.zeros(world.n_states)
        )
        if "symbols" in world.emissions:
            nlls[(world.emissions["symbols"].symbols != row[n_numbers:]).any(axis=1)] = np.inf
        places[world.ids] = (nlls <= nlls.min() - np.log(_AS_GOOD)) & (nlls.min() < _FAR + n_numbers)
    return places
