"""Value iteration on sparse transitions, and the choice of an action for a belief.

One equation serves rewards, goals and curiosity: Q(i, a) = max(hope(i, a), r(i, a) + Σⱼ w(i, a, j) · V(j)), where
V(i) = maxₐ Q(i, a), w is the discounted chance of going on at j, and hope is what trying the action might be worth.
"""

import math
from typing import Any

import numpy as np

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.compiling import kernel

CHOICE = np.dtype(
    [
        ("first", "i8"),  # its outcomes are outcomes[first:last]
        ("last", "i8"),
        ("reward", "f8"),
        ("tries", "f8"),
        ("worth", "f8"),  # Q without any hope
        ("room", "f8"),  # how much more it could be worth, were it never tried
        ("spread", "f8"),  # the standard deviation of what one try yields
        ("hope", "f8"),
    ]
)
"""One action at one node. Tables of them are shaped (nodes, actions)."""
OUTCOME = np.dtype([("target", "i8"), ("weight", "f8")])
_INLINE: dict[str, Any] = {"_nrt": False, "forceinline": True}
_FAINT = 0.01  # a node with less of the belief is not backed up while acting


@kernel(**_INLINE)
def _renew_hope(choice: Any) -> None:
    """hope = worth + room / (1 + tries)² + 2 · spread / √(1 + tries)."""
    doubt = 1.0 / (1.0 + choice.tries)
    choice.hope = choice.worth + choice.room * doubt * doubt + 2.0 * choice.spread * math.sqrt(doubt)


@kernel(**_INLINE)
def _action_value(choice: Any, outcomes: Any, values: FloatArray) -> float:
    total = choice.reward
    for place in range(choice.first, choice.last):
        total += outcomes[place].weight * values[outcomes[place].target]
    return max(total, choice.hope)


@kernel(**_INLINE)
def _node_value(choices: Any, outcomes: Any, values: FloatArray, node: int) -> float:
    """Return V(node) given the others. An action that may stay in place is repeated, which sums in closed form."""
    best = -np.inf
    for move in range(choices.shape[1]):
        choice = choices[node, move]
        total, leaving = choice.reward, 1.0
        for place in range(choice.first, choice.last):
            outcome = outcomes[np.uint64(place)]
            if outcome.target == node:
                leaving -= outcome.weight
            else:
                total += outcome.weight * values[np.uint64(outcome.target)]
        best = max(best, total / leaving, choice.hope)
    return best


@kernel
def sweep(choices: Any, outcomes: Any, values: FloatArray, order: IntArray, tolerance: float, most: int) -> int:
    """Back up nodes in `order`, then again those whose successors changed by more than the relative `tolerance`.

    Stop when none is left, or after the pass that exceeds `most` work. Return the work, in outcomes and choices read.
    """
    n_nodes, n_moves = choices.shape
    bounds, sources = np.zeros(n_nodes + 2, np.int64), np.zeros(len(outcomes), np.int64)
    for place in range(len(outcomes)):
        bounds[outcomes[place].target + 2] += 1
    for node in range(n_nodes):
        bounds[node + 2] += bounds[node + 1]
    for node in range(n_nodes):
        for place in range(choices[node, 0].first, choices[node, n_moves - 1].last):
            sources[bounds[outcomes[place].target + 1]] = node
            bounds[outcomes[place].target + 1] += 1
    settled, announced = np.zeros(n_nodes, np.int64), np.zeros(n_nodes)
    for node in range(n_nodes):
        announced[node] = values[node]
    work, changed = 2 * len(outcomes), True
    while changed and work < most:
        work, changed = work + n_nodes // 2, False
        for node in order:
            if settled[node]:
                continue
            value = values[node] = _node_value(choices, outcomes, values, node)
            work += 2 * n_moves + choices[node, n_moves - 1].last - choices[node, 0].first
            if abs(value - announced[node]) > tolerance * abs(value) + 1e-200:
                announced[node], changed = value, True
                for place in range(bounds[node], bounds[node + 1]):
                    settled[np.uint64(sources[np.uint64(place)])] = 0
            settled[node] = 1
    return work


@kernel(_nrt=False)
def appraise(choices: Any, outcomes: Any, values: FloatArray, gamma: float, top: float) -> None:
    """Fill in each choice's worth under `values`, and the hope that it may yet be worth `top`.

    An untried action is taken to be as bad as the worst that was tried at its node. `spread` comes as the variance of
    the reward.
    """
    for node in range(len(choices)):
        worst = values[node]
        for move in range(choices.shape[1]):
            choice = choices[node, move]
            choice.worth, squares = _action_value(choice, outcomes, values), 0.0
            for place in range(choice.first, choice.last):
                squares += gamma * outcomes[place].weight * values[outcomes[place].target] ** 2
            choice.spread = math.sqrt(choice.spread + max(squares - (choice.worth - choice.reward) ** 2, 0.0))
            if choice.tries:
                worst = min(worst, choice.worth)
        for move in range(choices.shape[1]):
            choice = choices[node, move]
            if not choice.tries:
                choice.worth = worst
            choice.room = top - choice.worth
            _renew_hope(choice)


@kernel(_nrt=False)
def act(choices: Any, outcomes: Any, values: FloatArray, beliefs: FloatArray, scores: FloatArray, u: float) -> int:
    """Return the move with the highest Σᵢ belief[i] · Q(i, move), and count it as tried. `u` breaks ties."""
    n_moves = len(scores)
    for move in range(n_moves):
        scores[move] = 0.0
    first, last = beliefs.shape[1], 0
    for node in range(beliefs.shape[1]):
        if beliefs[0, node] > 0.0:
            first, last = min(first, node), node + 1
            for move in range(n_moves):
                scores[move] += beliefs[0, node] * _action_value(choices[node, move], outcomes, values)
    best, n_best = 0, 1
    for move in range(1, n_moves):
        if scores[move] > scores[best]:
            best, n_best = move, 1
        elif scores[move] == scores[best]:
            n_best += 1
            u *= n_best
            best, u = move if u < 1.0 else best, u - int(u)
    for node in range(first, last):
        if beliefs[0, node] > 0.0:
            choices[node, best].tries += beliefs[0, node]
            _renew_hope(choices[node, best])
            if beliefs[0, node] > _FAINT:
                values[node] = _node_value(choices, outcomes, values, node)
    return best


@kernel(_nrt=False)
def action_values(choices: Any, outcomes: Any, values: FloatArray, node: int, scores: FloatArray) -> None:
    """Fill `scores` with Q(node, ·)."""
    for move in range(len(scores)):
        scores[move] = _action_value(choices[node, move], outcomes, values)
