"""Following a strategy, in one of several styles."""

from typing import Any, NamedTuple

import numpy as np

from tnt_agents.planner.maps import Map
from tnt_agents.planner.plan import Plan
from tnt_agents.planner.solvers.simulation import uniform
from tnt_agents.planner.strategy import Strategy
from tnt_gym import START, UNLINKED
from tnt_gym._compiled.kernels import IN_PLACE, kernel
from tnt_gym._compiled.subroutines import inline
from tnt_gym.arrays import BoolArray, FloatArray, IntArray

RECALL = 64
"""The steps of its episode that a stream remembers."""
DISTRUST = 0.1
TIE = 1e-9
"""Values that differ by a smaller part are the same."""
HASTE = 10
"""A hasty plan looks so many times less far ahead, so it does not wait in a loop for luck that only the map expects."""
UNLIKELY_START = 7.0
"""An observation is taken for no episode's first if it would surprise by so many nats more there than anywhere."""
FRESH, SHUFFLED, HELD = range(3)
"""A random action is any; or one that the episode has used least; or any, held for n steps with the chance 1 / n."""
_STREAM = np.dtype(
    [
        ("position", "u8"),  # in its random numbers
        ("time", "i8"),  # in its episode
        ("holding", "i8"),  # steps for which the last action is still to be repeated
        ("plan", "i8"),  # the one that it follows, or -1
        ("nodes", "i8", RECALL),
        ("actions", "i8", RECALL),
    ]
)
_OPTION = np.dtype([("score", "f8"), ("plan", "i8"), ("repeats", "f8")])


class Style(NamedTuple):
    """The chance of a random action in place of the best, how that is drawn, and whether the best is a hasty plan's."""

    epsilon: float
    draw: int = FRESH
    hasty: bool = False

    def discount(self, gamma: float) -> float:
        return gamma**HASTE if self.hasty else gamma


GREEDY, HASTY, RANDOM = Style(0.0), Style(0.0, hasty=True), Style(1.0)
SLIPPING, STUMBLING = Style(0.1), Style(0.3, hasty=True)
SHUFFLING, DASHING = Style(1.0, SHUFFLED), Style(0.3, HELD)
STYLES = GREEDY, HASTY, SLIPPING, STUMBLING, RANDOM, SHUFFLING, DASHING


class Player:
    """For each of some streams: its latest nodes and actions, and its random numbers, which all begin alike.

    Attributes:
        actions: The last of each stream.
    """

    def __init__(self, n_streams: int, n_actions: int, seed: int) -> None:
        self._streams, self.actions = np.zeros(n_streams, _STREAM), np.full(n_streams, UNLINKED, np.int64)
        self._uses, self._options = np.zeros((n_streams, n_actions), np.int64), np.zeros(n_actions, _OPTION)
        self._strategy: Strategy | None = None
        self._streams["position"] = np.random.SeedSequence(seed).generate_state(1, np.uint64)

    def reseed(self, rng: np.random.Generator) -> None:
        self._streams["position"] = rng.integers(2**64, size=len(self.actions), dtype=np.uint64)

    def begin(self, streams: Any) -> None:
        """Start an episode in these streams."""
        self._streams["time"][streams], self.actions[streams] = 0, START

    def choose(self, strategy: Strategy, style: Style, rows: FloatArray, nodes: IntArray, beliefs: FloatArray) -> None:
        """Set `actions`, given each stream's observation, likeliest node and belief."""
        if strategy is not self._strategy:
            self._strategy, self._means, self._streams["plan"] = strategy, np.empty(strategy.n_searched), -1
        memory = self._streams, self._uses, self._options, self._means
        _choose(*memory, strategy, style.epsilon, style.draw, rows.view(np.uint64), nodes, beliefs, self.actions)


def could_begin(world: Map, rows: FloatArray) -> BoolArray:
    """Flag the observations that the start of an episode explains about as well as any other moment would."""
    at_start, anywhere = (
        world.tracker(len(rows)).step_all(rows, np.full(len(rows), code), False)[2] for code in (START, UNLINKED)
    )
    return np.asarray(at_start <= anywhere + UNLIKELY_START)


class Beliefs:
    """The `state` of `predict`: for each stream, a belief and a `Player`'s memory. It changes in place."""

    def __init__(self, world: Map, n_streams: int, seed: int) -> None:
        self.model, self.n_streams = world.model, n_streams
        self._tracker, self._player = world.tracker(n_streams), Player(n_streams, world.model.actions.n, seed)

    def choose(
        self,
        plan: Plan,
        strategy: Strategy,
        style: Style,
        rows: FloatArray,
        starts: BoolArray,
        rng: np.random.Generator | None,
    ) -> IntArray:
        """Take in an observation of each stream, and return its action. `rng` replaces the streams' own draws."""
        player, rows = self._player, np.ascontiguousarray(rows, np.float64)
        player.begin(starts)
        if rng is not None:
            player.reseed(rng)
        nodes = self._tracker.step_all(rows, player.actions, False)[0]
        weights = plan.weigh(self._tracker.with_state(rows), self._tracker.beliefs())
        player.choose(strategy, style, rows, nodes, weights)
        return player.actions.copy()


@inline
def _offer(strategy: Strategy, options: Any, plan: int, mean: float) -> None:
    option = options[strategy.actions[plan]]
    if mean > option.score:
        option.score, option.plan = mean, plan


@inline
def _rate(strategy: Strategy, last: int, belief: FloatArray, means: FloatArray, options: Any) -> None:
    """Score each action by its best plan, of those searched and those that follow the `last`.

    Nodes that are younger than the strategy have no say.
    """
    values, n_nodes = strategy.values, min(len(belief), len(strategy.values))
    for plan in range(len(means)):
        means[plan] = 0.0
    for node in range(n_nodes):
        weight = belief[node]
        for plan in range(len(means) if weight > 0.0 else 0):
            means[plan] += weight * values[node, plan]
    for action in range(len(options)):
        options[action].score = -1e300
    for plan in range(len(means)):
        _offer(strategy, options, plan, means[plan])
    for place in range(strategy.bounds[max(last, 0)], strategy.bounds[last + 1]):
        plan, mean = strategy.successors[place], 0.0
        for node in range(n_nodes if plan >= len(means) else 0):
            mean += belief[node] * values[node, plan] if belief[node] > 0.0 else 0.0
        _offer(strategy, options, plan, mean if plan >= len(means) else means[plan])


@inline
def _distrust(stream: Any, node: int, trust: FloatArray, options: Any) -> None:
    """An action that was just made at the same node has led back there, which counts against it as far as the map has
    few tries of it to go by. So a flaw in a young map does not hold the agent in a loop.
    """
    for action in range(len(options)):
        options[action].repeats = 0.0
    for time in range(min(stream.time, RECALL)):
        options[stream.actions[time]].repeats += stream.nodes[time] == node
    for action in range(len(options)):
        option, surplus = options[action], max(options[action].repeats - 1.0, 0.0)
        excess = DISTRUST * surplus * surplus / (1.0 + trust[action])
        option.score -= abs(option.score) * excess / (1.0 + excess)


@inline
def _draw_best(stream: Any, options: Any) -> int:
    highest, best, n_best = -np.inf, 0, 0
    for action in range(len(options)):
        highest = max(highest, options[action].score)
    for action in range(len(options)):
        if options[action].score >= highest - TIE * abs(highest):
            n_best += 1
            best = action if n_best == 1 or n_best * uniform(stream) < 1.0 else best
    return best


@kernel(**IN_PLACE)
def _choose(
    streams: Any,
    uses: IntArray,
    options: Any,
    means: FloatArray,
    strategy: Strategy,
    epsilon: float,
    draw: int,
    bits: IntArray,
    nodes: IntArray,
    beliefs: FloatArray,
    actions: IntArray,
) -> None:
    """The observations' `bits` are stirred into the random numbers, so that episodes which differ are drawn apart."""
    for n in range(len(streams)):
        stream = streams[n]
        for k in range(bits.shape[1]):
            stream.position += bits[n, k] + (bits[n, k] >> np.uint64(40))
            uniform(stream)
        for action in range(len(options) if stream.time == 0 else 0):
            uses[n, action], stream.holding, stream.plan = 0, 0, -1
        if stream.holding:
            stream.holding -= 1
        elif uniform(stream) < epsilon:
            for action in range(len(options)):
                options[action].score = -uses[n, action] if draw == SHUFFLED else 0
            actions[n], stream.plan = _draw_best(stream, options), -1
            stream.holding = int(1.0 / (1.0 - uniform(stream))) - 1 if draw == HELD else 0
        else:
            _rate(strategy, stream.plan, beliefs[n], means, options)
            if nodes[n] < len(strategy.trust):
                _distrust(stream, nodes[n], strategy.trust[nodes[n]], options)
            actions[n] = _draw_best(stream, options)
            stream.plan = options[actions[n]].plan
        stream.nodes[stream.time % RECALL], stream.actions[stream.time % RECALL] = nodes[n], actions[n]
        stream.time += 1
        uses[n, actions[n]] += 1
