"""What a section yields: targets and tables."""

from dataclasses import dataclass
from importlib import import_module


@dataclass(frozen=True)
class Target:
    measure: str
    target: str
    measured: str
    met: bool


@dataclass(frozen=True)
class Table:
    title: str
    method: str
    header: list[str]
    rows: list[list[str]]


def run_section(name: str) -> list[Target | Table]:
    """A section is a module of this package with a generator `measure()`."""
    return list(import_module(f"benchmarks.{name}").measure())


def faster(measure: str, times: float, peer: str, ours: float, theirs: float) -> Target:
    """Our seconds must be at most 1/`times` of the peer's."""
    measured = f"{figure(theirs / ours)}× ({duration(ours)} against {duration(theirs)})"
    return Target(measure, f"{times:g}× {peer}", measured, theirs >= times * ours)


def within(measure: str, limit: float, seconds: float) -> Target:
    number, unit = duration(limit).split()
    return Target(measure, f"under {float(number):g} {unit}", duration(seconds), seconds < limit)


def figure(value: float) -> str:
    """Round to three significant digits, or to a whole number from 100 up."""
    return f"{value:,.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f}"


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{figure(seconds / size)} {unit}"
    return f"{figure(seconds / 1e-9)} ns"
