"""The calls that a learner and a `POMDP` share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from gymnasium import Space, spaces

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.encoding.actions import ActionCodec
from tnt_gym.encoding.observations import MAX_FACTORS, ObservationCodec
from tnt_gym.model.logs.legend import Legend
from tnt_gym.model.reading import read_steps
from tnt_gym.model.recording import Recording
from tnt_gym.model.steps import Steps
from tnt_gym.storage.archive import Archive, archive_bytes, write_archive
from tnt_gym.storage.spaces import describe_space

if TYPE_CHECKING:
    from os import PathLike

    from scipy.sparse import csr_array


class StateModel(ABC):
    """A model of hidden states, each known by an id.

    The calls that take steps take a `Recording`, or its fields. Those may also be lists with an entry for each episode.
    None of them changes the model.

    Attributes:
        observations: Encodes observations as rows of numbers and symbols.
        actions: Encodes actions as codes. A model with no action space has the one action of `Discrete(1)`.
    """

    _max_factors = MAX_FACTORS
    """The most factors of an observation that this model takes as symbols."""

    legend: Legend | None = None
    """The columns and symbols of the table that it first learned from, if any."""

    def __init__(self, observation_space: Space[Any], action_space: Space[Any] | None = None) -> None:
        self.observation_space = observation_space
        self.action_space: Space[Any] = spaces.Discrete(1) if action_space is None else action_space
        self.observations = ObservationCodec(self.observation_space, self._max_factors)
        self.actions = ActionCodec(self.action_space)

    def filter(
        self,
        observations: Any,
        actions: Any = None,
        episode_starts: Any = None,
        *,
        rewards: Any = None,
        terminated: Any = None,
    ) -> IntArray:
        """Return the best matching unit of each step: the likeliest id, given the steps up to it."""
        return self._filter(self._read(observations, actions, episode_starts, rewards, terminated))

    def smooth(
        self,
        observations: Any,
        actions: Any = None,
        episode_starts: Any = None,
        *,
        rewards: Any = None,
        terminated: Any = None,
    ) -> IntArray:
        """Return the best matching unit of each step, with hindsight."""
        return self._smooth(self._read(observations, actions, episode_starts, rewards, terminated))

    def beliefs(
        self,
        observations: Any,
        actions: Any = None,
        episode_starts: Any = None,
        *,
        rewards: Any = None,
        terminated: Any = None,
        hindsight: bool = False,
    ) -> csr_array:
        """Return the probability of each id at each step, as a sparse array (steps, ids)."""
        return self._beliefs(self._read(observations, actions, episode_starts, rewards, terminated), hindsight)

    def score(
        self,
        observations: Any,
        actions: Any = None,
        episode_starts: Any = None,
        *,
        rewards: Any = None,
        terminated: Any = None,
    ) -> float:
        """Return the mean log-likelihood of an observation given the past, in nats.

        It is a probability for symbols, and a density in the observations' own units for numbers.
        """
        return -float(self._surprises(self._read(observations, actions, episode_starts, rewards, terminated)).mean())

    def transitions(self, action: Any = None) -> csr_array:
        """Return P(next state | state, action), as a sparse array. A model with one action need not be told which."""
        return self.transitions_by_code(self._code(action))

    @abstractmethod
    def transitions_by_code(self, action: int) -> csr_array:
        """Return `transitions` for the action with this code in `self.actions`."""

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to one .npz file, atomically. `tnt_gym.load` opens it."""
        write_archive(path, *self._archive())

    def to_bytes(self) -> bytes:
        """Return what `save` would write, to keep inside another file. `tnt_gym.from_bytes` opens it."""
        return archive_bytes(*self._archive())

    @abstractmethod
    def _filter(self, steps: Steps) -> IntArray: ...

    @abstractmethod
    def _smooth(self, steps: Steps) -> IntArray: ...

    @abstractmethod
    def _beliefs(self, steps: Steps, hindsight: bool) -> csr_array: ...

    @abstractmethod
    def _surprises(self, steps: Steps) -> FloatArray:
        """Return the negative log-likelihood of each observation, given the past."""

    @abstractmethod
    def _state(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return all that is saved: settings that JSON can hold, and named arrays that nothing else changes."""

    @classmethod
    @abstractmethod
    def _restore(
        cls, observation_space: Space[Any], action_space: Space[Any], settings: dict[str, Any], arrays: dict[str, Any]
    ) -> StateModel:
        """Invert `_state`. The values come from a file: raise `ValueError` for any that a kernel could trip on."""

    def _archive(self) -> Archive:
        """Return the content of a file. It is opened once here, so that no file is written that would not load."""
        settings, arrays = self._state()
        restored = self._restore(self.observation_space, self.action_space, settings, arrays)
        described = [describe_space(space) for space in (self.observation_space, self.action_space)]
        legend = {"legend": asdict(self.legend)} if self.legend else {}
        return Archive(type(restored).__name__, {"spaces": described, "settings": settings, **legend}, arrays)

    def _code(self, action: Any) -> int:
        return 0 if action is None and self.actions.n == 1 else self.actions.encode(action)

    def _read(self, observations: Any, *rest: Any) -> Steps:
        if not isinstance(observations, Recording):
            observations = Recording(observations, *rest)
        elif any(field is not None for field in rest):
            raise ValueError("a Recording holds its own actions, episode starts, rewards and endings: pass it alone")
        if self.legend and observations.legend:
            origin = "the model's first table: read it with Recording.from_table(..., model=model)"
            self.legend.check_agrees(observations.legend, origin)
        return read_steps(observations, self.observations, self.actions)
