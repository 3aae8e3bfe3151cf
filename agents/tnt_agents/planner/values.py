"""Value iteration on sparse transitions, and the choice of an action for a belief.

One equation serves rewards, goals and curiosity:

    Q(i, a) = (1 − doubt) · (r(i, a) + Σⱼ w(i, a, j) · V(j)) + doubt · top,    V(i) = maxₐ Q(i, a)

w is the discounted chance of going on at j. With the chance `doubt`, the action is imagined to lead to something better
than anything known. An action that was just repeated many times also loses the share `tedium` of its value: where the
map is wrong, that gets the agent away from a wall sooner than the counts would.
"""

import math
from typing import Any

import numpy as np

from tnt_gym._compiled.kernels import IN_PLACE, kernel
from tnt_gym._compiled.subroutines import inline
from tnt_gym.arrays import FloatArray, IntArray

CHOICE = np.dtype(
    [
        ("first", "i8"),  # its outcomes are outcomes[first:last]
        ("last", "i8"),
        ("reward", "f8"),
        ("tries", "f8"),
        ("pace", "f8"),  # how fast tries dispel doubt
        ("recent", "f8"),  # tries in its last episode, fading with time
        ("episode", "i8"),
        ("doubt", "f8"),
        ("tedium", "f8"),
    ]
)
"""One action at one node. Tables of them are shaped (nodes, actions)."""
OUTCOME = np.dtype([("target", "i8"), ("weight", "f8")])
_FAINT = 0.01  # of a belief or a try: too little to matter
_TEDIUM = 0.3
_YOUNG = 20.0  # tries for each action of a node


@inline
def _reconsider(choice: Any) -> None:
    """doubt = (1 + pace · tries)^(−3/2), and tedium grows with the square of the recent tries after the first."""
    certainty = 1.0 + choice.pace * choice.tries
    choice.doubt = 1.0 / (certainty * math.sqrt(certainty))
    excess = _TEDIUM * max(choice.recent - 1.0, 0.0) ** 2 / (_YOUNG + choice.tries)
    choice.tedium = excess / (1.0 + excess)


@inline
def _action_value(choice: Any, outcomes: Any, values: FloatArray, top: float, looping: int) -> float:
    """Return Q, for an action that is repeated for as long as it leads to the node `looping`: a geometric sum."""
    total, staying = choice.reward, 0.0
    for place in range(choice.first, choice.last):
        outcome = outcomes[np.uint64(place)]
        if outcome.target == looping:
            staying += outcome.weight
        else:
            total += outcome.weight * values[np.uint64(outcome.target)]
    total += choice.doubt * (top - total)
    kept = 1.0 - choice.tedium if total > 0.0 else 1.0
    return kept * total / (1.0 - kept * (1.0 - choice.doubt) * staying)


@inline
def _node_value(choices: Any, outcomes: Any, values: FloatArray, top: float, node: int) -> float:
    best = -np.inf
    for action in range(choices.shape[1]):
        best = max(best, _action_value(choices[node, action], outcomes, values, top, node))
    return best


@kernel
def list_sources(choices: Any, outcomes: Any, bounds: IntArray, sources: IntArray) -> None:
    """List the nodes that lead to each node as `sources[bounds[node]:bounds[node + 1]]`.

    `bounds` comes as zeros, two more than there are nodes.
    """
    for place in range(len(outcomes)):
        bounds[outcomes[place].target + 2] += 1
    for node in range(len(choices)):
        bounds[node + 2] += bounds[node + 1]
    for node in range(len(choices)):
        for place in range(choices[node, 0].first, choices[node, -1].last):
            sources[bounds[outcomes[place].target + 1]] = node
            bounds[outcomes[place].target + 1] += 1


@kernel
def sweep(graph: Any, values: FloatArray, top: float, order: IntArray, tolerance: float, most: int) -> int:
    """Back up nodes in `order`, then again those whose successors changed by more than the relative `tolerance`.

    `graph` is (choices, outcomes, bounds, sources). Stop when no node is left, or after `most` passes. Return the work
    done, in choices and outcomes read.
    """
    choices, outcomes, bounds, sources = graph
    settled, announced, work = np.zeros(len(values), np.int64), values.copy(), 0
    for _ in range(most):
        work, changed = work + len(order) // 2, False
        for node in order:
            if settled[node]:
                continue
            value = values[node] = _node_value(choices, outcomes, values, top, node)
            work += 2 * choices.shape[1] + choices[node, -1].last - choices[node, 0].first
            if abs(value - announced[node]) > tolerance * abs(value) + 1e-200:
                announced[node], changed = value, True
                for place in range(bounds[node], bounds[node + 1]):
                    settled[np.uint64(sources[np.uint64(place)])] = 0
            settled[node] = 1
        if not changed:
            break
    return work


@kernel(**IN_PLACE)
def action_values(choices: Any, outcomes: Any, values: FloatArray, top: float, q: FloatArray) -> None:
    """Fill `q`, which is shaped like `choices`."""
    for node in range(len(choices)):
        for action in range(choices.shape[1]):
            q[node, action] = _action_value(choices[node, action], outcomes, values, top, np.int64(-1))


@kernel(**IN_PLACE)
def let_time_pass(choices: Any, fading: float, episode: int, everywhere: bool) -> None:
    """Multiply the recent tries by `fading`, and renew the doubt and tedium that depend on them, or `everywhere`."""
    for node in range(len(choices)):
        for action in range(choices.shape[1]):
            choice = choices[node, action]
            if everywhere or choice.recent:
                choice.recent = choice.recent * fading if choice.recent > _FAINT and choice.episode == episode else 0.0
                _reconsider(choice)


@kernel(**IN_PLACE)
def act(
    choices: Any, outcomes: Any, values: FloatArray, top: float, beliefs: FloatArray, episode: int, lost: bool, u: float
) -> int:
    """Return the action with the highest Σᵢ beliefs[0, i] · Q(i, action), count it as tried, and back up those nodes.

    An agent that is `lost` in a young part of the map may be where no node is yet, so it acts at random. `u` is
    uniform on [0, 1), and also breaks ties.
    """
    first, last = 0, beliefs.shape[1]
    while first < last and beliefs[0, first] == 0.0:
        first += 1
    while first < last and beliefs[0, last - 1] == 0.0:
        last -= 1
    tries = 0.0
    for node in range(first, last if lost else first):
        for action in range(choices.shape[1] if beliefs[0, node] > 0.0 else 0):
            tries += beliefs[0, node] * choices[node, action].tries
    blind = lost and tries < _YOUNG * choices.shape[1]
    best, best_score, n_best = 0, -np.inf, 0
    for action in range(choices.shape[1]):
        score = 0.0
        for node in range(first, first if blind else last):
            if beliefs[0, node] > 0.0:
                score += beliefs[0, node] * _action_value(choices[node, action], outcomes, values, top, np.int64(-1))
        if score >= best_score:
            n_best = n_best + 1 if score == best_score else 1
            u *= n_best
            best, best_score, u = action if u < 1.0 else best, score, u - math.floor(u)
    for node in range(first, last):
        if beliefs[0, node] > _FAINT:
            choice = choices[node, best]
            choice.tries += beliefs[0, node]
            choice.recent = beliefs[0, node] + (choice.recent if choice.episode == episode else 0.0)
            choice.episode = episode
            _reconsider(choice)
            values[node] = _node_value(choices, outcomes, values, top, node)
    return best
