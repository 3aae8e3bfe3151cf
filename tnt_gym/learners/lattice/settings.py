"""The settings of a lattice network, checked once and then packed into one record for the kernels."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

LARGEST = 1e12
"""No setting is larger than this, so that no product of one with a distance overflows."""


class Decay(NamedTuple):
    """A value that goes from `initial` to `final` with age: (initial − final) · exp(−age / pace) + final (Eq. 12)."""

    initial: float
    final: float
    pace: float = 10.0


TABLE_1 = {
    "spatial_rate": Decay(0.9, 0.001),
    "spatial_width": Decay(1.75, 0.75),
    "spatial_cutoff": Decay(2.1, 1.0),
    "temporal_rate": Decay(0.25, 0.001),
    "temporal_width": Decay(2.33, 0.75),
    "temporal_cutoff": Decay(0.5, 0.5),
}
_COOLING = Decay(1.0, 0.1, 2000.0)
_CHOICES: dict[str, tuple[Any, ...]] = {
    "activation": ("additive", "multiplicative"),
    "normalization": ("max", "length", "softmax"),
    "matching": ("euclidean", "dot"),
    "hebbian_rules": (2, 3),
}
_DECAY_RANGES = {
    "spatial_rate": (0.0, 1.0),
    "spatial_width": (1 / LARGEST, LARGEST),
    "spatial_cutoff": (0.0, LARGEST),
    "temporal_rate": (0.0, 1.0),
    "temporal_width": (1 / LARGEST, LARGEST),
    "temporal_cutoff": (0.0, LARGEST),
    "temperature": (1 / LARGEST, LARGEST),
}
_NUMBER_RANGES = {
    "eta": (0.0, LARGEST),
    "initial_weight": (0.0, LARGEST),
    "youthening": (0.0, 1.0),
    "mexican_hat": (0.0, 1.0),
}
_RECORD = np.dtype(
    [
        *((name, np.float64, (3,)) for name in _DECAY_RANGES),
        *((name, np.float64) for name in _NUMBER_RANGES),
        *((name, np.int64) for name in ("rows", "columns", "steps")),
        *((name, np.bool_) for name in ("additive", "by_length", "by_softmax", "by_dot_product", "third_rule")),
    ],
    align=True,
)


@dataclass(frozen=True)
class Settings:
    """What distinguishes one lattice network from another. The six rates, widths and cut-offs default to Table 1."""

    activation: str = "multiplicative"
    normalization: str = "length"
    matching: str = "euclidean"
    hebbian_rules: int = 3
    eta: float = 6.0
    spatial_rate: Decay = TABLE_1["spatial_rate"]
    spatial_width: Decay = TABLE_1["spatial_width"]
    spatial_cutoff: Decay = TABLE_1["spatial_cutoff"]
    temporal_rate: Decay = TABLE_1["temporal_rate"]
    temporal_width: Decay = TABLE_1["temporal_width"]
    temporal_cutoff: Decay = TABLE_1["temporal_cutoff"]
    temperature: Decay = _COOLING
    initial_weight: float = 100.0
    youthening: float = 0.0
    mexican_hat: float = 0.0

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """Return a copy with `changes`, or raise a `ValueError` that names the impossible setting."""
        settings = replace(self, **{name: _checked(name, value) for name, value in changes.items()})
        if settings.activation == "additive" and settings.eta > 1:
            raise ValueError(f"eta must be from 0 to 1 with additive activation, not {settings.eta}")
        return settings

    def record(self, lattice: tuple[int, int], steps: int) -> NDArray[np.void]:
        """Return an array of one record: these settings, the lattice's shape, and the steps learned from so far."""
        record = np.zeros(1, _RECORD)
        for name in (*_DECAY_RANGES, *_NUMBER_RANGES):
            record[name] = getattr(self, name)
        record["rows"], record["columns"] = lattice
        record["steps"] = steps
        record["additive"] = self.activation == "additive"
        record["by_length"] = self.normalization == "length"
        record["by_softmax"] = self.normalization == "softmax"
        record["by_dot_product"] = self.matching == "dot"
        record["third_rule"] = self.hebbian_rules == 3
        return record


def _checked(name: str, value: Any) -> Any:
    if name in _CHOICES:
        choices = _CHOICES[name]
        if not isinstance(value, str | Real) or value not in choices:
            raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
        return choices[choices.index(value)]
    if name in _NUMBER_RANGES:
        return _number(name, value, *_NUMBER_RANGES[name])
    if name in _DECAY_RANGES:
        return _decay(name, value, *_DECAY_RANGES[name])
    raise ValueError(f"unknown setting {name!r}: choose from {', '.join(field.name for field in fields(Settings))}")


def _number(name: str, value: Any, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= value <= high:  # type: ignore[operator]
        raise ValueError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}")
    return float(value)


def _decay(name: str, value: Any, low: float, high: float) -> Decay:
    if isinstance(value, Real):
        constant = _number(name, value, low, high)
        return Decay(constant, constant)
    if not isinstance(value, tuple | list) or len(value) != 3:
        raise ValueError(f"{name} must be a number or (initial, final, pace), not {value!r}")
    initial = _number(f"the initial {name}", value[0], low, high)
    final = _number(f"the final {name}", value[1], low, high)
    if isinstance(value[2], Real) and value[2] == math.inf:
        return Decay(initial, initial)
    return Decay(initial, final, _number(f"the pace of {name}", value[2], 1 / LARGEST, LARGEST))
