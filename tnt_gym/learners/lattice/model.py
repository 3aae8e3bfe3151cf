"""The four networks of the paper, as settings of one implementation."""

from __future__ import annotations

from dataclasses import asdict, fields
from numbers import Integral
from typing import Any, ClassVar, Literal, NoReturn, Self

import numpy as np
from gymnasium import Space
from scipy.sparse import csr_array

from tnt_gym.arrays import FloatArray, IntArray
from tnt_gym.guard import held
from tnt_gym.learners.base import NO_GAPS, Learner
from tnt_gym.learners.lattice import hindsight
from tnt_gym.learners.lattice.learning import FARTHEST, youthen
from tnt_gym.learners.lattice.network import Network, Streams, blocks
from tnt_gym.learners.lattice.settings import Settings
from tnt_gym.learners.lattice.start import first_prototypes, starting_box
from tnt_gym.learners.lattice.tracker import LatticeTracker
from tnt_gym.model.steps import Steps
from tnt_gym.storage.archive import take

MAX_VALUES = 2**29
"""The most numbers that a network may hold, which is 4 GiB. A 100×100 TNT with four actions fits."""
_UNLIKELY = 1e-9  # `transitions` leaves out chances below this
_SETTLED = 10.0  # at this spatial age, less than exp(−10) of a prototype's starting value is left in it
_TEMPORAL_SETTINGS = ("temporal_rate", "temporal_width", "temporal_cutoff", "hebbian_rules", "initial_weight")


class LatticeNetwork(Learner):
    """Nodes on a fixed lattice, each with a prototype and an age. Node `row * columns + column` is in that place.

    Args:
        lattice: `(rows, columns)`. There may be more nodes than states.
        seed: Fixes the first prototypes, where they are random.
        extent: `(low, high)` of the box over which the prototypes start; by default the observation space's bounds.
        settings: Any fields of `Settings`, in place of the network's `defaults`.
    """

    defaults: ClassVar[Settings]
    maps: ClassVar[Literal["none", "shared", "per action"]]
    _settings: Settings
    _network: Network

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any] | None = None,
        *,
        lattice: tuple[int, int] = (10, 10),
        seed: int = 0,
        extent: tuple[Any, Any] | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(observation_space, action_space)
        n_maps, n_nodes, _ = self._configure(lattice, settings)
        if not _is_count(seed, 0):
            raise ValueError(f"seed must be a whole number from 0 up, not {seed!r}")
        box = starting_box(observation_space, self.observations, extent)
        prototypes = first_prototypes(self._lattice, box, self.observations.symbol_sizes.tolist(), seed)
        if self.settings.matching == "dot":
            prototypes[:, ~prototypes.any(axis=0)] = 1
            prototypes /= np.hypot.reduce(abs(prototypes), axis=0)
        maps = np.full((n_maps, n_nodes, n_nodes), self.settings.initial_weight)
        self._assemble(prototypes, maps, np.zeros((1 + n_maps, n_nodes)), steps=0)

    @property
    def lattice(self) -> tuple[int, int]:
        """(rows, columns)"""
        return self._lattice

    @property
    def settings(self) -> Settings:
        """The settings in force."""
        return self._settings

    @property
    def eta(self) -> float:
        """η, the weight of the observation against the prediction. Lower it when observations get noisier."""
        return self._settings.eta

    @eta.setter
    def eta(self, value: float) -> None:
        self._settings = self._settings.changed({"eta": value})
        self._network.record["eta"] = self._settings.eta

    @property
    def nodes(self) -> IntArray:
        return np.arange(self._network.ages.shape[1])

    @property
    def weights(self) -> FloatArray:
        """The temporal weights as the paper writes them: a new array (maps, to, from)."""
        return self._network.maps.transpose(0, 2, 1).copy()

    @property
    def spatial_ages(self) -> FloatArray:
        """A new array (nodes,)."""
        return self._network.ages[0].copy()

    @property
    def temporal_ages(self) -> FloatArray:
        """A new array (maps, nodes)."""
        return self._network.ages[1:].copy()

    @held
    def transitions_by_code(self, action: int) -> csr_array:
        """Return the weights that leave each node, scaled to sum to 1. A node with none, as in a SOM, has no entry."""
        if not _is_count(action, 0) or action >= self.actions.n:
            raise ValueError(f"action code {action!r} is out of range: there are {self.actions.n}")
        if self.maps == "none":
            return csr_array((self.n_nodes, self.n_nodes))
        weights = self._network.maps[action if self.maps == "per action" else 0]
        chances = csr_array(np.where(weights > _UNLIKELY * weights.sum(axis=1, keepdims=True), weights, 0))
        chances.data /= np.repeat(chances.sum(axis=1), np.diff(chances.indptr))
        return chances

    def snapshot(self) -> NoReturn:
        raise ValueError(f"a {type(self).__name__} has activations, but no likelihood: use a GrowingTNT")

    def _drawn_nodes(self) -> IntArray:
        """Leave out the nodes that the observations have not yet drawn in."""
        ages = self.spatial_ages
        return np.flatnonzero(ages >= min(_SETTLED, ages.max() / 2))

    def reserve(self, max_nodes: int) -> None:
        if max_nodes != self.max_nodes:
            raise ValueError(
                f"max_nodes cannot be {max_nodes!r}: the lattice {self._lattice} has {self.max_nodes} nodes"
            )

    def tracker(self, n_streams: int = 1) -> LatticeTracker:
        return LatticeTracker(self, n_streams)

    def _fit(self, steps: Steps) -> None:
        self._run(steps, learn=True)

    def _filter(self, steps: Steps) -> IntArray:
        return self._run(steps, learn=False)

    def _smooth(self, steps: Steps) -> IntArray:
        if self.maps == "none":
            return self._filter(steps)
        self._refuse_gaps(steps)
        return self._guard.read(hindsight.smooth, self._network, steps.rows, steps.actions, self._spread)

    def _beliefs(self, steps: Steps, hindsight: bool) -> NoReturn:
        self.snapshot()

    def _surprises(self, steps: Steps) -> NoReturn:
        self.snapshot()

    def _refuse_gaps(self, steps: Steps) -> None:
        if np.isnan(steps.rows).any():
            raise ValueError(NO_GAPS.format(type(self).__name__))

    def _run(self, steps: Steps, learn: bool) -> IntArray:
        self._refuse_gaps(steps)
        stream, parts = Streams(1, self.n_nodes), blocks(len(steps.rows), sum(self._network.prototypes.shape))
        return np.concatenate([self._advance(stream, steps.rows[p], steps.actions[p], learn) for p in parts])

    def _advance(self, streams: Streams, rows: FloatArray, actions: IntArray, learn: bool) -> IntArray:
        guarded = self._guard.write if learn else self._guard.read
        return guarded(streams.advance, self._network, self._spread(rows), actions, learn)

    def _spread(self, rows: FloatArray) -> FloatArray:
        return self.observations.spread(rows) if len(self.observations.symbol_sizes) else rows

    def _prototype_rows(self) -> FloatArray:
        return self._as_observations(self._network.prototypes.T.copy())

    def _as_observations(self, rows: FloatArray) -> FloatArray:
        """Make each symbol's columns probabilities again, in place: dot products and the Mexican hat bend them."""
        start = self.observations.n_numbers
        for size in self.observations.symbol_sizes:
            shares = np.maximum(rows[:, start : start + size], 1e-300)
            rows[:, start : start + size] = shares / shares.sum(axis=1, keepdims=True)
            start += size
        return rows

    def _configure(self, lattice: Any, settings: dict[str, Any]) -> tuple[int, int, int]:
        """Check and keep the settings. Return the numbers of maps, nodes and dimensions."""
        if not isinstance(lattice, tuple | list) or len(lattice) != 2 or not all(_is_count(n, 1) for n in lattice):
            raise ValueError(f"lattice must be (rows, columns), both whole numbers from 1 up, not {lattice!r}")
        if self.maps == "none" and (idle := [name for name in _TEMPORAL_SETTINGS if name in settings]):
            raise ValueError(f"{idle[0]} is no setting of a SOM, which has no temporal weights")
        self._settings = self.defaults.changed(settings)
        self._lattice = int(lattice[0]), int(lattice[1])
        self.max_nodes = n_nodes = self._lattice[0] * self._lattice[1]
        n_maps = {"none": 0, "shared": 1, "per action": self.actions.n}[self.maps]
        dimensions = self.observations.n_numbers + int(self.observations.symbol_sizes.sum())
        if (size := n_nodes * (n_maps * (n_nodes + 2) + dimensions + 8)) > MAX_VALUES:
            raise ValueError(
                f"lattice {self._lattice} with {n_maps} maps needs {size:,} numbers; the limit is {MAX_VALUES:,}. "
                "GrowingTNT holds larger worlds."
            )
        return n_maps, n_nodes, dimensions

    def _assemble(self, prototypes: FloatArray, maps: FloatArray, ages: FloatArray, steps: int) -> None:
        record, rates = self._settings.record(self._lattice, steps), np.empty_like(ages)
        for row in range(len(ages)):
            youthen(0.0, record["temporal_rate" if row else "spatial_rate"][0], ages[row], rates[row])
        self._network = Network(record, prototypes, maps, ages, rates)

    @held
    def _state(self) -> tuple[dict[str, Any], dict[str, Any]]:
        network = self._network
        settings = {name: value for name, value in asdict(self._settings).items() if name in self._setting_names()}
        return (
            {"lattice": self._lattice, "steps": int(network.record["steps"][0]), **settings},
            {"prototypes": network.prototypes.T.copy(), "weights": network.maps.copy(), "ages": network.ages.copy()},
        )

    @classmethod
    def _restore(
        cls, observation_space: Space[Any], action_space: Space[Any], settings: dict[str, Any], arrays: dict[str, Any]
    ) -> Self:
        if missing := {"lattice", "steps", *cls._setting_names()} - settings.keys():
            raise ValueError(f"the saved settings lack {', '.join(sorted(missing))}")
        settings = dict(settings)
        lattice, steps = settings.pop("lattice"), settings.pop("steps")
        if not _is_count(steps, 0) or steps > 2**62:
            raise ValueError(f"steps must be a count, not {steps!r}")
        model = cls.__new__(cls)
        Learner.__init__(model, observation_space, action_space)
        n_maps, n_nodes, dimensions = model._configure(lattice, settings)
        reach = 1 + 1e-9 if model.settings.matching == "dot" else FARTHEST
        heaviest = max(model.settings.initial_weight, 1) * (1 + 1e-9)
        model._assemble(
            take(arrays, "prototypes", np.float64, (n_nodes, dimensions), -reach, reach).T.copy(),
            take(arrays, "weights", np.float64, (n_maps, n_nodes, n_nodes), 0, heaviest).copy(),
            take(arrays, "ages", np.float64, (1 + n_maps, n_nodes), 0).copy(),
            steps,
        )
        return model

    @classmethod
    def _setting_names(cls) -> list[str]:
        return [field.name for field in fields(Settings) if cls.maps != "none" or field.name not in _TEMPORAL_SETTINGS]


class SOM(LatticeNetwork):
    """Kohonen's self-organizing map, with an age per node. The nearest prototype wins; η only sharpens the belief."""

    defaults = Settings()
    maps = "none"


class THSOM(LatticeNetwork):
    """The temporal Hebbian SOM: one temporal map, two Hebbian rules, added evenly and normalized by the maximum."""

    defaults = Settings(activation="additive", normalization="max", hebbian_rules=2, eta=0.5, initial_weight=0.0)
    maps = "shared"


class T2HSOM(LatticeNetwork):
    """The topological THSOM: all three Hebbian rules, and a softmax whose temperature falls."""

    defaults = Settings(activation="additive", normalization="softmax", eta=0.5, initial_weight=1.0)
    maps = "shared"


class TNT(LatticeNetwork):
    """The temporal network for transitions: a map per action, multiplicative activation, normalized by length."""

    defaults = Settings()
    maps = "per action"


def _is_count(value: Any, least: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least
