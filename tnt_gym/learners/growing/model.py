"""The default learner."""

from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from gymnasium import Space

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.checks import whole_number
from tnt_gym.learners.base import MAX_NODES, Learner
from tnt_gym.learners.growing.network import scratch_for, symbols_of
from tnt_gym.learners.growing.recordings import filter_recording, smooth_recording
from tnt_gym.learners.growing.saving import load_arrays, to_arrays
from tnt_gym.learners.growing.streams import new_streams
from tnt_gym.learners.growing.tracker import GrowingTracker
from tnt_gym.learners.growing.training import Trainer
from tnt_gym.learners.growing.transitions import edge_list

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Experience(NamedTuple):
    """Every transition seen, one entry for each (source id, action code, target id)."""

    sources: IntArray
    moves: IntArray
    targets: IntArray
    counts: FloatArray
    rewards: FloatArray
    """Their sum, as given to the tracker."""
    endings: FloatArray
    """How many of them ended the episode, as given to the tracker."""


class GrowingTNT(Learner):
    """A TNT that finds its own nodes and noise: it grows, merges, splits and forgets as the data require.

    Args:
        max_nodes: a capacity, never the number of states. Without one the map may grow to 65,536 nodes.
        seed: the same seed and the same steps give the same model.
    """

    trainer: Trainer

    def __init__(
        self, observation_space: Space[Any], action_space: Space[Any], *, max_nodes: int | None = None, seed: int = 0
    ) -> None:
        super().__init__(observation_space, action_space)
        if not isinstance(seed, Integral) or seed < 0:
            raise ValueError(f"seed must be a whole number from 0 up, not {seed!r}")
        self.trainer = Trainer(self.actions.n, self.observations.n_numbers, self.observations.symbol_sizes, int(seed))
        self.max_nodes = None
        if max_nodes is not None:
            self.reserve(max_nodes)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._restore, (self.observation_space, self.action_space, *self._state())

    def reserve(self, max_nodes: int) -> None:
        max_nodes = whole_number("max_nodes", max_nodes, 1, MAX_NODES)
        if self.max_nodes not in (None, max_nodes):
            raise ValueError(f"max_nodes is {max_nodes}, but this model's is fixed at {self.max_nodes}")
        if max_nodes < self.n_ids:
            raise ValueError(f"max_nodes is {max_nodes}, but this model has already used {self.n_ids} ids")
        self.max_nodes = max_nodes
        self.trainer.set_capacity(self.max_nodes)

    @property
    def n_ids(self) -> int:
        """The number of rows in `prototypes` and `transitions`: `max_nodes`, or else the ids used so far."""
        return self.max_nodes or max(int(self.trainer.net.header[0]["n_ids"]), 1)

    @property
    def nodes(self) -> IntArray:
        nodes = self.trainer.net.nodes
        return np.sort(nodes["id"][nodes["established"]])

    def tracker(self, n_streams: int = 1) -> GrowingTracker:
        return GrowingTracker(self, n_streams)

    @property
    def full(self) -> bool:
        """Whether the map has had to merge distinct nodes lately, to stay within its capacity."""
        return self.trainer.progress.overflow > 0

    @property
    def steps_learned(self) -> int:
        """The number of steps that the map reflects. The latest few wait for a full block."""
        return int(self.trainer.tape.clock[0]["labelled"])

    def study(self) -> None:
        """Learn the steps that wait now, and with some ten times the usual effort while the map is young."""
        if self.trainer.tape.clock[0]["now"] > self.steps_learned:
            self.trainer.learn_block(eager=True)

    def experience(self) -> Experience:
        """Return the counts behind `transitions`. They follow every merge and split."""
        ends, amounts = edge_list(self.trainer.net)
        ends[:, ::2] = self.trainer.net.nodes["id"][ends[:, ::2]]
        shape = (self.n_ids, self.actions.n, self.n_ids)
        keys, places = np.unique(np.ravel_multi_index(tuple(ends.T), shape), return_inverse=True)
        sources, moves, targets = np.unravel_index(keys, shape)
        counts, rewards, endings = (np.bincount(places, column, len(keys)).astype(float) for column in amounts.T)
        return Experience(sources, moves, targets, counts, rewards, endings)

    def transitions_by_code(self, move: int) -> "csr_array":
        """Return the observed frequencies. An untried action gets the node's under all actions, or stays in place."""
        from scipy.sparse import csr_array

        from tnt_gym.learners.growing.continuum import tilted

        sources, moves, targets, counts, _, _ = self.experience()
        used = (moves == move) | ~np.isin(sources, sources[moves == move])
        stuck = np.setdiff1d(self.nodes, sources)
        sources, targets = np.append(sources[used], stuck), np.append(targets[used], stuck)
        counts = np.append(counts[used], np.ones(len(stuck)))
        chances = counts / np.bincount(sources, counts)[sources]
        return tilted(self.trainer, move, csr_array((chances, (sources, targets)), shape=(self.n_ids, self.n_ids)))

    def _fit(self, rows: FloatArray, moves: IntArray) -> None:
        self.trainer.fit(rows, moves)

    def _filter(self, rows: FloatArray, moves: IntArray) -> IntArray:
        net, bmus = self._learned_net(), np.empty(len(rows), np.int64)
        filter_recording(net, scratch_for(net), new_streams(1), rows, moves, bmus)
        return bmus

    def _smooth(self, rows: FloatArray, moves: IntArray) -> IntArray:
        net = self._learned_net()
        return smooth_recording(net, scratch_for(net), rows, moves)

    def _learned_net(self) -> Any:
        if not self.trainer.net.header[0]["n_live"]:
            raise ValueError("this model has no nodes yet: call fit, or let a wrapper teach it")
        return self.trainer.net

    def _prototype_rows(self) -> FloatArray:
        net = self.trainer.net
        slots = np.flatnonzero(net.nodes["established"])
        symbols = symbols_of(net)[:, slots].T
        spread = self.observations.spread(np.hstack((net.sums[slots] / net.nodes["visits"][slots, None], symbols)))
        rows = np.zeros((self.n_ids, spread.shape[1]), spread.dtype)
        rows[net.nodes["id"][slots]] = spread
        return rows

    def _state(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return {"max_nodes": self.max_nodes}, to_arrays(self.trainer)

    @classmethod
    def _restore(
        cls, observation_space: Space[Any], action_space: Space[Any], settings: dict[str, Any], arrays: dict[str, Any]
    ) -> Self:
        model = cls(observation_space, action_space, max_nodes=settings.get("max_nodes"))
        load_arrays(model.trainer, arrays)
        return model
