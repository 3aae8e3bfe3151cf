"""What every learner offers to users, and to the wrappers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from gymnasium import Space

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.encoding.actions import ActionCodec
from tnt_gym.encoding.observations import ObservationCodec

if TYPE_CHECKING:
    from os import PathLike

    from matplotlib.figure import Figure
    from scipy.sparse import csr_array

MAX_NODES = 2**16
START = -1
"""In place of an action: this observation begins an episode."""
SKIP = -2
"""In place of an action: this stream has no new observation."""


class Tracker(ABC):
    """The beliefs of some streams of experience about one shared model.

    Rows come from `model.observations.encode` and moves from `model.actions.encode`; a tracker trusts both. A move is
    the action that led to the row, or `START`, or `SKIP`. A tracker keeps no row, so callers may reuse their
    buffers. Trackers can be pickled and deep-copied.
    """

    @abstractmethod
    def step(self, row: FloatArray, move: int, learn: bool) -> tuple[int, float, float]:
        """Advance the first stream. Return the best matching unit, its share of the belief, and the surprise."""

    @abstractmethod
    def step_all(self, rows: FloatArray, moves: IntArray, learn: bool) -> tuple[IntArray, FloatArray, FloatArray]:
        """Advance every stream, and return new arrays of what `step` returns. A skipped stream repeats its values."""

    @abstractmethod
    def beliefs(self) -> FloatArray:
        """Return a new float32 array (streams, node ids) whose rows sum to 1."""

    @abstractmethod
    def expected_rows(self) -> FloatArray:
        """Return the belief-weighted prototype of each stream, for `model.observations.decode`."""


class Learner(ABC):
    """A map of hidden states (nodes), learned from observations and the actions between them."""

    max_nodes: int | None
    """The number of node ids, or None while the map may still grow freely."""

    def __init__(self, observation_space: Space[Any], action_space: Space[Any]) -> None:
        self.observation_space = observation_space
        self.action_space = action_space
        self.observations = ObservationCodec(observation_space)
        self.actions = ActionCodec(action_space)

    def fit(self, observations: Any, actions: Any, episode_starts: Any = None) -> Self:
        """Learn from a recording, on top of what is already known.

        `actions[t]` follows `observations[t]`; a last action is allowed and ignored. `episode_starts[t]` is true where
        `observations[t]` came from a reset.
        """
        self._fit(*self._encode(observations, actions, episode_starts))
        return self

    def filter(self, observations: Any, actions: Any, episode_starts: Any = None) -> IntArray:
        """Return the best matching unit of each step, given the steps up to it. The model does not change."""
        return self._filter(*self._encode(observations, actions, episode_starts))

    def smooth(self, observations: Any, actions: Any, episode_starts: Any = None) -> IntArray:
        """Return the best matching unit of each step, with hindsight. The model does not change."""
        return self._smooth(*self._encode(observations, actions, episode_starts))

    @property
    def n_nodes(self) -> int:
        """The number of live nodes."""
        return len(self.nodes)

    @property
    def n_ids(self) -> int:
        """The number of rows in `prototypes` and `transitions`: `max_nodes`, or else enough for the ids in use."""
        return self.max_nodes or int(self.nodes.max(initial=0)) + 1

    @property
    @abstractmethod
    def nodes(self) -> IntArray:
        """The ids of the live nodes, in order."""

    @property
    def prototypes(self) -> FloatArray:
        """Each node's observation, laid out as `gymnasium.spaces.flatten` would; rows by id, zero for a free id."""
        rows = self._prototype_rows()
        live = self.observations.decode(rows[self.nodes])
        prototypes = np.zeros((len(rows), live.shape[1]), live.dtype)
        prototypes[self.nodes] = live
        return prototypes

    def transitions(self, action: Any) -> csr_array:
        """Return P(next node | node, action), rows and columns by id."""
        return self.transitions_by_code(self.actions.encode(action))

    @abstractmethod
    def transitions_by_code(self, move: int) -> csr_array:
        """Return `transitions` for the action with this code in `self.actions`."""

    def plot(self) -> Figure:
        """Draw the nodes and their transitions."""
        from tnt_gym.rendering.figure import map_figure

        return map_figure(self.nodes, self.prototypes, [self.transitions_by_code(m) for m in range(self.actions.n)])

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to one .npz file, atomically. `tnt_gym.load` opens it."""
        from tnt_gym.storage.archive import write_archive
        from tnt_gym.storage.spaces import describe_space

        settings, arrays = self._state()
        spaces = [describe_space(space) for space in (self.observation_space, self.action_space)]
        write_archive(path, type(self).__name__, {"spaces": spaces, "settings": settings}, arrays)

    @abstractmethod
    def reserve(self, max_nodes: int) -> None:
        """Fix `max_nodes` for good, or raise `ValueError` if it is no capacity that the model can have."""

    @abstractmethod
    def tracker(self, n_streams: int = 1) -> Tracker:
        """Return fresh beliefs for `n_streams` streams. The first move of each must be `START`."""

    @abstractmethod
    def _fit(self, rows: FloatArray, moves: IntArray) -> None: ...

    @abstractmethod
    def _filter(self, rows: FloatArray, moves: IntArray) -> IntArray: ...

    @abstractmethod
    def _smooth(self, rows: FloatArray, moves: IntArray) -> IntArray: ...

    @abstractmethod
    def _prototype_rows(self) -> FloatArray:
        """Return a row per id, in the layout that `self.observations.decode` takes."""

    @abstractmethod
    def _state(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return all that learning needs to go on: settings that JSON can hold, and named arrays."""

    @classmethod
    @abstractmethod
    def _restore(
        cls, observation_space: Space[Any], action_space: Space[Any], settings: dict[str, Any], arrays: dict[str, Any]
    ) -> Self:
        """Invert `_state`. The values come from a file: raise `ValueError` for any that a kernel could trip on."""

    def _encode(self, observations: Any, actions: Any, episode_starts: Any) -> tuple[FloatArray, IntArray]:
        """Check a recording, and return its rows and the move that led to each."""
        rows = self.observations.encode_many(observations)
        codes = self.actions.encode_many(actions)
        if not len(rows):
            raise ValueError("observations is empty")
        if len(codes) not in (len(rows) - 1, len(rows)):
            raise ValueError(f"{len(rows)} observations need {len(rows) - 1} or {len(rows)} actions, not {len(codes)}")
        moves = np.concatenate(([START], codes[: len(rows) - 1])).astype(np.int64)
        if episode_starts is not None:
            starts = np.asarray(episode_starts)
            if starts.shape != (len(rows),) or not np.isin(starts, (0, 1)).all():
                raise ValueError(f"episode_starts must hold one true or false for each of the {len(rows)} observations")
            moves[starts.astype(bool)] = START
        return rows, moves
