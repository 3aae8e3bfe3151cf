"""Which columns of a table a recording came from, and what its symbols stand for. A model keeps it for later tables."""

from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Column:
    name: str
    place: int
    """Among the values of an observation or an action, in the order of `gymnasium.spaces.flatten`."""
    symbols: tuple[str, ...] | None = None
    """The text of each symbol. Without them, a cell's number is the value itself."""

    @property
    def title(self) -> str:
        return f"column {self.name}" if self.name.isdecimal() else self.name


@dataclass(frozen=True)
class Legend:
    """The columns by role, in the order in which they were asked for."""

    observations: tuple[Column, ...]
    actions: tuple[Column, ...] = ()
    reward: str | None = None
    terminated: str | None = None
    episode: str | None = None

    @classmethod
    def from_json(cls, saved: Any) -> Self:
        """Invert `dataclasses.asdict`. The values come from a file, so wrong ones raise `ValueError`."""
        others = {role: saved[role] for role in ("reward", "terminated", "episode")}
        legend = cls(_columns(saved["observations"]), _columns(saved["actions"]), **others)
        columns = legend.observations + legend.actions
        texts = [text for column in columns for text in (column.name, *(column.symbols or ()))]
        if not all(isinstance(text, str) for text in texts + [name for name in others.values() if name is not None]):
            raise ValueError("its legend holds a name that is no text")
        return legend

    def check_agrees(self, other: Self, origin: str) -> None:
        """Raise `ValueError` if a value of the other's recording would mean something else than in this `origin`."""
        for own, others in ((self.observations, other.observations), (self.actions, other.actions)):
            by_place, places = {each.place: each for each in own}, {each.name.casefold(): each.place for each in own}
            for column in others:
                moved = places.get(column.name.casefold(), column.place) != column.place
                if moved or by_place.get(column.place, column).symbols != column.symbols:
                    change = "another place" if moved else "other symbols"
                    raise ValueError(f"column {column.name!r} has {change} here than in {origin}")


def _columns(saved: Any) -> tuple[Column, ...]:
    columns = tuple(Column(each["name"], each["place"], each["symbols"] and tuple(each["symbols"])) for each in saved)
    places = [column.place for column in columns]
    if any(type(place) is not int for place in places) or sorted(places) != list(range(len(columns))):
        raise ValueError("the columns of its legend are out of order")
    return columns
