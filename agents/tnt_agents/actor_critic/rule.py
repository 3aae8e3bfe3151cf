"""What the two learning rules share: a network, a memory, and randomness that is drawn ahead."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from tnt_agents.actor_critic.actions import Actions
from tnt_agents.actor_critic.inputs import LIMIT, Inputs
from tnt_agents.actor_critic.memory import STARTED, TERMINATED, Memory, in_range, pack
from tnt_agents.actor_critic.network import END, Network, forward, matrices, table, with_one_more_output
from tnt_agents.actor_critic.settings import Settings
from tnt_gym._compiled.kernels import kernel
from tnt_gym.arrays import BoolArray, FloatArray, IntArray
from tnt_gym.storage.archive import take

MAX_CRITICS = 256
BAD_OBSERVATION = f"an observation holds NaN, or a number beyond ±{LIMIT:.0e}"
LOW, HIGH, ORIGIN, SCALE = range(4)
"""The columns of `Rule.ranges`. An input is (clip(x, low, high) − origin)·scale."""


class Rule(ABC):
    """A network and the way in which it learns. Its outputs are the actor's, then one for each critic."""

    defaults: ClassVar[dict[str, float]]
    batch: ClassVar[int]
    """The rows of one pass through the network."""
    step_kernel: ClassVar[Callable[..., bool]]

    def __init__(self, inputs: Inputs, actions: Actions, settings: Settings, memory: Memory) -> None:
        self.settings = settings
        self.actions = actions
        self.rng = np.random.default_rng(settings.seed)
        self.memory = memory
        self.rows = np.zeros((self.batch, inputs.entries), np.int32), np.zeros((self.batch, inputs.entries), np.float32)
        self.ranges = np.zeros((inputs.width, 4), np.float32)
        self.live = np.zeros((0, actions.n_outputs), bool)
        """For each critic, the outputs that are live while it is in charge."""
        self.action = np.zeros(actions.size)
        """The action that the last `step` chose, for `Actions.decode`."""
        self.network = self.initial_network([inputs.width, *settings.hidden, actions.n_outputs])
        self._critics: dict[bytes, int] = {}
        self._critic = 0
        self._all_live = np.ones(actions.n_outputs, bool)
        self._draws: Iterator[FloatArray] = iter(())
        self._arguments: tuple[Any, ...] = ()

    @property
    def policy(self) -> Network:
        """The network that predicts, and that is saved."""
        return self.network

    def step(self, ids: IntArray, values: FloatArray, reward: float, event: int, live: Any) -> None:
        """Take in an observation and what led to it, learn from that, and choose the next action.

        `live` is the env's mask of live actions. None means all at the start of an episode, and no change later.
        """
        if event == STARTED or (live is not None and event != TERMINATED):
            mask = self._all_live if live is None or self.actions.discrete else np.asarray(live, bool)
            if (key := mask.tobytes()) not in self._critics:
                if not in_range(values):
                    raise ValueError(BAD_OBSERVATION)
                self._admit(mask.ravel())
            self._critic = self._critics[key]
        if (draws := next(self._draws, None)) is None:
            self._draws = iter(self.draw(max(1, 2**14 // (self.actions.n_outputs + self.batch))))
            draws = next(self._draws)
        if not self.step_kernel(self._arguments, ids, values, (reward, event, self._critic), draws):
            raise ValueError(BAD_OBSERVATION)

    def add_critic(self, live: BoolArray) -> None:
        """Give a new set of live outputs a critic of its own, whose weights start at zero."""
        self.network = with_one_more_output(self.network, self.batch)
        self._critics[live.tobytes()] = len(self.live)
        self.live = np.vstack([self.live, live])
        front = self.live, self.actions.discrete, self.actions.bounds, self.action
        # Numba takes plain tuples several times faster than named ones.
        self._arguments = tuple(self.network), tuple(self.memory), self.rows, front, self.extras()

    def activations(self, ids: IntArray, values: FloatArray, layer: int) -> FloatArray:
        """Return one layer's activations for each row. Nothing is learned."""
        found = np.empty((len(ids), self.network.layout[layer, 2]), np.float32)
        # Room of its own, so that threads can predict at the same time.
        network = self.policy._replace(signals=np.empty_like(self.network.signals))
        rows = tuple(np.empty_like(array[: max(1, len(ids))]) for array in self.rows)
        if not _activations(tuple(network), rows, self.ranges, (ids, values), layer, found):
            raise ValueError(BAD_OBSERVATION)
        return found

    def arrays(self) -> dict[str, Any]:
        """Return what a file must hold."""
        layers = matrices(self.policy, self.policy.weights)
        return {"live_actions": self.live, **{f"layer_{i}": matrix for i, matrix in enumerate(layers)}}

    def restore(self, arrays: Mapping[str, Any], steps: int) -> None:
        """Invert `arrays` on a new rule, for an agent that has taken this many steps."""
        for live in take(arrays, "live_actions", bool, (None, self.actions.n_outputs)):
            self._admit(live)
        for i, matrix in enumerate(matrices(self.policy, self.policy.weights)):
            matrix[:] = take(arrays, f"layer_{i}", np.float32, matrix.shape)

    def _admit(self, live: BoolArray) -> None:
        if len(live) != self.actions.n_outputs:
            raise ValueError(f"live_actions must have {self.actions.n_outputs} entries, not {len(live)}")
        if len(self.live) == MAX_CRITICS:
            raise ValueError(f"live_actions has taken more than {MAX_CRITICS} different values")
        self.add_critic(live)

    @abstractmethod
    def initial_network(self, sizes: list[int]) -> Network:
        """Return a new network with these sizes, from the input to the output."""

    @abstractmethod
    def noise(self, rng: np.random.Generator, n: int) -> FloatArray:
        """Return `n` rows of what exploration adds to the actor's outputs."""

    @abstractmethod
    def draw(self, n: int) -> FloatArray:
        """Return the randomness of `n` steps, a row for each, with its noise first."""

    @abstractmethod
    def extras(self) -> tuple[Any, ...]:
        """Return what the rule's own kernel needs, for the network as it is now."""


@kernel(inline="always")
def rescale(ranges: FloatArray, ids: IntArray, values: FloatArray) -> None:
    """Turn the values of a row into inputs, in place."""
    for k in range(len(ids)):
        i = ids[k]
        if i == END:
            break
        values[k] = (min(max(values[k], ranges[i, LOW]), ranges[i, HIGH]) - ranges[i, ORIGIN]) * ranges[i, SCALE]


@kernel
def _activations(parts: Any, rows: Any, ranges: FloatArray, given: Any, layer: int, found: FloatArray) -> bool:
    network, (ids, values) = Network(*parts), rows
    for first in range(0, len(found), len(ids)):
        n = min(len(ids), len(found) - first)
        for row in range(n):
            if not in_range(given[1][first + row]):
                return False
            pack(given[0][first + row], given[1][first + row], ids[row], values[row])
            rescale(ranges, ids[row], values[row])
        forward(network, ids, values, n)
        activations = table(network.signals[0, layer], 0, n, found.shape[1])
        for row in range(n):
            for unit in range(found.shape[1]):
                found[first + row, unit] = activations[row, unit]
    return True
