"""Faulty sensors of a maze's position. Each makes the readings of a walk, and knows their true likelihood."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.signal import lfilter
from scipy.special import ndtr

from tnt_gym.arrays import FloatArray, IntArray

NOISE = 1 / 3
SIDE = 10


def _normal(gaps: FloatArray, deviation: Any = NOISE) -> FloatArray:
    return np.exp(-0.5 * (gaps / deviation) ** 2) / (deviation * np.sqrt(2 * np.pi))


@dataclass(frozen=True)
class Sensor:
    """The sensor without a fault."""

    def read(self, positions: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Return a reading for each true position of a walk."""
        return rng.normal(positions, NOISE)

    def read_in_training(self, positions: FloatArray, rng: np.random.Generator) -> FloatArray:
        return self.read(positions, rng)

    def likelihoods(self, readings: FloatArray, centres: FloatArray) -> FloatArray:
        """Return P(reading | cell) as (steps, cells), up to a factor for each step."""
        return self._by_number(readings[:, None, :2], centres).prod(axis=2)

    def along_edges(self, readings: FloatArray, centres: FloatArray, sources: IntArray, targets: IntArray) -> Any:
        """Return the same for each reading after the first, given the one before, and each move between two cells."""
        return self.likelihoods(readings[1:], centres)[:, targets]

    def _by_number(self, numbers: FloatArray, centres: FloatArray) -> FloatArray:
        return _normal(numbers - centres)


@dataclass(frozen=True)
class ThirdNumber(Sensor):
    """A number beside the position that has nothing to do with it."""

    kind: str

    def read(self, positions: FloatArray, rng: np.random.Generator) -> FloatArray:
        steps = np.arange(len(positions), dtype=np.float64)
        third = {
            "counter": steps,
            "random walk": rng.normal(0.0, 0.1, len(steps)).cumsum(),
            "battery": 1.0 - steps % 5000 / 5000,
            "clock": steps % 200,
        }
        return np.column_stack((super().read(positions, rng), third[self.kind]))


@dataclass(frozen=True)
class ErrorCode(Sensor):
    """A share of the readings show `code` in both numbers, or else in one of them."""

    both: bool
    code: float = 999.0
    share: float = 0.05

    def read(self, positions: FloatArray, rng: np.random.Generator) -> FloatArray:
        failed = rng.random((len(positions), 1)) < self.share
        struck = self.both | (rng.integers(2, size=failed.shape) == np.arange(2))
        return np.where(failed & struck, self.code, super().read(positions, rng))

    def _by_number(self, numbers: FloatArray, centres: FloatArray) -> FloatArray:
        return np.where(numbers == self.code, 1.0, _normal(numbers - centres))


@dataclass(frozen=True)
class Anywhere(Sensor):
    """A share of the readings lie anywhere in the maze."""

    share: float = 0.05

    def read(self, positions: FloatArray, rng: np.random.Generator) -> FloatArray:
        failed = rng.random((len(positions), 1)) < self.share
        return np.where(failed, rng.uniform(0, SIDE, positions.shape), super().read(positions, rng))

    def likelihoods(self, readings: FloatArray, centres: FloatArray) -> FloatArray:
        inside = ((readings >= 0) & (readings <= SIDE)).all(axis=1, keepdims=True)
        return (1 - self.share) * super().likelihoods(readings, centres) + self.share * inside / SIDE**2


@dataclass(frozen=True)
class CauchyNoise(Sensor):
    scale: float = 0.1

    def read(self, positions: FloatArray, rng: np.random.Generator) -> FloatArray:
        return positions + self.scale * rng.standard_cauchy(positions.shape)

    def _by_number(self, numbers: FloatArray, centres: FloatArray) -> FloatArray:
        return 1.0 / (self.scale**2 + (numbers - centres) ** 2)


@dataclass(frozen=True)
class Missing(Sensor):
    """A share of the numbers is missing: each by itself, or whole readings in gaps of so many steps."""

    gap: int = 0
    share: float = 0.1

    def read(self, positions: FloatArray, rng: np.random.Generator) -> FloatArray:
        unseen = rng.random(positions.shape) < self.share
        if self.gap:
            unseen = unseen[:, :1].repeat(self.gap, axis=0)[: len(positions)]
        return np.where(unseen, np.nan, super().read(positions, rng))

    def _by_number(self, numbers: FloatArray, centres: FloatArray) -> FloatArray:
        return np.where(np.isnan(numbers), 1.0, _normal(numbers - centres))


@dataclass(frozen=True)
class NoiseByHalf(Sensor):
    left: float = 0.1
    right: float = 0.5

    def read(self, positions: FloatArray, rng: np.random.Generator) -> FloatArray:
        return rng.normal(positions, self._deviations(positions))

    def _by_number(self, numbers: FloatArray, centres: FloatArray) -> FloatArray:
        return _normal(numbers - centres, self._deviations(centres))

    def _deviations(self, positions: FloatArray) -> FloatArray:
        return np.where(positions[:, :1] < SIDE / 2, self.left, self.right)


@dataclass(frozen=True)
class CorrelatedNoise(Sensor):
    """The noise has the usual size, and this correlation from step to step."""

    correlation: float = 0.9

    @property
    def _innovation(self) -> float:
        return NOISE * float(np.sqrt(1 - self.correlation**2))

    def read(self, positions: FloatArray, rng: np.random.Generator) -> FloatArray:
        innovations = rng.normal(0.0, self._innovation, positions.shape)
        innovations[0] *= NOISE / self._innovation
        return positions + lfilter([1.0], [1.0, -self.correlation], innovations, axis=0)

    def along_edges(self, readings: FloatArray, centres: FloatArray, sources: IntArray, targets: IntArray) -> Any:
        changes = readings[1:, None] - self.correlation * readings[:-1, None]
        return _normal(changes - centres[targets] + self.correlation * centres[sources], self._innovation).prod(axis=2)


@dataclass(frozen=True)
class Rounded(Sensor):
    """Each noisy reading is replaced by the centre of the cell that it lies in."""

    def read(self, positions: FloatArray, rng: np.random.Generator) -> FloatArray:
        return np.floor(super().read(positions, rng)) + 0.5

    def _by_number(self, numbers: FloatArray, centres: FloatArray) -> FloatArray:
        gaps = np.abs(numbers - centres)
        return ndtr((0.5 - gaps) / NOISE) - ndtr((-0.5 - gaps) / NOISE)


@dataclass(frozen=True)
class SlowStart(Sensor):
    """The first readings of the training walk are zero."""

    steps: int = 300

    def read_in_training(self, positions: FloatArray, rng: np.random.Generator) -> FloatArray:
        return np.where(np.arange(len(positions))[:, None] < self.steps, 0.0, self.read(positions, rng))


FAULTS: dict[str, Sensor] = {
    "No fault": Sensor(),
    "A third number: a step counter": ThirdNumber("counter"),
    "A third number: a random walk": ThirdNumber("random walk"),
    "A third number: a battery that drains every 5,000 steps": ThirdNumber("battery"),
    "A third number: a clock that restarts every 200 steps": ThirdNumber("clock"),
    "999 in 5 % of readings, in both numbers": ErrorCode(both=True),
    "999 in 5 % of readings, in one number": ErrorCode(both=False),
    "5 % of readings anywhere at random": Anywhere(),
    "Cauchy noise of scale 0.1": CauchyNoise(),
    "10 % of numbers missing": Missing(),
    "10 % of readings missing, in gaps of 20 steps": Missing(gap=20),
    "Noise 0.1 in the left half and 0.5 in the right": NoiseByHalf(),
    "Noise with a correlation of 0.9 from step to step": CorrelatedNoise(),
    "Readings rounded to whole cells": Rounded(),
    "300 readings of zero at the start": SlowStart(),
}
